//! Each kind from its sources to its result: how much it reads, and what it has to say about the rest.

use anyhow::Result;

use super::classify::Classifier;
use super::collect::{Reading, Sources};
use super::job::{Job, Kind, Limits, MAX_HELD_CHARS};
use super::material::{self, Line, Material};
use super::outcome::Body;
use super::passages::Picker;
use super::rows::{self, RowKind};
use super::{Error, Verdict, Worker, chunked, code, extract, freeform, qa, summary};
use crate::engine::guard::secrets;
use crate::engine::patterns::{MAX_PATTERNS, Miner};
use crate::store::hinted;

const MAX_QUESTIONS: usize = 50;
/// No tokenizer gets more characters than this into a token, on average.
const MOST_CHARS_A_TOKEN: usize = 8;
/// Passages fill no more of a large window than this, since the best few hold the answer.
const PASSAGE_TOKENS_A_QUESTION: usize = 1_500;
const READ_MORE: &str = "raise `--max-chars` (`maxChars`), or narrow the material with a pattern";

pub struct Performer<'a> {
    worker: &'a Worker,
    job: &'a Job,
    limits: Limits,
    pub tally: Tally,
}

/// What the ledger is made from. It stands even when a deadline ends the work.
#[derive(Default)]
pub struct Tally {
    pub reading: Reading,
    pub covered: u64,
    pub patterns: Option<usize>,
    pub rejected: usize,
    pub notes: Vec<String>,
}

impl<'a> Performer<'a> {
    pub fn new(worker: &'a Worker, job: &'a Job, limits: Limits) -> Self {
        Self { worker, job, limits, tally: Tally::default() }
    }

    pub async fn perform(&mut self, kind: Option<Kind>, sources: Sources) -> Result<Body> {
        match kind {
            Some(Kind::Classify) => self.classify(sources).await,
            Some(Kind::Qa) => self.answer(sources).await,
            Some(Kind::Extract) => self.extract(sources).await,
            Some(Kind::Summary) => self.summarize(sources).await,
            Some(Kind::Code) => self.search(sources).await,
            None => self.ask_freely(sources).await,
        }
    }

    async fn classify(&mut self, sources: Sources) -> Result<Body> {
        let (miner, reading) = sources
            .read(Miner::default(), |miner, line, place, _| miner.push(line, place), Miner::pass_over)
            .await?;
        let patterns = tokio::task::spawn_blocking(|| miner.finish().patterns).await?;
        (self.tally.reading, self.tally.patterns) = (reading, Some(patterns.len()));
        let classifier = Classifier { worker: self.worker, task: &self.job.task, bite: self.limits.bite };
        let Reading { summary, matched } = &self.tally.reading;
        let rows = classifier
            .classify(&patterns, &summary.files, &self.job.labels, self.limits.max_chars)
            .await?
            .rows;

        self.tally.covered = rows.iter().map(|row| row.count).sum();
        if !self.worker.ran_out() {
            self.note_unread(matched - self.tally.covered, "those of the smallest patterns");
        }
        let unfolded: u64 =
            patterns.iter().filter(|pattern| pattern.overflow).map(|pattern| pattern.count).sum();
        if unfolded > 0 {
            let note = format!(
                "{unfolded} lines are unclassified, since there are over {MAX_PATTERNS} patterns; narrow the material"
            );
            self.tally.notes.push(note);
        }
        let unclassified: u64 =
            rows.iter().filter(|row| row.kind == RowKind::Unclassified).map(|row| row.count).sum();
        self.note_failed(unclassified - unfolded);
        Ok(Body::Rows { rows: rows::fold(rows, self.limits.max_rows) })
    }

    async fn answer(&mut self, sources: Sources) -> Result<Body> {
        let questions = qa::split_questions(&self.job.task);
        if questions.len() > MAX_QUESTIONS {
            return Err(hinted(
                format!("the task has over {MAX_QUESTIONS} questions"),
                "ask them in several calls",
            ));
        }
        let (room, max_chars) =
            (qa::room(self.worker, &questions), self.limits.max_chars.unwrap_or(MAX_HELD_CHARS));
        let material = if self.job.passages {
            let picker = Picker::new(&questions);
            let (picker, reading) = sources
                .read(picker, |picker, line, place, file| picker.push(file, place.line, line), |_, _, _| {})
                .await?;
            self.tally.reading = reading;
            let limit = room.min(PASSAGE_TOKENS_A_QUESTION * questions.len());
            // Either limit may be the one that binds, and a change of file adds a heading.
            let weight = |line: &Line| {
                (self.worker.tokens(&line.text) + 2).max(line.text.chars().count() * limit / max_chars)
            };
            picker.finish(limit * 9 / 10, weight)
        } else {
            let (material, is_cut, reading) = sources.hold(max_chars.min(room * MOST_CHARS_A_TOKEN)).await?;
            self.tally.reading = reading;
            if is_cut {
                return Err(self.too_large_for_questions(max_chars < room * MOST_CHARS_A_TOKEN));
            }
            material
        };
        let answers = match qa::answer(self.worker, &material, &questions).await {
            Err(Error::Overflow { .. }) => return Err(self.too_large_for_questions(false)),
            answers => answers?,
        };
        self.tally.covered = material::count_places(material.lines());
        self.tally.rejected = answers.iter().filter(|answer| answer.verdict == Verdict::Unverified).count();
        let (covered, matched) = (self.tally.covered, self.tally.reading.matched);
        if covered < matched {
            let note = format!(
                "the model read only the {covered} of {matched} lines that share the most words with the questions; an answer may be in the rest"
            );
            self.tally.notes.push(note);
        }
        Ok(Body::Answers { answers })
    }

    fn too_large_for_questions(&self, is_over_limit: bool) -> anyhow::Error {
        let bound = match self.limits.max_chars.filter(|_| is_over_limit) {
            Some(chars) => format!("the limit of {chars} characters"),
            None => format!("the model's window of {} tokens", self.worker.window()),
        };
        hinted(
            format!(
                "the material ({} lines) does not fit {bound}, and qa never answers from a part unasked",
                self.tally.reading.matched
            ),
            "read only the relevant passages (`--passages`, `passages: true`), narrow it with a pattern or an include \
             glob, use the kind summary or extract, which work in chunks, or give the model a larger window",
        )
    }

    async fn extract(&mut self, sources: Sources) -> Result<Body> {
        let (material, Job { task, fields, .. }) = (self.hold(sources).await?, self.job);
        let gathered = extract::extract(self.worker, &material, task, fields, self.limits.bite.lines).await?;
        Ok(Body::Records { records: self.count(gathered) })
    }

    async fn summarize(&mut self, sources: Sources) -> Result<Body> {
        let (material, Limits { bite, max_rows, .. }) = (self.hold(sources).await?, self.limits);
        let points = self
            .count(summary::summarize(self.worker, &material, &self.job.task, bite.lines, max_rows).await?);
        Ok(Body::Points { key_terms: summary::key_terms(&points), points })
    }

    async fn search(&mut self, sources: Sources) -> Result<Body> {
        let (material, pattern) = (self.hold(sources).await?, self.job.collect.pattern.as_deref());
        let search =
            code::search_from(self.worker, &material, &self.job.task, pattern, self.limits.max_rows).await?;
        (self.tally.covered, self.tally.rejected) = (search.lines_seen, search.rejected);
        self.note_failed(if search.failed { search.lines_seen } else { 0 });
        self.tally
            .notes
            .push("the model saw only what its searches found, so there may be other places".into());
        Ok(Body::Findings { findings: search.findings, steps: search.steps })
    }

    async fn ask_freely(&mut self, sources: Sources) -> Result<Body> {
        self.tally.notes.push("this is the model's own text; nothing in it was checked".into());
        if self.job.prompt.is_none() && !sources.images.is_empty() {
            let texts: Vec<_> = sources
                .texts
                .iter()
                .map(|(name, text)| format!("[{name}]\n{}", secrets::mask(text)))
                .collect();
            return Ok(Body::Text { text: texts.join("\n\n") });
        }
        let material = if sources.has_text() { self.hold(sources).await? } else { Material::default() };
        if material.lines().is_empty() && self.tally.reading.summary.lines > 0 {
            return Ok(Body::empty(None));
        }
        let instruction = format!("{}\n{}", self.job.prompt.as_deref().unwrap_or_default(), self.job.task);
        let (text, covered) =
            freeform::ask(self.worker, &material, instruction.trim(), self.limits.bite.lines).await?;
        self.tally.covered = covered;
        Ok(Body::Text { text: secrets::mask(&text).into() })
    }

    async fn hold(&mut self, sources: Sources) -> Result<Material> {
        let (material, is_cut, reading) =
            sources.hold(self.limits.max_chars.unwrap_or(MAX_HELD_CHARS)).await?;
        let unread = reading.matched - material::count_places(material.lines());
        self.tally.reading = reading;
        if let Some(last) = material.lines().last().filter(|_| is_cut) {
            self.note_unread(unread.max(1), &format!("all that follows {}", last.place()));
        }
        Ok(material)
    }

    fn count<T>(&mut self, gathered: chunked::Gathered<T>) -> Vec<T> {
        (self.tally.covered, self.tally.rejected) = (gathered.lines_covered, gathered.rejected);
        self.note_failed(gathered.lines_failed);
        gathered.items
    }

    fn note_unread(&mut self, lines: u64, which: &str) {
        if lines > 0 {
            let (chars, matched) =
                (self.limits.max_chars.unwrap_or(MAX_HELD_CHARS), self.tally.reading.matched);
            let note = format!(
                "the limit of {chars} characters left {lines} of {matched} lines unread, {which}; {READ_MORE}"
            );
            self.tally.notes.push(note);
        }
    }

    fn note_failed(&mut self, lines: u64) {
        if lines > 0 {
            self.tally.notes.push(format!("the model failed twice on {lines} lines"));
        }
    }
}
