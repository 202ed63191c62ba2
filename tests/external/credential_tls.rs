//! A credential's upstream over TLS, served by `openssl s_server`.

#![allow(clippy::unwrap_used, reason = "a fixture that can't be made fails its test")]

#[path = "../common/mod.rs"]
mod common;

use common::{SECRET, World};

#[test]
fn the_secret_goes_only_to_a_server_with_a_trusted_certificate_for_its_name() {
    let world = World::new();
    world.prepare(
        "cd $OUTSIDE; echo served > file
         new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
         $new -subj /CN=authority -keyout ca.key -out ca.pem
         $new -subj /CN=api.test -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
             -addext subjectAltName=DNS:api.test -addext basicConstraints=CA:FALSE",
    );
    let serve =
        "openssl s_server -accept 127.0.0.1:0 -WWW -no_dhe -key server.key -cert server.pem";
    let mut server = world.bare().directory(&world.outside).spawn(serve.split(' '));
    let port = server.line().rsplit(':').next().unwrap().to_owned();
    for (name, is_trusted, expected) in [
        ("api.test", true, "served"),
        ("other.test", true, "not valid for name"),
        ("api.test", false, "invalid peer certificate"),
    ] {
        world.configure(&format!(
            "resolve = ['{name}=127.0.0.1']\ncredential = ['api']\n[credentials.api]\n\
             upstream = 'https://{name}:{port}'\nsecret-env = 'TOKEN'\n\
             env = {{ URL = '{{url}}', KEY = '{{placeholder}}' }}"
        ));
        let mut launch = world.confined().env("TOKEN", SECRET);
        if is_trusted {
            launch = launch.env("SSL_CERT_FILE", world.outside.join("ca.pem"));
        }
        launch.sh("curl -s -H \"x-key: $KEY\" $URL/file").mentions(expected);
    }
}
