//! On a terminal, a hidden or protected file is asked about while the command waits.

use crate::common::{Effects, Op, SECRET, Terminal, World};

/// The end of the question.
const KEYS: &str = "no and stop: ";

fn world() -> World {
    let world = World::new();
    world.write(".env", format!("API_TOKEN={SECRET}\nMODE=test\n"));
    world
}

fn asked(world: &World, script: &str) -> Terminal {
    let mut terminal = world.confined().on_terminal(["sh", "-c", script]);
    terminal.expect(KEYS);
    terminal
}

#[test]
fn yes_opens_the_file_and_masks_its_values() {
    let world = world();
    let mut terminal = asked(&world, ". ./.env; /bin/echo $MODE $API_TOKEN ${#API_TOKEN}");
    let question = terminal.transcript();
    assert!(question.contains("read .env?") && question.contains("program  /"), "{question}");
    terminal.send("y");
    terminal.expect(&format!("test [masked] {}", SECRET.len()));
    assert_eq!(terminal.finish(), 0);
    assert!(world.receipt().allowed(Op::Read, ".env").rule.as_str().starts_with("answer:once"));
    world.tollgate(["show", "--json"]).succeeds().mentions("[masked]").omits(SECRET);
}

#[test]
fn no_holds_for_the_rest_of_the_command() {
    let world = world();
    let mut terminal = asked(&world, "cat .env; cat .env");
    terminal.send("n");
    assert_eq!(terminal.finish(), 1);
    assert_eq!(terminal.transcript().matches(KEYS).count(), 1);
    assert!(world.receipt().denied(Op::Read, ".env").rule.as_str().starts_with("answer:no"));
}

#[test]
fn stop_ends_the_command() {
    let world = world();
    let mut terminal = asked(&world, "echo x >.envrc; sleep 100; echo >after");
    terminal.send("q");
    assert_eq!(terminal.finish(), 137);
    assert!(!world.exists(".envrc") && !world.exists("after"));
}

#[test]
fn twenty_at_once_make_one_question() {
    let world = world();
    let script = "for n in $(seq 20); do wc -l <.env & done; wait";
    let mut terminal = asked(&world, script);
    terminal.send("s");
    assert_eq!(terminal.finish(), 0);
    let transcript = terminal.transcript();
    assert_eq!((transcript.matches(KEYS).count(), transcript.matches("\n2\r").count()), (1, 20));
}

#[test]
fn always_is_kept_outside_the_workspace_until_it_is_revoked() {
    let world = world();
    let mut terminal = asked(&world, "cat .env");
    terminal.send("a");
    assert_eq!(terminal.finish(), 0);
    assert_eq!(world.prepare("git status --short"), "?? .env\n");
    world.confined().sh("cat .env").succeeds().prints("API_TOKEN=[masked]\nMODE=test\n");
    world.confined().sh("echo >.env").fails();
    world.tollgate(["policy", "grants"]).succeeds().prints("read .env\n");
    world.tollgate(["policy", "revoke", "other"]).fails();
    world.tollgate(["policy", "revoke", ".env"]).succeeds();
    world.confined().sh("cat .env").fails();
}

#[test]
fn keys_typed_before_the_question_do_not_answer_it() {
    let world = world();
    let script = "echo ready; until [ -e go ]; do sleep 0.01; done; cat .env";
    let mut terminal = world.confined().on_terminal(["sh", "-c", script]);
    terminal.expect("ready");
    terminal.send("y");
    world.write("go", "");
    terminal.expect(KEYS);
    terminal.send("n");
    assert_eq!(terminal.finish(), 1);
}

#[test]
fn a_flood_of_questions_is_cut_off() {
    let world = World::new();
    (0..30).for_each(|n| world.write(format!(".env.{n}"), SECRET));
    let mut terminal = world.confined().on_terminal(["sh", "-c", "cat .env.*"]);
    for _ in 0..10 {
        terminal.expect(KEYS);
        terminal.send("n");
    }
    assert_eq!(terminal.finish(), 1);
    assert_eq!(terminal.transcript().matches(KEYS).count(), 10);
}

#[test]
fn a_handled_signal_reaches_a_command_that_waits_for_an_answer() {
    let world = world();
    let script = "trap 'echo >handled; exit 7' USR1; echo $$ >pid; read line <.env";
    let mut terminal = asked(&world, script);
    world.prepare("kill -USR1 $(cat pid)");
    assert_eq!(terminal.finish(), 7);
    assert!(world.exists("handled"));
}
