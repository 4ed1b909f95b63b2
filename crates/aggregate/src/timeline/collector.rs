//! Adds one thread's batches to a [`Timeline`].

use crawltally_bots::ClientAddress;
use crawltally_model::redact::redact_host;
use crawltally_model::{
    Column, LANES, PrehashedMap, SERVER_ERROR_STATUSES, Verdict, iter_set_bits, write_url_pattern,
};
use crawltally_parse::{BlockSelection, Field};
use crawltally_pipeline::{EnrichedBatch, EnrichedRequest, Host};
use fearless_simd::{Level, dispatch};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::rank::{RepeatCounter, rank_request};
use super::sample::{SampleMeasure, SampledRequest};
use super::{HostTimeline, MAX_TIMELINE_HOSTS, SECONDS_PER_MINUTE, Timeline, floor_time};
use crate::distinct_addresses::to_address_key;

/// Durations are parsed from text, so only one request in 2 to this power is examined for them.
const DURATION_PRESAMPLE_BITS: u32 = 3;
/// A collector with this many sampled requests should be flushed.
const MAX_LOCAL_SAMPLED_REQUESTS: usize = 2_048;
const MAX_PATTERN_BYTES: usize = 120;

#[derive(Default)]
pub(crate) struct TimelineCollector {
    /// Indexes into `hosts`, by the hash of the host's name.
    host_indexes: PrehashedMap<usize>,
    /// An entry after the first [`MAX_TIMELINE_HOSTS`] holds all further hosts.
    hosts: Vec<HostCollector>,
    sampled_request_count: usize,
    pattern_buffer: Vec<u8>,
}

#[derive(Default)]
struct HostCollector {
    name: Option<String>,
    /// The minute of the most recent request, which is not yet in `timeline`.
    current_minute: MinuteTotals,
    timeline: HostTimeline,
}

#[derive(Clone, Copy, Default)]
struct MinuteTotals {
    start: i64,
    hits: u64,
    bytes: u64,
    server_errors: u64,
}

/// A request that passed the initial threshold of `measure`.
struct Candidate<'a> {
    enriched: EnrichedRequest<'a>,
    host_index: usize,
    measure: SampleMeasure,
    /// Equal for identical requests.
    hash: u64,
    weight: u64,
    hits: u64,
    client: ClientAddress,
    user_agent_hash: u16,
}

impl TimelineCollector {
    #[inline(never)]
    pub fn add_batch(&mut self, batch: &EnrichedBatch) {
        let (mut candidates, mut repeats) = (Vec::new(), RepeatCounter::EMPTY);
        let mut ranks = [0; LANES];
        dispatch!(Level::new(), _ => for partition in batch.partitions() {
            let host_index = self.intern_host(partition.host);
            self.hosts[host_index].count_minutes(partition.block);
            let possible_lanes = rank_lanes(partition.block, &mut repeats, &mut ranks);
            for lane in iter_set_bits(possible_lanes) {
                let enriched = batch.get_request(partition.block, partition.columns, lane);
                list_candidates(enriched, host_index, ranks[lane], &mut candidates);
            }
        });
        // Identical requests have one hash. Unless they are weighed together, a doubling of the
        // threshold would drop most seconds of a flood that repeats one request.
        let get_key =
            |candidate: &Candidate| (candidate.hash, candidate.measure, candidate.host_index);
        candidates.sort_unstable_by_key(get_key);
        for identical in candidates.chunk_by(|left, right| get_key(left) == get_key(right)) {
            self.add_to_sample(identical);
        }
    }

    #[inline(always)]
    fn intern_host(&mut self, host: &Host) -> usize {
        match self.host_indexes.get(&host.hash) {
            Some(&index) => index,
            None if self.hosts.len() > MAX_TIMELINE_HOSTS => MAX_TIMELINE_HOSTS,
            None => self.add_host(host),
        }
    }

    #[cold]
    fn add_host(&mut self, host: &Host) -> usize {
        let index = self.hosts.len();
        self.hosts.push(HostCollector {
            name: (index < MAX_TIMELINE_HOSTS).then(|| redact_host(&host.name).into_owned()),
            ..HostCollector::default()
        });
        self.host_indexes.insert(host.hash, index);
        index
    }

    fn add_to_sample(&mut self, identical: &[Candidate]) {
        let Candidate {
            enriched, measure, ..
        } = identical[0];
        let (first, time) = (&identical[0], enriched.parsed.time());
        let samples = &mut self.hosts[first.host_index].timeline.samples;
        let sample = samples.entry((measure, measure.get_period_start(time)));
        let (sample, rank) = (sample.or_default(), first.hash as u32);
        let weights = identical.iter().map(|candidate| candidate.weight);
        let weight = weights.fold(0, u64::saturating_add);
        if !sample.accepts(weight, rank, measure) {
            return;
        }
        self.pattern_buffer.clear();
        write_url_pattern(enriched.parsed.target(), &mut self.pattern_buffer);
        self.pattern_buffer.truncate(MAX_PATTERN_BYTES);
        let is_provisional = enriched.bot.is_some_and(|bot| bot.is_provisional);
        let is_verified = enriched
            .bot
            .is_some_and(|bot| bot.verification.verdict == Verdict::Verified);
        let request = SampledRequest {
            time,
            rank,
            weight,
            hits: identical.iter().map(|candidate| candidate.hits).sum(),
            address: match first.client {
                ClientAddress::Direct(address) if is_provisional || !is_verified => Some(address),
                _ => None,
            },
            bot: enriched.bot.map(|bot| (bot.id, bot.verification)),
            is_provisional,
            user_agent_hash: first.user_agent_hash,
            pattern: self.pattern_buffer[..].into(),
            country: <[u8; 2]>::try_from(enriched.parsed.country())
                .ok()
                .filter(|code| code.iter().all(u8::is_ascii_alphanumeric))
                .map(|code| code.map(|byte| byte.to_ascii_uppercase())),
        };
        sample.add(request, measure);
        self.sampled_request_count += 1;
    }

    pub fn is_flush_due(&self) -> bool {
        self.sampled_request_count >= MAX_LOCAL_SAMPLED_REQUESTS
    }

    /// Returns all that was collected, and empties the collector.
    pub fn take_timeline(&mut self) -> Timeline {
        let mut timeline = Timeline::default();
        for mut host in std::mem::take(self).hosts {
            host.add_minute(host.current_minute);
            timeline.merge(Timeline {
                hosts: [(host.name, host.timeline)].into(),
            });
        }
        timeline
    }
}

/// Sets the rank of each request. Returns the lanes that may pass an initial threshold.
#[inline(always)]
fn rank_lanes(block: BlockSelection, repeats: &mut RepeatCounter, ranks: &mut Column<u32>) -> u64 {
    let (targets, times, sizes) = (
        block.text_column(Field::Target),
        block.times(),
        block.bytes(),
    );
    for lane in iter_set_bits(block.lanes()) {
        ranks[lane] = rank_request(times[lane], sizes[lane], targets.get(lane));
    }
    // A duration is examined at a higher rank than a hit is sampled at.
    let min_zero_count = match block.may_have_field(Field::Duration) {
        _ if block.may_have_field(Field::SampleInterval) => 0,
        true => DURATION_PRESAMPLE_BITS,
        false => SampleMeasure::Hits.threshold_bits(),
    };
    let mut lanes = 0;
    for lane in iter_set_bits(block.lanes()) {
        let rank = repeats.adjust_rank(ranks[lane]);
        let is_possible = (rank <= u32::MAX >> min_zero_count)
            | passes_threshold(SampleMeasure::Bytes, sizes[lane], rank);
        (ranks[lane], lanes) = (rank, lanes | u64::from(is_possible) << lane);
    }
    lanes
}

#[inline(always)]
fn passes_threshold(measure: SampleMeasure, amount: u64, rank: u32) -> bool {
    u64::from(rank >> (u32::BITS - measure.threshold_bits())) < amount
}

/// Adds a candidate for each measure whose initial threshold the request passes.
#[inline(always)]
fn list_candidates<'a>(
    enriched: EnrichedRequest<'a>,
    host_index: usize,
    rank: u32,
    candidates: &mut Vec<Candidate<'a>>,
) {
    let (request, hits) = (enriched.parsed, enriched.parsed.sample_interval());
    let mut offer = |measure: SampleMeasure, amount: u64, hits: u64, rank: u32| {
        if passes_threshold(measure, amount, rank) {
            candidates.push(Candidate::new(enriched, host_index, measure, amount, hits));
        }
    };
    offer(SampleMeasure::Hits, hits, hits, rank);
    offer(
        SampleMeasure::Bytes,
        request.bytes().saturating_mul(hits),
        hits,
        rank,
    );
    if rank.leading_zeros() >= DURATION_PRESAMPLE_BITS
        && let Some(micros) = request.duration_micros()
    {
        let (hits, rank) = (
            hits << DURATION_PRESAMPLE_BITS,
            rank << DURATION_PRESAMPLE_BITS,
        );
        offer(
            SampleMeasure::Duration,
            micros.saturating_mul(hits),
            hits,
            rank,
        );
    }
}

impl HostCollector {
    #[inline(always)]
    fn count_minutes(&mut self, block: BlockSelection) {
        let mut minute = self.current_minute;
        for lane in iter_set_bits(block.lanes()) {
            let request = block.request(lane);
            let (time, hits) = (request.time(), request.sample_interval());
            if time.wrapping_sub(minute.start) as u64 >= SECONDS_PER_MINUTE as u64 {
                self.add_minute(minute);
                minute = MinuteTotals {
                    start: floor_time(time, SECONDS_PER_MINUTE),
                    ..MinuteTotals::default()
                };
            }
            minute.hits += hits;
            minute.bytes = minute
                .bytes
                .saturating_add(request.bytes().saturating_mul(hits));
            minute.server_errors +=
                hits * u64::from(SERVER_ERROR_STATUSES.contains(&request.status()));
        }
        self.current_minute = minute;
    }

    #[inline(never)]
    fn add_minute(&mut self, minute: MinuteTotals) {
        if minute.hits > 0 {
            let timeline = &mut self.timeline;
            timeline.hits.add(minute.start, minute.hits);
            timeline
                .server_errors
                .add(minute.start, minute.server_errors);
            timeline.add_bytes(minute.start, minute.bytes);
        }
    }
}

impl<'a> Candidate<'a> {
    /// `amount` is the quantity of `measure` in `hits` requests, and must not be 0.
    #[cold]
    fn new(
        enriched: EnrichedRequest<'a>,
        host_index: usize,
        measure: SampleMeasure,
        amount: u64,
        hits: u64,
    ) -> Self {
        let (request, client) = (&enriched.parsed, enriched.resolve_client());
        let user_agent_hash = xxh3_64(&request.decode_user_agent());
        let address_key = client.address().map_or(0, to_address_key);
        let numbers = [
            request.time().cast_unsigned(),
            request.bytes(),
            address_key,
            user_agent_hash,
        ];
        let seed = xxh3_64(numbers.map(u64::to_le_bytes).as_flattened());
        let weight = amount.max(1 << measure.threshold_bits());
        Self {
            enriched,
            host_index,
            measure,
            hash: xxh3_64_with_seed(request.target(), seed),
            weight,
            hits: hits.saturating_mul(weight.saturating_add(amount / 2) / amount),
            client,
            user_agent_hash: user_agent_hash as u16,
        }
    }
}
