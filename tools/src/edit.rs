//! The `write` and `edit` tools.
//!
//! Both work on bytes, so what they don't touch stays as it was, in any encoding. `read` hides
//! carriage returns, so both take a line feed to mean the ending that the file uses.

use std::io::Read;
use std::ops::Range;
use std::path::Path;

use memchr::memmem;
use tollgate_protocol::{Report, Stamp};

use crate::{Outcome, file, read};

const MAX_FILE: u64 = 32 << 20;
/// The most lines that are quoted after a miss.
const QUOTED_LINES: usize = 12;

pub(crate) fn write(path: &Path, content: &str, seen: Option<&Stamp>) -> Outcome {
    let (name, failed) = (path.display(), file::failed("write", path));
    if !path.exists() {
        let seen = file::create(path, content.as_bytes()).map_err(failed)?;
        return Ok(Report { text: format!("Created {name}."), seen: Some(seen) });
    }
    let (old, stamp) = load(path)?;
    if !old.is_empty() && seen != Some(&stamp) {
        let why = if seen.is_some() { "has changed since you read it" } else { "exists" };
        return Err(format!("{name} {why}, so nothing was written. Read it first, or use edit."));
    }
    let is_converted = is_crlf_at(&old, 0) && !content.contains('\r');
    let content = if is_converted { &content.replace('\n', "\r\n") } else { content };
    let seen = file::replace(path, content.as_bytes()).map_err(failed)?;
    let note = if is_converted { ", keeping its CRLF line endings" } else { "" };
    Ok(Report { text: format!("Replaced {name}{note}."), seen: Some(seen) })
}

pub(crate) fn edit(path: &Path, old: &str, new: &str, all: bool, seen: Option<&Stamp>) -> Outcome {
    let name = path.display();
    let (content, before) = load(path)?;
    let (edited, places) = replaced(&content, old, new, all)
        .map_err(|fault| format!("{name} was not changed: {fault}"))?;
    let after = file::replace(path, &edited).map_err(file::failed("write", path))?;
    // An edit shows the model nothing of a file that it had not read.
    let seen = (seen == Some(&before)).then_some(after);
    Ok(Report { text: format!("Edited {name} at {places}."), seen })
}

fn load(path: &Path) -> Outcome<(Vec<u8>, Stamp)> {
    let (file, metadata) = file::open(path)?;
    if metadata.len() > MAX_FILE {
        let (name, limit) = (path.display(), MAX_FILE >> 20);
        return Err(format!("{name} is over {limit} MiB. Change it with shell."));
    }
    let mut content = Vec::new();
    (&file).read_to_end(&mut content).map_err(file::failed("read", path))?;
    Ok((content, file::stamp(&metadata)))
}

/// `content` with `old` replaced, and the lines where that happened.
fn replaced(content: &[u8], old: &str, new: &str, all: bool) -> Outcome<(Vec<u8>, String)> {
    let (old, new) = (old.replace("\r\n", "\n"), new.replace("\r\n", "\n"));
    if old.is_empty() {
        return Err("`old` is empty. Quote the text to replace, or use write.".to_owned());
    }
    if old == new {
        return Err("`old` and `new` are the same.".to_owned());
    }
    let plain = Plain::new(content);
    let mut starts: Vec<usize> = memmem::find_iter(&plain.text, &old).collect();
    let Some(&first) = starts.first() else {
        return Err(format!("`old` does not occur in it.{}", nearest(&plain.text, &old)));
    };
    if !all && starts.len() == 1 {
        // A second occurrence may overlap the first.
        let second = memmem::find(&plain.text[first + 1..], old.as_bytes());
        starts.extend(second.map(|at| first + 1 + at));
    }
    let places = plain.lines_of(&starts);
    if !all && starts.len() > 1 {
        let count = starts.len();
        return Err(format!(
            "`old` occurs {count} times, at {places}. Quote more around it, or set `all`."
        ));
    }
    if starts.len().saturating_mul(new.len()) > MAX_FILE as usize {
        return Err(format!("it would grow by over {} MiB.", MAX_FILE >> 20));
    }
    let new_crlf = new.replace('\n', "\r\n");
    let (mut edited, mut done) = (Vec::with_capacity(content.len()), 0);
    // The ending is looked up once a line, however many occurrences the line holds.
    let (mut line_end, mut is_crlf) = (0, false);
    for start in starts {
        let range = plain.original(start..start + old.len());
        if range.start >= line_end {
            let rest = memchr::memchr(b'\n', &content[range.start..]);
            line_end = rest.map_or(content.len(), |at| range.start + at + 1);
            is_crlf = is_crlf_at(content, range.start);
        }
        edited.extend_from_slice(&content[done..range.start]);
        edited.extend_from_slice(if is_crlf { &new_crlf } else { &new }.as_bytes());
        done = range.end;
    }
    edited.extend_from_slice(&content[done..]);
    Ok((edited, places))
}

/// Whether the line at `offset` ends in CRLF. A last line without an ending follows the one before.
fn is_crlf_at(content: &[u8], offset: usize) -> bool {
    let next = memchr::memchr(b'\n', &content[offset..]).map(|at| offset + at);
    let end = next.or_else(|| memchr::memrchr(b'\n', content));
    end.is_some_and(|end| content[..end].ends_with(b"\r"))
}

/// A file's content with each CRLF as a line feed.
struct Plain {
    text: Vec<u8>,
    /// The offsets in `text` of the line feeds that lost a carriage return.
    shortened: Vec<usize>,
}

impl Plain {
    fn new(content: &[u8]) -> Self {
        let (mut text, mut shortened, mut done) = (Vec::new(), Vec::new(), 0);
        for at in memmem::find_iter(content, b"\r\n") {
            text.extend_from_slice(&content[done..at]);
            shortened.push(text.len());
            done = at + 1;
        }
        text.extend_from_slice(&content[done..]);
        Self { text, shortened }
    }

    fn original(&self, range: Range<usize>) -> Range<usize> {
        let map = |offset: usize| offset + self.shortened.partition_point(|&at| at < offset);
        map(range.start)..map(range.end)
    }

    fn lines_of(&self, offsets: &[usize]) -> String {
        let line = |&at: &usize| memchr::memchr_iter(b'\n', &self.text[..at]).count() + 1;
        let lines: Vec<String> = offsets.iter().take(10).map(|at| line(at).to_string()).collect();
        match offsets.len() - lines.len() {
            0 if lines.len() == 1 => format!("line {}", lines[0]),
            0 => format!("lines {}", lines.join(", ")),
            more => format!("lines {} and {more} more", lines.join(", ")),
        }
    }
}

/// Quotes the lines of `content` that are most like the start of `old`, if any come close.
fn nearest(content: &[u8], old: &str) -> String {
    let lines: Vec<&[u8]> = content.split_inclusive(|&byte| byte == b'\n').collect();
    let brief = |line: &[u8]| read::shown(line.trim_ascii(), 200);
    let wanted: Vec<String> = old.lines().take(QUOTED_LINES).map(|l| brief(l.as_bytes())).collect();
    let likeness = |start: usize, row: usize| {
        let line = lines.get(start + row);
        line.map_or(0.0, |line| strsim::sorensen_dice(&brief(line), &wanted[row]))
    };
    // The longest line picks a few candidates, so the cost is one comparison a line of the file.
    let longest = (0..wanted.len()).max_by_key(|&row| wanted[row].len()).unwrap_or_default();
    let mut candidates: Vec<(f64, usize)> = (0..lines.len())
        .map(|start| (likeness(start, longest), start))
        .filter(|&(score, _)| score >= 0.4)
        .collect();
    candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
    let total = |start| (0..wanted.len()).map(|row| likeness(start, row)).sum::<f64>();
    let totals = candidates.iter().take(50).map(|&(_, start)| (total(start), start));
    let Some((_, start)) = totals.min_by(|a, b| b.0.total_cmp(&a.0)) else {
        return " Nothing there is like it. Read the file again.".to_owned();
    };
    let quoted = (1..).zip(&lines).skip(start).take(wanted.len());
    let quoted: String = quoted.map(|(number, line)| read::numbered(number, line)).collect();
    format!(" White space counts. The nearest lines are:\n{quoted}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(content: &[u8], old: &str, new: &str) -> Vec<u8> {
        replaced(content, old, new, true).unwrap().0
    }

    #[test]
    fn each_line_keeps_its_ending_and_its_encoding() {
        assert_eq!(edited(b"a\r\nb\r\nc\n\xe9", "a\nb", "x\ny"), b"x\r\ny\r\nc\n\xe9");
        assert_eq!(edited(b"a\r\na\na", "a", "1\r\n2"), b"1\r\n2\r\n1\n2\n1\n2");
        assert_eq!(edited(b"a\r\nb\r\nc", "\nb\n", ""), b"ac");
        assert_eq!(edited(b"a\r\nb", "b", "b\nc"), b"a\r\nb\r\nc");
    }

    #[test]
    fn an_ambiguous_edit_names_each_place() {
        let fault = |content, old| replaced(content, old, "x", false).unwrap_err();
        assert!(fault(b"a\nb\na\n", "a").starts_with("`old` occurs 2 times, at lines 1, 3."));
        assert!(fault(b"}\n}\n}\n", "}\n}").starts_with("`old` occurs 2 times, at lines 1, 2."));
    }

    #[test]
    fn a_miss_quotes_the_nearest_lines() {
        let content = b"fn one() {\n\treturn total + 1;\n}\nfn two() {\n\treturn total + 1;\n}\n";
        let fault = replaced(content, "fn two() {\n    return total + 1;", "", false).unwrap_err();
        assert!(fault.ends_with("are:\n4\tfn two() {\n5\t\treturn total + 1;\n"), "{fault}");
        assert!(replaced(content, "zebra", "", false).unwrap_err().contains("Nothing there"));
    }
}
