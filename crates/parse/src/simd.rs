//! SIMD byte tests. Bit `n` of a returned mask corresponds to byte `n` of the input.
//!
//! All of it must be inlined into a `dispatch!`, which selects the instruction set at run time.

use crawltally_model::low_bits_mask;
use fearless_simd::prelude::*;
use fearless_simd::{u8x32, u8x64};

/// Whether `text` contains `byte`. Always scans all of `text`, which is twice as fast as a search
/// with an early exit.
#[inline(always)]
pub(crate) fn contains_byte<S: Simd>(simd: S, text: &[u8], byte: u8) -> bool {
    let (Some(first), Some(last)) = (text.first_chunk(), text.last_chunk()) else {
        return text.contains(&byte);
    };
    let aligned = &text[text.as_ptr().align_offset(64).min(64)..];
    let mut minimum = u8x64::splat(simd, 1);
    for block in [first, last] {
        minimum = minimum.min(u8x64::load_array_ref(simd, block) ^ byte);
    }
    let (pairs, remainder) = aligned.as_chunks().0.as_chunks();
    for [left, right] in pairs {
        let (left, right) = (
            u8x64::load_array_ref(simd, left),
            u8x64::load_array_ref(simd, right),
        );
        minimum = minimum.min((left ^ byte).min(right ^ byte));
    }
    for block in remainder {
        minimum = minimum.min(u8x64::load_array_ref(simd, block) ^ byte);
    }
    minimum.simd_eq(0).any_true()
}

/// Matches digits, signs, periods and slashes: numbers, and HAProxy's slash-separated timers.
pub(crate) fn is_numeric(byte: u8) -> bool {
    matches!(byte, b'+' | b'-'..=b'9')
}

/// The mask of positions at which `left` and `right` are equal.
#[inline(always)]
pub(crate) fn match_equal_32<S: Simd>(simd: S, left: &[u8; 32], right: &[u8; 32]) -> u64 {
    u8x32::load_array_ref(simd, left)
        .simd_eq(u8x32::load_array_ref(simd, right))
        .to_bitmask()
}

/// The number of leading bytes that are numeric.
#[inline(always)]
pub(crate) fn measure_run_32<S: Simd>(simd: S, bytes: &[u8; 32]) -> usize {
    let bytes = u8x32::load_array_ref(simd, bytes);
    let in_run = (bytes - b'-').simd_lt(b'9' - b'-' + 1) | bytes.simd_eq(b'+');
    (!in_run.to_bitmask()).trailing_zeros() as usize
}

/// Whether the first `len` bytes of the little-endian `word` are numeric, excluding `+`.
#[inline(always)]
pub(crate) fn starts_numeric(word: u32, len: u32) -> bool {
    const ONES: u32 = u32::from_le_bytes([1; 4]);
    // An out-of-range byte may carry into the next byte, but the result is then already false.
    let above_start = word.wrapping_sub(ONES * b'-' as u32);
    let past_end = above_start.wrapping_add(ONES * (0x7f - (b'9' - b'-')) as u32);
    (above_start | past_end) & (ONES * 0x80) & low_bits_mask(8 * len as usize) as u32 == 0
}

/// The mask of escaped bytes in a 64-byte block, given the mask of its `backslashes`. Bit 64
/// corresponds to the first byte of the next block.
#[inline(always)]
pub(crate) fn find_escaped_bytes(backslashes: u64, first_is_escaped: bool) -> u128 {
    const EVEN_BITS: u64 = 0x5555_5555_5555_5555;
    let runs = backslashes & !u64::from(first_is_escaped);
    // Adding the first bit of a run clears the run, so this keeps those that start at an odd bit.
    let odd_runs = runs & runs.wrapping_add(runs & !(runs << 1) & EVEN_BITS);
    // In each run, every other backslash starts an escape sequence.
    let sequence_starts = runs & (odd_runs ^ EVEN_BITS);
    u128::from(sequence_starts) << 1 | u128::from(first_is_escaped)
}

/// Sets each bit of a mask to the XOR of itself and all lower bits. For a mask of quotes, the result
/// is the mask of opening quotes and string contents.
#[derive(Clone, Copy)]
pub(crate) struct PrefixXor {
    /// The CPU has AVX2 and carry-less multiplication, which no level of `fearless_simd` includes.
    #[cfg(target_arch = "x86_64")]
    has_carryless_multiply: bool,
}

impl PrefixXor {
    #[inline(always)]
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    pub fn new<S: Simd>(simd: S) -> Self {
        Self {
            #[cfg(target_arch = "x86_64")]
            has_carryless_multiply: simd.level().as_avx2().is_some()
                && std::arch::is_x86_feature_detected!("pclmulqdq"),
        }
    }

    #[inline(always)]
    pub fn compute(self, mut mask: u64) -> u64 {
        #[cfg(target_arch = "x86_64")]
        if self.has_carryless_multiply {
            // SAFETY: `new` detected both instruction sets, and only registers are accessed. The
            // intrinsic would not be inlined into a function without its target feature.
            unsafe {
                std::arch::asm!(
                    "vpclmulqdq {mask}, {mask}, {ones}, 0",
                    mask = inout(xmm_reg) mask,
                    ones = in(xmm_reg) u64::MAX,
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            return mask;
        }
        for shift in [1, 2, 4, 8, 16, 32] {
            mask ^= mask << shift;
        }
        mask
    }
}
