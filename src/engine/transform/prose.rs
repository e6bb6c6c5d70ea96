//! Translates or rewrites documents: each distinct segment is asked for once, checked, and cached.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use futures_util::{StreamExt, stream};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::check::Fault;
use super::document::{Document, Format, Fragments};
use super::receipt::{Estimate, FailedSegment, Segments};
use super::wording::Wording;
use crate::backend::Error;
use crate::engine::delegate::Worker;
use crate::engine::guard::secrets;
use crate::engine::session::Session;
use crate::store::segments::{Key, SegmentCache};
use crate::store::{Home, hinted};

/// A long paragraph. Beyond that, small models begin to skip sentences.
const MAX_SEGMENT_BYTES: usize = 1_200;
const FEWEST_SEGMENT_BYTES: usize = 100;
/// What the instructions and the example take.
const INSTRUCTION_TOKENS: usize = 200;
/// What the chat template adds around one segment.
const TURN_TOKENS: u64 = 10;
/// Most tokenizers spend more on another language than on English.
const USUAL_TOKEN_GROWTH: f64 = 1.3;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
enum Answer {
    Text(String),
    Failed(Fault),
}

/// A distinct segment of one document.
struct Distinct {
    key: Key,
    uses: usize,
    answer: Option<Answer>,
    /// The answer is from an earlier run.
    is_cached: bool,
}

pub(super) struct Prose {
    wording: Wording,
    cache: SegmentCache,
    fresh: bool,
    max_segment_bytes: usize,
    /// This job's own answers.
    answers: HashMap<Key, Answer>,
    /// Segments that are in an estimate already.
    counted: HashSet<Key>,
    /// Where the surveyed documents link to on other pages.
    links: Fragments,
}

impl Prose {
    pub fn new(
        wording: Wording,
        fresh: bool,
        home: &Home,
        worker: &Worker,
        session: &Session,
    ) -> Result<Self> {
        let (identity, llm) = (&session.identity, &session.llm);
        // A model file's digest is only known once something has hashed it, and its fingerprint always.
        let weights = identity.fingerprint.clone().or(identity.digest.clone());
        let model =
            format!("{} {}", llm.facts.id, weights.unwrap_or_else(|| llm.backend.endpoint().to_string()));
        Ok(Self {
            wording,
            cache: SegmentCache::open(home, &model)?,
            fresh,
            // A byte is at most about half a token, and the answer needs room as well.
            max_segment_bytes: (worker.room(INSTRUCTION_TOKENS) * 2 / 3)
                .clamp(FEWEST_SEGMENT_BYTES, MAX_SEGMENT_BYTES),
            answers: HashMap::new(),
            counted: HashSet::new(),
            links: Fragments::default(),
        })
    }

    pub fn parse(&self, name: &str, text: String, format: Format) -> Result<Document> {
        let secrets = secrets::find(&text);
        Document::parse(text, format, &secrets, self.max_segment_bytes)
            .with_context(|| format!("{name} is too large"))
    }

    fn distinct<'a>(&self, document: &'a Document) -> IndexMap<&'a str, Distinct> {
        let mut distinct = IndexMap::new();
        for segment in document.segments() {
            let look_up = || {
                let key = self.wording.key(&segment.text);
                let cached = if self.fresh { None } else { self.cache.get(key) };
                let is_cached = cached.is_some();
                Distinct {
                    key,
                    uses: 0,
                    answer: cached.or_else(|| self.answers.get(&key).cloned()),
                    is_cached,
                }
            };
            distinct.entry(&*segment.text).or_insert_with(look_up).uses += 1;
        }
        distinct
    }

    /// Adds what `document` will cost to `estimate`.
    pub fn survey(&mut self, document: &Document, worker: &Worker, estimate: &mut Estimate) -> Segments {
        document.add_outgoing_links(&mut self.links);
        let mut segments = Segments { total: document.segments().len(), ..Segments::default() };
        for (text, segment) in self.distinct(document) {
            if segment.is_cached {
                segments.cached += segment.uses;
            } else if self.counted.insert(segment.key) {
                let tokens = worker.caller.llm().tokens.count(text);
                estimate.requests += 1;
                estimate.prompt_tokens += u64::from(tokens) + TURN_TOKENS;
                estimate.output_tokens += (f64::from(tokens) * USUAL_TOKEN_GROWTH).ceil() as u64;
            }
        }
        segments
    }

    /// The document in its new words. An error if most of its segments fail.
    pub async fn run(
        &mut self,
        name: &str,
        document: &Document,
        worker: &Worker,
    ) -> Result<(String, Segments)> {
        let mut distinct = self.distinct(document);
        for (text, answer) in self.ask_all(&distinct, worker).await? {
            self.answers.insert(distinct[text].key, answer.clone());
            distinct[text].answer = Some(answer);
        }
        let spliced = document.splice(&self.links, |segment| match &distinct[&*segment.text].answer {
            Some(Answer::Text(text)) => Some(text),
            _ => None,
        });
        let segments = tally(document, &distinct, &spliced.rejected);
        if let Some(first) = segments.failed.first().filter(|_| segments.failed.len() * 2 > segments.total) {
            let (total, line, reason) = (segments.total, first.line, first.reason.describe());
            return Err(hinted(
                format!(
                    "most of the {total} segments of {name} failed (line {line}: {reason}), so nothing was written"
                ),
                "this model can't do this task; name a stronger one with `--model`",
            ));
        }
        // Failures are kept only from a run that mostly worked, since a broken server fails everything.
        for segment in distinct.values().filter(|segment| !segment.is_cached) {
            if let Some(failure @ Answer::Failed(_)) = &segment.answer {
                self.remember(segment.key, failure, worker)?;
            }
        }
        Ok((spliced.text, segments))
    }

    /// Asks for the segments that have no answer yet, and stops once most of the document has failed.
    async fn ask_all<'a>(
        &self,
        distinct: &IndexMap<&'a str, Distinct>,
        worker: &Worker,
    ) -> Result<Vec<(&'a str, Answer)>> {
        let wanted: Vec<_> = (0..distinct.len()).filter(|&index| distinct[index].answer.is_none()).collect();
        let ask = |index| async move {
            let (&text, segment) = distinct.get_index(index).expect("counted above");
            (text, segment, self.ask(text, worker).await)
        };
        let mut replies = stream::iter(wanted).map(ask).buffer_unordered(worker.concurrency);
        let total: usize = distinct.values().map(|segment| segment.uses).sum();
        let (mut answers, mut failed) = (Vec::new(), 0);
        while failed * 2 <= total
            && let Some((text, segment, answer)) = replies.next().await
        {
            let answer = answer?;
            match answer {
                Answer::Text(_) => self.remember(segment.key, &answer, worker)?,
                Answer::Failed(_) => failed += segment.uses,
            }
            answers.push((text, answer));
            worker.report(|progress| progress.done += 1);
        }
        Ok(answers)
    }

    async fn ask(&self, segment: &str, worker: &Worker) -> Result<Answer, Error> {
        let mut fault = None;
        loop {
            let reply = worker.ask(&self.wording.prompt(segment, fault, worker.caller.llm().tokens)).await?;
            match self.wording.judge(segment, &reply) {
                Ok(text) => return Ok(Answer::Text(text)),
                Err(again) if fault.is_some() => return Ok(Answer::Failed(again)),
                Err(first) => fault = Some(first),
            }
        }
    }

    /// A fallback's answer is not this model's, so it is not cached.
    fn remember(&self, key: Key, answer: &Answer, worker: &Worker) -> Result<()> {
        if worker.caller.has_fallen_back() {
            return Ok(());
        }
        self.cache.add(key, answer).map_err(|error| {
            hinted(format!("can't write to the segment cache: {error}"), "check that the disk has room")
        })
    }
}

/// What became of each segment. `rejected` is sorted.
fn tally(document: &Document, distinct: &IndexMap<&str, Distinct>, rejected: &[usize]) -> Segments {
    let mut segments = Segments { total: document.segments().len(), ..Segments::default() };
    for (index, (segment, line)) in document.segments().iter().zip(document.lines()).enumerate() {
        let Distinct { answer, is_cached, .. } = &distinct[&*segment.text];
        segments.cached += usize::from(*is_cached);
        match answer {
            &Some(Answer::Failed(reason)) => segments.failed.push(FailedSegment { line, reason }),
            _ if rejected.binary_search(&index).is_ok() => {
                segments.failed.push(FailedSegment { line, reason: Fault::Structure });
            }
            Some(Answer::Text(text)) if *text != segment.text => segments.changed += 1,
            _ => segments.unchanged += 1,
        }
    }
    segments
}
