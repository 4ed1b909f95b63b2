//! Verifies pending requests again, and moves their totals and statistics to the new verdicts.

use crawltally_bots::{
    AddressClaim, AddressInference, BotId, VerificationCache, Verifier, encode_address,
    has_zeroed_host,
};
use crawltally_model::{Reason, Verdict};
use foldhash::HashMap;

use crate::aggregates::Aggregates;
use crate::client_stats::{ClientStatsKey, TopKKind};
use crate::group_key::{ClientKind, HostId};
use crate::pending_verification::MAX_PENDING_ENTRIES;
use crate::top_k::TopK;

/// The hits whose verdict changed, by host, bot and old verdict, then by new verdict.
type VerdictChanges = HashMap<(HostId, BotId, Verdict), HashMap<Verdict, u64>>;

impl Aggregates {
    /// Sums the pending hits by bot, IP address and UTC day.
    pub fn collect_address_claims(&self) -> Vec<AddressClaim> {
        let mut hits = HashMap::<_, u64>::default();
        for (pending, totals) in &self.pending.totals {
            if let ClientKind::Bot(bot, _) = pending.group.client {
                *hits
                    .entry((bot, pending.address, pending.utc_day))
                    .or_default() += totals.hits;
            }
        }
        hits.into_iter()
            .map(|((bot, address, utc_day), hits)| AddressClaim {
                bot,
                address,
                utc_day,
                hits,
            })
            .collect()
    }

    /// The number of hits that cannot be reverified, because there were too many pending entries.
    pub fn dropped_pending_hits(&self) -> u64 {
        self.pending.dropped_hits
    }

    /// Applies the current verdicts of `verifier` and `inference` to the pending requests. Group
    /// totals stay exact.
    pub fn reverify_pending(&mut self, verifier: &Verifier, inference: &AddressInference) {
        let (mut cache, mut has_new_scanners) = (VerificationCache::new(verifier), false);
        let mut changes = VerdictChanges::default();
        self.timeline.reverify(verifier, inference);
        for (mut pending, totals) in std::mem::take(&mut self.pending.totals) {
            let ClientKind::Bot(bot, old) = pending.group.client else {
                continue;
            };
            let new = inference.reverify(&mut cache, bot, pending.address, pending.utc_day, old);
            has_new_scanners |= new.reason.is_some_and(Reason::is_scanner)
                != old.reason.is_some_and(Reason::is_scanner);
            if new != old {
                self.groups.remove(pending.day, pending.group, totals);
                pending.group.client = ClientKind::Bot(bot, new);
                self.groups.add(pending.day, pending.group, totals);
            }
            if new.verdict != old.verdict {
                let source_key = (
                    self.client_stats.effective_host(pending.group.host),
                    bot,
                    old.verdict,
                );
                *changes
                    .entry(source_key)
                    .or_default()
                    .entry(new.verdict)
                    .or_default() += totals.hits;
            }
            // Only anonymisation, which may be found later, can undo a verification by address.
            if !new.is_verified_by_address() || has_zeroed_host(pending.address) {
                self.pending.add(pending, totals);
            }
        }
        if has_new_scanners || !changes.is_empty() {
            self.move_client_stats(changes);
            self.rebuild_top_addresses(TopKKind::SpoofedAddresses, |_| true);
            self.rebuild_top_addresses(TopKKind::ScannerAddresses, Reason::is_scanner);
        }
    }

    /// Moves each affected `ClientStats` to the verdict of most of its hits, since it cannot be
    /// split.
    fn move_client_stats(&mut self, changes: VerdictChanges) {
        let mut moved_stats = Vec::new();
        for ((host, bot, old), mut hits_by_verdict) in changes {
            let Some(mut stats) = self
                .client_stats
                .by_key
                .swap_remove(&(host, ClientStatsKey::Bot(bot, old)))
            else {
                continue;
            };
            let hits = stats.top_k(TopKKind::Sections).sum_totals().hits;
            hits_by_verdict.insert(old, hits.saturating_sub(hits_by_verdict.values().sum()));
            hits_by_verdict.retain(|_, hits| *hits > 0);
            stats.has_mixed_verdicts |= hits_by_verdict.len() > 1;
            let majority = hits_by_verdict
                .into_iter()
                .max_by_key(|&(verdict, hits)| (hits, verdict));
            moved_stats.push((
                host,
                ClientStatsKey::Bot(bot, majority.map_or(old, |(verdict, _)| verdict)),
                stats,
            ));
        }
        self.client_stats.merge_all(moved_stats);
    }

    /// Rebuilds the lists of `kind` from the pending requests that are spoofed for a selected reason.
    fn rebuild_top_addresses(&mut self, kind: TopKKind, is_selected: fn(Reason) -> bool) {
        let mut top_ks = HashMap::<_, TopK>::default();
        for (pending, &totals) in &self.pending.totals {
            if let Some(stats_key @ ClientStatsKey::Bot(_, Verdict::Spoofed)) =
                ClientStatsKey::from_client_kind(pending.group.client)
                && let ClientKind::Bot(_, verification) = pending.group.client
                && verification.reason.is_some_and(is_selected)
            {
                let top_k = top_ks.entry((
                    self.client_stats.effective_host(pending.group.host),
                    stats_key,
                ));
                top_k.or_default().add(
                    encode_address(pending.address).to_be_bytes()[..].into(),
                    totals,
                    MAX_PENDING_ENTRIES,
                );
            }
        }
        for ((_, stats_key), stats) in &mut self.client_stats.by_key {
            if stats.has_mixed_verdicts
                || !matches!(stats_key, ClientStatsKey::Bot(_, Verdict::Spoofed))
            {
                stats.top_k[kind as usize] = TopK::default();
            }
        }
        for ((host, stats_key), top_k) in top_ks {
            self.client_stats.entry(host, stats_key).0.top_k[kind as usize] = top_k;
        }
        self.client_stats.limit_memory();
    }
}
