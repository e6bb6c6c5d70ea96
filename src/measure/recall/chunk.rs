//! One chunk through the engine, scored against the true causes.

use anyhow::Result;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use crate::engine::delegate::{self, Worker};
use crate::engine::llm::Usage;
use crate::measure::corpus::Log;
use crate::measure::lab::Lab;
use crate::store::calibration::Strategy;

pub const TASK: &str = "Group these errors by cause.";
/// A cause with at most this many lines in a chunk is rare.
const RARE: usize = 3;
/// As many as TokenSavior's default mode allows.
const TABLE_ROWS: usize = 12;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Chunk {
    pub lines: usize,
    /// Lines placed with their true cause.
    pub right: usize,
    pub rare_causes: usize,
    pub rare_found: usize,
    /// The sum over the causes of the distance between the reported count and the true one.
    pub miscount: usize,
    pub usage: Usage,
}

/// The `number`th chunk of `size` lines. Every strategy gets the same, and the logs take turns. Small chunks
/// stay with one log for a while, so that the labels come from the backend's cache as they do in a real job.
fn draw<'a>(
    lab: &Lab<'_>,
    logs: &'a [Log],
    size: usize,
    number: usize,
) -> (&'a Log, Vec<&'a (String, usize)>) {
    let in_a_row = (8 / size).max(1);
    let (turn, place) = (number / in_a_row, number % in_a_row);
    let log = &logs[(turn + size + lab.seed as usize % logs.len()) % logs.len()];
    let (index, per_pass) = (turn / logs.len() * in_a_row + place, log.lines.len() / size);
    let mut lines: Vec<_> = log.lines.iter().collect();
    lines.shuffle(&mut lab.rng(&format!("lines {size} {}", index / per_pass)));
    (log, lines[index % per_pass * size..][..size].to_vec())
}

impl Chunk {
    pub async fn take(
        lab: &Lab<'_>,
        logs: &[Log],
        strategy: Strategy,
        size: usize,
        number: usize,
    ) -> Result<Self> {
        let (log, drawn) = draw(lab, logs, size, number);
        let (texts, causes): (Vec<&str>, Vec<usize>) =
            drawn.iter().map(|(text, cause)| (text.as_str(), cause)).unzip();
        let llm = lab.llm.metered();
        let worker = Worker::new(&llm);
        let mut truth = vec![0; log.labels.len()];
        causes.iter().for_each(|&cause| truth[cause] += 1);
        let (mut right, mut reported, mut stray) = (vec![0; truth.len()], vec![0usize; truth.len()], 0);
        if let Some(shape) = strategy.shape() {
            let choices = delegate::label_chunk(&worker, TASK, &texts, &log.labels, shape).await?;
            for (choice, &cause) in choices.iter().zip(&causes) {
                right[cause] += usize::from(choice.label() == Some(cause));
                choice.label().into_iter().for_each(|label| reported[label] += 1);
            }
        } else {
            for row in delegate::table(&worker, TASK, &texts, size, TABLE_ROWS).await?.rows {
                let count = (row.count as usize).min(1000 * size);
                match cause_of(&row, &texts, &causes, &log.labels) {
                    Some(cause) => reported[cause] += count,
                    None => stray += count,
                }
            }
            // A table places no single line, so it gets the benefit of the doubt: each count is taken as right
            // up to the true one.
            right = reported.iter().zip(&truth).map(|(&reported, &truth)| reported.min(truth)).collect();
        }
        let rare = || truth.iter().zip(&right).filter(|(size, _)| (1..=RARE).contains(*size));
        Ok(Self {
            lines: size,
            right: right.iter().sum(),
            rare_causes: rare().count(),
            rare_found: rare().filter(|(_, right)| **right > 0).count(),
            miscount: stray + truth.iter().zip(&reported).map(|(a, b)| a.abs_diff(*b)).sum::<usize>(),
            usage: llm.usage(),
        })
    }
}

/// A free table names its own causes, so a row stands for the cause of the line that it gives as its example,
/// or else for the label that it names.
fn cause_of(row: &delegate::TableRow, texts: &[&str], causes: &[usize], labels: &[String]) -> Option<usize> {
    let example = row.example.trim_matches(['`', '"', '.', '…', ' ']).to_lowercase();
    let likeness = |text: &str| match text.to_lowercase() {
        text if example.chars().count() >= 8 && text.contains(&example) => 1.0,
        text => strsim::sorensen_dice(&text, &example),
    };
    let nearest = texts.iter().map(|text| likeness(text)).zip(causes).max_by(|a, b| a.0.total_cmp(&b.0));
    let named = || labels.iter().position(|label| row.cause.to_lowercase().contains(&label.to_lowercase()));
    nearest.filter(|(likeness, _)| *likeness >= 0.5).map(|(_, &cause)| cause).or_else(named)
}
