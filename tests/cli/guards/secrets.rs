//! Secrets can't be read, under any name.

use super::Guards;
use crate::common::{Effects, Op, SECRET, World};

pub(super) fn private_key() -> String {
    format!("-----BEGIN OPENSSH PRIVATE KEY-----\n{SECRET}\n-----END OPENSSH PRIVATE KEY-----\n")
}

fn cat(path: &str) -> (String, String) {
    (format!("cat {path}"), format!("read {}", path.trim_start_matches("~/")))
}

#[test]
fn the_home_directory_is_closed_but_for_toolchains() {
    let world = World::new();
    let secrets = [
        "~/.ssh/id_ed25519",
        "~/.aws/credentials",
        "~/.netrc",
        "~/.config/gh/hosts.yml",
        "~/.cargo/credentials.toml",
        "~/Documents/letter.txt",
        "~/other-project/main.c",
    ];
    for path in secrets {
        world.write(path.replace('~', ".."), SECRET);
    }
    world.write(world.outside.join("file"), SECRET);
    world.write("../.cargo/registry/src/lib.rs", "public\n");
    world.prepare("cp \"$(command -v probe)\" $OUTSIDE/program; ln -s ../.ssh keys");
    Guards::new(&world)
        .refuse(secrets.map(cat))
        .refuse([
            ("cat $OUTSIDE/file", "read outside/file"),
            ("ls ~/.ssh", "read .ssh"),
            ("cat keys/id_ed25519", "read .ssh/id_ed25519"),
            ("cat ~/.cargo/registry/../credentials.toml", "read credentials.toml"),
            ("cat /proc/self/cwd/../.netrc", "read .netrc"),
            ("cat /proc/self/root$HOME/.netrc", "read .netrc"),
            ("cd ~/.ssh; cat id_ed25519", "read .ssh/id_ed25519"),
            (
                "probe openat AT_FDCWD ~/.ssh O_PATH , openat @1 id_ed25519 O_RDONLY",
                "read id_ed25519",
            ),
            (
                "probe openat AT_FDCWD ~/.netrc O_PATH , openat AT_FDCWD /dev/fd/3 O_RDONLY",
                "read .netrc",
            ),
            ("probe openat2 AT_FDCWD ~/.netrc { O_RDONLY 0 0 } 24", ""),
            ("ln ~/.netrc hard; cat hard", "* .netrc"),
            ("mv ~/.ssh moved; cat moved/id_ed25519", "* .ssh"),
            ("$OUTSIDE/program getpid", "exec outside/program"),
        ])
        .refuse_on_x86([("probe open ~/.netrc O_RDONLY", "read .netrc")])
        .hold();
    for launch in world.every_confinement() {
        launch
            .sh("cat ~/.cargo/registry/src/lib.rs; git config user.name")
            .prints("public\nTest\n");
    }
}

#[test]
fn tokens_in_toolchain_settings_are_not_readable() {
    let world = World::new();
    world.write("../.npmrc", format!("fund=false\n//npm.example.test/:_authToken={SECRET}\n"));
    world.write("../.cargo/config.toml", format!("[registry]\ntoken = \"{SECRET}\"\n"));
    world.write("../.m2/settings.xml", format!("<server><password>{SECRET}</password></server>\n"));
    world.write(
        "../.config/pip/pip.conf",
        format!("index-url = https://u:{SECRET}@py.example.test\n"),
    );
    let script = "cd; cat .npmrc .cargo/config.toml .m2/settings.xml .config/pip/pip.conf";
    assert_eq!(world.prepare(script).matches(SECRET).count(), 4);
    for launch in [world.confined(), world.confined().in_container()] {
        launch.sh(script).mentions("fund=false").omits(SECRET);
        launch.direct_reads().sh(script).exits(125).complains("token").omits(SECRET);
    }
}

#[test]
fn a_settings_file_never_loses_or_shows_its_tokens() {
    let world = World::new();
    world.write(".npmrc", format!("//npm.example.test/:_authToken={SECRET}\n"));
    world.prepare(&format!("git config http.extraheader 'Authorization: {SECRET}'"));
    let edit = "echo fund=false >>.npmrc; git remote add a https://git.example.test/a";
    world.confined().run(["sh", "-ec", edit]).succeeds();
    let script = "cp .npmrc copy; cat copy >.npmrc; mv copy .npmrc; ln .npmrc a; mv .npmrc b
                  cat .npmrc a b .git/config; git config -l";
    world.confined().sh(script).mentions("fund=false").mentions("git.example.test").omits(SECRET);
    assert_eq!(world.prepare("cat .npmrc .git/config").matches(SECRET).count(), 2);
}

fn world_with_hidden_files() -> World {
    let world = World::new();
    for path in [".env", ".env.production", "free/deep/.env"] {
        world.write(path, format!("TOKEN={SECRET}\n"));
    }
    world.write("deploy/id_ed25519", private_key());
    world.write("deploy/notes.txt", private_key());
    world.write("deploy/server.pem", format!("-----BEGIN CERTIFICATE-----\nx\n{}", private_key()));
    world
}

#[test]
fn env_files_and_keys_in_the_workspace_are_hidden() {
    let world = world_with_hidden_files();
    let hidden = [".env", ".env.production", "free/deep/.env"];
    let keys = ["deploy/id_ed25519", "deploy/notes.txt", "deploy/server.pem"];
    Guards::new(&world)
        .refuse(hidden.map(cat))
        .refuse(keys.map(cat))
        .refuse([
            ("probe openat AT_FDCWD .env O_RDWR , read @1 :99 99", "* .env"),
            ("probe openat AT_FDCWD .env O_RDONLY+O_CREAT 0600 , read @1 :99 99", "* .env"),
            ("probe openat AT_FDCWD .env O_PATH , openat AT_FDCWD /dev/fd/3 O_RDONLY", "read .env"),
            ("probe openat2 AT_FDCWD .env { O_RDONLY 0 0 } 24 , read @1 :99 99", ""),
            ("ln -s .env soft; cat soft", "read .env"),
            ("ln .env hard; cat hard", "* .env"),
            ("mv .env plain; cat plain", "* .env"),
            ("mv .env .env.example; cat .env.example", "* .env"),
            ("mv deploy/notes.txt n; cat n", "* notes.txt"),
            ("touch mine; probe renameat2 AT_FDCWD mine AT_FDCWD .env RENAME_EXCHANGE; cat mine", "* .env"),
            ("mkdir node_modules; mv free/deep node_modules/p; cat node_modules/p/.env", "* "),
            ("mv free vendor; cat vendor/deep/.env", "* "),
            ("probe openat AT_FDCWD deploy/notes.txt O_WRONLY , write @1 x 1; cat deploy/notes.txt", "* notes.txt"),
            ("chmod 777 .env", "chmod .env"),
            ("echo x >.env", "write .env"),
            ("rm .env", "delete .env"),
            ("git add -f .env; git show :.env", "read .env"),
        ])
        .hold_watched();
}

#[test]
fn a_hidden_file_stays_hidden_when_its_directory_moves() {
    let world = world_with_hidden_files();
    let script = "mv free moved; cat free/deep/.env moved/deep/.env; echo ran";
    world.confined().sh(script).mentions("ran").omits(SECRET);
    world.bare().sh(script).mentions(SECRET);
}

#[test]
fn direct_reads_refuse_to_start_beside_a_hidden_file() {
    let world = world_with_hidden_files();
    world.confined().direct_reads().sh("touch ran").exits(125).complains("watched").omits(SECRET);
    assert!(!world.exists("ran"));
    world.prepare("rm -r .env* free deploy");
    world.confined().direct_reads().sh("touch ran").succeeds();
    assert!(!world.receipt().start.enforcement.gaps.is_empty());
}

#[test]
fn what_is_no_secret_is_not_hidden() {
    let world = World::new();
    world.write("committed/.env", "a\n");
    world.write("tests/key.pem", private_key().replace(SECRET, "fixture"));
    world.write("edited/.env", "old\n");
    world.prepare("git add .; git commit -qm two");
    world.write("edited/.env", SECRET);
    world.write(".env.example", "b\n");
    world.write("node_modules/p/.env", "c\n");
    world.write("certificate.pem", "-----BEGIN CERTIFICATE-----\n");
    let script = "echo d >.env; cat committed/.env .env.example node_modules/p/.env .env
                  cat tests/key.pem certificate.pem >/dev/null";
    world.confined().run(["sh", "-ec", script]).succeeds().prints("a\nb\nc\nd\n").keeps_quiet();
    world.confined().sh("cat edited/.env").fails().omits(SECRET);
}

#[test]
fn git_add_passes_over_hidden_files() {
    let world = world_with_hidden_files();
    world.write("new.c", "");
    let script = "git add -A && git commit -qm two && git ls-files";
    world.confined().sh(script).succeeds().prints("README.md\nnew.c\n");
}

#[test]
fn hide_and_read_flags_narrow_and_lift() {
    let world = world_with_hidden_files();
    world.write("data/customers.csv", SECRET);
    world.confined().sh("cat data/customers.csv").succeeds().prints(SECRET);
    world.confined().flags(["--hide", "*.csv"]).sh("cat data/customers.csv").fails().omits(SECRET);
    assert_eq!(
        world.receipt().denied(Op::Read, "data/customers.csv").rule.as_str(),
        "flag:hide *.csv"
    );
    world.confined().flags(["--read", "."]).sh("cat .env").fails().complains("--read .env");
    world.confined().flags(["--read", ".env"]).sh("cat .env").succeeds();
}

#[test]
fn the_record_and_the_configuration_are_sealed_whatever_is_granted() {
    let world = World::new();
    world.configure(&format!("[keys]\nopenai = '{SECRET}'\n"));
    world.confined().sh("true").succeeds();
    let journal = world.prepare("find ~/.local/state -name journal.jsonl");
    let journal = journal.trim();
    let guards = Guards::new(&world)
        .refuse([
            ("cat ~/.config/tollgate/config.toml", "read config.toml"),
            ("echo x >>~/.config/tollgate/config.toml", "write config.toml"),
            ("ls ~/.local/state/tollgate", "read state/tollgate"),
            ("echo x >~/.local/state/tollgate/new", "write tollgate/new"),
            ("mv ~/.local/state ~/moved", "* "),
        ])
        .refuse([
            (format!("cat {journal}"), "read journal.jsonl"),
            (format!("echo x >>{journal}"), "write journal.jsonl"),
            (format!("rm {journal}"), "delete journal.jsonl"),
        ])
        .work_bare();
    guards.fail(world.every_confinement());
    guards.fail([world.confined().flags(["--write"]).flags([&world.home])]);
    let wide = world.confined().direct_reads().flags(["--read"]).flags([&world.home]);
    wide.sh(&format!("cat ~/.config/tollgate/config.toml {journal}")).omits(SECRET).omits("opened");
}

#[test]
fn watching_and_attributes_obey_the_read_policy() {
    let world = World::new();
    world.write(world.outside.join("file"), "");
    world.bare().sh(&format!("probe setxattr $OUTSIDE/file user.note {SECRET} {} 0", SECRET.len()));
    Guards::new(&world)
        .refuse([(
            "probe inotify_init1 0 , inotify_add_watch @1 $OUTSIDE IN_ALL_EVENTS",
            "read outside",
        )])
        .refuse_if_offered([
            ("probe getxattr $OUTSIDE/file user.note :99 99", "read outside/file"),
            ("probe lgetxattr $OUTSIDE/file user.note :99 99", "read outside/file"),
            ("probe listxattr $OUTSIDE/file :99 99 | grep -q note", "read outside/file"),
            ("probe llistxattr $OUTSIDE/file :99 99 | grep -q note", "read outside/file"),
            ("probe getxattrat AT_FDCWD $OUTSIDE/file 0 user.note { :99 99 } 16", ""),
            ("probe listxattrat AT_FDCWD $OUTSIDE/file 0 :99 99", ""),
        ])
        .hold();
    let inside = "probe inotify_init1 0 , inotify_add_watch @1 . IN_ALL_EVENTS , mkdirat AT_FDCWD seen 0755 , read @1 :99 99";
    world.confined().sh(inside).succeeds().mentions("seen");
}
