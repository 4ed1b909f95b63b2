//! Determines which logs of one store have requests that another store has counted too.

use std::collections::BTreeMap;
use std::io;

use foldhash::HashMap;

use super::digest::TimeRange;
use super::index::{DigestIndex, IndexedLog};
use super::logs::{ComparedLog, HourlyBlocks, LogIndex, LogSet};
use super::relations::find_relations;
use super::resolution::resolve_relations;

/// How one log overlaps the other store.
pub struct LogCoverage {
    /// The logs of the other store that have some of its requests.
    pub other_log_ids: Vec<i64>,
    /// Whether they have all of its requests.
    pub is_complete: bool,
    /// The path of one of them that has the same requests in other records.
    pub inseparable_path: Option<String>,
}

/// Compares `logs`, which are in `own_index`, with all logs of `other_index`. Returns an entry, by
/// [`IndexedLog::id`], for each that overlaps.
pub fn find_coverage(
    logs: &[IndexedLog],
    own_index: &dyn DigestIndex,
    other_index: &dyn DigestIndex,
    allows_loose_overlap: bool,
) -> io::Result<BTreeMap<i64, LogCoverage>> {
    let Some(times) = logs.iter().map(|log| log.times).reduce(TimeRange::union) else {
        return Ok(BTreeMap::new());
    };
    let hour_range = times.first_hour()..=times.last_hour();
    let other_logs = other_index.list_logs(hour_range.clone())?;
    let stores = [(other_index, &other_logs[..]), (own_index, logs)];
    let (mut compared_logs, mut hours) = (Vec::new(), Vec::new());
    let mut log_indexes = HashMap::<(usize, i64), LogIndex>::default();
    for (store_index, (index, logs)) in stores.into_iter().enumerate() {
        hours.extend(index.list_hours(hour_range.clone())?);
        for log in logs {
            log_indexes.insert((store_index, log.id), compared_logs.len());
            compared_logs.push(ComparedLog::from_stored(log, store_index));
        }
    }
    let load_blocks = |hour| {
        let mut blocks = HourlyBlocks::new();
        for (store_index, (index, _)) in stores.iter().enumerate() {
            for (id, block) in index.load_blocks(hour)? {
                blocks.extend(log_indexes.get(&(store_index, id)).map(|&log| (log, block)));
            }
        }
        Ok(blocks)
    };
    let set = LogSet::new(compared_logs, other_logs.len(), hours, &load_blocks);
    let (relations, _) = find_relations(&set, allows_loose_overlap)?;
    let mut originals = HashMap::<LogIndex, Vec<LogIndex>>::default();
    for relation in &relations {
        (originals.entry(relation.duplicate).or_default()).push(relation.original);
    }

    let mut covered_counts = HashMap::<LogIndex, u64>::default();
    let totals = resolve_relations(&set, &relations, |log, blocks, is_excluded| {
        // The digests of a thinned block can all be excluded although it has more requests.
        let original_blocks = originals[&log].iter().filter_map(|log| blocks.get(log));
        let original_count: u64 = original_blocks.map(|block| block.request_count).sum();
        let block = &blocks[&log];
        if !is_excluded.contains(&false)
            && (block.is_complete() || block.request_count <= original_count)
        {
            *covered_counts.entry(log).or_default() += block.request_count;
        }
    })?;
    let overlapping = totals
        .into_iter()
        .filter(|(_, totals)| !totals.count_by_original.is_empty());
    let coverage = overlapping.map(|(log, totals)| {
        let own_log = &logs[log - other_logs.len()];
        let originals = totals.count_by_original.keys();
        let coverage = LogCoverage {
            other_log_ids: originals.map(|&log| other_logs[log].id).collect(),
            is_complete: covered_counts.get(&log) == Some(&own_log.request_count),
            inseparable_path: (totals.inseparable_originals.first())
                .map(|&log| other_logs[log].path.clone()),
        };
        (own_log.id, coverage)
    });
    Ok(coverage.collect())
}
