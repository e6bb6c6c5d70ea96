//! A delegated job's result as compact text. An agent pays for every token of it, so nothing is aligned or repeated.

use super::terminal::{percent, spent};
use crate::engine::delegate::{Answer, Body, Outcome, Row, RowKind, Verdict, clip, gist};
use crate::store::calibration::Rating;
use crate::util::counted;

const EXAMPLE_CHARS: usize = 90;
const QUOTE_CHARS: usize = 300;
const SKIPPED_SHOWN: usize = 5;

pub fn render(outcome: &Outcome) -> String {
    let mut lines = Vec::from_iter(outcome.warning.as_ref().map(|warning| format!("warning: {warning}")));
    if !outcome.finished {
        lines.push("PARTIAL RESULT".into());
    }
    let body = body(&outcome.body);
    let has_failed = matches!(outcome.body, Body::Records { .. } | Body::Points { .. })
        && outcome.lines_covered == 0
        && outcome.lines_matched > 0;
    let nothing = if has_failed { "no result: the model gave no usable answer" } else { "nothing found" };
    let nothing = (body.is_empty() && outcome.finished).then(|| nothing.into());
    lines.extend(body.into_iter().chain(nothing));
    if let Body::Findings { steps, .. } = &outcome.body
        && !steps.is_empty()
    {
        lines.push(format!("searched: {}", steps.join("; ")));
    }
    lines.extend(ledger(outcome));
    lines.join("\n")
}

fn body(body: &Body) -> Vec<String> {
    match body {
        Body::Rows { rows } => rows.iter().map(row).collect(),
        Body::Answers { answers } => answers.iter().map(answer).collect(),
        Body::Records { records } => {
            records.iter().map(|record| serde_json::json!(record).to_string()).collect()
        }
        Body::Points { points, key_terms } => {
            let points = points.iter().map(|point| format!("- {} ({})", point.text, point.source.place()));
            points
                .chain(
                    (!key_terms.is_empty()).then(|| format!("names and numbers: {}", key_terms.join(", "))),
                )
                .collect()
        }
        Body::Findings { findings, .. } => {
            let findings = findings.iter().map(|finding| {
                let line =
                    format!("{}: {}", finding.source.place(), clip(&finding.source.text, 2 * EXAMPLE_CHARS));
                if finding.note.is_empty() { line } else { format!("{line}\n  {}", finding.note) }
            });
            findings.collect()
        }
        Body::Text { text } => text.lines().map(String::from).collect(),
    }
}

fn row(row: &Row) -> String {
    let mut text = format!("{} {}", row.count, row.label);
    if row.entries < row.count {
        text += &format!(" ({} entries with their stack traces)", row.entries);
    }
    if row.kind != RowKind::Rare && row.pattern_count > row.patterns.len() {
        text += &format!(" ({} patterns)", row.pattern_count);
    }
    for pattern in &row.patterns {
        text += &format!("\n  {}× {}: {}", pattern.count, pattern.place, gist(&pattern.text, EXAMPLE_CHARS));
    }
    text
}

fn answer(answer: &Answer) -> String {
    let text = match &answer.verdict {
        Verdict::Answered { answer, quote } => {
            format!(
                "{}\n  {}: \"{}\"",
                clip(answer, 2 * QUOTE_CHARS),
                quote.place(),
                clip(&quote.text, QUOTE_CHARS)
            )
        }
        Verdict::NotInMaterial => "not in the material".into(),
        Verdict::Unverified => "no checked answer: what the model said twice is not in the material".into(),
        Verdict::NotAsked => "not asked yet".into(),
    };
    format!("Q: {}\nA: {text}", answer.question)
}

fn ledger(outcome: &Outcome) -> Vec<String> {
    let Outcome { ledger, lines_covered, lines_matched, .. } = outcome;
    let mut parts = Vec::new();
    if ledger.files > 0 {
        let files = counted(ledger.files, "file");
        parts.push(format!(
            "{lines_covered} of {lines_matched} matched lines covered, {} read in {files}",
            ledger.lines_read
        ));
    }
    if let Some(classified) = &ledger.classified {
        parts.push(format!("{} patterns; counts are exact, labels are the model's", classified.patterns));
        parts.extend(classified.recall.map(|recall| format!("measured accuracy {}", percent(Some(recall)))));
    }
    if ledger.rating != Rating::Untested {
        parts.push(format!("rated {}", ledger.rating));
    }
    if ledger.rejected > 0 {
        parts.push(format!("{} left out as not in the source", ledger.rejected));
    }
    parts.push(format!("{}: {}", ledger.model, spent(&outcome.usage)));
    let mut lines = vec![format!("ledger: {}", parts.join("; "))];
    lines.extend(
        ledger
            .skipped
            .iter()
            .take(SKIPPED_SHOWN)
            .map(|skipped| format!("skipped {}: {}", skipped.file, skipped.reason)),
    );
    if ledger.skipped.len() > SKIPPED_SHOWN {
        lines.push(format!("skipped {} more files", ledger.skipped.len() - SKIPPED_SHOWN));
    }
    lines.extend(ledger.notes.iter().map(|note| format!("note: {note}")));
    lines
}
