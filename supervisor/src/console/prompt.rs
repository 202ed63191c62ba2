//! Asks a question on the operator's terminal.
//!
//! The command's output is held back meanwhile, and its input is cut off. It has no way to write
//! to this terminal's input, so whatever it prints, only the operator can answer.

use std::io;
use std::time::Duration;

use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use tollgate_policy::text;
use tollgate_protocol::{Answer, Question, Subject};

use super::{Terminal, relay};
use crate::{Operator, lock};

/// A key counts only after this long without input, so none that was meant for the command does.
const QUIET: Duration = Duration::from_millis(400);
const TICK: Duration = Duration::from_millis(100);
/// Undoes what a command could have set to garble the question: colours, character sets, a hidden
/// cursor, no wrapping, a scrolling region, and output held for a synchronised update.
const RESET: &str = "\x18\x1b[0m\x1b(B\x0f\x1b[?25h\x1b[?7h\x1b[?2026l\x1b7\x1b[r\x1b8\r\n\x1b[J";
const CHOICES: &str = "  [y] once  [s] this session  [a] always here  [n] no  [q] no and stop: ";
const MAX_COMMAND: usize = 200;

impl Operator for Terminal {
    fn ask(&self, question: &Question, is_over: &dyn Fn() -> bool) -> Option<Answer> {
        let _state = lock(&self.state);
        let before = tcgetattr(self.keyboard).ok().filter(|_| self.is_foreground())?;
        let mut raw = before.clone();
        raw.make_raw();
        tcsetattr(self.keyboard, OptionalActions::Flush, &raw).ok()?;
        let answer = self.converse(question, is_over).ok().flatten();
        let _ = self.say(&format!("{}\r\n", answer.map_or("no answer, so no", describe)));
        let _ = tcsetattr(self.keyboard, OptionalActions::Flush, &before);
        answer
    }
}

impl Terminal {
    fn say(&self, words: &str) -> io::Result<()> {
        Ok(relay::write_all(self.screen, words.as_bytes())?)
    }

    fn converse(
        &self,
        question: &Question,
        is_over: &dyn Fn() -> bool,
    ) -> io::Result<Option<Answer>> {
        let (mut buffer, mut is_shown, mut is_quiet) = ([0; 256], false, false);
        while !is_over() {
            if self.has_input(Some(if is_quiet { TICK } else { QUIET }))? {
                let length = rustix::io::read(self.keyboard, &mut buffer)?;
                match key(&buffer[..length])
                    .filter(|&answer| is_quiet || answer == Answer::Stop && buffer[0] == 3)
                {
                    None if length > 0 => is_quiet = false,
                    answer => return Ok(answer),
                }
            } else {
                is_quiet = true;
                if !std::mem::replace(&mut is_shown, true) {
                    self.say(&format!("{RESET}{}{CHOICES}", render(question)))?;
                }
            }
        }
        Ok(None)
    }
}

/// One key, alone. A paste, or a terminal's reply to a query, is longer.
fn key(typed: &[u8]) -> Option<Answer> {
    let ([key] | [key, b'\r' | b'\n']) = typed else { return None };
    match key.to_ascii_lowercase() {
        b'y' => Some(Answer::Once),
        b's' => Some(Answer::Session),
        b'a' => Some(Answer::Always),
        b'n' => Some(Answer::No),
        b'q' | 3 => Some(Answer::Stop),
        _ => None,
    }
}

fn describe(answer: Answer) -> &'static str {
    match answer {
        Answer::Once => "once",
        Answer::Session => "this session",
        Answer::Always => "always here",
        Answer::No => "no",
        Answer::Stop => "no, and stop",
    }
}

fn render(question: &Question) -> String {
    let mut lines =
        format!("\x1b[1mtollgate: {}?\x1b[0m\r\n", text::line(&question.subject.to_string()));
    if let Some(program) = &question.program {
        lines += &format!("  program  {}\r\n", text::line(program));
    }
    if !matches!(question.subject, Subject::Tool { .. }) {
        lines += &format!(
            "  command  {}\r\n",
            text::shorten(&text::command_line(&question.command), MAX_COMMAND)
        );
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lone_key_answers() {
        assert_eq!(key(b"Y\r"), Some(Answer::Once));
        for typed in [&b"yes"[..], b"\x1b[?1;2$y", b"\r", b""] {
            assert_eq!(key(typed), None);
        }
    }
}
