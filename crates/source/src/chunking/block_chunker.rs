//! Splits a plain file into chunks that threads can read independently of each other.
//!
//! The file is divided into blocks of equal size, and a line belongs to the block in which it ends.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use memchr::{memchr, memrchr};
use memmap2::{Mmap, MmapOptions};

use super::chunk_range::ChunkRange;
use super::window::TextWindow;
use crate::blob::{Blob, BlobReader, DiskFile};
use crate::buffer::{PeekableReader, PooledBuffer, REFILL_BYTES};
use crate::{Error, MAX_LINE_BYTES, Span};

/// How much is read before a block, to find the start of its first line.
const LOOKBEHIND_BYTES: u64 = 4 << 10;

pub(crate) struct BlockChunker {
    file: Arc<DiskFile>,
    mapping: Option<Mmap>,
    /// The file offsets to deliver.
    range: Range<u64>,
    block_size: u64,
    hold_unfinished_line: bool,
    /// Whether `range` extends to the end of the file.
    pub reaches_eof: bool,
}

impl BlockChunker {
    /// Covers `span` within the first `file_size` bytes. Data that is appended later is not read.
    pub fn new(
        file: Arc<DiskFile>,
        file_size: u64,
        span: Span,
        block_size: usize,
        use_mmap: bool,
    ) -> Result<Self, Error> {
        let mut options = MmapOptions::new();
        options.offset(file.start_offset);
        // SAFETY: the user enabled mapping, which is documented as valid only for files that are
        // not modified or truncated during the read. A file that cannot be mapped is read instead.
        let mapping = use_mmap.then(|| unsafe { options.map(&*file.file) });
        let mapping = mapping.and_then(Result::ok);
        let mut chunker = Self {
            file,
            mapping,
            range: span.start..file_size.max(span.start),
            block_size: block_size as u64,
            hold_unfinished_line: span.hold_unfinished_line,
            reaches_eof: true,
        };
        if let Some(stop_offset) = span.stop_after {
            chunker.range.end = if stop_offset <= span.start {
                span.start
            } else {
                chunker.find_line_end(stop_offset - 1)?
            };
            chunker.reaches_eof = chunker.range.end >= file_size;
        }
        Ok(chunker)
    }

    pub fn block_count(&self) -> u64 {
        (self.range.end - self.range.start).div_ceil(self.block_size)
    }

    /// Returns the chunk of block `index`, and the bytes that its `buffer_range` refers to.
    pub fn read_block<'a, C: Default>(
        &'a self,
        index: u64,
        buffer: &'a mut PooledBuffer,
    ) -> Result<(ChunkRange<C>, &'a [u8]), Error> {
        let block_start = self.range.start + index * self.block_size;
        let block_end = (block_start + self.block_size).min(self.range.end);
        let read_start = block_start
            .saturating_sub(LOOKBEHIND_BYTES)
            .max(self.range.start);
        let bytes = self.read_range(read_start..block_end, buffer)?;
        let (lookbehind, block) = bytes.split_at((block_start - read_start) as usize);
        let length_in_block = if block_end == self.range.end && !self.hold_unfinished_line {
            block.len()
        } else if let Some(newline_index) = memrchr(b'\n', block) {
            newline_index + 1
        } else {
            return Ok((ChunkRange::empty(index), &[]));
        };
        let text_start = memrchr(b'\n', lookbehind)
            .map(|newline_index| newline_index + 1)
            .or((read_start == self.range.start).then_some(0));
        let text_end = lookbehind.len() + length_in_block;
        let mut chunk = ChunkRange {
            index,
            end_offset: read_start + text_end as u64,
            ..ChunkRange::default()
        };
        if let Some(text_start) = text_start
            && text_end - text_start <= MAX_LINE_BYTES
            && memchr(0, &bytes[text_start..text_end]).is_none()
        {
            chunk.buffer_range = text_start..text_end;
            let bytes = self
                .mapping
                .as_ref()
                .map_or(&buffer[..], |mapping| &mapping[read_start as usize..]);
            return Ok((chunk, bytes));
        }

        // Slow path for a long line or NULs: read the chunk again through a window, which filters it.
        let line_start = self.find_line_start(block_start, buffer)?;
        let reader = BlobReader::new(self.file.clone(), line_start, chunk.end_offset);
        let mut window = TextWindow::new(PeekableReader::new(Box::new(reader)), line_start);
        window.fill_to(usize::MAX);
        window.end_result().cloned().transpose()?;
        (chunk.buffer_range, chunk.oversized_line_count) =
            window.take_text(window.text().len(), buffer);
        chunk.oversized_line_count += window.skip_gaps(u64::MAX);
        Ok((chunk, buffer))
    }

    /// Borrows `range` from the mapping if there is one, and otherwise reads it into `buffer`.
    fn read_range<'a>(
        &'a self,
        range: Range<u64>,
        buffer: &'a mut PooledBuffer,
    ) -> Result<&'a [u8], Error> {
        let length = (range.end - range.start) as usize;
        if let Some(mapping) = &self.mapping {
            self.file.meter.record_read(length);
            return mapping
                .get(range.start as usize..range.end as usize)
                .ok_or(Error::ChangedDuringRead);
        }
        buffer.grow_to(length);
        let file: Arc<dyn Blob> = self.file.clone();
        match BlobReader::starting_at(file, range.start).read_exact(&mut buffer[..length]) {
            Ok(()) => Ok(&buffer[..length]),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Err(Error::ChangedDuringRead)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Returns the offset after the last newline before `end`.
    fn find_line_start(&self, mut end: u64, buffer: &mut PooledBuffer) -> Result<u64, Error> {
        while end > self.range.start {
            let start = end
                .saturating_sub(REFILL_BYTES as u64)
                .max(self.range.start);
            if let Some(newline_index) = memrchr(b'\n', self.read_range(start..end, buffer)?) {
                return Ok(start + newline_index as u64 + 1);
            }
            end = start;
        }
        Ok(end)
    }

    /// Returns the offset after the first newline at or after `start`.
    fn find_line_end(&self, mut start: u64) -> Result<u64, Error> {
        let mut buffer = PooledBuffer::default();
        while start < self.range.end {
            let end = (start + REFILL_BYTES as u64).min(self.range.end);
            if let Some(newline_index) = memchr(b'\n', self.read_range(start..end, &mut buffer)?) {
                return Ok(start + newline_index as u64 + 1);
            }
            start = end;
        }
        Ok(self.range.end)
    }
}
