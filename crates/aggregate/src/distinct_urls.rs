//! Counts the distinct URLs of one pattern in at most 256 bytes.
//!
//! There is one counter for each pattern, bot and stored day. A general HyperLogLog library would
//! make them too large to store, and too slow to merge.

use std::ops::{Deref, DerefMut};

const HASH_BYTES: usize = size_of::<u32>();
const MAX_EXACT_URLS: usize = 32;
/// 2^8 registers give a standard error of 6.5%.
const INDEX_BITS: u32 = 8;
const REGISTER_COUNT: usize = 1 << INDEX_BITS;
const MAX_RANK: u8 = (u32::BITS - INDEX_BITS + 1) as u8;

/// Up to 32 sorted big-endian hashes, and beyond that the registers of a HyperLogLog sketch. The
/// length tells them apart. The bytes are independent of insertion order, and stores persist them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DistinctUrls(Bytes);

/// Most patterns are evicted with one URL, so that case allocates nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Bytes {
    OneHash([u8; HASH_BYTES]),
    Other(Box<[u8]>),
}

impl Default for Bytes {
    fn default() -> Self {
        Self::Other(Box::default())
    }
}

impl From<&[u8]> for Bytes {
    fn from(bytes: &[u8]) -> Self {
        bytes
            .try_into()
            .map_or_else(|_| Self::Other(bytes.into()), Self::OneHash)
    }
}

impl Deref for Bytes {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        match self {
            Self::OneHash(hash) => hash,
            Self::Other(bytes) => bytes,
        }
    }
}

impl DerefMut for Bytes {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::OneHash(hash) => hash,
            Self::Other(bytes) => bytes,
        }
    }
}

impl DistinctUrls {
    /// Returns `None` unless `bytes` could be a result of [`as_bytes`](Self::as_bytes).
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let is_valid = match bytes.len() {
            REGISTER_COUNT => bytes.iter().all(|&rank| rank <= MAX_RANK),
            len => len.is_multiple_of(HASH_BYTES) && len <= MAX_EXACT_URLS * HASH_BYTES,
        };
        is_valid.then(|| Self(bytes.into()))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    #[inline(always)]
    pub fn is_exact(&self) -> bool {
        self.0.len() != REGISTER_COUNT
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, url_hash: u32) {
        if !self.is_exact() {
            let register = &mut self.0[url_hash as usize % REGISTER_COUNT];
            let rank = (url_hash | (REGISTER_COUNT as u32 - 1)).leading_zeros() as u8 + 1;
            *register = rank.max(*register);
        } else if !self.hashes().contains(&url_hash.to_be_bytes()) {
            self.add_new_hash(url_hash);
        }
    }

    #[inline(always)]
    fn hashes(&self) -> &[[u8; HASH_BYTES]] {
        self.0.as_chunks().0
    }

    #[inline(never)]
    fn add_new_hash(&mut self, url_hash: u32) {
        let (hashes, new_hash) = (self.hashes(), url_hash.to_be_bytes());
        if hashes.is_empty() {
            self.0 = Bytes::OneHash(new_hash);
        } else if hashes.len() < MAX_EXACT_URLS {
            let index = hashes.partition_point(|hash| *hash < new_hash);
            let (lower, upper) = self.0.split_at(index * HASH_BYTES);
            self.0 = Bytes::Other([lower, &new_hash, upper].concat().into());
        } else {
            let exact = std::mem::replace(self, Self([0; REGISTER_COUNT][..].into()));
            self.merge(&exact);
            self.add(url_hash);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        if other.is_exact() && !self.0.is_empty() {
            for &hash in other.hashes() {
                self.add(u32::from_be_bytes(hash));
            }
        } else if self.is_exact() {
            let exact = std::mem::replace(self, other.clone());
            if !exact.0.is_empty() {
                self.merge(&exact);
            }
        } else {
            for (register, &rank) in self.0.iter_mut().zip(&*other.0) {
                *register = rank.max(*register);
            }
        }
    }

    pub fn count(&self) -> u64 {
        if self.is_exact() {
            return self.hashes().len() as u64;
        }
        let register_count = REGISTER_COUNT as f64;
        let inverse_sum: f64 = (self.0.iter())
            .map(|&rank| 1.0 / f64::from(1 << rank))
            .sum();
        let bias_correction = 0.7213 / (1.0 + 1.079 / register_count);
        let mut estimate = bias_correction * register_count * register_count / inverse_sum;
        let empty_count = self.0.iter().filter(|&&rank| rank == 0).count();
        // Linear counting is more accurate while many registers are empty.
        if estimate <= 2.5 * register_count && empty_count > 0 {
            estimate = register_count * (register_count / empty_count as f64).ln();
        }
        (estimate.round() as u64).max(MAX_EXACT_URLS as u64 + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn count_is_close_and_independent_of_partitioning() {
        let mut rng = fastrand::Rng::with_seed(4);
        for url_count in [0, 1, 32, 33, 100, 1_000, 50_000] {
            let (mut whole, mut parts) =
                (DistinctUrls::default(), vec![DistinctUrls::default(); 5]);
            for _ in 0..url_count {
                let url_hash = rng.u32(..);
                whole.add(url_hash);
                parts[rng.usize(..5)].add(url_hash);
                parts[1].add(url_hash);
            }
            let mut merged = DistinctUrls::default();
            parts.iter().for_each(|part| merged.merge(part));
            assert_eq!(merged, whole);
            assert_eq!(whole.is_exact(), url_count <= 32);
            let margin = if whole.is_exact() { 0 } else { url_count / 5 };
            assert!(whole.count().abs_diff(url_count) <= margin, "{url_count}");
            assert_eq!(DistinctUrls::from_bytes(whole.as_bytes()), Some(whole));
        }
    }
}
