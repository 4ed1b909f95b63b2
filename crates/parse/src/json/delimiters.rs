//! The structural pass: finds the commas, brackets and braces that are outside strings.

use std::slice::IterMut;

use crawltally_model::{load_zero_padded, low_bits_mask, match_byte_64};
use fearless_simd::prelude::*;
use fearless_simd::u8x64;

use crate::record::Span;
use crate::simd::{PrefixXor, find_escaped_bytes};

/// The number of positions that are written at a time, whether or not a block has as many. Most
/// blocks then need no branch that depends on their number of delimiters.
const GROUP_LEN: usize = 4;

/// The delimiters and backslashes in a range of text that starts outside a string.
#[derive(Default)]
pub(super) struct DelimiterIndex {
    /// The first `position_count` elements are valid.
    positions: Vec<u32>,
    position_count: usize,
    /// For each 64-byte block with a backslash, the span from its first to its last. The first
    /// `escape_count` elements are valid.
    escapes: Vec<Span>,
    escape_count: usize,
}

impl DelimiterIndex {
    /// The positions of `,`, `[`, `]`, `{` and `}`, in ascending order.
    #[inline(always)]
    pub fn positions(&self) -> &[u32] {
        &self.positions[..self.position_count]
    }

    /// Ascending spans that cover every backslash.
    #[inline(always)]
    pub fn escapes(&self) -> &[Span] {
        &self.escapes[..self.escape_count]
    }

    /// Replaces the index with that of `text[range]`.
    #[inline(always)]
    pub fn rebuild<S: Simd>(&mut self, simd: S, text: &[u8], range: Span) {
        if self.positions.len() < range.len() + GROUP_LEN {
            self.positions = vec![0; (range.len() + GROUP_LEN).next_power_of_two()];
            self.escapes = vec![Span::EMPTY; self.positions.len() / 64 + 1];
        }
        let mut scanner = BlockScanner {
            prefix_xor: PrefixXor::new(simd),
            next_position: self.positions.as_mut_ptr(),
            escapes: self.escapes.iter_mut(),
            base: range.start,
            string_carry: 0,
            escape_carry: 0,
            pending_delimiters: 0,
        };
        let (blocks, tail) = text[range.range()].as_chunks();
        let last_block = load_zero_padded(text, range.end as usize - tail.len());
        // SAFETY: there are at most `range.len()` delimiters, each is pending once, and
        // `self.positions`, where `next_position` starts, has `GROUP_LEN` more elements than that.
        self.position_count = unsafe {
            for block in blocks {
                scanner.scan_block(simd, block, u64::MAX);
            }
            scanner.scan_block(simd, &last_block, low_bits_mask(tail.len()));
            scanner.write_pending_positions();
            (scanner.next_position).offset_from_unsigned(self.positions.as_ptr())
        };
        let unused_count = scanner.escapes.len();
        self.escape_count = self.escapes.len() - unused_count;
    }
}

struct BlockScanner<'a> {
    prefix_xor: PrefixXor,
    next_position: *mut u32,
    escapes: IterMut<'a, Span>,
    /// The position of the next block.
    base: u32,
    /// All ones if the next block starts inside a string, or else 0.
    string_carry: u64,
    /// 1 if the first byte of the next block is escaped, or else 0.
    escape_carry: u64,
    /// The mask of delimiters in the block before `base`. Writing their positions one block late
    /// hides the latency of computing the mask.
    pending_delimiters: u64,
}

impl BlockScanner<'_> {
    /// Finds the delimiters and escapes among the bytes of `block` that are in the mask `in_range`.
    ///
    /// # Safety
    /// As for [`Self::write_pending_positions`].
    #[inline(always)]
    unsafe fn scan_block<S: Simd>(&mut self, simd: S, block: &[u8; 64], in_range: u64) {
        let mut quotes = match_byte_64(simd, block, b'"');
        let backslashes = match_byte_64(simd, block, b'\\') & in_range;
        let delimiters = match_delimiters(simd, block) & in_range;
        if backslashes | self.escape_carry != 0 {
            let escaped_bytes = find_escaped_bytes(backslashes, self.escape_carry != 0);
            quotes &= !(escaped_bytes as u64);
            self.escape_carry = (escaped_bytes >> 64) as u64;
            if backslashes != 0
                && let Some(escape) = self.escapes.next()
            {
                escape.start = self.base + backslashes.trailing_zeros();
                escape.end = self.base + 64 - backslashes.leading_zeros();
            }
        }
        let in_string = self.prefix_xor.compute(quotes) ^ self.string_carry;
        self.string_carry = (in_string.cast_signed() >> 63).cast_unsigned();
        // SAFETY: the caller's guarantee is the same.
        unsafe { self.write_pending_positions() };
        self.pending_delimiters = delimiters & !in_string;
        self.base += 64;
    }

    /// Advances `self.next_position` by one element per pending delimiter.
    ///
    /// # Safety
    /// These elements and `GROUP_LEN` more must be writable.
    #[inline(always)]
    unsafe fn write_pending_positions(&mut self) {
        let (mut position, mut delimiters) = (self.next_position, self.pending_delimiters);
        let base = self.base.wrapping_sub(64);
        // SAFETY: one element is written per delimiter, and at most `GROUP_LEN` more.
        unsafe {
            self.next_position = position.add(delimiters.count_ones() as usize);
            loop {
                for _ in 0..GROUP_LEN {
                    // Otherwise the compiler merges the stores through a vector, which is slower.
                    position.write_volatile(base.wrapping_add(delimiters.trailing_zeros()));
                    position = position.add(1);
                    delimiters &= delimiters.wrapping_sub(1);
                }
                if position >= self.next_position {
                    break;
                }
            }
        }
    }
}

/// The mask of commas, brackets and braces. It also has form feeds, which are invalid in JSON.
#[inline(always)]
fn match_delimiters<S: Simd>(simd: S, block: &[u8; 64]) -> u64 {
    /// The delimiter with each low nibble, once per 16 bytes. Setting bit 5 turns a bracket into a
    /// brace.
    const BY_LOW_NIBBLE: [u8; 64] = {
        let (mut table, mut start) = ([0; 64], 0);
        while start < table.len() {
            (table[start + 0xb], table[start + 0xc], table[start + 0xd]) = (b'{', b',', b'}');
            start += 16;
        }
        table
    };
    let bytes = u8x64::load_array_ref(simd, block);
    u8x64::load_array_ref(simd, &BY_LOW_NIBBLE)
        .swizzle_dyn_within_blocks(bytes & 0x0f)
        .simd_eq(bytes | 0x20)
        .to_bitmask()
}
