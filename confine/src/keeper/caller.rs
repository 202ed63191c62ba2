//! Keeps the last caller's entries in `/proc` open, since finding them is much of a call's cost.

use std::cell::RefCell;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{CWD, Mode, OFlags, openat};
use rustix::io::{Errno, Result};

#[derive(Clone, Copy)]
pub(super) enum Part {
    Directory,
    Descriptors,
    Status,
}

thread_local! {
    static OPEN: RefCell<[Option<(u32, OwnedFd)>; 3]> = const { RefCell::new([None, None, None]) };
}

/// Runs `action` on a part of `/proc/PID`. An open entry belongs to one thread and not to its id,
/// so once that id is reused `action` fails, and runs again on a fresh one.
pub(super) fn with<T>(
    pid: u32,
    part: Part,
    action: impl Fn(BorrowedFd<'_>) -> Result<T>,
) -> Result<T> {
    OPEN.with_borrow_mut(|open| {
        let slot = &mut open[part as usize];
        let kept = slot.as_ref().filter(|(owner, _)| *owner == pid);
        if let Some(Ok(result)) = kept.map(|(_, entry)| action(entry.as_fd())) {
            return Ok(result);
        }
        let (name, flags) = match part {
            Part::Directory => ("", OFlags::PATH),
            Part::Descriptors => ("fd", OFlags::PATH),
            Part::Status => ("status", OFlags::RDONLY),
        };
        let entry =
            openat(CWD, format!("/proc/{pid}/{name}"), flags | OFlags::CLOEXEC, Mode::empty());
        action(slot.insert((pid, entry.map_err(|_| Errno::SRCH)?)).1.as_fd())
    })
}
