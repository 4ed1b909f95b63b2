//! Adapts a decompression library to `Read`, for a sequence of concatenated members.
//!
//! All the text that precedes an error is returned before it, whatever the sizes of the reads.

use std::io::{self, BufRead, Read};

use crate::Error;
use crate::buffer::{BoxedReader, PeekableReader, REFILL_BYTES};

/// Limits a decoder's window to 128 MiB, which is enough for `xz -9` and `zstd --long`.
pub(super) const MAX_WINDOW_LOG2: u32 = 27;

/// Decompresses members: gzip members, zstd frames, or bzip2 or xz streams.
pub(super) trait Decompressor: Default + Send + 'static {
    /// Skips any padding in `input`, and prepares for the next member. Returns false if there is none.
    fn begin_member(&mut self, input: &mut PeekableReader) -> io::Result<bool>;

    /// `input` may be empty, but not `output`. A step without progress requests more input.
    fn decompress(&mut self, input: &[u8], output: &mut [u8]) -> Step;
}

/// The result of [`Decompressor::decompress`].
pub(super) struct Step {
    pub consumed_bytes: usize,
    pub produced_bytes: usize,
    /// Whether the member has ended, or the error that follows the produced bytes.
    pub result: Result<bool, Error>,
}

pub(super) fn create_sequential_decoder<D: Decompressor>(input: PeekableReader) -> BoxedReader {
    Box::new(SequentialDecoder {
        input,
        decompressor: D::default(),
        is_between_members: Ok(true),
    })
}

struct SequentialDecoder<D> {
    input: PeekableReader,
    decompressor: D,
    /// The result of the last step.
    is_between_members: Result<bool, Error>,
}

impl<D: Decompressor> Read for SequentialDecoder<D> {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        while !output.is_empty() {
            if self.is_between_members.clone()?
                && !self.decompressor.begin_member(&mut self.input)?
            {
                break;
            }
            let step = self.decompressor.decompress(self.input.buffered(), output);
            self.input.consume(step.consumed_bytes);
            self.is_between_members = step.result;
            if step.produced_bytes > 0 {
                return Ok(step.produced_bytes);
            }
            if step.consumed_bytes == 0
                && self.is_between_members == Ok(false)
                && self.input.read_more(REFILL_BYTES)? == 0
            {
                return Err(Error::Truncated.into());
            }
        }
        Ok(0)
    }
}

/// Consumes the zero bytes at the start of `input`, and returns their number.
pub(super) fn skip_zero_bytes(input: &mut PeekableReader) -> io::Result<u64> {
    let mut total_count = 0;
    while let zero_count @ 1.. = input
        .fill_buf()?
        .iter()
        .take_while(|&&byte| byte == 0)
        .count()
    {
        input.consume(zero_count);
        total_count += zero_count as u64;
    }
    Ok(total_count)
}

/// Whether `input` starts with `magic`, or ends within it, as a truncated member does.
pub(super) fn matches_magic(input: &mut PeekableReader, magic: &[u8]) -> bool {
    let prefix = input.peek_at_least(magic.len());
    prefix.starts_with(magic) || magic.starts_with(prefix)
}
