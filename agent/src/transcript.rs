//! The conversation, in no provider's form. It only grows, so each request extends the one before
//! and the provider's cache stays valid.

use serde_json::Value;
use tollgate_protocol::Usage;

pub(crate) enum Message {
    User(String),
    /// A reply of the model's, in the order that it was written.
    Assistant(Vec<Part>),
    /// One for each call of the reply before.
    Results(Vec<CallResult>),
}

pub(crate) enum Part {
    Text(String),
    Call(ModelCall),
    /// Reasoning, its signature, or whatever else the provider wants back untouched.
    Opaque(Value),
}

/// A tool call as the model made it, valid or not.
pub(crate) struct ModelCall {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) arguments: Value,
    pub(crate) signatures: Option<Vec<String>>,
}

pub(crate) struct CallResult {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) text: String,
}

/// Why the model stopped writing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    Finished,
    /// It ran into its limit on output.
    Truncated,
    /// The provider stopped it, and gave this reason.
    Filtered(String),
}

/// A reply whose stream reached its end.
pub(crate) struct Reply {
    pub(crate) parts: Vec<Part>,
    pub(crate) stop: Stop,
    pub(crate) usage: Usage,
}

impl Reply {
    pub(crate) fn calls(&self) -> impl Iterator<Item = &ModelCall> {
        self.parts.iter().filter_map(|part| match part {
            Part::Call(call) => Some(call),
            _ => None,
        })
    }
}
