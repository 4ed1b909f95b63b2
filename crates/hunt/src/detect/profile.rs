//! Summarises the behaviour of a set of clients as counts that can be added and subtracted.

use std::ops::{Add, Sub};

use rayon::prelude::*;

use crate::clients::Client;
use crate::counts::Proportion;
use crate::page_view::{NO_REFERRER, PageView, SELF_REFERRER};
use crate::traffic::{CLIENTS_PER_TASK, ClientId, SECONDS_PER_HOUR, Traffic};
use crate::view_summary::{Flag, ViewSummary};

/// Which of a client's page views are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ViewScope {
    /// Only the first, so that every client has the same weight.
    FirstView,
    AllViews,
}

impl ViewScope {
    #[inline]
    pub fn select_views<'a>(self, traffic: &'a Traffic, client: &Client) -> &'a [PageView] {
        match self {
            Self::FirstView => std::slice::from_ref(traffic.first_view(client)),
            Self::AllViews => traffic.views(client),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct BehaviourProfile {
    /// Page views of a URL that exists, whether served or blocked, out of all page views.
    pub existing_pages: Proportion,
    /// Web page views by a client that loaded an asset, out of all web page views from a known IP
    /// address.
    pub with_assets: Proportion,
    /// This and the next four fields are out of all page views.
    pub with_referrer: Proportion,
    pub popular: Proportion,
    pub trap: Proportion,
    pub outdated: Proportion,
    pub cloud: Proportion,
    /// Clients whose first request had this site as its referrer, out of all clients.
    pub self_referred: Proportion,
    /// Clients with three or more page views, out of all clients with a known IP address.
    pub long_sessions: Proportion,
    /// Page views by hour of the day, in UTC.
    pub hours: [u32; 24],
}

impl BehaviourProfile {
    pub fn new(traffic: &Traffic, ids: &[ClientId], scope: ViewScope) -> Self {
        let chunks = ids.par_chunks(CLIENTS_PER_TASK);
        let chunks = chunks.map(|ids| Self::from_chunk(traffic, ids, scope));
        chunks.reduce(Self::default, |a, b| a.combine(&b, u32::add))
    }

    fn from_chunk(traffic: &Traffic, ids: &[ClientId], scope: ViewScope) -> Self {
        let mut profile = Self::default();
        for &id in ids {
            let first_view = traffic.first_view_summary(id);
            profile
                .self_referred
                .record(first_view.referrer == SELF_REFERRER);
            profile.long_sessions.record_if(
                first_view.has(Flag::HasAddress),
                first_view.has(Flag::LongSession),
            );
            profile.add(first_view);
            if scope == ViewScope::AllViews {
                let client = &traffic[id];
                for view in &traffic.views(client)[1..] {
                    profile.add(ViewSummary::new(client, view));
                }
            }
        }
        profile
    }

    #[inline(always)]
    fn add(&mut self, view: ViewSummary) {
        self.existing_pages.record(view.has(Flag::ExistingPage));
        self.with_assets.record_if(
            view.has(Flag::WebPage) & view.has(Flag::HasAddress),
            view.has(Flag::LoadsAssets),
        );
        self.with_referrer.record(view.referrer != NO_REFERRER);
        self.popular.record(view.has(Flag::Popular));
        self.trap.record(view.has(Flag::Trap));
        self.outdated.record(view.has(Flag::Outdated));
        self.cloud.record(view.has(Flag::Cloud));
        self.hours[(view.time / SECONDS_PER_HOUR % 24) as usize] += 1;
    }

    pub fn view_count(&self) -> u32 {
        self.existing_pages.total
    }

    pub fn client_count(&self) -> u32 {
        self.self_referred.total
    }

    /// Removes `subset`, which must be included in this profile.
    pub fn subtract(&self, subset: &Self) -> Self {
        self.combine(subset, u32::sub)
    }

    fn combine(&self, other: &Self, operator: fn(u32, u32) -> u32) -> Self {
        let combine_field = |a: Proportion, b: Proportion| Proportion {
            count: operator(a.count, b.count),
            total: operator(a.total, b.total),
        };
        Self {
            existing_pages: combine_field(self.existing_pages, other.existing_pages),
            with_assets: combine_field(self.with_assets, other.with_assets),
            with_referrer: combine_field(self.with_referrer, other.with_referrer),
            popular: combine_field(self.popular, other.popular),
            trap: combine_field(self.trap, other.trap),
            outdated: combine_field(self.outdated, other.outdated),
            cloud: combine_field(self.cloud, other.cloud),
            self_referred: combine_field(self.self_referred, other.self_referred),
            long_sessions: combine_field(self.long_sessions, other.long_sessions),
            hours: std::array::from_fn(|hour| operator(self.hours[hour], other.hours[hour])),
        }
    }

    /// Returns the share of page views in the eight hours that start at `start_hour`.
    pub fn compute_window_share(&self, start_hour: usize) -> Proportion {
        let count = (start_hour..start_hour + 8)
            .map(|hour| self.hours[hour % 24])
            .sum();
        Proportion {
            count,
            total: self.view_count(),
        }
    }

    /// Whether the quietest eight hours have under 25% of the page views. A constant rate gives
    /// 33%.
    pub fn has_diurnal_cycle(&self) -> bool {
        self.compute_window_share(self.find_night_start()).ratio() < 0.25
    }

    /// Whether the page views are spread almost evenly over the hours of the day.
    pub fn is_uniform(&self) -> bool {
        let busy_hours = self.hours.iter().filter(|&&views| views > 0).count();
        busy_hours >= 22 && self.compute_window_share(self.find_night_start()).ratio() >= 0.22
    }

    /// Returns the first hour of the quietest eight-hour window.
    pub fn find_night_start(&self) -> usize {
        (0..24)
            .min_by_key(|&hour| self.compute_window_share(hour).count)
            .unwrap_or_default()
    }
}
