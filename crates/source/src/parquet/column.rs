//! Decodes one column of a row group into text fragments, a batch of rows at a time.
//!
//! Most pages contain indexes into a dictionary. Its values are formatted once, and the parquet
//! crate is given the identity dictionary 0, 1, 2... instead, so that it returns the indexes.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use parquet::basic::{Encoding, Type as PhysicalType};
use parquet::column::page::Page;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::Int32Type;
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor, Type, TypePtr};

use super::fragments::{FragmentSpan, Fragments};
use super::pages::{ColumnPages, PageSlot};
use super::strings::write_prefixed_strings;
use super::value::{ValueDecoder, create_value_decoder, is_decimal};
use crate::Error;

/// The number of values of a dictionary, or of skipped rows, that are decoded at a time.
const DECODE_STEP_VALUES: usize = 256;

/// How the current page is decoded.
enum PageKind {
    /// By `index_reader`.
    DictionaryIndexes,
    /// Directly from these remaining bytes. The parquet crate would increment the page's reference
    /// count for each string, which costs more than formatting it, so `index_reader` is used only
    /// to decode the definition levels.
    PlainStrings(Bytes),
    /// By `value_decoder`.
    Other,
}

pub(super) struct ColumnDecoder {
    descriptor: ColumnDescPtr,
    pages: ColumnPages,
    dictionary: Vec<FragmentSpan>,
    page_kind: PageKind,
    value_decoder: ValueDecoder,
    /// The input of `value_decoder`.
    value_page: PageSlot,
    index_reader: ColumnReaderImpl<Int32Type>,
    /// The input of `index_reader`.
    index_page: PageSlot,
    indexes: Vec<i32>,
    definition_levels: Vec<i16>,
}

impl ColumnDecoder {
    /// Appends the column's dictionary to the text of `values`, which must have no fragments. Later
    /// calls need the same `values`, with that text.
    pub fn open(
        pages: ColumnPages,
        descriptor: ColumnDescPtr,
        values: &mut Fragments,
    ) -> Result<Self, Error> {
        let index_type =
            Arc::new(Type::primitive_type_builder("index", PhysicalType::INT32).build()?);
        let index_descriptor =
            derive_descriptor(&descriptor, index_type, descriptor.max_def_level());
        let (value_page, index_page) = (PageSlot::default(), PageSlot::default());
        let mut decoder = Self {
            pages,
            dictionary: Vec::new(),
            page_kind: PageKind::Other,
            value_decoder: create_value_decoder(descriptor.clone(), &value_page),
            value_page,
            index_reader: ColumnReaderImpl::new(index_descriptor, Box::new(index_page.clone())),
            index_page,
            descriptor,
            indexes: Vec::new(),
            definition_levels: Vec::new(),
        };
        if decoder.pages.is_at_dictionary()?
            && let Some(page) = decoder.pages.read_page()?
        {
            decoder.load_dictionary(&page, values)?;
        }
        Ok(decoder)
    }

    /// Appends a fragment to `values` for each of the next `max_rows` rows, or for as many as
    /// remain. Returns their number.
    pub fn decode_batch(
        &mut self,
        max_rows: usize,
        values: &mut Fragments,
    ) -> Result<usize, Error> {
        let (first_index, mut row_count) = (values.spans.len(), 0);
        self.definition_levels.clear();
        while row_count < max_rows {
            match self.decode_rows(max_rows - row_count, values)? {
                0 if !self.load_next_page()? => break,
                decoded_count => row_count += decoded_count,
            }
        }
        self.insert_nulls(first_index, row_count, values);
        Ok(row_count)
    }

    /// Skips `row_count` rows, without decompressing the pages that have no other rows. `values` is
    /// scratch space, and must have no fragments.
    pub fn skip_rows(&mut self, mut row_count: usize, values: &mut Fragments) -> Result<(), Error> {
        let text_length = values.text.len();
        while row_count > 0 {
            self.definition_levels.clear();
            let decoded_count = self.decode_rows(row_count.min(DECODE_STEP_VALUES), values)?;
            values.reset(text_length);
            row_count -= decoded_count;
            if decoded_count == 0 {
                row_count -= self.pages.skip_pages(row_count)?;
                if !self.load_next_page()? && row_count > 0 {
                    return Err(Error::Truncated);
                }
            }
        }
        Ok(())
    }

    /// Decodes up to `max_rows` rows of the current page, and returns the number decoded.
    fn decode_rows(&mut self, max_rows: usize, values: &mut Fragments) -> Result<usize, Error> {
        let levels = &mut self.definition_levels;
        if let PageKind::Other = self.page_kind {
            return Ok((self.value_decoder)(max_rows, levels, values)?);
        }
        let indexes = &mut self.indexes;
        indexes.clear();
        let (row_count, ..) =
            self.index_reader
                .read_records(max_rows, Some(levels), None, indexes)?;
        if let PageKind::PlainStrings(page_bytes) = &mut self.page_kind {
            let byte_count = write_prefixed_strings(page_bytes, indexes.len(), values)?;
            page_bytes.advance(byte_count);
        } else {
            let dictionary = &self.dictionary[..];
            (values.spans).extend(indexes.iter().map(|&index| dictionary[index as usize]));
        }
        Ok(row_count)
    }

    fn has_strings(&self) -> bool {
        self.descriptor.physical_type() == PhysicalType::BYTE_ARRAY && !is_decimal(&self.descriptor)
    }

    /// Returns false if no page remains.
    fn load_next_page(&mut self) -> Result<bool, Error> {
        let Some(page) = self.pages.read_page()? else {
            return Ok(false);
        };
        if page.is_dictionary_page() {
            return Err(Error::Corrupt(
                "a dictionary page follows a data page".into(),
            ));
        }
        self.page_kind = match page.encoding() {
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => PageKind::DictionaryIndexes,
            Encoding::PLAIN if self.has_strings() => self
                .slice_value_bytes(&page)
                .map_or(PageKind::Other, PageKind::PlainStrings),
            _ => PageKind::Other,
        };
        match self.page_kind {
            // Each string has a four-byte length prefix, so the page is long enough to be read as
            // one `i32` per string.
            PageKind::DictionaryIndexes | PageKind::PlainStrings(_) => {
                self.index_page.set_page(page)
            }
            PageKind::Other => self.value_page.set_page(page),
        }
        Ok(true)
    }

    /// Returns the bytes of `page` after its levels, or `None` if the levels are corrupt or use the
    /// deprecated bit-packed encoding.
    fn slice_value_bytes(&self, page: &Page) -> Option<Bytes> {
        let bytes = page.buffer();
        let levels_length = match *page {
            Page::DataPageV2 {
                def_levels_byte_len,
                rep_levels_byte_len,
                ..
            } => def_levels_byte_len.checked_add(rep_levels_byte_len)?,
            _ if self.descriptor.max_def_level() == 0 => 0,
            Page::DataPage {
                def_level_encoding: Encoding::RLE,
                ..
            } => u32::from_le_bytes(*bytes.first_chunk()?).checked_add(4)?,
            _ => return None,
        };
        Some(bytes.slice_ref(bytes.get(levels_length as usize..)?))
    }

    /// Formats the values of a dictionary page, and gives `index_reader` the identity dictionary.
    fn load_dictionary(&mut self, page: &Page, values: &mut Fragments) -> Result<(), Error> {
        // A dictionary page has the layout of a plain data page of a required column.
        let num_values = page.num_values();
        if self.has_strings() {
            write_prefixed_strings(page.buffer(), num_values as usize, values)?;
        } else {
            let page_slot = PageSlot::default();
            page_slot.set_page(Page::DataPage {
                buf: page.buffer().clone(),
                num_values,
                encoding: Encoding::PLAIN,
                def_level_encoding: Encoding::RLE,
                rep_level_encoding: Encoding::RLE,
                statistics: None,
            });
            let required_descriptor =
                derive_descriptor(&self.descriptor, self.descriptor.self_type_ptr(), 0);
            let mut decode_values = create_value_decoder(required_descriptor, &page_slot);
            while decode_values(DECODE_STEP_VALUES, &mut Vec::new(), values)? > 0 {}
        }
        self.dictionary = std::mem::take(&mut values.spans);

        self.index_page.set_page(Page::DictionaryPage {
            buf: (0..num_values).flat_map(u32::to_le_bytes).collect(),
            num_values,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        });
        self.page_kind = PageKind::DictionaryIndexes;
        Ok(())
    }

    /// Expands the fragments from `first_index` on, from one per non-null value to one per row.
    fn insert_nulls(&self, first_index: usize, row_count: usize, values: &mut Fragments) {
        let (null_span, non_null_level) = (values.null_span(), self.descriptor.max_def_level());
        let mut value_count = values.spans.len() - first_index;
        if value_count == row_count {
            return;
        }
        values.spans.resize(first_index + row_count, null_span);
        let spans = &mut values.spans[first_index..];
        for (row_index, &level) in self.definition_levels.iter().enumerate().rev() {
            spans[row_index] = if level == non_null_level {
                value_count -= 1;
                spans[value_count]
            } else {
                null_span
            };
        }
    }
}

/// Returns a descriptor with the path of `column`, but another type and maximum definition level.
fn derive_descriptor(
    column: &ColumnDescriptor,
    column_type: TypePtr,
    max_definition_level: i16,
) -> ColumnDescPtr {
    Arc::new(ColumnDescriptor::new(
        column_type,
        max_definition_level,
        0,
        column.path().clone(),
    ))
}
