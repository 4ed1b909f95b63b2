//! Finds the pairs of logs that hold the same requests.

use std::collections::BTreeMap;
use std::io;

use foldhash::{HashMap, HashSet};

use super::digest::{Digest, Hour, TimeRange};
use super::evidence::{LooseEvidence, MatchFlags, PairEvidence, RepeatedRecords};
use super::logs::{HourlyBlocks, LogIndex, LogSet};
use super::matching::{MAX_CLOCK_SKEW_SECONDS, MatchKind};
use super::undecided::{UndecidedCause, UndecidedPair};

/// Bounds the pairs that one request yields, as when hundreds of servers log a health check.
const MAX_PAIRS_PER_REQUEST: usize = 16;
/// A pair without identical records is examined once it has this many loose matches.
const MIN_LOOSE_MATCHES: u32 = 8;

/// Some requests of `duplicate` are also in `original`. Relations sort in the order of resolution.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Relation {
    pub kind: MatchKind,
    pub duplicate: LogIndex,
    pub original: LogIndex,
    /// Whether `original` replaces `duplicate` throughout its period, even where nothing matches.
    pub replaces_period: bool,
}

/// The earlier log, and the later one.
type Pair = [LogIndex; 2];

/// What all of its pairs together show about a log.
#[derive(Default)]
struct LogEvidence {
    repeated: RepeatedRecords,
    loose: LooseEvidence,
    /// Whether one other log has most of its requests. Its matches in the rest are then by chance.
    has_covering_partner: bool,
}

/// Returns the relations in ascending order. With `allows_loose_overlap`, only exact ones. Also
/// returns the pairs that have identical records, but no relation.
pub(super) fn find_relations(
    set: &LogSet,
    allows_loose_overlap: bool,
) -> io::Result<(Vec<Relation>, Vec<UndecidedPair>)> {
    let get_logs = |pair: Pair| pair.map(|index| &set.logs[index]);
    let mut pairs = BTreeMap::from_iter(
        (find_candidate_pairs(set)?.into_iter())
            .map(|pair| (pair, PairEvidence::new(get_logs(pair)))),
    );
    if pairs.is_empty() {
        return Ok(Default::default());
    }
    let mut logs = Vec::from_iter(set.logs.iter().map(|_| LogEvidence::default()));
    set.visit_hours(|hour, blocks| add_evidence(set, hour, blocks, &mut pairs, &mut logs))?;

    for (pair, evidence) in &pairs {
        for (&log, loose) in pair.iter().zip(&evidence.loose) {
            logs[log].has_covering_partner |=
                loose.is_covered() && 2 * loose.matched_request_count > set.logs[log].request_count;
        }
    }

    let (mut relations, mut copied_logs) = (Vec::new(), HashSet::default());
    let mut undecided_pairs = Vec::new();
    // The pairs with a stored log come first, so `copied_logs` is complete for all the others.
    for (&pair, evidence) in &pairs {
        let ([original, duplicate], previous_count) = (pair, relations.len());
        let are_concurrent = [pair, [duplicate, original]]
            .into_iter()
            .any(|[log, other]| was_written_concurrently(set, log, other, &copied_logs));
        let is_exact =
            evidence.has_copied_records(get_logs(pair), &logs[duplicate].repeated, are_concurrent);
        if let (true, Some(stored_id)) = (is_exact, set.logs[original].stored_id) {
            copied_logs.insert((duplicate, stored_id));
        }
        relations.extend(is_exact.then_some(Relation {
            kind: MatchKind::Exact,
            duplicate,
            original,
            replaces_period: false,
        }));
        if !allows_loose_overlap
            && evidence.can_match_loosely(get_logs(pair))
            && (!is_exact || evidence.has_rewritten_records())
        {
            let is_covered = evidence.find_covered_sides(get_logs(pair), are_concurrent);
            relations.extend(find_loose_relation(
                set, pair, evidence, &logs, is_covered, is_exact,
            ));
        }
        if relations.len() == previous_count
            && let Some(request_count) = evidence.count_unique_shared_records()
        {
            undecided_pairs.push(UndecidedPair {
                log: duplicate,
                other: original,
                cause: UndecidedCause::IdenticalLines,
                request_count,
            });
        }
    }
    relations.sort_unstable();
    Ok((relations, undecided_pairs))
}

/// Whether `log` was resumed, and `other` has other requests from the time of its earlier part. The
/// new lines of an idle server can all be health checks, so only this shows that it is another server.
///
/// `copied_logs` pairs a log with the id of each stored log whose records it has.
fn was_written_concurrently(
    set: &LogSet,
    log: LogIndex,
    other: LogIndex,
    copied_logs: &HashSet<(LogIndex, i64)>,
) -> bool {
    let other_log = &set.logs[other];
    let other_times =
        (other_log.earlier_part).map_or(other_log.times, |(_, times)| times.union(other_log.times));
    set.logs[log]
        .earlier_part
        .is_some_and(|(stored_id, times)| {
            times.first < other_times.last
                && other_times.first < times.last
                && !other_log.is_stored_copy
                && !copied_logs.contains(&(other, stored_id))
        })
}

/// Returns the pairs that have identical records, or several loose matches.
fn find_candidate_pairs(set: &LogSet) -> io::Result<Vec<Pair>> {
    let mut match_counts = HashMap::<Pair, u32>::default();
    let mut merged = Vec::<(Digest, LogIndex)>::new();
    set.visit_hours(|_, blocks| {
        if blocks.len() < 2 {
            return;
        }
        merged.clear();
        for (&log, block) in blocks {
            merged.extend(block.digests.iter().map(|&digest| (digest, log)));
        }
        merged.sort_by_key(|(digest, _)| digest.identity());
        merged.dedup_by_key(|(digest, log)| (digest.identity(), *log));
        for (index, &(digest, log)) in merged.iter().enumerate() {
            let neighbours = merged[..index].iter().rev().take_while(|(other, _)| {
                other.path_hash() == digest.path_hash()
                    && other.second() + MAX_CLOCK_SKEW_SECONDS >= digest.second()
            });
            for &(other, other_log) in neighbours.take(MAX_PAIRS_PER_REQUEST) {
                if other_log != log && digest.has_compatible_agent(other) {
                    let pair = [log.min(other_log), log.max(other_log)];
                    let match_count = match_counts.entry(pair).or_default();
                    *match_count = match other.identity() == digest.identity() {
                        true => MIN_LOOSE_MATCHES,
                        false => MIN_LOOSE_MATCHES.min(*match_count + 1),
                    };
                }
            }
        }
    })?;
    match_counts.retain(|&[earlier, later], &mut match_count| {
        match_count == MIN_LOOSE_MATCHES
            && later >= set.fixed_count
            && !set.logs[later].is_known_disjoint_from(&set.logs[earlier])
    });
    Ok(match_counts.into_keys().collect())
}

fn add_evidence(
    set: &LogSet,
    hour: Hour,
    blocks: &HourlyBlocks,
    pairs: &mut BTreeMap<Pair, PairEvidence>,
    logs: &mut [LogEvidence],
) {
    let hour_range = TimeRange::from_hour(hour);
    let mut flags_by_log = HashMap::<LogIndex, MatchFlags>::default();
    let add_flags = |all: &mut [bool], flags: &[bool]| {
        (all.iter_mut().zip(flags)).for_each(|(any, flag)| *any |= flag);
    };
    for (pair, evidence) in pairs {
        if !evidence.period.intersects(hour_range) {
            continue;
        }
        let flags = evidence.add_hour(hour, pair.map(|log| blocks.get(&log)));
        for (side, flags) in flags.iter().enumerate() {
            let all_flags = (flags_by_log.entry(pair[side]))
                .or_insert_with(|| MatchFlags::new(flags.exact.len()));
            add_flags(&mut all_flags.loose, &flags.loose);
            if side == 1 {
                add_flags(&mut all_flags.exact, &flags.exact);
            }
        }
        if evidence.period.last <= hour_range.last {
            evidence.release_memory();
        }
    }
    for (log, flags) in flags_by_log {
        let evidence = &mut logs[log];
        let digests = blocks
            .get(&log)
            .into_iter()
            .flat_map(|block| &block.digests);
        for (index, &digest) in digests.enumerate() {
            evidence.loose.add(digest, flags.loose[index]);
            if flags.exact[index] {
                evidence.repeated.add(digest);
            }
        }
        if set.logs[log].times.last <= hour_range.last {
            evidence.loose.release_memory();
        }
    }
}

/// Returns a relation if one log's requests are in the other, or are spread over several logs of
/// which the other is one, as an origin's requests are over its CDN's files.
fn find_loose_relation(
    set: &LogSet,
    pair: Pair,
    evidence: &PairEvidence,
    logs: &[LogEvidence],
    is_covered: [bool; 2],
    is_exact: bool,
) -> Option<Relation> {
    let is_spread = |side: usize| {
        let log = &logs[pair[side]];
        log.loose.is_covered()
            && !log.has_covering_partner
            && evidence.loose[side].has_varied_matches()
    };
    let can_drop = |side: usize| pair[side] >= set.fixed_count;
    let has_less_detail = pair.map(|log| set.logs[log].has_less_detail);
    let duplicate_side = match is_covered {
        [true, true] => usize::from(!(can_drop(0) && has_less_detail == [true, false])),
        [true, false] => usize::from(!can_drop(0)),
        [false, true] => 1,
        [false, false] if is_spread(1) => 1,
        [false, false] if is_spread(0) => usize::from(!can_drop(0)),
        [false, false] => return None,
    };
    Some(Relation {
        kind: MatchKind::Loose,
        duplicate: pair[duplicate_side],
        original: pair[1 - duplicate_side],
        replaces_period: is_covered[duplicate_side] && !is_exact,
    })
}
