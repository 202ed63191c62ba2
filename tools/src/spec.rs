//! What the model is told of each tool, and the checking of its calls.

use serde_json::{Map, Value, json};
use tollgate_protocol::{Tool, wire};

/// The longest single argument that Linux passes to a program, less its NUL.
const MAX_COMMAND: usize = (128 << 10) - 1;

/// One tool, as the model sees it. Every byte here is paid for on every turn.
pub struct Spec {
    /// Its name.
    pub name: &'static str,
    /// What it does.
    pub description: &'static str,
    /// The name, JSON type and any description of each argument, the required ones first.
    arguments: &'static [(&'static str, &'static str, &'static str)],
    required: usize,
    example: &'static str,
}

/// The tools.
pub const SPECS: &[Spec] = &[
    Spec {
        name: "shell",
        description: "Run a command in the workspace and return its output and exit status. Each \
            call is a new shell with no input, and its background processes end with it.",
        arguments: &[
            ("command", "string", "The command line."),
            ("timeout", "integer", "Seconds to allow. Default 600."),
        ],
        required: 1,
        example: r#"{"command": "make test"}"#,
    },
    Spec {
        name: "read",
        description: "Read a file, as numbered lines.",
        arguments: &[
            ("path", "string", ""),
            ("offset", "integer", "The first line to show, from 1."),
            ("limit", "integer", "The most lines to show. Default 2000."),
        ],
        required: 1,
        example: r#"{"path": "src/main.c"}"#,
    },
    Spec {
        name: "write",
        description: "Create a file and its directories, or replace a file that you have read.",
        arguments: &[("path", "string", ""), ("content", "string", "The whole content.")],
        required: 2,
        example: r#"{"path": "notes.txt", "content": "first line\n"}"#,
    },
    Spec {
        name: "edit",
        description: "Replace exact text in a file.",
        arguments: &[
            ("path", "string", ""),
            ("old", "string", "Text that occurs once, with its indentation and no line numbers."),
            ("new", "string", "The text to put in its place."),
            ("all", "boolean", "Replace every occurrence."),
        ],
        required: 3,
        example: r#"{"path": "src/main.c", "old": "return 1;", "new": "return 0;"}"#,
    },
    Spec {
        name: "grep",
        description: "Find lines in files, as path:line:text. Skips what git ignores.",
        arguments: &[
            ("pattern", "string", "A ripgrep regular expression. Begin with (?i) to ignore case."),
            ("path", "string", "The file or directory to search. Default: the workspace."),
            ("glob", "string", "Search only such files, for example *.rs."),
        ],
        required: 1,
        example: r#"{"pattern": "fn main", "glob": "*.rs"}"#,
    },
    Spec {
        name: "glob",
        description: "List files by name. Skips what git ignores.",
        arguments: &[
            ("pattern", "string", "For example src/**/*.rs. Without a slash, any depth matches."),
            ("path", "string", "The directory to search. Default: the workspace."),
        ],
        required: 1,
        example: r#"{"pattern": "src/**/*.rs"}"#,
    },
];

impl Spec {
    /// The JSON Schema of its arguments, in the subset that every provider accepts.
    pub fn schema(&self) -> Value {
        let property = |&(name, kind, about): &(&str, &str, &str)| match about {
            "" => (name.to_owned(), json!({"type": kind})),
            _ => (name.to_owned(), json!({"type": kind, "description": about})),
        };
        let properties: Map<String, Value> = self.arguments.iter().map(property).collect();
        let required: Vec<&str> =
            self.arguments[..self.required].iter().map(|argument| argument.0).collect();
        json!({"type": "object", "properties": properties, "required": required})
    }
}

/// Turns a model's call into a typed one, or into a message that shows the right call.
pub fn parse(name: &str, arguments: &Value) -> Result<Tool, String> {
    let Some(spec) = SPECS.iter().find(|spec| spec.name == name) else {
        let names: Vec<&str> = SPECS.iter().map(|spec| spec.name).collect();
        return Err(format!("There is no tool `{name}`. The tools are {}.", names.join(", ")));
    };
    check(spec, arguments).map_err(|fault| {
        format!("Nothing was done: {fault}. A valid call: {name} {}", spec.example)
    })
}

fn check(spec: &Spec, arguments: &Value) -> Result<Tool, String> {
    if !arguments.is_object() {
        return Err("the arguments are not a JSON object".to_owned());
    }
    let call = json!({"name": spec.name, "arguments": arguments}).to_string();
    if call.len() > wire::MAX_MESSAGE / 2 {
        return Err(format!("the arguments are over {} MiB", wire::MAX_MESSAGE >> 21));
    }
    // The parser's position would point into our wrapping, which the model never wrote.
    let tool: Tool = serde_json::from_str(&call).map_err(|error| {
        let message = error.to_string();
        message.rsplit_once(" at line ").map_or(&*message, |(fault, _)| fault).to_owned()
    })?;
    let (first, ..) = spec.arguments[0];
    match tool.target() {
        "" => Err(format!("`{first}` is empty")),
        target if target.contains('\0') => Err(format!("`{first}` holds a NUL")),
        target if target.len() > MAX_COMMAND => Err(format!("`{first}` is over 128 KiB")),
        _ => Ok(tool),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_schema_and_example_fits_its_type() {
        for spec in SPECS {
            let mut arguments: Value = serde_json::from_str(spec.example).unwrap();
            assert_eq!(parse(spec.name, &arguments).unwrap().name(), spec.name);
            for (index, &(name, kind, _)) in spec.arguments.iter().enumerate() {
                arguments[name] = Value::Null;
                assert_eq!(parse(spec.name, &arguments).is_err(), index < spec.required, "{name}");
                arguments[name] = match kind {
                    "string" => json!("a"),
                    "integer" => json!(1),
                    _ => json!(true),
                };
                parse(spec.name, &arguments).unwrap();
            }
        }
    }

    #[test]
    fn a_bad_call_is_shown_the_right_one() {
        assert_eq!(
            parse("read", &json!({"file": "a"})).unwrap_err(),
            "Nothing was done: unknown field `file`, expected one of `path`, `offset`, `limit`. \
             A valid call: read {\"path\": \"src/main.c\"}"
        );
        for bad in [json!("{\"command\": \"l"), json!({"command": ""}), json!({"command": "\0"})] {
            assert!(parse("shell", &bad).unwrap_err().ends_with(r#"{"command": "make test"}"#));
        }
        assert!(parse("bash", &json!({})).unwrap_err().contains("shell, read, write, edit"));
    }
}
