//! A command's own servers.

use std::io::Read;
use std::net::{TcpListener, TcpStream, UdpSocket};

use rustix::net::{AddressFamily, SocketType, sockopt};

use crate::common::{Effects, Op, World, wait_until};

#[test]
fn sockets_behave_as_they_do_bare_and_draw_no_denial() {
    let world = World::without_git();
    let script = "rm -rf tour; net tour";
    let bare = world.bare().sh(script).succeeds().stdout;
    for launch in world.every_confinement() {
        launch.sh(script).succeeds().prints(&bare).keeps_quiet();
    }
}

#[test]
fn a_server_is_reached_from_the_host_and_from_no_other_session() {
    let world = World::without_git();
    for address in ["127.0.0.1", "0.0.0.0"] {
        let mut server = world.confined().spawn(["net", "serve", address, "tcp"]);
        let (port, mut greeting) = (server.line(), String::new());
        TcpStream::connect(format!("127.0.0.1:{port}"))
            .unwrap()
            .read_to_string(&mut greeting)
            .unwrap();
        assert_eq!(greeting, "hello");
        assert_eq!(world.receipt().allowed(Op::Listen, &port).target, format!("{address}:{port}"));
        world.confined().run(["net", "talk", "127.0.0.1", &port]).fails();
        server.finish().succeeds().keeps_quiet();

        let mut server = world.confined().spawn(["net", "serve", address, "udp"]);
        let client = UdpSocket::bind("127.0.0.1:0").unwrap();
        client.send_to(b"hi", format!("127.0.0.1:{}", server.line())).unwrap();
        assert_eq!(client.recv(&mut [0; 9]).unwrap(), 5);
        server.finish().succeeds().keeps_quiet();
    }
}

#[test]
fn a_port_that_a_command_has_closed_is_free_and_no_longer_its_own() {
    let world = World::without_git();
    for ending in ["close @1", "listen @1 1 , close @1", "listen @1 1 , shutdown @1 2"] {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let script = format!(
            "probe socket AF_INET SOCK_STREAM 0 , setsockopt @1 1 2 {{ 1 }} 4 , bind @1 inet:{port} , \
             {ending} , write 1 '\n' 1 , read 0 :1 1 , socket AF_INET SOCK_STREAM 0 , \
             connect @{} inet:{port}",
            6 + ending.split(',').count()
        );
        let mut command = world.confined().spawn(["sh", "-c", &script]);
        command.line();
        let service = rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
        sockopt::set_socket_reuseaddr(&service, ending.contains("shutdown")).unwrap();
        let address = std::net::SocketAddr::from(([127, 0, 0, 1], port));
        wait_until("the port is free", || rustix::net::bind(&service, &address).is_ok());
        rustix::net::listen(&service, 1).unwrap();
        command.finish().fails().complains("connect: Permission denied");
    }
}

#[test]
fn a_command_cannot_share_the_port_of_a_host_service() {
    let world = World::without_git();
    for (kind, name, last) in [
        (SocketType::STREAM, "SOCK_STREAM", ", listen @1 1"),
        (SocketType::DGRAM, "SOCK_DGRAM", ""),
    ] {
        let service = rustix::net::socket(AddressFamily::INET, kind, None).unwrap();
        sockopt::set_socket_reuseport(&service, true).unwrap();
        rustix::net::bind(&service, &std::net::SocketAddr::from(([127, 0, 0, 1], 0))).unwrap();
        assert_eq!(rustix::net::listen(&service, 1).is_ok(), kind == SocketType::STREAM);
        let address: std::net::SocketAddr =
            rustix::net::getsockname(&service).unwrap().try_into().unwrap();
        let port = address.port();
        let script = format!(
            "probe socket AF_INET {name} 0 , setsockopt @1 1 15 {{ 1 }} 4 , bind @1 inet:{port} {last}"
        );
        world.bare().sh(&script).succeeds();
        world.confined().sh(&script).fails().complains("Address already in use");
        drop(service);
        wait_until("the port is free", || world.confined().sh(&script).status == 0);
    }
}

#[test]
fn sockets_that_were_closed_unused_do_not_pile_up() {
    let calls = "socket AF_INET SOCK_STREAM 0 , close 3 , ".repeat(500);
    let script = format!("for n in $(seq 10); do probe {calls} getpid || exit; done");
    World::without_git().confined().sh(&script).succeeds();
}
