//! Computes a bot's figures, across all hosts or on one host.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crawltally_aggregate::{Aggregates, RuleKey};
use crawltally_bots::{Bot, Purpose};
use crawltally_model::{
    CacheStatus, ContentKind, Day, Reason, RequestTotals, TrainingPreference, Verdict,
};
use foldhash::HashMap;
use strum::{EnumCount, VariantArray};

use super::bot_index::{BotCounts, BotEntry, RequestCounts};
use super::client_stats::build_bot_details;
use super::context::ReportContext;
use crate::model::{
    BotDay, BotFigures, BotReport, CacheFigures, CrawlFileFetches, RuleFigures, VerdictFigures,
};

const TOP_LIST_LENGTH: usize = 10;

pub fn build_bot_report(context: &ReportContext, bot_counts: &BotCounts) -> BotReport {
    let days = bot_counts.days.iter().map(|&(day, by_spoofing)| {
        let combined = by_spoofing.combined();
        let figures = BotDay {
            requests: combined.totals,
            spoofed: by_spoofing.spoofed.totals.hits,
            blocked: combined.blocked,
            violations: context.if_robots_checked(combined.violations),
            training_opt_out: combined
                .count_training_opt_outs(bot_counts.bot)
                .filter(|_| combined.hits_with(TrainingPreference::Unrecorded) == 0),
            statuses: combined.statuses,
        };
        (day, figures)
    });
    let daily_totals = bot_counts
        .days
        .iter()
        .map(|(day, by_spoofing)| (*day, by_spoofing.combined().totals));
    BotReport {
        name: bot_counts.bot.name.clone(),
        operator: bot_counts.bot.operator.clone(),
        purpose: bot_counts.bot.purpose,
        purpose_guessed: bot_counts.bot.purpose_guessed,
        ai: bot_counts.bot.is_ai(),
        attributed: bot_counts.bot.accountable_operator().is_some(),
        obeys: bot_counts.bot.obeys,
        is_selected: context.data.filter.bots.contains(&bot_counts.id),
        figures: BotFigures {
            months: context.months.build_figures(daily_totals),
            details: build_bot_details(
                context,
                &bot_counts.client_stats,
                context.options.get_list_length(TOP_LIST_LENGTH),
            ),
            ..build_bot_figures(context, bot_counts.bot, &bot_counts.entries)
        },
        days: days.collect(),
    }
}

/// Sums `entries`. The caller fills in `months` and `details`.
pub fn build_bot_figures(context: &ReportContext, bot: &Bot, entries: &[BotEntry]) -> BotFigures {
    let mut by_verdict = [RequestCounts::default(); Verdict::COUNT];
    let mut statuses = HashMap::<(Verdict, u16), u64>::default();
    let mut reasons = [[0; Reason::COUNT]; Verdict::COUNT];
    let mut content = HashMap::<ContentKind, (RequestTotals, u64)>::default();
    let mut cache = None::<CacheFigures>;
    for entry in entries {
        let (verdict, RequestTotals { hits, bytes, .. }) = (entry.verdict(), entry.totals);
        by_verdict[verdict as usize].add(entry);
        *statuses.entry((verdict, entry.status)).or_default() += hits;
        if let Some(reason) = entry.verification.reason {
            reasons[verdict as usize][reason as usize] += hits;
        }
        let (totals, unspoofed_hits) = content.entry(entry.content_kind).or_default();
        *totals += entry.totals;
        *unspoofed_hits += if entry.is_spoofed() { 0 } else { hits };
        match entry.cache {
            CacheStatus::Unknown => {}
            CacheStatus::Hit => cache.get_or_insert_default().hits += hits,
            CacheStatus::Miss => {
                let cache = cache.get_or_insert_default();
                cache.misses += hits;
                cache.missed_bytes = cache.missed_bytes.saturating_add(bytes);
            }
        }
    }

    let sum_statuses = |is_included: &dyn Fn(Verdict) -> bool| {
        let mut sums = BTreeMap::new();
        for (&(_, status), hits) in statuses
            .iter()
            .filter(|((verdict, _), _)| is_included(*verdict))
        {
            *sums.entry(status).or_default() += hits;
        }
        sums
    };
    let verdict_counts = Verdict::VARIANTS
        .iter()
        .copied()
        .zip(by_verdict)
        .filter(|(_, counts)| counts.totals.hits > 0);
    let verdicts = verdict_counts.map(|(verdict, counts)| {
        let reasons = Reason::VARIANTS
            .iter()
            .copied()
            .zip(reasons[verdict as usize]);
        let figures = VerdictFigures {
            requests: counts.totals,
            statuses: sum_statuses(&|other| other == verdict),
            disallowed: context.if_robots_checked(counts.disallowed),
            violations: context.if_robots_checked(counts.violations),
            reasons: reasons.filter(|&(_, hits)| hits > 0).collect(),
        };
        (verdict, figures)
    });
    let mut combined = RequestCounts::default();
    by_verdict.into_iter().for_each(|counts| combined += counts);
    let count_fetches = |content_kind| {
        content
            .get(&content_kind)
            .map_or(0, |&(_, unspoofed_hits)| unspoofed_hits)
    };
    BotFigures {
        requests: combined.totals,
        cost: context.compute_cost(combined.totals.bytes),
        statuses: sum_statuses(&|_| true),
        disallowed: context.if_robots_checked(combined.disallowed),
        violations: context.if_robots_checked(combined.violations),
        unchecked_hits: combined.unchecked_hits,
        training_opt_out: combined.count_training_opt_outs(bot),
        training_opt_out_unrecorded: match bot.purpose {
            Purpose::Training => combined.hits_with(TrainingPreference::Unrecorded),
            _ => 0,
        },
        blocked: combined.blocked,
        verdicts: verdicts.collect(),
        content: content
            .iter()
            .map(|(&content_kind, &(totals, _))| (content_kind, totals))
            .collect(),
        fetches: CrawlFileFetches {
            robots: count_fetches(ContentKind::Robots),
            sitemaps: count_fetches(ContentKind::Sitemap),
            llms: count_fetches(ContentKind::Llms),
        },
        cache,
        months: BTreeMap::new(),
        rules: if combined.disallowed > 0 {
            list_disallowing_rules(context.data.aggregates, entries)
        } else {
            vec![]
        },
        details: None,
    }
}

/// The robots.txt rules that disallowed the most requests in `entries`, those with violations
/// first.
pub fn list_disallowing_rules(aggregates: &Aggregates, entries: &[BotEntry]) -> Vec<RuleFigures> {
    let mut counts_by_key = HashMap::<RuleKey, (Day, RequestCounts)>::default();
    for entry in entries {
        if let Some(key) = entry.robots_status.disallowing_rule() {
            let (last_day, counts) = counts_by_key.entry(key).or_default();
            *last_day = entry.day.max(*last_day);
            counts.add(entry);
        }
    }
    // An edit to robots.txt can move a rule, which is then listed at its latest line.
    let mut versions = Vec::from_iter(
        counts_by_key
            .iter()
            .filter_map(|(&key, (last_day, counts))| {
                Some((aggregates.rule(key)?, *last_day, counts))
            }),
    );
    versions
        .sort_unstable_by_key(|&(rule, last_day, _)| (&rule.text, Reverse(last_day), rule.line));
    let same_text = versions.chunk_by(|left, right| left.0.text == right.0.text);
    let mut rules = Vec::from_iter(same_text.map(|versions| RuleFigures {
        line: versions[0].0.line,
        text: versions[0].0.text.clone(),
        disallowed: versions.iter().map(|(.., counts)| counts.disallowed).sum(),
        violations: versions.iter().map(|(.., counts)| counts.violations).sum(),
    }));
    rules.sort_by_key(|rule| (Reverse((rule.violations, rule.disallowed)), rule.line));
    rules.truncate(TOP_LIST_LENGTH);
    rules
}
