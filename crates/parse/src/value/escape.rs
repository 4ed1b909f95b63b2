//! Decodes the escape sequences in logged values. Invalid sequences are copied unchanged.

use std::borrow::Cow;
use std::ops::Range;

use crawltally_model::{iter_set_bits, load_zero_padded, low_bits_mask, match_byte_64};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, mask8x32, u8x32, u8x64};

use crate::definition::AgentEncoding;
use crate::simd::find_escaped_bytes;

/// Appends `chunk[range]` to `output`, decoding backslash escapes or, for any other `escape_byte`,
/// that byte followed by two hex digits.
pub(crate) fn decode(chunk: &[u8], range: Range<usize>, escape_byte: u8, output: &mut Vec<u8>) {
    dispatch!(Level::new(), simd => match escape_byte {
        b'\\' => decode_backslash_escapes(simd, chunk, range, output),
        _ => decode_hex_escapes(simd, chunk, range, escape_byte, output),
    });
}

/// JSON inside a JSON string has an escaped quote every few bytes. The sequences that only lose their
/// backslash are therefore decoded 64 bytes at a time, and the others one by one.
#[inline(always)]
fn decode_backslash_escapes<S: Simd>(
    simd: S,
    chunk: &[u8],
    range: Range<usize>,
    output: &mut Vec<u8>,
) {
    let (mut position, mut is_first_escaped) = (range.start, false);
    while position < range.end {
        let remaining = range.end - position;
        let bytes: [u8; 64] = load_zero_padded(chunk, position);
        let backslashes = match_byte_64(simd, &bytes, b'\\') & low_bits_mask(remaining.min(64));
        let starts = backslashes & !(find_escaped_bytes(backslashes, is_first_escaped) as u64);
        let next = u8x64::load_array_ref(simd, &load_zero_padded(chunk, position + 1));
        let before_literal =
            (next.simd_eq(b'"') | next.simd_eq(b'\\') | next.simd_eq(b'/')).to_bitmask();
        let removed = starts & before_literal & low_bits_mask((remaining - 1).min(64));
        if starts == removed {
            append_compressed(
                simd,
                &bytes,
                low_bits_mask(remaining.min(64)) & !removed,
                output,
            );
            (position, is_first_escaped) = (position + 64, removed >> 63 == 1);
        } else {
            let offset = (starts ^ removed).trailing_zeros() as usize;
            append_compressed(simd, &bytes, low_bits_mask(offset) & !removed, output);
            (position, is_first_escaped) = (position + offset + 1, false);
            match decode_backslash_escape(&chunk[position..range.end], output) {
                Some(consumed) => position += consumed,
                None => output.push(b'\\'),
            }
        }
    }
}

/// Appends the `bytes` that are in the mask `kept`.
#[inline(always)]
fn append_compressed<S: Simd>(simd: S, bytes: &[u8; 64], kept: u64, output: &mut Vec<u8>) {
    for (half, kept) in bytes
        .as_chunks()
        .0
        .iter()
        .zip([kept as u32, (kept >> 32) as u32])
    {
        let len = output.len() + kept.count_ones() as usize;
        let mask = mask8x32::from_bitmask(simd, kept.into());
        output.extend_from_slice(u8x32::load_array_ref(simd, half).compress(mask).as_slice());
        output.truncate(len);
    }
}

#[inline(always)]
fn decode_hex_escapes<S: Simd>(
    simd: S,
    chunk: &[u8],
    range: Range<usize>,
    escape_byte: u8,
    output: &mut Vec<u8>,
) {
    // Copying 64 bytes and truncating is faster than a variable-length copy.
    let copy = |copy_start: usize, copy_end: usize, output: &mut Vec<u8>| {
        let len = output.len() + copy_end - copy_start;
        output.extend_from_slice(&load_zero_padded::<64>(chunk, copy_start));
        output.truncate(len);
    };
    let mut position = range.start;
    while position < range.end {
        let (base, end) = (position, range.end.min(position + 64));
        for escape_position in iter_set_bits(
            match_byte_64(simd, &load_zero_padded(chunk, base), escape_byte)
                & u64::MAX >> (64 - (end - base)),
        )
        .map(|bit| base + bit)
        {
            if escape_position < position {
                continue;
            }
            copy(position, escape_position, output);
            let rest = &chunk[escape_position + 1..range.end];
            let consumed = decode_hex_byte(rest, output);
            if consumed.is_none() {
                output.push(escape_byte);
            }
            position = escape_position + 1 + consumed.unwrap_or(0);
        }
        if position < end {
            copy(position, end, output);
            position = end;
        }
    }
}

fn parse_hex(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0, |value, &digit| {
        Some(value * 16 + char::from(digit).to_digit(16)?)
    })
}

fn decode_hex_byte(text: &[u8], output: &mut Vec<u8>) -> Option<usize> {
    output.push(parse_hex(text.get(..2)?)? as u8);
    Some(2)
}

/// Decodes the escape sequence in `text`, which follows a backslash. Returns the number of bytes
/// consumed.
#[inline]
fn decode_backslash_escape(text: &[u8], output: &mut Vec<u8>) -> Option<usize> {
    output.push(match *text.first()? {
        byte @ (b'"' | b'\\' | b'/') => byte,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'v' => 0x0b,
        b'f' => 0x0c,
        b'x' => return decode_hex_byte(&text[1..], output).map(|consumed| consumed + 1),
        b'u' => return decode_unicode_escape(text, output),
        _ => return None,
    });
    Some(1)
}

/// Decodes `uXXXX`, or a surrogate pair of two such escapes.
fn decode_unicode_escape(text: &[u8], output: &mut Vec<u8>) -> Option<usize> {
    let first = parse_hex(text.get(1..5)?)? as u16;
    let second = text
        .get(5..11)
        .and_then(|next| parse_hex(next.strip_prefix(b"\\u")?));
    let units = [first, second.unwrap_or(0) as u16];
    let character = char::decode_utf16(units)
        .next()?
        .unwrap_or(char::REPLACEMENT_CHARACTER);
    output.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
    Some(6 * character.len_utf16() - 1)
}

pub(super) fn plus_to_space(text: &mut [u8]) {
    text.iter_mut()
        .filter(|byte| **byte == b'+')
        .for_each(|byte| *byte = b' ');
}

pub(crate) fn decode_agent(agent: &[u8], encoding: AgentEncoding) -> Cow<'_, [u8]> {
    let percent_decode = |text: &[u8]| {
        let mut output = Vec::with_capacity(text.len());
        decode(text, 0..text.len(), b'%', &mut output);
        output
    };
    let contains = |part: &[u8]| memchr::memmem::find(agent, part).is_some();
    match encoding {
        AgentEncoding::Plain => agent.into(),
        // Old CloudFront files encode spaces twice.
        AgentEncoding::Percent if contains(b"%2520") && !contains(b"%20") => {
            percent_decode(&percent_decode(agent)).into()
        }
        AgentEncoding::Percent => percent_decode(agent).into(),
        AgentEncoding::Plus => {
            let mut output = agent.to_vec();
            plus_to_space(&mut output);
            // The plus sign that bots put before their URL is literal.
            for escape_position in memchr::memmem::find_iter(agent, b"+http") {
                if escape_position > 0 && matches!(agent[escape_position - 1], b'+' | b'(') {
                    output[escape_position] = b'+';
                }
            }
            output.into()
        }
    }
}
