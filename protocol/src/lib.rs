//! The requests, events and receipts that Tollgate's processes exchange.
//!
//! Types only. A client can depend on this crate without gaining any way to act.

mod entry;
mod question;
mod receipt;

pub use entry::{Entry, SessionKind};
pub use question::{Answer, Question, Subject};
pub use receipt::{Enforcement, Exit, Notice, Receipt, Role, Start};
pub use tollgate_policy::{Decision, Effect, Op, Reads, Rule, Traffic, text};

/// The version of the protocol, of the journal and of `show --json`.
pub const VERSION: u32 = 1;
