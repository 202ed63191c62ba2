//! The server that the network cases talk to, and the one client that curl can't be.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::Result;

const HELD: usize = 1000;

/// Serves `GET /N` with N zero bytes, on a port of loopback that it returns. With the query
/// `?held`, the body waits until the client has sent one more line.
pub(crate) fn serve() -> Result<u16> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    rustix::net::listen(&listener, 4096)?;
    let port = listener.local_addr()?.port();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            // A client that fails says so itself.
            thread::spawn(move || drop(answer(&stream)));
        }
    });
    Ok(port)
}

fn answer(mut stream: &TcpStream) -> io::Result<()> {
    static ZEROS: [u8; 256 << 10] = [0; 256 << 10];
    let mut lines = BufReader::new(stream).lines();
    let request = lines.next().transpose()?.unwrap_or_default();
    while lines.next().transpose()?.is_some_and(|header| !header.is_empty()) {}
    let target = request.split([' ', '?']).nth(1).unwrap_or_default();
    let mut left: usize = target.rsplit('/').next().unwrap_or_default().parse().unwrap_or(0);
    stream.set_nodelay(true)?;
    let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {left}\r\nConnection: close\r\n\r\n");
    stream.write_all(head.as_bytes())?;
    if request.contains("?held") {
        lines.next();
    }
    while left > 0 {
        left -= stream.write(&ZEROS[..left.min(ZEROS.len())])?;
    }
    Ok(())
}

/// Starts a request on each of many connections, and completes them when standard input ends.
pub(crate) fn hold(server: &str) -> Result<()> {
    allow_many_descriptors()?;
    let open = |_| -> io::Result<TcpStream> {
        let mut stream = TcpStream::connect(server)?;
        stream.write_all(format!("GET /1?held HTTP/1.1\r\nHost: {server}\r\n\r\n").as_bytes())?;
        stream.read_exact(&mut [0; 15])?;
        Ok(stream)
    };
    let streams: Vec<_> = (0..HELD).map(open).collect::<io::Result<_>>()?;
    println!("{}", streams.len());
    io::stdin().read_to_end(&mut Vec::new())?;
    for mut stream in streams {
        stream.write_all(b"\n")?;
        let mut rest = Vec::new();
        stream.read_to_end(&mut rest)?;
        if !rest.ends_with(b"\r\n\r\n\0") {
            return Err("a connection did not hold".into());
        }
    }
    Ok(())
}

pub(crate) fn allow_many_descriptors() -> io::Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    Ok(setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?)
}
