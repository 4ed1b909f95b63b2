//! Reads a chunk at one position per lane of a block. This is the hottest code in the program.
//!
//! All of it must be inlined into a `dispatch!`, which selects the instruction set at run time.

use crawltally_model::{Column, LANES, iter_set_bits, low_bits_mask, match_byte_64};
use fearless_simd::prelude::*;
use fearless_simd::{u8x32, u32x16};

use crate::record::Span;
use crate::simd::{match_equal_32, measure_run_32};

/// The number of bytes that are readable at every cursor position.
const WINDOW_BYTES: usize = 64;

/// A chunk of at least `WINDOW_BYTES`, from which all lanes load without bounds checks.
#[derive(Clone, Copy)]
pub(crate) struct GatherSource<'a> {
    text: &'a [u8],
    /// The last position that is followed by a full window.
    max_position: u32,
}

impl<'a> GatherSource<'a> {
    pub fn new(text: &'a [u8]) -> Option<Self> {
        let max_position = u32::try_from(text.len().checked_sub(WINDOW_BYTES)?).ok()?;
        Some(Self { text, max_position })
    }

    pub fn get(self, span: Span) -> &'a [u8] {
        &self.text[span.range()]
    }

    /// Whether `span` can be read here. Rewritten text and the chunk's last window cannot.
    #[inline(always)]
    pub fn covers(self, span: Span) -> bool {
        span.end <= self.max_position
    }

    /// Loads the little-endian `u64` at `get_position(span)` for each span. The result is
    /// meaningless for a span that is not covered.
    #[inline(always)]
    pub fn load_words(
        self,
        spans: &Column<Span>,
        get_position: impl Fn(Span) -> u32,
        words: &mut Aligned<u64>,
    ) {
        let mut positions = Aligned::default();
        for (position, &span) in positions.0.iter_mut().zip(spans) {
            *position = get_position(span).min(self.max_position);
        }
        // SAFETY: the positions were clamped to `max_position` above.
        unsafe { self.load(&positions.0, u64::from_le_bytes, &mut words.0) }
    }

    /// Not inlined, because it would then compile to gather instructions, which are slower than
    /// scalar loads.
    ///
    /// # Safety
    /// No position may exceed `max_position`.
    #[inline(never)]
    unsafe fn load<const N: usize, T>(
        self,
        positions: &Column<u32>,
        convert: impl Fn([u8; N]) -> T,
        values: &mut Column<T>,
    ) {
        const { assert!(N <= WINDOW_BYTES) };
        for (value, &position) in values.iter_mut().zip(positions) {
            // SAFETY: `max_position + WINDOW_BYTES` is the length of the text.
            *value = convert(unsafe { *self.text.as_ptr().add(position as usize).cast() });
        }
    }
}

/// A column aligned to a cache line, so that no vector load spans two lines.
#[derive(Clone)]
#[repr(C, align(64))]
pub(crate) struct Aligned<T>(pub Column<T>);

impl<T: Copy + Default> Default for Aligned<T> {
    fn default() -> Self {
        Self([T::default(); LANES])
    }
}

/// One cursor per lane, each within its own span.
#[derive(Clone)]
#[repr(C, align(64))]
pub(crate) struct Cursors<'a, S> {
    /// Invariant: `positions[lane] <= ends[lane] <= text.max_position`.
    positions: Column<u32>,
    ends: Column<u32>,
    /// The per-lane result of the last load, such as `peek` or `measure_run`.
    results: Column<u32>,
    /// Non-zero in each lane that has mismatched. Converting it to a bit mask is slow, so that is
    /// deferred to `matching_lanes`.
    mismatches: Column<u32>,
    text: GatherSource<'a>,
    simd: S,
}

/// Sets `results[lane]` to `$value`, computed from the window `$bytes` at each lane's cursor.
macro_rules! load_at_cursors {
    ($cursors:ident, |$bytes:ident| $value:expr) => {
        let text = $cursors.text.text.as_ptr();
        for (result, &position) in $cursors.results.iter_mut().zip(&$cursors.positions) {
            // SAFETY: `position <= max_position`, and `max_position + WINDOW_BYTES` is the length
            // of the text.
            let $bytes: &[u8; WINDOW_BYTES] = unsafe { &*text.add(position as usize).cast() };
            *result = $value;
        }
    };
}

#[inline(always)]
fn get_prefix<const N: usize>(window: &[u8; WINDOW_BYTES]) -> &[u8; N] {
    window.first_chunk().expect("N is at most WINDOW_BYTES")
}

/// The first lane of each of the four vectors that make up a `u32` column.
const VECTOR_STARTS: [usize; 4] = [0, 16, 32, 48];

#[inline(always)]
fn load_vector<S: Simd>(simd: S, column: &Column<u32>, first_lane: usize) -> u32x16<S> {
    u32x16::from_slice(simd, &column[first_lane..first_lane + 16])
}

impl<'a, S: Simd> Cursors<'a, S> {
    /// Places a cursor at the start of each span. A span that `text` does not cover is a mismatch.
    #[inline(always)]
    pub fn new(simd: S, text: GatherSource<'a>, spans: &Column<Span>) -> Self {
        let zeros = [0; LANES];
        let mut cursors = Self {
            positions: zeros,
            ends: zeros,
            results: zeros,
            mismatches: zeros,
            text,
            simd,
        };
        let (pairs, max_position) = (
            bytemuck::cast_slice(spans),
            u32x16::splat(simd, text.max_position),
        );
        for first_lane in VECTOR_STARTS {
            let load_pairs = |first_lane: usize| {
                u32x16::from_slice(simd, &pairs[2 * first_lane..2 * first_lane + 16])
            };
            let (starts, ends) = load_pairs(first_lane).deinterleave(load_pairs(first_lane + 8));
            let covered = ends.min(max_position);
            starts
                .min(covered)
                .store_slice(&mut cursors.positions[first_lane..first_lane + 16]);
            covered.store_slice(&mut cursors.ends[first_lane..first_lane + 16]);
            (ends - covered).store_slice(&mut cursors.mismatches[first_lane..first_lane + 16]);
        }
        cursors
    }

    #[inline(always)]
    pub fn positions(&self) -> &Column<u32> {
        &self.positions
    }

    #[inline(always)]
    pub fn results(&self) -> &Column<u32> {
        &self.results
    }

    /// The mask of lanes that have not mismatched.
    #[inline(always)]
    pub fn matching_lanes(&self) -> u64 {
        let mut lanes = 0;
        for first_lane in VECTOR_STARTS {
            lanes |= load_vector(self.simd, &self.mismatches, first_lane)
                .simd_eq(0)
                .to_bitmask()
                << first_lane;
        }
        lanes
    }

    /// The mask of lanes whose cursor is at the end of its span.
    #[inline(always)]
    pub fn at_end(&self) -> u64 {
        let mut lanes = 0;
        for first_lane in VECTOR_STARTS {
            let (positions, ends) = (
                load_vector(self.simd, &self.positions, first_lane),
                load_vector(self.simd, &self.ends, first_lane),
            );
            lanes |= positions.simd_eq(ends).to_bitmask() << first_lane;
        }
        lanes
    }

    /// Marks each lane as mismatched where `test(lane, results[lane])` is non-zero. Mismatched
    /// lanes go to the scalar parser.
    #[inline(always)]
    pub fn mark_mismatches(&mut self, test: impl Fn(usize, u32) -> u32) {
        for lane in 0..LANES {
            self.mismatches[lane] |= test(lane, self.results[lane]);
        }
    }

    /// Advances each cursor by `length(lane, results[lane])`. Passing the end of the span is a
    /// mismatch.
    #[inline(always)]
    pub fn advance(&mut self, length: impl Fn(usize, u32) -> u32) {
        for lane in 0..LANES {
            let next = self.positions[lane].wrapping_add(length(lane, self.results[lane]));
            self.positions[lane] = next.min(self.ends[lane]);
            self.mismatches[lane] |= next - self.positions[lane];
        }
    }

    /// Loads the four bytes at each cursor into `results`, little-endian.
    #[inline(always)]
    pub fn peek(&mut self) {
        // SAFETY: no position exceeds `max_position`.
        unsafe { (self.text).load(&self.positions, u32::from_le_bytes, &mut self.results) }
    }

    /// Like `peek`, but starts one byte before each cursor.
    #[inline(always)]
    pub fn peek_back(&mut self) {
        let mut before = Aligned(self.positions);
        for position in &mut before.0 {
            *position = position.saturating_sub(1);
        }
        // SAFETY: no position exceeds `max_position`.
        unsafe { (self.text).load(&before.0, u32::from_le_bytes, &mut self.results) }
    }

    /// Marks a mismatch in each lane whose cursor is not at `literal[..len]`.
    #[inline(always)]
    pub fn expect_literal(&mut self, literal: &[u8; 32], len: usize) {
        let (simd, literal, compared) = (self.simd, *literal, low_bits_mask(len) as u32);
        load_at_cursors!(
            self,
            |bytes| match_equal_32(simd, get_prefix(bytes), &literal) as u32
        );
        self.mark_mismatches(
            #[inline(always)]
            |_, equal| !equal & compared,
        );
    }

    /// Marks a mismatch in each lane where byte `i` after the cursor is outside
    /// `minimums[i]..=minimums[i] + ranges[i]`.
    #[inline(always)]
    pub fn expect_byte_ranges(&mut self, minimums: &[u8; 32], ranges: &[u8; 32]) {
        let simd = self.simd;
        let (minimums, ranges) = (
            u8x32::load_array_ref(simd, minimums),
            u8x32::load_array_ref(simd, ranges),
        );
        load_at_cursors!(
            self,
            |bytes| (u8x32::load_array_ref(simd, get_prefix(bytes)) - minimums)
                .simd_le(ranges)
                .to_bitmask() as u32
        );
        self.mark_mismatches(
            #[inline(always)]
            |_, in_range| !in_range,
        );
    }

    /// Stores in `results` the length, up to 32, of the run of numeric bytes at each cursor.
    #[inline(always)]
    pub fn measure_run(&mut self) {
        let simd = self.simd;
        load_at_cursors!(self, |bytes| measure_run_32(simd, get_prefix(bytes)) as u32);
    }

    /// Advances each cursor past up to 32 bytes that are in one of the inclusive `ranges`.
    #[inline(always)]
    pub fn skip_bytes_in<const N: usize>(&mut self, ranges: [(u8, u8); N]) {
        let simd = self.simd;
        load_at_cursors!(self, |bytes| {
            let (bytes, mut in_range) = (u8x32::load_array_ref(simd, get_prefix(bytes)), 0);
            for (minimum, maximum) in ranges {
                in_range |= (bytes - u8x32::splat(simd, minimum))
                    .simd_le(u8x32::splat(simd, maximum - minimum))
                    .to_bitmask() as u32;
            }
            in_range.trailing_ones()
        });
        self.advance(|_, length| length);
    }

    /// Advances each cursor to the next `byte`, or to the end of its span.
    #[inline(always)]
    pub fn seek(&mut self, byte: u8) {
        let (simd, mut lanes) = (self.simd, u64::MAX);
        // Search all lanes while most are unfinished. A cursor that is at `byte` does not move.
        while lanes.count_ones() as usize > LANES / 2 {
            load_at_cursors!(self, |bytes| match_byte_64(simd, bytes, byte)
                .trailing_zeros());
            lanes = 0;
            for first_lane in VECTOR_STARTS {
                let (offsets, end) = (
                    load_vector(simd, &self.results, first_lane),
                    load_vector(simd, &self.ends, first_lane),
                );
                let next = (load_vector(simd, &self.positions, first_lane) + offsets).min(end);
                lanes |= (offsets.simd_eq(64) & next.simd_lt(end)).to_bitmask() << first_lane;
                next.store_slice(&mut self.positions[first_lane..first_lane + 16]);
            }
        }
        for lane in iter_set_bits(lanes) {
            let (mut next, end) = (self.positions[lane] as usize, self.ends[lane] as usize);
            while let Some(bytes) = self.text.text.get(next..next + WINDOW_BYTES) {
                let bytes = bytes.try_into().expect("the slice is WINDOW_BYTES long");
                let offset = match_byte_64(simd, bytes, byte).trailing_zeros() as usize;
                next += offset;
                if (offset < 64) | (next >= end) {
                    break;
                }
            }
            self.positions[lane] = next.min(end) as u32;
        }
    }

    /// Copies the positions and mismatches of the selected lanes from `other`.
    #[inline(always)]
    pub fn copy_lanes_from(&mut self, other: &Self, is_selected: impl Fn(usize) -> bool) {
        for lane in 0..LANES {
            let select = |current, replacement| {
                if is_selected(lane) {
                    replacement
                } else {
                    current
                }
            };
            self.positions[lane] =
                select(self.positions[lane], other.positions[lane]).min(self.ends[lane]);
            self.mismatches[lane] = select(self.mismatches[lane], other.mismatches[lane]);
        }
    }

    /// Stores the span from `starts[lane]` to each cursor in `spans`.
    #[inline(always)]
    pub fn store_spans(&self, starts: &Column<u32>, spans: &mut Column<Span>) {
        let pairs = bytemuck::cast_slice_mut(spans);
        for first_lane in VECTOR_STARTS {
            let (low, high) = load_vector(self.simd, starts, first_lane).interleave(load_vector(
                self.simd,
                &self.positions,
                first_lane,
            ));
            low.store_slice(&mut pairs[2 * first_lane..2 * first_lane + 16]);
            high.store_slice(&mut pairs[2 * first_lane + 16..2 * first_lane + 32]);
        }
    }
}
