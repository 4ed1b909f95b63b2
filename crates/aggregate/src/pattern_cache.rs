//! Finds the URL patterns of bots' requests, without masking each path again.
//!
//! Paths that differ only in the digits of their numbers have the same *shape*, and so the same
//! pattern. A shape is hashed with a few SIMD instructions, and only a new one is masked.
//! [Plain](crawltally_model::PathClass::is_plain) paths without a query bypass the cache.

use std::ops::Range;

use crawltally_model::{
    Column, ContentKind, LANES, NhHasher, PaddedBytes, PatternBuffer, get_path_block,
    get_pattern_section, iter_set_bits, low_bits_mask, write_plain_pattern, write_url_pattern,
};
use fearless_simd::prelude::*;
use fearless_simd::u8x64;

use crate::hash_table::BatchHashTable;
use crate::top_k::Key;

/// The cache is cleared once it exceeds either limit.
const MAX_CACHED_SHAPES: usize = 8_192;
const MAX_CACHED_BYTES: usize = 512 << 10;
const PLAIN_PATTERN_BYTES: usize = size_of::<PatternBuffer>();

pub(crate) struct PatternCache {
    /// Keyed by the hash of a shape and its parameter names.
    patterns: BatchHashTable<CachedPattern>,
    /// A [`PatternBuffer`] for each lane, followed by the text of the cached patterns.
    text: Vec<u8>,
}

impl Default for PatternCache {
    fn default() -> Self {
        Self {
            patterns: BatchHashTable::default(),
            text: vec![0; LANES * PLAIN_PATTERN_BYTES],
        }
    }
}

/// A target's key for each of [`TopKKind::WITH_URLS`](crate::TopKKind::WITH_URLS).
pub(crate) type CachedPattern = [CachedKey; 2];

/// A top-k key. It is valid until the [`PatternCache`] is used for the next batch.
#[derive(Clone, Default)]
pub(crate) struct CachedKey {
    pub hash: u64,
    text: Range<u32>,
}

impl PatternCache {
    /// Sets `patterns[lane]` for each of `lanes`. Targets with equal shape hashes must have equal
    /// patterns.
    #[inline(always)]
    pub fn look_up_lanes<'a>(
        &mut self,
        simd: impl Simd,
        lanes: u64,
        shape_hashes: &Column<u64>,
        get_target: impl Fn(usize) -> &'a [u8],
        patterns: &mut Column<CachedPattern>,
    ) {
        if self.patterns.len() > MAX_CACHED_SHAPES || self.text.len() > MAX_CACHED_BYTES {
            self.patterns.reorder_and_truncate(0, |_| {});
            self.text.truncate(LANES * PLAIN_PATTERN_BYTES);
        }
        let (absent, unresolved) = self.patterns.update_lanes(
            simd,
            lanes,
            |lane| shape_hashes[lane],
            |lane, pattern| patterns[lane] = pattern.clone(),
        );
        for lane in iter_set_bits(absent | unresolved) {
            patterns[lane] = self.get_or_insert(shape_hashes[lane], get_target(lane));
        }
    }

    /// Sets `patterns[lane]` for each of `lanes`, which must have plain paths and no queries.
    #[inline(always)]
    pub fn write_plain_lanes<'a>(
        &mut self,
        simd: impl Simd,
        lanes: u64,
        digits: &Column<u64>,
        get_path: impl Fn(usize) -> PaddedBytes<'a>,
        patterns: &mut Column<CachedPattern>,
    ) {
        let (buffers, _) = self.text.as_chunks_mut::<PLAIN_PATTERN_BYTES>();
        for lane in iter_set_bits(lanes) {
            let len = write_plain_pattern(get_path(lane), digits[lane], &mut buffers[lane]);
            let start = lane * PLAIN_PATTERN_BYTES;
            patterns[lane][0].text = start as u32..(start + len) as u32;
        }
        // A load right after overlapping stores would stall, so hashing has its own loop.
        for lane in iter_set_bits(lanes) {
            let key = &mut patterns[lane][0];
            let text = PaddedBytes::new(&buffers[lane], key.text.len());
            key.hash = NhHasher::global().hash_padded::<1, _>(simd, text);
        }
    }

    #[inline(never)]
    fn get_or_insert(&mut self, shape_hash: u64, target: &[u8]) -> CachedPattern {
        if let Some(pattern) = self.patterns.get_mut(shape_hash) {
            return pattern.clone();
        }
        let start = self.text.len();
        write_url_pattern(target, &mut self.text);
        let mut pattern = [self.create_key(start), CachedKey::default()];
        let end = self.text.len();
        if let Some(path_len) = self.text[start..].iter().position(|&byte| byte == b'?') {
            let path = &self.text[start..start + path_len];
            if ContentKind::from_path(path).is_page() {
                let section_len = get_pattern_section(path).len();
                self.text.extend_from_within(start..start + section_len);
            }
            self.text.extend_from_within(start + path_len..end);
            pattern[1] = self.create_key(end);
        }
        self.patterns.insert(shape_hash, pattern.clone());
        pattern
    }

    /// Creates the key for the text from `start` on.
    fn create_key(&self, start: usize) -> CachedKey {
        let Key { text, hash } = Key::from(&self.text[start..]);
        CachedKey {
            hash,
            text: start as u32..(start + text.len()) as u32,
        }
    }

    #[inline(always)]
    pub fn get_text(&self, key: &CachedKey) -> &[u8] {
        &self.text[key.text.start as usize..key.text.end as usize]
    }
}

/// Hashes `path` with the digits of its numbers replaced by zeros. Returns `None` if it has no digit.
///
/// A path that is long or has an escape sequence is its own shape, and gives `path_hash`. `buffer`
/// is scratch space.
#[inline(always)]
pub fn hash_shape(
    simd: impl Simd,
    path: PaddedBytes,
    path_hash: u64,
    buffer: &mut [u8; PaddedBytes::WINDOW_BYTES],
) -> Option<u64> {
    if path.len() > 64 {
        let has_digit = path.bytes().iter().any(u8::is_ascii_digit);
        return has_digit.then_some(path_hash);
    }
    let block = get_path_block(path, 0);
    let bytes = u8x64::load_array_ref(simd, block);
    let is_digit = (bytes - b'0').simd_le(9);
    let digits = is_digit.to_bitmask() & low_bits_mask(path.len());
    if digits == 0 {
        return None;
    }
    if path.match_byte(simd, b'%') | path.match_byte(simd, b'\\') != 0 {
        return Some(path_hash);
    }
    let shape = is_digit.select(u8x64::splat(simd, b'0'), bytes);
    shape.store_slice(&mut buffer[..64]);
    let shape_hash =
        NhHasher::global().hash_padded::<1, _>(simd, PaddedBytes::new(buffer, path.len()));
    // A pattern can keep a single digit, as in `v2`.
    let single_digits = iter_set_bits(digits & !(digits << 1) & !(digits >> 1));
    Some(single_digits.fold(shape_hash, |hash, index| {
        (hash ^ u64::from(block[index] - b'0')).wrapping_mul(NhHasher::global().seed())
    }))
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Level, dispatch};
    use foldhash::HashMap;

    use super::*;

    #[test]
    fn paths_with_equal_shape_hashes_have_equal_patterns() {
        let parts = [
            "/", "-", "v", "ab", "%", "=", "0", "3", "20", "12", "2026", "-10-31", "3D",
        ];
        let (mut rng, mut patterns) = (fastrand::Rng::with_seed(6), HashMap::default());
        let mut shared_shape_count = 0;
        for _ in 0..20_000 {
            let path = String::from_iter((0..rng.usize(1..7)).map(|_| rng.choice(parts).unwrap()));
            let path_hash = Key::from(path.as_bytes()).hash;
            let shape_hash = PaddedBytes::with_padding(
                path.as_bytes(),
                |path| dispatch!(Level::new(), simd => hash_shape(simd, path, path_hash, &mut [0; _])),
            );
            assert_eq!(shape_hash.is_some(), path.contains(char::is_numeric));
            let mut pattern = Vec::new();
            write_url_pattern(path.as_bytes(), &mut pattern);
            let entry = patterns.entry(shape_hash.unwrap_or(path_hash));
            let (first_path, expected) = entry.or_insert((path.clone(), pattern.clone()));
            assert_eq!(pattern, *expected, "{path} and {first_path}");
            shared_shape_count += usize::from(path != *first_path);
        }
        assert!(shared_shape_count > 1_000, "{shared_shape_count}");
    }
}
