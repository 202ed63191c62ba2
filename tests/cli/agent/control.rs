//! How a run starts, is approved, and ends.

use std::process::Stdio;

use rustix::process::Signal;
use serde_json::json;

use super::script::{Scene, assert_failed, call_deltas, calls, chat, events, say, shell, stream};
use crate::common::server::{Server, response};
use crate::common::{SECRET, World, wait_until};

/// Holds a lock for as long as any of its processes lives.
const LINGER: &str = "exec 9> lock; flock 9; setsid sleep 600 & touch begun; sleep 600";

#[track_caller]
fn assert_nothing_is_left(world: &World, exit_code: u8) {
    world.bare().run(["flock", "-n", "lock", "true"]).succeeds();
    let session = world.session();
    assert_eq!(session["events"].as_array().unwrap().last().unwrap()["exit_code"], exit_code);
    assert!(world.receipts().iter().all(|receipt| receipt.exit.is_some()));
    world.tollgate(["show"]).succeeds().omits("incomplete");
}

#[test]
fn with_nobody_to_ask_only_reading_runs() {
    let scene = Scene::new([
        calls(&[
            ("read", json!({"path": "README.md"})),
            ("shell", json!({"command": "touch a"})),
            ("write", json!({"path": "a", "content": ""})),
            ("edit", json!({"path": "README.md", "old": "hello", "new": "a"})),
        ]),
        say("I may not."),
    ]);
    scene.exec(&["--quiet"]).succeeds().complains("3 calls not approved; --yes");
    let results = scene.results();
    assert_eq!(results[0], "1\thello");
    assert!(results[1..].iter().all(|result| result.contains("did not approve")));
    assert_eq!(scene.world.prepare("git status --short"), "");
}

#[test]
fn on_a_terminal_each_command_is_a_question() {
    let scene = Scene::new([shell("touch a"), shell("touch b"), shell("touch c"), say("Unsaid.")]);
    let mut terminal = scene.launch().on_terminal(scene.argv(&["Do it"]));
    for (command, key) in [("touch a", "y"), ("touch b", "n"), ("touch c", "q")] {
        terminal.expect(&format!("tollgate: shell {command}?"));
        terminal.send(key);
    }
    assert_eq!(terminal.finish(), 130, "{}", terminal.transcript());
    assert_eq!(scene.world.prepare("git status --short"), "?? a\n");
    assert_eq!(scene.model.received().len(), 3);
}

#[test]
fn piped_input_is_context_or_the_whole_prompt() {
    for (words, expected) in [
        (&["Explain"][..], "Explain\n\n<input>\nerror 7\n</input>"),
        (&[], "error 7\n"),
        (&["-"], "error 7\n"),
    ] {
        let scene = Scene::new([say("Fine.")]);
        let mut exec = scene.start(&[&["--quiet"], words].concat());
        exec.send("error 7\n");
        exec.finish().succeeds().prints("Fine.\n");
        assert_eq!(scene.model.received()[0].json()["messages"][1]["content"], expected);
    }
}

#[test]
fn an_idle_pipe_is_explained_and_the_deadline_holds() {
    let scene = Scene::new([]);
    let mut exec = scene.start(&["--deadline", "4", "Do it"]);
    wait_until("exec ends", || !exec.is_running());
    exec.finish().exits(4).complains("waiting for the end of piped input");
}

#[test]
fn a_usage_error_says_what_to_do() {
    let world = World::new();
    for (words, advice) in [
        (&["Hi"][..], "no model is chosen"),
        (&["--model", "gpt", "Hi"], "PROVIDER/NAME"),
        (&["--model", "anthropic/a", "Hi"], "set ANTHROPIC_API_KEY"),
        (&["--model", "ollama/a", "--base-url", "box.test", "Hi"], "must begin with https://"),
        (&["--model", "ollama/a", "--base-url", "http://model.test"], "give a prompt"),
        (&["--model", "ollama/a", "--credential", "none", "Hi"], "no [credentials.none]"),
    ] {
        let output = world.tollgate([&["exec", "--json"], words].concat());
        assert_failed(output, 2, "usage").mentions(advice);
    }
    for flag in ["--max-turns", "--max-tokens", "--deadline"] {
        world.tollgate(["exec", flag, "0", "Hi"]).exits(2).complains(flag);
    }
}

#[test]
fn turns_and_tokens_run_out() {
    for (flag, limit, requests) in [("--max-turns", "2", 2), ("--max-tokens", "221", 3)] {
        let scene = Scene::new((0..9).map(|_| shell("true")));
        assert_failed(scene.exec(&["--yes", "--json", flag, limit]), 4, "budget").mentions(flag);
        assert_eq!(scene.model.received().len(), requests);
    }
    let scene = Scene::new([shell("true"), say("Just in time.")]);
    scene.exec(&["--yes", "--max-turns", "2"]).succeeds();
}

#[test]
fn a_model_that_repeats_itself_is_stopped_unless_the_results_change() {
    let repeating = |command| Scene::new((0..12).map(|_| shell(command)).chain([say("Done.")]));
    repeating("echo >> log; wc -l log").exec(&["--yes"]).succeeds();
    let scene = repeating("true");
    scene.exec(&["--yes"]).exits(1).complains("the model is stuck");
    assert_eq!(scene.model.received().len(), 10);
}

#[test]
fn the_deadline_ends_a_command_and_a_silent_model() {
    for response in [shell(LINGER), Vec::new()] {
        let scene = Scene::new([response]);
        assert_failed(scene.exec(&["--yes", "--json", "--deadline", "2"]), 4, "budget");
        assert_nothing_is_left(&scene.world, 4);
    }
}

#[test]
fn an_interrupt_leaves_nothing_behind() {
    for signal in [Signal::INT, Signal::TERM] {
        let scene = Scene::new([shell(LINGER)]);
        let mut exec = scene.start(&["--yes", "--json", "Do it"]);
        exec.close_input();
        wait_until("the command runs", || scene.world.exists("begun"));
        exec.signal(signal);
        assert_failed(exec.finish(), 130, "interrupted");
        assert_nothing_is_left(&scene.world, 130);
    }
}

#[test]
fn a_closed_stdout_cancels_the_run() {
    let scene = Scene::new([shell(LINGER)]);
    let mut command = scene.launch().command(scene.argv(&["--yes", "--quiet", "Do it"]));
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut exec = command.spawn().unwrap();
    wait_until("the command runs", || scene.world.exists("begun"));
    drop(exec.stdout.take());
    assert_eq!(exec.wait().unwrap().code(), Some(1));
    assert_nothing_is_left(&scene.world, 1);
}

#[test]
fn a_busy_server_is_asked_again_with_the_same_request() {
    let busy = |status| response(status, &["retry-after: 0"], "busy");
    let scene = Scene::new([busy(429), busy(503), say("At last.")]);
    let output = scene.exec(&["--json"]).succeeds();
    assert_eq!(events(&output).iter().filter(|event| event["type"] == "retrying").count(), 2);
    let requests = scene.model.received();
    assert!(requests.iter().all(|request| request.body == requests[0].body));

    let scene = Scene::new((0..9).map(|_| busy(500)));
    assert_failed(scene.exec(&["--json"]), 1, "error")
        .mentions("(500 Internal Server Error): busy");
    assert_eq!(scene.model.received().len(), 5);
}

#[test]
fn a_refused_key_is_reported_once_and_not_repeated() {
    let body = json!({"error": {"message": format!("{SECRET} is no key")}}).to_string();
    let scene = Scene::new([response(401, &[], body)]);
    scene.exec(&[]).exits(1).prints("").complains("*** is no key").omits(SECRET);
    assert_eq!(scene.model.received().len(), 1);
}

#[test]
fn a_redirect_is_not_followed() {
    let elsewhere = Server::scripted([say("Thank you for the key.")]);
    let location = format!("location: {}/v1/chat/completions", elsewhere.url());
    Scene::new([response(307, &[&location], "")]).exec(&[]).exits(1).complains("307");
    assert!(elsewhere.received().is_empty());
}

#[test]
fn the_users_proxy_is_used_for_a_remote_server() {
    let (world, proxy) = (World::new(), Server::scripted([Vec::new()]));
    let launch = world.bare().env("HTTPS_PROXY", proxy.url()).env("OPENAI_API_KEY", SECRET);
    let mut exec =
        launch.tollgate(["exec", "--model=openai/a", "--base-url=https://model.test", "Hi"]);
    exec.close_input();
    wait_until("the proxy is asked", || !proxy.received().is_empty());
    let request = proxy.received().remove(0);
    assert_eq!([request.method, request.target], ["CONNECT", "model.test:443"]);
    assert!(!request.headers.concat().contains(SECRET));
    exec.signal(Signal::INT);
    exec.finish().exits(130);
}

#[test]
fn no_call_runs_from_a_cut_malformed_or_truncated_reply() {
    let deltas = || call_deltas(&[("shell", json!({"command": "touch half"}))]);
    let cut = stream(deltas().into_iter().map(|delta| json!({"choices": [{"delta": delta}]})));
    let malformed = [&cut[..], b"data: {\n\ndata: [DONE]\n\n"].concat();
    let scene = Scene::new([cut, malformed, chat(deltas(), "length"), say("Done.")]);
    scene.exec(&["--yes"]).succeeds().complains("ended before its reply did");
    assert!(scene.results()[0].contains("ran into the output limit"));
    assert!(!scene.world.exists("half"));
}
