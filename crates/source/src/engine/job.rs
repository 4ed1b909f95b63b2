//! The state of one open stream, shared by the threads that read it.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::options::ReadOptions;
use super::sequential_queue::SequentialChunkQueue;
use crate::blob::Blob;
use crate::buffer::PeekableReader;
use crate::chunking::{BlockChunker, StreamChunker, StreamOutcome, TextWindow};
use crate::decode::TextStream;
use crate::entry::EntryMetadata;
use crate::parquet::Projection;
use crate::pipe::TimeoutReader;
use crate::{
    Consumer, Framer, Framing, HEAD_BYTES, Span, StreamEnd, StreamHead, StreamPlan, lock_mutex,
};

/// A plain file with fewer blocks is read sequentially, which avoids reading its head twice.
const MIN_PARALLEL_BLOCKS: u64 = 4;

pub(super) struct StreamJob<C: Consumer> {
    pub metadata: EntryMetadata,
    /// The consumer's per-stream state.
    pub stream: C::Stream,
    pub chunk_source: ChunkSource<C::Framer>,
    pub outcome: Mutex<StreamOutcome>,
    /// The offset after the last delivered record.
    pub delivered_offset: AtomicU64,
    /// Whether the job has ever been added to the work queue.
    pub was_queued: AtomicBool,
    /// Whether the read was stopped while the job had undelivered chunks.
    pub is_cancelled: AtomicBool,
}

pub(super) enum ChunkSource<F: Framer> {
    /// Each thread claims blocks of a plain file, and reads them independently.
    Parallel {
        chunker: BlockChunker,
        next_index: AtomicU64,
    },
    /// One thread at a time decodes the next chunk.
    Sequential(SequentialChunkQueue<F>),
    /// Each thread claims ranges of a Parquet file's rows, and decodes their selected columns.
    Columns(Projection),
}

/// The arguments for [`Consumer::close_stream`].
pub(super) struct ClosedStream<S> {
    pub stream: Option<S>,
    pub end: StreamEnd,
}

impl<C: Consumer> StreamJob<C> {
    /// Passes the head of `text` to `consumer`, and creates a job for the plan that it returns.
    /// Returns `Err` if there is nothing to deliver.
    pub fn open(
        consumer: &C,
        worker: &mut C::Worker,
        options: &ReadOptions,
        metadata: EntryMetadata,
        text: TextStream,
    ) -> Result<Self, ClosedStream<C::Stream>> {
        let window = TextWindow::read_head(if text.is_pipe && options.in_order {
            PeekableReader::new(Box::new(TimeoutReader::new(text.reader)))
        } else {
            text.reader
        });
        let has_ended = window.end_result().is_some();
        let head = StreamHead {
            id: metadata.id,
            name: &metadata.name,
            is_explicit: metadata.is_explicit,
            is_immutable: text.is_immutable,
            text: &window.text()[..window.text().len().min(HEAD_BYTES)],
            offset: window.text_offset(),
            partition_bytes: (text.parquet_table.as_ref())
                .map_or(0, |table| table.measure_partition_bytes()),
            is_complete: window.end_result() == Some(&Ok(())) && window.text().len() <= HEAD_BYTES,
        };
        let is_empty = head.text.is_empty();
        let plan = if is_empty {
            None
        } else {
            consumer.open_stream(worker, &head)
        };
        let Some(StreamPlan {
            mut stream,
            framing,
            span,
        }) = plan
        else {
            let error = window.end_result().cloned().and_then(Result::err);
            let end = metadata.into_stream_end(0, is_empty && error.is_none(), error);
            return Err(ClosedStream { stream: None, end });
        };

        let is_divisible = matches!(framing, Framing::Lines) && !options.in_order && !has_ended;
        let parallel_file = text
            .plain_file
            .filter(|_| is_divisible)
            .and_then(|file| Some((file.size().ok()?, file)))
            .filter(|(file_size, _)| *file_size >= MIN_PARALLEL_BLOCKS * options.chunk_size as u64);
        let mut outcome = StreamOutcome::default();
        let chunk_source = if let Some((file_size, file)) = parallel_file {
            let span = Span {
                start: span.start.max(head.offset),
                ..span
            };
            match BlockChunker::new(file, file_size, span, options.chunk_size, options.mmap) {
                Ok(chunker) => {
                    outcome.is_finished = chunker.reaches_eof;
                    ChunkSource::Parallel {
                        chunker,
                        next_index: AtomicU64::new(0),
                    }
                }
                Err(error) => {
                    let end = metadata.into_stream_end(span.start, false, Some(error));
                    return Err(ClosedStream {
                        stream: Some(stream),
                        end,
                    });
                }
            }
        } else if let Some(table) = text.parquet_table
            && is_divisible
            && span == Span::default()
            && let Some(indexes) = consumer.select_columns(&mut stream, &table.column_names)
        {
            outcome.is_finished = true;
            ChunkSource::Columns(Projection::new(
                table,
                indexes,
                rayon::current_num_threads(),
            ))
        } else {
            let chunker =
                StreamChunker::new(window, framing, span, options.chunk_size, options.in_order);
            ChunkSource::Sequential(SequentialChunkQueue::new(chunker))
        };
        Ok(Self {
            metadata,
            stream,
            chunk_source,
            outcome: Mutex::new(outcome),
            delivered_offset: AtomicU64::new(span.start),
            was_queued: AtomicBool::new(false),
            is_cancelled: AtomicBool::new(false),
        })
    }

    /// Whether another thread could start work on the job now.
    pub fn has_unclaimed_work(&self) -> bool {
        match &self.chunk_source {
            ChunkSource::Parallel {
                chunker,
                next_index,
            } => next_index.load(Relaxed) < chunker.block_count(),
            ChunkSource::Sequential(queue) => queue.has_work(),
            ChunkSource::Columns(projection) => projection.has_unclaimed_range(),
        }
    }

    /// Releases the stream's file and buffers.
    pub fn close(self) -> ClosedStream<C::Stream> {
        drop(self.chunk_source);
        let StreamOutcome { is_finished, error } = std::mem::take(&mut *lock_mutex(&self.outcome));
        let is_finished = is_finished && !self.is_cancelled.into_inner();
        ClosedStream {
            stream: Some(self.stream),
            end: self.metadata.into_stream_end(
                self.delivered_offset.into_inner(),
                is_finished,
                error,
            ),
        }
    }
}
