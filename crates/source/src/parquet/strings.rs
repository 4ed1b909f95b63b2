//! Converts Parquet strings to fragments. Invalid UTF-8 is replaced.

use super::fragments::{Fragments, ValueSyntax, write_json};
use crate::Error;

const LENGTH_PREFIX_BYTES: usize = 4;

/// Appends a fragment for each value.
pub(super) fn write_strings(values: &[impl AsRef<[u8]>], fragments: &mut Fragments) {
    if fragments.syntax == ValueSyntax::Json {
        return write_json_strings(values, fragments);
    }
    for value in values {
        let text = String::from_utf8_lossy(value.as_ref());
        fragments.push(|output| output.extend_from_slice(text.as_bytes()));
    }
}

/// Appends a fragment for each of the first `value_count` length-prefixed strings in `page`.
/// Returns the number of bytes that they occupy.
pub(super) fn write_prefixed_strings(
    page: &[u8],
    value_count: usize,
    fragments: &mut Fragments,
) -> Result<usize, Error> {
    if fragments.syntax == ValueSyntax::Plain
        && let Some(byte_count) = copy_prefixed_strings(page, value_count, fragments)
    {
        return Ok(byte_count);
    }
    let (mut values, mut end) = (Vec::with_capacity(value_count.min(page.len())), 0);
    for _ in 0..value_count {
        let start = end + LENGTH_PREFIX_BYTES;
        end = find_string_end(page, end).ok_or(Error::Truncated)?;
        values.push(&page[start..end]);
    }
    write_strings(&values, fragments);
    Ok(end)
}

/// Returns the end of the string whose length prefix is at `offset`, if that is within `page`.
#[inline(always)]
fn find_string_end(page: &[u8], offset: usize) -> Option<usize> {
    let (prefix, remaining) = page.get(offset..)?.split_first_chunk()?;
    let length = u32::from_le_bytes(*prefix) as usize;
    (length <= remaining.len()).then(|| offset + LENGTH_PREFIX_BYTES + length)
}

/// Copies the strings as one block, and validates them in one pass. If one is truncated or is not
/// UTF-8, returns `None` and leaves `fragments` unchanged.
fn copy_prefixed_strings(
    page: &[u8],
    value_count: usize,
    Fragments { text, spans, .. }: &mut Fragments,
) -> Option<usize> {
    if value_count > page.len() {
        return None;
    }
    let (text_start, first_index) = (text.len(), spans.len());
    let (mut end, mut is_truncated) = (0, false);
    spans.extend((0..value_count).map(|_| {
        let start = end + LENGTH_PREFIX_BYTES;
        match find_string_end(page, end) {
            Some(string_end) => end = string_end,
            None => is_truncated = true,
        }
        [(text_start + start) as u32, (text_start + end) as u32]
    }));
    if !is_truncated {
        text.extend_from_slice(&page[..end]);
        // A length prefix could be invalid UTF-8, or complete an invalid string.
        for &[start, _] in &spans[first_index..] {
            text[start as usize - LENGTH_PREFIX_BYTES..start as usize].fill(0);
        }
        if text[text_start..].is_ascii() || str::from_utf8(&text[text_start..]).is_ok() {
            return Some(end);
        }
    }
    text.truncate(text_start);
    spans.truncate(first_index);
    None
}

/// Appends a fragment for each value. Few values need escaping, so all are first written unescaped
/// and checked in one pass: the only special bytes should be the two quotes around each.
fn write_json_strings(values: &[impl AsRef<[u8]>], fragments: &mut Fragments) {
    let (start, fragment_count) = (fragments.text.len(), fragments.spans.len());
    for value in values {
        fragments.push(|output| write_quoted(value.as_ref(), output));
    }
    if count_special_bytes(&fragments.text[start..]) > 2 * values.len() {
        fragments.text.truncate(start);
        fragments.spans.truncate(fragment_count);
        for value in values {
            fragments.push(|output| write_json_string(value.as_ref(), output));
        }
    }
}

pub(super) fn write_json_string(value: &[u8], output: &mut Vec<u8>) {
    match count_special_bytes(value) {
        0 => write_quoted(value, output),
        _ => write_json(&String::from_utf8_lossy(value), output),
    }
}

#[inline]
fn write_quoted(value: &[u8], output: &mut Vec<u8>) {
    output.push(b'"');
    output.extend_from_slice(value);
    output.push(b'"');
}

/// Counts quotes, backslashes, control characters and non-ASCII bytes. It sums blocks of under 256
/// bytes as `u8`, which vectorises best.
fn count_special_bytes(bytes: &[u8]) -> usize {
    let is_special = |&byte: &u8| (byte.cast_signed() < 0x20) | (byte == b'"') | (byte == b'\\');
    let count_in_block = |block: &[u8]| block.iter().map(is_special).map(u8::from).sum::<u8>();
    bytes.chunks(224).map(count_in_block).map(usize::from).sum()
}
