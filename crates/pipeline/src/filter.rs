//! The conditions that select which requests a scan passes to its sink.

use std::fmt;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use crawltally_bots::{AddressSet, BotId, Catalogue, NetworkLookup, Purpose};
use crawltally_model::redact::is_same_host;
use crawltally_model::{
    ClientCategory, Completeness, ContentKind, Reason, RobotsStatus, TrainingPreference, Verdict,
    is_blocked,
};
use crawltally_robots::{PathPattern, canonicalize_host};

use crate::enrich::{BotAnnotation, EnrichedRequest, EnrichmentLevel};
use crate::url_host::get_url_host;

/// A request must meet every condition that is set. A list matches if any of its values does.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    /// Unix seconds, inclusive.
    pub since: Option<i64>,
    /// Unix seconds, exclusive.
    pub until: Option<i64>,
    /// In canonical form.
    pub hosts: Vec<String>,
    pub clients: Vec<ClientCategory>,
    pub bots: Vec<BotId>,
    pub purposes: Vec<Purpose>,
    /// Selects the bots for which `Bot::is_ai` holds.
    pub ai: bool,
    /// As spelled in the catalogue.
    pub operators: Vec<String>,
    pub verdicts: Vec<Verdict>,
    pub reasons: Vec<Reason>,
    pub disallowed: bool,
    pub violations: bool,
    /// Excludes the requests that robots.txt disallows.
    pub allowed: bool,
    /// See [`RobotsStatus::AllowedByOverride`].
    pub allowed_by_override: bool,
    /// See [`TrainingPreference::OptOut`].
    pub training_opt_out: bool,
    pub statuses: Vec<RangeInclusive<u16>>,
    pub challenged: bool,
    /// See [`is_blocked`].
    pub blocked: bool,
    /// Matched against the client's IP address. An empty set matches every request.
    pub networks: AddressSet,
    pub paths: Vec<PathPattern>,
    pub content_kinds: Vec<ContentKind>,
    /// Case-insensitive substrings of the user agent.
    pub user_agents: Vec<String>,
    /// Case-insensitive.
    pub methods: Vec<String>,
    /// Case-insensitive country codes, as logged.
    pub countries: Vec<String>,
    pub asns: Vec<u32>,
    /// The source of the client's AS number. The logged number is the fallback.
    pub asn_lookup: Option<Shared<NetworkLookup>>,
    /// In canonical form. Each also matches its subdomains.
    pub referrer_hosts: Vec<String>,
    /// The ids of scraper suspects. They match no request until `suspect_predicate` is set.
    pub suspect_ids: Vec<String>,
    /// Tests whether a request belongs to one of `suspect_ids`.
    pub suspect_predicate: Option<Shared<RequestPredicate>>,
    pub excluded_bots: Vec<BotId>,
    pub excluded_networks: AddressSet,
    pub excluded_paths: Vec<PathPattern>,
    pub excluded_user_agents: Vec<String>,
    pub excluded_statuses: Vec<RangeInclusive<u16>>,
}

pub type RequestPredicate = dyn Fn(&EnrichedRequest) -> bool + Send + Sync;

/// A reference-counted value that is compared by identity.
pub struct Shared<T: ?Sized>(pub Arc<T>);

impl<T: ?Sized> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T: ?Sized> PartialEq for Shared<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T: ?Sized> fmt::Debug for Shared<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_tuple("Shared").finish_non_exhaustive()
    }
}

impl Filter {
    pub(crate) fn time_range(&self) -> Range<i64> {
        self.since.unwrap_or(i64::MIN)..self.until.unwrap_or(i64::MAX)
    }

    /// This filter without any condition but its time range.
    pub fn keep_time_range(&self) -> Self {
        Self {
            since: self.since,
            until: self.until,
            ..Self::default()
        }
    }

    /// This filter without any condition but its time range and hosts.
    pub fn keep_time_range_and_hosts(&self) -> Self {
        Self {
            hosts: self.hosts.clone(),
            ..self.keep_time_range()
        }
    }

    /// This filter without the conditions that need individual requests. The rest are the time
    /// range, [`Self::matches_host`] and [`Self::matches_client`], which also apply to aggregates.
    pub fn keep_aggregate_conditions(&self) -> Self {
        Self {
            clients: self.clients.clone(),
            bots: self.bots.clone(),
            purposes: self.purposes.clone(),
            ai: self.ai,
            operators: self.operators.clone(),
            verdicts: self.verdicts.clone(),
            excluded_bots: self.excluded_bots.clone(),
            ..self.keep_time_range_and_hosts()
        }
    }

    pub fn completeness(&self) -> Completeness {
        if *self != self.keep_aggregate_conditions() {
            Completeness::Request
        } else if !self.verdicts.is_empty() {
            Completeness::Verdict
        } else if *self != self.keep_time_range_and_hosts() {
            Completeness::Client
        } else {
            Completeness::Site
        }
    }

    /// Whether the filter may exclude requests that are within its time range and hosts.
    pub fn excludes_requests(&self) -> bool {
        self.completeness() < Completeness::Site
    }

    /// Whether the filter has any condition other than its time range.
    pub(crate) fn needs_enrichment(&self) -> bool {
        *self != self.keep_time_range()
    }

    /// The most that [`matches`](Self::matches) reads of a request.
    pub(crate) fn compute_enrichment_level(&self) -> EnrichmentLevel {
        if self.depends_on_verdicts() || *self != self.remove_verdict_conditions() {
            EnrichmentLevel::Verdicts
        } else if !self.clients.is_empty() || *self != self.remove_bot_conditions() {
            EnrichmentLevel::Bots
        } else {
            EnrichmentLevel::Fields
        }
    }

    /// Returns this filter without its conditions on verdicts and robots.txt results.
    fn remove_verdict_conditions(&self) -> Self {
        Self {
            verdicts: Vec::new(),
            reasons: Vec::new(),
            disallowed: false,
            violations: false,
            allowed: false,
            allowed_by_override: false,
            training_opt_out: false,
            ..self.clone()
        }
    }

    /// Returns the conditions that can distinguish requests with a browser user agent.
    pub fn remove_bot_conditions(&self) -> Self {
        let mut clients = self.clients.clone();
        clients
            .retain(|client| matches!(client, ClientCategory::Browser | ClientCategory::Referred));
        Self {
            clients,
            bots: Vec::new(),
            excluded_bots: Vec::new(),
            purposes: Vec::new(),
            ai: false,
            operators: Vec::new(),
            ..self.remove_verdict_conditions()
        }
    }

    pub fn depends_on_verdicts(&self) -> bool {
        !self.verdicts.is_empty() || self.needs_final_verdicts()
    }

    /// Whether a condition depends on the whole input, and cannot be applied to aggregates after the
    /// scan.
    pub fn needs_final_verdicts(&self) -> bool {
        !self.reasons.is_empty() || self.violations || !self.suspect_ids.is_empty()
    }

    pub fn matches(&self, request: &EnrichedRequest) -> bool {
        let bot = request.bot.map(|bot| (bot.id, bot.verification.verdict));
        self.time_range().contains(&request.parsed.time())
            && self.matches_bot(bot, request.context.verifier.catalogue())
            && self.matches_host(request.host)
            && self.matches_annotation(request.bot)
            && (self.clients.is_empty() || self.clients.contains(&request.client_category()))
            && self.matches_response(request)
            && self.matches_request_line(request)
            && self.matches_headers(request)
            && self.matches_source(request)
    }

    fn matches_response(&self, request: &EnrichedRequest) -> bool {
        let (parsed, status) = (&request.parsed, request.parsed.status());
        is_selected(&self.statuses, &self.excluded_statuses, |statuses| {
            statuses.contains(&status)
        }) && (!self.challenged || parsed.is_challenged())
            && (!self.blocked || is_blocked(status, parsed.is_challenged()))
    }

    fn matches_request_line(&self, request: &EnrichedRequest) -> bool {
        let parsed = &request.parsed;
        is_empty_or_any(&self.methods, |method| {
            parsed.method().eq_ignore_ascii_case(method.as_bytes())
        }) && is_selected(&self.paths, &self.excluded_paths, |pattern| {
            pattern.matches(parsed.target())
        }) && is_empty_or_any(&self.content_kinds, |&kind| {
            kind == ContentKind::from_path(request.path())
        })
    }

    fn matches_headers(&self, request: &EnrichedRequest) -> bool {
        let parsed = &request.parsed;
        is_selected(&self.user_agents, &self.excluded_user_agents, |substring| {
            contains_ignore_ascii_case(&parsed.decode_user_agent(), substring.as_bytes())
        }) && is_empty_or_any(&self.referrer_hosts, |expected| {
            let host = canonicalize_host(get_url_host(parsed.referrer()));
            host.strip_suffix(expected.as_str())
                .is_some_and(|subdomain| subdomain.is_empty() || subdomain.ends_with('.'))
        })
    }

    fn matches_source(&self, request: &EnrichedRequest) -> bool {
        let get_address = || request.resolve_client().address();
        let is_in = |set: &AddressSet| get_address().is_some_and(|address| set.contains(address));
        let look_up_asn = || {
            let lookup = &self.asn_lookup.as_ref()?.0;
            lookup.find_network(get_address()?)?.asn
        };
        (self.networks.is_empty() || is_in(&self.networks))
            && (self.excluded_networks.is_empty() || !is_in(&self.excluded_networks))
            && is_empty_or_any(&self.countries, |code| {
                (request.parsed.country()).eq_ignore_ascii_case(code.as_bytes())
            })
            && (self.asns.is_empty()
                || (look_up_asn().or(request.parsed.asn()))
                    .is_some_and(|asn| self.asns.contains(&asn)))
            && (self.suspect_ids.is_empty()
                || (self.suspect_predicate.as_ref()).is_some_and(|predicate| predicate.0(request)))
    }

    fn matches_annotation(&self, annotation: Option<&BotAnnotation>) -> bool {
        let Some(BotAnnotation {
            verification,
            robots_status,
            ..
        }) = annotation
        else {
            return self.reasons.is_empty()
                && !(self.disallowed
                    || self.violations
                    || self.allowed_by_override
                    || self.training_opt_out);
        };
        is_empty_or_any(&self.reasons, |&reason| Some(reason) == verification.reason)
            && (!self.disallowed || robots_status.is_disallowed())
            && (!self.allowed || !robots_status.is_disallowed())
            && (!self.violations || robots_status.is_violation(verification.verdict))
            && (!self.allowed_by_override
                || matches!(robots_status, RobotsStatus::AllowedByOverride(_)))
            && (!self.training_opt_out
                || robots_status.training_preference() == Some(TrainingPreference::OptOut))
    }

    pub fn matches_host(&self, host: &str) -> bool {
        is_empty_or_any(&self.hosts, |expected| is_same_host(expected, host))
    }

    /// Applies `clients` and the conditions on bots. `bot` is `None` unless `category` is
    /// [`ClientCategory::Bot`].
    pub fn matches_client(
        &self,
        category: ClientCategory,
        bot: Option<(BotId, Verdict)>,
        catalogue: &Catalogue,
    ) -> bool {
        is_empty_or_any(&self.clients, |&expected| expected == category)
            && self.matches_bot(bot, catalogue)
    }

    fn matches_bot(&self, bot: Option<(BotId, Verdict)>, catalogue: &Catalogue) -> bool {
        let Some((id, verdict)) = bot else {
            return !self.selects_bots();
        };
        let bot = catalogue.get(id);
        is_selected(&self.bots, &self.excluded_bots, |&listed| listed == id)
            && is_empty_or_any(&self.purposes, |&expected| expected == bot.purpose)
            && (!self.ai || bot.is_ai())
            && is_empty_or_any(&self.operators, |expected| {
                bot.operator.as_deref() == Some(expected.as_str())
            })
            && is_empty_or_any(&self.verdicts, |&expected| expected == verdict)
    }

    /// Whether the filter selects by a property of bots, and so excludes all other clients.
    pub fn selects_bots(&self) -> bool {
        self.ai
            || !(self.bots.is_empty()
                && self.purposes.is_empty()
                && self.operators.is_empty()
                && self.verdicts.is_empty())
    }
}

/// Whether `matches` holds for one of `included`, if there are any, and for none of `excluded`.
fn is_selected<T>(included: &[T], excluded: &[T], matches: impl Fn(&T) -> bool) -> bool {
    is_empty_or_any(included, &matches) && !excluded.iter().any(matches)
}

fn is_empty_or_any<T>(values: &[T], matches: impl Fn(&T) -> bool) -> bool {
    values.is_empty() || values.iter().any(matches)
}

fn contains_ignore_ascii_case(text: &[u8], substring: &[u8]) -> bool {
    let Some(first) = substring.first() else {
        return true;
    };
    memchr::memchr2_iter(first.to_ascii_lowercase(), first.to_ascii_uppercase(), text)
        .filter_map(|index| text[index..].get(..substring.len()))
        .any(|candidate| candidate.eq_ignore_ascii_case(substring))
}
