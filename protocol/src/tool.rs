//! The model's tool calls, and what comes of them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tollgate_policy::Effect;

use crate::{Exit, Notice};

/// A tool and its arguments, spelt as the model spells them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "name", content = "arguments", rename_all = "snake_case", deny_unknown_fields)]
pub enum Tool {
    /// Run a command line.
    Shell {
        /// The command line.
        command: String,
        /// Seconds after which it is ended.
        #[serde(skip_serializing_if = "Option::is_none")]
        timeout: Option<u64>,
    },
    /// Show a page of a file.
    Read {
        /// The file.
        path: String,
        /// The first line to show, from 1.
        #[serde(skip_serializing_if = "Option::is_none")]
        offset: Option<u64>,
        /// The most lines to show.
        #[serde(skip_serializing_if = "Option::is_none")]
        limit: Option<u64>,
    },
    /// Create or replace a file.
    Write {
        /// The file.
        path: String,
        /// All of its new content.
        content: String,
    },
    /// Replace an exact piece of a file.
    Edit {
        /// The file.
        path: String,
        /// The piece.
        old: String,
        /// What takes its place.
        new: String,
        /// Whether to replace every occurrence. Otherwise there must be just one.
        #[serde(skip_serializing_if = "Option::is_none")]
        all: Option<bool>,
    },
    /// Find lines.
    Grep {
        /// A regular expression.
        pattern: String,
        /// The file or directory to search.
        #[serde(skip_serializing_if = "Option::is_none")]
        path: Option<String>,
        /// The files to search there.
        #[serde(skip_serializing_if = "Option::is_none")]
        glob: Option<String>,
    },
    /// Find files.
    Glob {
        /// A glob.
        pattern: String,
        /// The directory to search.
        #[serde(skip_serializing_if = "Option::is_none")]
        path: Option<String>,
    },
}

impl Tool {
    /// The name by which the model calls it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Shell { .. } => "shell",
            Self::Read { .. } => "read",
            Self::Write { .. } => "write",
            Self::Edit { .. } => "edit",
            Self::Grep { .. } => "grep",
            Self::Glob { .. } => "glob",
        }
    }

    /// The argument that says most about the call: its command, file or pattern.
    pub fn target(&self) -> &str {
        match self {
            Self::Shell { command, .. } => command,
            Self::Read { path, .. } | Self::Write { path, .. } | Self::Edit { path, .. } => path,
            Self::Grep { pattern, .. } | Self::Glob { pattern, .. } => pattern,
        }
    }

    /// Whether the tool changes nothing, whatever its arguments.
    pub fn is_read_only(&self) -> bool {
        matches!(self, Self::Read { .. } | Self::Grep { .. } | Self::Glob { .. })
    }
}

/// Tells one version of a file from another. Only the tool worker looks inside.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Stamp(pub String);

/// One call. A file tool's worker reads it on descriptor 0.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Call {
    /// What to do.
    pub tool: Tool,
    /// The version of the call's file that the model last saw.
    pub seen: Option<Stamp>,
}

/// What a file tool's worker writes on descriptor 1. Its exit status says whether the tool worked.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    /// The result, worded for the model.
    pub text: String,
    /// The version of the file that the model now knows.
    pub seen: Option<Stamp>,
}

/// A call that ran, as the supervisor observed it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Ran {
    /// The number of its receipt.
    pub receipt: u32,
    /// How its process ended.
    pub exit: Exit,
    /// What it printed. Of long output, the head and the tail.
    pub output: String,
    /// The version of the file that the model now knows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seen: Option<Stamp>,
    /// The first effects that the sandbox refused. The receipt has them all.
    pub denials: Vec<Effect>,
    /// The first things that a reviewer should know besides.
    pub notices: Vec<Notice>,
}

/// What came of a call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum ToolResult {
    /// It ran, well or not.
    Ran(Ran),
    /// The operator said no, or nobody could be asked.
    Declined,
    /// Its process could not be started.
    NotStarted {
        /// Why not.
        message: String,
    },
}
