//! The tasks that are kinds of delegation, with their results as the text of a file.

use std::fmt::Write;

use anyhow::Result;

use super::chore::Product;
use super::document::markdown_text;
use super::job::{Job, Task};
use crate::backend::Error;
use crate::engine::delegate::{self, Body, Collect, Kind, MAX_HELD_CHARS, Outcome, RowKind, Setting};
use crate::store::hinted;

/// A file has room for more rows than a tool's result.
const MAX_CLASSES: usize = 100;

pub(super) fn kind_of(task: Task) -> Option<Kind> {
    match task {
        Task::Summarize => Some(Kind::Summary),
        Task::Extract => Some(Kind::Extract),
        Task::Classify => Some(Kind::Classify),
        _ => None,
    }
}

pub(super) async fn run(
    job: &Job,
    kind: Kind,
    name: &str,
    collect: Collect,
    setting: &Setting<'_>,
) -> Result<Product> {
    let request = match kind {
        Kind::Summary => "Summarise the main points.",
        Kind::Extract => "Extract the records.",
        _ => "Group the lines by what they say.",
    };
    let delegated = delegate::Job {
        task: job.with_wishes(request),
        kind: Some(kind),
        // The result stands for the whole file, so no mode may leave a part unread.
        mode: Some(Default::default()),
        collect: Collect { max_chars: (kind != Kind::Classify).then_some(MAX_HELD_CHARS), ..collect },
        labels: job.labels.clone(),
        fields: job.fields.clone(),
        max_rows: (kind == Kind::Classify).then_some(MAX_CLASSES),
        ..delegate::Job::default()
    };
    let Outcome { warning, body, finished, usage, ledger, lines_matched, lines_covered, .. } =
        delegate::run(delegated, setting.clone()).await?;
    if !finished {
        return Err(Error::OutOfBudget.into());
    }
    if let Body::Rows { rows } = &body
        && rows.iter().any(|row| row.kind == RowKind::Unclassified && row.count * 2 > lines_matched)
    {
        let message = format!("the model failed on most lines of {name}, so nothing was written");
        return Err(hinted(message, "name a stronger model with `--model`"));
    }
    let Some(text) = as_text(&body)? else {
        let reason =
            ledger.skipped.first().map_or("the model gave nothing usable", |skipped| &skipped.reason);
        let hint = "say what to look for with `--instruction`, or name a stronger model with `--model`";
        return Err(hinted(format!("there is no result for {name}: {reason}"), hint));
    };
    let unread = (lines_covered < lines_matched)
        .then(|| format!("{lines_covered} of the {lines_matched} lines of {name} are covered"));
    Ok(Product {
        text,
        usage,
        notes: warning.into_iter().chain(unread).chain(ledger.notes).collect(),
        ..Product::default()
    })
}

/// `None` for an empty result.
fn as_text(body: &Body) -> Result<Option<String>> {
    let mut text = String::new();
    match body {
        Body::Points { points, .. } => {
            for point in points {
                writeln!(text, "- {} (line {})", markdown_text(&point.text), point.source.line)?;
            }
        }
        Body::Rows { rows } if !rows.is_empty() => {
            text.push_str("| label | count | first line | example |\n|---|--:|--:|---|\n");
            for row in rows {
                let (label, example) = (markdown_text(&row.label), markdown_text(&row.example.text));
                writeln!(text, "| {label} | {} | {} | {example} |", row.count, row.example.line)?;
            }
        }
        Body::Records { records } if !records.is_empty() => {
            writeln!(text, "{}", serde_json::to_string_pretty(records)?)?
        }
        _ => {}
    }
    Ok(Some(text).filter(|text| !text.is_empty()))
}
