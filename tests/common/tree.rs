//! A snapshot of a directory, to compare with another or to put back.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, XattrFlags, lgetxattr, llistxattr, lsetxattr};

/// A time before this one was set on purpose. Later ones differ from run to run.
const RECENT: i64 = 1_000_000_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Node {
    pub(crate) kind: FileType,
    pub(crate) permissions: u32,
    pub(crate) owner: (u32, u32),
    /// Zero for a directory.
    pub(crate) links: u64,
    /// The time of the last change, if it was set on purpose.
    pub(crate) modified: Option<i64>,
    /// A file's content, or a link's target.
    pub(crate) content: Vec<u8>,
    pub(crate) attributes: BTreeMap<Vec<u8>, Vec<u8>>,
}

/// Everything in a directory, by relative path. Links are not followed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tree(pub(crate) BTreeMap<PathBuf, Node>);

impl Tree {
    pub(crate) fn of(directory: &Path) -> Self {
        let mut tree = Self::default();
        tree.add(directory, PathBuf::new());
        tree
    }

    fn add(&mut self, path: &Path, name: PathBuf) {
        let metadata = path.symlink_metadata().unwrap();
        let (kind, permissions) =
            (FileType::from_raw_mode(metadata.mode()), metadata.mode() & 0o7777);
        let needed = match kind {
            FileType::Directory => 0o500,
            FileType::RegularFile => 0o400,
            _ => 0,
        };
        let is_locked = permissions & needed != needed;
        if is_locked {
            set_permissions(path, permissions | needed);
        }
        let content = match kind {
            FileType::RegularFile => fs::read(path).unwrap(),
            FileType::Symlink => fs::read_link(path).unwrap().into_os_string().into_vec(),
            _ => Vec::new(),
        };
        if kind == FileType::Directory {
            for entry in fs::read_dir(path).unwrap().map(Result::unwrap) {
                self.add(&entry.path(), name.join(entry.file_name()));
            }
        }
        let node = Node {
            kind,
            permissions,
            owner: (metadata.uid(), metadata.gid()),
            links: if metadata.is_dir() { 0 } else { metadata.nlink() },
            modified: Some(metadata.mtime()).filter(|&time| time < RECENT),
            content,
            attributes: attributes(path),
        };
        self.0.insert(name, node);
        if is_locked {
            set_permissions(path, permissions);
        }
    }

    /// Makes `directory` hold this tree's directories, files and symbolic links, and nothing else.
    pub(crate) fn restore(&self, directory: &Path) {
        let now = Self::of(directory);
        let is_same = |name: &Path| self.0.get(name) == now.0.get(name);
        unlock_directories(directory, &now);
        for (name, node) in now.0.iter().rev().filter(|(name, _)| !is_same(name)) {
            match (node.kind, self.0.get(name).map(|node| node.kind)) {
                (FileType::Directory, Some(FileType::Directory)) => {}
                (FileType::Directory, _) => fs::remove_dir(directory.join(name)).unwrap(),
                _ => fs::remove_file(directory.join(name)).unwrap(),
            }
        }
        for (name, node) in self.0.iter().filter(|(name, _)| !is_same(name)) {
            let path = directory.join(name);
            match node.kind {
                FileType::Directory => fs::create_dir_all(&path).unwrap(),
                FileType::RegularFile => fs::write(&path, &node.content).unwrap(),
                FileType::Symlink => {
                    symlink(OsStr::from_bytes(&node.content), &path).unwrap();
                    continue;
                }
                other => panic!("can't restore {}, a {other:?}", path.display()),
            }
            for (name, value) in &node.attributes {
                lsetxattr(&path, &name[..], value, XattrFlags::empty()).unwrap();
            }
            set_permissions(&path, node.permissions);
        }
    }

    /// One line for each path at which the trees differ.
    pub(crate) fn differences(&self, other: &Self) -> Vec<String> {
        let names: BTreeSet<_> = self.0.keys().chain(other.0.keys()).collect();
        let describe = |node: Option<&Node>| match node {
            None => "nothing".to_owned(),
            Some(Node { kind, permissions, owner, links, modified, content, attributes }) => {
                format!(
                    "{kind:?} {permissions:o} of {owner:?}, {links} links, time {modified:?}, {:.200}, {attributes:?}",
                    content.escape_ascii().to_string(),
                )
            }
        };
        let pairs = names.into_iter().map(|name| (name, self.0.get(name), other.0.get(name)));
        let pairs = pairs.filter(|(_, a, b)| a != b);
        pairs.map(|(name, a, b)| format!("{name:?}: {} | {}", describe(a), describe(b))).collect()
    }
}

/// Lets an ordinary user delete everything in `directory`.
pub(super) fn unlock(directory: &Path) {
    let _ = fs::set_permissions(directory, Permissions::from_mode(0o700));
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            unlock(&entry.path());
        }
    }
}

fn unlock_directories(directory: &Path, tree: &Tree) {
    for (name, node) in &tree.0 {
        if node.kind == FileType::Directory && node.permissions & 0o700 != 0o700 {
            set_permissions(&directory.join(name), 0o700);
        }
    }
}

fn set_permissions(path: &Path, permissions: u32) {
    fs::set_permissions(path, Permissions::from_mode(permissions)).unwrap();
}

fn attributes(path: &Path) -> BTreeMap<Vec<u8>, Vec<u8>> {
    let mut names = [0_u8; 1024];
    let length = llistxattr(path, &mut names[..]).unwrap_or(0);
    let names = names[..length].split(|&byte| byte == 0).filter(|name| name.starts_with(b"user."));
    let with_value = |name: &[u8]| {
        let mut value = [0_u8; 256];
        let length = lgetxattr(path, name, &mut value[..]).unwrap();
        (name.to_vec(), value[..length].to_vec())
    };
    names.map(with_value).collect()
}
