//! `ioctl` is an allow-list. File systems have many requests that change a file through a
//! descriptor opened only for reading, and each new file system brings more.

use std::ops::RangeInclusive;

use rustix::fs::OFlags;
use rustix::io::Errno;
use tollgate_policy::{Effect, Op, Rule};

use super::files::metadata;
use super::net::options;
use super::{Call, Outcome, Reply};
use crate::sys::{self, SET_ATTRIBUTES, SET_FLAGS};

/// The classic terminal requests, with `FIONREAD` and its kin. A command's terminals are its own.
pub(crate) const TERMINAL: RangeInclusive<u32> = 0x5401..=0x5460;
/// `TIOCSTI`, `TIOCLINUX` and `TIOCSETD`: they type into a terminal, or load a line discipline.
pub(crate) const TYPING: [u32; 3] = [0x5412, 0x541c, 0x5423];
/// `TIOCGPTPEER`, which opens a file.
pub(crate) const OPEN_PEER: u32 = 0x5441;

/// Kinds of request that no file system uses: terminals, and the random, DRM, NVIDIA, AMD and KVM
/// devices, which but for the first two need a grant.
const DEVICE_KINDS: [u8; 6] = [b'T', b'R', b'd', b'F', b'K', 0xae];

const HARMLESS: &[u32] = &[
    0x0000_0002, // FIGETBSZ
    0x8008_6601, // FS_IOC_GETFLAGS
    0x8008_7601, // FS_IOC_GETVERSION
    0x801c_581f, // FS_IOC_FSGETXATTR
    0xc020_660b, // FS_IOC_FIEMAP
    0x4004_9409, // FICLONE, which needs a descriptor open for writing
    0x4020_940d, // FICLONERANGE, likewise
    0x8903,
    0x8904,
    0x8905,
    0x8906,
    0x8907,
    0x894b, // a socket's owner, mark, stamps and queue
    0x8910,
    0x8912,
    0x8913,
    0x8919, // an interface's name, flags and addresses
    0x891b,
    0x891d,
    0x8921,
    0x8927,
    0x8933,
    0x8942, // its mask, metric, MTU, MAC, index and queue
];

pub(crate) fn ioctl(call: &Call<'_>) -> Outcome {
    let request = call.uint(1);
    match request {
        OPEN_PEER => {
            let flags = OFlags::from_bits_retain(call.uint(2));
            let file = call.keeper.terminals.open_peer(call, call.int(0), flags)?;
            Ok(Reply::Descriptor { file, close_on_exec: flags.contains(OFlags::CLOEXEC) })
        }
        SET_FLAGS | SET_ATTRIBUTES => {
            let mut argument = [0; sys::INODE_ARGUMENT];
            let length = if request == SET_FLAGS { 4 } else { argument.len() };
            call.read(call.arg(2), &mut argument[..length])?;
            metadata::change(call, Op::Xattr, call.descriptor(0), None, |file| {
                let is_file = file.stat.is_regular() || file.stat.is_directory();
                is_file.then_some(()).ok_or(Errno::NOTTY)?;
                sys::set_inode(&file.reopen(OFlags::RDONLY)?, request == SET_FLAGS, &argument)
            })
        }
        _ if options::INTERFACE_ADDRESSES.contains(&request) => options::interface_address(call),
        _ if TYPING.contains(&request) => refuse(call, Errno::PERM),
        _ if HARMLESS.contains(&request) || DEVICE_KINDS.contains(&((request >> 8) as u8)) => {
            Ok(Reply::Continue)
        }
        _ => refuse(call, Errno::NOTTY),
    }
}

/// Programs try requests to learn what a file is, and take `ENOTTY` for an answer.
fn refuse(call: &Call<'_>, errno: Errno) -> Outcome {
    let target = format!("ioctl {:#x}", call.uint(1));
    let effect = Effect::denied(Op::Syscall, target, Rule::fixed("default:syscall"));
    call.record(Effect { probe: errno == Errno::NOTTY, ..effect })?;
    Err(errno.into())
}
