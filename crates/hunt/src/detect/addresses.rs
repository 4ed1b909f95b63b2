//! Detects single IP addresses and subnets that behave like scrapers.

use foldhash::HashSet;
use rayon::prelude::*;

use super::cohort::Cohort;
use super::distribution::CohortDistribution;
use super::profile::{BehaviourProfile, ViewScope};
use super::score::{MIN_SUSPECT_POINTS, Signal, SuspicionScore};
use crate::clients::Client;
use crate::traffic::{ClientId, Traffic};

/// Fewer page views than this are too few to score.
const MIN_PAGE_VIEWS: usize = 30;

/// Returns the suspicious subnets and IP addresses in `pool`, which must be sorted.
pub fn find_address_cohorts(traffic: &Traffic, pool: &[ClientId]) -> Vec<Cohort> {
    let search = AddressSearch {
        traffic,
        baseline: BehaviourProfile::new(traffic, pool, ViewScope::FirstView),
    };
    let same_subnet = |&a: &_, &b: &_| traffic[a].key.subnet_key() == traffic[b].key.subnet_key();
    let subnets = pool
        .chunk_by(same_subnet)
        .filter(|ids| traffic[ids[0]].key.has_address());
    let mut subnets: Vec<_> = subnets.map(|ids| (search.count_views(ids), ids)).collect();
    let mut view_counts: Vec<_> = subnets.iter().map(|&(view_count, _)| view_count).collect();
    let middle = view_counts.len().saturating_sub(1) / 2;
    let median_views = if view_counts.is_empty() {
        0
    } else {
        *view_counts.select_nth_unstable(middle).1
    };
    subnets.retain(|&(view_count, _)| view_count >= MIN_PAGE_VIEWS);
    subnets
        .par_iter()
        .flat_map_iter(|&(view_count, ids)| {
            search.search_subnet(ids, view_count, view_count >= 10 * median_views)
        })
        .collect()
}

/// If `cohort` has three or more IP addresses in one supernet, adds the unassigned clients of that
/// supernet that match its user agents, time range and signals.
pub fn add_neighbours(
    traffic: &Traffic,
    cohort: &mut Cohort,
    is_unassigned: impl Fn(ClientId) -> bool,
) {
    let (first, last) = (cohort.members[0], cohort.members[cohort.members.len() - 1]);
    let supernet = traffic[first].key.supernet_key();
    if cohort.distribution.address_count < 3 || traffic[last].key.supernet_key() != supernet {
        return;
    }
    let agents: HashSet<_> = cohort
        .members
        .iter()
        .map(|&id| traffic[id].key.agent)
        .collect();
    let is_in_supernet = |&id: &ClientId| traffic[id].key.supernet_key() == supernet;
    let below = traffic
        .ids()
        .take(first.index())
        .rev()
        .take_while(is_in_supernet);
    let above = traffic.ids().skip(first.index()).take_while(is_in_supernet);
    let neighbours = below.chain(above).filter(|&id| {
        let client = &traffic[id];
        let time_range = cohort.distribution.start_time..=cohort.distribution.end_time;
        is_unassigned(id)
            && agents.contains(&client.key.agent)
            && time_range.contains(&traffic.first_view(client).time)
            && is_consistent_with_score(traffic, client, &cohort.score)
    });
    let members = neighbours.chain(cohort.members.iter().copied()).collect();
    *cohort = Cohort::new(traffic, members, cohort.score.clone());
}

/// Whether `client` can belong to a cohort with `score`: it is not a poller, and it does not load
/// assets or send referrers if the cohort was flagged for lacking them.
pub fn is_consistent_with_score(
    traffic: &Traffic,
    client: &Client,
    score: &SuspicionScore,
) -> bool {
    let views = traffic.views(client);
    let mostly_has_referrer =
        || 2 * views.iter().filter(|view| view.has_referrer()).count() >= views.len();
    !(client.is_poller
        || score.has(Signal::NoAssets) && client.loads_assets
        || score.has(Signal::NoReferrer) && mostly_has_referrer())
}

struct AddressSearch<'a> {
    traffic: &'a Traffic,
    baseline: BehaviourProfile,
}

impl AddressSearch<'_> {
    fn count_views(&self, ids: &[ClientId]) -> usize {
        ids.iter()
            .map(|&id| self.traffic[id].view_count as usize)
            .sum()
    }

    /// Scores a high-volume subnet as one cohort if no IP address has more than half of its page
    /// views. Otherwise, or if it is not suspicious, scores each address separately.
    fn search_subnet(
        &self,
        ids: &[ClientId],
        view_count: usize,
        is_high_volume: bool,
    ) -> Vec<Cohort> {
        let addresses = || {
            ids.chunk_by(|&a, &b| self.traffic[a].key.host_key() == self.traffic[b].key.host_key())
        };
        let is_distributed =
            || addresses().all(|address| 2 * self.count_views(address) <= view_count);
        match (is_high_volume && is_distributed())
            .then(|| self.evaluate_clients(ids))
            .flatten()
        {
            Some(cohort) => vec![cohort],
            None => addresses()
                .flat_map(|address| self.search_address(address))
                .collect(),
        }
    }

    /// Scores an IP address as one cohort if it rotates user agents. Otherwise, or if it is not
    /// suspicious, scores each client separately.
    fn search_address(&self, ids: &[ClientId]) -> Vec<Cohort> {
        let view_count = self.count_views(ids);
        let rotates_agents = ids
            .iter()
            .all(|&id| 10 * self.count_views(&[id]) < 9 * view_count);
        match rotates_agents.then(|| self.evaluate_clients(ids)).flatten() {
            Some(cohort) => vec![cohort],
            None => ids
                .iter()
                .filter_map(|&id| self.evaluate_clients(&[id]))
                .collect(),
        }
    }

    /// Returns a cohort if the clients in `ids` are suspicious as a group.
    fn evaluate_clients(&self, ids: &[ClientId]) -> Option<Cohort> {
        let traffic = self.traffic;
        if self.count_views(ids) < MIN_PAGE_VIEWS {
            return None;
        }
        let profile = BehaviourProfile::new(traffic, ids, ViewScope::AllViews);
        let baseline =
            self.baseline
                .subtract(&BehaviourProfile::new(traffic, ids, ViewScope::FirstView));
        let mut score = SuspicionScore::from_profiles(&profile, &baseline);
        // A client whose URLs mostly name no page is a vulnerability scanner, not a scraper.
        if score.signals.is_empty() || profile.existing_pages.ratio() < 0.5 {
            return None;
        }
        let distribution = CohortDistribution::new(traffic, ids, ViewScope::AllViews);
        score.add_distribution_signals(&distribution);
        score.add_volume_signals(&distribution, &profile, traffic);
        if score.points() < MIN_SUSPECT_POINTS
            || !score.indicates_automation()
            || !distribution.covers_many_pages()
        {
            return None;
        }
        let members = ids.iter().copied().filter(|&id| {
            let has_top_agent = traffic[id].key.agent == distribution.top_agent.value;
            is_consistent_with_score(traffic, &traffic[id], &score)
                && (has_top_agent || !score.has(Signal::SingleUserAgent))
        });
        let members: Vec<_> = members.collect();
        (!members.is_empty()).then(|| Cohort::new(traffic, members, score))
    }
}
