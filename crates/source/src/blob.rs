//! Random access to stored bytes: in a file, in a bucket or in memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::progress::ProgressMeter;

/// Bytes that several threads can read concurrently, at any offset.
pub(crate) trait Blob: Send + Sync {
    fn size(&self) -> io::Result<u64>;
    fn read_at(&self, output: &mut [u8], offset: u64) -> io::Result<usize>;
}

impl Blob for Vec<u8> {
    fn size(&self) -> io::Result<u64> {
        Ok(self.len() as u64)
    }

    fn read_at(&self, output: &mut [u8], offset: u64) -> io::Result<usize> {
        (&self[offset.min(self.len() as u64) as usize..]).read(output)
    }
}

/// A file, or the part of one that holds a tar member.
pub(crate) struct DiskFile {
    pub file: Arc<File>,
    pub meter: Arc<ProgressMeter>,
    /// Where the part starts in `file`. All other offsets are relative to it.
    pub start_offset: u64,
    /// The size of the part. `None` for a whole file, which can grow.
    part_size: Option<u64>,
    /// The size at discovery.
    listed_size: Option<u64>,
    /// Set to `listed_size` once a short read has ended there. Until then, `u64::MAX`.
    eof_offset: AtomicU64,
}

impl DiskFile {
    pub fn new(file: File, listed_size: Option<u64>, meter: ProgressMeter) -> Self {
        Self {
            file: Arc::new(file),
            meter: Arc::new(meter),
            start_offset: 0,
            part_size: None,
            listed_size,
            eof_offset: AtomicU64::new(u64::MAX),
        }
    }

    pub fn slice(&self, range: Range<u64>) -> Self {
        Self {
            file: self.file.clone(),
            meter: self.meter.clone(),
            start_offset: self.start_offset + range.start,
            part_size: Some(range.end - range.start),
            listed_size: None,
            eof_offset: AtomicU64::new(u64::MAX),
        }
    }
}

impl Blob for DiskFile {
    fn size(&self) -> io::Result<u64> {
        self.part_size
            .map_or_else(|| Ok(self.file.metadata()?.len()), Ok)
    }

    fn read_at(&self, output: &mut [u8], offset: u64) -> io::Result<usize> {
        let remaining = self.part_size.unwrap_or(u64::MAX).saturating_sub(offset);
        // Saves one system call per file, which would only confirm the end of the file.
        if remaining == 0 || offset == self.eof_offset.load(Relaxed) {
            return Ok(0);
        }
        let max_length = remaining.min(output.len() as u64) as usize;
        let (output, file_offset) = (&mut output[..max_length], self.start_offset + offset);
        #[cfg(unix)]
        let byte_count = std::os::unix::fs::FileExt::read_at(&*self.file, output, file_offset)?;
        #[cfg(windows)]
        let byte_count =
            std::os::windows::fs::FileExt::seek_read(&*self.file, output, file_offset)?;
        let end_offset = offset + byte_count as u64;
        if byte_count < output.len() && Some(end_offset) == self.listed_size {
            self.eof_offset.store(end_offset, Relaxed);
        }
        self.meter.record_read(byte_count);
        Ok(byte_count)
    }
}

/// Implements `Read` and `Seek` for a byte range of a blob.
#[derive(Clone)]
pub(crate) struct BlobReader {
    blob: Arc<dyn Blob>,
    offset: u64,
    end_offset: u64,
}

impl BlobReader {
    pub fn new(blob: Arc<dyn Blob>, offset: u64, end_offset: u64) -> Self {
        Self {
            blob,
            offset,
            end_offset,
        }
    }

    /// Reads from `offset` to the end of the blob.
    pub fn starting_at(blob: Arc<dyn Blob>, offset: u64) -> Self {
        Self::new(blob, offset, u64::MAX)
    }
}

impl Read for BlobReader {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        let remaining = self.end_offset.saturating_sub(self.offset);
        let max_length = remaining.min(output.len() as u64) as usize;
        if max_length == 0 {
            return Ok(0);
        }
        let byte_count = self.blob.read_at(&mut output[..max_length], self.offset)?;
        self.offset += byte_count as u64;
        Ok(byte_count)
    }
}

impl Seek for BlobReader {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let offset = match target {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(delta) => self.offset.checked_add_signed(delta),
            SeekFrom::End(delta) => self
                .blob
                .size()?
                .min(self.end_offset)
                .checked_add_signed(delta),
        };
        self.offset = offset.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.offset)
    }
}
