//! What an operator sees of an agent run. Only the supervisor makes events.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Tool, ToolResult, Usage};

/// Why a run did not finish.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Failure {
    /// The command line or the configuration is not valid.
    Usage,
    /// The model's server, the agent or Tollgate failed.
    Error,
    /// The agent broke the protocol.
    Protocol,
    /// The model finished, but `--fail-on-denial` saw a denial.
    Denial,
    /// The turns, the tokens or the time ran out.
    Budget,
    /// The operator stopped the run.
    Interrupted,
    /// Nobody reads the output any more.
    OutputClosed,
}

impl Failure {
    /// The exit status of `exec`.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Error | Self::Protocol | Self::OutputClosed => 1,
            Self::Usage => 2,
            Self::Denial => 3,
            Self::Budget => 4,
            Self::Interrupted => 130,
        }
    }
}

/// What a run came to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Totals {
    /// The turns begun.
    pub turns: u32,
    /// The tokens used.
    pub usage: Usage,
    /// The effects that the sandbox refused to tool calls.
    pub denials: u64,
    /// The tool calls that were not approved.
    pub declined: u64,
}

/// One step of an agent run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// The first event.
    ExecStarted {
        /// The session's id.
        session: String,
        /// The model, as `PROVIDER/NAME`.
        model: String,
        /// What the model was asked, piped input included.
        prompt: String,
    },
    /// The model is being asked.
    TurnStarted {
        /// The turn's number, from 1.
        turn: u32,
    },
    /// The model wrote this much more. The journal keeps only the whole.
    TextDelta {
        /// The new text.
        text: String,
    },
    /// The model will be asked again, and the turn's text so far is void.
    Retrying {
        /// What went wrong, in the agent's words.
        reason: String,
        /// How long the agent will wait first.
        delay_ms: u64,
    },
    /// The model's reply is whole.
    TurnCompleted {
        /// All that it wrote.
        text: String,
        /// How many tool calls follow. With none, `text` is the final answer.
        calls: u32,
        /// What it cost.
        usage: Usage,
    },
    /// The model made a call that is not valid, so nothing ran.
    ToolRejected {
        /// The tool that it named.
        name: String,
        /// What it is told, in the agent's words.
        message: String,
    },
    /// The model made a call.
    ToolStarted {
        /// The call's number in the run, from 1.
        call: u64,
        /// The tool and its arguments.
        tool: Tool,
    },
    /// The call is over.
    ToolCompleted {
        /// The call's number.
        call: u64,
        /// What came of it.
        result: ToolResult,
    },
    /// The last event of a run that finished.
    ExecCompleted {
        /// Tollgate's exit status.
        exit_code: u8,
        /// What the run came to.
        #[serde(flatten)]
        totals: Totals,
    },
    /// The last event of any other run.
    ExecFailed {
        /// Tollgate's exit status.
        exit_code: u8,
        /// The kind of failure.
        reason: Failure,
        /// What happened.
        message: String,
        /// What the run came to.
        #[serde(flatten)]
        totals: Totals,
    },
}
