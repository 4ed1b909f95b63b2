//! Counting and ranking helpers. Ties are broken by key, so results are deterministic.

use std::cmp::Reverse;
use std::hash::Hash;

use foldhash::HashMap;

/// The number of items that meet a condition, out of a total.
#[derive(Clone, Copy, Debug, Default)]
pub struct Proportion {
    pub count: u32,
    pub total: u32,
}

impl Proportion {
    pub fn new(count: usize, total: usize) -> Self {
        Self {
            count: count as u32,
            total: total as u32,
        }
    }

    /// Returns `count / total`, or 0 if both are 0.
    pub fn ratio(self) -> f64 {
        f64::from(self.count) / f64::from(self.total.max(1))
    }

    #[inline]
    pub fn record(&mut self, is_match: bool) {
        self.count += u32::from(is_match);
        self.total += 1;
    }

    /// Records `is_match` only if `is_counted`, without a branch.
    #[inline]
    pub fn record_if(&mut self, is_counted: bool, is_match: bool) {
        self.count += u32::from(is_counted & is_match);
        self.total += u32::from(is_counted);
    }
}

/// The most frequent value and its share of the total. The smallest value wins a tie.
#[derive(Clone, Copy, Debug)]
pub struct Mode<T> {
    pub value: T,
    pub share: Proportion,
}

/// Sums the counts of equal keys.
pub fn sum_by_key<T: Hash + Eq>(items: impl Iterator<Item = (T, usize)>) -> HashMap<T, usize> {
    let mut counts = HashMap::default();
    let mut add_run = |run: Option<(T, usize)>| {
        if let Some((key, count)) = run {
            *counts.entry(key).or_default() += count;
        }
    };
    // Clients are sorted by IP address, so equal keys tend to be adjacent. Each run of equal keys
    // needs only one hash lookup.
    let last_run = items.fold(None, |run, (key, count)| match run {
        Some((run_key, sum)) if run_key == key => Some((run_key, sum + count)),
        finished_run => {
            add_run(finished_run);
            Some((key, count))
        }
    });
    add_run(last_run);
    counts
}

/// Returns the key with the highest count, or the default key if `counts` is empty.
pub fn find_mode<T: Copy + Ord + Default>(counts: &HashMap<T, usize>) -> Mode<T> {
    let most_frequent = counts
        .iter()
        .max_by_key(|&(&value, &count)| (count, Reverse(value)));
    let (value, count) = most_frequent
        .map(|(&value, &count)| (value, count))
        .unwrap_or_default();
    Mode {
        value,
        share: Proportion::new(count, counts.values().sum()),
    }
}

/// Adds each count in `source` to the same key in `target`.
pub fn add_counts<K: Hash + Eq>(target: &mut HashMap<K, u64>, source: HashMap<K, u64>) {
    for (key, count) in source {
        *target.entry(key).or_default() += count;
    }
}

/// Sorts by descending count, then by ascending key.
pub fn sort_by_count<K: Ord, N: Ord + Copy>(
    counts: impl IntoIterator<Item = (K, N)>,
) -> Vec<(K, N)> {
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_unstable_by(|a, b| (Reverse(a.1), &a.0).cmp(&(Reverse(b.1), &b.0)));
    counts
}
