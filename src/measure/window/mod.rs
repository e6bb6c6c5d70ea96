//! The window: native, in force, what overflow does, and how much of it the model can use.

mod bracket;
mod limit;
mod needles;
mod rates;

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use needles::{Length, Needle};
pub use rates::chars_per_token;

use super::lab::{Lab, in_budget};
use crate::backend::{Kind, ModelFacts};
use crate::engine::llm::{Budget, Usage};
use crate::engine::tokens::Estimator;
use crate::engine::window;
use crate::store::calibration::WindowFacts;

/// Of the time, for the probes of an experiment. The calibration has less to spare.
pub const EXPERIMENT_TIME_SHARE: f64 = 0.3;
/// A server that doesn't tell its window leaves no way but to pay for long prompts.
const SEARCH_TIME_SHARE: f64 = 0.4;
/// In a default calibration, enough for a probe just over 32768 tokens.
const PROBE_TOKEN_SHARE: f64 = 0.6;
/// Of what the probes leave, for counting characters per token.
const RATES_SHARE: f64 = 0.15;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WindowReport {
    #[serde(flatten)]
    pub facts: WindowFacts,
    /// The window that the engine works at, and that `usable` was measured in.
    pub working: u32,
    pub lengths: Vec<Length>,
    /// False if the budget ended the search for `usable`, which is then a lower bound.
    pub complete: bool,
    pub usage: Usage,
}

/// Loads the model as a plain OpenAI client would have it, so that `lab` has the window that the server claims.
pub async fn load_plain(lab: &mut Lab<'_>) -> Result<()> {
    (lab.progress)("Window: loading the model");
    lab.llm.facts = lab.llm.in_time(window::as_served(&lab.llm.backend, &lab.llm.facts)).await??.into();
    Ok(())
}

/// The window as a plain OpenAI client meets it, after `load_plain`. Teaches `lab` the model's token rates.
/// `time_share` of the budget may go to probes.
pub async fn facts(lab: &mut Lab<'_>, time_share: f64) -> Result<WindowFacts> {
    let model = lab.llm.facts.clone();
    let claimed = model.loaded_context.or(model.configured_context);
    let time_share = if claimed.is_some() { time_share } else { time_share.max(SEARCH_TIME_SHARE) };
    let left = lab.llm.remaining();
    let budget = Budget { time: left.time.mul_f64(time_share), ..left.share(PROBE_TOKEN_SHARE) };
    let mut facts = WindowFacts { native: model.native_context, in_force: claimed, ..Default::default() };
    let mut probing = lab.within(budget);
    in_budget(limit::find(&mut probing, &mut facts).await)?;
    // Until the speed is measured, this tells a stall from a slow machine.
    lab.llm.pace = lab.llm.pace.or(probing.llm.pace);
    (lab.progress)("Window: counting characters per token");
    facts.chars_per_token = in_budget(chars_per_token(&lab.share(RATES_SHARE), true).await)?.flatten();
    lab.llm.tokens = facts.chars_per_token.map(Estimator).unwrap_or(lab.llm.tokens);
    Ok(facts)
}

/// Sets `lab` to the working window: on Ollama `asked` or the largest that fits, elsewhere at most the one in
/// force. Returns it, or `None` if it is only a guess.
pub async fn settle(lab: &mut Lab<'_>, facts: &WindowFacts, asked: Option<u32>) -> Result<Option<u32>> {
    let llm = &mut lab.llm;
    let served = facts.served();
    let working = if llm.backend.kind() == Kind::Ollama {
        (lab.progress)("Window: choosing the working window");
        let asked = asked.map(|size| size.min(facts.native.unwrap_or(size)));
        let plain = ModelFacts { loaded_context: served, ..(*llm.facts).clone() };
        llm.facts = match asked {
            Some(_) => llm.in_time(llm.backend.load(&plain.id, asked)).await??,
            None => llm.in_time(window::widen(&llm.backend, &plain)).await??,
        }
        .into();
        llm.facts.loaded_context.or(asked).or(served)
    } else {
        [served, asked].into_iter().flatten().min()
    };
    llm.window = working.unwrap_or(window::CAUTIOUS);
    Ok(working)
}

/// The facts, then the usable length in the working window.
pub async fn measure(mut lab: Lab<'_>, working: Option<u32>) -> Result<WindowReport> {
    let mut facts: WindowFacts = match lab.run.earlier("facts") {
        Some(facts) => facts,
        None => {
            load_plain(&mut lab).await?;
            let facts = facts(&mut lab, EXPERIMENT_TIME_SHARE).await?;
            // Probes that were cut short must be sent again by the run that resumes this one.
            if facts.in_force.is_some() && facts.overflow.is_some() && !lab.llm.stop.is_cancelled() {
                lab.run.save("facts", &facts)?;
            }
            facts
        }
    };
    lab.llm.tokens = facts.chars_per_token.map(Estimator).unwrap_or(lab.llm.tokens);
    let mut lengths = Vec::new();
    let complete = in_budget(settle(&mut lab, &facts, working).await)?.is_some()
        && in_budget(needles::search(&lab, &mut lengths).await)?.is_some();
    lengths.sort_by_key(|length| length.tokens);
    facts.usable = needles::usable(&lengths);
    Ok(WindowReport { facts, working: lab.llm.window, lengths, complete, usage: lab.llm.usage() })
}
