//! The callbacks and types through which [`read_inputs`](crate::read_inputs) delivers text.

use std::ops::ControlFlow;

use crate::Error;

/// Receives the text of every stream. A stream is a file, a pipe, an object or an archive member.
pub trait Consumer: Sync {
    /// Per-thread state.
    type Worker: Send;
    /// Per-stream state, shared by the threads that read the stream.
    type Stream: Send + Sync;
    type Framer: Framer;

    fn create_worker(&self) -> Self::Worker;

    /// Decides how to read a non-empty stream; `None` skips it. Streams are opened in any order.
    fn open_stream(
        &self,
        worker: &mut Self::Worker,
        head: &StreamHead,
    ) -> Option<StreamPlan<Self::Stream, Self::Framer>>;

    /// Returning `Break` stops the whole read: open streams are closed, and no more are opened.
    fn consume_chunk(
        &self,
        worker: &mut Self::Worker,
        stream: &Self::Stream,
        chunk: Chunk<'_, <Self::Framer as Framer>::Context>,
    ) -> ControlFlow<()>;

    /// Called after `open_stream` for a Parquet file that is read whole and in any order, if it is
    /// longer than its head. To receive batches of columns instead of JSON lines, return ascending
    /// indexes into `column_names`.
    ///
    /// Such a stream has no offsets. After an error, the delivered rows need not be consecutive,
    /// and its JSON lines may still be readable.
    fn select_columns(
        &self,
        _stream: &mut Self::Stream,
        _column_names: &[String],
    ) -> Option<Vec<usize>> {
        None
    }

    /// Like `consume_chunk`, for a stream with selected columns. If it returns `None`,
    /// `consume_chunk` receives the batch's rows as JSON lines.
    fn consume_columns(
        &self,
        _worker: &mut Self::Worker,
        _stream: &Self::Stream,
        _batch: &ColumnBatch,
    ) -> Option<ControlFlow<()>> {
        None
    }

    /// Whether to stop reading `stream`, while other streams continue. The chunks that have already
    /// been read are still delivered.
    fn is_abandoned(&self, _stream: &Self::Stream) -> bool {
        false
    }

    /// Called once for each stream, after its last chunk. `stream` is `None` if `open_stream`
    /// skipped it, or was not called because the stream is empty or failed to open.
    fn close_stream(&self, worker: &mut Self::Worker, stream: Option<Self::Stream>, end: StreamEnd);

    /// Reports the stored bytes read since the last call. They add up to the sizes of the inputs.
    fn report_progress(&self, _stored_bytes: u64) {}
}

/// Identifies a stream. Ids sort in input order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId {
    /// An index into the inputs.
    pub input: usize,
    /// 0 outside archives. Member numbers increase in archive order, but are not consecutive.
    pub member: usize,
}

/// The metadata and first bytes of a stream.
#[derive(Debug)]
pub struct StreamHead<'a> {
    pub id: StreamId,
    /// The input's name, followed by the path of an archive member: `a.tar/access.log`.
    pub name: &'a str,
    /// Whether it was specified explicitly, rather than found in a directory, in an archive or
    /// under a prefix.
    pub is_explicit: bool,
    /// Whether it cannot grow, because it is compressed, archived or an object.
    pub is_immutable: bool,
    /// The first 256 KiB, without byte order mark and NULs. It may end mid-line. For a pipe that
    /// is read in order, it ends early once it contains a whole line and the pipe is idle.
    pub text: &'a [u8],
    /// The offset of `text` in the stream.
    pub offset: u64,
    /// Whether `text` is the whole stream.
    pub is_complete: bool,
    /// For a Parquet file, the number of bytes before each row's closing brace that come from its
    /// partition directories. Otherwise 0.
    pub partition_bytes: usize,
}

/// How to read a stream.
pub struct StreamPlan<S, F> {
    /// The consumer's per-stream state.
    pub stream: S,
    pub framing: Framing<F>,
    pub span: Span,
}

/// Where a chunk may end.
pub enum Framing<F> {
    /// After any line. This lets all threads read a plain file in parallel.
    Lines,
    /// Where the framer decides. It receives whole lines, in order, and may defer trailing ones.
    OrderedLines(F),
    /// Where the framer decides. It receives text regardless of line boundaries, and must accept
    /// some of it once it is offered more than 1 MiB.
    Bytes(F),
}

/// Finds chunk boundaries in a stream whose records depend on earlier text. It runs on one thread
/// at a time.
pub trait Framer: Send {
    /// The state that the consumer of a chunk needs from the preceding text.
    type Context: Send + Default;

    /// Returns how many leading bytes of `text` form a chunk. The remainder is offered again, with
    /// more text if there is any. If `is_last`, no more text follows, and 0 accepts all of `text`.
    fn frame(&mut self, text: &[u8], is_last: bool) -> (usize, Self::Context);
}

/// The byte range of a stream to deliver.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    /// The offset of the first record. Earlier text is passed to the framer, but not delivered.
    pub start: u64,
    /// Deliver the records that start before this offset. If the framer defers one of them, a few
    /// later records may be delivered with it: [`StreamEnd::offset`] gives the actual end.
    pub stop_after: Option<u64>,
    /// Do not deliver a last line that has no newline, nor the text that the framer defers with it.
    pub hold_unfinished_line: bool,
}

/// A sequence of whole records. Only the last line of a stream can lack its newline.
#[derive(Debug)]
pub struct Chunk<'a, C> {
    /// The chunk's index in its stream, from 0.
    pub index: u64,
    /// May be empty.
    pub text: &'a [u8],
    pub context: C,
    /// The number of lines longer than [`MAX_LINE_BYTES`](crate::MAX_LINE_BYTES) that were dropped
    /// immediately before `text`.
    pub oversized_line_count: u32,
    /// The line number at which `text` starts, from 1. Always `Some` when reading in order.
    pub first_line: Option<u64>,
    /// When reading in order, the chunk's index over all streams, from 0.
    pub sequence: u64,
}

/// The selected columns of consecutive Parquet rows. Each value has the same text as in the row's
/// JSON line, without quotes and escapes.
pub struct ColumnBatch<'a> {
    /// See [`Chunk::index`].
    pub index: u64,
    pub row_count: usize,
    /// Contains the values, in no particular order. At most 1 GiB, plus 64 bytes of padding.
    pub text: &'a [u8],
    pub(crate) spans: &'a [[u32; 2]],
}

impl<'a> ColumnBatch<'a> {
    /// The span of a null value, and of no other.
    pub const NULL_SPAN: [u32; 2] = [0, 0];

    /// The start and end in `text` of each row's value in the selected column at `position`.
    pub fn get_spans(&self, position: usize) -> &'a [[u32; 2]] {
        &self.spans[position * self.row_count..][..self.row_count]
    }
}

/// The result of reading a stream.
#[derive(Debug)]
pub struct StreamEnd {
    pub id: StreamId,
    pub name: String,
    pub is_explicit: bool,
    /// The offset after the last delivered record, or [`Span::start`] if there was none.
    pub offset: u64,
    /// Whether the stream was read to its end without error.
    pub is_finished: bool,
    pub error: Option<Error>,
}
