//! The `read` tool: a page of whole, numbered lines, in memory that no file can inflate.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use tollgate_protocol::Report;

use crate::{Outcome, file};

const PAGE_LINES: u64 = 2000;
const PAGE_BYTES: usize = 48 << 10;
const LINE_BYTES: usize = 4000;

pub(crate) fn read(path: &Path, offset: Option<u64>, limit: Option<u64>) -> Outcome {
    let (file, metadata) = file::open(path)?;
    let failed = file::failed("read", path);
    let mut from = BufReader::new(file);
    if from.fill_buf().map_err(&failed)?.contains(&0) {
        let (name, bytes) = (path.display(), metadata.len());
        return Err(format!("{name} is not UTF-8 text ({bytes} bytes). Inspect it with shell."));
    }
    let first = offset.unwrap_or(1).max(1);
    let mut skipped = 0;
    while skipped + 1 < first && from.skip_until(b'\n').map_err(&failed)? > 0 {
        skipped += 1;
    }
    let limit = limit.filter(|&limit| limit > 0).unwrap_or(PAGE_LINES);
    let text = match page(&mut from, first, limit).map_err(&failed)? {
        text if !text.is_empty() => text,
        _ if skipped == 0 => "[The file is empty.]".to_owned(),
        _ => return Err(format!("{} ends at line {skipped}.", path.display())),
    };
    Ok(Report { text, seen: Some(file::stamp(&metadata)) })
}

fn page(from: &mut impl BufRead, first: u64, limit: u64) -> io::Result<String> {
    let mut text = String::new();
    for number in first..=u64::MAX {
        if from.fill_buf()?.is_empty() {
            break;
        }
        if number - first == limit || text.len() >= PAGE_BYTES {
            text += &format!("[There is more. Read on with offset {number}.]\n");
            break;
        }
        let mut line = Vec::new();
        // Two more than is shown, for the line ending of a line that just fits.
        from.take(LINE_BYTES as u64 + 2).read_until(b'\n', &mut line)?;
        if !line.ends_with(b"\n") {
            from.skip_until(b'\n')?;
        }
        text += &numbered(number, &line);
    }
    Ok(text)
}

/// One line of a file as the model sees it.
pub(crate) fn numbered(number: u64, line: &[u8]) -> String {
    format!("{number}\t{}\n", shown(line, LINE_BYTES))
}

/// `line` without its ending, cut to `limit` bytes.
pub(crate) fn shown(line: &[u8], limit: usize) -> String {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    let text = String::from_utf8_lossy(&line[..line.len().min(limit)]);
    if line.len() > limit {
        format!("{} [line cut]", text.trim_end_matches(char::REPLACEMENT_CHARACTER))
    } else {
        text.into_owned()
    }
}
