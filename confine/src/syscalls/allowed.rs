//! Calls that go straight to the kernel.

use super::Treatment::Allow;
use super::{Row, numbers, rows};

pub(super) const COMMON: &[Row] = rows! {
    // They use a descriptor, whose rights were judged when it was opened.
    SYS_read SYS_write SYS_pread64 SYS_pwrite64 SYS_readv SYS_writev SYS_preadv SYS_pwritev
    SYS_preadv2 SYS_pwritev2 SYS_lseek SYS_close SYS_close_range SYS_dup SYS_dup3 SYS_sendfile
    SYS_splice SYS_tee SYS_vmsplice SYS_copy_file_range SYS_ftruncate SYS_fallocate SYS_fsync
    SYS_fdatasync SYS_sync SYS_syncfs SYS_sync_file_range SYS_fadvise64 SYS_readahead SYS_cachestat
    SYS_flock SYS_getdents64 SYS_fgetxattr SYS_flistxattr SYS_inotify_rm_watch
    SYS_io_setup SYS_io_destroy SYS_io_submit SYS_io_cancel SYS_io_getevents SYS_io_pgetevents
        => Allow;

    // They show names and sizes but no content. Trapping them would be slow, and would make them
    // fail with `EINTR`, which no program expects.
    SYS_fstat SYS_newfstatat SYS_statx SYS_statfs SYS_fstatfs SYS_readlinkat SYS_faccessat
    SYS_faccessat2 SYS_getcwd SYS_chdir SYS_fchdir SYS_umask SYS_name_to_handle_at
        => Allow;

    // They make or wait on descriptors that lead nowhere outside.
    SYS_pipe2 SYS_eventfd2 SYS_signalfd4 SYS_timerfd_create SYS_timerfd_settime SYS_timerfd_gettime
    SYS_memfd_create SYS_epoll_create1 SYS_epoll_ctl SYS_epoll_pwait SYS_epoll_pwait2 SYS_ppoll
    SYS_pselect6
        => Allow;

    // They use a socket, and a command holds none that can choose where it leads.
    SYS_accept SYS_accept4 SYS_shutdown
        => Allow;

    // The caller's own memory.
    SYS_brk SYS_mmap SYS_munmap SYS_mremap SYS_mprotect SYS_madvise SYS_msync SYS_mincore SYS_mlock
    SYS_mlock2 SYS_munlock SYS_mlockall SYS_munlockall SYS_remap_file_pages SYS_mbind SYS_mseal
    SYS_get_mempolicy SYS_set_mempolicy SYS_set_mempolicy_home_node SYS_membarrier SYS_pkey_alloc
    SYS_pkey_free SYS_pkey_mprotect SYS_map_shadow_stack SYS_shmdt
        => Allow;

    // The caller's own threads, signals, timers and limits.
    SYS_exit SYS_exit_group SYS_wait4 SYS_waitid SYS_futex SYS_futex_waitv SYS_futex_wake
    SYS_futex_wait SYS_futex_requeue SYS_set_tid_address SYS_set_robust_list SYS_rseq
    SYS_sched_yield SYS_restart_syscall SYS_rt_sigaction SYS_rt_sigprocmask SYS_rt_sigreturn
    SYS_rt_sigpending SYS_rt_sigsuspend SYS_rt_sigtimedwait SYS_sigaltstack SYS_nanosleep
    SYS_clock_nanosleep SYS_getitimer SYS_setitimer SYS_timer_create SYS_timer_delete
    SYS_timer_settime SYS_timer_gettime SYS_timer_getoverrun SYS_setsid SYS_getrlimit SYS_setrlimit
    SYS_personality
        => Allow;

    // They only ask.
    SYS_getpid SYS_getppid SYS_gettid SYS_getpgid SYS_getsid SYS_getuid SYS_geteuid SYS_getgid
    SYS_getegid SYS_getresuid SYS_getresgid SYS_getgroups SYS_capget SYS_getrusage SYS_times
    SYS_getpriority SYS_ioprio_get SYS_sched_getaffinity SYS_sched_getparam SYS_sched_getscheduler
    SYS_sched_getattr SYS_sched_get_priority_max SYS_sched_get_priority_min
    SYS_sched_rr_get_interval SYS_getcpu SYS_uname SYS_sysinfo SYS_getrandom SYS_clock_gettime
    SYS_clock_getres SYS_gettimeofday SYS_pidfd_open
        => Allow;

    // Without capabilities they can only give something up.
    SYS_setuid SYS_setgid SYS_setreuid SYS_setregid SYS_setresuid SYS_setresgid SYS_setfsuid
    SYS_setfsgid SYS_setgroups SYS_capset SYS_landlock_create_ruleset SYS_landlock_add_rule
    SYS_landlock_restrict_self
        => Allow;

    // They need the right to trace their target, which Landlock gives only inside the command's
    // own domain. Debuggers work, and the keeper is out of reach.
    SYS_ptrace SYS_process_vm_readv SYS_process_vm_writev SYS_process_madvise SYS_pidfd_getfd
    SYS_kcmp SYS_get_robust_list SYS_move_pages SYS_migrate_pages
        => Allow;
};

#[cfg(target_arch = "x86_64")]
pub(super) const LEGACY: &[Row] = rows! {
    // Older forms of calls above.
    SYS_stat SYS_lstat SYS_access SYS_readlink SYS_getdents SYS_dup2 SYS_pipe SYS_poll SYS_select
    SYS_epoll_create SYS_epoll_wait SYS_eventfd SYS_signalfd SYS_pause SYS_alarm SYS_time SYS_fork
    SYS_vfork SYS_getpgrp SYS_arch_prctl
        => Allow;
};

#[cfg(not(target_arch = "x86_64"))]
pub(super) const LEGACY: &[Row] = &[];
