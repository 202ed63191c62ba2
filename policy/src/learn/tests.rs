use super::*;
use crate::{Layer, Mode, Policy, Rule, Source, Traffic};

fn refused(op: Op, target: &str, rule: &'static str) -> Effect {
    Effect::denied(op, target, Rule::fixed(rule))
}

fn allowed(op: Op, target: &str, rule: &'static str) -> Effect {
    Effect { decision: Decision::Allow, ..refused(op, target, rule) }
}

fn dialled(target: &str, address: &str, detail: Option<&str>) -> Effect {
    let traffic = Some(Traffic { address: address.to_owned(), ..Traffic::default() });
    let effect = allowed(Op::Connect, target, "flag:allow-net public");
    Effect { traffic, detail: detail.map(Into::into), ..effect }
}

/// The file, which must load, and what it says.
fn learnt(effects: impl IntoIterator<Item = Effect>) -> (String, Layer) {
    let file = learn(&Host::example(), effects, &|path| path.ends_with("deploy"));
    let layer = Layer::parse(Path::new("learnt.toml"), &file).unwrap();
    Policy::new(&Host::example(), &[(Source::Policy, layer.clone())]).unwrap();
    (file, layer)
}

#[test]
fn a_session_that_only_read_gets_a_read_only_policy() {
    let exec = allowed(Op::Exec, "/usr/bin/cc", "default:system");
    let temporary = allowed(Op::Write, "/tmp/x", "default:temporary");
    let expected = Layer { mode: Some(Mode::ReadOnly), ..Layer::default() };
    assert_eq!(learnt([exec, temporary]).1, expected);
    assert_eq!(learnt([allowed(Op::Write, "a", "default:workspace")]).1, Layer::default());
    assert_eq!(learnt([refused(Op::Write, "a", "flag:mode read-only")]).1, Layer::default());
}

#[test]
fn a_host_gets_a_port_only_where_a_bare_name_would_not_do() {
    let (file, layer) = learnt([
        dialled("web.test:443", "8.8.8.8:443", None),
        dialled("ssh.test:443", "8.8.8.8:443", Some(net::NOT_WEB)),
        dialled("mirror.test:443", "10.0.0.1:443", None),
        dialled("far.test:443", "10.0.0.1:3128", Some(net::PROXIED)),
        dialled("pin.test:8080", "127.0.0.1:8080", Some(net::PINNED)),
        dialled("[::1]:5432", "[::1]:5432", None),
        allowed(Op::Connect, "127.0.0.1:9", "default:own-listener"),
        refused(Op::Connect, "new.test:22", "answer:no (default:network)"),
    ]);
    let hosts =
        "[::1]:5432 far.test mirror.test:443 new.test:22 pin.test:8080 ssh.test:443 web.test";
    assert_eq!(layer.allow_net.join(" "), hosts);
    assert_eq!(layer.resolve, ["pin.test=127.0.0.1"]);
    assert!(file.contains("\"new.test:22\", # refused in this session"), "{file}");
}

#[test]
fn nothing_secret_protected_or_forbidden_is_proposed() {
    let effects = [
        allowed(Op::Read, "/home/u/.ssh/config", "flag:read ~/.ssh"),
        allowed(Op::Read, ".env", "flag:read .env"),
        allowed(Op::Read, ".env.local", "answer:once (default:hide .env.*)"),
        allowed(Op::Write, "/home/u/.bashrc", "flag:write ~/.bashrc"),
        allowed(Op::Write, "/srv/app/.git/hooks/x", "flag:write /srv/app/.git/hooks"),
        refused(Op::Write, ".git/hooks/pre-commit", "default:protect git hooks"),
        refused(Op::Write, "/srv/app/.vscode/tasks.json", "default:outside"),
        refused(Op::Write, "/usr/bin/cc", "default:outside"),
        refused(Op::Read, "/srv/app/.env", "default:outside"),
        refused(Op::Read, "/srv/app/deploy", "default:outside"),
        refused(Op::Read, "/home/u/notes/passwords", "default:outside"),
        refused(Op::Read, "/var", "default:outside"),
        refused(Op::Read, "/etc/shadow", "default:system-private"),
        refused(Op::Connect, "/run/docker.sock", "default:socket"),
        refused(Op::Connect, "169.254.1.1:80", "default:link-local"),
        refused(Op::Connect, "public:22", "default:network"),
        refused(Op::Connect, "bad.test:443", "user:deny-net bad.test"),
    ];
    let (file, layer) = learnt(effects.clone());
    assert_eq!(layer, Layer { mode: Some(Mode::ReadOnly), ..Layer::default() });
    for effect in effects {
        assert!(file.contains(&format!("#   {} {}: ", effect.op, effect.target)), "{file}");
    }
}

#[test]
fn a_wide_grant_shrinks_to_what_was_used() {
    let read = |path: String| allowed(Op::Read, &path, "flag:read /");
    let many = (0..9).flat_map(|n| [format!("/data/set/{n}/x"), format!("/home/u/{n}")]);
    let from = Some("/srv/out/.tmp123".to_owned());
    let renamed = Effect { from, ..allowed(Op::Rename, "/srv/out/result", "flag:write /srv") };
    let others = ["/data/one", "/srv/out/result"].map(String::from);
    let (_, layer) = learnt(many.chain(others).map(read).chain([renamed]));
    assert_eq!(layer.read[..3], ["/data/one", "/data/set", "~/0"].map(PathBuf::from));
    assert_eq!((layer.read.len(), layer.write), (11, vec!["/srv/out".into()]));
}

#[test]
fn a_name_chosen_by_a_command_stays_a_name() {
    let name = "/srv/a\"]\nwrite = [\"/\"] \\ \u{202e}\x1b";
    let (file, layer) =
        learnt([refused(Op::Read, name, "default:outside"), refused(Op::Read, name, "x:hide")]);
    assert_eq!((layer.read, layer.write), (vec![name.into()], Vec::new()));
    assert_eq!(text::block(&file), file);
}
