//! The DNS wire format (RFC 1035), as far as answering one question needs it.

use std::net::IpAddr;

use tollgate_policy::net::Name;

const HEADER: usize = 12;
const TTL_SECONDS: u32 = 60;
const INTERNET: u16 = 1;
const A: u16 = 1;
const PTR: u16 = 12;
const AAAA: u16 = 28;

/// What a resolver asks.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Question {
    Ipv4(Name),
    Ipv6(Name),
    /// The name of this address.
    Reverse(IpAddr),
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Answer {
    Address(IpAddr),
    Name(Name),
    /// The name has no record of that type.
    Empty,
    NoSuchName,
    Failure,
}

/// The response to `query`. What is no query gets none.
pub(super) fn respond(query: &[u8], answer: impl FnOnce(Question) -> Answer) -> Option<Vec<u8>> {
    let (header, mut rest) = query.split_first_chunk::<HEADER>()?;
    let is_standard_query = header[2] & 0xf8 == 0 && header[4..6] == [0, 1];
    let mut labels = Vec::new();
    while let length @ 1.. = usize::from(*rest.split_off_first()?) {
        // Higher values are pointers to an earlier name, and a question has none before it.
        labels.push(rest.split_off(..length).filter(|_| length <= 63)?);
    }
    let &[kind, class] = rest.split_off(..4)?.as_chunks().0 else { return None };
    let question = &query[HEADER..query.len() - rest.len()];
    if !is_standard_query || question.len() > 259 {
        return None;
    }
    let text = labels.join(&b'.');
    let is_unambiguous = text.is_ascii() && labels.iter().all(|label| !label.contains(&b'.'));
    let name = str::from_utf8(&text).ok().filter(|_| is_unambiguous).and_then(Name::new);
    let answer = match (name, u16::from_be_bytes(kind)) {
        (None, _) => Answer::NoSuchName,
        _ if class != INTERNET.to_be_bytes() => Answer::Empty,
        (Some(name), A) => answer(Question::Ipv4(name)),
        (Some(name), AAAA) => answer(Question::Ipv6(name)),
        (Some(name), PTR) => {
            reversed(&name).map(Question::Reverse).map_or(Answer::NoSuchName, answer)
        }
        _ => Answer::Empty,
    };
    Some(encode(header, question, &answer))
}

fn reversed(name: &Name) -> Option<IpAddr> {
    let backwards: std::net::Ipv4Addr =
        name.as_str().strip_suffix(".in-addr.arpa")?.parse().ok()?;
    Some(backwards.to_bits().to_le_bytes().into())
}

fn encode(header: &[u8; HEADER], question: &[u8], answer: &Answer) -> Vec<u8> {
    let (code, record) = match answer {
        Answer::Address(IpAddr::V4(address)) => (0, Some((A, address.octets().to_vec()))),
        Answer::Address(IpAddr::V6(address)) => (0, Some((AAAA, address.octets().to_vec()))),
        Answer::Name(name) => (0, Some((PTR, labels(name)))),
        Answer::Empty => (0, None),
        Answer::Failure => (2, None),
        Answer::NoSuchName => (3, None),
    };
    // An authoritative response from a server that offers recursion. Go distrusts any other.
    let flags = [0x84 | (header[2] & 1), 0x80 | code];
    let counts = [0, 1, 0, u8::from(record.is_some()), 0, 0, 0, 0];
    let mut response = [&header[..2], &flags, &counts, question].concat();
    if let Some((kind, data)) = record {
        let name_in_question = 0xc000 | HEADER as u16;
        response.extend([name_in_question, kind, INTERNET].map(u16::to_be_bytes).as_flattened());
        response.extend(TTL_SECONDS.to_be_bytes());
        response.extend((data.len() as u16).to_be_bytes());
        response.extend(data);
    }
    response
}

fn labels(name: &Name) -> Vec<u8> {
    let label = |label: &str| [&[label.len() as u8], label.as_bytes()].concat();
    name.as_str().split('.').chain([""]).flat_map(label).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn query(name: &[u8], kind: u8) -> Vec<u8> {
        [b"\xab\xcd\x01\0\0\x01\0\0\0\0\0\0", name, &[0, 0, kind, 0, 1]].concat()
    }

    #[test]
    fn an_answer_echoes_the_id_and_the_question_as_they_were_spelt() {
        let query = query(b"\x01A\x04tEst", 1);
        let with_edns = [&query[..], b"\0\0\x29\x04\xd0\0\0\0\0\0\0"].concat();
        let response = respond(&with_edns, |question| {
            assert_eq!(question, Question::Ipv4(Name::new("a.test").unwrap()));
            Answer::Address([127, 128, 0, 1].into())
        });
        let record = b"\xc0\x0c\0\x01\0\x01\0\0\0\x3c\0\x04\x7f\x80\0\x01";
        let header = b"\xab\xcd\x85\x80\0\x01\0\x01\0\0\0\0";
        assert_eq!(response.unwrap(), [header, &query[HEADER..], record].concat());
    }

    #[test]
    fn a_reverse_question_is_read_backwards() {
        let query = query(b"\x011\x010\x03128\x03127\x07in-addr\x04arpa", 12);
        let response = respond(&query, |question| {
            assert_eq!(question, Question::Reverse([127, 128, 0, 1].into()));
            Answer::Name(Name::new("a.test").unwrap())
        });
        assert!(response.unwrap().ends_with(b"\0\x08\x01a\x04test\0"));
    }

    #[test]
    fn a_name_that_could_be_misread_does_not_exist() {
        for name in [&b"\x06a.test"[..], b"\x03a\0b\x04test", b"\x02\xc3\xa9", b"\x0a2130706433"] {
            let response = respond(&query(name, 1), |_| unreachable!()).unwrap();
            assert_eq!(response[3] & 15, 3, "{name:?}");
        }
    }

    #[test]
    fn what_is_no_whole_query_gets_no_response() {
        let whole = query(b"\x01a\x04test", 1);
        let response = respond(&whole, |_| Answer::Empty).unwrap();
        let cut = (0..whole.len()).map(|length| whole[..length].to_vec());
        for packet in cut.chain([response, query(b"\xc0\x0c", 1)]) {
            assert_eq!(respond(&packet, |_| unreachable!()), None, "{packet:?}");
        }
    }
}
