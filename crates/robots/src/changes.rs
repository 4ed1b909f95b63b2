//! Finds the dated changes to a bot's rules, and the change that closed a URL to it.

use std::sync::Arc;

use crawltally_bots::{Bot, BotId, Catalogue};
use crawltally_model::{PaddedBytes, SECONDS_PER_DAY};
use foldhash::{HashMap, HashSet};

use crate::checker::{RobotsChecker, RobotsDecision};
use crate::groups::CrawlerTokens;
use crate::history::{HostRulesId, RobotsHistory};
use crate::matcher::Matcher;
use crate::path::NormalisedPath;

/// The length of the period before a change with which later traffic is compared.
const BASELINE_SECONDS: i64 = 7 * SECONDS_PER_DAY;

/// A snapshot whose rules for one bot differ from those of the snapshot before it. Times are Unix
/// seconds.
#[derive(Clone, Debug)]
pub struct RulesChange {
    pub start: i64,
    /// The start of the grace period. It equals `start` if the snapshot's date has a time.
    pub published_by: i64,
    /// The start of the period before `start` in which [`ClosureFinder`] attributes requests.
    pub baseline_start: i64,
    /// Whether both files have known rules, and the bot is confirmed to follow its new groups.
    pub is_confirmed: bool,
    /// The size of the previous file, if it differs from that of the new one.
    pub previous_size: Option<u64>,
    file_indexes: [usize; 2],
}

impl RobotsHistory {
    /// Whether any host has more than one distinct snapshot.
    pub fn has_changes(&self) -> bool {
        let mut ids = (0..self.histories.len() as u32).map(HostRulesId);
        ids.any(|id| self.get_periods(id).len() > 1)
    }

    /// Returns the changes to the rules that `bot` follows on `host`, oldest first.
    pub fn list_changes(&self, host: HostRulesId, bot: &Bot) -> Vec<RulesChange> {
        let (tokens, periods) = (CrawlerTokens::for_bot(bot), self.get_periods(host));
        let (mut changes, mut known_since) = (Vec::new(), periods[0].start);
        for [old, new] in periods.array_windows() {
            let file_indexes = [old.file_index, new.file_index];
            let files = file_indexes.map(|index| &self.files[index]);
            let [old_groups, new_groups] = files.map(|file| file.select_groups(&tokens));
            let [old_size, new_size] = files.map(|file| file.text().len() as u64);
            let has_unknown_rules = old.has_unknown_rules || new.has_unknown_rules;
            if old.has_unknown_rules {
                known_since = new.start;
            }
            if has_unknown_rules || !old_groups.patterns().eq(new_groups.patterns()) {
                changes.push(RulesChange {
                    start: new.start,
                    published_by: new.published_by,
                    baseline_start: known_since.max(new.start - BASELINE_SECONDS),
                    is_confirmed: !has_unknown_rules
                        && !tokens.is_unconfirmed_fallback(&new_groups),
                    previous_size: (old_size != new_size).then_some(old_size),
                    file_indexes,
                });
            }
        }
        changes
    }

    /// Returns the [texts](crate::Rule::text) of the rules for `bot` that `change` added.
    pub fn collect_added_rules(&self, change: &RulesChange, bot: &Bot) -> HashSet<String> {
        let tokens = CrawlerTokens::for_bot(bot);
        let [old_rules, new_rules] = change.file_indexes.map(|file_index| {
            let file = &self.files[file_index];
            let groups = file.select_groups(&tokens);
            HashSet::from_iter(groups.rule_indexes().map(|index| file.get_rule(index).text))
        });
        new_rules.difference(&old_rules).cloned().collect()
    }

    /// Whether any URL that was disallowed for `bot` before `change` may not be disallowed after it.
    pub fn may_reopen_urls(&self, change: &RulesChange, bot: &Bot) -> bool {
        let ([old, new], tokens) = (change.file_indexes, CrawlerTokens::for_bot(bot));
        !change.is_confirmed || !self.list_closing_patterns([new, old], &tokens).is_empty()
    }

    /// Returns the patterns of the Disallow rules that the second file adds to the first, and of the
    /// Allow rules that it removes. No other difference can close a URL.
    fn list_closing_patterns(
        &self,
        file_indexes: [usize; 2],
        tokens: &CrawlerTokens,
    ) -> Vec<&[u8]> {
        let [old_rules, new_rules]: [HashSet<_>; 2] =
            file_indexes.map(|index| self.files[index].select_groups(tokens).patterns().collect());
        let added = (new_rules.difference(&old_rules)).filter(|(is_allow, _)| !is_allow);
        let removed = (old_rules.difference(&new_rules)).filter(|(is_allow, _)| *is_allow);
        let patterns = added.chain(removed).map(|&(_, pattern)| pattern);
        patterns.filter(|pattern| !pattern.is_empty()).collect()
    }
}

/// The changes to the rules that one bot follows on one host.
struct BotChanges {
    changes: Vec<RulesChange>,
    /// Disallows every URL that one of `changes` may have closed. Most URLs are not among them, and
    /// need no check against each snapshot.
    closed_urls: Arc<Matcher>,
}

impl BotChanges {
    fn new(history: &RobotsHistory, host: HostRulesId, bot: &Bot) -> Self {
        let (changes, tokens) = (history.list_changes(host, bot), CrawlerTokens::for_bot(bot));
        let list_patterns =
            |change: &RulesChange| history.list_closing_patterns(change.file_indexes, &tokens);
        let mut patterns = Vec::from_iter(changes.iter().flat_map(list_patterns));
        patterns.sort_unstable();
        patterns.dedup();
        Self {
            changes,
            closed_urls: history.get_matcher(|| patterns.iter().map(|&pattern| (false, pattern))),
        }
    }
}

/// One thread's lookup of the change that closed a request's URL, or is about to close it.
pub struct ClosureFinder<'a> {
    history: &'a RobotsHistory,
    catalogue: &'a Catalogue,
    checker: RobotsChecker<'a>,
    changes: HashMap<(HostRulesId, BotId), BotChanges>,
    path_buffer: Vec<u8>,
    scratch: Vec<u32>,
}

impl<'a> ClosureFinder<'a> {
    pub fn new(history: &'a RobotsHistory, catalogue: &'a Catalogue) -> Self {
        Self {
            history,
            catalogue,
            checker: RobotsChecker::new(history, catalogue),
            changes: HashMap::default(),
            path_buffer: Vec::new(),
            scratch: Vec::new(),
        }
    }

    /// Returns the last change up to `time`.
    pub fn find_latest_change(
        &mut self,
        host: HostRulesId,
        bot: BotId,
        time: i64,
    ) -> Option<&RulesChange> {
        let list_changes = || BotChanges::new(self.history, host, self.catalogue.get(bot));
        let BotChanges { changes, .. } =
            self.changes.entry((host, bot)).or_insert_with(list_changes);
        changes.iter().rfind(|change| change.start <= time)
    }

    /// If `target` is disallowed at `time`, returns the change since which it has been. Otherwise,
    /// returns the first change that disallows it, if `time` is in that change's baseline period.
    pub fn find_closing_change(
        &mut self,
        host: HostRulesId,
        bot: BotId,
        time: i64,
        target: PaddedBytes,
        is_disallowed: bool,
    ) -> Option<&RulesChange> {
        let list_changes = || BotChanges::new(self.history, host, self.catalogue.get(bot));
        let BotChanges {
            changes,
            closed_urls,
        } = self.changes.entry((host, bot)).or_insert_with(list_changes);
        let path = NormalisedPath::from_padded(
            target.padded_bytes(),
            target.len(),
            &mut self.path_buffer,
        )?;
        if !closed_urls
            .find_best_match(path, &mut self.scratch)
            .is_disallow()
        {
            return None;
        }
        let (past, future) =
            changes.split_at(changes.partition_point(|change| change.start <= time));
        let mut is_disallowed_at = |time| {
            let decision = self.checker.check_padded(host, bot, time, target);
            matches!(decision, RobotsDecision::Disallowed { .. })
        };
        let change = if is_disallowed {
            past.iter()
                .rfind(|change| !is_disallowed_at(change.start - 1))
        } else {
            let mut upcoming = future
                .iter()
                .take_while(|change| change.baseline_start <= time);
            upcoming.find(|change| is_disallowed_at(change.start))
        };
        change.filter(|change| change.is_confirmed)
    }
}
