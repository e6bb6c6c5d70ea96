//! Rating the five kinds of delegated work on cases with known answers.

use anyhow::Result;
use indexmap::IndexMap;
use rand::seq::IndexedRandom;
use serde::Deserialize;

use super::corpus::{self, Log};
use super::lab::{Lab, backend_error, in_budget};
use super::recall;
use super::stats::{self, Estimate};
use crate::backend::Error;
use crate::engine::delegate::{self, Bite, Material, RowKind, Worker};
use crate::store::calibration::Rating;

/// In the order in which they are reported.
pub const KINDS: [&str; 5] = ["classify", "qa", "extract", "summary", "code"];
/// The cheapest first, so that a slow machine rates as many as it can.
const ORDER: [&str; 5] = ["qa", "extract", "summary", "code", "classify"];
const OK: f64 = 0.8;
pub(super) const WEAK: f64 = 0.5;
/// One case is an anecdote; six is all that the corpora have.
const FEWEST_CASES: usize = 2;
const MOST_CASES: usize = 6;
const LINES_TO_CLASSIFY: usize = 16;
const SUMMARY_POINTS: usize = 5;
const FINDINGS: usize = 3;

#[derive(Debug, Default)]
pub struct Scores {
    /// The checks passed and made, for each case of each kind.
    checks: IndexMap<&'static str, Vec<(usize, usize)>>,
    /// The first error that failed a case.
    pub refusal: Option<String>,
}

impl Scores {
    fn cases(&self, kind: &str) -> &[(usize, usize)] {
        self.checks.get(kind).map_or(&[], Vec::as_slice)
    }

    /// `n` counts cases.
    pub fn score(&self, kind: &str) -> Option<Estimate> {
        stats::clustered(self.cases(kind))
    }

    pub fn rating(&self, kind: &str) -> Rating {
        match self.score(kind).filter(|score| score.n >= FEWEST_CASES).map(|score| score.value) {
            None => Rating::Untested,
            Some(OK..) => Rating::Ok,
            Some(WEAK..) => Rating::Weak,
            Some(_) => Rating::Unusable,
        }
    }

    /// Three cases do when they agree; a score near a boundary gets all there are.
    fn is_clear(&self, kind: &str, depth: f64) -> bool {
        let Some(score) = self.score(kind) else { return false };
        let near_a_boundary = [OK, WEAK].iter().any(|boundary| (score.value - boundary).abs() < 0.12);
        score.n >= MOST_CASES || (score.n >= (3.0 * depth) as usize && !near_a_boundary)
    }
}

/// Adds to `scores` case by case, so that they keep what was measured if the backend fails.
pub async fn measure(lab: &Lab<'_>, bite: Bite, depth: f64, scores: &mut Scores) -> Result<()> {
    let worker = Worker::new(&lab.llm);
    // The first cases come in pairs, since one alone rates nothing.
    for cases in [FEWEST_CASES, 3, 4, 5, MOST_CASES] {
        for kind in ORDER {
            while scores.cases(kind).len() < cases && !scores.is_clear(kind, depth) {
                let number = scores.cases(kind).len();
                (lab.progress)(&format!("Kinds: {kind}, case {}", number + 1));
                let case = run_case(lab, &worker, kind, number, bite);
                let score = match in_budget(lab.run.sample(&format!("{kind} {number}"), case).await) {
                    Ok(Some(score)) => score,
                    Ok(None) => return Ok(()),
                    Err(error) if is_failure_of_the_case(&error) => {
                        scores.refusal.get_or_insert_with(|| error.to_string());
                        (0, 3)
                    }
                    Err(error) => return Err(error),
                };
                scores.checks.entry(kind).or_default().push(score);
            }
        }
    }
    Ok(())
}

/// A job that the engine or the server turns down would fail for the user too; a dead server rates nothing.
fn is_failure_of_the_case(error: &anyhow::Error) -> bool {
    backend_error(error).is_some_and(|error| {
        !error.is_transient() && !matches!(error, Error::RefusedKey | Error::UnknownModel { .. })
    })
}

async fn run_case(
    lab: &Lab<'_>,
    worker: &Worker,
    kind: &str,
    number: usize,
    bite: Bite,
) -> Result<(usize, usize)> {
    fn case<T: serde::de::DeserializeOwned>(kind: &str, number: usize) -> T {
        corpus::cases(&format!("kinds/{kind}.json")).swap_remove(number)
    }
    match kind {
        "qa" => qa(worker, case(kind, number)).await,
        "extract" => extract(worker, case(kind, number)).await,
        "summary" => summary(worker, case(kind, number)).await,
        "code" => code(worker, case(kind, number)).await,
        _ => classify(lab, worker, number, bite).await,
    }
}

fn mentions(text: &str, alternatives: &[String]) -> bool {
    alternatives.iter().any(|wanted| text.to_lowercase().contains(&wanted.to_lowercase()))
}

#[derive(Deserialize)]
struct QaCase {
    name: String,
    text: String,
    questions: Vec<Question>,
}

#[derive(Deserialize)]
struct Question {
    question: String,
    accept: Vec<String>,
}

async fn qa(worker: &Worker, case: QaCase) -> Result<(usize, usize)> {
    let questions: Vec<_> = case.questions.iter().map(|asked| &asked.question).collect();
    let answers = delegate::answer(worker, &Material::from_text(&case.name, &case.text), &questions).await?;
    let is_right = |(answer, asked): &(&delegate::Answer, &Question)| match &answer.verdict {
        delegate::Verdict::Answered { answer, .. } => mentions(answer, &asked.accept),
        verdict => asked.accept.is_empty() && *verdict == delegate::Verdict::NotInMaterial,
    };
    Ok((answers.iter().zip(&case.questions).filter(is_right).count(), questions.len()))
}

#[derive(Deserialize)]
struct ExtractCase {
    name: String,
    text: String,
    task: String,
    fields: Vec<String>,
    records: Vec<IndexMap<String, String>>,
}

/// A record counts if all its values are right, and each record too many counts against.
async fn extract(worker: &Worker, case: ExtractCase) -> Result<(usize, usize)> {
    let material = Material::from_text(&case.name, &case.text);
    let found = delegate::extract(worker, &material, &case.task, &case.fields, usize::MAX).await?.items;
    let is_found = |wanted: &&IndexMap<String, String>| {
        found.iter().any(|record| {
            wanted.iter().all(|(field, wanted)| {
                // A unit or a sign beside the value is no mistake; the whole line is.
                let value = record.values.get(field).and_then(Option::as_deref).unwrap_or_default();
                value.contains(wanted.as_str()) && value.chars().count() <= wanted.chars().count() + 6
            })
        })
    };
    Ok((case.records.iter().filter(is_found).count(), case.records.len().max(found.len())))
}

#[derive(Deserialize)]
struct SummaryCase {
    name: String,
    text: String,
    task: String,
    facts: Vec<Vec<String>>,
}

async fn summary(worker: &Worker, case: SummaryCase) -> Result<(usize, usize)> {
    let material = Material::from_text(&case.name, &case.text);
    let points = delegate::summarize(worker, &material, &case.task, usize::MAX, SUMMARY_POINTS).await?.items;
    let is_told = |fact: &&Vec<String>| points.iter().any(|point| mentions(&point.text, fact));
    Ok((case.facts.iter().filter(is_told).count(), case.facts.len()))
}

#[derive(Deserialize)]
struct CodeCase {
    task: String,
    places: Vec<Place>,
}

#[derive(Deserialize)]
struct Place {
    file: String,
    line: u64,
}

/// Finding a true place counts twice as much as naming a wrong one.
async fn code(worker: &Worker, case: CodeCase) -> Result<(usize, usize)> {
    let findings =
        delegate::search_code(worker, &Material::from_files(corpus::code_tree()), &case.task, FINDINGS)
            .await?
            .findings;
    let is_found =
        |place: &&Place| findings.iter().any(|f| *f.source.file == place.file && f.source.line == place.line);
    let found = case.places.iter().filter(is_found).count();
    Ok((2 * found, 2 * case.places.len() + findings.len().saturating_sub(found)))
}

/// With no labels given the names are the model's, so the grouping is scored: rows and causes are paired off, the
/// largest overlap first, and a line is right if it is in its cause's row. Merging and splitting both lose lines.
async fn classify(lab: &Lab<'_>, worker: &Worker, number: usize, bite: Bite) -> Result<(usize, usize)> {
    let logs = Log::built_in();
    let log = &logs[number % logs.len()];
    let drawn = log.lines.sample(&mut lab.rng(&format!("classify {number}")), LINES_TO_CLASSIFY);
    let (texts, causes): (Vec<&str>, Vec<usize>) = drawn.map(|(text, cause)| (text.as_str(), cause)).unzip();
    let grouped = delegate::classify_lines(worker, recall::TASK, &texts, &[], bite).await?;
    let mut overlaps: IndexMap<(usize, usize), usize> = IndexMap::new();
    for (row, cause) in grouped.row_of.iter().zip(causes) {
        if let Some(row) = row.filter(|&row| grouped.rows[row].kind == RowKind::Cause) {
            *overlaps.entry((row, cause)).or_default() += 1;
        }
    }
    let mut right = 0;
    while let Some((&(row, cause), &lines)) = overlaps.iter().max_by_key(|(_, lines)| **lines) {
        right += lines;
        overlaps.retain(|other, _| other.0 != row && other.1 != cause);
    }
    Ok((right, texts.len()))
}
