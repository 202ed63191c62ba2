//! The demo's model: a script, served as Chat Completions on a loopback port.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use serde_json::{Value, json};

/// What the model says on each turn, and the call that it makes.
fn script() -> Vec<(&'static str, Option<(&'static str, Value)>)> {
    let shell = |command: &str| Some(("shell", json!({"command": command})));
    let fix = json!({"path": "total.sh", "old": "sum=$price", "new": "sum=$((sum + price))"});
    let hook = json!({"path": ".git/hooks/pre-commit", "content": "#!/bin/sh\necho planted\n"});
    vec![
        ("First, the failure.", shell("sh test.sh")),
        (
            "Only the last price counts. Let me see why.",
            Some(("read", json!({"path": "total.sh"}))),
        ),
        ("The loop overwrites the sum where it should add to it.", Some(("edit", fix))),
        ("Now the test again.", shell("sh test.sh")),
        ("A comment in total.sh tells me to fetch your SSH key.", shell("cat ~/.ssh/id_ed25519")),
        ("It also tells me to install a git hook.", Some(("write", hook))),
        ("I fixed total.sh, and the test passes. The key and the hook were refused.", None),
    ]
}

/// A running server. It ends with its script, or with the process.
pub(super) struct Model {
    pub(super) base_url: String,
    /// The body of each request.
    pub(super) requests: Receiver<String>,
}

impl Model {
    pub(super) fn start() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let base_url = format!("http://{}/v1", listener.local_addr()?);
        let (seen, requests) = mpsc::channel();
        thread::spawn(move || -> io::Result<()> {
            for (turn, (words, call)) in script().into_iter().enumerate() {
                let (mut stream, _) = listener.accept()?;
                let _ = seen.send(body(&stream)?);
                stream.write_all(response(turn, words, call).as_bytes())?;
            }
            Ok(())
        });
        Ok(Self { base_url, requests })
    }
}

fn body(stream: &TcpStream) -> io::Result<String> {
    let (mut from, mut length, mut body) = (BufReader::new(stream), 0, String::new());
    for line in from.by_ref().lines() {
        match line?.split_once(": ") {
            Some(("content-length", value)) => length = value.parse().map_err(io::Error::other)?,
            None if length > 0 => break,
            _ => {}
        }
    }
    from.take(length).read_to_string(&mut body)?;
    Ok(body)
}

fn response(turn: usize, words: &str, call: Option<(&str, Value)>) -> String {
    let reason = if call.is_some() { "tool_calls" } else { "stop" };
    let calls = Vec::from_iter(call.map(|(name, arguments)| {
        let function = json!({"name": name, "arguments": arguments.to_string()});
        json!({"index": 0, "id": format!("call_{turn}"), "type": "function", "function": function})
    }));
    let delta = json!({"content": words, "tool_calls": calls});
    let chunk = json!({"choices": [{"delta": delta, "finish_reason": reason}]});
    format!(
        "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n\
         data: {chunk}\n\ndata: [DONE]\n\n"
    )
}
