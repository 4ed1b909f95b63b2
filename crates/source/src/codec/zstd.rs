//! zstd. Its frames are independent, and their block headers give their lengths.

use std::io::{self, BufRead};

use bytes::Bytes;
use zstd::stream::raw::{DParameter, Decoder, Operation};
use zstd::zstd_safe::find_frame_compressed_size;

use super::sequential::{Decompressor, MAX_WINDOW_LOG2, Step, create_sequential_decoder};
use super::splitter::{SegmentLimits, Splitter, open_bytes, prepend_parts, take_buffered};
use crate::buffer::{BoxedReader, PeekableReader};

/// Holds `None` before the first frame.
#[derive(Default)]
pub(super) struct ZstdDecompressor(Option<Decoder<'static>>);

impl Decompressor for ZstdDecompressor {
    fn begin_member(&mut self, input: &mut PeekableReader) -> io::Result<bool> {
        Ok(!input.fill_buf()?.is_empty())
    }

    fn decompress(&mut self, input: &[u8], output: &mut [u8]) -> Step {
        self.flush_or_decode(input, output)
            .unwrap_or_else(|error| Step {
                consumed_bytes: 0,
                produced_bytes: 0,
                result: Err(error.into()),
            })
    }
}

impl ZstdDecompressor {
    /// A call that fails does not report its output, so no call both decodes and flushes.
    fn flush_or_decode(&mut self, input: &[u8], output: &mut [u8]) -> io::Result<Step> {
        let decoder = match &mut self.0 {
            Some(decoder) => decoder,
            None => {
                let mut decoder = Decoder::new()?;
                decoder.set_parameter(DParameter::WindowLogMax(MAX_WINDOW_LOG2))?;
                self.0.insert(decoder)
            }
        };
        let mut status = decoder.run_on_buffers(&[], output)?;
        if status.bytes_written == 0 && status.remaining > 0 {
            status = decoder.run_on_buffers(input, &mut [])?;
        }
        Ok(Step {
            consumed_bytes: status.bytes_read,
            produced_bytes: status.bytes_written,
            result: Ok(status.remaining == 0),
        })
    }
}

pub(super) struct ZstdSplitter {
    limits: SegmentLimits,
    /// Also set by a skippable frame, such as the one with which the output of pzstd begins.
    has_several_frames: bool,
}

impl Splitter for ZstdSplitter {
    type Segment = Bytes;
    const DECODER_BYTES: usize = 3 << 20;

    fn new(limits: SegmentLimits) -> Self {
        Self {
            limits,
            has_several_frames: false,
        }
    }

    fn split_segment(&mut self, input: &mut PeekableReader) -> Option<Bytes> {
        let mut length = 0;
        while length < self.limits.min_bytes {
            let buffered_length = input.buffered().len();
            if let Ok(frame_length) = find_frame_compressed_size(&input.buffered()[length..]) {
                length += frame_length;
                self.has_several_frames = true;
            } else if buffered_length >= self.limits.get_max_bytes(self.has_several_frames)
                || input.peek_at_least(buffered_length + 1).len() == buffered_length
            {
                return None;
            }
        }
        Some(take_buffered(input, length))
    }

    fn get_compressed_size(segment: &Bytes) -> usize {
        segment.len()
    }

    fn open_segment(segment: &Bytes) -> io::Result<BoxedReader> {
        let input = open_bytes(segment.clone());
        Ok(create_sequential_decoder::<ZstdDecompressor>(input))
    }

    fn resume(self, segments: Vec<Bytes>, input: PeekableReader) -> io::Result<BoxedReader> {
        let input = prepend_parts(&segments, input);
        Ok(create_sequential_decoder::<ZstdDecompressor>(input))
    }
}
