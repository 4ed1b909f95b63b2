//! Finds the column of the response size among the columns of integers.

use foldhash::{HashMap, HashSet};

use super::assignment::{Assignment, prefer};
use super::known_sizes::KnownSizes;
use super::sample::{Column, ColumnSample};
use super::values;
use crate::field::Field;
use crate::value::number;

/// With fewer lines, a size may equal the status or a port number by chance.
const MIN_CONCLUSIVE_LINES: usize = 8;

pub(super) fn is_size(value: &[u8]) -> bool {
    values::is_absent(value) || values::is_integer(value)
}

/// Whether `column` has sizes, as servers write them or as a spreadsheet saves them: `6,000`, `6.000`
/// or `6000.0`. If every value has exactly three decimals, they are durations.
fn has_sizes(column: &Column, percent: usize) -> bool {
    let is_formatted_size = |value: &[u8]| {
        number::parse_size(value).is_some_and(|size| size == 0 || !value.starts_with(b"0"))
    };
    let may_be_duration = |value: &[u8]| {
        values::is_absent(value) || matches!(number::split_digits(value).1, [b'.' | b',', _, _, _])
    };
    column.has_share(percent, is_size)
        || (column.has_share(percent, is_formatted_size)
            && !column.has_share(100, may_be_duration)
            && column.count_distinct() > 1)
}

fn is_server_port(value: &[u8]) -> bool {
    matches!(value, b"80" | b"443" | b"8080" | b"8443")
}

impl Assignment<'_> {
    pub fn assign_size(&mut self) {
        let columns = self.columns;
        let mut candidates = self.list_hinted(Field::Bytes);
        // Columns may have been inserted on both sides of the size.
        if let [first, last] = candidates[..] {
            candidates =
                Vec::from_iter((first..=last).filter(|&index| self.fields[index].is_none()));
        } else if let [index] = candidates[..]
            && (self.hints).is_some_and(|hints| hints.is_followed_by_field(Field::Bytes))
        {
            // The fields after the size are gone, so its position is known from one side only.
            let is_added =
                |&next: &usize| self.fields[next].is_none() && !columns[next].is_quoted();
            candidates.extend(
                (index + 1..columns.len())
                    .take_while(|next| is_added(next) && has_sizes(&columns[*next], 100)),
            );
        }
        candidates.retain(|&index| has_sizes(&columns[index], 100));
        if candidates.is_empty() {
            candidates = self.list_candidates(Field::Bytes, |column| has_sizes(column, 98));
            candidates.retain(|&index| {
                self.is_conventional_size(index)
                    || !columns[index].has_share(100, values::is_absent)
            });
        }
        if self.line_count() >= MIN_CONCLUSIVE_LINES {
            candidates.retain(|&index| !self.is_other_number(&columns[index]));
            prefer(&mut candidates, |index| {
                self.is_zero_without_body(&columns[index])
                    || self.is_determined_by_target(&columns[index])
            });
        } else if self.hints.is_some() {
            // Columns that are equal in these lines may differ in others of the same layout.
            self.assign(Field::Bytes, candidates.first().copied());
            let ambiguity = (candidates.len() > 1).then_some((Field::Bytes, candidates));
            return self.ambiguities.extend(ambiguity);
        }
        if self.has_known_layout {
            return self.assign_unique(Field::Bytes, candidates);
        }
        // If the layout has changed, the column after the status may be the inserted one.
        if self.hints.is_none() {
            prefer(&mut candidates, |index| self.is_conventional_size(index));
        }
        // As in a format string, the body's size is preferred to the size with headers.
        prefer(&mut candidates, |index| {
            self.is_zero_without_body(&columns[index])
                && self.is_determined_by_target(&columns[index])
        });
        prefer(&mut candidates, |index| {
            !columns[index].has_share(100, values::is_absent)
        });
        prefer(&mut candidates, |index| {
            self.is_usually_present(&columns[index])
        });
        prefer(&mut candidates, |index| {
            !self.is_other_number(&columns[index])
        });
        self.assign_unique(Field::Bytes, candidates);
    }

    /// Returns the index of the size in `sample`, whose other columns are those of this single line.
    /// Returns `None` if neither `known_sizes` nor the values of `sample` select one of `candidates`.
    pub fn find_size_in_sample(
        &self,
        sample: &ColumnSample,
        candidates: &[usize],
        known_sizes: [&KnownSizes; 2],
    ) -> Option<usize> {
        let mut assignment = Assignment::new(sample, self.hints);
        assignment.fields = self.fields.clone();
        assignment.fields[self.find_index(Field::Bytes)?] = None;
        let select_column = |sizes: &KnownSizes| sizes.select_column(&assignment, candidates);
        if let Some(index) = known_sizes.into_iter().find_map(select_column) {
            return Some(index);
        }
        assignment.assign_size();
        let index = assignment.find_index(Field::Bytes)?;
        let Some((_, candidates)) = assignment.ambiguities.first() else {
            return Some(index);
        };
        // Apache logs the size of an empty body as `-`, so a number may then be another column.
        let sizes_without_body = assignment.list_sizes(&sample.columns[index], &[b"204", b"304"]);
        let is_zero_without_body = sizes_without_body.iter().all(|&(_, size)| size == 0);
        let is_excluded = |&other: &usize| {
            let other = &sample.columns[other];
            other.values == sample.columns[index].values
                || (is_zero_without_body && other.has_share(100, values::is_absent))
        };
        candidates[1..].iter().all(is_excluded).then_some(index)
    }

    /// Whether the column at `index` ends the Common Log Format's `[%t] "%r" %>s %b`.
    fn is_conventional_size(&self, index: usize) -> bool {
        self.is_after(index, Field::Status)
            && self.is_after(index - 1, Field::Request)
            && self.is_after(index - 2, Field::Time)
            && self.columns[index - 3].opening == b"["
            && self.columns[index].label.is_empty()
    }

    /// The rows and values of `column` in the lines whose status is one of `statuses`.
    fn list_sizes(&self, column: &Column, statuses: &[&[u8]]) -> Vec<(usize, u64)> {
        let rows = self.find_column(Field::Status).into_iter();
        rows.flat_map(|status_column| status_column.values.iter().enumerate())
            .filter(|(_, status)| statuses.contains(status))
            .map(|(row, _)| (row, number::parse_size(column.values[row]).unwrap_or(0)))
            .collect()
    }

    /// Whether at least half of the responses with a body have a value, unlike a header that some
    /// clients send.
    fn is_usually_present(&self, column: &Column) -> bool {
        let rows = self.list_sizes(column, &[b"200"]);
        let present = rows
            .iter()
            .filter(|&&(row, _)| !values::is_absent(column.values[row]));
        2 * present.count() >= rows.len()
    }

    /// Whether `column` is a port, a Unix time or a copy of the status.
    fn is_other_number(&self, column: &Column) -> bool {
        let is_status_copy = |statuses: &Column| {
            let mut pairs = column.values.iter().zip(&statuses.values);
            column.count(values::is_status) > 0
                && pairs.all(|(value, status)| values::is_absent(value) || value == status)
        };
        column.has_share(100, is_server_port)
            || column.has_share(90, |value| value.len() >= 10)
            || self.find_column(Field::Status).is_some_and(is_status_copy)
    }

    /// Whether the values are 0 for responses without a body, and otherwise as large as pages are.
    fn is_zero_without_body(&self, column: &Column) -> bool {
        let without_body = self.list_sizes(column, &[b"204", b"304"]);
        let with_body = self.list_sizes(column, &[b"200"]);
        let large_count = with_body.iter().filter(|&&(_, size)| size >= 200).count();
        without_body.len() >= 3
            && without_body.iter().all(|&(_, size)| size == 0)
            && 2 * large_count > with_body.len()
    }

    /// Whether different clients get the same value for one target, and very different values for
    /// different targets. That is not true of a duration or a request's length.
    fn is_determined_by_target(&self, column: &Column) -> bool {
        let targets = self.find_column(Field::Request);
        let Some(targets) = targets.or_else(|| self.find_column(Field::Target)) else {
            return false;
        };
        let (mut first_responses, mut voters) = (HashMap::default(), HashSet::default());
        let (mut pair_count, mut repeated_sizes) = (0, Vec::new());
        for (row, size) in self.list_sizes(column, &[b"200"]) {
            let client = values::parse_address(self.get_client(row));
            let first_response = first_responses.entry(targets.values[row]);
            let (first_client, first_size) = *first_response.or_insert((client, size));
            if client != first_client && voters.insert(client) {
                pair_count += 1;
                repeated_sizes.extend((size == first_size && size >= 100).then_some(size));
            }
        }
        repeated_sizes.sort_unstable();
        2 * repeated_sizes.len() >= pair_count
            && matches!(repeated_sizes[..], [smallest, _, _, .., largest] if largest / 3 >= smallest)
    }
}
