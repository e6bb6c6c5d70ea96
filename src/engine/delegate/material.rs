//! The text that a job works on, as lines that know their places and hold no secrets.

use std::sync::Arc;

use serde::Serialize;

use crate::engine::guard::secrets::LineMasker;

/// A longer line is held as several pieces with one place, so that any of them fits a chunk.
const PIECE_BYTES: usize = 1_500;

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Line {
    pub file: Arc<str>,
    /// Counted from 1.
    pub line: u64,
    pub text: String,
}

impl Line {
    /// `file:line`
    pub fn place(&self) -> String {
        format!("{}:{}", self.file, self.line)
    }

    /// Whether `other` is a piece of the same line.
    pub fn shares_place(&self, other: &Self) -> bool {
        self.line == other.line && self.file == other.file
    }
}

/// The lines of one or more files, without the blank ones.
#[derive(Debug, Default)]
pub struct Material {
    lines: Vec<Line>,
    masker: LineMasker,
}

impl Material {
    pub fn from_text(name: &str, text: &str) -> Self {
        Self::from_files([(name, text)])
    }

    /// From pairs of a name and a text.
    pub fn from_files(files: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Self {
        let mut material = Self::default();
        for (name, text) in files {
            for (number, line) in (1..).zip(text.as_ref().lines()) {
                material.push(name.as_ref(), number, line);
            }
        }
        material
    }

    pub fn push(&mut self, file: &str, line: u64, text: &str) {
        let last_file = self.lines.last().map(|last| &last.file).filter(|last| &***last == file);
        let file = last_file.cloned().unwrap_or_else(|| file.into());
        let masked = self.masker.mask(text);
        self.lines.extend(pieces(&masked).map(|piece| Line { file: file.clone(), line, text: piece.into() }));
    }

    pub fn lines(&self) -> &[Line] {
        &self.lines
    }

    /// Keeps the first `chars` characters, to the end of a piece. Returns whether anything went.
    pub(super) fn truncate(&mut self, chars: usize) -> bool {
        let mut used = 0;
        let first_over = self.lines.iter().position(|line| {
            used += line.text.chars().count() + 1;
            used > chars
        });
        let before = self.lines.len();
        self.lines.truncate(first_over.map_or(before, |index| index.max(1)));
        self.lines.len() < before
    }
}

impl FromIterator<Line> for Material {
    fn from_iter<I: IntoIterator<Item = Line>>(lines: I) -> Self {
        Self { lines: lines.into_iter().collect(), ..Self::default() }
    }
}

/// How many lines of the source these are, counting the pieces of one line once.
pub fn count_places(lines: &[Line]) -> u64 {
    lines.chunk_by(Line::shares_place).count() as u64
}

/// The lines as a model reads them. Files are named only where there are several.
pub(super) fn join(lines: &[Line]) -> String {
    let has_several = lines.iter().any(|line| line.file != lines[0].file);
    let mut text = String::new();
    for file in lines.chunk_by(|a, b| a.file == b.file) {
        if has_several {
            text.extend(["# ", &file[0].file, "\n"]);
        }
        text.extend(file.iter().flat_map(|line| [line.text.as_str(), "\n"]));
    }
    text
}

/// Splits `items` into runs of at most `most` that weigh at most `limit`; one item always fits.
pub(super) fn chunks<T>(items: &[T], most: usize, limit: usize, weight: impl Fn(&T) -> usize) -> Vec<&[T]> {
    let mut runs = Vec::new();
    let (mut start, mut used) = (0, 0);
    for (index, item) in items.iter().enumerate() {
        let weight = weight(item);
        if index > start && (index - start >= most || used + weight > limit) {
            runs.push(&items[start..index]);
            (start, used) = (index, 0);
        }
        used += weight;
    }
    runs.extend(Some(&items[start..]).filter(|rest| !rest.is_empty()));
    runs
}

/// Like [`chunks`], but a chunk ends with a paragraph or a file where it can, so that a record stays whole.
pub(super) fn paragraph_chunks(
    mut lines: &[Line],
    most: usize,
    limit: usize,
    weight: impl Fn(&Line) -> usize,
) -> Vec<&[Line]> {
    let mut runs = Vec::new();
    while !lines.is_empty() {
        let mut used = 0;
        let fitting = lines.iter().take(most).take_while(|line| {
            used += weight(line);
            used <= limit
        });
        let mut end = fitting.count().max(1);
        if end < lines.len() {
            let is_break =
                |&at: &usize| lines[at].file != lines[at - 1].file || lines[at].line > lines[at - 1].line + 1;
            end = (end / 2 + 1..=end).rfind(is_break).unwrap_or(end);
        }
        let (run, rest) = lines.split_at(end);
        runs.push(run);
        lines = rest;
    }
    runs
}

/// Cuts after a space or a comma where there is one in the second half of a piece.
pub(super) fn pieces(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text.trim_end();
    std::iter::from_fn(move || {
        let mut end = rest.floor_char_boundary(PIECE_BYTES);
        if end < rest.len() {
            let gap = rest[..end].rmatch_indices([' ', ',', '。', '，']).next();
            end = gap.map(|(at, mark)| at + mark.len()).filter(|&at| at > end / 2).unwrap_or(end);
        }
        let (piece, after) = rest.split_at(end);
        rest = after;
        Some(piece).filter(|piece| !piece.is_empty())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_line_becomes_pieces_that_keep_its_place_and_its_text() {
        let long = "磁盘已满 disk full,".repeat(1_000);
        let material = Material::from_text("a", &format!("first\n\n{long}"));
        let pieces = &material.lines()[1..];
        assert!(pieces.iter().all(|piece| piece.line == 3 && piece.text.len() <= PIECE_BYTES));
        assert_eq!(pieces.iter().map(|piece| piece.text.as_str()).collect::<String>(), long);
        assert_eq!(count_places(material.lines()), 2);
    }

    #[test]
    fn chunks_end_with_a_paragraph_and_lose_nothing() {
        let material = Material::from_text("a", "a\nb\nc\n\nd\ne\nf\n\ng");
        let runs = paragraph_chunks(material.lines(), 4, 100, |_| 1);
        assert_eq!(runs.iter().map(|run| join(run)).collect::<Vec<_>>(), ["a\nb\nc\n", "d\ne\nf\ng\n"]);
        assert_eq!(chunks(&[1, 1, 9, 1, 1, 1], 2, 5, |&weight| weight), [&[1, 1][..], &[9], &[1, 1], &[1]]);
    }
}
