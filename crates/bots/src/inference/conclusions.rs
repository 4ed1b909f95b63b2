//! The conclusions about each day's addresses, and their effect on verdicts.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use crawltally_model::{Day, Reason, Verdict, VerificationResult};
use foldhash::HashMap;
use ipnet::IpNet;
use rayon::prelude::*;

use super::evidence::{DayEvidence, InputNumber};
use super::rules::{AddressTrust, DayConclusions, EVIDENCE_RADIUS_DAYS, conclude_day};
use crate::address::{get_routable_prefix, has_zeroed_host};
use crate::catalogue::{Bot, BotId};
use crate::verify::{ClientAddress, VerificationCache};

/// Which addresses are scanners, proxies or anonymised on each UTC day.
#[derive(Clone, Debug, Default)]
pub struct AddressInference {
    days: HashMap<Day, DayConclusions>,
}

/// What the conclusions say about one input.
#[derive(Default)]
pub struct InputInference {
    pub is_anonymised: bool,
    pub proxy_networks: BTreeSet<IpNet>,
    /// Nearly every peer forwards for another address. They are not in `proxy_networks`.
    pub are_all_peers_proxies: bool,
}

impl AddressInference {
    pub fn from_evidence(evidence: &BTreeMap<Day, DayEvidence>) -> Self {
        let mut inference = Self::default();
        inference.update_days(evidence, &Vec::from_iter(evidence.keys().copied()));
        inference
    }

    /// Replaces the conclusions about `days`. `evidence` must also hold their neighbours.
    pub fn update_days(&mut self, evidence: &BTreeMap<Day, DayEvidence>, days: &[Day]) {
        let conclude = |&day: &Day| {
            let window = evidence.range(day - EVIDENCE_RADIUS_DAYS..=day + EVIDENCE_RADIUS_DAYS);
            let window = Vec::from_iter(window.map(|(_, evidence)| evidence));
            Some((day, conclude_day(evidence.get(&day)?, &window)))
        };
        match days {
            // A scan's worker calls this with a lock held, so it must not run other rayon jobs.
            [day] => self.days.extend(conclude(day)),
            _ => self.days.par_extend(days.par_iter().filter_map(conclude)),
        }
    }

    pub fn has_day(&self, utc_day: Day) -> bool {
        self.days.contains_key(&utc_day)
    }

    /// Whether [`revise`](Self::revise) can change `result`, whatever the evidence turns out to be.
    #[inline(always)]
    pub fn can_revise(bot: &Bot, address: IpAddr, result: VerificationResult) -> bool {
        match result.verdict {
            // A zeroed address is still inside the network, and Meta crawls from such IPv6 addresses.
            Verdict::Verified => has_zeroed_host(address) && result.reason != Some(Reason::Network),
            Verdict::Unverifiable => bot.is_hosted_crawler(),
            Verdict::Undetermined | Verdict::Spoofed => true,
        }
    }

    /// Revises the client and the verdict of a request that claimed to be `bot`. `result` is what
    /// the request alone gave: its address, the IP range lists, DNS and the probe rule.
    #[inline]
    pub fn revise(
        &self,
        bot: &Bot,
        address: IpAddr,
        utc_day: Day,
        result: VerificationResult,
    ) -> (ClientAddress, VerificationResult) {
        if result.reason == Some(Reason::Network) {
            return (ClientAddress::Direct(address), result);
        }
        let is_verified_by_cdn = result.reason == Some(Reason::Cdn);
        let day = self.days.get(&utc_day);
        let trust = day.map_or(AddressTrust::Unconfirmed, |day| day.trust);
        let depends_on_address = result.verdict != Verdict::Unverifiable
            && !is_verified_by_cdn
            && !matches!(result.reason, Some(Reason::Probe | Reason::ControlToken));
        let withhold = |reason| match depends_on_address {
            true => VerificationResult::new(Verdict::Undetermined, reason),
            false => result,
        };
        let direct = ClientAddress::Direct(address);
        if day.is_some_and(|day| day.is_anonymised) && has_zeroed_host(address) {
            return (
                ClientAddress::Masked(address),
                withhold(Reason::MaskedAddress),
            );
        }
        if result.is_verified_by_address() {
            return (direct, result);
        }
        if trust == AddressTrust::AllProxies || day.is_some_and(|day| day.is_proxy(address)) {
            return (
                ClientAddress::Proxy(address),
                withhold(Reason::ProxyAddress),
            );
        }
        let is_scanner = day.is_some_and(|day| day.scanners.contains(&address));
        let revised = match (result.reason, trust) {
            (Some(Reason::Probe | Reason::ControlToken), _) => result,
            _ if is_scanner && bot.is_hosted_crawler() => {
                VerificationResult::new(Verdict::Spoofed, Reason::Scanner)
            }
            (Some(Reason::ForeignNetwork), AddressTrust::Unconfirmed) => {
                withhold(Reason::NoVerifiedCrawler)
            }
            (_, AddressTrust::Doubtful) if result.verdict == Verdict::Spoofed => {
                withhold(Reason::NoVerifiedCrawler)
            }
            _ => result,
        };
        (direct, revised)
    }

    /// Decides again about requests that had the result `old`, with the lists, DNS answers and
    /// evidence that are known now. It never replaces a result with one that rests on less.
    pub fn reverify(
        &self,
        cache: &mut VerificationCache,
        bot: BotId,
        address: IpAddr,
        utc_day: Day,
        old: VerificationResult,
    ) -> VerificationResult {
        let current = cache.verify(bot, ClientAddress::Direct(address), utc_day);
        let is_old_inferred = matches!(
            old.reason,
            Some(
                Reason::Scanner
                    | Reason::ProxyAddress
                    | Reason::MaskedAddress
                    | Reason::NoVerifiedCrawler
            )
        );
        let keeps_old = match (current.verdict, old.reason) {
            (Verdict::Verified, Some(Reason::Cdn)) => false,
            (_, Some(Reason::Cdn)) => current.reason != Some(Reason::NotListed),
            _ if old.verdict == Verdict::Verified => true,
            (Verdict::Verified, _) => false,
            (_, Some(Reason::Probe)) => true,
            // This run has no DNS answers, or its catalogue lacks the bot's lists.
            (Verdict::Undetermined, Some(Reason::Dns)) => current.reason != Some(Reason::OtherList),
            (Verdict::Unverifiable, _) => !is_old_inferred,
            _ => false,
        };
        let result = if keeps_old { old } else { current };
        if self.has_day(utc_day) {
            return self
                .revise(cache.catalogue().get(bot), address, utc_day, result)
                .1;
        }
        // The day's evidence was pruned, or a release that collected none stored the day.
        let needs_evidence = match result.verdict {
            Verdict::Verified => {
                old.reason == Some(Reason::MaskedAddress) && result.reason != Some(Reason::Network)
            }
            _ => {
                is_old_inferred
                    || result.reason == Some(Reason::ForeignNetwork)
                        && old.verdict != Verdict::Spoofed
            }
        };
        if needs_evidence { old } else { result }
    }

    /// The client of a request that names no bot. Only the site's own proxies hide a visitor: a
    /// gateway that some visitors share still tells them from the others.
    #[inline]
    pub fn resolve_visitor(&self, address: IpAddr, utc_day: Day) -> ClientAddress {
        match self.days.get(&utc_day) {
            Some(day) if day.is_anonymised && has_zeroed_host(address) => {
                ClientAddress::Masked(address)
            }
            Some(day) if day.is_site_proxy(address) => ClientAddress::Proxy(address),
            _ => ClientAddress::Direct(address),
        }
    }

    /// Whether [`resolve_visitor`](Self::resolve_visitor) can return anything but a direct address.
    pub fn hides_visitors(&self) -> bool {
        self.days.values().any(|day| {
            day.is_anonymised || day.is_site_proxied || day.trust == AddressTrust::AllProxies
        })
    }

    /// Every address that is a proxy on any day.
    pub fn list_proxies(&self) -> impl Iterator<Item = IpNet> {
        self.days.values().flat_map(|day| {
            let networks = day.proxy_networks.iter().filter(|_| day.is_site_proxied);
            networks
                .copied()
                .chain(day.proxies.iter().map(|&address| address.into()))
        })
    }

    /// The inputs whose evidence has anonymised addresses or the site's proxies in it.
    pub fn describe_inputs(
        &self,
        evidence: &BTreeMap<Day, DayEvidence>,
    ) -> HashMap<InputNumber, InputInference> {
        let mut inputs = HashMap::<_, InputInference>::default();
        for (day, evidence) in evidence {
            let Some(day) = self.days.get(day) else {
                continue;
            };
            let browsers = evidence.browsers.iter();
            let browsers =
                browsers.map(|sample| (sample.input, sample.network, sample.has_zeroed_host));
            let claimants = evidence.claimants.iter();
            let claimants = claimants
                .map(|(&address, claimant)| (claimant.input, address, has_zeroed_host(address)));
            for (input, address, is_zeroed) in browsers.chain(claimants) {
                if is_zeroed && day.is_anonymised {
                    inputs.entry(input).or_default().is_anonymised = true;
                } else if day.trust == AddressTrust::AllProxies {
                    inputs.entry(input).or_default().are_all_peers_proxies = true;
                } else if day.is_site_proxy(address) {
                    let networks = &mut inputs.entry(input).or_default().proxy_networks;
                    networks.insert(get_routable_prefix(address));
                }
            }
        }
        inputs
    }
}

impl DayConclusions {
    #[inline]
    fn is_proxy(&self, address: IpAddr) -> bool {
        self.proxies.contains(&address) || self.is_in_proxy_network(address)
    }

    #[inline]
    fn is_in_proxy_network(&self, address: IpAddr) -> bool {
        !self.proxy_networks.is_empty()
            && self.proxy_networks.contains(&get_routable_prefix(address))
    }

    #[inline]
    fn is_site_proxy(&self, address: IpAddr) -> bool {
        self.trust == AddressTrust::AllProxies
            || self.is_site_proxied && self.is_in_proxy_network(address)
    }
}
