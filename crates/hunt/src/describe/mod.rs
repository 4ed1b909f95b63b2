//! Turns a cohort into a draft suspect, with its kind, id, confidence and evidence.

mod images;
mod sentences;

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use crawltally_bots::Catalogue;
use foldhash::HashSet;
pub use images::create_image_draft;
use jiff::Timestamp;
use rayon::prelude::*;
pub use sentences::describe_unused_signals;

use crate::clients::Client;
use crate::counts::{sort_by_count, sum_by_key};
use crate::detect::{
    BehaviourProfile, Cohort, MIN_SUSPECT_POINTS, Signal, ViewScope, find_active_period,
};
use crate::measure::{MAX_TOP_LIST_ENTRIES, MAX_TRACKED_NAMES, SuspectDraft};
use crate::networks::NetworkInterner;
use crate::page_view::PageView;
use crate::selector::{ClientKey, Selector};
use crate::traffic::{ClientId, SECONDS_PER_HOUR, Traffic};
use crate::{Confidence, PageViewCount, Suspect, SuspectKind, Timeline};

/// The available step lengths, in seconds. Longer steps are a whole number of days.
const TIMELINE_STEP_SECONDS: [u32; 9] = [
    10,
    60,
    300,
    900,
    SECONDS_PER_HOUR,
    3 * SECONDS_PER_HOUR,
    6 * SECONDS_PER_HOUR,
    12 * SECONDS_PER_HOUR,
    24 * SECONDS_PER_HOUR,
];
const MAX_TIMELINE_STEPS: u32 = 64;

pub struct Describer<'a> {
    pub traffic: &'a Traffic,
    /// The profile of the first page views of all clients outside the cohorts.
    pub baseline: &'a BehaviourProfile,
    pub networks: &'a NetworkInterner<'a>,
    pub catalogue: &'a Catalogue,
    pub has_masked_addresses: bool,
}

impl Describer<'_> {
    pub fn create_draft(&self, cohort: &Cohort) -> SuspectDraft {
        let (traffic, distribution) = (self.traffic, &cohort.distribution);
        let clients = || cohort.members.iter().map(|&id| &traffic[id]);
        let count_views_by = |key: fn(&Client) -> u32| {
            sort_by_count(sum_by_key(
                clients().map(|client| (key(client), client.view_count as usize)),
            ))
        };
        let profile = BehaviourProfile::new(traffic, &cohort.members, ViewScope::AllViews);
        let kind = self.classify_cohort(cohort, &profile);
        let sections = clients()
            .flat_map(|client| traffic.views(client))
            .map(|view| (view.section, 1));
        let rank_attributes = || {
            (
                count_views_by(|client| client.key.agent),
                count_views_by(|client| client.network),
                sort_by_count(sum_by_key(sections)),
                self.find_top_addresses(cohort),
            )
        };
        let summarize_views = || {
            (
                count_pages(traffic, &cohort.members, |view| view.is_served),
                find_active_period(traffic, &cohort.members),
            )
        };
        let ((agents, networks, sections, top_addresses), (served_pages, period)) =
            rayon::join(rank_attributes, summarize_views);
        let networks = networks.into_iter().filter_map(|(network_id, views)| {
            Some(PageViewCount {
                name: self.networks.get_name(network_id)?,
                page_views: views as u64,
            })
        });
        let is_high_confidence = cohort.score.points() >= MIN_SUSPECT_POINTS + 2
            && cohort
                .false_positive_share
                .is_none_or(|share| share <= 0.02);
        let reuses_addresses = matches!(kind, SuspectKind::Subnet | SuspectKind::CloudNetwork)
            || profile.view_count() as usize >= 10 * distribution.address_count;

        let suspect = Suspect {
            confidence: if is_high_confidence {
                Confidence::High
            } else {
                Confidence::Medium
            },
            addresses: distribution.address_count as u64,
            pages: distribution.page_count as u64,
            served_pages,
            evidence: self.describe_evidence(cohort, &profile),
            top_addresses,
            networks: networks.take(MAX_TOP_LIST_ENTRIES).collect(),
            selector: Selector {
                clients: clients().map(|client| client.key).collect(),
                has_dedicated_addresses: reuses_addresses
                    && kind != SuspectKind::UnknownAddresses
                    && !self.has_masked_addresses,
                ..Selector::default()
            },
            ..create_empty_suspect(kind, traffic[cohort.members[0]].key, period)
        };
        SuspectDraft {
            suspect,
            has_more_agents: agents.len() > MAX_TRACKED_NAMES,
            agents: collect_top_keys(agents),
            sections: collect_top_keys(sections),
            page_views: profile.view_count().into(),
        }
    }

    fn classify_cohort(&self, cohort: &Cohort, profile: &BehaviourProfile) -> SuspectKind {
        let distribution = &cohort.distribution;
        match () {
            () if cohort.block_evasion.is_some() => SuspectKind::BlockEvasion,
            () if profile.long_sessions.total < profile.client_count() / 2
                || distribution.address_count == 0 =>
            {
                SuspectKind::UnknownAddresses
            }
            () if distribution.address_count == 1 && !self.has_masked_addresses => {
                SuspectKind::HeavyAddress
            }
            () if profile.cloud.ratio() >= 0.8 => SuspectKind::CloudNetwork,
            () if distribution.top_network.share.ratio() >= 0.9 && self.is_compact(cohort) => {
                SuspectKind::Subnet
            }
            () if cohort.score.has(Signal::Trap) && profile.trap.ratio() >= 0.8 => {
                SuspectKind::Trap
            }
            () if distribution.top_section.share.ratio() >= 0.9 && distribution.is_sweep() => {
                SuspectKind::Sweep
            }
            () if distribution.top_agent.share.ratio() >= 0.9 => SuspectKind::StaticUserAgentFleet,
            () => SuspectKind::RotatingFleet,
        }
    }

    /// Whether `cohort` spans at most 16 supernets. A fleet inside one large provider's network
    /// spans many more.
    fn is_compact(&self, cohort: &Cohort) -> bool {
        let get_supernet = |id| self.traffic[id].key.supernet_key();
        let supernet_count = cohort
            .members
            .chunk_by(|&a, &b| get_supernet(a) == get_supernet(b))
            .count();
        supernet_count <= 16
    }

    fn find_top_addresses(&self, cohort: &Cohort) -> Vec<PageViewCount> {
        let key = |id| self.traffic[id].key;
        let hosts = cohort
            .members
            .chunk_by(|&a, &b| key(a).host_key() == key(b).host_key());
        let hosts = hosts.filter(|ids| key(ids[0]).has_address()).map(|ids| {
            let views = ids
                .iter()
                .map(|&id| self.traffic[id].view_count)
                .sum::<u32>();
            ((ids[0], ids[ids.len() - 1]), views)
        });
        let mut hosts: Vec<_> = hosts.collect();
        if hosts.len() > MAX_TOP_LIST_ENTRIES {
            hosts.select_nth_unstable_by_key(MAX_TOP_LIST_ENTRIES, |&(ids, views)| {
                (Reverse(views), ids)
            });
            hosts.truncate(MAX_TOP_LIST_ENTRIES);
        }
        let entries = sort_by_count(hosts)
            .into_iter()
            .filter_map(|((first, last), views)| {
                Some(PageViewCount {
                    name: format_host_address(key(first), key(last))?,
                    page_views: views.into(),
                })
            });
        entries.collect()
    }
}

/// Returns a suspect without counts or evidence. Its id is derived from `first_client`.
fn create_empty_suspect(
    kind: SuspectKind,
    first_client: ClientKey,
    period: RangeInclusive<u32>,
) -> Suspect {
    let (start_time, end_time) = period.into_inner();
    Suspect {
        id: format!("{kind}-{:08x}", first_client.digest() >> 32),
        kind,
        confidence: Confidence::Medium,
        hits: 0,
        matching_hits: None,
        served_hits: 0,
        blocked_hits: 0,
        hits_without_address: 0,
        hits_outside_period: 0,
        bytes: 0,
        addresses: 0,
        pages: 0,
        served_pages: 0,
        from: to_timestamp(start_time),
        to: to_timestamp(end_time),
        evidence: Vec::new(),
        timeline: create_timeline(start_time, end_time),
        top_addresses: Vec::new(),
        networks: Vec::new(),
        sections: Vec::new(),
        user_agents: Vec::new(),
        ja4: Vec::new(),
        selector: Selector::default(),
    }
}

/// Counts the distinct pages among the page views of `members` that meet `predicate`.
fn count_pages(traffic: &Traffic, members: &[ClientId], predicate: fn(&PageView) -> bool) -> u64 {
    let views = members.iter().flat_map(|&id| traffic.views(&traffic[id]));
    let mut pages: Vec<_> = views
        .filter(|view| predicate(view))
        .map(|view| view.page)
        .collect();
    pages.par_sort_unstable();
    pages.dedup();
    pages.len() as u64
}

/// Returns the IP address of a host's `first` and `last` client, or their /64 if the two differ.
fn format_host_address(first: ClientKey, last: ClientKey) -> Option<String> {
    Some(match first.address()? {
        address if last.address() == Some(address) => address.to_string(),
        _ => first.prefix(32, 64)?.to_string(),
    })
}

fn collect_top_keys<K: std::hash::Hash + Eq>(ranked: Vec<(K, usize)>) -> HashSet<K> {
    ranked
        .into_iter()
        .take(MAX_TRACKED_NAMES)
        .map(|(key, _)| key)
        .collect()
}

fn to_timestamp(time: u32) -> Timestamp {
    Timestamp::constant(time.into(), 0)
}

/// Returns a timeline of zeros that covers `first..=last` with a round step length.
fn create_timeline(first: u32, last: u32) -> Timeline {
    let min_step = (last - first) / (MAX_TIMELINE_STEPS - 1) + 1;
    let step = TIMELINE_STEP_SECONDS
        .into_iter()
        .find(|&step| step >= min_step);
    let step = step.unwrap_or_else(|| min_step.next_multiple_of(24 * SECONDS_PER_HOUR));
    let start = first - first % step;
    Timeline {
        from: to_timestamp(start),
        step_seconds: step,
        hits: vec![0; ((last - start) / step + 1) as usize],
    }
}
