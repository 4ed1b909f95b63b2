//! Reads tar archives. They have no index, so their headers must be read sequentially.

use std::io::{self, BufRead, Cursor, Read};
use std::sync::{Arc, Mutex};

use super::member::ArchiveMember;
use crate::blob::{Blob, BlobReader, DiskFile};
use crate::buffer::{BoxedReader, PeekableReader};
use crate::entry::StoredBytes;
use crate::{Error, lock_mutex};

const TAR_BLOCK_BYTES: u64 = 512;
/// A member up to this size is copied into memory, so that other threads can open the next members.
const MAX_COPIED_MEMBER_BYTES: u64 = 1 << 20;
/// The limit on a member's headers, including its long name and extended attributes.
const MAX_HEADER_BYTES: u64 = 1 << 20;

/// Holds the archive's reader, except while a [`StreamedMember`] owns it.
type ReaderSlot = Arc<Mutex<Option<TarReader>>>;

pub(super) struct TarMembers(ReaderSlot);

impl TarMembers {
    pub fn new(reader: PeekableReader, plain_file: Option<Arc<DiskFile>>) -> Self {
        let tar_reader = TarReader {
            input: reader.take(0),
            member_end_offset: 0,
            padding_length: 0,
            plain_file,
            has_failed: false,
        };
        Self(Arc::new(Mutex::new(Some(tar_reader))))
    }

    pub fn is_reader_in_use(&self) -> bool {
        lock_mutex(&self.0).is_none()
    }

    pub fn next_member(&mut self) -> Result<Option<ArchiveMember>, Error> {
        let Some(mut tar_reader) = lock_mutex(&self.0)
            .take()
            .filter(|reader| !reader.has_failed)
        else {
            return Ok(None);
        };
        let Some(path) = tar_reader.advance_to_next_file()? else {
            return Ok(None);
        };
        let stored_bytes = Ok(self.open_current_member(tar_reader)?);
        Ok(Some(ArchiveMember { path, stored_bytes }))
    }

    fn open_current_member(&self, mut tar_reader: TarReader) -> io::Result<StoredBytes> {
        let size = tar_reader.input.limit();
        if size > MAX_COPIED_MEMBER_BYTES
            && let Some(member) = tar_reader.detach_member()?
        {
            *lock_mutex(&self.0) = Some(tar_reader);
            return Ok(StoredBytes::File(Arc::new(member)));
        }
        let mut member = StreamedMember {
            tar_reader: Some(tar_reader),
            slot: self.0.clone(),
        };
        if size > MAX_COPIED_MEMBER_BYTES {
            return Ok(StoredBytes::ArchiveMember(Box::new(member)));
        }
        let mut bytes = Vec::with_capacity(size as usize);
        let reader: BoxedReader = match member.read_to_end(&mut bytes) {
            Ok(_) => Box::new(Cursor::new(bytes)),
            Err(error) => Box::new(Cursor::new(bytes).chain(FailingReader(error.into()))),
        };
        Ok(StoredBytes::ArchiveMember(reader))
    }
}

struct TarReader {
    /// Limited to the remainder of the current member.
    input: io::Take<PeekableReader>,
    /// The archive offset after the current member's data.
    member_end_offset: u64,
    /// The length of the padding between that offset and the next header.
    padding_length: u64,
    /// The archive's file, if it is not compressed.
    plain_file: Option<Arc<DiskFile>>,
    /// Whether a member's reader has returned an error, which need not be reported again.
    has_failed: bool,
}

struct MemberHeader {
    /// `None` unless the member is a regular file.
    file_path: Option<String>,
    stored_size: u64,
}

impl TarReader {
    /// Skips to the data of the next regular file, and returns its path.
    fn advance_to_next_file(&mut self) -> Result<Option<String>, Error> {
        // Reading past the end marker finds concatenated archives, and verifies gzip's checksum.
        let mut is_at_end_marker = false;
        loop {
            self.input
                .set_limit(self.input.limit().saturating_add(self.padding_length));
            io::copy(&mut self.input, &mut io::sink())?;
            if self.input.limit() > 0 || self.input.get_mut().fill_buf()?.is_empty() {
                return if is_at_end_marker {
                    Ok(None)
                } else {
                    Err(Error::Truncated)
                };
            }
            self.input.set_limit(MAX_HEADER_BYTES);
            let header = self.read_header()?;
            let size = header.as_ref().map_or(0, |header| header.stored_size);
            let header_length = MAX_HEADER_BYTES - self.input.limit();
            let data_offset = self.member_end_offset + self.padding_length + header_length;
            self.member_end_offset = data_offset.saturating_add(size);
            self.input.set_limit(size);
            self.padding_length = size.wrapping_neg() % TAR_BLOCK_BYTES;
            is_at_end_marker = header.is_none();
            if let Some(path) = header.and_then(|header| header.file_path) {
                return Ok(Some(path));
            }
        }
    }

    /// If the current member lies entirely in a plain file, returns that part of the file and
    /// seeks past it, so that its blocks and later members can be read concurrently.
    fn detach_member(&mut self) -> io::Result<Option<DiskFile>> {
        let end_offset = self.member_end_offset;
        let file = match &self.plain_file {
            Some(file) if file.size()? >= end_offset => file.clone(),
            _ => return Ok(None),
        };
        let member = file.slice(end_offset - self.input.limit()..end_offset);
        self.input =
            PeekableReader::new(Box::new(BlobReader::starting_at(file, end_offset))).take(0);
        Ok(Some(member))
    }

    /// Returns `None` at an end marker.
    fn read_header(&mut self) -> io::Result<Option<MemberHeader>> {
        // `tar::Entries` borrows its reader and is not `Send`, so each header gets a new one.
        let mut archive = tar::Archive::new(&mut self.input);
        let Some(entry) = archive.entries()?.next().transpose()? else {
            return Ok(None);
        };
        let entry_type = entry.header().entry_type();
        // A sparse file is stored without its holes, whose NULs would be removed anyway.
        let stored_size = if entry_type.is_gnu_sparse() {
            entry.header().entry_size()?
        } else {
            entry.size()
        };
        let is_file =
            entry_type.is_file() || entry_type.is_contiguous() || entry_type.is_gnu_sparse();
        let file_path = is_file.then(|| String::from_utf8_lossy(&entry.path_bytes()).into_owned());
        Ok(Some(MemberHeader {
            file_path,
            stored_size,
        }))
    }
}

/// Reads one member through the archive's reader, and returns that reader to `slot` on drop.
struct StreamedMember {
    tar_reader: Option<TarReader>,
    slot: ReaderSlot,
}

impl Read for StreamedMember {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        let Some(tar_reader) = &mut self.tar_reader else {
            return Ok(0);
        };
        let result = match tar_reader.input.read(output) {
            Ok(0) if tar_reader.input.limit() > 0 && !output.is_empty() => {
                Err(Error::Truncated.into())
            }
            result => result,
        };
        tar_reader.has_failed |= result.is_err();
        result
    }
}

impl Drop for StreamedMember {
    fn drop(&mut self) {
        *lock_mutex(&self.slot) = self.tar_reader.take();
    }
}

/// Returns its error from every read.
struct FailingReader(Error);

impl Read for FailingReader {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(self.0.clone().into())
    }
}
