//! What a reviewer may do. The server holds each of its actions until the bridge has read it, and
//! whatever is not listed here is refused.

use std::path::Path;

use serde_json::Value;

use crate::agents::text;

pub const REFUSAL: &str = "You may only read. View files with file_editor, or run git diff, log, \
    show, status, blame, ls-files or rev-parse, or cat, grep, head, tail, ls, wc or pwd, joined by \
    `|` or `&&`, with no redirection, wildcard or variable. There is no `assize` command: end your \
    final message with the JSON that your prompt describes.";

const HARMLESS_TOOLS: [&str; 5] = ["finish", "think", "glob", "grep", "task_tracker"];
const PROGRAMS: [&str; 7] = ["cat", "grep", "head", "ls", "pwd", "tail", "wc"];
const GIT_VERBS: [&str; 7] = ["blame", "diff", "log", "ls-files", "rev-parse", "show", "status"];
/// The shortest spellings of git's `--output` and `--ext-diff`, which write a file or run a
/// program.
const GIT_WRITERS: [&str; 2] = ["--ou", "--ext"];
/// The punctuation allowed in a command. None of it makes a shell run or write anything.
const PUNCTUATION: &str = " -_./:=,@^~+%'\"";

pub fn allows(tool: &str, action: &Value, directory: &Path) -> bool {
    let command = text(&action["command"]);
    match tool {
        "file_editor" => command == "view",
        // Input would go to a program that is still running, such as a pager.
        "terminal" if action["is_input"] == true => matches!(command, "" | "q" | "C-c"),
        "terminal" => {
            let mut parts = command.split("&&").flat_map(|pipeline| pipeline.split('|'));
            parts.all(|part| only_reads(part, directory))
        }
        _ => HARMLESS_TOOLS.contains(&tool),
    }
}

/// Whether one part of a command line only reads. Splitting at a quoted separator leaves a part
/// with an open quote, which is refused.
fn only_reads(command: &str, directory: &Path) -> bool {
    let plain = command.chars().all(|c| c.is_alphanumeric() || PUNCTUATION.contains(c));
    let words = shlex::split(command).filter(|_| plain).unwrap_or_default();
    match &words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        // In any other directory git might find a config that the work under review brought along.
        ["cd", to] => Path::new(to) == directory,
        ["git", "--no-pager", verb, rest @ ..] | ["git", verb, rest @ ..] => {
            let writes = |word: &&str| GIT_WRITERS.iter().any(|flag| word.starts_with(flag));
            GIT_VERBS.contains(verb) && !rest.iter().any(writes)
        }
        [program, ..] => PROGRAMS.contains(program),
        [] => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn may(tool: &str, command: &str) -> bool {
        allows(tool, &json!({ "command": command }), Path::new("/repo/tree"))
    }

    #[test]
    fn a_reviewer_can_read_the_work() {
        for command in [
            "git diff main...HEAD",
            "cd /repo/tree && git --no-pager log --oneline HEAD~3.. | head -n 20",
            "grep -rn 'fn main' src",
        ] {
            assert!(may("terminal", command), "{command}");
        }
        assert!(may("file_editor", "view") && may("finish", ""));
    }

    #[test]
    fn whatever_could_write_is_refused() {
        for command in [
            "git commit -am fix",
            "git diff --output=x",
            "git diff '--out'put=x",
            "git -c core.pager=touch log",
            "cat a > b",
            "cat a; touch b",
            "cat a\ntouch b",
            "cat a & touch b",
            "cat a | tee b",
            "cat $(touch b)",
            "cat 'a | cat '",
            "git diff *",
            "cd vendor && git status",
            "A=b cat a",
            "",
        ] {
            assert!(!may("terminal", command), "{command}");
        }
        assert!(
            !may("file_editor", "create") && !may("switch_llm", "") && !may("new_tool", "view")
        );
        let typed = json!({ "command": "ls", "is_input": true });
        assert!(!allows("terminal", &typed, Path::new("/repo/tree")));
    }
}
