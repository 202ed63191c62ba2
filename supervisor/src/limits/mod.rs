//! The limits that the supervisor has a part in. The keeper sees to the others.

mod cgroup;
mod output;

pub(crate) use cgroup::Cgroup;
pub use cgroup::why_unlimited;
pub(crate) use output::{Meter, Tap};
