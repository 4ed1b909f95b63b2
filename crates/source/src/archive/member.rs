//! The item that the tar and zip readers yield.

use crate::Error;
use crate::entry::StoredBytes;

/// A regular file in an archive.
pub(super) struct ArchiveMember {
    /// The path within the archive.
    pub path: String,
    pub stored_bytes: Result<StoredBytes, Error>,
}
