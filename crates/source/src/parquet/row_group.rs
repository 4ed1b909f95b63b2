//! Decodes selected columns of one row group, a batch of rows at a time.

use std::ops::Range;

use super::column::ColumnDecoder;
use super::fragments::{FragmentSpan, Fragments, ValueSyntax};
use super::pages::ColumnPages;
use super::strings::write_strings;
use super::table::{ColumnSource, ParquetTable};
use crate::Error;

/// Keeps the offsets of a batch within 31 bits.
const MAX_TEXT_BYTES: usize = 1 << 30;

enum Column {
    Stored(Box<ColumnDecoder>),
    Constant(FragmentSpan),
}

pub(super) struct RowGroupReader {
    columns: Vec<Column>,
    /// The values of the current batch, column by column. The text starts with the dictionaries,
    /// so a dictionary value is never copied for a row.
    pub values: Fragments,
    /// The length of the text that all batches share.
    dictionary_bytes: usize,
    /// The number of rows in the current batch.
    pub row_count: usize,
    /// The index of the row after the current batch.
    next_row: usize,
}

impl RowGroupReader {
    /// `column_indexes` are indexes into the table's column names.
    pub fn open(
        table: &ParquetTable,
        row_group_index: usize,
        column_indexes: impl Iterator<Item = usize>,
        syntax: ValueSyntax,
    ) -> Result<Self, Error> {
        let (mut columns, mut values) = (Vec::new(), Fragments::new(syntax));
        for index in column_indexes {
            columns.push(match &table.column_sources[index] {
                &ColumnSource::Stored(leaf_index) => {
                    let chunk = table.metadata.row_group(row_group_index).column(leaf_index);
                    let pages = ColumnPages::new(&table.file, chunk)?;
                    let decoder = ColumnDecoder::open(pages, chunk.column_descr_ptr(), &mut values);
                    Column::Stored(decoder?.into())
                }
                ColumnSource::Partition(value) => {
                    write_strings(&[value], &mut values);
                    Column::Constant(values.spans.remove(0))
                }
            });
        }
        Ok(Self {
            columns,
            dictionary_bytes: values.text.len(),
            values,
            row_count: 0,
            next_row: 0,
        })
    }

    /// The indexes in `values` of the column at `position` in the selection.
    pub fn get_value_indexes(&self, position: usize) -> Range<usize> {
        position * self.row_count..(position + 1) * self.row_count
    }

    /// Discards the current batch, and skips the rows before `row_index`.
    pub fn skip_to_row(&mut self, row_index: usize) -> Result<(), Error> {
        self.values.reset(self.dictionary_bytes);
        for column in &mut self.columns {
            if let Column::Stored(decoder) = column {
                decoder.skip_rows(row_index - self.next_row, &mut self.values)?;
            }
        }
        (self.row_count, self.next_row) = (0, row_index);
        Ok(())
    }

    /// Replaces the batch with the next `max_rows` rows, or with as many as remain. Stored columns
    /// must precede partition columns.
    pub fn decode_batch(&mut self, max_rows: usize) -> Result<(), Error> {
        let (values, mut row_count) = (&mut self.values, None);
        values.reset(self.dictionary_bytes);
        for column in &mut self.columns {
            match (column, row_count) {
                (Column::Stored(decoder), _) => {
                    let decoded_count = decoder.decode_batch(max_rows, values)?;
                    if *row_count.get_or_insert(decoded_count) != decoded_count {
                        return Err(Error::Corrupt(
                            "the columns have different row counts".into(),
                        ));
                    }
                }
                (&mut Column::Constant(span), Some(row_count)) => {
                    values.spans.extend(std::iter::repeat_n(span, row_count));
                }
                (Column::Constant(_), None) => {}
            }
        }
        if values.text.len() > MAX_TEXT_BYTES {
            return Err(Error::Unsupported(
                "the dictionaries and one batch of a Parquet row group exceed 1 GiB".into(),
            ));
        }
        values.add_padding();
        self.row_count = row_count
            .ok_or_else(|| Error::Unsupported("all Parquet columns are lists or maps".into()))?;
        self.next_row += self.row_count;
        Ok(())
    }
}
