//! A cgroup for one command, which limits its memory and its processes.
//!
//! A cgroup that holds processes can hand no controller down, so the new one is usually made beside
//! Tollgate's own. No existing cgroup is changed, and no other process is moved.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::fs::{Access, access};
use tollgate_policy::limits::{Limits, Resource};

use crate::{Doing, Error};

const MOUNT: &str = "/sys/fs/cgroup";
const CONTROLLERS: [(Resource, &str); 2] =
    [(Resource::Memory, "memory"), (Resource::Processes, "pids")];

/// Dropping it removes it, which succeeds once its processes are gone.
pub(crate) struct Cgroup(pub(crate) PathBuf);

impl Cgroup {
    /// Makes one, if `limits` need it.
    pub(crate) fn create(limits: &Limits) -> Result<Option<Self>, Error> {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let limited = CONTROLLERS.iter().filter_map(|&(it, name)| Some((limits.rule(it)?, name)));
        let (rules, controllers): (Vec<_>, Vec<_>) = limited.unzip();
        let Some(rule) = rules.first() else { return Ok(None) };
        let parent = cgroup_parent(&controllers)
            .map_err(|cause| Error::Refused(format!("{rule} can't be enforced: {cause}")))?;
        let name =
            format!("tollgate-{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let path = parent.join(name);
        fs::create_dir(&path).doing_to("create the cgroup", &path)?;
        let cgroup = Self(path);
        // Beside Tollgate's own cgroup, the command must not be freer than it would be in there.
        let own = own().filter(|own| *own != parent);
        for file in ["memory.max", "memory.high", "pids.max", "cpu.max"] {
            if let Some(value) =
                own.as_ref().and_then(|own| fs::read_to_string(own.join(file)).ok())
            {
                cgroup.set(file, &value)?;
            }
        }
        if let Some(bytes) = limits.get(Resource::Memory) {
            cgroup.lower("memory.max", bytes)?;
            cgroup.set("memory.oom.group", "1")?;
            if cgroup.0.join("memory.swap.max").exists() {
                cgroup.set("memory.swap.max", "0")?;
            }
        }
        if let Some(count) = limits.get(Resource::Processes) {
            // The kernel takes no more than it has process ids for.
            cgroup.lower("pids.max", count.min(4 << 20))?;
        }
        Ok(Some(cgroup))
    }

    fn set(&self, file: &str, value: &str) -> Result<(), Error> {
        let path = self.0.join(file);
        fs::write(&path, value).doing_to("set", &path)
    }

    fn lower(&self, file: &str, limit: u64) -> Result<(), Error> {
        let now = fs::read_to_string(self.0.join(file)).ok().and_then(|it| it.trim().parse().ok());
        self.set(file, &limit.min(now.unwrap_or(u64::MAX)).to_string())
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}

/// Why this host can't limit `resource`, if it can't.
pub fn why_unlimited(resource: Resource) -> Option<String> {
    let (_, controller) = CONTROLLERS.iter().find(|(it, _)| *it == resource)?;
    cgroup_parent(&[controller]).err()
}

fn own() -> Option<PathBuf> {
    let lines = fs::read_to_string("/proc/self/cgroup").ok()?;
    let inside = lines.lines().find_map(|line| line.strip_prefix("0::/"))?;
    let own: PathBuf = Path::new(MOUNT).join(inside).components().collect();
    own.join("cgroup.subtree_control").exists().then_some(own)
}

/// Where a cgroup with `controllers` can be made: in Tollgate's own or in its parent. The error
/// says why not, and what to do.
fn cgroup_parent(controllers: &[&str]) -> Result<PathBuf, String> {
    let own = own().ok_or_else(|| {
        format!("{MOUNT} is not cgroup v2. Use a host that has it, or limit the whole container")
    })?;
    let is_delegated = |cgroup: &&Path| {
        let enabled = fs::read_to_string(cgroup.join("cgroup.subtree_control")).unwrap_or_default();
        let is_writable = |name| access(cgroup.join(name), Access::WRITE_OK).is_ok();
        controllers.iter().all(|name| enabled.split_whitespace().any(|it| it == *name))
            && [".", "cgroup.procs"].into_iter().all(is_writable)
    };
    own.ancestors().take(2).find(is_delegated).map(Path::to_owned).ok_or_else(|| {
        format!(
            "no cgroup with {} is delegated to this user. Start Tollgate with `systemd-run --user \
             --scope`, or limit the whole container",
            controllers.join(" and ")
        )
    })
}
