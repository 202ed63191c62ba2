//! Signals, priorities and limits reach the session's commands and no other process.

use nix::sys::signal::{self, Signal};
use nix::unistd::Pid;
use rustix::io::Errno;
use tollgate_policy::{Effect, Op, Rule};

use super::supervisor::is_descendant;
use super::{Call, Outcome, Reply};
use crate::object::errno;
use crate::processes;

/// Whose a process, or a whole group, is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Command,
    Session,
    Stranger,
}

/// `target` is a process, or if negative a group.
fn owner(call: &Call<'_>, target: i32) -> Result<Owner, Errno> {
    let id = target.unsigned_abs();
    let of = |pid: u32| match pid {
        _ if pid == call.pid || is_descendant(pid) => Some(Owner::Command),
        _ if call.keeper.inspector.history.owns_process(pid) => Some(Owner::Session),
        _ => processes::lineage(pid).map(|_| Owner::Stranger),
    };
    // A group lies within one session, and no stranger is in a session that a command leads.
    let member =
        |pid: u32| processes::lineage(pid).filter(|it| it.group == id).and_then(|_| of(pid));
    match target {
        0 => Some(Owner::Command),
        -1 => Some(Owner::Stranger),
        1.. => of(id),
        _ => member(id).or_else(|| processes::all().find_map(|(pid, _)| member(pid))),
    }
    .ok_or(Errno::SRCH)
}

fn refuse(call: &Call<'_>, target: String, probe: bool) -> Outcome {
    let effect = Effect::denied(Op::Signal, target, Rule::fixed("default:other-process"));
    call.record(Effect { detail: Some(call.name().to_owned()), probe, ..effect })?;
    Err(Errno::PERM.into())
}

fn describe(target: i32) -> String {
    match target {
        -1 => "every process".to_owned(),
        ..0 => format!("process group {}", target.unsigned_abs()),
        _ => format!("process {target}"),
    }
}

pub(crate) fn kill(call: &Call<'_>, target: i32, number: i32) -> Outcome {
    match owner(call, target)? {
        Owner::Command => Ok(Reply::Continue),
        // Landlock keeps the caller from a sibling command, so the keeper relays the signal.
        Owner::Session => {
            let signal =
                (number != 0).then(|| Signal::try_from(number)).transpose().map_err(errno)?;
            signal::kill(Pid::from_raw(target), signal).map_err(errno)?;
            Ok(Reply::DONE)
        }
        Owner::Stranger => refuse(call, describe(target), number == 0),
    }
}

/// For a call whose first argument is one process.
pub(crate) fn reach(call: &Call<'_>, pid: i32) -> Outcome {
    if pid < 0 {
        return Err(Errno::INVAL.into());
    }
    allow_if_own(call, pid)
}

fn allow_if_own(call: &Call<'_>, target: i32) -> Outcome {
    match owner(call, target)? {
        Owner::Command | Owner::Session => Ok(Reply::Continue),
        Owner::Stranger => refuse(call, describe(target), false),
    }
}

/// `which` is 0 for a process, 1 for a group and 2 for all of a user's processes.
pub(crate) fn prioritise(call: &Call<'_>, which: i32, who: i32) -> Outcome {
    match (which, who) {
        (0 | 1, ..0) => Err(Errno::SRCH.into()),
        (0, _) => allow_if_own(call, who),
        (1, _) => allow_if_own(call, -who),
        (2, _) => refuse(call, describe(-1), false),
        _ => Err(Errno::INVAL.into()),
    }
}

/// `F_SETOWN_EX` keeps its target behind a pointer, so only `F_SETOWN` can be checked.
pub(crate) fn set_owner(call: &Call<'_>) -> Outcome {
    match call.int(1) {
        libc::F_SETOWN => allow_if_own(call, call.int(2)),
        _ => call.refuse(Errno::PERM),
    }
}
