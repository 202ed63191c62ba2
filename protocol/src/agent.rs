//! All that the agent and the supervisor say to each other.
//!
//! The supervisor sends a [`Task`]. From then on the agent sends [`Request`]s, in this order:
//!
//! ```text
//! ( turn  (text | retry)*  reply  (call | reject){calls} )+      and at any point: fail
//! ```
//!
//! `turn`, `retry` and `call` wait for a [`Response`]. A `reply` without calls ends the run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Call, ToolResult};

/// How often one turn's request may be sent again.
pub const MAX_RETRIES: u32 = 4;

/// The wire format of a model's server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Provider {
    /// Anthropic Messages.
    Anthropic,
    /// OpenAI Responses.
    Openai,
    /// Chat Completions, from any server.
    OpenaiChat,
    /// Gemini's `streamGenerateContent`.
    Gemini,
    /// Chat Completions, from OpenRouter.
    Openrouter,
    /// Ollama's own chat API.
    Ollama,
}

/// All that the agent is given.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Task {
    /// The wire format to speak.
    pub provider: Provider,
    /// The model's name there.
    pub model: String,
    /// The supervisor's proxy for the model's server.
    pub base_url: String,
    /// What to send in place of a key.
    pub placeholder: String,
    /// The directory that tools work in.
    pub workspace: String,
    /// The shell that runs commands.
    pub shell: String,
    /// What the user wants.
    pub prompt: String,
}

/// Tokens, as the agent reports them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Usage {
    /// Sent to the model, cached ones included.
    pub input_tokens: u64,
    /// Written by the model.
    pub output_tokens: u64,
}

/// What the agent may ask. It can repeat what the model said, but states no fact of its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Request {
    /// Let me send the model one request.
    Turn,
    /// The model wrote this much more.
    Text(String),
    /// The request failed. Forget its text, and let me send it again.
    Retry {
        /// What went wrong.
        reason: String,
        /// How long the agent will wait first.
        delay_ms: u64,
    },
    /// The model's reply is whole.
    Reply {
        /// What it cost.
        usage: Usage,
        /// How many tool calls it holds.
        calls: u32,
    },
    /// Run the reply's next call.
    Call(Call),
    /// The reply's next call is not valid.
    Reject {
        /// The tool that the model named.
        name: String,
        /// What the model is told.
        message: String,
    },
    /// I can't go on, for this reason.
    Fail(String),
}

/// The supervisor's answer to a request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Response {
    /// The proxy will pass one request.
    Proceed,
    /// What came of the call.
    Result(ToolResult),
}
