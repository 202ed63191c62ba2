//! The syntax of `allow-net` and `deny-net`.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;

use ipnet::{IpNet, Ipv4Net};

use super::target::{behind_gateway, split_port};
use super::{Name, Scope, Target};

/// The hosts that a rule speaks of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Hosts {
    /// One name.
    Name(Name),
    /// Every name below this one.
    Below(Name),
    /// The two loopback addresses, which is all that the gate sees of the name `localhost`.
    Localhost,
    /// An address, or a range of them.
    Range(IpNet),
    /// Every public address, and every name that leads to one.
    Public,
}

/// `HOST[:PORT]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Pattern {
    pub(super) hosts: Hosts,
    pub(super) ports: Option<RangeInclusive<u16>>,
}

impl Pattern {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        if text.contains("://") {
            return Err(url_advice(text));
        }
        if text.contains(|c: char| c == ',' || c.is_whitespace()) {
            return Err("give one host, without commas or spaces; repeat the rule for more".into());
        }
        let (hosts, ports) = split_port(text);
        Ok(Self { hosts: Hosts::parse(hosts)?, ports: ports.map(parse_ports).transpose()? })
    }
}

impl Hosts {
    fn parse(text: &str) -> Result<Self, String> {
        let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
        if let Ok(range) = bare.parse::<IpNet>() {
            return Ok(Self::Range(unmapped(range.trunc())));
        }
        if let Some(domain) = text.strip_prefix("*.").and_then(Name::new) {
            return Ok(if domain.is_localhost() { Self::Localhost } else { Self::Below(domain) });
        }
        match Target::new(text) {
            Some(Target::Address(address)) => Ok(Self::Range(address.into())),
            Some(Target::Name(name)) if name.as_str() == "public" => Ok(Self::Public),
            Some(Target::Name(name)) if name.is_localhost() => Ok(Self::Localhost),
            Some(Target::Name(name)) => Ok(Self::Name(name)),
            None if text == "*" => Err("write `public` for every public host".into()),
            None if text.contains('*') => {
                Err("a wildcard is a whole first label, as in *.example.test".into())
            }
            None if text.contains('/') => Err(
                "a rule names a host, not a path; a range is written as 10.0.0.0/8 or [fd00::/8]"
                    .into(),
            ),
            None => Err("write a name, *.suffix, an address, a range, `public` or @group, \
                         and then :PORT if you wish"
                .into()),
        }
    }

    /// Whether the rule speaks of `target` itself. Nothing is known yet of where a name leads.
    pub(super) fn covers(&self, target: &Target) -> bool {
        match (self, target) {
            (Self::Name(own), Target::Name(name)) => own == name,
            (Self::Below(domain), Target::Name(name)) => name.below(domain).is_some(),
            (Self::Localhost, Target::Name(name)) => name.is_localhost(),
            (Self::Localhost, &Target::Address(address)) => {
                address == Ipv4Addr::LOCALHOST || address == Ipv6Addr::LOCALHOST
            }
            (Self::Range(range), &Target::Address(address)) => {
                range.contains(&address) || range.contains(&behind_gateway(address))
            }
            (Self::Public, &Target::Address(address)) => Scope::of(address) == Scope::Public,
            _ => false,
        }
    }

    /// Whether the rule speaks of link-local addresses and of no others.
    pub(super) fn is_link_local(&self) -> bool {
        let is_inside = |address| Scope::of(address) == Scope::LinkLocal;
        matches!(self, Self::Range(range) if is_inside(range.network()) && is_inside(range.broadcast()))
    }
}

/// Addresses are compared as IPv4 wherever IPv6 only maps them.
fn unmapped(range: IpNet) -> IpNet {
    match (range.addr().to_canonical(), range) {
        (IpAddr::V4(start), IpNet::V6(mapped)) => {
            Ipv4Net::new(start, mapped.prefix_len().saturating_sub(96)).map_or(range, IpNet::V4)
        }
        _ => range,
    }
}

fn parse_ports(text: &str) -> Result<RangeInclusive<u16>, String> {
    let port = |text: &str| text.parse::<u16>().ok().filter(|&port| port != 0);
    let range = match text.split_once('-') {
        _ if text == "*" => Some(1..=u16::MAX),
        Some((first, last)) => port(first).zip(port(last)).map(|(first, last)| first..=last),
        None => port(text).map(|port| port..=port),
    };
    range.filter(|range| !range.is_empty()).ok_or_else(|| {
        "a port is a number from 1 to 65535, a range such as 8000-8100, or *".to_owned()
    })
}

fn url_advice(text: &str) -> String {
    let url = url::Url::parse(text).ok();
    match url.as_ref().and_then(|url| Some((url.host_str()?, url.port()))) {
        Some((host, Some(port))) => format!("give a host, not a URL: {host}:{port}"),
        Some((host, None)) => format!("give a host, not a URL: {host}"),
        None => "give a host, not a URL".to_owned(),
    }
}
