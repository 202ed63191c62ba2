//! What a policy needs to know about the machine.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// The machine and user that a policy is built for. All paths are absolute and free of links.
#[derive(Clone, Debug)]
pub struct Host {
    /// The directory that commands work in.
    pub workspace: PathBuf,
    /// The user's home directory.
    pub home: PathBuf,
    /// Tollgate's own configuration, record and caches.
    pub sealed: Vec<PathBuf>,
    /// The git directories of a linked worktree or submodule, which lie outside the workspace.
    pub git_directories: Vec<PathBuf>,
    /// Files that the user's git configuration names: includes, ignore lists, templates.
    pub git_settings: Vec<PathBuf>,
    /// Each `core.hooksPath` in the user's git configuration, as written there.
    pub git_hooks_paths: Vec<PathBuf>,
    /// The `core.editor` in the user's git configuration.
    pub git_editor: Option<OsString>,
    /// Tollgate's own environment.
    pub env: BTreeMap<OsString, OsString>,
    /// Whether Tollgate runs as root.
    pub is_root: bool,
    /// Resolves every link in a path, or returns `None` if it doesn't exist.
    pub real_path: fn(&Path) -> Option<PathBuf>,
}

impl Host {
    /// The value of a variable, unless it is unset or empty.
    pub fn var(&self, name: &str) -> Option<&OsStr> {
        self.env.get(OsStr::new(name)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    /// `path` with a leading `~` replaced, and made absolute against `base`.
    pub fn absolute(&self, base: &Path, path: &Path) -> PathBuf {
        path.strip_prefix("~").map_or_else(|_| base.join(path), |rest| self.home.join(rest))
    }

    /// Resolves the links in as much of `path` as exists.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        (self.real_path)(path).unwrap_or_else(|| match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) => self.resolve(parent).join(name),
            _ => path.to_owned(),
        })
    }
}

#[cfg(test)]
impl Host {
    /// A machine without links, where everything exists.
    pub(crate) fn example() -> Self {
        Self {
            workspace: "/home/u/ws".into(),
            home: "/home/u".into(),
            sealed: vec!["/home/u/.local/state/tollgate".into()],
            git_directories: Vec::new(),
            git_settings: Vec::new(),
            git_hooks_paths: Vec::new(),
            git_editor: None,
            env: BTreeMap::new(),
            is_root: true,
            real_path: |path| Some(path.components().collect()),
        }
    }
}
