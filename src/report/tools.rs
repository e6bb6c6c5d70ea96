//! The tool-call experiment in the terminal.

use indexmap::IndexMap;

use super::terminal::{NOT_MEASURED, bar, excerpt, or_not_measured, percent, points, spent, table};
use crate::measure::tools::scenario::Scenario;
use crate::measure::tools::{Case, Comparison, Difference, Reason, Score, ToolsResult, Turn};

const BAR_WIDTH: usize = 12;
const EXCERPT_COLUMNS: usize = 70;
/// More failures than this are only counted, unless their transcripts were asked for.
const LISTED_FAILURES: usize = 20;

pub fn listing(scenarios: &[Scenario]) -> String {
    let row = |scenario: &Scenario| {
        vec![scenario.category.clone(), scenario.id.clone(), excerpt(&scenario.prompt, EXCERPT_COLUMNS)]
    };
    table(&["category", "id", "prompt"], scenarios.iter().map(row))
}

pub fn render(result: &ToolsResult, transcripts: bool) -> String {
    let Score { passed, total, pass_rate } = result.score;
    let mut parts = match &result.comparison {
        _ if total == 0 => vec![format!("{}: no scenario was run.", result.model)],
        Some(comparison) => compared(result, comparison),
        None => {
            let rows =
                result.categories.iter().map(|(name, score)| [vec![name.clone()], cells(score)].concat());
            vec![
                format!("{} passed {passed} of {total}: {}", result.model, percent(pass_rate)),
                table(&[], rows),
            ]
        }
    };
    let unreached = result.not_run.iter().filter(|skipped| skipped.reason == Reason::NotReached).count();
    if unreached > 0 {
        let all = total + result.not_run.len();
        parts[0] +=
            &format!("\nUnfinished: {unreached} of {all} were not reached; `--budget` allows more time.");
    }
    let failed: Vec<_> = result.cases.iter().filter(|case| !case.pass).collect();
    if !failed.is_empty() {
        let rows = result
            .failures
            .iter()
            .map(|(class, count)| vec![class.to_string(), count.to_string(), class.meaning().into()]);
        parts.push(table(&["failure", "count", "meaning"], rows));
        if transcripts {
            parts.extend(failed.iter().map(|case| transcript(case)));
        } else {
            let row = |case: &&Case| {
                vec![
                    name(case),
                    class(case),
                    excerpt(case.detail.as_deref().unwrap_or_default(), EXCERPT_COLUMNS),
                ]
            };
            parts.push(table(
                &["scenario", "failure", "detail"],
                failed.iter().take(LISTED_FAILURES).map(row),
            ));
            parts.push(format!("`--transcripts` prints each failure in full ({} in all).", failed.len()));
        }
    }
    parts.push(
        not_run(result).chain((total > 0).then(|| spent(&result.usage))).collect::<Vec<_>>().join("\n"),
    );
    parts.join("\n\n")
}

fn cells(score: &Score) -> Vec<String> {
    let share = score.pass_rate.map_or(0.0, |rate| rate.value);
    vec![format!("{}/{}", score.passed, score.total), bar(share, BAR_WIDTH), percent(score.pass_rate)]
}

fn compared(result: &ToolsResult, comparison: &Comparison) -> Vec<String> {
    let verdict = match comparison.best_preset {
        Some(preset) => format!("does best with the preset `{}`.", preset.name()),
        None if comparison.differences.iter().any(|pair| pair.winner().is_some()) => {
            "has no one best preset, though some differ.".into()
        }
        None if comparison.differences.iter().all(|pair| pair.pass_rate.is_none()) => {
            "ran no scenario under two presets, so there is nothing to compare.".into()
        }
        None => "shows no difference between the presets beyond noise.".into(),
    };
    let tool_set = match result.captured {
        true => "Tools and system text are those of a captured request.",
        false => {
            "The built-in tools are shorter than DSH's own, so trimming saves less here.\n\
                  `dsh-bench serve --capture` saves a real request for the next run."
        }
    };
    let presets = comparison.presets.iter().map(|arm| {
        let tokens = [arm.first_prompt_tokens, arm.prompt_tokens, arm.output_tokens].map(or_not_measured);
        [vec![arm.preset.name().into()], cells(&arm.score), tokens.into()].concat()
    });
    vec![
        format!("{} {verdict}\n{tool_set}", result.model),
        table(&["preset", "passed", "", "rate", "first request", "prompt tokens", "output tokens"], presets),
        table(
            &["pair", "points (95% interval)", "gained", "lost", ""],
            comparison.differences.iter().map(difference),
        ),
    ]
}

fn difference(pair: &Difference) -> Vec<String> {
    let change = pair.pass_rate.map_or(NOT_MEASURED.into(), |rate| {
        format!("{} ({} to {}, n={})", points(rate.value), points(rate.low), points(rate.high), rate.n)
    });
    let reading = match pair.winner() {
        Some(preset) => format!("{} is better", preset.name()),
        None => pair.pass_rate.map_or("", |_| "within noise").into(),
    };
    let names = format!("{} vs {}", pair.preset.name(), pair.baseline.name());
    vec![names, change, pair.gained.to_string(), pair.lost.to_string(), reading]
}

fn not_run(result: &ToolsResult) -> impl Iterator<Item = String> {
    let mut groups: IndexMap<_, Vec<_>> = IndexMap::new();
    for skipped in &result.not_run {
        groups.entry((skipped.reason, skipped.preset)).or_default().push(skipped);
    }
    groups.into_iter().map(|((reason, preset), group)| {
        let mut details: Vec<_> = group.iter().filter_map(|skipped| skipped.detail.as_deref()).collect();
        details.sort_unstable();
        details.dedup();
        let why = match reason {
            Reason::NotReached => "not reached".into(),
            Reason::Window => format!("too long for the window of {} tokens (`--context`)", result.window),
            Reason::ToolNotOffered => {
                format!("the tool that they need is not offered ({})", details.join(", "))
            }
            Reason::BackendError => details.join("; "),
        };
        let under = preset.map_or(String::new(), |preset| format!(" under {}", preset.name()));
        format!("{} not run{under}: {why}", group.len())
    })
}

pub(super) fn name(case: &Case) -> String {
    case.preset.map_or(case.id.clone(), |preset| format!("{} ({})", case.id, preset.name()))
}

fn class(case: &Case) -> String {
    case.failure.map(|class| class.to_string()).unwrap_or_default()
}

fn transcript(case: &Case) -> String {
    let mut lines = vec![format!("{}: {}", name(case), class(case))];
    let mut add = |who: &str, text: &str| {
        lines.push(format!("  {who:<7}{}", text.trim_end().replace('\n', "\n         ")))
    };
    for (index, turn) in case.transcript.iter().enumerate() {
        match turn {
            Turn::User { text } => add("user", text),
            Turn::Tool { text } => add("result", text),
            Turn::Assistant { text, calls } => {
                if !text.trim().is_empty() {
                    add("model", text);
                }
                let who = if index < case.given_turns { "given" } else { "call" };
                calls.iter().for_each(|call| add(who, &call.to_string()));
            }
        }
    }
    add("fault", case.detail.as_deref().unwrap_or_default());
    lines.join("\n")
}
