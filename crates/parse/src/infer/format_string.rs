//! Writes an assignment of fields to columns as an nginx format string.

use super::cells::Separator;
use super::labels::get_label_variable;
use super::sample::{Column, ColumnSample};
use super::values;
use crate::field::Field;
use crate::layout::FURTHER_FIELDS;
use crate::server_message::starts_with_pattern;

/// Returns the format string in which column `i` of `sample` has `fields[i]`. Its literals are only
/// punctuation and labels, so it contains no logged value and no single quote.
pub(super) fn write_format_string(sample: &ColumnSample, fields: &[Option<Field>]) -> String {
    let columns = &sample.columns;
    let last_assigned = fields.iter().rposition(Option::is_some).unwrap_or(0);
    // Trailing columns can be omitted only after one that neither a client nor an inserted column can
    // shift.
    let is_anchor = |&index: &usize| {
        sample.separator.is_tab() && !columns[index].label.is_empty()
            || columns[index].is_quoted() && has_literal_quotes(sample, fields, index)
    };
    let last_written = (last_assigned..columns.len()).find(is_anchor);
    let written_count = last_written.map_or(columns.len(), |index| index + 1);
    let mut format = Vec::new();
    for (index, column) in columns[..written_count].iter().enumerate() {
        let (opening, closing) = match has_literal_quotes(sample, fields, index) {
            true => (column.opening, column.closing),
            false => (&[][..], &[][..]),
        };
        let variable = match fields[index] {
            Some(field) => get_field_variable(sample, column, field),
            None => get_ignored_variable(sample, fields, index),
        };
        format.extend([column.separator_before, column.label, opening, b"$"].concat());
        format.extend([variable.as_bytes(), closing].concat());
    }
    let mut format = String::from_utf8_lossy(&format).replace('\t', r"\t");
    if written_count < columns.len() {
        format += FURTHER_FIELDS;
    }
    format
}

/// Whether the enclosure of the column at `index` is written. Optional quotes are omitted, because the
/// variable then accepts them. The variables of times and durations do not.
fn has_literal_quotes(sample: &ColumnSample, fields: &[Option<Field>], index: usize) -> bool {
    !sample.columns[index].has_optional_quotes
        || matches!(fields[index], Some(Field::Time | Field::Duration))
}

fn get_field_variable(sample: &ColumnSample, column: &Column, field: Field) -> String {
    let has_form = |pattern| column.has_share(50, |value| starts_with_pattern(value, pattern));
    let is_split_by_separator = sample.separator == Separator::Whitespace
        && column.opening.is_empty()
        && column.has_share(50, |value| value.contains(&b' '));
    let variable = match field {
        Field::Time if has_form("99/aaa/9999:99:99:99 ?9999") => "time_local",
        Field::Time if has_form("9999-99-99T") => "time_iso8601",
        Field::Time if has_form("9999999999") => "msec",
        Field::Time if is_split_by_separator => "time_with_offset",
        Field::Time => "time",
        Field::Date => "date",
        Field::Address => "remote_addr",
        Field::ForwardedFor => "http_x_forwarded_for",
        Field::Host => "host",
        Field::Request => "request",
        Field::Method => "request_method",
        Field::Target => "request_uri",
        Field::Status => "status",
        Field::Bytes => "body_bytes_sent",
        Field::Referrer => "http_referer",
        Field::UserAgent => "http_user_agent",
        Field::Cache => "upstream_cache_status",
        _ => get_label_variable(column).unwrap_or("_"),
    };
    variable.replace(['-', '.'], "_")
}

fn get_ignored_variable(sample: &ColumnSample, fields: &[Option<Field>], index: usize) -> String {
    let column = &sample.columns[index];
    let is_bare_word = sample.separator == Separator::Whitespace && column.opening.is_empty();
    let is_user_name = index >= 2
        && fields.get(index + 1) == Some(&Some(Field::Time))
        && sample.columns[index + 1].opening == b"["
        && fields[index - 2] == Some(Field::Address)
        && column.label.is_empty();
    let has_spaces = column.count(|value| value.contains(&b' ')) > 0;
    let variable = match is_bare_word {
        true if is_user_name => "remote_user",
        true if has_spaces && !column.has_optional_quotes => "_text",
        _ if column.has_share(50, values::is_protocol) => "server_protocol",
        _ => "_",
    };
    variable.into()
}
