//! Where the code is in Markdown, as GitHub reads it when raw HTML has been escaped.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};

/// A piece of code, with its fences or backticks.
#[derive(Debug, Clone, PartialEq)]
pub struct Code {
    pub bytes: Range<usize>,
    /// Whether it is a fenced block, rather than a span within a paragraph.
    pub is_fenced: bool,
}

/// The fenced blocks and the code spans of `text`, in order. Indented blocks are left out, since
/// the same lines are prose once a list has been put before them.
pub fn code_in(text: &str) -> Vec<Code> {
    // In a table a `|` ends a code span, and a footnote holds blocks as a list item does.
    let options = Options::ENABLE_TABLES | Options::ENABLE_FOOTNOTES;
    let text = for_the_parser(text);
    let code = |(event, bytes)| match event {
        Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => {
            Some(Code { bytes, is_fenced: true })
        }
        Event::Code(_) => Some(Code { bytes, is_fenced: false }),
        _ => None,
    };
    Parser::new_ext(&text, options).into_offset_iter().filter_map(code).collect()
}

/// The fence that `text` must be closed with, if a paragraph after it would otherwise be code. A
/// block inside a list or a quotation needs none, because it ends with them.
pub fn open_fence(text: &str) -> Option<&str> {
    let code = code_in(&format!("{text}\n\nmore"));
    let last = code.last().filter(|last| last.bytes.end > text.len() + "\n\n".len())?;
    let block = text.get(last.bytes.start..)?;
    let after_fence = block.trim_start_matches(block.chars().next()?);
    Some(&block[..block.len() - after_fence.len()])
}

/// A copy of `text` with every byte in its place, but with no HTML, and without the characters
/// that pulldown-cmark reads otherwise than GitHub does. It lets no tab follow a closing fence, and
/// takes a line of form feeds or vertical tabs for a blank one.
fn for_the_parser(text: &str) -> String {
    let text = text.replace(['<', '\u{B}', '\u{C}'], "%");
    let mut copy = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        let (words, end) = line.split_at(line.trim_end_matches([' ', '\t', '\r', '\n']).len());
        copy.extend([words, &end.replace('\t', " ")]);
    }
    copy
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_is_found_where_github_shows_it() {
        for (text, code) in [
            ("a `b` ``c ` d`` \\`e`", &["`b`", "``c ` d``"][..]),
            ("`one\ntwo`\n\n`three\n\nfour`", &["`one\ntwo`"]),
            ("````\n```\n````\n~~~\nb\n~~~", &["````\n```\n````", "~~~\nb\n~~~"]),
            ("> ```\n> a\nb", &["```\n> a\n"]),
            ("<div>\n```\na\n```", &["```\na\n```"]),
            ("| a | b |\n|---|---|\n| `c | d` |", &[]),
            ("    indented", &[]),
        ] {
            let found = Vec::from_iter(code_in(text).into_iter().map(|it| &text[it.bytes]));
            assert_eq!(found, code, "{text}");
        }
    }

    #[test]
    fn only_a_fence_that_would_swallow_the_next_paragraph_is_open() {
        for (text, fence) in [
            ("```", Some("```")),
            ("a\n  ~~~~ sh\n~~~", Some("~~~~")),
            ("```\na\n```", None),
            ("```\na\n```\t", None),
            ("``` a ` b", None),
            ("- a\n  ```\n  b", None),
            ("- a\n  ```\n  b\n```", Some("```")),
        ] {
            assert_eq!(open_fence(text), fence, "{text}");
        }
    }
}
