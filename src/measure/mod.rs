//! The experiments, and the calibration that orders them.

pub mod calibration;
pub mod compare;
pub mod corpus;
pub mod kinds;
pub mod lab;
pub mod recall;
pub mod speed;
pub mod stats;
pub mod tools;
pub mod verdict;
pub mod verify;
pub mod window;

use crate::backend::ModelFacts;
use crate::engine::session::Session;
use crate::store::hinted;
use crate::store::runs::Header;

pub fn header(experiment: &str, session: &Session, seed: u64, settings: serde_json::Value) -> Header {
    Header {
        experiment: experiment.into(),
        model: session.llm.facts.id.clone(),
        endpoint: session.llm.backend.endpoint().to_string(),
        digest: session.identity.fingerprint.clone().or(session.identity.digest.clone()),
        window: session.llm.window,
        seed,
        settings,
    }
}

/// Measuring would spend the user's quota, and send their corpus or scenarios off the machine.
pub fn refuse_cloud(model: &ModelFacts) -> anyhow::Result<()> {
    match model.remote {
        true => Err(hinted(
            format!("`{}` is a cloud model: Ollama would forward every prompt to a remote host", model.id),
            "measure a local model; `dsh-bench` shows which are",
        )),
        false => Ok(()),
    }
}

pub fn no_answer() -> anyhow::Error {
    hinted(
        "the server answered no request within the budget",
        "look in its log to see whether it has stalled or is still loading, or allow more with `--budget`",
    )
}
