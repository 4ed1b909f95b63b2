//! The shared queue of streams and archives from which idle threads take work.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::thread;
use std::time::{Duration, Instant};

use super::job::StreamJob;
use crate::archive::Archive;
use crate::codec::DecodePool;
use crate::{Consumer, lock_mutex};

/// How long a thread spins before it sleeps. Waking a thread takes about as long as decompressing
/// one chunk of gzip.
const SPIN_TIMEOUT: Duration = Duration::from_micros(300);

/// Returns whether `condition` became true within [`SPIN_TIMEOUT`].
pub(super) fn spin_until(condition: impl Fn() -> bool) -> bool {
    let mut start_time = None;
    while !condition() {
        if start_time.get_or_insert_with(Instant::now).elapsed() > SPIN_TIMEOUT {
            return false;
        }
        // The process that writes to an input pipe may need this core.
        thread::yield_now();
    }
    true
}

pub(super) enum Task<C: Consumer> {
    Stream(Arc<StreamJob<C>>),
    Archive(Archive),
    /// A task of the [`DecodePool`].
    Decode,
}

pub(super) struct WorkQueue<C: Consumer> {
    state: Mutex<State<C>>,
    state_changed: Condvar,
    pub decode_pool: DecodePool,
    // The atomics are outside `state`, so that busy threads can check them without the lock.
    waiting_thread_count: AtomicUsize,
    has_archives: AtomicBool,
    is_stopped: AtomicBool,
    /// When reading in order, the index of the input whose chunks get the next sequence numbers.
    current_input: AtomicUsize,
}

struct State<C: Consumer> {
    jobs: Vec<Arc<StreamJob<C>>>,
    archives: Vec<Archive>,
    /// The number of threads that are running a task, and so may add more work.
    busy_thread_count: usize,
}

impl<C: Consumer> State<C> {
    /// Of the jobs that have unclaimed work, returns the one with the fewest threads.
    fn select_job(&self) -> Option<Arc<StreamJob<C>>> {
        let ready_jobs = self.jobs.iter().filter(|job| job.has_unclaimed_work());
        ready_jobs.min_by_key(|job| Arc::strong_count(job)).cloned()
    }

    /// Takes the newest ready archive, so that a nested archive is finished before more are opened.
    fn take_archive(&mut self) -> Option<Archive> {
        let index = self.archives.iter().rposition(Archive::is_ready)?;
        Some(self.archives.remove(index))
    }
}

/// Stops the read if its thread panics. Otherwise the other threads would wait indefinitely.
pub(super) struct PanicGuard<'a, C: Consumer>(&'a WorkQueue<C>);

impl<C: Consumer> Drop for PanicGuard<'_, C> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.stop();
        }
    }
}

impl<C: Consumer> WorkQueue<C> {
    pub fn new(decode_pool: DecodePool) -> Self {
        Self {
            decode_pool,
            state: Mutex::new(State {
                jobs: Vec::new(),
                archives: Vec::new(),
                busy_thread_count: 0,
            }),
            state_changed: Condvar::new(),
            waiting_thread_count: AtomicUsize::new(0),
            has_archives: AtomicBool::new(false),
            is_stopped: AtomicBool::new(false),
            current_input: AtomicUsize::new(0),
        }
    }

    /// Counts the calling thread as busy.
    pub fn register_thread(&self) -> PanicGuard<'_, C> {
        lock_mutex(&self.state).busy_thread_count += 1;
        PanicGuard(self)
    }

    pub fn stop(&self) {
        self.is_stopped.store(true, SeqCst);
        self.update_and_notify(|_| {});
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped.load(Relaxed)
    }

    /// Makes `job` available to other threads. Only the first call for a job has an effect.
    pub fn add_job(&self, job: &Arc<StreamJob<C>>) {
        if !job.was_queued.swap(true, Relaxed) {
            self.update_and_notify(|state| state.jobs.push(job.clone()));
        }
    }

    pub fn remove_job(&self, job: &Arc<StreamJob<C>>) {
        if job.was_queued.load(Relaxed) {
            self.update_and_notify(|state| state.jobs.retain(|other| !Arc::ptr_eq(job, other)));
        }
    }

    pub fn advance_current_input(&self) {
        self.current_input.fetch_add(1, SeqCst);
        self.update_and_notify(|_| {});
    }

    pub fn add_archive(&self, archive: Archive) {
        let mut state = lock_mutex(&self.state);
        state.archives.push(archive);
        self.has_archives.store(true, Relaxed);
        drop(state);
        self.wake_one_thread();
    }

    pub fn take_archive(&self) -> Option<Archive> {
        if !self.has_archives.load(Relaxed) {
            return None;
        }
        let mut state = lock_mutex(&self.state);
        let archive = state.take_archive();
        self.has_archives.store(!state.archives.is_empty(), Relaxed);
        archive
    }

    pub fn has_waiting_threads(&self) -> bool {
        self.waiting_thread_count.load(SeqCst) > 0
    }

    /// Wakes a waiting thread, if there is one, for work that is already in the queue.
    pub fn wake_one_thread(&self) {
        if self.has_waiting_threads() {
            // Taking the lock prevents a lost wakeup between a thread's check and its wait.
            drop(lock_mutex(&self.state));
            self.state_changed.notify_one();
        }
    }

    /// The pool wakes no threads itself, so each task wakes one to look for the next.
    pub fn run_decode_task(&self) {
        self.wake_one_thread();
        self.decode_pool.run_task();
    }

    /// Blocks until a task is available. Returns `None` once all threads are idle.
    pub fn wait_for_task(&self) -> Option<Task<C>> {
        let mut state = lock_mutex(&self.state);
        state.busy_thread_count -= 1;
        self.wait_until_ready(state, |state| {
            let task = state
                .take_archive()
                .map(Task::Archive)
                .or_else(|| state.select_job().map(Task::Stream))
                .or_else(|| self.decode_pool.has_task().then_some(Task::Decode));
            if task.is_some() {
                state.busy_thread_count += 1;
                Poll::Ready(task)
            } else if state.busy_thread_count == 0 {
                self.state_changed.notify_all();
                Poll::Ready(None)
            } else {
                Poll::Pending
            }
        })
    }

    /// Blocks until an earlier stream has unclaimed work, and returns its job. Returns `None` once
    /// every stream before the next stream of `input_index` has produced all its chunks.
    pub fn wait_for_earlier_job(&self, input_index: usize) -> Option<Arc<StreamJob<C>>> {
        let is_current = || self.current_input.load(SeqCst) == input_index;
        spin_until(is_current);
        self.wait_until_ready(lock_mutex(&self.state), |state| {
            if is_current() && state.jobs.is_empty() {
                Poll::Ready(None)
            } else if let Some(job) = state.select_job() {
                Poll::Ready(Some(job))
            } else {
                Poll::Pending
            }
        })
    }

    /// Calls `poll` after each notification until it is ready. Returns `None` if the read stops.
    fn wait_until_ready<T>(
        &self,
        mut state: MutexGuard<State<C>>,
        poll: impl Fn(&mut State<C>) -> Poll<Option<T>>,
    ) -> Option<T> {
        self.waiting_thread_count.fetch_add(1, SeqCst);
        let result = loop {
            if self.is_stopped() {
                break None;
            }
            if let Poll::Ready(result) = poll(&mut state) {
                break result;
            }
            state = self
                .state_changed
                .wait(state)
                .unwrap_or_else(PoisonError::into_inner);
        };
        self.waiting_thread_count.fetch_sub(1, SeqCst);
        result
    }

    fn update_and_notify(&self, update: impl FnOnce(&mut State<C>)) {
        update(&mut lock_mutex(&self.state));
        if self.has_waiting_threads() {
            self.state_changed.notify_all();
        }
    }
}
