use super::*;

/// Feeds `stream` in pieces of `step` bytes. Returns the hosts seen and how many bytes passed.
fn run(admits_others: bool, stream: &[u8], step: usize) -> Result<(String, usize), Stop> {
    let mut inspector = Inspector::new(admits_others);
    let (mut hosts, mut passed) = (Vec::new(), 0usize);
    for arrived in (step..stream.len()).step_by(step).chain([stream.len()]) {
        while passed < arrived {
            let stretch = match inspector.next(&stream[passed..arrived]) {
                Err(Stop::Incomplete) => break,
                result => result?,
            };
            hosts.extend(stretch.hosts);
            passed = passed.saturating_add(stretch.length as usize);
        }
    }
    Ok((String::from_utf8(hosts.join(&b' ')).unwrap(), passed.min(stream.len())))
}

/// However the stream is cut, and whatever else is admitted, all passes and `hosts` are seen.
#[track_caller]
fn sees(stream: &[u8], hosts: &str) {
    for (admits_others, step) in [false, true].map(|a| [1, 2, 7, 9999].map(|s| (a, s))).concat() {
        assert_eq!(run(admits_others, stream, step), Ok((hosts.to_owned(), stream.len())));
    }
}

fn vector(width: usize, content: &[u8]) -> Vec<u8> {
    [&content.len().to_be_bytes()[size_of::<usize>() - width..], content].concat()
}

fn hello(names: &[&str], record_size: usize) -> Vec<u8> {
    let extension = |name: &&str| {
        let list = vector(2, &[&[0], &vector(2, name.as_bytes())[..]].concat());
        [&[0, 0], &vector(2, &list)[..]].concat()
    };
    let mut extensions = b"\0\x15\0\x02\0\0".to_vec();
    extensions.extend(names.iter().flat_map(extension));
    let body = [&[3; 34][..], b"\0\0\x02\x13\x01\x01\0", &vector(2, &extensions)].concat();
    let message = [&[1], &vector(3, &body)[..]].concat();
    let record = |part| [&[22, 3, 1], &vector(2, part)[..]].concat();
    message.chunks(record_size).flat_map(record).collect()
}

#[test]
fn server_names_are_found_however_the_hello_is_split() {
    for record_size in [1, 3, 50, 9999] {
        sees(&hello(&["a.test"], record_size), "a.test");
        sees(&hello(&["a.test", "b.test"], record_size), "a.test b.test");
        sees(&hello(&[], record_size), "");
    }
}

#[test]
fn a_hello_is_held_until_it_is_whole_and_nothing_may_come_between_its_records() {
    let hello = hello(&["a.test"], 10);
    assert_eq!(run(false, &hello[..hello.len() - 1], 1), Ok((String::new(), 0)));
    let with_alert = [&hello[..15], b"\x15\x03\x01\0\x02\x01\0", &hello[15..]].concat();
    assert_eq!(run(true, &with_alert, 1), Err(Stop::Malformed));
}

#[test]
fn every_request_of_a_connection_is_read_and_no_body_is() {
    let decoy = "GET / HTTP/1.1\r\nHost: decoy\r\n\r\n";
    let stream = format!(
        "GET / HTTP/1.1\r\nhOsT:  a.test \r\n\r\n\
         POST / HTTP/1.1\r\nHost: b.test:81\r\nContent-Length: 31\r\n\r\n{decoy}\r\n\
         PUT / HTTP/1.1\r\nHost: c.test\r\nTransfer-Encoding: chunked\r\n\r\n\
         1f;x=y\r\n{decoy}\r\n0\r\nTrailer: 1\r\n\r\n\
         GET http://d.test/ HTTP/1.1\nHost: e.test\nHost: d.test\n\n\
         GET / HTTP/1.0\r\n\r\n\n"
    );
    sees(stream.as_bytes(), "a.test b.test:81 c.test e.test d.test:80");
}

#[test]
fn an_upgrade_admits_another_protocol_and_hides_no_later_request() {
    let upgrade = b"GET / HTTP/1.1\r\nHost: a.test\r\nUpgrade: websocket\r\n\r\n";
    sees(&[upgrade, &b"\x81\x80abcd"[..]].concat(), "a.test");
    sees(&[upgrade, &b"GET / HTTP/1.1\r\nHost: b.test\r\n\r\n"[..]].concat(), "a.test b.test");
    let tunnel = b"CONNECT a.test:443 HTTP/1.1\r\n\r\n";
    sees(&[tunnel, &hello(&["b.test"], 99)[..]].concat(), "a.test:443 b.test");
}

#[test]
fn a_request_that_servers_could_read_in_two_ways_is_refused() {
    let long = format!("GET / HTTP/1.1\r\nX: {}", "x".repeat(2 * MAX_HEAD));
    for stream in [
        "POST / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
        "POST / HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n",
        "POST / HTTP/1.1\r\nContent-Length: +1\r\n\r\n",
        "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1;\nx\r\n",
        "GET / HTTP/1.1\r\nHost : b.test\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: a.test\r\n b.test\r\n\r\n",
        "GET\t/ http/1.1\r\nHost: b.test\r\n\r\n",
        "GET / HTTP/1.1\r\n\r\n\0GET / HTTP/1.1\r\nHost: b.test\r\n\r\n",
        &long,
    ] {
        assert_eq!(run(true, stream.as_bytes(), 999), Err(Stop::Malformed), "{stream:.80?}");
    }
}

#[test]
fn other_protocols_pass_without_delay_where_they_are_admitted() {
    for stream in ["SSH-2.0-x\r\n", "\0\0\0\x08\x04", "PING\r\n", "PRI * HTTP/2.0\r\n\r\nSM"] {
        assert_eq!(run(true, stream.as_bytes(), 1), Ok((String::new(), stream.len())));
        assert_eq!(run(false, stream.as_bytes(), 1), Err(Stop::NotWeb), "{stream:?}");
    }
    assert_eq!(run(true, b"get key", 1), Ok((String::new(), 7)));
}
