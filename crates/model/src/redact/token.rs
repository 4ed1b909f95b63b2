//! Distinguishes random tokens, such as API keys and session ids, from words, slugs and dates.

use std::ops::Range;

/// Shorter identifiers, such as product codes and video ids, are rarely secret.
pub(crate) const MIN_TOKEN_BYTES: usize = 16;
/// Shorter numbers are usually database ids or timestamps.
const MIN_DECIMAL_TOKEN_BYTES: usize = 24;
/// Random text has 0.4 to 0.7 irregular pairs per byte, and names have about 0.1.
const MIN_IRREGULAR_PAIRS: usize = 7;
const UUID_PATTERN: &[u8] = b"xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
pub(super) const UUID_LAST_GROUP_BYTES: usize = 12;

/// For each letter from `a` to `z`, the consonants that often follow it. Vowels have `*`.
const FOLLOWING_CONSONANTS: [&str; 26] = [
    "*",
    "blrs",
    "chklrtz",
    "dglrs",
    "*",
    "flrt",
    "ghlnrs",
    "lmnrt",
    "*",
    "",
    "lnrs",
    "bcdfgklmpstv",
    "blmps",
    "cdfgklnstvz",
    "*",
    "fhlprst",
    "",
    "bcdfgklmnprstvwz",
    "chklmnpstwz",
    "chlmprstwz",
    "*",
    "",
    "hnrs",
    "mpt",
    "*",
    "",
];

/// Calls `on_token` with the range of each random token in `text`. Ranges can overlap.
pub(crate) fn find_tokens(text: &[u8], mut on_token: impl FnMut(Range<usize>)) {
    if text.len() < MIN_TOKEN_BYTES {
        return;
    }
    let is_separator = |byte: u8| !byte.is_ascii_alphanumeric() && !b"-_+".contains(&byte);
    let runs = split_ranges(text, is_separator).filter(|run| run.len() >= MIN_TOKEN_BYTES);
    for run_range in runs {
        let (run_start, run) = (run_range.start, &text[run_range.clone()]);
        if is_base64_token(run) {
            on_token(run_range);
            continue;
        }
        for word in split_ranges(run, |byte| !byte.is_ascii_alphanumeric()) {
            if starts_with_uuid(&run[word.start..]) {
                on_token(run_start + word.start..run_start + word.start + UUID_PATTERN.len());
            } else if is_random_word(&run[word.clone()]) {
                on_token(run_start + word.start..run_start + word.end);
            }
        }
    }
}

pub(crate) fn contains_token(text: &[u8]) -> bool {
    let mut has_token = false;
    find_tokens(text, |_| has_token = true);
    has_token
}

/// Like `split` on a slice, but yields ranges.
pub(super) fn split_ranges(
    text: &[u8],
    is_separator: impl Fn(u8) -> bool,
) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    text.split(move |&byte| is_separator(byte))
        .map(move |part| {
            let range = start..start + part.len();
            start = range.end + 1;
            range
        })
}

/// Base64 contains the separators of a slug, but has mixed case and fewer of them.
fn is_base64_token(run: &[u8]) -> bool {
    let separator_count = run
        .iter()
        .filter(|byte| !byte.is_ascii_alphanumeric())
        .count();
    run.iter().any(u8::is_ascii_uppercase)
        && run.iter().any(u8::is_ascii_lowercase)
        && (run.split(|byte| !byte.is_ascii_alphanumeric())).any(|word| word.len() >= 8)
        && count_irregular_pairs(run)
            >= (MIN_IRREGULAR_PAIRS + separator_count / 2).max(run.len() / 3)
}

fn starts_with_uuid(text: &[u8]) -> bool {
    let matches_pattern = |(byte, expected): (&u8, &u8)| match expected {
        b'x' => byte.is_ascii_hexdigit(),
        _ => byte == expected,
    };
    text.len() >= UUID_PATTERN.len() && text.iter().zip(UUID_PATTERN).all(matches_pattern)
}

fn is_random_word(word: &[u8]) -> bool {
    if word.len() < MIN_TOKEN_BYTES {
        false
    } else if word.iter().all(u8::is_ascii_digit) {
        word.len() >= MIN_DECIMAL_TOKEN_BYTES
    } else {
        word.iter().all(u8::is_ascii_hexdigit)
            || count_irregular_pairs(word) >= MIN_IRREGULAR_PAIRS.max(word.len() / 4)
    }
}

/// Counts the adjacent bytes that are unusual within a word: a letter beside a digit, upper case
/// after lower case, or a rare pair of consonants.
pub(crate) fn count_irregular_pairs(text: &[u8]) -> usize {
    let get_followers =
        |letter: u8| FOLLOWING_CONSONANTS[usize::from(letter.to_ascii_lowercase() - b'a')];
    let is_irregular = |left: u8, right: u8| {
        if !left.is_ascii_alphabetic() || !right.is_ascii_alphabetic() {
            return left.is_ascii_alphanumeric()
                && right.is_ascii_alphanumeric()
                && left.is_ascii_digit() != right.is_ascii_digit();
        }
        let followers = get_followers(left);
        let is_common = followers == "*"
            || get_followers(right) == "*"
            || followers.as_bytes().contains(&right.to_ascii_lowercase());
        !is_common || (left.is_ascii_lowercase() && right.is_ascii_uppercase())
    };
    let pairs = text.windows(2);
    pairs.filter(|pair| is_irregular(pair[0], pair[1])).count()
}
