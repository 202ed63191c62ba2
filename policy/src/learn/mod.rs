//! Draws a policy from what a session did and tried.
//!
//! The record was shaped by the very commands that the policy is to confine. So the file says why
//! each line is there, and whatever would open a secret, a protected file or an outside Unix
//! socket on a command's say-so is only mentioned.

mod paths;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use crate::net::{self, Scope, Target};
use crate::{Decision, Effect, Host, Op, text};

/// How many of the things that are left out are listed.
const MAX_LEFT_OUT: usize = 40;
const REFUSED: &str = "refused in this session";
const USED: &str = "used";

/// The policy file under which `effects` would have been allowed, and as little else as the rules
/// can say. `is_key` tells whether a file's content is a private key.
pub fn learn(
    host: &Host,
    effects: impl IntoIterator<Item = Effect>,
    is_key: &dyn Fn(&Path) -> bool,
) -> String {
    let mut lesson = Lesson::default();
    for effect in effects.into_iter().filter(|effect| !effect.probe) {
        match effect.op {
            Op::Connect => lesson.connection(host, &effect),
            Op::Credential if effect.rule.key() == "credential" => lesson.credential(&effect),
            op if op.changes_files() || matches!(op, Op::Read | Op::Exec) => {
                lesson.file(host, &effect, is_key);
            }
            _ if effect.is_denial() => lesson.leave_out(&effect, "no rule can allow it"),
            _ => {}
        }
    }
    lesson.render(host)
}

/// Values of one key, each with its comment.
type Entries = BTreeMap<String, &'static str>;

#[derive(Default)]
struct Lesson {
    changes_workspace: bool,
    read: BTreeMap<PathBuf, &'static str>,
    write: BTreeMap<PathBuf, &'static str>,
    hosts: BTreeMap<(Target, u16), Visit>,
    pins: BTreeMap<String, BTreeSet<String>>,
    sockets: Entries,
    credentials: Entries,
    left_out: BTreeSet<String>,
}

#[derive(Default)]
struct Visit {
    was_allowed: bool,
    is_near: bool,
    /// Whether a bare name, which admits only TLS and HTTP to a public address, would not do.
    needs_port: bool,
}

impl Lesson {
    fn leave_out(&mut self, effect: &Effect, reason: &str) {
        self.left_out.insert(format!("{} {}: {reason}", effect.op, effect.target));
    }

    fn connection(&mut self, host: &Host, effect: &Effect) {
        let is_allowed = effect.decision == Decision::Allow;
        let asked = effect.rule.as_str().trim_end_matches(')');
        let is_due_to = |rule: crate::Rule| asked.ends_with(rule.as_str());
        let is_unlisted = [net::UNLISTED, net::PRIVATE, net::PROTOCOL, net::PROXY].map(is_due_to);
        let place = Target::with_port(&effect.target).and_then(|(host, port)| Some((host, port?)));
        match (effect.rule.key(), place) {
            ("own-listener", _) => {}
            ("allow-socket", _) if effect.target.starts_with('@') => {
                self.sockets.insert(effect.target.clone(), USED);
            }
            ("allow-socket", _) => {
                self.sockets.insert(paths::written(host, Path::new(&effect.target)), USED);
            }
            ("socket", _) => self.leave_out(effect, "a service outside, which can act as you"),
            // As a rule, this name would mean every public host.
            (_, Some((target, _))) if target.to_string() == "public" => {
                self.leave_out(effect, "no rule can name this host");
            }
            (_, Some((target, port))) if is_allowed || is_unlisted.contains(&true) => {
                let notes: Vec<&str> = effect.detail.iter().flat_map(|it| it.split(", ")).collect();
                let address = effect.traffic.as_ref().filter(|_| !notes.contains(&net::PROXIED));
                let address = address.and_then(|it| it.address.parse::<SocketAddr>().ok());
                let is_private = |ip| Scope::of(ip) != Scope::Public;
                let is_near = address.is_some_and(|address| is_private(address.ip()))
                    || matches!(target, Target::Address(ip) if is_private(ip));
                let pin = address.filter(|_| notes.contains(&net::PINNED));
                if let Some(pin) = pin {
                    self.pins.entry(target.to_string()).or_default().insert(pin.ip().to_string());
                }
                let visit = self.hosts.entry((target, port)).or_default();
                visit.was_allowed |= is_allowed;
                visit.is_near |= is_near;
                visit.needs_port |= (is_near && pin.is_none())
                    || notes.iter().any(|note| [net::NOT_WEB, net::UDP].contains(note));
            }
            _ => self.leave_out(effect, effect.rule.as_str()),
        }
    }

    fn credential(&mut self, effect: &Effect) {
        let name = effect.rule.as_str().split(' ').nth(1);
        match name.filter(|_| effect.decision == Decision::Allow) {
            Some(name) => drop(self.credentials.insert(name.to_owned(), USED)),
            None => self.leave_out(effect, "beyond what the credential is for"),
        }
    }

    fn file(&mut self, host: &Host, effect: &Effect, is_key: &dyn Fn(&Path) -> bool) {
        let is_allowed = effect.decision == Decision::Allow;
        let is_inside = Path::new(&effect.target).is_relative();
        let is_open = is_allowed || effect.rule.key() == "mode";
        self.changes_workspace |= effect.op.changes_files()
            && is_open
            && (is_inside || effect.rule.key() == "git-directory");
        let why = match effect.rule.key() {
            _ if is_open && effect.rule.is_default() => return,
            "mode" => return,
            "read" | "write" => USED,
            "outside" | "temporary" => REFUSED,
            _ => return self.leave_out(effect, "hidden or protected"),
        };
        let moved = effect.from.iter().filter(|_| effect.op == Op::Rename);
        for name in moved.chain([&effect.target]) {
            let path = host.workspace.join(name);
            match paths::objection(host, &path, effect.op.changes_files(), is_allowed, is_key) {
                Some(reason) => self.leave_out(effect, reason),
                None if path.starts_with(&host.workspace) => {}
                None if !effect.op.changes_files() => drop(self.read.insert(path, why)),
                None => {
                    // A name that comes and goes is a temporary one, and will differ next time.
                    let is_fleeting = effect.op == Op::Delete || *name != effect.target;
                    let parent =
                        path.parent().filter(|it| is_fleeting && paths::may_widen_to(host, it));
                    self.write.insert(parent.filter(|_| is_allowed).unwrap_or(&path).into(), why);
                }
            }
        }
    }

    fn render(self, host: &Host) -> String {
        let mut out =
            "# Drawn from one session's record. Its commands chose what is listed here,\n\
                       # so read each line before you use this file.\n"
                .to_owned();
        if !self.changes_workspace {
            out += "\n# Nothing in the workspace changed.\nmode = \"read-only\"\n";
        }
        let write = paths::fold(host, self.write);
        let mut read = paths::fold(host, self.read);
        read.retain(|path, _| !path.ancestors().any(|above| write.contains_key(above)));
        let named = |paths: BTreeMap<PathBuf, &'static str>| -> Entries {
            paths.into_iter().map(|(path, why)| (paths::written(host, &path), why)).collect()
        };
        let rule = |((target, port), visit): ((Target, u16), Visit)| {
            let is_name = matches!(target, Target::Name(_));
            let is_web = is_name && !visit.needs_port && net::WEB_PORTS.contains(&port);
            let why = match (visit.was_allowed, visit.is_near) {
                (true, _) => USED,
                (false, false) => REFUSED,
                (false, true) => "refused in this session; on this machine or a private network",
            };
            (if is_web { target.to_string() } else { target.at(port) }, why)
        };
        let pin = |(name, addresses): (String, BTreeSet<String>)| {
            (format!("{name}={}", Vec::from_iter(addresses).join(",")), USED)
        };
        for (key, entries) in [
            ("read", named(read)),
            ("write", named(write)),
            ("allow-net", self.hosts.into_iter().map(rule).collect()),
            ("resolve", self.pins.into_iter().map(pin).collect()),
            ("allow-socket", self.sockets),
            ("credential", self.credentials),
        ] {
            list(&mut out, key, &entries);
        }
        // Writing to a `String` can't fail.
        if !self.left_out.is_empty() {
            out += "\n# Left out. Grant any of these only by hand:\n";
        }
        for line in self.left_out.iter().take(MAX_LEFT_OUT) {
            let _ = writeln!(out, "#   {}", text::line(line));
        }
        if let more @ 1.. = self.left_out.len().saturating_sub(MAX_LEFT_OUT) {
            let _ = writeln!(out, "#   and {more} more; `tollgate show --all` lists them");
        }
        out + "\n# The record holds no variables. If the session had --env, add `env = [...]`.\n"
    }
}

fn list(out: &mut String, key: &str, entries: &Entries) {
    if !entries.is_empty() {
        let line = |(value, why): (&String, &&str)| format!("    {}, # {why}\n", quoted(value));
        *out += &format!("\n{key} = [\n{}]\n", entries.iter().map(line).collect::<String>());
    }
}

/// A TOML string, in which nothing that a terminal or an editor would hide appears as itself.
fn quoted(value: &str) -> String {
    let escape = |c: char| match c.to_string() {
        _ if c == '"' || c == '\\' => format!("\\{c}"),
        plain if text::line(&plain) == plain => plain,
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    format!("\"{}\"", value.chars().map(escape).collect::<String>())
}
