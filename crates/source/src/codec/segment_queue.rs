//! The segments of one compressed stream, shared by its reader and the threads that decode ahead.
//!
//! The reader decodes the first segment directly into its caller's buffer. Idle threads split off
//! later segments and decode them, one buffer per task, while the memory budget allows. A thread
//! takes the splitter or a decoder out of the state to use it, and then puts it back.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::{mem, thread};

use super::decode_pool::{DecodePool, Reservation, TEXT_BUFFER_BYTES, TaskSource};
use super::splitter::Splitter;
use crate::buffer::{BoxedReader, PeekableReader};
use crate::lock_mutex;

const MAX_SEGMENTS_PER_THREAD: usize = 2;

pub(super) struct SegmentQueue<S: Splitter> {
    pool: DecodePool,
    state: Mutex<State<S>>,
    task_finished: Condvar,
}

type StateGuard<'a, S> = MutexGuard<'a, State<S>>;

struct State<S: Splitter> {
    /// `None` while a thread is splitting, and once the queue is closed.
    source: Option<(S, PeekableReader)>,
    /// False once the splitter has returned `None`.
    can_split: bool,
    slots: VecDeque<Slot<S>>,
    /// The number of slots that have been removed from the front.
    removed_count: usize,
    /// The number of bytes that the reader has received from the first slot.
    delivered_bytes: u64,
    running_task_count: usize,
    is_closed: bool,
}

struct Slot<S: Splitter> {
    segment: S::Segment,
    decoder: DecoderState,
    texts: VecDeque<DecodedText>,
    _reservation: Reservation,
}

enum DecoderState {
    Unopened,
    Idle(BoxedReader, Reservation),
    InUse,
    Finished,
    Failed,
}

struct DecodedText {
    buffer: Vec<u8>,
    unread_range: Range<usize>,
    _reservation: Reservation,
}

enum Task {
    Split,
    Decode { slot_index: usize },
}

/// What [`Splitter::resume`] needs to continue where the queue ended.
pub(super) struct Remainder<S: Splitter> {
    pub splitter: S,
    pub segments: Vec<S::Segment>,
    pub input: PeekableReader,
    /// The length of the text of `segments` that has already been read.
    pub delivered_bytes: u64,
}

impl<S: Splitter> SegmentQueue<S> {
    pub fn new(pool: &DecodePool, splitter: S, segment: S::Segment, input: PeekableReader) -> Self {
        let state = State {
            source: Some((splitter, input)),
            can_split: true,
            slots: [Slot::new(pool, segment)].into(),
            removed_count: 0,
            delivered_bytes: 0,
            running_task_count: 0,
            is_closed: false,
        };
        Self {
            pool: pool.clone(),
            state: Mutex::new(state),
            task_finished: Condvar::new(),
        }
    }

    /// Reads at least one byte into `output`, which must not be empty. Returns `None` after the
    /// last segment, or at one that has failed.
    pub fn read_text(&self, output: &mut [u8]) -> Option<usize> {
        let mut state = lock_mutex(&self.state);
        while !state.is_closed {
            let mut byte_count = 0;
            match state.slots.front_mut() {
                Some(slot) if !slot.texts.is_empty() => {
                    let mut text = slot.texts.pop_front()?;
                    drop(state);
                    byte_count = text.unread_range.len().min(output.len());
                    output[..byte_count]
                        .copy_from_slice(&text.buffer[text.unread_range.start..][..byte_count]);
                    text.unread_range.start += byte_count;
                    state = lock_mutex(&self.state);
                    if text.unread_range.is_empty() {
                        self.pool.return_buffer(text.buffer);
                    } else {
                        state.slots[0].texts.push_front(text);
                    }
                }
                Some(slot) => match slot.decoder {
                    DecoderState::Unopened | DecoderState::Idle(..) => {
                        (state, byte_count) = self.decode_slot(state, 0, output);
                    }
                    DecoderState::InUse => state = self.run_task_or_wait(state),
                    DecoderState::Finished => {
                        state.slots.pop_front();
                        state.removed_count += 1;
                        state.delivered_bytes = 0;
                    }
                    DecoderState::Failed => break,
                },
                None => match (state.source.is_some(), state.can_split) {
                    (true, true) => state = self.split_segment(state),
                    (true, false) => break,
                    (false, _) => state = self.wait_for_task(state),
                },
            }
            if byte_count > 0 {
                state.delivered_bytes += byte_count as u64;
                return Some(byte_count);
            }
        }
        None
    }

    /// Waits for the running tasks, so that no other thread still owns the input. Returns `None`
    /// if the queue was already closed, or a task has panicked.
    pub fn close(&self) -> Option<Remainder<S>> {
        self.pool.remove_source(self);
        let mut state = lock_mutex(&self.state);
        let was_closed = mem::replace(&mut state.is_closed, true);
        while state.running_task_count > 0 {
            state = self.wait_for_task(state);
        }
        let (splitter, input) = state.source.take()?;
        let remainder = Remainder {
            splitter,
            segments: state.slots.drain(..).map(|slot| slot.segment).collect(),
            input,
            delivered_bytes: state.delivered_bytes,
        };
        (!was_closed).then_some(remainder)
    }

    /// Selects the earliest work after the first slot. That slot is exempt from the budget, so the
    /// reader can always make progress.
    fn select_task(&self, state: &State<S>) -> Option<Task> {
        let thread_count = self.pool.thread_count();
        let budget_bytes = (thread_count * S::BUDGET_BYTES_PER_THREAD).min(S::MAX_BUDGET_BYTES);
        let free_bytes = budget_bytes.saturating_sub(self.pool.reserved_bytes());
        if state.is_closed || free_bytes < TEXT_BUFFER_BYTES {
            return None;
        }
        let can_open = free_bytes >= S::DECODER_BYTES;
        for (slot_index, slot) in state.slots.iter().enumerate() {
            match slot.decoder {
                DecoderState::Failed => return None,
                _ if slot_index == 0 => {}
                DecoderState::Unopened if !can_open => return None,
                DecoderState::Unopened | DecoderState::Idle(..) => {
                    return Some(Task::Decode { slot_index });
                }
                DecoderState::InUse | DecoderState::Finished => {}
            }
        }
        let has_capacity = can_open && state.slots.len() < thread_count * MAX_SEGMENTS_PER_THREAD;
        (has_capacity && state.can_split && state.source.is_some()).then_some(Task::Split)
    }

    fn run_task_or_wait<'a>(&'a self, state: StateGuard<'a, S>) -> StateGuard<'a, S> {
        match self.select_task(&state) {
            Some(task) => self.execute_task(state, task),
            None => self.wait_for_task(state),
        }
    }

    fn wait_for_task<'a>(&self, state: StateGuard<'a, S>) -> StateGuard<'a, S> {
        self.task_finished
            .wait(state)
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn execute_task<'a>(&'a self, state: StateGuard<'a, S>, task: Task) -> StateGuard<'a, S> {
        let Task::Decode { slot_index } = task else {
            return self.split_segment(state);
        };
        let segment_index = state.removed_count + slot_index;
        let reservation = self.pool.reserve_bytes(TEXT_BUFFER_BYTES);
        let mut buffer = self.pool.take_buffer();
        let (mut state, byte_count) = self.decode_slot(state, slot_index, &mut buffer);
        if byte_count == 0 {
            self.pool.return_buffer(buffer);
        } else {
            let slot_index = segment_index - state.removed_count;
            state.slots[slot_index].texts.push_back(DecodedText {
                buffer,
                unread_range: 0..byte_count,
                _reservation: reservation,
            });
        }
        state
    }

    fn split_segment<'a>(&'a self, mut state: StateGuard<'a, S>) -> StateGuard<'a, S> {
        let Some((mut splitter, mut input)) = state.source.take() else {
            return state;
        };
        let (mut state, segment) = self.run_unlocked(state, || splitter.split_segment(&mut input));
        state.source = Some((splitter, input));
        state.can_split = segment.is_some();
        (state.slots).extend(segment.map(|segment| Slot::new(&self.pool, segment)));
        state
    }

    /// Fills `output` from the segment in `slot_index`, and returns the number of bytes written.
    fn decode_slot<'a>(
        &'a self,
        mut state: StateGuard<'a, S>,
        slot_index: usize,
        output: &mut [u8],
    ) -> (StateGuard<'a, S>, usize) {
        let segment_index = state.removed_count + slot_index;
        let slot = &mut state.slots[slot_index];
        let segment = slot.segment.clone();
        let (decoder, reservation) = match mem::replace(&mut slot.decoder, DecoderState::InUse) {
            DecoderState::Idle(decoder, reservation) => (Some(decoder), reservation),
            _ => (None, self.pool.reserve_bytes(S::DECODER_BYTES)),
        };
        let mut byte_count = 0;
        let (mut state, result) = self.run_unlocked(state, || -> io::Result<_> {
            let mut decoder = decoder.map_or_else(|| S::open_segment(&segment), Ok)?;
            while byte_count < output.len() {
                match decoder.read(&mut output[byte_count..])? {
                    0 => return Ok(DecoderState::Finished),
                    length => byte_count += length,
                }
            }
            Ok(DecoderState::Idle(decoder, reservation))
        });
        let slot_index = segment_index - state.removed_count;
        state.slots[slot_index].decoder = result.unwrap_or(DecoderState::Failed);
        (state, byte_count)
    }

    fn run_unlocked<'a, T>(
        &'a self,
        mut state: StateGuard<'a, S>,
        operation: impl FnOnce() -> T,
    ) -> (StateGuard<'a, S>, T) {
        state.running_task_count += 1;
        drop(state);
        let _panic_guard = PanicGuard(self);
        let result = operation();
        (self.finish_task(), result)
    }

    fn finish_task(&self) -> StateGuard<'_, S> {
        let mut state = lock_mutex(&self.state);
        state.running_task_count -= 1;
        self.task_finished.notify_all();
        state
    }
}

impl<S: Splitter> TaskSource for SegmentQueue<S> {
    fn has_task(&self) -> bool {
        self.select_task(&lock_mutex(&self.state)).is_some()
    }

    fn run_task(&self) {
        let state = lock_mutex(&self.state);
        if let Some(task) = self.select_task(&state) {
            drop(self.execute_task(state, task));
        }
    }
}

impl<S: Splitter> Slot<S> {
    fn new(pool: &DecodePool, segment: S::Segment) -> Self {
        Self {
            _reservation: pool.reserve_bytes(S::get_compressed_size(&segment)),
            segment,
            decoder: DecoderState::Unopened,
            texts: VecDeque::new(),
        }
    }
}

/// Closes the queue if a task panics. Otherwise the reader would wait for that task indefinitely.
struct PanicGuard<'a, S: Splitter>(&'a SegmentQueue<S>);

impl<S: Splitter> Drop for PanicGuard<'_, S> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.finish_task().is_closed = true;
        }
    }
}
