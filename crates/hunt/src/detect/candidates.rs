//! Finds candidate fleets: many clients that share an attribute, possibly within a time window, and
//! that behave unlike the other clients.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::HashMap;
use rayon::prelude::*;

use super::distribution::CohortDistribution;
use super::profile::{BehaviourProfile, ViewScope};
use super::score::{MAX_DISTRIBUTION_POINTS, MIN_SUSPECT_POINTS, Signal, SuspicionScore};
use crate::counts::{Proportion, sort_by_count, sum_by_key};
use crate::page_view::NO_REFERRER;
use crate::traffic::{ClientId, Traffic};
use crate::view_summary::Flag;

const MIN_CLUSTER_CLIENTS: usize = 30;
/// Only this many of an attribute's most frequent values are evaluated.
const MAX_ATTRIBUTE_VALUES: usize = 200;

/// Clients that share an attribute and are suspicious as a group. The cluster may include humans,
/// and may not include the whole fleet.
pub struct CandidateCluster {
    pub members: Vec<ClientId>,
    pub score: SuspicionScore,
}

impl CandidateCluster {
    /// Whether `fleet`, which was fitted starting from this cluster, retains at least a third of
    /// the cluster's members and at least [`MIN_CLUSTER_CLIENTS`].
    pub fn is_confirmed_by(&self, fleet: &[ClientId]) -> bool {
        let retained = self.members.par_iter();
        let retained = retained
            .filter(|id| fleet.binary_search(id).is_ok())
            .count();
        retained >= MIN_CLUSTER_CLIENTS.max(self.members.len() / 3)
    }
}

/// An attribute by which clients are grouped.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Attribute {
    UserAgent,
    Network,
    Ja4,
    Section,
    Referrer,
    Outdated,
    NoAssets,
    NoAssetsOrReferrer,
    UnpopularPage,
    NoAssetsOnUnpopularPage,
}

impl Attribute {
    const ALL: [Self; 10] = [
        Self::UserAgent,
        Self::Network,
        Self::Ja4,
        Self::Section,
        Self::Referrer,
        Self::Outdated,
        Self::NoAssets,
        Self::NoAssetsOrReferrer,
        Self::UnpopularPage,
        Self::NoAssetsOnUnpopularPage,
    ];

    /// Returns the client's value of this attribute, or `None` if the client does not have it.
    #[inline]
    fn get_value(self, traffic: &Traffic, id: ClientId) -> Option<u32> {
        let view = traffic.first_view_summary(id);
        let loads_no_assets = view.has(Flag::HasAddress) & !view.has(Flag::LoadsAssets);
        match self {
            Self::UserAgent => Some(traffic[id].key.agent),
            Self::Network => Some(traffic[id].network).filter(|&network| network != 0),
            Self::Ja4 => Some(traffic[id].ja4_id.into()).filter(|&ja4_id| ja4_id != 0),
            Self::Section => Some(view.section.into()),
            Self::Referrer => Some(view.referrer.into()),
            Self::Outdated => view.has(Flag::Outdated).then_some(0),
            Self::NoAssets => loads_no_assets.then_some(0),
            Self::NoAssetsOrReferrer => {
                (loads_no_assets & (view.referrer == NO_REFERRER)).then_some(0)
            }
            Self::UnpopularPage => (!view.has(Flag::Popular)).then_some(0),
            Self::NoAssetsOnUnpopularPage => {
                (loads_no_assets & !view.has(Flag::Popular)).then_some(0)
            }
        }
    }

    /// Returns the points to subtract because grouping by this attribute produces a signal by
    /// construction.
    fn compute_selection_penalty(self, profile: &BehaviourProfile) -> i32 {
        match self {
            Self::NoAssetsOnUnpopularPage => 2,
            Self::Referrer => {
                i32::from(profile.with_referrer.count == 0 || profile.self_referred.count > 0)
            }
            _ => self.is_behaviour().into(),
        }
    }

    fn is_behaviour(self) -> bool {
        !matches!(self, Self::UserAgent | Self::Network | Self::Ja4)
    }
}

/// Divides the log's time range into equal buckets of about 40 clients each.
pub struct TimeBuckets {
    start: u32,
    bucket_seconds: u32,
    pub count: usize,
}

impl TimeBuckets {
    pub fn new(traffic: &Traffic, client_count: usize) -> Self {
        let (start, end) = traffic.period;
        let bucket_seconds = (end - start) / (client_count / 40).clamp(12, 1_500) as u32 + 1;
        Self {
            start,
            bucket_seconds,
            count: ((end - start) / bucket_seconds) as usize + 1,
        }
    }

    /// Returns the bucket of the client's first page view.
    #[inline]
    pub fn get_index(&self, traffic: &Traffic, id: ClientId) -> usize {
        let time = traffic.first_view_summary(id).time;
        ((time.saturating_sub(self.start) / self.bucket_seconds) as usize).min(self.count - 1)
    }

    /// Counts the clients in `ids` by the bucket of their first page view.
    pub fn histogram(&self, traffic: &Traffic, ids: &[ClientId]) -> Vec<u32> {
        let mut histogram = vec![0; self.count];
        ids.iter()
            .for_each(|&id| histogram[self.get_index(traffic, id)] += 1);
        histogram
    }
}

/// Returns every candidate cluster in `pool`, highest score first.
pub fn find_clusters(traffic: &Traffic, pool: &[ClientId]) -> Vec<CandidateCluster> {
    let buckets = TimeBuckets::new(traffic, pool.len());
    let search = ClusterSearch {
        traffic,
        pool_profile: BehaviourProfile::new(traffic, pool, ViewScope::FirstView),
        pool_histogram: buckets.histogram(traffic, pool),
        buckets,
    };
    let clusters = Attribute::ALL.par_iter().flat_map(|&attribute| {
        let groups = group_by_attribute(traffic, pool, attribute).into_par_iter();
        let search = &search;
        groups.filter_map(move |members| search.find_cluster(attribute, members))
    });
    let mut clusters: Vec<_> = clusters.collect();
    clusters.sort_by_key(|cluster| Reverse((cluster.score.points(), cluster.members.len())));
    clusters
}

/// Returns the clients that have each of the most frequent values of `attribute`.
fn group_by_attribute(
    traffic: &Traffic,
    pool: &[ClientId],
    attribute: Attribute,
) -> Vec<Vec<ClientId>> {
    let iter_values = || {
        pool.iter()
            .filter_map(|&id| Some((attribute.get_value(traffic, id)?, id)))
    };
    let sizes = sum_by_key(iter_values().map(|(value, _)| (value, 1))).into_iter();
    let mut sizes = sort_by_count(sizes.filter(|&(_, size)| size >= MIN_CLUSTER_CLIENTS));
    sizes.truncate(MAX_ATTRIBUTE_VALUES);
    let group_indices: HashMap<_, usize> = sizes.iter().map(|size| size.0).zip(0..).collect();
    let mut groups: Vec<_> = sizes
        .iter()
        .map(|size| Vec::with_capacity(size.1))
        .collect();
    if groups.is_empty() {
        return groups;
    }
    iter_values().for_each(|(value, id)| {
        if let Some(&index) = group_indices.get(&value) {
            groups[index].push(id);
        }
    });
    groups
}

struct ClusterSearch<'a> {
    traffic: &'a Traffic,
    pool_profile: BehaviourProfile,
    buckets: TimeBuckets,
    /// The number of first page views in each time bucket.
    pool_histogram: Vec<u32>,
}

impl ClusterSearch<'_> {
    /// Returns the `members` within their surge window if those are suspicious, or else all
    /// `members` if they are suspicious.
    fn find_cluster(
        &self,
        attribute: Attribute,
        members: Vec<ClientId>,
    ) -> Option<CandidateCluster> {
        let traffic = self.traffic;
        let surge = find_surge(
            &self.buckets.histogram(traffic, &members),
            &self.pool_histogram,
        );
        let surge_cluster = surge.and_then(|(window, signal)| {
            let is_within = |&id: &ClientId| window.contains(&self.buckets.get_index(traffic, id));
            let within = members.iter().copied().filter(is_within);
            self.evaluate_cluster(attribute, within.collect(), Some(signal))
        });
        surge_cluster.or_else(|| self.evaluate_cluster(attribute, members, None))
    }

    fn evaluate_cluster(
        &self,
        attribute: Attribute,
        members: Vec<ClientId>,
        surge: Option<Signal>,
    ) -> Option<CandidateCluster> {
        let profile = BehaviourProfile::new(self.traffic, &members, ViewScope::FirstView);
        let baseline = self.pool_profile.subtract(&profile);
        let mut score = SuspicionScore::from_profiles(&profile, &baseline);
        score.signals.extend(surge);
        let baseline_share = baseline.with_assets.ratio();
        let loads_assets =
            baseline_share >= 0.1 && profile.with_assets.ratio() >= 0.75 * baseline_share;
        score.mitigating_points += i32::from(loads_assets && attribute.is_behaviour())
            + attribute.compute_selection_penalty(&profile);
        let is_comparable =
            members.len().min(baseline.client_count() as usize) >= MIN_CLUSTER_CLIENTS;
        if !is_comparable
            || profile.existing_pages.ratio() < 0.5
            || score.points() + MAX_DISTRIBUTION_POINTS < MIN_SUSPECT_POINTS
        {
            return None;
        }
        let distribution = CohortDistribution::from_first_views(self.traffic, &members);
        score.add_distribution_signals(&distribution);
        if matches!(attribute, Attribute::UserAgent | Attribute::Ja4) {
            score
                .signals
                .retain(|signal| *signal != Signal::SingleUserAgent);
        }
        // Moving assets to a CDN changes every client's behaviour at once, so a cluster selected by
        // behaviour also needs a signal that such a change cannot cause.
        let independent_signals = [
            Signal::UnpopularPages,
            Signal::Outdated,
            Signal::Cloud,
            Signal::SingleUserAgent,
        ];
        let is_distinct = !attribute.is_behaviour()
            || independent_signals.iter().any(|&signal| score.has(signal));
        (score.points() >= MIN_SUSPECT_POINTS && distribution.covers_many_pages() && is_distinct)
            .then_some(CandidateCluster { members, score })
    }
}

/// Finds the range of buckets in which `group_counts` is at least three times as high as in the
/// other buckets, both per bucket and as odds relative to `total_counts`.
fn find_surge(group_counts: &[u32], total_counts: &[u32]) -> Option<(Range<usize>, Signal)> {
    let sum_buckets = |buckets: Range<usize>| Proportion {
        count: group_counts[buckets.clone()].iter().sum(),
        total: total_counts[buckets].iter().sum(),
    };
    let overall = sum_buckets(0..group_counts.len());
    let (mut window, mut threshold) = (0..0, overall.ratio());
    let (mut inside, mut outside) = (overall, overall);
    for _ in 0..4 {
        let excess = group_counts
            .iter()
            .zip(total_counts)
            .map(|(&count, &total)| f64::from(count) - threshold * f64::from(total));
        window = find_max_sum_range(excess);
        inside = sum_buckets(window.clone());
        // Add-one smoothing: keeps the baseline rate above zero when few clients fall outside
        // `window`.
        outside = Proportion {
            count: overall.count - inside.count + 1,
            total: overall.total - inside.total + 1,
        };
        if inside.ratio() <= outside.ratio() {
            return None;
        }
        // The logarithmic mean: the share that is equally likely under both Poisson rates.
        threshold = (inside.ratio() - outside.ratio()) / (inside.ratio() / outside.ratio()).ln();
    }
    let compute_rate =
        |share: Proportion, bucket_count: usize| f64::from(share.count) / bucket_count as f64;
    let is_faster = compute_rate(inside, window.len())
        >= 3.0 * compute_rate(outside, group_counts.len() - window.len());
    // Compare odds, because a share above one third cannot triple.
    let compute_odds = |share: Proportion| share.ratio() / (1.0 - share.ratio());
    // The report quotes the shares, so they are not smoothed.
    let to_millionths = |share: Proportion| (share.ratio() * 1e6).ceil() as u32;
    let signal = Signal::Surge {
        inside: to_millionths(inside),
        outside: to_millionths(Proportion {
            count: overall.count - inside.count,
            total: overall.total - inside.total,
        }),
    };
    (is_faster && compute_odds(inside) >= 3.0 * compute_odds(outside)).then_some((window, signal))
}

/// Returns the contiguous range with the largest sum (Kadane's algorithm).
fn find_max_sum_range(values: impl Iterator<Item = f64>) -> Range<usize> {
    let (mut best, mut best_sum) = (0..0, 0.0);
    let (mut start, mut sum) = (0, 0.0);
    for (index, value) in values.enumerate() {
        if sum <= 0.0 {
            (start, sum) = (index, 0.0);
        }
        sum += value;
        if sum > best_sum {
            (best, best_sum) = (start..index + 1, sum);
        }
    }
    best
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sustained_increase_is_a_surge() {
        let surge = find_surge(
            &[5, 4, 60, 55, 6, 70, 5, 5],
            &[100, 90, 160, 150, 100, 170, 100, 100],
        );
        assert_eq!(surge.map(|(window, _)| window), Some(2..6));
    }

    #[test]
    fn change_in_total_traffic_is_not_a_surge() {
        assert!(find_surge(&[10, 10, 80, 10], &[100, 100, 800, 100]).is_none());
        assert!(find_surge(&[10, 10, 10, 10], &[5_000, 100, 100, 100]).is_none());
    }
}
