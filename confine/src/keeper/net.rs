//! The network, which is shut.

use rustix::io::Errno;

use super::{Call, Outcome};

pub(crate) fn socket(_: &Call<'_>) -> Outcome {
    Err(Errno::ACCESS.into())
}
