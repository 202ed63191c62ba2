//! Long waits on a caller's behalf, which a signal to the caller can end.

use std::os::fd::BorrowedFd;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::pthread::{pthread_kill, pthread_self};
use nix::sys::signal::{SigSet, Signal};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use super::{Call, Failure, Result};
use crate::object::errno;
use crate::processes::Fields;
use crate::sys;

const PATIENCE: Duration = Duration::from_millis(20);
const INTERRUPT: Signal = Signal::SIGURG;

impl Call<'_> {
    /// Runs `operation`, which may block for long and must fail with `EINTR` on a signal.
    ///
    /// The kernel holds back a caller's signal handlers while the keeper has its call. So this
    /// watches for a pending signal, and gives the call up as the kernel itself would.
    pub(super) fn wait_for<T>(
        &self,
        operation: impl FnOnce() -> rustix::io::Result<T>,
    ) -> Result<T> {
        let (keeper, id, pid, waiter) = (self.keeper, self.id, self.pid, pthread_self());
        let (finished, is_finished) = mpsc::channel::<()>();
        let watch = move || {
            while is_finished.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                if !keeper.listener.is_waiting(id) || has_signal(pid) {
                    let _ = pthread_kill(waiter, INTERRUPT);
                }
            }
        };
        let signal = SigSet::from(INTERRUPT);
        sys::interrupt_on(INTERRUPT).map_err(errno)?;
        let result = thread::scope(|scope| {
            thread::Builder::new().spawn_scoped(scope, watch).map_err(errno)?;
            signal.thread_unblock().map_err(errno)?;
            let result = operation();
            drop(finished);
            result
        });
        signal.thread_block().map_err(errno)?;
        match result {
            Err(Errno::INTR) if has_signal(pid) => Err(Failure::Interrupted),
            result => Ok(result?),
        }
    }

    /// Waits for `events` on `file`, and fails with `EAGAIN` after `timeout`. It gives up on a
    /// signal as [`Self::wait_for`] does, but starts no thread, so it suits waits that are mostly
    /// short.
    pub(super) fn wait_on(
        &self,
        file: BorrowedFd<'_>,
        events: PollFlags,
        timeout: Option<Duration>,
    ) -> Result<()> {
        let start = Instant::now();
        loop {
            let left = timeout.map_or(PATIENCE, |timeout| timeout.saturating_sub(start.elapsed()));
            let slice = Timespec::try_from(left.min(PATIENCE)).ok();
            match poll(&mut [PollFd::new(&file, events)], slice.as_ref()) {
                Ok(0) | Err(Errno::INTR) => self.confirm()?,
                polled => return Ok(polled.map(drop)?),
            }
            if has_signal(self.pid) {
                return Err(Failure::Interrupted);
            }
            if left < PATIENCE {
                return Err(Errno::AGAIN.into());
            }
        }
    }
}

/// Whether the thread `pid` has a signal to handle. One for the whole process goes to its first
/// thread by preference.
fn has_signal(pid: u32) -> bool {
    let pending = |status: Fields| {
        let is_first = status.number("Tgid", 10)? == u64::from(pid);
        let shared = if is_first { status.number("ShdPnd", 16)? } else { 0 };
        Some((status.number("SigPnd", 16)? | shared) & !status.number("SigBlk", 16)?)
    };
    Fields::read(pid, "status").and_then(pending).is_some_and(|signals| signals != 0)
}
