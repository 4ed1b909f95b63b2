//! Requests that are counted although another log may have them, so that a report can say so.

use std::collections::BTreeMap;
use std::io;

use serde::{Deserialize, Serialize};

use super::digest::{RangeCounter, TimeRange};
use super::evidence::MIN_UNIQUE_SIGNATURES;
use super::logs::{LogIndex, LogSet};

/// Stores persist this as JSON, so the names of the fields and variants must not change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UndecidedOverlap {
    pub cause: UndecidedCause,
    pub request_count: u64,
    pub is_estimate: bool,
    /// The log that may have most of them.
    pub path: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum UndecidedCause {
    /// Both logs have the lines, but too few to be copies rather than repeated requests.
    IdenticalLines,
    /// The store keeps too few digests of the other log to look the requests up.
    ThinnedDigests,
}

impl UndecidedOverlap {
    /// Combines `self` with what is known about the same log. Two causes cannot be combined, so
    /// the one with more requests remains.
    pub fn merge_into(self, target: &mut Option<Self>) {
        let Some(mut other) = target.take() else {
            return *target = Some(self);
        };
        let mut larger = self;
        if other.request_count >= larger.request_count {
            std::mem::swap(&mut larger, &mut other);
        }
        if larger.cause == other.cause {
            larger.request_count += other.request_count;
            larger.is_estimate |= other.is_estimate;
        }
        *target = Some(larger);
    }
}

/// Some requests of `log` may also be in `other`.
pub(super) struct UndecidedPair {
    pub log: LogIndex,
    pub other: LogIndex,
    pub cause: UndecidedCause,
    pub request_count: u64,
}

/// Returns the new logs that lie within the thinned blocks of a stored log, and have too few requests
/// that those blocks could confirm or rule out. They may be small extracts of it.
pub(super) fn find_incomparable_logs(set: &LogSet) -> io::Result<Vec<UndecidedPair>> {
    // A log that continues or extends beyond the stored one is no extract of it.
    let can_be_extract = |log: LogIndex, stored: LogIndex| {
        let (log, stored) = (&set.logs[log], &set.logs[stored]);
        log.earlier_part.is_none() && log.times.union(stored.times) == stored.times
    };
    let (stored_logs, mut new_logs) = (0..set.fixed_count, set.fixed_count..set.logs.len());
    let stored_times = RangeCounter::new(stored_logs.map(|log| set.logs[log].times));
    if new_logs.all(|log| {
        let log = &set.logs[log];
        log.earlier_part.is_some()
            || stored_times.count_intersecting(TimeRange::from_time(log.times.last)) == 0
    }) {
        return Ok(Vec::new());
    }
    // The numbers of requests that can and cannot be looked up, by new log and stored log.
    let mut counts = BTreeMap::<[LogIndex; 2], [u64; 2]>::new();
    set.visit_hours(|hour, blocks| {
        for (&log, block) in blocks.range(set.fixed_count..) {
            for (&stored, stored_block) in blocks.range(..set.fixed_count) {
                if !can_be_extract(log, stored) {
                    continue;
                }
                let [comparable, incomparable] = counts.entry([log, stored]).or_default();
                for &digest in &block.digests {
                    if *comparable >= MIN_UNIQUE_SIGNATURES {
                        break;
                    } else if stored_block.can_look_up(digest) {
                        *comparable += 1;
                    } else if stored_block.times.has_interior_time(digest.time(hour)) {
                        *incomparable += 1;
                    }
                }
            }
        }
    })?;
    counts.retain(|_, [comparable, incomparable]| {
        *comparable < MIN_UNIQUE_SIGNATURES && *incomparable > *comparable
    });
    let mut pairs = Vec::from_iter(
        counts
            .into_iter()
            .map(|([log, other], [_, request_count])| UndecidedPair {
                log,
                other,
                cause: UndecidedCause::ThinnedDigests,
                request_count,
            }),
    );
    pairs.dedup_by_key(|pair| pair.log);
    Ok(pairs)
}
