//! Adds enriched requests to one thread's [`Aggregates`].

use std::io;
use std::sync::Mutex;

use crawltally_bots::{AddressInference, Catalogue, UserAgentClass};
use crawltally_model::{ContentKind, Day, ParameterNames, PrehashedMap, iter_set_bits};
use crawltally_pipeline::{BotRequest, EnrichedBatch, EnrichedRequest, Host};
use crawltally_robots::{RobotsHistory, RuleId};
use fearless_simd::{Level, dispatch};
use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use crate::aggregates::{Aggregates, MAX_HOSTS};
use crate::bot_buffer::BotBatchBuffer;
use crate::bot_record::{AddressKind, BotRecord, RecordText};
use crate::client_stats::{ClientStatsKey, TopKKind};
use crate::deferred::{DeferredRequest, DeferredRequests, SegmentReader};
use crate::disallowed_query::DisallowedQueryFormatter;
use crate::group_key::{ClientKind, GroupKey, HostId, RobotsRule, RuleKey};
use crate::key_cardinality::{KeyCardinalityEstimator, RecordedKeyCounts};
use crate::measures::{measure_lanes, measure_request};
use crate::pending_verification::{PendingPolicy, PendingVerification};
use crate::timeline::TimelineCollector;
use crate::top_k::MAX_KEY_BYTES;
use crate::{Segment, Spool};

/// The number of requests that may add keys between two checks of the memory budget.
const MEMORY_CHECK_INTERVAL_REQUESTS: usize = 8_192;

/// A thread moves the groups of its inactive days to [`SharedAggregates`] once it has this many.
const MAX_INACTIVE_GROUPS: usize = 2_048;

/// What every aggregator of one scan needs.
pub(crate) struct AggregationContext<'a> {
    pub catalogue: &'a Catalogue,
    pub robots_history: &'a RobotsHistory,
    pub pending_policy: PendingPolicy,
    pub spool: Spool,
}

/// One thread's aggregates, with the buffer and the id caches that feed them.
#[derive(Default)]
pub struct ThreadAggregator {
    aggregates: Aggregates,
    bot_buffer: BotBatchBuffer,
    timeline: TimelineCollector,
    pub(crate) deferred: DeferredRequests,
    host_ids: PrehashedMap<HostId>,
    rule_keys: HashMap<RuleId, RuleKey>,
    query_formatter: DisallowedQueryFormatter,
    /// The buffer for [`RecordText::pattern_query`].
    pattern_query: Vec<u8>,
    requests_since_memory_check: usize,
    /// Whether the top-k keys have not been recorded in the shared estimator since the last memory
    /// check.
    needs_key_recording: bool,
    recorded_key_counts: RecordedKeyCounts,
}

/// The state that the threads of one scan share, so that each does not need its own copy.
#[derive(Default)]
pub struct SharedAggregates {
    inactive_days: Mutex<Aggregates>,
    estimator: Mutex<KeyCardinalityEstimator>,
}

impl From<SharedAggregates> for ThreadAggregator {
    fn from(shared: SharedAggregates) -> Self {
        Self::from(shared.inactive_days.into_inner().expect("mutex poisoned"))
    }
}

impl From<Aggregates> for ThreadAggregator {
    fn from(aggregates: Aggregates) -> Self {
        Self {
            aggregates,
            ..Self::default()
        }
    }
}

impl ThreadAggregator {
    pub(crate) fn add_batch(&mut self, batch: &EnrichedBatch, context: &AggregationContext) {
        self.limit_memory_if_due();
        self.timeline.add_batch(batch);
        dispatch!(Level::new(), _ => self.add_non_bot_requests(batch));
        dispatch!(Level::new(), _ => self.add_bot_requests(batch, context));
    }

    /// Counts the deferred requests in `segments` with the verdicts that `inference` gives.
    pub(crate) fn add_deferred(
        &mut self,
        segments: impl Iterator<Item = Segment>,
        inference: &AddressInference,
        context: &AggregationContext,
    ) -> io::Result<()> {
        let mut buffer = Vec::new();
        for segment in segments {
            self.limit_memory_if_due();
            let mut host = HostId::POOLED;
            for request in SegmentReader::load(segment, &context.spool, &mut buffer)? {
                if let Some(name) = request.host {
                    host = HostId(self.aggregates.hosts.intern(name));
                }
                self.add_deferred_request(request, host, inference, context);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn add_deferred_request(
        &mut self,
        request: DeferredRequest,
        host: HostId,
        inference: &AddressInference,
        context: &AggregationContext,
    ) {
        let DeferredRequest {
            rule,
            mut record,
            text,
            ..
        } = request;
        let (group, address) = (GroupKey::from(record.group), record.decode_address());
        let ClientKind::Bot(bot, verification) = group.client else {
            unreachable!("only bots' requests are deferred");
        };
        let utc_day = Day::from_utc_time(record.time);
        let is_pending = match context.pending_policy {
            PendingPolicy::None => false,
            PendingPolicy::ForDns => verification.is_revisable(),
            PendingPolicy::All => true,
        };
        let (client, verification) =
            inference.revise(context.catalogue.get(bot), address, utc_day, verification);
        let group = GroupKey {
            host,
            client: ClientKind::Bot(bot, verification),
            robots_status: group
                .robots_status
                .map(|_| self.intern_rule(rule, context.robots_history)),
            ..group
        };
        (record.group, record.address_kind) = (group.into(), AddressKind::from_client(client));
        self.requests_since_memory_check += 1;
        self.bot_buffer.push(
            (bot, verification.verdict),
            (&record, text),
            &mut self.aggregates,
        );
        if is_pending {
            let day = record.day;
            self.aggregates.pending.add(
                PendingVerification {
                    day,
                    group,
                    address,
                    utc_day,
                },
                record.totals,
            );
        }
    }

    /// The aggregates, without the requests that are still in `deferred`.
    pub(crate) fn into_aggregates(mut self) -> Aggregates {
        self.bot_buffer.flush_into(&mut self.aggregates);
        self.aggregates
            .timeline
            .merge(self.timeline.take_timeline());
        self.aggregates
    }

    /// Records the top-k keys in `shared`, and moves the timeline and the groups of inactive days
    /// there once they are large. Each thread would otherwise hold most of a year's. Never blocks.
    pub fn flush_to_shared(&mut self, shared: &SharedAggregates) {
        if self.needs_key_recording
            && let Ok(mut estimator) = shared.estimator.try_lock()
        {
            estimator.record_and_trim(
                &mut self.aggregates.client_stats,
                &mut self.recorded_key_counts,
            );
            self.needs_key_recording = false;
        }
        if self.timeline.is_flush_due()
            && let Ok(mut inactive_days) = shared.inactive_days.try_lock()
        {
            inactive_days.timeline.merge(self.timeline.take_timeline());
        }
        if self.aggregates.groups.inactive_group_count() >= MAX_INACTIVE_GROUPS
            && let Ok(mut inactive_days) = shared.inactive_days.try_lock()
        {
            inactive_days.merge(Aggregates {
                hosts: self.aggregates.hosts.clone(),
                rules: self.aggregates.rules.clone(),
                groups: self.aggregates.groups.take_inactive_days(),
                ..Aggregates::default()
            });
        }
    }

    fn limit_memory_if_due(&mut self) {
        if self.requests_since_memory_check < MEMORY_CHECK_INTERVAL_REQUESTS {
            return;
        }
        (self.requests_since_memory_check, self.needs_key_recording) = (0, true);
        self.aggregates.client_stats.limit_memory();
        if self.aggregates.hosts.len() >= 2 * MAX_HOSTS {
            // Pooling reassigns host and rule ids, so no old id may stay in the buffer or the
            // caches.
            self.bot_buffer.flush_into(&mut self.aggregates);
            self.aggregates.pool_rare_hosts();
            self.host_ids.clear();
            self.rule_keys.clear();
        }
    }

    #[inline(always)]
    fn intern_host(&mut self, host: &Host) -> HostId {
        let entry = self.host_ids.entry(host.hash);
        *entry.or_insert_with(|| HostId(self.aggregates.hosts.intern(&*host.name)))
    }

    #[inline]
    fn intern_rule(&mut self, id: RuleId, robots_history: &RobotsHistory) -> RuleKey {
        *self.rule_keys.entry(id).or_insert_with(|| {
            let rule = robots_history.rule(id);
            RuleKey(self.aggregates.rules.intern(&RobotsRule {
                line: rule.line,
                text: rule.text.to_string(),
            }))
        })
    }

    /// Adds the requests that are not from known bots. Those of browsers are summed a block at a
    /// time.
    #[inline(always)]
    fn add_non_bot_requests(&mut self, batch: &EnrichedBatch) {
        for partition in batch.partitions() {
            let (host, (first, last)) = (self.intern_host(partition.host), partition.time_range());
            self.aggregates.extend_period(first, last);
            let (lanes, columns) = (partition.block.lanes(), partition.columns);
            let browser_lanes = lanes & columns.non_referral_browser_lanes;
            if browser_lanes != 0 {
                let group = GroupKey::for_non_bot(host, ClientKind::Browser);
                let totals = measure_lanes(partition.block, browser_lanes);
                self.aggregates.groups.add(partition.day, group, totals);
            }
            for lane in iter_set_bits(lanes & !browser_lanes & !columns.bot_lanes) {
                self.add_non_bot_request(&batch.get_request(partition.block, columns, lane), host);
            }
        }
    }

    fn add_non_bot_request(&mut self, enriched: &EnrichedRequest, host: HostId) {
        let request = &enriched.parsed;
        let totals = measure_request(request);
        self.requests_since_memory_check += 1;
        let client = match enriched.user_agent_class {
            UserAgentClass::Automated => ClientKind::Automated,
            UserAgentClass::Missing if enriched.stream.has_user_agent_field => {
                ClientKind::EmptyUserAgent
            }
            UserAgentClass::Missing => ClientKind::UserAgentNotLogged,
            UserAgentClass::Browser | UserAgentClass::Bot(_) => enriched
                .referring_assistant()
                .map_or(ClientKind::Browser, ClientKind::Referred),
        };
        self.aggregates
            .groups
            .add(enriched.day, GroupKey::for_non_bot(host, client), totals);
        if let Some(stats_key) = ClientStatsKey::from_client_kind(client) {
            let (stats, limits) = self.aggregates.client_stats.entry(host, stats_key);
            stats.record_time(request.time());
            match client {
                ClientKind::Automated => stats.add_to_top_k(
                    TopKKind::UserAgents,
                    (*request.decode_user_agent()).into(),
                    totals,
                    limits,
                ),
                _ => stats.add_to_top_k(TopKKind::Paths, enriched.path().into(), totals, limits),
            }
        }
    }

    #[inline(always)]
    fn add_bot_requests(&mut self, batch: &EnrichedBatch, context: &AggregationContext) {
        let mut previous_host = None;
        for bot_request in batch.bot_requests() {
            let host = match previous_host {
                Some((index, host)) if index == bot_request.host_index => host,
                _ => self.intern_host(batch.host(bot_request.host_index)),
            };
            previous_host = Some((bot_request.host_index, host));
            self.requests_since_memory_check += 1;
            self.add_bot_request(batch, host, bot_request, context);
        }
    }

    #[inline(always)]
    fn add_bot_request(
        &mut self,
        batch: &EnrichedBatch,
        host: HostId,
        bot_request: &BotRequest,
        context: &AggregationContext,
    ) {
        let (request, annotation, day) = (
            &bot_request.request,
            &bot_request.annotation,
            bot_request.day,
        );
        let totals = measure_request(request);
        let group = GroupKey {
            host,
            client: ClientKind::Bot(annotation.id, annotation.verification),
            status: request.status(),
            content_kind: ContentKind::from_padded_path(bot_request.path()),
            robots_status: annotation
                .robots_status
                .map(|rule| self.intern_rule(rule, context.robots_history)),
            cache_status: request.cache_status(),
            is_challenged: request.is_challenged(),
        };
        let (target, path) = (
            bot_request.target.bytes(),
            bot_request.path().truncate(MAX_KEY_BYTES),
        );
        let rule = annotation.robots_status.disallowing_rule();
        let (mut query_names, mut query_hash) = (Vec::new(), 0);
        self.pattern_query.clear();
        if let query @ [_, ..] = &target[path.len()..] {
            ParameterNames::from_target(query).write_query(&mut self.pattern_query);
            query_hash = xxh3_64(query) as u32;
            if let Some(rule) = rule {
                query_names =
                    self.query_formatter
                        .format_query_names(target, rule, context.robots_history);
            }
        }
        let text = RecordText {
            path,
            pattern_query: &self.pattern_query,
            query_names: &query_names,
        };
        let record = BotRecord {
            time: request.time(),
            day,
            totals,
            query_hash,
            ..BotRecord::new(group, annotation.client, annotation.is_secret_file, text)
        };
        if annotation.is_provisional & (record.address_kind == AddressKind::DIRECT) {
            let host = batch.host(bot_request.host_index);
            self.deferred
                .push((&record, text), host, rule, &context.spool);
        } else {
            let key = (annotation.id, annotation.verification.verdict);
            self.bot_buffer
                .push(key, (&record, text), &mut self.aggregates);
        }
        if group.content_kind == ContentKind::Robots
            && group.status == 200
            && request.method() != b"HEAD"
        {
            let hits = self
                .aggregates
                .robots_sizes
                .entry((day, host, request.bytes()));
            *hits.or_default() += totals.hits;
        }
    }
}
