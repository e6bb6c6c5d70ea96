//! The list of a log's patterns.

use serde::Serialize;

use crate::engine::input::{MAX_LINE_BYTES, Skipped, Summary};
use crate::engine::patterns::Patterns;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct View<'a> {
    lines: u64,
    patterns: Vec<Row<'a>>,
    files: &'a [String],
    skipped: &'a [Skipped],
    lines_cut: u64,
    #[serde(skip)]
    found: &'a Patterns,
}

#[derive(Serialize)]
struct Row<'a> {
    template: &'a str,
    count: u64,
    entries: u64,
    first: u64,
    file: &'a str,
    example: &'a str,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    overflow: bool,
}

impl<'a> View<'a> {
    pub fn new(found: &'a Patterns, read: &'a Summary, top: Option<usize>) -> Self {
        let rows = found.patterns.iter().take(top.unwrap_or(usize::MAX)).map(|pattern| Row {
            template: &pattern.template,
            count: pattern.count,
            entries: pattern.entries,
            first: pattern.place.line,
            file: &read.files[pattern.place.file],
            example: &pattern.example,
            overflow: pattern.overflow,
        });
        let Summary { files, skipped, lines_cut, .. } = read;
        Self { lines: found.lines, patterns: rows.collect(), files, skipped, lines_cut: *lines_cut, found }
    }

    /// What was left out.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let skipped = self.skipped.iter().map(|Skipped { file, reason }| format!("skipped {file}: {reason}"));
        let cut = format!("{} lines were read only up to {} MiB", self.lines_cut, MAX_LINE_BYTES >> 20);
        let unfolded: u64 = self.found.patterns.iter().filter(|row| row.overflow).map(|row| row.count).sum();
        let overflow =
            format!("{unfolded} lines were too varied to fold; other patterns may have lines among them");
        skipped.chain((self.lines_cut > 0).then_some(cut)).chain((unfolded > 0).then_some(overflow))
    }

    /// One line a pattern, never wrapped, so that it can be searched.
    pub fn render(&self) -> String {
        let places: Vec<_> = self.patterns.iter().map(|row| format!("{}:{}", row.file, row.first)).collect();
        let place_width = places.iter().map(|place| place.chars().count()).max().unwrap_or(0);
        let count_width = self.lines.to_string().len().max("count".len());
        let mut text = format!("{:>count_width$}  {:place_width$}  pattern\n", "count", "first");
        for (row, place) in self.patterns.iter().zip(places) {
            text += &format!("{:>count_width$}  {place:place_width$}  {}\n", row.count, row.template);
        }
        text + &format!("{} lines, {} patterns", self.lines, self.found.patterns.len())
    }
}
