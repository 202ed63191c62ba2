//! What language runtimes need of the system, as root and as an ordinary user.

use crate::common::{TOLLGATE, World, is_root};

/// `script` prints `expected` bare and confined, and Tollgate adds nothing.
#[track_caller]
fn works(script: &str, expected: &str) {
    assert!(is_root(), "this suite becomes an ordinary user itself, and so needs root");
    for user in ["0", "65534"] {
        let world = World::without_git();
        world.prepare(&format!("chmod 755 ../..; chown -R {user}:{user} ~"));
        let become_user = ["setpriv", "--clear-groups", "--reuid", user, "--regid", user];
        for prefix in [&[][..], &[TOLLGATE, "run", "--"]] {
            let argv = [&become_user[..], prefix, &["bash", "-ec", script]].concat();
            let launch = world.bare().env("PATH", "/usr/bin:/bin");
            launch.run(argv).succeeds().prints(expected).keeps_quiet();
        }
    }
}

#[track_caller]
fn in_python(code: &str, expected: &str) {
    let lines: Vec<&str> = code.lines().map(str::trim).collect();
    works(&format!("python3 -c '{}'", lines.join("\n")), expected);
}

#[test]
fn pools_locks_and_shared_memory() {
    in_python(
        "import multiprocessing as m; from multiprocessing.shared_memory import SharedMemory
         print(m.Pool(2).map(abs, [-1, -2]), m.Lock().acquire(), m.Manager().list([3])[0])
         one = SharedMemory(create=True, size=8); one.buf[0] = 7; two = SharedMemory(one.name)
         print(two.buf[0]); one.unlink()",
        "[1, 2] True 3\n7\n",
    );
}

#[test]
fn socket_pairs_carry_output_and_descriptors() {
    in_python(
        "import asyncio, os, socket
         print(asyncio.run(asyncio.to_thread(abs, -1))); a, b = socket.socketpair()
         socket.send_fds(a, [bytes(1)], [1]); os.write(socket.recv_fds(b, 1, 1)[1][0], bytes([10]))",
        "\n1\n",
    );
    works(
        "node -p 'require(\"child_process\").execSync(\"echo child\").toString().trim()'",
        "child\n",
    );
}

#[test]
fn own_servers_answer() {
    in_python(
        r#"from socket import *; import os
           for family, at in (AF_INET, ("127.0.0.1", 0)), (AF_INET6, ("::1", 0)), (AF_INET, ("", 0)), (AF_UNIX, f"s{os.getpid()}"): s = socket(family); s.bind(at); s.listen(); os.fork() or (c := socket(family), c.connect(s.getsockname()), c.send(b"hi"), os._exit(0)); print(s.accept()[0].recv(2))
           a, b = socket(type=SOCK_DGRAM), socket(type=SOCK_DGRAM); a.bind(("127.0.0.1", 0))
           b.sendto(b"hi", a.getsockname()); print(a.recv(2))"#,
        &"b'hi'\n".repeat(5),
    );
}

#[test]
fn interfaces_can_be_listed() {
    in_python("import socket; print(socket.if_nameindex()[0])", "(1, 'lo')\n");
    works("node -p 'os.networkInterfaces().lo[0].address'", "127.0.0.1\n");
}

#[test]
fn the_jvm_starts_and_makes_temporary_files() {
    works(
        r#"echo 'class A { public static void main(String[] a) throws Exception {
               System.out.println(java.net.NetworkInterface.getByName("lo").isLoopback() && java.io.File.createTempFile("made", "up").delete());
           } }' >A.java; javac A.java; java A"#,
        "true\n",
    );
}

#[test]
fn terminals_and_process_substitution() {
    in_python(
        "import os; master, slave = os.openpty(); os.write(master, bytes([104, 10]))
         print(open(os.ttyname(slave)).readline().strip())",
        "h\n",
    );
    works("cat <(echo one); script -qec 'echo two >/dev/tty' /dev/null </dev/null", "one\ntwo\r\n");
}

#[test]
fn sqlite_shares_a_write_ahead_log() {
    in_python(
        r#"import sqlite3, tempfile; name = tempfile.mkdtemp(dir=".") + "/db"; a, b = map(sqlite3.connect, [name] * 2)
           print(*a.execute("pragma journal_mode=wal")); a.executescript("create table t(x); insert into t values(1)")
           print(*b.execute("select * from t"))"#,
        "('wal',)\n(1,)\n",
    );
}

#[test]
fn make_runs_eight_jobs() {
    works(
        r#"rm -f *.o; printf 'objects: $(shell seq -f %%g.o 40)\n%%.o:\n\t+echo "int f$*;" | cc -xc -c -o $@ -\n' >Makefile
           make -rsj8; ls *.o | wc -l"#,
        "40\n",
    );
}

#[test]
fn no_editor_or_pager_waits_on_open_input() {
    let world = World::new();
    let script = "git log -p | less >/dev/null; git commit --allow-empty || echo gave up";
    let mut process =
        world.confined().env("TERM", "xterm").env("EDITOR", "vi").spawn(["sh", "-c", script]);
    assert_eq!(process.line(), "gave up");
}
