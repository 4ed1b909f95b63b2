//! Compares the logs of a scan with each other and with a store's, and plans what each leaves out.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use crawltally_source::StreamId;
use foldhash::HashMap;

use super::digest::TimeRange;
use super::exclusions::Exclusions;
use super::index::DigestIndex;
use super::logs::{ComparedLog, HourlyBlocks, LogIndex, LogSet};
use super::recorder::RecordedDigests;
use super::relations::find_relations;
use super::resolution::resolve_relations;
use super::undecided::{UndecidedOverlap, find_incomparable_logs};
use crate::dedup::RemainingInput;
use crate::summary::Overlap;

/// What the scan knows about a stream besides its requests.
pub(crate) struct ScannedLog<'a> {
    pub path: &'a str,
    pub format: Option<&'a str>,
    pub continued_log_id: Option<i64>,
    pub remaining: RemainingInput,
}

pub(crate) struct PlannedOverlap {
    pub exclusions: Exclusions,
    pub overlap: Overlap,
    /// The path of a log that has the same requests in other records.
    pub inseparable_path: Option<String>,
}

#[derive(Default)]
pub(crate) struct OverlapPlan {
    /// The streams that have requests to leave out.
    pub planned: BTreeMap<StreamId, PlannedOverlap>,
    /// A stream can occur once for each other log.
    pub undecided: Vec<(StreamId, UndecidedOverlap)>,
}

/// The stored logs in `index` take precedence, and then the streams with the most requests.
pub(crate) fn plan_exclusions<'a>(
    digests: &RecordedDigests,
    index: Option<&dyn DigestIndex>,
    describe_stream: impl Fn(StreamId) -> ScannedLog<'a>,
    allows_loose_overlap: bool,
) -> io::Result<OverlapPlan> {
    let mut streams = Vec::from_iter(digests.sum_by_stream());
    streams.sort_unstable_by_key(|(id, totals)| (Reverse(totals.request_count), *id));
    let stream_times = streams.iter().map(|(_, totals)| totals.times);
    let Some(times) = stream_times.reduce(TimeRange::union) else {
        return Ok(OverlapPlan::default());
    };
    let hour_range = times.first_hour()..=times.last_hour();
    let (stored_logs, mut hours) = match index {
        Some(index) => (
            index.list_logs(hour_range.clone())?,
            index.list_hours(hour_range)?,
        ),
        None => (Vec::new(), Vec::new()),
    };
    hours.extend(digests.list_hours().map(|(hour, _)| hour));

    let stored_count = stored_logs.len();
    let mut logs = Vec::from_iter(
        stored_logs
            .iter()
            .map(|log| ComparedLog::from_stored(log, 0)),
    );
    for &(id, totals) in &streams {
        let stream = describe_stream(id);
        let mut earlier_part = None;
        if let Some((index, log_id)) = index.zip(stream.continued_log_id) {
            let times = index.find_log(log_id)?.map(|log| log.times);
            earlier_part = Some((log_id, times.unwrap_or(TimeRange::EMPTY)));
        }
        logs.push(ComparedLog {
            times: totals.times,
            request_count: totals.request_count,
            format: stream.format.map(str::to_owned),
            store_index: None,
            earlier_part,
            stored_id: None,
            is_stored_copy: false,
            has_unread_text: stream.remaining == RemainingInput::Unread,
            has_unfinished_line: stream.remaining == RemainingInput::UnfinishedLine,
            has_less_detail: 2 * totals.less_detailed_count > totals.request_count,
        });
    }
    let stored_indexes: HashMap<i64, LogIndex> =
        stored_logs.iter().map(|log| log.id).zip(0..).collect();
    let stream_indexes: HashMap<StreamId, LogIndex> =
        (streams.iter().map(|&(id, _)| id).zip(stored_count..)).collect();
    let load_blocks = |hour| {
        let stored = index.map(|index| index.load_blocks(hour)).transpose()?;
        let stored = (stored.into_iter().flatten())
            .filter_map(|(id, block)| Some((*stored_indexes.get(&id)?, block)));
        let scanned = (digests.load_blocks(hour, false)?.into_iter())
            .map(|(stream, block)| (stream_indexes[&stream], block));
        Ok(HourlyBlocks::from_iter(stored.chain(scanned)))
    };
    let set = LogSet::new(logs, stored_count, hours, &load_blocks);

    let (relations, mut undecided_pairs) = find_relations(&set, allows_loose_overlap)?;
    undecided_pairs.extend(find_incomparable_logs(&set)?);
    let mut exclusions = HashMap::<LogIndex, Exclusions>::default();
    let totals = resolve_relations(&set, &relations, |log, blocks, is_excluded| {
        (exclusions.entry(log).or_default()).add_block(&blocks[&log], is_excluded);
    })?;
    let get_path = |log: LogIndex| match stored_logs.get(log) {
        Some(stored_log) => stored_log.path.clone(),
        None => describe_stream(streams[log - stored_count].0)
            .path
            .to_owned(),
    };
    // The lines that a copy shares with a third log are left out with the rest of the copy.
    let is_copy = |log| {
        totals
            .get(&log)
            .is_some_and(|totals| !totals.count_by_original.is_empty())
    };
    undecided_pairs.retain(|pair| !is_copy(pair.log) && !is_copy(pair.other));
    let undecided = Vec::from_iter(undecided_pairs.into_iter().map(|pair| {
        let overlap = UndecidedOverlap {
            cause: pair.cause,
            request_count: pair.request_count,
            is_estimate: false,
            path: get_path(pair.other),
        };
        (streams[pair.log - stored_count].0, overlap)
    }));
    let plans = totals.into_iter().filter_map(|(log, totals)| {
        let counts = &totals.count_by_original;
        let (&main_original, _) = counts.iter().rev().max_by_key(|(_, count)| **count)?;
        let plan = PlannedOverlap {
            exclusions: exclusions.remove(&log)?,
            overlap: Overlap {
                request_count: counts.values().sum(),
                path: get_path(main_original),
            },
            inseparable_path: totals.inseparable_originals.first().copied().map(get_path),
        };
        Some((streams[log - stored_count].0, plan))
    });
    Ok(OverlapPlan {
        planned: plans.collect(),
        undecided,
    })
}
