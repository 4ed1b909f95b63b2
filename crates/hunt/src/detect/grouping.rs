//! Regroups cohorts so that each corresponds to one scraper: splits fleets that were detected
//! together, and merges IP addresses that were detected separately.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::candidates::TimeBuckets;
use super::cohort::Cohort;
use super::score::compute_overlap;
use crate::clients::Client;
use crate::traffic::{ClientId, Traffic};

/// Recursively splits off the clients of the top cloud network, user agent or section, if they are
/// active at different times than the rest of `cohort`.
pub fn split_cohort(traffic: &Traffic, cohort: Cohort) -> Vec<Cohort> {
    let distribution = cohort.distribution;
    let predicates: [&(dyn Fn(&Client) -> bool + Sync); 3] = [
        &|client| client.network == distribution.top_network.value && client.is_in_cloud,
        &|client| client.key.agent == distribution.top_agent.value,
        &|client| traffic.first_view(client).section == distribution.top_section.value,
    ];
    for predicate in predicates {
        let (matching, remaining): (Vec<ClientId>, Vec<ClientId>) = cohort
            .members
            .par_iter()
            .partition(|&&id| predicate(&traffic[id]));
        let smaller_count = matching.len().min(remaining.len());
        let compute_time_overlap = || {
            let buckets = TimeBuckets::new(traffic, smaller_count.min(2_000));
            let [a, b] = [&matching, &remaining].map(|ids| buckets.histogram(traffic, ids));
            compute_overlap(&a, &b)
        };
        if smaller_count >= 200.max(cohort.members.len() / 20) && compute_time_overlap() < 0.7 {
            let create_cohort = |members| Cohort {
                false_positive_share: cohort.false_positive_share,
                ..Cohort::new(traffic, members, cohort.score.clone())
            };
            return [matching, remaining]
                .into_iter()
                .flat_map(|members| split_cohort(traffic, create_cohort(members)))
                .collect();
        }
    }
    vec![cohort]
}

/// Merges cohorts whose time ranges overlap: two or more in one network, or three or more small
/// ones that share a user agent or that all rotate user agents.
pub fn merge_cohorts(traffic: &Traffic, cohorts: Vec<Cohort>) -> Vec<Cohort> {
    let by_network = merge_by_key(traffic, cohorts, 2, |cohort| {
        let network = cohort.distribution.top_network;
        (network.value != 0 && network.share.ratio() >= 0.9).then_some(network.value.into())
    });
    merge_by_key(traffic, by_network, 3, |cohort| {
        let agent = cohort.distribution.top_agent;
        let is_small = cohort.distribution.address_count < 10;
        is_small.then_some(if agent.share.ratio() >= 0.9 {
            agent.value.into()
        } else {
            u64::MAX
        })
    })
}

/// Merges each run of at least `min_run_length` cohorts with equal keys and overlapping time
/// ranges. A cohort without a key is never merged.
fn merge_by_key(
    traffic: &Traffic,
    cohorts: Vec<Cohort>,
    min_run_length: usize,
    get_key: impl Fn(&Cohort) -> Option<u64>,
) -> Vec<Cohort> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    cohorts
        .into_iter()
        .for_each(|cohort| groups.entry(get_key(&cohort)).or_default().push(cohort));
    let mut merged = groups.remove(&None).unwrap_or_default();
    for mut cohorts in groups.into_values() {
        cohorts.sort_by_key(|cohort| cohort.distribution.start_time);
        let mut cohorts = cohorts.into_iter().peekable();
        while let Some(first) = cohorts.next() {
            let (mut run_end, mut run) = (first.distribution.end_time, vec![first]);
            while let Some(next) = cohorts.next_if(|next| next.distribution.start_time <= run_end) {
                run_end = run_end.max(next.distribution.end_time);
                run.push(next);
            }
            if run.len() < min_run_length {
                merged.extend(run)
            } else {
                merged.push(combine_cohorts(traffic, &run))
            }
        }
    }
    merged
}

/// Combines `cohorts` into one, with the score of the cohort that has the most page views.
fn combine_cohorts(traffic: &Traffic, cohorts: &[Cohort]) -> Cohort {
    let largest = cohorts
        .iter()
        .max_by_key(|cohort| cohort.distribution.view_count())
        .expect("cohorts is not empty");
    let members = cohorts
        .iter()
        .flat_map(|cohort| &cohort.members)
        .copied()
        .collect();
    Cohort {
        false_positive_share: largest.false_positive_share,
        ..Cohort::new(traffic, members, largest.score.clone())
    }
}
