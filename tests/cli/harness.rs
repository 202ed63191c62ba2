//! The harness does what other tests rely on.

use crate::common::{Tree, World};

#[test]
fn the_container_refuses_what_a_default_one_does() {
    let world = World::without_git();
    let call = "probe pidfd_getfd -1 0 0";
    world.bare().in_container().sh(call).exits(1).complains("Operation not permitted");
    world.bare().in_container().sh("probe clone3 0 0").exits(1).complains("not implemented");
    world.bare().in_container().sh("probe clone SIGCHLD 0 0 0 0").succeeds();
}

#[test]
fn a_tree_is_put_back_as_it_was() {
    let world = World::new();
    let before = Tree::of(&world.workspace);
    world.prepare(
        "probe openat AT_FDCWD README.md O_RDWR , write @1 bye 3; mv .git x; ln -s x .git",
    );
    assert_eq!(world.read("README.md"), "byelo\n");
    assert_ne!(Tree::of(&world.workspace), before);
    before.restore(&world.workspace);
    assert_eq!(Tree::of(&world.workspace), before);
}

#[test]
fn the_terminal_is_the_commands_own() {
    let world = World::without_git();
    let mut terminal = world.bare().on_terminal(["sh", "-c", "stty size </dev/tty; exec cat"]);
    terminal.expect("24 80");
    terminal.send("\x03");
    assert_eq!(terminal.finish(), 130);
}
