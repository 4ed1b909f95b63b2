//! Pooled byte buffers, and a buffered reader with unlimited lookahead.

use std::cell::RefCell;
use std::io::{self, BufRead, Read};
use std::mem;
use std::ops::{Deref, DerefMut, Range};

use crate::HEAD_BYTES;

pub(crate) type BoxedReader = Box<dyn Read + Send>;

/// The read size for a decoder's input: small enough to leave most of the CPU cache to its output.
pub(crate) const REFILL_BYTES: usize = 64 << 10;
const MIN_BUFFER_BYTES: usize = HEAD_BYTES + REFILL_BYTES;
const MAX_POOLED_BUFFERS_PER_THREAD: usize = 4;
const MAX_POOLED_BUFFER_BYTES: usize = 2 << 20;
/// On AMD Zen 3, the kernel copies four times slower if the destination's page offset exceeds the
/// source's by 1 to 31 bytes. A large allocation starts at page offset 16.
const ALIGNMENT_BYTES: usize = 64;

thread_local! {
    static BUFFER_POOL: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// An aligned buffer from a thread-local pool. It keeps its previous contents, so that reading a
/// small file needs no allocation and no zeroing.
#[derive(Default)]
pub(crate) struct PooledBuffer(Vec<u8>);

impl PooledBuffer {
    /// Makes the buffer at least `min_length` bytes long, and preserves its contents.
    pub fn grow_to(&mut self, min_length: usize) {
        if self.0.is_empty() && min_length > 0 {
            self.0 = BUFFER_POOL.with_borrow_mut(Vec::pop).unwrap_or_default();
        }
        if self.len() < min_length {
            let capacity = min_length.max(MIN_BUFFER_BYTES).max(self.len() * 3 / 2);
            let mut larger = Self(vec![0; capacity + ALIGNMENT_BYTES]);
            larger[..self.len()].copy_from_slice(self);
            self.0 = mem::take(&mut larger.0);
        }
    }

    fn aligned_start(&self) -> usize {
        (self.0.as_ptr().addr().wrapping_neg() % ALIGNMENT_BYTES).min(self.0.len())
    }
}

impl Drop for PooledBuffer {
    fn drop(&mut self) {
        if (1..=MAX_POOLED_BUFFER_BYTES).contains(&self.0.len()) {
            // The pool may already have been destroyed if the thread is exiting.
            let _ = BUFFER_POOL.try_with(|pool| {
                let mut pool = pool.borrow_mut();
                if pool.len() < MAX_POOLED_BUFFERS_PER_THREAD {
                    pool.push(mem::take(&mut self.0));
                }
            });
        }
    }
}

impl Deref for PooledBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0[self.aligned_start()..]
    }
}

impl DerefMut for PooledBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        let start = self.aligned_start();
        &mut self.0[start..]
    }
}

/// A buffered reader whose unconsumed bytes can be extended, edited and moved to another buffer.
pub(crate) struct PeekableReader {
    inner: BoxedReader,
    buffer: PooledBuffer,
    /// The part of `buffer` that has been read but not consumed.
    filled: Range<usize>,
    /// An error from `peek_until`, which the next read from `inner` returns.
    deferred_error: Option<io::Error>,
}

impl PeekableReader {
    pub fn new(inner: BoxedReader) -> Self {
        Self {
            inner,
            buffer: PooledBuffer::default(),
            filled: 0..0,
            deferred_error: None,
        }
    }

    pub fn buffered(&self) -> &[u8] {
        &self.buffer[self.filled.clone()]
    }

    pub fn buffered_mut(&mut self) -> &mut [u8] {
        &mut self.buffer[self.filled.clone()]
    }

    pub fn truncate_buffered(&mut self, length: usize) {
        self.filled.end = self.filled.start + length;
    }

    /// Appends up to `max_bytes` to the buffered bytes, with a single successful read.
    pub fn read_more(&mut self, max_bytes: usize) -> io::Result<usize> {
        if let Some(error) = self.deferred_error.take() {
            return Err(error);
        }
        if self.filled.is_empty() || self.filled.end + max_bytes > self.buffer.len() {
            if self.filled.start > 0 {
                self.buffer.copy_within(self.filled.clone(), 0);
                self.filled = 0..self.filled.len();
            }
            self.buffer.grow_to(self.filled.end + max_bytes);
        }
        loop {
            match self
                .inner
                .read(&mut self.buffer[self.filled.end..][..max_bytes])
            {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => return result.inspect(|byte_count| self.filled.end += byte_count),
            }
        }
    }

    /// Reads until the buffered bytes satisfy `is_enough` or the input ends, and returns them.
    pub fn peek_until(&mut self, is_enough: impl Fn(&[u8]) -> bool) -> &[u8] {
        while !is_enough(self.buffered()) {
            match self.read_more(HEAD_BYTES) {
                Ok(0) => break,
                Ok(_) => {}
                Err(error) => {
                    self.deferred_error = Some(error);
                    break;
                }
            }
        }
        self.buffered()
    }

    /// Returns the buffered bytes, which are fewer than `min_length` only if the input has ended.
    pub fn peek_at_least(&mut self, min_length: usize) -> &[u8] {
        self.peek_until(|bytes| bytes.len() >= min_length)
    }

    /// Moves the first `length` buffered bytes to `output`, and returns their range in it.
    pub fn move_prefix(&mut self, length: usize, output: &mut PooledBuffer) -> Range<usize> {
        let (prefix, remainder) = self.buffer[self.filled.clone()].split_at(length);
        if prefix.len() < remainder.len() {
            output.grow_to(length);
            output[..length].copy_from_slice(prefix);
            self.filled.start += length;
            return 0..length;
        }
        // The remainder is usually part of one line, so copy that and swap the buffers.
        output.grow_to(remainder.len());
        output[..remainder.len()].copy_from_slice(remainder);
        let start = mem::replace(&mut self.filled, 0..remainder.len()).start;
        mem::swap(&mut self.buffer, output);
        start..start + length
    }
}

impl Read for PeekableReader {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        if self.filled.is_empty() && self.deferred_error.is_none() && output.len() >= REFILL_BYTES {
            return self.inner.read(output);
        }
        let byte_count = self.fill_buf()?.read(output)?;
        self.consume(byte_count);
        Ok(byte_count)
    }
}

impl BufRead for PeekableReader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.filled.is_empty() {
            self.read_more(REFILL_BYTES)?;
        }
        Ok(self.buffered())
    }

    fn consume(&mut self, byte_count: usize) {
        self.filled.start += byte_count;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grow_to_preserves_alignment_and_contents() {
        let mut buffer = PooledBuffer::default();
        assert!(buffer.is_empty());
        buffer.grow_to(3);
        buffer[..3].copy_from_slice(b"abc");
        for length in [
            MIN_BUFFER_BYTES,
            3 * MIN_BUFFER_BYTES + 1,
            20 * MIN_BUFFER_BYTES,
        ] {
            buffer.grow_to(length);
            assert!(buffer.len() >= length && buffer.starts_with(b"abc"));
            assert_eq!(buffer.as_ptr().addr() % ALIGNMENT_BYTES, 0);
        }
    }
}
