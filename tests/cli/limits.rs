//! Each limit lets a modest command through, and names itself when it ends a greedy one.

use tollgate_protocol::Exit;

use crate::common::{Output, World, remark};

fn run(world: &World, limit: [&str; 2], script: &str) -> Output {
    // The time-out is a cap, should the limit fail.
    world.confined().flags(limit).flags(["--timeout", "90"]).sh(script)
}

#[track_caller]
fn reaches(world: &World, limit: [&str; 2], script: &str, status: u8) -> Output {
    let named = format!("flag:{} {}", &limit[0][2..], limit[1]);
    let output = run(world, limit, script).exits(status.into()).complains(&named);
    let exit = world.receipt().exit;
    assert!(
        matches!(&exit, Some(Exit::Limit { rule, .. }) if rule.to_string() == named),
        "{exit:?}"
    );
    output
}

#[test]
fn processor_time_is_added_up_over_all_processes() {
    let (world, limit) = (World::without_git(), ["--max-cpu", "0.5"]);
    run(&world, limit, "sleep 1").succeeds().keeps_quiet();
    reaches(&world, limit, "while :; do :; done", 152);
    let brief = "while :; do sh -c 'n=0; while [ $n -lt 5000 ]; do n=$((n+1)); done'; done";
    reaches(&world, limit, brief, 152);
    reaches(&world, limit, "(setsid sh -c 'while :; do :; done' &); sleep 90", 152);
}

#[test]
fn no_file_grows_past_the_limit() {
    let (world, limit) = (World::without_git(), ["--max-file-size", "4K"]);
    run(&world, limit, "head -c 4096 /dev/zero >f; probe truncate s:f 4000").succeeds();
    reaches(&world, limit, "ulimit -f unlimited; head -c 5000 /dev/zero >f", 153);
    reaches(&world, limit, "probe truncate s:f 5000", 153);
    assert_eq!(world.read("f").len(), 4096);

    // To change a file with a name outside, the keeper must copy it.
    world.prepare("head -c 5000 /dev/zero >$OUTSIDE/big; ln $OUTSIDE/big big");
    run(&world, limit, "chmod 600 big").fails().complains("too large");
    world.confined().sh("chmod 600 big").succeeds();
}

#[test]
fn truncate_obeys_a_limit_that_the_command_sets_itself() {
    let world = World::without_git();
    for launch in [world.bare(), world.confined()] {
        launch
            .sh(": >f; ulimit -f 1; trap '' XFSZ; probe truncate s:f 5000")
            .complains("File too large");
    }
}

#[test]
fn the_limit_on_open_files_cannot_be_raised() {
    let world = World::without_git();
    let limit = ["--max-open-files", "16"];
    let duplicate = |number| format!("ulimit -n 17; probe fcntl 0 0 {number}");
    run(&world, limit, "ulimit -Sn; ulimit -Hn").prints("16\n16\n");
    run(&world, limit, &duplicate(15)).succeeds();
    run(&world, limit, &duplicate(16)).fails();
}

#[test]
fn output_is_cut_at_the_limit() {
    let (world, limit) = (World::without_git(), ["--max-output", "6"]);
    run(&world, limit, "echo ab; echo cd >&2").succeeds().prints("ab\n");
    reaches(&world, limit, "echo 1234567", 137).prints("123456");
    reaches(&world, limit, "trap '' PIPE; while :; do echo y 2>&-; done", 137).prints("y\ny\ny\n");
    reaches(&world, limit, "echo 1234; echo 1234 >&2", 137);
}

#[test]
fn output_to_a_terminal_counts_too() {
    let world = World::without_git();
    let launch = world.confined().flags(["--max-output", "1K", "--timeout", "90"]);
    let mut terminal = launch.on_terminal(["sh", "-c", "yes >/dev/tty"]);
    terminal.expect("flag:max-output 1K");
}

#[test]
fn a_project_file_lowers_a_limit_and_never_raises_it() {
    let world = World::new();
    world.configure("max-output = 4\nmax-file-size = '1M'\n");
    world.write("tollgate.toml", "max-output = '1M'\nmax-file-size = 512\n");
    world.tollgate(["policy", "show"]).mentions("project:max-file-size 512, user:max-output 4");
    world.confined().sh("echo 12345").exits(137).complains("user:max-output 4");
    world.confined().sh("head -c 513 /dev/zero >f").exits(153).complains("project:max-file-size");
}

#[test]
fn a_bad_limit_is_an_error() {
    let world = World::without_git();
    for limit in [["--max-cpu", "0"], ["--max-memory", "lots"], ["--max-processes", "1.5"]] {
        run(&world, limit, ": >ran").exits(125).complains(&limit[0][2..]).complains("above 0");
    }
    assert!(!world.exists("ran"));
}

/// Whether this host can enforce `limit`. If not, asking for it must run nothing.
fn is_enforceable(world: &World, limit: [&str; 2]) -> bool {
    let missing = world.tollgate(["doctor", "--json"]).json()["limits_unavailable"].to_string();
    if !missing.contains(&limit[0][2..]) {
        return true;
    }
    run(world, limit, ": >ran").exits(125).complains("can't be enforced").complains("container");
    assert!(!world.exists("ran"));
    remark(&format!("no cgroup is delegated here, so {} was only seen to be refused", limit[0]));
    false
}

/// Where the cgroup that a command printed from `/proc/self/cgroup` is.
fn cgroup(line: &str) -> String {
    format!("/sys/fs/cgroup{}", line.trim().strip_prefix("0::").expect("a cgroup v2 line"))
}

#[test]
fn memory_is_limited_in_a_cgroup() {
    let (world, limit) = (World::without_git(), ["--max-memory", "24M"]);
    if is_enforceable(&world, limit) {
        let take = |size| {
            format!("grep ^0: /proc/self/cgroup; dd if=/dev/zero of=/dev/null bs={size} count=1")
        };
        let modest = run(&world, limit, &take("4M")).succeeds();
        let greedy = reaches(&world, limit, &take("64M"), 137);
        assert!([modest, greedy].iter().all(|output| !world.exists(cgroup(&output.stdout))));
    }
}

#[test]
fn processes_are_limited_in_a_cgroup() {
    let (world, limit) = (World::without_git(), ["--max-processes", "5"]);
    if is_enforceable(&world, limit) {
        run(&world, limit, "for n in 1 2 3 4; do sleep 90 & done").succeeds().keeps_quiet();
        reaches(&world, limit, "for n in 1 2 3 4 5 6; do sleep 90 & done", 2);

        let launch = world.confined().flags(limit);
        let mut process = launch.spawn(["sh", "-c", "grep ^0: /proc/self/cgroup; sleep 90"]);
        let cgroup = cgroup(&process.line());
        assert!(world.exists(&cgroup));
        process.signal(rustix::process::Signal::KILL);
        crate::common::wait_until("the cgroup is gone", || !world.exists(&cgroup));
    }
}
