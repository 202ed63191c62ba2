//! Takes the tokens out of settings that tools need to read.

use std::path::Path;
use std::sync::LazyLock;

use crate::files::pattern::{find, name_matches, names};

/// Settings files that mix what a tool needs with registry tokens and passwords.
#[rustfmt::skip]
const SETTINGS: &[&str] = &[
    ".npmrc", "npmrc", ".yarnrc", ".yarnrc.yml", ".gitconfig*", "gitconfig", "git/config",
    ".cargo/config.toml", ".cargo/config", "pip.conf", "uv.toml", "go/env", ".m2/settings.xml",
    "conf/settings.xml", "gradle.properties",
];

/// The ends of the names of keys that hold secrets.
#[rustfmt::skip]
const SECRET_KEYS: &[&str] = &[
    "*token", "*password", "*passphrase", "*pass", "*secret", "*_auth", "*authident", "*apikey",
    "*api_key", "*api-key", "*secretkey", "*signingkey.private", "*extraheader", "*privatekey",
];

/// Whether `path` is named like a settings file that may hold tokens.
pub fn is_settings_file(path: &Path) -> bool {
    may_be_settings(path) && find(SETTINGS, path, false).is_some()
}

/// Whether the last name of `path` is that of such a file, or of a git directory's `config`.
pub fn may_be_settings(path: &Path) -> bool {
    static NAMES: LazyLock<Vec<&str>> =
        LazyLock::new(|| SETTINGS.iter().filter_map(|path| path.rsplit('/').next()).collect());
    names(path).next_back().is_some_and(|name| NAMES.iter().any(|last| name_matches(last, name)))
}

/// `content` without its secrets. Every line keeps its place.
pub fn settings(content: &[u8]) -> Vec<u8> {
    content.split_inclusive(|&byte| byte == b'\n').flat_map(line).collect()
}

/// Puts back into `edited`, which was made from a scrubbed `original`, what was taken out.
pub fn restore(original: &[u8], edited: &[u8]) -> Vec<u8> {
    let lines = |content| <[u8]>::split_inclusive(content, |&byte| byte == b'\n');
    let mut taken: Vec<(Vec<u8>, &[u8])> =
        lines(original).map(|whole| (line(whole), whole)).filter(|(a, b)| a != b).collect();
    let put_back = |kept: &'_ [u8]| match taken.iter().position(|(scrubbed, _)| scrubbed == kept) {
        Some(index) => taken.remove(index).1.to_vec(),
        None => kept.to_vec(),
    };
    lines(edited).flat_map(put_back).collect()
}

fn line(line: &[u8]) -> Vec<u8> {
    let is_secret = |key: &[u8]| {
        let key = key.trim_ascii_end();
        let key = key.strip_suffix(b"\"").unwrap_or(key);
        SECRET_KEYS.iter().any(|pattern| name_matches(pattern, key))
    };
    let end = line.trim_ascii_end().len();
    for (at, &byte) in line.iter().enumerate() {
        let (key, rest) = (&line[..at], &line[at + 1..]);
        if byte == b'>' && is_secret(key) {
            // An XML element, or the closing tag of one that began on an earlier line.
            let text = rest.iter().take_while(|&&byte| byte != b'<' && byte != b'\n').count();
            return [&urls(key)[..], b">", &self::line(&rest[text..])].concat();
        }
        let is_assignment = byte == b'=' || (byte == b':' && rest.starts_with(b" "));
        // A reference to a variable is no secret, and neither is a switch.
        let value = rest.trim_ascii();
        let is_harmless = value.starts_with(b"${") || matches!(value, b"" | b"true" | b"false");
        if is_assignment && !is_harmless && is_secret(key) {
            return [&urls(key)[..], &[byte], b" \"\"", &line[end..]].concat();
        }
    }
    urls(line)
}

/// `text` without the `user:password@` of each HTTP URL in it. A lone user may be a token.
pub fn urls(text: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(text.len());
    let mut rest = text;
    while let Some(at) = rest.windows(3).position(|window| window == b"://") {
        let (before, after) = rest.split_at(at + 3);
        out.extend_from_slice(before);
        let length = after.iter().take_while(|byte| !b"/\"<> \t\r\n".contains(byte)).count();
        let user = after[..length].iter().rposition(|&byte| byte == b'@');
        let is_http = before.ends_with(b"http://") || before.ends_with(b"https://");
        let secret = user.filter(|&user| is_http || after[..user].contains(&b':'));
        rest = &after[secret.map_or(0, |user| user + 1)..];
    }
    out.extend_from_slice(rest);
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_go_and_settings_stay() {
        for (given, kept) in [
            ("//r.test/:_authToken=abc\r\n", "//r.test/:_authToken= \"\"\r\n"),
            ("//r.test/:_authToken=${TOKEN}\n", "//r.test/:_authToken=${TOKEN}\n"),
            ("always-auth=true\n", "always-auth=true\n"),
            ("npmAuthToken: abc\n", "npmAuthToken: \"\"\n"),
            ("\textraheader = AUTHORIZATION: basic abc\n", "\textraheader = \"\"\n"),
            ("url = https://x:abc@h.test/a@b\n", "url = https://h.test/a@b\n"),
            ("[url \"https://abc@h.test/\"]\n", "[url \"https://h.test/\"]\n"),
            ("url = ssh://git@h.test/a\n", "url = ssh://git@h.test/a\n"),
            ("<id>a</id><password>abc</password>\n", "<id>a</id><password></password>\n"),
        ] {
            assert_eq!(String::from_utf8(settings(given.as_bytes())).unwrap(), kept);
        }
    }

    #[test]
    fn an_edit_of_the_scrubbed_file_loses_no_secret() {
        let original = b"[http]\n\textraheader = one\n\textraheader = two\n";
        let edited = [&settings(original)[..], b"[user]\n"].concat();
        assert_eq!(restore(original, &edited), [&original[..], b"[user]\n"].concat());
    }
}
