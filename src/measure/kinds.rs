//! Rating the five kinds of delegated work on cases with known answers.

use anyhow::Result;
use indexmap::IndexMap;
use rand::Rng;
use rand::seq::{IndexedRandom, SliceRandom};
use serde::Deserialize;

use super::corpus::{self, Log};
use super::lab::{Lab, backend_error, in_budget};
use super::recall;
use super::stats::{self, Estimate};
use crate::backend::Error;
use crate::engine::delegate::{self, Bite, Material, RowKind, Worker};
use crate::engine::llm::{Budget, Llm};
use crate::store::calibration::Rating;

/// In the order in which they are reported.
pub const KINDS: [&str; 5] = ["classify", "qa", "extract", "summary", "code"];
/// The cheapest first, so that a slow machine rates as many as it can.
const ORDER: [&str; 5] = ["qa", "extract", "summary", "code", "classify"];
const OK: f64 = 0.8;
pub(super) const WEAK: f64 = 0.5;
/// A score this close to one of those needs more cases.
const NEAR: f64 = 0.12;
/// One case is an anecdote; six is all that the corpora have.
const FEWEST_CASES: usize = 2;
const MOST_CASES: usize = 6;
const LINES_TO_CLASSIFY: usize = 16;
/// A short case of classify has this many causes, with two lines each.
const CAUSES_IN_A_SHORT_CASE: usize = 4;
/// A generous guess at the first cases of all the kinds: the prompt tokens that no cache holds, those with the cached
/// ones, and the output tokens.
const FIRST_CASES: (u64, u64, u64) = (6_500, 15_000, 2_200);
const SUMMARY_POINTS: usize = 5;
const FINDINGS: usize = 3;
/// None passed, of as many checks as most cases have.
const REFUSED_CASE: (usize, usize) = (0, 3);

/// The cases so far. It keeps them if the budget ends or the backend fails.
#[derive(Debug)]
pub struct Exam {
    /// A larger budget asks for this many times the cases.
    depth: f64,
    /// The checks passed and made, for each case of each kind.
    checks: IndexMap<&'static str, Vec<(usize, usize)>>,
    /// The first error that failed a case.
    pub refusal: Option<String>,
}

impl Exam {
    pub fn new(depth: f64) -> Self {
        Self { depth, checks: IndexMap::new(), refusal: None }
    }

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
    fn is_clear(&self, kind: &str) -> bool {
        let Some(score) = self.score(kind) else { return false };
        let near_a_boundary = [OK, WEAK].iter().any(|boundary| (score.value - boundary).abs() < NEAR);
        score.n >= MOST_CASES || (score.n >= (3.0 * self.depth) as usize && !near_a_boundary)
    }

    /// Enough cases to rate each kind, one kind after the other, since one case alone rates nothing.
    pub async fn first_cases(&mut self, lab: &Lab<'_>, bite: Bite) -> Result<()> {
        in_budget(self.up_to(FEWEST_CASES, &Examiner::new(lab, bite)).await).map(drop)
    }

    /// One more case of each kind in turn, until all are clear.
    pub async fn further_cases(&mut self, lab: &Lab<'_>, bite: Bite) -> Result<()> {
        let examiner = Examiner::new(lab, bite);
        for cases in FEWEST_CASES + 1..=MOST_CASES {
            if in_budget(self.up_to(cases, &examiner).await)?.is_none() {
                break;
            }
        }
        Ok(())
    }

    async fn up_to(&mut self, cases: usize, examiner: &Examiner<'_>) -> Result<()> {
        let lab = examiner.lab;
        for kind in ORDER {
            while self.cases(kind).len() < cases && !self.is_clear(kind) {
                let number = self.cases(kind).len();
                (lab.progress)(&format!("Kinds: {kind}, case {}", number + 1));
                let score =
                    match lab.run.sample(&format!("{kind} {number}"), examiner.run(kind, number)).await {
                        Err(error) if is_failure_of_the_case(&error) => {
                            self.refusal.get_or_insert_with(|| error.to_string());
                            REFUSED_CASE
                        }
                        score => score?,
                    };
                self.checks.entry(kind).or_default().push(score);
            }
        }
        Ok(())
    }
}

/// What it takes to rate every kind.
pub fn needs(llm: &Llm) -> Budget {
    // Not every server says what it took from its cache, and then all of a prompt counts against the cap.
    let (uncached, prompt_tokens, output_tokens) = FIRST_CASES;
    let time = llm.pace.map(|pace| pace.time(uncached, output_tokens)).unwrap_or_default();
    Budget { time, prompt_tokens, output_tokens }
}

/// A job that the engine or the server turns down would fail for the user too; a dead server rates nothing.
fn is_failure_of_the_case(error: &anyhow::Error) -> bool {
    backend_error(error).is_some_and(|error| {
        !error.is_transient()
            && !matches!(error, Error::OutOfBudget | Error::RefusedKey | Error::UnknownModel { .. })
    })
}

struct Examiner<'a> {
    lab: &'a Lab<'a>,
    worker: Worker,
    bite: Bite,
    /// Whole cases of classify would leave a kind unrated.
    is_pressed: bool,
}

impl<'a> Examiner<'a> {
    fn new(lab: &'a Lab<'a>, bite: Bite) -> Self {
        let (left, needed) = (lab.llm.remaining(), needs(&lab.llm));
        let is_pressed = left.time < needed.time.mul_f64(1.5) || left.prompt_tokens < needed.prompt_tokens;
        Self { lab, worker: Worker::new(&lab.llm), bite, is_pressed }
    }

    /// The checks passed and made.
    async fn run(&self, kind: &str, number: usize) -> Result<(usize, usize)> {
        fn case<T: serde::de::DeserializeOwned>(kind: &str, number: usize) -> T {
            corpus::cases(&format!("kinds/{kind}.json")).swap_remove(number)
        }
        let worker = &self.worker;
        match kind {
            "qa" => qa(worker, case(kind, number)).await,
            "extract" => extract(worker, case(kind, number)).await,
            "summary" => summary(worker, case(kind, number)).await,
            "code" => code(worker, case(kind, number)).await,
            _ => {
                let logs = Log::built_in();
                let (log, rng) =
                    (&logs[number % logs.len()], &mut self.lab.rng(&format!("classify {number}")));
                match self.is_pressed {
                    // Among so few lines, guessing would put one of each pair right.
                    true => classify(worker, &short_case(log, rng), self.bite, 2).await,
                    false => {
                        let lines: Vec<_> = log.lines.sample(rng, LINES_TO_CLASSIFY).collect();
                        classify(worker, &lines, self.bite, 1).await
                    }
                }
            }
        }
    }
}

fn short_case<'a>(log: &'a Log, rng: &mut impl Rng) -> Vec<&'a (String, usize)> {
    let mut lines: Vec<_> = log.lines.iter().collect();
    lines.shuffle(rng);
    let mut by_cause: IndexMap<usize, Vec<_>> = IndexMap::new();
    lines.into_iter().for_each(|line| by_cause.entry(line.1).or_default().push(line));
    let pairs = by_cause.values().filter_map(|lines| lines.first_chunk::<2>());
    let mut drawn: Vec<_> = pairs.take(CAUSES_IN_A_SHORT_CASE).flatten().copied().collect();
    drawn.shuffle(rng);
    drawn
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
/// An overlap of fewer lines than `least` counts for nothing.
async fn classify(
    worker: &Worker,
    lines: &[&(String, usize)],
    bite: Bite,
    least: usize,
) -> Result<(usize, usize)> {
    let (texts, causes): (Vec<&str>, Vec<usize>) =
        lines.iter().map(|(text, cause)| (text.as_str(), cause)).unzip();
    let grouped = delegate::classify_lines(worker, recall::TASK, &texts, &[], bite).await?;
    let mut overlaps: IndexMap<(usize, usize), usize> = IndexMap::new();
    for (row, cause) in grouped.row_of.iter().zip(causes) {
        if let Some(row) = row.filter(|&row| grouped.rows[row].kind == RowKind::Cause) {
            *overlaps.entry((row, cause)).or_default() += 1;
        }
    }
    overlaps.retain(|_, lines| *lines >= least);
    let mut right = 0;
    while let Some((&(row, cause), &lines)) = overlaps.iter().max_by_key(|(_, lines)| **lines) {
        right += lines;
        overlaps.retain(|other, _| other.0 != row && other.1 != cause);
    }
    Ok((right, texts.len()))
}
