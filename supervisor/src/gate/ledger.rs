//! One command's dealings with the network, as its receipt will tell them.
//!
//! Each destination gets a line before it is first dialled, and each refusal a line when a thread
//! first meets it. A thousand requests to one host add only a line of totals when the command ends.

use std::collections::{BTreeMap, HashSet};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use rustix::io::Errno;
use tollgate_policy::{Effect, Op, Permit, Rule, Traffic, net};

use crate::{Command, lock};

/// How long the end of a command waits for an upload that makes no progress.
const STALL: Duration = Duration::from_secs(5);

pub(super) struct Ledger {
    pub(super) command: Arc<Command>,
    allowed: Mutex<BTreeMap<Line, Arc<Tally>>>,
    refused: Mutex<HashSet<(Op, String, Rule, u32)>>,
    /// How many relayed connections may still hold bytes that the command sent.
    uploads: Mutex<usize>,
    uploaded: Condvar,
}

/// What sets one allowed effect apart from another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Line {
    op: Op,
    target: String,
    rule: Rule,
    address: Option<SocketAddr>,
    notes: Vec<String>,
}

impl Line {
    pub(super) fn new(op: Op, target: impl Into<String>, permit: &Permit) -> Self {
        Self {
            op,
            target: target.into(),
            rule: permit.rule().clone(),
            address: None,
            notes: Vec::new(),
        }
    }

    pub(super) fn at(self, address: SocketAddr) -> Self {
        Self { address: Some(address), ..self }
    }

    pub(super) fn noting(mut self, note: Option<impl Into<String>>) -> Self {
        self.notes.extend(note.map(Into::into));
        self
    }

    fn effect(&self, pid: u32, bytes: [Option<u64>; 2]) -> Effect {
        let [sent, received] = bytes;
        let traffic =
            |address: SocketAddr| Traffic { address: address.to_string(), sent, received };
        Effect {
            decision: tollgate_policy::Decision::Allow,
            pid: Some(pid),
            detail: (!self.notes.is_empty()).then(|| self.notes.join(", ")),
            traffic: self.address.map(traffic),
            ..Effect::denied(self.op, &self.target, self.rule.clone())
        }
    }
}

/// The running totals of one [`Line`].
#[derive(Debug, Default)]
pub(super) struct Tally {
    pid: u32,
    is_relayed: AtomicBool,
    pub(super) sent: AtomicU64,
    pub(super) received: AtomicU64,
    pub(super) is_other_protocol: AtomicBool,
}

/// A relayed connection's claim that the command's end should wait for it.
pub(super) struct Upload {
    tally: Arc<Tally>,
    ledger: Option<Arc<Ledger>>,
}

impl Upload {
    pub(super) fn tally(&self) -> &Tally {
        &self.tally
    }

    pub(super) fn finish(&mut self) {
        if let Some(ledger) = self.ledger.take() {
            *lock(&ledger.uploads) -= 1;
            ledger.uploaded.notify_all();
        }
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        self.finish();
    }
}

impl Ledger {
    pub(super) fn new(command: &Arc<Command>) -> Self {
        let (allowed, refused, uploads, uploaded) = Default::default();
        Self { command: Arc::clone(command), allowed, refused, uploads, uploaded }
    }

    /// Records what is about to be done. What can't be recorded must not be.
    pub(super) fn allow(&self, line: Line, pid: u32) -> Result<Arc<Tally>, Errno> {
        let mut allowed = lock(&self.allowed);
        if let Some(tally) = allowed.get(&line) {
            return Ok(Arc::clone(tally));
        }
        self.command.record(line.effect(pid, [None; 2])).map_err(|_| Errno::IO)?;
        let tally = Arc::new(Tally { pid, ..Tally::default() });
        allowed.insert(line, Arc::clone(&tally));
        Ok(tally)
    }

    /// Records a refusal, and returns the error that the caller should get.
    pub(super) fn refuse(&self, effect: Effect, pid: u32) -> Errno {
        let is_absent = effect.rule == net::NO_LISTENER;
        let mut refused = lock(&self.refused);
        if refused.insert((effect.op, effect.target.clone(), effect.rule.clone(), pid)) {
            let probe = effect.probe || is_absent;
            // The refusal stands whether or not it could be recorded.
            let _ = self.command.record(Effect { pid: Some(pid), probe, ..effect });
        }
        if is_absent { Errno::CONNREFUSED } else { Errno::ACCESS }
    }

    pub(super) fn upload(self: &Arc<Self>, tally: Arc<Tally>) -> Upload {
        *lock(&self.uploads) += 1;
        tally.is_relayed.store(true, Relaxed);
        Upload { tally, ledger: Some(Arc::clone(self)) }
    }

    /// Lets the relay deliver what the command wrote before it ended, and records the totals.
    pub(super) fn close(&self) {
        let sent = || lock(&self.allowed).values().map(|tally| tally.sent.load(Relaxed)).sum();
        let mut progress: Option<u64> = None;
        while progress.replace(sent()) != progress {
            let wait = self.uploaded.wait_timeout_while(lock(&self.uploads), STALL, |n| *n > 0);
            if !wait.unwrap_or_else(PoisonError::into_inner).1.timed_out() {
                break;
            }
        }
        let allowed = lock(&self.allowed);
        for (line, tally) in allowed.iter().filter(|(_, tally)| tally.is_relayed.load(Relaxed)) {
            let bytes = [&tally.sent, &tally.received].map(|count| Some(count.load(Relaxed)));
            let protocol = tally.is_other_protocol.load(Relaxed).then_some(net::NOT_WEB);
            let effect = line.clone().noting(protocol).effect(tally.pid, bytes);
            let _ = self.command.record(effect);
        }
    }
}
