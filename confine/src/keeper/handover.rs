//! Gives a caller a descriptor as the result of its call.
//!
//! The fast way ends the call with the same request that passes the descriptor, so for a moment
//! the keeper's copy can outlive the caller's. Two things would notice: `execve`, which fails while
//! a program is open for writing, and an attempt at a lock that the copy still holds. Both are
//! trapped, and wait here until the copies are closed.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Condvar, Mutex};

use rustix::io::Result;

use super::{Call, Keeper, Outcome, Reply};
use crate::inspect::lock;
use crate::sys::Injection;

#[derive(Default)]
pub(super) struct Handovers {
    state: Mutex<State>,
    finished: Condvar,
}

#[derive(Default)]
struct State {
    calls: Vec<u64>,
    waiters: usize,
}

/// Ends call `id` with `file`.
pub(super) fn finish_with(
    keeper: &Keeper,
    id: u64,
    file: OwnedFd,
    close_on_exec: bool,
) -> Result<()> {
    let Handovers { state, finished } = &keeper.handovers;
    lock(state).calls.push(id);
    let how = Injection { close_on_exec, ends_call: true, number: None };
    let injected = keeper.listener.inject(id, file.as_fd(), how);
    drop(file);
    let mut state = lock(state);
    state.calls.retain(|&other| other != id);
    if state.waiters > 0 {
        finished.notify_all();
    }
    injected.map(drop)
}

/// Lets the call continue once the keeper holds no copy of a descriptor given before it.
pub(crate) fn continue_when_closed(call: &Call<'_>) -> Outcome {
    let Handovers { state, finished } = &call.keeper.handovers;
    let mut state = lock(state);
    let earlier = state.calls.clone();
    state.waiters += 1;
    let waited =
        finished.wait_while(state, |state| state.calls.iter().any(|id| earlier.contains(id)));
    waited.unwrap_or_else(std::sync::PoisonError::into_inner).waiters -= 1;
    Ok(Reply::Continue)
}
