//! Turns paths, pipes, archives and buckets into chunks of whole lines.
//!
//! [`discover_inputs`] lists the inputs, and [`read_inputs`] passes their text to a [`Consumer`] on
//! every thread of the current rayon pool. This crate is independent of log formats.
//!
//! An offset counts bytes of decoded text: after decompression and conversion from UTF-16, but
//! including any UTF-8 byte order mark, NULs and oversized lines. A file and its compressed copy
//! therefore have the same offsets.

mod archive;
mod blob;
mod bucket;
mod buffer;
mod chunking;
mod codec;
mod consumer;
mod decode;
mod discover;
mod engine;
mod entry;
mod error;
mod follow;
mod input;
mod opener;
mod parquet;
mod pipe;
mod progress;
mod spool;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use bucket::exclude_objects_by_date;
pub use consumer::{
    Chunk, ColumnBatch, Consumer, Framer, Framing, Span, StreamEnd, StreamHead, StreamId,
    StreamPlan,
};
pub use decode::open_decoded_text;
pub use discover::{DiscoveryOptions, discover_inputs};
pub use engine::{ReadOptions, read_inputs};
pub use error::Error;
pub use follow::{FollowError, FollowStatus, Follower, LiveConsumer};
pub use input::Input;
pub use spool::{SpoolError, SpooledInputs};

/// The maximum length of a line, excluding its newline. Longer lines are counted and dropped.
pub const MAX_LINE_BYTES: usize = 1 << 20;

/// The maximum length of [`StreamHead::text`].
const HEAD_BYTES: usize = 256 << 10;

/// Ignores poisoning: a worker's panic stops the read, and [`read_inputs`] propagates it.
fn lock_mutex<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
