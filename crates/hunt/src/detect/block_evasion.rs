//! Detects block evasion: a cohort that starts requesting a bot's URLs after that bot is blocked.

use crawltally_bots::BotId;
use foldhash::HashSet;
use rayon::prelude::*;

use super::active_period::find_active_period;
use crate::counts::Proportion;
use crate::page_view::BotPageView;
use crate::traffic::{ClientId, SECONDS_PER_HOUR, Traffic};

/// A cohort that starts more than this long after the block is not linked to it.
const MAX_DELAY_SECONDS: u32 = 7 * 24 * SECONDS_PER_HOUR;

#[derive(Clone, Copy, Debug)]
pub struct BlockEvasion {
    pub bot: BotId,
    /// The Unix time from which at least 80% of the bot's page requests were blocked.
    pub blocked_at: u32,
    /// The share of the cohort's page views that went to the bot's URLs. Popular pages are
    /// excluded, because every client requests them.
    pub url_overlap: Proportion,
    /// The same share for ordinary visitors.
    pub baseline_url_overlap: Proportion,
}

/// A bot whose requests were served before `blocked_at` and blocked from then on.
pub struct BlockEvent {
    bot: BotId,
    blocked_at: u32,
    pages: HashSet<u32>,
    baseline_url_overlap: Proportion,
}

pub fn find_block_events(
    traffic: &Traffic,
    mut views: Vec<BotPageView>,
    baseline: &[ClientId],
) -> Vec<BlockEvent> {
    let blocked_bots: HashSet<_> = views
        .iter()
        .filter(|view| view.is_blocked)
        .map(|view| view.bot)
        .collect();
    views.retain(|view| blocked_bots.contains(&view.bot));
    views.par_sort_unstable_by_key(|view| (view.bot, view.time, view.is_blocked));
    let block_events = views.chunk_by(|a, b| a.bot == b.bot).filter_map(|views| {
        let (blocked_at, pages) = (
            find_block_time(views)?,
            views.iter().map(|view| view.page).collect(),
        );
        Some(BlockEvent {
            bot: views[0].bot,
            blocked_at,
            baseline_url_overlap: compute_url_overlap(traffic, baseline, &pages),
            pages,
        })
    });
    block_events.collect()
}

/// Returns the time that best separates served requests from blocked ones, if at most 20% are
/// blocked before it and at least 80% after it. `views` must be in time order.
fn find_block_time(views: &[BotPageView]) -> Option<u32> {
    let suffix_sums = views
        .iter()
        .enumerate()
        .rev()
        .scan(0, |sum, (index, view)| {
            *sum += if view.is_blocked { 1 } else { -1 };
            Some((*sum, index))
        });
    let (before, after) = views.split_at(suffix_sums.max()?.1);
    let compute_blocked_share = |views: &[BotPageView]| {
        Proportion::new(
            views.iter().filter(|view| view.is_blocked).count(),
            views.len(),
        )
    };
    let is_clear_change =
        compute_blocked_share(before).ratio() <= 0.2 && compute_blocked_share(after).ratio() >= 0.8;
    (is_clear_change && before.len() >= 10 && after.len() >= 3).then_some(after[0].time)
}

/// Returns the block event whose URLs `members` requested most, if they started at about the time
/// of the block.
pub fn find_block_evasion(
    traffic: &Traffic,
    members: &[ClientId],
    block_events: &[BlockEvent],
) -> Option<BlockEvasion> {
    if block_events.is_empty() {
        return None;
    }
    let start_time = *find_active_period(traffic, members).start();
    let views = || members.iter().flat_map(|&id| traffic.views(&traffic[id]));
    let evasions = block_events.iter().filter_map(|event| {
        let count_views_before = |time| views().filter(|view| view.time < time).count();
        let early_view_count =
            count_views_before(event.blocked_at.saturating_sub(SECONDS_PER_HOUR));
        let starts_after_block = 50 * early_view_count <= views().count()
            && 2 * count_views_before(event.blocked_at) < views().count()
            && start_time <= event.blocked_at.saturating_add(MAX_DELAY_SECONDS);
        if !starts_after_block {
            return None;
        }
        let url_overlap = compute_url_overlap(traffic, members, &event.pages);
        let has_url_overlap = url_overlap.ratio() >= 0.5
            && url_overlap.ratio() >= 1.5 * event.baseline_url_overlap.ratio();
        has_url_overlap.then_some(BlockEvasion {
            bot: event.bot,
            blocked_at: event.blocked_at,
            url_overlap,
            baseline_url_overlap: event.baseline_url_overlap,
        })
    });
    evasions.max_by_key(|evasion| evasion.url_overlap.count)
}

fn compute_url_overlap(traffic: &Traffic, ids: &[ClientId], pages: &HashSet<u32>) -> Proportion {
    let views = || {
        ids.iter()
            .flat_map(|&id| traffic.views(&traffic[id]))
            .filter(|view| !view.is_popular)
    };
    Proportion::new(
        views().filter(|view| pages.contains(&view.page)).count(),
        views().count(),
    )
}
