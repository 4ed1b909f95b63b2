//! The layout of record version 1: an [`AggregatesRecord`] followed by `HostPeriods`. The
//! parameter `T` is the stored form of `RequestTotals`, which later versions replace.
//!
//! Postcard is positional. The Rust names here may change, but the order and types of fields and
//! variants must not. Values that a later release may renumber, such as bot ids, are stored by name.

use std::net::IpAddr;

use crawltally_aggregate::TopKKind;
use crawltally_model::{CacheStatus, RequestTotals};
use serde::{Deserialize, Serialize, Serializer};

use super::error::DecodeError;

/// Far above any real count, and low enough that the sum of many counts cannot overflow.
const MAX_HITS: u64 = 1 << 44;

/// An index into [`AggregatesRecord::names`].
pub(super) type NameIndex = u32;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct AggregatesRecord<'a, T> {
    /// The string table: names of bots, assistants, verdicts and other enum values.
    pub names: Vec<String>,
    /// The Unix times of the first and the last request.
    pub period: Option<(i64, i64)>,
    /// Host index `n` refers to `hosts[n - 1]`. Index 0 stands for the pooled hosts.
    #[serde(borrow)]
    pub hosts: Vec<&'a str>,
    /// The line number and text of robots.txt rules, indexed from 1 like `hosts`.
    #[serde(borrow)]
    pub rules: Vec<(u32, &'a str)>,
    pub(super) groups: Vec<GroupRow<T>>,
    pub dropped_pending_hits: u64,
    /// Day, host index, size of robots.txt in bytes, and hits.
    pub robots_sizes: Vec<(i32, u16, u64, u64)>,
    pub has_client_stats_by_host: bool,
    #[serde(borrow)]
    pub(super) client_stats: Vec<ClientStatsRow<'a, T>>,
}

/// The stored form of [`RequestTotals`].
#[derive(Clone, Copy, Debug, Deserialize)]
pub(crate) struct StoredTotals {
    hits: u64,
    bytes: u64,
}

impl TryFrom<StoredTotals> for RequestTotals {
    type Error = DecodeError;

    fn try_from(StoredTotals { hits, bytes }: StoredTotals) -> Result<Self, DecodeError> {
        let hits = validate_hits(hits)?;
        Ok(Self {
            hits,
            bytes,
            ..Self::default()
        })
    }
}

pub(super) fn validate_hits(hits: u64) -> Result<u64, DecodeError> {
    (hits <= MAX_HITS)
        .then_some(hits)
        .ok_or(DecodeError::InvalidValue("hit count"))
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum StoredClient {
    Bot {
        name: NameIndex,
        verdict: NameIndex,
        reason: Option<NameIndex>,
    },
    Referred(NameIndex),
    Browser,
    Automated,
    EmptyUserAgent,
    UserAgentNotLogged,
}

/// The disallowed variants hold a rule index.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum StoredRobotsStatus {
    NoRules,
    Allowed,
    AllowedByOverride,
    DisallowedExempt(u16),
    Disallowed(u16),
    /// Replaces `Allowed` and `AllowedByOverride` if the training preference was checked. It occurs
    /// only from record version 2 on.
    AllowedWithPreference {
        is_override: bool,
        is_opt_out: bool,
    },
}

/// The totals of one day and `GroupKey`.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct GroupRow<T> {
    pub day: i32,
    pub host_index: u16,
    pub client: StoredClient,
    pub status: u16,
    pub content_kind: NameIndex,
    pub robots_status: StoredRobotsStatus,
    pub cache_status: NameIndex,
    pub is_challenged: bool,
    pub totals: T,
    pub pending: Vec<PendingRow<T>>,
}

/// The part of a group's totals that came from one IP address and can be verified again.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct PendingRow<T> {
    pub address: StoredAddress,
    /// The UTC day minus [`GroupRow::day`].
    pub utc_day_offset: i8,
    pub totals: T,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum StoredAddress {
    V4([u8; 4]),
    V6([u8; 16]),
}

impl From<StoredAddress> for IpAddr {
    fn from(address: StoredAddress) -> Self {
        match address {
            StoredAddress::V4(octets) => octets.into(),
            StoredAddress::V6(octets) => octets.into(),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct ClientStatsRow<'a, T> {
    pub host_index: u16,
    pub client: StoredClient,
    /// The Unix times of the first and the last request.
    pub period: (i64, i64),
    pub has_mixed_verdicts: bool,
    /// The sorted address keys, delta-encoded.
    pub address_key_deltas: Vec<u64>,
    /// In the Apache DataSketches HLL format.
    pub address_sketch: Option<Vec<u8>>,
    pub removed_address_count: u64,
    /// The sorted minutes, delta-encoded, each with its hits.
    pub minute_deltas: Vec<(u32, u32)>,
    pub is_minute_count_estimated: bool,
    #[serde(borrow)]
    pub top_k: Vec<TopKRow<'a, T>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct TopKRow<'a, T> {
    pub kind: NameIndex,
    pub evicted_totals: T,
    pub max_error: u64,
    #[serde(borrow)]
    pub entries: Vec<TopKEntryRow<'a, T>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct TopKEntryRow<'a, T> {
    #[serde(serialize_with = "serialize_bytes")]
    pub key: &'a [u8],
    pub totals: T,
    pub max_error: u64,
}

/// Faster than serde's default for slices, which serializes each byte. The output is the same.
fn serialize_bytes<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

/// These names are stored, and must not change.
pub(super) fn get_top_k_name(kind: TopKKind) -> &'static str {
    match kind {
        TopKKind::Paths => "paths",
        TopKKind::Sections => "sections",
        TopKKind::NotFoundPaths => "missing-paths",
        TopKKind::ExemptDisallowedPaths => "excused-paths",
        TopKKind::DisallowedPaths => "forbidden-paths",
        TopKKind::SpoofedAddresses => "addresses",
        TopKKind::UserAgents => "agents",
        TopKKind::ScannerAddresses => "scanner-addresses",
        TopKKind::ProbePaths => "probe-paths",
        TopKKind::ServedSecretPaths => "served-secret-paths",
        TopKKind::Patterns => "patterns",
        TopKKind::QueryPatterns => "query-patterns",
    }
}

/// These names are stored, and must not change.
pub(super) fn get_cache_status_name(status: CacheStatus) -> &'static str {
    match status {
        CacheStatus::Unknown => "unknown",
        CacheStatus::Hit => "hit",
        CacheStatus::Miss => "miss",
    }
}
