//! `tollgate log`: the newest sessions, one a line.

use std::error::Error;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;
use tollgate_evidence::{State, Store, Summary};
use tollgate_protocol::{VERSION, text};

/// The most characters of a title that a line shows.
const TITLE_WIDTH: usize = 70;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// List the sessions of every workspace
    #[arg(long)]
    all: bool,
    /// List at most this many sessions
    #[arg(short = 'n', long, value_name = "N", default_value_t = 20)]
    max_count: usize,
}

#[derive(Serialize)]
struct Row<'a> {
    v: u32,
    session: &'a str,
    #[serde(flatten)]
    summary: Option<Summary>,
    /// Why there is no summary. One bad journal must not hide the others.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

pub(crate) fn run(args: &Args, store: &Store, workspace: &Path) -> Result<u8, Box<dyn Error>> {
    let sessions = store.sessions((!args.all).then_some(workspace))?;
    if sessions.is_empty() && !args.json {
        let hint = if args.all { "" } else { " in this workspace; --all lists those of others" };
        eprintln!("tollgate: no session has run{hint}");
    }
    print(|out| {
        for session in sessions.iter().take(args.max_count) {
            let (summary, error) = match session.summary() {
                Ok(None) => (None, Some("its first line is missing or damaged".to_owned())),
                Ok(summary) => (summary, None),
                Err(error) => (None, Some(error.to_string())),
            };
            let row = Row { v: VERSION, session: session.id(), summary, error };
            if args.json { write_json(out, &row) } else { write_row(out, &row, args.all) }?;
        }
        match sessions.len().saturating_sub(args.max_count) {
            older if older == 0 || args.json => Ok(()),
            older => writeln!(out, "and {older} older; -n {} lists them", sessions.len()),
        }
    })?;
    Ok(0)
}

fn write_row(out: &mut dyn Write, row: &Row<'_>, with_workspace: bool) -> io::Result<()> {
    let Some(Summary { time, workspace, title, state, .. }) = &row.summary else {
        return writeln!(out, "{}  {}", row.session, row.error.as_deref().unwrap_or_default());
    };
    write!(out, "{}  {}  {:<32}  ", row.session, local_time(*time), describe(*state))?;
    if with_workspace {
        write!(out, "{}: ", text::line(workspace))?;
    }
    writeln!(out, "{}", text::shorten(&text::line(title), TITLE_WIDTH))
}

/// Runs `write` on standard output. A reader that leaves early, as `head` does, is no error.
pub(crate) fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), String> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("can't write to standard output: {error}"))
        }
        _ => Ok(()),
    }
}

/// Writes `value` on one line. Whatever could steer a terminal is written as a `\u` escape.
pub(crate) fn write_json(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, Inert))?;
    writeln!(out)
}

/// JSON itself escapes only the ASCII controls below a space.
struct Inert;

impl serde_json::ser::Formatter for Inert {
    fn write_string_fragment<W>(&mut self, out: &mut W, fragment: &str) -> io::Result<()>
    where
        W: ?Sized + Write,
    {
        for piece in fragment.split_inclusive(text::is_unsafe) {
            let plain = piece.trim_end_matches(text::is_unsafe);
            out.write_all(plain.as_bytes())?;
            piece[plain.len()..]
                .encode_utf16()
                .try_for_each(|unit| write!(out, "\\u{unit:04x}"))?;
        }
        Ok(())
    }
}

pub(crate) fn local_time(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M").to_string()
}

pub(crate) fn describe(state: State) -> String {
    match state {
        State::Running => "running".to_owned(),
        State::Unfinished => "unfinished".to_owned(),
        State::Closed { exit_code, changes, denials } => {
            let counts = [(changes, "change"), (denials, "denial")];
            let counts = counts.iter().filter(|(number, _)| *number > 0);
            counts.fold(format!("exit {exit_code}"), |words, &(number, noun)| {
                format!("{words}, {}", count(number, noun))
            })
        }
    }
}

pub(crate) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_keeps_its_meaning_and_steers_no_terminal() {
        let (hostile, mut out) = ("é\x1b\u{9b}\u{202e}\u{e0041}x", Vec::new());
        write_json(&mut out, &hostile).unwrap();
        assert_eq!(out, "\"é\\u001b\\u009b\\u202e\\udb40\\udc41x\"\n".as_bytes());
        assert_eq!(serde_json::from_slice::<String>(&out).unwrap(), hostile);
    }
}
