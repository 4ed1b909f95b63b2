//! The hashes that identify a request, and the block of one log's digests in one hour.
//!
//! Stores persist digests, so the hash functions and the bit layout must never change.

use crawltally_parse::Request;
use rayon::prelude::*;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// Hours since the Unix epoch.
pub type Hour = u32;

const SECONDS_PER_HOUR: u32 = 3_600;
const MAX_TEXT_HASH: u32 = (1 << 24) - 1;
/// The agent hash of a request whose log has no user agents.
const UNLOGGED_AGENT: u8 = 0;
/// A thinned block keeps one digest in this many, and at least [`MIN_SAMPLE_SIZE`].
const SAMPLE_INTERVAL: u64 = 80;
const MIN_SAMPLE_SIZE: u64 = 4;

/// An inclusive range of Unix seconds. The parser rejects times that do not fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeRange {
    pub first: u32,
    pub last: u32,
}

impl TimeRange {
    pub(crate) const EMPTY: Self = Self {
        first: u32::MAX,
        last: 0,
    };

    pub(crate) fn from_time(time: u32) -> Self {
        Self {
            first: time,
            last: time,
        }
    }

    pub(crate) fn from_hour(hour: Hour) -> Self {
        Self {
            first: hour * SECONDS_PER_HOUR,
            last: (hour + 1) * SECONDS_PER_HOUR - 1,
        }
    }

    /// The hour of `first`.
    pub fn first_hour(self) -> Hour {
        self.first / SECONDS_PER_HOUR
    }

    /// The hour of `last`.
    pub fn last_hour(self) -> Hour {
        self.last / SECONDS_PER_HOUR
    }

    pub(crate) fn union(self, other: Self) -> Self {
        Self {
            first: self.first.min(other.first),
            last: self.last.max(other.last),
        }
    }

    pub(crate) fn intersection(self, other: Self) -> Self {
        Self {
            first: self.first.max(other.first),
            last: self.last.min(other.last),
        }
    }

    pub(crate) fn widen(self, seconds: u32) -> Self {
        Self {
            first: self.first.saturating_sub(seconds),
            last: self.last.saturating_add(seconds),
        }
    }

    pub(crate) fn intersects(self, other: Self) -> bool {
        self.first.max(other.first) <= self.last.min(other.last)
    }

    pub(crate) fn contains(self, time: u32) -> bool {
        (self.first..=self.last).contains(&time)
    }

    /// Whether `time` is after the first second and before the last.
    pub(crate) fn has_interior_time(self, time: u32) -> bool {
        self.first < time && time < self.last
    }
}

/// Counts how many of a set of time ranges intersect another range.
pub(crate) struct RangeCounter {
    firsts: Vec<u32>,
    lasts: Vec<u32>,
}

impl RangeCounter {
    pub fn new(ranges: impl Iterator<Item = TimeRange>) -> Self {
        let (mut firsts, mut lasts): (Vec<_>, Vec<_>) =
            ranges.map(|range| (range.first, range.last)).unzip();
        firsts.sort_unstable();
        lasts.sort_unstable();
        Self { firsts, lasts }
    }

    pub fn count_intersecting(&self, range: TimeRange) -> usize {
        self.firsts.partition_point(|&first| first <= range.last)
            - self.lasts.partition_point(|&last| last < range.first)
    }
}

/// Identifies a request within its hour. Digests sort by path hash, then time, then text hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Digest {
    /// From the highest bit: a hash of the path (20 bits), the second within the hour (12), a hash
    /// of the record's text (24) and a hash of the user agent (8).
    pub key: u64,
    /// A hash of the peer and the target. A recurring request, such as a health check, has the same
    /// one each time. Stores do not keep it, and use [`Self::loose_signature`] instead.
    pub signature: u32,
}

impl Digest {
    pub fn new(request: &Request, properties: RecordProperties) -> Self {
        let target = request.target();
        let path = &target[..memchr::memchr(b'?', target).unwrap_or(target.len())];
        let agent_hash = match properties.has_user_agent {
            true => (xxh3_64(&request.decode_user_agent()) as u8).max(UNLOGGED_AGENT + 1),
            false => UNLOGGED_AGENT,
        };
        let text = normalize_record(request.raw(), properties.partition_bytes);
        let path_hash = xxh3_64(path);
        let key = path_hash << 44
            | u64::from(request.time() as u32 % SECONDS_PER_HOUR) << 32
            | (xxh3_64(text) & u64::from(MAX_TEXT_HASH)) << 8
            | u64::from(agent_hash);
        let query_hash = xxh3_64_with_seed(&target[path.len()..], path_hash);
        Self {
            key,
            signature: xxh3_64_with_seed(request.peer(), query_hash) as u32,
        }
    }

    fn from_key(key: u64) -> Self {
        let digest = Self { key, signature: 0 };
        Self {
            signature: digest.loose_signature(),
            ..digest
        }
    }

    /// Equal for identical records.
    pub fn identity(self) -> u64 {
        self.key >> 8
    }

    pub fn path_hash(self) -> u32 {
        (self.key >> 44) as u32
    }

    pub fn second(self) -> u32 {
        (self.key >> 32) as u32 & 0xfff
    }

    pub fn time(self, hour: Hour) -> u32 {
        hour * SECONDS_PER_HOUR + self.second()
    }

    pub fn text_hash(self) -> u32 {
        (self.key >> 8) as u32 & MAX_TEXT_HASH
    }

    /// A hash of the path and the user agent.
    pub fn loose_signature(self) -> u32 {
        self.path_hash() << 8 | u32::from(self.key as u8)
    }

    /// Whether the user agents are equal, or one of them is not logged.
    pub fn has_compatible_agent(self, other: Self) -> bool {
        let agents = [self.key as u8, other.key as u8];
        agents[0] == agents[1] || agents.contains(&UNLOGGED_AGENT)
    }
}

/// The properties of a stream that the digests of its records depend on.
#[derive(Clone, Copy)]
pub(crate) struct RecordProperties {
    pub has_user_agent: bool,
    /// See `StreamHead::partition_bytes`.
    pub partition_bytes: usize,
}

/// Removes what can differ between two copies of `record`: a byte order mark, the line ending, and
/// the columns that a Parquet file's directories add before the closing brace.
fn normalize_record(record: &[u8], partition_bytes: usize) -> &[u8] {
    let text = record.strip_prefix(b"\xef\xbb\xbf").unwrap_or(record);
    let text = text.trim_ascii();
    let text = text.strip_suffix(b"}").unwrap_or(text);
    &text[..text.len().saturating_sub(partition_bytes)]
}

/// The requests of one log in one hour: the digests of all, or of a sample.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DigestBlock {
    pub times: TimeRange,
    pub request_count: u64,
    /// The block has the digest of every request whose text hash is at most this.
    pub max_text_hash: u32,
    /// In ascending order of their keys.
    pub(crate) digests: Vec<Digest>,
}

impl DigestBlock {
    /// With `is_thinned`, it equals [`Self::thin`] afterwards, but sorts only the sample.
    pub(crate) fn new(times: TimeRange, digests: Vec<Digest>, is_thinned: bool) -> Self {
        let mut block = Self {
            times,
            request_count: digests.len() as u64,
            max_text_hash: MAX_TEXT_HASH,
            digests,
        };
        if is_thinned {
            block.thin();
            block.digests.shrink_to_fit();
        }
        block.digests.par_sort_unstable_by_key(|digest| digest.key);
        block
    }

    /// The inverse of [`Self::encode_digests`].
    pub fn decode(times: TimeRange, request_count: u64, max_text_hash: u32, bytes: &[u8]) -> Self {
        let keys = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes);
        Self {
            times,
            request_count,
            max_text_hash,
            digests: keys.map(Digest::from_key).collect(),
        }
    }

    /// Returns 8 bytes for each digest.
    pub fn encode_digests(&self) -> Vec<u8> {
        let keys = self.digests.iter().map(|digest| digest.key);
        keys.flat_map(u64::to_le_bytes).collect()
    }

    /// Whether it has the digest of every request.
    pub fn is_complete(&self) -> bool {
        self.max_text_hash == MAX_TEXT_HASH
    }

    /// Whether the block would have `digest` if its log had that request.
    pub(crate) fn can_look_up(&self, digest: Digest) -> bool {
        digest.text_hash() <= self.max_text_hash
    }

    /// Adds other requests of the same log and hour.
    pub fn merge(&mut self, other: Self) {
        self.times = self.times.union(other.times);
        self.request_count += other.request_count;
        self.digests.extend(other.digests);
        self.digests.sort();
        self.limit_text_hash(other.max_text_hash);
    }

    /// Keeps only the digests with the lowest text hashes. Every copy of a log has the same ones.
    pub fn thin(&mut self) {
        let sample_size = (self.request_count / SAMPLE_INTERVAL).max(MIN_SAMPLE_SIZE) as usize;
        if self.digests.len() > sample_size {
            let mut hashes = Vec::from_iter(self.digests.iter().map(|digest| digest.text_hash()));
            let max_text_hash = *hashes.select_nth_unstable(sample_size - 1).1;
            self.limit_text_hash(max_text_hash.min(MAX_TEXT_HASH - 1));
        }
    }

    fn limit_text_hash(&mut self, max_text_hash: u32) {
        let max_text_hash = max_text_hash.min(self.max_text_hash);
        self.max_text_hash = max_text_hash;
        self.digests
            .retain(|digest| digest.text_hash() <= max_text_hash);
    }
}
