//! Buffers bot requests by bot and verdict, and aggregates them in batches of up to 64.
//!
//! Each chunk of text evicts the aggregates from the CPU cache, and has only a few requests of most
//! bots. A batch loads its bot's tables once.

use crawltally_bots::BotId;
use crawltally_model::{LANES, PaddedBytes, RobotsStatus, Verdict};
use fearless_simd::{Level, dispatch};
use strum::{EnumCount, VariantArray};

use crate::aggregates::Aggregates;
use crate::bot_batch::BotBatch;
use crate::bot_record::{BotRecord, RecordText};
use crate::client_stats::{ClientStatsKey, TopKKind};
use crate::group_key::GroupKey;
use crate::pattern_cache::PatternCache;

/// A batch is flushed early once its text exceeds this size.
const MAX_BATCH_TEXT_BYTES: usize = 4 << 10;

#[derive(Default)]
pub(crate) struct BotBatchBuffer {
    /// Indexed by bot id, then by verdict.
    batches: Vec<[PendingBatch; Verdict::COUNT]>,
    pattern_cache: PatternCache,
}

#[derive(Default)]
struct PendingBatch {
    records: Vec<BotRecord>,
    /// The path of each record, followed by the query of its pattern.
    text: Vec<u8>,
}

impl BotBatchBuffer {
    /// Buffers a request, and flushes its batch into `aggregates` if the batch is full.
    #[inline(always)]
    pub fn push(
        &mut self,
        (bot, verdict): (BotId, Verdict),
        (record, text): (&BotRecord, RecordText),
        aggregates: &mut Aggregates,
    ) {
        if self.batches.len() <= usize::from(bot.0) {
            self.batches
                .resize_with(usize::from(bot.0) + 1, Default::default);
        }
        let batch = &mut self.batches[usize::from(bot.0)][verdict as usize];
        batch.records.push(*record);
        text.write_path_and_query(&mut batch.text);
        if !text.query_names.is_empty() {
            add_disallowed_query(ClientStatsKey::Bot(bot, verdict), *record, text, aggregates);
        }
        if (batch.records.len() == LANES) | (batch.text.len() > MAX_BATCH_TEXT_BYTES) {
            batch.flush_into(aggregates, &mut self.pattern_cache, bot, verdict);
        }
    }

    pub fn flush_into(&mut self, aggregates: &mut Aggregates) {
        for (batches, bot) in std::mem::take(&mut self.batches).into_iter().zip(0..) {
            for (mut batch, &verdict) in batches.into_iter().zip(Verdict::VARIANTS) {
                if !batch.records.is_empty() {
                    batch.flush_into(aggregates, &mut self.pattern_cache, BotId(bot), verdict);
                }
            }
        }
    }
}

/// Adds `record` to a list of disallowed paths, under its path and parameter names.
#[cold]
fn add_disallowed_query(
    stats_key: ClientStatsKey,
    record: BotRecord,
    text: RecordText,
    aggregates: &mut Aggregates,
) {
    let group = GroupKey::from(record.group);
    let kind = match group.robots_status {
        RobotsStatus::Disallowed(_) => TopKKind::DisallowedPaths,
        _ => TopKKind::ExemptDisallowedPaths,
    };
    let key = [text.path.bytes(), text.query_names].concat();
    let (stats, limits) = aggregates.client_stats.entry(group.host, stats_key);
    stats.record_time(record.time);
    stats.add_to_top_k(kind, key.as_slice().into(), record.totals, limits);
}

impl PendingBatch {
    #[inline(never)]
    fn flush_into(
        &mut self,
        aggregates: &mut Aggregates,
        pattern_cache: &mut PatternCache,
        bot: BotId,
        verdict: Verdict,
    ) {
        self.text.extend([0; PaddedBytes::WINDOW_BYTES]);
        dispatch!(Level::new(), simd => {
            let mut batch = BotBatch::new(&self.records, &self.text);
            batch.hash_paths(simd);
            batch.add_to(simd, aggregates, pattern_cache, bot, verdict);
        });
        self.records.clear();
        self.text.clear();
    }
}
