//! Finds the server names in a TLS ClientHello (RFC 8446, RFC 6066).

use super::Stop;

const HANDSHAKE: u8 = 22;
const CLIENT_HELLO: u8 = 1;
const SERVER_NAME: [u8; 2] = [0, 0];

/// Whether `bytes` could be the start of a TLS connection.
pub(super) fn begins(bytes: &[u8]) -> bool {
    matches!(bytes, [HANDSHAKE] | [HANDSHAKE, 3, ..])
}

/// The names in the hello that `bytes` starts with, however it is split into records.
pub(super) fn server_names(mut bytes: &[u8]) -> Result<Vec<Vec<u8>>, Stop> {
    let mut message = Vec::new();
    loop {
        let header = bytes.split_off(..3).ok_or(Stop::Incomplete)?;
        if !begins(header) {
            return Err(Stop::Malformed);
        }
        message.extend_from_slice(vector(&mut bytes, 2).ok_or(Stop::Incomplete)?);
        if let Some((&kind, mut rest)) = message.split_first()
            && let Some(hello) = vector(&mut rest, 3)
        {
            return names_in(hello).filter(|_| kind == CLIENT_HELLO).ok_or(Stop::Malformed);
        }
    }
}

fn names_in(mut hello: &[u8]) -> Option<Vec<Vec<u8>>> {
    let _version_and_random = hello.split_off(..34)?;
    let _session = vector(&mut hello, 1)?;
    let _ciphers = vector(&mut hello, 2)?;
    let _compression = vector(&mut hello, 1)?;
    let mut extensions = if hello.is_empty() { hello } else { vector(&mut hello, 2)? };
    // Servers differ on which of several names they use, so each is reported.
    let mut names = Vec::new();
    while !extensions.is_empty() {
        let (kind, mut data) = (extensions.split_off(..2)?, vector(&mut extensions, 2)?);
        let mut list = if kind == SERVER_NAME { vector(&mut data, 2)? } else { continue };
        while let Some(_name_type) = list.split_off_first() {
            names.push(vector(&mut list, 2)?.to_vec());
        }
    }
    Some(names)
}

/// Takes a field that is preceded by its length, itself `width` bytes long.
fn vector<'b>(bytes: &mut &'b [u8], width: usize) -> Option<&'b [u8]> {
    let length =
        bytes.split_off(..width)?.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte));
    bytes.split_off(..length)
}
