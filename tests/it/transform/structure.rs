//! What a reader's software makes of a document, found without the product's segmenter.

use dsh_bench::engine::transform::document::Format;
use dsh_bench::engine::transform::document::placeholder::{Token, tokens};
use html5gum::{DefaultEmitter, Tokenizer};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

/// A document's markup in order, with its code, and apart from that its prose without white space.
#[derive(Debug, Default)]
pub struct Structure {
    pub markup: Vec<String>,
    pub prose: String,
}

pub fn structure(text: &str, format: Format) -> Structure {
    let mut found = Structure::default();
    match format {
        Format::Markdown => found.markdown(text),
        Format::Html => found.html(text),
        Format::Text => {
            found.markup = text.lines().filter(|line| line.trim().is_empty()).map(String::from).collect();
            found.prose = text.into();
        }
    }
    found.prose.retain(|c| !c.is_whitespace());
    found
}

impl Structure {
    fn markdown(&mut self, text: &str) {
        let options = Options::ENABLE_TABLES
            | Options::ENABLE_FOOTNOTES
            | Options::ENABLE_STRIKETHROUGH
            | Options::ENABLE_TASKLISTS;
        let first =
            Parser::new_ext(text, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS).into_offset_iter().next();
        let (front_matter, text) = match first {
            Some((Event::Start(Tag::MetadataBlock(_)), range)) => text.split_at(range.end),
            _ => ("", text),
        };
        self.markup.push(front_matter.into());
        let (mut in_code, mut html) = (false, String::new());
        for event in Parser::new_ext(text, options) {
            match event {
                Event::Start(Tag::CodeBlock(_)) => in_code = true,
                Event::End(TagEnd::CodeBlock) => in_code = false,
                Event::End(TagEnd::HtmlBlock) => self.html(&std::mem::take(&mut html)),
                _ => {}
            }
            match event {
                Event::Text(text) if !in_code => self.prose.push_str(&text),
                Event::Html(line) => html.push_str(&line),
                Event::SoftBreak => {}
                Event::Start(Tag::Link { dest_url, title, .. }) => {
                    self.markup.push(format!("link {dest_url} {title}"))
                }
                Event::Code(code) | Event::InlineHtml(code) => self.markup.push(format!("code {code}")),
                event => self.markup.push(format!("{event:?}")),
            }
        }
    }

    fn html(&mut self, text: &str) {
        let mut emitter = DefaultEmitter::<()>::default();
        emitter.naively_switch_states(true);
        let mut open_code = 0usize;
        let is_code = |name: &[u8]| matches!(name, b"script" | b"style" | b"pre" | b"code");
        for token in Tokenizer::new_with_emitter(text, emitter).flatten() {
            match &token {
                html5gum::Token::StartTag(tag) if is_code(&tag.name) => open_code += 1,
                html5gum::Token::EndTag(tag) if is_code(&tag.name) => open_code = open_code.saturating_sub(1),
                _ => {}
            }
            match token {
                html5gum::Token::String(text) if open_code == 0 => {
                    self.prose.push_str(&String::from_utf8_lossy(&text))
                }
                html5gum::Token::Error(_) => {}
                token => self.markup.push(format!("{token:?}")),
            }
        }
    }
}

/// A segment with its placeholders in place and each stretch of words changed.
pub fn reworded(segment: &str, mut change: impl FnMut(&str) -> String) -> String {
    let parts = tokens(segment).into_iter().map(|token| match token {
        Token::Words(words) => change(words),
        Token::Mark(mark) => mark.to_string(),
    });
    parts.collect()
}
