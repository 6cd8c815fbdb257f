//! Parsing YAML into a tree with line numbers. Aliases and merges are resolved within limits.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use assize_core::text::NESTING_LIMIT;
use regex_lite::{Captures, Regex};
use saphyr_parser::{Event, Parser, ScalarStyle, ScanError, StrInput};
use serde::de::IgnoredAny;

use super::FILE_LIMIT;
use super::decode::size;
use super::report::{Report, quote};

const QUOTE_IT: &str = "put quotes around text that holds `: ` or starts with punctuation";

#[derive(Clone)]
pub(super) struct Node {
    /// The line on which the node starts. A value in a mapping has the line of its key.
    pub line: u32,
    pub value: Rc<Value>,
    /// Roughly how many bytes the node would take with its aliases expanded.
    weight: u64,
    height: usize,
}

pub(super) enum Value {
    /// The text as written. The code that reads the value decides whether it is a number.
    Scalar {
        text: String,
        plain: bool,
    },
    List(Vec<Node>),
    Map(Vec<(Rc<str>, Node)>),
}

impl Node {
    fn new(line: u32, value: Value) -> Self {
        let children: Vec<(usize, &Node)> = match &value {
            Value::Scalar { text, .. } => {
                return Self {
                    line,
                    weight: text.len() as u64 + 1,
                    height: 0,
                    value: value.into(),
                };
            }
            Value::List(items) => items.iter().map(|item| (0, item)).collect(),
            Value::Map(entries) => entries.iter().map(|(key, node)| (key.len(), node)).collect(),
        };
        let weight = children.iter().map(|(key, node)| *key as u64 + node.weight).sum::<u64>() + 1;
        let height = children.iter().map(|(_, node)| node.height).max().unwrap_or(0) + 1;
        Self { line, weight, height, value: value.into() }
    }

    pub fn null() -> Self {
        Self::new(1, Value::Scalar { text: String::new(), plain: true })
    }

    pub fn is_null(&self) -> bool {
        matches!(&*self.value, Value::Scalar { text, plain: true }
            if matches!(text.as_str(), "" | "~" | "null" | "Null" | "NULL"))
    }
}

/// Parses `text`, which follows `lines_before` other lines in its file. An empty document is null.
/// Returns `None` if an error left nothing to read.
pub(super) fn parse(text: &str, lines_before: u32, report: &Report) -> Option<Node> {
    let text = join_surrogates(text);
    let (events, anchors) = (Parser::new_from_str(&text), BTreeMap::new());
    let (last_line, expanded_bytes) = (text.lines().count().max(1), text.len() as u64);
    Builder { text: &text, events, lines_before, report, anchors, last_line, expanded_bytes }
        .document()
}

/// Decodes the pairs of UTF-16 escapes that JSON allows, which the YAML parser does not read.
fn join_surrogates(text: &str) -> Cow<'_, str> {
    if serde_json::from_str::<IgnoredAny>(text).is_err() {
        return text.into();
    }
    // All other escapes are matched too, so that an escaped backslash cannot start a pair.
    let escapes = Regex::new(r"(?i)(\\ud[89ab]..\\ud...)|\\.").expect("the pattern is valid");
    escapes.replace_all(text, |escape: &Captures| {
        let decode = |pair: &str| serde_json::from_str(&format!("\"{pair}\"")).ok();
        escape.get(1).and_then(|pair| decode(pair.as_str())).unwrap_or(escape[0].to_owned())
    })
}

struct Builder<'a> {
    text: &'a str,
    events: Parser<'a, StrInput<'a>>,
    lines_before: u32,
    report: &'a Report,
    anchors: BTreeMap<usize, Node>,
    last_line: usize,
    expanded_bytes: u64,
}

impl<'a> Builder<'a> {
    fn document(&mut self) -> Option<Node> {
        let mut root = Node::null();
        loop {
            let (event, line) = self.next()?;
            match event {
                Event::StreamEnd => return Some(root),
                Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => {}
                _ => match self.node(event, line, 0)? {
                    node if root.is_null() => root = node,
                    node if node.is_null() => {}
                    _ => self.report.add(
                        line,
                        "a second YAML document starts here",
                        "remove the `---` above it",
                    ),
                },
            }
        }
    }

    fn next(&mut self) -> Option<(Event<'a>, u32)> {
        match self.events.next_event()? {
            Ok((event, span)) => Some((event, self.line(span.start.line()))),
            Err(error) => self.refuse_syntax(&error),
        }
    }

    /// Converts a line of the YAML to a line of the file. It is clamped because the parser puts the
    /// end of the text on a line that no editor shows.
    fn line(&self, in_yaml: usize) -> u32 {
        in_yaml.clamp(1, self.last_line) as u32 + self.lines_before
    }

    fn node(&mut self, event: Event<'a>, line: u32, depth: usize) -> Option<Node> {
        let (value, anchor) = match event {
            Event::Alias(anchor) => return self.alias(anchor, line, depth),
            Event::Scalar(text, style, anchor, _) => {
                (Value::Scalar { text: text.into(), plain: style == ScalarStyle::Plain }, anchor)
            }
            _ if depth >= NESTING_LIMIT => return self.refuse_nesting(line),
            Event::SequenceStart(anchor, _) => (self.list(depth + 1)?, anchor),
            Event::MappingStart(anchor, _) => (self.map(depth + 1)?, anchor),
            _ => return self.refuse(line, "invalid YAML: a value is missing".into(), QUOTE_IT),
        };
        let node = Node::new(line, value);
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        Some(node)
    }

    fn alias(&mut self, anchor: usize, line: u32, depth: usize) -> Option<Node> {
        let Some(node) = self.anchors.get(&anchor) else {
            let message = "this alias is inside the value that it names".into();
            return self.refuse(line, message, "a value cannot contain itself");
        };
        self.expanded_bytes += node.weight;
        if self.expanded_bytes > FILE_LIMIT {
            let limit = size(FILE_LIMIT);
            let message = format!("aliases expand the file past the limit of {limit}");
            return self.refuse(line, message, "use fewer aliases of aliases");
        }
        if depth + node.height > NESTING_LIMIT {
            return self.refuse_nesting(line);
        }
        Some(Node { line, ..node.clone() })
    }

    fn list(&mut self, depth: usize) -> Option<Value> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return Some(Value::List(items)),
                (event, line) => items.push(self.node(event, line, depth)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Option<Value> {
        let (mut entries, mut merged, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
        loop {
            let key = match self.next()? {
                (Event::MappingEnd, _) => break,
                (event, line) => self.node(event, line, depth)?,
            };
            let (event, _) = self.next()?;
            let node = self.node(event, key.line, depth)?;
            let name: Rc<str> = match &*key.value {
                Value::Scalar { text, plain: true } if text == "<<" => {
                    self.merge(&node, &mut merged)?;
                    continue;
                }

                Value::Scalar { text, .. } => text.as_str().into(),
                _ => return self.refuse(key.line, "a key must be text".into(), QUOTE_IT),
            };
            match seen.insert(Rc::clone(&name)) {
                true => entries.push((name, node)),
                false => {
                    let message = format!("duplicate key {}", quote(&name));
                    self.report.add(key.line, message, "keep one of the two");
                }
            }
        }
        // A mapping's own keys win over merged ones, and an earlier merge over a later.
        entries.extend(merged.into_iter().filter(|(name, _)| seen.insert(Rc::clone(name))));
        Some(Value::Map(entries))
    }

    fn merge(&self, source: &Node, into: &mut Vec<(Rc<str>, Node)>) -> Option<()> {
        match &*source.value {
            Value::Map(entries) => into.extend(entries.iter().cloned()),
            Value::List(sources) => sources.iter().try_for_each(|one| self.merge(one, into))?,
            Value::Scalar { .. } => {
                let message = "`<<` merges only mappings".into();
                return self.refuse(source.line, message, "write `<<: *anchor`");
            }
        }
        Some(())
    }

    fn refuse_syntax<T>(&self, error: &ScanError) -> Option<T> {
        let (line, cause) = (self.line(error.marker().line()), error.info());
        // The scanner looks ahead of the events, and may reach its own limit before we reach ours.
        if cause.contains("recursion limit") {
            return self.refuse_nesting(line);
        }
        // Text pasted from a web page or a chat has errors that the parser cannot name.
        let hint = if cause.contains("tab") {
            "indent with spaces".into()
        } else if self.text.trim_start().starts_with("```") {
            "remove the ``` lines around the YAML".into()
        } else if let Some(index) =
            self.text.lines().take(error.marker().line()).position(|line| line.contains('\u{a0}'))
        {
            format!("line {} has a no-break space; type an ordinary one", self.line(index + 1))
        } else {
            format!("check the indentation and brackets up to here, and {QUOTE_IT}")
        };
        self.refuse(line, format!("invalid YAML: {cause}"), &hint)
    }

    fn refuse_nesting<T>(&self, line: u32) -> Option<T> {
        let message = format!("the nesting is deeper than the limit of {NESTING_LIMIT}");
        self.refuse(line, message, "look for brackets that are never closed")
    }

    fn refuse<T>(&self, line: u32, message: String, hint: &str) -> Option<T> {
        self.report.add(line, message, hint);
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Parses `text`, and returns the tree in YAML's flow style, or else its problems.
    fn read(text: &str) -> String {
        let report = Report::new("f");
        let tree = parse(text, 0, &report);
        let problems = report.into_problems();
        match tree.filter(|_| problems.is_empty()) {
            Some(tree) => show(&tree),
            None => problems.iter().map(|p| format!("{}: {}", p.line, p.message)).collect(),
        }
    }

    fn show(node: &Node) -> String {
        match &*node.value {
            Value::Scalar { text, .. } => text.clone(),
            Value::List(items) => format!("[{}]", Vec::from_iter(items.iter().map(show)).join(" ")),
            Value::Map(entries) => {
                let entries = entries.iter().map(|(key, node)| format!("{key}={}", show(node)));
                format!("{{{}}}", Vec::from_iter(entries).join(" "))
            }
        }
    }

    #[test]
    fn own_keys_win_over_merged_ones_and_earlier_merges_over_later() {
        let text = "- &a {x: 1, y: 1}\n- &b {y: 2, z: 2}\n- {<<: [*a, *b], x: 3}";
        assert_eq!(read(text), "[{x=1 y=1} {y=2 z=2} {x=3 y=1 z=2}]");
    }

    #[test]
    fn json_is_yaml() {
        assert_eq!(
            read("{\n\t\"a\":[1,true],\n\t\"b\":\t\"x\\/\\u00e9\"\n}"),
            "{a=[1 true] b=x/é}"
        );
        assert_eq!(read(r#"["\ud83e\udd80", "\\ud83e"]"#), r"[🦀 \ud83e]");
    }

    #[test]
    fn faults_name_their_line() {
        assert_eq!(read("a: 1\nb: 2\na: 3\n"), "3: duplicate key `a`");
        assert_eq!(read("a: 1\n---\nb: 2\n"), "3: a second YAML document starts here");
        assert_eq!(read("a: 1\nb: &b [*b]\n"), "2: this alias is inside the value that it names");
        assert!(read("a: 1\nb: c: d\n").starts_with("2: invalid YAML: "));
        assert!(read("a: 1\nb: [c\n").starts_with("2: invalid YAML: "));
    }

    #[test]
    fn an_alias_bomb_is_refused() {
        let level = |n| format!("- &a{} [{}]\n", n + 1, format!("*a{n}, ").repeat(9));
        let bomb = format!("- &a0 lol\n{}", String::from_iter((0..30).map(level)));
        assert_eq!(read(&bomb), "7: aliases expand the file past the limit of 1 MiB");
    }

    #[test]
    fn nesting_is_limited_however_it_is_written() {
        let nested = |depth, inner| format!("{}{inner}{}", "[".repeat(depth), "]".repeat(depth));
        assert_eq!(read(&nested(64, "x")), nested(64, "x"));
        let by_alias = format!("[&a {}, {}]", nested(40, "x"), nested(40, "*a"));
        for text in [nested(65, "x"), nested(100_000, "x"), "- ".repeat(100_000), by_alias] {
            assert_eq!(read(&text), "1: the nesting is deeper than the limit of 64");
        }
    }
}
