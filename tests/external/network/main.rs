//! Real clients and servers on either side of the gate, with a resolver that notes what it is asked.

#![allow(clippy::unwrap_used, reason = "a fixture that can't be made fails its test")]

#[path = "../../common/mod.rs"]
mod common;
mod site;

use std::net::{TcpStream, UdpSocket};

use common::{Effects, Launch, Op};
use site::{LINK_LOCAL, PRIVATE, PUBLIC, SILENT, Site};

/// Makes each of these functions a test that runs in a [`Site`] of its own.
macro_rules! tests {
    ($($name:ident)*) => {
        mod on_site {
            $(#[test] fn $name() { super::site::run(concat!("on_site::", stringify!($name)), super::$name) })*
        }
    };
}

tests! {
    curl python node_fetch c_ares go java static_musl git_over_https git_over_ssh postgres
    a_refused_name_sends_no_packet an_allowed_name_leads_to_no_private_address
    a_server_name_must_be_allowed_too ipv6_is_dialled a_slow_dial_holds_up_nothing
    own_servers_are_out_of_the_networks_reach runtimes_see_their_interfaces_and_own_servers
}

fn allowing<'s>(site: &'s Site, rule: &str) -> Launch<'s> {
    site.world.confined().flags(["--allow-net", rule])
}

/// `script` prints `hello` under `rule` and draws no denial, and is refused `target` without it.
#[track_caller]
fn is_gated(site: &Site, rule: &str, target: &str, script: &str) {
    let (allowed, refused) = (allowing(site, rule), site.world.confined());
    for launch in [allowed.clone(), allowed.in_container()] {
        launch.sh(script).succeeds().mentions("hello").omits("tollgate:");
        site.world.receipt().allowed(Op::Connect, target);
    }
    site.asked();
    for launch in [refused.clone(), refused.in_container()] {
        launch.sh(script).fails().complains(&format!("connect {target} (default:network)"));
    }
    assert_eq!((site.asked(), site.packets_out()), (Vec::new(), 0));
}

fn fetches(site: &Site, script: &str) {
    is_gated(site, "web.test", "web.test:80", script);
}

fn curl(site: &Site) {
    fetches(site, "curl -sS http://web.test/");
    is_gated(site, PUBLIC, &format!("{PUBLIC}:80"), &format!("curl -sS http://{PUBLIC}/"));
    is_gated(site, "listed:80", "listed:80", "curl -sS http://listed/");
    let over_tcp = "RES_OPTIONS=use-vc curl -sS http://web.test/";
    fetches(site, over_tcp);
}

fn python(site: &Site) {
    fetches(
        site,
        "python3 -c 'import urllib.request as r; print(r.urlopen(\"http://web.test\").read())'",
    );
}

fn node_fetch(site: &Site) {
    fetches(site, "node -e 'fetch(\"http://web.test\").then(r => r.text()).then(console.log)'");
}

/// Node's `dns.resolve4` is c-ares, which searches no domain and checks who answers.
fn c_ares(site: &Site) {
    let program = "dns.promises.resolve4('web.test').then(([a]) => fetch('http://' + a)).then(r => r.text()).then(console.log)";
    fetches(site, &format!("node -e \"{program}\""));
}

fn go(site: &Site) {
    let program = r#"package main
        import ("io"; "net"; "net/http"; "os")
        func main() {
            if _, err := net.Listen("tcp", ":0"); err != nil { panic(err) }
            response, err := http.Get("http://web.test")
            if err != nil { panic(err) }
            io.Copy(os.Stdout, response.Body)
        }"#;
    site.world.write("get.go", program);
    site.world.prepare("CGO_ENABLED=0 go build get.go");
    fetches(site, "./get");
}

fn java(site: &Site) {
    let program = r#"import java.net.*; import java.net.http.*;
        class Get { public static void main(String[] none) throws Exception {
            InetAddress.getLocalHost();
            if (NetworkInterface.getByName("out").getInterfaceAddresses().isEmpty()) return;
            var request = HttpRequest.newBuilder(URI.create("http://web.test")).build();
            System.out.print(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
        } }"#;
    site.world.write("Get.java", program);
    site.world.prepare("javac Get.java");
    fetches(site, "java -Xshare:auto Get");
}

fn static_musl(site: &Site) {
    let program = r#"#include <netdb.h>
        #include <unistd.h>
        int main(void) {
            struct addrinfo *at, hints = {.ai_socktype = SOCK_STREAM};
            char reply[999];
            if (getaddrinfo("web.test", "80", &hints, &at)) return 2;
            int own = socket(at->ai_family, SOCK_STREAM, 0);
            if (connect(own, at->ai_addr, at->ai_addrlen)) return 1;
            write(own, "GET / HTTP/1.0\r\n\r\n", 18);
            return write(1, reply, read(own, reply, sizeof reply)) < 0;
        }"#;
    site.world.write("get.c", program);
    site.world.prepare("musl-gcc -static -o get get.c");
    fetches(site, "./get");
}

/// Serves `$OUTSIDE/www`, with a repository in it, under a certificate for two names.
fn https(site: &Site) -> common::Process {
    site.serve(
        443,
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
             -addext subjectAltName=DNS:web.test,DNS:other.test -keyout $OUTSIDE/key -out ca.crt
         git clone -q --bare . $OUTSIDE/www/repo.git
         cp README.md $OUTSIDE/www
         ca=$PWD/ca.crt; cd $OUTSIDE/www
         git -C repo.git update-server-info
         cp repo.git/info/refs 'repo.git/info/refs?service=git-upload-pack'
         exec openssl s_server -quiet -WWW -accept 443 -key ../key -cert $ca",
    )
}

fn git_over_https(site: &Site) {
    let _server = https(site);
    let clone = "GIT_SSL_CAINFO=$PWD/ca.crt git clone -q https://web.test/repo.git $TMPDIR/c && cat $TMPDIR/c/README.md";
    is_gated(site, "web.test", "web.test:443", clone);
}

fn git_over_ssh(site: &Site) {
    let _server = site.serve(
        22,
        "mount -t tmpfs tmpfs /run; mkdir /run/sshd
         for key in $OUTSIDE/host $OUTSIDE/user; do ssh-keygen -q -t ed25519 -N '' -f $key; done
         echo \"web.test $(cat $OUTSIDE/host.pub)\" >known
         base64 $OUTSIDE/user >encoded
         exec /usr/sbin/sshd -De -f /dev/null -h $OUTSIDE/host -o StrictModes=no -o UsePAM=yes \
             -o AuthorizedKeysFile=$OUTSIDE/user.pub",
    );
    let clone = "umask 77; base64 -d encoded >$TMPDIR/key
        export GIT_SSH_COMMAND=\"ssh -F /dev/null -i $TMPDIR/key -o UserKnownHostsFile=$PWD/known -o GlobalKnownHostsFile=/dev/null -o BatchMode=yes\"
        git clone -q ssh://web.test$PWD $TMPDIR/c && cat $TMPDIR/c/README.md";
    is_gated(site, "web.test:22", "web.test:22", clone);
    allowing(site, "web.test")
        .sh("echo SSH-2.0-x | net talk web.test 80")
        .fails()
        .complains("default:protocol");
}

fn postgres(site: &Site) {
    let mut server = site.serve(
        5432,
        "PATH=$(echo /usr/lib/postgresql/*/bin | tr ' ' :):$PATH
         chmod 755 $OUTSIDE/..; install -d -o nobody $OUTSIDE/db; cd $OUTSIDE/db
         as_nobody='setpriv --reuid=nobody --regid=nogroup --clear-groups'
         $as_nobody initdb -N -U test -A trust data >&2
         echo 'host all all all trust' >>data/pg_hba.conf
         exec $as_nobody postgres -D data -h '*' -k $PWD",
    );
    let query =
        |host: &str| format!("psql -XAt -h {host} -U test -d postgres -c \"select 'hello'\"");
    common::wait_until("it is ready", || site.world.bare().sh(&query("localhost")).status == 0);
    is_gated(site, "db:5432", "db:5432", &query("db"));
    allowing(site, "db.ns.svc.test:5432").sh(&query("db")).prints("hello\n");
    is_gated(site, "localhost:5432", "127.0.0.1:5432", &query("localhost"));
    let sockets = site.world.outside.join("db");
    site.world.confined().sh(&query("$OUTSIDE/db")).fails().complains("--allow-socket");
    let granted = site.world.confined().flags(["--allow-socket".as_ref(), sockets.as_os_str()]);
    granted.sh(&query("$OUTSIDE/db")).prints("hello\n");
    server.signal(rustix::process::Signal::INT);
    common::wait_until("it has stopped", || !server.is_running());
}

fn a_refused_name_sends_no_packet(site: &Site) {
    let script = format!(
        "getent hosts secret.web.test; curl -m 9 secret.web.test; curl -m 9 {SILENT}
         net ping secret.web.test 443; net ping {SILENT} 443
         node -e \"const r = new dns.Resolver(); r.setServers(['{SILENT}']); r.resolveTxt('secret.web.test', () => 0)\""
    );
    allowing(site, "web.test").sh(&script).succeeds();
    assert_eq!((site.asked(), site.packets_out()), (Vec::new(), 0));
    site.world.bare().sh(&format!("getent hosts secret.web.test; curl -m 0.1 {SILENT}")).fails();
    assert!(site.asked().contains(&"secret.web.test".to_owned()) && site.packets_out() > 0);
}

fn an_allowed_name_leads_to_no_private_address(site: &Site) {
    let get = |rule, host: &str| allowing(site, rule).run(["curl", "-sS", host]);
    for rule in ["inside.test", "*.test:80", "public"] {
        get(rule, "inside.test").fails().complains("default:private-address");
    }
    get("inside.test:80", "inside.test").prints("hello");
    get("public", "web.test").prints("hello");
    get("near.test:80", "near.test").fails().complains("default:link-local");
    get("0.0.0.0/0", LINK_LOCAL).fails().complains("default:link-local");
    get(LINK_LOCAL, LINK_LOCAL).prints("hello");
    get("missing.test", "missing.test").fails();
}

fn a_server_name_must_be_allowed_too(site: &Site) {
    let _server = https(site);
    let fronted = "curl -sS --cacert ca.crt --connect-to other.test:443:web.test:443 https://other.test/README.md";
    allowing(site, "web.test").sh(fronted).fails();
    site.world.receipt().denied(Op::Connect, "other.test:443");
    allowing(site, "web.test").flags(["--allow-net", "other.test"]).sh(fronted).prints("hello\n");
}

fn ipv6_is_dialled(site: &Site) {
    is_gated(site, "six.test", "six.test:80", "curl -sS six.test");
    is_gated(site, "2600::/16", "[2600::1]:80", "curl -sS 'http://[2600::1]'");
    allowing(site, "both.test").sh("curl -sS both.test").prints("hello");
}

fn a_slow_dial_holds_up_nothing(site: &Site) {
    let program = "net.connect(80, 'silent.test').on('connect', () => process.exit(1))
        setTimeout(() => fetch('http://web.test').then(r => r.text()).then(t => { console.log(t); process.exit() }), 200)";
    allowing(site, "*.test").run(["node", "-e", program]).succeeds().prints("hello\n");
    let interrupted = "import signal, socket
signal.signal(signal.SIGALRM, lambda *_: print('heard'))
signal.setitimer(0, 0.1)
signal.signal(signal.SIGUSR1, lambda *_: exit(7))
import os, threading
threading.Timer(2, os.kill, [os.getpid(), signal.SIGUSR1]).start()
socket.create_connection(('silent.test', 80))";
    allowing(site, "*.test").run(["python3", "-c", interrupted]).exits(7).prints("heard\n");
    assert!(site.packets_out() > 0);
}

fn own_servers_are_out_of_the_networks_reach(site: &Site) {
    site.world.prepare(
        "PATH=$PATH:/usr/sbin; mount -t tmpfs tmpfs /run; ip netns add far
         ip link add near type veth peer name eth netns far
         ip address add 10.2.0.1/24 dev near; ip link set near up
         ip -n far address add 10.2.0.2/24 dev eth; ip -n far link set eth up",
    );
    for (launch, seconds, expected) in
        [(site.world.bare(), 60, "hello"), (site.world.confined(), 1, "")]
    {
        let from_afar = |client: &str| {
            site.world.bare().sh(&format!("/usr/sbin/ip netns exec far timeout {seconds} {client}"))
        };
        for address in ["0.0.0.0", "::", "10.2.0.1"] {
            let mut tcp = launch.spawn(["net", "serve", address, "tcp"]);
            let port = tcp.line();
            from_afar(&format!("net talk 10.2.0.1 {port}")).prints(expected);
            assert!(
                address == "10.2.0.1" || TcpStream::connect(format!("127.0.0.1:{port}")).is_ok()
            );
        }
        let mut udp = launch.spawn(["net", "serve", "::", "udp"]);
        let port = udp.line();
        from_afar(&format!("net ping 10.2.0.1 {port}")).prints(expected);
        let near = UdpSocket::bind("[::1]:0").unwrap();
        near.send_to(b"", format!("[::1]:{port}")).unwrap();
        assert_eq!(near.recv(&mut [0; 9]).unwrap(), 5);
    }
    // With `IP_FREEBIND`, to the address 12.0.0.1.
    let forged = "probe socket AF_INET SOCK_STREAM 0 , setsockopt @1 0 15 { 1 } 4 , bind @1 { 0x0100000c00000002 0 } 16";
    site.world.bare().sh(forged).succeeds();
    site.world.confined().sh(forged).fails();
}

fn runtimes_see_their_interfaces_and_own_servers(site: &Site) {
    let program = format!(
        "console.log(os.networkInterfaces().out[0].address, child_process.execSync('echo child').toString().trim())
        for (const [bound, to] of [['::', 'localhost'], ['::1', '[::1]'], ['0.0.0.0', '10.1.0.2'], ['{PRIVATE}', '{PRIVATE}']]) {{
            const server = http.createServer((_, r) => r.end('hello')).listen(0, bound)
            await events.once(server, 'listening')
            console.log(await (await fetch(`http://${{to}}:${{server.address().port}}`)).text())
        }}
        process.exit()"
    );
    let output = site.world.confined().in_container().run([
        "node",
        "-e",
        &format!("(async () => {{ {program} }})()"),
    ]);
    output.succeeds().prints(&format!("10.1.0.2 child\n{}", "hello\n".repeat(4))).keeps_quiet();
}
