//! Which paths may be proposed, and how a long list of them becomes a short one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::files::defaults;
use crate::{Host, scrub, text};

/// With more entries than this, a directory is granted in their place.
const MAX_SIBLINGS: usize = 8;

/// Why `path` must not be proposed. A grant lifts every guard on what it names.
pub(super) fn objection(
    host: &Host,
    path: &Path,
    changes: bool,
    was_allowed: bool,
    is_key: &dyn Fn(&Path) -> bool,
) -> Option<&'static str> {
    let is_in =
        |base: &Path, names: &[&str]| names.iter().any(|name| path.starts_with(base.join(name)));
    let is_inside = path.starts_with(&host.workspace);
    let below = path.strip_prefix(&host.workspace).unwrap_or(path);
    let is_secret = is_in(&host.home, defaults::SECRETS)
        || host.sealed.iter().any(|sealed| path.starts_with(sealed))
        || defaults::hidden_name(path).is_some()
        || (!is_inside && (defaults::has_key_name(path) || scrub::is_settings_file(path)))
        || is_key(path);
    let is_protected = is_in(&host.home, defaults::STARTUP)
        || defaults::protected_name(below, true).is_some()
        || (!is_inside && below.iter().any(|name| name.as_encoded_bytes().ends_with(b".git")));
    let is_system =
        is_in(Path::new("/"), defaults::SYSTEM) || is_in(Path::new("/"), &["dev", "proc", "run"]);
    match () {
        () if is_secret || (changes && is_protected) => Some("hidden or protected"),
        () if is_inside => None,
        () if holds_home(host, path) => Some("too wide a grant"),
        () if !was_allowed && path.starts_with(&host.home) => Some("in your home directory"),
        () if !was_allowed && is_system => Some("part of the system"),
        () if !was_allowed && !may_widen_to(host, path) => Some("too wide a grant"),
        () => None,
    }
}

fn holds_home(host: &Host, path: &Path) -> bool {
    host.home.starts_with(path) || host.workspace.starts_with(path)
}

/// Whether `directory` may be granted for the sake of some of its entries.
pub(super) fn may_widen_to(host: &Host, directory: &Path) -> bool {
    let guarded =
        defaults::SECRETS.iter().chain(defaults::STARTUP).map(|name| host.home.join(name));
    let mut guarded = guarded.chain(host.sealed.iter().cloned());
    directory.components().count() > 2
        && !holds_home(host, directory)
        && !defaults::SHARED
            .iter()
            .chain(&["/var/tmp"])
            .any(|shared| directory == Path::new(shared))
        && !guarded.any(|place| place.starts_with(directory))
}

/// Puts a directory in place of many entries that were used, and drops what another entry covers.
pub(super) fn fold(
    host: &Host,
    mut paths: BTreeMap<PathBuf, &'static str>,
) -> BTreeMap<PathBuf, &'static str> {
    let mut entries: BTreeMap<&Path, Vec<&Path>> = BTreeMap::new();
    for (path, _) in paths.iter().filter(|&(_, &why)| why == super::USED) {
        for (entry, directory) in path.ancestors().zip(path.ancestors().skip(1)) {
            // In path order, all that lies beneath one entry comes together.
            let known = entries.entry(directory).or_default();
            known.extend((known.last() != Some(&entry)).then_some(entry));
        }
    }
    entries.retain(|directory, known| known.len() > MAX_SIBLINGS && may_widen_to(host, directory));
    let crowded: Vec<PathBuf> = entries.into_keys().map(Into::into).collect();
    paths.extend(crowded.into_iter().map(|directory| (directory, "many of its entries were used")));
    let mut covering: Option<PathBuf> = None;
    paths.retain(|path, _| {
        let is_covered = covering.as_ref().is_some_and(|above| path.starts_with(above));
        if !is_covered {
            covering = Some(path.clone());
        }
        !is_covered
    });
    paths
}

/// `path` as a policy file spells it.
pub(super) fn written(host: &Host, path: &Path) -> String {
    match path.strip_prefix(&host.home) {
        Ok(inside) => format!("~/{}", text::from_os(inside)),
        // A leading `~` or `@` would mean something else.
        Err(_) if path.is_relative() => format!("./{}", text::from_os(path)),
        Err(_) => text::from_os(path),
    }
}
