//! Socket options, and what else a program may ask about a stand-in.

use std::os::fd::BorrowedFd;

use libc::{SOL_IP, SOL_IPV6, SOL_SOCKET, SOL_TCP};
use rustix::io::Errno;
use rustix::net::AddressFamily;
use tollgate_policy::{Effect, Op, Rule};

use super::held::Held;
use crate::keeper::{Call, Outcome, Reply, Result};
use crate::sys;

const MAX_VALUE: usize = 64;

/// Options that would send a packet elsewhere than where the supervisor connected its socket.
pub(crate) const REROUTING: [(i32, i32); 6] = [
    // A source route names the first hop.
    (SOL_IP, libc::IP_OPTIONS),
    (SOL_IPV6, libc::IPV6_RTHDR),
    (SOL_IPV6, libc::IPV6_2292PKTOPTIONS),
    // A device overrides the routing table, and a listener's device is ours to set.
    (SOL_SOCKET, libc::SO_BINDTODEVICE),
    (SOL_SOCKET, libc::SO_BINDTOIFINDEX),
    // It puts the handshake off until the first write.
    (SOL_TCP, libc::TCP_FASTOPEN_CONNECT),
];

/// The options that are passed on to the real socket behind a stand-in. Each is a plain number or
/// two, and none sends a packet, as joining a multicast group would.
#[rustfmt::skip]
const PASSED: [(i32, &[i32]); 3] = [
    (SOL_SOCKET, &[
        libc::SO_TYPE, libc::SO_DOMAIN, libc::SO_PROTOCOL, libc::SO_ACCEPTCONN, libc::SO_ERROR,
        libc::SO_REUSEADDR, libc::SO_REUSEPORT, libc::SO_BROADCAST, libc::SO_RCVBUF,
        libc::SO_SNDBUF, libc::SO_KEEPALIVE, libc::SO_LINGER, libc::SO_PRIORITY, libc::SO_TIMESTAMP,
        libc::SO_TIMESTAMPNS, libc::SO_PASSCRED,
    ]),
    (SOL_IP, &[
        libc::IP_TOS, libc::IP_TTL, libc::IP_RECVTOS, libc::IP_RECVTTL, libc::IP_PKTINFO,
        libc::IP_MTU_DISCOVER, libc::IP_MULTICAST_TTL, libc::IP_MULTICAST_LOOP,
        libc::IP_MULTICAST_ALL,
    ]),
    (SOL_IPV6, &[
        libc::IPV6_V6ONLY, libc::IPV6_TCLASS, libc::IPV6_UNICAST_HOPS, libc::IPV6_RECVTCLASS,
        libc::IPV6_RECVHOPLIMIT, libc::IPV6_RECVPKTINFO, libc::IPV6_MTU_DISCOVER,
        libc::IPV6_DONTFRAG, libc::IPV6_MULTICAST_HOPS, libc::IPV6_MULTICAST_LOOP,
        libc::IPV6_MULTICAST_ALL,
    ]),
];

/// The requests for an interface's addresses, which only an IP socket answers.
pub(crate) const INTERFACE_ADDRESSES: [u32; 4] = [
    libc::SIOCGIFADDR as u32,
    libc::SIOCGIFDSTADDR as u32,
    libc::SIOCGIFBRDADDR as u32,
    libc::SIOCGIFNETMASK as u32,
];

fn is_passed(level: i32, name: i32) -> bool {
    PASSED.iter().any(|(known, names)| *known == level && names.contains(&name))
}

/// The stand-in itself is what a caller waits on.
fn is_timeout(level: i32, name: i32) -> bool {
    level == SOL_SOCKET && matches!(name, libc::SO_RCVTIMEO | libc::SO_SNDTIMEO)
}

pub(crate) fn set(call: &Call<'_>) -> Outcome {
    let (level, name, length) = (call.int(1), call.int(2), call.uint(4) as usize);
    // An empty value takes a route or a device away, which takes a capability where it matters.
    if REROUTING.contains(&(level, name)) && length != 0 {
        let target = format!("setsockopt {level}:{name}");
        let effect = Effect::denied(Op::Syscall, target, Rule::fixed("default:syscall"));
        call.record(Effect { probe: level == SOL_TCP, ..effect })?;
        return Err(if level == SOL_TCP { Errno::OPNOTSUPP } else { Errno::PERM }.into());
    }
    let Some(held) = call.stand_in().filter(|_| !is_timeout(level, name)) else {
        return Ok(Reply::Continue);
    };
    match (level, name) {
        // Resolvers insist on these. A send that would draw an error fails at once instead.
        (SOL_IP, libc::IP_RECVERR) | (SOL_IPV6, libc::IPV6_RECVERR) => {}
        _ if is_passed(level, name) => {
            let value = &mut [0; MAX_VALUE][..length.min(MAX_VALUE)];
            call.read(call.arg(3), value)?;
            sys::socket::set_option(held.real(), level, name, value)?;
        }
        _ => return Err(Errno::NOPROTOOPT.into()),
    }
    Ok(Reply::DONE)
}

pub(crate) fn get(call: &Call<'_>) -> Outcome {
    let (level, name) = (call.int(1), call.int(2));
    let Some(held) = call.stand_in().filter(|_| is_passed(level, name)) else {
        return Ok(Reply::Continue);
    };
    let value = &mut [0; MAX_VALUE][..call.length(call.arg(4))?.min(MAX_VALUE)];
    let length = sys::socket::option(held.real(), level, name, value)?;
    call.write_sized(call.arg(3), call.arg(4), &value[..length])?;
    Ok(Reply::DONE)
}

pub(crate) fn own_address(call: &Call<'_>) -> Outcome {
    let Some(held) = call.stand_in() else { return Ok(Reply::Continue) };
    call.write_sized(call.arg(1), call.arg(2), &held.own_address(call)?.to_bytes())?;
    Ok(Reply::DONE)
}

pub(crate) fn peer_address(call: &Call<'_>) -> Outcome {
    let Some(held) = call.stand_in() else { return Ok(Reply::Continue) };
    call.write_sized(call.arg(1), call.arg(2), &held.peer()?.to_bytes())?;
    Ok(Reply::DONE)
}

/// Performs one of [`INTERFACE_ADDRESSES`].
pub(crate) fn interface_address(call: &Call<'_>) -> Outcome {
    let Some(held) = call.stand_in() else { return Ok(Reply::Continue) };
    let mut interface = [0; _];
    call.read(call.arg(2), &mut interface)?;
    sys::socket::ask_interface(held.real(), call.uint(1), &mut interface)?;
    call.write(call.arg(2), &interface)?;
    Ok(Reply::DONE)
}

/// An option that a control message sets for one datagram.
pub(super) struct Override {
    level: i32,
    name: i32,
    value: Vec<u8>,
}

impl Override {
    /// Reads a control message from its level on. Most could choose a route, so none is passed on
    /// as it is.
    pub(super) fn from_control(held: &Held, message: &[u8]) -> Result<Option<Self>> {
        let (&[level, kind], value) = (message[..8].as_chunks().0, &message[8..]) else {
            return Err(Errno::INVAL.into());
        };
        let level = i32::from_ne_bytes(level);
        let name = match (level, i32::from_ne_bytes(kind)) {
            _ if held.family == AddressFamily::UNIX => return Err(Errno::OPNOTSUPP.into()),
            (SOL_IP, name @ (libc::IP_TOS | libc::IP_TTL))
            | (SOL_IPV6, name @ libc::IPV6_TCLASS) => name,
            (SOL_IPV6, libc::IPV6_HOPLIMIT) => libc::IPV6_UNICAST_HOPS,
            // A server names the address that it was asked at, which is the one that it would get.
            (SOL_IP, libc::IP_PKTINFO) | (SOL_IPV6, libc::IPV6_PKTINFO) => return Ok(None),
            _ => return Err(Errno::INVAL.into()),
        };
        Ok(Some(Self { level, name, value: value.to_vec() }))
    }

    /// Runs `send` with `overrides` set on `socket`.
    pub(super) fn during<T>(
        overrides: &[Self],
        socket: BorrowedFd<'_>,
        send: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let [Self { level, name, value }, rest @ ..] = overrides else { return send() };
        let mut before = [0; size_of::<i32>()];
        sys::socket::option(socket, *level, *name, &mut before)?;
        sys::socket::set_option(socket, *level, *name, value)?;
        let sent = Self::during(rest, socket, send);
        sys::socket::set_option(socket, *level, *name, &before)?;
        sent
    }
}
