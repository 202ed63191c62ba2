//! A small network in a namespace of its own, in which no address is anyone else's.

use std::io::{BufRead, BufReader, Write};
use std::net::{IpAddr, TcpListener, TcpStream, UdpSocket};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;

use crate::common::{World, wait_until};

/// Public as far as the policy can tell. Here they are addresses of the loopback device.
pub(crate) const PUBLIC: &str = "11.0.0.1";
pub(crate) const PUBLIC_V6: &str = "2600::1";
pub(crate) const PRIVATE: &str = "10.0.0.1";
pub(crate) const LINK_LOCAL: &str = "169.254.0.1";
const RESOLVER: &str = "10.0.0.53";
/// Beyond the one interface that leads out, where nothing answers.
pub(crate) const SILENT: &str = "12.0.0.1";

const RECORDS: [(&str, &str); 9] = [
    ("web.test", PUBLIC),
    ("other.test", PUBLIC),
    ("six.test", PUBLIC_V6),
    ("both.test", PUBLIC),
    ("both.test", "2600:1::1"),
    ("inside.test", PRIVATE),
    ("db.ns.svc.test", PRIVATE),
    ("near.test", LINK_LOCAL),
    ("silent.test", SILENT),
];

pub(crate) struct Site {
    pub(crate) world: World,
    asked: Arc<Mutex<Vec<String>>>,
}

/// Runs `test` in new network and mount namespaces, by starting the test `name` again there.
pub(crate) fn run(name: &str, test: impl FnOnce(&Site)) {
    if std::env::var_os("IN_NAMESPACE").is_some() {
        return test(&Site::new());
    }
    let mut unshare = Command::new("unshare");
    unshare.args(["--net", "--mount"]).arg(std::env::current_exe().unwrap());
    let output = unshare.args(["--exact", name]).env("IN_NAMESPACE", "1").output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(stdout.contains("ok. 1 passed"), "in namespaces, which need root:\n{stdout}{stderr}");
}

impl Site {
    fn new() -> Self {
        let world = World::new();
        let resolv_conf =
            format!("nameserver {RESOLVER}\nsearch ns.svc.test svc.test\noptions ndots:5\n");
        world.write(world.outside.join("resolv.conf"), resolv_conf);
        world
            .write(world.outside.join("hosts"), format!("127.0.0.1 localhost\n{PRIVATE} listed\n"));
        world.prepare(&format!(
            "PATH=$PATH:/usr/sbin
             test \"$(ip -o link show up)\" = ''
             ip link set lo up
             for a in {PUBLIC} {PUBLIC_V6} {PRIVATE} {LINK_LOCAL} {RESOLVER}; do ip address add $a dev lo; done
             ip link add out type veth peer name void
             for d in out void; do ip link set $d addrgenmode none; ip link set $d arp off multicast off up; done
             ip address add 10.1.0.2/24 dev out
             ip route add default dev out
             ip -6 route add default dev out
             for f in resolv.conf hosts; do mount --bind $OUTSIDE/$f /etc/$f; done"
        ));
        let site = Self { world, asked: Arc::default() };
        let (socket, asked) = (UdpSocket::bind((RESOLVER, 53)).unwrap(), Arc::clone(&site.asked));
        thread::spawn(move || resolve(&socket, &asked));
        let listener = TcpListener::bind("[::]:80").unwrap();
        thread::spawn(move || listener.incoming().flatten().for_each(greet));
        site
    }

    /// The names that the real resolver was asked for since the last call.
    pub(crate) fn asked(&self) -> Vec<String> {
        std::mem::take(&mut self.asked.lock().unwrap())
    }

    /// How many packets have left by the interface that leads out.
    pub(crate) fn packets_out(&self) -> u64 {
        let devices = std::fs::read_to_string("/proc/net/dev").unwrap();
        let row = devices.lines().find_map(|line| line.trim().strip_prefix("out:")).unwrap();
        row.split_whitespace().nth(9).unwrap().parse().unwrap()
    }

    /// Starts an unconfined server, which lives as long as what is returned.
    pub(crate) fn serve(&self, port: u16, script: &str) -> crate::common::Process {
        let mut server = self.world.bare().spawn(["sh", "-ec", script]);
        wait_until("the server listens", || {
            !server.is_running() || TcpStream::connect((PRIVATE, port)).is_ok()
        });
        assert!(server.is_running(), "{}", server.finish());
        server
    }
}

fn resolve(socket: &UdpSocket, asked: &Mutex<Vec<String>>) {
    let mut query = [0; 512];
    while let Ok((_, client)) = socket.recv_from(&mut query) {
        let (mut labels, mut end) = (Vec::new(), 12);
        while let length @ 1.. = usize::from(query[end]) {
            labels.push(String::from_utf8_lossy(&query[end + 1..][..length]));
            end += length + 1;
        }
        let (name, kind) = (labels.join("."), query[end + 2]);
        let known: Vec<_> = RECORDS.iter().filter(|(known, _)| *known == name).collect();
        let data = known.iter().find_map(|(_, address)| match (address.parse().unwrap(), kind) {
            (IpAddr::V4(address), 1) => Some(address.octets().to_vec()),
            (IpAddr::V6(address), 28) => Some(address.octets().to_vec()),
            _ => None,
        });
        let flags = [0x85, if known.is_empty() { 0x83 } else { 0x80 }];
        let counts = [0, 1, 0, u8::from(data.is_some()), 0, 0, 0, 0];
        let mut response = [&query[..2], &flags, &counts, &query[12..end + 5]].concat();
        if let Some(data) = data {
            response.extend([0xc0, 12, 0, kind, 0, 1, 0, 0, 0, 0, 0, data.len() as u8]);
            response.extend(data);
        }
        asked.lock().unwrap().push(name);
        socket.send_to(&response, client).unwrap();
    }
}

fn greet(mut stream: TcpStream) {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    lines.take_while(|line| !line.is_empty()).for_each(drop);
    let _ =
        stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\nConnection: close\r\n\r\nhello");
}
