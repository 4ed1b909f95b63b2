//! Separates a fleet's clients from the humans who share some of its attributes.
//!
//! The pool is modelled as a mixture of two populations, the fleet and humans. Within each, a
//! client's user agent, network, time, first page and behaviour are assumed to be independent
//! (naive Bayes). Expectation-maximisation fits both populations, starting from a candidate
//! cluster, and gives each client a probability of belonging to the fleet.

use std::iter::zip;

use foldhash::HashMap;
use rayon::prelude::*;

use super::addresses::is_consistent_with_score;
use super::candidates::{CandidateCluster, TimeBuckets};
use crate::traffic::{ClientId, Traffic};

const ITERATIONS: usize = 16;
/// The number of clients per parallel task.
const BLOCK_SIZE: usize = 4_096;
/// The minimum weight of the pool's overall distribution in each population's distribution.
const MIN_SMOOTHING: f64 = 0.0005;
/// A feature value with fewer clients than this is replaced by a coarser one, to avoid overfitting.
const MIN_CLIENTS_PER_VALUE: usize = 8;
/// A client is assigned to the fleet at or above this probability.
const MIN_MEMBER_PROBABILITY: f32 = 0.9;

pub struct Classification {
    pub members: Vec<ClientId>,
    /// Clients with a probability from 0.5 to below [`MIN_MEMBER_PROBABILITY`].
    pub uncertain: Vec<ClientId>,
    /// The expected number of humans in `members`.
    pub expected_false_positives: f64,
}

/// Fits the model to `pool`, starting from `cluster`, and classifies each client.
pub fn classify_clients(
    traffic: &Traffic,
    pool: &[ClientId],
    cluster: &CandidateCluster,
) -> Classification {
    let features: Vec<_> = FeatureKind::ALL
        .into_par_iter()
        .map(|kind| Feature::new(traffic, pool, kind))
        .collect();
    let weights = compute_weights(traffic, pool);
    let is_eligible = pool.par_iter().zip(&weights).map(|(&id, &weight)| {
        weight == 1.0 && is_consistent_with_score(traffic, &traffic[id], &cluster.score)
    });
    let is_eligible: Vec<_> = is_eligible.collect();
    let mut cluster_members = cluster.members.iter().peekable();
    let probabilities = pool.iter().zip(&is_eligible).map(|(id, &is_eligible)| {
        if cluster_members.next_if_eq(&id).is_some() && is_eligible {
            0.9
        } else {
            0.0
        }
    });
    let mut probabilities: Vec<f32> = probabilities.collect();

    let model = MixtureModel {
        total: weights.iter().copied().map(f64::from).sum(),
        totals: features
            .par_iter()
            .map(|feature| feature.sum_by_value(&weights))
            .collect(),
        features,
    };
    for iteration in 0..ITERATIONS {
        // Early iterations smooth more, so that the fleet can gain values that the cluster lacks,
        // such as its other user agents.
        let smoothing = if iteration < ITERATIONS / 2 {
            0.02
        } else {
            MIN_SMOOTHING
        };
        model.run_iteration(&mut probabilities, &is_eligible, smoothing);
    }

    let select_by_probability = |low: f32, high: f32| {
        pool.iter()
            .zip(&probabilities)
            .filter(move |(_, probability)| (low..high).contains(*probability))
    };
    Classification {
        members: select_by_probability(MIN_MEMBER_PROBABILITY, 2.0)
            .map(|(&id, _)| id)
            .collect(),
        uncertain: select_by_probability(0.5, MIN_MEMBER_PROBABILITY)
            .map(|(&id, _)| id)
            .collect(),
        expected_false_positives: select_by_probability(MIN_MEMBER_PROBABILITY, 2.0)
            .map(|(_, &probability)| f64::from(1.0 - probability))
            .sum(),
    }
}

struct MixtureModel {
    features: Vec<Feature>,
    /// The total weight of the pool.
    total: f64,
    /// The total weight of the clients with each value, by feature and value.
    totals: Vec<Vec<f64>>,
}

impl MixtureModel {
    /// Runs one iteration: estimates both populations from `probabilities`, then recomputes
    /// `probabilities` from those estimates.
    fn run_iteration(&self, probabilities: &mut [f32], is_eligible: &[bool], smoothing: f64) {
        let fleet_sums: Vec<_> = self
            .features
            .par_iter()
            .map(|feature| feature.sum_by_value(probabilities))
            .collect();
        let fleet_weight = fleet_sums[0].iter().sum::<f64>().max(1e-3);
        let human_weight = (self.total - fleet_weight).max(1e-3);
        let compute_likelihood_ratio = |(fleet_sum, pool_sum): (&f64, &f64)| {
            let smooth_share = |share: f64, smoothing: f64| {
                share * (1.0 - smoothing) + smoothing * pool_sum / self.total
            };
            let human_share = (pool_sum - fleet_sum).max(0.0) / human_weight;
            (smooth_share(fleet_sum / fleet_weight, smoothing)
                / smooth_share(human_share, MIN_SMOOTHING)) as f32
        };
        let likelihood_ratios = zip(&fleet_sums, &self.totals);
        let likelihood_ratios: Vec<Vec<f32>> = likelihood_ratios
            .map(|(fleet_sums, pool_sums)| {
                zip(fleet_sums, pool_sums)
                    .map(compute_likelihood_ratio)
                    .collect()
            })
            .collect();
        let prior_odds = (fleet_weight / human_weight) as f32;

        // Process one feature at a time over a block that fits in the cache, to keep the inner
        // loops tight.
        let blocks = probabilities.par_chunks_mut(BLOCK_SIZE).enumerate();
        blocks.for_each(|(block, probabilities)| {
            let start = block * BLOCK_SIZE;
            probabilities.fill(1.0);
            for (feature, likelihood_ratios) in zip(&self.features, &likelihood_ratios) {
                for (product, &value) in zip(&mut *probabilities, &feature.values[start..]) {
                    *product *= likelihood_ratios[value as usize];
                }
            }
            for (probability, &is_eligible) in zip(probabilities, &is_eligible[start..]) {
                let odds = if is_eligible {
                    prior_odds * *probability
                } else {
                    0.0
                };
                *probability = 1.0 - 1.0 / (1.0 + odds);
            }
        });
    }
}

/// Returns each client's weight. A spike of visitors to one page violates the independence
/// assumption, so those clients get a weight below 1, which also excludes them from the fleet.
fn compute_weights(traffic: &Traffic, pool: &[ClientId]) -> Vec<f32> {
    let get_first_page = |id: &ClientId| traffic.first_view(&traffic[*id]).page;
    let mut pages: Vec<_> = pool.par_iter().map(get_first_page).collect();
    pages.par_sort_unstable();
    let page_groups = pages.chunk_by(|a, b| a == b);
    let spike_threshold = (pool.len() / 200).max(10 * pool.len() / page_groups.clone().count());
    let spikes = page_groups.filter(|group| group.len() > spike_threshold);
    let weights: HashMap<_, _> = spikes
        .map(|group| (group[0], spike_threshold as f32 / group.len() as f32))
        .collect();
    pool.par_iter()
        .map(|id| weights.get(&get_first_page(id)).copied().unwrap_or(1.0))
        .collect()
}

#[derive(Clone, Copy)]
enum FeatureKind {
    UserAgent,
    Network,
    Time,
    FirstPage,
    Behaviour,
}

impl FeatureKind {
    const ALL: [Self; 5] = [
        Self::UserAgent,
        Self::Network,
        Self::Time,
        Self::FirstPage,
        Self::Behaviour,
    ];
}

/// One categorical feature of each client in the pool, encoded as an index below `cardinality`.
struct Feature {
    values: Vec<u32>,
    cardinality: usize,
}

impl Feature {
    fn new(traffic: &Traffic, pool: &[ClientId], kind: FeatureKind) -> Self {
        let buckets = TimeBuckets::new(traffic, pool.len());
        let mut indices = HashMap::default();
        let mut distinct_values: Vec<(u64, u64, usize)> = Vec::new();
        let values = pool.iter().map(|&id| {
            let (exact, coarse) = extract_feature(traffic, &buckets, id, kind);
            let index = *indices.entry(exact).or_insert_with(|| {
                distinct_values.push((exact, coarse, 0));
                distinct_values.len() as u32 - 1
            });
            distinct_values[index as usize].2 += 1;
            index
        });
        let mut values: Vec<_> = values.collect();

        let mut indices = HashMap::default();
        let merged_indices = distinct_values
            .into_iter()
            .map(|(exact, coarse, client_count)| {
                let next_index = indices.len() as u32;
                let key = if client_count >= MIN_CLIENTS_PER_VALUE {
                    exact
                } else {
                    !coarse
                };
                *indices.entry(key).or_insert(next_index)
            });
        let merged_indices: Vec<_> = merged_indices.collect();
        values
            .iter_mut()
            .for_each(|value| *value = merged_indices[*value as usize]);
        Self {
            values,
            cardinality: indices.len(),
        }
    }

    /// Sums `amounts`, which has one entry per client, by feature value.
    fn sum_by_value(&self, amounts: &[f32]) -> Vec<f64> {
        // Adjacent clients often share a value. Separate accumulators break the dependency between
        // consecutive additions.
        const LANES: usize = 4;
        let mut sums = vec![[0.0; LANES]; self.cardinality];
        for (index, (&value, &amount)) in zip(&self.values, amounts).enumerate() {
            sums[value as usize][index % LANES] += f64::from(amount);
        }
        sums.iter().map(|lanes| lanes.iter().sum()).collect()
    }
}

/// Returns a client's exact value of a feature, and the coarse value to use if the exact one is
/// rare. Attributes that are correlated among humans are combined into one feature.
fn extract_feature(
    traffic: &Traffic,
    buckets: &TimeBuckets,
    id: ClientId,
    kind: FeatureKind,
) -> (u64, u64) {
    let client = &traffic[id];
    let (first_view, views) = (traffic.first_view(client), traffic.views(client));
    let (exact, coarse): (u64, u64) = match kind {
        FeatureKind::UserAgent => (
            u64::from(client.key.agent) << 16 | u64::from(client.ja4_id),
            client.is_outdated.into(),
        ),
        FeatureKind::Network => (client.network.into(), client.is_in_cloud.into()),
        FeatureKind::Time => (buckets.get_index(traffic, id) as u64, 0),
        FeatureKind::FirstPage => (
            first_view.section.into(),
            u64::from(first_view.popularity) << 1 | u64::from(first_view.is_trap),
        ),
        FeatureKind::Behaviour => {
            let follows_links = views[1..]
                .iter()
                .any(|view| view.referrer != first_view.referrer);
            let flags = [
                client.key.has_address(),
                client.loads_assets,
                follows_links,
                first_view.has_referrer(),
            ];
            let view_count_bucket = u64::from(client.view_count.ilog2().min(3));
            (
                first_view.referrer.into(),
                flags
                    .iter()
                    .fold(view_count_bucket, |bits, &flag| bits << 1 | u64::from(flag)),
            )
        }
    };
    (exact << 12 | coarse, coarse)
}
