//! Socket addresses, as they lie in a caller's memory.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use rustix::io::{Errno, Result};
use rustix::net::{SocketAddrAny, SocketAddrUnix};

use crate::keeper::Call;

/// The size of a `sockaddr_storage`.
pub(super) const MAX_BYTES: usize = 128;
const MAX_PATH: usize = 108;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Address {
    /// `AF_UNSPEC`, which disconnects.
    Nothing,
    /// Without flow label and scope, which could choose a route that the policy never saw.
    Ip(SocketAddr),
    Path(Vec<u8>),
    Abstract(Vec<u8>),
    /// A Unix address without a name.
    Unnamed,
    Netlink {
        port: u32,
        groups: u32,
    },
}

impl Address {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self> {
        let (family, rest) = bytes.split_first_chunk().ok_or(Errno::INVAL)?;
        let port = || field(rest, 0).map(u16::from_be_bytes);
        Ok(match i32::from(u16::from_ne_bytes(*family)) {
            libc::AF_UNSPEC => Self::Nothing,
            libc::AF_INET if bytes.len() < size_of::<libc::sockaddr_in>() => {
                return Err(Errno::INVAL);
            }
            libc::AF_INET => Self::Ip((Ipv4Addr::from_octets(field(rest, 2)?), port()?).into()),
            libc::AF_INET6 => Self::Ip((Ipv6Addr::from_octets(field(rest, 6)?), port()?).into()),
            libc::AF_UNIX => match rest {
                _ if rest.len() > MAX_PATH => return Err(Errno::INVAL),
                [] => Self::Unnamed,
                [0, name @ ..] => Self::Abstract(name.to_vec()),
                path => Self::Path(path.iter().copied().take_while(|&byte| byte != 0).collect()),
            },
            libc::AF_NETLINK => Self::Netlink {
                port: u32::from_ne_bytes(field(rest, 2)?),
                groups: u32::from_ne_bytes(field(rest, 6)?),
            },
            _ => return Err(Errno::AFNOSUPPORT),
        })
    }

    /// As the kernel would report it. An address that it never reports is empty.
    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let with = |family: i32, parts: &[&[u8]]| {
            [&(family as u16).to_ne_bytes()[..], &parts.concat()].concat()
        };
        match self {
            Self::Ip(SocketAddr::V4(v4)) => {
                with(libc::AF_INET, &[&v4.port().to_be_bytes(), &v4.ip().octets(), &[0; 8]])
            }
            Self::Ip(SocketAddr::V6(v6)) => with(
                libc::AF_INET6,
                &[&v6.port().to_be_bytes(), &[0; 4], &v6.ip().octets(), &[0; 4]],
            ),
            Self::Path(path) => with(libc::AF_UNIX, &[path, &[0]]),
            Self::Abstract(name) => with(libc::AF_UNIX, &[&[0], name]),
            Self::Unnamed => with(libc::AF_UNIX, &[]),
            Self::Nothing | Self::Netlink { .. } => Vec::new(),
        }
    }
}

impl TryFrom<SocketAddrAny> for Address {
    type Error = Errno;

    fn try_from(address: SocketAddrAny) -> Result<Self> {
        let Ok(unix) = SocketAddrUnix::try_from(address.clone()) else {
            return address.try_into().map(Self::Ip);
        };
        let path = || unix.path_bytes().map(|path| Self::Path(path.to_vec()));
        let name = unix.abstract_name().map(|name| Self::Abstract(name.to_vec()));
        Ok(name.or_else(path).unwrap_or(Self::Unnamed))
    }
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Result<[u8; N]> {
    bytes.get(offset..).and_then(<[u8]>::first_chunk).copied().ok_or(Errno::INVAL)
}

impl Call<'_> {
    pub(super) fn address(&self, pointer: u64, length: u32) -> Result<Address> {
        let mut buffer = [0; MAX_BYTES];
        let bytes = buffer.get_mut(..length as usize).ok_or(Errno::INVAL)?;
        self.read(pointer, bytes)?;
        Address::parse(bytes)
    }

    /// The `socklen_t` at `pointer`.
    pub(super) fn length(&self, pointer: u64) -> Result<usize> {
        let mut length = [0; 4];
        self.read(pointer, &mut length)?;
        i32::from_ne_bytes(length).try_into().map_err(|_| Errno::INVAL)
    }

    /// Writes as much of `value` as the `socklen_t` at `length` has room for, and sets that to the
    /// whole length.
    pub(super) fn write_sized(&self, pointer: u64, length: u64, value: &[u8]) -> Result<()> {
        self.write(pointer, &value[..self.length(length)?.min(value.len())])?;
        self.write(length, &(value.len() as u32).to_ne_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_survives_the_round_trip_and_a_short_one_is_refused() {
        let ips = ["127.0.0.1:258", "[::1]:258"].map(|text| Address::Ip(text.parse().unwrap()));
        let unix =
            [Address::Path(b"a".into()), Address::Abstract(b"a\0b".into()), Address::Unnamed];
        for address in ips.iter().chain(&unix) {
            assert_eq!(Address::parse(&address.to_bytes()).as_ref(), Ok(address));
        }
        for address in ips {
            assert_eq!(Address::parse(&address.to_bytes()[..15]), Err(Errno::INVAL));
        }
    }
}
