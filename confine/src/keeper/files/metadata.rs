//! Changes to a file's size, mode, owner and times.

use rustix::fs::{
    AtFlags, Gid, Mode, OFlags, Timespec, Timestamps, UTIME_NOW, UTIME_OMIT, Uid, chownat,
    ftruncate, utimensat,
};
use rustix::io::{Errno, Result};
use rustix::process::{Pid, Signal, kill_process};
use tollgate_policy::files::Access;
use tollgate_policy::{Op, Verdict};

use super::mirrors::Intent;
use super::replace::unshare;
use super::resolve::Lookup;
use crate::keeper::{Call, Outcome, Reply};
use crate::object::Object;
use crate::processes;

/// Judges a change to what `lookup` leads to, and has `action` make it.
pub(crate) fn change(
    call: &Call<'_>,
    op: Op,
    lookup: Lookup,
    detail: Option<String>,
    action: impl FnOnce(&Object) -> Result<()>,
) -> Outcome {
    call.ready(&lookup, Intent::Change);
    change_object(call, op, call.object(&lookup)?, detail, action)
}

fn change_object(
    call: &Call<'_>,
    op: Op,
    object: Object,
    detail: Option<String>,
    action: impl FnOnce(&Object) -> Result<()>,
) -> Outcome {
    let allowed =
        call.permit(op, Access::Metadata, &object)?.noting(|effect| effect.detail = detail);
    allowed.perform(|| action(&unshare(call.keeper, object)?))?;
    Ok(Reply::DONE)
}

pub(crate) fn truncate(call: &Call<'_>, lookup: Lookup, length: u64) -> Outcome {
    i64::try_from(length).map_err(|_| Errno::INVAL)?;
    call.ready(&lookup, Intent::Change);
    let object = call.object(&lookup)?;
    if !object.stat.is_regular() {
        return Err(if object.stat.is_directory() { Errno::ISDIR } else { Errno::INVAL }.into());
    }
    change_object(call, Op::Write, object, Some("truncated".to_owned()), |file| {
        let opened = file.reopen(OFlags::WRONLY)?;
        // The kernel would hold this to the keeper's limit, not to the caller's.
        let limit = processes::file_size_limit(call.pid);
        if length > file.stat.size && limit.is_some_and(|limit| length > limit) {
            call.confirm()?;
            Pid::from_raw(call.pid as i32).map_or(Ok(()), |pid| kill_process(pid, Signal::XFSZ))?;
            return Err(Errno::FBIG);
        }
        ftruncate(opened, length)
    })
}

pub(crate) fn chmod(call: &Call<'_>, lookup: Lookup, mode: u32) -> Outcome {
    call.ready(&lookup, Intent::Change);
    let (object, mode) = (call.object(&lookup)?, Mode::from_bits_truncate(mode));
    if object.stat.is_symlink() {
        return Err(Errno::OPNOTSUPP.into());
    }
    // `chmod -R u+w .` passes over protected files that it wouldn't change.
    let about = call.keeper.inspector.about(&object.path, Some(&object));
    if mode.bits() == object.stat.mode
        && matches!(about.decide(Access::Metadata), Verdict::Ask(rule) if rule.key() == "protect")
    {
        return Ok(Reply::DONE);
    }
    if mode.intersects(Mode::SUID | Mode::SGID) && !object.stat.is_directory() {
        return call.deny(Op::Chmod, &object, "default:setuid");
    }
    change_object(call, Op::Chmod, object, Some(format!("{:04o}", mode.bits())), |file| {
        file.set_mode(mode.bits())
    })
}

pub(crate) fn chown(call: &Call<'_>, lookup: Lookup, owner: u32, group: u32) -> Outcome {
    let detail = format!("{}:{}", owner as i32, group as i32);
    let given = |id: u32| (id != u32::MAX).then_some(id);
    let (owner, group) = (given(owner).map(Uid::from_raw), given(group).map(Gid::from_raw));
    change(call, Op::Chown, lookup, Some(detail), |file| {
        chownat(file, "", owner, group, AtFlags::EMPTY_PATH)
    })
}

/// `utimensat`, whose times are in seconds and nanoseconds.
pub(crate) fn utimens(call: &Call<'_>, lookup: Lookup, address: u64) -> Outcome {
    set_times(call, lookup, (address != 0).then(|| call.words(address)).transpose()?)
}

/// `utimes`, whose times are in seconds and microseconds.
#[cfg(target_arch = "x86_64")]
pub(crate) fn utimes(call: &Call<'_>, lookup: Lookup, address: u64) -> Outcome {
    let nano =
        |micro: i64| (0..1_000_000).contains(&micro).then(|| micro * 1000).ok_or(Errno::INVAL);
    let read = || call.words(address).and_then(|[a, b, c, d]| Ok([a, nano(b)?, c, nano(d)?]));
    set_times(call, lookup, (address != 0).then(read).transpose()?)
}

/// `utime`, whose times are in seconds.
#[cfg(target_arch = "x86_64")]
pub(crate) fn utime(call: &Call<'_>, lookup: Lookup, address: u64) -> Outcome {
    let read = || call.words(address).map(|[accessed, modified]| [accessed, 0, modified, 0]);
    set_times(call, lookup, (address != 0).then(read).transpose()?)
}

fn set_times(call: &Call<'_>, lookup: Lookup, times: Option<[i64; 4]>) -> Outcome {
    let [a, b, c, d] = times.unwrap_or([0, UTIME_NOW, 0, UTIME_NOW]);
    if (b, d) == (UTIME_OMIT, UTIME_OMIT) {
        return Ok(Reply::DONE);
    }
    let time = |tv_sec, tv_nsec| Timespec { tv_sec, tv_nsec };
    let times = Timestamps { last_access: time(a, b), last_modification: time(c, d) };
    change(call, Op::Utimes, lookup, None, |file| utimensat(file, "", &times, AtFlags::EMPTY_PATH))
}
