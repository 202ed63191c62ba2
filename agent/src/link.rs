//! The connection to the supervisor.

use std::io::{self, StdinLock, StdoutLock};

use tollgate_protocol::{Call, Request, Response, Task, ToolResult, wire};

use crate::Error;

pub(crate) struct Link {
    from: StdinLock<'static>,
    to: StdoutLock<'static>,
}

impl Link {
    pub(crate) fn new() -> Self {
        Self { from: io::stdin().lock(), to: io::stdout().lock() }
    }

    pub(crate) fn task(&mut self) -> Result<Task, Error> {
        wire::receive(&mut self.from)?.ok_or(Error::Closed)
    }

    /// Sends a request that has no response.
    pub(crate) fn tell(&mut self, request: &Request) -> Result<(), Error> {
        Ok(wire::send(&mut self.to, request)?)
    }

    /// Sends a request, and waits for the response.
    pub(crate) fn ask(&mut self, request: &Request) -> Result<Response, Error> {
        self.tell(request)?;
        wire::receive(&mut self.from)?.ok_or(Error::Closed)
    }

    pub(crate) fn call(&mut self, call: Call) -> Result<ToolResult, Error> {
        match self.ask(&Request::Call(call))? {
            Response::Result(result) => Ok(result),
            Response::Proceed => Err(io::Error::other("a call got no result").into()),
        }
    }
}
