//! gzip. Its members are independent, but can be found only by searching for their headers.

use std::cell::Cell;
use std::io;
use std::ops::Range;

use bytes::Bytes;
use memchr::memmem;
use sirocco::Format;
use sirocco::inflate::{self, Decoder};

use super::sequential::{
    Decompressor, Step, create_sequential_decoder, matches_magic, skip_zero_bytes,
};
use super::splitter::{SegmentLimits, Splitter, open_bytes, prepend_parts, take_buffered};
use crate::Error;
use crate::buffer::{BoxedReader, PeekableReader, PooledBuffer};

const HEADER_BYTES: usize = 10;
/// The maximum distance of a DEFLATE match.
const HISTORY_BYTES: usize = 32 << 10;
const WINDOW_BYTES: usize = 256 << 10;

thread_local! {
    /// Saves initialising 30 KiB of tables for each file.
    static CACHED_DECODER: Cell<Option<Box<Decoder>>> = const { Cell::new(None) };
}

#[derive(Default)]
pub(super) struct GzipDecompressor {
    /// `None` before the first member and after the last.
    decoder: Option<Box<Decoder>>,
    /// The decoder's output buffer, which also holds its history.
    window: PooledBuffer,
    /// The part of `window` that has not been returned. It ends at the decoder's position.
    pending: Range<usize>,
    /// The end of the member, or the error, that follows `pending`.
    end_result: Option<Result<(), Error>>,
}

impl Decompressor for GzipDecompressor {
    /// Accepts zero padding, as `gzip` does.
    fn begin_member(&mut self, input: &mut PeekableReader) -> io::Result<bool> {
        skip_zero_bytes(input)?;
        if input.buffered().is_empty() {
            if self.decoder.is_some() {
                CACHED_DECODER.set(self.decoder.take());
            }
            return Ok(false);
        }
        if !matches_magic(input, &[0x1f, 0x8b]) {
            return Err(Error::TrailingData.into());
        }
        self.pending = 0..0;
        Ok(true)
    }

    fn decompress(&mut self, input: &[u8], output: &mut [u8]) -> Step {
        let (mut consumed_bytes, mut produced_bytes) = (0, 0);
        if self.pending.end == 0 {
            // The start of a member needs no history, so a small member bypasses the window.
            let capacity = output.len().min(WINDOW_BYTES);
            consumed_bytes = self.inflate(input, Some(&mut output[..capacity]));
            produced_bytes = self.pending.end;
            self.pending.start = produced_bytes;
            if self.end_result.is_none() {
                let history = produced_bytes.saturating_sub(HISTORY_BYTES)..produced_bytes;
                self.window.grow_to(WINDOW_BYTES);
                self.window[history.clone()].copy_from_slice(&output[history]);
            }
        } else {
            if self.pending.is_empty() {
                consumed_bytes = self.inflate(input, None);
            }
            produced_bytes += self.pending.len().min(output.len());
            output[..produced_bytes]
                .copy_from_slice(&self.window[self.pending.start..][..produced_bytes]);
            self.pending.start += produced_bytes;
        }
        let end_result = self.end_result.take_if(|_| self.pending.is_empty());
        Step {
            consumed_bytes,
            produced_bytes,
            result: end_result.transpose().map(|end| end.is_some()),
        }
    }
}

impl GzipDecompressor {
    /// Decodes into `buffer`, or else into the window, and extends `pending`. Returns the number
    /// of bytes consumed.
    fn inflate(&mut self, input: &[u8], buffer: Option<&mut [u8]>) -> usize {
        let decoder = self.decoder.get_or_insert_with(|| {
            CACHED_DECODER
                .take()
                .unwrap_or_else(|| Box::new(Decoder::new(Format::Gzip)))
        });
        let buffer = buffer.unwrap_or_else(|| &mut self.window[..WINDOW_BYTES]);
        if self.pending.end == WINDOW_BYTES {
            let position = WINDOW_BYTES - decoder.make_room(buffer);
            self.pending = position..position;
        }
        // Between members, the decoder still reports the total of the previous one.
        let previous_total = if self.pending.end == 0 {
            0
        } else {
            decoder.total_out()
        };
        match decoder.decompress(input, buffer, false) {
            Ok(progress) => {
                self.pending.end += progress.output.len();
                self.end_result = progress.done.then_some(Ok(()));
                progress.consumed
            }
            Err(error) => {
                self.pending.end += (decoder.total_out() - previous_total) as usize;
                let reason = match error {
                    inflate::Error::ChecksumMismatch => "gzip checksum mismatch",
                    _ => "invalid gzip data",
                };
                self.end_result = Some(Err(Error::Corrupt(reason.into())));
                0
            }
        }
    }
}

/// Splits before anything that resembles a header. After a false one, the segment is truncated.
pub(super) struct GzipSplitter {
    limits: SegmentLimits,
    has_several_members: bool,
}

impl Splitter for GzipSplitter {
    type Segment = Bytes;
    const DECODER_BYTES: usize = 768 << 10;

    fn new(limits: SegmentLimits) -> Self {
        Self {
            limits,
            has_several_members: false,
        }
    }

    fn split_segment(&mut self, input: &mut PeekableReader) -> Option<Bytes> {
        let mut start_index = self.limits.min_bytes;
        while start_index < self.limits.get_max_bytes(self.has_several_members) {
            let bytes = input.peek_at_least(start_index + HEADER_BYTES);
            if bytes.len() < start_index + HEADER_BYTES {
                break;
            }
            if let Some(index) = find_header(&bytes[start_index..]) {
                self.has_several_members = true;
                return Some(take_buffered(input, start_index + index));
            }
            start_index = bytes.len() + 1 - HEADER_BYTES;
        }
        None
    }

    fn get_compressed_size(segment: &Bytes) -> usize {
        segment.len()
    }

    fn open_segment(segment: &Bytes) -> io::Result<BoxedReader> {
        let input = open_bytes(segment.clone());
        Ok(create_sequential_decoder::<GzipDecompressor>(input))
    }

    fn resume(self, segments: Vec<Bytes>, input: PeekableReader) -> io::Result<BoxedReader> {
        let input = prepend_parts(&segments, input);
        Ok(create_sequential_decoder::<GzipDecompressor>(input))
    }
}

/// Also checks the flags, the extra flags and the operating system, so that random bytes match
/// less than once in 100 GB.
fn find_header(bytes: &[u8]) -> Option<usize> {
    memmem::find_iter(bytes, &[0x1f, 0x8b, 8]).find(|&index| {
        matches!(
            bytes[index + 3..],
            [0..0x20, _, _, _, _, 0 | 2 | 4, 0..=19 | 255, ..]
        )
    })
}
