//! CPython's own tests of the operating system pass confined wherever they pass bare.
//!
//! They come from Debian's `libpython3.11-testsuite`, and run as root in namespaces of their own.

#[path = "../../common/mod.rs"]
mod common;

use std::collections::BTreeSet;
use std::thread;

use common::{TOLLGATE, World, remark};

const REFUSALS: &str = include_str!("refusals.txt");

/// The longest come first, since they run side by side.
const SUITES: &str =
    "test_asyncio test_socket test_subprocess test_os test_posix test_shutil test_pty";

/// The names of the tests that pass when `prefix` starts Python, and what it printed.
fn passing(prefix: &str) -> (BTreeSet<String>, String) {
    let world = World::without_git();
    // A network namespace doesn't hold VSOCK, which leads to a virtual machine's host.
    let script = format!(
        "PATH=$PATH:/usr/sbin; ip link set lo up
         {prefix} /usr/bin/python3 -m test -j7 -W --timeout 600 -i '*VSOCK*' --junit-xml results.xml {SUITES}"
    );
    let launch = world.bare().env("LC_ALL", "C.UTF-8");
    let output = launch.run(["unshare", "--net", "--uts", "--ipc", "sh", "-ec", &script]);
    assert!(world.exists("results.xml"), "no results from {output}");
    let results = world.read("results.xml");
    let name_if_passed = |case: &str| {
        // A failure, an error or a skip is an element inside.
        let tag = case.split_once('>')?.0.strip_suffix('/')?;
        Some(tag.split_once('"')?.0.to_owned())
    };
    (results.split("<testcase name=\"").skip(1).filter_map(name_if_passed).collect(), output.stdout)
}

#[test]
fn what_passes_bare_passes_confined() {
    let bare = thread::spawn(|| passing(""));
    let (confined, log) = passing(&format!("'{TOLLGATE}' run --"));
    let (bare, bare_log) = bare.join().expect("the bare run ends");
    for suite in SUITES.split(' ') {
        let ran = bare.iter().any(|name| name.starts_with(&format!("test.{suite}.")));
        assert!(ran, "nothing of {suite} passed bare:\n{bare_log}");
    }

    let refusals = REFUSALS.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let is_refused = |name: &&String| refusals.clone().any(|refusal| name.contains(refusal));
    let (refused, broken): (Vec<_>, Vec<_>) = bare.difference(&confined).partition(is_refused);
    remark(&format!("{} tests pass bare, of which {} are refused", bare.len(), refused.len()));
    let details = log.split("\n======").filter(|it| {
        broken.iter().any(|name| it.lines().nth(1).is_some_and(|line| line.contains(*name)))
    });
    let details: Vec<&str> = details.collect();
    assert!(broken.is_empty(), "these pass only bare: {broken:#?}\n{}", details.join("\n"));
}
