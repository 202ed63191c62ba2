//! Credentials that stay outside.

use std::net::TcpStream;

use crate::common::server::{Received, Server, request, response};
use crate::common::{Effects, Launch, Op, Process, SECRET, World};

/// A world with the credential `api`, for `/v1/pkg/**` at `upstream`.
fn world_with(upstream: &Server, settings: &str) -> World {
    let world = World::new();
    world.configure(&format!(
        "[credentials.api]\nupstream = '{}/v1'\npaths = ['/pkg/**']\n{settings}\n\
         env = {{ URL = '{{url}}', ADDRESS = '{{address}}', KEY = '{{placeholder}}' }}",
        upstream.url()
    ));
    world
}

fn granted(world: &World) -> Launch<'_> {
    world.confined().env("TOKEN", SECRET).flags(["--credential", "api"])
}

/// A confined command that lends the test its variables, so that requests can be spelt freely.
struct Borrowed {
    command: Process,
    address: String,
    placeholder: String,
}

impl Borrowed {
    fn new(world: &World) -> Self {
        let mut command = granted(world).spawn(["sh", "-c", "echo $ADDRESS; echo $KEY; cat"]);
        Self { address: command.line(), placeholder: command.line(), command }
    }

    fn send(&self, line: &str, headers: &[&str]) -> String {
        let key = format!("x-api-key: {}", self.placeholder);
        request(&self.address, line, &[headers, &[&key]].concat())
    }
}

fn status(response: &str) -> &str {
    &response[9..12]
}

fn ok(_: &Received) -> Vec<u8> {
    response(200, &[], "ok")
}

#[test]
fn git_uses_a_password_that_it_never_sees() {
    let refs = format!("{}\trefs/heads/main\n", "1".repeat(40));
    let upstream = Server::new(move |it| match it.target.contains("/info/refs") {
        true => response(200, &[], &refs),
        false => response(404, &[], ""),
    });
    let world = world_with(&upstream, "secret-env = 'TOKEN'\nuser = 'u'");
    let script = "git ls-remote http://x:$KEY@$ADDRESS/v1/pkg/a && env";
    for launch in [granted(&world), granted(&world).in_container()] {
        launch.sh(script).succeeds().mentions("refs/heads/main").omits(SECRET).keeps_quiet();
        let used = world.receipt().allowed(Op::Credential, "/v1/pkg/a/info/refs").clone();
        assert_eq!(used.rule.as_str(), "flag:credential api");
    }
    let expected = "Basic dTptYWRlLXVwLXNlY3JldC03ZjNh";
    assert!(upstream.received().iter().all(|it| it.header("authorization") == Some(expected)));
    granted(&world).sh(&format!("git ls-remote {}/v1/pkg/a", upstream.url())).fails();
}

#[test]
fn only_the_named_methods_and_paths_get_the_secret() {
    let upstream = Server::new(ok);
    let world = world_with(&upstream, "secret-env = 'TOKEN'\nheader = 'X-Token: {secret}'");
    let proxy = Borrowed::new(&world);
    #[rustfmt::skip]
    let refused = [
        "PUT /v1/pkg/a", "TRACE /v1/pkg/a", "GET /v1/admin", "GET /pkg/a", "GET /v1/pkg/../admin",
        "GET /v1/pkg/%2e%2e/admin", "GET /v1/pkg/..%2fadmin", "GET /v1//pkg/a", "GET /v1/pkg//a",
        "GET /v1/pkg/%252e%252e/admin", "GET /v1/pkg/a?_method=DELETE", "CONNECT other.test:443",
    ];
    for line in refused {
        assert_eq!(status(&proxy.send(line, &[])), "403", "{line}");
    }
    assert!(upstream.received().is_empty());

    let tricks = ["x-http-method-override: PUT", "x_original_url: /admin", "range: bytes=0-3"];
    for line in ["GET /v1/pkg/a%2fb?c=%2f", "GET http://other.test/v1/pkg/a%2fb?c=%2f"] {
        assert!(proxy.send(line, &[&tricks[..], &["x-token: mine"]].concat()).contains("\nok"));
        let sent = upstream.received().pop().unwrap();
        assert_eq!(sent.target, "/v1/pkg/a%2fb?c=%2f");
        assert_eq!(sent.header("host"), Some(&*upstream.address.to_string()));
        let added = sent.headers.iter().filter(|it| it.starts_with(['x', 'r']));
        assert_eq!(added.collect::<Vec<_>>(), [&format!("x-token: {SECRET}")]);
    }
    proxy.command.finish().succeeds().complains("PUT http");
    world.receipt().denied(Op::Credential, "/v1/pkg/../admin");
}

#[test]
fn the_proxy_serves_only_who_has_the_placeholder_and_only_while_the_command_runs() {
    let upstream = Server::new(ok);
    let world = world_with(&upstream, "secret-env = 'TOKEN'");
    let Borrowed { command, address, placeholder } = Borrowed::new(&world);
    for headers in [&[][..], &["authorization: Bearer tollgate-0"]] {
        assert_eq!(status(&request(&address, "GET /v1/pkg/a", headers)), "401");
    }
    assert_eq!(status(&request(&address, &format!("GET /{placeholder}/v1/pkg/a"), &[])), "200");
    let targets: Vec<String> = upstream.received().into_iter().map(|it| it.target).collect();
    assert_eq!(targets, ["/v1/pkg/a"]);
    command.finish().succeeds();
    assert!(TcpStream::connect(&address).is_err());
}

#[test]
fn the_secret_is_never_reflected() {
    let zipped = World::without_git();
    zipped.prepare(&format!("echo zipped {SECRET} | gzip > body"));
    let zipped = std::fs::read(zipped.path("body")).unwrap();
    let upstream = Server::new(move |it| {
        let echo = it.header("authorization").unwrap();
        match &*it.target {
            "/v1/pkg/echo" => {
                response(200, &[&format!("x-echo: {echo}"), "set-cookie: id=1"], echo)
            }
            "/v1/pkg/gzip" => response(200, &["content-encoding: gzip"], &zipped),
            _ => response(200, &["content-encoding: br"], echo),
        }
    });
    let world = world_with(&upstream, "secret-env = 'TOKEN'");
    let proxy = Borrowed::new(&world);
    let masked = "*".repeat(SECRET.len());
    let echo = proxy.send("GET /v1/pkg/echo", &[]);
    assert!(echo.matches(&masked).count() == 2 && !echo.contains("cookie"), "{echo}");
    assert!(proxy.send("GET /v1/pkg/gzip", &[]).contains(&format!("zipped {masked}")));
    assert_eq!(status(&proxy.send("GET /v1/pkg/br", &["accept-encoding: br"])), "502");
    proxy.command.finish().succeeds();
    world.bare().run(["grep", "-rq", SECRET, world.state().to_str().unwrap()]).exits(1);
}

#[test]
fn a_redirect_goes_back_to_the_command_without_the_secret() {
    let elsewhere = Server::new(ok);
    let away = format!("location: {}/blob", elsewhere.url());
    let sent = away.clone();
    let upstream = Server::new(move |it| match &*it.target {
        "/v1/pkg/away" => response(302, &[&sent], ""),
        _ => response(302, &[&format!("location: http://{}/v1/b", it.header("host").unwrap())], ""),
    });
    let world = world_with(&upstream, "secret-env = 'TOKEN'");
    let proxy = Borrowed::new(&world);
    assert!(proxy.send("GET /v1/pkg/away", &[]).contains(&away));
    let local = format!("location: http://{}/v1/b\r", proxy.address);
    assert!(proxy.send("GET /v1/pkg/near", &[]).contains(&local));
    assert_eq!([upstream.received().len(), elsewhere.received().len()], [2, 0]);
}

#[test]
fn no_grant_opens_the_file_that_holds_a_secret() {
    let upstream = Server::new(ok);
    let world = world_with(&upstream, "secret-file = '~/tokens/api'");
    world.write("../tokens/api", format!("{SECRET}\n"));
    world.write("../tokens/other", "plain\n");
    let launch = world.confined().flags(["--write", "~/tokens", "--read", "~/tokens/api"]);
    let script = "cd ~/tokens; cat other; ln api link; mv api moved; cat api link moved";
    launch.sh(script).fails().prints("plain\n");
    assert_eq!(status(&Borrowed::new(&world).send("GET /v1/pkg/a", &[])), "200");
    assert_eq!(upstream.received()[0].header("authorization"), Some(&*format!("Bearer {SECRET}")));
}

#[test]
fn a_credential_that_cannot_work_stops_the_run_before_it_starts() {
    let world = world_with(&Server::new(ok), "secret-env = 'TOKEN'");
    let unset = world.confined().flags(["--credential", "api"]);
    unset.sh("touch ran").exits(125).complains("credential api: TOKEN is not set");
    let passed = granted(&world).flags(["--env", "TOKEN"]);
    passed.sh("touch ran").exits(125).complains("would get the secret itself");
    assert!(!world.exists("ran"));
    world.confined().env("TOKEN", SECRET).sh("echo $URL$KEY").succeeds().prints("\n");
}
