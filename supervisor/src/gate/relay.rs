//! Copies between commands and the hosts that they reach by name.
//!
//! One thread serves every connection. Bytes move through a pipe with `splice`, and a connection
//! holds a pipe only while its receiver lags, so an idle one costs two sockets and no buffer.
//!
//! Spinning for a moment before each sleep was rejected. It saved about a quarter of the time added
//! to short requests with the processors to itself, and doubled that time on a busy machine.

use std::collections::HashMap;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::event::{Timespec, epoll};
use rustix::io::Errno;
use rustix::net::{SendFlags, Shutdown, send, shutdown, sockopt};
use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};

use super::inspect::{Inspector, Stop};
use super::ledger::Upload;
use super::lock;

const PIPE_BYTES: usize = 1 << 20;
const SPARE_PIPES: usize = 4;
const READ_BYTES: usize = 16 << 10;
/// How many steps one direction takes before the other connections get their turn.
const TURN: usize = 16;
/// How long a connection is silent before the kernel checks that its peer is still there.
const KEEPALIVE: Duration = Duration::from_secs(60);

/// Says whether a client may name a host, or go on after a [`Stop`], and records a refusal.
pub(super) type Guard = Box<dyn Fn(Result<&[u8], Stop>) -> bool + Send>;

/// Two connected, non-blocking sockets, and what may pass between them.
pub(super) struct Connection {
    client: OwnedFd,
    server: OwnedFd,
    up: Flow,
    down: Flow,
    inspector: Inspector,
    guard: Guard,
    upload: Upload,
}

impl Connection {
    pub(super) fn new(
        [client, server]: [OwnedFd; 2],
        inspector: Inspector,
        guard: Guard,
        upload: Upload,
    ) -> Self {
        let (up, down) = (Flow::default(), Flow { cleared: u64::MAX, ..Flow::default() });
        Self { client, server, up, down, inspector, guard, upload }
    }
}

/// The handle of the relay's thread, which lives as long as the process.
pub(super) struct Relay {
    epoll: OwnedFd,
    arrivals: Mutex<Vec<(u64, Connection)>>,
    next_key: AtomicU64,
}

impl Relay {
    pub(super) fn start() -> io::Result<Arc<Self>> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let relay = Arc::new(Self { epoll, arrivals: Mutex::default(), next_key: 0.into() });
        let shared = Arc::clone(&relay);
        std::thread::Builder::new().name("relay".into()).spawn(move || shared.run())?;
        Ok(relay)
    }

    pub(super) fn add(&self, connection: Connection) -> io::Result<()> {
        use epoll::EventFlags as On;
        // Should the supervisor end first, the server must not take half an upload for all of it.
        sockopt::set_socket_linger(&connection.server, Some(Duration::ZERO))?;
        let key = self.next_key.fetch_add(2, Ordering::Relaxed);
        // The lock keeps the thread from seeing an event before the connection that it is for.
        let mut arrivals = lock(&self.arrivals);
        for (socket, key) in [(&connection.client, key), (&connection.server, key + 1)] {
            epoll::add(&self.epoll, socket, epoll::EventData::new_u64(key), On::IN | On::ET)?;
        }
        arrivals.push((key, connection));
        Ok(())
    }

    fn run(&self) {
        let mut connections: HashMap<u64, Connection> = HashMap::new();
        let mut space = [MaybeUninit::uninit(); 256];
        let (mut pipes, mut ready) = (Vec::new(), Vec::new());
        loop {
            let timeout = (!ready.is_empty()).then(Timespec::default);
            let Ok((events, _)) = epoll::wait(&self.epoll, &mut space, timeout.as_ref()) else {
                continue;
            };
            connections.extend(lock(&self.arrivals).drain(..));
            for event in events {
                let (key, flags) = (event.data.u64(), event.flags);
                if let Some(connection) = connections.get_mut(&(key & !1)) {
                    connection.notice(key & 1 == 0, flags);
                    ready.push(key & !1);
                }
            }
            ready.sort_unstable();
            ready.dedup();
            ready.retain(|key| {
                let Some(connection) = connections.get_mut(key) else { return false };
                let status = connection.serve(&mut pipes);
                if status == Status::Closed || connection.await_room(&self.epoll, *key).is_err() {
                    connections.remove(key);
                }
                status == Status::Busy
            });
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Busy,
    Waiting,
    Closed,
}

impl Connection {
    fn notice(&mut self, is_client: bool, flags: epoll::EventFlags) {
        let (from, to) =
            if is_client { (&mut self.up, &mut self.down) } else { (&mut self.down, &mut self.up) };
        from.is_ready |= flags != epoll::EventFlags::OUT;
        to.is_ready |= to.has_backlog();
        // A peer that had finished sending has now gone altogether, and no read will say so.
        if from.end.is_some() && flags.contains(epoll::EventFlags::ERR) {
            to.end.get_or_insert(End::Unheard);
        }
    }

    /// Asks to hear of room in a socket from the first time that it is full. Most never are.
    fn await_room(&mut self, epoll: &OwnedFd, key: u64) -> io::Result<()> {
        use epoll::EventFlags as On;
        let sides = [(&mut self.down, &self.client, key), (&mut self.up, &self.server, key + 1)];
        for (flow, socket, key) in sides {
            if flow.has_backlog() && !std::mem::replace(&mut flow.awaits_room, true) {
                let data = epoll::EventData::new_u64(key);
                epoll::modify(epoll, socket, data, On::IN | On::OUT | On::ET)?;
            }
        }
        Ok(())
    }

    fn serve(&mut self, pipes: &mut Vec<Pipe>) -> Status {
        for _ in 0..TURN {
            if self.up.is_active() && !self.send_up(pipes) {
                return self.reset();
            }
            if self.down.is_active() {
                let moved = self.down.step(&self.server, &self.client, self.up.took_reset, pipes);
                self.upload.tally().received.fetch_add(moved, Ordering::Relaxed);
            }
            match (self.up.end, self.down.end) {
                (Some(End::Broken), _) | (_, Some(End::Broken)) => return self.reset(),
                (Some(_), Some(_)) => return Status::Closed,
                _ if !self.up.is_active() && !self.down.is_active() => return Status::Waiting,
                _ => {}
            }
        }
        Status::Busy
    }

    /// Returns false if the client is refused.
    fn send_up(&mut self, pipes: &mut Vec<Pipe>) -> bool {
        if self.up.cleared == 0 && !self.up.held.is_empty() {
            match self.inspector.next(&self.up.held) {
                Ok(stretch) if stretch.hosts.iter().all(|host| (self.guard)(Ok(host))) => {
                    self.up.cleared = stretch.length;
                }
                Ok(_) => return false,
                Err(Stop::Incomplete) => {}
                Err(stop) => return (self.guard)(Err(stop)),
            }
            if self.inspector.is_other_protocol() {
                self.upload.tally().is_other_protocol.store(true, Ordering::Relaxed);
            }
        }
        let moved = self.up.step(&self.client, &self.server, self.down.took_reset, pipes);
        self.upload.tally().sent.fetch_add(moved, Ordering::Relaxed);
        if self.up.end.is_some() {
            let _ = sockopt::set_socket_linger(&self.server, None);
            self.upload.finish();
            if self.down.end.is_none() {
                // A close looks like a half-close, until a probe finds nobody there.
                let _ = keep_alive(&self.client);
            }
        }
        true
    }

    /// Closes so that neither side takes a cut stream for a whole one.
    fn reset(&self) -> Status {
        for socket in [&self.client, &self.server] {
            let _ = sockopt::set_socket_linger(socket, Some(Duration::ZERO));
        }
        Status::Closed
    }
}

pub(super) fn keep_alive(socket: &OwnedFd) -> Result<(), Errno> {
    sockopt::set_tcp_keepidle(socket, KEEPALIVE)?;
    sockopt::set_socket_keepalive(socket, true)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    /// The sender finished, and the receiver has been told.
    Finished,
    /// The receiver has gone. What it sent before may still be on its way.
    Unheard,
    /// The sender was cut off.
    Broken,
}

/// One direction of a connection.
#[derive(Default)]
struct Flow {
    /// Bytes that were read for inspection, and not yet sent.
    held: Vec<u8>,
    /// How many of the next bytes, held or not, may pass.
    cleared: u64,
    /// A pipe that is not empty.
    pipe: Option<Pipe>,
    /// Whether a step might get further than the last one did.
    is_ready: bool,
    awaits_room: bool,
    /// Whether a write took the error that the opposite flow's last read would have reported.
    took_reset: bool,
    end: Option<End>,
}

impl Flow {
    fn is_active(&self) -> bool {
        self.is_ready && self.end.is_none()
    }

    fn has_backlog(&self) -> bool {
        self.pipe.is_some() || (self.cleared > 0 && !self.held.is_empty())
    }

    /// Makes one transfer, and returns how many bytes reached `to`.
    fn step(
        &mut self,
        from: &OwnedFd,
        to: &OwnedFd,
        was_reset: bool,
        pipes: &mut Vec<Pipe>,
    ) -> u64 {
        if !self.has_backlog() {
            match self.read(from, pipes) {
                Ok(0) if was_reset => self.end = Some(End::Broken),
                Ok(0) => {
                    let _ = shutdown(to, Shutdown::Write);
                    self.end = Some(End::Finished);
                }
                Ok(_) => {}
                Err(Errno::AGAIN) => self.is_ready = false,
                Err(_) => self.end = Some(End::Broken),
            }
        }
        match self.write(to, pipes) {
            Ok(moved) => return moved as u64,
            Err(Errno::AGAIN) => self.is_ready = false,
            Err(error) => (self.end, self.took_reset) = (Some(End::Unheard), error != Errno::PIPE),
        }
        0
    }

    fn read(&mut self, from: &OwnedFd, pipes: &mut Vec<Pipe>) -> Result<usize, Errno> {
        if self.cleared == 0 {
            let mut space = [MaybeUninit::uninit(); READ_BYTES];
            let (bytes, _) = rustix::io::read(from, &mut space)?;
            self.held.extend_from_slice(bytes);
            return Ok(bytes.len());
        }
        let mut pipe = pipes.pop().map_or_else(Pipe::new, Ok)?;
        let wanted = self.cleared.min(PIPE_BYTES as u64) as usize;
        let result = splice(from, None, &pipe.inlet, None, wanted, SpliceFlags::NONBLOCK);
        pipe.bytes = result.unwrap_or(0);
        self.cleared -= pipe.bytes as u64;
        self.keep(pipe, pipes);
        result
    }

    fn write(&mut self, to: &OwnedFd, pipes: &mut Vec<Pipe>) -> Result<usize, Errno> {
        if let Some(mut pipe) = self.pipe.take() {
            let result = splice(&pipe.outlet, None, to, None, pipe.bytes, SpliceFlags::NONBLOCK);
            pipe.bytes -= result.unwrap_or(0);
            self.keep(pipe, pipes);
            return result;
        }
        if !self.has_backlog() {
            return Ok(0);
        }
        let length = self.cleared.min(self.held.len() as u64) as usize;
        let sent = send(to, &self.held[..length], SendFlags::NOSIGNAL)?;
        self.held = self.held.split_off(sent);
        self.cleared -= sent as u64;
        Ok(sent)
    }

    fn keep(&mut self, pipe: Pipe, pipes: &mut Vec<Pipe>) {
        if pipe.bytes > 0 {
            self.pipe = Some(pipe);
        } else if pipes.len() < SPARE_PIPES {
            pipes.push(pipe);
        }
    }
}

struct Pipe {
    outlet: OwnedFd,
    inlet: OwnedFd,
    bytes: usize,
}

impl Pipe {
    fn new() -> Result<Self, Errno> {
        let (outlet, inlet) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        // Past the user's quota the pipe stays small, which is only slower.
        let _ = fcntl_setpipe_size(&inlet, PIPE_BYTES);
        Ok(Self { outlet, inlet, bytes: 0 })
    }
}
