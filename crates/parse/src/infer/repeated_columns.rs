//! Detects lines that each have two records. A layout would read one and ignore the other.

use super::assignment::Assignment;
use super::error::InferenceError;
use super::values;
use crate::field::Field;

/// Whether `value` has the form of `field`. It may be joined to a value of the other record.
fn contains_field(field: Field, value: &[u8]) -> bool {
    let is_unix_time = |digits: &[u8]| digits.iter().all(u8::is_ascii_digit);
    match field {
        Field::Time => values::has_time_of_day(value) || value.windows(10).any(is_unix_time),
        Field::Address => value.iter().any(|byte| b".:".contains(byte)),
        Field::Request | Field::Target => value.contains(&b'/'),
        Field::Status => value.windows(3).any(values::is_status),
        _ => true,
    }
}

impl Assignment<'_> {
    /// Returns an error if every assigned column has a similar one at the same distance.
    pub fn require_single_record(&self) -> Result<(), InferenceError> {
        let is_copy = |index: usize, field: Field, other_index: usize| {
            let Some(other) = self.columns.get(other_index) else {
                return false;
            };
            let is_interior = |index: usize| index > 0 && index + 1 < self.columns.len();
            let is_enclosed_alike = other.opening == self.columns[index].opening
                || other.has_optional_quotes
                || self.columns[index].has_optional_quotes
                || !is_interior(index);
            is_enclosed_alike && other.has_share(50, |value| contains_field(field, value))
        };
        let is_repeated_at = |distance: usize| {
            let mut fields = self.fields.iter().enumerate();
            fields.all(|(index, field)| {
                field.is_none_or(|field| {
                    is_copy(index, field, index + distance)
                        || is_copy(index, field, index.wrapping_sub(distance))
                })
            })
        };
        // A record has a time, a client, a request and a status. Two may share a column.
        match (3..self.columns.len()).any(is_repeated_at) {
            true => Err(InferenceError::JoinedRecords),
            false => Ok(()),
        }
    }
}
