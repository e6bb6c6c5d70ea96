//! The table that classification returns. Every count in it is a sum made by code.

use std::cmp::Reverse;

use indexmap::IndexMap;
use serde::Serialize;

use super::classify::{Classification, face};
use super::label::OTHER;
use super::material::Line;

use crate::engine::guard::secrets;
use crate::engine::patterns::Pattern;
use crate::util::first_chars;

const PATTERNS_SHOWN: usize = 3;
const EXAMPLE_CHARS: usize = 500;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum RowKind {
    Cause,
    /// Lines that fit no label.
    Other,
    /// Lines that the model failed on twice.
    Unclassified,
    /// The causes past the limit on rows.
    Rare,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub label: String,
    pub kind: RowKind,
    /// Lines, those of stack traces included.
    pub count: u64,
    /// Log entries: a line and its stack trace are one.
    pub entries: u64,
    /// The first line of the largest pattern.
    pub example: Line,
    pub pattern_count: usize,
    /// The largest of them.
    pub patterns: Vec<RowPattern>,
    /// The rows that a [`RowKind::Rare`] row stands for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<Row>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct RowPattern {
    pub count: u64,
    /// Its first line, as the model saw it.
    pub text: String,
    pub place: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Group {
    /// An index into the labels.
    Cause(usize),
    Other,
    Unclassified,
}

/// Sums `patterns`, which come largest first, by their `groups`.
pub(super) fn tally(
    patterns: &[Pattern],
    groups: &[Option<Group>],
    labels: &[String],
    files: &[String],
) -> Classification {
    let mut rows = IndexMap::new();
    for (pattern, group) in
        patterns.iter().zip(groups).filter_map(|(pattern, group)| Some((pattern, (*group)?)))
    {
        let (file, line) = (files[pattern.place.file].as_str(), pattern.place.line);
        let row = rows.entry(group).or_insert_with(|| {
            let (label, kind) = match group {
                Group::Cause(index) => (labels[index].as_str(), RowKind::Cause),
                Group::Other => (OTHER, RowKind::Other),
                Group::Unclassified => ("unclassified", RowKind::Unclassified),
            };
            let text = first_chars(&secrets::mask(&pattern.example), EXAMPLE_CHARS).to_owned();
            Row::new(label.into(), kind, Line { file: file.into(), line, text })
        });
        row.count += pattern.count;
        row.entries += pattern.entries;
        row.pattern_count += 1;
        if row.patterns.len() < PATTERNS_SHOWN {
            row.patterns.push(RowPattern {
                count: pattern.count,
                text: face(pattern),
                place: format!("{file}:{line}"),
            });
        }
    }
    rows.sort_by_cached_key(|_, row| (row.kind, Reverse(row.count)));
    let row_of = groups.iter().map(|group| rows.get_index_of(&(*group)?)).collect();
    Classification { rows: rows.into_values().collect(), row_of }
}

/// Keeps to `limit` rows by naming the smallest causes in one last row.
pub(super) fn fold(mut rows: Vec<Row>, limit: usize) -> Vec<Row> {
    let causes = rows.iter().filter(|row| row.kind == RowKind::Cause).count();
    let kept = limit.saturating_sub(rows.len() - causes + 1);
    if rows.len() <= limit || causes < kept + 2 {
        return rows;
    }
    let rare: Vec<_> = rows.drain(kept..causes).collect();
    let names: Vec<_> = rare.iter().map(|row| format!("{} ({})", row.label, row.count)).collect();
    let empty =
        Row::new(format!("rare causes: {}", names.join(", ")), RowKind::Rare, rare[0].example.clone());
    rows.push(Row {
        count: rare.iter().map(|row| row.count).sum(),
        entries: rare.iter().map(|row| row.entries).sum(),
        pattern_count: rare.iter().map(|row| row.pattern_count).sum(),
        patterns: rare.iter().flat_map(|row| row.patterns.first()).take(PATTERNS_SHOWN).cloned().collect(),
        causes: rare,
        ..empty
    });
    rows
}

impl Row {
    fn new(label: String, kind: RowKind, example: Line) -> Self {
        Self {
            label,
            kind,
            count: 0,
            entries: 0,
            example,
            pattern_count: 0,
            patterns: Vec::new(),
            causes: Vec::new(),
        }
    }
}
