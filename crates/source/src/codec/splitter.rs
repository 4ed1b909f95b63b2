//! The interface through which a codec divides its input into independently decodable segments.

use std::io::{self, BufRead, Cursor, Read};

use bytes::Bytes;

use crate::buffer::{BoxedReader, PeekableReader};

/// A boundary may be speculative: it is confirmed when the segment before it decodes without error.
/// After any error, [`Splitter::resume`] decodes that segment again, in its original context.
pub(super) trait Splitter: Send + Sized + 'static {
    type Segment: Clone + Send;
    /// The typical memory of one segment's decoder.
    const DECODER_BYTES: usize;
    /// The memory for decoding ahead: per thread, and in total.
    const BUDGET_BYTES_PER_THREAD: usize = 8 << 20;
    const MAX_BUDGET_BYTES: usize = 40 << 20;

    fn new(limits: SegmentLimits) -> Self;

    /// Removes the next segment from `input`. Returns `None` if the remainder, which may be empty,
    /// must be decoded sequentially.
    fn split_segment(&mut self, input: &mut PeekableReader) -> Option<Self::Segment>;

    fn get_compressed_size(segment: &Self::Segment) -> usize;

    /// Returns a decoder whose output, even if it fails, is a prefix of the output of `resume`.
    fn open_segment(segment: &Self::Segment) -> io::Result<BoxedReader>;

    /// Returns a sequential decoder for `segments`, which were split off last, and for `input`.
    fn resume(self, segments: Vec<Self::Segment>, input: PeekableReader)
    -> io::Result<BoxedReader>;
}

/// Limits on the compressed size of a segment.
#[derive(Clone, Copy)]
pub(super) struct SegmentLimits {
    /// Small members are grouped up to this size.
    pub min_bytes: usize,
    /// The limit until the input is known to have several members. Most files have only one, and
    /// every thread may be probing such a file.
    pub max_probe_bytes: usize,
    pub max_bytes: usize,
}

impl Default for SegmentLimits {
    fn default() -> Self {
        Self {
            min_bytes: 64 << 10,
            max_probe_bytes: 512 << 10,
            max_bytes: 8 << 20,
        }
    }
}

impl SegmentLimits {
    pub fn get_max_bytes(&self, has_several_members: bool) -> usize {
        if has_several_members {
            self.max_bytes
        } else {
            self.max_probe_bytes
        }
    }
}

/// Returns a reader of `bytes`.
pub(super) fn open_bytes(bytes: impl AsRef<[u8]> + Send + 'static) -> PeekableReader {
    PeekableReader::new(Box::new(Cursor::new(bytes)))
}

/// Returns a reader of `parts`, followed by `input`.
pub(super) fn prepend_parts(parts: &[Bytes], input: PeekableReader) -> PeekableReader {
    if parts.is_empty() {
        return input;
    }
    PeekableReader::new(Box::new(Cursor::new(parts.concat()).chain(input)))
}

/// Removes the first `length` buffered bytes from `input`, and returns them.
pub(super) fn take_buffered(input: &mut PeekableReader, length: usize) -> Bytes {
    let bytes = Bytes::copy_from_slice(&input.buffered()[..length]);
    input.consume(length);
    bytes
}

/// Discards the first `byte_count` bytes of `decoder`.
pub(super) fn skip_output(mut decoder: BoxedReader, byte_count: u64) -> io::Result<BoxedReader> {
    io::copy(&mut decoder.by_ref().take(byte_count), &mut io::sink())?;
    Ok(decoder)
}
