//! `dsh-bench window`

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::Context;
use super::experiment::{Experiment, Flags};
use crate::measure::window;
use crate::report::{self, terminal::Progress};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    flags: Flags,
}

pub async fn run(Args { flags }: Args, context: &Context) -> Result<ExitCode> {
    let experiment = Experiment::open(context, &flags, "window", json!({})).await?;
    let session = &experiment.session;
    let is_set = session.window_known && session.llm.backend.kind() == crate::backend::Kind::Ollama;
    let working = is_set.then_some(session.llm.window).or(flags.context);
    let progress = Progress::start();
    let result = window::measure(experiment.lab(&|line| progress.show(line)), working).await?;
    drop(progress);
    experiment.amend_profile(context, |profile| {
        let Some(stored) = &mut profile.evidence.window else { return };
        stored.complete_with(&result.facts);
        if result.complete && stored.in_force == result.facts.in_force {
            stored.usable = result.facts.usable;
        }
    })?;
    experiment.finish(context, &result, result.complete, || report::experiments::window(&result))
}
