//! The window, speed and recall experiments as tables.

use super::calibration;
use super::terminal::{NOT_MEASURED, bar, estimate, number, or_not_measured, percent, spent, table};
use crate::measure::recall::RecallReport;
use crate::measure::speed::{FirstStep, SpeedReport};
use crate::measure::window::{Length, WindowReport};
use crate::store::calibration::Percentiles;

pub fn window(report: &WindowReport) -> String {
    let usable = match report.facts.usable {
        None => NOT_MEASURED.into(),
        Some(0) => "none: facts were lost even in the shortest prompt".into(),
        Some(tokens) if report.complete => format!("{tokens} tokens"),
        Some(tokens) => format!("at least {tokens} tokens"),
    };
    let row = |length: &Length| {
        let marks = |paraphrased| {
            let needles = length.needles.iter().filter(|needle| needle.paraphrased == paraphrased);
            needles.map(|needle| if needle.found { "█ " } else { "· " }).collect()
        };
        vec![
            length.tokens.to_string(),
            marks(false),
            marks(true),
            if length.pass { "pass" } else { "fail" }.into(),
        ]
    };
    format!(
        "Window: {}.\nUsable length in the working window of {}: {usable}.\n\n{}\n\n\
         █ is a fact that was found, from the start of the prompt to its end. Spent {}.",
        calibration::window(&report.facts),
        report.working,
        table(&["tokens", "own words", "paraphrase", ""], report.lengths.iter().map(row)),
        spent(&report.usage),
    )
}

pub fn speed(report: &SpeedReport) -> String {
    let times = |time: Option<Percentiles>| {
        time.map_or("-".into(), |t| format!("{} / {}", number(t.p50), number(t.p99)))
    };
    let (measured, refused): (Vec<_>, Vec<_>) =
        report.points.iter().partition(|point| point.refused.is_none());
    let header = [
        "prompt",
        "at once",
        "prefill tok/s",
        "decode tok/s",
        "all tok/s",
        "first token ms",
        "cached",
        "between",
    ];
    let rows = measured.iter().map(|point| {
        vec![
            point.prompt_tokens.to_string(),
            point.concurrency.to_string(),
            estimate(point.prefill_tok_per_sec),
            estimate(point.decode_tok_per_sec),
            point.total_tok_per_sec.map_or("-".into(), |rate| number(rate.value)),
            times(point.ttft_ms),
            times(point.cached_ttft_ms),
            times(point.inter_token_ms),
        ]
    });
    let mut text = format!("{}\n\nRates have 95% intervals; times are p50 / p99.\n", table(&header, rows));
    if measured.iter().any(|point| point.prompt_tokens_assumed) {
        text += "The server counts no tokens, so the prompts were short words, each taken for one token.\n";
    }
    for point in refused {
        let why = point.refused.as_deref().unwrap_or_default();
        text +=
            &format!("No rate for {} tokens, {} at once: {why}.\n", point.asked_tokens, point.concurrency);
    }
    text.extend(first_step(report).map(|sentence| sentence + ".\n"));
    text + &format!(
        "Requests at once worth using: {}.\nSpent {}.",
        or_not_measured(report.best_concurrency),
        spent(&report.usage)
    )
}

pub fn first_step(report: &SpeedReport) -> Option<String> {
    let step = |step: FirstStep| match (step.fits, number(step.seconds)) {
        (false, _) => "doesn't fit the window".into(),
        (true, seconds) if step.is_lower_bound => format!("takes at least {seconds} s"),
        (true, seconds) => format!("takes about {seconds} s"),
    };
    Some(format!(
        "DSH's first step {}; trimmed, it {}",
        step(report.first_step?),
        step(report.first_step_trimmed?)
    ))
}

pub fn recall(report: &RecallReport) -> String {
    let header = ["strategy", "lines", "", "recall", "rare causes", "count error", "tokens/line"];
    let rows = report.points.iter().map(|point| {
        let mut row = vec![point.strategy.to_string(), point.lines.to_string()];
        let Some(recall) = point.recall else {
            row.extend([String::new(), point.refused.clone().unwrap_or(NOT_MEASURED.into())]);
            return row;
        };
        let tokens = (point.usage.prompt_tokens + point.usage.output_tokens) as f64;
        row.extend([
            bar(recall.value, 10),
            percent(point.recall) + if point.provisional { " provisional" } else { "" },
            percent(point.rare_causes),
            or_not_measured(point.count_error.map(|share| format!("{:.0}%", share * 100.0))),
            number(tokens / (point.lines * recall.n) as f64),
        ]);
        row
    });
    format!("{}\n\n95% intervals; n counts chunks. Spent {}.", table(&header, rows), spent(&report.usage))
}
