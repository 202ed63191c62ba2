//! What lets git work while its hooks and configuration are protected.
//!
//! Where these steps ask whether the caller is git, that only decides who is offered them. What
//! they let through is judged by content.

mod checkout;
mod config;
mod disarm;
mod excludes;

use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::CWD;
use tollgate_policy::files::beneath;

pub(super) use checkout::{excuse, install_staged, may_stage, stage};
pub(super) use config::replace_config;
pub(super) use excludes::{excludes, prepare_excludes};

use super::files::resolve::Entry;
use super::{Call, Keeper, Result};
use crate::inspect::repositories::{is_git_by_content, is_git_by_name};
use crate::messages::Query;
use crate::object::Stat;

#[derive(Default)]
pub(super) struct Git {
    has_baseline: AtomicBool,
    staged: Mutex<Vec<checkout::Staged>>,
}

fn is_git(call: &Call<'_>) -> bool {
    std::fs::read_link(format!("/proc/{}/exe", call.pid)).is_ok_and(|exe| exe.ends_with("git"))
}

/// Runs before every allowed change to `path`.
pub(super) fn before_change(keeper: &Keeper, path: &Path) -> Result<()> {
    let repositories = &keeper.inspector.repositories;
    // What git held at the start is found from the refs, so they are read before they can change.
    let inside = repositories.workspace.iter().find_map(|git| beneath(path, git));
    let is_bookkeeping = |inside: &Path| {
        inside.starts_with("objects") || inside.as_os_str().as_encoded_bytes().starts_with(b"index")
    };
    if inside.is_some_and(|inside| !is_bookkeeping(inside))
        && !keeper.git.has_baseline.load(Ordering::Acquire)
    {
        keeper.supervisor.query::<()>(&Query::Baseline, &[])?;
        keeper.git.has_baseline.store(true, Ordering::Release);
    }
    let rebase = path.ancestors().take(2).find(|path| path.ends_with("rebase-merge"));
    if let Some(git) = rebase.and_then(Path::parent) {
        repositories.watch(git, false)?;
    }
    Ok(())
}

/// Runs `place`, which puts something at `entry`, and takes note of any repository that this
/// makes. `is_new` says that the thing is made there, not moved or linked there.
pub(super) fn placing<T>(
    keeper: &Keeper,
    entry: &Entry,
    is_new: bool,
    place: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let (inspector, parent) = (&keeper.inspector, &entry.parent.path);
    let repositories = &inspector.repositories;
    let name = entry.path.file_name().unwrap_or_default();
    let may_complete =
        ["HEAD", "objects", "refs", "commondir"].iter().any(|part| name.eq_ignore_ascii_case(part))
            && repositories.classify(parent, parent).is_none();
    let starts_work_tree = is_new && name == ".git" && inspector.is_fresh(parent);
    let result = place()?;
    if may_complete && is_git_by_content(parent) {
        repositories.watch(parent, true)?;
    }
    if is_new && is_git_by_name(&entry.path) && Stat::at(CWD, &entry.path)?.is_directory() {
        repositories.watch(&entry.path, true)?;
    }
    if starts_work_tree {
        repositories.note_work_tree(entry.parent.stat.id);
    }
    Ok(result)
}

/// Runs when the command and all its descendants are gone.
pub(super) fn finish(keeper: &Keeper) {
    install_staged(keeper, None);
    disarm::all(keeper);
}
