//! Recognises requests for files that hold credentials, such as `/.env`.

use std::borrow::Cow;
use std::sync::LazyLock;

use crawltally_model::{PaddedBytes, low_bits_mask};
use fearless_simd::Simd;
use foldhash::HashSet;
use percent_encoding::percent_decode;

/// A deeper path is more likely a file in a repository that a code forge links to.
const MAX_SEGMENTS: usize = 3;
/// No pattern matches a longer segment.
const MAX_SEGMENT_BYTES: usize = 64;
/// The length of the shortest pattern.
const AFFIX_BYTES: usize = 3;
const AFFIX_HASH_BITS: u32 = 12;

/// The patterns of `data/secret_files.txt`, in lower case.
struct Patterns {
    names: HashSet<&'static [u8]>,
    prefixes: Vec<&'static [u8]>,
    suffixes: Vec<&'static [u8]>,
    /// Indexed by [`hash_affix`]: whether a name or a prefix starts with those bytes.
    starts: [bool; 1 << AFFIX_HASH_BITS],
    /// Whether a suffix ends with those bytes.
    ends: [bool; 1 << AFFIX_HASH_BITS],
}

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    let mut patterns = Patterns {
        names: HashSet::default(),
        prefixes: Vec::new(),
        suffixes: Vec::new(),
        starts: [false; _],
        ends: [false; _],
    };
    for line in include_str!("../data/secret_files.txt").lines() {
        match line.as_bytes() {
            [] | [b'#', ..] => {}
            [prefix @ .., b'*'] => patterns.prefixes.push(prefix),
            [b'*', suffix @ ..] => patterns.suffixes.push(suffix),
            name => _ = patterns.names.insert(name),
        }
    }
    for text in patterns.names.iter().chain(&patterns.prefixes) {
        patterns.starts[hash_affix(text)] = true;
    }
    for suffix in &patterns.suffixes {
        patterns.ends[hash_affix(&suffix[suffix.len() - AFFIX_BYTES..])] = true;
    }
    patterns
});

/// A case-insensitive hash of the first [`AFFIX_BYTES`] of `text`.
#[inline(always)]
fn hash_affix(text: &[u8]) -> usize {
    let word = u32::from_le_bytes([text[0], text[1], text[2], 0]) | 0x20_2020;
    (word.wrapping_mul(0x9e37_79b1) >> (u32::BITS - AFFIX_HASH_BITS)) as usize
}

impl Patterns {
    /// If this is false, no pattern matches `text[start..end]`.
    #[inline(always)]
    fn may_match(&self, text: &[u8], start: usize, end: usize) -> bool {
        text.len() >= AFFIX_BYTES
            && self.starts[hash_affix(&text[start..])]
                | self.ends[hash_affix(&text[end.saturating_sub(AFFIX_BYTES)..])]
    }

    fn matches(&self, segment: &[u8]) -> bool {
        if segment.len() > MAX_SEGMENT_BYTES || !self.may_match(segment, 0, segment.len()) {
            return false;
        }
        let mut buffer = [0; MAX_SEGMENT_BYTES];
        let name = &mut buffer[..segment.len()];
        name.copy_from_slice(segment);
        name.make_ascii_lowercase();
        self.names.contains(&*name)
            || self.prefixes.iter().any(|prefix| name.starts_with(prefix))
            || self.suffixes.iter().any(|suffix| name.ends_with(suffix))
    }
}

/// A branch-free prefilter for [`is_secret_file`], which is false if this is.
#[inline(always)]
pub fn may_be_secret_file(simd: impl Simd, path: PaddedBytes) -> bool {
    let segments = !path.match_byte(simd, b'/') & low_bits_mask(path.len());
    let (mut starts, mut ends) = (segments & !(segments << 1), !segments & segments << 1);
    let mut may_match = (path.match_byte(simd, b'%') != 0) | (path.len() > u64::BITS as usize);
    let patterns = &*PATTERNS;
    for _ in 0..MAX_SEGMENTS {
        let (start, end) = (starts.trailing_zeros(), ends.trailing_zeros());
        may_match |=
            (starts != 0) & patterns.may_match(path.window(), start as usize, end as usize);
        (starts, ends) = (starts & starts.wrapping_sub(1), ends & ends.wrapping_sub(1));
    }
    may_match
}

/// Whether `path`, which has no query, names a secret file at most three segments deep.
pub fn is_secret_file(path: &[u8]) -> bool {
    let path = match path.contains(&b'%') {
        true => Cow::from(percent_decode(path)),
        false => Cow::from(path),
    };
    let segments = path.split(|&byte| byte == b'/');
    let mut segments = segments.filter(|segment| !segment.is_empty());
    segments.clone().nth(MAX_SEGMENTS).is_none()
        && segments.any(|segment| PATTERNS.matches(segment))
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Level, dispatch};

    use super::*;

    #[test]
    fn secret_files_match_in_any_spelling() {
        for path in [
            "/.env",
            "//.ENV",
            "/%2eenv",
            "/api/.env.production",
            "/a/b/prod.env",
            "/.git/config",
            "/app/.aws/credentials",
            "/wp-config.php.bak",
        ] {
            assert!(is_secret_file(path.as_bytes()), "{path}");
        }
    }

    #[test]
    fn ordinary_and_deep_paths_do_not_match() {
        for path in [
            "/",
            "/.well-known/security.txt",
            "/.environment",
            "/.github/README.md",
            "/team/app.git/info",
            "/blog/how-to-use-env",
            "/team/app/raw/.npmrc",
        ] {
            assert!(!is_secret_file(path.as_bytes()), "{path}");
        }
    }

    #[test]
    fn every_pattern_passes_the_prefilter() {
        let Patterns {
            names,
            prefixes,
            suffixes,
            ..
        } = &*PATTERNS;
        let long_directory = format!("/{}/", "a".repeat(58));
        for pattern in names.iter().chain(prefixes).chain(suffixes) {
            for directory in ["/", "//", "/a/", "/a//b/", &long_directory] {
                let path = [directory.as_bytes(), &pattern.to_ascii_uppercase()].concat();
                let passes = PaddedBytes::with_padding(
                    &path,
                    |path| dispatch!(Level::new(), simd => may_be_secret_file(simd, path)),
                );
                assert!(passes && is_secret_file(&path), "{}", path.escape_ascii());
            }
        }
    }
}
