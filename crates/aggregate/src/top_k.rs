//! Finds the most frequent keys of a stream in bounded memory.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::net::IpAddr;
use std::ops::Range;

use crawltally_bots::decode_address;
use crawltally_model::{NhHasher, RequestTotals, iter_set_bits, prefetch};
use fearless_simd::Simd;

use crate::distinct_urls::DistinctUrls;
use crate::hash_table::BatchHashTable;

/// Longer keys are truncated, so that a client cannot exhaust memory with a few requests.
pub(crate) const MAX_KEY_BYTES: usize = 512;
const MAX_FILTER_CELLS: usize = 1_024;

/// Filtered Space-Saving, with eviction in batches. Counts are exact until a key is evicted. From
/// then on, each count is a lower bound with a known maximum error.
#[derive(Clone, Debug, Default)]
pub struct TopK {
    /// Keyed by the hash of the key's text.
    entries: BatchHashTable<Entry>,
    /// The text of all keys, concatenated.
    keys: Vec<u8>,
    evicted_totals: RequestTotals,
    /// An upper bound on the hits of any key that has no entry.
    max_error: u64,
    /// A tighter bound for the absent keys that hash to each cell. Empty until the first eviction.
    /// A key gets an entry only once its cell reaches `max_error`, so a rare key costs one
    /// increment.
    filter: Vec<u64>,
}

#[derive(Clone, Debug)]
struct Entry {
    /// A range of [`TopK::keys`].
    key: Range<u32>,
    totals: RequestTotals,
    max_error: u64,
    /// Empty unless the keys are URL patterns.
    urls: DistinctUrls,
}

/// A key whose true hit count is in `totals.hits..=totals.hits + max_error`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopKEntry<'a> {
    pub key: &'a [u8],
    pub totals: RequestTotals,
    pub max_error: u64,
}

/// The contents of a [`TopK`] without its hash table, as a store holds them.
pub struct TopKPart<'a> {
    pub entries: Vec<TopKEntry<'a>>,
    /// In the order of `entries`. Empty unless the keys are URL patterns.
    pub urls: Vec<DistinctUrls>,
    pub evicted_totals: RequestTotals,
    pub max_error: u64,
}

/// A key's text, truncated to [`MAX_KEY_BYTES`], and its hash.
#[derive(Clone, Copy)]
pub(crate) struct Key<'a> {
    pub text: &'a [u8],
    pub hash: u64,
}

impl<'a> From<&'a [u8]> for Key<'a> {
    fn from(text: &'a [u8]) -> Self {
        let text = &text[..text.len().min(MAX_KEY_BYTES)];
        let hash = NhHasher::global().hash_bytes::<1>(text);
        Self { text, hash }
    }
}

impl TopKEntry<'_> {
    /// Decodes a key of [`TopKKind::SpoofedAddresses`](crate::TopKKind::SpoofedAddresses).
    pub fn address(&self) -> Option<IpAddr> {
        Some(decode_address(u128::from_be_bytes(
            self.key.try_into().ok()?,
        )))
    }
}

impl TopK {
    /// Rebuilds a list from the results of [`iter`](Self::iter),
    /// [`evicted_totals`](Self::evicted_totals) and [`max_error`](Self::max_error).
    pub fn from_parts<'a>(
        entries: impl IntoIterator<Item = TopKEntry<'a>>,
        evicted_totals: RequestTotals,
        max_error: u64,
    ) -> Self {
        let entries = entries.into_iter();
        let mut top_k = Self {
            entries: BatchHashTable::with_capacity(entries.size_hint().0),
            evicted_totals,
            max_error,
            ..Self::default()
        };
        for entry in entries {
            top_k.insert(Key::from(entry.key).hash, entry, DistinctUrls::default());
        }
        top_k
    }

    /// Adds `totals` to a key. At twice `limit` keys, evicts all but `limit` of them.
    pub(crate) fn add(&mut self, Key { text, hash }: Key, totals: RequestTotals, limit: usize) {
        if let Some(entry) = self.entries.get_mut(hash) {
            entry.totals += totals;
        } else if !self.try_add_to_filter(hash, totals) {
            self.insert_evicting(hash, text, totals, limit);
        }
    }

    /// Performs [`add`](Self::add) for each of `lanes`. Whether a key has an entry is
    /// unpredictable, so present and absent keys are handled in separate loops.
    #[inline(always)]
    pub(crate) fn add_lanes<'a>(
        &mut self,
        simd: impl Simd,
        lanes: u64,
        get_hash: impl Fn(usize) -> u64,
        get_totals: impl Fn(usize) -> RequestTotals,
        get_text: impl Fn(usize) -> &'a [u8],
        limit: usize,
    ) {
        self.add_url_lanes(simd, lanes, get_hash, get_totals, get_text, |_| None, limit);
    }

    /// Like [`add_lanes`](Self::add_lanes), and also counts each lane's URL under its key.
    #[inline(always)]
    #[expect(
        clippy::too_many_arguments,
        reason = "each column has its own accessor"
    )]
    pub(crate) fn add_url_lanes<'a>(
        &mut self,
        simd: impl Simd,
        lanes: u64,
        get_hash: impl Fn(usize) -> u64,
        get_totals: impl Fn(usize) -> RequestTotals,
        get_text: impl Fn(usize) -> &'a [u8],
        get_url_hash: impl Fn(usize) -> Option<u32>,
        limit: usize,
    ) {
        if lanes == 0 {
            return;
        }
        if !self.filter.is_empty() {
            iter_set_bits(lanes)
                .for_each(|lane| prefetch(&self.filter[self.filter_index(get_hash(lane))]));
        }
        let (absent, mut remaining) = self.entries.update_lanes(
            simd,
            lanes,
            &get_hash,
            #[inline(always)]
            |lane, entry| {
                entry.totals += get_totals(lane);
                if let Some(url_hash) = get_url_hash(lane) {
                    entry.urls.add(url_hash);
                }
            },
        );
        for lane in iter_set_bits(absent) {
            if !self.try_add_to_filter(get_hash(lane), get_totals(lane)) {
                remaining |= 1 << lane;
            }
        }
        for lane in iter_set_bits(remaining) {
            let (text, hash) = (get_text(lane), get_hash(lane));
            self.add(Key { text, hash }, get_totals(lane), limit);
            if let Some(url_hash) = get_url_hash(lane)
                && let Some(entry) = self.entries.get_mut(hash)
            {
                entry.urls.add(url_hash);
            }
        }
    }

    /// Counts an absent key in its filter cell, unless the cell would then exceed `max_error`.
    #[inline(always)]
    fn try_add_to_filter(&mut self, hash: u64, totals: RequestTotals) -> bool {
        let max_error = self.max_error;
        let Some(bound) = self
            .get_filter_cell(hash)
            .filter(|hits| **hits + totals.hits <= max_error)
        else {
            return false;
        };
        *bound += totals.hits;
        self.evicted_totals += totals;
        true
    }

    #[inline(always)]
    fn get_filter_cell(&mut self, hash: u64) -> Option<&mut u64> {
        let index = self.filter_index(hash);
        self.filter.get_mut(index)
    }

    #[inline(always)]
    fn filter_index(&self, hash: u64) -> usize {
        hash as usize & self.filter.len().wrapping_sub(1)
    }

    fn insert_evicting(&mut self, hash: u64, key: &[u8], totals: RequestTotals, limit: usize) {
        if self.entries.len() >= 2 * limit {
            if self.filter.is_empty() {
                self.filter =
                    vec![self.max_error; MAX_FILTER_CELLS.min(limit.next_power_of_two() * 8)];
            }
            self.trim(limit);
            // Headroom in the filter delays the next trim until the input has grown in proportion.
            self.max_error += self.max_error / 4 + 1;
        }
        let max_error = self
            .get_filter_cell(hash)
            .copied()
            .unwrap_or(self.max_error);
        self.insert(
            hash,
            TopKEntry {
                key,
                totals,
                max_error,
            },
            DistinctUrls::default(),
        );
    }

    #[inline]
    fn insert(
        &mut self,
        hash: u64,
        TopKEntry {
            key,
            totals,
            max_error,
        }: TopKEntry,
        urls: DistinctUrls,
    ) {
        let entry = Entry {
            key: self.store_key(key),
            totals,
            max_error,
            urls,
        };
        self.entries.insert(hash, entry);
    }

    /// Evicts all but the `limit` most frequent keys.
    #[cold]
    pub(crate) fn trim(&mut self, limit: usize) {
        if self.entries.len() <= limit {
            return;
        }
        let get_upper_bound = |(_, entry): &(u64, Entry)| entry.totals.hits + entry.max_error;
        let mut entries = std::mem::take(&mut self.entries);
        entries.reorder_and_truncate(limit, |entries| {
            let (kept, first_evicted, _) =
                entries.select_nth_unstable_by_key(limit, |entry| Reverse(get_upper_bound(entry)));
            self.max_error = self.max_error.max(get_upper_bound(first_evicted));
            let capacity = self.keys.len().min(2 * limit * MAX_KEY_BYTES / 8);
            let old_keys = std::mem::replace(&mut self.keys, Vec::with_capacity(capacity));
            for (_, entry) in kept {
                entry.key = self.store_key(entry.to_top_k_entry(&old_keys).key);
            }
            for evicted in &entries[limit..] {
                self.evicted_totals += evicted.1.totals;
                if let Some(cell) = self.get_filter_cell(evicted.0) {
                    *cell = get_upper_bound(evicted).max(*cell);
                }
            }
        });
        self.entries = entries;
    }

    #[inline]
    fn store_key(&mut self, key: &[u8]) -> Range<u32> {
        let start = self.keys.len() as u32;
        self.keys.extend_from_slice(key);
        start..self.keys.len() as u32
    }

    pub fn merge(&mut self, other: &Self) {
        self.merge_evicted(other.evicted_totals, other.max_error);
        for (hash, source) in other.entries.entries() {
            let entry = source.to_top_k_entry(&other.keys);
            self.merge_entry(*hash, entry, Some(&source.urls), other.max_error);
        }
    }

    /// Equals a [`merge`](Self::merge) of each of `parts`.
    pub(crate) fn merge_parts<'a>(
        &mut self,
        parts: impl Iterator<Item = &'a TopKPart<'a>> + Clone,
    ) {
        let Some(first_part) = parts.clone().next() else {
            return;
        };
        self.merge_evicted(
            parts.clone().map(|part| part.evicted_totals).sum(),
            parts.clone().map(|part| part.max_error).sum(),
        );
        if self.is_empty() {
            self.entries = BatchHashTable::with_capacity(first_part.entries.len());
        }
        let mut hashes = Vec::new();
        for part in parts {
            // Hashing has its own loop, so that the cache misses of the lookups overlap.
            hashes.clear();
            hashes.extend(part.entries.iter().map(|entry| Key::from(entry.key).hash));
            for (index, (&entry, &hash)) in part.entries.iter().zip(&hashes).enumerate() {
                self.merge_entry(hash, entry, part.urls.get(index), part.max_error);
            }
        }
    }

    /// Starts a merge, by assuming that the other lists have evicted every key.
    fn merge_evicted(&mut self, evicted_totals: RequestTotals, max_error: u64) {
        if max_error > 0 {
            let entries = self.entries.values_mut();
            entries.for_each(|entry| entry.max_error += max_error);
        }
        self.evicted_totals += evicted_totals;
        self.max_error += max_error;
        self.filter = Vec::new();
    }

    /// Adds an entry of another list. Its own error replaces `list_error`, which
    /// [`merge_evicted`](Self::merge_evicted) assumed for it.
    #[inline]
    fn merge_entry(
        &mut self,
        hash: u64,
        source: TopKEntry,
        urls: Option<&DistinctUrls>,
        list_error: u64,
    ) {
        let correct_error = |error: u64| error.saturating_sub(list_error) + source.max_error;
        if let Some(entry) = self.entries.get_mut(hash) {
            entry.totals += source.totals;
            entry.max_error = correct_error(entry.max_error);
            if let Some(urls) = urls {
                entry.urls.merge(urls);
            }
        } else {
            let max_error = correct_error(self.max_error);
            let entry = TopKEntry {
                max_error,
                ..source
            };
            self.insert(hash, entry, urls.cloned().unwrap_or_default());
        }
    }

    /// Replaces each key with the result of `map_key`, and sums the entries whose keys become equal.
    /// `map_key` must return `Cow::Borrowed` only for a key that it does not change.
    pub(crate) fn map_keys(&mut self, map_key: impl Fn(&[u8]) -> Cow<'_, [u8]>) {
        let keys = Vec::from_iter(self.iter().map(|entry| map_key(entry.key)));
        if keys.iter().all(|key| matches!(key, Cow::Borrowed(_))) {
            return;
        }
        let mut mapped = Self::from_parts([], self.evicted_totals, self.max_error);
        for ((source, urls), key) in self.iter_with_urls().zip(&keys) {
            let Key { text: key, hash } = Key::from(&**key);
            match mapped.entries.get_mut(hash) {
                Some(entry) => {
                    entry.totals += source.totals;
                    entry.max_error = entry.max_error.max(source.max_error);
                    entry.urls.merge(urls);
                }
                None => mapped.insert(hash, TopKEntry { key, ..source }, urls.clone()),
            }
        }
        *self = mapped;
    }

    /// The entries, in unspecified order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = TopKEntry<'_>> {
        self.iter_with_urls().map(|(entry, _)| entry)
    }

    /// The entries in the order of [`iter`](Self::iter), each with the URLs that it has counted.
    pub fn iter_with_urls(&self) -> impl ExactSizeIterator<Item = (TopKEntry<'_>, &DistinctUrls)> {
        let entries = self.entries.entries().iter();
        entries.map(|(_, entry)| (entry.to_top_k_entry(&self.keys), &entry.urls))
    }

    pub(crate) fn hashes(&self) -> impl Iterator<Item = u64> {
        self.entries.entries().iter().map(|&(hash, _)| hash)
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The totals that belong to no entry. Adding the entries' totals gives the exact overall
    /// total.
    pub fn evicted_totals(&self) -> RequestTotals {
        self.evicted_totals
    }

    /// The exact totals of all keys, including evicted ones.
    pub fn sum_totals(&self) -> RequestTotals {
        let totals = self.iter().map(|entry| entry.totals);
        totals.chain([self.evicted_totals]).sum()
    }

    /// The maximum by which any hit count is too low: 0 while the list is exact.
    pub fn max_error(&self) -> u64 {
        self.max_error
    }
}

impl Entry {
    #[inline]
    fn to_top_k_entry<'a>(&self, keys: &'a [u8]) -> TopKEntry<'a> {
        let key = &keys[self.key.start as usize..self.key.end as usize];
        TopKEntry {
            key,
            totals: self.totals,
            max_error: self.max_error,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use fearless_simd::{Level, dispatch};

    use super::*;

    #[test]
    fn merged_counts_stay_within_error_bounds() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..200 {
            let (limit, key_count) = (rng.usize(1..30), rng.u32(1..300));
            let mut parts = vec![TopK::default(); rng.usize(1..5)];
            let mut exact_hits = BTreeMap::<String, u64>::new();
            for _ in 0..20 {
                let part = rng.usize(..parts.len());
                let keys = (0..50).map(|_| (key_count / rng.u32(1..=key_count)).to_string());
                let keys = Vec::from_iter(keys);
                let get_text = |lane: usize| keys[lane].as_bytes();
                let (get_hash, get_totals) = (
                    |lane| Key::from(get_text(lane)).hash,
                    |_| RequestTotals::for_one_request(3),
                );
                dispatch!(Level::new(), simd => {
                    let lanes = (1 << 50) - 1;
                    parts[part].add_lanes(simd, lanes, get_hash, get_totals, get_text, limit);
                });
                for key in keys {
                    *exact_hits.entry(key).or_default() += 1;
                }
            }
            let mut merged = TopK::default();
            let (tables, lists) = parts.split_at(rng.usize(..=parts.len()));
            tables.iter().for_each(|part| merged.merge(part));
            let lists = Vec::from_iter(lists.iter().map(|top_k| TopKPart {
                entries: top_k.iter().collect(),
                urls: Vec::new(),
                evicted_totals: top_k.evicted_totals(),
                max_error: top_k.max_error(),
            }));
            merged.merge_parts(lists.iter());

            let sum = merged.sum_totals();
            assert_eq!((sum.hits, sum.bytes), (1_000, 3_000));
            assert!(exact_hits.len() > limit || merged.max_error() == 0);
            for (key, hits) in &exact_hits {
                let found = merged.iter().find(|entry| entry.key == key.as_bytes());
                let (min_hits, max_error) = found.map_or((0, merged.max_error()), |entry| {
                    (entry.totals.hits, entry.max_error)
                });
                assert!(
                    (min_hits..=min_hits + max_error).contains(hits)
                        && max_error <= merged.max_error()
                );
            }
        }
    }

    #[test]
    fn late_frequent_key_becomes_top_entry() {
        let mut top_k = TopK::default();
        let mut add_key =
            |key: String| top_k.add(key.as_bytes().into(), RequestTotals::for_one_request(0), 8);
        (0..800).for_each(|index| add_key(format!("early {}", index % 8)));
        (0..4_000).for_each(|index| {
            add_key(if index % 2 == 0 {
                "late".into()
            } else {
                index.to_string()
            })
        });
        let top = top_k.iter().max_by_key(|entry| entry.totals.hits);
        assert_eq!(top.unwrap().key, b"late");
    }
}
