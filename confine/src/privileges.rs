//! Gives up what root could do beyond files.

use caps::{CapSet, Capability, CapsHashSet};

use crate::{Error, Step};

/// Without these, `tar x`, `cp -a` and a checkout that another user owns all fail as root. They
/// act only through file calls, and the policy bounds those.
const KEPT: [Capability; 3] =
    [Capability::CAP_CHOWN, Capability::CAP_DAC_OVERRIDE, Capability::CAP_FOWNER];

/// Drops every other capability for good, in this thread and all that it starts.
pub(crate) fn drop_privileges() -> Result<(), Error> {
    // This also keeps root's next `execve` from regaining what is dropped below.
    rustix::thread::set_no_new_privs(true).step("set no_new_privs")?;
    let held = caps::read(None, CapSet::Permitted).step("read the capabilities")?;
    if held.is_empty() {
        return Ok(());
    }
    let kept: CapsHashSet = KEPT.into_iter().filter(|kept| held.contains(kept)).collect();
    caps::clear(None, CapSet::Inheritable)
        .and_then(|()| caps::set(None, CapSet::Effective, &kept))
        .and_then(|()| caps::set(None, CapSet::Permitted, &kept))
        .step("drop capabilities")
}
