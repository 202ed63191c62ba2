//! A secret that stays with the supervisor, and the requests that it may be added to.

mod route;
mod ssh;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

pub use route::Route;
pub use ssh::{Ssh, SshRules};

use crate::files::Anchor;
use crate::net::NetRules;
use crate::policy::last;
use crate::{Error, Host, Layer, Rule, Source};

/// The definition of a credential in the user's configuration.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Credential {
    /// The base URL of the one server that may see the secret.
    pub upstream: String,
    /// The variable that holds the secret.
    pub secret_env: Option<String>,
    /// The file that holds the secret. No confined process can read it.
    pub secret_file: Option<PathBuf>,
    /// The header to add, by default `Authorization: Bearer {secret}`.
    pub header: Option<String>,
    /// Instead of `header`: the user whose password the secret is, in Basic authentication.
    pub user: Option<String>,
    /// The methods allowed, by default `GET` and `HEAD`.
    pub methods: Option<Vec<String>>,
    /// Globs for the paths allowed below the upstream, by default all.
    pub paths: Option<Vec<String>>,
    /// The variables that a command gets. Names and values may hold `{url}`, `{address}` and
    /// `{placeholder}`.
    pub env: BTreeMap<String, String>,
}

/// Where a secret is kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Keeping {
    /// In this variable of Tollgate's own.
    Variable(String),
    /// In this file.
    File(PathBuf),
}

/// How a secret goes into a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scheme {
    /// As this header, written `Name: value` with `{secret}` in the value.
    Header(String),
    /// As this user's password.
    Basic(String),
}

impl Default for Scheme {
    fn default() -> Self {
        Self::Header("Authorization: Bearer {secret}".to_owned())
    }
}

/// A credential that this session's commands may use.
#[derive(Clone, Debug)]
pub struct Grant {
    /// The requests that get the secret.
    pub route: Route,
    /// Where the secret is.
    pub keeping: Keeping,
    /// How it is sent.
    pub scheme: Scheme,
    env: BTreeMap<String, String>,
}

impl Grant {
    fn new(host: &Host, credential: &Credential, rule: Rule) -> Result<Self, String> {
        let keeping = match (&credential.secret_env, secret_file(host, credential)) {
            (Some(name), None) => Keeping::Variable(name.clone()),
            (None, Some(path)) => Keeping::File(path),
            _ => return Err("give one of `secret-env` and `secret-file`".to_owned()),
        };
        let scheme = match (credential.header.clone(), credential.user.clone()) {
            (None, None) => Scheme::default(),
            (None, Some(user)) => Scheme::Basic(user),
            (Some(header), None) if header.contains("{secret}") => Scheme::Header(header),
            _ => return Err("give `user`, or a `header` like \"X-Key: {secret}\"".to_owned()),
        };
        let env = credential.env.clone();
        let mentions =
            |word| env.iter().any(|(name, value)| name.contains(word) || value.contains(word));
        if !mentions("{placeholder}") || !(mentions("{url}") || mentions("{address}")) {
            return Err("`env` must hand the command {placeholder}, and {url} or {address}".into());
        }
        if mentions("{secret}") {
            return Err("`env` can't hand the command {secret}; use {placeholder}".to_owned());
        }
        if mentions("\0") || env.keys().any(|name| name.is_empty() || name.contains('=')) {
            return Err("`env` holds a NUL, or a name that is empty or has `=` in it".to_owned());
        }
        let methods = credential.methods.clone().unwrap_or(vec!["GET".into(), "HEAD".into()]);
        let paths = credential.paths.clone().unwrap_or(vec!["/**".into()]);
        let route = Route::new(rule, &credential.upstream, &methods, &paths)?;
        Ok(Self { route, keeping, scheme, env })
    }

    /// The variables for a command whose proxy listens at `address`.
    pub fn env(&self, address: &str, placeholder: &str) -> Vec<(String, String)> {
        let url = self.route.local_url(address);
        let fill = |text: &str| {
            let text = text.replace("{url}", &url).replace("{address}", address);
            text.replace("{placeholder}", placeholder)
        };
        self.env.iter().map(|(name, value)| (fill(name), fill(value))).collect()
    }
}

/// The credentials that `layers` put to use.
pub(crate) fn grants(
    host: &Host,
    layers: &[(Source, Layer)],
    net: &NetRules,
) -> Result<Vec<Grant>, Error> {
    let mut seen = BTreeSet::new();
    let named =
        layers.iter().flat_map(|(source, it)| it.credential.iter().map(move |n| (source, n)));
    let grant = |(source, name): (&Source, &String)| {
        let rule = Rule::new(source, "credential", name);
        let grant = match last(layers, |layer| layer.credentials.get(name).cloned()) {
            // A repository would otherwise choose which of the user's secrets goes where.
            Some((Source::Project, _)) => {
                Err("a project can't define a credential; move it to your config.toml".to_owned())
            }
            Some((_, credential)) => Grant::new(host, &credential, rule.clone()),
            None => Err(format!("no [credentials.{name}] is defined in your config.toml")),
        };
        let grant = grant.and_then(|grant| match &grant.keeping {
            Keeping::Variable(name) if is_passed(layers, name) => {
                Err(format!("commands would get the secret itself, since {name} is passed on"))
            }
            _ => match grant.route.forbidden_by(net) {
                Some(rule) => Err(format!("its upstream is refused by {rule}")),
                None => Ok(grant),
            },
        });
        grant.map_err(|message| Error::Rule { rule, message })
    };
    named.filter(|&(_, name)| seen.insert(name)).map(grant).collect()
}

fn is_passed(layers: &[(Source, Layer)], name: &str) -> bool {
    layers.iter().any(|(_, layer)| layer.env.iter().any(|entry| entry == name))
}

/// The files that hold secrets, whether or not their credentials are in use.
pub(crate) fn sealed(host: &Host, layers: &[(Source, Layer)]) -> Vec<Anchor> {
    let mut anchors = Vec::new();
    for (source, layer) in layers {
        anchors.extend(layer.credentials.iter().filter_map(|(name, credential)| {
            let path = secret_file(host, credential)?;
            Some(Anchor { path, rule: Rule::new(source, "secret-file", name) })
        }));
    }
    anchors
}

fn secret_file(host: &Host, credential: &Credential) -> Option<PathBuf> {
    Some(host.resolve(&host.absolute(&host.home, credential.secret_file.as_ref()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEFINED: &str = "credential = ['npm']\n[credentials.npm]\nsecret-file = '~/token'\n\
        upstream = 'https://npm.test/repo/'\nenv = { A = '{url}', 'b{address}' = '{placeholder}' }\n";

    fn granted(source: Source, content: &str) -> Result<Vec<Grant>, String> {
        let layer = Layer::parse("config.toml".as_ref(), content).unwrap();
        let (host, layers) = (Host::example(), [(source, layer)]);
        let net = NetRules::new(&host, &layers).unwrap();
        grants(&host, &layers, &net).map_err(|error| error.to_string())
    }

    #[test]
    fn a_command_gets_the_proxy_and_the_placeholder() {
        let grant = granted(Source::User, DEFINED).unwrap().remove(0);
        assert_eq!(grant.keeping, Keeping::File("/home/u/token".into()));
        let expected = [("A", "http://127.0.0.1:9/repo"), ("b127.0.0.1:9", "p")];
        assert_eq!(grant.env("127.0.0.1:9", "p"), expected.map(|(a, b)| (a.into(), b.into())));
    }

    #[test]
    fn a_definition_that_could_leak_or_could_not_work_is_refused() {
        let from_variable = DEFINED.replace("secret-file = '~/token'", "secret-env = 'T'");
        granted(Source::User, &from_variable).unwrap();
        for (source, content, fault) in [
            (Source::Project, DEFINED.to_owned(), "a project can't define"),
            (Source::User, format!("env = ['T']\n{from_variable}"), "T is passed on"),
            (
                Source::User,
                format!("deny-net = ['npm.test']\n{DEFINED}"),
                "refused by user:deny-net",
            ),
            (Source::User, DEFINED.replace("['npm']", "['pip']"), "no [credentials.pip]"),
            (Source::User, DEFINED.replace("{url}", "{url}{secret}"), "can't hand"),
            (Source::User, DEFINED.replace("{placeholder}", ""), "must hand"),
            (Source::User, format!("{DEFINED}secret-env = 'T'"), "give one of"),
            (Source::User, format!("{DEFINED}header = 'X-Key'"), "a `header` like"),
            (Source::User, format!("{DEFINED}methods = ['TRACE']"), "TRACE"),
        ] {
            let message = granted(source, &content).unwrap_err();
            assert!(message.contains(fault), "{message}");
        }
    }
}
