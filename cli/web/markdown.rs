//! Markdown as a flat list of pieces, from which the page makes elements. No HTML is ever written,
//! so none has to be cleaned: what an author wrote as HTML is text.

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag};
use serde::Serialize;

use crate::render::harmless;

/// A longer text is shown as it was written.
const LONGEST: usize = 128 << 10;

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Piece {
    Open(&'static str),
    /// Opens a link to this address.
    Link(String),
    /// Opens a numbered list that starts here.
    Numbered(u64),
    Text(String),
    Close(()),
}

pub fn pieces(text: &str) -> Vec<Piece> {
    let element =
        |name, text: &str| vec![Piece::Open(name), Piece::Text(text.into()), Piece::Close(())];
    if text.len() > LONGEST {
        return element("pre", text);
    }
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let pieces = Parser::new_ext(text, options).flat_map(|event| match event {
        Event::Start(tag) => vec![open(tag)],
        Event::End(_) => vec![Piece::Close(())],
        // An entity may have spelt a control character.
        Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
            vec![Piece::Text(harmless(&text))]
        }
        Event::Code(text) => element("code", &text),
        Event::SoftBreak => vec![Piece::Text(" ".into())],
        Event::HardBreak => element("br", ""),
        Event::Rule => element("hr", ""),
        Event::TaskListMarker(done) => vec![Piece::Text(if done { "☑ " } else { "☐ " }.into())],
        _ => Vec::new(),
    });
    pieces.collect()
}

fn open(tag: Tag) -> Piece {
    Piece::Open(match tag {
        // An image becomes a link, because loading it would tell its host who is reading.
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }
            if ["https://", "http://", "mailto:"].iter().any(|it| dest_url.starts_with(it)) =>
        {
            return Piece::Link(dest_url.to_string());
        }
        Tag::List(Some(first)) => return Piece::Numbered(first),
        Tag::List(None) => "ul",
        Tag::Item => "li",
        Tag::Paragraph => "p",
        Tag::Heading { level: HeadingLevel::H1 | HeadingLevel::H2, .. } => "h3",
        Tag::Heading { .. } => "h4",
        Tag::BlockQuote(_) => "blockquote",
        Tag::CodeBlock(_) | Tag::HtmlBlock => "pre",
        Tag::Emphasis => "em",
        Tag::Strong => "strong",
        Tag::Strikethrough => "del",
        Tag::Table(_) => "table",
        Tag::TableHead | Tag::TableRow => "tr",
        Tag::TableCell => "td",
        _ => "span",
    })
}

#[cfg(test)]
mod tests {
    use super::Piece::*;
    use super::*;

    #[test]
    fn html_is_text_and_only_the_web_and_mail_are_linked_to() {
        let text = |text: &str| Text(text.into());
        assert_eq!(
            pieces("<script>x</script>"),
            [Open("pre"), text("<script>x</script>"), Close(())]
        );
        for (source, opened) in [
            ("[a](https://example.com)", Link("https://example.com".into())),
            ("![a](http://example.com/a.png)", Link("http://example.com/a.png".into())),
            ("[a](javascript:alert(1))", Open("span")),
            ("[a](java&#115;cript:alert(1))", Open("span")),
            ("[a](//example.com)", Open("span")),
            ("![a](data:image/svg+xml,x)", Open("span")),
        ] {
            assert_eq!(
                pieces(source),
                [Open("p"), opened, text("a"), Close(()), Close(())],
                "{source}"
            );
        }
        assert_eq!(pieces("&#x202e;")[1], text("\\u{202e}"));
    }
}
