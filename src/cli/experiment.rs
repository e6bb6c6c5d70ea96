//! The flags and the start that the measuring commands share.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;

use super::Context;
use super::interrupt::on_interrupt;
use crate::engine::llm::Budget;
use crate::engine::session::Session;
use crate::engine::tokens::Estimator;
use crate::measure::lab::{Lab, Progress, in_budget};
use crate::measure::{no_answer, window};
use crate::store::calibration::{self, Profile};
use crate::store::runs::Run;

const SMALLEST_WINDOW: i64 = 512;

#[derive(clap::Args)]
pub struct Flags {
    /// The model, as `dsh-bench` lists it [default: the configured or only one]
    pub model: Option<String>,
    /// How long to measure, such as 90s or 20m
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = duration)]
    pub budget: Duration,
    /// Picks the material; the same seed gives every model the same
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub seed: u64,
    /// The window to work at: Ollama loads the model with it, other servers can only be held below theirs
    #[arg(long, value_name = "TOKENS", value_parser = clap::value_parser!(u32).range(SMALLEST_WINDOW..=1 << 24))]
    pub context: Option<u32>,
}

/// A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let parsed = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text)).ok();
    parsed
        .filter(|time| !time.is_zero() && *time <= Budget::UNLIMITED.time)
        .ok_or_else(|| "write a time such as 90s, 5m or 1h".into())
}

/// A list as typed, in order and without repeats.
pub fn ascending<T: Ord>(values: impl IntoIterator<Item = T>) -> Vec<T> {
    values.into_iter().collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

/// An experiment that saves its samples as it goes.
pub struct Experiment {
    pub session: Session,
    pub run: Run,
    seed: u64,
}

impl Experiment {
    /// Resumes the last run with the same model, seed and `settings` if it didn't finish.
    pub async fn open(context: &Context, flags: &Flags, name: &str, settings: Value) -> Result<Self> {
        let config = context.config()?;
        context.home.check_writable()?;
        let (backend, model) = context.choice(flags.model.as_deref()).locate(&config).await?;
        crate::measure::refuse_cloud(&model)?;
        let started = Instant::now();
        let loading = Session::on(&context.home, backend, model, flags.context.or(config.context));
        let mut session = tokio::time::timeout(flags.budget, loading).await.map_err(|_| no_answer())??;
        let run = Run::resume_or_start(
            &context.home,
            crate::measure::header(name, &session, flags.seed, settings),
        )?;
        if run.resumed() > 0 {
            context.note(format!("Resuming an unfinished run with its {} samples.", run.resumed()));
        }
        session.llm = session.llm.within(Budget::of_time(flags.budget.saturating_sub(started.elapsed())));
        session.llm.stop = on_interrupt()?;
        Ok(Self { session, run, seed: flags.seed })
    }

    pub fn lab<'a>(&'a self, progress: Progress<'a>) -> Lab<'a> {
        Lab { llm: self.session.llm.clone(), run: &self.run, seed: self.seed, progress }
    }

    /// Measures what a profile would have told: the token rates, and the window where the server doesn't say.
    pub async fn learn_model(&mut self, progress: Progress<'_>) -> Result<()> {
        let (mut lab, mut window_known) = (self.lab(progress), self.session.window_known);
        if !window_known {
            let facts = window::facts(&mut lab, window::EXPERIMENT_TIME_SHARE).await?;
            window_known = window::settle(&mut lab, &facts, None).await?.is_some();
        } else if self.session.profile.is_none() {
            let rates = in_budget(self.run.sample("rates", window::chars_per_token(&lab, false)).await)?;
            lab.llm.tokens = rates.flatten().map(Estimator).unwrap_or_default();
        }
        (self.session.llm, self.session.window_known) = (lab.llm, window_known);
        Ok(())
    }

    /// Records a finding in the model's profile, if it has a fresh one for this window.
    pub fn amend_profile(&self, context: &Context, amend: impl FnOnce(&mut Profile)) -> Result<()> {
        let Session { key: Some(key), profile: Some(_), llm, .. } = &self.session else { return Ok(()) };
        calibration::update(&context.home, key, |stored| {
            let mut profile = stored.filter(|profile| profile.capacity.context_window == Some(llm.window))?;
            amend(&mut profile);
            Some(profile)
        })
    }

    /// Saves and prints the result. `complete` is false if the budget left part of it unmeasured.
    pub fn finish(
        &self,
        context: &Context,
        result: &impl Serialize,
        complete: bool,
        text: impl FnOnce() -> String,
    ) -> Result<ExitCode> {
        let interrupted = self.session.llm.stop.is_cancelled();
        self.run.finish(result, complete && !interrupted)?;
        context.emit(result, text)?;
        if interrupted || !complete {
            let why = if interrupted { "Interrupted" } else { "Not everything was measured" };
            context.note(format!("{why}. The same command goes on from here."));
        }
        Ok(if interrupted { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}
