//! The sockets that the keeper still has work to do on.
//!
//! Containers refuse `pidfd_getfd`, so the keeper can't fetch a socket from a command. It keeps a
//! duplicate of each from its creation until it connects or listens, and knows it again by its
//! inode. `close` is never trapped, so a sweep finds the sockets that the command has let go of.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use rustix::fs::{CWD, readlinkat};
use rustix::io::{Errno, Result};
use rustix::net::AddressFamily;

use super::datagram::Datagrams;
use super::watcher::Watcher;
use crate::inspect::lock;
use crate::keeper::Call;
use crate::{processes, sys};

/// How many sockets a command may have that neither are connected nor listen.
const MAX_HELD: usize = 4096;

pub(super) struct Held {
    /// The very socket that the command has.
    pub(super) socket: OwnedFd,
    pub(super) inode: u64,
    /// The family that the command asked for.
    pub(super) family: AddressFamily,
    /// What stands behind `socket`, if the command asked for datagrams.
    pub(super) datagrams: Option<Datagrams>,
    state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    /// The thread and descriptor at which it was last seen. `None` until the command has it.
    pub(super) place: Option<(u32, RawFd)>,
    /// The port that it keeps from others, or 0 for a Unix address.
    pub(super) bound: Option<u16>,
    /// Whether a `connect` has been started that may yet succeed.
    pub(super) is_connecting: bool,
}

impl Held {
    pub(super) fn new(
        socket: OwnedFd,
        family: AddressFamily,
        datagrams: Option<Datagrams>,
    ) -> Result<Self> {
        let inode = rustix::fs::fstat(&socket)?.st_ino;
        Ok(Self { socket, inode, family, datagrams, state: Mutex::default() })
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// The socket that has, or will have, an address.
    pub(super) fn real(&self) -> BorrowedFd<'_> {
        self.datagrams.as_ref().map_or(self.socket.as_fd(), |behind| behind.real.as_fd())
    }

    /// Whether it has left its last known place. It may have been closed, or only moved.
    pub(super) fn has_strayed(&self) -> bool {
        let place = self.state().place;
        place.is_some_and(|(pid, number)| inode_at(pid, number) != Ok(self.inode))
    }
}

#[derive(Default)]
pub(crate) struct Sockets {
    held: Mutex<BTreeMap<u64, Arc<Held>>>,
    has_had_datagrams: AtomicBool,
    /// Held while a stand-in's descriptor is chosen and filled.
    pub(super) numbering: Mutex<()>,
    pub(super) watcher: Watcher,
}

impl Sockets {
    pub(super) fn hold(&self, held: Held) -> Result<Arc<Held>> {
        if lock(&self.held).len() >= MAX_HELD {
            self.sweep(self.all());
        }
        let (mut all, held) = (lock(&self.held), Arc::new(held));
        if all.len() >= MAX_HELD {
            return Err(Errno::MFILE);
        }
        self.has_had_datagrams.fetch_or(held.datagrams.is_some(), Ordering::Relaxed);
        all.insert(held.inode, Arc::clone(&held));
        Ok(held)
    }

    pub(super) fn get(&self, inode: u64) -> Option<Arc<Held>> {
        lock(&self.held).get(&inode).cloned()
    }

    pub(super) fn all(&self) -> Vec<Arc<Held>> {
        lock(&self.held).values().cloned().collect()
    }

    /// Gives up our duplicate now. Another thread may be looking at `held`, and the command's next
    /// `close` must be the last for all that.
    pub(super) fn release(&self, held: &Held) {
        lock(&self.held).remove(&held.inode);
        // The kernel has a reference of its own while a socket is being handed over.
        let _handed_over = held.state();
        let _ = self.watcher.bell().and_then(|bell| sys::socket::let_go(held.real(), bell));
    }

    /// Releases those of `sockets` that no process of the command has any longer.
    pub(super) fn sweep(&self, mut sockets: Vec<Arc<Held>>) {
        sockets.retain(|held| held.has_strayed());
        // A socket that moves during one search, as by `fork` and `close`, is found by the next.
        for _ in 0..2 {
            if !sockets.is_empty() {
                let places = places();
                sockets.retain(|held| {
                    let place = places.get(&held.inode);
                    place.inspect(|&&place| held.state().place = Some(place)).is_none()
                });
            }
        }
        sockets.iter().for_each(|held| self.release(held));
    }

    /// Frees `port` if it is only our duplicate of a closed socket that has it.
    pub(super) fn vacate(&self, port: u16) {
        self.sweep(
            self.all().into_iter().filter(|held| held.state().bound == Some(port)).collect(),
        );
    }
}

/// Where each socket of the command's processes is, by inode.
fn places() -> HashMap<u64, (u32, RawFd)> {
    let mut children: HashMap<u32, Vec<u32>> = HashMap::new();
    processes::all()
        .for_each(|(pid, lineage)| children.entry(lineage.parent).or_default().push(pid));
    let mut pending = children.remove(&std::process::id()).unwrap_or_default();
    let mut places = HashMap::new();
    while let Some(pid) = pending.pop() {
        pending.extend(children.remove(&pid).unwrap_or_default());
        // Once the first thread has exited, only the others show the descriptors.
        let mut threads = numbers_in(format!("/proc/{pid}/task"));
        let descriptors = |thread: u32| {
            let numbers: HashSet<RawFd> = numbers_in(format!("/proc/{thread}/fd")).collect();
            (!numbers.is_empty()).then_some((thread, numbers))
        };
        if let Some((thread, numbers)) = threads.find_map(descriptors) {
            let place = |number| Some((inode_at(thread, number).ok()?, (thread, number)));
            places.extend(numbers.into_iter().filter_map(place));
        }
    }
    places
}

fn numbers_in<N: std::str::FromStr>(directory: String) -> impl Iterator<Item = N> {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// Reading the link, unlike `stat`, never waits for the file system of some other file.
fn inode_at(pid: u32, number: RawFd) -> Result<u64> {
    let link = readlinkat(CWD, format!("/proc/{pid}/fd/{number}"), Vec::new());
    let link = link.map_err(|errno| if errno == Errno::NOENT { Errno::BADF } else { errno })?;
    let inode =
        link.to_str().ok().and_then(|link| link.strip_prefix("socket:[")?.strip_suffix(']'));
    inode.and_then(|inode| inode.parse().ok()).ok_or(Errno::NOTSOCK)
}

/// Whether the thread `pid` has nothing at descriptor `number`.
pub(super) fn is_free(pid: u32, number: RawFd) -> bool {
    inode_at(pid, number) == Err(Errno::BADF)
}

impl Call<'_> {
    /// The inode of the socket in the first argument.
    pub(super) fn socket_inode(&self) -> Result<u64> {
        inode_at(self.pid, self.int(0))
    }

    /// The socket in the first argument, unless it is connected or listens.
    pub(super) fn held(&self) -> Result<Option<Arc<Held>>> {
        Ok(self.keeper.sockets.get(self.socket_inode()?))
    }

    /// The socket in the first argument, if it is one of our stand-ins for a datagram socket.
    pub(super) fn stand_in(&self) -> Option<Arc<Held>> {
        self.keeper.sockets.has_had_datagrams.load(Ordering::Relaxed).then_some(())?;
        self.held().ok()?.filter(|held| held.datagrams.is_some())
    }
}
