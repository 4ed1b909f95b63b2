//! Converts the requests of one input chunk to columnar form.

use std::net::IpAddr;

use crawltally_pipeline::EnrichedRequest;

use crate::encoder::Encoder;
use crate::output_buffer::{MAX_ADDRESS_BYTES, OutputBuffer};
use crate::row::{COLUMNS, Column, RowBuilder, RowVisitor, RuleCache};

/// One column of a [`RowBatch`].
#[derive(Default)]
pub(super) struct ColumnBatch {
    /// For each row, 1 if it has a value and 0 if it is null.
    pub definition_levels: Vec<i16>,
    /// For each non-null row: the integer, the bits of a double, 0 or 1 for a boolean, or the length
    /// of the string in `text`.
    pub values: Vec<i64>,
    /// The strings, concatenated.
    pub text: OutputBuffer,
    /// The size of the text in all columns of the batch. From this, each column independently
    /// computes the same row group boundaries.
    pub batch_text_bytes: usize,
}

#[derive(Default)]
pub(super) struct RowBatch {
    columns: [ColumnBatch; COLUMNS.len()],
    /// For each row, one bit per column that is set if the row has a value. Most values are null,
    /// and this spares each of them a write.
    validity_masks: Vec<u32>,
}

const _: () = assert!(COLUMNS.len() <= u32::BITS as usize);

impl RowBatch {
    /// Sets `definition_levels` and `batch_text_bytes` in each column, and returns the columns.
    pub fn finish(&mut self) -> &mut [ColumnBatch] {
        let text_bytes = self.columns.iter().map(|column| column.text.len()).sum();
        for (index, column) in self.columns.iter_mut().enumerate() {
            let levels = self
                .validity_masks
                .iter()
                .map(|mask| (mask >> index & 1) as i16);
            column.definition_levels.extend(levels);
            column.batch_text_bytes = text_bytes;
        }
        self.validity_masks.clear();
        &mut self.columns
    }
}

pub(super) struct ColumnarEncoder<'a>(pub RowBuilder<'a>);

impl Encoder for ColumnarEncoder<'_> {
    type Cache = RuleCache;
    type Output = RowBatch;

    fn encode(&self, request: &EnrichedRequest, rule_cache: &mut RuleCache, batch: &mut RowBatch) {
        let mut appender = RowAppender {
            columns: &mut batch.columns,
            column_index: 0,
            validity_mask: 0,
        };
        self.0
            .build_row(request, rule_cache)
            .visit_values(&mut appender);
        batch.validity_masks.push(appender.validity_mask);
    }
}

struct RowAppender<'a> {
    columns: &'a mut [ColumnBatch; COLUMNS.len()],
    column_index: usize,
    validity_mask: u32,
}

impl RowAppender<'_> {
    /// Appends `value` to the next column. `encode` returns its entry in [`ColumnBatch::values`].
    #[inline(always)]
    fn append_value<T>(
        &mut self,
        value: Option<T>,
        encode: impl FnOnce(T, &mut OutputBuffer) -> i64,
    ) {
        if let Some(value) = value {
            let column = &mut self.columns[self.column_index];
            self.validity_mask |= 1 << self.column_index;
            column.values.push(encode(value, &mut column.text));
        }
        self.column_index += 1;
    }
}

impl RowVisitor for RowAppender<'_> {
    #[inline(always)]
    fn visit_time(&mut self, _: Column, unix_seconds: i64) {
        self.append_value(unix_seconds.checked_mul(1_000), |millis, _| millis);
    }

    #[inline(always)]
    fn visit_address(&mut self, _: Column, value: Option<IpAddr>) {
        self.append_value(value, |address, text| {
            text.append_with(MAX_ADDRESS_BYTES, |cursor| cursor.write_address(address)) as i64
        });
    }

    #[inline(always)]
    fn visit_text(&mut self, _: Column, value: &[u8]) {
        let value = Some(value).filter(|value| !value.is_empty());
        self.append_value(value, |value, text| {
            text.append_with(value.len(), |cursor| cursor.write_bytes(value)) as i64
        });
    }

    #[inline(always)]
    fn visit_integer(&mut self, _: Column, value: Option<u64>) {
        self.append_value(value, |value, _| value.try_into().unwrap_or(i64::MAX));
    }

    #[inline(always)]
    fn visit_duration(&mut self, _: Column, micros: Option<u64>) {
        self.append_value(micros, |micros, _| {
            (micros as f64 / 1_000.0).to_bits().cast_signed()
        });
    }

    #[inline(always)]
    fn visit_boolean(&mut self, _: Column, value: Option<bool>) {
        self.append_value(value, |value, _| value.into());
    }
}
