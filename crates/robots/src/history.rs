//! All robots.txt snapshots that a run uses, by host and date.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use crawltally_bots::Bot;
use crawltally_model::Day;
use crawltally_model::redact::redact_host;
use foldhash::HashMap;

use crate::file::{RobotsFile, Rule};
use crate::groups::CrawlerTokens;
use crate::host::canonicalize_host;
use crate::matcher::Matcher;
use crate::snapshot_date::SnapshotDate;

/// In place of a host, declares that every host without rules of its own serves the default rules.
pub const ALL_HOSTS: &str = "*";

/// The start time of an undated snapshot, which applies from the beginning of time.
const UNDATED_START: i64 = i64::MIN;

/// Compiled outside the lock, by whichever thread needs it first.
type LazyMatcher = Arc<OnceLock<Arc<Matcher>>>;

#[derive(Default)]
pub struct RobotsHistory {
    /// One element per distinct text.
    pub(crate) files: Vec<RobotsFile>,
    /// The id of each file's first rule.
    pub(crate) first_rule_ids: Vec<u32>,
    files_by_hash: HashMap<u64, Vec<usize>>,
    pub(crate) histories: Vec<HostHistory>,
    ids_by_host: HashMap<String, HostRulesId>,
    /// Aggregates know a host only by its redacted name. This holds the names that differ.
    ids_by_redacted_host: HashMap<String, HostRulesId>,
    default_id: Option<HostRulesId>,
    /// Whether default rules were added for [`ALL_HOSTS`].
    is_default_for_all_hosts: bool,
    has_training_opt_out: bool,
    /// Keyed by the rules that they were built from, so that hosts, dates and threads share them.
    matchers: Mutex<HashMap<Vec<u8>, LazyMatcher>>,
}

/// The snapshots of one host, or the default ones if `host` is `None`.
pub(crate) struct HostHistory {
    host: Option<String>,
    /// The origin and the file index of each snapshot, by date.
    snapshots: BTreeMap<Option<SnapshotDate>, (String, usize)>,
    periods: OnceLock<Vec<Period>>,
}

/// A time range in which one file applies. It ends where the next period starts.
#[derive(Clone, Copy)]
pub(crate) struct Period {
    pub start: i64,
    /// The time by which the file is known to have been published.
    pub published_by: i64,
    pub file_index: usize,
    /// See [`RobotsFile::has_unknown_rules`].
    pub has_unknown_rules: bool,
}

/// Identifies one host's snapshots in a [`RobotsHistory`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HostRulesId(pub(crate) u32);

/// Identifies a rule of one file. It is valid only for the [`RobotsHistory`] that produced it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RuleId(pub u32);

/// One robots.txt as it was added.
#[derive(Clone, Copy, Debug)]
pub struct RobotsSnapshot<'a> {
    /// `None` for the default rules, which apply to every host that has none of its own.
    pub host: Option<&'a str>,
    /// The day of `start`.
    pub date: Option<Day>,
    pub start: Option<SnapshotDate>,
    /// The path or other source that the snapshot was read from.
    pub origin: &'a str,
    pub text: &'a [u8],
    pub file: &'a RobotsFile,
}

impl RobotsHistory {
    /// Adds a snapshot, replacing any with the same `host` and `date`. An undated snapshot
    /// applies until the host's first dated snapshot.
    pub fn add(
        &mut self,
        host: Option<&str>,
        date: Option<SnapshotDate>,
        origin: &str,
        text: &[u8],
    ) {
        self.is_default_for_all_hosts |= host == Some(ALL_HOSTS);
        let host = host.filter(|&host| host != ALL_HOSTS);
        let file_index = self.intern_file(text);
        let host = host.map(|host| canonicalize_host(host.as_bytes()).into_owned());
        let next_id = HostRulesId(self.histories.len() as u32);
        let id = match &host {
            Some(host) => *self.ids_by_host.entry(host.clone()).or_insert(next_id),
            None => *self.default_id.get_or_insert(next_id),
        };
        if id == next_id {
            if let Some(Cow::Owned(redacted)) = host.as_deref().map(redact_host) {
                self.ids_by_redacted_host.insert(redacted, id);
            }
            self.histories.push(HostHistory {
                host,
                snapshots: BTreeMap::new(),
                periods: OnceLock::new(),
            });
        }
        let history = &mut self.histories[id.0 as usize];
        history
            .snapshots
            .insert(date, (origin.to_owned(), file_index));
        history.periods.take();
    }

    /// Returns the origin of a snapshot that would apply at the same time and has a different text.
    pub(crate) fn find_conflict(
        &self,
        host: Option<&str>,
        date: Option<SnapshotDate>,
        text: &[u8],
    ) -> Option<&str> {
        let host = host.filter(|&host| host != ALL_HOSTS);
        let id = host.map_or(self.default_id, |host| self.ids_by_host.get(host).copied())?;
        let snapshots = &self.histories[id.0 as usize].snapshots;
        let (origin, file_index) = match date {
            Some(_) => snapshots.get(&date).or(snapshots.get(&None)),
            None => snapshots
                .values()
                .find(|snapshot| self.files[snapshot.1].text() != text),
        }?;
        (self.files[*file_index].text() != text).then_some(origin)
    }

    fn intern_file(&mut self, text: &[u8]) -> usize {
        let hash = self.files_by_hash.hasher().hash_one(text);
        let same_hash = self.files_by_hash.entry(hash).or_default();
        if let Some(&file_index) = same_hash
            .iter()
            .find(|&&file_index| self.files[file_index].text() == text)
        {
            return file_index;
        }
        let previous = self.first_rule_ids.last().zip(self.files.last());
        let first_rule_id =
            previous.map_or(0, |(first_id, file)| first_id + file.rules.len() as u32);
        same_hash.push(self.files.len());
        self.first_rule_ids.push(first_rule_id);
        let file = RobotsFile::parse(text);
        self.has_training_opt_out |= file
            .preference_lines()
            .any(|line| line.is_training_opt_out());
        self.files.push(file);
        self.files.len() - 1
    }

    pub fn is_empty(&self) -> bool {
        self.histories.is_empty()
    }

    /// Whether any snapshot has a line that opts out of training.
    pub(crate) fn has_training_opt_out(&self) -> bool {
        self.has_training_opt_out
    }

    /// The host, when all the rules are for one named host.
    pub fn single_host(&self) -> Option<&str> {
        match &self.histories[..] {
            [only] => only.host.as_deref(),
            _ => None,
        }
    }

    /// Whether the default rules are declared to apply to [`ALL_HOSTS`].
    pub fn is_default_for_all_hosts(&self) -> bool {
        self.is_default_for_all_hosts
    }

    /// Whether a snapshot of `id` has exactly `size` bytes. A logged response of that size shows that
    /// the host serves this file.
    pub fn has_file_of_size(&self, id: HostRulesId, size: u64) -> bool {
        let mut periods = self.get_periods(id).iter();
        periods.any(|period| self.files[period.file_index].text().len() as u64 == size)
    }

    pub(crate) fn has_common_file(&self, left: HostRulesId, right: HostRulesId) -> bool {
        let iter_indexes = |id| self.get_periods(id).iter().map(|period| period.file_index);
        iter_indexes(left).any(|index| iter_indexes(right).any(|other| other == index))
    }

    /// Whether `id` has only an undated snapshot.
    pub(crate) fn is_undated(&self, id: HostRulesId) -> bool {
        self.histories[id.0 as usize]
            .snapshots
            .keys()
            .all(Option::is_none)
    }

    pub(crate) fn default_id(&self) -> Option<HostRulesId> {
        self.default_id
    }

    pub(crate) fn get_periods(&self, id: HostRulesId) -> &[Period] {
        let history = &self.histories[id.0 as usize];
        history.periods.get_or_init(|| {
            let to_period =
                |(date, &(_, file_index)): (&Option<SnapshotDate>, &(String, usize))| Period {
                    start: date.map_or(UNDATED_START, SnapshotDate::earliest_time),
                    published_by: date.map_or(UNDATED_START, SnapshotDate::latest_time),
                    file_index,
                    has_unknown_rules: self.files[file_index].has_unknown_rules(),
                };
            let mut periods: Vec<_> = history.snapshots.iter().map(to_period).collect();
            periods.dedup_by_key(|period| period.file_index);
            periods
        })
    }

    pub fn has_undated(&self) -> bool {
        self.snapshots().any(|snapshot| snapshot.date.is_none())
    }

    /// Yields the snapshots by host, each host's from oldest to newest.
    pub fn snapshots(&self) -> impl Iterator<Item = RobotsSnapshot<'_>> {
        self.histories.iter().flat_map(move |history| {
            let snapshots = history.snapshots.iter();
            snapshots.map(move |(&date, (origin, file_index))| RobotsSnapshot {
                host: history.host.as_deref(),
                date: date.map(SnapshotDate::day),
                start: date,
                origin,
                text: self.files[*file_index].text(),
                file: &self.files[*file_index],
            })
        })
    }

    /// Returns the rules for a [canonical](canonicalize_host) host, or else the default rules.
    pub fn for_host(&self, canonical: &str) -> Option<HostRulesId> {
        let id = self
            .ids_by_host
            .get(canonical)
            .or_else(|| self.ids_by_redacted_host.get(canonical));
        id.copied().or(self.default_id)
    }

    /// Returns the rule with this `id`.
    ///
    /// # Panics
    ///
    /// If `id` is not from this history.
    pub fn rule(&self, id: RuleId) -> Rule {
        let file_index = self
            .first_rule_ids
            .partition_point(|&first_id| first_id <= id.0)
            - 1;
        self.files[file_index].get_rule((id.0 - self.first_rule_ids[file_index]) as usize)
    }

    /// Returns the Crawl-delay, in seconds, that applies to `bot` at `time`.
    pub fn crawl_delay(&self, host: HostRulesId, bot: &Bot, time: i64) -> Option<f64> {
        let periods = self.get_periods(host);
        let file = &self.files[periods[find_period_index(periods, time)?].file_index];
        let tokens = CrawlerTokens::for_bot(bot);
        let groups = file.select_groups(&tokens);
        (!tokens.is_unconfirmed_fallback(&groups)).then(|| groups.crawl_delay())?
    }

    /// Compiles the `(is_allow, pattern)` pairs that `iter_rules` yields, unless equal ones were compiled.
    pub(crate) fn get_matcher<'a, I>(&self, iter_rules: impl Fn() -> I) -> Arc<Matcher>
    where
        I: Iterator<Item = (bool, &'a [u8])>,
    {
        let mut key = Vec::with_capacity(1024);
        for (is_allow, pattern) in iter_rules() {
            key.extend([b'\n', u8::from(is_allow)]);
            key.extend_from_slice(pattern);
        }
        let mut matchers = self.matchers.lock().unwrap_or_else(PoisonError::into_inner);
        let cell = Arc::clone(matchers.entry(key).or_default());
        drop(matchers);
        Arc::clone(cell.get_or_init(|| Arc::new(Matcher::new(iter_rules()))))
    }
}

#[inline]
pub(crate) fn find_period_index(periods: &[Period], time: i64) -> Option<usize> {
    let started_count = periods.partition_point(|period| period.start <= time);
    started_count.checked_sub(1)
}
