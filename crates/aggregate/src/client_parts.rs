//! Merges the addresses and top-k lists of stored days without building a hash table for each day.

use rayon::prelude::*;

use crate::aggregates::Aggregates;
use crate::client_stats::{ClientStats, ClientStatsKey, TopKKind};
use crate::group_key::HostId;
use crate::top_k::TopKPart;

/// The large collections of a [`ClientStats`], as plain lists that borrow their keys.
pub struct ClientPart<'a> {
    pub address_keys: Vec<u64>,
    pub top_k: Vec<(TopKKind, TopKPart<'a>)>,
}

impl ClientStats {
    pub fn merge_parts<'a>(&mut self, parts: impl Iterator<Item = &'a ClientPart<'a>> + Clone) {
        for &key in parts.clone().flat_map(|part| &part.address_keys) {
            self.addresses.add_key(key);
        }
        let lists = parts.flat_map(|part| &part.top_k);
        for kind in TopKKind::ALL {
            let lists = lists.clone().filter(|list| list.0 == kind);
            self.top_k[kind as usize].merge_parts(lists.map(|(_, list)| list));
        }
    }
}

impl Aggregates {
    /// Merges each of `parts` into the existing statistics of its host and client. All parts of one
    /// client are merged together, while its tables are in the CPU cache.
    pub fn merge_client_parts(&mut self, mut parts: Vec<((HostId, ClientStatsKey), ClientPart)>) {
        for ((host, _), _) in &mut parts {
            *host = self.client_stats.effective_host(*host);
        }
        parts.sort_by_key(|part| part.0);
        let targets = Vec::from_iter(self.client_stats.by_key.iter_mut());
        targets.into_par_iter().for_each(|(key, stats)| {
            let parts = &parts[..parts.partition_point(|part| part.0 <= *key)];
            let parts = &parts[parts.partition_point(|part| part.0 < *key)..];
            stats.merge_parts(parts.iter().map(|(_, part)| part));
        });
        self.client_stats.limit_memory();
    }
}
