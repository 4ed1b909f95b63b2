//! The network around an IP address as one word, which is much faster to hash than an `IpNet`.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::address::ROUTABLE_PREFIX_LENGTHS;

/// No prefix is long enough to use this bit.
const IPV6_FLAG: u64 = 1;

/// The leading 64 bits of a network's first address. Keys of different prefix lengths must not be
/// compared.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct NetworkKey(u64);

impl NetworkKey {
    /// See [`get_routable_prefix`](crate::get_routable_prefix).
    #[inline]
    pub fn routable(address: IpAddr) -> Self {
        Self::new(address, ROUTABLE_PREFIX_LENGTHS)
    }

    /// The /16 or /32 around `address`. A proxy service's networks are usually neighbours.
    #[inline]
    pub fn wide(address: IpAddr) -> Self {
        Self::new(address, (16, 32))
    }

    #[inline]
    fn new(address: IpAddr, (v4_length, v6_length): (u8, u8)) -> Self {
        let get_mask = |length: u8| !(u64::MAX >> length);
        Self(match address {
            IpAddr::V4(address) => u64::from(address.to_bits()) << 32 & get_mask(v4_length),
            IpAddr::V6(address) => {
                (address.to_bits() >> 64) as u64 & get_mask(v6_length) | IPV6_FLAG
            }
        })
    }

    pub fn first_address(self) -> IpAddr {
        match self.0 & IPV6_FLAG {
            0 => Ipv4Addr::from_bits((self.0 >> 32) as u32).into(),
            _ => Ipv6Addr::from_bits(u128::from(self.0 ^ IPV6_FLAG) << 64).into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::address::get_routable_prefix;

    #[test]
    fn routable_key_has_the_first_address_of_the_routable_prefix() {
        for text in ["203.0.113.255", "0.0.0.1", "2001:db8:1:ffff::1", "::1"] {
            let address = text.parse().unwrap();
            let expected = get_routable_prefix(address).addr();
            assert_eq!(NetworkKey::routable(address).first_address(), expected);
        }
    }
}
