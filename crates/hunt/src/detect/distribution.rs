//! Computes how a set of clients is distributed over pages, user agents, networks and time.

use std::cmp::Reverse;

use rayon::prelude::*;

use super::profile::ViewScope;
use crate::clients::Client;
use crate::counts::{Mode, Proportion, find_mode, sum_by_key};
use crate::page_view::PageView;
use crate::traffic::{ClientId, SECONDS_PER_HOUR, Traffic};

/// A sample of this many clients estimates any share to within one percentage point.
const SAMPLE_SIZE: usize = 20_000;

/// The distinct counts and most frequent values of a cohort's page views. More expensive to compute
/// than a [`BehaviourProfile`](super::BehaviourProfile).
#[derive(Clone, Copy, Debug)]
pub struct CohortDistribution {
    pub address_count: usize,
    pub agent_count: usize,
    pub page_count: usize,
    /// The share of page views that went to the ten most viewed pages.
    top_pages: Proportion,
    pub top_agent: Mode<u32>,
    pub top_section: Mode<u16>,
    pub top_network: Mode<u32>,
    pub top_ja4: Mode<u32>,
    /// The share of the other clients that have the JA4 fingerprint `top_ja4`.
    pub baseline_ja4_share: f64,
    /// The maximum number of distinct pages in one clock hour.
    pub peak_pages_per_hour: usize,
    pub start_time: u32,
    pub end_time: u32,
}

impl CohortDistribution {
    /// `ids` must be sorted and not empty.
    pub fn new(traffic: &Traffic, ids: &[ClientId], scope: ViewScope) -> Self {
        let clients = || ids.iter().map(|&id| &traffic[id]);
        let views = || clients().flat_map(|client| scope.select_views(traffic, client));
        let count_views_by = |key: fn(&Client) -> u32| {
            sum_by_key(
                clients().map(|client| (key(client), scope.select_views(traffic, client).len())),
            )
        };

        let count_addresses_and_agents = || {
            let hosts =
                ids.chunk_by(|&a, &b| traffic[a].key.host_key() == traffic[b].key.host_key());
            let addresses = hosts.filter(|ids| traffic[ids[0]].key.has_address());
            (addresses.count(), count_views_by(|client| client.key.agent))
        };
        let find_modes = || {
            (
                find_mode(&count_views_by(|client| client.ja4_id.into())),
                find_mode(&count_views_by(|client| client.network)),
                find_mode(&sum_by_key(views().map(|view| (view.section, 1)))),
            )
        };
        let (pages, ((address_count, agents), (top_ja4, top_network, top_section))) = rayon::join(
            || PageDistribution::new(views()),
            || rayon::join(count_addresses_and_agents, find_modes),
        );
        Self {
            address_count,
            agent_count: agents.len(),
            page_count: pages.page_count,
            top_pages: pages.top_pages,
            top_agent: find_mode(&agents),
            top_section,
            top_network,
            top_ja4,
            baseline_ja4_share: traffic.compute_ja4_share(top_ja4.value, ids),
            peak_pages_per_hour: pages.peak_pages_per_hour,
            start_time: pages.start_time,
            end_time: pages.end_time,
        }
    }

    /// Computes the distribution of first page views. For a large `ids` it uses a systematic
    /// sample, so shares are valid but counts refer to the sample.
    pub fn from_first_views(traffic: &Traffic, ids: &[ClientId]) -> Self {
        let step = (ids.len() / SAMPLE_SIZE).max(1);
        let sample: Vec<_> = ids.iter().copied().step_by(step).collect();
        let mut distribution = Self::new(traffic, &sample, ViewScope::FirstView);
        distribution.baseline_ja4_share =
            traffic.compute_ja4_share(distribution.top_ja4.value, ids);
        distribution
    }

    pub fn view_count(&self) -> u32 {
        self.top_pages.total
    }

    /// Whether each page is requested about once.
    pub fn is_sweep(&self) -> bool {
        Proportion::new(self.page_count, self.view_count() as usize).ratio() >= 0.8
    }

    /// Whether the page views cover many pages. Traffic spikes, monitors and feed readers request
    /// only a few.
    pub fn covers_many_pages(&self) -> bool {
        self.page_count >= 30 && self.top_pages.ratio() < 0.5
    }
}

/// The fields of [`CohortDistribution`] that depend only on pages and times.
struct PageDistribution {
    page_count: usize,
    top_pages: Proportion,
    peak_pages_per_hour: usize,
    start_time: u32,
    end_time: u32,
}

impl PageDistribution {
    fn new<'a>(views: impl Iterator<Item = &'a PageView>) -> Self {
        let mut page_hours = Vec::new();
        let (mut start_time, mut end_time) = (u32::MAX, 0);
        views.for_each(|view| {
            page_hours.push(u64::from(view.page) << 32 | u64::from(view.time / SECONDS_PER_HOUR));
            (start_time, end_time) = (start_time.min(view.time), end_time.max(view.time));
        });
        page_hours.par_sort_unstable();
        let pages = page_hours.chunk_by(|a, b| a >> 32 == b >> 32);
        let mut page_views: Vec<_> = pages.map(|views| views.len() as u32).collect();
        page_views.sort_unstable_by_key(|&count| Reverse(count));
        let top_pages = Proportion {
            count: page_views.iter().take(10).sum(),
            total: page_hours.len() as u32,
        };
        page_hours.dedup();
        let pages_by_hour = sum_by_key(page_hours.iter().map(|&page_hour| (page_hour as u32, 1)));

        Self {
            page_count: page_views.len(),
            top_pages,
            peak_pages_per_hour: find_mode(&pages_by_hour).share.count as usize,
            start_time,
            end_time,
        }
    }
}
