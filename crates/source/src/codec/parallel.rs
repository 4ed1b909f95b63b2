//! A decoder that reads segments while the input can be split, and then continues sequentially.
//!
//! The sequential decoder takes over at the first segment that fails, so it decides every error.

use std::io::{self, Read};
use std::sync::Arc;

use super::decode_pool::DecodePool;
use super::segment_queue::SegmentQueue;
use super::splitter::{SegmentLimits, Splitter, skip_output};
use crate::Error;
use crate::buffer::{BoxedReader, PeekableReader};

pub(super) fn create_parallel_decoder<S: Splitter>(
    mut input: PeekableReader,
    pool: &DecodePool,
    input_index: usize,
    limits: SegmentLimits,
) -> io::Result<BoxedReader> {
    let mut splitter = S::new(limits);
    let Some(segment) = splitter.split_segment(&mut input) else {
        return splitter.resume(Vec::new(), input);
    };
    let queue = Arc::new(SegmentQueue::new(pool, splitter, segment, input));
    pool.add_source(input_index, queue.clone());
    Ok(Box::new(ParallelDecoder {
        queue,
        sequential_decoder: None,
    }))
}

struct ParallelDecoder<S: Splitter> {
    queue: Arc<SegmentQueue<S>>,
    /// `Some` once `queue` is closed.
    sequential_decoder: Option<Result<BoxedReader, Error>>,
}

impl<S: Splitter> Read for ParallelDecoder<S> {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        if output.is_empty() {
            return Ok(0);
        }
        if let Some(byte_count) = self.queue.read_text(output) {
            return Ok(byte_count);
        }
        match self
            .sequential_decoder
            .get_or_insert_with(|| resume_sequentially(&self.queue))
        {
            Ok(decoder) => decoder.read(output),
            Err(error) => Err(error.clone().into()),
        }
    }
}

impl<S: Splitter> Drop for ParallelDecoder<S> {
    fn drop(&mut self) {
        self.queue.close();
    }
}

fn resume_sequentially<S: Splitter>(queue: &SegmentQueue<S>) -> Result<BoxedReader, Error> {
    let remainder = queue
        .close()
        .ok_or_else(|| Error::Io("a decoder thread panicked".into()))?;
    let decoder = (remainder.splitter).resume(remainder.segments, remainder.input)?;
    Ok(skip_output(decoder, remainder.delivered_bytes)?)
}
