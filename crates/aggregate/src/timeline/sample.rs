//! A bounded, mergeable sample of requests, from which a client's share of a measure is estimated.
//!
//! This is threshold sampling: a request is kept with the probability `amount / threshold`, and then
//! represents the larger of the two. A full sample doubles its threshold. The random numbers are
//! hashes of the requests, so the sample does not depend on the order in which parts are merged.

use std::net::IpAddr;

use crawltally_bots::BotId;
use crawltally_model::{SECONDS_PER_DAY, VerificationResult};

use super::time_steps::{SECONDS_PER_HOUR, floor_time};

/// The quantity to which a request's probability of being sampled is proportional.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SampleMeasure {
    Hits,
    Bytes,
    /// In microseconds.
    Duration,
}

impl SampleMeasure {
    /// The binary logarithm of the initial threshold: 64 requests, 8 MiB or 17 seconds. Stored
    /// samples depend on it.
    #[inline(always)]
    pub(super) const fn threshold_bits(self) -> u32 {
        match self {
            Self::Hits => 6,
            Self::Bytes => 23,
            Self::Duration => 24,
        }
    }

    fn max_sample_size(self) -> usize {
        match self {
            Self::Hits => 128,
            Self::Bytes | Self::Duration => 512,
        }
    }

    /// Hits are sampled separately in each UTC hour, and the other measures in each UTC day.
    pub fn get_period_start(self, time: i64) -> i64 {
        match self {
            Self::Hits => floor_time(time, SECONDS_PER_HOUR),
            Self::Bytes | Self::Duration => floor_time(time, SECONDS_PER_DAY),
        }
    }
}

/// One request, or several identical ones.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SampledRequest {
    pub time: i64,
    /// A hash of the request, which decides up to which threshold it stays in the sample.
    pub rank: u32,
    /// The amount of the measure that it represents at the initial threshold.
    pub weight: u64,
    /// The number of requests that it represents at the initial threshold.
    pub hits: u64,
    /// `None` if it is a proxy's, anonymised, not needed or not logged.
    pub address: Option<IpAddr>,
    pub bot: Option<(BotId, VerificationResult)>,
    /// The verdict in `bot` can still change.
    pub is_provisional: bool,
    pub user_agent_hash: u16,
    /// See [`write_url_pattern`](crawltally_model::write_url_pattern).
    pub pattern: Box<[u8]>,
    /// The logged country code, in upper case. A store does not keep it.
    pub country: Option<[u8; 2]>,
}

#[derive(Clone, Debug, Default)]
pub struct WeightedSample {
    /// The number of times that the threshold has doubled.
    pub level: u8,
    pub requests: Vec<SampledRequest>,
}

impl WeightedSample {
    fn compute_threshold(&self, measure: SampleMeasure) -> u64 {
        let bits = measure.threshold_bits() + u32::from(self.level);
        1_u64.checked_shl(bits).unwrap_or(u64::MAX)
    }

    /// Whether a request with this `weight` and `rank` belongs in the sample.
    pub(super) fn accepts(&self, weight: u64, rank: u32, measure: SampleMeasure) -> bool {
        is_sampled(weight, rank, self.compute_threshold(measure))
    }

    /// Adds a request that the sample [accepts](Self::accepts).
    pub(super) fn add(&mut self, request: SampledRequest, measure: SampleMeasure) {
        self.requests.push(request);
        if self.requests.len() > measure.max_sample_size() {
            self.subsample(measure);
        }
    }

    pub(super) fn merge(&mut self, other: Self, measure: SampleMeasure) {
        self.level = self.level.max(other.level);
        self.requests.extend(other.requests);
        self.subsample(measure);
        self.requests.shrink_to_fit();
    }

    /// Applies the threshold, and doubles it until the sample is within its size limit.
    fn subsample(&mut self, measure: SampleMeasure) {
        loop {
            let threshold = self.compute_threshold(measure);
            self.requests
                .retain(|request| is_sampled(request.weight, request.rank, threshold));
            if self.requests.len() <= measure.max_sample_size() || threshold == u64::MAX {
                return self.requests.shrink_to(measure.max_sample_size());
            }
            self.level += 1;
        }
    }

    /// Yields each request with the amount of `measure` that it represents.
    pub(super) fn iter_estimates(
        &self,
        measure: SampleMeasure,
    ) -> impl Iterator<Item = (&SampledRequest, u64)> {
        let threshold = self.compute_threshold(measure);
        let requests = self.requests.iter();
        requests.map(move |request| (request, request.weight.max(threshold)))
    }
}

fn is_sampled(weight: u64, rank: u32, threshold: u64) -> bool {
    u128::from(weight) << u32::BITS > u128::from(threshold) * u128::from(rank)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MEASURE: SampleMeasure = SampleMeasure::Hits;

    fn collect_sample(ranks: &[u32]) -> WeightedSample {
        let mut sample = WeightedSample::default();
        for &rank in ranks {
            let request = SampledRequest {
                time: 0,
                rank,
                weight: 64,
                hits: 64,
                address: None,
                bot: None,
                is_provisional: false,
                user_agent_hash: 0,
                pattern: Box::default(),
                country: None,
            };
            if sample.accepts(request.weight, rank, MEASURE) {
                sample.add(request, MEASURE);
            }
        }
        sample
    }

    #[test]
    fn merged_sample_is_independent_of_the_split_and_estimates_the_total() {
        let mut rng = fastrand::Rng::with_seed(17);
        let ranks = Vec::from_iter((0..5_000).map(|_| rng.u32(..)));
        let mut expected = collect_sample(&ranks);
        expected.requests.sort();
        for split in [0, 1, 130, 2_500, 4_990] {
            let mut merged = collect_sample(&ranks[split..]);
            merged.merge(collect_sample(&ranks[..split]), MEASURE);
            merged.requests.sort();
            assert_eq!(merged.level, expected.level);
            assert_eq!(merged.requests, expected.requests);
        }
        let estimates = expected.iter_estimates(MEASURE);
        let total: u64 = estimates.map(|(_, amount)| amount).sum();
        assert!(total.abs_diff(5_000 * 64) < 100_000, "{total}");
    }
}
