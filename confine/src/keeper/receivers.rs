//! Decides how many threads wait for trapped calls.
//!
//! One receiver is fastest: the kernel wakes every receiver for each call, and with a single one
//! the caller and the keeper take turns on one core. But callers must not queue behind each other,
//! least of all unreceived, when a signal can still fail their calls. So a second thread receives
//! while callers alternate. While one caller makes all the calls it only stands by, and steps in
//! if a call takes long.

use std::io;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::inspect::lock;

/// After this many calls in a row from one thread, it is taken to be the only caller.
const STREAK: u32 = 4;
/// How often the thread that stands by looks whether the other is stuck.
pub(super) const LOOK: Duration = Duration::from_millis(2);
/// Past this many calls at once, such as opens of FIFOs, further calls wait their turn.
const MAX_THREADS: usize = 512;

pub(super) struct Receivers {
    state: Mutex<State>,
    needed: Condvar,
}

#[derive(Default)]
struct State {
    threads: usize,
    starting: usize,
    receiving: usize,
    resting: usize,
    /// Whether one of the resting threads stands by.
    is_watched: bool,
    /// How many calls there have been.
    calls: u64,
    caller: u32,
    streak: u32,
}

impl State {
    fn wanted(&self) -> usize {
        if self.streak >= STREAK { 1 } else { 2 }
    }
}

impl Receivers {
    /// Counts on two threads that the caller starts.
    pub(super) fn new() -> Self {
        let state = State { threads: 2, starting: 2, ..State::default() };
        Self { state: Mutex::new(state), needed: Condvar::new() }
    }

    /// Each new thread calls this first.
    pub(super) fn started(&self) {
        lock(&self.state).starting -= 1;
    }

    /// Returns when this thread should receive.
    pub(super) fn await_turn(&self) {
        let mut state = lock(&self.state);
        let mut is_active = true;
        while state.receiving >= state.wanted() {
            state.resting += 1;
            if is_active && !state.is_watched {
                state.is_watched = true;
                loop {
                    let calls = state.calls;
                    let waited = self.needed.wait_timeout(state, LOOK);
                    state = waited.unwrap_or_else(PoisonError::into_inner).0;
                    is_active = state.calls != calls;
                    if !is_active || state.streak < STREAK {
                        break;
                    }
                }
                state.is_watched = false;
            } else {
                state = self.needed.wait(state).unwrap_or_else(PoisonError::into_inner);
                is_active = true;
            }
            state.resting -= 1;
        }
        state.receiving += 1;
    }

    /// Sees to it that another call will be received, now that this thread has one from `caller`.
    pub(super) fn received(&self, caller: u32, spawn: impl FnOnce() -> io::Result<()>) {
        let mut state = lock(&self.state);
        state.streak = if caller == state.caller { state.streak.saturating_add(1) } else { 0 };
        (state.caller, state.calls) = (caller, state.calls + 1);
        state.receiving -= 1;
        if state.receiving + state.starting > 0 || (state.is_watched && state.streak >= STREAK) {
            return;
        }
        if state.resting > 0 {
            drop(state);
            self.needed.notify_one();
        } else if state.threads < MAX_THREADS && spawn().is_ok() {
            state.threads += 1;
            state.starting += 1;
        }
    }
}
