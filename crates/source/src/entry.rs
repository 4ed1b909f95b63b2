//! An opened input or archive member whose content has not been detected yet.

use std::sync::Arc;

use crate::blob::{BlobReader, DiskFile};
use crate::bucket::Download;
use crate::buffer::BoxedReader;
use crate::{Error, StreamEnd, StreamId};

pub(crate) struct Entry {
    pub metadata: EntryMetadata,
    /// An error if the entry could not be opened.
    pub stored_bytes: Result<StoredBytes, Error>,
}

#[derive(Clone)]
pub(crate) struct EntryMetadata {
    pub id: StreamId,
    pub name: String,
    /// See [`Input::is_explicit`](crate::Input::is_explicit).
    pub is_explicit: bool,
    /// The number of archives that enclose the entry.
    pub archive_depth: u32,
}

impl EntryMetadata {
    pub fn into_stream_end(
        self,
        offset: u64,
        is_finished: bool,
        error: Option<Error>,
    ) -> StreamEnd {
        StreamEnd {
            id: self.id,
            name: self.name,
            is_explicit: self.is_explicit,
            offset,
            is_finished,
            error,
        }
    }
}

/// The source of an entry's bytes, before any decoding.
pub(crate) enum StoredBytes {
    /// Also a large member of an uncompressed tar file.
    File(Arc<DiskFile>),
    Object(Arc<Download>),
    Pipe(BoxedReader),
    ArchiveMember(BoxedReader),
}

impl StoredBytes {
    pub fn into_reader(self) -> BoxedReader {
        match self {
            Self::File(file) => Box::new(BlobReader::starting_at(file, 0)),
            Self::Object(download) => Box::new(BlobReader::starting_at(download, 0)),
            Self::Pipe(reader) | Self::ArchiveMember(reader) => reader,
        }
    }
}
