//! The dry run: counts the requests in the logs that each rule would have blocked.

use std::hash::Hash;

use crawltally_bots::{
    Catalogue, ClientAddress, UserAgentClass, get_enclosing_prefix, is_secret_file,
};
use crawltally_hunt::{add_counts, sort_by_count};
use crawltally_model::{Verdict, is_served};
use crawltally_pipeline::{EnrichedBatch, EnrichedRequest, Filter, Sink};
use crawltally_render::units::{format_count, format_list, format_quantity};
use foldhash::HashMap;
use ipnet::IpNet;
use xxhash_rust::xxh3::xxh3_64;

use crate::goals::BlockCriterion;
use crate::rate_limit::RateLimit;
use crate::rule::{AddressCondition, Rule};
use crate::target::Target;

/// The user agent cache is cleared when it reaches this size.
const MAX_CACHED_USER_AGENTS: usize = 50_000;
/// The maximum number of client kinds, and of IP addresses, listed in a collateral comment.
const MAX_LISTED_ITEMS: usize = 5;

type ClientKind = (UserAgentClass, Option<Verdict>);
type HitsByClient = HashMap<ClientKind, u64>;

pub(crate) struct DryRunSink<'a> {
    pub rules: Vec<(&'a Rule, BlockCriterion<'a>)>,
    pub filter: &'a Filter,
    /// Whether the rules never block /robots.txt.
    pub exempts_robots_txt: bool,
    /// Whether any rule tests the user agent. If none does, all requests share one cache entry.
    pub has_agent_conditions: bool,
    /// Whether to fill [`RuleEffect::hits_by_minute`].
    pub counts_minutes: bool,
}

#[derive(Default)]
pub(crate) struct DryRunResult {
    /// One per rule.
    pub effects: Vec<RuleEffect>,
    /// The number of requests without a usable client IP address.
    pub hits_without_address: u64,
    /// The indices of the rules whose user agent conditions match, by user agent hash.
    user_agent_cache: HashMap<u64, Vec<usize>>,
}

#[derive(Default)]
pub(crate) struct RuleEffect {
    /// The requests that the rule matches.
    hits: HashMap<HitKey, u64>,
    /// The same requests by Unix minute.
    hits_by_minute: HashMap<i64, u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct HitKey {
    /// The entry of an address rule that matched, so that the entry's removal needs no new dry run.
    source: Option<IpNet>,
    client: ClientKind,
    role: Role,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    /// The rule is intended to block the request. Every other role is collateral.
    Intended,
    /// It may belong to the same scan: it is spoofed, a failed request under a bot's name, or a
    /// request for a secret file.
    Related,
    Bystander,
}

impl Role {
    pub fn is_collateral(self) -> bool {
        self != Self::Intended
    }
}

impl DryRunSink<'_> {
    pub fn merge(&self, workers: Vec<DryRunResult>) -> DryRunResult {
        let mut merged = self.create_worker();
        for partial in workers {
            merged.hits_without_address += partial.hits_without_address;
            for (total, other) in merged.effects.iter_mut().zip(partial.effects) {
                add_counts(&mut total.hits, other.hits);
                add_counts(&mut total.hits_by_minute, other.hits_by_minute);
            }
        }
        merged
    }

    fn find_rules_for_agent(&self, request: &EnrichedRequest) -> Vec<usize> {
        let agent = request.parsed.decode_user_agent().to_ascii_lowercase();
        (0..self.rules.len())
            .filter(|&index| self.rules[index].0.matches_agent(&agent))
            .collect()
    }

    #[inline]
    fn evaluate_request(&self, result: &mut DryRunResult, request: &EnrichedRequest) {
        let address = match request.resolve_client() {
            ClientAddress::Direct(address) => Some(address),
            ClientAddress::Proxy(_) | ClientAddress::Masked(_) | ClientAddress::Unknown => None,
        };
        result.hits_without_address += u64::from(address.is_none());
        if result.user_agent_cache.len() >= MAX_CACHED_USER_AGENTS {
            result.user_agent_cache.clear();
        }
        let key = if self.has_agent_conditions {
            xxh3_64(request.parsed.user_agent())
        } else {
            0
        };
        let candidates = result.user_agent_cache.entry(key);
        for &index in &*candidates.or_insert_with(|| self.find_rules_for_agent(request)) {
            let ((rule, criterion), effect) = (self.rules[index], &mut result.effects[index]);
            if !rule.matches_address(address) {
                continue;
            }
            let path = request.path();
            if !rule.matches_path(path) || self.exempts_robots_txt && path == b"/robots.txt" {
                continue;
            }
            if self.counts_minutes {
                let minute = request.parsed.time().div_euclid(60);
                *effect.hits_by_minute.entry(minute).or_default() +=
                    request.parsed.sample_interval();
            }
            let verdict = request.bot.map(|bot| bot.verification.verdict);
            let is_failed_bot_request = || {
                verdict.is_some()
                    && !is_served(request.parsed.status(), request.parsed.is_challenged())
            };
            let role = if criterion.matches(request, self.filter) {
                Role::Intended
            } else if verdict == Some(Verdict::Spoofed)
                || is_failed_bot_request()
                || is_secret_file(path)
            {
                Role::Related
            } else {
                Role::Bystander
            };
            let has_source = matches!(rule.addresses, AddressCondition::In(_))
                && (role.is_collateral() || !matches!(criterion, BlockCriterion::Selected(_)));
            let key = HitKey {
                source: address
                    .filter(|_| has_source)
                    .map(|address| criterion.get_blocked_prefix(address)),
                client: (request.user_agent_class, verdict),
                role,
            };
            *effect.hits.entry(key).or_default() += 1;
        }
    }
}

impl Sink for DryRunSink<'_> {
    type Worker = DryRunResult;

    fn create_worker(&self) -> DryRunResult {
        DryRunResult {
            effects: self.rules.iter().map(|_| RuleEffect::default()).collect(),
            ..DryRunResult::default()
        }
    }

    fn consume_batch(&self, result: &mut DryRunResult, batch: &EnrichedBatch) {
        batch
            .iter()
            .for_each(|request| self.evaluate_request(result, &request));
    }
}

impl RuleEffect {
    /// Drops the requests from the addresses that `rule` has lost since the dry run. Does not
    /// update `hits_by_minute`.
    pub fn retain_matching(&mut self, rule: &Rule) {
        self.hits.retain(|key, _| {
            key.source
                .is_none_or(|source| rule.matches_address(Some(source.network())))
        });
    }

    /// Sums the requests whose role meets `is_counted`, by the entry of the rule that they matched.
    pub fn count_by_source(&self, is_counted: impl Fn(Role) -> bool) -> HashMap<IpNet, u64> {
        self.sum_hits(|key| key.source.filter(|_| is_counted(key.role)))
    }

    fn sum_hits<K: Hash + Eq>(&self, get_group: impl Fn(&HitKey) -> Option<K>) -> HashMap<K, u64> {
        let mut sums = HashMap::default();
        for (key, hits) in &self.hits {
            if let Some(group) = get_group(key) {
                *sums.entry(group).or_default() += hits;
            }
        }
        sums
    }

    /// Returns the comment sentences on the requests that the rule matches.
    pub fn describe(
        &self,
        criterion: BlockCriterion,
        is_rate_limit: bool,
        catalogue: &Catalogue,
    ) -> Vec<String> {
        let intended = self.sum_hits(|key| (key.role == Role::Intended).then_some(key.client));
        let collateral = self.sum_hits(|key| key.role.is_collateral().then_some(key.client));
        let noun = match criterion {
            BlockCriterion::Spoofed | BlockCriterion::SpoofedBot(_) => "spoofed request",
            BlockCriterion::Violations(..) => "violation",
            BlockCriterion::Suspect(_) => "suspect request",
            BlockCriterion::Selected(_) => "selected request",
        };
        let verb = if is_rate_limit {
            "applied to"
        } else {
            "blocked"
        };
        let clients = match criterion {
            BlockCriterion::Selected(_) if !intended.is_empty() => {
                format!(": {}", format_clients(&intended, catalogue))
            }
            _ => String::new(),
        };
        vec![
            format!(
                "In this log it would have {verb} {}{clients}.",
                format_quantity(intended.values().sum(), noun)
            ),
            match collateral.values().sum() {
                0 => "Collateral: 0 other requests.".into(),
                hits => format!(
                    "Collateral: {}: {}.",
                    format_quantity(hits, "other request"),
                    format_clients(&collateral, catalogue)
                ),
            },
        ]
    }

    /// Returns the sentence on the sources of an address rule's collateral, if it has any.
    pub fn describe_shared_addresses(&self) -> Option<String> {
        let hits_by_address = self.sum_hits(|key| {
            let source = key.source.filter(|_| key.role.is_collateral())?;
            Some(get_enclosing_prefix(source.network(), 32, 64))
        });
        let addresses = sort_by_count(&hits_by_address)
            .into_iter()
            .map(|(address, &hits)| format!("{address} ({})", format_count(hits)));
        (!hits_by_address.is_empty()).then(|| {
            format!(
                "The collateral came from {}; --spare-shared excludes these IP addresses.",
                format_list(addresses, MAX_LISTED_ITEMS)
            )
        })
    }

    /// Returns the sentences that compare the rate of the matching requests with `limit`.
    pub fn describe_rate(&self, limit: RateLimit, target: Target) -> String {
        let counts = || self.hits_by_minute.values().copied();
        let peak = format_quantity(counts().max().unwrap_or_default(), "request");
        if target.limits_rate_by_address() {
            return format!(
                "Limit: {limit} for each IP address. The busiest minute had {peak} from all addresses."
            );
        }
        let excess = counts().map(|hits| hits.saturating_sub(limit.requests_per_minute.into()));
        format!(
            "Limit: {limit} in total. The busiest minute had {peak}; about {} would have been rejected.",
            format_quantity(excess.sum(), "request")
        )
    }
}

fn format_clients(hits_by_client: &HitsByClient, catalogue: &Catalogue) -> String {
    let clients = sort_by_count(hits_by_client).into_iter();
    let clients = clients.map(|(&(class, verdict), &hits)| {
        let client = match class {
            UserAgentClass::Bot(bot) => catalogue.get(bot).name.as_str(),
            UserAgentClass::Browser => "browsers",
            UserAgentClass::Automated => "other automated clients",
            UserAgentClass::Missing => "clients without a user agent",
        };
        let verdict = verdict.map(|verdict| format!(" ({verdict})"));
        format!(
            "{} by {client}{}",
            format_count(hits),
            verdict.unwrap_or_default()
        )
    });
    format_list(clients, MAX_LISTED_ITEMS)
}
