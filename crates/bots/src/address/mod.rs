//! IP address parsing, address sets and prefix helpers.

mod parse;
mod prefilter;
mod set;

use std::net::{IpAddr, Ipv6Addr};

use ipnet::IpNet;
pub use parse::{parse_address, parse_plain_address, parse_prefix};
pub(crate) use prefilter::AddressPrefilter;
pub use set::AddressSet;

/// Private, shared, loopback and link-local networks, from which no internet request can come.
/// Documentation ranges count as public.
const PRIVATE_PREFIXES: [&str; 9] = [
    "10.0.0.0/8",
    "100.64.0.0/10",
    "127.0.0.0/8",
    "169.254.0.0/16",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "::1/128",
    "fc00::/7",
    "fe80::/10",
];

pub(crate) fn private_networks() -> &'static AddressSet {
    static SET: std::sync::LazyLock<AddressSet> = std::sync::LazyLock::new(|| {
        PRIVATE_PREFIXES
            .into_iter()
            .filter_map(parse_prefix)
            .collect()
    });
    &SET
}

/// Returns the bits of `address` as an IPv6 address, to which an IPv4 address is mapped.
#[inline(always)]
pub fn encode_address(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped().to_bits(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

/// The inverse of [`encode_address`].
#[inline(always)]
pub fn decode_address(bits: u128) -> IpAddr {
    Ipv6Addr::from_bits(bits).to_canonical()
}

/// For IPv4 and for IPv6.
pub(crate) const ROUTABLE_PREFIX_LENGTHS: (u8, u8) = (24, 48);

/// The IPv4 /24 or IPv6 /48 that contains `address`: the smallest prefix that is routed globally.
pub fn get_routable_prefix(address: IpAddr) -> IpNet {
    let (v4_length, v6_length) = ROUTABLE_PREFIX_LENGTHS;
    get_enclosing_prefix(address, v4_length, v6_length)
}

/// The prefix that contains `address`, with the length given for its family.
pub fn get_enclosing_prefix(address: IpAddr, v4_length: u8, v6_length: u8) -> IpNet {
    let length = if address.is_ipv4() {
        v4_length
    } else {
        v6_length
    };
    IpNet::new_assert(address, length).trunc()
}

/// Whether `address` may be anonymised. Anonymisers zero at least the last 8 bits of an IPv4
/// address, and the last 64 of an IPv6 address. Some then add one, to make it look like a host.
#[inline]
pub fn has_zeroed_host(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => matches!(address.octets(), [.., 0] | [.., 0, 1]),
        IpAddr::V6(address) => address.to_bits() as u64 == 0,
    }
}

/// The prefix that `address` stands for if it is anonymised.
pub(crate) fn get_zeroed_prefix(address: IpAddr) -> Option<IpNet> {
    let has_zero_third_octet = matches!(address, IpAddr::V4(v4) if v4.octets()[2] == 0);
    has_zeroed_host(address)
        .then(|| get_enclosing_prefix(address, if has_zero_third_octet { 16 } else { 24 }, 32))
}
