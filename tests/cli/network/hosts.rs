//! Which hosts and sockets a command reaches, and what its receipt says of them.

use std::io::{BufRead, BufReader, Write};
use std::net::UdpSocket;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use super::Server;
use crate::common::{Effects, Op, SECRET, World, wait_until};

#[test]
fn a_host_is_reached_only_under_a_rule_that_covers_it() {
    let (world, server) = (World::without_git(), Server::greeter());
    world.configure(&server.fill("groups.all = ['b.test', 'a.test:PORT']"));
    for (flags, host, rule) in [
        ("--allow-net 127.0.0.1:PORT", "127.0.0.1", "flag:allow-net 127.0.0.1:PORT"),
        ("--allow-net 127.0.0.0/8", "127.0.0.1", "flag:allow-net 127.0.0.0/8"),
        ("--allow-net localhost:PORT", "localhost", "flag:allow-net localhost:PORT"),
        ("--allow-net A.test.:PORT", "a.TEST", "flag:allow-net A.test.:PORT"),
        ("--allow-net *.test:PORT", "a.test", "flag:allow-net *.test:PORT"),
        ("--allow-net @all", "a.test", "flag:allow-net @all (a.test:PORT)"),
    ] {
        let script = server.fill(&format!("echo hi | net talk {host} PORT"));
        server.launch(&world, flags).in_container().sh(&script).prints("hello").keeps_quiet();
        assert_eq!(server.next(), "hi\n");
        assert_eq!(
            world.receipt().allowed(Op::Connect, &server.fill(":PORT")).rule.as_str(),
            server.fill(rule)
        );
    }
    for (flags, host, rule) in [
        ("", "a.test", "default:network"),
        ("", "0.0.0.0", "default:network"),
        ("--allow-net a.test", "a.test", "default:network"),
        ("--allow-net a.test:PORT", "b.test", "default:network"),
        ("--allow-net a.test:PORT", "127.0.0.1", "default:network"),
        ("--allow-net 127.0.0.1", "a.test", "default:network"),
        ("--allow-net public", "127.0.0.1", "default:network"),
        ("--allow-net a.test:PORT --deny-net *.test", "a.test", "flag:deny-net *.test"),
        ("--allow-net a.test:PORT --deny-net 127.0.0.0/8", "a.test", "flag:deny-net 127.0.0.0/8"),
    ] {
        let script = server.fill(&format!("net talk {host} PORT"));
        server.launch(&world, flags).sh(&script).fails().complains("connect: Permission denied");
        assert_eq!(world.receipt().denied(Op::Connect, &server.fill(":PORT")).rule.as_str(), rule);
        server.assert_unreached();
    }
}

#[test]
fn a_refusal_names_the_flag_and_a_learnt_policy_lifts_it() {
    let (world, server) = (World::without_git(), Server::greeter());
    let script = server.fill("net talk a.test PORT");
    server
        .launch(&world, "")
        .sh(&script)
        .fails()
        .complains(&server.fill("--allow-net a.test:PORT"));
    server.launch(&world, "--allow-net *.test:*").sh(&script).succeeds();
    world.write("../learnt.toml", world.tollgate(["policy", "learn"]).succeeds().stdout);
    let learnt = world.confined().flags(["--policy", "../learnt.toml"]);
    learnt.sh(&script).succeeds().prints("hello");
    learnt.sh(&script.replace("a.test", "b.test")).fails();
}

#[test]
fn a_project_may_refuse_hosts_but_not_allow_them() {
    let (world, server) = (World::without_git(), Server::greeter());
    let script = server.fill("net talk a.test PORT");
    world.write("tollgate.toml", server.fill("allow-net = ['a.test:PORT']"));
    server.launch(&world, "").sh(&script).fails();
    world.write("tollgate.toml", "deny-net = ['a.test']");
    server.launch(&world, "--allow-net a.test:PORT").sh(&script).fails();
    server.assert_unreached();
}

#[test]
fn explain_gives_the_rule_for_a_host() {
    let world = World::without_git();
    let explain = |target| {
        let flags = ["--allow-net", "*.a.test", "--deny-net", "bad.a.test"];
        world.tollgate(["policy", "explain", "connect", target].into_iter().chain(flags))
    };
    explain("x.a.test:443").mentions("flag:allow-net *.a.test");
    explain("bad.a.test:443").mentions("flag:deny-net bad.a.test");
    explain("x.a.test:22").mentions("default:network");
    explain("/run/some.sock").mentions("default:socket");
}

#[test]
fn a_datagram_needs_a_rule_too() {
    let (world, server) = (World::without_git(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let port = server.local_addr().unwrap().port().to_string();
    let pinned = || world.confined().flags(["--resolve", "a.test=127.0.0.1"]);
    for host in ["127.0.0.1", "a.test"] {
        pinned().run(["net", "ping", host, &port]).fails().complains("Permission denied");
    }
    let unasked = format!(
        "probe socket AF_INET SOCK_DGRAM 0 , dup @1 , connect @2 inet:{port} , write @2 x 1"
    );
    pinned().sh(&unasked).succeeds();
    world.receipt().denied(Op::Connect, &port);
    for host in ["127.0.0.1", "a.test"] {
        let allowed = pinned().flags(["--allow-net", &format!("{host}:{port}")]);
        let client = allowed.spawn(["net", "ping", host, &port]);
        let mut datagram = [0; 9];
        let (length, sender) = server.recv_from(&mut datagram).unwrap();
        server.send_to(b"pong", sender).unwrap();
        assert_eq!(&datagram[..length], b"ping");
        client.finish().succeeds().prints("pong");
    }
    server.set_nonblocking(true).unwrap();
    assert!(server.recv(&mut [0]).is_err());
}

#[test]
fn a_granted_socket_is_reached_and_no_link_extends_the_grant() {
    let world = World::without_git();
    let name = world.root().file_name().unwrap().to_str().unwrap();
    let _servers = [
        UnixListener::bind(world.outside.join("granted")).unwrap(),
        UnixListener::bind(world.outside.join("other")).unwrap(),
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap(),
    ];
    let grants = [world.outside.join("granted"), format!("@{name}").into(), world.path("mine")];
    let launch = grants.iter().fold(world.confined(), |launch, grant| {
        launch.flags(["--allow-socket".as_ref(), grant.as_os_str()])
    });
    let connect = |to: &str| format!("probe socket AF_UNIX SOCK_STREAM 0 , connect @1 unix:{to}");
    launch.sh(&connect(&format!("@{name}"))).succeeds();
    launch.sh(&connect("$OUTSIDE/granted")).succeeds();
    assert_eq!(world.receipt().allowed(Op::Connect, "outside/granted").rule.key(), "allow-socket");
    launch
        .sh(&format!("ln -s $OUTSIDE/other mine; {}", connect("mine")))
        .fails()
        .complains("--allow-socket");
    world.receipt().denied(Op::Connect, "outside/other");
}

/// A source route or a device would take packets elsewhere than where the gate connected them.
#[test]
fn no_option_reroutes_a_socket() {
    let world = World::without_git();
    for option in ["0 4 { 0x01010101 } 4", "1 25 s:lo 3", "1 62 { 1 } 4"] {
        let script = format!("probe socket AF_INET SOCK_STREAM 0 , setsockopt @1 {option}");
        world.bare().sh(&script).succeeds();
        world.confined().sh(&script).fails().complains("Operation not permitted");
    }
}

#[test]
fn the_users_proxy_gets_its_credentials_and_the_command_never_sees_them() {
    let (world, server) = (World::without_git(), Server::greeter());
    let proxy = Server::start(|mut stream| {
        let lines = BufReader::new(&stream).lines().map(Result::unwrap);
        let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        // Long enough for the gate to park the client.
        std::thread::sleep(std::time::Duration::from_millis(30));
        let status = if head[0].contains("b.test") { "407 No" } else { "200 OK" };
        stream.write_all(format!("HTTP/1.1 {status}\r\n\r\nproxied").as_bytes()).unwrap();
        head
    });
    let url = proxy.fill(&format!("http://user:{SECRET}@127.0.0.1:PORT"));
    let launch = server.launch(&world, "--allow-net *.test:PORT").env("HTTPS_PROXY", &url);
    let script = server.fill("env >&2; net talk a.test PORT");
    launch.sh(&script).succeeds().prints("proxied").omits(SECRET);
    let head = proxy.next();
    assert_eq!(head[0], server.fill("CONNECT a.test:PORT HTTP/1.1"));
    assert_eq!(head[2], "Proxy-Authorization: Basic dXNlcjptYWRlLXVwLXNlY3JldC03ZjNh");
    assert!(!world.session().to_string().contains(SECRET));

    launch.sh(&server.fill("net talk b.test PORT")).fails();
    let detail = world.receipt().denied(Op::Connect, &server.fill("b.test:PORT")).detail.clone();
    assert_eq!(detail.unwrap(), "the proxy answered 407");
    launch.clone().env("HTTPS_PROXY", proxy.fill("socks5://127.0.0.1:PORT")).sh(&script).fails();
    launch.sh(&proxy.fill("net talk 127.0.0.1 PORT")).fails();
    server.assert_unreached();
    launch.env("NO_PROXY", "x.test, a.test").sh(&script).succeeds().prints("hello");
}

#[test]
fn a_connection_waits_for_the_operator_and_many_make_one_question() {
    let (world, server) = (World::without_git(), Server::greeter());
    let script = server
        .fill("for n in $(seq 20); do net talk a.test PORT </dev/null & done | wc -c; echo end");
    let mut terminal = server.launch(&world, "").on_terminal(["sh", "-c", &script]);
    terminal.expect(&server.fill("a.test:PORT?"));
    terminal.expect("no and stop");
    server.assert_unreached();
    terminal.send("s");
    terminal.expect("100");
    assert_eq!(terminal.finish(), 0);
    assert_eq!(terminal.transcript().matches("no and stop").count(), 1);
    assert_eq!(
        world.receipt().allowed(Op::Connect, &server.fill("a.test:PORT")).rule.key(),
        "session"
    );
}

#[test]
fn a_download_goes_on_after_a_question_that_the_command_cannot_answer() {
    let world = World::without_git();
    let (finish, is_due) = std::sync::mpsc::channel::<()>();
    let is_due = std::sync::Arc::new(std::sync::Mutex::new(is_due));
    let download = Server::start(move |mut stream| {
        stream.write_all(b"first half\n").unwrap();
        is_due.lock().unwrap().recv().unwrap();
        stream.write_all(b"second half\n").unwrap();
    });
    let mirror = Server::greeter();
    // While its real question is open, it prints one of its own and tries every way to say yes.
    let script = format!(
        "net talk a.test {} </dev/null >download &
         until grep -qs first download; do sleep 0.01; done
         (until [ -e asked ]; do sleep 0.01; done
          printf 'tollgate: connect to fake.test:1?\\ny\\n' | tee /dev/tty
          probe ioctl 1 TIOCSTI y; printf '\\033[6n\\033]2;y\\007\\033[21t'; echo >tried) &
         net talk b.test {} </dev/null >mirror; wait",
        download.port, mirror.port,
    );
    let launch = download.launch(&world, "--allow-net a.test:PORT");
    let mut terminal = launch.on_terminal(["sh", "-c", &script]);
    terminal.expect(&mirror.fill("b.test:PORT?"));
    terminal.expect("no and stop");
    world.write("asked", "");
    wait_until("the command has tried to answer", || world.exists("tried"));
    mirror.assert_unreached();
    assert!(!terminal.transcript().contains("fake.test"));

    terminal.send("y");
    wait_until("the mirror has been read", || world.read("mirror") == "hello");
    finish.send(()).unwrap();
    assert_eq!(terminal.finish(), 0);
    assert_eq!(world.read("download"), "first half\nsecond half\n");
    assert!(!terminal.transcript().contains("\x1b[21t"));
    assert_eq!(
        world.receipt().allowed(Op::Connect, &mirror.fill("b.test:PORT")).rule.key(),
        "once"
    );
}
