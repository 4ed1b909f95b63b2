//! The rule that reports how a bot responded after a dated change to robots.txt closed URLs to it.

use std::ops::Range;

use crawltally_aggregate::SECONDS_PER_HOUR;
use crawltally_model::{ContentKind, Day, SECONDS_PER_DAY, Severity, Verdict};
use crawltally_render::units::{format_date, format_quantity, format_ratio};
use crawltally_robots::RulesChange;

use super::details::{FindingDetails, HitSpan, include_if, sum_hits};
use super::rule::{Check, Completeness, Rule};
use super::scope::BotHostScope;
use crate::build::bot_index::BotEntry;
use crate::compliance::ComplianceObservations;
use crate::model::Evidence;
use crate::periods::to_timestamp;

/// The minimum number of requests for the closed URLs: before the change in logs, and after it in
/// a store.
const MIN_CLOSED_HITS: u64 = 5;
const ACCOUNTABLE_VERDICTS: [Verdict; 2] = [Verdict::Verified, Verdict::Unverifiable];

pub const ROBOTS_COMPLIANCE: Rule = Rule {
    id: "robots-compliance",
    heading: "A bot's response to a change in robots.txt",
    requires: Completeness::Client,
    check: Check::EachBotAndHost(check_compliance),
};

/// The time of an event: exact from logs, and only its day from a store.
#[derive(Clone, Copy)]
enum EventTime {
    Exact(i64),
    Day(Day),
}

/// What one bot did around one change.
struct BotResponse {
    /// The sentence that compares its rates before and after the change.
    rate_sentence: String,
    first_fetch: Option<EventTime>,
    last_disallowed: Option<EventTime>,
    exceeds_grace: bool,
}

/// One change, within the data of one bot on one host.
struct ChangeScope<'a> {
    scope: &'a BotHostScope<'a>,
    host: &'a str,
    /// The change to report, followed by the later ones.
    changes: &'a [RulesChange],
    /// The report's period, in Unix seconds.
    period: Range<i64>,
}

/// Reports the latest change in the report's period that affected the bot.
fn check_compliance(scope: &BotHostScope) -> Option<FindingDetails> {
    let (bot, data) = (scope.bot_counts.bot, &scope.report_scope.context.data);
    let history = &data.pipeline.robots_history;
    let host = (data.aggregates.host_name(scope.host)).filter(|_| bot.can_violate_robots())?;
    let changes = history.list_changes(history.for_host(host)?, bot);
    let (first_time, last_time) = data.aggregates.period()?;
    (0..changes.len()).rev().find_map(|index| {
        let change = &changes[index];
        if !change.is_confirmed || change.start <= first_time || change.start > last_time {
            return None;
        }
        let change_scope = ChangeScope {
            scope,
            host,
            changes: &changes[index..],
            period: first_time..last_time + 1,
        };
        let response = match data.compliance {
            Some(observations) => change_scope.read_observations(observations),
            None => change_scope.read_daily_totals(),
        };
        change_scope.describe(&response?)
    })
}

impl ChangeScope<'_> {
    fn change(&self) -> &RulesChange {
        &self.changes[0]
    }

    fn get_grace_end(&self) -> i64 {
        self.change().published_by + self.scope.bot_counts.bot.grace_seconds
    }

    fn to_day(&self, time: i64) -> Day {
        let data = &self.scope.report_scope.context.data;
        Day::from_local_time(time, &data.pipeline.timezone)
    }

    fn get_day_start(&self, day: Day) -> i64 {
        day.start_in(&self.scope.report_scope.context.data.pipeline.timezone)
    }

    fn get_baseline(&self) -> Range<i64> {
        self.change().baseline_start.max(self.period.start)..self.change().start
    }

    /// The bot's entries from `first_day` on that its operator is accountable for.
    fn iter_entries_since(&self, first_day: Day) -> impl Iterator<Item = &BotEntry> + Clone {
        let entries = self.scope.entries.iter();
        entries.filter(move |entry| entry.day >= first_day && entry.verdict().is_accountable())
    }

    /// The end of the period in which the closed URLs are known to be disallowed: the first later
    /// change after `last_disallowed_time` that may have reopened them, or the end of the report.
    fn get_observation_end(&self, last_disallowed_time: Option<i64>) -> i64 {
        let history = &self.scope.report_scope.context.data.pipeline.robots_history;
        let reopening = self.changes[1..].iter().find(|change| {
            Some(change.start) > last_disallowed_time
                && history.may_reopen_urls(change, self.scope.bot_counts.bot)
        });
        (reopening.map_or(i64::MAX, |change| change.start)).min(self.period.end)
    }

    fn read_observations(&self, observations: &ComplianceObservations) -> Option<BotResponse> {
        let get_observation = |change: &RulesChange| {
            observations.get(self.host, self.scope.bot_counts.id, change.start)
        };
        let observation = get_observation(self.change());
        if observation.hits_before < MIN_CLOSED_HITS {
            return None;
        }
        let last_time = observation.last_disallowed_time;
        let (before, after) = (
            self.get_baseline(),
            self.change().start..self.get_observation_end(last_time),
        );
        let mut later_observations = self.changes.iter().map(get_observation);
        Some(BotResponse {
            rate_sentence: format!(
                "For those URLs, it made {} before the change, and {} after it.",
                format_rate(observation.hits_before, before),
                format_rate(observation.hits_after, after),
            ),
            first_fetch: (later_observations.find_map(|later| later.first_fetch_time))
                .map(EventTime::Exact),
            last_disallowed: last_time.map(EventTime::Exact),
            exceeds_grace: last_time >= Some(self.get_grace_end()),
        })
    }

    /// Uses the totals by day and rule. They do not show which earlier requests a new rule would
    /// have matched, so the rates cover all URLs.
    fn read_daily_totals(&self) -> Option<BotResponse> {
        let (change, data) = (self.change(), &self.scope.report_scope.context.data);
        let added_rules =
            (data.pipeline.robots_history).collect_added_rules(change, self.scope.bot_counts.bot);
        let change_day = self.to_day(change.start);
        let closed_entries = self.iter_entries_since(change_day).filter(|entry| {
            let rule = entry.robots_status.disallowing_rule();
            rule.and_then(|key| data.aggregates.rule(key))
                .is_some_and(|rule| added_rules.contains(&rule.text))
        });
        let span = HitSpan::from_entries(closed_entries.clone())
            .filter(|span| span.hits >= MIN_CLOSED_HITS)?;
        let format_days_rate = |days: Range<Day>| {
            let entries = self.iter_entries_since(days.start);
            let hits = sum_hits(entries.filter(|entry| entry.day < days.end));
            let times = self.get_day_start(days.start).max(self.period.start)
                ..self.get_day_start(days.end).min(self.period.end);
            (!times.is_empty()).then(|| format_rate(hits, times))
        };
        let rates = format_days_rate(self.to_day(self.get_baseline().start)..change_day).zip(
            format_days_rate(change_day + 1..self.to_day(self.period.end) + 1),
        );
        let rate_text = rates.map(|(before, after)| {
            format!(" For all URLs, it made {before} before the day of the change, and {after} after it.")
        });
        let mut entries = self.iter_entries_since(change_day);
        let fetch =
            entries.find(|entry| entry.content_kind == ContentKind::Robots && entry.is_served());
        Some(BotResponse {
            rate_sentence: format!(
                "The new rules matched {}.{}",
                format_quantity(span.hits, "request"),
                rate_text.unwrap_or_default()
            ),
            first_fetch: fetch.map(|entry| EventTime::Day(entry.day)),
            last_disallowed: Some(EventTime::Day(span.last)),
            exceeds_grace: closed_entries.clone().any(|entry| entry.is_violation()),
        })
    }

    fn format_event_time(&self, time: EventTime) -> String {
        match time {
            EventTime::Day(day) => format!("on {}", format_date(day)),
            EventTime::Exact(time) => {
                let timezone = &self.scope.report_scope.context.data.pipeline.timezone;
                let local_time = to_timestamp(time).to_zoned_datetime(timezone.clone());
                let date = format_date(self.to_day(time));
                format!("at {} on {date}", local_time.strftime("%H:%M"))
            }
        }
    }

    /// The latest Unix time that `time` can stand for.
    fn get_upper_bound(&self, time: EventTime) -> i64 {
        match time {
            EventTime::Exact(time) => time,
            EventTime::Day(day) => self.get_day_start(day + 1).min(self.period.end),
        }
    }

    fn describe_last_request(&self, response: &BotResponse) -> String {
        let (change, grace_seconds) = (self.change(), self.scope.bot_counts.bot.grace_seconds);
        let last_time = response
            .last_disallowed
            .map(|time| self.get_upper_bound(time));
        let end = self.get_observation_end(last_time);
        let mut text = match response.last_disallowed.zip(last_time) {
            None => "It has made no disallowed request for them.".into(),
            Some((event_time, time)) => format!(
                "Its last disallowed request was {}, {}{} after the change, {} its grace period of {}.",
                self.format_event_time(event_time),
                include_if(
                    matches!(event_time, EventTime::Day(_)) || change.published_by > change.start,
                    "at most "
                ),
                format_hours(time - change.start),
                if response.exceeds_grace {
                    "beyond"
                } else {
                    "within"
                },
                format_hours(grace_seconds),
            ),
        };
        if self.period.end < self.get_grace_end() {
            let remaining = format_hours(self.get_grace_end() - self.period.end);
            text += &format!(" The report ends with {remaining} of grace left.");
        } else if let Some(time) = last_time.filter(|time| end - time >= SECONDS_PER_HOUR) {
            text += &format!(" It made none in the next {}.", format_hours(end - time));
        }
        text
    }

    /// Returns `None` if the rules are in doubt.
    fn describe(&self, response: &BotResponse) -> Option<FindingDetails> {
        let (scope, change) = (self.scope, self.change());
        let (bot, pipeline) = (
            scope.bot_counts.bot,
            scope.report_scope.context.data.pipeline,
        );
        let first_day = self.to_day(change.start);
        let last_day = response.last_disallowed.map(|time| match time {
            EventTime::Exact(time) => self.to_day(time),
            EventTime::Day(day) => day,
        });
        let catalogue = pipeline.verifier.catalogue();
        let is_in_doubt = |day| {
            let doubts = &pipeline.robots_doubts;
            doubts
                .find_doubt(Some(self.host), scope.bot_counts.id, day, catalogue)
                .is_some()
        };
        if is_in_doubt(first_day) || last_day.is_some_and(is_in_doubt) {
            return None;
        }
        let change_time = match change.published_by == change.start {
            true => EventTime::Exact(change.start),
            false => EventTime::Day(Day::from_utc_time(change.start)),
        };
        let fetch_sentence = match response.first_fetch {
            None => "It has not received robots.txt since.".into(),
            Some(EventTime::Day(day)) if day == first_day => {
                "It fetched robots.txt on the day of the change.".into()
            }
            Some(time) => format!(
                "It next fetched robots.txt {}.",
                self.format_event_time(time)
            ),
        };
        let is_verified = (self.iter_entries_since(Day(i32::MIN)))
            .any(|entry| entry.verdict() == Verdict::Verified);
        let advice = if response.exceeds_grace {
            "Requests after the grace period are violations. If they continue, enforce the rule at the server."
        } else if self.period.end < self.get_grace_end() {
            "Check again after the grace period. Until then, disallowed requests are not violations."
        } else {
            "No action is needed."
        };
        Some(FindingDetails {
            severity: Severity::Info,
            since: Some(first_day),
            message: format!(
                "robots.txt{} closed URLs to {}{} {}. {} {fetch_sentence} {}",
                scope.format_host_suffix(),
                include_if(!is_verified, "an unverified client identifying as "),
                bot.name,
                self.format_event_time(change_time),
                response.rate_sentence,
                self.describe_last_request(response),
            ),
            advice: advice.into(),
            evidence: self.build_evidence(first_day, last_day),
        })
    }

    /// Selects the disallowed requests up to `last_day`, or without one, the fetches of robots.txt.
    fn build_evidence(&self, first_day: Day, last_day: Option<Day>) -> Option<Evidence> {
        let selection = self.scope.select().with_verdicts(&ACCOUNTABLE_VERDICTS);
        let entries = self.iter_entries_since(first_day);
        match last_day {
            Some(last_day) => selection
                .with_days(first_day, last_day)
                .with_filter(|filter| filter.disallowed = true)
                .into_evidence(sum_hits(entries.filter(|entry| {
                    entry.day <= last_day && entry.robots_status.is_disallowed()
                }))),
            None => selection
                .with_days(first_day, self.to_day(self.period.end - 1))
                .with_content_kind(ContentKind::Robots)
                .into_evidence(sum_hits(
                    entries.filter(|entry| entry.content_kind == ContentKind::Robots),
                )),
        }
    }
}

/// Formats `hits` within `times`, with the daily rate if `times` covers at least a day.
fn format_rate(hits: u64, times: Range<i64>) -> String {
    let (requests, seconds) = (format_quantity(hits, "request"), times.end - times.start);
    if seconds < SECONDS_PER_DAY || hits == 0 {
        return format!("{requests} in {}", format_hours(seconds));
    }
    let daily_rate = hits as f64 * SECONDS_PER_DAY as f64 / seconds as f64;
    format!("{requests} ({} a day)", format_ratio(daily_rate))
}

/// Formats `seconds` as whole hours, or below one hour as minutes.
fn format_hours(seconds: i64) -> String {
    let seconds = seconds.max(0).unsigned_abs();
    match seconds {
        ..3_600 => format_quantity(seconds.div_ceil(60), "minute"),
        _ => format_quantity((seconds + 1_800) / 3_600, "hour"),
    }
}
