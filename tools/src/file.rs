//! Opening, stamping and replacing the files that tools work on.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use tollgate_protocol::Stamp;

use crate::Outcome;

/// Words a failure to `verb` the file at `path`.
pub(crate) fn failed(verb: &str, path: &Path) -> impl Fn(io::Error) -> String {
    move |error| format!("Can't {verb} {}: {error}.", path.display())
}

/// Opens a regular file. Any other kind could block for ever, or never end.
pub(crate) fn open(path: &Path) -> Outcome<(File, Metadata)> {
    let failed = failed("read", path);
    match fs::metadata(path).map_err(&failed)?.file_type() {
        kind if kind.is_dir() => {
            Err(format!("{} is a directory. List it with glob.", path.display()))
        }
        kind if !kind.is_file() => Err(format!("{} is not a regular file.", path.display())),
        _ => {
            let file = File::open(path).map_err(&failed)?;
            let metadata = file.metadata().map_err(&failed)?;
            Ok((file, metadata))
        }
    }
}

pub(crate) fn stamp(file: &Metadata) -> Stamp {
    Stamp(format!("{}:{}:{}.{}", file.ino(), file.len(), file.mtime(), file.mtime_nsec()))
}

/// Creates a file, and the directories that lead to it.
pub(crate) fn create(path: &Path, content: &[u8]) -> io::Result<Stamp> {
    if let Some(parent) = path.parent().filter(|parent| !parent.exists()) {
        fs::create_dir_all(parent)?;
    }
    let mut file = File::create(path)?;
    file.write_all(content)?;
    Ok(stamp(&file.metadata()?))
}

/// Gives an existing file new content in one step, and keeps its mode, its owner and the symbolic
/// links that lead to it.
pub(crate) fn replace(path: &Path, content: &[u8]) -> io::Result<Stamp> {
    let path = fs::canonicalize(path)?;
    // A rename ignores the file's own mode, and a refusal should name this file, not its draft.
    let mut file = File::options().write(true).open(&path)?;
    match swap_in(&path, &file.metadata()?, content) {
        // The right to change a file does not always come with the right to put one beside it.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            file.write_all(content)?;
            file.set_len(content.len() as u64)?;
        }
        result => result?,
    }
    Ok(stamp(&fs::metadata(&path)?))
}

fn swap_in(path: &Path, old: &Metadata, content: &[u8]) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    let mut draft = tempfile::Builder::new().prefix(".tollgate-draft-").tempfile_in(directory)?;
    draft.write_all(content)?;
    let new = draft.as_file().metadata()?;
    if (new.uid(), new.gid()) != (old.uid(), old.gid()) {
        fchown(&draft, Some(old.uid()), Some(old.gid()))?;
    }
    draft.as_file().set_permissions(old.permissions())?;
    draft.persist(path)?;
    Ok(())
}
