//! What in a git directory can start a program, and a reader for git's configuration format.

use std::ops::Range;
use std::path::Path;

use crate::files::Kind;
use crate::files::pattern::{name_matches, names};

/// The parts of a git directory that start programs, or redirect to parts that do.
pub const GUARDED: &[&str] = &["config", "config.worktree", "commondir", "hooks"];

/// Directories in a git directory that hold further git directories.
pub const NESTING: &[&str] = &["modules", "worktrees"];

/// The to-do list of a rebase. Git must write it, so its `exec` lines are disarmed afterwards.
pub const REBASE_TODO: &str = "rebase-merge/git-rebase-todo";

/// Configuration keys that can't start a program, as `section.key`, whatever the subsection.
#[rustfmt::skip]
const INERT: &[&str] = &[
    "core.repositoryformatversion", "core.filemode", "core.bare", "core.logallrefupdates",
    "core.ignorecase", "core.precomposeunicode", "core.symlinks", "core.autocrlf", "core.safecrlf",
    "core.eol", "core.quotepath", "core.longpaths", "core.sparsecheckout", "core.sparsecheckoutcone",
    "extensions.objectformat", "extensions.refstorage", "extensions.partialclone",
    "extensions.worktreeconfig", "index.sparse", "lfs.repositoryformatversion",
    "remote.url", "remote.pushurl", "remote.fetch", "remote.push", "remote.tagopt", "remote.prune",
    "remote.mirror", "remote.promisor", "remote.partialclonefilter", "remote.pushdefault",
    "branch.remote", "branch.pushremote", "branch.merge", "branch.rebase", "branch.description",
    "submodule.url", "submodule.active", "submodule.branch", "user.name", "user.email",
    "init.defaultbranch", "pull.rebase", "pull.ff", "push.default", "push.autosetupremote",
    "fetch.prune", "merge.conflictstyle", "rebase.autostash", "gc.auto", "maintenance.auto",
    "commit.gpgsign", "tag.gpgsign", "advice.*", "color.*",
];

/// The guarded part that `inside`, a path in a git directory, lies in or would redirect.
pub fn guarded_part(inside: &Path, kind: Kind) -> Option<&'static str> {
    let mut names = names(inside);
    let first = names.next()?;
    let find =
        |table: &[&'static str]| table.iter().copied().find(|part| name_matches(part, first));
    match (find(GUARDED), names.next_back()) {
        (Some("hooks"), Some(hook)) if hook.ends_with(b".sample") => None,
        (Some("hooks"), None) if kind == Kind::Directory => None,
        (None, None) if kind != Kind::Directory => {
            find(NESTING).or_else(|| find(&["rebase-merge"]))
        }
        (part, _) => part,
    }
}

/// `todo` with each `exec` line turned into a comment, if it had any.
pub fn disarm_todo(todo: &[u8]) -> Option<Vec<u8>> {
    let mut out = Vec::with_capacity(todo.len());
    for line in todo.split_inclusive(|&byte| byte == b'\n') {
        let command = line.trim_ascii_start().split(u8::is_ascii_whitespace).next();
        if matches!(command, Some(b"exec" | b"x")) {
            out.extend_from_slice(b"# ");
        }
        out.extend_from_slice(line);
    }
    (out != todo).then_some(out)
}

/// One `key = value` of a configuration file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    /// `section.key`, in lower case.
    pub key: String,
    /// The subsection, as written.
    pub subsection: Vec<u8>,
    /// The value, without quotes, escapes and comments.
    pub value: Vec<u8>,
    /// Where the key and value stand in the file, up to the end of their last line.
    pub span: Range<usize>,
}

impl Setting {
    /// Whether this setting can't start a program.
    pub fn is_inert(&self) -> bool {
        let is_address = self.key.ends_with("url") || self.key.ends_with("remote");
        INERT.iter().any(|pattern| name_matches(pattern, self.key.as_bytes()))
            && !(is_address && names_helper(&self.value))
    }

    /// Whether this setting pulls in another configuration file.
    pub fn is_include(&self) -> bool {
        self.key == "include.path" || self.key == "includeif.path"
    }
}

/// Git runs `git-remote-NAME` for `NAME::address` and for a scheme that it doesn't know.
fn names_helper(address: &[u8]) -> bool {
    let address = String::from_utf8_lossy(address);
    let (scheme, rest) = address.split_once(':').unwrap_or_default();
    let is_known = ["http", "https", "ssh", "git", "file"].contains(&scheme);
    address.starts_with('-') || rest.starts_with(':') || (rest.starts_with("//") && !is_known)
}

/// Whether `new` differs from `old` in inert settings alone.
pub fn is_inert_change(old: &[u8], new: &[u8]) -> bool {
    let live = |content: &[u8]| {
        let live = parse(content)?.into_iter().filter(|setting| !setting.is_inert());
        Some(
            live.map(|setting| (setting.key, setting.subsection, setting.value))
                .collect::<Vec<_>>(),
        )
    };
    live(new).is_some_and(|new| Some(new) == live(old))
}

/// `config` with every setting turned into a comment that is neither inert nor `accepted`, or
/// `None` if it can't be parsed.
pub fn disarm_config(config: &[u8], accepted: impl Fn(&Setting) -> bool) -> Option<Vec<u8>> {
    let (mut out, mut copied) = (Vec::with_capacity(config.len()), 0);
    for setting in parse(config)?.iter().filter(|it| !it.is_inert() && !accepted(it)) {
        out.extend_from_slice(&config[copied..setting.span.start]);
        for line in config[setting.span.clone()].split_inclusive(|&byte| byte == b'\n') {
            out.extend_from_slice(b"# ");
            out.extend_from_slice(line);
        }
        copied = setting.span.end;
    }
    out.extend_from_slice(&config[copied..]);
    Some(out)
}

/// Parses a configuration file, or returns `None` where git would reject it.
pub fn parse(content: &[u8]) -> Option<Vec<Setting>> {
    let mut input = Input { content, at: if content.starts_with(b"\xef\xbb\xbf") { 3 } else { 0 } };
    let (mut section, mut subsection) = (String::new(), Vec::new());
    let mut settings = Vec::new();
    while input.at < content.len() {
        let start = input.at;
        match input.next() {
            b' ' | b'\t' | b'\n' | b'\r' => {}
            b'#' | b';' => while input.next() != b'\n' {},
            b'[' => (section, subsection) = input.section()?,
            first if first.is_ascii_alphabetic() => {
                input.at = start;
                let key = format!("{section}.{}", input.word(b"-"));
                let (subsection, value) = (subsection.clone(), input.value()?);
                settings.push(Setting { key, subsection, value, span: start..input.at });
            }
            _ => return None,
        }
    }
    (!content.contains(&0)).then_some(settings)
}

struct Input<'a> {
    content: &'a [u8],
    at: usize,
}

impl Input<'_> {
    /// The next byte. CRLF and the end of the file read as a line feed.
    fn next(&mut self) -> u8 {
        let (byte, length) = match self.content[self.at..] {
            [] => (b'\n', 0),
            [b'\r', b'\n', ..] => (b'\n', 2),
            [byte, ..] => (byte, 1),
        };
        self.at += length;
        byte
    }

    fn next_after_blanks(&mut self) -> u8 {
        std::iter::repeat_with(|| self.next()).find(|byte| !b" \t".contains(byte)).unwrap_or(b'\n')
    }

    fn word(&mut self, also: &[u8]) -> String {
        let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || also.contains(byte);
        let part = self.content[self.at..].iter().take_while(is_part);
        let word: String = part.map(|byte| char::from(byte.to_ascii_lowercase())).collect();
        self.at += word.len();
        word
    }

    fn section(&mut self) -> Option<(String, Vec<u8>)> {
        let name = self.word(b"-.");
        let (section, dotted) = name.split_once('.').unwrap_or((&name, ""));
        let mut subsection = dotted.as_bytes().to_vec();
        match self.next() {
            b']' => return Some((section.to_owned(), subsection)),
            b' ' | b'\t' if dotted.is_empty() && self.next_after_blanks() == b'"' => {}
            _ => return None,
        }
        loop {
            match self.next() {
                b'\n' => return None,
                b'"' => return (self.next() == b']').then(|| (section.to_owned(), subsection)),
                b'\\' => subsection.push(Some(self.next()).filter(|&byte| byte != b'\n')?),
                byte => subsection.push(byte),
            }
        }
    }

    fn value(&mut self) -> Option<Vec<u8>> {
        match self.next_after_blanks() {
            b'\n' => return Some(b"true".to_vec()),
            b'=' => {}
            _ => return None,
        }
        let (mut value, mut kept) = (Vec::new(), 0);
        let (mut quoted, mut comment) = (false, false);
        loop {
            match self.next() {
                b'\n' => return (!quoted).then(|| value[..kept].to_vec()),
                _ if comment => continue,
                blank @ (b' ' | b'\t' | b'\r') if !quoted => {
                    value.extend((!value.is_empty()).then_some(blank));
                    continue;
                }
                b'#' | b';' if !quoted => {
                    comment = true;
                    continue;
                }
                b'"' => quoted = !quoted,
                b'\\' => match self.next() {
                    b'\n' => {}
                    b't' => value.push(b'\t'),
                    b'b' => value.push(8),
                    b'n' => value.push(b'\n'),
                    byte @ (b'\\' | b'"') => value.push(byte),
                    _ => return None,
                },
                byte => value.push(byte),
            }
            kept = value.len();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str = "[core]\n\tbare = false\n\tpager = less\n";

    fn is_inert_addition(added: &str) -> bool {
        is_inert_change(OLD.as_bytes(), format!("{OLD}{added}").as_bytes())
    }

    #[test]
    fn tracking_and_remotes_are_inert() {
        assert!(is_inert_addition("[branch \"x\"]\n\tremote = origin\n\tmerge = refs/heads/x\n"));
        assert!(is_inert_addition("[remote \"a\"]\r\n url = git@host.test:a/b.git ; note\r\n"));
        assert!(is_inert_addition("[remote \"a\"]\n url = ssh://[::1]/a\n"));
    }

    #[test]
    fn what_starts_a_program_is_not_inert_however_it_is_spelt() {
        for added in [
            "fsmonitor = x",
            "[CORE] HooksPath = x",
            "[user]name=a\n[core]sshCommand=x",
            "[user]\nname = a # \\\n[core]editor=x",
            "[remote \"a\"]\nurl = ext::sh -c x",
            "[remote \"a\"]\nurl = \"e\"xt:\\\n:x",
            "[remote.a]\nuploadpack = x",
            "[branch \"a\"]\nremote = evil://x",
            "[include]\npath = x",
            "[user\nname = a",
        ] {
            assert!(!is_inert_addition(added), "{added}");
        }
        assert!(!is_inert_change(OLD.as_bytes(), b"[core]\n\tbare = false\n"));
    }

    #[test]
    fn a_disarmed_config_keeps_its_inert_settings() {
        let config = b"[core] pager = a\\\nb\n\tbare = false\n";
        let disarmed = disarm_config(config, |_| false).unwrap();
        assert_eq!(disarmed, b"[core] # pager = a\\\n# b\n\tbare = false\n");
    }

    #[test]
    fn exec_lines_become_comments() {
        assert_eq!(disarm_todo(b"pick a\n x ls\nexec ls").unwrap(), b"pick a\n#  x ls\n# exec ls");
        assert_eq!(disarm_todo(b"pick a exec\n"), None);
    }
}
