//! Combines the archives of one list into an index of what they show about an address on a day.
//!
//! One archive can verify, two must agree to accuse, and the operator's own snapshots outrank both.

use std::cell::LazyCell;

use crawltally_model::Day;
use ipnet::IpNet;

use super::archive_activity::{ActiveRun, find_active_runs, find_agreement_periods};
use super::archived_list::ArchivedList;
use super::period::Period;
use super::timeline::{SnapshotBounds, SnapshotTimeline};
use crate::address::{AddressPrefilter, AddressSet, encode_address};

/// A shorter prefix is ignored unless a second source has it. Nearly all published ones are longer.
const MIN_IPV4_PREFIX_LENGTH: u8 = 21;
const MIN_IPV6_PREFIX_LENGTH: u8 = 48;

/// A prefix that one archive had without interruption.
pub(crate) struct IndexEntry {
    /// The first and last address, as [`encode_address`] returns them.
    keys: (u128, u128),
    /// The greatest last address among this entry and those before it.
    max_key: u128,
    pub prefix: IpNet,
    /// The index of the archive.
    pub archive: usize,
    /// The days on which the archive had the prefix.
    pub listed: Period,
    /// `listed`, extended to the days on which the operator may already or still have had it.
    applicable: Period,
    poll_days: u8,
    /// If false, the entry only prevents the verdict `spoofed`.
    pub can_verify: bool,
}

pub(crate) struct ArchiveIndex {
    /// Sorted by first address.
    entries: Vec<IndexEntry>,
    prefilter: AddressPrefilter,
    /// The days on which two archives agree that any address without an entry was unlisted.
    pub agreement_periods: Vec<Period>,
}

fn to_keys(prefix: IpNet) -> (u128, u128) {
    (
        encode_address(prefix.network()),
        encode_address(prefix.broadcast()),
    )
}

fn is_wide(prefix: IpNet) -> bool {
    match prefix {
        IpNet::V4(net) => net.prefix_len() < MIN_IPV4_PREFIX_LENGTH,
        IpNet::V6(net) => net.prefix_len() < MIN_IPV6_PREFIX_LENGTH,
    }
}

impl IndexEntry {
    /// Whether the entry applies to `day`, and the operator's snapshots at `bounds` do not
    /// contradict it. An address that those snapshots have is verified without the entry, so it
    /// matters only if the prefix was added after the earlier one and removed before the later one.
    #[inline]
    pub fn applies_to(&self, day: Day, bounds: SnapshotBounds) -> bool {
        let Period { from, to } = self.listed;
        self.applicable.contains(day)
            && bounds.earlier.is_none_or(|earlier| {
                let ends_before = |later| from <= later && to <= later + self.poll_days.into();
                from >= earlier && bounds.later.is_none_or(ends_before)
            })
    }
}

impl ArchiveIndex {
    /// `snapshots` are the operator's own copies of the list. `is_in_networks` tells whether a
    /// prefix is inside the list's networks.
    pub fn new(
        archives: &[ArchivedList],
        snapshots: &SnapshotTimeline,
        is_in_networks: impl Fn(IpNet) -> bool,
    ) -> Self {
        let runs =
            Vec::from_iter((0..archives.len()).map(|index| find_active_runs(archives, index)));
        let address_sets = Vec::from_iter(archives.iter().map(|archive| {
            LazyCell::new(move || {
                AddressSet::from_iter(archive.prefix_spans.iter().map(|span| span.prefix))
            })
        }));
        let mut entries = Vec::new();
        for (index, archive) in archives.iter().enumerate() {
            let info = &archive.info;
            // A merged archive shows that a prefix is the operator's, but not that it is this list's.
            let is_in_other_archive = |prefix, allows_merged: bool| {
                (0..archives.len()).any(|other| {
                    other != index
                        && (allows_merged || !archives[other].info.merged)
                        && address_sets[other].covers(prefix)
                })
            };
            let is_in_snapshots = |prefix| snapshots.all_addresses().covers(prefix);
            let last_days = Vec::from_iter(runs[index].iter().map(|run| {
                find_last_applicable_day(run, archives, &runs, snapshots.list.max_age_days)
            }));
            for span in &archive.prefix_spans {
                let prefix = span.prefix;
                if is_wide(prefix)
                    && !is_in_other_archive(prefix, false)
                    && !is_in_snapshots(prefix)
                {
                    continue;
                }
                let can_verify = !info.merged
                    && (is_in_other_archive(prefix, true)
                        || is_in_networks(prefix)
                        || is_in_snapshots(prefix));
                for (run, &last_day) in runs[index].iter().zip(&last_days) {
                    let first = span.first_version.max(*run.versions.start());
                    let last = span.last_version.min(*run.versions.end());
                    if first > last {
                        continue;
                    }
                    let listed = Period {
                        from: info.spans[first].from,
                        to: info.spans[last].to.min(run.period.to),
                    };
                    let ends_with_run = last == *run.versions.end();
                    entries.push(IndexEntry {
                        keys: to_keys(prefix),
                        max_key: 0,
                        prefix,
                        archive: index,
                        listed,
                        applicable: Period {
                            from: listed.from - info.poll_days.into(),
                            to: if ends_with_run { last_day } else { listed.to },
                        },
                        poll_days: info.poll_days,
                        can_verify,
                    });
                }
            }
        }
        entries.sort_by_key(|entry| entry.keys.0);
        let mut max_key = 0;
        for entry in &mut entries {
            max_key = entry.keys.1.max(max_key);
            entry.max_key = max_key;
        }
        Self {
            prefilter: AddressPrefilter::new(&entries.iter().map(|entry| entry.prefix).collect()),
            entries,
            agreement_periods: find_agreement_periods(archives, &runs),
        }
    }

    pub fn entries(&self) -> &[IndexEntry] {
        &self.entries
    }

    /// The entries of any day that have an address of `prefix`, which must be a /16 or longer.
    #[inline]
    pub fn find_overlapping(&self, prefix: IpNet) -> impl Iterator<Item = &IndexEntry> {
        let (first, last) = to_keys(prefix);
        let end = match self.prefilter.may_contain(prefix.addr()) {
            true => self.entries.partition_point(|entry| entry.keys.0 <= last),
            false => 0,
        };
        let candidates = self.entries[..end].iter().rev();
        candidates
            .take_while(move |entry| entry.max_key >= first)
            .filter(move |entry| entry.keys.1 >= first)
    }
}

/// The last version of `run` applies for `max_age_days` after it, or until any archive has a newer
/// copy of the list.
fn find_last_applicable_day(
    run: &ActiveRun,
    archives: &[ArchivedList],
    runs: &[Vec<ActiveRun>],
    max_age_days: u16,
) -> Day {
    let end = run.period.to;
    let unmerged = archives.iter().zip(runs);
    let unmerged = unmerged.filter(|(archive, _)| !archive.info.merged);
    unmerged
        .flat_map(|(_, runs)| runs)
        .filter(|other| other.period.to > end)
        .map(|other| other.period.from.max(end))
        .fold(end + max_age_days.into(), Day::min)
}
