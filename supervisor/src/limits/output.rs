//! Counts a command's output, and cuts it off at the limit.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use rustix::fs::fstat;
use rustix::io::Errno;
use rustix::termios::isatty;
use tollgate_policy::limits::{Limits, Resource};

use crate::console::relay;

/// How long the last output is waited for, should its reader have stalled.
const LAST_OUTPUT: Duration = Duration::from_secs(2);

struct Count {
    limit: u64,
    bytes: AtomicU64,
}

/// Knows whether a command has written too much.
pub(crate) struct Meter {
    count: Arc<Count>,
    /// Disconnects when the last tap is dropped.
    taps: Receiver<()>,
}

/// What each of the command's streams passes through.
#[derive(Clone)]
pub(crate) struct Tap {
    count: Arc<Count>,
    _open: Sender<()>,
}

impl Meter {
    /// A meter and its first tap, if output is limited.
    pub(crate) fn new(limits: &Limits) -> Option<(Self, Tap)> {
        let limit = limits.get(Resource::Output)?;
        let (count, (open, taps)) = (Arc::new(Count { limit, bytes: 0.into() }), mpsc::channel());
        Some((Self { count: Arc::clone(&count), taps }, Tap { count, _open: open }))
    }

    pub(crate) fn is_over(&self) -> bool {
        self.count.bytes.load(Ordering::Relaxed) > self.count.limit
    }

    /// Whether a command that has ended wrote too much.
    pub(crate) fn ended_over(&self) -> bool {
        let _ = self.taps.recv_timeout(LAST_OUTPUT);
        self.is_over()
    }
}

impl Tap {
    /// Counts `bytes`, and returns as many of them as the limit has room for.
    pub(crate) fn pass<'b>(&self, bytes: &'b [u8]) -> &'b [u8] {
        let before = self.count.bytes.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        &bytes[..self.count.limit.saturating_sub(before).min(bytes.len() as u64) as usize]
    }

    /// Leads standard output and error through this tap. A terminal is tapped at its master.
    pub(crate) fn insert(&self, [input, out, err]: [OwnedFd; 3]) -> io::Result<[OwnedFd; 3]> {
        let identity = |file| fstat(file).map(|stat| (stat.st_dev, stat.st_ino));
        let is_shared = identity(&out)? == identity(&err)?;
        let out = self.before(out)?;
        let err = if is_shared { out.try_clone() } else { self.before(err) }?;
        Ok([input, out, err])
    }

    fn before(&self, sink: OwnedFd) -> io::Result<OwnedFd> {
        if isatty(&sink) {
            return Ok(sink);
        }
        let ((source, inlet), tap) = (io::pipe()?, self.clone());
        thread::Builder::new().spawn(move || {
            relay::each(source.as_fd(), |bytes| {
                let passed = tap.pass(bytes);
                relay::write_all(sink.as_fd(), passed)?;
                if passed.len() < bytes.len() { Err(Errno::PIPE) } else { Ok(()) }
            });
        })?;
        Ok(inlet.into())
    }
}
