//! Turns the pieces that a parser reports into segments, with as few placeholders as the sentences allow.

use std::fmt::Write;
use std::ops::Range;

use anyhow::Result;
use unicode_segmentation::UnicodeSegmentation;

use super::limits::{MAX_PARTS, too_many_parts};
use super::piece::{self, Kind, Piece};
use super::placeholder::Placeholder;
use super::render::{Mark, Role, Syntax};
use super::{Segment, is_wide};

/// Markup nested deeper than this ends a segment instead of travelling in it.
const MAX_NESTING: usize = 32;
/// These bound the memory that one endless paragraph takes.
const MAX_RUN_PIECES: usize = 10_000;
const MAX_RUN_TEXT_BYTES: usize = 128 << 10;
/// What a placeholder adds to the length of a segment.
const PLACEHOLDER_BYTES: usize = 6;

enum Node {
    Leaf(Piece),
    Pair { open: Piece, inside: Vec<Node>, close: Piece },
}

pub(super) struct Builder<'a> {
    pub source: &'a str,
    pub syntax: Syntax,
    secrets: &'a [Range<usize>],
    max_bytes: usize,
    run: Vec<Piece>,
    run_text_bytes: usize,
    segments: Vec<Segment>,
    /// Segments and placeholders so far.
    parts: usize,
}

impl<'a> Builder<'a> {
    pub fn new(source: &'a str, secrets: &'a [Range<usize>], max_bytes: usize) -> Self {
        let (run, run_text_bytes, segments, parts) = Default::default();
        Self { source, syntax: Syntax::Plain, secrets, max_bytes, run, run_text_bytes, segments, parts }
    }

    pub fn push(&mut self, mut range: Range<usize>, kind: Kind) {
        if self.run.len() == MAX_RUN_PIECES || self.run_text_bytes > MAX_RUN_TEXT_BYTES {
            self.boundary();
        }
        if kind == Kind::Text {
            while range.len() > MAX_RUN_TEXT_BYTES {
                let end = range.start + whole_words(&self.source[range.clone()], MAX_RUN_TEXT_BYTES);
                self.run.push(Piece { range: range.start..end, kind: Kind::Text });
                self.boundary();
                range.start = end;
            }
            self.run_text_bytes += range.len();
        }
        self.run.push(Piece { range, kind });
    }

    /// Ends the current run of prose: no segment reaches across this point.
    pub fn boundary(&mut self) {
        let run = std::mem::take(&mut self.run);
        self.run_text_bytes = 0;
        if self.parts <= MAX_PARTS && run.iter().any(|piece| piece.has_words(self.source)) {
            for part in self.split(piece::protect(self.source, &run, self.secrets)) {
                self.pair(part);
            }
        }
    }

    pub fn finish(mut self) -> Result<Vec<Segment>> {
        self.boundary();
        if self.parts > MAX_PARTS { Err(too_many_parts()) } else { Ok(self.segments) }
    }

    /// Cuts a run that is too long for one request: after a sentence if there is one, else after a word.
    fn split(&self, pieces: Vec<Piece>) -> Vec<Vec<Piece>> {
        let size = |piece: &Piece| match piece.kind {
            Kind::Space => 1,
            _ => piece.prose(self.source).map_or(PLACEHOLDER_BYTES, str::len),
        };
        if pieces.iter().map(size).sum::<usize>() <= self.max_bytes {
            return vec![pieces];
        }
        let mut parts = Vec::new();
        let mut part: Vec<Piece> = Vec::new();
        let mut bytes = 0;
        for piece in pieces.into_iter().flat_map(|piece| self.sentences(piece)) {
            while bytes + size(&piece) > self.max_bytes && !part.is_empty() {
                let rest = part.split_off(self.best_cut(&part));
                parts.push(std::mem::replace(&mut part, rest));
                bytes = part.iter().map(size).sum();
            }
            bytes += size(&piece);
            part.push(piece);
        }
        parts.push(part);
        parts
    }

    /// The last place outside all pairs that ends a sentence, else the last outside all pairs, else the end.
    fn best_cut(&self, part: &[Piece]) -> usize {
        let mut depth = 0usize;
        let ranks = part.iter().enumerate().map(|(index, piece)| {
            match piece.kind {
                Kind::Open(_) => depth += 1,
                Kind::Close { .. } => depth = depth.saturating_sub(1),
                _ => {}
            }
            let text = piece.prose(self.source).unwrap_or_default();
            (depth == 0, text.ends_with(['.', '!', '?', '。', '！', '？']), index + 1)
        });
        ranks.max().map_or(part.len(), |(.., cut)| cut)
    }

    fn sentences(&self, piece: Piece) -> Vec<Piece> {
        if piece.kind != Kind::Text {
            return vec![piece];
        }
        let mut out = Vec::new();
        let mut start = piece.range.start;
        for mut sentence in self.source[piece.range].split_sentence_bounds() {
            while !sentence.is_empty() {
                let length = whole_words(sentence, self.max_bytes.max(char::MAX_LEN_UTF8));
                piece::push_text(self.source, start..start + length, &mut out);
                start += length;
                sentence = &sentence[length..];
            }
        }
        out
    }

    /// Matches opening with closing markup. Markup without a partner must not move, so it ends a segment.
    fn pair(&mut self, pieces: Vec<Piece>) {
        let mut paired = vec![false; pieces.len()];
        let mut open: Vec<(usize, &str)> = Vec::new();
        for (index, piece) in pieces.iter().enumerate() {
            match &piece.kind {
                Kind::Open(name) if open.len() < MAX_NESTING => open.push((index, name)),
                Kind::Close { name, .. } if open.last().is_some_and(|(_, last)| last == name) => {
                    paired[index] = true;
                    paired[open.pop().expect("just seen").0] = true;
                }
                Kind::Open(_) | Kind::Close { .. } => open.clear(),
                _ => {}
            }
        }
        let mut outer: Vec<(Piece, Vec<Node>)> = Vec::new();
        let mut nodes = Vec::new();
        for (piece, paired) in pieces.into_iter().zip(paired) {
            match piece.kind {
                Kind::Open(_) if paired => outer.push((piece, std::mem::take(&mut nodes))),
                Kind::Close { .. } if paired => {
                    let (open, siblings) = outer.pop().expect("paired above");
                    let inside = std::mem::replace(&mut nodes, siblings);
                    nodes.push(self.join(open, inside, piece));
                }
                Kind::Open(_) | Kind::Close { .. } => self.emit(&std::mem::take(&mut nodes), None),
                _ => nodes.push(Node::Leaf(piece)),
            }
        }
        self.emit(&nodes, None);
    }

    /// A pair with no words inside, such as a link around code or a badge, is one thing.
    fn join(&self, open: Piece, inside: Vec<Node>, close: Piece) -> Node {
        let has_words = |node: &Node| !matches!(node, Node::Leaf(piece) if !piece.has_words(self.source));
        if inside.iter().any(has_words) {
            return Node::Pair { open, inside, close };
        }
        let kind = if inside.iter().all(is_silent) { Kind::Silent } else { Kind::Atom };
        Node::Leaf(Piece { range: open.range.start..close.range.end, kind })
    }

    /// `label_end` closes a link around `nodes` whose words are also its label.
    fn emit(&mut self, nodes: &[Node], label_end: Option<&Piece>) {
        let Some(first) = nodes.iter().position(|node| !is_silent(node)) else { return };
        let last = nodes.iter().rposition(|node| !is_silent(node)).unwrap_or(first);
        let nodes = &nodes[first..=last];
        let has_own_words =
            nodes.iter().any(|node| matches!(node, Node::Leaf(piece) if piece.has_words(self.source)));
        // Without words between them, pairs are separate items, as in a menu or a bold heading.
        if !has_own_words && (label_end.is_none() || nodes.len() == 1) {
            for node in nodes {
                if let Node::Pair { inside, close, .. } = node {
                    let is_label = matches!(close.kind, Kind::Close { rewritten: Some(_), .. });
                    self.emit(inside, label_end.or(is_label.then_some(close)));
                }
            }
            return;
        }
        let (Node::Leaf(start) | Node::Pair { open: start, .. }) = &nodes[0];
        let (Node::Leaf(end) | Node::Pair { close: end, .. }) = &nodes[nodes.len() - 1];
        let mut segment = Segment {
            text: String::new(),
            range: start.range.start..end.range.end,
            atoms: Vec::new(),
            pairs: Vec::new(),
            tail: String::new(),
            syntax: self.syntax,
        };
        if let Some(close) = label_end {
            segment.tail = self.source[segment.range.end..close.range.start].to_owned() + self.markup(close);
            segment.range.end = close.range.end;
        }
        self.describe(nodes, &mut segment);
        segment.text = single_spaced(&segment.text);
        self.parts += 1 + segment.atoms.len() + segment.pairs.len();
        self.segments.push(segment);
    }

    fn describe(&self, nodes: &[Node], segment: &mut Segment) {
        for node in nodes {
            match node {
                Node::Leaf(Piece { kind: Kind::Space, range }) => {
                    segment.text.push(if self.source[range.clone()].contains('\n') { '\n' } else { ' ' });
                }
                Node::Leaf(piece) => match piece.prose(self.source) {
                    Some(text) => segment.text.push_str(text),
                    None => {
                        let role = if piece.kind == Kind::Literal { Role::Literal } else { Role::Markup };
                        segment.atoms.push(Mark {
                            open: self.markup(piece).into(),
                            close: String::new(),
                            role,
                        });
                        let _ = write!(segment.text, "{}", Placeholder::Atom(segment.atoms.len()));
                    }
                },
                Node::Pair { open, inside, close } => {
                    let (open, close) = (self.markup(open), self.markup(close));
                    let role = if open.starts_with(['*', '_', '~']) { Role::Emphasis } else { Role::Markup };
                    segment.pairs.push(Mark { open: open.into(), close: close.into(), role });
                    let number = segment.pairs.len();
                    let _ = write!(segment.text, "{}", Placeholder::Open(number));
                    self.describe(inside, segment);
                    let _ = write!(segment.text, "{}", Placeholder::Close(number));
                }
            }
        }
    }

    fn markup<'p>(&'p self, piece: &'p Piece) -> &'p str {
        match &piece.kind {
            Kind::Close { rewritten: Some(rewritten), .. } => rewritten,
            _ => &self.source[piece.range.clone()],
        }
    }
}

/// The length of the start of `text` that fits `max_bytes`, and ends after a word if one does.
fn whole_words(text: &str, max_bytes: usize) -> usize {
    let length = text.floor_char_boundary(max_bytes);
    text[..length].rfind(' ').filter(|_| length < text.len()).map_or(length, |space| space + 1)
}

fn is_silent(node: &Node) -> bool {
    match node {
        Node::Leaf(Piece { kind: Kind::Decoded(text), .. }) => text.trim().is_empty(),
        Node::Leaf(Piece { kind, .. }) => matches!(kind, Kind::Space | Kind::Silent),
        Node::Pair { .. } => false,
    }
}

/// One line with single spaces. A line break between two Chinese or Japanese characters is no space.
fn single_spaced(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for line in text.split(['\n', '\r']) {
        for (index, word) in line.split_ascii_whitespace().enumerate() {
            let joins = index == 0 && out.ends_with(is_wide) && word.starts_with(is_wide);
            if !out.is_empty() && !joins {
                out.push(' ');
            }
            out.push_str(word);
        }
    }
    out
}
