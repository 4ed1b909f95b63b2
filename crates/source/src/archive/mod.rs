//! Iterates over the members of tar and zip archives, without extracting them to disk.

mod member;
mod tar;
mod zip;

use std::sync::Arc;

use self::member::ArchiveMember;
use self::tar::TarMembers;
use self::zip::ZipMembers;
use crate::blob::{Blob, DiskFile};
use crate::buffer::PeekableReader;
use crate::entry::{Entry, EntryMetadata, StoredBytes};
use crate::{Error, StreamId};

/// An archive may be nested in one other archive.
const MAX_ARCHIVE_DEPTH: u32 = 2;
/// Each depth has its own bits of [`StreamId::member`], so that a member can be numbered without
/// opening the members before it.
const BITS_PER_DEPTH: u32 = usize::BITS / MAX_ARCHIVE_DEPTH;

enum Members {
    Tar(TarMembers),
    Zip(ZipMembers),
    Exhausted,
}

pub(crate) struct Archive {
    metadata: EntryMetadata,
    members: Members,
    /// The number of entries yielded so far.
    entry_count: usize,
}

impl Archive {
    /// `plain_file` is the file behind `reader`, if the archive is not compressed.
    pub fn open_tar(
        metadata: &EntryMetadata,
        reader: PeekableReader,
        plain_file: Option<Arc<DiskFile>>,
    ) -> Result<Self, Error> {
        Self::new(metadata, || {
            Ok(Members::Tar(TarMembers::new(reader, plain_file)))
        })
    }

    /// Calls `load_blob` only if the archive is within the nesting limit.
    pub fn open_zip(
        metadata: &EntryMetadata,
        load_blob: impl FnOnce() -> Result<Arc<dyn Blob>, Error>,
    ) -> Result<Self, Error> {
        Self::new(metadata, || ZipMembers::new(load_blob()?).map(Members::Zip))
    }

    fn new(
        metadata: &EntryMetadata,
        open_members: impl FnOnce() -> Result<Members, Error>,
    ) -> Result<Self, Error> {
        if metadata.archive_depth == MAX_ARCHIVE_DEPTH {
            return Err(Error::NestedTooDeep);
        }
        Ok(Self {
            metadata: metadata.clone(),
            members: open_members()?,
            entry_count: 0,
        })
    }

    /// Whether `next` may be called. A streamed tar is not ready until the reader of its previous
    /// large member has been dropped.
    pub fn is_ready(&self) -> bool {
        !matches!(&self.members, Members::Tar(members) if members.is_reader_in_use())
    }

    /// Returns the entry that is, or contains, the stream whose [`StreamId::member`] is `member`.
    pub fn find_entry(mut self, member: usize) -> Option<Entry> {
        let shift = self.member_shift();
        self.find(|entry| entry.metadata.id.member >> shift == member >> shift)
    }

    /// The position of this archive's bits in [`StreamId::member`].
    fn member_shift(&self) -> u32 {
        BITS_PER_DEPTH * (MAX_ARCHIVE_DEPTH - 1 - self.metadata.archive_depth)
    }
}

impl Iterator for Archive {
    type Item = Entry;

    /// An archive that is empty or has an error of its own yields a last entry under its own name.
    fn next(&mut self) -> Option<Entry> {
        let result = match &mut self.members {
            Members::Tar(members) => members.next_member(),
            Members::Zip(members) => members.next_member(),
            Members::Exhausted => return None,
        };
        let (name, is_explicit, stored_bytes) = match result {
            Ok(Some(ArchiveMember { path, stored_bytes })) => {
                let path = path.trim_start_matches("./").trim_start_matches('/');
                (
                    format!("{}/{path}", self.metadata.name),
                    false,
                    stored_bytes,
                )
            }
            end_result => {
                self.members = Members::Exhausted;
                if end_result.is_ok() && self.entry_count > 0 {
                    return None;
                }
                let stored_bytes =
                    end_result.map(|_| StoredBytes::ArchiveMember(Box::new(std::io::empty())));
                (
                    self.metadata.name.clone(),
                    self.metadata.is_explicit,
                    stored_bytes,
                )
            }
        };
        let member = self.metadata.id.member + (self.entry_count << self.member_shift());
        self.entry_count += 1;
        let metadata = EntryMetadata {
            id: StreamId {
                member,
                ..self.metadata.id
            },
            name,
            is_explicit,
            archive_depth: self.metadata.archive_depth + 1,
        };
        Some(Entry {
            metadata,
            stored_bytes,
        })
    }
}
