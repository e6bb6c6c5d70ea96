//! Classification: the model labels each pattern once, and code sums the counts.

use indexmap::IndexMap;

use super::label::{self, Choice, label_shortened};
use super::material::chunks;
use super::rows::{self, Group, Row};
use super::shorten::shorten;
use super::{Error, Worker};
use crate::engine::guard::secrets;
use crate::engine::input::Place;
use crate::engine::patterns::{Miner, Pattern, unescape};
use crate::store::calibration::Shape;

/// Labels are proposed this often at most: for all lines, and then for those that fit none.
const ROUNDS: usize = 3;

/// How many lines go into one request, and how the model answers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bite {
    pub lines: usize,
    pub shape: Shape,
}

#[derive(Debug, Clone)]
pub struct Classification {
    /// Causes, largest first; then what fits no label; then what the model failed on.
    pub rows: Vec<Row>,
    /// The row of each line or pattern that was given; `None` where a limit left it unread.
    pub row_of: Vec<Option<usize>>,
}

/// Classifies lines held in memory, the way that a job classifies files. With no `labels`, the model proposes them.
pub async fn classify_lines(
    worker: &Worker,
    task: &str,
    lines: &[impl AsRef<str>],
    labels: &[String],
    bite: Bite,
) -> Result<Classification, Error> {
    let mut miner = Miner::assigning();
    for (line, text) in (1..).zip(lines) {
        miner.push(text.as_ref(), Place { file: 0, line });
    }
    let mined = miner.finish();
    let classifier = Classifier { worker, task, bite };
    let Classification { rows, row_of } =
        classifier.classify(&mined.patterns, &["lines".into()], labels, None).await?;
    Ok(Classification {
        rows,
        row_of: mined.assignments.iter().map(|&pattern| row_of[pattern as usize]).collect(),
    })
}

/// A text that the model labels, and the number of lines that it stands for.
#[derive(Clone, Copy)]
struct Shown<'a> {
    text: &'a str,
    count: u64,
}

pub(super) struct Classifier<'a> {
    pub worker: &'a Worker,
    pub task: &'a str,
    pub bite: Bite,
}

impl Classifier<'_> {
    /// `patterns` come largest first, so that `max_chars` or a deadline leaves the fewest lines unread.
    pub async fn classify(
        &self,
        patterns: &[Pattern],
        files: &[String],
        labels: &[String],
        max_chars: Option<usize>,
    ) -> Result<Classification, Error> {
        let mut shown = IndexMap::<String, u64>::new();
        let mut chars = 0;
        let mut show = |pattern: &Pattern| {
            if pattern.overflow || max_chars.is_some_and(|limit| chars >= limit) {
                return None;
            }
            let entry = shown.entry(face(pattern));
            let index = entry.index();
            *entry.or_insert_with_key(|text| {
                chars += text.chars().count() + 1;
                0
            }) += pattern.count;
            Some(index)
        };
        let shown_as: Vec<_> = patterns.iter().map(&mut show).collect();
        let lines: Vec<_> = shown.iter().map(|(text, &count)| Shown { text, count }).collect();

        let (labels, choices) = match labels {
            [] => self.label_freely(&lines).await?,
            given => (given.to_vec(), self.label_all(&lines, given).await?),
        };
        let group = |(pattern, shown_as): (&Pattern, Option<usize>)| match shown_as
            .and_then(|index| choices[index])
        {
            Some(Choice::Label(index)) => Some(Group::Cause(index)),
            Some(Choice::Other) => Some(Group::Other),
            Some(Choice::Failed) => Some(Group::Unclassified),
            None => pattern.overflow.then_some(Group::Unclassified),
        };
        let groups: Vec<_> = patterns.iter().zip(shown_as).map(group).collect();
        Ok(rows::tally(patterns, &groups, &labels, files))
    }

    async fn label_freely(&self, lines: &[Shown<'_>]) -> Result<(Vec<String>, Vec<Option<Choice>>), Error> {
        let (mut labels, mut choices) = (Vec::new(), vec![None; lines.len()]);
        let mut open: Vec<_> = (0..lines.len()).collect();
        for round in 0..ROUNDS {
            let open_lines: Vec<_> = open.iter().map(|&index| lines[index]).collect();
            let Some(new) = self.propose(round, &open_lines, &labels).await? else { break };
            if new.is_empty() {
                open.iter().for_each(|&index| choices[index] = choices[index].or(Some(Choice::Failed)));
                break;
            }
            labels.extend(new);
            for (&index, choice) in open.iter().zip(self.label_all(&open_lines, &labels).await?) {
                choices[index] = choice.or(choices[index]);
            }
            let before = open.len();
            open.retain(|&index| choices[index] == Some(Choice::Other));
            if round > 0 && open.len() == before {
                break;
            }
        }
        Ok((labels, choices))
    }

    /// `None` when there is nothing to label or no time left.
    async fn propose(
        &self,
        round: usize,
        lines: &[Shown<'_>],
        known: &[String],
    ) -> Result<Option<Vec<String>>, Error> {
        if lines.is_empty() {
            return Ok(None);
        }
        // Remembered by round and labelled by line, so that a log that has grown meanwhile still resumes.
        let key = ("labels", round);
        if let Some(labels) = self.worker.recall(&key) {
            return Ok(Some(labels));
        }
        let texts: Vec<_> = lines.iter().map(|line| line.text).collect();
        let asked = vec![label::propose(self.worker, self.task, &texts, known)];
        let labels = self.worker.run_all("naming causes", asked).await?.pop().flatten();
        if let Some(labels) = labels.as_ref().filter(|labels| !labels.is_empty()) {
            self.worker.remember(&key, labels);
        }
        Ok(labels)
    }

    /// A line that fails gets a second try in a chunk of half the size. `None`: time ran out before it.
    async fn label_all(&self, lines: &[Shown<'_>], labels: &[String]) -> Result<Vec<Option<Choice>>, Error> {
        let worker = self.worker;
        let mut choices: Vec<Option<Choice>> =
            lines.iter().map(|line| worker.recall(&(labels, line.text))).collect();
        let (fixed, each) = label::overhead(worker, self.task, labels);
        let copies = if self.bite.shape == Shape::Echoed { 2 } else { 1 };
        let weight = |&index: &usize| copies * worker.tokens(lines[index].text) + each;
        let mut open: Vec<_> = (0..lines.len()).filter(|&index| choices[index].is_none()).collect();
        let mut size = self.bite.lines.max(1);
        for stage in ["classifying", "classifying again"] {
            let batches = chunks(&open, size, worker.room(fixed), weight);
            let texts = |batch: &[usize]| batch.iter().map(|&index| lines[index]).collect();
            let asked: Vec<_> = batches.iter().map(|batch| self.label_batch(texts(batch), labels)).collect();
            worker.expect(
                open.iter().map(|&index| worker.tokens(lines[index].text) + 3).sum(),
                open.len() * 8 * copies,
            );
            for (batch, answer) in batches.iter().zip(worker.run_all(stage, asked).await?) {
                for (position, &index) in batch.iter().enumerate() {
                    choices[index] = answer.as_ref().map(|answer| answer[position]);
                }
            }
            size = batches.iter().map(|batch| batch.len().div_ceil(2)).max().unwrap_or(1);
            open.retain(|&index| choices[index] == Some(Choice::Failed));
        }
        Ok(choices)
    }

    async fn label_batch(&self, lines: Vec<Shown<'_>>, labels: &[String]) -> Result<Vec<Choice>, Error> {
        let texts: Vec<_> = lines.iter().map(|line| line.text).collect();
        let choices = match label_shortened(self.worker, self.task, &texts, labels, self.bite.shape).await {
            Err(Error::Overflow { .. }) if lines.len() > 1 => vec![Choice::Failed; lines.len()],
            choices => choices?,
        };
        for (line, choice) in lines.iter().zip(&choices).filter(|&(_, &choice)| choice != Choice::Failed) {
            self.worker.remember(&(labels, line.text), choice);
            if let Some(label) = choice.label() {
                self.worker.report(|progress| {
                    *progress.counts.entry(labels[label].clone()).or_default() += line.count
                });
            }
        }
        Ok(choices)
    }
}

/// The text that stands for a pattern.
pub(super) fn face(pattern: &Pattern) -> String {
    let masked = secrets::mask(pattern.fullest_text());
    // An escape may hide a secret's name, and undoing one may move the quotation mark that ends its value.
    match unescape(&masked) {
        Some(plain) => shorten(&secrets::mask(&plain)),
        None => shorten(&masked),
    }
}
