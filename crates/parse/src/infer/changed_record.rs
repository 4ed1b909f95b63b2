//! Decides whether the layout of one line is inferred, and whether the result replaces that of the
//! known layouts.

use super::known_layout::{LayoutFit, assess_line};
use super::size_column::is_size;
use super::values;
use crate::field::{Field, FieldSet};
use crate::layout::Layout;
use crate::record::{Record, Span};
use crate::server_message::is_error_log_line;
use crate::value::ValueDecoder;

/// Why the layout of a line is inferred.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LayoutChange {
    /// No known layout reads the line's fields.
    Mismatch,
    /// A known layout reads the size from the first of two columns that could each be it.
    AddedInteger,
    /// The trailing fields have a host or an IP address.
    AppendedColumn,
    /// The unquoted user agent includes a separator and the value of another column.
    AbsorbedColumn,
}

impl LayoutChange {
    /// Classifies a `line` that matches no known layout. The conditions keep text that is not a log
    /// from being slow to reject.
    pub fn from_unmatched_line(line: &[u8]) -> Option<Self> {
        let may_be_request = !line.starts_with(b"{")
            && !is_error_log_line(line)
            && line.contains(&b'/')
            && line.windows(3).any(values::is_status);
        may_be_request.then_some(Self::Mismatch)
    }

    /// Classifies a `line` that matches `layout` instead of `head_layout`.
    pub fn from_other_layout(line: &[u8], layout: &Layout, head_layout: &Layout) -> Option<Self> {
        let (body, mut record) = (Span::new(0, line.len()), Record::default());
        let len = layout.parse_line(line, body, true, &mut record).ok()?;
        let after_size = line[record[Field::Bytes].end as usize..].strip_prefix(b" ");
        if layout.definition.is_web_server_layout() && after_size.is_some_and(is_size) {
            return Some(Self::AddedInteger);
        }
        match assess_line(layout, line)? {
            LayoutFit::Exact => None,
            LayoutFit::Misplaced => Some(Self::Mismatch),
            _ if head_layout.fields.difference(layout.fields) != FieldSet::default() => {
                Some(Self::Mismatch)
            }
            LayoutFit::ExtraColumns => {
                let has_host = values::is_host_name(&line[record[Field::ForwardedFor].range()]);
                Self::from_trailing_fields(&line[len..])
                    .or(has_host.then_some(Self::AppendedColumn))
            }
        }
    }

    pub fn from_trailing_fields(text: &[u8]) -> Option<Self> {
        let mut words = text.split(|byte| b" \t|\",=".contains(byte));
        words
            .any(|word| values::is_host_name(word) || values::is_public_chain(word))
            .then_some(Self::AppendedColumn)
    }

    /// Classifies a `line` whose user agent is at the span `agent`.
    pub fn from_user_agent(line: &[u8], agent: Span) -> Option<Self> {
        let before = line[..agent.start as usize].trim_ascii_end().last();
        let separator = before.filter(|byte| b"|,;".contains(byte))?;
        let mut parts = line[agent.range()].split(|byte| byte == separator);
        let is_other_column = |part: &[u8]| {
            let value = part.trim_ascii();
            value == b"-" || values::is_number(value) || values::is_host_name(value)
        };
        let (first, last) = (parts.next()?, parts.next_back()?);
        (is_other_column(first) || is_other_column(last)).then_some(Self::AbsorbedColumn)
    }

    /// Whether the `inferred` record replaces the `known` one. If a known layout matches, a client
    /// must not be able to move the fields that identify it.
    pub fn is_improvement(self, decoder: &ValueDecoder, known: &Record, inferred: &Record) -> bool {
        let get_text = |span: Span| span.resolve(decoder.chunk, decoder.rewritten);
        let is_same = |field: Field| get_text(known[field]) == get_text(inferred[field]);
        let is_kept = |field: Field| known[field].is_empty() || is_same(field);
        let is_added = |field: Field| !inferred[field].is_empty() && !is_same(field);
        let is_same_request = [
            Field::Address,
            Field::Time,
            Field::Target,
            Field::Status,
            Field::Bytes,
        ]
        .into_iter()
        .all(is_same)
            && is_kept(Field::Host);
        match self {
            Self::Mismatch | Self::AddedInteger => true,
            Self::AbsorbedColumn => is_same_request && is_same(Field::ForwardedFor),
            Self::AppendedColumn => {
                let has_chain = values::is_address_chain(get_text(known[Field::ForwardedFor]));
                is_same_request
                    && is_same(Field::UserAgent)
                    && (!has_chain || is_same(Field::ForwardedFor))
                    && (is_added(Field::Host) || is_added(Field::ForwardedFor))
            }
        }
    }
}
