//! The thread that does for held sockets what no trapped call prompts: it carries datagrams, lets
//! go of a socket as soon as it has connected, and sweeps.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{EventfdFlags, Timespec, eventfd};
use rustix::io::{Errno, Result};

use super::held::Held;
use crate::keeper::Keeper;
use crate::object::errno;

/// The time between sweeps starts at the first, and doubles up to the second while nothing changes.
const PAUSES: [Duration; 2] = [Duration::from_millis(10), Duration::from_millis(320)];
/// Searching every process is costly, so unless a port is at stake it waits for this long, or for
/// this many sockets.
const BATCH: (Duration, usize) = (Duration::from_secs(1), 256);

#[derive(Default)]
pub(super) struct Watcher {
    pub(super) keeper: OnceLock<&'static Keeper>,
    started: OnceLock<Result<Descriptors>>,
    /// Whether a socket has been made or bound since the last sweep.
    is_stirred: AtomicBool,
}

struct Descriptors {
    epoll: OwnedFd,
    bell: OwnedFd,
}

impl Watcher {
    /// Has the next sweep come soon.
    pub(super) fn stir(&self) -> Result<()> {
        let bell = self.bell()?;
        if !self.is_stirred.swap(true, Ordering::Relaxed) {
            rustix::io::write(bell, &1u64.to_ne_bytes())?;
        }
        Ok(())
    }

    /// A descriptor that leads nowhere but to this thread.
    pub(super) fn bell(&self) -> Result<BorrowedFd<'_>> {
        Ok(self.descriptors()?.bell.as_fd())
    }

    /// Attends to `held` whenever `file` has one of `events`, until `file` is closed.
    pub(super) fn watch(&self, held: &Held, file: impl AsFd, events: EventFlags) -> Result<()> {
        let (epoll, data) = (&self.descriptors()?.epoll, EventData::new_u64(held.inode));
        match epoll::add(epoll, &file, data, events) {
            Err(Errno::EXIST) => epoll::modify(epoll, &file, data, events),
            added => added,
        }
    }

    fn descriptors(&self) -> Result<&Descriptors> {
        let start = || {
            let keeper = *self.keeper.wait();
            let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
            let bell = eventfd(0, EventfdFlags::CLOEXEC)?;
            epoll::add(&epoll, &bell, EventData::new_u64(0), EventFlags::IN | EventFlags::ET)?;
            std::thread::Builder::new().spawn(move || run(keeper)).map_err(errno)?;
            Ok(Descriptors { epoll, bell })
        };
        self.started.get_or_init(start).as_ref().map_err(|errno| *errno)
    }
}

fn run(keeper: &'static Keeper) {
    let (sockets, watcher) = (&keeper.sockets, &keeper.sockets.watcher);
    let Ok(Descriptors { epoll, .. }) = watcher.started.wait() else { return };
    let mut space = [MaybeUninit::uninit(); 64];
    let (mut pause, mut swept, mut searched) = (None::<Duration>, Instant::now(), Instant::now());
    loop {
        let left = pause.map(|pause| pause.saturating_sub(swept.elapsed()));
        let timeout = left.and_then(|left| Timespec::try_from(left).ok());
        let Ok((events, _)) = epoll::wait(epoll, &mut space, timeout.as_ref()) else { continue };
        for event in events {
            let flags = event.flags;
            match sockets.get(event.data.u64()) {
                Some(held) if held.datagrams.is_some() => held.carry(keeper),
                Some(held) if !flags.contains(EventFlags::HUP) => sockets.release(&held),
                Some(_) => {}
                None if event.data.u64() == 0 => pause = Some(PAUSES[0]),
                None => {}
            }
        }
        if pause.is_none_or(|pause| swept.elapsed() < pause) {
            continue;
        }
        let is_stirred = watcher.is_stirred.swap(false, Ordering::Relaxed);
        let mut held = sockets.all();
        let longer = pause.filter(|_| !held.is_empty()).map(|pause| PAUSES[1].min(2 * pause));
        pause = if is_stirred { Some(PAUSES[0]) } else { longer };
        held.retain(|held| held.has_strayed());
        let is_urgent = held.iter().any(|held| held.state().bound.is_some());
        if is_urgent || searched.elapsed() >= BATCH.0 || held.len() >= BATCH.1 {
            sockets.sweep(held);
            searched = Instant::now();
        }
        swept = Instant::now();
    }
}
