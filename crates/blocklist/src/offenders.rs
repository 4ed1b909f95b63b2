//! The first pass: collects the IP addresses, bots and request attributes that rules can block.

use std::net::IpAddr;

use crawltally_bots::{AddressInference, BotId, Catalogue, ClientAddress, parse_address};
use crawltally_hunt::add_counts;
use crawltally_model::{Day, Reason, Verdict, VerificationResult};
use crawltally_pipeline::{EnrichedBatch, EnrichedRequest, Filter, Sink};
use foldhash::{HashMap, HashSet};
use ipnet::IpNet;

use crate::fleet_rules::{AttributeCounts, FleetAttributes};
use crate::goals::{BlockCriterion, BlockGoals};

pub(crate) struct OffenderCollector<'a> {
    goals: &'a BlockGoals,
    filter: &'a Filter,
    /// One per suspect.
    pub attributes: Vec<FleetAttributes<'a>>,
}

#[derive(Default)]
pub(crate) struct Offenders {
    /// The sources of spoofed requests.
    pub spoofed: SourceCounts,
    /// One per suspect.
    pub suspects: Vec<(SourceCounts, AttributeCounts)>,
    /// The number of robots.txt violations of each bot.
    pub violators: HashMap<BotId, u64>,
    /// Crawler IP addresses that were verified by DNS, a signature or the CDN, not by an IP range list.
    pub unlisted_verified: HashSet<IpAddr>,
    /// The counts of requests whose verdicts can still change, by bot, client and UTC day.
    provisional: HashMap<(BotId, IpAddr, Day, BotObservation), u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct BotObservation {
    verification: VerificationResult,
    /// Whether the request is an offence if it is spoofed.
    is_selected: bool,
    is_forwarded: bool,
}

/// Request counts by source IP address.
#[derive(Default)]
pub(crate) struct SourceCounts {
    pub hits: HashMap<IpNet, u64>,
    /// Requests from a proxy, or from a private, anonymised or unknown address.
    pub unknown_address_hits: u64,
    /// Requests whose client address was forwarded by a proxy.
    pub forwarded_hits: u64,
}

impl<'a> OffenderCollector<'a> {
    pub fn new(goals: &'a BlockGoals, filter: &'a Filter) -> Self {
        let attributes = goals
            .suspects
            .iter()
            .map(|suspect| FleetAttributes::new(&suspect.selector));
        Self {
            goals,
            filter,
            attributes: attributes.collect(),
        }
    }

    /// `inference` makes the provisional verdicts final.
    pub fn merge(
        &self,
        workers: Vec<Offenders>,
        inference: &AddressInference,
        catalogue: &Catalogue,
    ) -> Offenders {
        let mut merged = self.create_worker();
        for partial in workers {
            for ((bot, address, utc_day, mut observation), hits) in partial.provisional {
                let client;
                (client, observation.verification) = inference.revise(
                    catalogue.get(bot),
                    address,
                    utc_day,
                    observation.verification,
                );
                merged.add_bot_requests(client, observation, hits);
            }
            merged.spoofed.merge(partial.spoofed);
            for (total, other) in merged.suspects.iter_mut().zip(partial.suspects) {
                total.0.merge(other.0);
                total.1.merge(other.1);
            }
            add_counts(&mut merged.violators, partial.violators);
            merged.unlisted_verified.extend(partial.unlisted_verified);
        }
        merged
    }

    #[inline]
    fn add_request(&self, offenders: &mut Offenders, request: &EnrichedRequest) {
        if let Some(bot) = &request.bot {
            let may_be_spoofed = bot.is_provisional || bot.verification.verdict == Verdict::Spoofed;
            let is_selected =
                may_be_spoofed && self.goals.spoofed_addresses && self.filter.matches(request);
            let observation = BotObservation {
                verification: bot.verification,
                is_selected,
                is_forwarded: is_selected && is_forwarded(request),
            };
            match bot.client {
                ClientAddress::Direct(address) if bot.is_provisional => {
                    if is_selected || bot.verification.verdict == Verdict::Verified {
                        let utc_day = Day::from_utc_time(request.parsed.time());
                        let key = (bot.id, address, utc_day, observation);
                        *offenders.provisional.entry(key).or_default() += 1;
                    }
                }
                client => offenders.add_bot_requests(client, observation, 1),
            }
            if BlockCriterion::Violations(bot.id, &self.goals.violations)
                .matches(request, self.filter)
            {
                *offenders.violators.entry(bot.id).or_default() += 1;
            }
        }
        let suspects = self.goals.suspects.iter().zip(&self.attributes);
        for ((suspect, attributes), (source_counts, attribute_counts)) in
            suspects.zip(&mut offenders.suspects)
        {
            let is_suspect_request = BlockCriterion::Suspect(suspect).matches(request, self.filter);
            if is_suspect_request && suspect.selector.has_dedicated_addresses {
                let criterion = BlockCriterion::Suspect(suspect);
                source_counts.add(
                    criterion,
                    request.resolve_client(),
                    is_forwarded(request),
                    1,
                );
            }
            attributes.count_request(request, is_suspect_request, attribute_counts);
        }
    }
}

impl Sink for OffenderCollector<'_> {
    type Worker = Offenders;

    fn create_worker(&self) -> Offenders {
        let suspects = self.attributes.iter().map(|_| Default::default()).collect();
        Offenders {
            suspects,
            ..Offenders::default()
        }
    }

    fn consume_batch(&self, offenders: &mut Offenders, batch: &EnrichedBatch) {
        batch
            .iter()
            .for_each(|request| self.add_request(offenders, &request));
    }
}

impl Offenders {
    #[inline]
    fn add_bot_requests(&mut self, client: ClientAddress, observation: BotObservation, hits: u64) {
        let VerificationResult { verdict, reason } = observation.verification;
        match (verdict, reason) {
            (Verdict::Verified, Some(Reason::Dns | Reason::Signature | Reason::Cdn)) => {
                self.unlisted_verified.extend(client.address());
            }
            (Verdict::Spoofed, _) if observation.is_selected => {
                (self.spoofed).add(
                    BlockCriterion::Spoofed,
                    client,
                    observation.is_forwarded,
                    hits,
                );
            }
            _ => {}
        }
    }
}

fn is_forwarded(request: &EnrichedRequest) -> bool {
    let peer = parse_address(request.parsed.peer());
    peer.is_some() && peer != request.resolve_client().address()
}

impl SourceCounts {
    fn add(
        &mut self,
        criterion: BlockCriterion,
        client: ClientAddress,
        is_forwarded: bool,
        hits: u64,
    ) {
        let ClientAddress::Direct(address) = client else {
            self.unknown_address_hits += hits;
            return;
        };
        *self
            .hits
            .entry(criterion.get_blocked_prefix(address))
            .or_default() += hits;
        self.forwarded_hits += hits * u64::from(is_forwarded);
    }

    fn merge(&mut self, other: Self) {
        add_counts(&mut self.hits, other.hits);
        self.unknown_address_hits += other.unknown_address_hits;
        self.forwarded_hits += other.forwarded_hits;
    }
}
