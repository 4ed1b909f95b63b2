//! Divides a table into ranges of rows that threads read independently, as batches of selected
//! columns.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::catch_decoder_panic;
use super::fragments::ValueSyntax;
use super::json::JsonRowFormatter;
use super::row_group::RowGroupReader;
use super::table::ParquetTable;
use crate::buffer::PooledBuffer;
use crate::{ColumnBatch, Error, MAX_LINE_BYTES};

const BATCH_ROWS: usize = 1024;
/// A row group is split only into ranges of at least this many rows, because each range decodes
/// the dictionaries again, and the page in which it starts.
const MIN_RANGE_ROWS: usize = 128 * BATCH_ROWS;
/// The limit on the JSON text of one batch.
const MAX_BATCH_TEXT_BYTES: usize = 16 << 20;

/// Consecutive rows of one row group.
#[derive(Clone)]
struct RowRange {
    row_group_index: usize,
    rows: Range<usize>,
    /// The index, in the whole table, of the first batch of the row group.
    first_batch_index: u64,
    ends_row_group: bool,
}

pub(crate) struct Projection {
    table: Arc<ParquetTable>,
    column_indexes: Vec<usize>,
    ranges: Vec<RowRange>,
    next_range_index: AtomicUsize,
}

impl Projection {
    /// Ranges get shorter towards the end of the table, so that `thread_count` threads finish at
    /// about the same time. The batches do not depend on `thread_count`.
    pub fn new(table: Arc<ParquetTable>, column_indexes: Vec<usize>, thread_count: usize) -> Self {
        // `RangeReader` detects a wrong row count.
        let row_counts = (table.metadata.row_groups().iter())
            .map(|row_group| row_group.num_rows().clamp(0, i32::MAX.into()) as usize);
        let mut remaining_rows: usize = row_counts.clone().sum();
        let (mut ranges, mut first_batch_index) = (Vec::new(), 0);
        for (row_group_index, row_count) in row_counts.enumerate() {
            let (mut start, mut ends_row_group) = (0, false);
            while !ends_row_group {
                let length = (remaining_rows / (2 * thread_count)).max(MIN_RANGE_ROWS);
                let split = start + length.next_multiple_of(BATCH_ROWS);
                ends_row_group = split + MIN_RANGE_ROWS > row_count;
                let end = if ends_row_group { row_count } else { split };
                ranges.push(RowRange {
                    row_group_index,
                    rows: start..end,
                    first_batch_index,
                    ends_row_group,
                });
                remaining_rows -= end - start;
                start = end;
            }
            first_batch_index += row_count.div_ceil(BATCH_ROWS) as u64;
        }
        Self {
            table,
            column_indexes,
            ranges,
            next_range_index: AtomicUsize::new(0),
        }
    }

    pub fn has_unclaimed_range(&self) -> bool {
        self.next_range_index.load(Relaxed) < self.ranges.len()
    }

    pub fn discard_unclaimed_ranges(&self) {
        self.next_range_index.fetch_max(self.ranges.len(), Relaxed);
    }

    /// Claims the next range, or returns `None` if all are claimed.
    pub fn open_next_range(&self) -> Result<Option<RangeReader<'_>>, Error> {
        let Some(range) = self.ranges.get(self.next_range_index.fetch_add(1, Relaxed)) else {
            return Ok(None);
        };
        catch_decoder_panic(|| {
            let (table, indexes) = (&*self.table, self.column_indexes.iter().copied());
            let mut reader =
                RowGroupReader::open(table, range.row_group_index, indexes, ValueSyntax::Plain)?;
            reader.skip_to_row(range.rows.start)?;
            Ok(Some(RangeReader {
                table,
                batch_rows: range.rows.start..range.rows.start,
                range: range.clone(),
                reader,
                json_formatter: None,
            }))
        })
    }
}

pub(crate) struct RangeReader<'a> {
    table: &'a ParquetTable,
    range: RowRange,
    /// The rows of the current batch.
    batch_rows: Range<usize>,
    reader: RowGroupReader,
    /// Opened by the first call of `format_batch`.
    json_formatter: Option<JsonRowFormatter>,
}

impl RangeReader<'_> {
    /// Returns `None` after the last batch of the range.
    pub fn read_batch(&mut self) -> Result<Option<ColumnBatch<'_>>, Error> {
        let start = self.batch_rows.end;
        self.batch_rows = start..self.range.rows.end.min(start + BATCH_ROWS);
        if self.batch_rows.is_empty() && !self.range.ends_row_group {
            return Ok(None);
        }
        catch_decoder_panic(|| self.reader.decode_batch(BATCH_ROWS))?;
        let (values, row_count) = (&self.reader.values, self.reader.row_count);
        if row_count != self.batch_rows.len() {
            return Err(Error::Corrupt(
                "the row count of a row group differs from its metadata".into(),
            ));
        }
        // `MAX_LINE_BYTES` is a power of two, so this is as good as the maximum, and faster.
        let length_bits = (values.spans.iter()).fold(0, |bits, [start, end]| bits | (end - start));
        if length_bits as usize >= MAX_LINE_BYTES {
            return Err(create_long_row_error());
        }
        Ok((row_count > 0).then(|| ColumnBatch {
            index: self.range.first_batch_index + (start / BATCH_ROWS) as u64,
            row_count,
            text: &values.text,
            spans: &values.spans,
        }))
    }

    /// Writes the current batch to `text` as JSON lines, with all columns. Returns their length.
    pub fn format_batch(&mut self, text: &mut PooledBuffer) -> Result<usize, Error> {
        catch_decoder_panic(|| {
            let formatter = match &mut self.json_formatter {
                Some(formatter) => formatter,
                empty => empty.insert(JsonRowFormatter::open(
                    self.table,
                    self.range.row_group_index,
                )?),
            };
            formatter.reader.skip_to_row(self.batch_rows.start)?;
            formatter.decode_batch(self.batch_rows.len())?;
            if formatter.pending_rows.len() != self.batch_rows.len() {
                return Err(Error::Truncated);
            }
            let max_length = formatter.max_row_length * self.batch_rows.len();
            let length = formatter.format_rows(max_length.min(MAX_BATCH_TEXT_BYTES), text);
            match formatter.pending_rows.is_empty() && formatter.max_row_length <= MAX_LINE_BYTES {
                true => Ok(length),
                false => Err(create_long_row_error()),
            }
        })
    }
}

fn create_long_row_error() -> Error {
    Error::Unsupported("the rows are too long to be read as columns".into())
}
