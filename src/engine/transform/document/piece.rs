//! The parts of a run of prose, as a parser reports them, and the parts of it that are not prose.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::placeholder;
use crate::util::merged;

#[derive(Clone, Debug)]
pub(super) struct Piece {
    pub range: Range<usize>,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Kind {
    /// Prose that reads as it is written.
    Text,
    /// An entity or an escape, with what it stands for.
    Decoded(String),
    Space,
    /// Markup that stands for a word: code, a formula, a footnote mark.
    Atom,
    /// Markup that a sentence can do without: an image, a comment.
    Silent,
    /// Text that must be kept as it is: an address, a template variable, a secret.
    Literal,
    Open(String),
    /// `rewritten` replaces the source once the words before it have changed.
    Close {
        name: String,
        rewritten: Option<String>,
    },
}

impl Piece {
    pub fn prose<'a>(&'a self, source: &'a str) -> Option<&'a str> {
        match &self.kind {
            Kind::Text => Some(&source[self.range.clone()]),
            Kind::Decoded(text) => Some(text),
            _ => None,
        }
    }

    /// A name with a dot in it, such as `CHANGES.md` or `GPL-3.0`, is the same in every language.
    pub fn has_words(&self, source: &str) -> bool {
        let is_name = |text: &str| {
            text.bytes().all(|byte| byte.is_ascii_graphic()) && text.trim_matches('.').contains('.')
        };
        self.prose(source).is_some_and(|text| text.contains(char::is_alphabetic) && !is_name(text))
    }
}

/// Chinese after an address is prose, unless it is the name of a page or a part, as in `/wiki/中文`.
const ADDRESS: &str = concat!(
    r#"https?://[A-Za-z0-9.:-]+/[!-~&&[^<>"]]*[/=#][一-鿿](?:[!-~一-鿿&&[^<>"]]*[A-Za-z0-9一-鿿/=#_-])?"#,
    r#"|(?:(?:https?|ftp|file)://|(?-u:\b)www\.)[!-~&&[^<>"]]*[A-Za-z0-9/=#_-]"#,
    r"|[A-Za-z0-9._+-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*\.[A-Za-z]{2,}",
);
const TEMPLATE: &str = r"\{\{[^{}\n]*\}\}|\{%[^%\n]*%\}|\$\{[^{}\n]*\}";
/// Wiki links, footnote marks, citations, `{name}`, `{ .attributes }`, `{/* comments */}`, `++keys++`, `%s`, `:emoji:`
/// and a terminal's colour codes.
const NOTATION: &str = concat!(
    r"!?\[\[[^\[\]\n]+\]\]|\[[\^!][A-Za-z0-9_-]+\]|\[-?@[^\[\]\n]+\]|\{[A-Za-z0-9_][!-z]*\}",
    r"|\{:? ?(?:[.#][A-Za-z]|[a-z-]+=|/\*)[^{}\n]*\}|\+\+[a-z0-9]+(?:\+[a-z0-9-]+)*\+\+",
    r"|%(?:[0-9]\$)?[sd](?-u:\b)|(?-u:\B):[a-z][a-z0-9_+-]+:(?-u:\B)|\x1b\[[0-9;]*m",
);
/// TeX between `$$`, `\(` or `\[`. Markdown also escapes ordinary brackets so, but those hold no operator.
const FORMULA: &str = concat!(
    r"\$\$[^$]+\$\$|\\\( ?[A-Za-z] ?\\\)",
    r"|\\[(\[][^\\]*(?:[=^_+]|\\[A-Za-z])(?:[^\\]|\\[^()\[\]])*\\[)\]]",
);

/// Whether `text` holds something that a renderer would turn into a link or would evaluate.
pub fn has_active_text(text: &str) -> bool {
    static ACTIVE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!("{ADDRESS}|{TEMPLATE}")).expect("a valid pattern"));
    ACTIVE.is_match(text)
}

/// Turns addresses, template syntax, look-alikes of placeholders and `secrets` (sorted) into literals, and
/// the white space at either end of a text into pieces of its own.
pub(super) fn protect(source: &str, pieces: &[Piece], secrets: &[Range<usize>]) -> Vec<Piece> {
    static LITERAL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!("{ADDRESS}|{TEMPLATE}|{NOTATION}|{FORMULA}|{}", placeholder::PATTERN))
            .expect("a valid pattern")
    });
    let is_prose = |piece: &Piece| piece.prose(source).is_some();
    let mut out = Vec::with_capacity(pieces.len() + 4);
    for group in pieces.chunk_by(|a, b| is_prose(a) && is_prose(b)) {
        if !is_prose(&group[0]) {
            let inside_secret = overlapping(secrets, &group[0].range).next().is_some();
            match group[0].kind {
                Kind::Space if inside_secret => push_literal(&mut out, group[0].range.clone()),
                _ => out.push(group[0].clone()),
            }
            continue;
        }
        let span = group[0].range.start..group[group.len() - 1].range.end;
        let mut literals: Vec<_> = overlapping(secrets, &span).cloned().collect();
        let found = LITERAL.find_iter(&source[span.clone()]);
        literals.extend(found.map(|found| span.start + found.start()..span.start + found.end()));
        if let [_, _, ..] = group {
            literals.extend(spelled_out(source, group, &LITERAL));
        }
        let literals = merged(literals);
        for piece in group {
            cut(source, piece, &literals, &mut out);
        }
    }
    out.dedup_by(|next, last| attach(source, last, next));
    out
}

/// Makes one piece of a link and its `{ .attributes }`, or of a `{role}` and its code, which count only side by side.
fn attach(source: &str, last: &mut Piece, next: &Piece) -> bool {
    let (before, after) = (&source[last.range.clone()], &source[next.range.clone()]);
    match (&mut last.kind, &next.kind) {
        _ if last.range.end != next.range.start => return false,
        (Kind::Close { rewritten, .. }, Kind::Literal) if after.starts_with('{') => {
            rewritten.iter_mut().for_each(|rewritten| rewritten.push_str(after));
        }
        (Kind::Atom | Kind::Silent, Kind::Literal) if after.starts_with('{') => {}
        (kind @ Kind::Literal, Kind::Atom) if before.ends_with('}') => *kind = Kind::Atom,
        _ => return false,
    }
    last.range.end = next.range.end;
    true
}

/// Where `pattern` matches only once entities and escapes are decoded, as in `&lt;a1&gt;`.
fn spelled_out(source: &str, group: &[Piece], pattern: &Regex) -> Vec<Range<usize>> {
    let mut text = String::new();
    let mut starts = Vec::with_capacity(group.len());
    for piece in group {
        starts.push(text.len());
        text.push_str(piece.prose(source).unwrap_or_default());
    }
    let in_source = |offset: usize| {
        let index = starts.partition_point(|&start| start <= offset) - 1;
        let piece = &group[index];
        let at = piece.range.start + offset - starts[index];
        if piece.kind == Kind::Text { at..at + 1 } else { piece.range.clone() }
    };
    pattern
        .find_iter(&text)
        .map(|found| in_source(found.start()).start..in_source(found.end() - 1).end)
        .collect()
}

fn overlapping<'a>(
    sorted: &'a [Range<usize>],
    span: &Range<usize>,
) -> impl Iterator<Item = &'a Range<usize>> {
    let end = span.end;
    sorted[sorted.partition_point(|range| range.end <= span.start)..]
        .iter()
        .take_while(move |r| r.start < end)
}

fn cut(source: &str, piece: &Piece, literals: &[Range<usize>], out: &mut Vec<Piece>) {
    let mut inside = overlapping(literals, &piece.range);
    if piece.kind != Kind::Text {
        return match inside.next() {
            Some(_) => push_literal(out, piece.range.clone()),
            None => out.push(piece.clone()),
        };
    }
    let mut done = piece.range.start;
    for literal in inside {
        let start = literal.start.max(done);
        push_text(source, done..start, out);
        done = literal.end.min(piece.range.end);
        push_literal(out, start..done);
    }
    push_text(source, done..piece.range.end, out);
}

fn push_literal(out: &mut Vec<Piece>, range: Range<usize>) {
    match out.last_mut() {
        Some(last) if last.kind == Kind::Literal => last.range.end = range.end,
        _ => out.push(Piece { range, kind: Kind::Literal }),
    }
}

pub(super) fn push_text(source: &str, range: Range<usize>, out: &mut Vec<Piece>) {
    let text = &source[range.clone()];
    let start = range.end - text.trim_start().len();
    let end = start + text.trim().len();
    for range in
        [range.start..start, start..end, end..range.end].into_iter().filter(|range| !range.is_empty())
    {
        let kind = match &source[range.clone()] {
            _ if range == (start..end) => Kind::Text,
            space if space.trim_ascii().is_empty() => Kind::Space,
            // A no-break or a full-width space.
            space => Kind::Decoded(space.into()),
        };
        out.push(Piece { range, kind });
    }
}
