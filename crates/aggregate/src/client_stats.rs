//! Statistics for one host and client in bounded memory: top paths, distinct IP addresses and
//! requests per minute.

use crawltally_bots::BotId;
use crawltally_model::{RequestTotals, Verdict};
use crawltally_pipeline::Assistant;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use indexmap::map::Entry;
use rayon::prelude::*;

use crate::distinct_addresses::DistinctAddresses;
use crate::group_key::{ClientKind, HostId};
use crate::minute_counts::MinuteCounts;
use crate::top_k::{Key, TopK};

/// The key limit of one top-k list, until its kind exceeds [`MAX_KEYS_PER_KIND`].
const MAX_EXACT_KEYS: usize = 10_000;
/// Once all top-k lists of one kind hold more keys than this, the longest are trimmed.
pub(crate) const MAX_KEYS_PER_KIND: usize = 30_000;
/// The key limit after trimming. Longer approximate lists gain little, and would not stay in the
/// CPU cache.
const MAX_APPROXIMATE_KEYS: usize = 112;
const MIN_APPROXIMATE_KEYS: usize = 14;
/// With more entries than this, a [`ClientStatsMap`] stops separating them by host.
const MAX_ENTRIES_BY_HOST: usize = 2_000;

/// The client that a [`ClientStats`] describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ClientStatsKey {
    Bot(BotId, Verdict),
    Referred(Assistant),
    Automated,
}

impl ClientStatsKey {
    #[inline]
    pub fn from_client_kind(client: ClientKind) -> Option<Self> {
        match client {
            ClientKind::Bot(bot, verification) => Some(Self::Bot(bot, verification.verdict)),
            ClientKind::Referred(assistant) => Some(Self::Referred(assistant)),
            ClientKind::Automated => Some(Self::Automated),
            ClientKind::Browser | ClientKind::EmptyUserAgent | ClientKind::UserAgentNotLogged => {
                None
            }
        }
    }
}

/// The top-k lists of a [`ClientStats`]. No key includes the value of a query parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TopKKind {
    /// A bot's paths, or the landing pages of referrals.
    Paths,
    Sections,
    /// Paths that were answered with 404.
    NotFoundPaths,
    /// Paths with [`RobotsStatus::DisallowedExempt`](crawltally_model::RobotsStatus).
    ExemptDisallowedPaths,
    /// Paths with [`RobotsStatus::Disallowed`](crawltally_model::RobotsStatus).
    DisallowedPaths,
    /// The IP addresses of spoofed requests: see [`TopKEntry::address`](crate::TopKEntry::address).
    SpoofedAddresses,
    /// The user agents of automated clients.
    UserAgents,
    /// The subset of `SpoofedAddresses` whose reason [is a scanner's](crawltally_model::Reason::is_scanner).
    ScannerAddresses,
    /// The secret files that unverified crawlers asked for, and did not get.
    ProbePaths,
    /// The secret files that unverified crawlers were served.
    ServedSecretPaths,
    /// The URL patterns of a bot's targets that have a digit or a query, with their distinct URLs.
    Patterns,
    /// The patterns that have a query, with the path cut to its section, or removed unless it is a
    /// page. They stay exact where the paths are too varied for `Patterns`.
    QueryPatterns,
}

impl TopKKind {
    pub const ALL: [Self; 12] = [
        Self::Paths,
        Self::Sections,
        Self::NotFoundPaths,
        Self::ExemptDisallowedPaths,
        Self::DisallowedPaths,
        Self::SpoofedAddresses,
        Self::UserAgents,
        Self::ScannerAddresses,
        Self::ProbePaths,
        Self::ServedSecretPaths,
        Self::Patterns,
        Self::QueryPatterns,
    ];
    /// The kinds whose keys are patterns, and whose entries count distinct URLs.
    pub const WITH_URLS: [Self; 2] = [Self::Patterns, Self::QueryPatterns];
    /// The kinds whose keys are IP addresses.
    pub(crate) const ADDRESSES: [Self; 2] = [Self::SpoofedAddresses, Self::ScannerAddresses];
}

#[derive(Clone, Debug)]
pub struct ClientStats {
    pub first_seen: i64,
    pub last_seen: i64,
    pub addresses: DistinctAddresses,
    pub minutes: MinuteCounts,
    /// Reverification changed the verdict of only some of these requests, and sketches cannot be
    /// split. The merge of a bot's statistics over all verdicts is still correct.
    pub has_mixed_verdicts: bool,
    /// The hits from stored days that predate [`TopKKind::WITH_URLS`].
    pub hits_without_patterns: u64,
    pub top_k: [TopK; TopKKind::ALL.len()],
}

impl Default for ClientStats {
    fn default() -> Self {
        Self {
            first_seen: i64::MAX,
            last_seen: i64::MIN,
            addresses: DistinctAddresses::default(),
            minutes: MinuteCounts::default(),
            has_mixed_verdicts: false,
            hits_without_patterns: 0,
            top_k: Default::default(),
        }
    }
}

impl ClientStats {
    pub fn top_k(&self, kind: TopKKind) -> &TopK {
        &self.top_k[kind as usize]
    }

    #[inline(always)]
    pub(crate) fn record_time(&mut self, time: i64) {
        self.first_seen = self.first_seen.min(time);
        self.last_seen = self.last_seen.max(time);
    }

    #[inline(always)]
    pub(crate) fn add_to_top_k(
        &mut self,
        kind: TopKKind,
        key: Key,
        totals: RequestTotals,
        limits: &TopKLimits,
    ) {
        self.top_k[kind as usize].add(key, totals, limits[kind as usize]);
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.first_seen = self.first_seen.min(other.first_seen);
        self.last_seen = self.last_seen.max(other.last_seen);
        self.addresses.merge(&other.addresses);
        self.minutes.merge(&other.minutes);
        self.has_mixed_verdicts |= other.has_mixed_verdicts;
        self.hits_without_patterns += other.hits_without_patterns;
        self.top_k
            .iter_mut()
            .zip(&other.top_k)
            .for_each(|(target, source)| target.merge(source));
    }
}

/// The key limit of a top-k list, indexed by [`TopKKind`].
pub(crate) type TopKLimits = [usize; TopKKind::ALL.len()];

/// The [`ClientStats`] of each host and client. They share one memory budget.
#[derive(Clone, Debug)]
pub struct ClientStatsMap {
    pub(crate) by_key: IndexMap<(HostId, ClientStatsKey), Box<ClientStats>, RandomState>,
    /// If false, every entry has the host [`HostId::POOLED`].
    pub is_by_host: bool,
    limits: TopKLimits,
}

impl Default for ClientStatsMap {
    fn default() -> Self {
        Self {
            by_key: IndexMap::default(),
            is_by_host: true,
            limits: [MAX_EXACT_KEYS; _],
        }
    }
}

impl ClientStatsMap {
    /// For statistics that will be merged into `self`, and so gain nothing from longer lists.
    pub(crate) fn create_empty_with_same_limits(&self) -> Self {
        Self {
            by_key: IndexMap::default(),
            ..*self
        }
    }

    /// The host id under which the statistics for `host` are kept.
    #[inline]
    pub(crate) fn effective_host(&self, host: HostId) -> HostId {
        if self.is_by_host {
            host
        } else {
            HostId::POOLED
        }
    }

    pub(crate) fn entry(
        &mut self,
        host: HostId,
        stats_key: ClientStatsKey,
    ) -> (&mut ClientStats, &TopKLimits) {
        let entry = self.by_key.entry((self.effective_host(host), stats_key));
        (entry.or_default(), &self.limits)
    }

    pub fn merge_all(
        &mut self,
        entries: impl IntoIterator<Item = (HostId, ClientStatsKey, Box<ClientStats>)>,
    ) {
        let mut additions: Vec<Vec<Box<ClientStats>>> = Vec::new();
        for (host, stats_key, stats) in entries {
            match self.by_key.entry((self.effective_host(host), stats_key)) {
                Entry::Occupied(target) => {
                    additions.resize_with(additions.len().max(target.index() + 1), Vec::new);
                    additions[target.index()].push(stats);
                }
                Entry::Vacant(vacant) => drop(vacant.insert(stats)),
            }
        }
        let pairs = Vec::from_iter(self.by_key.values_mut().zip(additions));
        pairs
            .into_par_iter()
            .with_max_len(4)
            .for_each(|(target, sources)| {
                sources.iter().for_each(|stats| target.merge(stats));
            });
    }

    pub(crate) fn merge(&mut self, other: Self, map_host: impl Fn(HostId) -> HostId) {
        if !other.is_by_host {
            self.pool_hosts();
        }
        for (limit, other_limit) in self.limits.iter_mut().zip(other.limits) {
            *limit = other_limit.min(*limit);
        }
        self.merge_all(
            other
                .by_key
                .into_iter()
                .map(|((host, stats_key), stats)| (map_host(host), stats_key, stats)),
        );
        self.limit_memory();
    }

    fn pool_hosts(&mut self) {
        if std::mem::replace(&mut self.is_by_host, false) {
            let entries = std::mem::take(&mut self.by_key).into_iter();
            self.merge_all(entries.map(|((host, stats_key), stats)| (host, stats_key, stats)));
        }
    }

    pub(crate) fn limit_entry_count(&mut self) {
        if self.by_key.len() > MAX_ENTRIES_BY_HOST {
            self.pool_hosts();
        }
    }

    /// Trims the longest top-k lists of each kind that exceeds its budget. Short lists stay exact.
    pub(crate) fn limit_memory(&mut self) {
        self.limit_entry_count();
        for kind in TopKKind::ALL {
            if self.count_keys_capped(kind, usize::MAX) > MAX_KEYS_PER_KIND {
                self.trim_kind(kind);
            }
        }
    }

    /// Counts the keys in all lists of `kind`, at most `limit` per list.
    pub(crate) fn count_keys_capped(&self, kind: TopKKind, limit: usize) -> usize {
        let entries = self.by_key.values();
        entries
            .map(|stats| stats.top_k(kind).len().min(limit))
            .sum()
    }

    pub(crate) fn is_approximate(&self, kind: TopKKind) -> bool {
        self.limits[kind as usize] < MAX_EXACT_KEYS
    }

    pub(crate) fn trim_kind(&mut self, kind: TopKKind) {
        let mut limit = self.limits[kind as usize].min(MAX_APPROXIMATE_KEYS);
        while limit > MIN_APPROXIMATE_KEYS
            && self.count_keys_capped(kind, 2 * limit) > MAX_KEYS_PER_KIND / 2
        {
            limit /= 2;
        }
        self.limits[kind as usize] = limit;
        for stats in self.by_key.values_mut() {
            stats.top_k[kind as usize].trim(limit);
        }
    }
}
