//! Drivers: how to launch each agent program, and how to read what it prints.
//!
//! A driver holds no state and no rule. The supervisor feeds the program's output through it as it
//! comes, and the [`Account`](assize_projections::account::Account) that results goes to the rules.

mod claude;
mod codex;
mod gemini;
mod opencode;
pub mod openhands;
mod stream;
mod stream_state;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use assize_projections::config::{self, Agent, Target};
use serde_json::Value;

pub use self::stream::{LONGEST_EVENT, Listener};
pub use self::stream_state::StreamState;

/// For a reviewer whose shell takes only some commands.
const READ_ONLY_NOTE: &str = "You are read-only. Your shell runs `assize`, and `git diff`, `log`, \
    `show` and `status` with plain arguments; it refuses redirection and here-documents. To send a \
    report, write `echo '{...}' | assize report -`.";

pub trait Driver: Sync {
    /// The prompt goes to standard input, and the working directory is the request's.
    fn invoke(&self, request: &Request) -> io::Result<Invocation>;

    /// Takes in one JSON object from standard output. It may have any shape.
    fn on_event(&self, event: &Value, state: &mut StreamState);

    /// Takes in one line of standard error.
    fn on_stderr(&self, _line: &str, _hearing: &mut StreamState) {}

    /// The program has exited by itself with `code`.
    fn conclude(&self, _code: i32, _hearing: &mut StreamState) {}

    /// What a person would want to read of one event. `None` if the event is of an unknown kind.
    fn narrate(&self, event: &Value) -> Option<Vec<Remark>>;
}

/// `None` for a plain command, whose output means nothing to us.
pub fn driver(kind: config::Driver) -> Option<&'static dyn Driver> {
    match kind {
        config::Driver::Claude => Some(&claude::Claude),
        config::Driver::Codex => Some(&codex::Codex),
        config::Driver::Opencode => Some(&opencode::OpenCode),
        config::Driver::Gemini => Some(&gemini::Gemini),
        config::Driver::Openhands => Some(&openhands::Openhands),
        _ => None,
    }
}

pub struct Request<'a> {
    /// Names the execution, and differs between installations.
    pub marker: &'a str,
    pub target: &'a Target,
    pub agent: &'a Agent,
    /// Whether the agent must be unable to change anything, while it can still use the worker verbs.
    pub read_only: bool,
    pub directory: &'a Path,
    /// Where a commit made there is written. Empty outside a worktree.
    pub git_dirs: &'a [PathBuf],
    /// The execution's own directory, for files that the launch needs.
    pub scratch: &'a Path,
    /// What the program will inherit, with the worker's `ASSIZE_*` variables.
    pub environment: &'a BTreeMap<OsString, OsString>,
}

#[derive(Debug, Default)]
pub struct Invocation {
    pub argv: Vec<String>,
    pub environment: Vec<(&'static str, String)>,
    /// Ends the prompt: what the agent must know about the way in which it was launched.
    pub note: Option<&'static str>,
    /// Whether the agent cannot run git, so that its prompt must hold the change under review.
    pub lacks_git: bool,
}

/// One thing that happened in an agent's stream, for people.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Remark {
    Message(String),
    /// A piece of a message, which the next piece continues.
    Fragment(String),
    Command(String),
    /// A call of any other tool.
    Tool(String),
    /// What a command or a tool answered.
    Result(String),
    /// From the program, not from the model.
    Notice(String),
    Error(String),
}

impl Request<'_> {
    /// The program, then `fixed`, then the target's own arguments.
    fn invocation(&self, fixed: &[&str]) -> Invocation {
        let program = self.target.bin.as_deref().unwrap_or(self.target.driver.name());
        let mut invocation = Invocation::default();
        invocation.args([program]).args(fixed).args(&self.target.args);
        invocation
    }

    /// The `assize` command, for a program that starts it without looking at the PATH.
    fn own_program(&self) -> &str {
        self.environment
            .get(OsStr::new("ASSIZE_BIN"))
            .and_then(|it| it.to_str())
            .unwrap_or("assize")
    }

    fn conversation(&self) -> Option<&str> {
        self.agent.resumes.as_ref().map(|conversation| conversation.id.as_str())
    }
}

impl Invocation {
    fn args(&mut self, arguments: impl IntoIterator<Item = impl ToString>) -> &mut Self {
        self.argv.extend(arguments.into_iter().map(|argument| argument.to_string()));
        self
    }

    fn option(&mut self, flag: &str, value: Option<impl AsRef<str>>) -> &mut Self {
        self.args(value.iter().flat_map(|value| [flag, value.as_ref()]))
    }
}

impl Remark {
    fn began(conversation: &Value) -> Self {
        Self::Notice(format!("conversation {}", text(conversation)))
    }
    /// A call of the tool `name`, where the one named `shell` runs commands.
    fn call(shell: &str, name: &Value, input: &Value) -> Self {
        match input["command"].as_str() {
            Some(command) if name == shell => Self::Command(command.into()),
            _ => Self::Tool(format!("{} {input}", text(name))),
        }
    }
}

/// Empty for anything but a string.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Empty for anything but a list.
fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The sum of those of `counts` that are there.
fn sum<const N: usize>(counts: [&Value; N]) -> Option<u64> {
    counts.into_iter().filter_map(Value::as_u64).reduce(u64::saturating_add)
}

/// The whole number that follows the first `label` in `line`.
fn number_after(line: &str, label: &str) -> Option<u64> {
    line.split_once(label)?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// One line of an agent's standard output, for people. `None` if the driver makes nothing of it.
pub fn narrate(kind: config::Driver, line: &str) -> Option<Vec<Remark>> {
    driver(kind)?.narrate(&stream::event_in(line)?)
}

#[cfg(test)]
mod tests;
