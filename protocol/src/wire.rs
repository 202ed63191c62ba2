//! The framing of messages: one line of JSON each, of bounded length.

use std::io::{self, BufRead, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The most bytes in a message, its line feed included.
pub const MAX_MESSAGE: usize = 8 << 20;

/// Reads the next message, or `None` if the peer has closed its end. Anything but a whole, valid
/// message is [`io::ErrorKind::InvalidData`], after which the stream is of no more use.
pub fn receive<T: DeserializeOwned>(from: &mut impl BufRead) -> io::Result<Option<T>> {
    let mut line = Vec::new();
    from.take(MAX_MESSAGE as u64).read_until(b'\n', &mut line)?;
    match line.last() {
        None => Ok(None),
        Some(b'\n') => serde_json::from_slice(&line).map_err(invalid).map(Some),
        Some(_) if line.len() == MAX_MESSAGE => Err(too_long()),
        Some(_) => Err(invalid("a message was cut short")),
    }
}

/// Writes one message, unless the peer would refuse it for its length.
pub fn send(to: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    if line.len() > MAX_MESSAGE {
        return Err(too_long());
    }
    to.write_all(&line)?;
    to.flush()
}

fn too_long() -> io::Error {
    invalid(format!("a message is longer than {} MiB", MAX_MESSAGE >> 20))
}

fn invalid(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_message_passes_and_a_longer_one_is_not_sent() {
        let (mut line, longest) = (Vec::new(), "a".repeat(MAX_MESSAGE - 3));
        send(&mut line, &longest).unwrap();
        assert!(send(&mut line, &format!("{longest}a")).is_err());
        let mut from = &line[..];
        assert_eq!(receive(&mut from).unwrap(), Some(longest));
        assert_eq!(receive::<String>(&mut from).unwrap(), None);
    }

    #[test]
    fn an_endless_line_is_refused_at_the_limit() {
        let error = receive::<String>(&mut io::BufReader::new(io::repeat(b' '))).unwrap_err();
        assert_eq!(error.to_string(), "a message is longer than 8 MiB");
    }

    #[test]
    fn valid_json_without_its_line_feed_is_no_message() {
        assert!(receive::<u32>(&mut &b"12"[..]).is_err());
    }
}
