//! Infers the layout of text lines that match no known format.
//!
//! `cells` splits each line, and `sample` arranges the lines with the commonest punctuation in
//! columns. The `*_column(s)` modules assign fields to those columns by their values. The result is
//! a format string, which is compiled exactly like the value of `--log-format`. `changed_layout`
//! does the same for a single line that does not match the layout of its file, and
//! `chunk_layout` reuses the result for the other lines of a chunk. `swapped_headers` follows the one
//! change after which the lines still match.

mod address_columns;
mod assignment;
mod cells;
pub(crate) mod changed_layout;
mod changed_record;
pub(crate) mod chunk_layout;
mod chunk_sizes;
pub(crate) mod error;
mod format_string;
mod header_columns;
mod hints;
pub(crate) mod known_layout;
mod known_sizes;
mod labels;
mod repeated_columns;
mod request_columns;
mod sample;
mod size_column;
pub(crate) mod swapped_headers;
mod values;

use std::cmp::Reverse;

use self::assignment::Assignment;
use self::cells::Separator;
use self::error::InferenceError;
use self::format_string::write_format_string;
use self::sample::ColumnSample;
use crate::field::Field;
use crate::layout::Layout;
use crate::value::time::TimestampOptions;

/// Infers the layout of `lines`, and returns it with its format string. The columns that `known_layout`
/// reads keep their fields, except for those whose position is only a convention.
pub(crate) fn infer_layout(
    lines: &[&[u8]],
    known_layout: Option<&Layout>,
    time_options: &TimestampOptions,
) -> Result<(String, Layout), InferenceError> {
    let group_lines = |separator| ColumnSample::group_lines(lines, separator);
    let mut samples = Vec::from_iter(Separator::ALL.into_iter().flat_map(group_lines));
    samples.sort_by_key(|sample| Reverse((sample.address_count, sample.lines.len())));
    let mut first_error = None;
    for sample in &samples {
        let mut assignment = Assignment::new(sample, None);
        if let Some(layout) = known_layout {
            let Some(fields) = known_layout::list_fixed_fields(sample, layout) else {
                continue;
            };
            (assignment.fields, assignment.has_known_layout) = (fields, true);
        }
        match assign_fields(&mut assignment, time_options) {
            Ok(()) => return build_format_string(sample, &assignment),
            Err(error @ InferenceError::MissingColumn(_)) => _ = first_error.get_or_insert(error),
            // Another group would have only the lines in which the cause is absent.
            Err(error) => return Err(error),
        }
    }
    Err(first_error.unwrap_or(InferenceError::NoColumns))
}

fn assign_fields(
    assignment: &mut Assignment,
    time_options: &TimestampOptions,
) -> Result<(), InferenceError> {
    assignment.assign_labelled_columns();
    assignment.assign_time(time_options)?;
    assignment.assign_request()?;
    assignment.assign_status()?;
    assignment.assign_addresses()?;
    assignment.assign_user_agent()?;
    assignment.assign_referrer();
    assignment.assign_host();
    assignment.assign_conventional_forwarded_chain();
    assignment.assign_cache_status();
    assignment.assign_size();
    assignment.require_single_record()
}

/// Returns the format string of `assignment`, after checking that it compiles to a layout that reads
/// the same columns.
fn build_format_string(
    sample: &ColumnSample,
    assignment: &Assignment,
) -> Result<(String, Layout), InferenceError> {
    if !assignment.ambiguities.is_empty() {
        return Err(InferenceError::from_ambiguities(sample, assignment));
    }
    // An application server's log has neither, and repeats the requests of the access log.
    if !assignment.has_field(Field::Bytes) {
        assignment.require(Field::UserAgent, "a user agent or a response size")?;
    }
    let format = write_format_string(sample, &assignment.fields);
    let layout =
        Layout::from_user_format(&format).map_err(|_| InferenceError::AmbiguousSeparators)?;
    let is_read_correctly =
        |&row: &usize| sample.match_layout(&layout, row).as_ref() == Some(&assignment.fields);
    let correct_count = (0..sample.lines.len()).filter(is_read_correctly).count();
    match 10 * correct_count >= 9 * sample.lines.len() {
        true => Ok((format, layout)),
        false => Err(InferenceError::AmbiguousSeparators),
    }
}
