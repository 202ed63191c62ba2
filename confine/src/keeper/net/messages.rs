//! The calls that send and receive with an address, performed on a stand-in.

use std::mem::offset_of;
use std::os::fd::AsFd;
use std::time::Duration;

use libc::{MSG_DONTWAIT, cmsghdr, mmsghdr, msghdr};
use rustix::event::PollFlags;
use rustix::fs::{OFlags, fcntl_getfl};
use rustix::io::Errno;
use rustix::net::sockopt;

use super::address::Address;
use super::datagram::{Envelope, MAX_BYTES};
use super::held::Held;
use super::options::Override;
use crate::keeper::{Call, Failure, Outcome, Reply, Result};

const MAX_PARTS: u64 = 1024;
const MAX_CONTROL: usize = 1024;
const CONTROL_HEADER: usize = size_of::<cmsghdr>();
/// How often a blocked send to a Unix socket with a full queue is tried again.
const RETRY: Duration = Duration::from_millis(1);

/// A place in the caller's memory, and its length.
type Part = (u64, usize);

/// A `struct msghdr`.
struct Header {
    name: (u64, u32),
    parts: Vec<Part>,
    control: Part,
}

impl Header {
    fn read(call: &Call<'_>, at: u64) -> Result<Self> {
        let [name, name_length, parts, count, control, control_length] =
            call.words(at)?.map(i64::cast_unsigned);
        if count > MAX_PARTS {
            return Err(Errno::MSGSIZE.into());
        }
        let mut words = vec![[0; 8]; 2 * count as usize];
        call.read(parts, words.as_flattened_mut())?;
        let part =
            |&[at, length]: &[[u8; 8]; 2]| (u64::from_ne_bytes(at), usize::from_ne_bytes(length));
        let parts = words.as_chunks().0.iter().map(part).collect();
        Ok(Self {
            name: (name, name_length as u32),
            parts,
            control: (control, control_length as usize),
        })
    }
}

/// Runs `handler` if the call is on a stand-in. Any other socket is connected, or is not able to be.
fn on_stand_in(call: &Call<'_>, handler: impl FnOnce(&Held) -> Result<usize>) -> Outcome {
    call.stand_in().map_or(Ok(Reply::Continue), |held| Ok(Reply::Value(handler(&held)? as i64)))
}

fn sending(call: &Call<'_>, flags: i32, handler: impl FnOnce(&Held) -> Result<usize>) -> Outcome {
    // TCP Fast Open connects without `connect`.
    if flags & libc::MSG_FASTOPEN != 0 {
        return call.refuse(Errno::OPNOTSUPP);
    }
    on_stand_in(call, handler)
}

pub(crate) fn send_to(call: &Call<'_>) -> Outcome {
    sending(call, call.int(3), |held| {
        let parts = vec![(call.arg(1), call.arg(2) as usize)];
        let header = Header { name: (call.arg(4), call.uint(5)), parts, control: (0, 0) };
        send(call, held, &header, call.int(3))
    })
}

pub(crate) fn send_one(call: &Call<'_>) -> Outcome {
    sending(call, call.int(2), |held| {
        send(call, held, &Header::read(call, call.arg(1))?, call.int(2))
    })
}

pub(crate) fn send_many(call: &Call<'_>) -> Outcome {
    sending(call, call.int(3), |held| {
        each_message(call, |at, _| send(call, held, &Header::read(call, at)?, call.int(3)))
    })
}

pub(crate) fn receive_from(call: &Call<'_>) -> Outcome {
    on_stand_in(call, |held| {
        let parts = [(call.arg(1), call.arg(2) as usize)];
        let (length, _, envelope) = receive(call, held, &parts, call.int(3))?;
        call.write_sized(call.arg(4), call.arg(5), &envelope.sender)?;
        Ok(length)
    })
}

pub(crate) fn receive_one(call: &Call<'_>) -> Outcome {
    on_stand_in(call, |held| receive_message(call, held, call.arg(1), call.int(2)))
}

/// Waits for the first message only, as with `MSG_WAITFORONE`.
pub(crate) fn receive_many(call: &Call<'_>) -> Outcome {
    on_stand_in(call, |held| {
        each_message(call, |at, is_first| {
            receive_message(call, held, at, call.int(3) | if is_first { 0 } else { MSG_DONTWAIT })
        })
    })
}

/// Goes through an array of `struct mmsghdr`. A failure counts only if it is the first message's.
fn each_message(call: &Call<'_>, handle: impl Fn(u64, bool) -> Result<usize>) -> Result<usize> {
    let count = u64::from(call.uint(2)).min(MAX_PARTS);
    for index in 0..count {
        let at = call.arg(1).wrapping_add(index * size_of::<mmsghdr>() as u64);
        match handle(at, index == 0) {
            Ok(length) => {
                call.write(field(at, offset_of!(mmsghdr, msg_len)), &(length as u32).to_ne_bytes())?
            }
            Err(failure) => return if index == 0 { Err(failure) } else { Ok(index as usize) },
        }
    }
    Ok(count as usize)
}

fn field(at: u64, offset: usize) -> u64 {
    at.wrapping_add(offset as u64)
}

fn send(call: &Call<'_>, held: &Held, header: &Header, flags: i32) -> Result<usize> {
    let mut payload = Vec::new();
    for &(at, length) in &header.parts {
        let start = payload.len();
        payload.resize(
            Some(start.saturating_add(length))
                .filter(|&end| end <= MAX_BYTES)
                .ok_or(Errno::MSGSIZE)?,
            0,
        );
        call.read(at, &mut payload[start..])?;
    }
    let mut control =
        vec![0; Some(header.control.1).filter(|&n| n <= MAX_CONTROL).ok_or(Errno::NOBUFS)?];
    call.read(header.control.0, &mut control)?;
    if flags & (libc::MSG_OOB | libc::MSG_MORE) != 0 {
        return Err(Errno::OPNOTSUPP.into());
    }
    let mut overrides = Vec::new();
    for message in control_messages(&control) {
        overrides.extend(Override::from_control(held, &message[8..])?);
    }
    let to: Option<Address> = match header.name {
        (0, _) | (_, 0) => None,
        (at, length) => Some(call.address(at, length)?),
    };
    loop {
        match held.send(call, to.clone(), &payload, &overrides) {
            Err(Failure::Errno(Errno::AGAIN)) if may_wait(held, flags)? => {
                match call.wait_on(held.socket.as_fd(), PollFlags::empty(), Some(RETRY)) {
                    Ok(()) | Err(Failure::Errno(Errno::AGAIN)) => {}
                    Err(failure) => return Err(failure),
                }
            }
            sent => return sent.map(|()| payload.len()),
        }
    }
}

fn may_wait(held: &Held, flags: i32) -> Result<bool> {
    Ok(flags & MSG_DONTWAIT == 0 && !fcntl_getfl(&held.socket)?.contains(OFlags::NONBLOCK))
}

/// Returns the call's result, whether the datagram was cut, and what came with it.
fn receive(
    call: &Call<'_>,
    held: &Held,
    parts: &[Part],
    flags: i32,
) -> Result<(usize, bool, Envelope)> {
    if flags & (libc::MSG_ERRQUEUE | libc::MSG_OOB) != 0 {
        return Err(Errno::AGAIN.into());
    }
    let (payload, envelope) = loop {
        match held.take(flags & libc::MSG_PEEK != 0) {
            Err(Errno::AGAIN) if may_wait(held, flags)? => {
                let timeout = sockopt::socket_timeout(&held.socket, sockopt::Timeout::Recv)?;
                call.wait_on(held.socket.as_fd(), PollFlags::IN, timeout)?;
            }
            taken => break taken?,
        }
    };
    let mut rest = &payload[..];
    for &(at, length) in parts {
        let (part, later) = rest.split_at(length.min(rest.len()));
        call.write(at, part)?;
        rest = later;
    }
    let length = payload.len() - if flags & libc::MSG_TRUNC == 0 { rest.len() } else { 0 };
    Ok((length, !rest.is_empty(), envelope))
}

fn receive_message(call: &Call<'_>, held: &Held, at: u64, flags: i32) -> Result<usize> {
    let header = Header::read(call, at)?;
    let (length, is_cut, envelope) = receive(call, held, &header.parts, flags)?;
    if header.name.0 != 0 {
        call.write_sized(
            header.name.0,
            field(at, offset_of!(msghdr, msg_namelen)),
            &envelope.sender,
        )?;
    }
    let (control, is_control_cut) = fit_control(&envelope.control, header.control.1);
    call.write(header.control.0, &control)?;
    call.write(field(at, offset_of!(msghdr, msg_controllen)), &control.len().to_ne_bytes())?;
    let flags =
        (i32::from(is_cut) * libc::MSG_TRUNC) | (i32::from(is_control_cut) * libc::MSG_CTRUNC);
    call.write(field(at, offset_of!(msghdr, msg_flags)), &flags.to_ne_bytes())?;
    Ok(length)
}

/// Each whole control message, with its header and without its padding.
fn control_messages(mut control: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = usize::from_ne_bytes(*control.first_chunk()?);
        let message = control.get(..length).filter(|_| length >= CONTROL_HEADER)?;
        control = control.get(length.next_multiple_of(8)..).unwrap_or_default();
        Some(message)
    })
}

/// Cuts control messages to `room` bytes as the kernel does, and says whether anything was lost.
fn fit_control(control: &[u8], room: usize) -> (Vec<u8>, bool) {
    let (mut fitted, mut is_cut) = (Vec::new(), false);
    for message in control_messages(control) {
        let length = message.len().min(room - fitted.len());
        is_cut |= length < message.len();
        if length >= CONTROL_HEADER {
            fitted.extend([&length.to_ne_bytes(), &message[8..length]].concat());
            fitted.resize(fitted.len().next_multiple_of(8).min(room), 0);
        }
    }
    (fitted, is_cut)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_messages_are_cut_to_the_room_for_them() {
        let message = |length: usize| [&length.to_ne_bytes(), &[7; 12][..length - 8]].concat();
        let padded = [message(20), vec![0; 4]].concat();
        let both = padded.repeat(2);
        assert_eq!(fit_control(&both, 99), (both.clone(), false));
        assert_eq!(fit_control(&both, 41), ([&padded[..], &message(17)].concat(), true));
        assert_eq!(fit_control(&both, 39), (padded, true));
        assert_eq!(fit_control(&both, 0), (Vec::new(), true));
    }
}
