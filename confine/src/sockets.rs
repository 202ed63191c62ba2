//! What a keeper asks the supervisor to do with a command's socket.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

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
