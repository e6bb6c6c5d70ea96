//! The rounds of requests at one prompt length and one level of concurrency.

use std::time::Instant;

use anyhow::Result;
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};

use super::sample::{Sample, milliseconds, nonce, per_second};
use super::{BARE_OUTPUT, BARE_PROMPT, Plan, Point};
use crate::backend::Error;
use crate::engine::llm::Pace;
use crate::measure::corpus;
use crate::measure::lab::{Lab, backend_error, in_budget};
use crate::measure::stats::{self, Estimate};

const FEWEST_ROUNDS: usize = 3;
/// A prompt was cut if its count is under this share of its length, or under the second one where prompts of
/// different texts all got the same count. Lengths are estimates, and a few more tokens of slack cover short ones.
const CUT_BELOW: f64 = 0.85;
const PLATEAU_BELOW: f64 = 0.96;
const SLACK_TOKENS: u32 = 16;

/// What a round times. Once one rate is precise, the rounds for the other don't wait for it again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Part {
    #[default]
    Both,
    /// A new prompt, and hardly any output.
    Prefill,
    /// The last prompt again, which the server has in its cache.
    Decode,
}

/// Requests sent at the same moment.
#[derive(Serialize, Deserialize)]
struct Round {
    #[serde(default)]
    part: Part,
    samples: Vec<Sample>,
    elapsed: f64,
    /// The first prompt again.
    cached: Option<Sample>,
}

#[derive(Clone)]
struct Prompts {
    /// One for each request.
    nonces: Vec<String>,
    text: String,
}

pub(super) struct Series<'a> {
    plan: &'a Plan,
    bare: &'a Sample,
    asked: u32,
    concurrency: usize,
    rounds: Vec<Round>,
    last_prompts: Option<Prompts>,
    refused: Option<String>,
}

impl<'a> Series<'a> {
    pub fn new(plan: &'a Plan, bare: &'a Sample, asked: u32, concurrency: usize, window: u32) -> Self {
        let refused = (asked + plan.output > window)
            .then(|| format!("{asked} + {} tokens don't fit the window of {window}", plan.output));
        Self { plan, bare, asked, concurrency, rounds: Vec::new(), last_prompts: None, refused }
    }

    pub fn is_complete(&self) -> bool {
        self.refused.is_some() || self.rounds.len() >= FEWEST_ROUNDS
    }

    /// What the next round should time, if there is to be one.
    pub fn wanted(&self) -> Option<Part> {
        if !self.is_complete() {
            return Some(Part::Both);
        }
        let is_loose = |rate: Option<Estimate>| {
            rate.is_some_and(|rate| rate.high - rate.low > 2.0 * self.plan.precision * rate.value)
        };
        match (is_loose(self.prefill()), is_loose(self.decode())) {
            _ if self.rounds.len() >= self.plan.most_rounds => None,
            (false, false) => None,
            // Requests at once slow each other down, and one's prefill is part of another's decode.
            (true, false) if self.concurrency == 1 => Some(Part::Prefill),
            (false, true) if self.concurrency == 1 => Some(Part::Decode),
            _ => Some(Part::Both),
        }
    }

    /// That of the first request, if it had the server to itself.
    pub fn pace(&self) -> Option<Pace> {
        let first = self.rounds.first()?.samples.first().filter(|_| self.concurrency == 1)?;
        Some(Pace { prefill: first.prefill_rate(self.bare)?, decode: first.decode_rate()? })
    }

    pub async fn add_round(&mut self, lab: &Lab<'_>, part: Part) -> Result<()> {
        let (asked, concurrency, number) = (self.asked, self.concurrency, self.rounds.len() + 1);
        (lab.progress)(&format!("Speed: {asked} tokens, {concurrency} at once, sample {number}"));
        let key = format!("speed {asked} {concurrency} {number}");
        let again = self.last_prompts.take().filter(|_| part == Part::Decode);
        let prompts = again.unwrap_or_else(|| self.fresh_prompts(lab, &key));
        match lab.run.sample(&key, self.take_round(lab, part, &prompts)).await {
            Ok(round) => self.rounds.push(round),
            Err(error) if matches!(backend_error(&error), Some(Error::Overflow { .. })) => {
                self.refused = Some(error.to_string());
            }
            Err(error) => return Err(error),
        }
        self.last_prompts = Some(prompts);
        if let Some(read) = self.cut_to(lab.llm.window) {
            self.refused = Some(format!("the server cut the prompt to {read} tokens"));
        }
        if self.refused.is_some() {
            self.rounds.clear();
        }
        Ok(())
    }

    fn is_uncounted(&self) -> bool {
        self.bare.prompt_tokens.is_none()
    }

    fn text_tokens(&self) -> u32 {
        self.asked.saturating_sub(self.bare.prompt_tokens.unwrap_or(BARE_PROMPT))
    }

    fn fresh_prompts(&self, lab: &Lab<'_>, key: &str) -> Prompts {
        let text = match self.is_uncounted() {
            true => corpus::one_token_words(self.text_tokens()),
            false => corpus::filler(self.text_tokens(), &lab.llm.tokens, &mut lab.rng(key)).join(" "),
        };
        Prompts { nonces: (0..self.concurrency).map(|_| nonce()).collect(), text }
    }

    async fn take_round(
        &self,
        lab: &Lab<'_>,
        part: Part,
        Prompts { nonces, text }: &Prompts,
    ) -> Result<Round> {
        let output = match part {
            Part::Both | Part::Decode => self.plan.output,
            // The client's clock needs a first piece as long as the baseline's.
            Part::Prefill if self.bare.server_prefill.is_none() => BARE_OUTPUT,
            Part::Prefill => 1,
        };
        // The nonce alone keeps a prompt cold; the server's switch would keep it out of the cache too.
        let will_repeat = self.plan.cached && self.concurrency == 1;
        let cold = !will_repeat && part != Part::Decode;
        let started = Instant::now();
        let requests = nonces.iter().map(|nonce| Sample::take(&lab.llm, nonce, text, output, cold));
        let mut samples = try_join_all(requests).await?;
        let elapsed = milliseconds(started.elapsed());
        if self.is_uncounted() && self.plan.window_known {
            samples.iter_mut().for_each(|sample| sample.words = Some(self.text_tokens()));
        }
        let cached = match will_repeat && !self.is_complete() {
            true => in_budget(Sample::take(&lab.llm, &nonces[0], text, 1, false).await)?,
            false => None,
        };
        Ok(Round { part, samples, elapsed, cached })
    }

    /// The rounds that timed `part`.
    fn timing(&self, part: Part) -> impl Iterator<Item = &Round> {
        self.rounds.iter().filter(move |round| round.part == part || round.part == Part::Both)
    }

    fn samples(&self, part: Part) -> impl Iterator<Item = &Sample> {
        self.timing(part).flat_map(|round| &round.samples)
    }

    fn counts(&self) -> Vec<u32> {
        self.samples(Part::Prefill).filter_map(|sample| sample.prompt_tokens).collect()
    }

    /// What the server left of the prompts, if it cut them.
    fn cut_to(&self, window: u32) -> Option<u32> {
        let counts = self.counts();
        let (&least, &most) = (counts.iter().min()?, counts.iter().max()?);
        let is_plateau = self.rounds.len() >= FEWEST_ROUNDS && least == most;
        let share = if is_plateau { PLATEAU_BELOW } else { CUT_BELOW };
        let is_short = f64::from(least.saturating_add(SLACK_TOKENS)) < share * f64::from(self.asked);
        (is_short || least >= window).then_some(least)
    }

    /// Requests of one round slow each other down, so a round is one sample.
    fn rate(&self, part: Part, of: impl Fn(&Sample) -> Option<f64>) -> Option<Estimate> {
        let mean = |round: &Round| {
            let rates: Vec<f64> = round.samples.iter().filter_map(&of).collect();
            (!rates.is_empty()).then(|| rates.iter().sum::<f64>() / rates.len() as f64)
        };
        stats::rate(&self.timing(part).filter_map(mean).collect::<Vec<_>>())
    }

    fn prefill(&self) -> Option<Estimate> {
        self.rate(Part::Prefill, |sample| sample.prefill_rate(self.bare))
    }

    fn decode(&self) -> Option<Estimate> {
        self.rate(Part::Decode, Sample::decode_rate)
    }

    pub fn point(&self) -> Point {
        let counts = self.counts();
        let counted: u64 = counts.iter().copied().map(u64::from).sum();
        let total = |round: &Round| {
            let written = round.samples.iter().map(|sample| sample.output_tokens.map(f64::from));
            per_second(written.sum::<Option<f64>>()?, round.elapsed)
        };
        Point {
            prompt_tokens: counted.checked_div(counts.len() as u64).map_or(self.asked, |mean| mean as u32),
            prompt_tokens_assumed: self.is_uncounted(),
            asked_tokens: self.asked,
            concurrency: self.concurrency,
            prefill_tok_per_sec: self.prefill(),
            decode_tok_per_sec: self.decode(),
            ttft_ms: stats::percentiles(self.samples(Part::Prefill).filter_map(Sample::first_token)),
            inter_token_ms: stats::percentiles(self.samples(Part::Decode).flat_map(Sample::gaps)),
            total_tok_per_sec: stats::rate(&self.timing(Part::Both).filter_map(total).collect::<Vec<_>>()),
            cached_ttft_ms: stats::percentiles(
                self.rounds.iter().filter_map(|round| round.cached.as_ref()?.first_token()),
            ),
            refused: self.refused.clone(),
        }
    }
}
