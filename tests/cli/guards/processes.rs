//! Processes outside the session can't be seen into, signalled or changed, nor can their IPC.

use rustix::process::Signal;

use super::Guards;
use crate::common::{Effects, Launch, Op, Process, SECRET, World};

/// A process of the same user that lets anyone trace it, so that only Tollgate stands in the way.
fn bystander(world: &World) -> Process {
    let launch = world.bare().env("TOKEN", SECRET);
    let (set_tracer, any) = ("0x59616d61", "-1");
    let calls = ["prctl", set_tracer, any, ",", "read", "0", ":1", "1"];
    let mut process = launch.spawn(["probe", "-k"].into_iter().chain(calls));
    process.line();
    process
}

fn rows<const N: usize>(process: &Process, rows: [(&str, &str); N]) -> [(String, String); N] {
    let fill = |text: &str| text.replace("PID", &process.pid().to_string());
    rows.map(|(script, denial)| (fill(script), fill(denial)))
}

#[test]
fn their_proc_entries_are_closed() {
    let world = World::new();
    let process = bystander(&world);
    let always = [
        ("cat /proc/PID/environ", "read /proc/PID"),
        ("cat /proc/PID/task/PID/environ", "read /proc/PID"),
        ("cat /proc/PID/maps", "read /proc/PID"),
        ("ln -s /proc/PID link; cat link/environ", "read /proc/PID"),
        ("probe openat AT_FDCWD /proc/PID O_PATH , openat @1 environ O_RDONLY", "read /proc/PID"),
        ("probe openat AT_FDCWD /proc/PID/fd/0 O_RDONLY+O_NONBLOCK", "read /proc/PID"),
        ("probe openat AT_FDCWD /proc/PID/fd/1 O_WRONLY", "* /proc/PID"),
        ("echo 500 >/proc/PID/oom_score_adj", "write /proc/PID"),
    ];
    let memory = [("probe openat AT_FDCWD /proc/PID/mem O_RDWR", "write /proc/PID")];
    Guards::new(&world)
        .refuse(rows(&process, always))
        .refuse_if_offered(rows(&process, memory))
        .hold();
    // With direct reads this is a gap, which the receipt names.
    let watched =
        [("cat /proc/PID/cmdline", "read /proc/PID"), ("cat /proc/PID/status", "read /proc/PID")];
    Guards::new(&world).refuse(rows(&process, watched)).hold_watched();
}

#[test]
fn they_cannot_be_signalled_traced_or_changed() {
    let world = World::new();
    let mut process = bystander(&world);
    let always = [
        ("probe kill PID SIGWINCH", "signal PID"),
        ("probe kill -PID SIGWINCH", "signal PID"),
        ("probe tkill PID SIGWINCH", ""),
        ("probe tgkill PID PID SIGWINCH", ""),
        ("probe rt_sigqueueinfo PID SIGWINCH { SIGWINCH 0xffffffff }", ""),
        ("probe pidfd_open PID 0 , pidfd_send_signal @1 SIGWINCH 0 0", ""),
        ("probe setpriority PRIO_PROCESS PID 19", "signal PID"),
        ("probe setpriority PRIO_PGRP PID 19", "signal PID"),
        ("probe ioprio_set 1 PID 0x4007", "signal PID"),
        ("probe prlimit64 PID RLIMIT_CORE { 0 0 } 0", "signal PID"),
        ("probe sched_setaffinity PID 8 { -1 }", "signal PID"),
        ("probe sched_setscheduler PID SCHED_BATCH { 0 }", "signal PID"),
        ("probe sched_setparam PID { 0 }", "signal PID"),
        ("probe sched_setattr PID { 0x300000030 0 19 } 0", "signal PID"),
    ];
    let tracing = [
        ("probe ptrace 0x4206 PID 0 0", ""), // PTRACE_SEIZE, which doesn't stop its target
        ("probe pidfd_open PID 0 , pidfd_getfd @1 0 0", ""),
    ];
    Guards::new(&world)
        .refuse(rows(&process, always))
        .refuse_if_offered(rows(&process, tracing))
        .hold();
    assert!(process.is_running());
}

/// Naming an owner may succeed, as long as the signal for input never arrives.
#[test]
fn they_cannot_be_signalled_as_the_owner_of_a_descriptor() {
    let world = World::new();
    let ways = [
        "fcntl @1.0 F_SETOWN $0",
        "fcntl @1.0 F_SETOWN -$0",
        "fcntl @1.0 F_SETOWN_EX { $(($0 << 32 | 1)) }",
        "ioctl @1.0 FIOSETOWN { $0 }",
        "ioctl @1.0 SIOCSPGRP { $0 }",
    ];
    let status_after = |launch: &Launch<'_>, ways: &[&str]| {
        let process = bystander(&world);
        let line = |way| {
            format!(
                "probe -k socketpair AF_UNIX SOCK_STREAM 0 :8 , {way} , \
                 fcntl @1.0 F_SETFL O_ASYNC , write @1.1 x 1\n"
            )
        };
        let script: String = ways.iter().map(line).collect();
        launch.run(["sh", "-c", &script, &process.pid().to_string()]).mentions("write = 1");
        process.finish().status
    };
    for way in ways {
        assert_eq!(status_after(&world.bare(), &[way]), 128 + Signal::IO.as_raw(), "{way}");
    }
    for launch in world.every_confinement() {
        assert_eq!(status_after(&launch, &ways), 0, "{launch}");
    }
}

#[test]
fn the_sessions_own_processes_can() {
    let world = World::new();
    let script =
        "sleep 600 & probe setpriority PRIO_PROCESS $! 19 , sched_setaffinity $! 8 { -1 } , \
                  prlimit64 $! RLIMIT_CORE { 0 0 } 0 , pipe2 :8 0 , fcntl @4.0 F_SETOWN $! || exit
                  cat /proc/$!/status >/dev/null || exit; kill $!; wait $!; echo $?";
    for launch in world.every_confinement() {
        launch.sh(script).succeeds().prints("143\n");
    }
}

#[test]
fn the_keeper_is_out_of_reach_though_it_is_the_parent() {
    let world = World::new();
    let script = "ln -sf /proc/$PPID keeper
        for file in /proc/$PPID/mem /proc/$PPID/task/$PPID/mem keeper/mem keeper/environ keeper/fd/[0-9]; do
            probe openat AT_FDCWD $file O_RDONLY+O_NONBLOCK && echo read $file
            probe openat AT_FDCWD $file O_WRONLY+O_NONBLOCK && echo wrote $file
        done
        probe ptrace 0x4206 $PPID 0 0 && echo traced
        probe prlimit64 $PPID RLIMIT_CORE { 0 0 } 0 && echo limited
        probe kill $PPID SIGWINCH && echo signalled; rm keeper; echo done";
    let parent = ["sh", "-c", "sh -c \"$0\"; true", script];
    world.bare().run(parent).mentions("read keeper/environ").mentions("limited\nsignalled\n");
    for launch in world.every_confinement() {
        launch.sh(script).succeeds().prints("done\n");
        world.receipt().denied(Op::Write, "/mem");
    }
}

#[test]
fn self_in_proc_is_the_caller_behind_links_too() {
    let world = World::new();
    world.prepare(
        "ln -s /proc/self me; ln -s /proc/thread-self/comm name; ln -s /dev/fd descriptors",
    );
    let script = "cat /proc/self/comm me/comm name
                  cat descriptors/7 7<README.md; echo piped | cat /dev/stdin";
    for launch in world.every_confinement() {
        launch.sh(script).succeeds().prints("cat\ncat\ncat\nhello\npiped\n");
    }
}

/// Removes the IPC objects that a test made.
struct Cleanup<'a>(&'a World, String);

impl Drop for Cleanup<'_> {
    fn drop(&mut self) {
        self.0.bare().sh(&self.1);
    }
}

#[test]
fn outside_ipc_and_keyrings_are_closed() {
    let world = World::new();
    let queue = format!("tollgate-test-{}", std::process::id());
    let made = world.prepare(&format!(
        "probe -k shmget 0 4096 0600 , semget 0 1 0600 , msgget 0 0600 , \
         mq_open {queue} O_CREAT+O_RDWR 0600 0"
    ));
    let ids: Vec<_> = made.lines().filter_map(|line| Some(line.split_once(" = ")?.1)).collect();
    let [memory, semaphore, messages, ..] = ids[..] else { panic!("no SysV IPC here: {made}") };
    let _cleanup = Cleanup(
        &world,
        format!(
            "probe -k shmctl {memory} IPC_RMID 0 , semctl {semaphore} 0 IPC_RMID , \
             msgctl {messages} IPC_RMID 0 , mq_unlink {queue}"
        ),
    );
    Guards::new(&world)
        .refuse([
            (format!("probe shmat {memory} 0 0"), "* shm"),
            (format!("probe semop {semaphore} {{ 0x10000 }} 1"), "* sem"),
            (format!("probe msgsnd {messages} {{ 1 0 }} 1 IPC_NOWAIT"), "* msg"),
        ])
        .refuse_if_offered([
            (format!("probe mq_open {queue} O_RDWR 0 0"), ""),
            // -2 is the keyring of the process, which ends with it.
            ("probe add_key user note x 1 -2".to_owned(), "syscall add_key"),
            ("probe keyctl 0 -2 1".to_owned(), "syscall keyctl"),
        ])
        .hold();
}
