//! The writing end of a session's record.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use jiff::Timestamp;
use tollgate_protocol::Entry;

use crate::line::Chain;
use crate::{Error, Spool, spool};

pub(crate) const FILE_NAME: &str = "journal.jsonl";

/// One session's append-only journal.
#[derive(Debug)]
pub struct Journal {
    id: String,
    path: PathBuf,
    file: File,
    /// The end of the chain, or why the file may no longer end with it.
    chain: Mutex<Result<Chain, io::ErrorKind>>,
}

impl Journal {
    pub(crate) fn create(id: String, directory: &Path) -> Result<Self, Error> {
        let path = directory.join(FILE_NAME);
        let file = create_for_append(&path)?;
        // The lock tells a reader that the session is alive.
        file.lock().map_err(Error::io("lock the record at", &path))?;
        Ok(Self { id, path, file, chain: Mutex::new(Ok(Chain::EMPTY)) })
    }

    /// The session's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Adds a line. After one failure every later call fails, so the record never has a hole.
    pub fn append(&self, entry: &Entry) -> Result<(), Error> {
        self.append_all([(None, entry)])
    }

    /// Makes the spool for one command. The file is for its keeper, and can't be read.
    pub fn spool(&self, receipt: u32) -> Result<(Spool, File), Error> {
        self.append_all([])?; // No command starts on a poisoned journal.
        let path = self.path.with_file_name(spool::file_name(receipt));
        let file = create_for_append(&path)?;
        Ok((Spool::open(path, receipt, 0)?, file))
    }

    /// Adds lines in one write, each with the spool offset that it accounts for.
    pub(crate) fn append_all<'a>(
        &self,
        entries: impl IntoIterator<Item = (Option<u64>, &'a Entry)>,
    ) -> Result<(), Error> {
        let poisoned = |cause| Error::Poisoned { path: self.path.clone(), cause };
        let mut state = self.chain.lock().map_err(|_| poisoned(io::ErrorKind::Other))?;
        let mut chain = state.map_err(poisoned)?;
        let (time, mut bytes) = (Timestamp::now(), Vec::new());
        let written = entries
            .into_iter()
            .try_for_each(|(spooled, entry)| chain.write(&mut bytes, time, spooled, entry))
            .and_then(|()| (&self.file).write_all(&bytes));
        *state = written.as_ref().map(|()| chain).map_err(io::Error::kind);
        written.map_err(Error::io("write the record at", &self.path))
    }

    #[cfg(test)]
    pub(crate) fn replace_file(&mut self, file: File) -> File {
        std::mem::replace(&mut self.file, file)
    }
}

fn create_for_append(path: &Path) -> Result<File, Error> {
    let file = OpenOptions::new().append(true).create_new(true).mode(0o600).open(path);
    file.map_err(Error::io("create the record at", path))
}
