//! Tunnels through the proxy that the user's environment names. Commands never see its variables.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::fd::OwnedFd;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tollgate_policy::Host;
use tollgate_policy::net::Target;

use super::dial::TIMEOUT;
use super::inspect::MAX_HEAD;

/// The proxy variables. If one is no URL, going round it could break the rules of the network.
pub(super) struct Proxies(Option<Matcher>);

pub(super) struct Proxy {
    pub(super) host: Target,
    pub(super) port: u16,
    intercept: Intercept,
}

impl Proxies {
    pub(super) fn new(host: &Host) -> Self {
        let var = |name: &str| {
            let value = host.var(&name.to_lowercase()).or_else(|| host.var(name));
            value.unwrap_or_default().to_string_lossy().into_owned()
        };
        let builder = Matcher::builder().http(var("HTTP_PROXY")).https(var("HTTPS_PROXY"));
        Self(builder.all(var("ALL_PROXY")).no(var("NO_PROXY")).build_strict().ok())
    }

    /// The proxy for `target`. Port 80 goes by `HTTP_PROXY`, and every other by `HTTPS_PROXY`.
    pub(super) fn find(&self, target: &Target, port: u16) -> Result<Option<Proxy>, String> {
        const UNUSABLE: &str = "a proxy variable is not of the form http://HOST:PORT";
        let scheme = if port == 80 { "http" } else { "https" };
        let url = format!("{scheme}://{}", target.at(port)).parse().map_err(|_| "not a host")?;
        let Some(intercept) = self.0.as_ref().ok_or(UNUSABLE)?.intercept(&url) else {
            return Ok(None);
        };
        let url = intercept.uri();
        let host = url.host().and_then(Target::new).filter(|_| url.scheme_str() == Some("http"));
        Ok(Some(Proxy {
            host: host.ok_or(UNUSABLE)?,
            port: url.port_u16().unwrap_or(80),
            intercept,
        }))
    }
}

impl Proxy {
    /// Asks the proxy, to which `socket` is connected, for a tunnel to `destination`.
    pub(super) fn tunnel(&self, socket: OwnedFd, destination: &str) -> Result<OwnedFd, String> {
        let mut stream = TcpStream::from(socket);
        let response = self.exchange(&mut stream, destination);
        let response = response.map_err(|error| format!("the proxy failed: {error}"))?;
        match response.split(u8::is_ascii_whitespace).nth(1) {
            Some([b'2', _, _]) if response.starts_with(b"HTTP/1.") => Ok(stream.into()),
            // The rest of the response might echo the credentials.
            Some(code @ [_, _, _]) => Err(format!("the proxy answered {}", code.escape_ascii())),
            _ => Err("the proxy did not answer in HTTP".to_owned()),
        }
    }

    fn exchange(&self, stream: &mut TcpStream, destination: &str) -> std::io::Result<Vec<u8>> {
        let mut request =
            format!("CONNECT {destination} HTTP/1.1\r\nHost: {destination}\r\n").into_bytes();
        if let Some(credentials) = self.intercept.basic_auth() {
            request.extend([b"Proxy-Authorization: ", credentials.as_bytes(), b"\r\n"].concat());
        }
        request.extend(b"\r\n");
        stream.set_nonblocking(false)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.write_all(&request)?;
        // Byte by byte, since a server that speaks first may follow on at once.
        let (mut response, mut byte) = (Vec::new(), [0]);
        while !response.ends_with(b"\n\r\n") && !response.ends_with(b"\n\n") {
            if response.len() > MAX_HEAD {
                return Err(std::io::ErrorKind::InvalidData.into());
            }
            stream.read_exact(&mut byte)?;
            response.extend(byte);
        }
        stream.set_nonblocking(true)?;
        Ok(response)
    }
}
