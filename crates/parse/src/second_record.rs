//! Detects a second record at the end of a line that has been parsed as one request.
//!
//! Without a quote between them, the boundary is ambiguous: `0.003203.0.113.9` may end in
//! `203.0.113.9` or in `3.0.113.9`. The second record is therefore rejected instead of parsed.

use crate::field::Field;
use crate::record::Span;

/// The length of a Unix time, an IP address, a path, a status and a size, with separators.
pub(crate) const MIN_RECORD_BYTES: usize = 26;
/// Keeps the time linear in the length of a line.
const MAX_CANDIDATES: usize = 8;

/// Returns the offsets in `text` at which a timestamp with the notation of `timestamp` may start. It
/// searches for four bytes that rarely change: those of the year, or the first of a Unix time.
#[inline]
pub(crate) fn find_similar_timestamps(
    text: &[u8],
    timestamp: &[u8],
) -> impl Iterator<Item = usize> {
    let offset = match timestamp {
        [_, _, b'/', _, _, _, b'/', ..] => "05/Dec".len(),
        _ => 0,
    };
    let needle = timestamp[offset..].first_chunk::<4>().copied();
    let needle = needle.unwrap_or_default();
    memchr::memchr_iter(needle[0], text)
        .filter(move |&position| text[position..].starts_with(&needle))
        .filter_map(move |position| position.checked_sub(offset))
}

/// Whether the line `body` has a second record after the one whose spans `get_span` returns. That is
/// so if `is_record` accepts the line without the text from its timestamp to a later one. Unless
/// `is_escaped`, a client can forge a record in any value, so only the last field is searched.
pub(crate) fn has_second_record(
    chunk: &[u8],
    body: Span,
    get_span: impl Fn(Field) -> Span,
    is_escaped: bool,
    is_record: impl Fn(&[u8]) -> bool,
) -> bool {
    let is_in_line = |span: &Span| !span.is_empty() && span.end <= body.end;
    let time_spans = [Field::Date, Field::Time].map(&get_span);
    let Some(time) = time_spans.into_iter().find(is_in_line) else {
        return false;
    };
    let mut search_start = time.end as usize;
    if !is_escaped {
        let spans = Field::all().map(&get_span).filter(is_in_line);
        search_start = spans.fold(search_start, |start, span| start.max(span.start as usize));
    }
    let (timestamp, rest) = (
        &chunk[time.range()],
        &chunk[search_start..body.end as usize],
    );
    let before_time = &chunk[body.start as usize..time.start as usize];
    let is_same_kind = |(left, right): (&u8, &u8)| {
        left == right || (left.is_ascii_alphanumeric() && right.is_ascii_alphanumeric())
    };
    let is_similar_timestamp = |&offset: &usize| {
        // The fields before the second timestamp must fit between the two.
        2 * offset >= before_time.len()
            && rest.len() - offset >= timestamp.len()
            && timestamp.iter().zip(&rest[offset..]).all(is_same_kind)
    };
    find_similar_timestamps(rest, timestamp)
        .filter(is_similar_timestamp)
        .take(MAX_CANDIDATES)
        .any(|offset| is_record(&[before_time, &rest[offset..]].concat()))
}
