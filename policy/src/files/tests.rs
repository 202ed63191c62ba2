use std::path::Path;

use super::Access::{Metadata, Place, Read, Remove, Write};
use super::*;
use crate::{Host, Layer, Source, Verdict};

#[derive(Clone, Copy, Default)]
struct Object {
    directory: bool,
    device: bool,
    missing: bool,
    private: bool,
    key: bool,
    own: bool,
    in_head: bool,
}

impl Facts for Object {
    fn kind(&self) -> Kind {
        match (self.directory, self.device) {
            (true, _) => Kind::Directory,
            (_, true) => Kind::Device,
            _ => Kind::File,
        }
    }
    fn exists(&self) -> bool {
        !self.missing
    }
    fn is_public(&self) -> bool {
        !self.private
    }
    fn is_private_key(&self) -> bool {
        self.key
    }
    fn is_own(&self) -> bool {
        self.own
    }
    fn is_in_head(&self) -> bool {
        self.in_head
    }
    fn is_own_entry(&self, _: &Path) -> bool {
        self.own || self.missing
    }
    fn is_own_process(&self, pid: u32) -> bool {
        pid == 7
    }
    fn repository(&self, directory: &Path) -> Option<Repository> {
        match directory.to_str()? {
            "/home/u/ws/.git" => Some(Repository::Workspace),
            "/home/u/ws/bare" => Some(Repository::Nested),
            "/home/u/ws/new/.git" => Some(Repository::Own),
            _ => None,
        }
    }
    fn is_in_own_work_tree(&self, _: &Path) -> bool {
        false
    }
    fn is_in_fresh_directory(&self) -> bool {
        false
    }
    fn protected_through(&self, _: &Path) -> Option<String> {
        None
    }
    fn hidden_through(&self) -> Option<String> {
        None
    }
}

fn judge(policy: &str, access: Access, path: &str, object: Object) -> String {
    let (host, layer) = (Host::example(), Layer::parse(Path::new("test"), policy).unwrap());
    let rules = FileRules::new(&host, &[(Source::Flag, layer)]).unwrap();
    match rules.decide(access, &host.absolute(&host.workspace, Path::new(path)), &object) {
        Verdict::Allow(_) => "allow".to_owned(),
        Verdict::Ask(rule) => format!("ask {rule}"),
        Verdict::Deny(rule) => format!("deny {rule}"),
    }
}

#[test]
fn the_defaults_open_the_workspace_and_toolchains_only() {
    let file = Object::default();
    for (access, path, object, expected) in [
        (Write, "src/a.c", file, "allow"),
        (Read, "/usr/bin/cc", file, "allow"),
        (Read, "~/.cargo/bin/cargo", file, "allow"),
        (Write, "~/.cargo/bin/cargo", file, "deny default:outside"),
        (Read, "~/notes", file, "deny default:outside"),
        (Read, "~/ws2/a", file, "deny default:outside"),
        (Read, "~/.cargo/credentials.toml", file, "deny default:secret ~/.cargo/credentials.toml"),
        (Read, "/etc/shadow", Object { private: true, ..file }, "deny default:system-private"),
        (Read, "/tmp/a", file, "deny default:temporary"),
        (Write, "/tmp/a", Object { own: true, ..file }, "allow"),
        (Read, "/proc/7/status", file, "allow"),
        (Read, "/proc/8/status", file, "deny default:other-process"),
        (Write, "/proc/7/mem", file, "deny default:root /proc"),
        (Write, "/dev/null", Object { device: true, ..file }, "allow"),
        (Metadata, "/dev/null", Object { device: true, ..file }, "deny default:device"),
        (Read, "disk", Object { device: true, ..file }, "deny default:device"),
        (Remove, "/home/u/ws", Object { directory: true, ..file }, "deny default:root"),
    ] {
        assert_eq!(judge("", access, path, object), expected, "{access:?} {path}");
    }
}

#[test]
fn guards_stand_inside_the_workspace() {
    let file = Object::default();
    let missing = Object { missing: true, ..file };
    for (access, path, object, expected) in [
        (Read, "a/.env.local", file, "ask default:hide .env.*"),
        (Metadata, ".env", file, "ask default:hide .env"),
        (Read, ".env.example", file, "allow"),
        (Read, ".env", Object { own: true, ..file }, "allow"),
        (Read, ".env", Object { in_head: true, ..file }, "allow"),
        (Read, "node_modules/a/.env", file, "allow"),
        (Read, "deploy", Object { key: true, ..file }, "ask default:hide private key"),
        (Place, "a/b/.ENVRC", missing, "ask default:protect .envrc"),
        (Place, ".claude", missing, "ask default:protect .claude/settings.json"),
        (Place, ".claude", Object { directory: true, ..missing }, "allow"),
        (Place, "node_modules/a/.vscode/tasks.json", missing, "allow"),
        (Place, ".git/hooks/pre-commit", missing, "ask default:protect git hooks"),
        (Place, ".git/refs/heads/config", missing, "allow"),
        (Place, "a/.git", missing, "ask default:protect .git"),
        (Write, "bare/config", file, "ask default:protect git config"),
        (Remove, "bare/config", file, "allow"),
        (Write, "new/.git/config", file, "allow"),
    ] {
        assert_eq!(judge("", access, path, object), expected, "{access:?} {path}");
    }
}

#[test]
fn a_grant_lifts_a_default_guard_only_by_naming_it() {
    let file = Object::default();
    for (policy, access, path, expected) in [
        ("read = ['.']", Read, ".env", "ask default:hide .env"),
        ("read = ['.env']", Read, ".env", "allow"),
        ("read = ['.env']", Write, ".env", "ask default:hide .env"),
        ("write = ['.git']", Write, ".git/hooks/a", "ask default:protect git hooks"),
        ("write = ['.git/hooks/']", Write, ".git/hooks/a", "allow"),
        ("read = ['~']", Read, "~/.ssh/config", "ask default:secret ~/.ssh"),
        ("read = ['~/.ssh']", Read, "~/.ssh/config", "allow"),
        ("write = ['~']", Write, "~/.bashrc", "ask default:protect ~/.bashrc"),
        ("read = ['/']", Read, "/proc/8/environ", "deny default:other-process"),
        (
            "read = ['~/.local/state/tollgate']",
            Read,
            "~/.local/state/tollgate/a",
            "deny default:record",
        ),
    ] {
        assert_eq!(judge(policy, access, path, file), expected, "{policy}: {access:?} {path}");
    }
}

#[test]
fn what_a_layer_forbids_no_grant_allows() {
    let file = Object::default();
    for (policy, access, path, expected) in [
        ("hide = ['*.db']\nread = ['a/b.db']", Read, "a/b.db", "deny flag:hide *.db"),
        ("hide = ['private/']", Read, "a/private/b", "deny flag:hide private/"),
        ("hide = ['a/*.db']", Read, "b/a/c.db", "allow"),
        ("hide = ['/opt/*/key']", Read, "/opt/a/key", "deny flag:hide /opt/*/key"),
        ("protect = ['Makefile']", Read, "Makefile", "allow"),
        ("protect = ['Makefile']", Write, "Makefile", "deny flag:protect Makefile"),
        ("ask = ['src']", Write, "src/a", "ask flag:ask src"),
        ("mode = 'read-only'", Write, "a", "deny flag:mode read-only"),
    ] {
        assert_eq!(judge(policy, access, path, file), expected, "{policy}: {access:?} {path}");
    }
}

#[test]
fn files_that_run_outside_are_named_once() {
    let named = |path| defaults::runs_outside(Path::new(path)).and_then(Path::to_str);
    assert_eq!(named(".github/workflows/ci.yml"), Some(".github/workflows/ci.yml"));
    assert_eq!(named("web/node_modules/.bin/tsc"), Some("web/node_modules/.bin"));
    assert_eq!(named("package.json"), Some("package.json"));
    assert_eq!(named("node_modules/a/package.json"), None);
    assert_eq!(named("src/main.rs"), None);
}
