//! Identifies clients, and selects the requests that belong to a suspect.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crawltally_bots::{
    ClientAddress, UserAgentClass, decode_address, encode_address, get_enclosing_prefix,
};
use crawltally_pipeline::EnrichedRequest;
use ipnet::IpNet;
use xxhash_rust::xxh3::xxh3_64;

/// A suspect's clients, and the attributes that a block rule could match.
///
/// [`matches`](Self::matches) is exact. The user agents and path prefixes may also match other
/// clients.
#[derive(Clone, Debug, Default)]
pub struct Selector {
    /// Sorted.
    pub clients: Vec<ClientKey>,
    /// Whether the suspect reuses dedicated IP addresses. A fleet instead uses each residential
    /// address about once, so blocking those addresses would only affect their owners.
    pub has_dedicated_addresses: bool,
    /// Every user agent that the suspect sent, most frequent first. Empty if there are more than
    /// 200.
    pub user_agents: Vec<Vec<u8>>,
    /// Up to three path prefixes that cover 90% of the suspect's page views. Empty if there are
    /// none.
    pub path_prefixes: Vec<Vec<u8>>,
}

impl Selector {
    /// Whether this is one of the suspect's requests.
    pub fn matches(&self, request: &EnrichedRequest) -> bool {
        ClientKey::from_request(request).is_some_and(|key| self.clients.binary_search(&key).is_ok())
    }
}

/// Identifies a client: one user agent at one IP address. If the log lacks the client's address,
/// the request's Unix time in seconds replaces it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(C, packed(4))]
pub struct ClientKey {
    /// The upper and lower halves of the IPv6 or IPv4-mapped address.
    address_high: u64,
    address_low: u64,
    /// A hash of the user agent.
    pub agent: u32,
}

/// The prefix of an IPv4-mapped IPv6 address.
const IPV4_MAPPED_PREFIX: u64 = 0xffff << 32;
/// The egress networks of Chrome's private prefetch proxy. Google rents none of them to customers.
const PREFETCH_PROXY_PREFIXES: [IpNet; 3] = [
    IpNet::new_assert(IpAddr::V4(Ipv4Addr::new(72, 14, 201, 0)), 24),
    IpNet::new_assert(IpAddr::V4(Ipv4Addr::new(193, 186, 4, 0)), 24),
    IpNet::new_assert(
        IpAddr::V6(Ipv6Addr::new(0x2001, 0x4860, 7, 0, 0, 0, 0, 0)),
        48,
    ),
];

impl ClientKey {
    /// Returns `None` unless the request has a browser user agent.
    #[inline]
    pub fn from_request(request: &EnrichedRequest) -> Option<Self> {
        (request.user_agent_class == UserAgentClass::Browser).then(|| {
            let bits = match request.resolve_client() {
                ClientAddress::Direct(address) | ClientAddress::Masked(address) => {
                    encode_address(address)
                }
                ClientAddress::Proxy(_) | ClientAddress::Unknown => {
                    (request.parsed.time() as u32).into()
                }
            };
            let agent = xxh3_64(request.parsed.user_agent()) as u32;
            Self {
                address_high: (bits >> 64) as u64,
                address_low: bits as u64,
                agent,
            }
        })
    }

    #[inline]
    pub fn has_address(self) -> bool {
        self.address_high != 0 || self.address_low >= IPV4_MAPPED_PREFIX
    }

    pub fn address(self) -> Option<IpAddr> {
        let bits = u128::from(self.address_high) << 64 | u128::from(self.address_low);
        self.has_address().then(|| decode_address(bits))
    }

    /// Whether the address belongs to Chrome's prefetch proxy, which fetches search results for
    /// humans with their own user agents.
    pub fn is_prefetch_proxy(self) -> bool {
        self.address().is_some_and(|address| {
            (PREFETCH_PROXY_PREFIXES.iter()).any(|prefix| prefix.contains(&address))
        })
    }

    pub fn prefix(self, v4_length: u8, v6_length: u8) -> Option<IpNet> {
        Some(get_enclosing_prefix(self.address()?, v4_length, v6_length))
    }

    /// Returns a key for the IPv4 address or IPv6 /64: one machine or household.
    #[inline]
    pub fn host_key(self) -> (u64, u64) {
        self.mask_address(32, 64)
    }

    /// Returns a key for the IPv4 /24 or IPv6 /48.
    #[inline]
    pub fn subnet_key(self) -> (u64, u64) {
        self.mask_address(24, 48)
    }

    /// Returns a key for the IPv4 /20 or IPv6 /44: 16 adjacent subnets.
    pub fn supernet_key(self) -> (u64, u64) {
        self.mask_address(20, 44)
    }

    #[inline]
    fn mask_address(self, v4_length: u32, v6_length: u32) -> (u64, u64) {
        match self.address_high {
            0 => (0, self.address_low >> (32 - v4_length)),
            address_high => (address_high >> (64 - v6_length), 0),
        }
    }

    /// Returns a hash that is the same in every run and on every machine.
    pub fn digest(self) -> u64 {
        let parts = [self.address_high, self.address_low, self.agent.into()].map(u64::to_le_bytes);
        xxh3_64(parts.as_flattened())
    }
}
