//! Words what came of a call for the model.

use tollgate_protocol::{Exit, Ran, Tool, ToolResult, text};

/// What the model is told about `result`, which came of calling `tool`.
pub fn describe(tool: &Tool, result: &ToolResult) -> String {
    match result {
        ToolResult::Ran(ran) => describe_run(tool, ran),
        ToolResult::Declined => "The user did not approve this call, so it did not run. Don't \
            repeat it or work around it. Do what you can without it, and say what is left."
            .to_owned(),
        ToolResult::NotStarted { message } => format!("The call could not be started: {message}"),
    }
}

fn describe_run(tool: &Tool, ran: &Ran) -> String {
    let is_shell = matches!(tool, Tool::Shell { .. });
    let mut lines: Vec<String> = Vec::new();
    if !ran.output.is_empty() {
        lines.push(ran.output.trim_end_matches('\n').to_owned());
    }
    lines.extend(match &ran.exit {
        Exit::Code(code) => is_shell.then(|| format!("[exit status {code}]")),
        Exit::Signal(signal) => Some(format!("[ended by signal {signal}]")),
        Exit::TimeoutMs(ms) => Some(format!("[timed out after {} s]", *ms as f64 / 1000.0)),
        Exit::Limit { rule, .. } => Some(format!("[reached a limit of the sandbox: {rule}]")),
        Exit::Error(message) => Some(format!("[the sandbox failed: {message}]")),
    });
    // A file tool that worked has already said what it left out.
    if !ran.denials.is_empty() && (is_shell || ran.exit != Exit::Code(0)) {
        lines.push("The sandbox refused:".to_owned());
        lines.extend(ran.denials.iter().map(|denial| {
            let remedy = denial.remedy().map(|flag| format!("; the user can allow it with {flag}"));
            let (target, remedy) = (text::line(&denial.target), remedy.unwrap_or_default());
            format!("- {} {target} (rule {}{remedy})", denial.op, denial.rule)
        }));
        lines.push(
            "This is policy, not a fault: a retry or another route won't help. Go on without \
             it, or tell the user what you need."
                .to_owned(),
        );
    }
    let notices = ran.notices.iter();
    lines.extend(notices.map(|it| format!("Note: {}: {}", text::line(&it.target), it.message)));
    lines.join("\n")
}
