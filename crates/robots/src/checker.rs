//! Checks a bot's request against the robots.txt that applied to its host at its time.

use std::sync::Arc;

use crawltally_bots::{BotId, Catalogue};
use crawltally_model::PaddedBytes;
use foldhash::HashMap;

use crate::groups::{CrawlerTokens, MatchedGroups, find_site_wide_rank, is_accidental_override};
use crate::history::{HostRulesId, Period, RobotsHistory, RuleId, find_period_index};
use crate::matcher::{MatchRank, Matcher};
use crate::path::NormalisedPath;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RobotsDecision {
    /// The request is older than the host's first dated snapshot, or its snapshot holds no
    /// robots.txt.
    NoRules,
    Allowed,
    /// Allowed only because the bot's own group overrides a `*` group that disallows the URL.
    AllowedByOverride,
    Disallowed {
        rule: RuleId,
        /// Whether the URL is known to have been disallowed for the bot's whole grace period.
        /// Always false if the operator has not confirmed that the bot follows the group.
        is_past_grace_period: bool,
    },
}

/// One thread's checker for a [`RobotsHistory`]. It caches lookups, so keep it for the whole run.
pub struct RobotsChecker<'a> {
    cursors: Vec<PeriodCursor<'a>>,
    cache: RuleSetCache<'a>,
    path_buffer: Vec<u8>,
    scratch: Vec<u32>,
}

/// A position in one host's periods.
struct PeriodCursor<'a> {
    periods: &'a [Period],
    /// The period of the latest request, cached because logs are nearly in time order.
    index: usize,
    current: Period,
    current_end: i64,
}

/// The rules that each bot follows in each file, resolved on first use.
struct RuleSetCache<'a> {
    history: &'a RobotsHistory,
    bots: Vec<BotRuleSets<'a>>,
    rule_sets: Vec<RuleSet>,
    /// Indexes into `rule_sets`, by file index, group indexes, whether those groups override the
    /// `*` group, and whether they are an unconfirmed fallback.
    indexes_by_key: HashMap<(usize, Vec<usize>, bool, bool), usize>,
}

struct BotRuleSets<'a> {
    tokens: CrawlerTokens<'a>,
    grace_seconds: i64,
    /// Indexes into [`RuleSetCache::rule_sets`]. Empty until the bot's first request.
    indexes_by_file: Vec<Option<u32>>,
}

/// The compiled rules of the groups that a bot follows in one file.
struct RuleSet {
    matcher: Arc<Matcher>,
    rule_ids: Box<[RuleId]>,
    /// The `*` group that these groups override, and the rank of its site-wide rule.
    overridden_wildcard: Option<(Arc<Matcher>, MatchRank)>,
    /// The operator has not confirmed that the bot follows these groups.
    is_unconfirmed: bool,
}

impl<'a> RobotsChecker<'a> {
    pub fn new(history: &'a RobotsHistory, catalogue: &'a Catalogue) -> Self {
        let cursors =
            (0..history.histories.len() as u32).map(|id| history.get_periods(HostRulesId(id)));
        let cursors = cursors.map(|periods| PeriodCursor {
            periods,
            index: 0,
            current: periods[0],
            current_end: i64::MIN,
        });
        let bots = catalogue.ids().map(|id| BotRuleSets {
            tokens: CrawlerTokens::for_bot(catalogue.get(id)),
            grace_seconds: catalogue.get(id).grace_seconds,
            indexes_by_file: Vec::new(),
        });
        Self {
            cursors: cursors.collect(),
            cache: RuleSetCache {
                history,
                bots: bots.collect(),
                rule_sets: Vec::new(),
                indexes_by_key: HashMap::default(),
            },
            path_buffer: Vec::new(),
            scratch: Vec::new(),
        }
    }

    /// Checks one request. `time` is in Unix seconds, and `target` is the path and query with the
    /// log's escapes decoded.
    pub fn check(
        &mut self,
        host: HostRulesId,
        bot: BotId,
        time: i64,
        target: &[u8],
    ) -> RobotsDecision {
        PaddedBytes::with_padding(target, |target| self.check_padded(host, bot, time, target))
    }

    /// The same as [`check`](Self::check), without copying `target`.
    #[inline(always)]
    pub fn check_padded(
        &mut self,
        host: HostRulesId,
        bot: BotId,
        time: i64,
        target: PaddedBytes,
    ) -> RobotsDecision {
        let cursor = &mut self.cursors[host.0 as usize];
        let Some(period) = cursor.seek(time) else {
            return RobotsDecision::NoRules;
        };
        let Some(path) =
            NormalisedPath::from_padded(target.padded_bytes(), target.len(), &mut self.path_buffer)
        else {
            return RobotsDecision::Allowed;
        };
        let rule_set = self.cache.get(bot, period.file_index);
        let rank = rule_set.matcher.find_best_match(path, &mut self.scratch);
        let Some(index) = rank.index().filter(|_| rank.is_disallow()) else {
            let has_rules = !rule_set.rule_ids.is_empty();
            let Some((wildcard, site_wide_rank)) = &rule_set.overridden_wildcard else {
                return RobotsDecision::Allowed;
            };
            let is_override = is_accidental_override(
                rank,
                has_rules,
                wildcard.find_best_match(path, &mut self.scratch),
                *site_wide_rank,
            );
            return if is_override {
                RobotsDecision::AllowedByOverride
            } else {
                RobotsDecision::Allowed
            };
        };
        let rule = rule_set.rule_ids[index];
        // Go back through earlier periods to find since when the URL has been disallowed.
        let (mut disallowing_matcher, is_unconfirmed) =
            (Arc::as_ptr(&rule_set.matcher), rule_set.is_unconfirmed);
        let grace_start = time.saturating_sub(self.cache.bots[usize::from(bot.0)].grace_seconds);
        let mut disallowed_since = period.published_by;
        for earlier in cursor.periods[..cursor.index].iter().rev() {
            if disallowed_since <= grace_start {
                break;
            }
            let rule_set = self.cache.get(bot, earlier.file_index);
            let matcher = &rule_set.matcher;
            let is_allowed = Arc::as_ptr(matcher) != disallowing_matcher
                && !matcher
                    .find_best_match(path, &mut self.scratch)
                    .is_disallow();
            if is_allowed || rule_set.is_unconfirmed {
                break;
            }
            disallowing_matcher = Arc::as_ptr(matcher);
            disallowed_since = disallowed_since.min(earlier.published_by);
        }
        RobotsDecision::Disallowed {
            rule,
            is_past_grace_period: disallowed_since <= grace_start && !is_unconfirmed,
        }
    }
}

impl PeriodCursor<'_> {
    #[inline]
    fn seek(&mut self, time: i64) -> Option<Period> {
        if !(self.current.start..self.current_end).contains(&time) {
            self.index = find_period_index(self.periods, time)?;
            self.current = self.periods[self.index];
            let next = self.periods.get(self.index + 1);
            self.current_end = next.map_or(i64::MAX, |next| next.start);
        }
        (!self.current.has_unknown_rules).then_some(self.current)
    }
}

impl RuleSetCache<'_> {
    #[inline]
    fn get(&mut self, bot: BotId, file_index: usize) -> &RuleSet {
        let index = match self.bots[usize::from(bot.0)]
            .indexes_by_file
            .get(file_index)
        {
            Some(&Some(index)) => index as usize,
            _ => self.resolve(usize::from(bot.0), file_index),
        };
        &self.rule_sets[index]
    }

    #[cold]
    fn resolve(&mut self, bot_index: usize, file_index: usize) -> usize {
        let (history, bot) = (self.history, &mut self.bots[bot_index]);
        let groups = history.files[file_index].select_groups(&bot.tokens);
        let overrides_wildcard = groups.is_explicit() && bot.tokens.falls_back_to_wildcard();
        let is_unconfirmed = bot.tokens.is_unconfirmed_fallback(&groups);
        let entry = self.indexes_by_key.entry((
            file_index,
            groups.group_indexes(),
            overrides_wildcard,
            is_unconfirmed,
        ));
        let index = *entry.or_insert_with(|| {
            self.rule_sets.push(RuleSet::new(
                history,
                file_index,
                &groups,
                overrides_wildcard,
                is_unconfirmed,
            ));
            self.rule_sets.len() - 1
        });
        bot.indexes_by_file.resize(history.files.len(), None);
        bot.indexes_by_file[file_index] = Some(index as u32);
        index
    }
}

impl RuleSet {
    fn new(
        history: &RobotsHistory,
        file_index: usize,
        groups: &MatchedGroups,
        overrides_wildcard: bool,
        is_unconfirmed: bool,
    ) -> Self {
        let to_rule_id = |index| RuleId(history.first_rule_ids[file_index] + index as u32);
        let matcher = history.get_matcher(|| groups.patterns());
        let overridden_wildcard = overrides_wildcard
            .then(|| history.files[file_index].select_wildcard_groups())
            .filter(|wildcard| !groups.contains_disallow_rules_of(wildcard))
            .map(|wildcard| history.get_matcher(|| wildcard.patterns()))
            .map(|wildcard| (Arc::clone(&wildcard), find_site_wide_rank(&wildcard)));
        Self {
            matcher,
            rule_ids: groups.rule_indexes().map(to_rule_id).collect(),
            overridden_wildcard,
            is_unconfirmed,
        }
    }
}
