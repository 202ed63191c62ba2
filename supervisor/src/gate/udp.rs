//! Sends a UDP datagram for a command.

use std::net::SocketAddr;
use std::os::fd::BorrowedFd;

use rustix::io::Errno;
use rustix::net::{SendFlags, getsockname, sendto};
use tollgate_confine::sockets::Reply;
use tollgate_policy::Op;
use tollgate_policy::net::{self, NetRules};

use super::Caller;
use super::handover::{in_family_of, local_address};
use super::ledger::Line;
use super::listeners::Transport;
use super::route::Way;

impl Caller {
    pub(super) fn send(
        &self,
        socket: BorrowedFd<'_>,
        wanted: SocketAddr,
        payload: &[u8],
        is_reply: bool,
    ) -> Result<Reply, Errno> {
        // Clients use a new port each time, so the line names none.
        let own = |address: SocketAddr| {
            let line =
                Line::new(Op::Connect, address.ip().to_canonical().to_string(), &NetRules::own());
            (address, line.noting(Some(net::UDP)))
        };
        let (address, line) = if is_reply && wanted.ip().to_canonical().is_loopback() {
            own(wanted)
        } else {
            match self.way(Transport::Udp, wanted)? {
                Way::Dns => {
                    return Ok(self.gate.answer(payload).map_or(Reply::Done, Reply::Answered));
                }
                Way::Own(address, _) => own(address),
                Way::Direct(address, line) => (address, line),
                Way::Relayed(route) => {
                    let is_usable = |(to, _): &(SocketAddr, Line)| to.is_ipv4() || wanted.is_ipv6();
                    route.candidates.into_iter().find(is_usable).ok_or(Errno::NETUNREACH)?
                }
            }
        };
        if local_address(socket)?.port() == 0 {
            self.bind_udp(socket, getsockname(socket)?.try_into()?)?;
        }
        self.ledger.allow(line, self.pid)?;
        let address = in_family_of(wanted, address);
        sendto(socket, payload, SendFlags::DONTWAIT, &address)?;
        Ok(Reply::Sent(address))
    }
}
