//! The lock under which names change.
//!
//! Some decisions rest on more than one name: what lies beneath a directory that moves, or whether
//! a new `HEAD` completes a git directory. All of a user's keepers share this lock, so no confined
//! process can change those names between the decision and the call.

use std::os::fd::OwnedFd;
use std::sync::{Mutex, MutexGuard};

use rustix::fs::{FlockOperation, flock};
use rustix::io::Result;

use crate::inspect::lock;

/// The mutex orders this keeper's threads, and `flock` the keepers.
pub(crate) struct NameLock(Mutex<OwnedFd>);

/// Proof that the lock is held.
pub(crate) struct Locked<'a>(MutexGuard<'a, OwnedFd>);

impl NameLock {
    pub(crate) fn new(file: OwnedFd) -> Self {
        Self(Mutex::new(file))
    }

    pub(crate) fn lock(&self) -> Result<Locked<'_>> {
        let file = lock(&self.0);
        flock(&*file, FlockOperation::LockExclusive)?;
        Ok(Locked(file))
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        // Unlocking a descriptor that is open can't fail.
        let _ = flock(&*self.0, FlockOperation::Unlock);
    }
}
