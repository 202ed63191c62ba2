//! A command inherits an allow-list of variables, and three descriptors.

use crate::common::{Reads, SECRET, TOLLGATE, World};

#[test]
fn the_environment_is_an_allow_list() {
    let world = World::new();
    let names =
        ["AWS_SECRET_ACCESS_KEY", "GITHUB_TOKEN", "ANTHROPIC_API_KEY", "SSH_AUTH_SOCK", "ODD"];
    let with_secrets = |launch| {
        names
            .iter()
            .fold(launch, |launch: crate::common::Launch<'_>, name| launch.env(name, SECRET))
    };
    let script = "env; cat /proc/$PPID/environ; true";
    with_secrets(world.bare()).sh("env").mentions(SECRET);
    for launch in world.every_confinement().into_iter().map(with_secrets) {
        launch.clone().env("TZ", "UTC").sh(script).mentions("TZ=UTC\n").omits(SECRET);
        let granted = launch.flags(["--env", "ODD", "--env", "SET=a=b"]);
        granted.sh("echo $ODD $SET").prints(&format!("{SECRET} a=b\n"));
    }
}

#[test]
fn no_descriptor_is_inherited_but_the_standard_three() {
    let world = World::new();
    world.write(world.outside.join("file"), SECRET);
    let calls =
        (3..1024).flat_map(|fd| ["fcntl".into(), fd.to_string(), "F_GETFD".into(), ",".into()]);
    let calls: Vec<String> = calls.collect();
    let open = |prefix: &[&str]| {
        let start = ["sh", "-c", "exec \"$@\" 3<$OUTSIDE/file 9>>$OUTSIDE/file", "sh"];
        let argv = [&start, prefix, &["probe", "-k"]].concat();
        let output = world.bare().run(argv.into_iter().chain(calls.iter().map(String::as_str)));
        output.succeeds().stdout.matches(" = ").count()
    };
    assert!(open(&[]) >= 2);
    for reads in [Reads::Watched, Reads::Direct] {
        assert_eq!(open(&[TOLLGATE, "run", "--reads", &reads.to_string(), "--"]), 0);
    }
}

#[test]
fn a_redirected_file_is_used_as_it_was_given() {
    let world = World::new();
    world.write(world.outside.join("input"), "given\n");
    let script = "cat; echo changed >/dev/stdin; probe fchmod 0 0777";
    let redirected =
        "\"$@\" <$OUTSIDE/input >$OUTSIDE/output; cd $OUTSIDE; cat input output; test ! -x input";
    let run = |prefix: &[&str]| {
        world.bare().run([&["sh", "-c", redirected, "sh"], prefix, &["sh", "-c", script]].concat())
    };
    run(&[TOLLGATE, "run", "--"]).prints("given\ngiven\n").succeeds();
    run(&[]).prints("changed\ngiven\n").fails();
}

#[test]
fn the_keeper_holds_none_of_the_supervisors_environment() {
    let world = World::new();
    let launch = world.confined().env("MADE_UP_TOKEN", SECRET);
    let mut process = launch.spawn(["sh", "-c", "echo $PPID; read line"]);
    let holds_secret = |pid: &str| {
        let environment = std::fs::read(format!("/proc/{}/environ", pid.trim())).unwrap();
        String::from_utf8_lossy(&environment).contains(SECRET)
    };
    assert!(!holds_secret(&process.line()));
    assert!(holds_secret(&process.pid().as_raw_pid().to_string()));
    process.send("\n");
    process.finish().succeeds();
}
