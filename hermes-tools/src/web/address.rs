//! Which hosts and addresses may be fetched from.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use async_trait::async_trait;

use crate::wildcard;

/// Turns host names into addresses, in place of the system's resolver.
#[async_trait]
pub trait Resolver: Send + Sync {
    /// The addresses of `host`. A connection goes to one of these and nowhere else.
    async fn resolve(&self, host: &str) -> io::Result<Vec<IpAddr>>;
}

#[async_trait]
#[deny(clippy::missing_trait_methods)]
impl<T: Resolver + ?Sized> Resolver for Arc<T> {
    async fn resolve(&self, host: &str) -> io::Result<Vec<IpAddr>> {
        (**self).resolve(host).await
    }
}

/// Where an address leads, from the least guarded to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    Public,
    /// This machine, a local network, or a range that is not routed.
    Private,
    /// Link-local, or another address at which a cloud serves a machine's credentials.
    LinkLocal,
}

pub(super) fn reach(address: IpAddr) -> Reach {
    match address {
        IpAddr::V4(address) => reach_v4(address),
        IpAddr::V6(address) => reach_v6(address),
    }
}

fn reach_v4(address: Ipv4Addr) -> Reach {
    match address.octets() {
        [169, 254, ..] | [100, 100, 100, 200] | [168, 63, 129, 16] | [192, 0, 0, 192] => {
            Reach::LinkLocal
        }
        [0 | 10 | 127 | 224.., ..]
        | [100, 64..=127, ..]
        | [172, 16..=31, ..]
        | [192, 168, ..]
        | [192, 0, 0 | 2, _]
        | [192, 88, 99, _]
        | [198, 18 | 19, ..]
        | [198, 51, 100, _]
        | [203, 0, 113, _] => Reach::Private,
        _ => Reach::Public,
    }
}

fn reach_v6(address: Ipv6Addr) -> Reach {
    let embedded = |high: u16, low: u16| reach_v4((u32::from(high) << 16 | u32::from(low)).into());
    match address.segments() {
        // An IPv4 address, as itself, through NAT64 or through 6to4.
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => embedded(high, low),
        [0xfe80..=0xfebf, ..] | [0xfd00, 0xec2, ..] | [0xfd20, 0xce, ..] => Reach::LinkLocal,
        [0x2001, 0..=0x1ff | 0xdb8, ..] | [0x3fff, ..] => Reach::Private,
        [0x2000..=0x3fff, ..] => Reach::Public,
        _ => Reach::Private,
    }
}

/// A host as people write it in a list, which may be a whole URL, in the form that [`is_listed`] takes.
pub(super) fn host_rule(written: &str) -> String {
    let written = written.trim();
    let rest = written.split_once("://").map_or(written, |(_, rest)| rest);
    let parsed = reqwest::Url::parse(&format!("http://{rest}")).ok();
    let host = parsed.as_ref().and_then(|url| url.host_str()).unwrap_or(rest);
    bare(host).trim_start_matches("*.").trim_start_matches('.').to_lowercase()
}

pub(super) fn bare(host: &str) -> &str {
    host.trim_matches(['[', ']']).trim_end_matches('.')
}

pub(super) fn is_listed(host: &str, rules: &[String]) -> bool {
    let host = bare(host);
    rules
        .iter()
        .any(|rule| wildcard::matches(rule, host) || wildcard::matches(&format!("*.{rule}"), host))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_range_is_classified() {
        let public = "8.8.8.8 172.32.0.1 100.128.0.1 223.1.1.1 2606:4700::1111 ::ffff:8.8.8.8 64:ff9b::808:808";
        let private = "0.0.0.0 10.1.2.3 127.9.9.9 100.64.0.1 172.31.255.255 192.168.0.1 198.19.0.1 224.0.0.1 \
            255.255.255.255 :: ::1 ::a00:1 fc00::1 ff02::1 ::ffff:127.0.0.1 64:ff9b::a00:1 2002:c0a8:1:: 2001::1";
        let link_local =
            "169.254.0.1 169.254.169.254 100.100.100.200 fe80::1 ::ffff:169.254.1.1 fd00:ec2::254";
        for (addresses, expected) in
            [(public, Reach::Public), (private, Reach::Private), (link_local, Reach::LinkLocal)]
        {
            for address in addresses.split_whitespace() {
                assert_eq!(reach(address.parse().unwrap()), expected, "{address}");
            }
        }
    }

    #[test]
    fn a_rule_covers_its_host_and_subdomains() {
        for written in ["Example.com", "*.example.com", "https://example.com:8443/path"] {
            let rules = [host_rule(written)];
            assert!(
                is_listed("example.com.", &rules) && is_listed("a.b.example.com", &rules),
                "{written}"
            );
            assert!(!is_listed("notexample.com", &rules) && !is_listed("example.com.org", &rules));
        }
    }
}
