//! The stand-in for a datagram socket.
//!
//! The command gets one end of a packet pair, on which the kernel ignores every address. The keeper
//! has the other end and a real socket, and carries datagrams between the two. Each that leaves
//! over IP is sent by the supervisor, which decides on it.

use std::collections::{HashMap, VecDeque};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rustix::event::epoll::EventFlags;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, ioctl_fionread};
use rustix::net::{
    AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, connect_unspec, getpeername,
    getsockname, recv, send, socket_with, socketpair,
};

use super::address::{self, Address};
use super::held::Held;
use super::options::Override;
use super::{succeeded, unix};
use crate::inspect::lock;
use crate::keeper::{Call, Failure, Keeper, Outcome, Reply, Result};
use crate::messages::Query;
use crate::sockets::{self, Peer, Request};
use crate::sys;

/// Above the largest UDP datagram, and the largest Unix one under the kernel's default buffers.
pub(super) const MAX_BYTES: usize = 256 << 10;
const MAX_CONTROL: usize = 256;
/// How many peers a socket remembers, and how many datagrams may wait to be read.
const MAX_ENTRIES: usize = 4096;
/// For how long a program outside the session can be answered after it has sent something.
const REPLY_WINDOW: Duration = Duration::from_secs(60);

pub(super) struct Datagrams {
    pub(super) real: OwnedFd,
    /// The peer of the command's stand-in.
    far: OwnedFd,
    /// The thread that made the socket, to which a plain `write` is put down.
    pid: u32,
    /// Held while sending, to keep the order.
    sending: Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// What the command connected it to.
    peer: Option<Address>,
    /// For each real address that it has sent to, the address that the command used.
    aliases: HashMap<SocketAddr, SocketAddr>,
    /// When each sender on loopback was last heard from.
    heard: HashMap<SocketAddr, Instant>,
    /// One for each datagram in the stand-in's queue, after any for those that `read` has taken.
    envelopes: VecDeque<Envelope>,
    /// The sum of their lengths.
    enveloped: usize,
    /// A datagram for which that queue had no room. The rest wait in the real socket.
    stalled: Option<(Vec<u8>, Envelope)>,
    awaits_room: bool,
}

/// What a packet pair can't carry.
#[derive(Clone, Default)]
pub(super) struct Envelope {
    length: usize,
    pub(super) sender: Vec<u8>,
    pub(super) control: Vec<u8>,
}

impl Datagrams {
    /// The command's end, and ours.
    pub(super) fn new(
        family: AddressFamily,
        flags: SocketFlags,
        pid: u32,
    ) -> Result<(OwnedFd, Self)> {
        let flags = flags | SocketFlags::CLOEXEC;
        let real = socket_with(family, SocketType::DGRAM, flags | SocketFlags::NONBLOCK, None)?;
        let (near, far) = socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)?;
        Ok((near, Self { real, far, pid, sending: Mutex::default(), state: Mutex::default() }))
    }

    pub(super) fn watch(&self, keeper: &Keeper, held: &Held) -> rustix::io::Result<()> {
        let events = EventFlags::IN | EventFlags::ET;
        let watch = |file| keeper.sockets.watcher.watch(held, file, events);
        watch(&self.far).and_then(|()| watch(&self.real))
    }
}

impl State {
    /// Drops the envelopes of datagrams that were read without a trap.
    fn catch_up(&mut self, stand_in: &OwnedFd) {
        let queued = ioctl_fionread(stand_in).unwrap_or(0) as usize;
        while self.enveloped > queued || self.envelopes.len() > MAX_ENTRIES {
            self.pop();
        }
    }

    fn pop(&mut self) -> Option<Envelope> {
        self.envelopes.pop_front().inspect(|envelope| self.enveloped -= envelope.length)
    }

    /// The address to show for a datagram from `sender`, or `None` if it is to be dropped.
    fn admit(&mut self, sender: SocketAddr) -> Option<SocketAddr> {
        let is_local = sender.ip().to_canonical().is_loopback();
        let shown = self.aliases.get(&sender).copied().or(is_local.then_some(sender))?;
        if is_local {
            remember(&mut self.heard, sender, Instant::now());
        }
        self.peer.as_ref().is_none_or(|peer| *peer == Address::Ip(shown)).then_some(shown)
    }
}

fn remember<T>(table: &mut HashMap<SocketAddr, T>, key: SocketAddr, value: T) {
    if table.len() >= MAX_ENTRIES {
        table.clear();
    }
    table.insert(key, value);
}

impl Held {
    fn behind(&self) -> rustix::io::Result<&Datagrams> {
        self.datagrams.as_ref().ok_or(Errno::OPNOTSUPP)
    }

    /// `connect`, which for UDP sends nothing and so needs no decision. The C library does it to
    /// every address that a look-up returns.
    pub(super) fn aim(&self, call: &Call<'_>, address: Address) -> Outcome {
        let behind = self.behind()?;
        self.flush(call.keeper);
        let peer = match address {
            Address::Nothing if self.family == AddressFamily::UNIX => {
                connect_unspec(&behind.real).map(|()| None)?
            }
            Address::Nothing => None,
            Address::Ip(to) if to.ip().is_unspecified() => {
                Some(Address::Ip((loopback_like(to), to.port()).into()))
            }
            Address::Ip(_) => Some(address),
            _ => unix::connect(call, self, &address).map(|()| Some(address))?,
        };
        lock(&behind.state).peer = peer;
        Ok(Reply::DONE)
    }

    pub(super) fn peer(&self) -> rustix::io::Result<Address> {
        match lock(&self.behind()?.state).peer.clone().ok_or(Errno::NOTCONN)? {
            peer @ Address::Ip(_) => Ok(peer),
            _ => getpeername(self.real())?.ok_or(Errno::NOTCONN)?.try_into(),
        }
    }

    /// A connected socket has a port and an address. It gets them only now, as few programs look.
    pub(super) fn own_address(&self, call: &Call<'_>) -> Result<Address> {
        match (getsockname(self.real())?.try_into()?, self.peer()) {
            (Address::Ip(own), Ok(_)) if own.port() == 0 => {
                call.request(Request::Bind(own), &[self.real()])?;
                self.own_address(call)
            }
            (Address::Ip(own), Ok(Address::Ip(peer))) if own.ip().is_unspecified() => {
                Ok(Address::Ip((loopback_like(peer), own.port()).into()))
            }
            (own, _) => Ok(own),
        }
    }

    /// Sends a datagram for a trapped call, after any that were written before it.
    pub(super) fn send(
        &self,
        call: &Call<'_>,
        to: Option<Address>,
        payload: &[u8],
        overrides: &[Override],
    ) -> Result<()> {
        let behind = self.behind()?;
        self.flush(call.keeper);
        let _sending = lock(&behind.sending);
        let ask = |request| {
            Override::during(overrides, self.real(), || call.request(request, &[self.real()]))
        };
        match to.map(|to| self.fitting(to)).transpose()? {
            None | Some(Address::Nothing) => self.send_to_peer(payload, ask),
            Some(Address::Ip(to)) => match self.send_ip(to, payload, ask) {
                // Only a connected socket hears that nobody listens.
                Err(Failure::Errno(Errno::CONNREFUSED)) => Ok(()),
                sent => sent,
            },
            Some(address) => {
                let request = |to| Request::Send { to, payload: payload.to_vec(), is_reply: false };
                unix::request(call, self, &address, request)
            }
        }
    }

    fn send_to_peer(
        &self,
        payload: &[u8],
        ask: impl FnOnce(Request) -> Result<sockets::Reply>,
    ) -> Result<()> {
        let peer = lock(&self.behind()?.state).peer.clone();
        match peer {
            Some(Address::Ip(to)) => self.send_ip(to, payload, ask),
            _ if self.family != AddressFamily::UNIX => Err(Errno::DESTADDRREQ.into()),
            _ => Ok(send(self.real(), payload, SendFlags::NOSIGNAL).map(drop)?),
        }
    }

    fn send_ip(
        &self,
        to: SocketAddr,
        payload: &[u8],
        ask: impl FnOnce(Request) -> Result<sockets::Reply>,
    ) -> Result<()> {
        let behind = self.behind()?;
        let heard = lock(&behind.state).heard.get(&to).copied();
        let is_reply = heard.is_some_and(|time| time.elapsed() < REPLY_WINDOW);
        match ask(Request::Send { to: Peer::Ip(to), payload: payload.to_vec(), is_reply })? {
            sockets::Reply::Sent(real) if !to.ip().is_unspecified() => {
                remember(&mut lock(&behind.state).aliases, real, to);
            }
            sockets::Reply::Answered(response) => {
                let sender = Address::Ip(to).to_bytes();
                let envelope = Envelope { length: response.len(), sender, control: Vec::new() };
                // With no room for it, it is lost as it would be on a wire.
                self.enqueue(behind, &mut lock(&behind.state), &response, envelope);
            }
            _ => {}
        }
        Ok(())
    }

    /// Sends what the command has passed to `write`, or to any other call that is not trapped.
    pub(super) fn flush(&self, keeper: &Keeper) {
        let Some(behind) = &self.datagrams else { return };
        let _sending = lock(&behind.sending);
        let ask = |request| {
            let query = Query::Socket { request, pid: behind.pid };
            succeeded(keeper.supervisor.query(&query, &[self.real()])?.0)
        };
        let mut space = Vec::with_capacity(MAX_BYTES);
        while let Ok((payload, _)) =
            recv(&behind.far, space.spare_capacity_mut(), RecvFlags::DONTWAIT)
        {
            if payload.0.is_empty() && is_shut(&behind.far) {
                break;
            }
            // The writer has been told of success. A refusal is on the receipt.
            let _ = self.send_to_peer(payload.0, ask);
        }
    }

    /// Moves all that is waiting, in both directions.
    pub(super) fn carry(&self, keeper: &Keeper) {
        let Some(behind) = &self.datagrams else { return };
        self.flush(keeper);
        let mut state = lock(&behind.state);
        while let Some((payload, envelope)) =
            state.stalled.take().or_else(|| self.arrival(&mut state))
        {
            if let Some(envelope) = self.enqueue(behind, &mut state, &payload, envelope) {
                state.stalled = Some((payload, envelope));
                let events = EventFlags::IN | EventFlags::OUT | EventFlags::ET;
                if !std::mem::replace(&mut state.awaits_room, true) {
                    let _ = keeper.sockets.watcher.watch(self, &behind.far, events);
                }
                return;
            }
        }
    }

    /// The next datagram in the real socket that the command may have.
    fn arrival(&self, state: &mut State) -> Option<(Vec<u8>, Envelope)> {
        let (mut sender, mut control) = ([0; address::MAX_BYTES], [0; MAX_CONTROL]);
        // With no room for control messages, descriptors sent over a Unix socket are closed.
        let room = if self.family == AddressFamily::UNIX { 0 } else { MAX_CONTROL };
        loop {
            let peek = RecvFlags::DONTWAIT | RecvFlags::PEEK | RecvFlags::TRUNC;
            let mut payload = vec![0; recv(self.real(), &mut [0u8; 0], peek).ok()?.1];
            let buffers = [&mut sender[..], &mut payload, &mut control[..room]];
            let [named, length, controlled] = sys::socket::receive(self.real(), buffers).ok()?;
            let sender = match Address::parse(&sender[..named]) {
                Ok(Address::Ip(real)) => match state.admit(real) {
                    Some(shown) => Address::Ip(shown).to_bytes(),
                    None => continue,
                },
                _ => sender[..named].to_vec(),
            };
            return Some((
                payload,
                Envelope { length, sender, control: control[..controlled].into() },
            ));
        }
    }

    /// Gives the envelope back if the queue is full.
    fn enqueue(
        &self,
        behind: &Datagrams,
        state: &mut State,
        payload: &[u8],
        envelope: Envelope,
    ) -> Option<Envelope> {
        state.catch_up(&self.socket);
        match send(&behind.far, payload, SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
            Ok(_) => {
                state.enveloped += envelope.length;
                state.envelopes.push_back(envelope);
                None
            }
            Err(errno) => (errno == Errno::AGAIN).then_some(envelope),
        }
    }

    /// Takes the next datagram from the stand-in's queue, or only looks at it. Never waits.
    pub(super) fn take(&self, is_peek: bool) -> rustix::io::Result<(Vec<u8>, Envelope)> {
        let mut state = lock(&self.behind()?.state);
        state.catch_up(&self.socket);
        let mut space = Vec::with_capacity(MAX_BYTES);
        let flags =
            if is_peek { RecvFlags::DONTWAIT | RecvFlags::PEEK } else { RecvFlags::DONTWAIT };
        let ((payload, _), _) = recv(&self.socket, space.spare_capacity_mut(), flags)?;
        // Empty datagrams don't show in the queue's length, so their envelopes may be left over.
        while state.envelopes.front().is_some_and(|first| first.length != payload.len()) {
            state.pop();
        }
        let envelope = if is_peek { state.envelopes.front().cloned() } else { state.pop() };
        Ok((payload.to_vec(), envelope.unwrap_or_default()))
    }
}

fn is_shut(socket: &OwnedFd) -> bool {
    poll(&mut [PollFd::new(&socket.as_fd(), PollFlags::RDHUP)], Some(&Timespec::default())) != Ok(0)
}

fn loopback_like(address: SocketAddr) -> IpAddr {
    match address.ip() {
        IpAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
        ip if ip.to_canonical().is_ipv4() => Ipv4Addr::LOCALHOST.to_ipv6_mapped().into(),
        IpAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
    }
}
