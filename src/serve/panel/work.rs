//! What a job can do. No field here names a program or an argument of one.

use std::num::{NonZeroU16, NonZeroU32};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::Panel;
use super::connect::Wish;
use super::servers::{Served, checked};
use crate::backend::{Endpoint, Message};
use crate::engine::session::Session;
use crate::launch::{self, Plan, Target};
use crate::measure::calibration::{Options, calibrate};
use crate::measure::lab::Progress;
use crate::measure::refuse_cloud;
use crate::report::calibration::figures;

const TEST_PROMPT: &str = "Say hello in one short sentence.";
const TEST_TOKENS: u32 = 32;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Work {
    Launch(Launch),
    Test(Served),
    Calibrate { served: Served, seconds: NonZeroU32 },
    Connect { wish: Wish, revision: String },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Launch {
    /// What [`Target::named`] takes.
    target: String,
    context: Option<u32>,
    port: Option<NonZeroU16>,
    #[serde(default)]
    allow_risky: bool,
}

impl Work {
    /// Its kind, and what it is about.
    pub fn title(&self) -> (&'static str, String) {
        let model = |served: &Served| served.model.clone().unwrap_or_else(|| served.endpoint.to_string());
        match self {
            Self::Launch(Launch { target, .. }) => {
                ("launch", Path::new(target).file_name().unwrap_or_default().to_string_lossy().into())
            }
            Self::Test(served) => ("test", model(served)),
            Self::Calibrate { served, .. } => ("calibrate", model(served)),
            Self::Connect { wish: Wish::Add { served, .. }, .. } => ("connect", model(served)),
            Self::Connect { wish: Wish::Undo, .. } => ("disconnect", "DSH".into()),
        }
    }

    pub fn budget_seconds(&self) -> Option<u64> {
        match self {
            Self::Calibrate { seconds, .. } => Some(seconds.get().into()),
            _ => None,
        }
    }
}

impl Panel {
    pub(super) async fn perform(
        &self,
        work: Work,
        stop: &CancellationToken,
        progress: Progress<'_>,
    ) -> Result<Value> {
        let outcome = match work {
            Work::Launch(wanted) => stop.run_until_cancelled(self.launch(wanted, progress)).await,
            Work::Test(served) => stop.run_until_cancelled(self.test(served, progress)).await,
            Work::Connect { wish, revision } => stop.run_until_cancelled(self.connect(wish, &revision)).await,
            // It is not dropped, since it saves what it has measured.
            Work::Calibrate { served, seconds } => {
                let budget = Duration::from_secs(seconds.get().into());
                let options = Options { budget, stop: stop.clone(), ..Default::default() };
                Some(self.calibrate(served, &options, progress).await)
            }
        };
        outcome.context("cancelled")?
    }

    async fn launch(&self, wanted: Launch, progress: Progress<'_>) -> Result<Value> {
        progress("Check");
        let settings = self.proxy.settings();
        let target = Target::named(&wanted.target, &settings.config.launch)?;
        let port = wanted.port.map(|port| Endpoint::loopback(port.get()));
        let endpoint = port.or(self.proxy.options.choice.endpoint.clone());
        let plan =
            Plan::new(&target, endpoint.as_ref(), checked(wanted.context)?, &settings.config.launch).await?;

        progress(&format!("Start: {} at {}", plan.name, plan.endpoint));
        let served = Served { endpoint: plan.endpoint.clone(), model: plan.model.clone() };
        let (config, _) = self.reach(served.clone()).await?;
        let started = launch::start(plan, wanted.allow_risky, &self.proxy.home, &config).await?.started;
        // Ollama and a user's own server may have any number of models, so the user picks one to test.
        let mut result = match target {
            Target::File(_) => self.test(served, progress).await?,
            _ => json!({"endpoint": served.endpoint}),
        };
        result["started"] = started.into();
        Ok(result)
    }

    async fn test(&self, served: Served, progress: Progress<'_>) -> Result<Value> {
        progress("Test");
        let (config, choice) = self.reach(served).await?;
        let (backend, model) = choice.locate(&config).await?;
        refuse_cloud(&model)?;
        let llm = Session::on(&self.proxy.home, backend, model, choice.context.or(config.context)).await?.llm;
        let reply = llm.chat(llm.request(vec![Message::user(TEST_PROMPT)], TEST_TOKENS)).await?;
        let test = json!({
            "reply": reply.content,
            "seconds": reply.elapsed.as_secs_f64(),
            "firstTokenSeconds": reply.arrivals.first().map(Duration::as_secs_f64),
        });
        Ok(json!({"endpoint": llm.backend.endpoint(), "model": llm.facts.id, "test": test}))
    }

    async fn calibrate(&self, served: Served, options: &Options, progress: Progress<'_>) -> Result<Value> {
        let (config, choice) = self.reach(served).await?;
        let done = calibrate(&self.proxy.home, &config, &choice, options, progress).await?;
        let calibration = json!({
            "verdict": done.verdict,
            "reasons": done.profile.evidence.reasons,
            "figures": figures(&done.profile),
            "stored": done.stored,
        });
        Ok(json!({"endpoint": choice.endpoint, "model": choice.model, "calibration": calibration}))
    }
}
