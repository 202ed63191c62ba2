//! Finds the paths that guarded files lead to: link targets, git includes and hooks paths.
//!
//! Start-up walks nothing. A directory is surveyed when something beneath it is first about to
//! change, so a redirect is known if it starts in an ancestor of the changing file.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use rustix::fs::CWD;
use tollgate_policy::files::{FileRules, Kind, Repository, beneath, defaults};
use tollgate_policy::git;
use walkdir::WalkDir;

use super::{Inspector, git_directories, lock};
use crate::object::{Object, Stat, read_small, real_path};

const MAX_LINKS: usize = 40;
const MAX_INCLUDE_DEPTH: usize = 10;
const ENV_FILES: [&str; 5] =
    [".env", ".env.local", ".env.development", ".env.production", ".env.test"];

#[derive(Default)]
pub(crate) struct Redirects {
    found: Mutex<Found>,
    hidden: OnceLock<Vec<(PathBuf, &'static str)>>,
}

#[derive(Default)]
struct Found {
    surveyed: HashSet<OsString>,
    /// Each protected path, and what leads there.
    targets: Vec<(PathBuf, String)>,
}

impl Redirects {
    /// What protects `path`, which lies beneath `root`.
    pub(super) fn protecting(
        &self,
        inspector: &Inspector,
        root: &Path,
        path: &Path,
        kind: Kind,
    ) -> Option<String> {
        let mut found = lock(&self.found);
        let directories = path.ancestors().skip(1).take_while(|at| beneath(at, root).is_some());
        for directory in directories.chain([inspector.rules.workspace.as_path()]) {
            if !found.surveyed.contains(directory.as_os_str()) {
                found.surveyed.insert(directory.into());
                if !beneath(directory, root).is_some_and(defaults::is_dependency) {
                    found.survey(inspector, directory);
                }
            }
        }
        let applies = |target: &Path| {
            let leads_there = kind != Kind::Directory && beneath(target, path).is_some();
            let is_beneath = kind != Kind::Directory && beneath(path, target).is_some();
            (leads_there || is_beneath) && beneath(root, target).is_none()
        };
        found.targets.iter().find(|(target, _)| applies(target)).map(|(_, via)| via.clone())
    }

    /// Which `.env` file at the top of the workspace is a link to `path`.
    pub(super) fn hiding(&self, rules: &FileRules, path: &Path) -> Option<String> {
        let follow = |name| {
            let link = rules.workspace.join(name);
            let target = real_path(&link).filter(|target| *target != link)?;
            (!defaults::is_template(&target)).then_some((target, name))
        };
        let targets =
            self.hidden.get_or_init(|| ENV_FILES.into_iter().filter_map(follow).collect());
        let found = targets.iter().find(|(target, _)| target.as_os_str() == path.as_os_str());
        found.map(|(_, name)| format!("target of {name}"))
    }

    /// A directory that was just made has nothing to survey.
    pub(crate) fn note_empty(&self, directory: &Path) {
        lock(&self.found).surveyed.insert(directory.into());
    }

    /// After a move, a surveyed path may hold another directory.
    pub(crate) fn note_moved(&self, to: &Path) {
        lock(&self.found).surveyed.retain(|path| beneath(Path::new(path), to).is_none());
    }
}

impl Found {
    fn survey(&mut self, inspector: &Inspector, directory: &Path) {
        let Ok(handle) = Object::open(directory) else { return };
        for name in defaults::PROTECTED {
            let first = name.split('/').next().unwrap_or(name);
            if Stat::at(&handle, first).is_ok() {
                self.follow(&directory.join(name), name, false);
            }
        }
        let is_foreign =
            |git: &PathBuf| inspector.repositories.classify(git, git) != Some(Repository::Own);
        for git in git_directories(directory).into_iter().filter(is_foreign) {
            self.follow(&git.join("hooks"), "git hooks", false);
            for name in ["config", "config.worktree"] {
                self.follow(&git.join(name), "git config", false);
                self.read_config(&inspector.rules, directory, &git.join(name), 0);
            }
            for hooks in &inspector.rules.hooks_paths {
                self.follow(&directory.join(&hooks.path), "core.hooksPath", true);
            }
        }
    }

    fn read_config(&mut self, rules: &FileRules, work_tree: &Path, file: &Path, depth: usize) {
        let content = read_small(file).ok();
        for setting in content.and_then(|content| git::parse(&content)).unwrap_or_default() {
            let value = Path::new(OsStr::from_bytes(&setting.value));
            let from = |base: &Path| {
                value
                    .strip_prefix("~")
                    .map_or_else(|_| base.join(value), |rest| rules.home.join(rest))
            };
            if setting.is_include() && depth < MAX_INCLUDE_DEPTH {
                let included = from(file.parent().unwrap_or(file));
                self.follow(&included, "a git include", true);
                self.read_config(rules, work_tree, &included, depth + 1);
            } else if setting.key == "core.hookspath" {
                self.follow(&from(work_tree), "core.hooksPath", true);
            } else if setting.key == "core.fsmonitor" && setting.value.contains(&b'/') {
                self.follow(&from(work_tree), "core.fsmonitor", true);
            }
        }
    }

    /// Protects where `path` leads, and where the links in a directory there lead. Unless it
    /// `is_named` by a setting, a path that crosses no link has a guard already.
    fn follow(&mut self, path: &Path, via: &str, is_named: bool) {
        let end = self.follow_links(path, via, is_named);
        if Stat::at(CWD, &end).is_ok_and(|stat| stat.is_directory()) {
            for entry in WalkDir::new(end).max_depth(3).into_iter().flatten() {
                if entry.path_is_symlink() {
                    self.follow_links(entry.path(), via, false);
                }
            }
        }
    }

    /// Every link on the way is protected too, or it could be pointed elsewhere.
    fn follow_links(&mut self, path: &Path, via: &str, is_named: bool) -> PathBuf {
        let (mut reached, mut rest) = (PathBuf::new(), path.to_owned());
        let mut links = Vec::new();
        loop {
            let mut components = rest.components();
            let Some(component) = components.next() else { break };
            let mut after = components.as_path().to_owned();
            match component {
                Component::CurDir => {}
                Component::ParentDir => drop(reached.pop()),
                _ => reached.push(component),
            }
            if let Some(target) = reached.read_link().ok().filter(|_| links.len() < MAX_LINKS) {
                links.push(reached.clone());
                reached.pop();
                after = target.join(after);
            }
            rest = after;
        }
        if is_named || !links.is_empty() {
            let protected = links.into_iter().chain([reached.clone()]);
            self.targets.extend(protected.map(|path| (path, format!("target of {via}"))));
        }
        reached
    }
}
