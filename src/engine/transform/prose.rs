//! Translates or rewrites documents: each distinct segment is asked for once, checked, and cached.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use futures_util::{StreamExt, stream};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::check::Fault;
use super::document::{Document, Format};
use super::receipt::{Estimate, FailedSegment, Segments};
use super::wording::Wording;
use crate::backend::Error;
use crate::engine::delegate::Worker;
use crate::engine::guard::secrets;
use crate::engine::session::Session;
use crate::store::segments::SegmentCache;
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

pub(super) struct Prose {
    wording: Wording,
    cache: SegmentCache<Answer>,
    fresh: bool,
    max_segment_bytes: usize,
    /// This job's own answers, by segment.
    answers: HashMap<String, Answer>,
    /// Segments that are in an estimate already.
    counted: HashSet<String>,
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
        })
    }

    pub fn parse(&self, text: String, format: Format) -> Document {
        let secrets = secrets::find(&text);
        Document::parse(text, format, &secrets, self.max_segment_bytes)
    }

    fn cached(&self, segment: &str) -> Option<&Answer> {
        self.cache.get(&self.wording.key(segment)).filter(|_| !self.fresh)
    }

    /// Adds what `document` will cost to `estimate`.
    pub fn survey(&mut self, document: &Document, worker: &Worker, estimate: &mut Estimate) -> Segments {
        let mut segments = Segments { total: document.segments().len(), ..Segments::default() };
        for segment in document.segments() {
            if self.cached(&segment.text).is_some() {
                segments.cached += 1;
            } else if self.counted.insert(segment.text.clone()) {
                let tokens = worker.caller.llm().tokens.count(&segment.text);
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
        let total = document.segments().len();
        let mut uses: IndexMap<&str, usize> = IndexMap::new();
        for segment in document.segments() {
            *uses.entry(&segment.text).or_default() += 1;
        }
        let (mut known, mut cached) = (HashMap::new(), 0);
        for (&segment, &count) in &uses {
            let from_cache = self.cached(segment).inspect(|_| cached += count);
            known.extend(from_cache.or(self.answers.get(segment)).map(|answer| (segment, answer.clone())));
        }
        let asked = self.ask_all(&uses, &known, worker).await?;
        self.answers.extend(asked.iter().map(|(segment, answer)| (segment.to_string(), answer.clone())));
        known.extend(asked);

        let spliced = document.splice(|segment| match known.get(&*segment.text) {
            Some(Answer::Text(text)) => Some(text),
            _ => None,
        });
        let mut segments = Segments { total, cached, ..Segments::default() };
        for (index, (segment, line)) in document.segments().iter().zip(document.lines()).enumerate() {
            match known.get(&*segment.text) {
                Some(&Answer::Failed(reason)) => segments.failed.push(FailedSegment { line, reason }),
                _ if spliced.rejected.binary_search(&index).is_ok() => {
                    segments.failed.push(FailedSegment { line, reason: Fault::Structure });
                }
                Some(Answer::Text(text)) if *text != segment.text => segments.changed += 1,
                _ => segments.unchanged += 1,
            }
        }
        if let Some(first) = segments.failed.first().filter(|_| segments.failed.len() * 2 > total) {
            let (line, reason) = (first.line, first.reason.describe());
            return Err(hinted(
                format!(
                    "most of the {total} segments of {name} failed (line {line}: {reason}), so nothing was written"
                ),
                "this model can't do this task; name a stronger one with `--model`",
            ));
        }
        // Failures are kept only from a run that mostly worked, since a broken server fails everything.
        for (segment, answer) in &known {
            if matches!(answer, Answer::Failed(_)) && self.cached(segment).is_none() {
                self.remember(segment, answer, worker)?;
            }
        }
        Ok((spliced.text, segments))
    }

    /// Asks for the segments that are not `known`, and stops once most of the document has failed.
    async fn ask_all<'a>(
        &self,
        uses: &IndexMap<&'a str, usize>,
        known: &HashMap<&str, Answer>,
        worker: &Worker,
    ) -> Result<Vec<(&'a str, Answer)>> {
        let wanted = uses.keys().copied().filter(|segment| !known.contains_key(segment));
        let requests: Vec<_> =
            wanted.map(|segment| async move { (segment, self.ask(segment, worker).await) }).collect();
        let mut replies = stream::iter(requests).buffer_unordered(worker.concurrency);
        let (mut answers, mut failed, total) = (Vec::new(), 0, uses.values().sum::<usize>());
        while failed * 2 <= total
            && let Some((segment, answer)) = replies.next().await
        {
            let answer = answer?;
            match answer {
                Answer::Text(_) => self.remember(segment, &answer, worker)?,
                Answer::Failed(_) => failed += uses[segment],
            }
            answers.push((segment, answer));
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
    fn remember(&self, segment: &str, answer: &Answer, worker: &Worker) -> Result<()> {
        if worker.caller.has_fallen_back() {
            return Ok(());
        }
        self.cache.add(&self.wording.key(segment), answer).map_err(|error| {
            hinted(format!("can't write to the segment cache: {error}"), "check that the disk has room")
        })
    }
}
