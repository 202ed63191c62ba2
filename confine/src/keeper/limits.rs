//! Puts a command under its limits, and tells which of them it reached.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{self, Rlimit, getrlimit, setrlimit};
use tollgate_policy::limits::{Limits, Resource};

use crate::messages::Ending;
use crate::{Error, Step, processes};

/// How often processor time is added up.
const CPU_INTERVAL: Duration = Duration::from_millis(100);
/// `USER_HZ`, on both supported architectures.
const TICKS_A_SECOND: u64 = 100;

/// A command's limits, and the cgroup that keeps those on memory and processes.
pub(crate) struct Limiter {
    limits: Limits,
    cgroup: Option<PathBuf>,
    /// The cgroup's list of processes. Once the keeper is confined, it couldn't open that.
    door: Option<File>,
}

impl Limiter {
    pub(super) fn new(limits: Limits, cgroup: Option<PathBuf>) -> Result<Self, Error> {
        let open = |cgroup: &PathBuf| File::options().write(true).open(cgroup.join("cgroup.procs"));
        let door = cgroup.as_ref().map(open).transpose().step("open the command's cgroup")?;
        Ok(Self { limits, cgroup, door })
    }

    /// Limits this process, and all that it starts. No command has the capability to undo that.
    pub(super) fn enter(&self) -> Result<(), Error> {
        if let Some(mut door) = self.door.as_ref() {
            door.write_all(b"0").step("enter the command's cgroup")?;
        }
        for (resource, kind) in [
            (Resource::FileSize, process::Resource::Fsize),
            (Resource::OpenFiles, process::Resource::Nofile),
        ] {
            let Some(limit) = self.limits.get(resource) else { continue };
            let lower = |now: Option<u64>| Some(now.map_or(limit, |now| now.min(limit)));
            let Rlimit { current, maximum } = getrlimit(kind);
            setrlimit(kind, Rlimit { current: lower(current), maximum: lower(maximum) })
                .step("set a resource limit")?;
        }
        Ok(())
    }

    /// Refuses a copy of `size` bytes that the command couldn't have written itself.
    pub(crate) fn permit_copy(&self, size: u64) -> Result<(), Errno> {
        let is_over = self.limits.get(Resource::FileSize).is_some_and(|limit| size > limit);
        if is_over { Err(Errno::FBIG) } else { Ok(()) }
    }

    /// What adds up the command's processor time, if that is limited.
    pub(super) fn clock(&self) -> Option<Clock> {
        let limit = Duration::from_millis(self.limits.get(Resource::Cpu)?);
        Some(Clock { limit, looked: Instant::now(), running: HashMap::new(), ended: 0 })
    }

    /// `ending`, with the limit that brought it about. All the command's processes must be gone.
    pub(super) fn finish(&self, ending: Ending) -> Ending {
        let status = match ending {
            Ending::Code(code) => code as u8,
            Ending::Signal(signal) => 128 + signal as u8,
            _ => 0,
        };
        let is_reached = |resource: &Resource| match resource {
            // A shell passes the signal on as its status.
            Resource::FileSize => status == 128 + libc::SIGXFSZ as u8,
            Resource::Memory => self.happened("memory.events", "oom"),
            _ => self.happened("pids.events", "max"),
        };
        let reached = [Resource::Memory, Resource::FileSize, Resource::Processes]
            .into_iter()
            .filter(|&resource| status != 0 && self.limits.get(resource).is_some())
            .find(is_reached);
        // The supervisor does this too, but may be dead.
        let _ = self.cgroup.as_ref().map(fs::remove_dir);
        reached.map_or(ending, |resource| Ending::Limit(resource, status))
    }

    fn happened(&self, file: &str, event: &str) -> bool {
        let events = self.cgroup.as_ref().and_then(|it| fs::read_to_string(it.join(file)).ok());
        let events = events.unwrap_or_default();
        events
            .lines()
            .filter_map(|line| line.split_once(' '))
            .any(|it| it.0 == event && it.1 != "0")
    }
}

/// Adds up the processor time of all descendants. `RLIMIT_CPU` would start anew with each process.
pub(super) struct Clock {
    limit: Duration,
    looked: Instant,
    /// The ticks of each process at the last look.
    running: HashMap<u32, u64>,
    /// Those of the processes that have gone since they were seen.
    ended: u64,
}

impl Clock {
    pub(super) fn next_look(&self) -> Duration {
        CPU_INTERVAL.saturating_sub(self.looked.elapsed())
    }

    pub(super) fn is_spent(&mut self) -> bool {
        if !self.next_look().is_zero() {
            return false;
        }
        self.looked = Instant::now();
        let mut children: HashMap<u32, Vec<u32>> = HashMap::new();
        processes::all().for_each(|(pid, it)| children.entry(it.parent).or_default().push(pid));
        let keeper = std::process::id();
        let (mut pending, mut running, mut total) = (vec![keeper], HashMap::new(), 0);
        // Parents come first, so a child that is reaped meanwhile isn't counted twice.
        while let Some(pid) = pending.pop() {
            let (own, reaped) = processes::ticks(pid).unwrap_or_default();
            total += reaped;
            running.extend((pid != keeper).then_some((pid, own)));
            pending.extend(children.remove(&pid).unwrap_or_default());
        }
        let gone = self.running.iter().filter(|(pid, _)| !running.contains_key(*pid));
        self.ended += gone.map(|(_, ticks)| ticks).sum::<u64>();
        self.running = running;
        // The kernel forgets the time of children whose parent ignores `SIGCHLD`.
        let ticks = total.max(self.ended) + self.running.values().sum::<u64>();
        Duration::from_millis(ticks * 1000 / TICKS_A_SECOND) >= self.limit
    }
}
