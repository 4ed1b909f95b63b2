//! Detects the prefix that an unknown collector puts before each record.

mod search;

use crate::field::Field;
use crate::record::{Record, Span};
use crate::wrapper::word::WordKind;

/// Whether the line `body` starts with an IP address, a host or a forwarded chain whose value is not
/// one, as when the field has absorbed a prefix.
pub(super) fn has_absorbed_prefix(text: &[u8], body: Span, record: &Record) -> bool {
    has_prefix_in_chain(text, body, record[Field::ForwardedFor])
        || [Field::Address, Field::Host].into_iter().any(|field| {
            let span = record[field];
            span.start == body.start
                && !span.is_empty()
                && matches!(
                    WordKind::classify(&text[span.range()]),
                    WordKind::Numeric | WordKind::Level | WordKind::Other
                )
        })
}

/// Whether the forwarded `chain` is the first column of the line `body`, has several words, and ends in
/// a host. That is a prefix and a repeated Host header.
fn has_prefix_in_chain(text: &[u8], body: Span, chain: Span) -> bool {
    if chain.start != body.start || chain.end >= body.end {
        return false;
    }
    let (value, rest) = text[body.range()].split_at(chain.len());
    let last_entry = value.rsplit(|&byte| byte == b',').next().unwrap_or(value);
    rest.starts_with(b" ")
        && value.contains(&b' ')
        && WordKind::classify(last_entry) == WordKind::Host
}
