//! The streams that idle threads can decode ahead, and the memory budget that they share.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};

use crate::lock_mutex;

/// The amount of text that one task decodes.
pub(super) const TEXT_BUFFER_BYTES: usize = 256 << 10;

pub(super) trait TaskSource: Send + Sync {
    fn has_task(&self) -> bool;
    /// Does nothing if another thread has taken the task.
    fn run_task(&self);
}

/// It has no threads of its own: those of the engine call [`Self::run_task`] when they are idle.
#[derive(Clone)]
pub(crate) struct DecodePool(Arc<PoolState>);

struct PoolState {
    thread_count: usize,
    in_order: bool,
    /// With their input indexes, in ascending order.
    sources: Mutex<Vec<(usize, Arc<dyn TaskSource>)>>,
    /// Readable without the lock.
    has_sources: AtomicBool,
    reserved_bytes: AtomicUsize,
    /// Shared, because one thread fills a buffer and another releases it.
    free_buffers: Mutex<Vec<Vec<u8>>>,
}

impl DecodePool {
    /// If `in_order`, only the earliest input is decoded ahead. The text of later inputs would
    /// occupy the budget until it ends.
    pub fn new(thread_count: usize, in_order: bool) -> Self {
        Self(Arc::new(PoolState {
            thread_count,
            in_order,
            sources: Mutex::default(),
            has_sources: AtomicBool::new(false),
            reserved_bytes: AtomicUsize::new(0),
            free_buffers: Mutex::default(),
        }))
    }

    pub fn thread_count(&self) -> usize {
        self.0.thread_count
    }

    pub fn has_task(&self) -> bool {
        self.find_source().is_some()
    }

    /// Splits off one segment, or decodes part of one. Does nothing if there is no task.
    pub fn run_task(&self) {
        if let Some(source) = self.find_source() {
            source.run_task();
        }
    }

    fn find_source(&self) -> Option<Arc<dyn TaskSource>> {
        if !self.0.has_sources.load(Relaxed) {
            return None;
        }
        let sources = lock_mutex(&self.0.sources);
        sources
            .iter()
            .take_while(|(input_index, _)| !self.0.in_order || *input_index == sources[0].0)
            .find(|(_, source)| source.has_task())
            .map(|(_, source)| source.clone())
    }

    pub(super) fn add_source(&self, input_index: usize, source: Arc<dyn TaskSource>) {
        let mut sources = lock_mutex(&self.0.sources);
        let position = sources.partition_point(|(index, _)| *index <= input_index);
        sources.insert(position, (input_index, source));
        self.0.has_sources.store(true, Relaxed);
    }

    pub(super) fn remove_source(&self, source: &dyn TaskSource) {
        let mut sources = lock_mutex(&self.0.sources);
        sources.retain(|(_, other)| !std::ptr::addr_eq(source, Arc::as_ptr(other)));
        self.0.has_sources.store(!sources.is_empty(), Relaxed);
        if sources.is_empty() {
            lock_mutex(&self.0.free_buffers).clear();
        }
    }

    pub(super) fn reserved_bytes(&self) -> usize {
        self.0.reserved_bytes.load(Relaxed)
    }

    pub(super) fn reserve_bytes(&self, byte_count: usize) -> Reservation {
        self.0.reserved_bytes.fetch_add(byte_count, Relaxed);
        Reservation {
            pool: self.clone(),
            byte_count,
        }
    }

    /// Returns a buffer of [`TEXT_BUFFER_BYTES`].
    pub(super) fn take_buffer(&self) -> Vec<u8> {
        let free_buffer = lock_mutex(&self.0.free_buffers).pop();
        free_buffer.unwrap_or_else(|| vec![0; TEXT_BUFFER_BYTES])
    }

    pub(super) fn return_buffer(&self, buffer: Vec<u8>) {
        lock_mutex(&self.0.free_buffers).push(buffer);
    }
}

/// Counts toward [`DecodePool::reserved_bytes`] until it is dropped.
pub(super) struct Reservation {
    pool: DecodePool,
    byte_count: usize,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        (self.pool.0.reserved_bytes).fetch_sub(self.byte_count, Relaxed);
    }
}
