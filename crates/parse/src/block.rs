//! Columnar storage for 64 parsed records, one per lane.
//!
//! A loop over a column has a fixed length and no branch, so the compiler vectorizes it. A set of
//! lanes is a `u64` mask, in which bit `n` corresponds to lane `n`.

use std::ops::{Index, IndexMut};

use crawltally_model::Column;

use crate::duration::DurationFormat;
use crate::field::{Field, FieldSet};
use crate::record::{NumericFields, Record, Span};

/// One column of spans per field.
pub(crate) type FieldColumns = [Column<Span>; Field::COUNT];

#[derive(Clone)]
#[repr(C, align(64))]
pub(crate) struct Block {
    spans: FieldColumns,
    pub times: Column<i64>,
    pub bytes: Column<u64>,
    pub statuses: Column<u16>,
    /// Valid in the lanes whose `Field::Duration` is not empty.
    pub duration_formats: Column<Option<DurationFormat>>,
    /// The index of lane 0 in the chunk's lines.
    pub first_line: usize,
    /// The mask of lanes that hold a request. The values in other lanes are unspecified.
    pub requests: u64,
    /// The columns that have been written. All others hold only empty spans and are not accessed,
    /// which keeps them out of the CPU cache.
    pub filled: FieldSet,
}

impl Block {
    pub const EMPTY: Self = Self {
        spans: [[Span::EMPTY; _]; _],
        times: [0; _],
        bytes: [0; _],
        statuses: [0; _],
        duration_formats: [None; _],
        first_line: 0,
        requests: 0,
        filled: FieldSet::from_slice(&[]),
    };

    /// Resets the block. The columns in `overwritten` are not cleared, because the caller writes
    /// them next.
    pub fn clear(&mut self, overwritten: FieldSet) {
        for field in self.filled.difference(overwritten).iter() {
            self.spans[field as usize] = [Span::EMPTY; _];
        }
        (self.filled, self.requests) = (overwritten, 0);
    }

    #[inline(always)]
    pub fn columns_mut<const N: usize>(&mut self, fields: [Field; N]) -> [&mut Column<Span>; N] {
        self.filled = self.filled | FieldSet::from_slice(&fields);
        let columns = self
            .spans
            .get_disjoint_mut(fields.map(|field| field as usize));
        columns.expect("fields must be distinct")
    }

    /// All columns, in the order of their fields. The caller must add those it writes to `filled`.
    pub fn spans_mut(&mut self) -> &mut FieldColumns {
        &mut self.spans
    }

    #[inline(always)]
    pub fn lane_mut(&mut self, lane: usize) -> LaneView<'_> {
        LaneView { block: self, lane }
    }

    #[inline(always)]
    pub fn set_numbers(&mut self, lane: usize, numbers: NumericFields) {
        self.times[lane] = numbers.time;
        self.statuses[lane] = numbers.status;
        self.bytes[lane] = numbers.bytes;
    }

    pub fn set_record(&mut self, lane: usize, record: &Record) {
        let present = Field::all().filter(|&field| !record[field].is_empty());
        for field in (self.filled | present.collect()).iter() {
            self[field][lane] = record[field];
        }
        self.set_numbers(lane, record.numbers);
        self.duration_formats[lane] = record.duration_format;
        self.requests |= 1 << lane;
    }
}

impl Index<Field> for Block {
    type Output = Column<Span>;

    #[inline(always)]
    fn index(&self, field: Field) -> &Column<Span> {
        &self.spans[field as usize]
    }
}

impl IndexMut<Field> for Block {
    #[inline(always)]
    fn index_mut(&mut self, field: Field) -> &mut Column<Span> {
        self.filled.insert(field);
        &mut self.spans[field as usize]
    }
}

/// A mutable view of one lane, indexed by field like a [`Record`].
pub(crate) struct LaneView<'a> {
    block: &'a mut Block,
    lane: usize,
}

impl Index<Field> for LaneView<'_> {
    type Output = Span;

    #[inline(always)]
    fn index(&self, field: Field) -> &Span {
        &self.block[field][self.lane]
    }
}

impl IndexMut<Field> for LaneView<'_> {
    #[inline(always)]
    fn index_mut(&mut self, field: Field) -> &mut Span {
        &mut self.block[field][self.lane]
    }
}
