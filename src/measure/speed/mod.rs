//! Prefill, decode and time to first token, over prompt lengths and concurrency.

mod first_step;
mod sample;
mod series;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::lab::{Lab, in_budget};
use super::stats::{Estimate, Percentiles};
use crate::engine::llm::Usage;
use crate::store::calibration::SpeedFacts;
pub use first_step::FirstStep;
use sample::{Sample, nonce, per_second};
use series::Series;

/// The output of a request with no text, and its prompt where the server doesn't count it.
const BARE_OUTPUT: u32 = 12;
const BARE_PROMPT: u32 = 40;
/// The longest that one of the calibration's samples should take. The steps after it need the time more.
const QUICK_SAMPLE_SECONDS: f64 = 4.5;
/// More requests at once must bring this much more throughput to be worth their memory.
const WORTHWHILE_GAIN: f64 = 1.15;

#[derive(Clone, Debug, Serialize)]
pub struct Plan {
    /// Prompt tokens and requests at once, in ascending order.
    pub points: Vec<(u32, usize)>,
    pub output: u32,
    /// A rate is sampled until its interval is within this share of its value.
    pub precision: f64,
    pub most_rounds: usize,
    /// Also time each prompt a second time, from the cache.
    pub cached: bool,
    /// False if the window is a guess, so that a server that counts nothing may cut a prompt unseen.
    pub window_known: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Point {
    /// As the backend counted them.
    pub prompt_tokens: u32,
    /// The server counts nothing, so each word of the prompt was taken for one token.
    pub prompt_tokens_assumed: bool,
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
    let bare = async || Sample::take(&lab.llm, &nonce(), "", BARE_OUTPUT, true).await;
    let mut best = bare().await?;
    let repeats = match best.is_needed_as_baseline() {
        false => 0,
        true if best.elapsed < 2000.0 => 3,
        true => 1,
    };
    // Noise only ever adds time.
    let time = |sample: &Sample| sample.server_prefill.or(sample.first_token()).unwrap_or(f64::MAX);
    for _ in 0..repeats {
        best = std::cmp::min_by(best, bare().await?, |a, b| time(a).total_cmp(&time(b)));
    }
    Ok(best)
}

/// One point, sized so that a few samples fit the budget even on a slow machine.
pub async fn quick(lab: &Lab<'_>, depth: f64, window_known: bool) -> Result<Option<SpeedFacts>> {
    let Some(bare) = in_budget(warm_up(lab).await)? else { return Ok(None) };
    let each = lab.llm.remaining().share(1.0 / 4.5);
    let seconds = each.time.as_secs_f64().min(QUICK_SAMPLE_SECONDS * depth);
    let template = bare.prompt_tokens.unwrap_or(BARE_PROMPT);
    let prefill = per_second(template.into(), bare.first_token().unwrap_or(bare.elapsed));
    let sized = |rate: Option<f64>, share: f64| rate.map_or(u32::MAX, |rate| (rate * seconds * share) as u32);
    let prompt = sized(prefill, 0.65).min(each.prompt_tokens.min(1024) as u32).max(template + 64);
    let plan = Plan {
        points: vec![(prompt.min(lab.llm.window / 2), 1)],
        output: sized(bare.decode_rate(), 0.35).clamp(BARE_OUTPUT, 64),
        precision: 0.05 / depth.sqrt(),
        most_rounds: (5.0 * depth) as usize,
        cached: false,
        window_known,
    };
    let point = sweep(lab, &plan, &bare).await?.points.remove(0);
    Ok(point.ttft_ms.is_some().then(|| SpeedFacts {
        prompt_tokens: point.prompt_tokens,
        prompt_tokens_assumed: point.prompt_tokens_assumed.then_some(true),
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
    let (mut lab, mut pace) = (lab.clone(), None);
    let start = |&(asked, concurrency)| Series::new(plan, bare, asked, concurrency, lab.llm.window);
    let mut all: Vec<_> = plan.points.iter().map(start).collect();
    'rounds: while all.iter().any(|series| series.wanted().is_some()) {
        for series in &mut all {
            let Some(part) = series.wanted() else { continue };
            if in_budget(series.add_round(&lab, part).await)?.is_none() {
                break 'rounds;
            }
            // Time-outs follow the speed from the first sample on.
            pace = pace.or_else(|| series.pace());
            lab.llm.pace = pace.or(lab.llm.pace);
        }
    }
    Ok(SpeedReport {
        complete: all.iter().all(Series::is_complete),
        points: all.iter().map(Series::point).collect(),
        usage: lab.llm.usage(),
        ..Default::default()
    })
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
