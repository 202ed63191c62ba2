//! Keeps the head and the tail of a command's output, in memory that no output can inflate.

use std::collections::VecDeque;
use std::os::fd::AsFd;

use crate::Session;
use crate::console::relay;

const HEAD: usize = 10 << 10;
/// Failures and summaries come last, so the tail gets more.
const TAIL: usize = 20 << 10;

/// Reads `from` to its end. Secrets are masked first, so that no cut leaves half of one.
pub(super) fn head_and_tail(session: &Session, from: impl AsFd) -> String {
    let mut capture = Capture::default();
    relay::each_masked(session, from.as_fd(), |bytes| {
        capture.push(bytes);
        Ok(())
    });
    capture.finish()
}

#[derive(Default)]
struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    omitted: u64,
}

impl Capture {
    fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(HEAD - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        self.omitted += self.tail.drain(..self.tail.len().saturating_sub(TAIL)).len() as u64;
    }

    fn finish(self) -> String {
        let (head, tail) = (self.head, Vec::from(self.tail));
        if self.omitted == 0 {
            return String::from_utf8_lossy(&[head, tail].concat()).into_owned();
        }
        // The cuts fall between lines, unless that would cost over half of what was kept.
        let end = memchr::memrchr(b'\n', &head[HEAD / 2..]).map_or(HEAD, |at| HEAD / 2 + at);
        let start = memchr::memchr(b'\n', &tail[..TAIL / 2]).map_or(0, |at| at + 1);
        let omitted = self.omitted + (HEAD - end + start) as u64;
        let [head, tail] = [&head[..end], &tail[start..]].map(String::from_utf8_lossy);
        format!("{head}\n[{omitted} bytes left out. To see them, send output to a file.]\n{tail}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(output: &str) -> String {
        let mut capture = Capture::default();
        output.as_bytes().chunks(7001).for_each(|piece| capture.push(piece));
        capture.finish()
    }

    #[test]
    fn output_that_fits_is_whole_even_across_the_seam() {
        let output = format!("a{}", "é".repeat((HEAD + TAIL) / 2 - 1));
        assert_eq!(kept(&output), output);
    }

    #[test]
    fn long_output_is_cut_between_lines_and_the_rest_is_counted() {
        let output: String = (1..=100_000).map(|number| format!("line {number:06}\n")).collect();
        let kept = kept(&output);
        let (head, rest) = kept.split_once("\n[").unwrap();
        let (note, tail) = rest.split_once("]\n").unwrap();
        assert!(output.starts_with(head) && output.ends_with(tail));
        assert!(head.lines().chain(tail.lines()).all(|line| line.len() == 11));
        let omitted: usize = note.split(' ').next().unwrap().parse().unwrap();
        assert_eq!(head.len() + omitted + tail.len(), output.len());
        assert!(kept.len() < HEAD + TAIL + 100);
    }
}
