//! The second pass: counts each suspect's requests exactly, and recovers the user agents, sections
//! and JA4 fingerprints that the first pass stored only as hashes.

use std::borrow::Cow;
use std::iter::zip;
use std::ops::ControlFlow;

use crawltally_model::redact::{redact_path, redact_user_agent};
use crawltally_model::{ContentKind, is_blocked, is_served};
use crawltally_pipeline::{EnrichedBatch, EnrichedRequest, Scan, Sink};
use crawltally_source::Input;
use foldhash::{HashMap, HashSet};

use crate::collect::{hash_label, is_page_view, is_served_image};
use crate::counts::{add_counts, sort_by_count, sum_by_key};
use crate::evidence::{OrderedLineWriter, SuspectLines};
use crate::selector::ClientKey;
use crate::time_range::TimeRange;
use crate::{PageViewCount, Suspect, SuspectKind};

/// The maximum length of each of a suspect's top lists.
pub const MAX_TOP_LIST_ENTRIES: usize = 10;
/// The maximum number of user agents, and of sections, counted per suspect. This bounds the memory
/// of the second pass.
pub const MAX_TRACKED_NAMES: usize = 200;
/// A draft's period is that of its page views. Their assets can be this much earlier or later.
const PERIOD_MARGIN_SECONDS: i64 = 300;

/// A suspect without the values that the second pass computes.
pub struct SuspectDraft {
    pub suspect: Suspect,
    /// The hashes of the most frequent user agents.
    pub agents: HashSet<u32>,
    /// Whether the suspect has more than [`MAX_TRACKED_NAMES`] user agents.
    pub has_more_agents: bool,
    /// The hashes of the most frequent sections.
    pub sections: HashSet<u16>,
    pub page_views: u64,
}

struct MeasurementSink<'a, 'w> {
    drafts: &'a [SuspectDraft],
    suspect_indices: HashMap<ClientKey, u32>,
    /// Receives the suspects' raw log lines, if evidence was requested.
    evidence: Option<&'a OrderedLineWriter<'w>>,
}

#[derive(Default)]
struct SuspectTotals {
    hits: u64,
    served_hits: u64,
    blocked_hits: u64,
    hits_without_address: u64,
    bytes: u64,
    /// This and `timeline` cover the requests within the draft's period.
    time_range: TimeRange,
    timeline: Vec<u64>,
    agents: HashMap<Vec<u8>, u64>,
    ja4_counts: HashMap<Vec<u8>, u64>,
    sections: HashMap<Vec<u8>, SectionTotals>,
}

#[derive(Clone)]
struct SectionTotals {
    page_views: u64,
    /// The longest directory prefix of the section's paths, or the whole path if there is only one.
    prefix: Vec<u8>,
}

/// Reads `inputs` to complete `drafts`. Returns the suspects in the order of a report.
pub fn measure_suspects(
    scan: &Scan,
    inputs: &[Input],
    drafts: Vec<SuspectDraft>,
    evidence: Option<&OrderedLineWriter>,
) -> Vec<Suspect> {
    if drafts.is_empty() {
        return Vec::new();
    }
    let totals = compute_totals(scan, inputs, &drafts, evidence);
    let mut suspects: Vec<_> = zip(totals, drafts)
        .map(|(total, draft)| total.complete_draft(draft))
        .collect();
    suspects
        .sort_by(|a, b| (b.matching_hits, b.hits, &a.id).cmp(&(a.matching_hits, a.hits, &b.id)));
    suspects
}

/// Returns the number of each draft's requests that `scan` selects.
pub fn count_hits(scan: &Scan, inputs: &[Input], drafts: &[SuspectDraft]) -> Vec<u64> {
    let totals = compute_totals(scan, inputs, drafts, None);
    totals.iter().map(|total| total.hits).collect()
}

fn compute_totals(
    scan: &Scan,
    inputs: &[Input],
    drafts: &[SuspectDraft],
    evidence: Option<&OrderedLineWriter>,
) -> Vec<SuspectTotals> {
    let mut totals: Vec<_> = drafts.iter().map(|_| SuspectTotals::default()).collect();
    for (worker_totals, _) in scan
        .run(inputs, &MeasurementSink::new(drafts, evidence))
        .workers
    {
        for (total, partial) in totals.iter_mut().zip(worker_totals) {
            total.merge(partial);
        }
    }
    totals
}

impl<'a, 'w> MeasurementSink<'a, 'w> {
    fn new(drafts: &'a [SuspectDraft], evidence: Option<&'a OrderedLineWriter<'w>>) -> Self {
        let clients = || drafts.iter().map(|draft| &draft.suspect.selector.clients);
        let mut suspect_indices = HashMap::default();
        suspect_indices.reserve(clients().map(Vec::len).sum());
        for (keys, index) in clients().zip(0..) {
            suspect_indices.extend(keys.iter().map(|&key| (key, index)));
        }
        Self {
            drafts,
            suspect_indices,
            evidence,
        }
    }

    /// Returns the client and suspect index of each request in `batch` that belongs to a suspect.
    /// For a large fleet every hash lookup is a cache miss, so the lookups run in a loop of their
    /// own, where the CPU can overlap them.
    fn find_suspects(&self, batch: &EnrichedBatch) -> Vec<Option<(ClientKey, u32)>> {
        let mut suspects = Vec::with_capacity(batch.len());
        batch.iter().for_each(|request| {
            suspects.push(ClientKey::from_request(&request).map(|key| (key, 0)));
        });
        for suspect in &mut suspects {
            *suspect = suspect.and_then(|(key, _)| Some((key, *self.suspect_indices.get(&key)?)));
        }
        suspects
    }
}

impl Sink for MeasurementSink<'_, '_> {
    type Worker = (Vec<SuspectTotals>, SuspectLines);

    fn create_worker(&self) -> Self::Worker {
        let worker_totals = self.drafts.iter().map(|draft| SuspectTotals {
            timeline: draft.suspect.timeline.hits.clone(),
            ..SuspectTotals::default()
        });
        (worker_totals.collect(), SuspectLines::default())
    }

    fn consume_batch(&self, (worker_totals, lines): &mut Self::Worker, batch: &EnrichedBatch) {
        for (request, suspect) in zip(batch.iter(), self.find_suspects(batch)) {
            let Some((key, index)) = suspect else {
                continue;
            };
            let index = index as usize;
            worker_totals[index].add_request(&self.drafts[index], key, &request);
            if self.evidence.is_some() {
                lines.push(index, request.parsed.raw());
            }
        }
    }

    fn end_chunk(&self, (_, lines): &mut Self::Worker, sequence: u64) -> ControlFlow<()> {
        match self.evidence {
            Some(evidence) => evidence.submit(sequence, lines),
            None => ControlFlow::Continue(()),
        }
    }
}

impl SuspectTotals {
    fn add_request(&mut self, draft: &SuspectDraft, key: ClientKey, request: &EnrichedRequest) {
        let (parsed, suspect) = (&request.parsed, &draft.suspect);
        self.hits += 1;
        self.served_hits += u64::from(is_served(parsed.status(), parsed.is_challenged()));
        self.blocked_hits += u64::from(is_blocked(parsed.status(), parsed.is_challenged()));
        self.hits_without_address += u64::from(!key.has_address());
        self.bytes = self.bytes.saturating_add(parsed.bytes());
        self.add_to_timeline(suspect, parsed.time());

        let path = request.path();
        let is_in_top_lists = match suspect.kind {
            SuspectKind::ImageScraper => is_served_image(request, ContentKind::from_path(path)),
            _ => is_page_view(request, ContentKind::from_path(path)),
        };
        if !is_in_top_lists {
            return;
        }
        if draft.agents.contains(&{ key.agent }) {
            increment_count(&mut self.agents, parsed.user_agent());
        }
        if !parsed.ja4().is_empty() {
            increment_count(&mut self.ja4_counts, parsed.ja4());
        }
        if draft.sections.contains(&hash_label(request.section())) {
            self.add_to_section(request.section(), path, 1);
        }
    }

    /// Does nothing if `time` is outside the period of `suspect`.
    fn add_to_timeline(&mut self, suspect: &Suspect, time: i64) {
        let period = suspect.from.as_second() - PERIOD_MARGIN_SECONDS
            ..=suspect.to.as_second() + PERIOD_MARGIN_SECONDS;
        if period.contains(&time) {
            let timeline = &suspect.timeline;
            let step = (time - timeline.from.as_second()).max(0) / i64::from(timeline.step_seconds);
            self.timeline[(step as usize).min(timeline.hits.len() - 1)] += 1;
            self.time_range.add(time);
        }
    }

    fn add_to_section(&mut self, name: &[u8], path: &[u8], page_views: u64) {
        let Some(section) = self.sections.get_mut(name) else {
            self.sections.insert(
                name.to_vec(),
                SectionTotals {
                    page_views,
                    prefix: path.to_vec(),
                },
            );
            return;
        };
        section.page_views += page_views;
        if section.prefix != path {
            let common_length = section
                .prefix
                .iter()
                .zip(path)
                .take_while(|(a, b)| a == b)
                .count();
            section.prefix.truncate(
                memchr::memrchr(b'/', &path[..common_length]).map_or(0, |slash| slash + 1),
            );
        }
    }

    fn merge(&mut self, other: Self) {
        self.hits += other.hits;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.served_hits += other.served_hits;
        self.blocked_hits += other.blocked_hits;
        self.hits_without_address += other.hits_without_address;
        self.time_range.merge(other.time_range);
        self.timeline.resize(other.timeline.len(), 0);
        self.timeline
            .iter_mut()
            .zip(other.timeline)
            .for_each(|(hits, other_hits)| *hits += other_hits);
        add_counts(&mut self.agents, other.agents);
        add_counts(&mut self.ja4_counts, other.ja4_counts);
        for (name, section) in other.sections {
            self.add_to_section(&name, &section.prefix, section.page_views);
        }
    }

    fn complete_draft(self, draft: SuspectDraft) -> Suspect {
        let mut suspect = draft.suspect;
        let agents = sort_by_count(self.agents);
        let sections = sort_by_count(
            self.sections
                .iter()
                .map(|(name, section)| (name.clone(), section.page_views)),
        );
        let covers_most_views = |&length: &usize| {
            let views: u64 = sections.iter().take(length).map(|(_, views)| views).sum();
            10 * views >= 9 * draft.page_views
        };
        let main_sections = sections
            .iter()
            .take((1..=3).find(covers_most_views).unwrap_or(0));
        let prefixes: Vec<_> = main_sections
            .map(|(name, _)| self.sections[name].prefix.clone())
            .collect();

        (suspect.served_hits, suspect.blocked_hits) = (self.served_hits, self.blocked_hits);
        suspect.hits_without_address = self.hits_without_address;
        suspect.hits_outside_period = self.hits - self.timeline.iter().sum::<u64>();
        (suspect.hits, suspect.bytes, suspect.timeline.hits) =
            (self.hits, self.bytes, self.timeline);
        suspect.sections = build_top_list(&sections, redact_path);
        suspect.user_agents = build_top_list(&agents, redact_user_agent);
        suspect.ja4 = build_top_list(&sort_by_count(self.ja4_counts), |ja4| ja4.into());
        if let Some(period) = self.time_range.to_timestamps() {
            (suspect.from, suspect.to) = period;
        }
        if prefixes.iter().all(|prefix| prefix.len() > 1) {
            suspect.selector.path_prefixes = prefixes;
        }
        if !draft.has_more_agents {
            suspect.selector.user_agents = agents.into_iter().map(|(agent, _)| agent).collect();
        }
        suspect
    }
}

/// Increments the count of `name`, and allocates only if `name` is new.
fn increment_count(counts: &mut HashMap<Vec<u8>, u64>, name: &[u8]) {
    match counts.get_mut(name) {
        Some(count) => *count += 1,
        None => _ = counts.insert(name.to_vec(), 1),
    }
}

/// Names that are equal after `redact` become one entry.
fn build_top_list(
    counts: &[(Vec<u8>, u64)],
    redact: fn(&[u8]) -> Cow<'_, [u8]>,
) -> Vec<PageViewCount> {
    let redacted = counts
        .iter()
        .map(|(name, count)| (redact(name), *count as usize));
    sort_by_count(sum_by_key(redacted))
        .into_iter()
        .take(MAX_TOP_LIST_ENTRIES)
        .map(|(name, count)| PageViewCount {
            name: String::from_utf8_lossy(&name).into_owned(),
            page_views: count as u64,
        })
        .collect()
}
