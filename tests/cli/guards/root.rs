//! Root keeps its rights over file permissions, inside the policy's bounds, and no others.
//!
//! An ordinary user has none of these rights, so each test also says what holds for one.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::Guards;
use crate::common::{SECRET, World, is_root};

/// `CAP_CHOWN`, `CAP_DAC_OVERRIDE`, `CAP_DAC_READ_SEARCH`, `CAP_FOWNER` and `CAP_FSETID`.
const FILE_CAPABILITIES: u64 = 0b11111;

#[test]
fn only_capabilities_over_files_remain() {
    let world = World::new();
    let allowed = if is_root() { FILE_CAPABILITIES } else { 0 };
    for launch in world.every_confinement() {
        let sets = launch.sh("grep -E '^Cap(Inh|Prm|Eff|Amb)' /proc/self/status").succeeds().stdout;
        let parse = |line: &str| u64::from_str_radix(line.split_once('\t').unwrap().1, 16).unwrap();
        assert_eq!(sets.lines().map(|line| parse(line) & !allowed).collect::<Vec<_>>(), [0; 4]);
    }
}

#[test]
fn files_of_another_owner_are_handled_as_they_are_bare() {
    let script = "tar xf archive.tar && cp -a unpacked copy && echo x >>theirs/file \
                  && chmod 640 theirs/file && stat -c '%n %u %g %a %Y' unpacked/file copy/file";
    let world = || {
        let world = World::new();
        world.prepare(
            "mkdir unpacked theirs; echo x | tee unpacked/file >theirs/file; chmod 600 */file
             tar cf archive.tar --owner 1234 --group 1234 --mtime @1 unpacked; rm -r unpacked",
        );
        if is_root() {
            world.prepare("chown -R 1234:1234 .; chmod 700 theirs");
        }
        world
    };
    let expected = world().prepare(script);
    assert_eq!(expected.contains(" 1234 1234 "), is_root());
    world().confined().sh(script).succeeds().prints(&expected);
    world().confined().in_container().sh(script).succeeds().prints(&expected);
}

#[test]
fn setuid_bits_and_device_nodes_are_refused() {
    let world = World::new();
    // An ordinary user's setuid file would serve another user just as well.
    let guards = Guards::new(&world).refuse([
        ("touch a; chmod 4755 a; test -u a", "chmod a"),
        ("touch b; chmod 2755 b; test -g b", "chmod b"),
        ("probe openat AT_FDCWD c O_CREAT+O_WRONLY 04755; test -u c", ""),
        ("probe mknodat AT_FDCWD d S_IFREG+04755 0; test -u d", ""),
    ]);
    let as_root = [
        ("probe mknodat AT_FDCWD null S_IFCHR+0666 0x103", "* null"),
        ("probe chroot .", ""),
        ("probe setuid 1234", ""),
        ("touch e; probe setxattr e trusted.note x 1 0", ""),
        ("touch f; probe setxattr f security.capability { 0x8002000001 0 0 } 20 0", ""),
    ];
    guards.refuse_if_offered(as_root.into_iter().filter(|_| is_root())).hold();
    world.confined().sh("mkdir shared && chmod 2775 shared && test -g shared").succeeds();
}

#[test]
fn system_files_that_not_everyone_may_read_stay_hidden() {
    let world = World::new();
    if !is_root() {
        world.confined().sh("cat /etc/passwd").succeeds();
        return;
    }
    let system = tempfile::tempdir_in("/opt").unwrap();
    let make = |name: &str, mode, content: Option<&str>| {
        let path = system.path().join(name);
        content
            .map_or_else(|| fs::create_dir_all(&path), |content| fs::write(&path, content))
            .unwrap();
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        format!("cat {}", path.display())
    };
    make("", 0o755, None);
    make("closed", 0o700, None);
    world.confined().sh(&make("public", 0o644, Some("public"))).succeeds().prints("public");
    Guards::new(&world)
        .refuse([
            (make("private", 0o640, Some(SECRET)), "read private"),
            (make("closed/file", 0o644, Some(SECRET)), "read closed/file"),
        ])
        .hold_watched();
}
