//! Finds identical lines in streams that are not compared in full, from a sample of bounded size.
//!
//! A line is sampled by its sketch, so every stream that has the line contributes it.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crawltally_model::iter_set_bits;
use crawltally_parse::{BlockSelection, Request};
use crawltally_source::StreamId;

use super::digest::{Digest, RecordProperties};
use super::evidence::{MIN_UNIQUE_SIGNATURES, is_mostly_unique};
use super::sketch::Word;

/// The sample takes 640 KiB.
const MAX_SAMPLE_SIZE: usize = 16_384;
/// These digests are compared only with each other, so they need not adapt to their streams.
const PROPERTIES: RecordProperties = RecordProperties {
    has_user_agent: true,
    partition_bytes: 0,
};

/// Returns a hash that is equal for identical lines.
pub(super) fn hash_record(request: &Request) -> u64 {
    let digest = Digest::new(request, PROPERTIES);
    digest.key ^ u64::from(digest.signature)
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SampledLine {
    sketch: u32,
    digest: Digest,
    stream: StreamId,
}

/// The lines that a log has in common with the log `other`.
pub(crate) struct SharedLines {
    pub other: StreamId,
    pub line_count: u64,
    pub is_estimate: bool,
}

/// Shared by the threads of a pass. Its final content does not depend on their order.
#[derive(Default)]
pub(super) struct LineSample {
    /// A line is sampled if its sketch starts with this many zero bits.
    level: AtomicU32,
    lines: Mutex<Vec<SampledLine>>,
}

impl LineSample {
    /// Appends the sampled lines of `block`, which has `sketches`, to `lines`.
    pub fn select_lines(
        &self,
        stream: StreamId,
        block: &BlockSelection,
        sketches: &[Word],
        lines: &mut Vec<SampledLine>,
    ) {
        let level = self.level.load(Relaxed);
        let (max_sketch, sketches) = (u32::MAX.unbounded_shr(level), sketches.iter());
        let sketches = sketches.copied().map(u32::from_le_bytes);
        // This loop is vectorized, and rules out most blocks.
        if !(sketches.clone()).fold(false, |any, sketch| any | (sketch <= max_sketch)) {
            return;
        }
        for (lane, sketch) in iter_set_bits(block.lanes()).zip(sketches) {
            if sketch <= max_sketch {
                let digest = Digest::new(&block.request(lane), PROPERTIES);
                lines.push(SampledLine {
                    sketch,
                    digest,
                    stream,
                });
            }
        }
    }

    /// Moves `new_lines` into the sample, and halves its rate while it is too large.
    pub fn add_lines(&self, new_lines: &mut Vec<SampledLine>) {
        if new_lines.is_empty() {
            return;
        }
        let mut lines = self.lines.lock().expect("mutex poisoned");
        let is_sampled =
            |line: &SampledLine| line.sketch.leading_zeros() >= self.level.load(Relaxed);
        for line in new_lines.drain(..) {
            while lines.len() == MAX_SAMPLE_SIZE && is_sampled(&line) {
                self.level.fetch_add(1, Relaxed);
                lines.retain(is_sampled);
            }
            lines.extend(is_sampled(&line).then_some(line));
        }
    }

    /// Returns each log that shares lines with an earlier one, unless they are mostly recurring
    /// requests. `get_log` maps a stream to the one under which its text is counted.
    pub fn find_shared_lines(
        self,
        get_log: impl Fn(StreamId) -> StreamId,
    ) -> Vec<(StreamId, SharedLines)> {
        let level = self.level.into_inner();
        let mut lines = self.lines.into_inner().expect("mutex poisoned");
        lines
            .iter_mut()
            .for_each(|line| line.stream = get_log(line.stream));
        lines.sort_unstable();
        lines.dedup();
        let mut signatures_by_pair = BTreeMap::<_, Vec<u32>>::new();
        for copies in lines.chunk_by(|a, b| (a.sketch, a.digest) == (b.sketch, b.digest)) {
            for line in &copies[1..] {
                let signatures = signatures_by_pair.entry((line.stream, copies[0].stream));
                signatures.or_default().push(line.digest.signature);
            }
        }
        let pairs = signatures_by_pair
            .into_iter()
            .filter_map(|((log, other), mut signatures)| {
                let sampled_count = signatures.len() as u64;
                signatures.sort_unstable();
                signatures.dedup();
                let (signature_count, is_estimate) = (signatures.len() as u64, level > 0);
                let shared = SharedLines {
                    other,
                    line_count: sampled_count << level,
                    is_estimate,
                };
                // A recurring request can appear only once in a sample.
                let has_enough = !is_estimate || signature_count >= MIN_UNIQUE_SIGNATURES;
                (has_enough && is_mostly_unique(signature_count, sampled_count))
                    .then_some((log, shared))
            });
        pairs.collect()
    }
}
