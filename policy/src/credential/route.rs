//! Decides which requests get a secret.
//!
//! Servers disagree on what `..`, `//`, `;` and escapes mean in a path. Normalising one way would
//! be wrong for some of them, so a path that could be read in two ways is refused, and the rest
//! are sent on byte for byte.

use globset::{GlobBuilder, GlobMatcher};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::net::{NetRules, Target};
use crate::{Permit, Rule, Verdict};

/// `TRACE` would echo the secret, and `CONNECT` would leave the upstream.
const METHODS: &[&str] = &["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

/// One upstream, and the methods and paths that are allowed there.
#[derive(Clone, Debug)]
pub struct Route {
    rule: Rule,
    upstream: Url,
    methods: Vec<String>,
    /// Each glob as written, and with its encoded slashes decoded.
    paths: Vec<[GlobMatcher; 2]>,
}

impl Route {
    /// Allows `methods` on `paths`, which are globs for what follows the path of `upstream`.
    pub fn new(
        rule: Rule,
        upstream: &str,
        methods: &[String],
        paths: &[String],
    ) -> Result<Self, String> {
        // The URL is never quoted, since what is wrong with it may be a password.
        let upstream = Url::parse(upstream)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or("the URL must begin with https:// or http:// and name a host")?;
        let has_user = !upstream.username().is_empty() || upstream.password().is_some();
        if has_user || upstream.query().is_some() || upstream.fragment().is_some() {
            return Err("the URL must hold no user, password, query or fragment".to_owned());
        }
        let methods: Vec<String> = methods.iter().map(|it| it.to_ascii_uppercase()).collect();
        if let Some(method) = methods.iter().find(|method| !METHODS.contains(&method.as_str())) {
            return Err(format!("{method} is not one of {}", METHODS.join(", ")));
        }
        let globs = |path: &String| {
            let path = path.replace("%2F", "%2f");
            Ok([glob(&path)?, glob(&path.replace("%2f", "/"))?])
        };
        let paths = paths.iter().map(globs).collect::<Result<_, String>>()?;
        Ok(Self { rule, upstream, methods, paths })
    }

    /// The rule that made this route.
    pub fn rule(&self) -> &Rule {
        &self.rule
    }

    /// The upstream's base URL.
    pub fn upstream(&self) -> &Url {
        &self.upstream
    }

    /// The upstream's host, as the network rules know it.
    pub fn host(&self) -> Option<Target> {
        Target::new(self.upstream.host_str()?)
    }

    /// The rule among `net` that forbids the upstream. A route needs no rule to allow it.
    pub(super) fn forbidden_by(&self, net: &NetRules) -> Option<Rule> {
        match net.decide(&self.host()?, self.upstream.port_or_known_default()?) {
            Verdict::Deny(rule) => Some(rule),
            Verdict::Allow(_) | Verdict::Ask(_) => None,
        }
    }

    /// The upstream's scheme, host and port.
    pub fn origin(&self) -> String {
        self.upstream.origin().ascii_serialization()
    }

    /// The base URL at a proxy on `address`. Paths there are those of the upstream.
    pub fn local_url(&self, address: &str) -> String {
        format!("http://{address}{}", self.base())
    }

    fn base(&self) -> &str {
        self.upstream.path().trim_end_matches('/')
    }

    /// Decides a request, whose `path` and `query` are as they came over the wire.
    pub fn decide(&self, method: &str, path: &str, query: &str) -> Verdict {
        let below =
            path.strip_prefix(self.base()).filter(|it| it.is_empty() || it.starts_with('/'));
        let Some(below) = below else { return Verdict::Deny(self.rule.clone()) };
        // Several web frameworks let this parameter replace the method.
        let changes_method = url::form_urlencoded::parse(query.as_bytes())
            .any(|(name, _)| name.eq_ignore_ascii_case("_method"));
        let Some([whole, split]) = readings(below).filter(|_| !changes_method) else {
            return Verdict::Deny(Rule::fixed("default:ambiguous-request"));
        };
        let is_allowed = self.methods.iter().any(|allowed| allowed == method)
            && self.paths.iter().any(|[a, b]| a.is_match(&whole) && b.is_match(&split));
        match is_allowed {
            true => Verdict::Allow(Permit::new(self.rule.clone())),
            false => Verdict::Deny(self.rule.clone()),
        }
    }
}

fn glob(pattern: &str) -> Result<GlobMatcher, String> {
    if !pattern.starts_with('/') {
        return Err(format!("the path `{pattern}` must begin with a slash"));
    }
    let glob = GlobBuilder::new(pattern).literal_separator(true).build();
    Ok(glob.map_err(|error| error.to_string())?.compile_matcher())
}

/// `path` decoded twice over: with an encoded slash as part of a name, and as a separator. npm
/// needs such slashes, so they are allowed where a rule holds for both readings.
fn readings(path: &str) -> Option<[String; 2]> {
    let path = path.strip_prefix('/').unwrap_or(path);
    let (mut whole, mut split) = (String::new(), String::new());
    for segment in path.split('/') {
        let segment = percent_decode_str(segment).decode_utf8().ok()?;
        whole += &format!("/{}", segment.replace('/', "%2f"));
        split += &format!("/{segment}");
    }
    let is_plain = !split.contains(|c: char| c.is_control() || "%\\;?#".contains(c));
    let is_only_dots = |name: &str| !name.is_empty() && name.trim_matches(['.', ' ']).is_empty();
    (is_plain && !split.contains("//") && !split.split('/').any(is_only_dots))
        .then_some([whole, split])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(upstream: &str, paths: &[&str]) -> Result<Route, String> {
        let paths: Vec<String> = paths.iter().map(|&path| path.into()).collect();
        Route::new(Rule::fixed("flag:credential a"), upstream, &["get".into()], &paths)
    }

    fn allows(route: &Route, path: &str) -> bool {
        matches!(route.decide("GET", path, ""), Verdict::Allow(_))
    }

    #[test]
    fn only_the_named_methods_and_paths_pass() {
        let route = route("https://a.test/repo/", &["/@acme/**", "/@acme%2F*"]).unwrap();
        for path in ["/@acme/a/-/a-1.0.tgz", "/%40acme/a%20b", "/@acme%2fa", "/@acme%2Fa"] {
            assert!(allows(&route, &format!("/repo{path}")), "{path}");
        }
        for path in ["/repo", "/repo/@other/a", "/repo/@acmes/a", "/repo@acme/a", "/@acme/a"] {
            assert!(!allows(&route, path), "{path}");
        }
        assert!(matches!(route.decide("PUT", "/repo/@acme/a", ""), Verdict::Deny(_)));
        assert!(matches!(route.decide("GET", "/repo/@acme/a", "%5fmethod=PUT"), Verdict::Deny(_)));
    }

    #[test]
    fn a_path_that_servers_read_differently_is_refused() {
        let route = route("https://a.test", &["/**"]).unwrap();
        assert!(["/", "/a/", "/a/.b/c..d"].iter().all(|path| allows(&route, path)));
        #[rustfmt::skip]
        let paths = [
            "/a/../b", "/a/..", "/a/./b", "/a/%2e%2E/b", "/a/.%2e/b", "/a/..%2fb", "/a%2f..%2fb",
            "/a/%252e%252e/b", "/a//b", "//b", "/a/%2fb", "/a/..;/b", "/a\\..\\b", "/a%5cb",
            "/a/..%20/b", "/a%00", "/a%0d%0a", "/a%3fb", "/a/%c0%ae%c0%ae/b", "/a%", "*", "@b.test/",
        ];
        for path in paths {
            assert!(!allows(&route, path), "{path}");
        }
    }

    #[test]
    fn an_encoded_slash_must_fit_the_rule_in_both_readings() {
        let route = route("https://a.test", &["/projects/7/**", "/users/*"]).unwrap();
        assert!(allows(&route, "/projects/7/files/a%2fb"));
        assert!(!allows(&route, "/projects/7%2fother/files"));
        assert!(!allows(&route, "/users/a%2fkeys"));
    }

    #[test]
    fn an_upstream_is_a_plain_web_url() {
        for upstream in ["a.test", "localhost:80", "file:///a", "https://u:p@a.test", "http://a/?k"]
        {
            assert!(route(upstream, &[]).is_err(), "{upstream}");
        }
        assert!(!allows(&route("https://a.test", &[]).unwrap(), "/"), "no paths allow nothing");
    }
}
