//! The rules that turn the evidence around one day into conclusions. docs/verdicts.md lists them.

use std::net::IpAddr;

use foldhash::{HashMap, HashSet};
use ipnet::IpNet;

use super::evidence::{BrowserActivity, Claimant, DayEvidence, OperatorSet, TimeSpan};
use super::network_key::NetworkKey;
use crate::address::{get_routable_prefix, has_zeroed_host};

/// A day's conclusions also use the evidence of this many days before and after it, since a proxy
/// can start just before midnight, and a tiny site has few visitors on one day.
pub const EVIDENCE_RADIUS_DAYS: i32 = 1;

/// So many operators' names from one address mean a scanner with probes, and a proxy without.
const MIN_OPERATORS: usize = 3;
/// A network with fewer different browsers may be one household.
const MIN_PROXY_BROWSERS: usize = 4;
/// The other clients near a claimant that suggest a proxy.
const MIN_NEARBY_CLIENTS: usize = 2;
/// A log with fewer browser requests, and fewer different browsers, may be an extract rather than a
/// site's traffic.
const MIN_SITE_BROWSER_REQUESTS: usize = 20;
const MIN_SITE_BROWSERS: usize = 3;
/// So many pages without one asset were fetched by a scraper.
const MIN_SCRAPER_PAGES: usize = 50;
/// At least one in this many of a scanner's requests is a probe or fails.
const SCANNER_FAILURE_RATIO: usize = 5;
/// A scan is a burst, whereas a proxy carries crawlers all day.
const MAX_BURST_SECONDS: i64 = 3 * 60 * 60;
const MIN_ANONYMISED_NETWORKS: usize = 3;
/// One real address in 256 ends in zero, so the minimum rises by one for this many networks.
const ANONYMISED_NETWORK_RATIO: usize = 25;

/// How far the addresses of one day are known to be the clients' own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum AddressTrust {
    /// A verified crawler came from its own address.
    Confirmed,
    /// No verified crawler came, in too little traffic for that to be surprising.
    #[default]
    Unconfirmed,
    /// No verified crawler came, although a real site nearly always has one.
    Doubtful,
    /// No verified crawler came, and nearly every peer forwards for another address.
    AllProxies,
}

#[derive(Clone, Debug, Default)]
pub(super) struct DayConclusions {
    pub trust: AddressTrust,
    /// Addresses whose host part is zero are anonymised.
    pub is_anonymised: bool,
    pub scanners: HashSet<IpAddr>,
    /// The claimants that are proxies.
    pub proxies: HashSet<IpAddr>,
    /// The /24 and /48 networks that behave as proxies.
    pub proxy_networks: HashSet<IpNet>,
    /// Those networks carry most browser requests, so they are the site's own proxies, and not
    /// gateways that some visitors share.
    pub is_site_proxied: bool,
}

/// The evidence about one network, from all days within the radius.
#[derive(Clone, Copy)]
struct NetworkEvidence {
    served_browsers: DistinctCount,
    asset_browsers: DistinctCount,
    served_count: usize,
    failed_count: usize,
    /// Only from addresses that sent no probe.
    operators: OperatorSet,
    has_probe: bool,
    claim_times: Option<TimeSpan>,
    forwards_verified_address: bool,
}

impl Default for NetworkEvidence {
    fn default() -> Self {
        Self {
            served_browsers: DistinctCount::default(),
            asset_browsers: DistinctCount::default(),
            served_count: 0,
            failed_count: 0,
            operators: OperatorSet::EMPTY,
            has_probe: false,
            claim_times: None,
            forwards_verified_address: false,
        }
    }
}

impl NetworkEvidence {
    /// Whether it has no browser requests, or they fail as often as a scanner's.
    fn has_failing_browsers(&self) -> bool {
        self.failed_count * SCANNER_FAILURE_RATIO >= self.failed_count + self.served_count
    }

    /// Whether all of its traffic is one scan, including any requests under browsers' names.
    fn is_single_scan(&self) -> bool {
        let is_burst = |times: TimeSpan| times.last - times.first <= MAX_BURST_SECONDS;
        self.has_probe && self.claim_times.is_some_and(is_burst) && self.has_failing_browsers()
    }

    fn is_proxy(&self) -> bool {
        let has_mixed_clients = self.served_browsers.count >= MIN_PROXY_BROWSERS
            && self.operators.count() >= MIN_OPERATORS;
        self.forwards_verified_address
            || self.asset_browsers.count >= MIN_PROXY_BROWSERS && !self.is_single_scan()
            || has_mixed_clients
    }

    /// Whether it has a browser, and enough browsers or operators besides `claimant`.
    fn has_other_clients(&self, claimant: &Claimant) -> bool {
        let own_count = usize::from(!claimant.has_probe);
        let operator_count = self.operators.count().saturating_sub(own_count);
        let browser_count = self.served_browsers.count;
        browser_count > 0 && browser_count + operator_count >= MIN_NEARBY_CLIENTS
    }

    /// Whether `claimant` may itself have sent the browser requests, as a scanner or a scraper.
    fn may_be_one_client(&self, claimant: &Claimant) -> bool {
        self.asset_browsers.count == 0
            && match claimant.has_probe {
                true => self.has_failing_browsers() && self.operators.count() == 0,
                false => {
                    self.served_count >= MIN_SCRAPER_PAGES && self.operators.count() < MIN_OPERATORS
                }
            }
    }
}

/// Counts different user agents, up to the highest threshold.
#[derive(Clone, Copy, Default)]
struct DistinctCount {
    hashes: [u16; MIN_PROXY_BROWSERS],
    count: usize,
}

impl DistinctCount {
    fn add(&mut self, hash: u16) {
        if self.count < MIN_PROXY_BROWSERS && !self.hashes[..self.count].contains(&hash) {
            self.hashes[self.count] = hash;
            self.count += 1;
        }
    }
}

/// Unless `includes_all_claimants`, omits the networks that have only claimants with few names,
/// which can be very many. A day with a verified crawler does not need them.
fn group_by_network(
    window: &[&DayEvidence],
    includes_all_claimants: bool,
    get_key: impl Fn(IpAddr) -> NetworkKey,
) -> HashMap<NetworkKey, NetworkEvidence> {
    let mut networks = HashMap::<NetworkKey, NetworkEvidence>::default();
    for sample in window.iter().flat_map(|day| &day.browsers) {
        let network = networks.entry(get_key(sample.network)).or_default();
        if sample.activity == BrowserActivity::Other {
            network.failed_count += 1;
        } else {
            network.served_count += 1;
            network.served_browsers.add(sample.user_agent_hash);
        }
        if sample.activity == BrowserActivity::ReceivedAsset {
            network.asset_browsers.add(sample.user_agent_hash);
        }
    }
    let claimants = window.iter().flat_map(|day| &day.claimants);
    for (&address, claimant) in claimants.clone() {
        if includes_all_claimants || claimant.forwards_verified_address || has_many_names(claimant)
        {
            networks.entry(get_key(address)).or_default();
        }
    }
    for (&address, claimant) in claimants {
        let Some(network) = networks.get_mut(&get_key(address)) else {
            continue;
        };
        network.forwards_verified_address |= claimant.forwards_verified_address;
        network.has_probe |= claimant.has_probe;
        let times = network.claim_times.get_or_insert(claimant.times);
        times.extend(claimant.times);
        if !claimant.has_probe {
            network.operators.extend(claimant.operators);
        }
    }
    networks
}

fn has_many_names(claimant: &Claimant) -> bool {
    claimant.operators.count() >= MIN_OPERATORS
}

/// `window` holds `day` and the other days within [`EVIDENCE_RADIUS_DAYS`] of it.
pub(super) fn conclude_day(day: &DayEvidence, window: &[&DayEvidence]) -> DayConclusions {
    let lacks_verified_crawler = day.verified_times.is_none();
    let networks = group_by_network(window, false, NetworkKey::routable);
    let wide_networks = group_by_network(window, lacks_verified_crawler, NetworkKey::wide);
    let proxy_networks: HashSet<_> = networks
        .iter()
        .filter(|(_, network)| network.is_proxy())
        .map(|(key, _)| get_routable_prefix(key.first_address()))
        .collect();
    let is_in_proxy_network = |address| {
        !proxy_networks.is_empty() && proxy_networks.contains(&get_routable_prefix(address))
    };
    let is_proxy = |address, claimant: &Claimant| {
        let network = networks.get(&NetworkKey::routable(address));
        let wide_network = wide_networks.get(&NetworkKey::wide(address));
        if is_in_proxy_network(address) || has_many_names(claimant) && !claimant.has_probe {
            true
        } else if has_many_names(claimant) && network.is_some_and(NetworkEvidence::is_single_scan) {
            false
        } else if wide_network.is_some_and(|wide| wide.forwards_verified_address) {
            true
        } else if day.has_verified_crawler_during(claimant) {
            // Some clients may bypass the proxy, so a verified crawler does not rule it out.
            network.is_some_and(|network| {
                network.has_other_clients(claimant) && !network.may_be_one_client(claimant)
            })
        } else {
            wide_network.is_some_and(|wide| wide.has_other_clients(claimant))
        }
    };

    let (mut scanners, mut proxies) = (HashSet::default(), HashSet::default());
    for (&address, claimant) in &day.claimants {
        if is_proxy(address, claimant) {
            proxies.insert(address);
        } else if has_many_names(claimant) {
            scanners.insert(address);
        }
    }

    let proxied_samples = day
        .browsers
        .iter()
        .filter(|sample| is_in_proxy_network(sample.network));
    DayConclusions {
        trust: assess_trust(day, window, &wide_networks),
        is_anonymised: window.iter().any(|day| is_anonymised(day)),
        is_site_proxied: 2 * proxied_samples.count() >= day.browsers.len(),
        scanners,
        proxies,
        proxy_networks,
    }
}

fn assess_trust(
    day: &DayEvidence,
    window: &[&DayEvidence],
    wide_networks: &HashMap<NetworkKey, NetworkEvidence>,
) -> AddressTrust {
    let samples = window.iter().flat_map(|day| &day.browsers);
    let mut browsers = DistinctCount::default();
    for sample in samples.clone() {
        browsers.add(sample.user_agent_hash);
    }
    let forwarded_count = day
        .browsers
        .iter()
        .filter(|sample| sample.is_forwarded)
        .count();
    if day.verified_times.is_some() {
        AddressTrust::Confirmed
    } else if forwarded_count >= MIN_SITE_BROWSER_REQUESTS
        && 10 * forwarded_count >= 9 * day.browsers.len()
    {
        AddressTrust::AllProxies
    } else if samples.count() >= MIN_SITE_BROWSER_REQUESTS
        || browsers.count >= MIN_SITE_BROWSERS
        || wide_networks
            .values()
            .any(|network| network.operators.count() > 1)
    {
        AddressTrust::Doubtful
    } else {
        AddressTrust::Unconfirmed
    }
}

fn is_anonymised(day: &DayEvidence) -> bool {
    let zeroed_count = day
        .browsers
        .iter()
        .filter(|sample| sample.has_zeroed_host)
        .count()
        + day
            .claimants
            .keys()
            .filter(|&&address| has_zeroed_host(address))
            .count();
    if zeroed_count < MIN_ANONYMISED_NETWORKS {
        return false;
    }
    let browsers = day
        .browsers
        .iter()
        .map(|sample| (sample.network, sample.has_zeroed_host));
    let claimants = day.claimants.keys().map(|&address| {
        (
            get_routable_prefix(address).addr(),
            has_zeroed_host(address),
        )
    });
    let networks: HashSet<_> = browsers.chain(claimants).collect();
    let zeroed_count = networks.iter().filter(|(_, is_zeroed)| *is_zeroed).count();
    zeroed_count >= MIN_ANONYMISED_NETWORKS + networks.len() / ANONYMISED_NETWORK_RATIO
}
