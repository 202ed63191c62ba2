//! Knows a git directory when it sees one, and which of them the running command made.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustix::fs::CWD;
use rustix::io::Result;
use tollgate_policy::files::{Repository, beneath};
use tollgate_policy::git::NESTING;

use super::lock;
use crate::object::{FileId, Object, Stat, read_small, real_path};

/// A git directory that must be disarmed when the command ends. The descriptor follows a move.
pub(crate) struct Watched {
    pub(crate) directory: Object,
    /// Whether the command made it. Otherwise it only touched a rebase.
    pub(crate) is_own: bool,
}

pub(crate) struct Repositories {
    /// The workspace's git directory and common directory.
    pub(crate) workspace: Vec<PathBuf>,
    watched: Mutex<HashMap<FileId, Watched>>,
    work_trees: Mutex<HashSet<FileId>>,
}

impl Repositories {
    pub(super) fn new(workspace: Vec<PathBuf>) -> Self {
        Self { workspace, watched: Mutex::default(), work_trees: Mutex::default() }
    }

    /// What `directory` is, given that its content is at `on_disk`.
    pub(crate) fn classify(&self, directory: &Path, on_disk: &Path) -> Option<Repository> {
        let is_own = |stat: Stat| lock(&self.watched).get(&stat.id).is_some_and(|git| git.is_own);
        if Stat::at(CWD, on_disk).is_ok_and(is_own) {
            return Some(Repository::Own);
        }
        let is_git = is_git_by_name(directory)
            || self.workspace.iter().any(|git| git == directory)
            || is_git_by_content(on_disk);
        let whose = if self.holds(directory) { Repository::Workspace } else { Repository::Nested };
        is_git.then_some(whose)
    }

    /// Whether `path` lies in the workspace's git directories.
    pub(crate) fn holds(&self, path: &Path) -> bool {
        self.workspace.iter().any(|git| beneath(path, git).is_some())
    }

    /// Has `directory` disarmed when the command ends.
    pub(crate) fn watch(&self, directory: &Path, is_own: bool) -> Result<()> {
        let directory = Object::open(directory)?;
        let mut watched = lock(&self.watched);
        if watched.len() % 256 == 255 {
            watched.retain(|_, git| Stat::of(&git.directory).is_ok_and(|stat| stat.links > 0));
        }
        watched.entry(directory.stat.id).or_insert(Watched { directory, is_own }).is_own |= is_own;
        Ok(())
    }

    pub(crate) fn take_watched(&self) -> Vec<Watched> {
        lock(&self.watched).drain().map(|(_, git)| git).collect()
    }

    pub(crate) fn note_work_tree(&self, directory: FileId) {
        lock(&self.work_trees).insert(directory);
    }

    pub(super) fn is_own_work_tree(&self, directory: &Path) -> bool {
        Stat::at(CWD, directory).is_ok_and(|stat| lock(&self.work_trees).contains(&stat.id))
    }
}

/// Whether git would look for a git directory at `directory`, whatever is there now.
pub(crate) fn is_git_by_name(directory: &Path) -> bool {
    let is_any = |name: &OsStr, names: &[&str]| names.iter().any(|n| name.eq_ignore_ascii_case(n));
    let mut below = directory.iter().rev().take_while(|name| !is_any(name, &[".git"])).peekable();
    let is_in_git = directory.iter().any(|name| is_any(name, &[".git"]));
    if !is_in_git || below.peek().is_none() {
        return is_in_git;
    }
    let below: Vec<&OsStr> = below.collect();
    below.len() > 1
        && below.last().is_some_and(|name| is_any(name, NESTING))
        && !below.iter().any(|name| is_any(name, &["refs", "logs", "objects", "hooks"]))
}

/// Whether `directory` has the entries that make git take it for a git directory.
pub(crate) fn is_git_by_content(directory: &Path) -> bool {
    let has = |name: &str| Stat::at(CWD, directory.join(name)).is_ok();
    // A common directory needs no `HEAD` of its own, and it is the one with the configuration.
    (has("objects") && has("refs")) || (has("HEAD") && has("commondir"))
}

/// The git directory of `work_tree`, then its common directory where that is another.
pub fn git_directories(work_tree: &Path) -> Vec<PathBuf> {
    let follow = |file: &Path, prefix: &[u8]| {
        let content = read_small(file).ok()?;
        let target = OsStr::from_bytes(content.strip_prefix(prefix)?.trim_ascii());
        real_path(&file.parent()?.join(target))
    };
    let entry = work_tree.join(".git");
    let Some(git) = follow(&entry, b"gitdir:").or_else(|| real_path(&entry)) else {
        return Vec::new();
    };
    let common = follow(&git.join("commondir"), b"");
    [git].into_iter().chain(common).filter(|directory| is_git_by_content(directory)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn submodules_and_worktrees_are_git_directories_by_name() {
        for path in ["/w/.git", "/w/.GIT", "/w/.git/modules/a/b", "/w/.git/worktrees/a"] {
            assert!(is_git_by_name(Path::new(path)), "{path}");
        }
        for path in ["/w/modules/a", "/w/.git/modules", "/w/.git/modules/a/refs/heads"] {
            assert!(!is_git_by_name(Path::new(path)), "{path}");
        }
    }
}
