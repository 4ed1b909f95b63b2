//! Reads the chunks of an open stream, and delivers them to the consumer.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, MutexGuard};

use super::job::{ChunkSource, ClosedStream, StreamJob};
use super::sequential_queue::{
    ChunkQueueState, MAX_QUEUED_CHUNKS, QueuedChunk, SequentialChunkQueue,
};
use super::work_queue::{WorkQueue, spin_until};
use crate::buffer::PooledBuffer;
use crate::chunking::{BlockChunker, ChunkRange, ChunkerStep, StreamChunker, StreamOutcome};
use crate::parquet::Projection;
use crate::progress::Progress;
use crate::{Chunk, Consumer, Error, Framer, lock_mutex};

pub(super) struct JobRunner<'a, C: Consumer> {
    consumer: &'a C,
    work_queue: &'a WorkQueue<C>,
    progress: Progress,
    in_order: bool,
    /// When reading in order, the next value of [`Chunk::sequence`].
    next_sequence: AtomicU64,
}

impl<'a, C: Consumer> JobRunner<'a, C> {
    pub fn new(
        consumer: &'a C,
        work_queue: &'a WorkQueue<C>,
        progress: Progress,
        in_order: bool,
    ) -> Self {
        Self {
            consumer,
            work_queue,
            progress,
            in_order,
            next_sequence: AtomicU64::new(0),
        }
    }

    /// Runs `job` while it has work for this thread. The last thread to return closes the stream.
    pub fn run_job(&self, worker: &mut C::Worker, job: Arc<StreamJob<C>>) {
        match &job.chunk_source {
            ChunkSource::Parallel {
                chunker,
                next_index,
            } => self.read_blocks(worker, &job, chunker, next_index),
            ChunkSource::Sequential(queue) => self.read_sequentially(worker, &job, queue),
            ChunkSource::Columns(projection) => {
                self.work_queue.add_job(&job);
                if let Err(error) = self.read_columns(worker, &job, projection) {
                    *lock_mutex(&job.outcome) = StreamOutcome {
                        is_finished: false,
                        error: Some(error),
                    };
                }
                projection.discard_unclaimed_ranges();
                self.dequeue_exhausted_job(&job);
            }
        }
        if let Some(job) = Arc::into_inner(job) {
            let ClosedStream { stream, end } = job.close();
            self.consumer.close_stream(worker, stream, end);
        }
    }

    pub fn report_progress(&self) {
        if let byte_count @ 1.. = self.progress.take_byte_count() {
            self.consumer.report_progress(byte_count);
        }
    }

    fn read_blocks(
        &self,
        worker: &mut C::Worker,
        job: &Arc<StreamJob<C>>,
        chunker: &BlockChunker,
        next_index: &AtomicU64,
    ) {
        self.work_queue.add_job(job);
        let mut buffer = PooledBuffer::default();
        while let index = next_index.fetch_add(1, Relaxed)
            && index < chunker.block_count()
        {
            if self.work_queue.is_stopped() {
                job.is_cancelled.store(true, Relaxed);
                break;
            }
            if self.consumer.is_abandoned(&job.stream) {
                job.is_cancelled.store(true, Relaxed);
                next_index.fetch_max(chunker.block_count(), Relaxed);
                break;
            }
            let (range, bytes) = chunker
                .read_block(index, &mut buffer)
                .unwrap_or_else(|error| {
                    *lock_mutex(&job.outcome) = StreamOutcome {
                        is_finished: false,
                        error: Some(error),
                    };
                    next_index.fetch_max(chunker.block_count(), Relaxed);
                    (ChunkRange::empty(index), &[])
                });
            self.deliver_chunk(worker, job, range, bytes, 0);
        }
        self.dequeue_exhausted_job(job);
    }

    fn read_columns(
        &self,
        worker: &mut C::Worker,
        job: &StreamJob<C>,
        projection: &Projection,
    ) -> Result<(), Error> {
        let mut text = PooledBuffer::default();
        while let Some(mut reader) = projection.open_next_range()? {
            while let Some(batch) = reader.read_batch()? {
                if self.work_queue.is_stopped() || self.consumer.is_abandoned(&job.stream) {
                    job.is_cancelled.store(true, Relaxed);
                    return Ok(());
                }
                match self.consumer.consume_columns(worker, &job.stream, &batch) {
                    Some(flow) if flow.is_break() => self.work_queue.stop(),
                    Some(_) => self.report_progress(),
                    None => {
                        let mut range = ChunkRange::empty(batch.index);
                        range.buffer_range = 0..reader.format_batch(&mut text)?;
                        self.deliver_chunk(worker, job, range, &text, 0);
                    }
                }
            }
        }
        Ok(())
    }

    /// Alternates between producing and consuming chunks.
    ///
    /// A single thread consumes each chunk at once, while it is still in the CPU cache. If other
    /// threads are available, this one keeps producing, since decoding is the bottleneck. When the
    /// queue is full, it releases the chunker, wakes another thread and consumes a chunk.
    fn read_sequentially(
        &self,
        worker: &mut C::Worker,
        job: &Arc<StreamJob<C>>,
        queue: &SequentialChunkQueue<C::Framer>,
    ) {
        let mut state = queue.lock_state();
        state.thread_count += 1;
        let mut has_timed_out = false;
        loop {
            if self.work_queue.is_stopped() {
                job.is_cancelled.fetch_or(!state.chunks.is_empty(), Relaxed);
                drop(state);
                return self.work_queue.remove_job(job);
            }
            // Waiting threads count too. Otherwise a slow decoder would migrate to another core,
            // and lose its cache, after every chunk.
            let has_other_threads = state.thread_count > 1 || self.work_queue.has_waiting_threads();
            let capacity = if has_other_threads {
                MAX_QUEUED_CHUNKS
            } else {
                1
            };
            if state.chunks.len() < capacity
                && let Some(chunker) = state.chunker.take()
            {
                let buffer = state.free_buffers.pop().unwrap_or_default();
                if queue.unlock_state(state) {
                    self.work_queue.wake_one_thread();
                }
                state = self.produce_chunk(job, queue, chunker, buffer);
            } else if let Some(chunk) = state.chunks.pop_front() {
                if queue.unlock_state(state) {
                    self.work_queue.wake_one_thread();
                }
                self.deliver_chunk(worker, job, chunk.range, &chunk.buffer, chunk.sequence);
                state = queue.lock_state();
                state.free_buffers.push(chunk.buffer);
                has_timed_out = false;
            } else if state.is_exhausted || has_timed_out {
                state.thread_count -= 1;
                return;
            } else {
                drop(state);
                let decode_pool = &self.work_queue.decode_pool;
                has_timed_out = !spin_until(|| queue.has_work() || decode_pool.has_task());
                if !has_timed_out && !queue.has_work() {
                    self.work_queue.run_decode_task();
                }
                state = queue.lock_state();
            }
        }
    }

    /// Reads the next chunk into `buffer` and enqueues it. Returns the locked state of `queue`.
    fn produce_chunk<'q>(
        &self,
        job: &Arc<StreamJob<C>>,
        queue: &'q SequentialChunkQueue<C::Framer>,
        mut chunker: Box<StreamChunker<C::Framer>>,
        mut buffer: PooledBuffer,
    ) -> MutexGuard<'q, ChunkQueueState<C::Framer>> {
        let ChunkerStep { chunk, outcome } = chunker.read_chunk(&mut buffer);
        let is_abandoned = self.consumer.is_abandoned(&job.stream);
        let outcome = outcome.or_else(|| is_abandoned.then(StreamOutcome::default));
        let sequence = if self.in_order && chunk.is_some() {
            self.next_sequence.fetch_add(1, Relaxed)
        } else {
            0
        };
        let chunker = if let Some(outcome) = outcome {
            *lock_mutex(&job.outcome) = outcome;
            // Dropped first, because it may own the tar reader that the next member needs.
            drop(chunker);
            self.dequeue_exhausted_job(job);
            None
        } else {
            self.work_queue.add_job(job);
            Some(chunker)
        };
        let mut state = queue.lock_state();
        state.is_exhausted = chunker.is_none();
        state.chunker = chunker;
        match chunk {
            Some(range) => state.chunks.push_back(QueuedChunk {
                range,
                buffer,
                sequence,
            }),
            None => state.free_buffers.push(buffer),
        }
        state
    }

    fn deliver_chunk(
        &self,
        worker: &mut C::Worker,
        job: &StreamJob<C>,
        range: ChunkRange<<C::Framer as Framer>::Context>,
        bytes: &[u8],
        sequence: u64,
    ) {
        let chunk = Chunk {
            index: range.index,
            text: &bytes[range.buffer_range],
            context: range.context,
            oversized_line_count: range.oversized_line_count,
            first_line: range.first_line,
            sequence,
        };
        if self
            .consumer
            .consume_chunk(worker, &job.stream, chunk)
            .is_break()
        {
            self.work_queue.stop();
        }
        job.delivered_offset.fetch_max(range.end_offset, Relaxed);
        self.report_progress();
    }

    /// Removes `job` from the work queue once it has no more chunks to produce.
    fn dequeue_exhausted_job(&self, job: &Arc<StreamJob<C>>) {
        self.work_queue.remove_job(job);
        if self.in_order && job.metadata.archive_depth == 0 {
            self.work_queue.advance_current_input();
        }
    }
}
