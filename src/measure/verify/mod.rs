//! Did trimming really happen, and did it hurt?

mod checks;
mod prefix;
mod samples;
mod sizes;

use anyhow::Result;
use regex::regex;
use serde::Serialize;

pub use self::checks::Check;
pub use self::samples::{Input, load};
use self::samples::{Logged, Sample};
use self::sizes::Counter;
pub use self::sizes::{Leftover, Part, Size, Total};
use crate::backend::Error;
use crate::dsh::prompt;
use crate::engine::llm::Llm;
use crate::store::config::trim::TrimConfig;

pub struct Plan<'a> {
    pub must: &'a [String],
    pub must_not: &'a [String],
    /// Tells which messages may be missing, and what a suggested setting has to keep.
    pub trim: &'a TrimConfig,
    /// Renders and counts.
    pub llm: Option<&'a Llm>,
    /// Also has the model read the request before and after.
    pub timing: bool,
    pub progress: &'a (dyn Fn(&str) + Sync),
}

/// The checks cover all the files. The sizes are those of the last step among them.
#[derive(Debug, Default, Serialize)]
pub struct Verification {
    pub ok: bool,
    pub files: usize,
    pub shown: String,
    pub model: Option<String>,
    /// A prompt log doesn't tell.
    pub before: Option<Total>,
    pub after: Total,
    pub layers: Vec<Part>,
    pub tools: Vec<Part>,
    pub largest: Vec<Leftover>,
    pub checks: Vec<Check>,
    pub notes: Vec<String>,
}

pub async fn verify(input: &Input, plan: &Plan<'_>) -> Result<Verification> {
    let mut found = match input {
        Input::Requests(samples) => of_requests(samples, plan).await?,
        Input::Logs(logs) => of_logs(logs, plan).await,
    };
    found.ok = found.checks.iter().all(|check| check.ok);
    found.model = plan.llm.map(|llm| llm.facts.id.clone());
    Ok(found)
}

/// The items that pass `test`, or all of them if none does.
fn preferably<T>(items: &[T], test: impl Fn(&T) -> bool) -> Vec<&T> {
    let any = items.iter().any(&test);
    items.iter().filter(|item| !any || test(item)).collect()
}

fn string_checks(plan: &Plan, prompts: &[(&str, String)]) -> Vec<Check> {
    let must = plan.must.iter().map(|text| checks::string(text, true, prompts));
    must.chain(plan.must_not.iter().map(|text| checks::string(text, false, prompts))).collect()
}

async fn of_requests(samples: &[Sample], plan: &Plan<'_>) -> Result<Verification> {
    let counter = Counter(plan.llm);
    let steps = preferably(samples, Sample::is_step);
    let shown = steps[steps.len() - 1];
    let mut prompts = Vec::new();
    for step in steps.iter().filter(|_| plan.must.len() + plan.must_not.len() > 0) {
        let rendered = counter.rendered(&step.after).await;
        prompts.push((step.name.as_str(), rendered.unwrap_or_else(|| step.after.plain_text())));
    }
    let uncut: Vec<_> = samples.iter().filter(|sample| !sample.is_compaction()).collect();
    let mut checks = vec![
        checks::trimmed(&steps),
        checks::schemas(samples),
        checks::conversation(&uncut, &plan.trim.drop_blocks),
        prefix::of_requests(samples),
    ];
    checks.extend(string_checks(plan, &prompts));

    let (mut before, mut after) = (counter.total(&shown.before).await, counter.total(&shown.after).await);
    let mut notes = Vec::new();
    for (when, side, total) in [("before", &shown.before, &mut before), ("after", &shown.after, &mut after)] {
        if !plan.timing || plan.llm.is_none() {
            break;
        }
        (plan.progress)(&format!(
            "Timing the request {when} trimming: about {} tokens (`--no-timing` skips this)",
            total.tokens
        ));
        match counter.time(side, total).await {
            Err(error @ Error::Overflow { .. }) => notes.push(format!("Not timed {when} trimming: {error}.")),
            timed => timed?,
        }
    }
    let sides = [(&shown.before, &before), (&shown.after, &after)];
    Ok(Verification {
        files: samples.len(),
        shown: shown.name.clone(),
        layers: counter.layers(sides).await,
        tools: counter.tools(sides).await,
        largest: sizes::largest(&shown.before, &shown.after, &plan.trim.drop_sections),
        before: Some(before),
        after,
        checks,
        notes,
        ..Verification::default()
    })
}

async fn of_logs(logs: &[Logged], plan: &Plan<'_>) -> Verification {
    let conversation = preferably(logs, |log| !log.text.contains(prompt::TITLE_OPENING));
    let is_step = |log: &&Logged| !log.text.contains(prompt::COMPACTION_OPENING);
    let steps = preferably(&conversation, is_step);
    let prompts: Vec<_> = steps.iter().map(|log| (log.name.as_str(), log.text.clone())).collect();
    let is_untrimmed =
        |text: &str| [prompt::IDENTITY, "tool:goal"].iter().all(|name| prompt::has_section(text, name));
    let untrimmed = prompts.iter().filter(|(_, text)| is_untrimmed(text));
    let untrimmed = untrimmed.map(|(name, _)| format!("{name} still has DSH's full system text")).collect();
    let mut checks = vec![Check::new("trimmed", untrimmed, []), prefix::of_logs(&conversation)];
    checks.extend(string_checks(plan, &prompts));

    let Logged { name, text } = steps[steps.len() - 1];
    let counter = Counter(plan.llm);
    let exact = counter.exact(text).await;
    let after = Total {
        bytes: text.len(),
        tokens: exact.unwrap_or_else(|| counter.estimate(text)),
        tokens_exact: exact.is_some(),
        tools: logged_tools(text),
        rendered_bytes: Some(text.len()),
        ttft_ms: None,
    };
    let notes =
        vec!["A prompt log shows only what the server got. Captures also show what was taken out.".into()];
    Verification { files: logs.len(), shown: name.clone(), after, checks, notes, ..Verification::default() }
}

/// How many tools a rendered prompt defines, with a template that writes them as JSON or as Qwen's tags.
fn logged_tools(text: &str) -> usize {
    regex!(r#""name":\s*"[^"]+",\s*"description":|<function>\s*<name>"#).find_iter(text).count()
}
