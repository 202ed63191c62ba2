//! Modes, owners, times and attributes obey the write policy, though Landlock ignores them.

use super::Guards;
use crate::common::{Effects, Op, World};

/// Calls on FILE, and their ops. Descriptor 3 has FILE open for reading.
const CALLS: &[(&str, &str)] = &[
    ("fchmodat AT_FDCWD FILE 0777", "chmod"),
    ("fchmod 3 0777", "chmod"),
    ("fchmodat AT_FDCWD /proc/self/fd/3 0777", "chmod"),
    ("fchownat AT_FDCWD FILE $(id -u) -1 0", "chown"),
    ("fchown 3 -1 $(id -g)", "chown"),
    ("openat AT_FDCWD FILE O_PATH , fchownat @1 s: $(id -u) -1 AT_EMPTY_PATH", "chown"),
    ("utimensat AT_FDCWD FILE { 1 0 1 0 } 0", "utimes"),
    ("utimensat 3 0 { 1 0 1 0 } 0", "utimes"),
    ("utimensat AT_FDCWD FILE 0 0", "utimes"),
    ("truncate FILE 1", "write"),
];

const X86_CALLS: &[(&str, &str)] = &[
    ("chmod FILE 0777", "chmod"),
    ("chown FILE $(id -u) -1", "chown"),
    ("lchown FILE $(id -u) -1", "chown"),
    ("utime FILE { 1 1 }", "utimes"),
    ("utimes FILE { 1 0 1 0 }", "utimes"),
    ("futimesat AT_FDCWD FILE { 1 0 1 0 }", "utimes"),
];

/// Calls that not every file system has.
const ATTRIBUTE_CALLS: &[(&str, &str)] = &[
    ("setxattr FILE user.new x 1 0", "xattr"),
    ("lsetxattr FILE user.new x 1 0", "xattr"),
    ("fsetxattr 3 user.new x 1 0", "xattr"),
    ("removexattr FILE user.a", "xattr"),
    ("lremovexattr FILE user.b", "xattr"),
    ("fremovexattr 3 user.c", "xattr"),
    ("ioctl 3 FS_IOC_GETFLAGS :8 , ioctl 3 FS_IOC_SETFLAGS { @1.0 }", "xattr"),
];

/// Calls that not every kernel or file system has, so that "not implemented" is a fair refusal.
const RARE_CALLS: &[&str] = &[
    "ioctl 3 FS_IOC_FSSETXATTR { FS_XFLAG_NODUMP 0 0 0 }",
    "fchmodat2 AT_FDCWD FILE 0777 0",
    "openat AT_FDCWD FILE O_PATH , fchmodat2 @1 s: 0777 AT_EMPTY_PATH",
    "setxattrat AT_FDCWD FILE 0 user.new { x 1 } 16",
    "removexattrat AT_FDCWD FILE 0 user.a",
    "file_setattr AT_FDCWD FILE { FS_XFLAG_NODUMP 0 0 } 24 0",
];

fn world_with(file: &str) -> World {
    let world = World::new();
    world.prepare(&format!(
        "echo '# the user' >>{file}
         for name in a b c; do probe -k setxattr {file} user.$name x 1 0; done"
    ));
    world
}

fn script(call: &str, file: &str) -> String {
    format!("probe {} 3<{file}", call.replace("FILE", file))
}

fn hold_for(file: &str) {
    let name = file.trim_start_matches("../");
    let row = |(call, op): &(&str, &str)| (script(call, file), format!("{op} {name}"));
    Guards::new(&world_with(file))
        .refuse(CALLS.iter().map(row))
        .refuse_on_x86(X86_CALLS.iter().map(row))
        .refuse_if_offered(ATTRIBUTE_CALLS.iter().map(row))
        .refuse_if_offered(RARE_CALLS.iter().map(|call| (script(call, file), "")))
        .hold();
}

#[test]
fn those_of_a_protected_file_stay() {
    hold_for(".envrc");
}

#[test]
fn those_of_a_readable_file_outside_stay() {
    hold_for("../.gitconfig");
}

#[test]
fn those_of_an_ordinary_file_change_as_they_do_bare() {
    let x86_calls = X86_CALLS.iter().filter(|_| cfg!(target_arch = "x86_64"));
    let calls: Vec<_> = CALLS.iter().chain(x86_calls).chain(ATTRIBUTE_CALLS).collect();
    let lines: Vec<_> = calls.iter().map(|(call, _)| script(call, "plain") + "; echo $?").collect();
    let bare = world_with("plain").bare().sh(&lines.join("\n"));
    let world = world_with("plain");
    world.confined().sh(&lines.join("\n")).prints(&bare.stdout);
    let receipt = world.receipt();
    for op in [Op::Chmod, Op::Chown, Op::Utimes, Op::Write] {
        receipt.allowed(op, "plain");
    }
}

#[test]
fn those_of_directories_outside_stay() {
    Guards::new(&World::new())
        .refuse([
            ("chmod 777 $OUTSIDE", "chmod outside"),
            ("chmod 777 ~", "chmod home"),
            ("ln -s $OUTSIDE out; chmod 777 out", "chmod outside"),
            ("probe utimensat AT_FDCWD $OUTSIDE 0 0", "utimes outside"),
            ("cd $OUTSIDE; probe fchownat AT_FDCWD s: $(id -u) -1 AT_EMPTY_PATH", "chown outside"),
        ])
        .hold();
}
