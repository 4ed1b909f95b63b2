//! The clients and their page views, with the site-wide statistics that detection uses as its
//! baseline.

use std::ops::Index;

use foldhash::HashMap;
use rayon::prelude::*;

use crate::clients::{Client, ClientList};
use crate::counts::{Proportion, find_mode, sum_by_key};
use crate::networks::NetworkInterner;
use crate::page_existence::infer_page_existence;
use crate::page_view::{BrowserRow, PageView, SELF_REFERRER};
use crate::selector::ClientKey;
use crate::view_summary::ViewSummary;

pub const SECONDS_PER_HOUR: u32 = 3_600;
pub const CLIENTS_PER_TASK: usize = 1 << 15;
/// Only this many of a client's first page views count towards page popularity.
const MAX_VOTES_PER_CLIENT: usize = 3;

/// The index of a client. Ids are in IP address order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClientId(u32);

impl ClientId {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// All clients with a browser user agent, and their page views. Excludes Chrome's prefetch proxy.
#[derive(Default)]
pub struct Traffic {
    clients: Vec<Client>,
    /// Grouped by client, and in time order within a client.
    views: Vec<PageView>,
    /// One for each client.
    first_view_summaries: Vec<ViewSummary>,
    ja4_client_counts: HashMap<u32, usize>,
    /// The 0.1th and 99.9th percentiles of clients' first request times. This excludes outliers
    /// from a wrong clock.
    pub period: (u32, u32),
    /// The 90th percentile of page views per client.
    pub p90_view_count: usize,
}

impl Index<ClientId> for Traffic {
    type Output = Client;

    #[inline]
    fn index(&self, id: ClientId) -> &Client {
        &self.clients[id.index()]
    }
}

impl Traffic {
    pub fn new(rows: Vec<BrowserRow>, networks: &mut NetworkInterner) -> Self {
        let ClientList { clients, views } = ClientList::from_rows(rows, networks);
        let mut traffic = Self {
            clients,
            views,
            ..Self::default()
        };
        infer_page_existence(&mut traffic.views);
        traffic.infer_self_referrer();
        traffic.compute_page_popularity();
        let clients = &traffic.clients;
        let summarize = |client| ViewSummary::new(client, traffic.first_view(client));
        let summaries: Vec<_> = clients.par_iter().map(summarize).collect();
        let compute_period = || {
            let mut times: Vec<_> = summaries.iter().map(|view| view.time).collect();
            [0.001, 0.999]
                .map(|quantile| compute_quantile(&mut times, quantile))
                .into()
        };
        let count_by_client = || {
            let mut view_counts: Vec<_> = clients.iter().map(|client| client.view_count).collect();
            (
                compute_quantile(&mut view_counts, 0.9) as usize,
                sum_by_key(clients.iter().map(|client| (client.ja4_id.into(), 1))),
            )
        };
        let (period, (p90_view_count, ja4_client_counts)) =
            rayon::join(compute_period, count_by_client);
        Self {
            first_view_summaries: summaries,
            ja4_client_counts,
            period,
            p90_view_count,
            ..traffic
        }
    }

    /// Infers which referrer is the site itself, if no referrer matched the logged host. It is the
    /// most frequent referrer of clients' second page views.
    fn infer_self_referrer(&mut self) {
        if self.views.iter().any(|view| view.referrer == SELF_REFERRER) {
            return;
        }
        let second_view_referrers =
            self.clients
                .iter()
                .filter_map(|client| match self.views(client) {
                    [first, second, ..]
                        if second.has_referrer() && second.referrer != first.referrer =>
                    {
                        Some((second.referrer, 1))
                    }
                    _ => None,
                });
        let site_referrer = find_mode(&sum_by_key(second_view_referrers)).value;
        for view in self
            .views
            .iter_mut()
            .filter(|view| view.has_referrer() && view.referrer == site_referrer)
        {
            view.referrer = SELF_REFERRER;
        }
    }

    /// Sets each view's `popularity` and `is_popular`. Only the clients most likely to be human
    /// vote: those that load assets, or else those that follow links, or else all clients.
    fn compute_page_popularity(&mut self) {
        let follows_links =
            |client: &Client| self.views(client)[1..].iter().any(PageView::has_referrer);
        let predicates: [&(dyn Fn(&Client) -> bool + Sync); 2] =
            [&|client| client.loads_assets, &follows_links];
        let is_common = |predicate: &&(dyn Fn(&Client) -> bool + Sync)| {
            let match_count = self
                .clients
                .par_iter()
                .filter(|client| predicate(client))
                .count();
            match_count >= 50 && Proportion::new(match_count, self.clients.len()).ratio() >= 0.01
        };
        let predicate = predicates.into_iter().find(is_common).unwrap_or(&|_| true);
        let voter_flags: Vec<_> = self.clients.par_iter().map(predicate).collect();

        // A fleet can request millions of pages. They get no votes, so they never enter `votes`.
        let (mut votes, mut pages) = (HashMap::<u32, u32>::default(), Vec::new());
        for (client, &is_voter) in self.clients.iter().zip(&voter_flags) {
            for view in self.views(client).iter().take(MAX_VOTES_PER_CLIENT) {
                pages.push(view.page);
                if is_voter {
                    *votes.entry(view.page).or_default() += 1;
                }
            }
        }
        pages.par_sort_unstable();
        pages.dedup();
        let mut vote_counts: Vec<_> = votes.values().copied().collect();
        vote_counts.resize(pages.len(), 0);
        let popular_page_count = (vote_counts.len() / 50).max(10) as f64;
        let popular_quantile = 1.0 - popular_page_count / vote_counts.len().max(1) as f64;
        let min_popular_votes = compute_quantile(&mut vote_counts, popular_quantile).max(2);
        let mut remaining_views = &mut self.views[..];
        let tasks = self.clients.chunks(CLIENTS_PER_TASK).map(|clients| {
            let view_count =
                clients[clients.len() - 1].view_range().end - clients[0].view_range().start;
            let views = remaining_views.split_off_mut(..view_count);
            (clients, views.expect("the clients' views are contiguous"))
        });
        let tasks = Vec::from_iter(tasks.zip(voter_flags.chunks(CLIENTS_PER_TASK)));
        tasks
            .into_par_iter()
            .for_each(|((clients, views), voter_flags)| {
                let mut views = views.iter_mut();
                for (client, &is_voter) in clients.iter().zip(voter_flags) {
                    for (index, view) in views.by_ref().take(client.view_count as usize).enumerate()
                    {
                        let own_vote = u32::from(is_voter && index < MAX_VOTES_PER_CLIENT);
                        let other_count = votes.get(&view.page).map_or(0, |votes| votes - own_vote);
                        view.popularity = (u32::BITS - other_count.leading_zeros()) as u8;
                        view.is_popular = other_count >= min_popular_votes;
                    }
                }
            });
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = ClientId> + ExactSizeIterator + use<> {
        (0..self.clients.len() as u32).map(ClientId)
    }

    /// Returns `None` if the client has no page views.
    pub fn find_client(&self, key: ClientKey) -> Option<ClientId> {
        let index = self.clients.binary_search_by_key(&key, |client| client.key);
        index.ok().map(|index| ClientId(index as u32))
    }

    /// Returns the share of the page views of `ids` that have no client IP address.
    pub fn compute_unknown_address_share(&self, ids: impl Iterator<Item = ClientId>) -> Proportion {
        let mut share = Proportion::default();
        for client in ids.map(|id| &self[id]) {
            share.total += client.view_count;
            share.count += client.view_count * u32::from(!client.key.has_address());
        }
        share
    }

    #[inline]
    pub fn views(&self, client: &Client) -> &[PageView] {
        &self.views[client.view_range()]
    }

    #[inline]
    pub fn first_view(&self, client: &Client) -> &PageView {
        &self.views[client.view_range().start]
    }

    #[inline]
    pub fn first_view_summary(&self, id: ClientId) -> ViewSummary {
        self.first_view_summaries[id.index()]
    }

    /// Returns the share of clients with `ja4_id`, not counting the `members` that have it.
    pub fn compute_ja4_share(&self, ja4_id: u32, members: &[ClientId]) -> f64 {
        let has_ja4 = |&&id: &&ClientId| u32::from(self[id].ja4_id) == ja4_id;
        let member_count = match ja4_id {
            0 => return 0.0,
            _ => members.iter().filter(has_ja4).count(),
        };
        let other_count = self.ja4_client_counts[&ja4_id] - member_count;
        Proportion::new(other_count, self.clients.len() - member_count).ratio()
    }
}

/// Reorders `values`. Returns the default value if there are none.
pub fn compute_quantile<T: Copy + Default + Ord>(values: &mut [T], quantile: f64) -> T {
    let Some(last) = values.len().checked_sub(1) else {
        return T::default();
    };
    *values
        .select_nth_unstable((last as f64 * quantile).round() as usize)
        .1
}
