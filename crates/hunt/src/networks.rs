//! Assigns a small integer id to each network that clients connect from.

use crawltally_bots::{Network, NetworkLookup};
use foldhash::HashMap;
use ipnet::IpNet;

use crate::selector::ClientKey;

#[derive(Clone, PartialEq, Eq, Hash)]
enum NetworkKey {
    Named(Network),
    /// The enclosing IPv4 /16 or IPv6 /32, if neither an IP range list, the ASN database nor the
    /// log identifies the network.
    Prefix(IpNet),
}

/// Maps networks to ids that start at 1. Id 0 means that the client's IP address is unknown.
pub struct NetworkInterner<'a> {
    lookup: &'a NetworkLookup,
    networks: Vec<NetworkKey>,
    ids: HashMap<NetworkKey, u32>,
}

impl<'a> NetworkInterner<'a> {
    pub fn new(lookup: &'a NetworkLookup) -> Self {
        Self {
            lookup,
            networks: Vec::new(),
            ids: HashMap::default(),
        }
    }

    /// Returns the id of the client's network. `logged_asn` is the ASN that the CDN logged, or 0.
    pub fn intern(&mut self, client: ClientKey, logged_asn: u32) -> u32 {
        let (Some(address), Some(prefix)) = (client.address(), client.prefix(16, 32)) else {
            return 0;
        };
        let asn = (logged_asn != 0).then_some(logged_asn);
        let network_key = match self.lookup.find_network(address) {
            Some(network) => NetworkKey::Named(Network {
                asn: network.asn.or(asn),
                ..network
            }),
            None if asn.is_some() => NetworkKey::Named(Network {
                name: format!("AS{logged_asn}"),
                asn,
                is_cloud: false,
            }),
            None => NetworkKey::Prefix(prefix),
        };
        // Clients are sorted by IP address, so most belong to the most recently added network.
        if self.networks.last() == Some(&network_key) {
            return self.networks.len() as u32;
        }
        self.get_or_insert(network_key)
    }

    /// Creates an interner with the same lookup, for another thread.
    pub fn create_empty(&self) -> Self {
        Self::new(self.lookup)
    }

    /// Interns the networks of `other`. Returns their ids in `self`, indexed by their ids in `other`.
    pub fn merge(&mut self, other: Self) -> Vec<u32> {
        let ids = other
            .networks
            .into_iter()
            .map(|key| self.get_or_insert(key));
        std::iter::once(0).chain(ids).collect()
    }

    fn get_or_insert(&mut self, network_key: NetworkKey) -> u32 {
        *self
            .ids
            .entry(network_key)
            .or_insert_with_key(|network_key| {
                self.networks.push(network_key.clone());
                self.networks.len() as u32
            })
    }

    fn get(&self, id: u32) -> Option<&NetworkKey> {
        self.networks.get(id.checked_sub(1)? as usize)
    }

    pub fn is_cloud(&self, id: u32) -> bool {
        matches!(self.get(id), Some(NetworkKey::Named(network)) if network.is_cloud)
    }

    pub fn get_name(&self, id: u32) -> Option<String> {
        Some(match self.get(id)? {
            NetworkKey::Named(network) => network.to_string(),
            NetworkKey::Prefix(prefix) => prefix.to_string(),
        })
    }
}
