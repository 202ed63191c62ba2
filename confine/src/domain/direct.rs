//! What a command may read when reads are left to Landlock.
//!
//! Landlock can't hide a file inside a readable tree, so the trees that may hold secrets are
//! walked first, and the command doesn't start if they do.

use std::path::{Path, PathBuf};

use rustix::fs::CWD;
use tollgate_policy::files::{Access, FileRules, Zone, beneath, defaults};
use tollgate_policy::{Verdict, scrub};
use walkdir::WalkDir;

use crate::Error;
use crate::inspect::Inspector;
use crate::object::Stat;

/// The trees and files to make readable.
pub(crate) fn readable(inspector: &Inspector) -> Result<Vec<PathBuf>, Error> {
    let rules = &inspector.rules;
    let mut paths = Vec::new();
    for root in rules.roots() {
        let holds = |path: &Path| beneath(path, &root.path).is_some() && path.exists();
        let closed = rules.sealed.iter().map(|sealed| &sealed.path).chain([&rules.home]);
        let closed = closed.filter(|path| path.parent().is_some()).find(|path| holds(path));
        match (root.zone, closed) {
            (Zone::Shared, Some(_)) => continue,
            (Zone::System | Zone::Toolchain, Some(closed)) => {
                return Err(exposed(rules, closed, "which is private"));
            }
            (Zone::Guarded, _) => check_tree(inspector, &root.path)?,
            (Zone::Toolchain, _) => check_settings(inspector, &root.path)?,
            (Zone::System, _) if rules.is_root && root.path.ends_with("etc") => {
                paths.extend(public_parts(&root.path));
                continue;
            }
            _ => {}
        }
        paths.push(root.path.clone());
    }
    let is_unwalked = |base: &Path| {
        rules.root_of(base).is_some_and(|root| matches!(root.zone, Zone::System | Zone::Toolchain))
    };
    match rules.hide.iter().find(|glob| is_unwalked(&glob.base)) {
        Some(glob) => Err(exposed(rules, &glob.base, &format!("which {} covers", glob.rule))),
        None => Ok(paths),
    }
}

fn exposed(rules: &FileRules, path: &Path, why: &str) -> Error {
    Error::Refused(format!(
        "direct reads can't hide {}, {why}. Use --reads watched, or move it away",
        rules.name(path)
    ))
}

fn check_tree(inspector: &Inspector, root: &Path) -> Result<(), Error> {
    let rules = &inspector.rules;
    let anchors: Vec<&Path> = (rules.sealed.iter().chain(&rules.secrets))
        .map(|anchor| anchor.path.as_path())
        .filter(|anchor| beneath(anchor, root).is_some())
        .collect();
    let mut entries = WalkDir::new(root).into_iter();
    while let Some(entry) = entries.next() {
        let entry = entry.map_err(|error| {
            exposed(rules, error.path().unwrap_or(root), "which can't be listed")
        })?;
        let path = entry.path();
        let is_suspect = defaults::hidden_name(path).is_some()
            || defaults::has_key_name(path)
            || anchors.iter().any(|anchor| anchor.as_os_str() == path.as_os_str())
            || rules.hide.iter().any(|glob| glob.covers(path));
        if is_suspect
            && let Verdict::Ask(rule) | Verdict::Deny(rule) = inspector.decide(Access::Read, path)
        {
            return Err(exposed(rules, path, &format!("which {rule} covers")));
        }
        if scrub::may_be_settings(path) {
            check_settings(inspector, path)?;
        }
        if path.as_os_str().as_encoded_bytes().ends_with(b"/.git/objects") {
            entries.skip_current_dir();
        }
    }
    Ok(())
}

fn check_settings(inspector: &Inspector, path: &Path) -> Result<(), Error> {
    if inspector.has_tokens_at(path) {
        return Err(exposed(&inspector.rules, path, "which holds a token"));
    }
    Ok(())
}

/// The largest parts of `path` that every user may read whole.
fn public_parts(path: &Path) -> Vec<PathBuf> {
    let Some(stat) = Stat::at(CWD, path).ok().filter(|stat| stat.mode & 0o004 != 0) else {
        return Vec::new();
    };
    if !stat.is_directory() {
        return vec![path.to_owned()];
    }
    let (mut parts, mut is_whole) = (Vec::new(), true);
    for entry in path.read_dir().into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
            let inner = public_parts(&entry.path());
            is_whole &= inner == [entry.path()];
            parts.extend(inner);
        }
    }
    if is_whole { vec![path.to_owned()] } else { parts }
}
