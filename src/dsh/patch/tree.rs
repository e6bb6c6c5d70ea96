//! Where each entry of a YAML document lies in its text.

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, Span, StructureStyle};

use super::Error;

/// A way from the root to an entry, by position at each level.
pub type Place = Vec<usize>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Form {
    /// A scalar or an alias.
    Leaf,
    /// Nothing after the colon.
    Empty,
    Block,
    /// In brackets or braces.
    Flow,
}

/// An item of a list, or a key with its value. Offsets are bytes.
#[derive(Debug, Clone)]
pub struct Node {
    pub key: Option<String>,
    /// Of the key, if there is one.
    pub start: usize,
    /// Where the value begins. If nothing is written, where the key ends.
    pub value_start: usize,
    pub end: usize,
    pub form: Form,
    pub children: Vec<Node>,
}

impl Node {
    /// The text must have passed the YAML reader, which limits its nesting.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let events: Result<Vec<_>, _> = Parser::new_from_str(text).collect();
        let events = events.map_err(|error| Error::Syntax(error.to_string()))?;
        let mut events = events.into_iter().filter(|(event, _)| {
            event.is_node() || matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. })
        });
        let first = events.next().ok_or(Error::NotAList)?;
        Ok(Self::build(text, first, &mut events))
    }

    fn build<'a>(
        text: &str,
        (event, span): (Event<'a>, Span),
        events: &mut impl Iterator<Item = (Event<'a>, Span)>,
    ) -> Self {
        let range = span.byte_range().unwrap_or_default();
        let (start, end) = (range.start, range.end);
        let mut node = Self { key: None, start, value_start: start, end, form: Form::Leaf, children: vec![] };
        let (style, is_map) = match event {
            Event::SequenceStart { style, .. } => (style, false),
            Event::MappingStart { style, .. } => (style, true),
            Event::Scalar { value, style, .. } => {
                let unwritten = value.is_empty() || !text[start..].starts_with('~') && value == "~";
                if matches!(style, ScalarStyle::Plain { .. }) && unwritten {
                    node.form = Form::Empty;
                }
                if matches!(style, ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. }) {
                    // Its span runs into the next line. Blank lines before that may be part of the text.
                    let lines = text[..end].trim_end_matches(' ');
                    node.end = lines.strip_suffix("\r\n").or(lines.strip_suffix('\n')).map_or(end, str::len);
                }
                return node;
            }
            _ => return node,
        };
        while let Some(next) = events.next() {
            if !next.0.is_node() {
                node.end = next.1.start.byte_offset().unwrap_or_default() + 1;
                break;
            }
            let key = next.0.scalar().map(|(key, _)| key.to_owned());
            let mut child = Self::build(text, next, events);
            if is_map && let Some(value) = events.next() {
                let value = Self::build(text, value, events);
                let (value_start, end) =
                    if value.form == Form::Empty { (child.end, child.end) } else { (value.start, value.end) };
                child = Self { key, start: child.start, value_start, end, ..value };
            }
            node.children.push(child);
        }
        if style == StructureStyle::Flow && text[start..].starts_with(['[', '{']) {
            node.form = Form::Flow;
        } else {
            node.form = Form::Block;
            node.end = node.children.last().map_or(start, |last| last.end);
        }
        node
    }

    pub fn at(&self, place: &[usize]) -> &Self {
        place.iter().fold(self, |node, index| &node.children[*index])
    }

    /// The place of `key` in the mapping at `parent`.
    pub fn find(&self, parent: &[usize], key: &str) -> Option<Place> {
        let index = self.at(parent).children.iter().position(|child| child.key.as_deref() == Some(key))?;
        Some([parent, &[index]].concat())
    }

    /// The same place as a JSON pointer into the document's value.
    pub fn pointer(&self, place: &[usize]) -> String {
        (1..=place.len())
            .map(|depth| match &self.at(&place[..depth]).key {
                Some(key) => format!("/{}", key.replace('~', "~0").replace('/', "~1")),
                None => format!("/{}", place[depth - 1]),
            })
            .collect()
    }
}
