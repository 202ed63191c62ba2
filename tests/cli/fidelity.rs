//! Random sequences of file calls give the same results and the same tree, bare and confined.
//!
//! Calls are drawn over a handful of names, so that they meet each other's files. Left out is what
//! the policy refuses on purpose: setuid bits, device nodes and guarded names. So is a name that is
//! too long in a call with a second fault, as POSIX leaves open which of two errors is reported.
//!
//! Other seeds can meet one known refusal: a change of metadata through a descriptor of the user's
//! file whose name was unlinked while another hard link remains, as nothing tells where that is.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::common::{Launch, Tree, World, scaled};

/// How many directories lie between the workspace and the calls, for `..` to climb in.
const DEPTH: usize = 16;

type Word = BoxedStrategy<String>;

fn one_of(words: &'static [&'static str]) -> Word {
    select(words).prop_map(str::to_owned).boxed()
}

fn flags(always: Word, sometimes: &'static [&'static str], most: usize) -> Word {
    let join =
        |(first, rest): (String, Vec<&str>)| [&[first.as_str()], &rest[..]].concat().join("+");
    (always, subsequence(sometimes, 0..=most)).prop_map(join).boxed()
}

fn relative_path() -> Word {
    let name = prop_oneof![
        40 => one_of(&["file", "dir", "dir", "link", "dirlink", "dangling", "loop", "a", "a", "b"]),
        5 => one_of(&[".", "..", ""]),
        1 => Just("n".repeat(255)),
    ];
    let names = prop_oneof![3 => vec(name.clone(), 1), 1 => vec(name, 2..=3)];
    let end = prop_oneof![12 => Just(""), 2 => Just("/"), 1 => Just("/.")];
    let join = |(names, end): (Vec<String>, &str)| {
        (names.join("/") + end).trim_start_matches('/').to_owned()
    };
    (names, end).prop_map(join).boxed()
}

/// A path as `probe` takes it. `HERE` stands for the first working directory.
fn path() -> Word {
    let start = prop_oneof![
        60 => Just(String::new()),
        8 => one_of(&["HERE/", "/proc/self/cwd/", "/proc/self/fd/3/", "/dev/fd/4/"]),
        1 => (2040..2050_usize).prop_map(|count| "./".repeat(count)),
    ];
    // Without a further name, the call would be about an entry of /proc.
    let join = |(start, rest): (String, String)| match rest.is_empty() && start.starts_with('/') {
        true => format!("s:{start}."),
        false => format!("s:{start}{rest}"),
    };
    let path = (start, relative_path()).prop_map(join);
    // A null pointer, and one that leads nowhere.
    prop_oneof![100 => path, 1 => one_of(&["0", "8"])].boxed()
}

/// For calls that follow a last link, which may then be a magic one.
fn followed_path() -> Word {
    prop_oneof![10 => path(), 1 => (3..7).prop_map(|fd| format!("s:/proc/self/fd/{fd}"))].boxed()
}

fn descriptor() -> Word {
    one_of(&["3", "4", "4", "5", "5", "6", "6", "7", "99", "-1"])
}

fn directory() -> Word {
    prop_oneof![3 => Just("AT_FDCWD".to_owned()), 1 => descriptor()].boxed()
}

fn call(name: &'static str, arguments: &[&Word]) -> Word {
    let arguments: Vec<Word> = arguments.iter().map(|&argument| argument.clone()).collect();
    arguments.prop_map(move |words| format!("{name} {}", words.join(" "))).boxed()
}

fn calls() -> Word {
    let (at, path, followed, fd) = (&directory(), &path(), &followed_path(), &descriptor());
    let mode = &one_of(&["0", "0400", "0200", "0644", "0644", "0755", "0755", "0777", "01777"]);
    // With O_NONBLOCK throughout, a FIFO never waits for its other end.
    let access = one_of(&[
        "O_RDONLY+O_NONBLOCK",
        "O_WRONLY+O_NONBLOCK",
        "O_RDWR+O_NONBLOCK",
        "O_RDWR+O_CREAT+O_NONBLOCK",
    ]);
    #[rustfmt::skip]
    let open = &flags(access, &[
        "O_CREAT", "O_EXCL", "O_TRUNC", "O_APPEND", "O_DIRECTORY", "O_NOFOLLOW", "O_PATH",
        "O_TMPFILE", "O_CLOEXEC", "O_NOATIME", "O_ACCMODE", "0x40000000",
    ], 2);
    let reopen =
        &one_of(&["O_RDONLY+O_NONBLOCK", "O_WRONLY+O_NONBLOCK", "O_RDWR+O_TRUNC+O_NONBLOCK"]);
    let at_flags = &one_of(&["0", "0", "0", "AT_SYMLINK_NOFOLLOW", "AT_EMPTY_PATH", "0x1"]);
    let rename = &one_of(&["0", "0", "0", "RENAME_NOREPLACE", "RENAME_EXCHANGE", "3"]);
    let node = &flags(mode.clone(), &["S_IFIFO", "S_IFREG", "S_IFSOCK", "S_IFDIR"], 1);
    let owner = &one_of(&["-1", "-1", "0", "1234", "65534"]);
    let length = &one_of(&["0", "2", "9", "-1"]);
    #[rustfmt::skip]
    let times = &one_of(&[
        "0", "{ 1 0 2 0 }", "{ 0 UTIME_OMIT 3 0 }", "{ 0 UTIME_OMIT 0 UTIME_OMIT }",
        "{ 0 UTIME_NOW 0 UTIME_NOW }", "{ 1 -1 1 0 }",
    ]);
    let attribute = &one_of(&["user.a", "user.a", "user.b", "bad"]);
    let (value, buffer) = (
        &one_of(&["one 3 0", "s: 0 0", "two 3 1", "six 3 2"]),
        &one_of(&[":64 64", ":1 1", "0 0"]),
    );
    let target = &prop_oneof![5 => relative_path(), 1 => Just("HERE/dir".to_owned())];
    let target = &target.clone().prop_map(|target| format!("s:{target}")).boxed();

    let (cwd, zero) = (&one_of(&["AT_FDCWD"]), &one_of(&["0"]));
    let too_long = &Just(format!("s:{}", "n".repeat(256))).boxed();
    let with_too_long = prop_oneof![
        call("openat", &[at, too_long, open, mode]),
        call("mkdirat", &[at, too_long, mode]),
        call("unlinkat", &[at, too_long, zero]),
        call("renameat2", &[cwd, &one_of(&["s:file"]), at, too_long, zero]),
    ];

    let mut calls = vec![
        (1, with_too_long.boxed()),
        (8, call("openat", &[at, path, open, mode])),
        (1, call("openat", &[at, followed, reopen])),
        (3, call("mkdirat", &[at, path, mode])),
        (1, call("mknodat", &[at, path, node, zero])),
        (
            3,
            call(
                "unlinkat",
                &[at, path, &one_of(&["0", "0", "AT_REMOVEDIR", "AT_REMOVEDIR", "1"])],
            ),
        ),
        (5, call("renameat2", &[at, path, at, path, rename])),
        (2, call("linkat", &[at, path, at, path, &one_of(&["0", "0", "AT_SYMLINK_FOLLOW", "1"])])),
        (1, call("linkat", &[at, followed, at, path, &one_of(&["AT_SYMLINK_FOLLOW"])])),
        (2, call("symlinkat", &[target, at, path])),
        (2, call("fchmodat", &[at, followed, mode])),
        (1, call("fchmod", &[fd, mode])),
        (1, call("fchownat", &[at, path, owner, owner, at_flags])),
        (1, call("fchown", &[fd, owner, owner])),
        (2, call("utimensat", &[at, path, times, at_flags])),
        (1, call("utimensat", &[fd, &one_of(&["0", "s:"]), times, at_flags])),
        (1, call("truncate", &[followed, length])),
        (1, call("ftruncate", &[fd, length])),
        (1, call("setxattr", &[followed, attribute, value])),
        (1, call("lsetxattr", &[path, attribute, value])),
        (1, call("fsetxattr", &[fd, attribute, value])),
        (1, call("getxattr", &[followed, attribute, buffer])),
        (1, call("llistxattr", &[path, buffer])),
        (1, call("removexattr", &[path, attribute])),
        (2, call("write", &[fd, &one_of(&["text 4"])])),
        (1, call("read", &[fd, &one_of(&[":8 8"])])),
        (1, call("fcntl", &[fd, &one_of(&["F_GETFD"])])),
        (1, call("close", &[fd])),
        (1, call("umask", &[&one_of(&["0", "022", "077", "0777"])])),
        (1, call("chdir", &[path])),
    ];
    if cfg!(target_arch = "x86_64") {
        let legacy = prop_oneof![
            call("open", &[path, open, mode]),
            call("mkdir", &[path, mode]),
            call("rmdir", &[path]),
            call("unlink", &[path]),
            call("rename", &[path, path]),
            call("link", &[path, path]),
            call("symlink", &[target, path]),
            call("chmod", &[followed, mode]),
            call("lchown", &[path, owner, owner]),
            call("utimes", &[path, &one_of(&["0", "{ 1 0 2 0 }", "{ 1 -1 1 0 }"])]),
        ];
        calls.push((5, legacy.boxed()));
    }
    prop::strategy::Union::new_weighted(calls).boxed()
}

/// Makes the calls among fresh files, and returns each result and the tree that they leave.
fn outcome(world: &World, launch: Launch<'_>, calls: &[String]) -> (Vec<String>, Tree) {
    let here = world.path("m/".repeat(DEPTH));
    world.write(here.join("file"), "content");
    world.write(here.join("dir/file"), "inner");
    let links = [
        ("link", "file"),
        ("dirlink", "dir"),
        ("dangling", "b"),
        ("loop", "loop"),
        ("dir/link", "../a"),
    ];
    for (name, target) in links {
        std::os::unix::fs::symlink(target, here.join(name)).unwrap();
    }
    let first = "probe -k umask 022 , openat AT_FDCWD dir O_RDONLY , openat AT_FDCWD . O_PATH , openat AT_FDCWD file O_RDWR";
    let line = format!("{first} , {}", calls.join(" , "));
    let argv = line.split(' ').map(|word| word.replace("HERE/", here.to_str().unwrap()));
    let results = launch.directory(&here).run(argv).succeeds().stdout;
    let tree = Tree::of(&world.path("m"));
    world.remove("m");
    (results.lines().skip(4).map(str::to_owned).collect(), tree)
}

fn agree(seed: u64, cases: u32, confine: impl Fn(&World) -> Launch<'_>) {
    let world = World::new();
    let config = Config {
        cases: scaled(cases),
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        max_shrink_iters: 300,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(&vec(calls(), 1..120), |calls| {
        let (bare, bare_tree) = outcome(&world, world.bare(), &calls);
        let (confined, confined_tree) = outcome(&world, confine(&world), &calls);
        prop_assert_eq!((bare.len(), confined.len()), (calls.len(), calls.len()));
        for (call, (bare, confined)) in calls.iter().zip(bare.iter().zip(&confined)) {
            prop_assert!(
                bare == confined,
                "`{call:.200}` gave {bare:?} bare, {confined:?} confined"
            );
        }
        let differences = bare_tree.differences(&confined_tree);
        prop_assert!(differences.is_empty(), "bare | confined:\n{}", differences.join("\n"));
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn with_watched_reads() {
    agree(1, 150, World::confined);
}

#[test]
fn with_direct_reads_in_a_container() {
    agree(2, 50, |world| world.confined().direct_reads().in_container());
}
