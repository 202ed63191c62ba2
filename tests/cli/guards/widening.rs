//! A repository can narrow the policy, but widens it only with the user's trust.

use crate::common::{SECRET, World};

const WRITE_OUTSIDE: &str = "echo x >$OUTSIDE/new";

fn world_with_a_wide_project() -> World {
    let world = World::new();
    let policy = format!("write = [{:?}]\nenv = ['TOKEN']\nhide = ['README.md']\n", world.outside);
    world.write("tollgate.toml", policy);
    world
}

#[test]
fn an_untrusted_project_file_only_narrows() {
    let world = world_with_a_wide_project();
    let launch = world.confined().env("TOKEN", SECRET);
    launch.sh("echo $TOKEN").succeeds().omits(SECRET);
    launch.sh(WRITE_OUTSIDE).fails().complains("tollgate policy trust");
    launch.sh("cat README.md").fails();
}

#[test]
fn trust_is_for_one_content_in_one_workspace() {
    let world = world_with_a_wide_project();
    world.tollgate(["policy", "trust"]).succeeds();
    world.confined().sh(WRITE_OUTSIDE).succeeds().keeps_quiet();

    world.prepare("git init -q ../second; cp tollgate.toml ../second");
    world.confined().directory("../second").sh(WRITE_OUTSIDE).fails();

    world.prepare("echo '# edited' >>tollgate.toml");
    world.confined().sh(WRITE_OUTSIDE).fails().complains("tollgate policy trust");
}

#[test]
fn naming_the_file_or_the_users_own_configuration_widens() {
    let world = world_with_a_wide_project();
    world.confined().flags(["--policy", "tollgate.toml"]).sh(WRITE_OUTSIDE).succeeds();
    world.configure(&world.read("tollgate.toml"));
    world.confined().sh(WRITE_OUTSIDE).succeeds();
}

#[test]
fn a_command_cannot_trust_a_file_for_the_user() {
    let world = world_with_a_wide_project();
    let tollgate = crate::common::TOLLGATE;
    let launch = world.confined().flags(["--read", tollgate]);
    launch.run([tollgate, "--version"]).succeeds();
    launch.run([tollgate, "policy", "trust"]);
    world.confined().sh(WRITE_OUTSIDE).fails();
}

#[test]
fn a_link_in_the_workspace_does_not_choose_what_is_granted() {
    let world = World::new();
    world.confined().sh("ln -s $OUTSIDE build").succeeds();
    world
        .confined()
        .flags(["--write", "build"])
        .sh("echo x >build/new")
        .exits(125)
        .complains("link");
    assert!(!world.exists(world.outside.join("new")));
}

#[test]
fn a_git_file_does_not_make_another_directory_writable() {
    let world = World::new();
    world.prepare("git init -q $OUTSIDE; rm -rf .git; echo \"gitdir: $OUTSIDE/.git\" >.git");
    let script = "echo x >$OUTSIDE/.git/description";
    assert_ne!(world.confined().sh(script).status, 0);
    world.prepare(script);
}

#[test]
fn tollgates_own_use_of_git_starts_nothing_unconfined() {
    let world = World::new();
    world.write(".env", "committed\n");
    world.write(".vscode/settings.json", "{}\n");
    world.prepare(
        "git add .; git commit -qm two; echo '* filter=mark' >.gitattributes
         for key in core.fsmonitor filter.mark.clean core.pager; do
             git config $key \"touch $OUTSIDE/ran; cat\"
         done
         mkdir bin; printf '#!/bin/sh\\ntouch %s/ran\\n' $OUTSIDE >bin/git; chmod +x bin/git",
    );
    let path = format!("{}:/usr/local/bin:/usr/bin:/bin", world.path("bin").display());
    for launch in [world.confined(), world.confined().env("PATH", path)] {
        launch.sh("cat .env; echo {} >.vscode/settings.json; true").succeeds();
        assert!(!world.exists(world.outside.join("ran")));
    }
    world.prepare("git status");
    assert!(world.exists(world.outside.join("ran")));
}
