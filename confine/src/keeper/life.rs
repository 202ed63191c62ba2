//! Follows the command from its start until no descendant is left.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, Signal::SIGCHLD};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{
    Pid, Signal, WaitOptions, getpid, kill_process_group, set_child_subreaper, setsid, wait,
};
use tollgate_policy::limits::Resource;

use super::limits::Clock;
use super::{Keeper, receivers, serve};
use crate::messages::{Ending, Order, Report};
use crate::{Error, Step, processes, sys};

/// How long a command has to tidy up after its time has run out.
const GRACE: Duration = Duration::from_secs(2);

/// Makes this process a session leader and a subreaper that no signal but a fatal one disturbs.
pub(super) fn prepare() -> Result<SignalFd, Error> {
    SigSet::all().thread_block().step("block signals")?;
    // This also undoes an inherited `SIG_IGN`, under which no exit status would be kept.
    sys::interrupt_on(SIGCHLD).step("handle SIGCHLD")?;
    setsid().step("create a session")?;
    set_child_subreaper(Some(getpid())).step("become a subreaper")?;
    let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
    SignalFd::with_flags(&SigSet::from(SIGCHLD), flags).step("watch for exits")
}

/// Waits until `command` ends, or must be ended. The time limit is kept here, since a command
/// can suspend the supervisor by suspending itself.
pub(super) fn follow(
    keeper: &'static Keeper,
    command: Pid,
    signals: &SignalFd,
    timeout: Option<Duration>,
) -> Result<Ending, Error> {
    let link = keeper.supervisor.link();
    let mut deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    let mut is_late = false;
    // The briefest commands are over before a second receiver would be of use.
    let mut second = Some(Instant::now() + receivers::LOOK);
    let mut clock = keeper.limiter.clock();
    let send = |signal| kill_process_group(command, signal).unwrap_or_default();
    loop {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let is_due = left.is_some_and(|left| left.is_zero());
        if second.take_if(|due| *due <= Instant::now()).is_some() {
            serve::start(keeper)?;
        }
        let soon = second.map(|due| due.saturating_duration_since(Instant::now()));
        let left = left.into_iter().chain(soon).chain(clock.as_ref().map(Clock::next_look)).min();
        let left = left.and_then(|left| Timespec::try_from(left).ok());
        let mut sources =
            [signals.as_fd(), link.as_fd()].map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        rustix::io::retry_on_intr(|| poll(&mut sources, left.as_ref()))
            .step("wait for the command")?;
        if clock.as_mut().is_some_and(Clock::is_spent) {
            return Ok(Ending::Limit(Resource::Cpu, 128 + libc::SIGXCPU as u8));
        }
        if is_due {
            if is_late {
                return Ok(Ending::Timeout);
            }
            [Signal::TERM, Signal::CONT].into_iter().for_each(send);
            (is_late, deadline) = (true, Some(Instant::now() + GRACE));
        }
        if !sources[1].revents().is_empty() {
            match link.receive() {
                Ok((Order::Signal(number), _)) => {
                    Signal::from_named_raw(number).into_iter().for_each(send)
                }
                Ok((Order::Stop, _)) | Err(_) => {
                    send(Signal::KILL);
                    return Ok(Ending::Signal(libc::SIGKILL));
                }
            }
        }
        let _ = signals.read_signal();
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
            let ending = (status.exit_status().map(Ending::Code))
                .or_else(|| status.terminating_signal().map(Ending::Signal));
            match ending.filter(|_| pid == command) {
                Some(ending) => return Ok(if is_late { Ending::Timeout } else { ending }),
                None if pid == command => keeper.supervisor.report(&Report::Suspended),
                None => {}
            }
        }
    }
}

/// Kills every descendant, and returns when none is left.
pub(super) fn end_tree() {
    loop {
        match wait(WaitOptions::NOHANG) {
            Err(Errno::CHILD) => return,
            Ok(Some(_)) => {}
            _ => drop(processes::kill_children(|_| true)),
        }
    }
}
