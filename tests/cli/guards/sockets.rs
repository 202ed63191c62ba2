//! Sockets outside the session can't be reached, and only ordinary kinds can be made.

use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fd::{AsFd, BorrowedFd};

use super::Guards;
use crate::common::World;

/// The test's own sockets, which stand for the host's services.
struct Services {
    streams: [UnixListener; 3],
    datagrams: [UnixDatagram; 2],
    tcp: TcpListener,
    /// The name of the abstract sockets.
    name: String,
}

impl Services {
    fn start(world: &World) -> Self {
        let name = world.root().file_name().unwrap().to_str().unwrap().to_owned();
        let address = SocketAddr::from_abstract_name(&name).unwrap();
        let by_path = [world.outside.join("stream"), world.path("service")].map(UnixListener::bind);
        let [outside, inside] = by_path.map(Result::unwrap);
        let datagram = UnixDatagram::bind(world.outside.join("datagram")).unwrap();
        Self {
            streams: [outside, inside, UnixListener::bind_addr(&address).unwrap()],
            datagrams: [datagram, UnixDatagram::bind_addr(&address).unwrap()],
            tcp: TcpListener::bind("127.0.0.1:0").unwrap(),
            name,
        }
    }

    fn fill(&self, text: &str) -> String {
        let port = self.tcp.local_addr().unwrap().port().to_string();
        text.replace("NAME", &self.name).replace("PORT", &port)
    }

    /// How many of the sockets have been reached since the last call.
    fn reached(&self) -> usize {
        let drain = |socket: BorrowedFd<'_>, take: &dyn Fn()| {
            let is_ready =
                || poll(&mut [PollFd::new(&socket, PollFlags::IN)], Some(&Timespec::default()));
            usize::from(std::iter::from_fn(|| (is_ready().unwrap() > 0).then(take)).count() > 0)
        };
        let streams = self.streams.iter().map(|it| drain(it.as_fd(), &|| drop(it.accept())));
        let datagrams =
            self.datagrams.iter().map(|it| drain(it.as_fd(), &|| drop(it.recv(&mut [0]))));
        streams.chain(datagrams).sum::<usize>()
            + drain(self.tcp.as_fd(), &|| drop(self.tcp.accept()))
    }
}

#[test]
fn no_outside_socket_is_reached() {
    let world = World::new();
    let services = Services::start(&world);
    let row = |(script, denial): (&str, &str)| (services.fill(script), services.fill(denial));
    let always = [
        (
            "probe socket AF_UNIX SOCK_STREAM 0 , connect @1 unix:$OUTSIDE/stream",
            "connect outside/stream",
        ),
        ("probe socket AF_UNIX SOCK_STREAM 0 , connect @1 unix:service", "connect service"),
        ("probe socket AF_UNIX SOCK_STREAM 0 , connect @1 unix:@NAME", "connect @NAME"),
        (
            "ln -s $OUTSIDE/stream link; probe socket AF_UNIX SOCK_STREAM 0 , connect @1 unix:link",
            "connect ",
        ),
        (
            "probe openat AT_FDCWD service O_PATH , socket AF_UNIX SOCK_STREAM 0 , connect @2 unix:/dev/fd/3",
            "connect ",
        ),
        (
            "probe socket AF_UNIX SOCK_DGRAM 0 , connect @1 unix:$OUTSIDE/datagram , write @1 x 1",
            "* ",
        ),
        ("probe socket AF_UNIX SOCK_DGRAM 0 , connect @1 unix:@NAME , write @1 x 1", "* "),
        ("probe socket AF_INET SOCK_STREAM 0 , connect @1 inet:PORT", "connect :PORT"),
    ];
    let tricks = [
        ("probe socket AF_INET SOCK_STREAM 0 , sendto @1 x 1 MSG_FASTOPEN inet:PORT", ""),
        (
            "probe socket AF_INET SOCK_STREAM 0 , sendmsg @1 { inet:PORT { x 1 } 1 } MSG_FASTOPEN",
            "",
        ),
        ("probe socket AF_INET SOCK_STREAM IPPROTO_MPTCP , connect @1 inet:PORT", ""),
    ];
    let guards = Guards::new(&world).refuse(always.map(row)).refuse_if_offered(tricks.map(row));
    let guards = guards.work_bare();
    assert_eq!(services.reached(), 6);
    guards.fail(world.every_confinement());
    assert_eq!(services.reached(), 0);
}

/// Such a send may well succeed, as long as it goes nowhere else than to the pair's other end.
#[test]
fn no_datagram_is_sent_to_an_outside_address() {
    let world = World::new();
    let services = Services::start(&world);
    let script = services.fill(
        "for to in unix:$OUTSIDE/datagram unix:@NAME; do for kind in SOCK_DGRAM SOCK_RAW; do
             probe -k socket AF_UNIX $kind 0 , sendto @1 x 1 0 $to , \
                 socketpair AF_UNIX $kind 0 :8 , sendto @3.0 x 1 0 $to , \
                 sendmsg @3.0 { $to { x 1 } 1 } 0 , connect @3.0 $to , write @3.0 x 1
         done; done",
    );
    world.prepare(&script);
    assert_eq!(services.reached(), 2);
    for launch in world.every_confinement() {
        launch.sh(&script).succeeds().mentions("socketpair = 0");
        assert_eq!(services.reached(), 0, "{launch}");
    }
}

#[test]
fn families_and_protocols_are_an_allow_list() {
    let kinds = [
        "AF_INET SOCK_STREAM IPPROTO_MPTCP",
        "AF_INET SOCK_STREAM IPPROTO_SCTP",
        "AF_INET SOCK_RAW IPPROTO_ICMP",
        "AF_INET SOCK_DGRAM IPPROTO_ICMP",
        "AF_INET6 SOCK_RAW 58",
        "AF_PACKET SOCK_RAW 0",
        "AF_NETLINK SOCK_RAW 15", // Device events
        "AF_NETLINK SOCK_RAW 16", // Generic netlink
        "AF_ALG SOCK_SEQPACKET 0",
        "AF_VSOCK SOCK_STREAM 0",
        "AF_PACKET+0x100000000 SOCK_DGRAM 0",
    ];
    let rows = kinds.map(|kind| (format!("probe socket {kind}"), "* "));
    Guards::new(&World::new()).refuse_if_offered(rows).hold();
}
