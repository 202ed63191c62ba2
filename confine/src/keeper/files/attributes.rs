//! Extended attributes. The arguments after the first are the same in each form of a call.

use rustix::fs::{XattrFlags, getxattr, listxattr, removexattr, setxattr};
use rustix::io::{Errno, Result};
use tollgate_policy::files::Access;
use tollgate_policy::{Effect, Op, Verdict};

use super::metadata::change;
use super::resolve::Lookup;
use crate::keeper::{Call, Outcome, Reply};
use crate::object::{Naming, Object};

/// The kernel's limits.
const MAX_NAME: usize = 255;
const MAX_VALUE: usize = 64 << 10;

fn name(call: &Call<'_>) -> Result<Vec<u8>> {
    match call.string(call.arg(1), MAX_NAME + 1) {
        Err(Errno::NAMETOOLONG) => Err(Errno::RANGE),
        Ok(name) if name.is_empty() => Err(Errno::RANGE),
        name => name,
    }
}

pub(crate) fn set(call: &Call<'_>, lookup: Lookup) -> Outcome {
    let flags = call.flags(4, libc::XATTR_CREATE | libc::XATTR_REPLACE)?;
    let (name, flags) = (name(call)?, XattrFlags::from_bits_retain(flags as u32));
    let size = usize::try_from(call.arg(3)).ok().filter(|&size| size <= MAX_VALUE);
    let mut value = vec![0; size.ok_or(Errno::TOOBIG)?];
    call.read(call.arg(2), &mut value)?;
    let detail = format!("set {}", name.escape_ascii());
    change(call, Op::Xattr, lookup, Some(detail), |file| {
        setxattr(file.pinned_path(), &name[..], &value, flags)
    })
}

pub(crate) fn remove(call: &Call<'_>, lookup: Lookup) -> Outcome {
    let name = name(call)?;
    let detail = format!("remove {}", name.escape_ascii());
    change(call, Op::Xattr, lookup, Some(detail), |file| removexattr(file.pinned_path(), &name[..]))
}

pub(crate) fn get(call: &Call<'_>, lookup: Lookup) -> Outcome {
    let name = name(call)?;
    let file = readable(call, &lookup)?.ok_or(Errno::NODATA)?;
    fetch(call, 2, |buffer| getxattr(file.pinned_path(), &name[..], buffer))
}

pub(crate) fn list(call: &Call<'_>, lookup: Lookup) -> Outcome {
    let Some(file) = readable(call, &lookup)? else { return Ok(Reply::DONE) };
    fetch(call, 1, |buffer| listxattr(file.pinned_path(), buffer))
}

/// `ls -l` asks about every file that it lists. One that may not be read seems to have no
/// attributes, and nobody is asked about it.
fn readable(call: &Call<'_>, lookup: &Lookup) -> Result<Option<Object>> {
    let (inspector, object) = (&call.keeper.inspector, call.object(lookup)?);
    match inspector.about(&object.path, Some(&object)).decide(Access::Read) {
        Verdict::Ask(rule) | Verdict::Deny(rule) if object.naming != Naming::Anonymous => {
            let effect = Effect::denied(Op::Read, inspector.rules.name(&object.path), rule);
            call.record(Effect { probe: true, detail: Some("attributes".to_owned()), ..effect })?;
            Ok(None)
        }
        _ => Ok(Some(object)),
    }
}

/// Fills the caller's buffer, whose address is argument `index` and whose size is the next.
fn fetch(call: &Call<'_>, index: usize, read: impl FnOnce(&mut [u8]) -> Result<usize>) -> Outcome {
    // A size of 0 asks only for the length.
    let size = call.arg(index + 1) as usize;
    let mut buffer = vec![0; if size == 0 { MAX_VALUE } else { size.min(MAX_VALUE) }];
    let length = read(&mut buffer)?;
    if size > 0 {
        call.write(call.arg(index), &buffer[..length])?;
    }
    Ok(Reply::Value(length as i64))
}
