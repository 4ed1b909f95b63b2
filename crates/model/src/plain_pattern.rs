//! Writes the URL pattern of a plain path, such as `/news/2026/a-title`, with SIMD instructions.
//!
//! Most paths are plain, and the general function examines each byte several times. A test
//! checks that the two agree.

use fearless_simd::Simd;

use crate::lanes::low_bits_mask;
use crate::padded_bytes::PaddedBytes;
use crate::path_masks::{PathMasks, find_runs};
use crate::redact::MIN_TOKEN_BYTES;

pub(crate) const NUMBER_PLACEHOLDER: &str = "{n}";
const BLOCK_BYTES: usize = 64;

/// Holds the longest pattern, which has 32 numbers, and the block that is copied past its end.
pub type PatternBuffer = [u8; PaddedBytes::WINDOW_BYTES];

/// The result of [`classify_path`].
#[derive(Clone, Copy, Default)]
pub struct PathClass {
    /// The positions of the digits in the first 64 bytes.
    pub digits: u64,
    /// The path has only short lower-case words and numbers, and no number touches a letter or
    /// could be part of a date. Its pattern then differs from it only in the numbers.
    pub is_plain: bool,
}

/// It is branch-free, because the class of a path is unpredictable.
#[inline(always)]
pub fn classify_path(simd: impl Simd, path: PaddedBytes) -> PathClass {
    let PathMasks {
        digits,
        letters,
        other_bytes,
        ..
    } = PathMasks::new(simd, get_path_block(path, 0), low_bits_mask(path.len()));
    let mixed_words = digits & (letters << 1 | letters >> 1);
    let dates = path.match_byte(simd, b'-') & digits << 1 & digits >> 1;
    let long_words = find_runs(digits | letters, MIN_TOKEN_BYTES);
    let is_plain =
        (other_bytes | mixed_words | dates | long_words == 0) & (path.len() <= BLOCK_BYTES);
    PathClass { digits, is_plain }
}

/// Writes the pattern of the plain `path` to `output`, and returns its length.
#[inline(always)]
pub fn write_plain_pattern(
    path: PaddedBytes,
    mut digits: u64,
    output: &mut PatternBuffer,
) -> usize {
    let (mut path_offset, mut len) = (0, 0);
    output[..BLOCK_BYTES].copy_from_slice(get_path_block(path, 0));
    while digits != 0 {
        let number_start = digits.trailing_zeros() as usize;
        len += number_start - path_offset;
        output[len..][..NUMBER_PLACEHOLDER.len()].copy_from_slice(NUMBER_PLACEHOLDER.as_bytes());
        len += NUMBER_PLACEHOLDER.len();
        // Adding the lowest bit carries through the number, and sets the bit after it.
        let carried = digits.wrapping_add(digits.isolate_lowest_one());
        path_offset = carried.trailing_zeros() as usize;
        digits &= carried;
        output[len..][..BLOCK_BYTES].copy_from_slice(get_path_block(path, path_offset));
    }
    len + path.len() - path_offset
}

/// The 64 bytes of `path` and its padding from `offset`, which must be at most 64.
#[inline(always)]
pub fn get_path_block(path: PaddedBytes<'_>, offset: usize) -> &[u8; BLOCK_BYTES] {
    path.window()[offset..]
        .first_chunk()
        .expect("128 bytes fit in the window")
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Level, dispatch};

    use super::*;
    use crate::url_pattern::write_masked_path;

    #[test]
    fn plain_patterns_equal_those_of_the_general_function() {
        let parts = [
            "/",
            "/",
            "-",
            "/news/",
            "_",
            ".",
            "abcdef",
            "qxzjkw",
            "/7",
            "/2026",
            "-10",
            "/12345678",
            "B",
            "%",
            "=",
        ];
        let mut rng = fastrand::Rng::with_seed(7);
        let mut create_path =
            || String::from_iter((0..rng.usize(..16)).map(|_| rng.choice(parts).unwrap()));
        let mut paths = Vec::from_iter((0..20_000).map(|_| create_path()));
        paths.extend([
            "/1".repeat(32),
            "1/".repeat(32),
            "/1".repeat(33),
            "/2026-10-31".into(),
        ]);
        let mut plain_count = 0;
        for path in &paths {
            PaddedBytes::with_padding(path.as_bytes(), |padded| {
                let class = dispatch!(Level::new(), simd => classify_path(simd, padded));
                if class.is_plain {
                    let (mut expected, mut buffer) = (Vec::new(), [0; _]);
                    write_masked_path(path.as_bytes(), &mut expected);
                    let len = write_plain_pattern(padded, class.digits, &mut buffer);
                    assert_eq!(buffer[..len], expected, "{path}");
                    plain_count += 1;
                }
            });
        }
        assert!(plain_count > 2_000, "{plain_count}");
    }
}
