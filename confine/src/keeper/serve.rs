//! The threads that receive trapped calls and answer them.

use std::os::fd::AsFd;
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use super::{Call, Failure, Keeper, Outcome, Reply, handover};
use crate::inspect::lock;
use crate::sys::Injection;
use crate::syscalls::Treatment;
use crate::{Error, Step};

/// The kernel wakes every receiver for each call, so more than this would only cost time.
const MAX_RECEIVING: usize = 2;
/// Past this many calls at once, such as opens of FIFOs, further calls wait their turn.
const MAX_THREADS: usize = 512;
/// The kernel's own error for a call to be restarted after a signal handler.
const ERESTARTSYS: i32 = 512;

/// Keeps a thread free to receive. Until a call is received, a signal can fail it with `EINTR`.
#[derive(Default)]
pub(super) struct Receivers {
    counts: Mutex<Counts>,
    needed: Condvar,
}

#[derive(Default)]
struct Counts {
    threads: usize,
    receiving: usize,
    resting: usize,
}

pub(super) fn start(keeper: &'static Keeper) -> Result<(), Error> {
    spawn(keeper, &mut lock(&keeper.receivers.counts)).step("start a thread")
}

fn spawn(keeper: &'static Keeper, counts: &mut Counts) -> std::io::Result<()> {
    thread::Builder::new().spawn(move || serve(keeper))?;
    counts.threads += 1;
    counts.receiving += 1;
    Ok(())
}

fn serve(keeper: &'static Keeper) {
    let Receivers { counts, needed } = &keeper.receivers;
    loop {
        let notification = match keeper.listener.receive() {
            Ok(notification) => notification,
            Err(_) if is_deserted(keeper) => return,
            // The caller was killed or interrupted first.
            Err(_) => continue,
        };
        let mut now = lock(counts);
        now.receiving -= 1;
        if now.receiving == 0 && now.resting > 0 {
            needed.notify_one();
        } else if now.receiving == 0 && now.threads < MAX_THREADS {
            // Without another thread, calls are served one at a time.
            let _ = spawn(keeper, &mut now);
        }
        drop(now);

        let call = Call::new(keeper, &notification);
        respond(keeper, notification.id, handle(&call));

        let mut now = lock(counts);
        while now.receiving >= MAX_RECEIVING {
            now.resting += 1;
            now = needed.wait(now).unwrap_or_else(PoisonError::into_inner);
            now.resting -= 1;
        }
        now.receiving += 1;
    }
}

/// Whether the last process under the filter is gone.
fn is_deserted(keeper: &Keeper) -> bool {
    let mut listener = [PollFd::new(&keeper.listener.0, PollFlags::empty())];
    poll(&mut listener, Some(&Timespec::default())).is_ok()
        && listener[0].revents().contains(PollFlags::HUP)
}

fn handle(call: &Call<'_>) -> Outcome {
    let Some(Treatment::Trap(handler) | Treatment::TrapIf(_, handler)) = call.treatment() else {
        return Err(Errno::NOSYS.into());
    };
    super::git::install_staged(call.keeper, Some(call.pid));
    loop {
        match handler(call) {
            Err(Failure::Ask { path, changes, rule }) => call.ask(path, changes, rule)?,
            outcome => return outcome,
        }
    }
}

fn respond(keeper: &Keeper, id: u64, outcome: Outcome) {
    let not_given =
        |errno| (0, if errno == Errno::BADF { Errno::MFILE } else { errno }.raw_os_error(), 0);
    let (value, errno, flags) = match outcome {
        Ok(Reply::Value(value)) => (value, 0, 0),
        Ok(Reply::Continue) => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
        Ok(Reply::File { file, close_on_exec }) => {
            match handover::finish_with(keeper, id, file, close_on_exec) {
                Ok(()) => return,
                Err(errno) => not_given(errno),
            }
        }
        // The keeper's copy is closed before the caller goes on, or the far end of a FIFO,
        // terminal or socket would not see the caller's `close` at once.
        Ok(Reply::Descriptor { file, close_on_exec }) => {
            let how = Injection { close_on_exec, ends_call: false, number: None };
            let number = keeper.listener.inject(id, file.as_fd(), how);
            number.map_or_else(not_given, |number| (number.into(), 0, 0))
        }
        Err(Failure::Errno(errno)) => (0, errno.raw_os_error(), 0),
        Err(Failure::Interrupted) => (0, ERESTARTSYS, 0),
        Err(Failure::Ask { .. }) => (0, libc::EACCES, 0),
    };
    // This fails only if the caller has been killed.
    let _ = keeper.listener.respond(id, value, errno, flags);
}
