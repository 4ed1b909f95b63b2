//! Remembers the Parquet files that must be read as JSON lines, and not as columns.
//!
//! Rows that are read as columns have no offsets, and arrive in any order. If such a read fails, or
//! another stream starts with the same row, the counted rows cannot be described as a prefix of the
//! text. The scan is then restarted, and reads those streams as text.

use std::sync::Mutex;

use crawltally_source::Error;
use foldhash::HashSet;

/// The prefix hashes of the streams, shared by all scans of a pipeline.
#[derive(Default)]
pub(crate) struct TextFallback(Mutex<HashSet<u64>>);

impl TextFallback {
    pub fn contains(&self, prefix_hash: u64) -> bool {
        (self.0.lock().expect("mutex poisoned")).contains(&prefix_hash)
    }

    /// `column_streams` has the prefix hash and the error of each stream that was read as columns.
    /// Adds the hashes of those that failed, and `shared_prefix_hashes`. Returns whether one of the
    /// streams needs text, so that the scan must be restarted.
    pub fn update<'a>(
        &self,
        column_streams: impl Iterator<Item = (u64, &'a mut Option<Error>)>,
        shared_prefix_hashes: impl Iterator<Item = u64>,
    ) -> bool {
        let mut hashes = self.0.lock().expect("mutex poisoned");
        hashes.extend(shared_prefix_hashes);
        let mut needs_restart = false;
        for (prefix_hash, error) in column_streams {
            if error.is_some() || hashes.contains(&prefix_hash) {
                hashes.insert(prefix_hash);
                needs_restart = true;
                // For a scan that cannot restart. An earlier scan found its inputs to be readable.
                error.get_or_insert(Error::ChangedDuringRead);
            }
        }
        needs_restart
    }
}
