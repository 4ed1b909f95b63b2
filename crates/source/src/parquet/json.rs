//! Formats Parquet rows as JSON lines: one object per row, with every column, keyed by column name.
//!
//! Stores identify files and rows by this text, so it must never change.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use super::catch_decoder_panic;
use super::fragments::{COPY_BLOCK_BYTES, Fragments, ValueSyntax};
use super::row_group::RowGroupReader;
use super::strings::write_json_string;
use super::table::{ColumnSource, ParquetTable};
use crate::Error;
use crate::buffer::PooledBuffer;

/// The approximate amount of text that [`ParquetJsonReader`] generates at a time.
const TEXT_BUFFER_BYTES: usize = 16 << 10;
const MAX_BATCH_ROWS: usize = 256;

/// Formats the rows of one row group. Each row of a batch is built by alternating the fragments of
/// `template` with the values of the columns that vary within the batch.
pub(super) struct JsonRowFormatter {
    pub reader: RowGroupReader,
    /// The text before each column's value, such as `,"name":`.
    keys: Vec<Vec<u8>>,
    /// For each varying column, the index of its first value in `reader.values`.
    first_value_indexes: Vec<usize>,
    /// The constant text before each varying column, and after the last.
    template: Fragments,
    /// An upper bound on the length of a row of the batch.
    pub max_row_length: usize,
    /// The rows of the batch that have not been formatted yet.
    pub pending_rows: Range<usize>,
}

impl JsonRowFormatter {
    pub fn open(table: &ParquetTable, row_group_index: usize) -> Result<Self, Error> {
        let indexes = 0..table.column_names.len();
        Ok(Self {
            keys: (indexes.clone().map(|index| format_key(table, index))).collect(),
            reader: RowGroupReader::open(table, row_group_index, indexes, ValueSyntax::Json)?,
            first_value_indexes: Vec::new(),
            template: Fragments::new(ValueSyntax::Json),
            max_row_length: 0,
            pending_rows: 0..0,
        })
    }

    /// Decodes up to `max_rows` rows. Merges the keys, and the values that are constant in them, into
    /// as few fragments as possible.
    pub fn decode_batch(&mut self, max_rows: usize) -> Result<(), Error> {
        self.reader.decode_batch(max_rows)?;
        self.pending_rows = 0..self.reader.row_count;
        self.first_value_indexes.clear();
        self.template = Fragments::new(ValueSyntax::Json);
        self.max_row_length = 0;
        let (values, mut constant_text) = (&self.reader.values, Vec::new());
        for (position, key) in self.keys.iter().enumerate() {
            constant_text.extend_from_slice(key);
            let indexes = self.reader.get_value_indexes(position);
            if let Some(value) = values.get_constant_value(indexes.clone()) {
                constant_text.extend_from_slice(value);
            } else {
                self.template.push(|text| text.append(&mut constant_text));
                self.first_value_indexes.push(indexes.start);
                self.max_row_length += values.get_max_length(indexes);
            }
        }
        constant_text.extend_from_slice(b"}\n");
        self.template.push(|text| text.append(&mut constant_text));
        self.max_row_length += self.template.text.len();
        self.template.add_padding();
        Ok(())
    }

    /// Writes pending rows to the start of `text` until it has `min_length` bytes. Returns its length.
    pub fn format_rows(&mut self, min_length: usize, text: &mut PooledBuffer) -> usize {
        text.grow_to(min_length + self.max_row_length + COPY_BLOCK_BYTES);
        let (text, mut length) = (&mut text[..], 0);
        let (template, values) = (&self.template, &self.reader.values);
        while length < min_length
            && let Some(row_index) = self.pending_rows.next()
        {
            for (template_index, first_index) in self.first_value_indexes.iter().enumerate() {
                length = template.copy_fragment(template_index, text, length);
                length = values.copy_fragment(first_index + row_index, text, length);
            }
            length = template.copy_fragment(self.first_value_indexes.len(), text, length);
        }
        length
    }
}

/// Returns the text before the value of the column at `index`.
fn format_key(table: &ParquetTable, index: usize) -> Vec<u8> {
    let mut key = vec![if index == 0 { b'{' } else { b',' }];
    write_json_string(table.column_names[index].as_bytes(), &mut key);
    key.push(b':');
    key
}

impl ParquetTable {
    /// The length of the text that the file's path adds to each JSON line.
    pub fn measure_partition_bytes(&self) -> usize {
        let mut text = Vec::new();
        for (index, source) in self.column_sources.iter().enumerate() {
            if let ColumnSource::Partition(value) = source {
                text.extend(format_key(self, index));
                write_json_string(value.as_bytes(), &mut text);
            }
        }
        text.len()
    }
}

/// Reads all rows of a table in order.
pub(crate) struct ParquetJsonReader {
    table: Arc<ParquetTable>,
    unopened_row_groups: Range<usize>,
    formatter: Option<JsonRowFormatter>,
    text: PooledBuffer,
    /// The part of `text` that `read` has not returned yet.
    unread_range: Range<usize>,
}

impl ParquetJsonReader {
    pub fn new(table: Arc<ParquetTable>) -> Self {
        Self {
            unopened_row_groups: 0..table.metadata.num_row_groups(),
            table,
            formatter: None,
            text: PooledBuffer::default(),
            unread_range: 0..0,
        }
    }

    /// Refills `text`, and returns its length, which is 0 after the last row.
    fn refill_text(&mut self) -> Result<usize, Error> {
        loop {
            if let Some(formatter) = &mut self.formatter {
                if formatter.pending_rows.is_empty() {
                    formatter.decode_batch(MAX_BATCH_ROWS)?;
                }
                if !formatter.pending_rows.is_empty() {
                    return Ok(formatter.format_rows(TEXT_BUFFER_BYTES, &mut self.text));
                }
            }
            // Frees the pages of one row group before those of the next are read.
            self.formatter = None;
            let Some(index) = self.unopened_row_groups.next() else {
                return Ok(0);
            };
            self.formatter = Some(JsonRowFormatter::open(&self.table, index)?);
        }
    }
}

impl Read for ParquetJsonReader {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        if self.unread_range.is_empty() {
            self.unread_range = 0..catch_decoder_panic(|| self.refill_text())?;
        }
        let byte_count = (&self.text[self.unread_range.clone()]).read(output)?;
        self.unread_range.start += byte_count;
        Ok(byte_count)
    }
}
