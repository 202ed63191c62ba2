//! System V IPC, limited to the objects that the command made. They end with it.

use std::sync::Mutex;

use rustix::io::Errno;

use super::{Call, Outcome, Reply};
use crate::inspect::lock;
use crate::sys::Ipc;

/// `SHM_STAT` and its kin take a place in the kernel's table where the others take an id.
fn is_by_index(kind: Ipc, command: i32) -> bool {
    match kind {
        Ipc::Memory => [13, 15].contains(&command),
        Ipc::Semaphores => [18, 20].contains(&command),
        Ipc::Queue => [11, 13].contains(&command),
    }
}

struct Made {
    kind: Ipc,
    key: i32,
    id: i32,
}

#[derive(Default)]
pub(super) struct Objects(Mutex<Vec<Made>>);

impl Objects {
    pub(super) fn remove_all(&self) {
        for made in lock(&self.0).drain(..) {
            // The command may have removed it already.
            let _ = made.kind.remove(made.id);
        }
    }
}

pub(crate) fn get(call: &Call<'_>, kind: Ipc, size: u64, flags: i32) -> Outcome {
    let (key, size) = (call.int(0), size as usize);
    let mut objects = lock(&call.keeper.ipc.0);
    let own = |id| objects.iter().any(|made| (made.kind, made.key, made.id) == (kind, key, id));
    let existing = (key != libc::IPC_PRIVATE).then(|| kind.get(key, 0, 0));
    let id = match existing {
        Some(Ok(id)) if own(id) => kind.get(key, size, flags)?,
        Some(Ok(_)) if flags & libc::IPC_EXCL != 0 => return Err(Errno::EXIST.into()),
        Some(Ok(_)) => return call.refuse(Errno::ACCESS),
        Some(Err(errno)) if flags & libc::IPC_CREAT == 0 => return Err(errno.into()),
        _ => {
            let id = kind.get(key, size, flags | libc::IPC_CREAT | libc::IPC_EXCL)?;
            objects.push(Made { kind, key, id });
            id
        }
    };
    Ok(Reply::Value(id.into()))
}

pub(crate) fn operate(call: &Call<'_>, kind: Ipc, command: i32) -> Outcome {
    let id = call.int(0);
    let is_own = lock(&call.keeper.ipc.0).iter().any(|made| (made.kind, made.id) == (kind, id));
    if is_own && !is_by_index(kind, command & 0xff) {
        Ok(Reply::Continue)
    } else {
        call.refuse(Errno::ACCESS)
    }
}
