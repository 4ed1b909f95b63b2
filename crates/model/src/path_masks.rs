//! Classifies 64 bytes of a path at once.

use fearless_simd::prelude::*;
use fearless_simd::u8x64;

use crate::padded_bytes::match_byte_64;

/// Bit `n` of each mask describes byte `n`.
pub(crate) struct PathMasks {
    pub digits: u64,
    /// In lower case.
    pub letters: u64,
    /// From `a` to `f`.
    pub hex_letters: u64,
    /// Neither a digit, a lower-case letter, nor one of `-./_`.
    pub other_bytes: u64,
}

impl PathMasks {
    /// `content` is the mask of the bytes of `block` that belong to the path.
    #[inline(always)]
    pub fn new(simd: impl Simd, block: &[u8; 64], content: u64) -> Self {
        let bytes = u8x64::load_array_ref(simd, block);
        let digits = (bytes - b'0').simd_le(9).to_bitmask() & content;
        let letters = (bytes - b'a').simd_le(25).to_bitmask() & content;
        // `-`, `.` and `/` are consecutive.
        let separators = (bytes - b'-').simd_le(2).to_bitmask() | match_byte_64(simd, block, b'_');
        Self {
            digits,
            letters,
            hex_letters: (bytes - b'a').simd_le(5).to_bitmask() & content,
            other_bytes: content & !(digits | letters | separators),
        }
    }
}

/// Returns the bits of `mask` at which a run of `len` set bits starts.
#[inline(always)]
pub(crate) fn find_runs(mut mask: u64, len: usize) -> u64 {
    let mut covered_len = 1;
    while covered_len < len {
        let shift = covered_len.min(len - covered_len);
        mask &= mask >> shift;
        covered_len += shift;
    }
    mask
}
