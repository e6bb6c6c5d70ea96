//! A calibration in ten seconds of reading.

use super::terminal::{NOT_MEASURED, bar, estimate, number, percent, spent, table};
use crate::measure::calibration::Calibration;
use crate::store::calibration::{Profile, Verdict, WindowFacts};

pub fn verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Agent => "fit to drive DSH",
        Verdict::Delegate => "fit for delegated work only",
        Verdict::Unfit => "unfit for DSH and for delegated work",
        Verdict::Unknown => "too little was measured to tell; try a larger `--budget`",
    }
}

pub fn render(result: &Calibration) -> String {
    let Calibration { key, profile, .. } = result;
    let model = key.split_once("::").map_or(key.as_str(), |(_, model)| model);
    let mut text = format!("{model}: {}\n", verdict(result.verdict));
    profile.evidence.reasons.iter().for_each(|reason| text += &format!(" - {reason}\n"));
    text +=
        &format!("\n{}\n\n", table(&[], figures(profile).into_iter().map(|(name, value)| vec![name, value])));
    text += &format!("95% intervals in brackets. Spent {}.\n", spent(&result.usage));
    text += &match result.stored {
        true => format!("Saved in calibration.json as {key}.\n"),
        false => "Not saved: calibration.json stays as it was, since this run measured less.\n".into(),
    };
    if profile.evidence.window.as_ref().is_some_and(|facts| facts.in_force.is_none()) {
        text += "The window in force was not found. `dsh-bench window` has no cap on tokens, and searches further.\n";
    }
    result.warnings.iter().for_each(|warning| text += &format!("{warning}\n"));
    text + &format!(
        "\nThe route for DSH, which needs `dsh-bench serve` running (`dsh-bench setup` arranges both):\n\n{}",
        result.route
    )
}

/// The window facts in a line.
pub fn window(facts: &WindowFacts) -> String {
    let mut parts = vec![match (facts.in_force, facts.at_least) {
        (Some(size), _) => {
            format!("{size} in force{}", if facts.confirmed { "" } else { " (as the server says)" })
        }
        (None, Some(size)) => format!("at least {size} in force"),
        (None, None) => "the one in force is not known".into(),
    }];
    parts.extend(facts.native.map(|size| format!("{size} native")));
    parts.extend(facts.overflow.map(|overflow| match overflow {
        crate::store::calibration::Overflow::Error => "overflow is an error".into(),
        crate::store::calibration::Overflow::Silent => "overflow is cut in silence".into(),
    }));
    parts.join(", ")
}

/// Each figure of a profile by name.
pub fn figures(profile: &Profile) -> Vec<(String, String)> {
    let (capacity, evidence) = (&profile.capacity, &profile.evidence);
    let mut rows = Vec::new();
    let mut row =
        |name: &str, value: Option<String>| rows.push((name.into(), value.unwrap_or(NOT_MEASURED.into())));
    let (facts, speed) = (evidence.window.as_ref(), evidence.speed.as_ref());
    row("window", facts.map(window));
    row("working window", capacity.context_window.map(|size| size.to_string()));
    row(
        "characters/token",
        facts
            .and_then(|f| f.chars_per_token)
            .map(|r| format!("{} English, {} Chinese", r.english, r.chinese)),
    );
    row(
        "prefill, tokens/s",
        speed.map(|speed| match speed.prefill_tok_per_sec.and(speed.prompt_tokens_assumed) {
            Some(true) => format!("{}, taking a short word for a token", estimate(speed.prefill_tok_per_sec)),
            _ => estimate(speed.prefill_tok_per_sec),
        }),
    );
    row("decode, tokens/s", speed.map(|speed| estimate(speed.decode_tok_per_sec)));
    row(
        "first token",
        speed.and_then(|speed| {
            let time = speed.ttft_ms?;
            Some(format!(
                "{} ms (p90 {}) on {} cold tokens",
                number(time.p50),
                number(time.p90),
                speed.prompt_tokens
            ))
        }),
    );
    if let Some(share) = speed.and_then(|speed| speed.gpu_share) {
        row("on the GPU", Some(format!("{:.0}%", share * 100.0)));
    }
    row(
        "lines a bite",
        evidence.bite.as_ref().zip(capacity.chunk_lines.zip(capacity.strategy)).map(
            |(bite, (lines, strategy))| {
                let shape = if lines > 1 { format!(" {strategy}") } else { String::new() };
                let provisional = if bite.provisional { ", provisional" } else { "" };
                format!("{lines}{shape}: recall {}{provisional}", percent(Some(bite.recall)))
            },
        ),
    );
    row("rare causes found", evidence.bite.as_ref().map(|bite| percent(bite.rare_causes)));
    row(
        "tool calls",
        evidence.tools.as_ref().map(|tools| {
            let classes: indexmap::IndexSet<&str> = tools.failures.values().map(String::as_str).collect();
            let classes = if classes.is_empty() {
                String::new()
            } else {
                format!(": {}", Vec::from_iter(classes).join(", "))
            };
            format!("{}{classes}", percent(crate::measure::stats::proportion(tools.passed, tools.total)))
        }),
    );
    for (kind, rating) in &evidence.kinds {
        let score =
            evidence.kind_scores.get(kind).map(|s| format!(" {} {}", bar(s.value, 10), percent(Some(*s))));
        row(kind, Some(format!("{:<8}{}", rating.to_string(), score.unwrap_or_default())));
    }
    rows
}
