//! `tollgate policy`: the effective policy, the rule behind a decision, and what the user trusts.

mod explain;
mod learn;
mod listing;

use std::path::Path;

use tollgate_policy::files::defaults::POLICY_FILE;
use tollgate_policy::text;
use tollgate_supervisor::{Decisions, Setup};

use crate::flags::PolicyFlags;
use crate::{Status, log};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Print every rule in force, with where it comes from
    Show(PolicyFlags),
    /// Say what would become of one effect, and by which rule
    Explain(explain::Args),
    /// Print the tightest policy under which a session would have run
    Learn {
        /// A session's id, or its start [default: the workspace's newest session]
        id: Option<String>,
    },
    /// Let the workspace's tollgate.toml widen the policy, for as long as it stays as it is
    Trust {
        /// Take that back
        #[arg(long)]
        revoke: bool,
    },
    /// List the questions that were answered "always" in this workspace
    Grants,
    /// Take back such an answer
    Revoke {
        /// A host, HOST:PORT or path, as `policy grants` prints it
        #[arg(required_unless_present = "all")]
        target: Option<String>,
        /// Take back all of them
        #[arg(long, conflicts_with = "target")]
        all: bool,
    },
}

pub(crate) fn run(command: Command, workspace: Option<&Path>) -> Status {
    let setup = || PolicyFlags::default().load(workspace);
    let output = match command {
        Command::Show(flags) => listing::of(&flags.load(workspace)?)?,
        Command::Explain(args) => explain::explain(args, workspace)?,
        Command::Learn { id } => learn::learn(&setup()?, id.as_deref())?,
        Command::Trust { revoke } => trust(&setup()?, revoke)?,
        Command::Grants => {
            let Setup { store, host, .. } = setup()?;
            let grants = Decisions::load(&store, &host.workspace)?.grants;
            grants.iter().map(|grant| format!("{}\n", text::line(&grant.to_string()))).collect()
        }
        Command::Revoke { target, .. } => revoke(&setup()?, target.as_deref())?,
    };
    log::print(|out| out.write_all(text::block(&output).as_bytes()))?;
    Ok(0)
}

fn trust(setup: &Setup, revoke: bool) -> Result<String, Box<dyn std::error::Error>> {
    let (trusted, words) = match &setup.project {
        _ if revoke => (None, format!("{POLICY_FILE} can only narrow the policy now.\n")),
        Some(project) => {
            let content = project.content.trim_end().replace("\r\n", "\n");
            (
                Some(project.digest.clone()),
                format!("{content}\n\nTrusted this content of {POLICY_FILE}.\n"),
            )
        }
        None => {
            return Err(format!("{} has no {POLICY_FILE}", setup.host.workspace.display()).into());
        }
    };
    Decisions::update(&setup.store, &setup.host.workspace, |decisions| {
        decisions.trusted = trusted
    })?;
    Ok(words)
}

fn revoke(setup: &Setup, target: Option<&str>) -> Result<String, Box<dyn std::error::Error>> {
    let is_meant = |line: &str| {
        let without_port =
            line.rsplit_once(':').filter(|_| line.starts_with("connect")).map(|it| it.0);
        let names = |line: &str, target| line == target || line.ends_with(&format!(" {target}"));
        target.is_none_or(|target| {
            names(line, target) || without_port.is_some_and(|line| names(line, target))
        })
    };
    let revoked: Vec<_> = Decisions::update(&setup.store, &setup.host.workspace, |decisions| {
        decisions.grants.extract_if(.., |grant| is_meant(&grant.to_string())).collect()
    })?;
    match target {
        Some(target) if revoked.is_empty() => {
            Err(format!("no grant names {target}; `tollgate policy grants` lists them").into())
        }
        _ => Ok(revoked
            .iter()
            .map(|grant| format!("revoked: {}\n", text::line(&grant.to_string())))
            .collect()),
    }
}
