//! Finds the prose in HTML: a page, or the tags that Markdown embeds.

use std::ops::Range;

use html5gum::emitters::callback::{CallbackEmitter, CallbackEvent};
use html5gum::{Span, Tokenizer};
use regex::regex;

use super::builder::Builder;
use super::piece::Kind;
use super::render::Syntax;

/// Elements that wrap words inside a sentence. Any element that no list here names ends the sentence.
const PHRASING: &[&str] = &[
    "a", "abbr", "b", "bdi", "bdo", "big", "cite", "data", "del", "dfn", "em", "font", "i", "ins", "mark",
    "q", "s", "small", "span", "strike", "strong", "sub", "sup", "time", "u",
];
/// Elements whose content is not prose, inside a sentence and outside one.
const OPAQUE_INLINE: &[&str] = &["code", "kbd", "math", "samp", "svg", "tt", "var"];
const OPAQUE_BLOCK: &[&str] =
    &["iframe", "noembed", "noframes", "noscript", "plaintext", "pre", "script", "style", "textarea", "xmp"];
const VOID: &[&str] =
    &["area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"];
/// The tags that end a `<p>`, which need not have an end tag.
const ENDS_PARAGRAPH: &[&str] = &[
    "article",
    "aside",
    "blockquote",
    "body",
    "dd",
    "details",
    "div",
    "dl",
    "figure",
    "footer",
    "form",
    "h1",
    "h2",
    "h3",
    "h4",
    "h5",
    "h6",
    "header",
    "hr",
    "li",
    "main",
    "nav",
    "ol",
    "p",
    "pre",
    "section",
    "table",
    "td",
    "ul",
];
/// How the classes begin whose text is not for translation. An icon font draws a picture for its word.
const KEPT_CLASSES: [&[u8]; 3] = [b"notranslate", b"material-icons", b"material-symbols"];

pub(super) fn is_opaque(name: &str) -> bool {
    OPAQUE_INLINE.contains(&name) || OPAQUE_BLOCK.contains(&name)
}

#[derive(Debug, Default)]
pub(super) struct Tag {
    pub range: Range<usize>,
    /// Empty for a comment, a doctype or a processing instruction.
    name: String,
    closes: bool,
    self_closing: bool,
    /// Has `translate="no"` or one of the [`KEPT_CLASSES`].
    untranslatable: bool,
    has_value: bool,
}

/// All that is not text in `source[within]`, in order.
pub(super) fn tags(source: &str, within: Range<usize>) -> impl Iterator<Item = Tag> {
    let mut found = tokenize(source, within.clone());
    let from = move |start: usize| source.get(start..within.end).unwrap_or_default();
    std::iter::from_fn(move || {
        let mut tag = found.next()?;
        let rest = from(tag.range.start);
        let is_php = rest.starts_with("<?php") || rest.starts_with("<?=");
        if is_php {
            tag.name = "?php".into();
            tag.range.end = tag.range.start + rest.find("?>").map_or(rest.len(), |at| at + 2);
        }
        // To a browser `<script/>` is still open, so what follows it directly is code.
        tag.self_closing &= tag.name != "script" || from(tag.range.end).trim_start().starts_with('<');
        // The tokenizer would take the rest of the page for the content of an SVG's `<title/>`.
        if is_php || tag.self_closing && (tag.name == "title" || OPAQUE_BLOCK.contains(&tag.name.as_str())) {
            found = tokenize(source, tag.range.end..within.end);
        }
        Some(tag)
    })
}

fn tokenize(source: &str, within: Range<usize>) -> impl Iterator<Item = Tag> {
    let mut tag = Tag::default();
    let mut attribute = Vec::new();
    let base = within.start;
    let mut emitter = CallbackEmitter::new(move |event: CallbackEvent<'_>, span: Span<usize>| {
        let range = base + span.start..base + span.end;
        match event {
            CallbackEvent::OpenStartTag { name } => {
                tag = Tag { range, name: String::from_utf8_lossy(name).into(), ..Tag::default() };
            }
            CallbackEvent::AttributeName { name } => {
                name.clone_into(&mut attribute);
                tag.has_value |= name == b"value";
            }
            CallbackEvent::AttributeValue { value } => {
                tag.untranslatable |= match attribute.as_slice() {
                    b"translate" => value.eq_ignore_ascii_case(b"no"),
                    b"class" => value
                        .split(u8::is_ascii_whitespace)
                        .any(|class| KEPT_CLASSES.iter().any(|kept| class.starts_with(kept))),
                    _ => false,
                };
            }
            CallbackEvent::CloseStartTag { self_closing } => {
                return Some(Tag {
                    range: tag.range.start..range.end,
                    self_closing,
                    ..std::mem::take(&mut tag)
                });
            }
            CallbackEvent::EndTag { name } => {
                return Some(Tag {
                    range,
                    name: String::from_utf8_lossy(name).into(),
                    closes: true,
                    ..Tag::default()
                });
            }
            CallbackEvent::Comment { .. }
            | CallbackEvent::Doctype { .. }
            | CallbackEvent::ProcessingInstruction { .. } => {
                return Some(Tag { range, ..Tag::default() });
            }
            CallbackEvent::String { .. } | CallbackEvent::Error(_) => {}
        }
        None
    });
    emitter.naively_switch_states(true);
    Tokenizer::new_with_emitter(&source[within], emitter).flatten()
}

/// An element whose content is being passed over.
struct Opaque {
    name: String,
    /// Where it starts, if it stands for a word in a sentence.
    word_start: Option<usize>,
    depth: usize,
}

impl Opaque {
    /// An item or a cell may lack its end tag. It then ends with the next one, or with its list or table.
    fn ends_at(&mut self, tag: &Tag) -> bool {
        let name = tag.name.as_str();
        let (nests, is_sibling) = match self.name.as_str() {
            "p" => return ENDS_PARAGRAPH.contains(&name),
            "li" => (matches!(name, "ul" | "ol"), name == "li"),
            "dt" | "dd" => (name == "dl", matches!(name, "dt" | "dd")),
            "td" | "th" => (name == "table", matches!(name, "td" | "th" | "tr")),
            "tr" => (name == "table", name == "tr"),
            "option" => (name == "select", name == "option"),
            own => (name == own, false),
        };
        if nests && !tag.self_closing {
            self.depth = if tag.closes { self.depth - 1 } else { self.depth + 1 };
        }
        self.depth == 0 || self.depth == 1 && is_sibling
    }
}

/// Follows the tags of a document to know whether the text between them is prose.
#[derive(Default)]
pub(super) struct Flow {
    opaque: Option<Opaque>,
    /// An `<option>` without a value submits its text.
    in_form_value: bool,
}

impl Flow {
    pub fn in_prose(&self) -> bool {
        self.opaque.is_none() && !self.in_form_value
    }

    /// Looks in `within` for the end of the element that is being passed over.
    pub fn pass(&mut self, source: &str, within: Range<usize>) {
        self.opaque.take_if(|opaque| tags(source, within).any(|tag| opaque.ends_at(&tag)));
    }

    pub fn tag(&mut self, tag: Tag, out: &mut Builder) {
        let name = tag.name.as_str();
        let is_inline = PHRASING.contains(&name) || OPAQUE_INLINE.contains(&name);
        if let Some(opaque) = &mut self.opaque {
            if !opaque.ends_at(&tag) {
                return;
            }
            if let Some(start) = self.opaque.take().and_then(|opaque| opaque.word_start) {
                return out.push(start..tag.range.end, Kind::Atom);
            }
        }
        self.in_form_value = name == "option" && !tag.closes && !tag.has_value;
        let is_empty = tag.self_closing || VOID.contains(&name);
        if (tag.untranslatable || is_opaque(name)) && !tag.closes && !is_empty {
            if !is_inline {
                out.boundary();
            }
            self.opaque =
                Some(Opaque { word_start: is_inline.then_some(tag.range.start), name: tag.name, depth: 1 });
        } else if matches!(name, "" | "img" | "wbr") || (is_inline && is_empty) {
            out.push(tag.range, Kind::Silent);
        } else if !PHRASING.contains(&name) {
            out.boundary();
        } else if tag.closes {
            out.push(tag.range, Kind::Close { name: tag.name, rewritten: None });
        } else {
            out.push(tag.range, Kind::Open(tag.name));
        }
    }
}

/// `flow` goes on from one block of Markdown to the next, since a blank line inside `<pre>` parts them.
pub(super) fn segment(within: Range<usize>, flow: &mut Flow, out: &mut Builder) {
    out.syntax = Syntax::Html;
    let mut done = within.start;
    for tag in tags(out.source, within.clone()) {
        if flow.in_prose() && done < tag.range.start {
            text(done..tag.range.start, out);
        }
        done = tag.range.end.min(within.end);
        flow.tag(tag, out);
    }
    if flow.in_prose() {
        text(done..within.end, out);
    }
    flow.in_form_value = false;
    if let Some(opaque) = &mut flow.opaque {
        opaque.word_start = None;
    }
    out.boundary();
}

fn text(range: Range<usize>, out: &mut Builder) {
    let markup = regex!("&#?[A-Za-z0-9]+;?|<[A-Za-z/!?%]");
    let mut done = range.start;
    for found in markup.find_iter(&out.source[range.clone()]) {
        out.push(done..range.start + found.start(), Kind::Text);
        done = range.start + found.end();
        if found.as_str().starts_with('<') {
            // A tag that is never finished, or server-side code.
            return out.boundary();
        }
        out.push(range.start + found.start()..done, Kind::Decoded(decode(found.as_str())));
    }
    out.push(done..range.end, Kind::Text);
}

/// The tokenizer knows the rules for entities without a semicolon.
fn decode(entity: &str) -> String {
    let emitter = CallbackEmitter::new(|event: CallbackEvent<'_>, _: Span<()>| match event {
        CallbackEvent::String { value } => Some(String::from_utf8_lossy(value).into_owned()),
        _ => None,
    });
    Tokenizer::new_with_emitter(entity, emitter).flatten().collect()
}

/// What a reader of the page sees, each word on the line that it has in the source.
pub fn visible_text(source: &str) -> String {
    let mut text = String::new();
    let (mut done, mut hidden) = (0, false);
    let end = Tag { range: source.len()..source.len(), ..Tag::default() };
    for tag in tags(source, 0..source.len()).chain([end]) {
        let shown = source.get(done..tag.range.start).filter(|_| !hidden).unwrap_or_default();
        text.push_str(&html_escape::decode_html_entities(shown));
        if !PHRASING.contains(&tag.name.as_str()) && !text.ends_with(char::is_whitespace) {
            text.push(' ');
        }
        text.extend(source.get(done + shown.len()..tag.range.end).unwrap_or_default().matches('\n'));
        hidden = !tag.closes && !tag.self_closing && matches!(tag.name.as_str(), "script" | "style");
        done = tag.range.end;
    }
    text
}
