//! Ways round the filter are shut, and a host that can't confine is refused.

use super::Guards;
use crate::common::{Effects, Op, World};

#[test]
fn other_entry_points_and_namespaces_are_refused() {
    let other_abis = [("probe int80 20", ""), ("probe X32+getpid", "")];
    Guards::new(&World::new())
        .refuse_if_offered(other_abis.into_iter().filter(|_| cfg!(target_arch = "x86_64")).map(
            // A kernel without that ABI may answer with a signal.
            |(script, denial)| (format!("{script} || exit 1"), denial),
        ))
        .refuse_if_offered([
            ("probe io_uring_setup 1 :120 >/dev/null", ""),
            ("probe unshare CLONE_NEWUSER", "syscall unshare"),
            ("probe clone CLONE_NEWUSER+SIGCHLD 0 0 0 0", "syscall clone"),
            ("probe clone3 { CLONE_NEWUSER 0 0 0 SIGCHLD } 64", ""),
            ("on-host listener true || exit 1", ""),
        ])
        .hold();
}

#[test]
fn a_command_may_add_a_filter_of_its_own() {
    World::new().confined().sh("on-host no-landlock cat README.md").succeeds().prints("hello\n");
}

#[test]
fn a_process_that_hides_its_memory_is_still_served_and_judged() {
    let world = World::new();
    let script = "probe -k prctl PR_SET_DUMPABLE 0 , mkdirat AT_FDCWD made 0755 , \
                  openat AT_FDCWD .envrc O_CREAT+O_WRONLY 0644";
    world.confined().sh(script).prints("prctl = 0\nmkdirat = 0\nopenat: Permission denied\n");
    world.receipt().denied(Op::Write, ".envrc");
}

#[test]
fn privileges_cannot_be_gained() {
    let world = World::new();
    for launch in world.every_confinement() {
        launch.sh("grep NoNewPrivs /proc/self/status").prints("NoNewPrivs:\t1\n");
    }
}

#[test]
fn a_kernel_without_landlock_is_refused() {
    let world = World::new();
    world.confined().on_host("no-landlock").sh("touch ran").exits(125).complains("Landlock");
    assert!(!world.exists("ran"));
    world.bare().on_host("no-landlock").sh("touch ran").succeeds();
}

#[test]
fn a_host_whose_listener_is_taken_is_refused() {
    let world = World::new();
    world.confined().on_host("listener").sh("touch ran").exits(125).complains("listener");
    assert!(!world.exists("ran"));
    world.bare().on_host("listener").sh("touch ran").succeeds();
}
