//! Builds a blocklist: scans the logs, creates the rules for each goal, and dry-runs them.

use crawltally_bots::Purpose;
use crawltally_hunt::{EvidenceWriter, Suspect, sort_by_count};
use crawltally_pipeline::{Filter, Scan, ScanSummary, VerdictMode};
use crawltally_render::units::format_quantity;
use crawltally_source::Input;

use crate::addresses::ProtectedAddresses;
use crate::blocklist::Blocklist;
use crate::bot_rules;
use crate::drafts::RuleDrafts;
use crate::dry_run::{DryRunResult, DryRunSink};
use crate::error::Error;
use crate::evidence::write_evidence;
use crate::fleet_rules::{AttributeCounts, FleetAttributes};
use crate::goals::{BlockCriterion, BlockGoals};
use crate::offenders::{OffenderCollector, Offenders};
use crate::rate_limit::RateLimit;
use crate::selection_rules::SelectionRules;
use crate::target::Target;

pub struct BlocklistBuilder<'a> {
    /// Its filter selects the offending requests. Collateral is counted in the unfiltered input.
    /// Its verdicts may be provisional, unless the filter or a goal depends on violations, reasons
    /// or suspects. Final verdicts must be drawn from all of the input.
    pub scan: &'a Scan<'a>,
    /// These are read twice, and again for a reduced rate limit and for `evidence`.
    pub inputs: &'a [Input],
    pub target: Target,
    /// Overrides the target's default limit on the number of prefixes.
    pub max_prefixes: Option<usize>,
    /// The maximum share, from 0 to 1, of a blocked user agent's or path's requests that may come
    /// from clients other than the suspect.
    pub max_collateral: f64,
    /// Whether to exclude the IP addresses that sent any other request, and not only those that sent
    /// mostly other requests.
    pub exclude_shared_addresses: bool,
    /// If set, the rules reject only the requests above this rate.
    pub rate_limit: Option<RateLimit>,
    /// Receives the log lines that each rule is intended to match.
    pub evidence: Option<&'a EvidenceWriter>,
}

impl BlocklistBuilder<'_> {
    /// Returns the blocklist, and the line counts of the first pass.
    pub fn build(&self, goals: &BlockGoals) -> Result<(Blocklist, ScanSummary), Error> {
        let (verifier, target) = (&self.scan.pipeline.verifier, self.target);
        if self.rate_limit.is_some() && !target.can_limit_rate() {
            return Err(Error::RateLimitUnsupported(target));
        }
        let selection_rules = (goals.selection)
            .then(|| SelectionRules::new(self.scan.filter, verifier.catalogue()))
            .transpose()?;
        let needs_http = !(goals.violations.is_empty() && goals.outside_list.is_empty())
            || (selection_rules.as_ref()).is_some_and(SelectionRules::has_http_conditions);
        if needs_http && !target.can_match_http() {
            return Err(Error::HttpTargetRequired(target));
        }
        let mut drafts = RuleDrafts::default();
        for &bot in &goals.outside_list {
            drafts.add_rule(
                BlockCriterion::SpoofedBot(bot),
                bot_rules::create_outside_list_rule(bot, verifier)?,
            );
        }

        let unfiltered_scan = Scan {
            filter: &Filter::default(),
            ..self.scan.clone()
        };
        let create_collector = || OffenderCollector::new(goals, self.scan.filter);
        let (collector, scanned) = unfiltered_scan.run_restartable(self.inputs, create_collector);
        let inference = self.scan.final_inference().unwrap_or(&scanned.inference);
        let offenders = collector.merge(scanned.workers, inference, verifier.catalogue());
        let [scan, unfiltered_scan] = [self.scan.clone(), unfiltered_scan]
            .map(|scan| scan.with_verdict_mode(VerdictMode::Final(inference)));
        if scanned.summary.is_sampled() {
            drafts.remarks.push(
                "The log is sampled, and each record is counted once. A rule blocks more requests than stated, and its collateral may be missing from the sample."
                    .into(),
            );
        }
        let protected = ProtectedAddresses::new(&scan, &offenders);
        if target.may_be_behind_proxy() {
            for draft in &mut drafts.rules {
                bot_rules::exempt_proxies(&mut draft.rule, &protected.proxies);
            }
        }
        if let Some(rules) = selection_rules {
            rules.add_to_drafts(&mut drafts, &protected);
        }
        if goals.spoofed_addresses {
            drafts.add_address_rule(BlockCriterion::Spoofed, &offenders.spoofed, &protected);
        }
        self.add_violator_rules(&mut drafts, goals, &offenders);
        let suspects = goals.suspects.iter().zip(&collector.attributes);
        for ((suspect, attributes), (source_counts, attribute_counts)) in
            suspects.zip(&offenders.suspects)
        {
            if !drafts.add_address_rule(BlockCriterion::Suspect(suspect), source_counts, &protected)
            {
                self.add_fleet_rule(&mut drafts, suspect, attributes, attribute_counts);
            }
        }

        drafts.apply_addresses(&mut DryRunResult::default());
        let mut dry_run = self.perform_dry_run(&unfiltered_scan, &drafts);
        let address_count = drafts.count_addresses();
        drafts.exclude_shared_addresses(&dry_run, self.exclude_shared_addresses);
        if let Some(limit) = self.max_prefixes.or(target.default_prefix_limit()) {
            drafts.limit_prefixes(limit);
        }
        if drafts.count_addresses() < address_count {
            drafts.apply_addresses(&mut dry_run);
            // The counts by minute are not kept by address, which could take an entry per request.
            if self.rate_limit.is_some() {
                dry_run = self.perform_dry_run(&unfiltered_scan, &drafts);
            }
        }
        let criteria = Vec::from_iter(drafts.rules.iter().map(|draft| draft.criterion));
        let blocklist =
            drafts.into_blocklist(target, self.rate_limit, &dry_run, verifier.catalogue());
        if let Some(evidence) = self.evidence.filter(|_| scanned.summary.has_readable_log()) {
            write_evidence(evidence, &blocklist, &criteria, &scan, self.inputs)?;
        }
        Ok((blocklist, scanned.summary))
    }

    fn add_violator_rules<'a>(
        &self,
        drafts: &mut RuleDrafts<'a>,
        goals: &'a BlockGoals,
        offenders: &Offenders,
    ) {
        let catalogue = self.scan.pipeline.verifier.catalogue();
        for (&id, &hits) in sort_by_count(&offenders.violators) {
            let bot = catalogue.get(id);
            let (name, cost) = (&bot.name, bot.purpose.cost_of_blocking());
            let violations = format_quantity(hits, "violation");
            if bot.purpose == Purpose::Search && !self.scan.filter.selects_bots() {
                drafts.remarks.push(format!(
                    "{name} has {violations} but no rule, because blocking it would cost {cost}; add --bot {name} to generate one."
                ));
            } else if let Some(mut rule) = bot_rules::create_bot_rule(id, catalogue) {
                rule.comments.push(format!(
                    "{name} by user agent, for robots.txt violations. Cost of blocking: {cost}."
                ));
                drafts.add_rule(BlockCriterion::Violations(id, &goals.violations), rule);
            } else {
                drafts.remarks.push(format!(
                    "{name} has {violations}, but no user agent token that is valid in a rule."
                ));
            }
        }
    }

    fn add_fleet_rule<'a>(
        &self,
        drafts: &mut RuleDrafts<'a>,
        suspect: &'a Suspect,
        attributes: &FleetAttributes,
        attribute_counts: &AttributeCounts,
    ) {
        let selection = match self.target.can_match_http() {
            true => attributes.choose_rule(attribute_counts, self.max_collateral),
            false => Err(format!(
                "{} rules match only IP addresses; try --for nginx, apache, cloudflare or aws-waf",
                self.target
            )),
        };
        match selection {
            Ok(mut rule) => {
                let matched_by = match (rule.agents.is_empty(), rule.paths.is_empty()) {
                    (true, _) => "path",
                    (_, true) => "user agent",
                    _ => "user agent and path",
                };
                let (id, hits) = (&suspect.id, format_quantity(suspect.hits, "request"));
                rule.comments.push(format!(
                    "Suspect {id} ({hits}) by {matched_by}, because its IP addresses cannot be blocked effectively."
                ));
                rule.comments.push(
                    "Human visitors may match this rule later, so remove it when the scraping stops.".into(),
                );
                drafts.add_rule(BlockCriterion::Suspect(suspect), rule);
            }
            Err(reason) => drafts.remarks.push(format!(
                "No rule is safe against suspect {}: its IP addresses cannot be blocked effectively, and {reason}.",
                suspect.id
            )),
        }
    }

    /// Evaluates every rule against the logs.
    fn perform_dry_run(&self, scan: &Scan, drafts: &RuleDrafts) -> DryRunResult {
        if drafts.rules.is_empty() {
            return DryRunResult::default();
        }
        let rules = || {
            drafts
                .rules
                .iter()
                .map(|draft| (&draft.rule, draft.criterion))
        };
        let sink = DryRunSink {
            rules: rules().collect(),
            filter: self.scan.filter,
            exempts_robots_txt: self.target.can_match_http(),
            has_agent_conditions: rules()
                .any(|(rule, _)| !(rule.agents.is_empty() && rule.exempt_agents.is_empty())),
            counts_minutes: self.rate_limit.is_some(),
        };
        sink.merge(scan.run(self.inputs, &sink).workers)
    }
}
