//! Everything that the agent may ask, and when.

use std::sync::Arc;

use tollgate_protocol::{Event, Failure, MAX_RETRIES, Request, Response, Usage};

use super::{Halt, Run};
use crate::Command;

/// The most text in one reply, and the most calls.
const MAX_TEXT: usize = 4 << 20;
const MAX_CALLS: u32 = 1024;
/// The most bytes that are repeated of the agent's own words.
const MAX_WORDS: usize = 1000;

/// Where the run stands.
pub(super) enum Phase {
    /// Between turns.
    Idle,
    /// The model is writing.
    Replying { text: String, retries: u32 },
    /// This many calls of the reply are still to come, at least one.
    Calling(u32),
    /// The model has given its answer.
    Done,
}

impl Run<'_> {
    /// Does what the agent asks, and returns the next phase and any response.
    pub(super) fn answer(
        &mut self,
        agent: &Arc<Command>,
        phase: Phase,
        request: Request,
    ) -> Result<(Phase, Option<Response>), Halt> {
        let replying = |retries| Phase::Replying { text: String::new(), retries };
        let calling = |left| if left == 0 { Phase::Idle } else { Phase::Calling(left) };
        Ok(match (phase, request) {
            (Phase::Idle, Request::Turn) => {
                self.check_budget()?;
                self.totals.turns += 1;
                self.emit(&Event::TurnStarted { turn: self.totals.turns })?;
                self.turnstile.set_open(true);
                (replying(0), Some(Response::Proceed))
            }
            (Phase::Replying { mut text, retries }, Request::Text(more)) => {
                text += &more;
                if text.len() > MAX_TEXT {
                    return Err(Halt::error("the model's reply is over 4 MiB"));
                }
                if !more.is_empty() {
                    self.emit(&Event::TextDelta { text: more })?;
                }
                (Phase::Replying { text, retries }, None)
            }
            (Phase::Replying { retries, .. }, Request::Retry { reason, delay_ms })
                if retries < MAX_RETRIES =>
            {
                self.emit(&Event::Retrying { reason: clip(&reason), delay_ms })?;
                self.turnstile.set_open(true);
                (replying(retries + 1), Some(Response::Proceed))
            }
            (Phase::Replying { text, .. }, Request::Reply { usage, calls }) => {
                self.turnstile.set_open(false);
                if calls > MAX_CALLS {
                    return Err(Halt::error("the model's reply holds over 1,024 calls"));
                }
                add(&mut self.totals.usage, usage);
                self.emit(&Event::TurnCompleted { text, calls, usage })?;
                (if calls == 0 { Phase::Done } else { calling(calls) }, None)
            }
            (Phase::Calling(left), Request::Call(call)) => {
                (calling(left - 1), Some(Response::Result(self.call(agent, &call)?)))
            }
            (Phase::Calling(left), Request::Reject { name, message }) => {
                self.emit(&Event::ToolRejected { name: clip(&name), message: clip(&message) })?;
                (calling(left - 1), None)
            }
            (_, Request::Fail(reason)) => return Err(Halt::error(clip(&reason))),
            _ => return Err(breach("a request came out of turn")),
        })
    }

    fn check_budget(&self) -> Result<(), Halt> {
        let Usage { input_tokens, output_tokens } = self.totals.usage;
        let tokens = input_tokens.saturating_add(output_tokens);
        let message = match (self.plan.max_turns, self.plan.max_tokens) {
            (Some(most), _) if self.totals.turns >= most => format!("--max-turns {most} ran out"),
            (_, Some(most)) if tokens >= most => format!("--max-tokens {most} ran out at {tokens}"),
            _ => return Ok(()),
        };
        Err(Halt::new(Failure::Budget, message))
    }
}

pub(super) fn breach(how: &str) -> Halt {
    Halt::new(Failure::Protocol, format!("the agent broke the protocol: {}", clip(how)))
}

fn add(total: &mut Usage, more: Usage) {
    total.input_tokens = total.input_tokens.saturating_add(more.input_tokens);
    total.output_tokens = total.output_tokens.saturating_add(more.output_tokens);
}

fn clip(words: &str) -> String {
    words[..words.floor_char_boundary(MAX_WORDS)].to_owned()
}
