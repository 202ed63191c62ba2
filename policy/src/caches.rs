//! Private caches: where package managers write, in place of the user's own caches.
//!
//! Unconfined tools run what is in the user's caches, so no command may change those. Each tool's
//! own variable points it at a private directory instead, and the parts of the user's cache appear
//! in there as [`Mirror`]s. Trapping `stat` to lay one directory over the other was rejected: it
//! would slow every build, and fail with `EINTR` in programs that don't expect that.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::files::Zone;
use crate::files::pattern::wildcard;
use crate::{Host, Layer, Policy, Reads, Source, os_path};

/// A directory that a variable moves.
struct Cache {
    variable: &'static str,
    /// Its name in the private directory.
    name: &'static str,
    /// Where the user's is without the variable: below an earlier cache, or else the home.
    usual: (&'static str, &'static str),
    /// What is mirrored of the user's. `DIR/*` holds git repositories.
    parts: &'static [&'static str],
    /// Programs that may `stat` a part before they open anything.
    programs: &'static [&'static str],
}

const fn cache(
    variable: &'static str,
    name: &'static str,
    usual: (&'static str, &'static str),
    parts: &'static [&'static str],
    programs: &'static [&'static str],
) -> Cache {
    Cache { variable, name, usual, parts, programs }
}

const XDG: &str = "XDG_CACHE_HOME";
const NODE: &[&str] = &["npm", "npx", "pnpm", "pnpx", "yarn", "corepack"];

/// Compilers' caches mirror nothing, since they hold the code of the user's other projects.
#[rustfmt::skip]
const CACHES: &[Cache] = &[
    cache(XDG, "cache", ("", ".cache"), &["node", "node-gyp", "pnpm", "ms-playwright"], NODE),
    cache("XDG_STATE_HOME", "state", ("", ".local/state"), &[], &[]),
    cache("CARGO_HOME", "cargo", ("", ".cargo"),
        &["bin", "config.toml", "config", "registry", "git/checkouts", "git/db/*"], &["cargo"]),
    cache("CARGO_INSTALL_ROOT", "installed", ("", ".cargo"), &[], &[]),
    cache("PIP_CACHE_DIR", "pip", (XDG, "pip"), &[""], &["pip", "pip3"]),
    cache("UV_CACHE_DIR", "uv", (XDG, "uv"), &[""], &["uv", "uvx"]),
    cache("UV_TOOL_DIR", "uv-tools", ("", ".local/share/uv/tools"), &[""], &["uv", "uvx"]),
    cache("npm_config_cache", "npm", ("", ".npm"), &["_cacache"], &["npm", "npx"]),
    cache("PNPM_HOME", "pnpm", ("", ".local/share/pnpm"), &["store"], &["pnpm", "pnpx"]),
    cache("YARN_CACHE_FOLDER", "yarn", (XDG, "yarn"), &[""], &["yarn"]),
    cache("GOPATH", "go", ("", "go"), &["bin", "src", "pkg/sumdb"], &["go"]),
    cache("GOMODCACHE", "go-modules", ("GOPATH", "pkg/mod"), &[""], &["go"]),
    cache("GOCACHE", "go-build", (XDG, "go-build"), &[], &[]),
    cache("CCACHE_DIR", "ccache", (XDG, "ccache"), &["ccache.conf"], &["ccache"]),
    cache("MAVEN_USER_HOME", "maven", ("", ".m2"), &["repository", "wrapper"], &["mvn", "mvnw"]),
    cache("GRADLE_USER_HOME", "gradle", ("", ".gradle"),
        &["caches/modules-2", "wrapper", "jdks", "gradle.properties"], &["gradle", "gradlew"]),
];

/// Variables that say where a tool puts its output. They pass if commands may write there.
const OUTPUTS: &[&str] = &["CARGO_TARGET_DIR", "GOBIN", "UV_PROJECT_ENVIRONMENT"];

/// Each tool notes in its cache when it last looked for a newer version of itself. With a new
/// cache it would look at once, and be refused.
const NO_UPDATE_CHECKS: &[(&str, &str)] =
    &[("npm_config_update_notifier", "false"), ("PIP_DISABLE_PIP_VERSION_CHECK", "1")];

/// Where `cargo install` and `go install` put programs. They come last on `PATH`.
const INSTALLED: &[&str] = &["installed/bin", "go/bin"];

/// uv installs by walking a package in this folder of its cache, and follows no link there.
const WALKED: (&str, &str) = ("uv", "archive-v*");

/// Whether a directory with `name` in it is an unpacked package, which is never topped up.
pub fn marks_package(name: &OsStr) -> bool {
    let marks = [".cargo-ok", "go.mod", "package.json", "pyvenv.cfg", "*.dist-info"];
    marks.iter().any(|mark| wildcard(mark, name.as_bytes()))
}

/// The package that `inside`, a path in the private directory, lies in, if that must be copied
/// whole before it is read.
pub fn walked_package(inside: &Path) -> Option<PathBuf> {
    let mut names = inside.iter();
    let (cache, folder, package) = (names.next()?, names.next()?, names.next()?);
    let is_walked = cache == WALKED.0 && wildcard(WALKED.1, folder.as_bytes());
    is_walked.then(|| [cache, folder, package].iter().collect())
}

/// A file or tree of the user's that appears in the private directory, and is copied on change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mirror {
    /// The user's own. It may not exist.
    #[serde(with = "os_path")]
    pub user: PathBuf,
    /// Where it appears, relative to the private directory.
    #[serde(with = "os_path")]
    pub place: PathBuf,
    /// Whether its entries are git repositories. Git resolves a link to one before it writes.
    pub holds_repositories: bool,
    /// The names of the programs that need it up to date when they start.
    pub programs: Vec<String>,
}

/// A workspace's private caches.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Caches {
    /// The private directory.
    #[serde(with = "os_path")]
    pub directory: PathBuf,
    /// What appears in it.
    pub mirrors: Vec<Mirror>,
}

impl Caches {
    /// Lays out the caches in `directory`, and points the variables in `env` at them.
    ///
    /// A cache stays where it is if commands may write there, or if a layer gives its variable.
    pub fn new(
        host: &Host,
        layers: &[(Source, Layer)],
        policy: &Policy,
        directory: PathBuf,
        env: &mut BTreeMap<OsString, OsString>,
    ) -> Self {
        let given = layers.iter().flat_map(|(_, layer)| &layer.env);
        let given: Vec<&str> = given.filter_map(|entry| entry.split('=').next()).collect();
        let is_granted = |path: &Path| {
            policy
                .files
                .root_of(path)
                .is_some_and(|root| root.zone == Zone::Guarded && root.writable)
        };
        let (mut mirrors, mut kept) = (Vec::new(), Vec::new());
        for (cache, user) in of_user(host) {
            let follows_kept = kept.contains(&cache.usual.0) && host.var(cache.variable).is_none();
            if given.contains(&cache.variable) || follows_kept {
                kept.push(cache.variable);
            } else if is_granted(&user) {
                env.insert(cache.variable.into(), user.into());
                kept.push(cache.variable);
            } else if cache.name == WALKED.0 && policy.reads == Reads::Direct {
                // The keeper wouldn't see a package being read.
                env.insert(cache.variable.into(), directory.join("unmirrored").into());
            } else {
                let rest = host.var(cache.variable).map(|list| split_list(list).1);
                let mut value = directory.join(cache.name).into_os_string();
                value.push(rest.unwrap_or_default());
                env.insert(cache.variable.into(), value);
                mirrors.extend(cache.mirrors(host, &user));
            }
        }
        for (name, value) in OUTPUTS.iter().filter_map(|name| Some((name, host.var(name)?))) {
            if is_granted(&host.resolve(&host.workspace.join(value))) {
                env.entry(name.into()).or_insert_with(|| value.to_owned());
            }
        }
        for (name, value) in NO_UPDATE_CHECKS {
            env.entry(name.into()).or_insert_with(|| value.into());
        }
        if let Some(path) = env.get_mut(OsStr::new("PATH")) {
            for installed in INSTALLED {
                path.extend([OsStr::new(":"), directory.join(installed).as_os_str()]);
            }
        }
        point_maven(host, env);
        Self { directory, mirrors }
    }
}

impl Cache {
    fn mirrors(&self, host: &Host, user: &Path) -> impl Iterator<Item = Mirror> {
        // Cargo also reads `.cargo/config.toml` in each directory above a project, and would add
        // up the lists of a file that it found twice.
        let is_above = user.ends_with(".cargo")
            && user.parent().is_some_and(|p| host.workspace.starts_with(p));
        let parts = self.parts.iter().filter(move |part| !(is_above && part.starts_with("config")));
        parts.map(move |part| {
            let name = part.trim_end_matches("/*");
            let named: PathBuf = user.join(name).components().collect();
            Mirror {
                user: (host.real_path)(&named).unwrap_or(named),
                place: Path::new(self.name).join(name).components().collect(),
                holds_repositories: name != *part,
                programs: self.programs.iter().map(|&name| name.to_owned()).collect(),
            }
        })
    }
}

/// Each cache, and where the user's is.
fn of_user(host: &Host) -> Vec<(&'static Cache, PathBuf)> {
    let mut found: Vec<(&Cache, PathBuf)> = Vec::new();
    for cache in CACHES {
        let (base, rest) = cache.usual;
        let base = found.iter().find(|(other, _)| other.variable == base).map(|(_, path)| path);
        let named = host.var(cache.variable).or_else(|| host.var(&cache.variable.to_uppercase()));
        let path = match named {
            Some(list) => host.absolute(&host.workspace, Path::new(split_list(list).0)),
            None => base.unwrap_or(&host.home).join(rest),
        };
        found.push((cache, path));
    }
    found
}

/// The parts of the user's caches that commands may read. `GOPATH/src` holds projects.
pub(crate) fn readable(host: &Host) -> impl Iterator<Item = PathBuf> {
    of_user(host).into_iter().flat_map(|(cache, user)| {
        let parts = cache.parts.iter().filter(|&&part| part != "src");
        parts.map(move |part| user.join(part.trim_end_matches("/*")))
    })
}

/// The first entry of a list such as `GOPATH`, which is the one written to, and the rest.
fn split_list(list: &OsStr) -> (&OsStr, &OsStr) {
    let bytes = list.as_bytes();
    let (first, rest) = bytes.split_at(bytes.iter().take_while(|&&byte| byte != b':').count());
    (OsStr::from_bytes(first), OsStr::from_bytes(rest))
}

/// Maven has no variable for its repository, and the JVM takes its home from the password file.
fn point_maven(host: &Host, env: &mut BTreeMap<OsString, OsString>) {
    let repository =
        env.get(OsStr::new("MAVEN_USER_HOME")).map(|it| Path::new(it).join("repository"));
    let mut options = OsString::new();
    for (name, path) in [("user.home", Some(&host.home)), ("maven.repo.local", repository.as_ref())]
    {
        // `mvn` splits the variable at spaces, and knows no quotes.
        if let Some(path) = path.filter(|path| !path.as_os_str().as_bytes().contains(&b' ')) {
            options.extend([OsStr::new(&format!("-D{name}=")), path.as_os_str(), OsStr::new(" ")]);
        }
    }
    options.extend(env.remove(OsStr::new("MAVEN_OPTS")));
    env.insert("MAVEN_OPTS".into(), options);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The caches in `/p`, and the value that each variable then has.
    fn lay_out(set: &[(&str, &str)], policy: &str) -> (Caches, impl Fn(&str) -> String + use<>) {
        let env = set.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let host = Host { env, ..Host::example() };
        let layers = [(Source::Flag, Layer::parse(Path::new("test"), policy).unwrap())];
        let policy = Policy::new(&host, &layers).unwrap();
        let mut env = policy.env.clone();
        let caches = Caches::new(&host, &layers, &policy, "/p".into(), &mut env);
        let value = move |name: &str| env.get(OsStr::new(name)).map(crate::text::from_os);
        (caches, move |name| value(name).unwrap_or_default())
    }

    fn mirrored<'a>(caches: &'a Caches, place: &str) -> Option<&'a str> {
        caches.mirrors.iter().find(|mirror| mirror.place == Path::new(place))?.user.to_str()
    }

    #[test]
    fn variables_say_where_the_users_caches_are() {
        let (caches, value) = lay_out(&[(XDG, "/c"), ("GOPATH", "/a:/b"), ("PATH", "/bin")], "");
        assert_eq!(mirrored(&caches, "pip"), Some("/c/pip"));
        assert_eq!(mirrored(&caches, "go-modules"), Some("/a/pkg/mod"));
        assert_eq!(mirrored(&caches, "cargo/registry"), Some("/home/u/.cargo/registry"));
        assert_eq!(value("GOPATH"), "/p/go:/b");
        assert_eq!(value("PATH"), "/bin:/p/installed/bin:/p/go/bin");
    }

    #[test]
    fn a_cache_that_is_writable_or_given_stays_where_it_is() {
        let set = [("CARGO_HOME", "/home/u/ws/.cargo")];
        let (caches, value) = lay_out(&set, "write = ['~/.npm']\nenv = ['GOPATH=/g']");
        assert_eq!(value("CARGO_HOME"), "/home/u/ws/.cargo");
        assert_eq!(value("npm_config_cache"), "/home/u/.npm");
        assert_eq!((value("GOPATH"), value("GOMODCACHE")), ("/g".to_owned(), String::new()));
        assert_eq!(mirrored(&caches, "npm/_cacache"), None);
    }

    #[test]
    fn cargo_finds_its_settings_once() {
        assert_eq!(mirrored(&lay_out(&[], "").0, "cargo/config.toml"), None);
        let (caches, _) = lay_out(&[("CARGO_HOME", "/opt/cargo")], "");
        assert_eq!(mirrored(&caches, "cargo/config.toml"), Some("/opt/cargo/config.toml"));
    }
}
