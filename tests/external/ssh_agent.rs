//! git over ssh, with a real sshd and a real ssh-agent of the test's own.

#![allow(clippy::unwrap_used, reason = "a fixture that can't be made fails its test")]

#[path = "../common/mod.rs"]
mod common;

use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::process::Stdio;
use std::thread;

use common::{Effects, Launch, Op, Process, World, wait_until};

struct Remote {
    world: World,
    port: u16,
    url: String,
    _agent: Process,
}

impl Remote {
    /// The workspace is served over ssh, to a key that only the agent holds.
    fn new() -> Self {
        let world = World::new();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, outside) = (listener.local_addr().unwrap().port(), world.outside.display());
        let config = format!(
            "HostKey {outside}/host\nAuthorizedKeysFile {outside}/user.pub\nStrictModes no\n\
             AuthenticationMethods publickey\nPermitUserRC no\nSetEnv HOME={outside}\n"
        );
        world.write(world.outside.join("sshd_config"), config);
        let socket = world.outside.join("agent");
        let agent = world.bare().spawn(["ssh-agent", "-D", "-a", socket.to_str().unwrap()]);
        wait_until("ssh-agent listens", || socket.exists());
        world.prepare(&format!(
            "cd $OUTSIDE; for key in host user; do ssh-keygen -q -t ed25519 -N '' -f $key; done
             SSH_AUTH_SOCK=$OUTSIDE/agent ssh-add -q user; rm user
             mkdir ~/.ssh; echo \"[127.0.0.1]:{port} $(cat host.pub)\" > ~/.ssh/known_hosts
             git clone -q --bare ~/project remote.git
             [ $(id -u) != 0 ] || mkdir -p /run/sshd"
        ));
        let config = world.outside.join("sshd_config");
        let mut sshd = world.bare().command(["/usr/sbin/sshd", "-ief", config.to_str().unwrap()]);
        thread::spawn(move || {
            for stream in listener.incoming().map_while(Result::ok) {
                let stream = OwnedFd::from(stream);
                sshd.stdin(stream.try_clone().unwrap()).stdout(stream).stderr(Stdio::null());
                let mut child = sshd.spawn().unwrap();
                sshd.stdin(Stdio::null()).stdout(Stdio::null());
                child.wait().unwrap();
            }
        });
        let url = format!("ssh://127.0.0.1:{port}{outside}/remote.git");
        Self { world, port, url, _agent: agent }
    }

    fn launch(&self, flags: &[&str]) -> Launch<'_> {
        // ssh finds its files through the password database, which knows no made-up home.
        let ssh = "GIT_SSH_COMMAND=ssh -F none -o IdentityFile=none -o UpdateHostKeys=no \
                   -o BatchMode=yes -o UserKnownHostsFile=$HOME/.ssh/known_hosts";
        let host = format!("127.0.0.1:{}", self.port);
        let launch = self.world.confined().env("SSH_AUTH_SOCK", self.world.outside.join("agent"));
        launch.flags(["--allow-net", &host, "--env", ssh]).flags(flags)
    }
}

#[test]
fn git_logs_in_only_where_signing_is_allowed() {
    let remote = Remote::new();
    let push = format!("git push -q {} HEAD:refs/heads/new && git ls-remote {0}", remote.url);
    remote.launch(&[]).sh(&push).fails().complains("Host key verification failed");
    remote.launch(&["--ssh", "ask"]).sh(&push).fails().complains("--ssh allow");
    let allowed = remote.launch(&["--ssh", "allow"]);
    for launch in [allowed.clone(), allowed.in_container()] {
        launch.sh(&push).succeeds().mentions("refs/heads/new").keeps_quiet();
    }
    let [host, user] = ["host", "user"].map(|key| {
        remote.world.prepare(&format!("ssh-keygen -lf $OUTSIDE/{key}.pub | cut -d' ' -f2"))
    });
    let receipt = remote.world.receipt();
    let signature = receipt.allowed(Op::Credential, &format!("with key {}", user.trim()));
    assert!(signature.target.contains(&format!("log in to host {}", host.trim())));
}

#[test]
fn each_signature_is_a_question() {
    let remote = Remote::new();
    let script = format!("git ls-remote {} & git ls-remote {0}; wait", remote.url);
    let mut terminal = remote.launch(&["--ssh", "ask"]).on_terminal(["sh", "-c", &script]);
    for key in ["y", "n"] {
        terminal.expect("tollgate: log in to host SHA256:");
        terminal.send(key);
    }
    assert_eq!(terminal.finish(), 0);
    let shown = terminal.transcript();
    for result in ["refs/heads/main", "Permission denied"] {
        assert_eq!(shown.matches(result).count(), 1, "{shown}");
    }
}

#[test]
fn the_relay_lists_keys_and_changes_nothing() {
    let remote = Remote::new();
    let launch = remote.launch(&["--ssh", "allow"]);
    launch.sh("ssh-keygen -q -t ed25519 -N '' -f new && ssh-add new").fails();
    launch.sh("ssh-add -D").fails();
    remote.world.receipt().denied(Op::Credential, "request 19");
    launch.sh("SSH_AUTH_SOCK=$OUTSIDE/agent ssh-add -l").fails();
    launch.sh("echo >> ~/.ssh/known_hosts").fails();
    launch.sh("ssh-add -l | wc -l").succeeds().prints("1\n");
}
