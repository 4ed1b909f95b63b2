//! Checks how well a known layout describes the lines that it matches. The web servers' layouts
//! accept any words in most columns, and further columns at the end.

use super::sample::ColumnSample;
use super::values;
use crate::field::{Field, FieldSet};
use crate::layout::Layout;
use crate::record::{Record, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LayoutFit {
    Exact,
    /// The layout reads its fields correctly, but the line has others.
    ExtraColumns,
    /// A field has the value of another one.
    Misplaced,
}

/// Returns how `layout` fits `line`, or `None` if it does not match.
pub(crate) fn assess_line(layout: &Layout, line: &[u8]) -> Option<LayoutFit> {
    let (body, mut record) = (Span::new(0, line.len()), Record::default());
    layout.parse_line(line, body, true, &mut record).ok()?;
    let get_value = |field: Field| &line[record[field].range()];
    let is_invalid = |field, is_valid: fn(&[u8]) -> bool| {
        !values::is_absent(get_value(field)) && !is_valid(get_value(field))
    };
    let is_browser = |field| get_value(field).starts_with(b"Mozilla/");
    let has_invalid_chain = is_invalid(Field::ForwardedFor, values::is_address_chain);
    let is_misplaced = is_invalid(Field::Address, values::is_address)
        || (has_invalid_chain && !layout.fields.contains(Field::Address))
        || is_invalid(Field::Status, values::is_status)
        || is_invalid(Field::Bytes, values::is_integer)
        || is_invalid(Field::Host, |host| !values::is_number(host))
        || is_invalid(Field::Referrer, |referrer| !values::is_host_name(referrer))
        || is_invalid(Field::UserAgent, |agent| !values::is_url(agent))
        || (!is_browser(Field::UserAgent)
            && (is_browser(Field::Referrer) || is_browser(Field::ForwardedFor)));
    let fields_end = layout.fields.iter().map(|field| record[field].end).max()?;
    let has_extra_columns =
        line[fields_end as usize..].iter().any(|&byte| byte != b'"') || has_invalid_chain;
    Some(match (is_misplaced, has_extra_columns) {
        (true, _) => LayoutFit::Misplaced,
        (_, true) => LayoutFit::ExtraColumns,
        _ => LayoutFit::Exact,
    })
}

/// Whether `inferred` reads a field of `line` that `known` does not, or from another column. Returns
/// `None` unless both match.
pub(crate) fn has_other_fields(known: &Layout, inferred: &Layout, line: &[u8]) -> Option<bool> {
    let match_line = |layout: &Layout| {
        let (body, mut record) = (Span::new(0, line.len()), Record::default());
        layout.parse_line(line, body, true, &mut record).ok()?;
        Some(record)
    };
    let (known_record, record) = (match_line(known)?, match_line(inferred)?);
    Some((inferred.fields.iter()).any(|field| record[field] != known_record[field]))
}

/// Whether the host that `layout` reads is a number in most of `lines` and a domain name in some. The
/// numbers are then Host headers that clients sent, not another column.
pub(crate) fn has_numeric_host_headers(layout: &Layout, lines: &[&[u8]]) -> bool {
    let hosts = Vec::from_iter(lines.iter().filter_map(|line| {
        let (body, mut record) = (Span::new(0, line.len()), Record::default());
        layout.parse_line(line, body, true, &mut record).ok()?;
        Some(&line[record[Field::Host].range()])
    }));
    2 * hosts.iter().filter(|host| values::is_number(host)).count() > hosts.len()
        && hosts.iter().any(|host| values::is_host_name(host))
}

/// Returns the field that `layout` reads from each column of `sample`, if all of its fields are whole
/// columns. A forwarding header after the time and a size after all other fields are omitted: those
/// positions are only conventions.
pub(super) fn list_fixed_fields(
    sample: &ColumnSample,
    layout: &Layout,
) -> Option<Vec<Option<Field>>> {
    let mut fields = sample.match_layout(layout, 0)?;
    if FieldSet::from_iter(fields.iter().flatten().copied()) != layout.fields {
        return None;
    }
    let time_index = fields
        .iter()
        .position(|&field| field == Some(Field::Time))?;
    let last_field = fields.iter_mut().rfind(|field| field.is_some())?;
    last_field.take_if(|field| *field == Field::Bytes);
    for field in &mut fields[time_index..] {
        field.take_if(|field| *field == Field::ForwardedFor);
    }
    Some(fields)
}
