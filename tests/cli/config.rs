//! Bad settings get an error that names the cause, and nothing runs.

use crate::common::{Launch, SECRET, World};

fn refuses(launch: Launch<'_>, cause: &str) {
    launch.sh("echo ran").exits(125).prints("").complains(cause).omits(SECRET);
}

#[test]
fn a_fault_in_a_policy_file_is_named_with_its_line() {
    let world = World::new();
    let faults = [
        ("hide = []\n\nwirte = ['/']\n", "tollgate.toml:3: unknown field `wirte`"),
        ("\nread = '/'\n", "tollgate.toml:2"),
        ("mode = 'open'\n", "read-only"),
        ("hide = [\n", "tollgate.toml:"),
        ("hide = ['[']\n", "hide ["),
    ];
    for (content, cause) in faults {
        world.write("tollgate.toml", content);
        refuses(world.confined(), cause);
    }
    world.write("tollgate.toml", b"\xff\xfe");
    refuses(world.confined(), "tollgate.toml");
    world.write("tollgate.toml", "");
    world.confined().sh("true").succeeds().keeps_quiet();
    world.configure(&format!("[keys]\nopenai = {SECRET}\n"));
    refuses(world.confined(), "config.toml:2");
    world.configure("");
    refuses(world.confined().flags(["--policy", "missing.toml"]), "missing.toml");
}

#[test]
fn a_project_file_that_is_no_plain_file_neither_hangs_nor_is_ignored() {
    for make in ["mkfifo tollgate.toml", "mkdir tollgate.toml", "ln -s /dev/zero tollgate.toml"] {
        let world = World::new();
        world.prepare(make);
        refuses(world.confined(), "tollgate.toml");
    }
}

#[test]
fn a_bad_flag_is_named() {
    let world = World::new();
    let flags = [
        ["--reads", "sometimes"],
        ["--timeout", "soon"],
        ["--timeout", "nan"],
        ["--env", "=x"],
        ["--hide", "["],
    ];
    for [flag, value] in flags {
        let output =
            world.confined().flags([flag, value]).sh("echo ran").prints("").complains(&flag[2..]);
        assert!([2, 125].contains(&output.status), "{output}");
    }
}

#[test]
fn the_workspace_is_the_enclosing_work_tree_and_never_home_unasked() {
    let world = World::new();
    world.write("src/a.c", "");
    let below = world.confined().directory("src");
    below.sh("echo x >../made; basename $PWD").succeeds().prints("src\n");
    below.flags(["--workspace", "."]).sh("echo x >../made").fails();
    refuses(world.confined().directory(&world.home), "--workspace");
    refuses(world.confined().directory("/"), "--workspace");
    refuses(world.confined().flags(["--workspace", "missing"]), "missing");
    world
        .confined()
        .directory(&world.home)
        .flags(["--workspace", "."])
        .sh("echo x >made")
        .succeeds();
}

#[test]
fn a_record_that_cannot_be_kept_stops_the_run() {
    let world = World::new();
    world.write(world.outside.join("file"), "");
    refuses(world.confined().env("XDG_STATE_HOME", world.outside.join("file")), "record");
}
