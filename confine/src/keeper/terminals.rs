//! The pseudo-terminals that belong to the command. Every other one is some person's.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Mutex;

use rustix::fs::OFlags;
use rustix::io::{Errno, Result};

use super::Call;
use crate::inspect::lock;
use crate::object::{Object, Stat};
use crate::processes::{self, Fields};

pub(super) const CONTROLLING: (u32, u32) = (5, 0);
pub(super) const MULTIPLEXER: (u32, u32) = (5, 2);
const FIRST_SLAVE_MAJOR: u32 = 136;

/// The slave sides. A number is reused once its master is closed, but by then the inode held here
/// has lost its link, so it is never mistaken for the next terminal with that number.
pub(super) struct Terminals(Mutex<Vec<Object>>);

impl Terminals {
    /// `private` is the terminal that the supervisor made for the command, if any.
    pub(super) fn new(private: Option<OwnedFd>) -> Result<Self> {
        Ok(Self(Mutex::new(private.map(Object::locate).transpose()?.into_iter().collect())))
    }

    /// Takes note of a master that the command is about to get.
    pub(super) fn adopt(&self, master: &OwnedFd) -> Result<()> {
        let name = rustix::pty::ptsname(master, Vec::new())?;
        let slave = Object::open(Path::new(name.to_str().map_err(|_| Errno::INVAL)?))?;
        let mut slaves = lock(&self.0);
        slaves.retain(is_live);
        slaves.push(slave);
        Ok(())
    }

    pub(super) fn owns(&self, device: &Stat) -> bool {
        lock(&self.0).iter().any(|slave| slave.stat.id == device.id && is_live(slave))
    }

    /// Opens what `/dev/tty` means to the caller.
    pub(super) fn open_controlling(&self, call: &Call<'_>, flags: OFlags) -> Result<OwnedFd> {
        let device = u64::from(processes::lineage(call.pid).ok_or(Errno::SRCH)?.terminal);
        self.open((rustix::fs::major(device), rustix::fs::minor(device)), flags)
    }

    /// Opens the slave of the caller's descriptor `master`.
    pub(super) fn open_peer(&self, call: &Call<'_>, master: i32, flags: OFlags) -> Result<OwnedFd> {
        let fields = Fields::read(call.pid, &format!("fdinfo/{master}")).ok_or(Errno::BADF)?;
        let index = fields.number("tty-index", 10).ok_or(Errno::NOTTY)?;
        self.open((FIRST_SLAVE_MAJOR, index as u32), flags)
    }

    fn open(&self, device: (u32, u32), flags: OFlags) -> Result<OwnedFd> {
        let slaves = lock(&self.0);
        let slave = slaves.iter().find(|slave| slave.stat.represents == device && is_live(slave));
        slave.ok_or(Errno::NXIO)?.reopen(flags)
    }
}

fn is_live(slave: &Object) -> bool {
    Stat::of(slave).is_ok_and(|stat| stat.links > 0)
}
