//! Which addresses a host name may lead to.
//!
//! A URL that holds an address needs no check: only a rule with that very address matches it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use hyper_util::client::legacy::connect::dns::Name;
use tower::Service;

use crate::format::recording::{Kind, Problem};

/// The IPv4 blocks that are not part of the public internet.
const SPECIAL_V4: [([u8; 4], u32); 15] = [
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    // Looks public, but is how a virtual machine on Azure reaches its platform.
    ([168, 63, 129, 16], 32),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 88, 99, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3),
];

/// Looks a name up once, and gives the client only what passed, so the answer cannot change in between.
#[derive(Clone)]
pub(super) struct PublicOnly;

impl Service<Name> for PublicOnly {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = Problem;
    type Future = BoxFuture<'static, Result<Self::Response, Problem>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Problem>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        Box::pin(async move {
            let name = name.as_str();
            let unknown = |error| Kind::UnknownName.because(format!("the name {name} was not found: {error}"));
            let found = tokio::net::lookup_host((name, 0)).await.map_err(unknown)?;
            Ok(reachable(name, found.collect())?.into_iter())
        })
    }
}

fn reachable(name: &str, mut found: Vec<SocketAddr>) -> Result<Vec<SocketAddr>, Problem> {
    found.retain(|address| if name == "localhost" { address.ip().is_loopback() } else { is_public(address.ip()) });
    if found.is_empty() {
        let why = format!("{name} has no public address; to reach a private one, write the address itself in the URL");
        return Err(Kind::PrivateAddress.because(why));
    }
    Ok(found)
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    !SPECIAL_V4.iter().any(|&(block, bits)| (address.to_bits() ^ u32::from_be_bytes(block)) >> (32 - bits) == 0)
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let inside = |high: u16, low: u16| is_public_v4(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)));
    match address.segments() {
        // NAT64 and 6to4 lead to the IPv4 address that they hold.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => inside(high, low),
        // Protocol assignments, Teredo among them, and documentation.
        [0x2001, 0..0x200 | 0xdb8, ..] | [0x3fff, 0..0x1000, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_public_internet_is_public() {
        let public = "1.1.1.1 100.63.255.255 100.128.0.0 172.15.0.1 172.32.0.1 223.255.255.254 \
            2606:4700::1 2001:4860::1 ::ffff:1.1.1.1 64:ff9b::101:101 2002:101:101::1";
        let other = "0.0.0.0 10.1.2.3 100.100.100.200 127.255.0.1 169.254.169.254 172.31.255.255 192.168.0.1 \
            198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1 fd00:ec2::254 ff02::1 fec0::1 ::127.0.0.1 \
            ::ffff:10.0.0.1 ::ffff:0:a00:1 64:ff9b::7f00:1 64:ff9b:1::1 2002:a9fe:a9fe:: 2001::1 2001:db8::1";
        for (addresses, expected) in [(public, true), (other, false)] {
            for address in addresses.split_whitespace() {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }

    #[test]
    fn only_localhost_leads_to_loopback() {
        let [loopback, private, public] = ["127.0.0.1:0", "10.0.0.1:0", "1.1.1.1:0"].map(|text| text.parse().unwrap());
        assert_eq!(reachable("localhost", vec![private, loopback, public]).unwrap(), [loopback]);
        assert_eq!(reachable("example.com", vec![private, loopback, public]).unwrap(), [public]);
        assert_eq!(reachable("app.localhost", vec![loopback]).unwrap_err().kind, Kind::PrivateAddress);
    }
}
