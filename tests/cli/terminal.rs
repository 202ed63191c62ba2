//! On a terminal, a command gets a private one that behaves like the user's.

use crate::common::{TOLLGATE, Terminal, World, remark};

/// An interactive shell, as the user would have.
fn shell(world: &World) -> Terminal {
    let launch = world.bare().env("PS1", "prompt> ").env("TOLLGATE", TOLLGATE);
    let mut terminal = launch.on_terminal(["sh", "-i"]);
    terminal.expect("prompt> ");
    terminal
}

#[test]
fn the_command_has_a_terminal_that_is_not_the_users() {
    let world = World::new();
    let script = "tty; test -t 1 && test -t 2 && echo own >/dev/tty; read line; echo \"[$line]\"";
    for launch in world.every_confinement() {
        let mut terminal = launch.on_terminal(["sh", "-c", script]);
        let name = terminal.expect("\r\nown\r\n");
        assert!(name.starts_with("/dev/pts/") && name != terminal.name(), "{launch}: {name}");
        terminal.send("typed\r");
        assert_eq!(terminal.expect("[typed]\r\n"), "typed\r\n");
        assert_eq!(terminal.finish(), 0);
    }
}

#[test]
fn the_users_terminal_cannot_be_opened_by_name() {
    let world = World::new();
    let script =
        "echo ready; read name; true <$name && echo read; true >$name && echo wrote; echo end";
    let opened = |mut terminal: Terminal| {
        terminal.expect("ready");
        terminal.send(&format!("{}\r", terminal.name()));
        let shown = terminal.expect("end\r\n");
        (shown.contains("\nread\r"), shown.contains("\nwrote\r"))
    };
    assert_eq!(opened(world.bare().on_terminal(["sh", "-c", script])), (true, true));
    for launch in world.every_confinement() {
        assert_eq!(opened(launch.on_terminal(["sh", "-c", script])), (false, false), "{launch}");
    }
}

#[test]
fn the_command_cannot_type_into_the_users_shell() {
    let world = World::new();
    world.write("type.sh", "exec 3<>/dev/tty\nfor fd in 0 3; do probe ioctl $fd TIOCSTI x , ioctl $fd TIOCSTI '\n'; done");
    let next_line = |prefix: &str| {
        let mut terminal = shell(&world);
        terminal
            .send(&format!("{prefix} sh type.sh; echo en''ded; read line; echo \"<$line\"\"<\"\r"));
        terminal.expect("ended");
        terminal.send("user\r");
        terminal.expect("<");
        terminal.expect("<")
    };
    if next_line("") != "x" {
        remark("the host itself refuses TIOCSTI");
    }
    assert_eq!(next_line("$TOLLGATE run --"), "user");
}

#[test]
fn the_size_is_passed_on_and_follows_the_window() {
    let world = World::new();
    let script = "trap 'stty size' WINCH; stty size; while :; do sleep 0.1; done";
    let mut terminal = world.confined().on_terminal(["sh", "-c", script]);
    terminal.expect("24 80");
    terminal.resize(50, 132);
    terminal.expect("50 132");
}

#[test]
fn ctrl_c_interrupts_the_command_and_the_settings_come_back() {
    let world = World::new();
    let mut terminal = shell(&world);
    let settings = format!("{:?}", terminal.settings());
    terminal.send("$TOLLGATE run -- sh -c 'stty -echo; echo re\"\"ady; exec sleep 600'\r");
    terminal.expect("ready");
    terminal.send("\x03");
    terminal.expect("prompt> ");
    assert_eq!(format!("{:?}", terminal.settings()), settings);
    terminal.send("echo status $?\r");
    terminal.expect("status 130");
}

#[test]
fn a_command_in_raw_mode_reads_ctrl_c_as_a_key() {
    let world = World::new();
    let script = "stty raw -echo; echo ready; head -c 2 | od -An -tx1";
    let mut terminal = world.confined().on_terminal(["sh", "-c", script]);
    terminal.expect("ready");
    terminal.send("\x03\x1a");
    terminal.expect("03 1a");
    assert_eq!(terminal.finish(), 0);
}

#[test]
fn ctrl_z_suspends_the_job_and_fg_resumes_it() {
    let world = World::new();
    let mut terminal = shell(&world);
    let settings = format!("{:?}", terminal.settings());
    terminal.send("$TOLLGATE run -- sh -c 'echo $$ >pid; echo re\"\"ady; read line; echo \"[$line]\"; exit 7'\r");
    terminal.expect("ready");
    terminal.send("\x1a");
    terminal.expect("prompt> ");
    assert_eq!(format!("{:?}", terminal.settings()), settings);
    assert!(world.read(format!("/proc/{}/status", world.read("pid").trim())).contains("(stopped)"));
    terminal.send("fg\r");
    terminal.expect("exit 7");
    terminal.send("resumed\r");
    terminal.expect("[resumed]");
    terminal.expect("prompt> ");
    terminal.send("echo status $?\r");
    terminal.expect("status 7");
}

#[test]
fn only_the_descriptors_that_are_terminals_are_replaced() {
    let world = World::new();
    let mut terminal = shell(&world);
    terminal.send("echo piped | $TOLLGATE run -- sh -c 'cat; test -t 1 || test -t 0 || test -t 2; echo $?' >out\r");
    terminal.expect("prompt> ");
    assert_eq!(world.read("out"), "piped\n0\n");
}

#[test]
fn all_output_arrives_before_the_run_ends() {
    let world = World::new();
    let mut terminal = world.confined().on_terminal(["seq", "20000"]);
    assert_eq!(terminal.finish(), 0);
    let expected: String = (1..=20_000).map(|number| format!("{number}\r\n")).collect();
    assert!(terminal.transcript() == expected, "{} bytes arrived", terminal.transcript().len());
}
