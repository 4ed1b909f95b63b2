//! What the requests of each UTC day show about their addresses.
//!
//! Every value is a set, a minimum or a maximum. Merging is therefore commutative and idempotent,
//! and the result does not depend on the order of the input or on how it is split.
//!
//! Stores persist [`DayEvidence`] in a positional encoding: a change to its fields, or to those of
//! the types in it, needs a store migration.

use std::collections::BTreeMap;
use std::net::IpAddr;

use crawltally_model::Day;
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::network_key::NetworkKey;

/// The browser requests that are sampled from each day.
const MAX_BROWSER_SAMPLES: usize = 256;
/// Past this many claimants on all days together, the least informative are evicted.
const MAX_CLAIMANTS: usize = 100_000;

/// Identifies an input within one scan. It is not stored.
pub type InputNumber = (u32, u32);

/// The first and the last of some Unix times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimeSpan {
    pub first: i64,
    pub last: i64,
}

impl TimeSpan {
    pub fn at(time: i64) -> Self {
        Self {
            first: time,
            last: time,
        }
    }

    #[inline]
    pub fn extend(&mut self, other: Self) {
        (self.first, self.last) = (self.first.min(other.first), self.last.max(other.last));
    }

    pub(super) fn overlaps(self, other: Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }
}

/// The three smallest hashes of some operators' names, which is enough to count up to three.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OperatorSet([u16; 3]);

impl OperatorSet {
    const UNUSED: u16 = u16::MAX;
    pub const EMPTY: Self = Self([Self::UNUSED; 3]);

    pub fn from_name(operator: &str) -> Self {
        let hash = (xxh3_64(operator.as_bytes()) % u64::from(Self::UNUSED)) as u16;
        Self([hash, Self::UNUSED, Self::UNUSED])
    }

    #[inline]
    pub fn extend(&mut self, other: Self) {
        if *self == other {
            return;
        }
        for hash in other.0 {
            if hash < self.0[2] && !self.0.contains(&hash) {
                self.0[2] = hash;
                self.0.sort_unstable();
            }
        }
    }

    pub(super) fn count(self) -> usize {
        self.0.iter().filter(|&&hash| hash != Self::UNUSED).count()
    }
}

/// An address that sent requests under crawlers' names which no list verified.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claimant {
    pub operators: OperatorSet,
    pub has_probe: bool,
    /// A forwarding header named an address that would have verified the bot.
    pub forwards_verified_address: bool,
    pub times: TimeSpan,
    /// The first input in which it appears.
    #[serde(skip)]
    pub input: InputNumber,
}

impl Claimant {
    #[inline]
    pub fn merge(&mut self, other: Self) {
        self.operators.extend(other.operators);
        self.has_probe |= other.has_probe;
        self.forwards_verified_address |= other.forwards_verified_address;
        self.times.extend(other.times);
        self.input = self.input.min(other.input);
    }

    /// How much it tells about scanners and proxies, from 0.
    fn weight(&self) -> usize {
        let signs = usize::from(self.has_probe) + usize::from(self.forwards_verified_address);
        self.operators.count().saturating_sub(1) + signs
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum BrowserActivity {
    /// An error, a redirect or a request for a secret file.
    Other,
    ReceivedPage,
    /// A style, script, image or font, as a browser loads for a page that a person views.
    ReceivedAsset,
}

/// One request by a browser. It holds the visitor's network, not the visitor's address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BrowserSample {
    /// See [`rank_browser_request`].
    pub rank: u32,
    /// The first address of its /24 or /48.
    pub network: IpAddr,
    pub user_agent_hash: u16,
    pub activity: BrowserActivity,
    pub has_zeroed_host: bool,
    /// The peer named another address in a forwarding header, and was not trusted.
    pub is_forwarded: bool,
    /// See [`Claimant::input`].
    #[serde(skip)]
    pub input: InputNumber,
}

/// A hash of a request's content. Each day samples the requests with the lowest ranks, so the
/// sample is the same in whichever order they are read. Stores depend on this function.
#[inline(always)]
pub fn rank_browser_request(time: i64, bytes: u64) -> u32 {
    let mixed = (time as u32).wrapping_mul(0x9e37_79b1) ^ (bytes as u32).wrapping_mul(0x85eb_ca6b);
    (mixed ^ mixed >> 15).wrapping_mul(0xc2b2_ae35)
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DayEvidence {
    /// When verified crawlers came, which shows that the log holds clients' own addresses.
    pub(super) verified_times: Option<TimeSpan>,
    pub(super) claimants: HashMap<IpAddr, Claimant>,
    /// In ascending order.
    pub(super) browsers: Vec<BrowserSample>,
}

impl DayEvidence {
    pub fn add_verified_times(&mut self, times: TimeSpan) {
        self.verified_times.get_or_insert(times).extend(times);
    }

    #[inline]
    pub fn add_claimant(&mut self, address: IpAddr, claimant: Claimant) {
        // `get_mut` is inlined, unlike `entry`, and most addresses send many requests.
        match self.claimants.get_mut(&address) {
            Some(known) => known.merge(claimant),
            None => _ = self.claimants.insert(address, claimant),
        }
    }

    pub fn add_browsers(&mut self, samples: impl IntoIterator<Item = BrowserSample>) {
        self.browsers.extend(samples);
        // The stable sort merges the new samples into the sorted run.
        self.browsers.sort();
        // Equal requests in several inputs are one sample, as they are once stored.
        self.browsers.dedup_by(|next, first| {
            BrowserSample {
                input: first.input,
                ..*next
            } == *first
        });
        self.browsers.truncate(MAX_BROWSER_SAMPLES);
        self.browsers
            .shrink_to(MAX_BROWSER_SAMPLES + MAX_BROWSER_SAMPLES / 8);
    }

    /// The highest rank with which a browser request can still enter the sample.
    pub fn max_browser_rank(&self) -> u32 {
        match self.browsers.last() {
            Some(last) if self.browsers.len() == MAX_BROWSER_SAMPLES => last.rank,
            _ => u32::MAX,
        }
    }

    /// Whether the log is known to hold clients' own addresses at some time of `claimant`'s visit.
    pub(super) fn has_verified_crawler_during(&self, claimant: &Claimant) -> bool {
        self.verified_times
            .is_some_and(|times| times.overlaps(claimant.times))
    }

    fn evict_claimants(&mut self, min_weight: usize) {
        let browser_networks: HashSet<_> = self
            .browsers
            .iter()
            .map(|sample| NetworkKey::wide(sample.network))
            .collect();
        let mut claimants = std::mem::take(&mut self.claimants);
        claimants.retain(|&address, claimant| {
            let may_be_proxy = !self.has_verified_crawler_during(claimant)
                && browser_networks.contains(&NetworkKey::wide(address));
            claimant.weight() + usize::from(may_be_proxy) >= min_weight
        });
        claimants.shrink_to_fit();
        self.claimants = claimants;
    }

    pub fn merge(&mut self, other: &Self) {
        if let Some(times) = other.verified_times {
            self.add_verified_times(times);
        }
        for (&address, &claimant) in &other.claimants {
            self.add_claimant(address, claimant);
        }
        self.add_browsers(other.browsers.iter().copied());
    }
}

/// The evidence of every day of a scan, in bounded memory.
#[derive(Debug, Default)]
pub struct AddressEvidence {
    days: BTreeMap<Day, DayEvidence>,
    claimant_count: usize,
}

impl AddressEvidence {
    pub fn days(&self) -> &BTreeMap<Day, DayEvidence> {
        &self.days
    }

    pub fn claimant_count(&self) -> usize {
        self.claimant_count
    }

    /// Lets `add` add to the evidence of `day`.
    pub fn update_day<T>(&mut self, day: Day, add: impl FnOnce(&mut DayEvidence) -> T) -> T {
        let evidence = self.days.entry(day).or_default();
        let previous_count = evidence.claimants.len();
        let result = add(evidence);
        self.claimant_count += evidence.claimants.len() - previous_count;
        if self.claimant_count > MAX_CLAIMANTS {
            self.evict_claimants();
        }
        result
    }

    /// Evicts claimants in order of weight until half of the limit is free. Addresses with one name
    /// and no probe go first, and are nearly always all that has to go.
    #[cold]
    fn evict_claimants(&mut self) {
        for min_weight in 1.. {
            for day in self.days.values_mut() {
                day.evict_claimants(min_weight);
            }
            self.claimant_count = self.days.values().map(|day| day.claimants.len()).sum();
            if self.claimant_count <= MAX_CLAIMANTS / 2 {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn create_claimant(operator: u32, has_probe: bool) -> Claimant {
        Claimant {
            operators: OperatorSet::from_name(&operator.to_string()),
            has_probe,
            forwards_verified_address: false,
            times: TimeSpan::at(operator.into()),
            input: (operator, 0),
        }
    }

    fn collect_evidence(seeds: &[u32]) -> DayEvidence {
        let mut evidence = DayEvidence::default();
        for &seed in seeds {
            let address = Ipv4Addr::from(seed % 50).into();
            evidence.add_claimant(address, create_claimant(seed % 7, seed % 31 == 0));
            evidence.add_verified_times(TimeSpan::at(seed.into()));
            evidence.add_browsers([BrowserSample {
                rank: rank_browser_request((seed % 700).into(), 0),
                network: address,
                user_agent_hash: 0,
                activity: BrowserActivity::ReceivedPage,
                has_zeroed_host: false,
                is_forwarded: false,
                input: (seed % 3, 0),
            }]);
        }
        evidence
    }

    #[test]
    fn merge_is_independent_of_split_order_and_repetition() {
        let config = ProptestConfig {
            cases: 32,
            rng_seed: RngSeed::Fixed(1),
            ..Default::default()
        };
        proptest!(config, |(seeds in prop::collection::vec(0..5_000_u32, 1..1_500), split: usize)| {
            let (left, right) = seeds.split_at(split % seeds.len());
            let mut merged = collect_evidence(right);
            merged.merge(&collect_evidence(left));
            merged.merge(&collect_evidence(right));
            prop_assert_eq!(merged, collect_evidence(&seeds));
        });
    }

    #[test]
    fn flood_of_addresses_does_not_evict_a_scanner() {
        let (mut evidence, scanner) = (AddressEvidence::default(), IpAddr::from([203, 0, 113, 9]));
        for operator in 0..3 {
            evidence.update_day(Day(0), |day| {
                day.add_claimant(scanner, create_claimant(operator, true))
            });
        }
        for number in 0..2 * MAX_CLAIMANTS as u32 {
            let claimant = create_claimant(0, number % 2 == 0);
            evidence.update_day(Day(0), |day| {
                day.add_claimant(Ipv4Addr::from(number).into(), claimant)
            });
        }
        let claimants = &evidence.days()[&Day(0)].claimants;
        assert!(claimants.len() <= MAX_CLAIMANTS);
        assert_eq!(claimants[&scanner].operators.count(), 3);
    }
}
