//! Adds up to 64 requests with one bot and verdict to the aggregates.
//!
//! Each step has its own loop, in which the CPU overlaps the work of many requests.

use crawltally_bots::BotId;
use crawltally_model::{
    Column, LANES, NhHasher, PaddedBytes, Reason, Verdict, classify_path, get_section,
    iter_set_bits, low_bits_mask,
};
use fearless_simd::Simd;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::aggregates::Aggregates;
use crate::bot_record::{AddressKind, BotRecord, CONDITIONAL_KINDS};
use crate::client_stats::{ClientStats, ClientStatsKey, TopKKind, TopKLimits};
use crate::distinct_addresses::to_address_key;
use crate::group_key::{ClientKind, GroupKey};
use crate::pattern_cache::{CachedPattern, PatternCache, hash_shape};

pub(crate) struct BotBatch<'a> {
    records: &'a [BotRecord],
    /// The path of each record and the query of its pattern, followed by a window of padding.
    text: &'a [u8],
    path_starts: Column<u16>,
    path_hashes: Column<u64>,
    /// The length of each path's top-level directory.
    section_lens: Column<u16>,
    section_hashes: Column<u64>,
}

/// The URL patterns of a batch's requests.
struct BatchPatterns {
    /// For each of [`TopKKind::WITH_URLS`], the requests that count towards it: those with a digit
    /// or a query, and those with a query.
    lanes: [u64; 2],
    patterns: Column<CachedPattern>,
}

impl<'a> BotBatch<'a> {
    /// Call [`hash_paths`](Self::hash_paths) next.
    #[inline(always)]
    pub fn new(records: &'a [BotRecord], text: &'a [u8]) -> Self {
        let (mut path_starts, mut offset) = ([0; LANES], 0);
        for (start, record) in path_starts.iter_mut().zip(records) {
            *start = offset;
            offset += record.path_len + record.pattern_query_len;
        }
        Self {
            records,
            text,
            path_starts,
            path_hashes: [0; _],
            section_lens: [0; _],
            section_hashes: [0; _],
        }
    }

    #[inline(always)]
    pub fn hash_paths(&mut self, simd: impl Simd) {
        let (hasher, lanes) = (NhHasher::global(), 0..self.records.len().min(LANES));
        for lane in lanes.clone() {
            let path = self.get_path(lane);
            self.path_hashes[lane] = hasher.hash_padded::<1, _>(simd, path);
            self.section_lens[lane] = get_section(simd, path).len() as u16;
        }
        for lane in lanes {
            let section = self.get_path(lane).truncate(self.section_lens[lane].into());
            self.section_hashes[lane] = hasher.hash_padded::<1, _>(simd, section);
        }
    }

    #[inline(always)]
    pub fn add_to(
        &self,
        simd: impl Simd,
        aggregates: &mut Aggregates,
        pattern_cache: &mut PatternCache,
        bot: BotId,
        verdict: Verdict,
    ) {
        let found = self.find_patterns(simd, pattern_cache);
        for record in self.records {
            aggregates
                .groups
                .add(record.day, record.group, record.totals);
        }
        // Statistics are kept by host, so add the requests one host at a time.
        let stats_map = &mut aggregates.client_stats;
        let mut remaining = low_bits_mask(self.records.len());
        while let Some(first) = iter_set_bits(remaining).next() {
            let host = stats_map.effective_host(self.records[first].group.host());
            let lanes = self.select_lanes(remaining, |record| {
                stats_map.effective_host(record.group.host()) == host
            });
            let (stats, limits) = stats_map.entry(host, ClientStatsKey::Bot(bot, verdict));
            self.add_to_stats(simd, lanes, stats, limits);
            for (index, kind) in TopKKind::WITH_URLS.into_iter().enumerate() {
                stats.top_k[kind as usize].add_url_lanes(
                    simd,
                    lanes & found.lanes[index],
                    |lane| found.patterns[lane][index].hash,
                    |lane| self.records[lane].totals,
                    |lane| pattern_cache.get_text(&found.patterns[lane][index]),
                    |lane| Some(self.hash_url(lane)),
                    limits[kind as usize],
                );
            }
            if verdict == Verdict::Spoofed {
                self.add_spoofed_addresses(simd, lanes, stats, limits);
            }
            remaining &= !lanes;
        }
        stats_map.limit_entry_count();
    }

    /// The path of a request, and the query of its pattern.
    #[inline(always)]
    fn get_path_and_query(&self, lane: usize) -> PaddedBytes<'a> {
        let record = &self.records[lane];
        let len = usize::from(record.path_len + record.pattern_query_len);
        PaddedBytes::new(&self.text[self.path_starts[lane].into()..], len)
    }

    #[inline(always)]
    fn get_path(&self, lane: usize) -> PaddedBytes<'a> {
        PaddedBytes::new(
            &self.text[self.path_starts[lane].into()..],
            self.records[lane].path_len.into(),
        )
    }

    /// Stores persist URL hashes, so this cannot use `path_hashes`, which is seeded.
    #[inline(always)]
    fn hash_url(&self, lane: usize) -> u32 {
        xxh3_64(self.get_path(lane).bytes()) as u32 ^ self.records[lane].query_hash
    }

    #[inline(always)]
    fn find_patterns(&self, simd: impl Simd, cache: &mut PatternCache) -> BatchPatterns {
        let (mut digits, mut digit_lanes, mut plain_lanes, mut query_lanes) = ([0; LANES], 0, 0, 0);
        for (lane, record) in self.records.iter().enumerate() {
            let class = classify_path(simd, self.get_path(lane));
            digits[lane] = class.digits;
            digit_lanes |= u64::from(class.digits != 0) << lane;
            plain_lanes |= u64::from(class.is_plain) << lane;
            query_lanes |= u64::from(record.pattern_query_len > 0) << lane;
        }
        plain_lanes &= !query_lanes;
        let mut patterns = std::array::from_fn(|_| CachedPattern::default());
        let get_path = |lane| self.get_path(lane);
        cache.write_plain_lanes(
            simd,
            plain_lanes & digit_lanes,
            &digits,
            get_path,
            &mut patterns,
        );

        let (mut shape_hashes, mut cached_lanes, mut buffer) = ([0; LANES], 0, [0; _]);
        for lane in iter_set_bits(low_bits_mask(self.records.len()) & !plain_lanes) {
            let (path, path_hash) = (get_path(lane), self.path_hashes[lane]);
            let mut shape_hash = hash_shape(simd, path, path_hash, &mut buffer);
            if let query @ [_, ..] = &self.get_path_and_query(lane).bytes()[path.len()..] {
                shape_hash = Some(xxh3_64_with_seed(query, shape_hash.unwrap_or(path_hash)));
            }
            shape_hashes[lane] = shape_hash.unwrap_or(0);
            cached_lanes |= u64::from(shape_hash.is_some()) << lane;
        }
        let get_target = |lane| self.get_path_and_query(lane).bytes();
        cache.look_up_lanes(simd, cached_lanes, &shape_hashes, get_target, &mut patterns);
        BatchPatterns {
            lanes: [digit_lanes | cached_lanes, query_lanes],
            patterns,
        }
    }

    #[inline(always)]
    fn select_lanes(&self, candidate_lanes: u64, condition: impl Fn(&BotRecord) -> bool) -> u64 {
        let get_lane_bit = |lane: usize| u64::from(condition(&self.records[lane])) << lane;
        iter_set_bits(candidate_lanes).fold(0, |lanes, lane| lanes | get_lane_bit(lane))
    }

    #[inline(always)]
    fn add_to_stats(
        &self,
        simd: impl Simd,
        lanes: u64,
        stats: &mut ClientStats,
        limits: &TopKLimits,
    ) {
        let records = self.records;
        let (mut addresses, mut address_lanes, mut lanes_by_kind) =
            ([0; LANES], 0, [0; CONDITIONAL_KINDS.len()]);
        for lane in iter_set_bits(lanes) {
            let record = &records[lane];
            stats.record_time(record.time);
            addresses[lane] = to_address_key(record.decode_address());
            address_lanes |= u64::from(record.address_kind != AddressKind::NONE) << lane;
            for (bit, lanes) in lanes_by_kind.iter_mut().enumerate() {
                *lanes |= u64::from(record.conditional_kinds >> bit & 1) << lane;
            }
        }
        stats.minutes.add_times(
            iter_set_bits(lanes).map(|lane| (records[lane].time, records[lane].totals.hits as u32)),
        );
        stats
            .addresses
            .add_lanes(simd, address_lanes, |lane| addresses[lane]);

        let get_totals = |lane: usize| records[lane].totals;
        stats.top_k[TopKKind::Sections as usize].add_lanes(
            simd,
            lanes,
            |lane| self.section_hashes[lane],
            get_totals,
            |lane| &self.get_path(lane).bytes()[..self.section_lens[lane].into()],
            limits[TopKKind::Sections as usize],
        );
        for (kind, lanes) in CONDITIONAL_KINDS
            .into_iter()
            .zip(lanes_by_kind)
            .chain([(TopKKind::Paths, lanes)])
        {
            stats.top_k[kind as usize].add_lanes(
                simd,
                lanes,
                |lane| self.path_hashes[lane],
                get_totals,
                |lane| self.get_path(lane).bytes(),
                limits[kind as usize],
            );
        }
    }

    #[inline(always)]
    fn add_spoofed_addresses(
        &self,
        simd: impl Simd,
        lanes: u64,
        stats: &mut ClientStats,
        limits: &TopKLimits,
    ) {
        // A control token is spoofed even when it comes through a proxy, and the proxy's address must
        // not be listed as its source.
        let direct_lanes =
            self.select_lanes(lanes, |record| record.address_kind == AddressKind::DIRECT);
        let mut hashes = [0; LANES];
        for lane in iter_set_bits(direct_lanes) {
            hashes[lane] = PaddedBytes::with_padding(
                &self.records[lane].address,
                #[inline(always)]
                |text| NhHasher::global().hash_padded::<1, _>(simd, text),
            );
        }
        let scanner_lanes = self.select_lanes(direct_lanes, |record| {
            matches!(GroupKey::from(record.group).client,
                ClientKind::Bot(_, result) if result.reason.is_some_and(Reason::is_scanner))
        });
        for (kind, lanes) in TopKKind::ADDRESSES
            .into_iter()
            .zip([direct_lanes, scanner_lanes])
        {
            stats.top_k[kind as usize].add_lanes(
                simd,
                lanes,
                |lane| hashes[lane],
                |lane| self.records[lane].totals,
                |lane| &self.records[lane].address,
                limits[kind as usize],
            );
        }
    }
}
