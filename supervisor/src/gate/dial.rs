//! Opens the real connection: looks a name up, and races its addresses (RFC 8305).

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, connect, socket_with, sockopt};
use tollgate_policy::net::{Name, reached};

use super::lock;

/// How long a look-up's result is used for.
const REMEMBERED: Duration = Duration::from_secs(30);
/// How long one address has before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);
pub(super) const TIMEOUT: Duration = Duration::from_secs(60);

type Lookup = Arc<OnceLock<Result<Vec<IpAddr>, String>>>;

/// The system's resolver. Connections that start together share one look-up.
#[derive(Default)]
pub(super) struct Resolver(Mutex<HashMap<Name, (Instant, Lookup)>>);

impl Resolver {
    /// Sends `name` off the machine, so it must have been allowed.
    pub(super) fn addresses(&self, name: &Name) -> Result<Vec<IpAddr>, String> {
        let lookup = {
            let mut known = lock(&self.0);
            let fresh = || (Instant::now(), Lookup::default());
            let entry = known.entry(name.clone()).or_insert_with(fresh);
            if entry.0.elapsed() > REMEMBERED {
                *entry = fresh();
            }
            Arc::clone(&entry.1)
        };
        let look_up = || match (name.as_str(), 0).to_socket_addrs() {
            Ok(found) => Ok(found.map(|address| reached(address.ip())).collect()),
            Err(error) => Err(error.to_string()),
        };
        lookup.get_or_init(look_up).clone()
    }

    /// A failure is not worth remembering where a retry is the client's only hope.
    pub(super) fn forget(&self, name: &Name) {
        lock(&self.0).remove(name);
    }
}

/// Connects to the first of `candidates` that answers. `prepare` runs before each is tried, and
/// its result for the winner is returned with the socket, which is non-blocking.
pub(super) fn race<C, T>(
    candidates: Vec<(SocketAddr, C)>,
    prepare: impl Fn(SocketAddr, C) -> Result<T, Errno>,
) -> Result<(OwnedFd, T), Errno> {
    let deadline = Instant::now() + TIMEOUT;
    let mut waiting = alternate_families(candidates).into_iter();
    let (mut running, mut failure) = (Vec::new(), Errno::HOSTUNREACH);
    loop {
        if let Some((address, candidate)) = waiting.next() {
            let prepared = prepare(address, candidate)?;
            match start(address) {
                Ok(socket) => running.push((socket, prepared)),
                Err(error) => {
                    failure = error;
                    continue;
                }
            }
        }
        if running.is_empty() {
            return Err(failure);
        }
        let left = deadline.checked_duration_since(Instant::now()).ok_or(Errno::TIMEDOUT)?;
        let patience = if waiting.len() > 0 { left.min(HEAD_START) } else { left };
        let mut polled: Vec<_> =
            running.iter().map(|(socket, _)| PollFd::new(socket, PollFlags::OUT)).collect();
        match poll(&mut polled, Timespec::try_from(patience).ok().as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error),
        }
        if let Some(index) = polled.iter().position(|socket| !socket.revents().is_empty()) {
            let is_broken = polled[index].revents().contains(PollFlags::ERR);
            let (socket, prepared) = running.swap_remove(index);
            match if is_broken { sockopt::socket_error(&socket)? } else { Ok(()) } {
                Ok(()) => return Ok((socket, prepared)),
                Err(error) => failure = error,
            }
        }
    }
}

fn start(address: SocketAddr) -> Result<OwnedFd, Errno> {
    let socket = tcp_socket(address)?;
    match connect(&socket, &address) {
        Ok(()) | Err(Errno::INPROGRESS) => Ok(socket),
        Err(error) => Err(error),
    }
}

/// A non-blocking socket that adds no delay of its own to what the client has already batched.
pub(super) fn tcp_socket(like: SocketAddr) -> Result<OwnedFd, Errno> {
    let family = if like.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = socket_with(family, SocketType::STREAM, flags, None)?;
    sockopt::set_tcp_nodelay(&socket, true)?;
    Ok(socket)
}

/// Keeps the resolver's order within a family, so that a broken family costs one head start.
fn alternate_families<C>(candidates: Vec<(SocketAddr, C)>) -> Vec<(SocketAddr, C)> {
    let mut seen = [0, 0];
    let rank = |candidate: (SocketAddr, C)| {
        let count = &mut seen[usize::from(candidate.0.is_ipv4())];
        *count += 1;
        (*count, candidate)
    };
    let mut ranked: Vec<_> = candidates.into_iter().map(rank).collect();
    ranked.sort_by_key(|&(rank, _)| rank);
    ranked.into_iter().map(|(_, candidate)| candidate).collect()
}

pub(super) fn errno(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn families_take_turns() {
        let addresses = ["[::1]:1", "[::1]:2", "[::1]:3", "127.0.0.1:4", "127.0.0.1:5"];
        let candidates = addresses.map(|address| (address.parse().unwrap(), ())).to_vec();
        let ports: Vec<_> = alternate_families(candidates).iter().map(|c| c.0.port()).collect();
        assert_eq!(ports, [1, 4, 2, 5, 3]);
    }
}
