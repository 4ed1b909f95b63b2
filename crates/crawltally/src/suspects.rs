//! Resolves the ids of `--suspect` by running scraper detection.

use std::sync::Arc;

use anyhow::Result;
use crawltally_bots::AddressInference;
use crawltally_hunt::{ScraperDetector, Suspect};
use crawltally_pipeline::{EnrichedRequest, Filter, Pipeline, Shared, VerdictMode};
use crawltally_source::SpooledInputs;

use crate::outcome::check_scan;
use crate::settings::verification::VerificationArgs;

/// Returns the conditions of `filter` that scraper detection supports. It compares each client's
/// whole behaviour with that of the other visitors, which any other condition would distort.
pub fn build_detection_filter(filter: &Filter) -> Filter {
    Filter {
        excluded_networks: filter.excluded_networks.clone(),
        excluded_user_agents: filter.excluded_user_agents.clone(),
        ..filter.keep_time_range_and_hosts()
    }
}

/// Returns the suspects that `filter.suspect_ids` names, and sets `filter.suspect_predicate`.
/// Reads `inputs` only if there are ids.
pub fn resolve_suspects(
    filter: &mut Filter,
    pipeline: &Pipeline,
    inference: &AddressInference,
    inputs: &SpooledInputs,
    verification: &VerificationArgs,
) -> Result<Vec<Suspect>> {
    if filter.suspect_ids.is_empty() {
        return Ok(Vec::new());
    }
    let detection_filter = build_detection_filter(filter);
    let (report, summary) = ScraperDetector {
        scan: &pipeline
            .scan(inputs.inputs(), &detection_filter)
            .with_verdict_mode(VerdictMode::Final(inference)),
        selection: &Filter {
            suspect_ids: filter.suspect_ids.clone(),
            ..detection_filter.clone()
        },
        inputs,
        networks: &verification.build_network_lookup()?,
        filter_flags: &[],
    }
    .run(None)?;
    if !summary.has_readable_log() {
        check_scan(&summary, 0)?;
    }
    let suspects = report.suspects;
    let selectors = Vec::from_iter(suspects.iter().map(|suspect| suspect.selector.clone()));
    filter.suspect_predicate = Some(Shared(Arc::new(move |request: &EnrichedRequest| {
        selectors.iter().any(|selector| selector.matches(request))
    })));
    Ok(suspects)
}
