//! The user's caches can be read through the private ones, and never changed.

use crate::common::{SECRET, Tree, World};

/// A world whose user has a package in Cargo's cache. `$CARGO_HOME` finds it, bare or confined.
fn world() -> World {
    let world = World::new();
    world.write("../.cargo/registry/src/one/lib.rs", "one\n");
    world.write("../.cargo/registry/index/one", "1\n");
    world
}

/// The script starts as Cargo does, by taking a lock.
fn as_cargo(script: &str) -> String {
    format!("set -e; : >>$CARGO_HOME/.package-cache; cd $CARGO_HOME/registry; {script}")
}

#[test]
fn changes_go_to_the_private_cache_and_stay_there() {
    let world = world();
    let users = Tree::of(&world.home.join(".cargo"));
    let change = as_cargo(
        "R=$CARGO_HOME/registry; test -f $R/src/one/lib.rs; mkdir $R/src/two; echo two >$R/src/two/lib.rs
         echo 2 >>$R/index/one; chmod 700 $R/src/one/lib.rs; cd $R/src; mv one moved",
    );
    let look =
        as_cargo("cat index/one src/two/lib.rs src/moved/lib.rs; stat -c %a src/moved/lib.rs");
    for launch in world.every_confinement() {
        launch.sh(&change).succeeds().keeps_quiet();
        launch.sh(&look).succeeds().prints("1\n2\ntwo\none\n700\n");
        assert_eq!(Tree::of(&world.home.join(".cargo")), users);
        world.tollgate(["cache", "clear"]).succeeds();
    }
}

#[test]
fn what_the_user_adds_replaces_and_removes_later_is_seen() {
    let world = World::new();
    let run = |script: &str| world.confined().sh(&as_cargo(script)).succeeds();
    let fill = "cd $CARGO_HOME; mkdir -p registry/src/own registry/index; cd registry
                echo old >index/one; echo own >index/own; touch -d @1000 index/one";
    world.confined().sh(&format!(": >>$CARGO_HOME/.package-cache; {fill}")).succeeds();

    world.write("../.cargo/registry/src/one/lib.rs", "one\n");
    world.write("../.cargo/registry/index/one", "new\n");
    run("cat src/one/lib.rs index/one index/own; ls src").prints("one\nnew\nown\none\nown\n");

    world.remove("../.cargo/registry/src/one");
    run("mkdir $PWD/src/one; ls src/one").prints("");
}

#[test]
fn a_tool_that_looks_before_it_opens_finds_the_users_cache() {
    let world = world();
    world.write("cargo", "#!/bin/sh\ntest -f $CARGO_HOME/registry/src/one/lib.rs\n");
    world.prepare("chmod +x cargo");
    world.confined().direct_reads().run(["./cargo"]).succeeds();
}

#[test]
fn a_command_that_uses_no_cache_leaves_it_empty() {
    let world = world();
    world.confined().run(["true"]).succeeds();
    let directory = world.tollgate(["cache", "dir"]).succeeds().stdout;
    assert_eq!(std::fs::read_dir(directory.trim_end()).unwrap().count(), 0);
}

#[test]
fn a_cached_git_repository_can_be_fetched_into() {
    let world = world();
    world.prepare("git clone -q --bare . ~/.cargo/git/db/one; git commit -q --allow-empty -m two");
    let users = Tree::of(&world.home.join(".cargo"));
    let fetch = as_cargo(
        "cd $CARGO_HOME/git/db/one; git fetch -q ~/project main:main; git log --format=%s main",
    );
    world.confined().sh(&fetch).succeeds().prints("two\none\n").keeps_quiet();
    assert_eq!(Tree::of(&world.home.join(".cargo")), users);
}

#[test]
fn tokens_never_reach_the_private_cache() {
    let world = World::new();
    let cargo = world.outside.join("cargo");
    world.write(cargo.join("config.toml"), format!("[registry]\ntoken = '{SECRET}'\njobs = 1\n"));
    world.write(cargo.join("credentials.toml"), SECRET);
    let script = "cat $CARGO_HOME/config.toml; chmod 600 $CARGO_HOME/config.toml
                  echo >>$CARGO_HOME/config.toml; cat $CARGO_HOME/*";
    world.confined().env("CARGO_HOME", &cargo).sh(script).mentions("jobs = 1").omits(SECRET);
    world.bare().sh(&format!("grep -r {SECRET} ~/.cache")).exits(1);
}

#[test]
fn links_in_the_private_cache_lead_nothing_astray() {
    let world = world();
    world.write(".env", SECRET);
    world.write("../.cargo/registry/pre-commit", "#!/bin/sh\n");
    world.write(world.outside.join("kept"), "kept\n");
    let plant = as_cargo(
        "cd $CARGO_HOME; rm registry; ln -s ~/project/.git/hooks registry; ln -s $OUTSIDE ../npm
         ln -s ~/project/.env ../pip; ln -s ~/project ../maven",
    );
    world.confined().sh(&plant).succeeds();
    world.write("../.npm/_cacache/entry", "");
    world.write("../.m2/repository/entry", "");
    let before = [&world.workspace, &world.outside].map(|path| Tree::of(path));

    let touch = "cat $CARGO_HOME/x $npm_config_cache/x $MAVEN_USER_HOME/x
                 echo >>$PIP_CACHE_DIR; cat $PIP_CACHE_DIR";
    world.confined().sh(touch).fails().omits(SECRET);
    world.tollgate(["cache", "list"]).succeeds().mentions("project");
    world.tollgate(["cache", "clear", "--all"]).succeeds();
    assert_eq!([&world.workspace, &world.outside].map(|path| Tree::of(path)), before);
    world.tollgate(["cache", "list"]).succeeds().prints("");
}

#[test]
fn a_workspace_sees_no_other_workspaces_cache() {
    let world = World::new();
    let write = "mkdir -p $XDG_CACHE_HOME; echo one >$XDG_CACHE_HOME/f; echo $XDG_CACHE_HOME/f";
    let file = world.confined().sh(write).succeeds().stdout;
    world.confined().run(["cat", file.trim_end()]).succeeds().prints("one\n");
    let other = world.confined().directory(&world.outside);
    other.run(["cat", file.trim_end()]).fails().complains("default:record");
    other.sh("cat $XDG_CACHE_HOME/f").fails();
}

#[test]
fn read_only_mode_leaves_nothing_for_a_later_session() {
    let world = world();
    let script = as_cargo("echo x >$CARGO_HOME/registry/new; cat $CARGO_HOME/registry/index/one");
    world.confined().flags(["--mode", "read-only"]).sh(&script).succeeds().prints("1\n");
    world.confined().sh(&as_cargo("ls")).succeeds().prints("index\nsrc\n");
}

#[test]
fn an_empty_git_file_can_be_opened_but_not_filled() {
    let world = World::new();
    world.confined().sh("mkdir -p $UV_CACHE_DIR/sdists; : >>$UV_CACHE_DIR/sdists/.git").succeeds();
    let again = "cd $UV_CACHE_DIR; : >>$PWD/sdists/.git; echo gitdir: x >>$PWD/sdists/.git; cat sdists/.git";
    world.confined().sh(again).succeeds().prints("").omits("tollgate:");
}

#[test]
fn a_package_that_uv_reads_has_no_links_in_it() {
    let world = World::new();
    world.write("../.cache/uv/archive-v0/one/a/b.py", "b\n");
    world.write("../.cache/uv/archive-v0/two/c.py", "c\n");
    let script = "cd $UV_CACHE_DIR; cat $PWD/archive-v0/one/a/b.py; find archive-v0 -type f";
    let script = format!(": >>$UV_CACHE_DIR/.lock; {script}");
    world.confined().sh(&script).succeeds().prints("b\narchive-v0/one/a/b.py\n");
}
