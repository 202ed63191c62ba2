//! The `grep` and `glob` tools.
//!
//! Files are walked in parallel, and only the results that sort first are kept. So the answer is
//! the same on every run, and memory does not grow with the number of matches.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use globset::{GlobBuilder, GlobMatcher};
use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkFinish, SinkMatch};
use ignore::{WalkBuilder, WalkState};
use tollgate_protocol::{Report, text};

use crate::{Outcome, file, read};

const MAX_MATCHES: usize = 200;
const MAX_FILES: usize = 500;
const MAX_SKIPPED: usize = 5;
const MATCH_BYTES: usize = 300;
/// The longest line that is searched.
const LINE_BUFFER: usize = 32 << 20;
const IGNORED: &str = "[What git ignores was skipped. To search there, name it as `path`.]\n";

pub(crate) fn grep(pattern: &str, path: Option<&str>, glob: Option<&str>) -> Outcome {
    let matcher = RegexMatcherBuilder::new().multi_line(true).crlf(true).build(pattern);
    let matcher = matcher.map_err(|error| {
        format!("The pattern is not valid: {error}\nTo match ( [ {{ or . put a \\ before it.")
    })?;
    let mut searcher = SearcherBuilder::new();
    searcher.binary_detection(BinaryDetection::quit(0)).heap_limit(Some(LINE_BUFFER));
    searcher.line_terminator(grep_matcher::LineTerminator::crlf());
    let (found, binary) = (First::new(MAX_MATCHES), First::new(MAX_SKIPPED));
    let skipped = Scope::new(path, glob)?.walk(|| {
        let (mut searcher, matcher, found, binary) = (searcher.build(), &matcher, &found, &binary);
        move |path: &Path, kind: fs::FileType| match kind.is_file() {
            true => searcher.search_path(matcher, path, Matches { path, found, binary }),
            false => Ok(()),
        }
    });
    let line =
        |(path, number, line): &(PathBuf, u64, String)| format!("{}:{number}:{line}\n", name(path));
    let text = found.listing("matches", line) + &binary.note("binary") + &skipped;
    Ok(Report { text, seen: None })
}

pub(crate) fn glob(pattern: &str, path: Option<&str>) -> Outcome {
    let found = First::new(MAX_FILES);
    let skipped = Scope::new(path, Some(pattern))?.walk(|| {
        |path: &Path, _| {
            found.offer(path.to_owned());
            Ok(())
        }
    });
    Ok(Report { text: found.listing("files", |path| name(path) + "\n") + &skipped, seen: None })
}

/// A path as results show it: on one line, and in the form that `read` takes.
fn name(path: &Path) -> String {
    text::line(&text::from_os(path.strip_prefix(".").unwrap_or(path))).into_owned()
}

/// The files that a search covers.
struct Scope {
    root: PathBuf,
    /// Matches paths below `root`.
    glob: Option<GlobMatcher>,
}

impl Scope {
    fn new(path: Option<&str>, glob: Option<&str>) -> Outcome<Self> {
        let mut root = PathBuf::from(path.filter(|path| !path.is_empty()).unwrap_or("."));
        fs::metadata(&root).map_err(file::failed("search", &root))?;
        let Some(glob) = glob.filter(|glob| !glob.is_empty()) else {
            return Ok(Self { root, glob: None });
        };
        // The walk starts below the glob's literal directories, wherever they lead.
        let literal = &glob[..glob.find(['*', '?', '[', '{', '\\']).unwrap_or(glob.len())];
        let (directory, rest) = glob.split_at(literal.rfind('/').map_or(0, |slash| slash + 1));
        if !directory.is_empty() {
            root.push(directory);
        }
        let rest = if glob.contains('/') { rest } else { &format!("**/{rest}") };
        let glob = GlobBuilder::new(rest).literal_separator(true).build();
        let glob = glob.map_err(|error| format!("The glob is not valid: {}.", error.kind()))?;
        Ok(Self { root, glob: Some(glob.compile_matcher()) })
    }

    /// Shows all but directories to one visitor a thread, and returns a note of what was skipped.
    fn walk<V>(&self, visitor: impl Fn() -> V) -> String
    where
        V: FnMut(&Path, fs::FileType) -> io::Result<()> + Send,
    {
        let unreadable = &First::new(MAX_SKIPPED);
        let mut walk = WalkBuilder::new(&self.root);
        walk.hidden(false).require_git(false).filter_entry(|entry| entry.file_name() != ".git");
        walk.build_parallel().run(|| {
            let mut visit = visitor();
            Box::new(move |entry| {
                match entry {
                    Ok(entry) => {
                        let kind = entry.file_type().filter(|kind| !kind.is_dir());
                        let kind = kind.filter(|_| entry.depth() == 0 || self.covers(entry.path()));
                        if kind.is_some_and(|kind| visit(entry.path(), kind).is_err()) {
                            unreadable.offer(entry.into_path());
                        }
                    }
                    Err(error) => {
                        unreadable_path(&error).into_iter().for_each(|path| unreadable.offer(path));
                    }
                }
                WalkState::Continue
            })
        });
        unreadable.note("unreadable")
    }

    fn covers(&self, path: &Path) -> bool {
        let below = path.strip_prefix(&self.root).unwrap_or(path);
        self.glob.as_ref().is_none_or(|glob| glob.is_match(below))
    }
}

fn unreadable_path(error: &ignore::Error) -> Option<PathBuf> {
    match error {
        ignore::Error::WithDepth { err, .. } => unreadable_path(err),
        ignore::Error::WithPath { path, err } => {
            err.io_error().filter(|io| io.kind() != io::ErrorKind::NotFound).map(|_| path.clone())
        }
        _ => None,
    }
}

/// The items that sort first among all that were offered, and how many were.
struct First<T> {
    limit: usize,
    state: Mutex<(BTreeSet<T>, usize)>,
}

impl<T: Ord> First<T> {
    fn new(limit: usize) -> Self {
        Self { limit, state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, (BTreeSet<T>, usize)> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn offer(&self, item: T) {
        let (kept, total) = &mut *self.state();
        *total += 1;
        if kept.len() < self.limit || kept.last().is_some_and(|last| item < *last) {
            kept.insert(item);
        }
        if kept.len() > self.limit {
            kept.pop_last();
        }
    }

    fn listing(&self, what: &str, line: impl Fn(&T) -> String) -> String {
        let (kept, total) = &*self.state();
        let lines: String = kept.iter().map(line).collect();
        match kept.len() {
            0 => format!("No {what}.\n{IGNORED}"),
            shown if shown == *total => lines,
            shown => format!("{lines}[The first {shown} of {total} {what}. Narrow the search.]\n"),
        }
    }
}

impl First<PathBuf> {
    fn note(&self, why: &str) -> String {
        let (kept, total) = &*self.state();
        let names = kept.iter().map(|path| name(path)).collect::<Vec<_>>().join(", ");
        match total - kept.len() {
            _ if kept.is_empty() => String::new(),
            0 => format!("[Skipped as {why}: {names}]\n"),
            more => format!("[Skipped as {why}: {names} and {more} more]\n"),
        }
    }
}

/// Takes the matches in one file.
struct Matches<'a> {
    path: &'a Path,
    found: &'a First<(PathBuf, u64, String)>,
    binary: &'a First<PathBuf>,
}

impl Sink for Matches<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        let number = found.line_number().unwrap_or_default();
        self.found.offer((self.path.to_owned(), number, read::shown(found.bytes(), MATCH_BYTES)));
        Ok(true)
    }

    fn finish(&mut self, _: &Searcher, finish: &SinkFinish) -> io::Result<()> {
        if finish.binary_byte_offset().is_some() {
            self.binary.offer(self.path.to_owned());
        }
        Ok(())
    }
}
