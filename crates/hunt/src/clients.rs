//! Groups the first pass's rows by client, in parallel.

use std::cmp::Reverse;
use std::ops::Range;

use rayon::prelude::*;

use crate::networks::NetworkInterner;
use crate::page_view::{BrowserRow, PageView};
use crate::selector::ClientKey;

const ROWS_PER_TASK: usize = 1 << 14;
/// The memory of the rows is released after each round of tasks, as the client list grows.
const TASKS_PER_ROUND: usize = 64;

/// One user agent at one IP address, with at least one page view.
pub struct Client {
    pub key: ClientKey,
    /// An index into [`ClientList::views`].
    first_view_index: u32,
    /// At least 1.
    pub view_count: u32,
    /// The id assigned by the [`NetworkInterner`].
    pub network: u32,
    /// A hash of the JA4 TLS fingerprint, or 0.
    pub ja4_id: u16,
    pub loads_assets: bool,
    pub is_outdated: bool,
    pub is_in_cloud: bool,
    /// Whether the client requests a few pages repeatedly, like an uptime monitor or a feed reader.
    pub is_poller: bool,
}

impl Client {
    /// The client's indices in [`ClientList::views`].
    #[inline]
    pub fn view_range(&self) -> Range<usize> {
        let start = self.first_view_index as usize;
        start..start + self.view_count as usize
    }
}

#[derive(Default)]
pub struct ClientList {
    /// Sorted by key. Excludes Chrome's prefetch proxy.
    pub clients: Vec<Client>,
    /// Grouped by client, and in time order within a client.
    pub views: Vec<PageView>,
}

impl ClientList {
    pub fn from_rows(mut rows: Vec<BrowserRow>, networks: &mut NetworkInterner) -> Self {
        let mut list = Self::default();
        // Descending, because a vector releases memory at its end.
        rows.par_sort_unstable_by_key(|row| Reverse(row.key));
        while !rows.is_empty() {
            let (mut remaining, mut tasks) = (&mut rows[..], Vec::new());
            while !remaining.is_empty() && tasks.len() < TASKS_PER_ROUND {
                let last_key = remaining[remaining.len().saturating_sub(ROWS_PER_TASK)].key;
                let start = remaining.partition_point(|row| row.key > last_key);
                tasks.extend(remaining.split_off_mut(start..));
            }
            let remaining_count = remaining.len();
            let parts = tasks.into_par_iter().map(|rows| {
                let (mut part, mut part_networks) = (Self::default(), networks.create_empty());
                for client_rows in rows.chunk_by_mut(|a, b| a.key == b.key).rev() {
                    part.add_client(client_rows, &mut part_networks);
                }
                (part, part_networks)
            });
            for (part, part_networks) in parts.collect::<Vec<_>>() {
                list.append(part, &networks.merge(part_networks));
            }
            rows.truncate(remaining_count);
            rows.shrink_to_fit();
        }
        list
    }

    fn add_client(&mut self, rows: &mut [BrowserRow], networks: &mut NetworkInterner) {
        rows.sort_unstable_by_key(|row| (row.view, row.asn, row.ja4_id));
        let asset_row_count = rows.partition_point(|row| row.view.is_none());
        let first = rows.get(asset_row_count);
        let Some(first) = first.filter(|row| !row.key.is_prefetch_proxy()) else {
            return;
        };
        let network = networks.intern(first.key, first.asn);
        self.clients.push(Client {
            key: first.key,
            first_view_index: self.views.len() as u32,
            view_count: (rows.len() - asset_row_count) as u32,
            network,
            ja4_id: first.ja4_id,
            loads_assets: asset_row_count > 0,
            is_outdated: first.is_outdated,
            is_in_cloud: networks.is_cloud(network),
            is_poller: is_polling(&rows[asset_row_count..]),
        });
        self.views.extend(rows.iter().filter_map(|row| row.view));
    }

    /// `network_ids` maps the network ids of `part` to those of `self`.
    fn append(&mut self, part: Self, network_ids: &[u32]) {
        let view_offset = self.views.len() as u32;
        self.clients
            .extend(part.clients.into_iter().map(|client| Client {
                first_view_index: view_offset + client.first_view_index,
                network: network_ids[client.network as usize],
                ..client
            }));
        self.views.extend(part.views);
    }
}

/// Whether `rows` cover at most 20 distinct pages, with on average at least five views of each.
fn is_polling(rows: &[BrowserRow]) -> bool {
    let max_pages = (rows.len() / 5).min(20);
    let mut pages = Vec::new();
    max_pages > 0
        && rows.iter().filter_map(|row| row.view).all(|view| {
            if !pages.contains(&view.page) {
                pages.push(view.page);
            }
            pages.len() <= max_pages
        })
}
