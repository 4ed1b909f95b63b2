//! Counts requests per minute, to find peak rates and hourly totals.

use std::cmp::Reverse;
use std::hint::select_unpredictable;

use crawltally_model::{Day, LANES, LocalDayCache};
use foldhash::HashMap;
use jiff::tz::TimeZone;

use crate::minute_runs::{MIN_RUNS_TO_COMPACT, PackedRuns, Run, to_time_and_hits};

/// Enough for 45 days with requests in every minute.
const MAX_EXACT_MINUTES: usize = 65_536;
const MINUTES_PER_HOUR: u32 = 60;
const MINUTES_PER_DAY: u32 = 1_440;
/// The number of minutes that each day keeps once [`MAX_EXACT_MINUTES`] is exceeded.
const PEAK_MINUTES_PER_DAY: usize = 48;
/// The longest period that is summed in an array: eight years, in 16 MiB.
const MAX_ARRAY_MINUTES: usize = 1 << 22;

/// A run-length encoded list of minutes. Logs are nearly in time order, so appending runs and
/// compacting them periodically is much cheaper than a lookup per request.
#[derive(Clone, Debug, Default)]
pub struct MinuteCounts {
    runs: PackedRuns,
    /// The number of runs after the last compaction.
    compacted_run_count: usize,
    /// Whether compaction has dropped any minutes.
    is_lossy: bool,
    /// The hits of the minutes that were dropped, at the first minute of their hour.
    dropped_by_hour: PackedRuns,
}

impl MinuteCounts {
    pub fn from_parts(runs: impl IntoIterator<Item = Run>, is_lossy: bool) -> Self {
        let mut minutes = Self {
            is_lossy,
            ..Self::default()
        };
        minutes.runs.extend(runs);
        minutes
    }

    /// Counts up to 64 records, each given as its time in Unix seconds and its hits.
    #[inline(always)]
    pub(crate) fn add_times(&mut self, times: impl Iterator<Item = (i64, u32)>) {
        let (mut runs, mut run_count) = ([(0, 0); LANES], 0_usize);
        let (mut previous_minute, mut hits) = (u32::MAX, 0);
        for (time, record_hits) in times {
            // Branchless, because whether a bot's next request is in the same minute is
            // unpredictable.
            let minute = (time as u64 / 60) as u32;
            let is_new = std::mem::replace(&mut previous_minute, minute) != minute;
            run_count += usize::from(is_new);
            hits = select_unpredictable(is_new, 0, hits) + record_hits;
            runs[run_count.wrapping_sub(1) % LANES] = (minute, hits);
        }
        self.runs.extend(runs[..run_count].iter().copied());
        self.limit_memory();
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.runs.append(&other.runs);
        self.dropped_by_hour.append(&other.dropped_by_hour);
        self.is_lossy |= other.is_lossy;
        // Sorting is deferred while the runs are certain to be within the limit.
        if self.runs.len() > MAX_EXACT_MINUTES {
            self.limit_memory();
        }
    }

    fn limit_memory(&mut self) {
        if self.runs.len() > (2 * self.compacted_run_count).max(MIN_RUNS_TO_COMPACT) {
            let mut runs = self.to_sorted_runs();
            let mut dropped = Vec::new();
            if runs.len() > MAX_EXACT_MINUTES {
                (runs, dropped) = split_off_daily_peaks(runs);
                self.is_lossy = true;
            }
            self.replace_runs(runs, dropped);
            self.compacted_run_count = self.runs.len();
        }
    }

    /// Replaces the minutes with `kept`, and adds `dropped` to the hourly totals.
    fn replace_runs(&mut self, kept: Vec<Run>, dropped: Vec<Run>) {
        let dropped = dropped.into_iter();
        self.dropped_by_hour
            .extend(dropped.map(|(minute, hits)| (minute - minute % MINUTES_PER_HOUR, hits)));
        self.dropped_by_hour = PackedRuns::from_iter(self.dropped_by_hour.to_sorted_runs());
        self.runs = PackedRuns::from_iter(kept);
    }

    /// Yields all hits with their time in Unix seconds: the start of their minute, or the start of
    /// their hour if the minute was dropped. A time can occur repeatedly.
    pub fn iter_hits(&self) -> impl Iterator<Item = (i64, u64)> {
        let runs = self.runs.iter().chain(self.dropped_by_hour.iter());
        runs.map(to_time_and_hits)
    }

    /// Returns one run per minute, in ascending order.
    pub fn to_sorted_runs(&self) -> Vec<Run> {
        self.runs.to_sorted_runs()
    }

    /// Keeps the minutes for whose start, in Unix seconds, `keep` is true.
    pub(crate) fn retain(&mut self, keep: impl Fn(i64) -> bool) {
        let (mut kept, mut dropped) = (Vec::new(), Vec::<Run>::new());
        for (minute, hits) in self.runs.iter() {
            match dropped.last_mut() {
                _ if keep(i64::from(minute) * 60) => kept.push((minute, hits)),
                Some(last) if last.0 / MINUTES_PER_HOUR == minute / MINUTES_PER_HOUR => {
                    last.1 = last.1.saturating_add(hits);
                }
                _ => dropped.push((minute, hits)),
            }
        }
        self.replace_runs(kept, dropped);
    }

    /// Returns the start, in Unix seconds, and the hits of the peak minute in the sum of `counts`.
    /// The earliest minute wins a tie.
    pub fn find_peak<'a>(counts: impl Iterator<Item = &'a Self>) -> Option<(i64, u64)> {
        let mut runs = Vec::new();
        counts.for_each(|minutes| runs.extend(minutes.runs.iter()));
        find_peak_in_runs(&runs)
    }

    /// Returns each day with the start and the hits of its [peak minute](Self::find_peak).
    pub fn find_daily_peaks(&self, zone: &TimeZone) -> Vec<(Day, i64, u64)> {
        let mut day_cache = LocalDayCache::new(zone.clone());
        let mut get_day = |run: &Run| day_cache.get_day(i64::from(run.0) * 60);
        let runs = self.to_sorted_runs();
        let peaks = runs
            .chunk_by(|left, right| get_day(left) == get_day(right))
            .filter_map(find_peak_in_runs);
        peaks
            .map(|(time, hits)| (Day::from_local_time(time, zone), time, hits))
            .collect()
    }

    /// If false, a peak whose requests were far apart in the input may be underestimated.
    pub fn is_exact(&self) -> bool {
        !self.is_lossy
    }
}

/// Returns the busiest minutes of each day in the sorted `runs`, and the other minutes.
fn split_off_daily_peaks(mut runs: Vec<Run>) -> (Vec<Run>, Vec<Run>) {
    let (mut peaks, mut others) = (Vec::new(), Vec::new());
    let days =
        runs.chunk_by_mut(|left, right| left.0 / MINUTES_PER_DAY == right.0 / MINUTES_PER_DAY);
    for day in days {
        day.sort_by_key(|&(_, hits)| Reverse(hits));
        let (busiest, rest) = day.split_at(PEAK_MINUTES_PER_DAY.min(day.len()));
        peaks.extend(busiest);
        others.extend(rest);
    }
    (peaks, others)
}

fn find_peak_in_runs(runs: &[Run]) -> Option<(i64, u64)> {
    let (run_count, runs) = (runs.len(), runs.iter());
    let (first, last) = (runs.clone()).fold((u32::MAX, 0), |(first, last), run| {
        (first.min(run.0), last.max(run.0))
    });
    let span = last.checked_sub(first)? as usize + 1;
    // Sums only grow, so the running maximum is the final maximum.
    let mut peak = (0, Reverse(first));
    let mut add_run = |sum: &mut u32, &(minute, hits): &Run| {
        *sum = sum.saturating_add(hits);
        peak = peak.max((*sum, Reverse(minute)));
    };
    // An array is many times faster than sorting or hashing, unless it is very sparse.
    if span / 64 < run_count && span <= MAX_ARRAY_MINUTES {
        let mut sums = vec![0; span];
        runs.for_each(|run| add_run(&mut sums[(run.0 - first) as usize], run));
    } else {
        let mut sums = HashMap::with_capacity_and_hasher(run_count, Default::default());
        runs.for_each(|run| add_run(sums.entry(run.0).or_default(), run));
    }
    let (hits, Reverse(minute)) = peak;
    Some((i64::from(minute) * 60, hits.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn peak_includes_out_of_order_requests() {
        let (mut first, mut second) = (MinuteCounts::default(), MinuteCounts::default());
        for time in (0..10_000).flat_map(|minute| [minute * 60, 90_001]) {
            first.add_times([(time, 1)].into_iter());
        }
        second.add_times([(90_059, 1)].into_iter());
        first.merge(&second);
        assert!(first.is_exact());
        let peaks = first.find_daily_peaks(&TimeZone::UTC);
        assert_eq!(peaks[..2], [(Day(0), 0, 1), (Day(1), 90_000, 10_002)]);
    }

    #[test]
    fn daily_peaks_of_a_year_survive_compaction() {
        let mut minutes = MinuteCounts::default();
        for minute in 0..525_600 {
            let hits = 1 + usize::from(minute % 1_440 == 700);
            minutes.add_times(std::iter::repeat_n((minute * 60, 1), hits));
        }
        assert!(!minutes.is_exact() && minutes.runs.len() <= 2 * MAX_EXACT_MINUTES);
        let peaks = minutes.find_daily_peaks(&TimeZone::UTC);
        assert_eq!(peaks.iter().filter(|peak| peak.2 == 2).count(), 365);
        let first_hours = [0, 11].map(|hour| {
            let hits = minutes.iter_hits().filter(|(time, _)| time / 3_600 == hour);
            hits.map(|(_, hits)| hits).sum::<u64>()
        });
        assert_eq!(first_hours, [60, 61]);
    }
}
