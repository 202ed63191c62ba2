//! Finds the hosts that an HTTP/1 request names, and where the request ends (RFC 9112).

use httparse::Status;

use super::Stop;

const MAX_HEADERS: usize = 256;
const MAX_METHOD: usize = 32;

/// Whether `bytes` starts with a request line. `None` if it is too early to say.
pub(super) fn begins(bytes: &[u8]) -> Option<bool> {
    let text = bytes.trim_ascii_start();
    let method =
        text.iter().take_while(|&&byte| byte.is_ascii_alphabetic() || byte == b'-').count();
    if method > MAX_METHOD || !text.get(method).is_none_or(u8::is_ascii_whitespace) {
        return Some(false);
    }
    let line = &text[..text.iter().position(|&byte| byte == b'\n')?];
    // Looser than the standard, as some servers are. What follows is then held to the standard.
    let has_version = line.windows(5).any(|word| word.eq_ignore_ascii_case(b"HTTP/"));
    Some(has_version && line != b"PRI * HTTP/2.0\r")
}

#[derive(Debug)]
pub(super) struct Head {
    pub(super) length: usize,
    /// Each as `host` or `host:port`.
    pub(super) hosts: Vec<Vec<u8>>,
    /// The length of the body, or `None` if it comes in chunks.
    pub(super) body: Option<u64>,
    /// Whether another protocol may follow this request.
    pub(super) may_switch: bool,
}

pub(super) fn head(bytes: &[u8]) -> Result<Head, Stop> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    let length = complete(request.parse(bytes))?;
    let values = |name: &str| -> Vec<&[u8]> {
        let named = request.headers.iter().filter(|header| header.name.eq_ignore_ascii_case(name));
        named.map(|header| header.value.trim_ascii()).collect()
    };
    // Where we and the server could disagree on the end, a second request could hide in the body.
    let body = match (&values("content-length")[..], &values("transfer-encoding")[..]) {
        ([], []) => Some(0),
        ([length], []) => Some(decimal(length).ok_or(Stop::Malformed)?),
        ([], [coding]) if coding.eq_ignore_ascii_case(b"chunked") => None,
        _ => return Err(Stop::Malformed),
    };
    let (is_tunnel, target) = (request.method == Some("CONNECT"), request.path.unwrap_or_default());
    let mut hosts: Vec<Vec<u8>> = values("host").into_iter().map(<[u8]>::to_vec).collect();
    if is_tunnel {
        hosts.push(target.into());
    } else if !target.starts_with('/') && target != "*" {
        let url: hyper::Uri = target.parse().map_err(|_| Stop::Malformed)?;
        let host = url.host().ok_or(Stop::Malformed)?;
        // A proxy goes by the URL, and a Host header without a port only repeats it.
        hosts.retain(|header| !header.eq_ignore_ascii_case(host.as_bytes()));
        let default = if url.scheme_str() == Some("https") { 443 } else { 80 };
        hosts.push(format!("{host}:{}", url.port_u16().unwrap_or(default)).into());
    }
    hosts.retain(|host| !host.is_empty());
    Ok(Head { length, hosts, body, may_switch: is_tunnel || !values("upgrade").is_empty() })
}

/// The length of the chunk that `bytes` starts with, and whether it is the body's last.
pub(super) fn chunk(bytes: &[u8]) -> Result<(u64, bool), Stop> {
    let (line, size) = complete(httparse::parse_chunk_size(bytes))?;
    // Parsers differ on whether a bare line feed ends a chunk's extensions.
    if bytes[..line - 1].contains(&b'\n') {
        return Err(Stop::Malformed);
    }
    if size > 0 {
        return Ok((size.saturating_add(line as u64 + 2), false));
    }
    let mut trailers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let (length, _) = complete(httparse::parse_headers(&bytes[line..], &mut trailers))?;
    Ok(((line + length) as u64, true))
}

fn decimal(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok().filter(|text| !text.starts_with('+'))?.parse().ok()
}

fn complete<T, E>(parsed: Result<Status<T>, E>) -> Result<T, Stop> {
    match parsed {
        Ok(Status::Complete(value)) => Ok(value),
        Ok(Status::Partial) => Err(Stop::Incomplete),
        Err(_) => Err(Stop::Malformed),
    }
}
