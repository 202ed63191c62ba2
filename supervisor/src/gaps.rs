//! What this kernel and this policy leave unenforced.

use tollgate_protocol::{Enforcement, Reads};

use crate::Error;

const DIRECT: [&str; 5] = [
    "direct reads: refused reads are not recorded",
    "direct reads: a private key is found only under a usual name, and a secret that appears after the start is not hidden",
    "direct reads: other programs' entries in /tmp and /dev/shm can be read",
    "direct reads: other processes' command lines and status in /proc can be read",
    "direct reads: system files are not scrubbed of tokens, and root can read private ones outside /etc",
];

const UNSCOPED_SIGNALS: &str = "before Linux 6.12, a signal's target is checked by its id, which \
                                could be reused between the check and the signal";

/// What would be enforced for a command here, or why none can be confined.
pub fn enforcement(reads: Reads) -> Result<Enforcement, Error> {
    let landlock_abi = tollgate_confine::landlock_abi()?;
    let direct = DIRECT.into_iter().filter(|_| reads == Reads::Direct);
    let signals = (landlock_abi < tollgate_confine::SIGNAL_SCOPE_ABI).then_some(UNSCOPED_SIGNALS);
    Ok(Enforcement {
        landlock_abi,
        reads,
        gaps: direct.chain(signals).map(str::to_owned).collect(),
    })
}
