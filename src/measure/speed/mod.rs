//! Prefill, decode and time to first token, over prompt lengths and concurrency.

mod first_step;
mod sample;

use std::time::Instant;

use anyhow::Result;
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};

use super::corpus;
use super::lab::{Lab, backend_error, in_budget};
use super::stats::{self, Estimate, Percentiles};
use crate::backend::Error;
use crate::engine::llm::{Pace, Usage};
use crate::store::calibration::SpeedFacts;
pub use first_step::FirstStep;
use sample::{Sample, milliseconds, nonce, per_second};

const FEWEST_ROUNDS: usize = 3;
/// A prompt whose count is this far under its known length was cut.
const CUT_BELOW: f64 = 0.85;
/// More requests at once must bring this much more throughput to be worth their memory.
const WORTHWHILE_GAIN: f64 = 1.15;

#[derive(Clone, Debug, Serialize)]
pub struct Plan {
    /// Prompt tokens and requests at once, in ascending order.
    pub points: Vec<(u32, usize)>,
    pub output: u32,
    /// Sampling stops once both intervals are within this share of their values.
    pub precision: f64,
    pub most_rounds: usize,
    /// Also time each prompt a second time, from the cache.
    pub cached: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Point {
    /// As the backend counted them.
    pub prompt_tokens: u32,
    pub asked_tokens: u32,
    pub concurrency: usize,
    pub prefill_tok_per_sec: Option<Estimate>,
    pub decode_tok_per_sec: Option<Estimate>,
    pub ttft_ms: Option<Percentiles>,
    pub inter_token_ms: Option<Percentiles>,
    /// Output tokens of all the requests, over the time from the first one's start to the last one's end.
    pub total_tok_per_sec: Option<Estimate>,
    pub cached_ttft_ms: Option<Percentiles>,
    /// Why this point has no rates.
    pub refused: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SpeedReport {
    pub points: Vec<Point>,
    pub first_step: Option<FirstStep>,
    pub first_step_trimmed: Option<FirstStep>,
    /// Only where more than one level was measured.
    pub best_concurrency: Option<usize>,
    pub gpu_share: Option<f64>,
    pub complete: bool,
    pub usage: Usage,
}

/// Requests sent at the same moment.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Round {
    samples: Vec<Sample>,
    elapsed: f64,
    /// The first prompt again.
    cached: Option<Sample>,
}

struct Series {
    asked: u32,
    concurrency: usize,
    rounds: Vec<Round>,
    refused: Option<String>,
}

/// Every prompt length at every level. Where the user named neither: three lengths that fit `room`, and
/// concurrency on the shortest only.
pub fn points(prompts: &[u32], levels: &[usize], room: u32) -> Vec<(u32, usize)> {
    let mut usual = [512, 2048, 8192].map(|length: u32| length.min(room - room / 16)).to_vec();
    usual.dedup();
    match (prompts, levels) {
        ([], []) => [1, 2, 4]
            .map(|level| (usual[0], level))
            .into_iter()
            .chain(points(&usual, &[1], room).split_off(1))
            .collect(),
        ([], _) => points(&usual[..1], levels, room),
        (_, []) => points(prompts, &[1], room),
        _ => prompts.iter().flat_map(|&asked| levels.iter().map(move |&level| (asked, level))).collect(),
    }
}

/// Warms the model up, and returns a request with no text for the others to be measured against.
async fn warm_up(lab: &Lab<'_>) -> Result<Sample> {
    (lab.progress)("Speed: warming up");
    let bare = async || Sample::take(&lab.llm, &nonce(), "", 12, true).await;
    let mut samples = vec![bare().await?];
    // Only a server without its own clock needs an exact baseline. Noise only ever adds time.
    while samples[0].server_prefill.is_none()
        && samples.len() < if samples[0].elapsed < 2000.0 { 4 } else { 2 }
    {
        samples.push(bare().await?);
    }
    let time = |sample: &Sample| sample.first_token().unwrap_or(f64::MAX);
    Ok(samples.into_iter().min_by(|a, b| time(a).total_cmp(&time(b))).expect("there is one"))
}

/// One point, sized so that a few samples fit the budget even on a slow machine.
pub async fn quick(lab: &Lab<'_>, depth: f64) -> Result<Option<SpeedFacts>> {
    let Some(bare) = in_budget(warm_up(lab).await)? else { return Ok(None) };
    let seconds = lab.llm.remaining().time.as_secs_f64() / 4.5;
    let prefill =
        per_second(bare.prompt_tokens.unwrap_or(40).into(), bare.first_token().unwrap_or(bare.elapsed));
    let sized = |rate: Option<f64>, share: f64| rate.map_or(u32::MAX, |rate| (rate * seconds * share) as u32);
    let plan = Plan {
        points: vec![(sized(prefill, 0.65).clamp(96, 1024).min(lab.llm.window / 2), 1)],
        output: sized(bare.decode_rate(), 0.35).clamp(12, 64),
        precision: 0.05 / depth.sqrt(),
        most_rounds: (5.0 * depth) as usize,
        cached: false,
    };
    let point = sweep(lab, &plan, &bare).await?.points.remove(0);
    Ok(point.ttft_ms.is_some().then(|| SpeedFacts {
        prompt_tokens: point.prompt_tokens,
        prefill_tok_per_sec: point.prefill_tok_per_sec,
        decode_tok_per_sec: point.decode_tok_per_sec,
        ttft_ms: point.ttft_ms,
        gpu_share: lab.llm.facts.gpu_share,
    }))
}

pub async fn measure(lab: &Lab<'_>, plan: &Plan) -> Result<SpeedReport> {
    let bare = warm_up(lab).await?;
    let mut report = sweep(lab, plan, &bare).await?;
    let [whole, trimmed] = first_step::BYTES.map(|bytes| FirstStep::of(bytes, &report.points, &lab.llm));
    (report.first_step, report.first_step_trimmed) = (whole, trimmed);
    report.best_concurrency = best_concurrency(&report.points);
    report.gpu_share = lab.llm.backend.model(&lab.llm.facts.id).await.ok().and_then(|model| model.gpu_share);
    Ok(report)
}

/// Takes the points in turn, a round at a time, so that a short budget leaves something of each and a drift of
/// the machine touches all alike.
async fn sweep(lab: &Lab<'_>, plan: &Plan, bare: &Sample) -> Result<SpeedReport> {
    let mut lab = lab.clone();
    let mut all: Vec<_> = plan
        .points
        .iter()
        .map(|&(asked, concurrency)| {
            let window = lab.llm.window;
            let too_long = format!("{asked} + {} tokens don't fit the window of {window}", plan.output);
            Series {
                asked,
                concurrency,
                rounds: Vec::new(),
                refused: (asked + plan.output > window).then_some(too_long),
            }
        })
        .collect();
    let is_open = |series: &Series| !series.is_settled(plan, bare);
    'rounds: while all.iter().any(is_open) {
        for series in all.iter_mut().filter(|series| is_open(series)) {
            if in_budget(series.add_round(&lab, plan, bare).await)?.is_none() {
                break 'rounds;
            }
            // Time-outs follow the speed from the first sample on.
            let first =
                series.rounds.first().map(|round| &round.samples[0]).filter(|_| series.concurrency == 1);
            let pace =
                first.and_then(|s| Some(Pace { prefill: s.prefill_rate(bare)?, decode: s.decode_rate()? }));
            lab.llm.pace = lab.llm.pace.or(pace);
        }
    }
    Ok(SpeedReport {
        complete: all.iter().all(|series| series.refused.is_some() || series.rounds.len() >= FEWEST_ROUNDS),
        points: all.iter().map(|series| series.point(bare)).collect(),
        usage: lab.llm.usage(),
        ..Default::default()
    })
}

impl Series {
    fn is_settled(&self, plan: &Plan, bare: &Sample) -> bool {
        let point = self.point(bare);
        let is_precise =
            |rate: Option<Estimate>| rate.is_none_or(|r| r.high - r.low <= 2.0 * plan.precision * r.value);
        let precise = is_precise(point.prefill_tok_per_sec) && is_precise(point.decode_tok_per_sec);
        self.refused.is_some() || self.rounds.len() >= if precise { FEWEST_ROUNDS } else { plan.most_rounds }
    }

    async fn add_round(&mut self, lab: &Lab<'_>, plan: &Plan, bare: &Sample) -> Result<()> {
        let (asked, concurrency, number) = (self.asked, self.concurrency, self.rounds.len() + 1);
        (lab.progress)(&format!("Speed: {asked} tokens, {concurrency} at once, sample {number}"));
        let key = format!("speed {asked} {concurrency} {number}");
        let filler = asked.saturating_sub(bare.prompt_tokens.unwrap_or(40));
        let text = corpus::filler(filler, &lab.llm.tokens, &mut lab.rng(&key)).join(" ");
        let with_cached = plan.cached && concurrency == 1;
        let take = async {
            let (nonces, started) = ((0..concurrency).map(|_| nonce()).collect::<Vec<_>>(), Instant::now());
            // The nonce alone keeps this one cold; the server's switch would keep it out of the cache too.
            let cold =
                nonces.iter().map(|nonce| Sample::take(&lab.llm, nonce, &text, plan.output, !with_cached));
            let samples = try_join_all(cold).await?;
            let elapsed = milliseconds(started.elapsed());
            let again = async || in_budget(Sample::take(&lab.llm, &nonces[0], &text, 1, false).await);
            let cached = if with_cached { again().await? } else { None };
            anyhow::Ok(Round { samples, elapsed, cached })
        };
        match lab.run.sample(&key, take).await {
            Ok(round) => {
                let shortest = round.samples.iter().filter_map(|sample| sample.prompt_tokens).min();
                match shortest.filter(|&read| f64::from(read + 16) < CUT_BELOW * f64::from(asked)) {
                    Some(read) => self.refused = Some(format!("the server cut the prompt to {read} tokens")),
                    None => self.rounds.push(round),
                }
            }
            Err(error) if matches!(backend_error(&error), Some(Error::Overflow { .. })) => {
                self.refused = Some(error.to_string());
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn point(&self, bare: &Sample) -> Point {
        let rounds = if self.refused.is_some() { &[] } else { &self.rounds[..] };
        let samples = || rounds.iter().flat_map(|round| &round.samples);
        // Requests of one round slow each other down, so a round is one sample.
        let over_rounds = |rate: &dyn Fn(&Round) -> Option<f64>| {
            stats::rate(&rounds.iter().filter_map(rate).collect::<Vec<_>>())
        };
        let mean_of = |rate: &dyn Fn(&Sample) -> Option<f64>| {
            over_rounds(&|round| {
                let rates: Vec<f64> = round.samples.iter().filter_map(rate).collect();
                (!rates.is_empty()).then(|| rates.iter().sum::<f64>() / rates.len() as f64)
            })
        };
        let counts: Vec<u32> = samples().filter_map(|sample| sample.prompt_tokens).collect();
        let written = |round: &Round| round.samples.iter().filter_map(|s| s.output_tokens).sum::<u32>();
        Point {
            prompt_tokens: counts.iter().sum::<u32>().checked_div(counts.len() as u32).unwrap_or(self.asked),
            asked_tokens: self.asked,
            concurrency: self.concurrency,
            prefill_tok_per_sec: mean_of(&|sample| sample.prefill_rate(bare)),
            decode_tok_per_sec: mean_of(&Sample::decode_rate),
            ttft_ms: stats::percentiles(samples().filter_map(Sample::first_token)),
            inter_token_ms: stats::percentiles(samples().flat_map(Sample::gaps)),
            total_tok_per_sec: over_rounds(&|round| per_second(written(round).into(), round.elapsed)),
            cached_ttft_ms: stats::percentiles(
                rounds.iter().filter_map(|round| round.cached.as_ref()?.first_token()),
            ),
            refused: self.refused.clone(),
        }
    }
}

/// The last level that was clearly faster than the best below it, at the longest prompt that has several.
fn best_concurrency(points: &[Point]) -> Option<usize> {
    let lengths = points.chunk_by(|a, b| a.asked_tokens == b.asked_tokens);
    let levels = lengths
        .map(|points| {
            points.iter().filter_map(|p| Some((p.concurrency, p.total_tok_per_sec?))).collect::<Vec<_>>()
        })
        .rfind(|levels| levels.len() > 1)?;
    let better = |best: (usize, Estimate), next: (usize, Estimate)| {
        if next.1.value >= best.1.value * WORTHWHILE_GAIN && next.1.low > best.1.value { next } else { best }
    };
    levels.into_iter().reduce(better).map(|(level, _)| level)
}
