//! What a keeper asks the supervisor to do with a command's socket.

use std::net::SocketAddr;
use std::os::fd::BorrowedFd;

use serde::{Deserialize, Serialize};

use crate::sys::socket::set_option;

/// A request about the socket that comes with it as the first descriptor.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Bind it to an IP address. A UDP socket can be reached from then on.
    Bind(SocketAddr),
    /// Make a TCP socket listen, with this backlog.
    Listen(i32),
    /// The keeper has bound this Unix socket. Let the session's commands reach it.
    Adopt(Peer),
    /// Succeed if the socket with this inode number was made to listen. No descriptor comes.
    IsListener(u64),
    /// Connect it.
    Connect(Peer),
    /// Send a datagram from it.
    Send {
        /// Where to.
        to: Peer,
        /// The datagram.
        payload: Vec<u8>,
        /// Whether that peer has sent to this socket, over loopback.
        is_reply: bool,
    },
}

/// The address of a socket.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Peer {
    /// As the command gave it, so possibly a synthetic one.
    Ip(SocketAddr),
    /// The socket file that the second descriptor holds.
    File,
    /// A name in the abstract namespace.
    Abstract(Vec<u8>),
}

/// What became of a [`Request`].
#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    /// It was done.
    Done,
    /// The datagram went to this real address.
    Sent(SocketAddr),
    /// The datagram was a DNS query, and this is the response.
    Answered(Vec<u8>),
    /// The call ends with this error number.
    Failed(i32),
}

/// Makes a TCP `listener` silently drop what `client` sends, by demanding a higher hop count than
/// that has. A packet filter would do too, but newer kernels allow one only with a capability.
pub fn deafen(
    listener: BorrowedFd<'_>,
    client: BorrowedFd<'_>,
    is_ipv4: bool,
) -> rustix::io::Result<()> {
    let (level, minimum, own) = match is_ipv4 {
        true => (libc::SOL_IP, libc::IP_MINTTL, libc::IP_TTL),
        false => (libc::SOL_IPV6, libc::IPV6_MINHOPCOUNT, libc::IPV6_UNICAST_HOPS),
    };
    set_option(listener, level, minimum, &255i32.to_ne_bytes())?;
    set_option(client, level, own, &64i32.to_ne_bytes())
}
