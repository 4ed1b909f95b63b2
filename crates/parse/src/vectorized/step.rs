//! One step of a line pattern, applied to all lanes of a block.

use crawltally_model::{Column, load_zero_padded};
use fearless_simd::Simd;

use crate::block::Block;
use crate::field::Field;
use crate::simd::starts_numeric;
use crate::vectorized::cursors::{Aligned, Cursors};
use crate::vectorized::element::{FieldTerminator, PatternElement};

/// The longest literal that one SIMD comparison covers.
pub(super) const MAX_LITERAL_BYTES: usize = 32;

/// A literal and the value after it.
#[derive(Debug)]
pub(super) struct PatternStep {
    literal: [u8; MAX_LITERAL_BYTES],
    literal_len: usize,
    must_compare_literal: bool,
    terminator: FieldTerminator,
    field: Option<Field>,
    skip: u32,
    width: Option<u32>,
    is_list: bool,
}

impl PatternStep {
    /// `previous_stop` is the byte at which the previous step stopped, unless the line ended. A
    /// literal that is just that byte needs no comparison.
    pub fn new(literal: &[u8], element: &PatternElement, previous_stop: Option<u8>) -> Self {
        Self {
            literal: load_zero_padded(literal, 0),
            literal_len: literal.len(),
            must_compare_literal: !literal.is_empty()
                && previous_stop.is_none_or(|previous_stop| literal != [previous_stop]),
            terminator: element.terminator,
            field: element.field,
            skip: element.skip as u32,
            width: element.width.map(|width| width as u32),
            is_list: element.is_list,
        }
    }

    /// The byte at which this step leaves each cursor, unless the line ends first.
    pub fn stop_byte(&self) -> Option<u8> {
        match (self.terminator, self.width) {
            (FieldTerminator::Until(stop) | FieldTerminator::Cell(stop), None) => Some(stop),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn apply<S: Simd>(&self, cursors: &mut Cursors<S>, block: &mut Block) {
        if self.must_compare_literal {
            cursors.expect_literal(&self.literal, self.literal_len);
        }
        cursors.advance(|_, _| self.literal_len as u32);
        let starts = Aligned(*cursors.positions());
        match (self.terminator, self.width) {
            (FieldTerminator::NoValue, _) => {}
            (terminator, Some(width)) => {
                if terminator == FieldTerminator::Number {
                    cursors.peek();
                    cursors.mark_mismatches(|_, word| (!starts_numeric(word, width)).into());
                }
                cursors.advance(|_, _| width);
            }
            (FieldTerminator::Until(stop), _) => {
                if self.skip > 0 {
                    cursors.advance(|_, _| self.skip);
                }
                cursors.seek(stop);
            }
            (FieldTerminator::UntilPadded(stop), _) => {
                cursors.advance(|_, _| 1);
                cursors.seek(stop);
                cursors.advance(|_, _| 1u32.wrapping_neg());
            }
            (FieldTerminator::Number, _) => {
                cursors.measure_run();
                cursors.mark_mismatches(|_, length| (length % 32 == 0).into());
                cursors.advance(|_, length| length);
            }
            (FieldTerminator::Cell(delimiter), _) => {
                return self.match_cell(cursors, block, delimiter, starts.0);
            }
        }
        if self.is_list {
            cursors.peek_back();
            cursors.mark_mismatches(|_, word| {
                let has_colon = word >> 8 == u32::from_le_bytes(*b" : \0");
                ((word as u8 == b',') | has_colon).into()
            });
        }
        if let Some(field) = self.field {
            cursors.store_spans(&starts.0, &mut block[field]);
        }
    }

    /// Matches a table cell, quoted or not. Spaces around a field are a mismatch.
    #[inline(always)]
    fn match_cell<S: Simd>(
        &self,
        cursors: &mut Cursors<S>,
        block: &mut Block,
        delimiter: u8,
        mut starts: Column<u32>,
    ) {
        cursors.peek();
        cursors.mark_mismatches(|_, word| (word as u8 == b' ').into());
        let mut quote_flags = *cursors.results();
        let mut quoted_count = 0;
        for quote in &mut quote_flags {
            *quote = (*quote as u8 == b'"').into();
            quoted_count += *quote;
        }
        if quoted_count == 0 {
            cursors.seek(delimiter);
        } else {
            let mut unquoted = cursors.clone();
            cursors.advance(|lane, _| quote_flags[lane]);
            starts = *cursors.positions();
            cursors.seek(b'"');
            if quoted_count < quote_flags.len() as u32 {
                unquoted.seek(delimiter);
                cursors.copy_lanes_from(&unquoted, |lane| quote_flags[lane] == 0);
            }
        }
        if let Some(field) = self.field {
            cursors.peek_back();
            cursors.mark_mismatches(|_, word| (word as u8 == b' ').into());
            cursors.store_spans(&starts, &mut block[field]);
        }
        if quoted_count > 0 {
            cursors.advance(|lane, _| quote_flags[lane]);
            let unfinished_lanes = !cursors.at_end();
            cursors.peek();
            cursors.mark_mismatches(|lane, word| {
                (unfinished_lanes >> lane) as u32 & u32::from(word as u8 != delimiter)
            });
        }
    }
}
