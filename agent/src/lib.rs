//! The agent: the loop between a model and its tools.
//!
//! It runs confined, with no files, no keys and one TCP port, on which the supervisor's proxy
//! stands in for the model's server. It asks the supervisor for each turn and each tool call, and
//! budgets, approvals and the record all live there. Running the loop inside the supervisor was
//! rejected: it parses whatever a remote server sends, with many libraries, and that should not
//! happen beside the keys.

mod link;
mod model;
mod prompt;
mod retry;
mod run;
mod transcript;

use std::io;
use std::process::ExitCode;

use tollgate_protocol::Request;

/// Why the agent can't go on.
#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("{0}")]
    Model(String),
    /// The supervisor ends a run by closing the connection.
    #[error("the supervisor ended the run")]
    Closed,
}

/// The whole life of the agent's process. The supervisor is on descriptors 0 and 1.
pub fn serve() -> ExitCode {
    let mut link = link::Link::new();
    match run::run(&mut link) {
        Ok(()) | Err(Error::Closed) => ExitCode::SUCCESS,
        Err(error) => {
            // If this fails too, there is nobody left to tell.
            let _ = link.tell(&Request::Fail(error.to_string()));
            ExitCode::FAILURE
        }
    }
}
