//! Writes the notes: caveats about the input that limit the accuracy of the report.

use std::collections::BTreeSet;

use crawltally_parse::Field;
use crawltally_pipeline::{InputSummary, ScanSummary, UndecidedCause};
use crawltally_render::units::{format_count, format_list, format_quantity};

use super::context::ReportContext;
use super::robots_notes::build_robots_notes;
use crate::model::{HostReport, Report};

/// The maximum number of inputs or hosts that a note lists by name.
const MAX_LISTED_NAMES: usize = 2;

pub fn build_notes(context: &ReportContext, report: &Report) -> Vec<String> {
    let mut notes = build_robots_notes(context, report);
    notes.extend(build_input_notes(context.data.scan_summary, report));
    notes.extend(build_undecided_overlap_notes(context.data.scan_summary));
    notes.extend(build_aws_waf_note(context));
    if let Some(pooled_hosts) = report.hosts.iter().find(|host| host.pooled) {
        notes.push(format!(
            "There are too many hosts to list separately, so the least requested are grouped \
             as \"other\" ({}). Totals are exact.",
            format_quantity(pooled_hosts.totals.requests.hits, "request")
        ));
    }
    let aggregates = context.data.aggregates;
    if !aggregates.has_client_stats_by_host() {
        notes.push(
            "There are too many hosts to track paths, IP addresses and peak rates for each, \
             so these cover all hosts and Crawl-delay is not checked. Use --host to get them \
             for one host."
                .into(),
        );
    }
    let bot_details = report
        .bots
        .iter()
        .filter_map(|bot| bot.figures.details.as_ref());
    let top_lists = bot_details.flat_map(|details| [&details.top_paths, &details.top_sections]);
    if top_lists
        .chain([&report.unfamiliar_agents])
        .any(|top_list| top_list.estimate)
    {
        notes.push(
            "The least frequent paths, sections or user agents were grouped as \"other\" to \
             limit memory use. Top lists labelled as estimates give lower bounds; all other \
             counts are exact."
                .into(),
        );
    }
    if aggregates.dropped_pending_hits() > 0 {
        notes.push(format!(
            "{} could not be re-verified by DNS or newer IP range lists, because there were \
             too many distinct IP addresses.",
            format_quantity(aggregates.dropped_pending_hits(), "request")
        ));
    }
    for snapshot in &report.ranges {
        if let Some(error) = &snapshot.error {
            notes.push(format!(
                "The IP range list {} could not be read completely, so some spoofed requests \
                 may be reported as undetermined: {error}",
                snapshot.list
            ));
        }
    }
    notes.extend(build_archive_notes(context));
    notes
}

/// Names the IP range lists whose archives were consulted, and any that were unreadable.
fn build_archive_notes(context: &ReportContext) -> Vec<String> {
    let ranges = context.data.pipeline.verifier.ranges();
    let (mut notes, mut list_ids) = (Vec::new(), Vec::new());
    for history in ranges.iter_loaded_histories() {
        list_ids.extend(history.archives.first().map(|archive| &archive.info.list));
        notes.extend(history.errors.iter().map(|error| {
            format!(
                "An IP range archive could not be read, so some requests may be reported as \
                 undetermined: {error}"
            )
        }));
    }
    if !list_ids.is_empty() {
        notes.push(format!(
            "Requests that no snapshot verified were also checked against third-party archives \
             of {}. `crawltally ranges list` shows them.",
            format_list(list_ids, MAX_LISTED_NAMES)
        ));
    }
    notes
}

fn build_input_notes(scan_summary: &ScanSummary, report: &Report) -> Vec<String> {
    let inputs = || scan_summary.inputs.iter();
    let mut notes = Vec::new();
    let mut add_note = |applies_to: &dyn Fn(&InputSummary) -> bool, text: &str| {
        let mut paths = inputs().filter(|input| applies_to(input)).peekable();
        if paths.peek().is_some() {
            notes.push(format!(
                "{}: {text}",
                format_list(paths.map(|input| &input.path), MAX_LISTED_NAMES)
            ));
        }
    };
    let lacks_field = |field| {
        move |input: &InputSummary| input.lines.parsed > 0 && input.missing_fields.contains(&field)
    };
    let inspect_hint = "`crawltally inspect` shows what to add to the log format.";
    let lacks_user_agent = lacks_field(Field::UserAgent);
    let is_parquet = |input: &InputSummary| input.path.ends_with(".parquet");
    add_note(
        &|input| lacks_user_agent(input) && !is_parquet(input),
        &format!("no user agent is logged, so no bot can be recognised. {inspect_hint}"),
    );
    add_note(
        &|input| lacks_user_agent(input) && is_parquet(input),
        "no user agent was found, so no bot can be recognised. Parquet lists and maps are not read, \
         so if it is in one, convert the file to JSON lines.",
    );
    add_note(
        &lacks_field(Field::Address),
        &format!("no client IP address is logged, so no bot can be verified. {inspect_hint}"),
    );
    add_note(
        &lacks_field(Field::Bytes),
        "no response size is logged, so bytes count as 0.",
    );
    if report.hosts.len() > 1 && report.hosts.iter().any(HostReport::is_unnamed) {
        add_note(
            &lacks_field(Field::Host),
            "no host is logged. If the log covers one host, set it with --default-host.",
        );
    }
    add_note(
        &|input| input.is_anonymised,
        "IP addresses are anonymised, so the bots that sent from them cannot be verified.",
    );
    let proxies = BTreeSet::from_iter(inputs().flat_map(|input| &input.inferred_proxies));
    let proxies = format_list(proxies.iter().map(|network| network.to_string()), 3);
    add_note(
        &|input| !input.inferred_proxies.is_empty(),
        &format!("most browser requests come from {proxies}, which is assumed to be a proxy."),
    );
    for caveat in BTreeSet::from_iter(inputs().flat_map(|input| &input.caveats)) {
        add_note(&|input| input.caveats.contains(caveat), caveat);
    }
    let skip_reasons = BTreeSet::from_iter(inputs().filter_map(|input| input.skip_reason.as_ref()));
    for skip_reason in skip_reasons.into_iter().take(5) {
        add_note(
            &|input| input.skip_reason.as_ref() == Some(skip_reason),
            &format!("skipped: {skip_reason}."),
        );
    }
    let overlaps = inputs()
        .filter(|input| input.skip_reason.is_none())
        .filter_map(|input| Some((&input.path, input.overlap.as_ref()?)));
    let overlap_count: u64 = overlaps
        .clone()
        .map(|(_, overlap)| overlap.request_count)
        .sum();
    if overlap_count > 0 {
        let descriptions = overlaps.map(|(path, overlap)| {
            let count = format_count(overlap.request_count);
            format!("{path} ({count} also in {})", overlap.path)
        });
        notes.push(format!(
            "Requests in several logs were counted once, which left out {} from {}.",
            format_count(overlap_count),
            format_list(descriptions, MAX_LISTED_NAMES)
        ));
    }
    if let duplicate_count @ 1.. = report.lines.duplicates.saturating_sub(overlap_count) {
        let duplicates = format_count(duplicate_count);
        notes.push(format!(
            "Duplicate records of a request were counted once: {duplicates} skipped."
        ));
    }
    notes
}

/// Yields a note for each cause for which requests may have been counted twice.
fn build_undecided_overlap_notes(summary: &ScanSummary) -> impl Iterator<Item = String> {
    let causes = [
        UndecidedCause::IdenticalLines,
        UndecidedCause::ThinnedDigests,
    ];
    causes.into_iter().filter_map(move |cause| {
        let overlaps = (summary.inputs.iter())
            .filter_map(|input| Some((&input.path, input.undecided_overlap.as_ref()?)))
            .filter(|(_, overlap)| overlap.cause == cause);
        overlaps.clone().next()?;
        let request_count = overlaps
            .clone()
            .map(|(_, overlap)| overlap.request_count)
            .sum();
        let is_estimate = overlaps.clone().any(|(_, overlap)| overlap.is_estimate);
        let qualifier = if is_estimate { "about " } else { "" };
        let requests = format_quantity(request_count, "request");
        let pairs = overlaps.map(|(path, overlap)| format!("{path} (with {})", overlap.path));
        let pairs = format_list(pairs, MAX_LISTED_NAMES);
        let explanation = match cause {
            UndecidedCause::IdenticalLines => {
                "The lines are identical in both logs. That is correct if a client repeated a \
                 request within a second, but not if the logs are extracts of one log."
            }
            UndecidedCause::ThinnedDigests => {
                "The store keeps only a sample of the earlier log's requests, so it cannot tell a \
                 small extract of that log from another server's log."
            }
        };
        Some(format!(
            "Possibly counted twice: {qualifier}{requests} in {pairs}. {explanation}"
        ))
    })
}

/// Returns a note if a CloudFront log has bot requests that AWS WAF may have challenged.
fn build_aws_waf_note(context: &ReportContext) -> Option<String> {
    let inputs = context.data.scan_summary.inputs.iter();
    inputs
        .filter_map(|input| input.format.as_deref())
        .find(|format| format.starts_with("cloudfront"))?;
    let ambiguous_hits: u64 = (context.data.aggregates.groups())
        .filter(|(_, group, _)| matches!(group.status, 202 | 405) && !group.is_challenged)
        .map(|(_, _, totals)| totals.hits)
        .sum();
    (ambiguous_hits > 0).then(|| {
        format!(
            "Not counted as blocked: {} by bots with status 202 or 405. AWS WAF uses those statuses \
             for challenges and CAPTCHAs, but CloudFront's log cannot show whether it sent these.",
            format_quantity(ambiguous_hits, "request")
        )
    })
}
