//! Measures what two logs share in the period that both cover, and decides whether they overlap.
//!
//! Shared lines alone prove nothing, because two servers can log identical health checks. The rules
//! therefore count *distinct signatures*: a recurring request is one piece of evidence, however often
//! it recurs. `docs/inputs.md` states the rules for users.

use super::digest::{Digest, DigestBlock, Hour, TimeRange};
use super::logs::ComparedLog;
use super::matching::{MatchKind, match_digests};

/// Two servers' health checks have fewer distinct signatures than this.
const MIN_VARIED_SIGNATURES: u64 = 8;
/// The evidence that an extract or an edited copy needs, if its requests do not recur.
pub(super) const MIN_UNIQUE_SIGNATURES: u64 = 3;
/// A copy has at least this many shared signatures for each one of its own.
const MIN_SHARED_RATIO: u64 = 8;
/// The common period that two logs in one format need for a loose match.
const MIN_LOOSE_PERIOD_SECONDS: u32 = 7;
const MAX_REMEMBERED_SIGNATURES: usize = 128;

/// Whether most of `record_count` different records are requests that do not recur.
pub(super) fn is_mostly_unique(signature_count: u64, record_count: u64) -> bool {
    2 * signature_count > record_count
}

/// Counts distinct signatures. It remembers only the first few, and counts each occurrence of the
/// others.
#[derive(Default)]
struct SignatureCounter {
    remembered: Vec<u32>,
    count: u64,
}

impl SignatureCounter {
    fn add(&mut self, signature: u32) {
        if !self.remembered.contains(&signature) {
            self.count += 1;
            if self.remembered.len() < MAX_REMEMBERED_SIGNATURES {
                self.remembered.push(signature);
            }
        }
    }
}

/// The records of one log that any earlier log has. Each earlier log may have only a few of them, as
/// when successive windows of one log are ingested.
#[derive(Default)]
pub(super) struct RepeatedRecords {
    count: u64,
    signatures: SignatureCounter,
}

impl RepeatedRecords {
    pub fn add(&mut self, digest: Digest) {
        self.count += 1;
        if self.signatures.count < MIN_UNIQUE_SIGNATURES {
            self.signatures.add(digest.signature);
        }
    }
}

/// The signatures of one log's requests, by whether another log has a loose match for them.
#[derive(Default)]
pub(super) struct LooseEvidence {
    matched: SignatureCounter,
    unmatched: SignatureCounter,
    pub matched_request_count: u64,
}

impl LooseEvidence {
    pub fn add(&mut self, digest: Digest, is_matched: bool) {
        self.matched_request_count += u64::from(is_matched);
        match is_matched {
            true => self.matched.add(digest.loose_signature()),
            false => self.unmatched.add(digest.loose_signature()),
        }
    }

    pub fn has_varied_matches(&self) -> bool {
        self.matched.count >= MIN_VARIED_SIGNATURES
    }

    /// Whether nearly all of the log's requests are in the other. Matches by chance do not pass:
    /// a request that is frequent enough to have them also has occurrences without one.
    pub fn is_covered(&self) -> bool {
        self.has_varied_matches() && self.matched.count >= MIN_SHARED_RATIO * self.unmatched.count
    }

    pub fn release_memory(&mut self) {
        (self.matched.remembered, self.unmatched.remembered) = Default::default();
    }
}

/// The records that only one log of a pair has, within their common period.
#[derive(Default)]
struct OwnRecords {
    count: u64,
    /// Excludes the period's first and last second, within which a run can start or end.
    interior_count: u64,
    /// Excludes the signatures of shared records.
    signatures: SignatureCounter,
}

/// Arrays are indexed by side: the earlier log, then the later one.
pub(super) struct PairEvidence {
    /// The period that both logs cover.
    pub period: TimeRange,
    shared_count: u64,
    /// Counts identical records once.
    distinct_shared_count: u64,
    shared_times: TimeRange,
    shared_signatures: SignatureCounter,
    own: [OwnRecords; 2],
    pub loose: [LooseEvidence; 2],
}

/// For each digest of a block, whether the other log has a match.
pub(super) struct MatchFlags {
    pub exact: Vec<bool>,
    pub loose: Vec<bool>,
}

impl MatchFlags {
    pub fn new(digest_count: usize) -> Self {
        Self {
            exact: vec![false; digest_count],
            loose: vec![false; digest_count],
        }
    }
}

impl PairEvidence {
    pub fn new(logs: [&ComparedLog; 2]) -> Self {
        Self {
            period: logs[0].times.intersection(logs[1].times),
            shared_count: 0,
            distinct_shared_count: 0,
            shared_times: TimeRange::EMPTY,
            shared_signatures: SignatureCounter::default(),
            own: Default::default(),
            loose: Default::default(),
        }
    }

    /// Adds the two logs' blocks for `hour`. A block is `None` if its log has no request then.
    pub fn add_hour(&mut self, hour: Hour, blocks: [Option<&DigestBlock>; 2]) -> [MatchFlags; 2] {
        let digests = blocks.map(|block| block.map_or(&[][..], |block| &block.digests));
        let mut flags = digests.map(|digests| MatchFlags::new(digests.len()));
        let [earlier, later] = &mut flags;
        self.shared_count += match_digests(
            MatchKind::Exact,
            (digests[0], &mut earlier.exact),
            (digests[1], &mut later.exact),
        );
        earlier.loose.clone_from(&earlier.exact);
        later.loose.clone_from(&later.exact);
        match_digests(
            MatchKind::Loose,
            (digests[0], &mut earlier.loose),
            (digests[1], &mut later.loose),
        );
        self.add_shared_records(hour, digests[1], &flags[1].exact);

        for side in [0, 1] {
            let (other_block, own) = (blocks[1 - side], &mut self.own[side]);
            for (index, &digest) in digests[side].iter().enumerate() {
                let time = digest.time(hour);
                if !self.period.contains(time) {
                    continue;
                }
                if other_block.is_none_or(DigestBlock::is_complete) {
                    self.loose[side].add(digest, flags[side].loose[index]);
                }
                if !flags[side].exact[index]
                    && other_block.is_none_or(|block| block.can_look_up(digest))
                {
                    own.count += 1;
                    own.interior_count += u64::from(self.period.has_interior_time(time));
                    if !(self.shared_signatures.remembered).contains(&digest.signature) {
                        own.signatures.add(digest.signature);
                    }
                }
            }
        }
        flags
    }

    fn add_shared_records(&mut self, hour: Hour, digests: &[Digest], is_shared: &[bool]) {
        let mut previous_identity = None;
        for (digest, _) in digests.iter().zip(is_shared).filter(|(_, flag)| **flag) {
            if previous_identity.replace(digest.identity()) != Some(digest.identity()) {
                self.distinct_shared_count += 1;
                self.shared_signatures.add(digest.signature);
                let time = TimeRange::from_time(digest.time(hour));
                self.shared_times = self.shared_times.union(time);
            }
        }
    }

    /// Frees what only [`Self::add_hour`] needs.
    pub fn release_memory(&mut self) {
        self.shared_signatures.remembered = Vec::new();
        for (own, loose) in self.own.iter_mut().zip(&mut self.loose) {
            own.signatures.remembered = Vec::new();
            loose.release_memory();
        }
    }

    /// Whether the shared records are copies, rather than identical requests to two servers.
    /// `repeated` is of the later log.
    pub fn has_copied_records(
        &self,
        logs: [&ComparedLog; 2],
        repeated: &RepeatedRecords,
        are_concurrent: bool,
    ) -> bool {
        let shared = self.shared_signatures.count;
        let own_signatures = self.own.each_ref().map(|own| own.signatures.count);
        let is_mostly_shared =
            shared >= MIN_SHARED_RATIO * own_signatures[0].min(own_signatures[1]);
        if shared >= MIN_VARIED_SIGNATURES && is_mostly_shared {
            return true;
        }
        let is_mostly_unique = is_mostly_unique(shared, self.distinct_shared_count);
        // The store reads such a log again, whole, and that scan decides.
        if is_mostly_unique && logs.iter().any(|log| log.has_unread_text) {
            return true;
        }
        if are_concurrent {
            return is_mostly_unique && is_mostly_shared && shared >= MIN_UNIQUE_SIGNATURES;
        }
        let is_contained =
            repeated.count == logs[1].request_count || self.shared_count == logs[0].request_count;
        let is_subset = is_contained
            || (repeated.signatures.count >= MIN_UNIQUE_SIGNATURES && is_mostly_shared);
        (is_mostly_unique && is_subset) || (shared > 0 && self.is_run(logs))
    }

    /// The number of different shared records, unless they are mostly recurring requests.
    pub fn count_unique_shared_records(&self) -> Option<u64> {
        let record_count = self.distinct_shared_count;
        is_mostly_unique(self.shared_signatures.count, record_count).then_some(record_count)
    }

    /// Whether the logs agree throughout their common period.
    fn is_run(&self, logs: [&ComparedLog; 2]) -> bool {
        let [earlier, later] = &self.own;
        let own_count = earlier.count.min(later.count);
        if self.shared_signatures.count > 1 && earlier.interior_count + later.interior_count == 0 {
            return MIN_SHARED_RATIO * self.shared_count >= own_count;
        }
        // One request that is repeated within a second can be on both sides of a rotation, but not of
        // the point at which an ingest stopped reading.
        let TimeRange { first, last } = self.shared_times;
        let is_at_cut = logs.iter().any(|log| {
            (log.earlier_part.is_some() && log.times.first == first)
                || (log.has_unfinished_line && log.times.last == last)
        });
        (first < last || is_at_cut)
            && earlier.signatures.count + later.signatures.count == 0
            && self.shared_count >= MIN_SHARED_RATIO * own_count
    }

    /// Whether loose matches can be evidence. Within a few seconds, the clocks of two busy servers
    /// always agree.
    pub fn can_match_loosely(&self, logs: [&ComparedLog; 2]) -> bool {
        is_other_rendering(logs)
            || self.period.last.saturating_sub(self.period.first) >= MIN_LOOSE_PERIOD_SECONDS
    }

    /// For each side, whether nearly all of its requests in the period have a loose match.
    pub fn find_covered_sides(&self, logs: [&ComparedLog; 2], are_concurrent: bool) -> [bool; 2] {
        // Too few distinct requests prove nothing by themselves. A complete match of their times
        // does, if the logs differ as two records of one server do.
        let is_complete_match = self.loose.iter().all(|loose| {
            loose.unmatched.count == 0 && loose.matched_request_count >= MIN_VARIED_SIGNATURES
        });
        if is_other_rendering(logs)
            && is_complete_match
            && self.shared_count == 0
            && !are_concurrent
        {
            return [true; 2];
        }
        self.loose.each_ref().map(LooseEvidence::is_covered)
    }

    /// Whether records differ between the logs, although they are of the same requests.
    pub fn has_rewritten_records(&self) -> bool {
        self.own.iter().all(|own| own.interior_count > 0)
            && (self.loose.iter()).any(|loose| loose.matched_request_count > self.shared_count)
    }
}

/// Whether the logs differ in their format or in their anonymisation.
fn is_other_rendering(logs: [&ComparedLog; 2]) -> bool {
    let formats = logs[0].format.as_ref().zip(logs[1].format.as_ref());
    formats.is_some_and(|(earlier, later)| earlier != later)
        || logs[0].has_less_detail != logs[1].has_less_detail
}
