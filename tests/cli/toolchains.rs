//! Toolchains are found wherever the user keeps them, and nothing else opens with them.

use std::path::Path;

use crate::common::{Launch, SECRET, World};

fn on_path<'w>(world: &'w World, directory: &Path) -> Launch<'w> {
    world.confined().env("PATH", format!("{}:/usr/bin:/bin", directory.display()))
}

/// Writes each file with the secret in it, and returns those that `launch` can read.
fn readable<'a>(
    world: &World,
    launch: &Launch<'_>,
    base: &Path,
    files: &[&'a str],
) -> Vec<&'a str> {
    files.iter().for_each(|file| world.write(base.join(file), SECRET));
    let reads = |file: &&str| launch.run([Path::new("cat"), &base.join(file)]).stdout == SECRET;
    files.iter().copied().filter(reads).collect()
}

#[test]
fn a_prefix_on_the_path_opens_by_its_kind() {
    let world = World::new();
    for (name, open, closed) in [
        ("node", &["bin/node", "lib/a", "include/a", "share/a"][..], &["notes", "etc/npmrc"][..]),
        ("golang", &["bin/go", "pkg/tool/a", "src/fmt/a.go", "VERSION"], &["notes"]),
        ("jdk", &["bin/java", "lib/a", "conf/security/a"], &["notes"]),
        (
            "conda",
            &["bin/a", "lib/a", "ssl/cacert.pem"],
            &["conda-meta/state", ".condarc", "etc/a"],
        ),
        ("service", &["bin/run"], &["lib/a.rb", "Gemfile", "bin/.env"]),
        ("checkout", &["bin/run"], &["lib/a", "src/a", ".git/config"]),
    ] {
        let prefix = world.home.join(name);
        let launch = on_path(&world, &prefix.join("bin"));
        assert_eq!(readable(&world, &launch, &prefix, &[open, closed].concat()), open, "{name}");
    }
}

#[test]
fn a_virtual_environment_opens_the_python_that_it_rests_on() {
    let world = World::new();
    world.write("../other/.venv/pyvenv.cfg", "");
    world.prepare("cd ..; mkdir other/.venv/bin; ln -s ~/built/bin/python3 other/.venv/bin/python");
    let launch = world.confined().env("VIRTUAL_ENV", world.home.join("other/.venv"));
    let open = ["built/bin/python3", "built/lib/os.py", "other/.venv/lib/a.py"];
    assert_eq!(
        readable(&world, &launch, &world.home, &[&open[..], &["other/a.py"]].concat()),
        open
    );
}

#[test]
fn a_link_in_the_workspace_opens_nothing() {
    let world = World::new();
    world.write(".venv/pyvenv.cfg", "");
    world.prepare("ln -s ~/private .venv/bin; ln -s ~/private/a ca.pem");
    let launch = on_path(&world, &world.path(".venv/bin"))
        .env("VIRTUAL_ENV", world.path(".venv"))
        .env("SSL_CERT_FILE", world.path("ca.pem"));
    assert!(readable(&world, &launch, &world.home, &["private/a"]).is_empty());
}

#[test]
fn what_a_passed_variable_names_can_be_read() {
    let world = World::new();
    let launch = (world.confined().env("SSL_CERT_FILE", world.home.join("corp/ca.pem")))
        .env("LD_LIBRARY_PATH", format!("{0}:{0}/libs", world.home.display()));
    let files = ["corp/ca.pem", "libs/a.so", "corp/notes", "libs/.env", "notes"];
    assert_eq!(readable(&world, &launch, &world.home, &files), files[..2]);
}

#[test]
fn without_a_terminal_no_editor_waits() {
    let world = World::new();
    world.write("../bin/vim", "#!/bin/sh\necho waited; read key\n");
    world.prepare("chmod +x ~/bin/vim; git config --global core.editor vim");
    let launch = on_path(&world, &world.home.join("bin")).env("EDITOR", "vim").env("VISUAL", "vim");
    launch.sh("git commit --allow-empty").fails().omits("waited");
    launch.sh("${VISUAL:-$EDITOR} file").fails().omits("waited");
    launch
        .sh("git -c core.editor=true commit --amend && EDITOR=true git commit --amend")
        .succeeds();
    launch.on_terminal(["git", "commit", "--allow-empty"]).expect("waited");
}
