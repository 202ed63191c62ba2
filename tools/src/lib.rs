//! The model's tools: their schemas, their work, and the wording of their results.
//!
//! The agent uses [`SPECS`], [`parse`] and [`describe`], which touch nothing. The work of a file
//! tool is done by [`work`], in a confined process that the supervisor starts for that one call.
//! So no tool checks a path: it opens what it is told to, and the keeper decides and records, just
//! as for a shell command. Running the tools in the supervisor behind path checks of their own was
//! rejected, because a second judge would sooner or later disagree with the first.

mod edit;
mod file;
mod read;
mod search;
mod spec;
#[cfg(test)]
mod tests;
mod wording;

use std::io;
use std::path::Path;
use std::process::ExitCode;

use tollgate_protocol::{Call, Report, Tool, wire};

pub use spec::{SPECS, Spec, parse};
pub use wording::describe;

/// A tool's result. An error is a message for the model.
type Outcome<T = Report> = Result<T, String>;

/// The whole life of a tool worker: reads one call, does it, and writes the report.
pub fn work() -> ExitCode {
    let outcome = match wire::receive(&mut io::stdin().lock()) {
        Ok(Some(call)) => perform(&call),
        Ok(None) => Err("The tool was given no call.".to_owned()),
        Err(error) => Err(format!("The tool could not read its call: {error}.")),
    };
    let has_worked = outcome.is_ok();
    let report = outcome.unwrap_or_else(|text| Report { text, seen: None });
    let is_sent = wire::send(&mut io::stdout().lock(), &report).is_ok();
    if has_worked && is_sent { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn perform(Call { tool, seen }: &Call) -> Outcome {
    let seen = seen.as_ref();
    match tool {
        Tool::Read { path, offset, limit } => read::read(Path::new(path), *offset, *limit),
        Tool::Write { path, content } => edit::write(Path::new(path), content, seen),
        Tool::Edit { path, old, new, all } => {
            edit::edit(Path::new(path), old, new, all.unwrap_or_default(), seen)
        }
        Tool::Grep { pattern, path, glob } => {
            search::grep(pattern, path.as_deref(), glob.as_deref())
        }
        Tool::Glob { pattern, path } => search::glob(pattern, path.as_deref()),
        Tool::Shell { .. } => Err("`shell` is not a file tool.".to_owned()),
    }
}
