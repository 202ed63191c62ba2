//! Connects a command's own socket to a socket of ours, over loopback.
//!
//! The command keeps the very socket that it made, with its options and its place in any epoll
//! set. It only finds the relay at the other end.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, ioctl_fionbio};
use rustix::net::{
    Shutdown, SocketFlags, acceptfrom_with, bind, connect, getsockname, listen, shutdown, sockopt,
};
use tollgate_confine::sockets::deafen;

use super::dial::tcp_socket;
use super::lock;

const MAX_DOORS: usize = 64;
/// A loopback handshake is immediate, unless the command has rigged its socket against it.
const HANDSHAKE: Duration = Duration::from_secs(5);

/// Our listeners, one for each address, so that `getpeername` shows the address that was asked for.
#[derive(Default)]
pub(super) struct Doors(Mutex<HashMap<IpAddr, Arc<Mutex<Door>>>>);

struct Door {
    listener: OwnedFd,
    address: SocketAddr,
}

impl Door {
    fn open(ip: IpAddr) -> Result<Self, Errno> {
        let listener = tcp_socket((ip, 0).into())?;
        bind(&listener, &SocketAddr::from((ip, 0)))?;
        // An algorithm that paces its packets only slows loopback down.
        let _ = sockopt::set_tcp_congestion(&listener, "reno");
        listen(&listener, 64)?;
        Ok(Self { address: local_address(&listener)?, listener })
    }

    /// Starts to connect `client`, and returns what its `connect` should.
    fn knock(&self, client: BorrowedFd<'_>, wanted: SocketAddr) -> Result<Started, Errno> {
        match connect(client, &in_family_of(wanted, self.address)) {
            started @ (Ok(()) | Err(Errno::INPROGRESS)) => Ok(started),
            Err(error) => Err(error),
        }
    }
}

/// What a `connect` that has not failed returns: nothing, or `EINPROGRESS`.
pub(super) type Started = Result<(), Errno>;

impl Doors {
    /// Connects `client`, which asked for `wanted`, and returns our end.
    pub(super) fn admit(
        &self,
        client: BorrowedFd<'_>,
        wanted: SocketAddr,
    ) -> Result<(OwnedFd, Started), Errno> {
        let door = self.door(loopback_for(wanted))?;
        let door = lock(&door);
        let started = door.knock(client, wanted)?;
        let expected = local_address(client)?;
        loop {
            match acceptfrom_with(&door.listener, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK) {
                Ok((socket, Some(peer))) if canonical(peer.clone().try_into()?) == expected => {
                    return Ok((socket, started));
                }
                // Any local process can connect to a door, and is shown out.
                Ok(_) | Err(Errno::CONNABORTED) => {}
                Err(Errno::AGAIN) => wait(&door.listener, PollFlags::IN)?,
                Err(error) => return Err(error),
            }
        }
    }

    fn door(&self, ip: IpAddr) -> Result<Arc<Mutex<Door>>, Errno> {
        let mut doors = lock(&self.0);
        if let Some(door) = doors.get(&ip) {
            return Ok(Arc::clone(door));
        }
        if doors.len() >= MAX_DOORS {
            doors.clear();
        }
        let door = Arc::new(Mutex::new(Door::open(ip)?));
        doors.insert(ip, Arc::clone(&door));
        Ok(door)
    }
}

/// A client whose `connect` is in progress for as long as the real one is.
///
/// Holding its call would stall its event loop for each slow dial, and connecting it early would
/// report a dead host as reachable. So it is sent to a listener that drops every packet. To let it
/// in we connect to it from that same address, which TCP completes as a simultaneous open.
pub(super) struct Parked {
    client: OwnedFd,
    door: Door,
}

impl Parked {
    pub(super) fn new(
        client: OwnedFd,
        wanted: SocketAddr,
        is_blocking: bool,
    ) -> Result<Self, Errno> {
        let door = Door::open(loopback_for(wanted))?;
        deafen(door.listener.as_fd(), client.as_fd(), door.address.is_ipv4())?;
        sockopt::set_socket_reuseport(&door.listener, true)?;
        ioctl_fionbio(&client, true)?;
        let knocked = door.knock(client.as_fd(), wanted);
        ioctl_fionbio(&client, !is_blocking)?;
        knocked.map(|_in_progress| Self { client, door })
    }

    /// Completes the client's `connect`, and returns our end.
    pub(super) fn admit(&self) -> Result<OwnedFd, Errno> {
        let socket = tcp_socket(self.door.address)?;
        sockopt::set_socket_reuseport(&socket, true)?;
        bind(&socket, &self.door.address)?;
        match connect(&socket, &local_address(&self.client)?) {
            Ok(()) | Err(Errno::INPROGRESS) => wait(&socket, PollFlags::OUT)?,
            Err(error) => return Err(error),
        }
        sockopt::socket_error(&socket)?.map(|()| socket)
    }

    /// Fails the client's `connect` with `ECONNRESET`, the one error that can be given at once.
    pub(super) fn turn_away(&self) {
        let _ = shutdown(&self.client, Shutdown::Both);
    }
}

fn wait(socket: &OwnedFd, until: PollFlags) -> Result<(), Errno> {
    match poll(&mut [PollFd::new(socket, until)], Timespec::try_from(HANDSHAKE).ok().as_ref()) {
        Ok(0) => Err(Errno::TIMEDOUT),
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(error) => Err(error),
    }
}

fn loopback_for(wanted: SocketAddr) -> IpAddr {
    match wanted.ip().to_canonical() {
        ip if ip.is_loopback() => ip,
        IpAddr::V4(_) => std::net::Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(_) => std::net::Ipv6Addr::LOCALHOST.into(),
    }
}

/// The address that `socket` is bound to, as IPv4 if it only maps that.
pub(super) fn local_address(socket: impl AsFd) -> Result<SocketAddr, Errno> {
    Ok(canonical(getsockname(socket)?.try_into()?))
}

fn canonical(address: SocketAddr) -> SocketAddr {
    (address.ip().to_canonical(), address.port()).into()
}

/// `address` as a socket that was given `wanted` can take it.
pub(super) fn in_family_of(wanted: SocketAddr, address: SocketAddr) -> SocketAddr {
    match (wanted, address) {
        (SocketAddr::V6(_), SocketAddr::V4(v4)) => (v4.ip().to_ipv6_mapped(), v4.port()).into(),
        _ => address,
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpStream;

    use super::*;

    fn parked(wanted: &str) -> (TcpStream, Parked) {
        let wanted = wanted.parse().unwrap();
        let client = tcp_socket(wanted).unwrap();
        let parked = Parked::new(client.try_clone().unwrap(), wanted, false).unwrap();
        let mut polled = [PollFd::new(&client, PollFlags::OUT)];
        assert_eq!(poll(&mut polled, Some(&Timespec::default())), Ok(0));
        (client.into(), parked)
    }

    #[test]
    fn a_parked_client_connects_once_it_is_admitted() {
        let (mut client, parked) = parked("127.128.0.1:443");
        let mut ours = TcpStream::from(parked.admit().unwrap());
        drop(parked);
        ours.write_all(b"hello").unwrap();
        drop(ours);
        client.set_nonblocking(false).unwrap();
        let mut text = String::new();
        client.read_to_string(&mut text).unwrap();
        assert_eq!(text, "hello");
    }

    #[test]
    fn a_parked_client_that_is_turned_away_never_connects() {
        let (client, parked) = parked("127.128.0.1:443");
        parked.turn_away();
        assert_eq!(sockopt::socket_error(&client), Ok(Err(Errno::CONNRESET)));
    }
}
