//! What passes between a command and a host that it reaches by name.

use std::io::{self, Read, Write};
use std::time::Duration;

use rustix::net::sockopt;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::Server;
use crate::common::{Effects, Op, World, wait_until};

const ALLOW: &str = "--allow-net a.test:PORT";

#[test]
fn every_byte_arrives_and_is_counted() {
    let world = World::without_git();
    let data: Vec<u8> =
        (0..9_000_001u32).map(|n| (n.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
    world.write("data", &data);
    let server = Server::start(|mut stream| {
        let mut heard = Vec::new();
        stream.write_all(b"first").and_then(|()| stream.read_to_end(&mut heard)).unwrap();
        stream.write_all(&heard).unwrap();
    });
    server.launch(&world, ALLOW).sh(&server.fill("net talk a.test PORT <data >back")).succeeds();
    assert!(std::fs::read(world.path("back")).unwrap() == [b"first", &data[..]].concat());
    let receipt = world.receipt();
    let traffic =
        receipt.allowed(Op::Connect, &server.fill("a.test:PORT")).traffic.clone().unwrap();
    assert_eq!(traffic.address, server.fill("127.0.0.1:PORT"));
    assert_eq!((traffic.sent, traffic.received), (Some(9_000_001), Some(9_000_006)));
}

#[test]
fn what_a_command_sent_just_before_it_ended_is_delivered() {
    let world = World::without_git();
    let server = Server::start(|mut stream| {
        std::thread::sleep(Duration::from_millis(200));
        io::copy(&mut stream, &mut io::sink()).unwrap()
    });
    let script = server.fill("head -c 6000000 /dev/zero | net send a.test PORT");
    server.launch(&world, ALLOW).sh(&script).succeeds();
    assert_eq!(server.next(), 6_000_000);
}

#[test]
fn a_cut_connection_is_not_passed_off_as_a_finished_one() {
    let world = World::without_git();
    let server = Server::start(|mut stream| {
        stream.read_to_end(&mut Vec::new()).and_then(|_| stream.write_all(b"half")).unwrap();
        sockopt::set_socket_linger(&stream, Some(Duration::ZERO)).unwrap();
    });
    let output = server.launch(&world, ALLOW).sh(&server.fill("net talk a.test PORT"));
    output.fails().prints("half").complains("Connection reset");
}

#[test]
fn a_request_for_another_host_never_reaches_the_server() {
    let (world, server) = (World::without_git(), Server::greeter());
    let request = |host: &str| format!("GET / HTTP/1.1\r\nHost: {host}\r\n\r\n");
    world.write("requests", request("a.test") + &request("b.test"));
    let script = server.fill("net talk a.test PORT <requests");
    server.launch(&world, ALLOW).sh(&script).fails();
    assert!(!server.next().contains("b.test"));
    world.receipt().denied(Op::Connect, &server.fill("b.test:PORT"));
    server.launch(&world, "--allow-net *.test:PORT").sh(&script).succeeds();
    assert_eq!(server.next(), world.read("requests"));
}

#[test]
fn a_thousand_connections_hold_and_leave_nothing_behind() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let world = World::without_git();
    let server = Server::start(|stream| io::copy(&mut &stream, &mut &stream).unwrap());
    let script =
        server.fill("net talk a.test PORT </dev/null; echo; read go; net hold a.test PORT 1000");
    let mut command = server.launch(&world, ALLOW).spawn(["sh", "-c", &script]);
    let process = format!("/proc/{}", command.pid().as_raw_pid());
    let resident_kib = || {
        let status = std::fs::read_to_string(format!("{process}/status")).unwrap();
        let line = status.lines().find(|line| line.starts_with("RssAnon")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap()
    };
    command.line();
    let before = resident_kib();
    command.send("\n");
    assert_eq!(command.line(), "open");
    assert!(resident_kib() < before + 2048, "from {before} to {} KiB", resident_kib());
    command.send("\n");
    assert_eq!(command.line(), "closed");
    let open = || std::fs::read_dir(format!("{process}/fd")).map(Iterator::count);
    wait_until("the descriptors are closed", || open().unwrap() < 50);
    command.finish().succeeds();
    assert_eq!((0..1001).map(|_| server.next()).sum::<u64>(), 1000);
}
