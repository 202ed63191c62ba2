//! Whether commands may use the keys in the user's ssh-agent.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::files::{Root, Zone};
use crate::policy::last;
use crate::{Host, Layer, Permit, Rule, Source, Verdict};

/// When a command gets a signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Ssh {
    /// If the operator agrees.
    Ask,
    /// Whenever it wants one.
    Allow,
}

/// What the policy says about the ssh-agent, where it lets commands reach it at all.
#[derive(Clone, Debug)]
pub struct SshRules {
    /// Listing the public keys.
    pub listing: Verdict,
    /// Making one signature.
    pub signing: Verdict,
}

impl SshRules {
    pub(crate) fn new(layers: &[(Source, Layer)]) -> Option<Self> {
        let (source, ssh) = last(layers, |layer| layer.ssh)?;
        let rule = Rule::new(source, "ssh", if ssh == Ssh::Ask { "ask" } else { "allow" });
        let listing = Verdict::Allow(Permit::new(rule.clone()));
        let signing = if ssh == Ssh::Ask { Verdict::Ask(rule) } else { listing.clone() };
        Some(Self { listing, signing })
    }

    /// The user's list of servers' keys, without which ssh trusts none.
    pub(crate) fn known_hosts(&self, host: &Host) -> Option<Root> {
        let path = (host.real_path)(&host.home.join(".ssh/known_hosts"))?;
        let root =
            Root { path, zone: Zone::Guarded, writable: false, rule: self.listing.rule().clone() };
        Some(root)
    }
}
