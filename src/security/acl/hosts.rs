//! The addresses that an ACL's host stands for.

use std::net::IpAddr;

use crate::model::acl::WILDCARD;

#[derive(Clone, Copy, Debug)]
pub enum Hosts {
    All,
    One(IpAddr),
    /// Those that share this many leading bits with the address.
    Range(IpAddr, u32),
}

impl Hosts {
    pub fn parse(text: &str) -> Option<Self> {
        if text == WILDCARD {
            return Some(Self::All);
        }
        let Some((address, length)) = text.split_once('/') else {
            return text.parse().ok().map(Self::One);
        };
        let (address, length): (IpAddr, u32) = (address.parse().ok()?, length.parse().ok()?);
        let most = if address.is_ipv4() { 32 } else { 128 };
        (length <= most).then_some(Self::Range(address, length))
    }

    pub fn contains(self, host: IpAddr) -> bool {
        // A listener on `::` sees clients of IPv4 under mapped addresses.
        match (self, host.to_canonical()) {
            (Self::All, _) => true,
            (Self::One(only), host) => only.to_canonical() == host,
            (Self::Range(IpAddr::V4(network), length), IpAddr::V4(host)) => {
                (network.to_bits() ^ host.to_bits()).leading_zeros() >= length
            }
            (Self::Range(IpAddr::V6(network), length), IpAddr::V6(host)) => {
                (network.to_bits() ^ host.to_bits()).leading_zeros() >= length
            }
            (Self::Range(..), _) => false,
        }
    }
}
