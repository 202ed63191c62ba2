//! Reads what a client sends, as far as it names a host.
//!
//! One address often serves many names, so allowing a name must not allow its neighbours. The
//! inspector sees a TLS hello, or the head of every HTTP/1 request, before the server does. It
//! does no I/O: the relay shows it the bytes that are waiting, and is told how many may pass.

mod http;
#[cfg(test)]
mod tests;
mod tls;

/// The longest hello or request head.
pub(super) const MAX_HEAD: usize = 64 << 10;

/// Why no more bytes may pass.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Stop {
    /// Not yet: more must be read first.
    Incomplete,
    /// It began as TLS or HTTP, and a server might read it otherwise than we do.
    Malformed,
    /// It is neither, and nothing else is allowed.
    NotWeb,
}

/// A stretch of the stream that may pass if its hosts are allowed.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Stretch {
    /// It may reach beyond what was shown. `u64::MAX` is all the rest.
    pub(super) length: u64,
    /// Each as `host` or `host:port`, just as the client wrote it.
    pub(super) hosts: Vec<Vec<u8>>,
}

#[derive(Debug)]
pub(super) struct Inspector {
    /// Whether a protocol other than TLS and HTTP/1 may start here.
    admits_others: bool,
    is_in_chunks: bool,
    /// Whether the connection began with a protocol other than those two.
    is_other: bool,
    has_seen_http: bool,
    /// The start of a message, which passed while it could still have been another protocol's.
    /// A client of such a protocol may send a few bytes and wait, so they can't be held back.
    passed: Vec<u8>,
}

impl Inspector {
    pub(super) fn new(admits_others: bool) -> Self {
        Self {
            admits_others,
            is_in_chunks: false,
            is_other: false,
            has_seen_http: false,
            passed: Vec::new(),
        }
    }

    pub(super) fn is_other_protocol(&self) -> bool {
        self.is_other
    }

    /// Judges `waiting`, which starts where the last stretch ended and is not empty.
    pub(super) fn next(&mut self, waiting: &[u8]) -> Result<Stretch, Stop> {
        match self.judge(waiting) {
            Err(Stop::Incomplete) if waiting.len() > MAX_HEAD => Err(Stop::Malformed),
            result => result,
        }
    }

    fn judge(&mut self, waiting: &[u8]) -> Result<Stretch, Stop> {
        let plain = |length| Ok(Stretch { length, hosts: Vec::new() });
        if self.is_in_chunks {
            let (length, is_last) = http::chunk(waiting)?;
            self.is_in_chunks = !is_last;
            return plain(length);
        }
        // Servers skip empty lines between requests.
        let blank = waiting.iter().take_while(|byte| b"\r\n".contains(byte)).count();
        if blank > 0 && self.has_seen_http && self.passed.is_empty() {
            return plain(blank as u64);
        }
        let message = [&self.passed, waiting].concat();
        let is_http = match tls::begins(&message) {
            true if message.len() == 1 => None,
            true => return Ok(Stretch { length: u64::MAX, hosts: tls::server_names(&message)? }),
            false => http::begins(&message),
        };
        match is_http {
            Some(true) => self.request(&message),
            None if !self.admits_others => Err(Stop::Incomplete),
            None if message.len() <= MAX_HEAD => {
                self.passed = message;
                plain(waiting.len() as u64)
            }
            _ if self.admits_others => {
                (self.is_other, self.passed) = (!self.has_seen_http, Vec::new());
                plain(u64::MAX)
            }
            _ if self.has_seen_http => Err(Stop::Malformed),
            _ => Err(Stop::NotWeb),
        }
    }

    fn request(&mut self, message: &[u8]) -> Result<Stretch, Stop> {
        let head = http::head(message)?;
        let rest_of_head = head.length - std::mem::take(&mut self.passed).len();
        self.has_seen_http = true;
        self.admits_others = head.may_switch;
        self.is_in_chunks = head.body.is_none();
        let length = head.body.unwrap_or(0).saturating_add(rest_of_head as u64);
        Ok(Stretch { length, hosts: head.hosts })
    }
}
