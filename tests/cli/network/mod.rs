//! The network gate, against servers on loopback that the tests run themselves.

mod hosts;
mod own;
mod relay;

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use crate::common::{Launch, PATIENCE, World};

/// A service of the host's. It serves each connection on a thread of its own.
struct Server<T> {
    port: u16,
    results: Receiver<T>,
}

impl<T: Send + 'static> Server<T> {
    fn start(serve: impl Fn(TcpStream) -> T + Clone + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        rustix::net::listen(&listener, 4096).unwrap();
        let (port, (sender, results)) = (listener.local_addr().unwrap().port(), mpsc::channel());
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (sender, serve) = (sender.clone(), serve.clone());
                thread::spawn(move || sender.send(serve(stream)));
            }
        });
        Self { port, results }
    }

    /// What the next connection to end came to.
    fn next(&self) -> T {
        self.results.recv_timeout(PATIENCE).unwrap()
    }

    /// `text` with the port in place of `PORT`.
    fn fill(&self, text: &str) -> String {
        text.replace("PORT", &self.port.to_string())
    }

    /// Confined with `flags`, where `a.test` and `b.test` lead to loopback.
    fn launch<'w>(&self, world: &'w World, flags: &str) -> Launch<'w> {
        let flags =
            self.fill(&format!("--resolve a.test=127.0.0.1 --resolve b.test=127.0.0.1 {flags}"));
        world.confined().flags(flags.split_whitespace())
    }
}

impl Server<String> {
    /// Reads to the end, then says `hello`. Its result is what it read.
    fn greeter() -> Self {
        Self::start(|mut stream| {
            let mut heard = Vec::new();
            let _ = stream.read_to_end(&mut heard).and_then(|_| stream.write_all(b"hello"));
            String::from_utf8_lossy(&heard).into_owned()
        })
    }

    /// Asserts that nobody has connected since the last result was taken.
    #[track_caller]
    fn assert_unreached(&self) {
        TcpStream::connect(("127.0.0.1", self.port)).unwrap().write_all(b"marker").unwrap();
        assert_eq!(self.next(), "marker");
        assert!(self.results.try_recv().is_err());
    }
}
