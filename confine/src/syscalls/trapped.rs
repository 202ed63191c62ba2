//! Calls that the keeper performs, checks or refuses. Each row only decodes the arguments.

use libc::{AT_EMPTY_PATH, AT_REMOVEDIR, AT_SYMLINK_NOFOLLOW};
use rustix::io::Errno;

use super::Treatment::{Trap, TrapIf};
use super::conditions::*;
use super::{Row, numbers, rows};
use crate::keeper::files::{attributes, exec, metadata, names, open, rename, watch};
use crate::keeper::{Reply, ioctl, ipc, net, process};
use crate::sys::Ipc::{Memory, Queue, Semaphores};

const NOFOLLOW: i32 = AT_SYMLINK_NOFOLLOW;

pub(super) const COMMON: &[Row] = rows! {
    // Landlock can't carve a file out of a tree, so the keeper opens files and changes names.
    SYS_openat => TrapIf(opens::<2>, |c| open::open(c, c.path_at(0), c.int(2), c.uint(3)));
    SYS_truncate => Trap(|c| metadata::truncate(c, c.path(0), c.arg(1)));
    SYS_mkdirat => Trap(|c| names::mkdir(c, c.path_at(0), c.uint(2)));
    SYS_mknodat => Trap(|c| names::mknod(c, c.path_at(0), c.uint(2)));
    SYS_unlinkat => Trap(|c| names::unlink(c, c.path_at(0), c.flags(2, AT_REMOVEDIR)?));
    SYS_symlinkat => Trap(|c| names::symlink(c, c.path(0), c.path_at(1)));
    SYS_linkat => Trap(|c| names::link(c, c.path_at(0), c.path_at(2), c.int(4)));
    SYS_renameat => Trap(|c| rename::rename(c, c.path_at(0), c.path_at(2), 0));
    SYS_renameat2 => Trap(|c| rename::rename(c, c.path_at(0), c.path_at(2), c.uint(4)));

    // Landlock doesn't cover metadata at all, and a descriptor needs no write right for these.
    SYS_fchmod => Trap(|c| metadata::chmod(c, c.descriptor(0), c.uint(1)));
    SYS_fchmodat => Trap(|c| metadata::chmod(c, c.path_at(0), c.uint(2)));
    SYS_fchmodat2 => Trap(|c| metadata::chmod(c, c.path_at(0).with(c.flags(3, NOFOLLOW | AT_EMPTY_PATH)?), c.uint(2)));
    SYS_fchown => Trap(|c| metadata::chown(c, c.descriptor(0), c.uint(1), c.uint(2)));
    SYS_fchownat => Trap(|c| metadata::chown(c, c.path_at(0).with(c.flags(4, NOFOLLOW | AT_EMPTY_PATH)?), c.uint(2), c.uint(3)));
    SYS_utimensat => Trap(|c| metadata::utimens(c, c.path_or_descriptor(0, c.int(3)), c.arg(2)));
    SYS_setxattr => Trap(|c| attributes::set(c, c.path(0)));
    SYS_lsetxattr => Trap(|c| attributes::set(c, c.path(0).with(NOFOLLOW)));
    SYS_fsetxattr => Trap(|c| attributes::set(c, c.descriptor(0)));
    SYS_removexattr => Trap(|c| attributes::remove(c, c.path(0)));
    SYS_lremovexattr => Trap(|c| attributes::remove(c, c.path(0).with(NOFOLLOW)));
    SYS_fremovexattr => Trap(|c| attributes::remove(c, c.descriptor(0)));
    SYS_ioctl => TrapIf(is_unusual_ioctl, ioctl::ioctl);

    // Nor does it cover these ways of reading.
    SYS_getxattr => Trap(|c| attributes::get(c, c.path(0)));
    SYS_lgetxattr => Trap(|c| attributes::get(c, c.path(0).with(NOFOLLOW)));
    SYS_listxattr => Trap(|c| attributes::list(c, c.path(0)));
    SYS_llistxattr => Trap(|c| attributes::list(c, c.path(0).with(NOFOLLOW)));
    SYS_inotify_init1 => Trap(|c| watch::init(c, c.uint(0)));
    SYS_inotify_add_watch => Trap(|c| watch::add(c, c.int(0), c.path(1), c.uint(2)));

    // For the record. Landlock is what enforces.
    SYS_execve => Trap(|c| exec::exec(c, c.path(0), c.arg(1)));
    SYS_execveat => Trap(|c| exec::exec(c, c.path_at(0).with(c.int(4)), c.arg(2)));

    // A command never holds a socket that can choose its own destination.
    SYS_socket => Trap(net::socket);
    SYS_socketpair => TrapIf(is_unusual_pair, net::pair);
    SYS_bind => Trap(net::bind);
    SYS_listen => Trap(net::listen);
    SYS_connect => Trap(net::connect);
    // Fast Open and a few options would choose one after all. Apart from that, these are trapped
    // only to give the stand-in for a datagram socket its addresses and options.
    SYS_sendto => TrapIf(sends_to, net::messages::send_to);
    SYS_sendmsg => TrapIf(sends::<2>, net::messages::send_one);
    SYS_sendmmsg => TrapIf(sends::<3>, net::messages::send_many);
    SYS_recvfrom => TrapIf(wants_sender, net::messages::receive_from);
    SYS_recvmsg => TrapIf(may_be_stand_in, net::messages::receive_one);
    SYS_recvmmsg => TrapIf(may_be_stand_in, net::messages::receive_many);
    SYS_setsockopt => TrapIf(sets_option, net::options::set);
    SYS_getsockopt => TrapIf(may_be_stand_in, net::options::get);
    SYS_getsockname => TrapIf(may_be_stand_in, net::options::own_address);
    SYS_getpeername => TrapIf(may_be_stand_in, net::options::peer_address);

    // They act on any process of the same user, so the target must be in the session.
    SYS_kill => Trap(|c| process::kill(c, c.int(0), c.int(1)));
    SYS_tkill SYS_tgkill SYS_rt_sigqueueinfo SYS_rt_tgsigqueueinfo
        => TrapIf(signals_are_unscoped, |c| process::reach(c, c.int(0)));
    SYS_prlimit64 SYS_sched_setaffinity SYS_sched_setparam SYS_sched_setscheduler SYS_sched_setattr
        => TrapIf(names_process, |c| process::reach(c, c.int(0)));
    SYS_setpriority => Trap(|c| process::prioritise(c, c.int(0), c.int(1)));
    SYS_ioprio_set => Trap(|c| process::prioritise(c, c.int(0).wrapping_sub(1), c.int(1)));
    SYS_fcntl => TrapIf(sets_owner, process::set_owner);
    // Its target is a descriptor, which a thread could swap. Callers fall back to `kill`.
    SYS_pidfd_send_signal => TrapIf(signals_are_unscoped, |_| Err(Errno::NOSYS.into()));
    // Signals to the caller's own group are let through, so the keeper must never be in it.
    SYS_setpgid => TrapIf(joins_keeper, |c| c.refuse(Errno::PERM));

    // These objects are shared by the whole machine, so a command gets only those it made.
    SYS_shmget => Trap(|c| ipc::get(c, Memory, c.arg(1), c.int(2)));
    SYS_semget => Trap(|c| ipc::get(c, Semaphores, c.arg(1), c.int(2)));
    SYS_msgget => Trap(|c| ipc::get(c, Queue, 0, c.int(1)));
    SYS_shmat => Trap(|c| ipc::operate(c, Memory, 0));
    SYS_shmctl => Trap(|c| ipc::operate(c, Memory, c.int(1)));
    SYS_semop SYS_semtimedop => Trap(|c| ipc::operate(c, Semaphores, 0));
    SYS_semctl => Trap(|c| ipc::operate(c, Semaphores, c.int(2)));
    SYS_msgsnd SYS_msgrcv => Trap(|c| ipc::operate(c, Queue, 0));
    SYS_msgctl => Trap(|c| ipc::operate(c, Queue, c.int(1)));

    // The keeper can't read the arguments of a process that is not dumpable.
    SYS_prctl => TrapIf(hides_memory, |_| Ok(Reply::DONE));
    // Once the keeper is gone, a listener of the command's own would answer in its place.
    SYS_seccomp => TrapIf(makes_listener, |c| c.refuse(Errno::BUSY));
    // A user namespace brings back capabilities, and any other changes what names mean.
    SYS_clone SYS_unshare => TrapIf(makes_namespace, |c| c.refuse(Errno::PERM));

    // Refused through the keeper, so that the attempt is on the receipt.
    // They change what paths mean, or open a file without one.
    SYS_setns SYS_chroot SYS_pivot_root SYS_mount SYS_umount2 SYS_open_tree SYS_move_mount
    SYS_fsopen SYS_fsconfig SYS_fsmount SYS_fspick SYS_mount_setattr SYS_open_by_handle_at
    // They reach the user's keys, or queues that the whole machine shares.
    SYS_add_key SYS_request_key SYS_keyctl SYS_mq_open SYS_mq_unlink
    // They watch other processes, or expose much of the kernel.
    SYS_bpf SYS_perf_event_open SYS_userfaultfd SYS_fanotify_init SYS_syslog
    // They administer the machine.
    SYS_reboot SYS_kexec_load SYS_init_module SYS_finit_module SYS_delete_module SYS_swapon
    SYS_swapoff SYS_acct SYS_quotactl SYS_sethostname SYS_setdomainname SYS_settimeofday
    SYS_clock_settime SYS_vhangup
        => Trap(|c| c.refuse(Errno::PERM));
};

#[cfg(target_arch = "x86_64")]
pub(super) const LEGACY: &[Row] = rows! {
    // Older forms of calls above.
    SYS_open => TrapIf(opens::<1>, |c| open::open(c, c.path(0), c.int(1), c.uint(2)));
    SYS_creat => Trap(|c| open::open(c, c.path(0), libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC, c.uint(1)));
    SYS_mkdir => Trap(|c| names::mkdir(c, c.path(0), c.uint(1)));
    SYS_mknod => Trap(|c| names::mknod(c, c.path(0), c.uint(1)));
    SYS_unlink => Trap(|c| names::unlink(c, c.path(0), 0));
    SYS_rmdir => Trap(|c| names::unlink(c, c.path(0), AT_REMOVEDIR));
    SYS_symlink => Trap(|c| names::symlink(c, c.path(0), c.path(1)));
    SYS_link => Trap(|c| names::link(c, c.path(0), c.path(1), 0));
    SYS_rename => Trap(|c| rename::rename(c, c.path(0), c.path(1), 0));
    SYS_chmod => Trap(|c| metadata::chmod(c, c.path(0), c.uint(1)));
    SYS_chown => Trap(|c| metadata::chown(c, c.path(0), c.uint(1), c.uint(2)));
    SYS_lchown => Trap(|c| metadata::chown(c, c.path(0).with(NOFOLLOW), c.uint(1), c.uint(2)));
    SYS_utime => Trap(|c| metadata::utime(c, c.path(0), c.arg(1)));
    SYS_utimes => Trap(|c| metadata::utimes(c, c.path(0), c.arg(1)));
    SYS_futimesat => Trap(|c| metadata::utimes(c, c.path_or_descriptor(0, 0), c.arg(2)));
    SYS_inotify_init => Trap(|c| watch::init(c, 0));
};

#[cfg(not(target_arch = "x86_64"))]
pub(super) const LEGACY: &[Row] = &[];
