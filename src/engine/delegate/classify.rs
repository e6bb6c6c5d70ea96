//! Classification: the model labels each pattern once, and code sums the counts.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::label::{self, Choice, label_shortened};
use super::material::chunks;
use super::rows::{self, Group, Row};
use super::shorten::shorten;
use super::{Error, Worker, merging, naming};
use crate::engine::guard::secrets;
use crate::engine::input::Place;
use crate::engine::patterns::{Miner, Pattern, unescape};
use crate::store::calibration::Shape;

/// Labels are proposed this often at most: for all lines, and then for those that fit none.
const ROUNDS: usize = 3;
/// Whether a model tells lines apart by name is judged on this many at least.
const FEWEST_FIRST_LINES: usize = 8;
/// For the estimate of time. An echo doubles it.
const ANSWER_TOKENS_A_LINE: usize = 8;
/// Marks a line's name in the journal.
const NAME: &str = "name";

/// The labels, and the choice for each line; `None` where time ran out before it.
type Labelled = (Vec<String>, Vec<Option<Choice>>);
/// `None` until the model has answered, and then the name, if it gave one.
type Named = Option<Option<String>>;

/// How many lines go into one request, and how the model answers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bite {
    pub lines: usize,
    pub shape: Shape,
    /// Whether calibration showed that the model picks the right label from a list.
    pub picks_well: bool,
}

#[derive(Debug, Clone)]
pub struct Classification {
    /// Causes, largest first; then what fits no label; then what the model failed on.
    pub rows: Vec<Row>,
    /// The row of each line or pattern that was given; `None` where a limit left it unread.
    pub row_of: Vec<Option<usize>>,
}

/// Classifies lines held in memory, the way that a job classifies files. With no `labels`, the model finds them.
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
            [] if self.bite.picks_well => self.label_by_proposals(&lines).await?,
            [] => match self.label_by_names(&lines).await? {
                Some(labelled) => labelled,
                None => self.label_by_proposals(&lines).await?,
            },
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

    /// `None` if the model gives its first lines all one name, or none. A list of labels may still tell them apart.
    async fn label_by_names(&self, lines: &[Shown<'_>]) -> Result<Option<Labelled>, Error> {
        let mut names: Vec<Named> =
            lines.iter().map(|line| self.worker.recall(&(NAME, line.text)).map(Some)).collect();
        // The largest patterns go first and alone, so that the others can reuse their names.
        let (first, size) =
            (lines.len().min(self.bite.lines.max(FEWEST_FIRST_LINES)), self.bite.lines.max(1));
        self.name_open("naming causes", &lines[..first], &mut names[..first], size).await?;
        let distinct: HashSet<_> = given(&names[..first]).collect();
        if distinct.len() < first.min(2) && !self.worker.ran_out() {
            return Ok(None);
        }
        self.name_open("classifying", lines, &mut names, size).await?;
        let failed = names.iter().filter(|&name| *name == Some(None)).count();
        names.iter_mut().for_each(|name| drop(name.take_if(|name| name.is_none())));
        self.name_open("classifying again", lines, &mut names, size.min(failed).div_ceil(2)).await?;

        let (labels, mut merged) = merging::merge(given(&names));
        let named = lines.iter().zip(&names).filter(|(_, name)| matches!(name, Some(Some(_))));
        merging::gather(&labels, &mut merged, &named.map(|(line, _)| line.text).collect::<Vec<_>>());
        let mut merged = merged.into_iter();
        let choice = |name: &Named| name.as_ref()?.as_ref().map_or(Some(Choice::Failed), |_| merged.next());
        Ok(Some((labels, names.iter().map(choice).collect())))
    }

    /// Asks about the lines that have had no answer, in chunks of `size`.
    async fn name_open(
        &self,
        stage: &'static str,
        lines: &[Shown<'_>],
        names: &mut [Named],
        size: usize,
    ) -> Result<(), Error> {
        let worker = self.worker;
        let open: Vec<_> = (0..lines.len()).filter(|&index| names[index].is_none()).collect();
        let tokens = |&index: &usize| worker.tokens(lines[index].text);
        let room = worker.room(naming::FIXED_TOKENS + worker.tokens(self.task));
        let batches = chunks(&open, size, room, |index| 2 * tokens(index) + naming::NAME_TOKENS);
        let suggested = merging::established(given(names));
        let name_batch =
            |batch: &[usize]| self.name_batch(batch.iter().map(|&index| lines[index]).collect(), &suggested);
        let asked: Vec<_> = batches.iter().map(|batch| name_batch(batch)).collect();
        worker.expect(open.iter().map(tokens).sum(), open.len() * 2 * ANSWER_TOKENS_A_LINE);
        for (batch, answer) in batches.iter().zip(worker.run_all(stage, asked).await?) {
            for (&index, name) in batch.iter().zip(answer.into_iter().flatten()) {
                names[index] = Some(name);
            }
        }
        Ok(())
    }

    async fn name_batch(
        &self,
        lines: Vec<Shown<'_>>,
        suggested: &[String],
    ) -> Result<Vec<Option<String>>, Error> {
        let texts: Vec<_> = lines.iter().map(|line| line.text).collect();
        let names = match naming::name_lines(self.worker, self.task, &texts, suggested).await {
            Err(Error::Overflow { .. }) if lines.len() > 1 => vec![None; lines.len()],
            names => names?,
        };
        for (line, name) in lines.iter().zip(&names).filter_map(|(line, name)| Some((line, name.as_ref()?))) {
            self.worker.remember(&(NAME, line.text), name);
            self.count_so_far(name, line);
        }
        Ok(names)
    }

    fn count_so_far(&self, label: &str, line: &Shown) {
        self.worker.report(|progress| *progress.counts.entry(label.into()).or_default() += line.count);
    }

    async fn label_by_proposals(&self, lines: &[Shown<'_>]) -> Result<Labelled, Error> {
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
                open.len() * ANSWER_TOKENS_A_LINE * copies,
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
                self.count_so_far(&labels[label], line);
            }
        }
        Ok(choices)
    }
}

fn given(names: &[Named]) -> impl Iterator<Item = &str> {
    names.iter().flatten().flatten().map(String::as_str)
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
