//! Reads and decompresses the pages of a column, and passes them to the parquet crate's decoders.

use std::io::{BufReader, Read};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use parquet::basic::Compression;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length, SerializedPageReader};

use crate::blob::{Blob, BlobReader};
use crate::{Error, lock_mutex};

/// Adapts a [`Blob`] to the parquet crate's reader traits.
pub(super) struct ParquetFile {
    pub blob: Arc<dyn Blob>,
    pub size: u64,
}

impl Length for ParquetFile {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for ParquetFile {
    type T = BufReader<BlobReader>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::new(BlobReader::starting_at(
            self.blob.clone(),
            start,
        )))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if start.saturating_add(length as u64) > self.size {
            return Err(ParquetError::EOF(
                "a page extends past the end of the file".into(),
            ));
        }
        let mut bytes = vec![0; length];
        BlobReader::starting_at(self.blob.clone(), start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

/// The decompressed pages of one column in one row group.
pub(super) struct ColumnPages {
    reader: SerializedPageReader<ParquetFile>,
    /// `Some` if the pages use gzip: the maximum decompressed size of one page.
    max_inflated_bytes: Option<u64>,
}

impl ColumnPages {
    pub fn new(file: &Arc<ParquetFile>, chunk: &ColumnChunkMetaData) -> Result<Self, Error> {
        let (mut chunk, mut max_inflated_bytes) = (chunk.clone(), None);
        match chunk.compression() {
            Compression::UNCOMPRESSED | Compression::SNAPPY | Compression::ZSTD(_) => {}
            // The parquet crate's gzip feature enables a slower flate2 backend for the whole
            // program. So the pages are read as if uncompressed, and inflated in `read_page`.
            Compression::GZIP(_) => {
                max_inflated_bytes =
                    Some(chunk.uncompressed_size().clamp(0, i32::MAX.into()) as u64);
                let builder = chunk
                    .into_builder()
                    .set_compression(Compression::UNCOMPRESSED);
                chunk = builder.build()?;
            }
            _ => {
                return Err(Error::Unsupported(
                    "unsupported Parquet compression (only Snappy, gzip, zstd and none are supported)"
                        .into(),
                ));
            }
        }
        // The row count, 0 here, is used only with a page index.
        let reader = SerializedPageReader::new(file.clone(), &chunk, 0, None)?;
        Ok(Self {
            reader,
            max_inflated_bytes,
        })
    }

    pub fn is_at_dictionary(&mut self) -> Result<bool, Error> {
        Ok((self.reader.peek_next_page()?).is_some_and(|page| page.is_dict))
    }

    /// Skips whole data pages with up to `max_rows` rows in total, and returns their row count.
    pub fn skip_pages(&mut self, max_rows: usize) -> Result<usize, Error> {
        let mut skipped_rows = 0;
        // A column that is not repeated has one level per row.
        while let Some(row_count) = (self.reader.peek_next_page()?).and_then(|page| page.num_levels)
            && row_count <= max_rows - skipped_rows
        {
            self.reader.skip_next_page()?;
            skipped_rows += row_count;
        }
        Ok(skipped_rows)
    }

    pub fn read_page(&mut self) -> Result<Option<Page>, Error> {
        let mut page = self.reader.get_next_page()?;
        if let (Some(page), Some(max_bytes)) = (&mut page, self.max_inflated_bytes) {
            inflate_page(page, max_bytes)?;
        }
        Ok(page)
    }
}

fn inflate_page(page: &mut Page, max_bytes: u64) -> Result<(), Error> {
    let (bytes, levels_length) = match page {
        Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => (buf, 0),
        Page::DataPageV2 {
            is_compressed: false,
            ..
        } => return Ok(()),
        Page::DataPageV2 {
            buf,
            def_levels_byte_len,
            rep_levels_byte_len,
            ..
        } => (
            buf,
            *def_levels_byte_len as usize + *rep_levels_byte_len as usize,
        ),
    };
    let (levels, values) = bytes
        .split_at_checked(levels_length)
        .ok_or(Error::Truncated)?;
    if !values.is_empty() {
        let mut inflated = levels.to_vec();
        let mut decoder = MultiGzDecoder::new(values).take(max_bytes + 1);
        if decoder.read_to_end(&mut inflated)? as u64 > max_bytes {
            return Err(Error::Corrupt(
                "a page is larger than its column chunk".into(),
            ));
        }
        *bytes = inflated.into();
    }
    Ok(())
}

/// A `PageReader` that holds at most one page, which the caller supplies. A column reader that finds
/// it empty tries again on its next read.
#[derive(Clone, Default)]
pub(super) struct PageSlot(Arc<Mutex<Option<Page>>>);

impl PageSlot {
    pub fn set_page(&self, page: Page) {
        *lock_mutex(&self.0) = Some(page);
    }
}

impl Iterator for PageSlot {
    type Item = Result<Page, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        lock_mutex(&self.0).take().map(Ok)
    }
}

impl PageReader for PageSlot {
    fn get_next_page(&mut self) -> Result<Option<Page>, ParquetError> {
        self.next().transpose()
    }

    /// Only the readers of repeated columns peek, and those columns are skipped.
    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>, ParquetError> {
        Ok(None)
    }

    fn skip_next_page(&mut self) -> Result<(), ParquetError> {
        self.get_next_page().map(drop)
    }
}
