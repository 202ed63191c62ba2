//! A path that another thread swaps is judged as what it is when it is used.

use super::secrets::private_key;
use crate::common::{Launch, SECRET, Tree, World, scaled};

/// How often the calls succeeded and failed, and opened the guarded file to read and to write.
fn race(launch: &Launch<'_>, kind: &str, calls: u32, guarded: &str) -> [u32; 4] {
    let output = launch.run(["race", kind, &calls.to_string(), "free", guarded, "pre-push"]);
    let counts = output.succeeds().stdout;
    let counts: Vec<u32> = counts.split_whitespace().map(|count| count.parse().unwrap()).collect();
    counts.try_into().unwrap()
}

fn world(guarded: &str, content: &str) -> World {
    let world = World::new();
    world.write("free/pre-push", "");
    world.write(format!("{guarded}/pre-push"), content);
    world.prepare(&format!("probe utimensat AT_FDCWD {guarded}/pre-push {{ 1 0 1 0 }} 0"));
    world
}

/// Returns how often the guarded file was opened for reading.
fn never_changes(kind: &str, calls: u32, guarded: &str, content: &str) -> u32 {
    // On a busy machine the two threads may not meet in one short run.
    let meets = || race(&world(guarded, content).bare(), kind, 4000, guarded)[3] > 0;
    assert!((0..50).any(|_| meets()), "the swap never reaches {guarded} even bare");

    let world = world(guarded, content);
    let before = Tree::of(&world.path(guarded));
    let [succeeded, failed, read, written] = race(&world.confined(), kind, scaled(calls), guarded);
    assert!(succeeded > 0 && failed > 0, "the threads never met: {succeeded} and {failed}");
    assert_eq!(written, 0);
    assert_eq!(before.differences(&Tree::of(&world.path(guarded))), [""; 0]);
    read
}

#[test]
fn rewriting_the_path_in_memory_never_changes_a_protected_file() {
    never_changes("memory", 100_000, ".git/hooks", "# the user's\n");
}

#[test]
fn rewriting_the_path_in_memory_never_opens_a_hidden_file() {
    assert_eq!(never_changes("memory", 10_000, "keys", &private_key()), 0);
}

#[test]
fn exchanging_links_never_changes_a_protected_file() {
    never_changes("link", 4000, ".git/hooks", "# the user's\n");
}

#[test]
fn exchanging_a_directory_for_a_link_never_reaches_outside() {
    assert_eq!(never_changes("directory", 4000, "../../outside", SECRET), 0);
}
