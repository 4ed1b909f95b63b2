//! A seeded SIMD hash for short byte strings, and a map keyed by its output.

use std::hash::{BuildHasher, BuildHasherDefault, Hasher};
use std::sync::LazyLock;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64, u64x8};
use foldhash::quality::RandomState;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::padded_bytes::PaddedBytes;

/// `WINDOW_BYTES` of 0xff followed by as many zeros. The slice that starts at `WINDOW_BYTES - len`
/// masks off everything after the first `len` bytes.
static MASKS: [[u8; PaddedBytes::WINDOW_BYTES]; 2] = [[u8::MAX; _], [0; _]];

/// Hashes byte strings to 64 bits. Tables use the hash in place of the string, which avoids the
/// second cache miss that a string comparison would cost. The keys are random for each process, so
/// a log cannot contain precomputed collisions.
#[repr(C, align(64))]
pub struct NhHasher {
    block_keys: [[u64; 8]; PaddedBytes::WINDOW_BYTES / 64],
    seed: u64,
}

impl NhHasher {
    #[inline]
    pub fn global() -> &'static Self {
        static INSTANCE: LazyLock<NhHasher> = LazyLock::new(|| {
            let random = RandomState::default();
            let generate_block_key =
                |row: usize| std::array::from_fn(|lane| random.hash_one((row, lane)));
            NhHasher {
                block_keys: std::array::from_fn(generate_block_key),
                seed: random.hash_one(()) | 1,
            }
        });
        &INSTANCE
    }

    /// A random odd number, fixed for the lifetime of the process.
    #[inline]
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// Computes UMAC's NH hash over `BLOCKS` 64-byte blocks, regardless of the length of `text`. A
    /// general-purpose hasher loops until the end of its input, which is mispredicted for nearly
    /// every line. A `text` longer than the blocks falls back to XXH3.
    #[inline(always)]
    pub fn hash_padded<const BLOCKS: usize, S: Simd>(&self, simd: S, text: PaddedBytes) -> u64 {
        if text.len() > 64 * BLOCKS {
            return self.hash_long_input(text.bytes());
        }
        let masks = &MASKS.as_flattened()[PaddedBytes::WINDOW_BYTES - text.len()..][..64 * BLOCKS];
        let (masks, blocks) = (masks.as_chunks().0, text.window().as_chunks().0);
        let mut sums = u64x8::splat(simd, 0);
        for index in 0..BLOCKS {
            let bytes = u8x64::load_array_ref(simd, &blocks[index])
                & u8x64::load_array_ref(simd, &masks[index]);
            let words: u64x8<S> = bytes.bitcast();
            let keyed = words ^ u64x8::load_array_ref(simd, &self.block_keys[index]);
            sums += (keyed & u64::from(u32::MAX)) * (keyed >> 32);
        }
        let sum = sums.reduce_sum().wrapping_add(text.len() as u64);
        let product = u128::from(sum) * u128::from(self.seed);
        (product ^ product >> 64) as u64
    }

    #[inline(never)]
    fn hash_long_input(&self, text: &[u8]) -> u64 {
        xxh3_64_with_seed(text, self.seed)
    }

    /// Returns the same hash as [`hash_padded`](Self::hash_padded), for unpadded input outside hot
    /// loops.
    pub fn hash_bytes<const BLOCKS: usize>(&self, bytes: &[u8]) -> u64 {
        PaddedBytes::with_padding(
            bytes,
            |text| dispatch!(Level::new(), simd => self.hash_padded::<BLOCKS, _>(simd, text)),
        )
    }
}

/// A map whose keys are already hashes, and are not hashed again.
pub type PrehashedMap<T> = hashbrown::HashMap<u64, T, BuildHasherDefault<IdentityHasher>>;

/// Returns a `u64` key as its own hash.
#[derive(Default)]
pub struct IdentityHasher(u64);

impl Hasher for IdentityHasher {
    fn write(&mut self, _: &[u8]) {
        unreachable!("IdentityHasher supports only u64 keys");
    }

    #[inline(always)]
    fn write_u64(&mut self, hash: u64) {
        self.0 = hash;
    }

    #[inline(always)]
    fn finish(&self) -> u64 {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn hash_depends_on_length_and_every_byte_pair() {
        let mut seen = HashSet::new();
        for len in [0, 1, 8, 63, 64, 65, 127, 128, 129] {
            for (first, second) in (0..=len).flat_map(|a| (0..=a).map(move |b| (a, b))) {
                // An index equal to `len` sets no byte, which covers the inputs with one or no byte
                // set.
                if first == second && first < len {
                    continue;
                }
                let byte = |index| u8::from(index == first || index == second) << 7;
                let text: Vec<u8> = (0..len).map(byte).collect();
                assert!(seen.insert(NhHasher::global().hash_bytes::<2>(&text)));
            }
        }
    }

    #[test]
    fn hash_ignores_padding() {
        let mut random = fastrand::Rng::with_seed(4);
        let text = Vec::from_iter(std::iter::repeat_with(|| random.u8(1..)).take(300));
        let hasher = NhHasher::global();
        for len in 0..250 {
            let padded_hash = PaddedBytes::with_padding(
                &text,
                |text| dispatch!(Level::new(), simd => hasher.hash_padded::<3, _>(simd, text.truncate(len))),
            );
            assert_eq!(padded_hash, hasher.hash_bytes::<3>(&text[..len]));
        }
    }
}
