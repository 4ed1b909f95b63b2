//! Looks up the probes of some streams in the sketches of the others.

use crawltally_source::StreamId;
use rayon::prelude::*;

use super::digest::TimeRange;
use super::sketch::{CLIENT_BITS, Probe, Word};

pub(super) const MAX_PROBE_SKEW_SECONDS: u32 = 1;

/// The probes of one chunk.
pub(super) type ProbeGroup = (StreamId, Vec<Probe>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ProbeMatch {
    pub group_index: u32,
    pub probe_index: u8,
    pub is_loose: bool,
}

/// The sketches that the probes have at each tolerated time.
pub(super) struct ProbeTable<'a> {
    groups: &'a [ProbeGroup],
    /// The time and the group index of each probe, in ascending order.
    times: Vec<(u32, u32)>,
    /// One bit for each value of a sketch without its client hash. It fits a core's L2 cache.
    prefilter: Vec<u64>,
    /// Sorted by sketch. `is_loose` is set for a time other than the probe's.
    entries: Vec<(u32, ProbeMatch)>,
}

impl<'a> ProbeTable<'a> {
    pub fn new(groups: &'a [ProbeGroup]) -> Self {
        let (mut prefilter, mut entries) = (vec![0; 1 << (32 - CLIENT_BITS - 6)], Vec::new());
        let mut probe_times = Vec::new();
        for ((_, probes), group_index) in groups.iter().zip(0..) {
            for (probe, probe_index) in probes.iter().zip(0..) {
                probe_times.push((probe.time, group_index));
                let times = TimeRange::from_time(probe.time).widen(MAX_PROBE_SKEW_SECONDS);
                for time in times.first..=times.last {
                    let sketch = probe.compute_sketch(time);
                    let key = (sketch >> CLIENT_BITS) as usize;
                    prefilter[key / 64] |= 1 << (key % 64);
                    let entry = ProbeMatch {
                        group_index,
                        probe_index,
                        is_loose: time != probe.time,
                    };
                    entries.push((sketch, entry));
                }
            }
        }
        probe_times.sort_unstable();
        entries.par_sort_unstable_by_key(|&(sketch, _)| sketch);
        Self {
            groups,
            times: probe_times,
            prefilter,
            entries,
        }
    }

    /// Returns the part of `times` in which a request of `stream` can match another stream's probe.
    pub fn find_probed_times(&self, stream: StreamId, times: TimeRange) -> Option<TimeRange> {
        let times = times.widen(MAX_PROBE_SKEW_SECONDS);
        let probes = &self.times[..self.times.partition_point(|probe| probe.0 <= times.last)];
        let probes = &probes[probes.partition_point(|probe| probe.0 < times.first)..];
        let is_foreign = |probe: &&(u32, u32)| self.groups[probe.1 as usize].0 != stream;
        let probed_times = TimeRange {
            first: probes.iter().find(is_foreign)?.0,
            last: probes.iter().rfind(is_foreign)?.0,
        };
        Some(probed_times.widen(MAX_PROBE_SKEW_SECONDS))
    }

    /// `sketches` are of requests of `stream` within `times`.
    pub fn find_matches(
        &self,
        stream: StreamId,
        times: TimeRange,
        sketches: &[Word],
        matches: &mut Vec<ProbeMatch>,
    ) {
        let times = times.widen(MAX_PROBE_SKEW_SECONDS);
        for sketch in sketches.iter().copied().map(u32::from_le_bytes) {
            let key = sketch >> CLIENT_BITS;
            if self.prefilter[key as usize / 64] >> (key % 64) & 1 == 0 {
                continue;
            }
            for &(expected, entry) in self.find_entries(key) {
                let (probe_stream, probes) = &self.groups[entry.group_index as usize];
                if *probe_stream != stream
                    && times.contains(probes[usize::from(entry.probe_index)].time)
                {
                    let is_loose = entry.is_loose || expected != sketch;
                    matches.push(ProbeMatch { is_loose, ..entry });
                }
            }
        }
    }

    /// Keys are uniformly distributed, so their position can be estimated. That saves the cache
    /// misses of a binary search.
    fn find_entries(&self, key: u32) -> &[(u32, ProbeMatch)] {
        let (entries, get_key) = (&self.entries, |index: usize| {
            self.entries[index].0 >> CLIENT_BITS
        });
        let estimate = ((u64::from(key) * entries.len() as u64) >> (32 - CLIENT_BITS)) as usize;
        let mut radius = 64;
        let (low, high) = loop {
            let (low, high) = (
                estimate.saturating_sub(radius),
                entries.len().min(estimate + radius),
            );
            if (low == 0 || get_key(low) < key) && (high == entries.len() || get_key(high) > key) {
                break (low, high);
            }
            radius *= 4;
        };
        let window = &entries[low..high];
        let window = &window[window.partition_point(|entry| entry.0 >> CLIENT_BITS < key)..];
        let count = window
            .iter()
            .take_while(|entry| entry.0 >> CLIENT_BITS == key)
            .count();
        &window[..count]
    }
}
