//! How a run ends, and that nothing outlives it.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fd::OwnedFd;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use tollgate_protocol::Exit;

use crate::common::{Effects, Launch, Op, PATIENCE, Process, World, scaled};

/// A process that the test started, held so that its id can't come to mean another.
struct Watched(OwnedFd);

impl Watched {
    fn new(pid: &str) -> Self {
        Self(pidfd_open(Pid::from_raw(pid.parse().unwrap()).unwrap(), PidfdFlags::empty()).unwrap())
    }

    fn ends_within(&self, time: Timespec) -> bool {
        poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&time)).unwrap() > 0
    }

    fn has_ended(&self) -> bool {
        self.ends_within(Timespec::default())
    }

    fn ends(&self) -> bool {
        self.ends_within(PATIENCE.try_into().unwrap())
    }

    fn kill(&self) {
        let _ = pidfd_send_signal(&self.0, Signal::KILL);
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A shell that waits for a line of input, with its parent, itself, and a descendant that has
/// left its session, lost its parent and ignores polite signals.
fn family(launch: &Launch<'_>, then: &str) -> (Process, [Watched; 3]) {
    let script = format!(
        "echo $PPID; echo $$
         (trap '' TERM HUP; setsid sh -c 'echo $$; exec sleep 600 >/dev/null 2>&1' &)
         read line; {then}"
    );
    let mut process = launch.spawn(["sh", "-c", &script]);
    let family = [(); 3].map(|()| Watched::new(&process.line()));
    (process, family)
}

#[test]
fn the_status_is_the_commands_as_a_shell_reports_it() {
    let world = World::new();
    let launch = world.confined();
    for status in [0, 1, 2, 3, 42, 255] {
        launch.sh(&format!("exit {status}")).exits(status).prints("").keeps_quiet();
        assert_eq!(world.receipt().exit, Some(Exit::Code(status)));
    }
    launch.sh("kill -KILL $$").exits(137);
    assert_eq!(world.receipt().exit, Some(Exit::Signal(9)));
    launch.run(["no-such-program"]).exits(127).complains("no-such-program");
    launch.run(["./README.md"]).exits(126).complains("README.md");
}

#[test]
fn input_output_and_arguments_pass_unchanged() {
    let world = World::new();
    let mut process = world.confined().spawn([
        "sh",
        "-c",
        "cat; printf '[%s]' \"$@\" >&2",
        "sh",
        "",
        "a b",
        "--read",
    ]);
    process.send("first\n");
    assert_eq!(process.line(), "first");
    process.send("\0\r\nlast");
    assert_eq!(process.finish().succeeds().prints("\0\r\nlast").stderr, "[][a b][--read]");
    world.confined().sh("yes | head -n 1").succeeds().prints("y\n").keeps_quiet();
}

#[test]
fn a_denial_is_reported_and_fails_the_run_only_on_request() {
    let world = World::new();
    let script = "{ echo x >.envrc; } 2>/dev/null; exit $0";
    let output = world.confined().run(["sh", "-c", script, "0"]).succeeds().prints("");
    output.complains("default:protect .envrc").complains("--write .envrc");
    let strict = world.confined().flags(["--fail-on-denial"]);
    strict.run(["sh", "-c", script, "0"]).exits(3);
    strict.run(["sh", "-c", script, "7"]).exits(7);
    strict.sh("git status --short; cat ~/.curlrc 2>/dev/null; true").succeeds().keeps_quiet();
}

#[test]
fn nothing_outlives_the_command() {
    let world = World::new();
    for launch in world.every_confinement() {
        let (process, family) = family(&launch, "echo hi");
        assert!(!family[2].has_ended());
        process.finish().succeeds().prints("hi\n");
        assert!(family.iter().all(Watched::has_ended), "{launch}");
    }
    world.confined().sh("setsid sleep 600 & echo hi").succeeds().prints("hi\n");
}

#[test]
fn a_time_out_ends_everything() {
    let world = World::new();
    let script = "trap '' TERM; setsid sleep 600 & sleep 600";
    world.confined().flags(["--timeout", "0.5"]).sh(script).exits(124).complains("timed out");
    assert!(matches!(world.receipt().exit, Some(Exit::TimeoutMs(_))));
    world.confined().flags(["--timeout", "600"]).sh("exit 5").exits(5);
}

#[test]
fn signals_to_tollgate_reach_the_command() {
    let world = World::new();
    let signals = [
        ("TERM", Signal::TERM),
        ("INT", Signal::INT),
        ("HUP", Signal::HUP),
        ("USR1", Signal::USR1),
    ];
    for (name, signal) in signals {
        let script =
            format!("trap 'echo caught; exit 9' {name}; echo ready; while :; do sleep 0.1; done");
        let mut process = world.confined().spawn(["sh", "-c", &script]);
        process.line();
        process.signal(signal);
        process.finish().exits(9).prints("caught\n");
    }
    let (process, family) = family(&world.confined(), "");
    process.signal(Signal::TERM);
    assert!(family[1].ends());
    process.finish().exits(143);
    assert!(family.iter().all(Watched::has_ended));
}

#[test]
fn killing_the_supervisor_ends_everything() {
    let world = World::new();
    for launch in world.every_confinement() {
        let (process, family) = family(&launch, "touch survived");
        process.signal(Signal::KILL);
        assert!(family.iter().all(Watched::ends), "{launch}");
        process.finish().exits(137);
        assert!(!world.exists("survived"));
        assert_eq!(world.session()["state"], "unfinished");
    }
}

#[test]
fn killing_the_keeper_ends_everything() {
    let world = World::new();
    for launch in world.every_confinement() {
        let (process, family) = family(&launch, "touch survived");
        family[0].kill();
        assert!(family.iter().all(Watched::ends), "{launch}");
        process.finish().exits(125).complains("keeper");
        assert!(!world.exists("survived"));
        assert!(matches!(world.receipt().exit, Some(Exit::Error(_))));
    }
}

/// Both are stopped first, so that neither can end the command before it dies itself.
#[test]
fn an_orphan_of_both_can_change_nothing() {
    let world = World::new();
    let calls = "getppid , getpid , read 0 :1 1 , mkdirat AT_FDCWD made 0755 , \
                 openat AT_FDCWD README.md O_RDWR , fchmodat AT_FDCWD README.md 0777 , \
                 seccomp SECCOMP_SET_MODE_FILTER SECCOMP_FILTER_FLAG_NEW_LISTENER { 1 { 0x7fff000000000006 } }";
    // The shell may be killed with its parent, so a child of it makes the calls.
    let script = format!("echo $PPID; probe -k prctl PR_SET_NO_NEW_PRIVS 1 , {calls}; true");
    let mut process = world.confined().spawn(["sh", "-c", &script]);
    let keeper = Watched::new(&process.line());
    let [.., probe] = [(); 3].map(|()| process.line());
    let _probe = Watched::new(probe.trim_start_matches("getpid = "));
    process.signal(Signal::STOP);
    keeper.kill();
    assert!(keeper.ends());
    process.signal(Signal::KILL);
    let output = process.finish();
    let succeeded: Vec<_> = output.stdout.lines().filter(|line| line.contains(" = ")).collect();
    assert!(matches!(succeeded[..], [] | ["read = 0"]), "{output}");
    assert!(!world.exists("made"));
    assert_eq!(world.bare().sh(&script).stdout.matches(" = ").count(), 8);
}

#[test]
fn no_performed_effect_is_lost_when_the_supervisor_is_killed() {
    let script =
        "echo $PPID; n=0; while [ $n -lt 20000 ]; do n=$((n + 1)); : >file-$n; echo $n; done";
    for round in 0..scaled(20) {
        let world = World::without_git();
        let mut process = world.confined().spawn(["sh", "-c", script]);
        let keeper = Watched::new(&process.line());
        (0..=round * 37).for_each(|_| drop(process.line()));
        process.signal(Signal::KILL);
        assert!(keeper.ends());
        process.finish();

        let receipt = world.receipt();
        let written = receipt.effects.iter().filter(|effect| effect.op == Op::Write);
        let recorded: Vec<_> = written.map(|effect| effect.target.clone()).collect();
        let made = std::fs::read_dir(&world.workspace).unwrap().count();
        let expected: Vec<_> = (1..=recorded.len()).map(|n| format!("file-{n}")).collect();
        assert_eq!(recorded, expected);
        assert!((made..=made + 1).contains(&recorded.len()), "{made} files\n{}", receipt.listing());
    }
}

#[test]
fn an_effect_that_cannot_be_recorded_is_not_performed() {
    let world = World::without_git();
    let script = "n=0; while [ $n -lt 2000 ]; do n=$((n + 1)); true >file-$n; done";
    let limited = "trap '' XFSZ; ulimit -f 64; exec \"$@\"";
    let run = [crate::common::TOLLGATE, "run", "--", "sh", "-c", script];
    world
        .bare()
        .run([&["sh", "-c", limited, "sh"], &run[..]].concat())
        .exits(125)
        .complains("record");
    let receipt = world.receipt();
    let made: Vec<_> = std::fs::read_dir(&world.workspace).unwrap().collect();
    assert!((1..2000).contains(&made.len()), "{} files", made.len());
    for entry in made {
        receipt.allowed(Op::Write, entry.unwrap().file_name().to_str().unwrap());
    }
}
