//! The prompt, and the input that is piped in as its context.

use std::io::{self, IsTerminal, Read};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

const MAX_INPUT: usize = 1 << 20;
/// How long input may take before the wait is explained.
const PATIENCE: Duration = Duration::from_secs(2);

/// What the model is asked: `prompt`, the piped input, or both.
pub(super) fn task(prompt: Option<&str>) -> Result<String, String> {
    let input = if io::stdin().is_terminal() { String::new() } else { piped()? };
    let prompt = prompt.filter(|prompt| *prompt != "-").unwrap_or_default();
    match (prompt.trim(), input.trim()) {
        ("", "") => Err("there is nothing to do: give a prompt, or pipe one in".to_owned()),
        (_, "") => Ok(prompt.to_owned()),
        ("", _) => Ok(input),
        _ => Ok(format!("{prompt}\n\n<input>\n{}\n</input>", input.trim_end_matches('\n'))),
    }
}

/// A slow producer and a pipe that nobody will ever close look the same. Going on without the
/// input would run the wrong task, so this waits, and says what for.
fn piped() -> Result<String, String> {
    let (reading, finished) = mpsc::channel::<()>();
    thread::spawn(move || {
        if finished.recv_timeout(PATIENCE) == Err(mpsc::RecvTimeoutError::Timeout) {
            super::say("waiting for the end of piped input; if there is none, add </dev/null");
        }
    });
    let mut input = Vec::new();
    let read = io::stdin().take(MAX_INPUT as u64 + 1).read_to_end(&mut input);
    drop(reading);
    read.map_err(|error| format!("can't read the piped input: {error}"))?;
    if input.len() > MAX_INPUT {
        return Err("the piped input is over 1 MiB; save it in the workspace and name it".into());
    }
    if input.contains(&0) {
        return Err("the piped input is not UTF-8 text: it holds a NUL".to_owned());
    }
    Ok(String::from_utf8_lossy(&input).into_owned())
}
