//! The calibration: the experiments in order, on one budget, into one profile.

mod record;
mod skills;

use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

pub use skills::bite_budget;

use super::lab::{Lab, Progress, in_budget};
use super::{recall, verdict, window};
use crate::dsh::route::Route;
use crate::engine::llm::{Budget, Llm, Usage};
use crate::engine::routing;
use crate::engine::session::{Choice, Session};
use crate::store::calibration::{AppetitePoint, Profile, Verdict, WindowFacts};
use crate::store::config::Config;
use crate::store::identity::Identity;
use crate::store::runs::Run;
use crate::store::{Home, windows};

pub const DEFAULT_BUDGET: Duration = Duration::from_secs(300);
/// The caps of a default run, less a reserve for a request that costs more than its estimate.
const PROMPT_TOKENS: f64 = 57_000.0;
const OUTPUT_TOKENS: f64 = 7_900.0;
/// What TokenSavior accepts.
const MAX_CHARS: std::ops::RangeInclusive<usize> = 5_000..=400_000;
/// Of the time, for probing a window that the server tells.
const WINDOW_SHARE: f64 = 0.12;

#[derive(Clone, Debug)]
pub struct Options {
    pub budget: Duration,
    pub seed: u64,
    /// The first half of the profile's key. By default `local-ollama` and the like.
    pub provider: Option<String>,
    /// Measure the window and chunk size that hold for TokenSavior itself.
    pub table: bool,
    /// Cancelling it ends the calibration with what was measured.
    pub stop: CancellationToken,
}

impl Default for Options {
    fn default() -> Self {
        Self { budget: DEFAULT_BUDGET, seed: 1, provider: None, table: false, stop: CancellationToken::new() }
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Calibration {
    pub key: String,
    pub verdict: Verdict,
    #[serde(serialize_with = "as_stored")]
    pub profile: Profile,
    /// The recommended route, through the proxy.
    pub route: String,
    /// The route straight to the backend, where its window is known.
    pub direct_route: Option<String>,
    /// What stands in the way of the direct route.
    pub warnings: Vec<String>,
    pub usage: Usage,
    /// False if an earlier, fuller profile was left in place.
    pub stored: bool,
}

fn as_stored<S: serde::Serializer>(profile: &Profile, serializer: S) -> Result<S::Ok, S::Error> {
    profile.to_stored().serialize(serializer)
}

/// How many times the default's tokens and evidence a budget buys.
fn depth(time: Duration) -> f64 {
    time.div_duration_f64(DEFAULT_BUDGET).max(1.0)
}

pub fn caps(time: Duration) -> Budget {
    let [prompt_tokens, output_tokens] = [PROMPT_TOKENS, OUTPUT_TOKENS].map(|cap| (cap * depth(time)) as u64);
    Budget { time, prompt_tokens, output_tokens }
}

/// Measures the chosen model and stores its profile. What was measured is stored even if the backend then fails.
pub async fn calibrate(
    home: &Home,
    config: &Config,
    choice: &Choice,
    options: &Options,
    progress: Progress<'_>,
) -> Result<Calibration> {
    let (backend, model) = choice.locate(config).await?;
    super::refuse_cloud(&model)?;
    home.check_writable()?;
    let mut session = Session::unloaded(home, backend.clone(), model.clone()).await?;
    progress("Window: identifying the model");
    let hashing = Identity::in_full(home, backend.endpoint(), &model);
    session.identity = options.stop.run_until_cancelled(hashing).await.unwrap_or(session.identity);

    // An earlier profile's rates must not leak into this one.
    let mut llm = Llm::new(backend.clone(), model, session.llm.window);
    llm.stop = options.stop.clone();
    let llm = llm.within(caps(options.budget));
    let settings = serde_json::json!({"budgetSeconds": options.budget.as_secs(), "table": options.table});
    let mut profile = record::blank(&session);
    let unsaved = Run::default();
    let mut lab = Lab { llm, run: &unsaved, seed: options.seed, progress };

    let asked = choice.context.or(config.context);
    let mut outcome = in_budget(measure_window(&mut lab, asked, options.table, &mut profile).await);
    session.llm.window = lab.llm.window;
    let run = Run::start(home, super::header("calibration", &session, options.seed, settings))?;
    let mut lab = Lab { run: &run, ..lab };
    if let Ok(Some(())) = outcome {
        windows::remember(
            home,
            backend.endpoint(),
            &lab.llm.facts,
            lab.llm.window,
            asked.is_none() && !options.table,
        );
        outcome =
            in_budget(skills::measure(&mut lab, options.table, depth(options.budget), &mut profile).await);
    }
    let stopped = options.stop.is_cancelled().then(|| "interrupted".to_owned());
    profile.evidence.interrupted = outcome.as_ref().err().map(|error| format!("{error:#}")).or(stopped);
    profile.evidence.always_thinks = lab.llm.always_thinks().then_some(true);
    let (verdict, reasons) = verdict::judge(&profile);
    (profile.evidence.verdict, profile.evidence.reasons) = (Some(verdict), reasons);

    let evidence = &profile.evidence;
    let is_silent =
        lab.llm.usage().output_tokens == 0 && evidence.appetite_probe.is_empty() && evidence.tools.is_none();
    let (key, stored) = record::save(home, &session, options, &mut profile, !is_silent)?;
    let in_force = profile.evidence.window.as_ref().and_then(WindowFacts::served);
    let named =
        |route: Route| Route { provider: options.provider.clone().unwrap_or(route.provider), ..route };
    let direct = in_force.map(|size| named(Route::direct(&backend, &lab.llm.facts, size)));
    let result = Calibration {
        key,
        verdict,
        profile,
        route: named(routing::proxied(config, &lab.llm.facts)).to_yaml(false),
        direct_route: direct.as_ref().map(|route| route.to_yaml(false)),
        warnings: direct.map(|route| route.warnings).unwrap_or_default(),
        usage: lab.llm.usage(),
        stored,
    };
    run.finish(&result, result.profile.evidence.interrupted.is_none())?;
    match outcome {
        Err(error) if stored => {
            Err(error.context("the calibration stopped early, and what it measured is saved"))
        }
        Err(error) => Err(error),
        Ok(_) if is_silent && !options.stop.is_cancelled() => Err(super::no_answer()),
        Ok(_) => Ok(result),
    }
}

async fn measure_window(
    lab: &mut Lab<'_>,
    asked: Option<u32>,
    table: bool,
    profile: &mut Profile,
) -> Result<()> {
    window::load_plain(lab).await?;
    let claimed = lab.llm.facts.loaded_context;
    let mut facts = window::facts(lab, WINDOW_SHARE).await?;
    facts.claimed = claimed.filter(|&claimed| facts.in_force != Some(claimed));
    let facts = profile.evidence.window.insert(facts);
    // TokenSavior calls the OpenAI route, which can't change the window.
    let asked = if table { [asked, facts.in_force].into_iter().flatten().min() } else { asked };
    let working = window::settle(lab, facts, asked).await?;
    // Half of the window, at the density of log lines, leaves room for the prompt and the answer.
    let chars_per_token = facts.chars_per_token.map(|rate| 1.0 / (0.75 / rate.english + 0.25 / rate.symbols));
    let max_chars =
        working.zip(chars_per_token).map(|(size, rate)| (f64::from(size) / 2.0 * rate) as usize / 100 * 100);
    profile.capacity.max_chars = max_chars.map(|chars| chars.clamp(*MAX_CHARS.start(), *MAX_CHARS.end()));
    profile.capacity.context_window = working;
    Ok(())
}

pub(super) fn appetite_point(point: &recall::Point) -> AppetitePoint {
    AppetitePoint {
        lines: point.lines,
        recall: point.recall.map(|recall| recall.value),
        strategy: Some(point.strategy),
        interval: point.recall,
        rare_causes: point.rare_causes,
        provisional: Some(point.provisional),
        ..Default::default()
    }
}
