//! The pipeline sink that sums requests by their fields, and resolves the groups into rows.
//!
//! A group whose verdict can still change is deferred until the end of the scan, so the input is
//! read only once.

use std::io;
use std::sync::Mutex;

use crawltally_aggregate::{Segment, Spool, measure_request};
use crawltally_bots::AddressInference;
use crawltally_model::{LANES, NhHasher, RequestTotals};
use crawltally_pipeline::{EnrichedBatch, EnrichmentLevel, Filter, Sink};
use crawltally_robots::RobotsDoubts;
use fearless_simd::{Level, dispatch};
use jiff::tz::TimeZone;
use rayon::prelude::*;

use crate::field::{Field, has_verdict_conditions, list_fields};
use crate::field_reader::{FieldReader, Requests};
use crate::group::Group;
use crate::keyed_totals::KeyedTotals;
use crate::query::Query;
use crate::resolver::{Lookups, RowResolver};
use crate::row_table::{RowTable, SharedRowTable};

/// The threads' tables together get one part in this many of the budget.
const WORKER_BUDGET_DIVISOR: usize = 4;
/// The budget of a thread whose groups need no redaction. Resolving them again is cheaper than the
/// page faults and cache misses of a larger table.
const CACHE_BUDGET_BYTES: usize = 2 << 20;
/// The number of groups in one parallel task at the end of a scan.
const GROUPS_PER_TASK: usize = 16_384;
const SEGMENT_BYTES: usize = 64 << 10;

/// Returns the filter for the scan of a [`TopSink`]: `filter` without the conditions on verdicts,
/// which the sink applies.
pub fn build_scan_filter(filter: &Filter) -> Filter {
    Filter {
        verdicts: Vec::new(),
        reasons: Vec::new(),
        violations: false,
        disallowed: filter.disallowed || filter.violations,
        ..filter.clone()
    }
}

/// Fills a [`RowTable`]. Scan with [`build_scan_filter`], and then call [`finish`](Self::finish).
pub struct TopSink<'a> {
    query: &'a Query,
    filter: &'a Filter,
    lookups: Lookups<'a>,
    timezone: TimeZone,
    fields: Vec<Field>,
    worker_budget_bytes: usize,
    rows: SharedRowTable,
    spool: Spool,
    /// Each holds a sequence of group keys with their totals.
    deferred_segments: Mutex<Vec<Segment>>,
}

/// One thread's groups that are not yet resolved.
pub struct TopWorker {
    groups: KeyedTotals,
    reader: FieldReader,
}

/// What the whole input shows.
#[derive(Clone, Copy)]
struct Conclusions<'a> {
    inference: &'a AddressInference,
    robots_doubts: &'a RobotsDoubts,
}

impl Sink for TopSink<'_> {
    type Worker = TopWorker;

    fn create_worker(&self) -> TopWorker {
        TopWorker {
            groups: KeyedTotals::default(),
            reader: FieldReader::new(self.timezone.clone()),
        }
    }

    fn enrichment_level(&self) -> EnrichmentLevel {
        let levels = self.fields.iter().map(|field| field.enrichment_level());
        levels.fold(EnrichmentLevel::Fields, Ord::max)
    }

    fn consume_batch(&self, worker: &mut TopWorker, batch: &EnrichedBatch) {
        let TopWorker { groups, reader } = worker;
        let selects_only_bots = has_verdict_conditions(self.filter);
        let initial_hash = NhHasher::global().seed().rotate_left(32);
        dispatch!(Level::new(), simd => for partition in batch.partitions() {
            let lanes = match selects_only_bots {
                true => partition.block.lanes() & partition.columns.bot_lanes,
                false => partition.block.lanes(),
            };
            let requests = Requests { batch, partition: &partition };
            let mut hashes = [initial_hash; LANES];
            for &field in &self.fields {
                reader.hash_lanes(simd, field, requests, lanes, &mut hashes);
            }
            groups.add_lanes(
                simd,
                lanes,
                #[inline(always)]
                |lane| hashes[lane],
                #[inline(always)]
                |lane| measure_request(&partition.block.request(lane)),
                #[inline(always)]
                |lane, keys| reader.write_group_key(simd, &self.fields, requests, lane, keys),
            );
        });
        if groups.exceeds(self.worker_budget_bytes) {
            let entries = groups.entries().iter();
            let entries = entries.map(|(_, entry)| (groups.get_key(entry), entry.totals));
            self.resolve_groups(entries, None);
            groups.clear();
        }
    }
}

impl<'a> TopSink<'a> {
    /// `budget_bytes` covers all tables: see [`compute_table_budget`](crate::compute_table_budget).
    pub fn new(
        query: &'a Query,
        filter: &'a Filter,
        lookups: Lookups<'a>,
        timezone: TimeZone,
        budget_bytes: usize,
    ) -> Self {
        let thread_count = rayon::current_num_threads();
        let mut worker_budget_bytes = budget_bytes / WORKER_BUDGET_DIVISOR / thread_count;
        if !query.keys.iter().any(|key| key.is_free_text()) {
            worker_budget_bytes = worker_budget_bytes.min(CACHE_BUDGET_BYTES);
        }
        let row_budget_bytes = budget_bytes - worker_budget_bytes * thread_count;
        Self {
            query,
            filter,
            lookups,
            timezone,
            fields: list_fields(&query.keys, filter, lookups.networks.is_some()),
            worker_budget_bytes,
            rows: SharedRowTable::new(RowTable::new(query.clone(), row_budget_bytes)),
            spool: Spool::new(std::env::temp_dir()),
            deferred_segments: Mutex::default(),
        }
    }

    /// Resolves the remaining groups in parallel. `inference` revises the provisional verdicts, and
    /// `robots_doubts` withdraws violations. Fails if the temporary file cannot be read.
    pub fn finish(
        self,
        workers: Vec<TopWorker>,
        inference: &AddressInference,
        robots_doubts: &RobotsDoubts,
    ) -> io::Result<RowTable> {
        let conclusions = Some(Conclusions {
            inference,
            robots_doubts,
        });
        workers
            .into_par_iter()
            .for_each(|TopWorker { groups, .. }| {
                groups
                    .entries()
                    .par_chunks(GROUPS_PER_TASK)
                    .for_each(|entries| {
                        let entries = entries.iter();
                        let entries =
                            entries.map(|(_, entry)| (groups.get_key(entry), entry.totals));
                        self.resolve_groups(entries, conclusions);
                    });
            });
        let segments = std::mem::take(&mut *self.deferred_segments.lock().expect("mutex poisoned"));
        segments.into_par_iter().try_for_each(|segment| {
            let mut buffer = Vec::new();
            self.spool.load(segment, &mut buffer)?;
            let mut remaining = &buffer[..];
            let entries = std::iter::from_fn(|| {
                let (entry, rest) = postcard::take_from_bytes(remaining).ok()?;
                remaining = rest;
                Some(entry)
            });
            self.resolve_groups(entries, conclusions);
            io::Result::Ok(())
        })?;
        Ok(self.rows.into_table())
    }

    /// Adds the rows of `entries` to the shared table. Without `conclusions`, defers the groups
    /// that need them.
    fn resolve_groups<'k>(
        &self,
        entries: impl Iterator<Item = (&'k [u8], RequestTotals)>,
        conclusions: Option<Conclusions>,
    ) {
        let mut resolver = RowResolver::new(&self.query.keys, self.lookups);
        let (mut writer, mut group) = (self.rows.create_writer(), Group::default());
        let mut deferred = Vec::new();
        for (group_key, totals) in entries {
            group.decode(&self.fields, group_key);
            let is_selected = match conclusions {
                Some(conclusions) => self.apply_conclusions(&mut group, conclusions),
                None if group.provisional_address.is_none() && !self.filter.violations => true,
                None => {
                    postcard::to_extend(&(group_key, totals), &mut deferred)
                        .expect("writing to a vector cannot fail");
                    if deferred.len() >= SEGMENT_BYTES {
                        self.store_segment(&mut deferred);
                    }
                    continue;
                }
            };
            if is_selected && self.matches_verification(&group) {
                writer.add_to_totals(totals);
                resolver.resolve_rows(&group, |row_key| writer.add_row(row_key, totals));
            }
        }
        self.store_segment(&mut deferred);
        writer.finish();
    }

    fn store_segment(&self, deferred: &mut Vec<u8>) {
        if !deferred.is_empty() {
            let segment = self.spool.store(deferred);
            let mut segments = self.deferred_segments.lock().expect("mutex poisoned");
            segments.push(segment);
            deferred.clear();
        }
    }

    /// Makes the verdict of `group` final. Returns false if the filter selects violations, and the
    /// group's requests are none.
    fn apply_conclusions(&self, group: &mut Group, conclusions: Conclusions) -> bool {
        let (Some(bot), Some(claim)) = (group.bot, &mut group.claim) else {
            return true;
        };
        let catalogue = self.lookups.catalogue;
        if let Some(address) = group.provisional_address {
            (_, claim.verification) = conclusions.inference.revise(
                catalogue.get(bot),
                address,
                claim.utc_day,
                claim.verification,
            );
        }
        let has_doubt = || {
            let host = String::from_utf8_lossy(group.host);
            let doubts = conclusions.robots_doubts;
            doubts
                .find_doubt(Some(&host), bot, group.day, catalogue)
                .is_some()
        };
        !self.filter.violations
            || claim.can_be_violation && claim.verification.verdict.is_accountable() && !has_doubt()
    }

    fn matches_verification(&self, group: &Group) -> bool {
        let Filter {
            verdicts, reasons, ..
        } = self.filter;
        group.claim.is_none_or(|claim| {
            let (verdict, reason) = (claim.verification.verdict, claim.verification.reason);
            (verdicts.is_empty() || verdicts.contains(&verdict))
                && (reasons.is_empty() || reason.is_some_and(|reason| reasons.contains(&reason)))
        })
    }
}
