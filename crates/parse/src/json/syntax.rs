//! Parses the text between two delimiters: keys and scalar values.

use std::ops::Range;

use crate::record::Span;
use crate::rejection::Rejection;
use crate::value::escape;

#[inline(always)]
fn is_whitespace(byte: u8) -> bool {
    byte <= b' ' && matches!(byte, b' ' | b'\t' | b'\n' | b'\r')
}

/// Whether `text[start..end]` is empty or white space.
#[inline(always)]
pub(super) fn is_blank(text: &[u8], start: usize, end: usize) -> bool {
    start == end || text[start..end].iter().all(|&byte| is_whitespace(byte))
}

/// Returns `span` without white space at either end.
#[inline(always)]
pub(super) fn trim_whitespace(text: &[u8], span: Span) -> Span {
    let (mut start, mut end) = (span.start as usize, span.end as usize);
    while start < end && is_whitespace(text[start]) {
        start += 1;
    }
    while start < end && is_whitespace(text[end - 1]) {
        end -= 1;
    }
    Span::new(start, end)
}

/// Parses the `"name":` at the start of `member`. Returns the name with its escape sequences, and
/// the offset after the colon and its white space.
pub(super) fn parse_key(member: &[u8]) -> Option<(&[u8], usize)> {
    let skip_past = |expected: u8, start: usize| {
        let offset = start + (member[start..].iter()).position(|&byte| !is_whitespace(byte))?;
        (member[offset] == expected).then_some(offset + 1)
    };
    let start = skip_past(b'"', 0)?;
    let mut end = start;
    loop {
        match member.get(end)? {
            b'"' => break,
            b'\\' => end += 2,
            _ => end += 1,
        }
    }
    let colon_end = skip_past(b':', end + 1)?;
    let whitespace = member[colon_end..]
        .iter()
        .take_while(|&&byte| is_whitespace(byte));
    Some((&member[start..end], colon_end + whitespace.count()))
}

pub(super) fn unescape_name(name: &[u8]) -> Vec<u8> {
    let mut decoded = Vec::new();
    escape::decode(name, 0..name.len(), b'\\', &mut decoded);
    decoded
}

/// A value that is neither an object nor an array.
#[derive(Clone, Copy)]
pub(super) struct Scalar {
    /// A string without its quotes, or an unquoted value. It is empty for `null`.
    pub span: Span,
    pub is_null: bool,
}

/// Parses the value that fills `range`, unless it is empty, `null`, invalid or padded with white
/// space.
#[inline(always)]
pub(super) fn parse_plain_scalar(text: &[u8], range: Range<usize>) -> Option<Span> {
    let Range { start, end } = range;
    if start >= end {
        return None;
    }
    let (first, last) = (*text.get(start)?, *text.get(end - 1)?);
    if first == b'"' {
        (last == b'"' && start + 1 != end).then(|| Span::new(start + 1, end - 1))
    } else {
        // White space precedes the quote in ASCII.
        (first > b'"' && first != b'n' && last > b'"').then(|| Span::new(start, end))
    }
}

/// Parses the value that fills `span`, apart from white space.
#[inline(always)]
pub(super) fn parse_scalar(text: &[u8], span: Span) -> Result<Scalar, Rejection> {
    let span = trim_whitespace(text, span);
    let (span, is_null) = match &text[span.range()] {
        [b'"', .., b'"'] => (span.subspan(1, span.len() - 1), false),
        [b'"', ..] | [.., b'"'] => return Err(Rejection::InvalidJson),
        b"null" => (span.subspan(0, 0), true),
        _ => (span, false),
    };
    Ok(Scalar { span, is_null })
}
