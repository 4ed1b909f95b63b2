//! Schedules reading so that every thread is busy, with one large stream or many small ones.
//!
//! A thread stays on its stream while that has work for it. It then opens the next archive member
//! or the next input. When none remains, it joins a stream that another thread has opened. If no
//! stream has a chunk for it, it decompresses ahead of a stream's reader.

mod job;
mod job_runner;
mod options;
mod sequential_queue;
mod work_queue;

use std::sync::Arc;

use job::{ClosedStream, StreamJob};
use job_runner::JobRunner;
pub use options::ReadOptions;
use work_queue::{Task, WorkQueue};

use crate::archive::Archive;
use crate::codec::DecodePool;
use crate::decode::{Content, decode_entry};
use crate::entry::{Entry, StoredBytes};
use crate::opener::InputOpener;
use crate::{Consumer, Input, MAX_LINE_BYTES};

/// Reads `inputs` on every thread of the current rayon pool, and returns each thread's worker.
///
/// The read occupies all of the pool's threads until it ends, so none is free to steal other rayon
/// work. In particular, `consumer` must not call `read_inputs`, which would deadlock.
pub fn read_inputs<C: Consumer>(
    inputs: &[Input],
    options: &ReadOptions,
    consumer: &C,
) -> Vec<C::Worker> {
    let decode_pool = DecodePool::new(rayon::current_num_threads(), options.in_order);
    let (opener, work_queue) = (InputOpener::new(inputs), WorkQueue::new(decode_pool));
    let scheduler = Scheduler {
        runner: JobRunner::new(
            consumer,
            &work_queue,
            opener.progress.clone(),
            options.in_order,
        ),
        opener,
        options: ReadOptions {
            chunk_size: options.chunk_size.clamp(1, MAX_LINE_BYTES),
            ..options.clone()
        },
        consumer,
        work_queue: &work_queue,
    };
    rayon::broadcast(|_| scheduler.run_worker())
}

/// Chooses each thread's next task.
struct Scheduler<'a, C: Consumer> {
    opener: InputOpener<'a>,
    options: ReadOptions,
    consumer: &'a C,
    work_queue: &'a WorkQueue<C>,
    runner: JobRunner<'a, C>,
}

impl<C: Consumer> Scheduler<'_, C> {
    /// One thread's main loop. A thread that starts late, because it was running other rayon work,
    /// takes whatever tasks remain.
    fn run_worker(&self) -> C::Worker {
        let _panic_guard = self.work_queue.register_thread();
        let mut worker = self.consumer.create_worker();
        while !self.work_queue.is_stopped() {
            if let Some(archive) = self.work_queue.take_archive() {
                self.read_next_member(&mut worker, archive);
            } else if let Some(entry) = self.opener.open_next() {
                self.read_entry(&mut worker, entry);
            } else {
                match self.work_queue.wait_for_task() {
                    Some(Task::Stream(job)) => self.runner.run_job(&mut worker, job),
                    Some(Task::Archive(archive)) => self.read_next_member(&mut worker, archive),
                    Some(Task::Decode) => self.work_queue.run_decode_task(),
                    None => break,
                }
            }
            self.runner.report_progress();
        }
        worker
    }

    /// Requeues `archive` before reading its member, so that other threads can take later members.
    fn read_next_member(&self, worker: &mut C::Worker, mut archive: Archive) {
        if let Some(entry) = archive.next() {
            self.work_queue.add_archive(archive);
            self.read_entry(worker, entry);
        }
    }

    fn read_entry(&self, worker: &mut C::Worker, entry: Entry) {
        // Reading ahead would delay the lines of a live pipe.
        let is_live =
            self.options.in_order && matches!(entry.stored_bytes, Ok(StoredBytes::Pipe(_)));
        let decode_pool =
            Some(&self.work_queue.decode_pool).filter(|pool| pool.thread_count() > 1 && !is_live);
        let (metadata, content) = decode_entry(entry, decode_pool);
        let (input_index, is_member) = (metadata.id.input, metadata.archive_depth > 0);
        let job = match content {
            Ok(Content::Text(text)) => {
                StreamJob::open(self.consumer, worker, &self.options, metadata, text)
            }
            Ok(Content::Archive(archive)) if self.options.in_order => {
                self.finish_earlier_streams(worker, input_index);
                self.read_members_in_order(worker, archive);
                if !is_member {
                    self.work_queue.advance_current_input();
                }
                return;
            }
            Ok(Content::Archive(archive)) => return self.work_queue.add_archive(archive),
            Err(error) => Err(ClosedStream {
                stream: None,
                end: metadata.into_stream_end(0, false, Some(error)),
            }),
        };
        // Waiting only here lets inputs be opened, and their heads decoded, in parallel.
        self.finish_earlier_streams(worker, input_index);
        match job {
            Ok(job) => self.runner.run_job(worker, Arc::new(job)),
            Err(ClosedStream { stream, end }) => {
                self.consumer.close_stream(worker, stream, end);
                if self.options.in_order && !is_member {
                    self.work_queue.advance_current_input();
                }
            }
        }
    }

    fn read_members_in_order(&self, worker: &mut C::Worker, mut archive: Archive) {
        while !self.work_queue.is_stopped()
            && let Some(entry) = archive.next()
        {
            let input_index = entry.metadata.id.input;
            self.read_entry(worker, entry);
            self.finish_earlier_streams(worker, input_index);
        }
    }

    /// When reading in order, works on the streams that precede the next stream of `input_index`
    /// until all their chunks have sequence numbers.
    fn finish_earlier_streams(&self, worker: &mut C::Worker, input_index: usize) {
        while self.options.in_order
            && let Some(job) = self.work_queue.wait_for_earlier_job(input_index)
        {
            self.runner.run_job(worker, job);
        }
    }
}
