//! A scripted model, and `tollgate exec` pointed at it.

use serde_json::{Value, json};

use crate::common::server::{Server, response};
use crate::common::{Launch, Output, Process, SECRET, TOLLGATE, World};

/// Server-sent events, each named by its `type` if it has one.
pub(super) fn stream(events: impl IntoIterator<Item = Value>) -> Vec<u8> {
    let event = |data: Value| match data["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {data}\n\n"),
        None => format!("data: {data}\n\n"),
    };
    response(
        200,
        &["content-type: text/event-stream"],
        String::from_iter(events.into_iter().map(event)),
    )
}

/// A Chat Completions stream of `deltas`, which counts 100 tokens in and 10 out.
pub(super) fn chat(deltas: impl IntoIterator<Item = Value>, reason: &str) -> Vec<u8> {
    let chunks = deltas.into_iter().map(|delta| json!({"choices": [{"delta": delta}]})).chain([
        json!({"choices": [{"delta": {}, "finish_reason": reason}]}),
        json!({"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 10}}),
    ]);
    [stream(chunks), b"data: [DONE]\n\n".to_vec()].concat()
}

/// A reply of words alone.
pub(super) fn say(text: &str) -> Vec<u8> {
    chat(text.split_inclusive(' ').map(|word| json!({"content": word})), "stop")
}

/// The deltas of `calls`, each with its arguments in two pieces.
pub(super) fn call_deltas(calls: &[(&str, Value)]) -> Vec<Value> {
    let deltas = calls.iter().enumerate().flat_map(|(index, (name, arguments))| {
        let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
        let (start, rest) = arguments.split_at(1);
        let function = json!({"name": name, "arguments": start});
        [
            json!({"tool_calls": [{"index": index, "id": format!("c{index}"), "function": function}]}),
            json!({"tool_calls": [{"index": index, "function": {"arguments": rest}}]}),
        ]
    });
    deltas.collect()
}

pub(super) fn calls(calls: &[(&str, Value)]) -> Vec<u8> {
    chat(call_deltas(calls), "tool_calls")
}

pub(super) fn shell(command: &str) -> Vec<u8> {
    calls(&[("shell", json!({"command": command}))])
}

/// A world, and a model that gives these responses.
pub(super) struct Scene {
    pub(super) world: World,
    pub(super) model: Server,
}

impl Scene {
    pub(super) fn new(responses: impl IntoIterator<Item = Vec<u8>>) -> Self {
        Self { world: World::new(), model: Server::scripted(responses) }
    }

    /// The key is [`SECRET`].
    pub(super) fn launch(&self) -> Launch<'_> {
        self.world.bare().env("OPENAI_API_KEY", SECRET)
    }

    pub(super) fn argv(&self, words: &[&str]) -> Vec<String> {
        let url = self.model.url();
        let start = [TOLLGATE, "exec", "--model", "openai-chat/scripted", "--base-url", &url];
        start.iter().chain(words).map(|&word| word.to_owned()).collect()
    }

    /// Starts `exec` with its input still open.
    pub(super) fn start(&self, words: &[&str]) -> Process {
        self.launch().spawn(self.argv(words))
    }

    /// Runs `exec` with a prompt and these flags.
    pub(super) fn exec(&self, flags: &[&str]) -> Output {
        self.start(&[flags, &["Do it"]].concat()).finish()
    }

    /// The tool results in the last request.
    pub(super) fn results(&self) -> Vec<String> {
        let request = self.model.received().pop().unwrap().json();
        let results =
            request["messages"].as_array().unwrap().iter().filter(|m| m["role"] == "tool");
        results.map(|message| message["content"].as_str().unwrap().to_owned()).collect()
    }
}

/// The events that `exec --json` printed.
pub(super) fn events(output: &Output) -> Vec<Value> {
    let event = |line| {
        let mut line: Value = serde_json::from_str(line).unwrap();
        assert_eq!(line["v"], 1);
        line["event"].take()
    };
    output.stdout.lines().map(event).collect()
}

/// Checks the exit status and the last line of a run with `--json` that failed.
#[track_caller]
pub(super) fn assert_failed(output: Output, status: i32, reason: &str) -> Output {
    let last = events(&output).pop().unwrap();
    let found = json!([last["type"], last["exit_code"], last["reason"]]);
    assert_eq!(found, json!(["exec_failed", status, reason]), "{output}");
    output.exits(status)
}
