//! Builds the network rules from the layers.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::{Name, NetRules, Pattern, Socket, Target};
use crate::files::granted_path;
use crate::{Error, Host, Layer, Rule, Source, scrub, text};

type Groups<'a> = BTreeMap<&'a str, Vec<(&'a str, Pattern)>>;

impl NetRules {
    pub(crate) fn new(host: &Host, layers: &[(Source, Layer)]) -> Result<Self, Error> {
        let groups = groups(layers)?;
        let mut rules = Self { sealed: host.sealed.clone(), ..Self::default() };
        for &(source, ref layer) in layers {
            for entry in &layer.allow_net {
                rules.allow.extend(patterns(source, "allow-net", entry, &groups)?);
            }
            for entry in &layer.deny_net {
                rules.deny.extend(patterns(source, "deny-net", entry, &groups)?);
            }
            for entry in &layer.allow_socket {
                let rule = Rule::new(source, "allow-socket", text::from_os(entry));
                rules.sockets.push((blame(&rule, Socket::parse(host, entry))?, rule));
            }
            for entry in &layer.resolve {
                let rule = Rule::new(source, "resolve", entry);
                let (name, addresses) = blame(&rule, pin(entry))?;
                rules.pins.insert(name, addresses);
            }
        }
        Ok(rules)
    }
}

impl Socket {
    /// Reads `@name` as an abstract name, and anything else as a path.
    pub(super) fn parse(host: &Host, written: &Path) -> Result<Self, String> {
        match written.as_os_str().as_bytes() {
            [b'@', name @ ..] => Ok(Self::Abstract(name.to_vec())),
            bytes if bytes.starts_with(b"unix:") => Err("give the path, without unix://".into()),
            _ => granted_path(host, written).map(Self::Path),
        }
    }
}

fn blame<T>(rule: &Rule, result: Result<T, String>) -> Result<T, Error> {
    result.map_err(|message| Error::Rule { rule: rule.clone(), message })
}

/// The rule for `entry`. A URL that was given by mistake may hold a password.
fn rule(source: Source, key: &str, entry: &str) -> Rule {
    Rule::new(source, key, String::from_utf8_lossy(&scrub::urls(entry.as_bytes())))
}

/// Like every list, a group adds up over the layers.
fn groups(layers: &[(Source, Layer)]) -> Result<Groups<'_>, Error> {
    let mut groups = Groups::new();
    for &(source, ref layer) in layers {
        for (name, members) in &layer.groups {
            let group = groups.entry(name).or_default();
            for member in members {
                let pattern = match member.starts_with('@') {
                    true => Err("a group can't hold another group".to_owned()),
                    false => Pattern::parse(member),
                };
                let rule = rule(source, &format!("groups.{name}"), member);
                group.push((member, blame(&rule, pattern)?));
            }
        }
    }
    Ok(groups)
}

fn patterns(
    source: Source,
    key: &str,
    entry: &str,
    groups: &Groups,
) -> Result<Vec<(Pattern, Rule)>, Error> {
    let rule = rule(source, key, entry);
    let Some(name) = entry.strip_prefix('@') else {
        return Ok(vec![(blame(&rule, Pattern::parse(entry))?, rule)]);
    };
    let missing = || format!("no such group; define it under [groups] as {name} = [\"HOST\", …]");
    let members = blame(&rule, groups.get(name).ok_or_else(missing))?;
    let with_rule = |(member, pattern): &(&str, Pattern)| {
        (pattern.clone(), Rule::new(source, key, format_args!("{entry} ({member})")))
    };
    Ok(members.iter().map(with_rule).collect())
}

fn pin(entry: &str) -> Result<(Name, Vec<IpAddr>), String> {
    let address = |text| match Target::new(text)? {
        Target::Address(address) => Some(address),
        Target::Name(_) => None,
    };
    let parsed = entry.split_once('=').and_then(|(name, addresses)| {
        Some((Name::new(name)?, addresses.split(',').map(address).collect::<Option<_>>()?))
    });
    parsed.ok_or_else(|| "write NAME=ADDRESS, without a port, as in db.test=10.0.0.5".to_owned())
}
