//! A relay to the user's ssh-agent that lists keys, signs if allowed to, and does nothing else.
//!
//! The messages are those of the SSH agent protocol (draft-ietf-sshm-ssh-agent).

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use tollgate_policy::credential::SshRules;
use tollgate_policy::{Decision, Effect, Op, Rule};
use tollgate_protocol::Subject;

use crate::{Command, lock};

const FAILURE: u8 = 5;
const REQUEST_IDENTITIES: u8 = 11;
const SIGN_REQUEST: u8 = 13;
const EXTENSION: u8 = 27;
/// RFC 4252's message number for a log-in.
const USERAUTH_REQUEST: u8 = 50;

/// OpenSSH's own limit.
const MAX_MESSAGE: usize = 256 << 10;
const MAX_CONNECTIONS: usize = 64;
/// The most bytes of a user's name or a namespace that are shown.
const MAX_NAME: usize = 64;

/// The relay's socket, in a directory of its own. Dropping it stops the relay.
pub(super) struct Relay {
    listener: Arc<UnixListener>,
    directory: TempDir,
    /// The socket of the real agent.
    agent: PathBuf,
    rules: SshRules,
}

/// What a relay needs to answer its command.
struct Judge {
    agent: PathBuf,
    rules: SshRules,
    command: Arc<Command>,
    /// Equal questions that are open at once share an answer, and one yes must be one signature.
    turn: Mutex<()>,
}

impl Relay {
    pub(super) fn bind(agent: PathBuf, rules: SshRules) -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("tollgate-ssh-").permissions(fs::Permissions::from_mode(0o700));
        // Not `TMPDIR`, which may be too long for a socket, or lie in the workspace.
        let directory = builder.tempdir_in("/tmp")?;
        let listener = Arc::new(UnixListener::bind(socket_in(directory.path()))?);
        Ok(Self { listener, directory, agent, rules })
    }

    pub(super) fn path(&self) -> PathBuf {
        socket_in(self.directory.path())
    }

    pub(super) fn serve(&self, command: Arc<Command>) -> io::Result<()> {
        let (agent, rules) = (self.agent.clone(), self.rules.clone());
        let judge = Judge { agent, rules, command, turn: Mutex::default() };
        let (listener, judge) = (Arc::clone(&self.listener), Arc::new(judge));
        thread::Builder::new().name("ssh-agent".to_owned()).spawn(move || {
            while let Ok((client, _)) = listener.accept() {
                if Arc::strong_count(&judge) <= MAX_CONNECTIONS {
                    let judge = Arc::clone(&judge);
                    // Without a thread the connection closes, which ssh takes as a no.
                    let _ = thread::Builder::new().spawn(move || judge.relay(client));
                }
            }
        })?;
        Ok(())
    }
}

impl AsFd for Relay {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        // This fails the `accept` that the relay's thread waits in.
        let _ = rustix::net::shutdown(&*self.listener, rustix::net::Shutdown::Both);
    }
}

fn socket_in(directory: &Path) -> PathBuf {
    directory.join("agent")
}

impl Judge {
    fn relay(&self, mut client: UnixStream) -> io::Result<()> {
        loop {
            let request = receive(&mut client)?;
            let effect = self.decide(&request);
            let is_allowed = effect.decision == Decision::Allow;
            self.command.record(effect).map_err(io::Error::other)?;
            let response = if is_allowed {
                let mut agent = UnixStream::connect(&self.agent)?;
                send(&mut agent, &request)?;
                receive(&mut agent)?
            } else {
                vec![FAILURE]
            };
            send(&mut client, &response)?;
        }
    }

    fn decide(&self, request: &[u8]) -> Effect {
        let (target, settled) = match Wanted::parse(request) {
            Wanted::List => {
                ("ssh-agent: list keys".to_owned(), self.rules.listing.clone().settle(Err))
            }
            Wanted::Sign { key, purpose } => {
                let target = format!("ssh-agent: {purpose}, with key {key}");
                let subject = Subject::Signature { key, purpose };
                let _turn = lock(&self.turn);
                let ask = |rule| self.command.session.ask(&self.command, subject, None, rule);
                (target, self.rules.signing.clone().settle(ask))
            }
            Wanted::Other(kind) => {
                let target = format!("ssh-agent: request {kind}");
                let refused =
                    Effect::denied(Op::Credential, target, Rule::fixed("default:ssh-agent"));
                // ssh offers an extension on every connection, and does without.
                return Effect { probe: kind == EXTENSION, ..refused };
            }
        };
        match settled {
            Ok(permit) => Effect::allowed(Op::Credential, target, &permit),
            Err(rule) => Effect::denied(Op::Credential, target, rule),
        }
    }
}

fn receive(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let length = u32::from_be_bytes(length) as usize;
    if length > MAX_MESSAGE {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut message = vec![0; length];
    from.read_exact(&mut message)?;
    Ok(message)
}

fn send(to: &mut impl Write, message: &[u8]) -> io::Result<()> {
    to.write_all(&framed(message))
}

fn framed(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

/// What a request is for.
#[derive(Debug, PartialEq, Eq)]
enum Wanted {
    List,
    Sign { key: String, purpose: String },
    Other(u8),
}

impl Wanted {
    fn parse(request: &[u8]) -> Self {
        let sign = |mut fields: Fields| {
            let (key, data) = (fingerprint(fields.string()?), fields.string()?);
            let purpose = log_in(Fields(data)).or_else(|| file_signature(data));
            Some(Self::Sign { key, purpose: purpose.unwrap_or("sign unknown data".to_owned()) })
        };
        match *request {
            [REQUEST_IDENTITIES] => Self::List,
            [SIGN_REQUEST, ref rest @ ..] => {
                sign(Fields(rest)).unwrap_or(Self::Other(SIGN_REQUEST))
            }
            _ => Self::Other(request.first().copied().unwrap_or_default()),
        }
    }
}

/// Describes the data of a log-in. OpenSSH's form names the server's key, which the server checks.
fn log_in(mut data: Fields) -> Option<String> {
    let _session = data.string()?;
    data.byte().filter(|&kind| kind == USERAUTH_REQUEST)?;
    let (user, _service, method) = (name(data.string()?), data.string()?, data.string()?);
    let (_has_signature, _algorithm, _key) = (data.byte()?, data.string()?, data.string()?);
    let server = match method {
        b"publickey-hostbound-v00@openssh.com" => format!("host {}", fingerprint(data.string()?)),
        _ => "any host".to_owned(),
    };
    data.0.is_empty().then(|| format!("log in to {server} as {user}"))
}

/// Describes what `ssh-keygen -Y sign` signs, as for a git commit.
fn file_signature(data: &[u8]) -> Option<String> {
    Some(format!("sign for {}", name(Fields(data.strip_prefix(b"SSHSIG")?).string()?)))
}

/// As `ssh-add -l` shows it.
fn fingerprint(key: &[u8]) -> String {
    format!("SHA256:{}", BASE64_STANDARD_NO_PAD.encode(Sha256::digest(key)))
}

/// The command chose it, so it is quoted.
fn name(bytes: &[u8]) -> String {
    format!("\"{}\"", bytes[..bytes.len().min(MAX_NAME)].escape_ascii())
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        let length = u32::from_be_bytes(self.0.split_off(..4)?.try_into().ok()?);
        self.0.split_off(..length as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn purpose(data: &[u8]) -> String {
        let request = [&[SIGN_REQUEST][..], &framed(b"key"), &framed(data), &[0; 4]].concat();
        let Wanted::Sign { purpose, .. } = Wanted::parse(&request) else { panic!("no signature") };
        purpose
    }

    #[test]
    fn a_question_says_what_is_signed() {
        let strings = |strings: &[&[u8]]| strings.iter().flat_map(|it| framed(it)).collect();
        let log_in = |method: &[u8], keys: &[&[u8]]| -> Vec<u8> {
            let who = strings(&[b"git\"\n", b"ssh-connection", method]);
            [framed(b"id"), vec![USERAUTH_REQUEST], who, vec![1], strings(keys)].concat()
        };
        let plain = log_in(b"publickey", &[b"ssh-ed25519", b"key"]);
        assert_eq!(purpose(&plain), r#"log in to any host as "git\"\n""#);
        let bound = log_in(b"publickey-hostbound-v00@openssh.com", &[b"ssh-ed25519", b"key", b""]);
        assert!(purpose(&bound).starts_with("log in to host SHA256:47DEQpj8HBSa+/TImW+5JCeu"));
        assert_eq!(purpose(&[&b"SSHSIG"[..], &framed(b"git")].concat()), r#"sign for "git""#);
        for length in 0..bound.len() {
            assert_eq!(purpose(&bound[..length]), "sign unknown data");
        }
    }

    #[test]
    fn no_other_request_is_taken_for_a_listing_or_a_signature() {
        for kind in 0..=u8::MAX {
            assert_eq!(Wanted::parse(&[kind, 0xff, 0xff, 0xff, 0xff]), Wanted::Other(kind));
        }
        assert_eq!(Wanted::parse(&[]), Wanted::Other(0));
        assert_eq!(Wanted::parse(&[REQUEST_IDENTITIES]), Wanted::List);
    }
}
