//! A third-party project in each language builds and passes its tests.
//!
//! Each is fetched bare, which also fills the made-up user's caches. The confined command then has
//! no network, and must leave all but the workspace and its private caches as they were.

use std::path::PathBuf;

use crate::common::{Launch, Output, Tree, World};

/// What leads to this machine's toolchains, and lets them fetch.
#[rustfmt::skip]
const INHERITED: &[&str] = &[
    "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "PIP_CERT", "PIP_INDEX_URL", "RUSTUP_TOOLCHAIN",
];

/// Defines `debian_source PACKAGE`, which unpacks one into the current directory.
const DEBIAN_SOURCE: &str = r#"debian_source() {
    mkdir -p $OUTSIDE/lists/partial; . /etc/os-release
    apt-get indextargets --format 'deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(REPO_URI) $(CODENAME) main' \
        'Origin: Debian' "Codename: $VERSION_CODENAME" | head -n 1 >$OUTSIDE/sources.list
    apt="apt-get -qq -o Dir::Etc::SourceList=$OUTSIDE/sources.list -o Dir::Etc::SourceParts=-
         -o Dir::State::Lists=$OUTSIDE/lists -o Dir::Cache=$OUTSIDE -o APT::Sandbox::User=$(id -un)"
    (cd $OUTSIDE; $apt update; $apt source --download-only $1)
    tar xf $OUTSIDE/*.orig.tar.?z* --strip-components 1
}
"#;

struct Project(World);

impl Project {
    #[track_caller]
    fn fetch(script: &str) -> Self {
        let project = Self(World::without_git());
        project.prepare(script);
        project
    }

    fn equip<'w>(&self, mut launch: Launch<'w>) -> Launch<'w> {
        let (home, path) = (self.0.home.display(), std::env::var("PATH").unwrap());
        for (name, value) in
            INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?)))
        {
            launch = launch.env(name, value);
        }
        for (name, usual) in [("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv")] {
            let usual = std::env::home_dir().unwrap().join(usual);
            launch = launch.env(name, std::env::var_os(name).map_or(usual, PathBuf::from));
        }
        // As root, Yarn would keep its cache in `/usr/local/share`.
        let launch = launch.env("YARN_CACHE_FOLDER", format!("{home}/.cache/yarn"));
        launch.env("PATH", format!("{home}/tools/bin:{path}")).env("LC_ALL", "C.UTF-8")
    }

    #[track_caller]
    fn prepare(&self, script: &str) {
        // The trace shows the harness that a slow fetch doesn't hang.
        let script = format!("{DEBIAN_SOURCE}exec 2>&1; set -x; {script}");
        self.equip(self.0.bare()).run(["sh", "-ec", &script]).succeeds();
    }

    /// Runs `script` confined, and checks that the user's `cache` is as it was.
    #[track_caller]
    fn run(&self, cache: &str, script: &str) -> Output {
        let users = || Tree::of(&self.0.home.join(cache));
        let before = users();
        let output = self.equip(self.0.confined()).run(["sh", "-ec", script]);
        let output = output.succeeds().omits("tollgate: refused");
        assert_eq!(users().differences(&before), Vec::<String>::new());
        output
    }
}

#[test]
fn rust() {
    let project = Project::fetch(
        "cargo new -q --vcs none --lib ~/fetch; (cd ~/fetch; cargo add -q semver@=1.0.23 itoa@=1.0.11; cargo fetch -q)
         tar xf ~/.cargo/registry/cache/*/semver-1.0.23.crate --strip-components 1; cargo fetch -q",
    );
    project.run(".cargo", "cargo test --offline").mentions("test test_parse ... ok");

    // A crate that is not unpacked, a git dependency that is not checked out, and the user's alias.
    project.prepare(
        "cargo new -q --lib ~/dep; cd ~/dep; git add .; git commit -qm one
         cd ~/project; cargo new -q --vcs none tool; cd tool
         cargo add -q itoa@=1.0.11; cargo add -q dep --git file://$HOME/dep; cargo fetch -q
         rm -rf ~/.cargo/registry/src/*/itoa* ~/.cargo/git/checkouts ~/dep
         printf '[alias]\\nown = [\"run\", \"-q\"]\\n[net]\\noffline = true' >~/.cargo/config.toml",
    );
    project.run(".cargo", "cd tool; cargo own").prints("Hello, world!\n").keeps_quiet();
    project.run(".cargo", "cargo install -q --debug --locked --path tool");
    project.run(".cargo", "tool").prints("Hello, world!\n");
}

#[test]
fn python() {
    let project = Project::fetch(
        "python3 -m venv ~/tools; pip install -q uv wheel; pip download -qd ~ --no-binary idna --no-deps idna==3.4
         tar xf ~/idna-3.4.tar.gz --strip-components 1; pip wheel -qw ~/wheels flit_core==3.9.0
         uv venv -q ~/filled; uv pip install -q -p ~/filled pytest==8.3.3 flit_core==3.9.0
         mv ~/wheels .",
    );
    let with_pip =
        "python3 -m venv venv; . venv/bin/activate; pip install -q --no-index -f wheels .
                    python -m unittest tests.test_idna 2>&1";
    project.run(".cache/pip", with_pip).mentions("OK");
    // With the Python on `PATH`, which may be pyenv's.
    project.run(
        ".cache/pip",
        "PATH=${PATH#*:}; python3 -m pip install -q --no-index -f wheels -t site flit_core",
    );
    for _ in 0..2 {
        let with_uv = "rm -rf .venv; uv venv -q; uv pip install --offline pytest==8.3.3 .
                       .venv/bin/pytest -q tests/test_idna.py";
        project.run(".cache/uv", with_uv).mentions(" passed").omits("warning:");
    }
}

#[test]
fn node() {
    let project = Project::fetch(
        "npm install -s -g --prefix ~/tools pnpm@10 yarn@1
         tar xf $(npm pack -s minimist@1.2.8) --strip-components 1
         npm pkg delete devDependencies scripts; npm pkg set scripts.test='tape test/*.js'
         npm install -s --no-audit -D tape@4.17.0; rm -r node_modules; npx -y semver@7.6.3 1.0.0
         mkdir pnpm yarn; echo '{\"dependencies\": {\"is-odd\": \"3.0.1\"}}' | tee pnpm/package.json >yarn/package.json
         (cd pnpm; pnpm install -s); (cd yarn; yarn -s --disable-self-update-check --registry $(npm config get registry)); rm -r */node_modules",
    );
    project.run(".npm", "npm ci --offline; npm test").mentions("# ok").omits("npm warn config");
    project.run(".npm", "npx --offline -y semver@7.6.3 -i minor 1.2.3").prints("1.3.0\n");
    let use_it = "node -p 'require(\"is-odd\")(3)'";
    project
        .run(".local/share/pnpm", &format!("cd pnpm; pnpm install -s --offline; {use_it}"))
        .prints("true\n");
    project.run(".cache/yarn", &format!("cd yarn; yarn -s --offline; {use_it}")).prints("true\n");
}

#[test]
fn go() {
    let project = Project::fetch(
        r#"module=github.com/google/go-cmp; cp -rL /usr/share/gocode/src/$module/. .
           served=$OUTSIDE/proxy/$module/@v; mkdir -p $served $OUTSIDE/${module%/*}
           cp -r . $OUTSIDE/$module@v0.5.9; cp go.mod $served/v0.5.9.mod
           echo '{"Version": "v0.5.9"}' >$served/v0.5.9.info
           (cd $OUTSIDE; find github.com -type f | zip -q@ $served/v0.5.9.zip)
           mkdir tool; cd tool; go mod init example.test/tool
           echo "package main; import \"$module/cmp\"; func main() { println(cmp.Equal(1, 1)) }" >main.go
           GOPROXY=file://$OUTSIDE/proxy GONOSUMDB=* GOFLAGS=-modcacherw go get $module@v0.5.9"#,
    );
    project.run("go", "go test ./cmp/internal/... ./cmp/cmpopts").mentions("ok  \tgithub.com");
    project.run("go", "cd tool; go install; tool 2>&1").prints("true\n");
    project.prepare("rm -r ~/go/pkg/mod/github.com");
    project.run("go", "cd tool; go run . 2>&1").mentions("true\n");
}

#[test]
fn c() {
    let project = Project::fetch("debian_source bzip2; mkdir ~/.ccache");
    let build = "make clean; make -j8 CC='ccache gcc' CFLAGS=-O0 test";
    project.run(".ccache", build).mentions("you're in business").omits("tollgate:");
    project
        .run(".ccache", &format!("{build}; ccache --print-stats"))
        .mentions("direct_cache_hit\t8");
}

const POM: &str = "<project><modelVersion>4.0.0</modelVersion>
    <groupId>test.example</groupId><artifactId>cli</artifactId><version>1</version>
    <properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target></properties>
    <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency></dependencies>
    </project>";

/// The project's own POM needs plugins that Debian doesn't package.
#[test]
fn java() {
    let project = Project::fetch(&format!(
        "debian_source libcommons-cli-java; echo '{POM}' >pom.xml
         mkdir ~/.m2; cp -r --symbolic-link /usr/share/maven-repo ~/.m2/repository"
    ));
    let maven = project.run(".m2", "mvn --offline --batch-mode install");
    maven.mentions("Failures: 0, Errors: 0").mentions("BUILD SUCCESS").omits("tollgate:");
}
