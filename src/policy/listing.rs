//! `tollgate policy show`.

use std::error::Error;
use std::fmt::{Display, Write};

use tollgate_policy::files::{Anchor, Glob, Zone, defaults};
use tollgate_policy::{git, text};
use tollgate_supervisor::{Decisions, Setup, enforcement};

const WIDTH: usize = 100;

pub(super) fn of(setup: &Setup) -> Result<String, Box<dyn Error>> {
    let (policy, rules) = (&setup.policy, &setup.policy.files);
    let mut page = Page(String::new());
    page.field("workspace", text::from_os(&rules.workspace));
    page.field(
        "mode",
        rules.read_only.as_ref().map_or("workspace".into(), |rule| format!("read-only ({rule})")),
    );
    page.field("reads", policy.reads);
    page.field(
        "timeout",
        policy.timeout.map_or("none".into(), |limit| format!("{} s", limit.as_secs_f64())),
    );
    let limits: Vec<_> = policy.limits.rules().map(ToString::to_string).collect();
    page.field("limits", if limits.is_empty() { "none".to_owned() } else { limits.join(", ") });
    page.field(
        "project",
        match &setup.project {
            None => "no policy file applies as the project's",
            Some(project) if project.is_held_back => {
                "tollgate.toml isn't trusted, so it only narrows; see `tollgate policy trust`"
            }
            Some(_) => "tollgate.toml applies in full",
        },
    );

    let mut roots: Vec<_> = rules.roots().iter().collect();
    roots.sort_by_key(|root| (root.zone != Zone::Guarded, &root.rule, &root.path));
    for (title, writable) in [("Writable", true), ("Readable", false)] {
        let roots = roots.iter().filter(|root| root.writable == writable);
        page.table(
            title,
            roots.map(|root| {
                let limit = match root.zone {
                    Zone::Shared => " (the session's own entries)",
                    Zone::Proc => " (the session's own processes)",
                    _ => "",
                };
                (root.rule.to_string(), format!("{}{limit}", text::from_os(&root.path)))
            }),
        );
    }

    let globs = |globs: &[Glob]| -> Vec<_> {
        let mut rules: Vec<_> =
            globs.iter().map(|glob| (glob.rule.to_string(), String::new())).collect();
        rules.dedup();
        rules
    };
    let named = |rule: &'static str, names: &[&str]| -> Vec<_> {
        names.iter().map(|name| (rule.to_owned(), (*name).to_owned())).collect()
    };
    let anchors = |anchors: &[Anchor], rule: &'static str| -> Vec<_> {
        let short = |anchor: &Anchor| match anchor.path.strip_prefix(&rules.home) {
            Ok(inside) => format!("~/{}", text::from_os(inside)),
            Err(_) => text::from_os(&anchor.path),
        };
        anchors.iter().map(|anchor| (rule.to_owned(), short(anchor))).collect()
    };
    page.table(
        "Hidden",
        [
            globs(&rules.hide),
            named("default:hide", defaults::HIDDEN),
            named("default:hide", &["(private keys, by content)"]),
            anchors(&rules.secrets, "default:secret"),
            anchors(&rules.sealed, "default:record"),
        ]
        .concat(),
    );
    page.table(
        "Protected, at any depth, with whatever they link to",
        [
            globs(&rules.protect),
            named("default:protect", defaults::PROTECTED),
            named("default:protect", &[".git (as a file or link)", "core.hooksPath"]),
            anchors(&rules.startup, "default:protect"),
            named("default:protect git", git::GUARDED),
        ]
        .concat(),
    );
    page.table("Asked about before a change", globs(&rules.ask));

    let listed = |key: &str, source, values: &[String]| -> Vec<_> {
        values.iter().map(|value| (format!("{source}:{key}"), value.clone())).collect()
    };
    let network = setup.layers.iter().flat_map(|(source, layer)| {
        let sockets: Vec<_> = layer.allow_socket.iter().map(text::from_os).collect();
        [
            listed("deny-net", source, &layer.deny_net),
            listed("allow-net", source, &layer.allow_net),
            layer
                .groups
                .iter()
                .flat_map(|(name, hosts)| listed(&format!("@{name}"), source, hosts))
                .collect(),
            listed("allow-socket", source, &sockets),
            listed("resolve", source, &layer.resolve),
            listed("credential", source, &layer.credential),
        ]
        .concat()
    });
    page.table(
        "Network",
        network.chain(named("default:network", &["(any other host is asked about)"])),
    );
    let ssh = setup.policy.ssh.iter().map(|ssh| ssh.signing.rule().to_string());
    page.table("Signatures", ssh.map(|rule| (rule, "(the keys in your ssh-agent)".to_owned())));
    let grants = Decisions::load(&setup.store, &rules.workspace)?.grants;
    page.table(
        "Answered for good",
        grants.iter().map(|grant| ("answer:always".to_owned(), format!("{grant};"))),
    );
    page.table(
        "Environment",
        policy.env.keys().map(|name| ("passed".to_owned(), text::from_os(name))),
    );
    let gaps = enforcement(policy.reads).map_or_else(|error| vec![error.to_string()], |it| it.gaps);
    page.table("Gaps", gaps.into_iter().map(|gap| (gap, String::new())));
    Ok(page.0)
}

/// Writing to a `String` can't fail, so the results are dropped.
struct Page(String);

impl Page {
    fn field(&mut self, name: &str, value: impl Display) {
        let _ = writeln!(self.0, "{name:<11}{}", text::line(&value.to_string()));
    }

    /// Each rule once, followed by the items that it covers.
    fn table(&mut self, title: &str, rows: impl IntoIterator<Item = (String, String)>) {
        let rows: Vec<_> = rows.into_iter().collect();
        if !rows.is_empty() {
            let _ = writeln!(self.0, "\n{title}");
        }
        for group in rows.chunk_by(|a, b| a.0 == b.0) {
            let mut line = format!("  {:<21}", text::line(&group[0].0));
            for (index, (_, item)) in group.iter().enumerate() {
                if index > 0 && line.len() + item.len() >= WIDTH {
                    let _ = writeln!(self.0, "{}", std::mem::replace(&mut line, " ".repeat(23)));
                }
                let _ = write!(line, " {}", text::line(item));
            }
            let _ = writeln!(self.0, "{}", line.trim_end());
        }
    }
}
