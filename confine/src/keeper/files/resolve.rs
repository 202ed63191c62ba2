//! Resolves a caller's path to what the kernel would have found for that caller.
//!
//! A path that can't lead into `/proc` means the same to the keeper, so the kernel resolves it. Any
//! other is walked a name at a time, since there `self` would be the keeper.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{
    CWD, Mode, OFlags, PROC_SUPER_MAGIC, ResolveFlags, fstatfs, openat, openat2, readlinkat,
};
use rustix::io::{Errno, Result};
use rustix::path::DecInt;
use tollgate_policy::{Effect, Op, Rule};

use crate::keeper::Call;
use crate::keeper::caller::{self, Part};
use crate::object::{Object, normal_form};

/// The kernel's limit on the links in one look-up.
pub(super) const MAX_LINKS: u32 = 40;
const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// A path as the caller gave it.
#[derive(Clone)]
pub(crate) struct Lookup {
    /// The caller's descriptor that a relative path starts from, or `AT_FDCWD`.
    pub(crate) base: i32,
    pub(crate) path: Vec<u8>,
    /// `AT_SYMLINK_NOFOLLOW` and `AT_EMPTY_PATH`.
    pub(crate) flags: i32,
    /// Why the argument is unusable. As in the kernel, that shows when it is looked up.
    pub(crate) fault: Option<Errno>,
}

impl Lookup {
    pub(crate) fn new(base: i32, path: Vec<u8>) -> Self {
        Self { base, path, flags: 0, fault: None }
    }

    pub(crate) fn with(self, flags: i32) -> Self {
        Self { flags: self.flags | flags, ..self }
    }

    pub(crate) fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.path))
    }
}

/// A name in a directory, and what is there.
pub(crate) struct Entry {
    pub(crate) parent: Object,
    /// With a trailing slash if the caller wrote one, so that the kernel objects as it would have.
    pub(crate) name: OsString,
    pub(crate) path: PathBuf,
    pub(crate) object: Option<Object>,
}

impl Entry {
    pub(crate) fn new(parent: Object, name: &[u8]) -> Result<Self> {
        let bare = OsStr::from_bytes(name.strip_suffix(b"/").unwrap_or(name));
        let object = match parent.child(bare) {
            Err(Errno::NOENT) => None,
            found => Some(found?),
        };
        let (path, name) = (parent.path.join(bare), OsString::from_vec(name.to_vec()));
        Ok(Self { parent, name, path, object })
    }

    /// The entry at `path`, which is absolute and has no link before its last name.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        let flags = HANDLE | OFlags::DIRECTORY;
        let handle = openat2(CWD, parent, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
        Self::new(Object::named(handle, parent.to_owned())?, name.as_bytes())
    }

    pub(crate) fn has_slash(&self) -> bool {
        self.name.as_bytes().ends_with(b"/")
    }

    /// Whether the name is `.` or `..`, which nothing can create, move or remove.
    pub(crate) fn is_dots(&self) -> bool {
        matches!(self.name.as_bytes(), b"." | b".." | b"./" | b"../")
    }
}

impl Call<'_> {
    /// What `lookup` leads to.
    pub(crate) fn object(&self, lookup: &Lookup) -> Result<Object> {
        lookup.fault.map_or(Ok(()), Err)?;
        let follow = lookup.flags & libc::AT_SYMLINK_NOFOLLOW == 0;
        match lookup.path.first() {
            None if lookup.flags & libc::AT_EMPTY_PATH == 0 => Err(Errno::NOENT),
            None => Object::locate(self.base(lookup.base)?),
            Some(b'/') => self.object_from(CWD, &lookup.path, follow),
            Some(_) => self.object_from(self.base(lookup.base)?.as_fd(), &lookup.path, follow),
        }
    }

    /// The last name of `lookup`, in the directory that the rest leads to.
    pub(crate) fn entry(&self, lookup: &Lookup) -> Result<Entry> {
        self.parent(lookup).and_then(|(parent, name)| Entry::new(parent, name))
    }

    /// The same directory and name, before the name is looked up.
    pub(super) fn parent<'l>(&self, lookup: &'l Lookup) -> Result<(Object, &'l [u8])> {
        lookup.fault.map_or(Ok(()), Err)?;
        let (directory, name) = split(&lookup.path)?;
        // The final dot takes the right to search the directory, as looking up any name would.
        Ok((self.object(&Lookup::new(lookup.base, [directory, b"."].concat()))?, name))
    }

    /// The entry that the link at `entry` points to.
    pub(crate) fn entry_behind(&self, entry: &Entry, link: &Object) -> Result<Entry> {
        let target = link_text(&entry.parent, link)?;
        let (directory, name) = split(&target)?;
        Entry::new(self.object_from(entry.parent.as_fd(), directory, true)?, name)
    }

    fn base(&self, base: i32) -> Result<OwnedFd> {
        let opened = match base {
            libc::AT_FDCWD => caller::with(self.pid, Part::Directory, |at| {
                openat(at, c"cwd", HANDLE, Mode::empty())
            }),
            _ => caller::with(self.pid, Part::Descriptors, |at| {
                openat(at, DecInt::new(base), HANDLE, Mode::empty())
            }),
        };
        opened.map_err(|errno| if errno == Errno::NOENT { Errno::BADF } else { errno })
    }

    fn object_from(&self, base: BorrowedFd<'_>, path: &[u8], follow: bool) -> Result<Object> {
        let flags = if follow { HANDLE } else { HANDLE | OFlags::NOFOLLOW };
        match openat2(base, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            Ok(handle) => match normal_form(path) {
                Some(path) => Object::named(handle, path),
                None => Object::locate(handle),
            },
            Err(Errno::LOOP) => {
                // Links that never leave the root's mount can't reach `/proc`.
                if path.starts_with(b"/") {
                    let within = ResolveFlags::NO_XDEV | ResolveFlags::NO_MAGICLINKS;
                    match openat2(CWD, path, flags, Mode::empty(), within) {
                        Err(Errno::XDEV | Errno::LOOP | Errno::AGAIN) => {}
                        found => return Object::locate(found?),
                    }
                }
                let start = if path.starts_with(b"/") { "/" } else { "." };
                let start = Object::locate(openat(base, start, HANDLE, Mode::empty())?)?;
                let found = self.walk(start, path, follow, &mut 0)?;
                // A directory may have moved meanwhile, and `..` would have followed it.
                found.relocate()
            }
            Err(errno) => Err(errno),
        }
    }

    fn walk(&self, mut at: Object, path: &[u8], follow: bool, links: &mut u32) -> Result<Object> {
        let needs_directory = path.ends_with(b"/");
        let mut names = path.split(|&byte| byte == b'/').filter(|name| !name.is_empty()).peekable();
        while let Some(name) = names.next() {
            let next = at.child(OsStr::from_bytes(name))?;
            let is_followed = follow || needs_directory || names.peek().is_some();
            at = if next.stat.is_symlink() && is_followed {
                *links += 1;
                (*links <= MAX_LINKS).then_some(()).ok_or(Errno::LOOP)?;
                self.follow(at, name, &next, links)?
            } else {
                next
            };
        }
        if needs_directory && !at.stat.is_directory() { Err(Errno::NOTDIR) } else { Ok(at) }
    }

    /// Where `link`, the entry `name` of `parent`, leads.
    fn follow(
        &self,
        parent: Object,
        name: &[u8],
        link: &Object,
        links: &mut u32,
    ) -> Result<Object> {
        let (parent, target) = if is_procfs(link)? {
            let parent = parent.relocate()?;
            let inside = parent.path.strip_prefix("/proc").map_err(|_| Errno::ACCESS)?;
            let process = inside.iter().next().and_then(|name| name.to_str()?.parse().ok());
            let target = match (process, name) {
                (Some(process), _) => return self.jump(process, &parent, name),
                (None, b"self") => self.status("Tgid", 10)?.to_string().into_bytes(),
                (None, b"thread-self") => {
                    format!("{}/task/{}", self.status("Tgid", 10)?, self.pid).into_bytes()
                }
                (None, _) => link_text(&parent, link)?,
            };
            (parent, target)
        } else {
            let target = link_text(&parent, link)?;
            (parent, target)
        };
        let start = if target.starts_with(b"/") { Object::open(Path::new("/"))? } else { parent };
        self.walk(start, &target, true, links)
    }

    /// Follows a link such as `/proc/7/fd/3`, which leads straight to a file that `process` holds.
    fn jump(&self, process: u32, parent: &Object, name: &[u8]) -> Result<Object> {
        if process != self.pid && !self.keeper.inspector.history.owns_process(process) {
            let target = tollgate_policy::text::from_os(parent.path.join(OsStr::from_bytes(name)));
            self.record(Effect::denied(Op::Read, target, Rule::fixed("default:other-process")))?;
            return Err(Errno::ACCESS);
        }
        Object::locate(openat(parent, name, HANDLE, Mode::empty())?)
    }
}

/// Only file systems without a disk have major number 0, which spares most files the question.
pub(super) fn is_procfs(object: &Object) -> Result<bool> {
    Ok(rustix::fs::major(object.stat.id.device) == 0 && fstatfs(object)?.f_type == PROC_SUPER_MAGIC)
}

/// Like the kernel's `protected_symlinks`, this follows no other user's link in `/tmp`.
fn link_text(parent: &Object, link: &Object) -> Result<Vec<u8>> {
    let is_shared = parent.stat.mode & 0o1002 == 0o1002;
    let owner = link.stat.owner;
    if is_shared && owner != parent.stat.owner && owner != rustix::process::geteuid().as_raw() {
        return Err(Errno::ACCESS);
    }
    Ok(readlinkat(link, "", Vec::new())?.into_bytes())
}

/// The directory part of `path`, and its last name with at most one trailing slash.
fn split(path: &[u8]) -> Result<(&[u8], &[u8])> {
    let Some(last) = path.iter().rposition(|&byte| byte != b'/') else {
        return if path.is_empty() { Err(Errno::NOENT) } else { Ok((b"/", b".")) };
    };
    let start = path[..last].iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
    let directory: &[u8] = if start == 0 { b"./" } else { &path[..start] };
    Ok((directory, &path[start..path.len().min(last + 2)]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_splits_at_its_last_name() {
        for (path, directory, name) in
            [("a", "./", "a"), ("/a//b//", "/a//", "b/"), ("//", "/", "."), ("a/..", "a/", "..")]
        {
            assert_eq!(split(path.as_bytes()), Ok((directory.as_bytes(), name.as_bytes())));
        }
    }

    #[test]
    fn only_absolute_paths_without_dot_dot_are_normalised_by_text() {
        assert_eq!(normal_form(b"//a/./b/").unwrap().as_os_str(), "/a/b");
        assert_eq!(normal_form(b"/a/../b"), None);
        assert_eq!(normal_form(b"a"), None);
    }
}
