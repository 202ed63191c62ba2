//! `tollgate cache`: the private caches that confined package managers write to.

use std::path::Path;

use serde::Serialize;
use tollgate_policy::text;
use tollgate_protocol::VERSION;
use tollgate_supervisor::{Directories, PrivateCaches, find_workspace};

use crate::{Status, log};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// List the private caches of every workspace, with their sizes
    List {
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Print the directory of this workspace's private caches
    Dir,
    /// Delete this workspace's private caches. Your own caches stay as they are
    Clear {
        /// Delete those of every workspace
        #[arg(long)]
        all: bool,
    },
}

#[derive(Serialize)]
struct Row {
    v: u32,
    workspace: String,
    directory: String,
    bytes: u64,
}

pub(crate) fn run(command: &Command, workspace: Option<&Path>) -> Status {
    let directories = Directories::from_env()?;
    let own =
        || find_workspace(workspace, &directories).map(|it| PrivateCaches::of(&directories, &it));
    match *command {
        Command::List { json } => list(&PrivateCaches::all(&directories), json)?,
        Command::Dir => {
            let directory = text::from_os(own()?.directory());
            log::print(|out| writeln!(out, "{}", text::line(&directory)))?;
        }
        Command::Clear { all: false } => own()?.clear()?,
        Command::Clear { all: true } => {
            PrivateCaches::all(&directories).iter().try_for_each(PrivateCaches::clear)?;
        }
    }
    Ok(0)
}

fn list(all: &[PrivateCaches], json: bool) -> Result<(), String> {
    log::print(|out| {
        all.iter().try_for_each(|caches| {
            let row = Row {
                v: VERSION,
                workspace: text::from_os(&caches.workspace),
                directory: text::from_os(caches.directory()),
                bytes: caches.size(),
            };
            if json {
                return log::write_json(out, &row);
            }
            let gone = if caches.workspace.exists() { "" } else { " (gone)" };
            let size = row.bytes as f64 / f64::from(1 << 20);
            writeln!(out, "{size:>9.1} MiB  {}{gone}", text::line(&row.workspace))
        })
    })
}
