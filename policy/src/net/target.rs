//! Hosts in the one form in which they are compared.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{Ipv4Net, Ipv6Net};

/// A host name: ASCII, in lower case, without a trailing dot, and no address in disguise.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(String);

impl Name {
    /// Normalises `text`, or returns `None` if it is no host name.
    pub fn new(text: &str) -> Option<Self> {
        // The URL parser would decode percent escapes, which no resolver does.
        let host = url::Host::parse(text).ok().filter(|_| !text.contains('%'))?;
        let url::Host::Domain(name) = host else { return None };
        let name = name.strip_suffix('.').unwrap_or(&name);
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        let is_label = |label: &str| (1..=63).contains(&label.len()) && label.bytes().all(is_plain);
        (name.len() <= 253 && name.split('.').all(is_label)).then(|| Self(name.to_owned()))
    }

    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// What is left of this name without `domain`, if it lies below that.
    pub fn below(&self, domain: &Self) -> Option<&str> {
        self.0.strip_suffix(&domain.0)?.strip_suffix('.')
    }

    /// Whether RFC 6761 reserves this name for the loopback interface.
    pub fn is_localhost(&self) -> bool {
        self.0.rsplit('.').next() == Some("localhost")
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&self.0)
    }
}

/// A host, as a command named it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Target {
    /// By name.
    Name(Name),
    /// By address.
    Address(IpAddr),
}

impl Target {
    /// Parses a name or an address. An IPv6 address may stand in brackets.
    pub fn new(text: &str) -> Option<Self> {
        let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
        let address = bare.parse().ok().map(|address| Self::Address(reached(address)));
        address.or_else(|| Name::new(text).map(Self::Name))
    }

    /// Parses `HOST` or `HOST:PORT`.
    pub fn with_port(text: &str) -> Option<(Self, Option<u16>)> {
        let (host, port) = split_port(text);
        Some((Self::new(host)?, port.map(str::parse).transpose().ok()?))
    }

    /// `host:port`, as receipts and rules write it.
    pub fn at(&self, port: u16) -> String {
        match self {
            Self::Address(IpAddr::V6(address)) => format!("[{address}]:{port}"),
            _ => format!("{self}:{port}"),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(out),
            Self::Address(address) => address.fmt(out),
        }
    }
}

/// Splits off what follows the last colon, unless that colon is part of an IPv6 address.
pub(super) fn split_port(text: &str) -> (&str, Option<&str>) {
    match text.rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => (host, Some(port)),
        _ => (text, None),
    }
}

/// The address that the kernel delivers to when it is given `address`.
pub fn reached(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        other => other,
    }
}

/// The address at the far side of a NAT64 or 6to4 gateway, else the one that is [`reached`].
pub(super) fn behind_gateway(address: IpAddr) -> IpAddr {
    let IpAddr::V6(address) = reached(address) else { return reached(address) };
    match address.segments() {
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into()
        }
        _ => address.into(),
    }
}

/// How far an address reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Routed on the internet.
    Public,
    /// This machine, a private network, or anything else that is not routed on the internet.
    Private,
    /// Link-local, or the credential service of a cloud that keeps it elsewhere.
    LinkLocal,
}

const fn v4(octets: [u8; 4], prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::from_octets(octets), prefix)
}

const fn v6(first: u16, second: u16, prefix: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(first, second, 0, 0, 0, 0, 0, 0), prefix)
}

const LINK_LOCAL_V4: &[Ipv4Net] = &[v4([169, 254, 0, 0], 16), v4([100, 100, 100, 200], 32)];
const LINK_LOCAL_V6: &[Ipv6Net] = &[v6(0xfe80, 0, 10), v6(0xfd00, 0xec2, 32)];

const PRIVATE_V4: &[Ipv4Net] = &[
    v4([0, 0, 0, 0], 8),       // This network.
    v4([10, 0, 0, 0], 8),      // Private.
    v4([100, 64, 0, 0], 10),   // Carrier-grade NAT, and overlay networks.
    v4([127, 0, 0, 0], 8),     // Loopback.
    v4([172, 16, 0, 0], 12),   // Private.
    v4([192, 0, 0, 0], 24),    // Protocol assignments.
    v4([192, 0, 2, 0], 24),    // Documentation.
    v4([192, 168, 0, 0], 16),  // Private.
    v4([198, 18, 0, 0], 15),   // Benchmarking.
    v4([198, 51, 100, 0], 24), // Documentation.
    v4([203, 0, 113, 0], 24),  // Documentation.
    v4([224, 0, 0, 0], 3),     // Multicast, reserved and broadcast.
];

const GLOBAL_V6: Ipv6Net = v6(0x2000, 0, 3);
/// The parts of [`GLOBAL_V6`] that are kept for protocols and documentation.
const PRIVATE_V6: &[Ipv6Net] = &[v6(0x2001, 0, 23), v6(0x2001, 0xdb8, 32), v6(0x3fff, 0, 20)];

impl Scope {
    /// The scope of `address`.
    pub fn of(address: IpAddr) -> Self {
        let (is_link_local, is_private) = match behind_gateway(address) {
            IpAddr::V4(address) => {
                let is_in = |nets: &[Ipv4Net]| nets.iter().any(|net| net.contains(&address));
                (is_in(LINK_LOCAL_V4), is_in(PRIVATE_V4))
            }
            IpAddr::V6(address) => {
                let is_in = |nets: &[Ipv6Net]| nets.iter().any(|net| net.contains(&address));
                (is_in(LINK_LOCAL_V6), is_in(PRIVATE_V6) || !is_in(&[GLOBAL_V6]))
            }
        };
        match (is_link_local, is_private) {
            (true, _) => Self::LinkLocal,
            (false, true) => Self::Private,
            (false, false) => Self::Public,
        }
    }
}
