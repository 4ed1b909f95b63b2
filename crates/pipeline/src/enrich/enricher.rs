//! The per-thread enrichment stage: turns a parsed chunk into filtered, enriched batches.
//!
//! Each step is a short loop over many requests. That keeps the step's table in the CPU cache, and
//! lets the cache misses of neighbouring lines overlap.

use std::ops::Range;

use crawltally_bots::{
    AddressInference, Bot, Catalogue, ClientAddress, EVIDENCE_RADIUS_DAYS, VerificationCache,
    apply_cdn_verification, is_secret_file, may_be_secret_file,
};
use crawltally_model::{
    Day, LANES, LocalDayCache, Reason, RobotsStatus, SECONDS_PER_DAY, TrainingPreference, Verdict,
    VerificationResult, is_served, iter_set_bits, lanes_where, strip_query,
};
use crawltally_parse::{BlockSelection, Field};
use crawltally_robots::{
    HostRulesId, RobotsChecker, RobotsDecision, RuleId, TrainingOptOutChecker,
};
use fearless_simd::{Level, Simd, dispatch};

use super::batch::{EnrichedBatch, get_time_range};
use super::bot_request::{BotAnnotation, BotRequest};
use super::context::{BatchContext, EnrichmentColumns};
use super::counting_sort::CountingSort;
use super::evidence_collector::EvidenceCollector;
use super::hosts::{Host, HostTable};
use super::level::EnrichmentLevel;
use super::robots_collector::RobotsEvidenceCollector;
use super::signatures::identify_signers;
use super::stream_metadata::StreamMetadata;
use super::user_agents::{UserAgentCode, UserAgentResolver};
use crate::address_state::{AddressState, VerdictMode};
use crate::assistant::Assistant;
use crate::scan::Scan;

/// The maximum number of blocks in a batch, whatever the size of the chunk.
const MAX_BLOCKS_PER_BATCH: usize = 32;

pub(crate) struct RequestEnricher<'a> {
    scan: &'a Scan<'a>,
    address_state: &'a AddressState,
    level: EnrichmentLevel,
    /// `None` if the conclusions are already known, or not needed.
    evidence_collector: Option<EvidenceCollector<'a>>,
    /// `None` without robots.txt rules, or if the scan returns no evidence.
    robots_collector: Option<RobotsEvidenceCollector<'a>>,
    /// The filter's time range, widened to the days whose evidence bears on it.
    times: Range<i64>,
    filters_after_enrichment: bool,
    day_cache: LocalDayCache,
    verification_cache: VerificationCache<'a>,
    robots_checker: RobotsChecker<'a>,
    /// `None` if no robots.txt opts out of training.
    opt_out_checker: Option<TrainingOptOutChecker<'a>>,
    /// `None` at [`EnrichmentLevel::Fields`].
    user_agents: Option<UserAgentResolver<'a>>,
    hosts: HostTable<'a>,
    /// One element per block of the current batch.
    columns: Vec<EnrichmentColumns>,
    /// The block index and the lane of each bot request, keyed by bot.
    bot_positions: CountingSort<(u8, u8)>,
}

impl<'a> RequestEnricher<'a> {
    pub fn new(
        scan: &'a Scan<'a>,
        address_state: &'a AddressState,
        sink_level: EnrichmentLevel,
    ) -> Self {
        let level = match scan.verdict_mode {
            VerdictMode::Provisional => sink_level.max(scan.filter.compute_enrichment_level()),
            // The conclusions also revise clients' addresses, and do so through their verdicts.
            VerdictMode::Final(_) | VerdictMode::Incremental => EnrichmentLevel::Verdicts,
        };
        let collects_evidence =
            level == EnrichmentLevel::Verdicts && scan.final_inference().is_none();
        let collects_robots_evidence = collects_evidence
            && matches!(scan.verdict_mode, VerdictMode::Provisional)
            && !scan.pipeline.robots_history.is_empty();
        Self {
            scan,
            address_state,
            level,
            evidence_collector: collects_evidence
                .then(|| EvidenceCollector::new(&scan.pipeline.verifier, address_state)),
            robots_collector: collects_robots_evidence
                .then(|| RobotsEvidenceCollector::new(scan.pipeline, scan.filter.time_range())),
            times: match collects_evidence {
                true => widen_to_evidence_days(scan.filter.time_range()),
                false => scan.filter.time_range(),
            },
            filters_after_enrichment: scan.filter.needs_enrichment(),
            day_cache: LocalDayCache::new(scan.pipeline.timezone.clone()),
            verification_cache: VerificationCache::new(&scan.pipeline.verifier),
            robots_checker: RobotsChecker::new(
                &scan.pipeline.robots_history,
                scan.pipeline.verifier.catalogue(),
            ),
            opt_out_checker: TrainingOptOutChecker::new(
                &scan.pipeline.robots_history,
                scan.pipeline.verifier.catalogue(),
            ),
            user_agents: (level >= EnrichmentLevel::Bots)
                .then(|| UserAgentResolver::new(scan.pipeline.classifier(), MAX_BLOCKS_PER_BATCH)),
            hosts: HostTable::new(scan.get_default_host(), &scan.pipeline.robots_history),
            columns: vec![EnrichmentColumns::default(); MAX_BLOCKS_PER_BATCH],
            bot_positions: CountingSort::default(),
        }
    }

    /// Calls `consume` with batches of the requests in `blocks` that match the scan's filter.
    pub fn enrich_blocks(
        &mut self,
        blocks: &[BlockSelection],
        metadata: &StreamMetadata,
        first_line: Option<u64>,
        mut consume: impl FnMut(&EnrichedBatch),
    ) {
        for blocks in blocks.chunks(MAX_BLOCKS_PER_BATCH) {
            let mut blocks = blocks.to_vec();
            let mut bot_requests = self.enrich_batch(&mut blocks, metadata);
            if let Some(collector) = &mut self.robots_collector {
                collector.add_batch(&bot_requests, &self.hosts.entries, metadata.id);
            }
            let verifier = &self.scan.pipeline.verifier;
            let context = BatchContext {
                columns: &self.columns,
                bot_requests: &[],
                hosts: &self.hosts.entries,
                metadata,
                first_line,
                verifier,
                inference: None,
            };
            if let Some(collector) = &mut self.evidence_collector {
                let context = &BatchContext {
                    bot_requests: &bot_requests,
                    ..context
                };
                let batch = EnrichedBatch {
                    blocks: (&blocks).into(),
                    context,
                };
                dispatch!(Level::new(), _ => collector.add_batch(&batch));
            }
            let incremental_inference;
            let inference = match self.scan.verdict_mode {
                VerdictMode::Provisional => None,
                VerdictMode::Final(inference) => Some(inference),
                VerdictMode::Incremental => {
                    self.evidence_collector
                        .iter_mut()
                        .for_each(EvidenceCollector::flush);
                    self.address_state.update_inference();
                    incremental_inference = self
                        .address_state
                        .incremental_inference
                        .read()
                        .expect("lock poisoned");
                    Some(&*incremental_inference)
                }
            };
            if let Some(inference) = inference {
                finalize_verdicts(&mut bot_requests, inference, verifier.catalogue());
            }
            let context = &BatchContext {
                bot_requests: &bot_requests,
                inference,
                ..context
            };
            let mut batch = EnrichedBatch {
                blocks: blocks.into(),
                context,
            };
            if self.times != self.scan.filter.time_range() {
                batch = batch.filter_by_time(self.scan.filter.time_range());
            }
            if self.filters_after_enrichment {
                batch = batch.select_lanes(|block, columns| {
                    let is_match = |lane| {
                        self.scan
                            .filter
                            .matches(&batch.get_request(block, columns, lane))
                    };
                    iter_set_bits(block.lanes())
                        .fold(0, |kept, lane| kept | u64::from(is_match(lane)) << lane)
                });
            }
            consume(&batch);
        }
    }

    /// Passes the evidence that this thread still holds to the scan's shared state.
    pub fn flush_evidence(&mut self) {
        if let Some(collector) = &mut self.robots_collector {
            let mut shared = self
                .address_state
                .robots_evidence
                .lock()
                .expect("mutex poisoned");
            shared.merge(std::mem::take(&mut collector.collected));
        }
        self.evidence_collector
            .iter_mut()
            .for_each(EvidenceCollector::flush);
    }

    /// Restricts `blocks` to `self.times`, fills in their columns, and returns their
    /// annotated bot requests.
    fn enrich_batch<'r>(
        &mut self,
        blocks: &mut [BlockSelection<'r>],
        metadata: &StreamMetadata,
    ) -> Vec<BotRequest<'r>> {
        if self.hosts.limit_memory()
            && let Some(collector) = &mut self.robots_collector
        {
            collector.reset_host_indexes();
        }
        self.bot_positions.clear();
        let times = self.times.clone();
        dispatch!(Level::new(), simd => {
            for (block_index, block) in blocks.iter_mut().enumerate() {
                if times != (i64::MIN..i64::MAX) {
                    let lanes = lanes_where!(|lane| times.contains(&block.times()[lane]));
                    *block = block.retain_lanes(lanes);
                }
                if let Some(user_agents) = &mut self.user_agents {
                    user_agents.hash_and_prefetch(simd, *block, block_index);
                }
            }
            for (block_index, &block) in blocks.iter().enumerate() {
                if block.lanes() != 0 {
                    self.fill_client_columns(simd, block, block_index, metadata);
                    self.fill_host_and_day_columns(simd, block, block_index);
                }
            }
        });
        dispatch!(Level::new(), simd => self.annotate_bots(simd, blocks, metadata))
    }

    #[inline(always)]
    fn fill_client_columns(
        &mut self,
        simd: impl Simd,
        block: BlockSelection,
        block_index: usize,
        metadata: &StreamMetadata,
    ) {
        let columns = &mut self.columns[block_index];
        let Some(user_agents) = &mut self.user_agents else {
            return;
        };
        user_agents.look_up_block(block, block_index, &mut columns.user_agents);
        columns.signed_lanes = match block.find_lanes_with_field(Field::Signature) {
            0 => 0,
            lanes => identify_signers(
                block.retain_lanes(lanes),
                &mut columns.user_agents,
                metadata,
                self.scan,
            ),
        };
        columns.bot_lanes = block.lanes() & lanes_where!(|lane| columns.user_agents[lane].is_bot());
        let browsers = block.retain_lanes(lanes_where!(
            |lane| columns.user_agents[lane] == UserAgentCode::BROWSER
        ));
        columns.browser_lanes = browsers.lanes();
        columns.non_referral_browser_lanes =
            browsers.lanes() & !Assistant::find_candidate_lanes(simd, browsers);
        for lane in iter_set_bits(columns.bot_lanes) {
            let bot = columns.user_agents[lane].bot();
            self.bot_positions
                .push(bot.0 as u8, (block_index as u8, lane as u8));
        }
    }

    #[inline(always)]
    fn fill_host_and_day_columns(
        &mut self,
        simd: impl Simd,
        block: BlockSelection,
        block_index: usize,
    ) {
        let columns = &mut self.columns[block_index];
        self.hosts
            .look_up_block(simd, block, &mut columns.host_indexes);
        let (first, last) = get_time_range(block);
        columns.utc_day =
            Some(Day::from_utc_time(first)).filter(|&day| day == Day::from_utc_time(last));
        columns.days = [self.day_cache.get_day(first); LANES];
        if !self.day_cache.is_in_cached_day(last) {
            for lane in iter_set_bits(block.lanes()) {
                columns.days[lane] = self.day_cache.get_day(block.times()[lane]);
            }
        }
    }

    /// Resolves the client address, verdict and robots.txt status of the batch's bot requests.
    #[inline(always)]
    fn annotate_bots<'r>(
        &mut self,
        simd: impl Simd,
        blocks: &[BlockSelection<'r>],
        metadata: &StreamMetadata,
    ) -> Vec<BotRequest<'r>> {
        let verifier = &self.scan.pipeline.verifier;
        let positions = self.bot_positions.sort();
        let mut bot_requests = Vec::with_capacity(positions.len());
        for &(block_index, lane) in positions {
            let columns = &mut self.columns[usize::from(block_index)];
            let lane_index = usize::from(lane) % LANES;
            columns.bot_request_indexes[lane_index] = bot_requests.len() as u16;
            let request = blocks[usize::from(block_index)].request(lane_index);
            bot_requests.push(BotRequest {
                request,
                target: request.padded_field(Field::Target),
                path_len: 0,
                annotation: BotAnnotation::new(columns.user_agents[lane_index].bot()),
                day: columns.days[lane_index],
                host_index: columns.host_indexes[lane_index],
                block_index,
                lane,
            });
        }
        for BotRequest {
            target, path_len, ..
        } in &mut bot_requests
        {
            *path_len = strip_query(simd, *target).len() as u32;
        }
        for BotRequest {
            request,
            annotation,
            ..
        } in &mut bot_requests
        {
            annotation.client = metadata.resolve_client(simd, request, verifier);
        }
        if self.level < EnrichmentLevel::Verdicts {
            return bot_requests;
        }
        for bot_request in &mut bot_requests {
            let (annotation, day) = (
                &mut bot_request.annotation,
                Day::from_utc_time(bot_request.request.time()),
            );
            let bot = verifier.catalogue().get(annotation.id);
            annotation.verification =
                self.verification_cache
                    .verify(annotation.id, annotation.client, day);
            annotation.is_provisional = matches!(annotation.client, ClientAddress::Direct(address)
                if AddressInference::can_revise(bot, address, annotation.verification));
        }
        // The columns of an empty block are left from an earlier batch, so its lanes mask them.
        for (block, columns) in blocks.iter().zip(&self.columns) {
            for lane in iter_set_bits(block.lanes() & columns.signed_lanes) {
                let index = usize::from(columns.bot_request_indexes[lane]);
                let annotation = &mut bot_requests[index].annotation;
                annotation.verification =
                    VerificationResult::new(Verdict::Verified, Reason::Signature);
                annotation.is_provisional = false;
            }
        }
        for bot_request in &mut bot_requests {
            let path = bot_request.path();
            if bot_request.annotation.verification.verdict != Verdict::Verified
                && may_be_secret_file(simd, path)
            {
                check_probe(
                    verifier.catalogue().get(bot_request.annotation.id),
                    path.bytes(),
                    bot_request,
                );
            }
        }
        if (blocks.iter()).any(|block| block.may_have_field(Field::CdnVerified)) {
            apply_cdn_verifications(&mut bot_requests, verifier.catalogue());
        }
        for bot_request in &mut bot_requests {
            let host = &self.hosts.entries[usize::from(bot_request.host_index)];
            if let Some(rules) = host.rules {
                bot_request.annotation.robots_status = check_robots(
                    &mut self.robots_checker,
                    self.scan,
                    host,
                    rules,
                    bot_request,
                );
            }
        }
        if let Some(checker) = &mut self.opt_out_checker {
            mark_training_opt_outs(checker, &self.hosts.entries, &mut bot_requests);
        }
        bot_requests
    }
}

#[inline(never)]
fn mark_training_opt_outs(
    checker: &mut TrainingOptOutChecker,
    hosts: &[Host],
    bot_requests: &mut [BotRequest],
) {
    for BotRequest {
        request,
        annotation,
        host_index,
        ..
    } in bot_requests
    {
        if let RobotsStatus::Allowed(preference) | RobotsStatus::AllowedByOverride(preference) =
            &mut annotation.robots_status
            && let Some(rules) = hosts[usize::from(*host_index)].rules
            && checker.is_opted_out(rules, annotation.id, request.time(), request.target())
        {
            *preference = TrainingPreference::OptOut;
        }
    }
}

#[inline(always)]
fn check_robots(
    robots_checker: &mut RobotsChecker,
    scan: &Scan,
    host: &Host,
    rules: HostRulesId,
    bot_request: &BotRequest,
) -> RobotsStatus<RuleId> {
    let (bot, request) = (bot_request.annotation.id, &bot_request.request);
    let can_violate = || {
        let (catalogue, doubts) = (
            scan.pipeline.verifier.catalogue(),
            &scan.pipeline.robots_doubts,
        );
        catalogue.get(bot).can_violate_robots()
            && (doubts.is_empty()
                || doubts
                    .find_doubt(Some(&host.name), bot, bot_request.day, catalogue)
                    .is_none())
    };
    match robots_checker.check_padded(rules, bot, request.time(), bot_request.target) {
        RobotsDecision::NoRules => RobotsStatus::NoRules,
        RobotsDecision::Allowed => RobotsStatus::Allowed(TrainingPreference::NoOptOut),
        RobotsDecision::AllowedByOverride => {
            RobotsStatus::AllowedByOverride(TrainingPreference::NoOptOut)
        }
        RobotsDecision::Disallowed {
            rule,
            is_past_grace_period: true,
        } if can_violate() => RobotsStatus::Disallowed(rule),
        RobotsDecision::Disallowed { rule, .. } => RobotsStatus::DisallowedExempt(rule),
    }
}

/// Marks an unverified crawler's request for a secret file. It is spoofed unless the site serves the
/// file, as a code forge may.
fn check_probe(bot: &Bot, path: &[u8], bot_request: &mut BotRequest) {
    let (request, annotation) = (&bot_request.request, &mut bot_request.annotation);
    annotation.is_secret_file = bot.is_hosted_crawler() && is_secret_file(path);
    // The status is 0 if the log has none.
    if annotation.is_secret_file
        && request.status() != 0
        && !is_served(request.status(), request.is_challenged())
        && annotation.verification.reason != Some(Reason::ControlToken)
    {
        annotation.verification = VerificationResult::new(Verdict::Spoofed, Reason::Probe);
    }
}

/// Applies the CDN's own verdicts. They are provisional, because the address may be a scanner.
fn apply_cdn_verifications(bot_requests: &mut [BotRequest], catalogue: &Catalogue) {
    for BotRequest {
        request,
        annotation,
        ..
    } in bot_requests
    {
        if let Some(verification) = request.cdn_verification() {
            let (bot, result) = (catalogue.get(annotation.id), annotation.verification);
            annotation.verification = apply_cdn_verification(&verification, bot, result, catalogue);
            annotation.is_provisional |= annotation.verification != result
                && matches!(annotation.client, ClientAddress::Direct(_));
        }
    }
}

fn finalize_verdicts(
    bot_requests: &mut [BotRequest],
    inference: &AddressInference,
    catalogue: &Catalogue,
) {
    for BotRequest {
        request,
        annotation,
        ..
    } in bot_requests
    {
        if std::mem::take(&mut annotation.is_provisional)
            && let ClientAddress::Direct(address) = annotation.client
        {
            let (bot, day) = (
                catalogue.get(annotation.id),
                Day::from_utc_time(request.time()),
            );
            (annotation.client, annotation.verification) =
                inference.revise(bot, address, day, annotation.verification);
        }
    }
}

/// Extends `times` to whole UTC days, and then by the evidence radius, so that a request's verdict
/// does not depend on the period of the report.
fn widen_to_evidence_days(times: Range<i64>) -> Range<i64> {
    let shift = |time: i64, days: i32| {
        let day = time.div_euclid(SECONDS_PER_DAY) + i64::from(days);
        day.saturating_mul(SECONDS_PER_DAY)
    };
    shift(times.start, -EVIDENCE_RADIUS_DAYS)
        ..shift(times.end.saturating_sub(1), 1 + EVIDENCE_RADIUS_DAYS)
}
