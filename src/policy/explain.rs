//! `tollgate policy explain`. It runs the decision that a keeper would, on the real files.

use std::error::Error;
use std::path::{Path, PathBuf};

use tollgate_policy::net::{Socket, Target};
use tollgate_policy::{Effect, Op, Reads, Verdict, text};
use tollgate_protocol::Subject;
use tollgate_supervisor::{Decisions, Setup};

use crate::flags::PolicyFlags;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// What would be tried
    op: Tried,
    /// On which path, host and port, or abstract socket
    target: PathBuf,
    #[command(flatten)]
    flags: PolicyFlags,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Tried {
    Read,
    Exec,
    Write,
    Delete,
    Connect,
}

/// A decision, with what it is about.
struct Explained {
    op: Op,
    target: String,
    subject: Option<Subject>,
    verdict: Verdict,
    remark: Option<&'static str>,
}

pub(super) fn explain(args: Args, workspace: Option<&Path>) -> Result<String, Box<dyn Error>> {
    let setup = args.flags.load(workspace)?;
    let grants = Decisions::load(&setup.store, &setup.host.workspace)?.grants;
    let Explained { op, target, subject, verdict, remark } = match args.op {
        Tried::Read => file(setup, Op::Read, &args.target)?,
        Tried::Exec => file(setup, Op::Exec, &args.target)?,
        Tried::Write => file(setup, Op::Write, &args.target)?,
        Tried::Delete => file(setup, Op::Delete, &args.target)?,
        Tried::Connect if is_socket(&args.target) => socket(&setup, &args.target)?,
        Tried::Connect => host(&setup, &text::from_os(&args.target))?,
    };
    let rule = verdict.rule();
    let remedy = Effect::denied(op, &target, rule.clone())
        .remedy()
        .map(|flag| format!("{flag} would allow it"));
    let (word, notes) = match verdict {
        Verdict::Allow(_) => ("allow", [None, remark.map(str::to_owned)]),
        Verdict::Ask(_) if subject.is_some_and(|subject| grants.contains(&subject)) => {
            ("allow", [Some("you answered \"always\"".into()), None])
        }
        Verdict::Ask(_) => {
            ("deny", [Some("on a terminal you would be asked first".into()), remedy])
        }
        Verdict::Deny(_) => ("deny", [remark.map(str::to_owned), remedy]),
    };
    let lines = [format!("{word} {op} {target}"), format!("  rule {rule}")].into_iter();
    let lines = lines.chain(notes.into_iter().flatten().map(|note| format!("  {note}")));
    Ok(lines.map(|line| format!("{}\n", text::line(&line))).collect())
}

fn file(setup: Setup, op: Op, written: &Path) -> Result<Explained, Box<dyn Error>> {
    let named = setup.host.absolute(&std::env::current_dir()?, written);
    let path = match named.parent().zip(named.file_name()).filter(|_| op == Op::Delete) {
        Some((parent, name)) => setup.host.resolve(parent).join(name),
        None => setup.host.resolve(&named),
    };
    let (target, is_direct) = (setup.policy.files.name(&path), setup.policy.reads == Reads::Direct);
    let (verdict, is_scrubbed) = tollgate_supervisor::foresee(setup, op, &path)?;
    let remark = match op {
        Op::Read if is_direct => {
            Some("direct reads don't enforce every rule; `tollgate policy show` lists the gaps")
        }
        Op::Read if is_scrubbed => Some("a command reads it without its tokens"),
        _ => None,
    };
    let path = target.clone();
    let subject = if op.changes_files() { Subject::Write { path } } else { Subject::Read { path } };
    Ok(Explained { op, target, subject: Some(subject), verdict, remark })
}

fn host(setup: &Setup, written: &str) -> Result<Explained, Box<dyn Error>> {
    let usage = || format!("{written} is not HOST[:PORT], such as pkg.example.test:443");
    let (host, port) = Target::with_port(written).ok_or_else(usage)?;
    let port = port.unwrap_or(443);
    let (rules, mut verdict) = (&setup.policy.net, setup.policy.net.decide(&host, port));
    if let (Target::Name(name), Verdict::Allow(permit)) = (&host, &verdict) {
        let pinned = rules.pinned(name).iter();
        let verdicts = pinned.map(|&address| rules.decide_address(name, port, address, permit));
        verdict = verdicts.max_by_key(|it| matches!(it, Verdict::Allow(_))).unwrap_or(verdict);
    }
    let remark = match host {
        Target::Name(_) if rules.is_web_only(&host, port) => {
            Some("for TLS and HTTP only, and the address that the name has is judged too")
        }
        Target::Name(_) => {
            Some("the address that the name has is judged too, when a command connects")
        }
        Target::Address(_) => None,
    };
    let subject = Some(Subject::Host { host: host.to_string(), port });
    Ok(Explained { op: Op::Connect, target: host.at(port), subject, verdict, remark })
}

fn is_socket(written: &Path) -> bool {
    let text = text::from_os(written);
    text.starts_with(['/', '.', '~', '@']) || written.exists() && text.contains('/')
}

fn socket(setup: &Setup, written: &Path) -> Result<Explained, Box<dyn Error>> {
    let path = setup.host.resolve(&setup.host.absolute(&std::env::current_dir()?, written));
    let (target, socket) = match written.as_os_str().as_encoded_bytes() {
        [b'@', name @ ..] => (text::from_os(written), Socket::Abstract(name.to_vec())),
        _ => (setup.policy.files.name(&path), Socket::Path(path)),
    };
    let verdict = setup.policy.net.decide_socket(&socket);
    let remark = Some("a socket that the session itself binds needs no rule");
    Ok(Explained { op: Op::Connect, target, subject: None, verdict, remark })
}
