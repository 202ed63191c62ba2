//! Masks the values of a hidden file once a command has been allowed to read it.
//!
//! This keeps a secret that a program prints by accident off screens, out of the record and away
//! from the model. It is no defence against a program that encodes what it has read.

use std::borrow::Cow;

use aho_corasick::{AhoCorasick, MatchKind};

use crate::Effect;
use crate::files::pattern::name_matches;

const MASK: &[u8] = b"[masked]";
/// A shorter value would match all over ordinary output.
const MIN_LENGTH: usize = 4;
/// From here on a value is masked whatever its name, unless it is a plain word or a number.
const MIN_UNNAMED_LENGTH: usize = 8;
const SECRET_WORDS: [&str; 7] = ["key", "token", "secret", "pass", "auth", "credential", "salt"];

/// A set of secret values.
#[derive(Clone, Debug, Default)]
pub struct Mask {
    /// Sorted.
    values: Vec<Vec<u8>>,
    finder: Option<AhoCorasick>,
}

impl Mask {
    /// Adds the values in a file of `NAME=value` lines, or the lines of a key.
    pub fn add_file(&mut self, content: &[u8]) -> Result<(), aho_corasick::BuildError> {
        let lines = content.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
        self.values.extend(lines.flat_map(values).map(<[u8]>::to_vec));
        self.values.sort();
        self.values.dedup();
        let finder =
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&self.values)?;
        self.finder = Some(finder);
        Ok(())
    }

    /// `text` with every value masked.
    pub fn text<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let Some(finder) = self.finder.as_ref().filter(|finder| finder.is_match(text)) else {
            return text.into();
        };
        let mut out = Vec::new();
        finder.replace_all_with_bytes(text.as_bytes(), &mut out, |_, _, out| {
            out.extend_from_slice(MASK);
            true
        });
        String::from_utf8_lossy(&out).into_owned().into()
    }

    /// Masks all that a command chose in `effect`.
    pub fn effect(&self, effect: &mut Effect) {
        let Effect { target, argv, from, detail, .. } = effect;
        for text in argv.iter_mut().chain([target]).chain(from).chain(detail) {
            if let Cow::Owned(masked) = self.text(text) {
                *text = masked;
            }
        }
    }

    /// Masks the next `piece` of a stream, or with `None` ends it. The start of what may be a
    /// value waits in `held` for the piece that decides.
    pub fn stream<'p>(&self, held: &mut Vec<u8>, piece: Option<&'p [u8]>) -> Cow<'p, [u8]> {
        let Some(finder) = &self.finder else { return piece.unwrap_or_default().into() };
        held.extend_from_slice(piece.unwrap_or_default());
        let longest = if piece.is_some() { finder.max_pattern_len() } else { 0 };
        let undecided = |from: usize| {
            let mut starts = held.len().saturating_sub(longest).max(from)..held.len();
            starts.find(|&start| self.may_continue(&held[start..])).unwrap_or(held.len())
        };
        let (mut out, mut copied, mut end) = (Vec::new(), 0, undecided(0));
        for found in finder.find_iter(held.as_slice()) {
            if found.start() >= end {
                break;
            }
            out.extend_from_slice(&held[copied..found.start()]);
            out.extend_from_slice(MASK);
            copied = found.end();
            if copied > end {
                end = undecided(copied);
            }
        }
        out.extend_from_slice(&held[copied..end]);
        held.drain(..end);
        out.into()
    }

    /// Whether a longer value begins with `start`.
    fn may_continue(&self, start: &[u8]) -> bool {
        let next = self.values.partition_point(|value| value.as_slice() <= start);
        self.values.get(next).is_some_and(|value| value.starts_with(start))
    }
}

/// What to mask of one line: its value, and the password of a URL or `.netrc` entry in that.
fn values(line: &[u8]) -> Vec<&[u8]> {
    if line.starts_with(b"#") || line.starts_with(b"-----") {
        return Vec::new();
    }
    // In a key, an equals sign is only padding.
    let split = line
        .iter()
        .position(|&byte| byte == b'=')
        .filter(|&at| line[at..].iter().any(|&byte| byte != b'='));
    let (name, value) = match split {
        Some(at) => (&line[..at], unquote(line[at + 1..].trim_ascii())),
        None if line.ends_with(b"=") && line.contains(&b'_') => return Vec::new(),
        None => (&line[..0], unquote(line)),
    };
    let names_secret = SECRET_WORDS
        .iter()
        .any(|word| name.windows(word.len()).any(|part| name_matches(word, part)));
    let is_plain = value.iter().all(u8::is_ascii_lowercase)
        || value.iter().all(|byte| b"0123456789.".contains(byte));
    let is_secret = (names_secret && !matches!(value, b"true" | b"false"))
        || (value.len() >= MIN_UNNAMED_LENGTH && !is_plain);
    let user = value.iter().rposition(|&byte| byte == b'@').map(|at| &value[..at]);
    let in_url = user.and_then(|user| user.splitn(3, |&byte| byte == b':').nth(2));
    let in_netrc =
        line.split(u8::is_ascii_whitespace).skip_while(|word| *word != b"password").nth(1);
    let found = is_secret
        .then_some(value)
        .into_iter()
        .chain(in_url)
        .chain(in_netrc.filter(|_| split.is_none()));
    found.filter(|value| value.len() >= MIN_LENGTH).collect()
}

/// A value without its quotes, or without the comment after it.
fn unquote(value: &[u8]) -> &[u8] {
    match value {
        [quote @ (b'"' | b'\''), rest @ ..] => {
            &rest[..rest.iter().rposition(|byte| byte == quote).unwrap_or(rest.len())]
        }
        _ => value[..value.windows(2).position(|pair| pair == b" #").unwrap_or(value.len())]
            .trim_ascii(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ENV: &str = "export API_KEY='abcd' # note\r\nMODE=production\nLONGER_KEY=abcdef\nEMPTY_KEY=\n\
                       DB=postgres://app:hunter22@db.test/app\nQUJDREVGR0hJSktMTU5PUA==\n";
    const GIVEN: &str =
        "abcd abcdef abc production hunter22 EMPTY_KEY= QUJDREVGR0hJSktMTU5PUA== abcde";
    const MASKED: &str = "[masked] [masked] abc production [masked] EMPTY_KEY= [masked] [masked]e";

    fn mask() -> Mask {
        let mut mask = Mask::default();
        mask.add_file(ENV.as_bytes()).unwrap();
        mask
    }

    #[test]
    fn secrets_are_masked_and_plain_settings_are_not() {
        assert_eq!(mask().text(GIVEN), MASKED);
    }

    #[test]
    fn a_stream_is_masked_alike_however_it_is_cut() {
        for size in 1..=GIVEN.len() {
            let (mask, mut held) = (mask(), Vec::new());
            let pieces = GIVEN.as_bytes().chunks(size).map(Some).chain([None]);
            let out: Vec<u8> =
                pieces.flat_map(|piece| mask.stream(&mut held, piece).into_owned()).collect();
            assert_eq!(String::from_utf8(out).unwrap(), MASKED, "pieces of {size}");
        }
    }
}
