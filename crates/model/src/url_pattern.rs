//! Reduces a request target to a pattern, such as `/product/{n}?color=&size=`.
//!
//! A pattern is the path with its numbers, dates and hashes masked, followed by the sorted names of
//! the query parameters. It has no parameter value and no token, so it needs no further redaction.

use std::borrow::Cow;
use std::ops::Deref;

use fearless_simd::{Level, dispatch};

use crate::content_kind::get_section;
use crate::padded_bytes::PaddedBytes;
use crate::plain_pattern::{NUMBER_PLACEHOLDER, classify_path, write_plain_pattern};
use crate::redact::{
    MASK, MIN_TOKEN_BYTES, contains_token, count_irregular_pairs, find_tokens, may_contain_secret,
    redact_path,
};

const DATE_PLACEHOLDER: &str = "{date}";
const HASH_PLACEHOLDER: &str = "{hash}";
/// Everything that stands for variable text in the path of a pattern.
pub const PATTERN_PLACEHOLDERS: [&str; 4] =
    [NUMBER_PLACEHOLDER, DATE_PLACEHOLDER, HASH_PLACEHOLDER, MASK];
/// Replaces a parameter name that looks like a token, and a part of a query that has no name.
pub const MASKED_PARAMETER_NAME: &str = MASK;

/// A query with more names keeps those that sort first.
const MAX_PARAMETER_NAMES: usize = 24;
const MAX_PARAMETER_NAME_BYTES: usize = 64;
const DATE_TEMPLATE: &[u8] = b"yyyy-mm-dd";
/// The length of an abbreviated Git commit id.
const MIN_HASH_BYTES: usize = 7;
const MIN_HASH_IRREGULAR_PAIRS: usize = 4;

/// Appends the pattern of `target` to `output`.
///
/// It allocates only for a path with a delimiter such as `=` or `@`, which it must redact first.
pub fn write_url_pattern(target: &[u8], output: &mut Vec<u8>) {
    let (path, query) = split_target(target);
    write_path_pattern(path, output);
    if !query.is_empty() {
        ParameterNames::from_target(&target[path.len()..]).write_query(output);
    }
}

/// Appends `path`, which has no query, to `output` with its numbers, dates and hashes masked.
pub fn write_path_pattern(path: &[u8], output: &mut Vec<u8>) {
    PaddedBytes::with_padding(path, |path| {
        match dispatch!(Level::baseline(), simd => classify_path(simd, path)) {
            class if class.is_plain => {
                let mut buffer = [0; _];
                let len = write_plain_pattern(path, class.digits, &mut buffer);
                output.extend_from_slice(&buffer[..len]);
            }
            _ => write_masked_path(path.bytes(), output),
        }
    });
}

/// Like [`write_path_pattern`], without its fast path.
pub(crate) fn write_masked_path(path: &[u8], output: &mut Vec<u8>) {
    if !may_contain_secret(path) {
        return write_masked_words(path, output);
    }
    let path = match may_have_credentials(path) {
        true => redact_path(path),
        false => Cow::Borrowed(path),
    };
    let mut offset = 0;
    find_tokens(&path, |token| {
        if token.start >= offset {
            write_masked_words(&path[offset..token.start], output);
            output.extend_from_slice(HASH_PLACEHOLDER.as_bytes());
        }
        offset = offset.max(token.end);
    });
    write_masked_words(&path[offset..], output);
}

/// The top-level directory of `pattern`, such as `/shop/`, or `/` for a file at the root.
pub fn get_pattern_section(pattern: &[u8]) -> &[u8] {
    let section_len = PaddedBytes::with_padding(
        split_target(pattern).0,
        |path| dispatch!(Level::new(), simd => get_section(simd, path).len()),
    );
    &pattern[..section_len]
}

/// The sorted, distinct names of a target's query parameters. It dereferences to a slice of them.
pub struct ParameterNames<'a> {
    names: [&'a [u8]; MAX_PARAMETER_NAMES],
    len: usize,
}

impl<'a> ParameterNames<'a> {
    /// `target` is a path with an optional query, or a pattern.
    pub fn from_target(target: &'a [u8]) -> Self {
        let mut names = Self {
            names: [&[]; _],
            len: 0,
        };
        let parts = split_target(target).1.split(|&byte| byte == b'&');
        for part in parts.filter(|part| !part.is_empty()) {
            names.insert(parse_parameter_name(part).unwrap_or(MASKED_PARAMETER_NAME.as_bytes()));
        }
        names
    }

    /// Appends the names as `?color=&size=`, or nothing if there are none.
    pub fn write_query(&self, output: &mut Vec<u8>) {
        for (index, name) in self.iter().enumerate() {
            output.push(if index == 0 { b'?' } else { b'&' });
            output.extend_from_slice(name);
            output.push(b'=');
        }
    }

    fn insert(&mut self, name: &'a [u8]) {
        if let Err(index) = self.binary_search(&name)
            && index < MAX_PARAMETER_NAMES
        {
            self.len = MAX_PARAMETER_NAMES.min(self.len + 1);
            self.names.copy_within(index..self.len - 1, index + 1);
            self.names[index] = name;
        }
    }
}

impl<'a> Deref for ParameterNames<'a> {
    type Target = [&'a [u8]];

    fn deref(&self) -> &Self::Target {
        &self.names[..self.len]
    }
}

/// Returns the path and the query of `target`, without the `?` and any fragment.
fn split_target(target: &[u8]) -> (&[u8], &[u8]) {
    let target = &target[..memchr::memchr(b'#', target).unwrap_or(target.len())];
    match memchr::memchr(b'?', target) {
        Some(index) => (&target[..index], &target[index + 1..]),
        None => (target, &[]),
    }
}

/// Returns the name in `name=value`, or `None` if it is missing or could be a value or a token.
fn parse_parameter_name(part: &[u8]) -> Option<&[u8]> {
    let (mut name, value) = part.split_at(part.iter().position(|&byte| byte == b'=')?);
    // Some crawlers do not decode the `&amp;` of an HTML link.
    while let Some(rest) = (name.strip_prefix(b"amp;")).or_else(|| name.strip_prefix(b"amp%3B")) {
        name = rest;
    }
    let is_padded_base64 = value.starts_with(b"==");
    if is_padded_base64
        || name.len() > MAX_PARAMETER_NAME_BYTES
        || name.iter().all(u8::is_ascii_digit)
    {
        return None;
    }
    // Most names are too short for a token, and lack the digits of a hash.
    if name.len() < MIN_TOKEN_BYTES && name.iter().all(|byte| matches!(byte, b'a'..=b'z' | b'_')) {
        return Some(name);
    }
    let mut rest = name;
    while let [first, ..] = rest {
        let length = match decode_percent_escape(rest) {
            Some(b'[' | b']' | 0x80..) => 3,
            _ if first.is_ascii_alphanumeric() => {
                Some(count_word_bytes(rest)).filter(|&length| !is_hash(&rest[..length]))?
            }
            _ if !first.is_ascii() || b"_-.[]".contains(first) => 1,
            _ => return None,
        };
        rest = &rest[length..];
    }
    (!contains_token(name)).then_some(name)
}

/// Whether `path` has a delimiter or an escape that [`redact_path`] must interpret.
fn may_have_credentials(path: &[u8]) -> bool {
    path.iter().enumerate().any(|(index, byte)| match byte {
        b'=' | b'@' | b':' | b'?' | b'#' | b'\\' => true,
        b'%' => matches!(decode_percent_escape(&path[index..]), Some(b'!'..0x80)),
        _ => false,
    })
}

fn write_masked_words(mut text: &[u8], output: &mut Vec<u8>) {
    // The words before the next digit or escape sequence stay as they are.
    while let Some(index) = text
        .iter()
        .position(|byte| matches!(byte, b'0'..=b'9' | b'%'))
    {
        let before_word = text[..index]
            .iter()
            .rposition(|byte| !byte.is_ascii_alphabetic());
        let (unchanged, rest) = text.split_at(before_word.map_or(0, |index| index + 1));
        output.extend_from_slice(unchanged);
        text = rest;
        let length = if starts_with_date(text) {
            output.extend_from_slice(DATE_PLACEHOLDER.as_bytes());
            DATE_TEMPLATE.len()
        } else if text[0].is_ascii_alphanumeric() {
            let length = count_word_bytes(text);
            write_masked_word(&text[..length], output);
            length
        } else {
            // The digits of `%20` are not a number.
            let length = decode_percent_escape(text).map_or(1, |_| 3);
            output.extend_from_slice(&text[..length]);
            length
        };
        text = &text[length..];
    }
    output.extend_from_slice(text);
}

fn write_masked_word(word: &[u8], output: &mut Vec<u8>) {
    if is_hash(word) {
        return output.extend_from_slice(HASH_PLACEHOLDER.as_bytes());
    }
    for run in word.chunk_by(|left, right| left.is_ascii_digit() == right.is_ascii_digit()) {
        // One digit beside letters is usually part of a name, as in `v2` or `mp3`.
        let is_number = run[0].is_ascii_digit() && (run.len() > 1 || word.len() == 1);
        output.extend_from_slice(match is_number {
            true => NUMBER_PLACEHOLDER.as_bytes(),
            false => run,
        });
    }
}

/// Whether the alphanumeric `word` mixes letters and digits as a hash or a random id does.
fn is_hash(word: &[u8]) -> bool {
    word.len() >= MIN_HASH_BYTES
        && word.iter().any(u8::is_ascii_digit)
        && !word.iter().all(u8::is_ascii_digit)
        && (word.iter().all(u8::is_ascii_hexdigit)
            || count_irregular_pairs(word) >= MIN_HASH_IRREGULAR_PAIRS)
}

/// Whether `text` starts with digits in the form of `2026-10-31`. Their values are ignored, so that
/// paths that differ only in the digits of numbers always have the same pattern.
fn starts_with_date(text: &[u8]) -> bool {
    let matches_template = |(byte, expected): (&u8, &u8)| match expected {
        b'-' => byte == expected,
        _ => byte.is_ascii_digit(),
    };
    text.len() >= DATE_TEMPLATE.len()
        && text.iter().zip(DATE_TEMPLATE).all(matches_template)
        && !text
            .get(DATE_TEMPLATE.len())
            .is_some_and(u8::is_ascii_digit)
}

fn count_word_bytes(text: &[u8]) -> usize {
    let word = text.iter().take_while(|byte| byte.is_ascii_alphanumeric());
    word.count()
}

/// Returns the value of the `%XX` at the start of `text`.
fn decode_percent_escape(text: &[u8]) -> Option<u8> {
    let [b'%', high, low, ..] = *text else {
        return None;
    };
    Some((char::from(high).to_digit(16)? << 4 | char::from(low).to_digit(16)?) as u8)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_patterns(cases: &[(&str, &str)]) {
        for (target, expected) in cases {
            let mut pattern = Vec::new();
            write_url_pattern(target.as_bytes(), &mut pattern);
            assert_eq!(String::from_utf8_lossy(&pattern), *expected, "{target}");
        }
    }

    #[test]
    fn numbers_dates_and_hashes_are_masked() {
        assert_patterns(&[
            ("/product/7/reviews/12345", "/product/{n}/reviews/{n}"),
            ("/events/2026-10-31/", "/events/{date}/"),
            ("/archive/2026-10", "/archive/{n}-{n}"),
            ("/img/a-300x200.jpg", "/img/a-{n}x{n}.jpg"),
            ("/commit/9fceb02", "/commit/{hash}"),
            ("/u/123e4567-e89b-12d3-a456-426614174000/a", "/u/{hash}/a"),
            ("/api/v2/song.mp3", "/api/v2/song.mp3"),
            ("/caf%C3%A9%20menu", "/caf%C3%A9%20menu"),
            ("", ""),
        ]);
    }

    #[test]
    fn parameter_names_are_sorted_and_distinct() {
        assert_patterns(&[
            ("/s?size=9&color=red&size=10", "/s?color=&size="),
            ("/s?b=1&amp;a=2&&#c=3", "/s?a=&b="),
            ("/s?f%5Bcolor%5D=red", "/s?f%5Bcolor%5D="),
            ("/s?", "/s"),
        ]);
        let query = String::from_iter((10..90).rev().map(|index| format!("p{index}=1&")));
        let target = format!("/?{query}");
        let names = ParameterNames::from_target(target.as_bytes());
        assert_eq!(names.len(), MAX_PARAMETER_NAMES);
        assert_eq!(names[..2], [b"p10", b"p11"]);
    }

    #[test]
    fn values_and_tokens_are_never_shown() {
        assert_patterns(&[
            ("/a?hunter2", "/a?***="),
            ("/a?1767225600=&9fceb02d=1&q=x", "/a?***=&q="),
            ("/a?dGhpcyBpcyBhIHNlY3JldA==", "/a?***="),
            ("/a?key%3Dhunter2%26b=1", "/a?***="),
            ("/a?ann@example.com=1", "/a?***="),
            ("/a;jsessionid=hunter2", "/a;jsessionid="),
            ("/a%3Fkey%3Dhunter2", "/a%3Fkey%3D"),
            ("/stop/ann@example.com", "/stop/***@example.com"),
            ("/reset/xK9mPq2vLw8ZrT4nB7cY", "/reset/{hash}"),
        ]);
    }
}
