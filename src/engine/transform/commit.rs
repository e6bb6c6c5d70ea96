//! A commit message from a diff: at once if it fits, else from a note on each part.

use std::io::Read;

use anyhow::Result;
use serde::Deserialize;

use super::chore::{Product, ask_for};
use super::diff::{Diff, MAX_PARTS};
use super::job::Job;
use super::language::Examples;
use crate::engine::delegate::{Prompt, Worker, clip, list_of, object, text_up_to};
use crate::engine::guard::secrets::LineMasker;
use crate::engine::input::Lines;
use crate::store::hinted;

const SUBJECT_CHARS: usize = 72;
const POINT_CHARS: usize = 200;
const MAX_POINTS: usize = 5;
const ANSWER_TOKENS: usize = 400;
const MAX_PART_BYTES: usize = 12_000;
const FEWEST_PART_BYTES: usize = 600;
/// Without it, a small model gives the counts of lines as its points.
const EXAMPLE: Examples = &[(
    "oven.js (changed, +2 -1)\n@@ function bake(pie) {\n-  heat(200);\n+  if (!pie) return;\n+  heat(pie.degrees);\n",
    r#"{"subject":"Bake each pie at its own temperature","points":["Skip baking when there is no pie"]}"#,
)];

#[derive(Deserialize)]
struct Message {
    subject: String,
    #[serde(default)]
    points: Vec<String>,
}

/// Code takes about a token for two bytes.
pub(super) fn part_bytes(worker: &Worker) -> usize {
    (worker.room(2 * ANSWER_TOKENS) * 2).clamp(FEWEST_PART_BYTES, MAX_PART_BYTES)
}

pub(super) async fn write(job: &Job, name: &str, source: impl Read, worker: &Worker) -> Result<Product> {
    let diff = read(source, part_bytes(worker))?;
    if diff.is_empty() {
        return Err(hinted(
            format!("{name} is not a diff"),
            "give the output of `git diff --staged` or `diff -u`",
        ));
    }
    let (mut parts, shown) = diff.parts(MAX_PARTS);
    if parts.len() > 1 {
        let share = part_bytes(worker) / parts.len();
        let notes = parts
            .iter()
            .map(|part| message("Say what this part of a diff changes.", EXAMPLE, part, 1, worker));
        let notes = worker.run_all("reading the diff", notes.collect()).await?;
        let notes =
            notes.into_iter().collect::<Option<Vec<_>>>().ok_or(crate::backend::Error::OutOfBudget)?;
        let line = |note: Message| {
            format!("- {}\n", clip(&format!("{}. {}", note.subject, note.points.concat()), share))
        };
        let lines = notes.into_iter().map(|note| note.map(line).ok_or_else(no_message));
        parts = vec![lines.collect::<Result<_>>()?];
    }
    let request = job.with_wishes("Write a git commit message for these changes.");
    let Message { subject, points } = message(&request, job.fitting(EXAMPLE), &parts[0], MAX_POINTS, worker)
        .await?
        .ok_or_else(no_message)?;
    let subject = clip(subject.trim_start_matches(['#', ' ']).trim_end_matches(['.', '。']), SUBJECT_CHARS);
    let mut body: Vec<_> =
        points.iter().map(|point| clip(point.trim_start_matches(['-', ' ']), POINT_CHARS)).collect();
    body.retain(|point| point.contains(char::is_alphabetic) && point.trim_end_matches('.') != subject);
    body.dedup();
    let body: String = body.iter().map(|point| format!("- {point}\n")).collect();
    let changed = diff.changed_lines();
    Ok(Product {
        text: if body.is_empty() { format!("{subject}\n") } else { format!("{subject}\n\n{body}") },
        notes: (shown < changed)
            .then(|| format!("the model read {shown} of {changed} changed lines"))
            .into_iter()
            .collect(),
        ..Product::default()
    })
}

fn read(source: impl Read, part_bytes: usize) -> Result<Diff> {
    let (mut diff, mut masker, mut lines) =
        (Diff::new(part_bytes), LineMasker::default(), Lines::new(source)?);
    while let Some(line) = lines.next_line()? {
        // Masking must not take the sign that says what became of the line.
        let (sign, text) = line.split_at(usize::from(line.starts_with(['+', '-', ' '])));
        diff.push(&format!("{sign}{}", masker.mask(text)));
    }
    Ok(diff)
}

async fn message(
    request: &str,
    examples: Examples,
    changes: &str,
    most_points: usize,
    worker: &Worker,
) -> Result<Option<Message>, crate::backend::Error> {
    let points = list_of(text_up_to(POINT_CHARS), 0, most_points);
    let prompt = Prompt {
        system: format!(
            "{request} Lines with + were added, lines with - removed. Answer in JSON: `subject` is one short line in \
             the imperative, and `points` are the main changes."
        ),
        examples,
        user: changes.into(),
        // A server ends a string at its limit without a sign, even inside a word, so `write` does the cutting.
        schema: Some(object([("subject", text_up_to(2 * SUBJECT_CHARS)), ("points", points)])),
        max_tokens: ANSWER_TOKENS,
        ..Prompt::default()
    };
    let is_copy = |subject: &str| EXAMPLE[0].1.contains(&format!("\"{subject}\""));
    ask_for(worker, &prompt, |Message { subject, .. }| {
        subject.contains(char::is_alphabetic) && !is_copy(subject)
    })
    .await
}

fn no_message() -> anyhow::Error {
    hinted("the model gave no usable message in two tries", "name a stronger model with `--model`")
}
