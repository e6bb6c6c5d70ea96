//! What `setup` can offer when no model was named.

use crate::backend::Endpoint;
use crate::engine::listing;
use crate::engine::session::Choice;
use crate::launch::scan::scan;
use crate::launch::{Plan, Target};
use crate::ops::is_unreachable;
use crate::store::Home;
use crate::store::calibration::Verdict;
use crate::store::config::Config;

#[derive(Clone, Debug)]
pub enum Candidate {
    Served { endpoint: Endpoint, model: String, verdict: Option<Verdict> },
    ToLaunch { target: Target, summary: String },
}

impl std::fmt::Display for Candidate {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Served { endpoint, model, verdict: None } => write!(f, "{model} at {endpoint}"),
            Self::Served { endpoint, model, verdict: Some(verdict) } => {
                write!(f, "{model} at {endpoint} ({verdict})")
            }
            Self::ToLaunch { summary, .. } => write!(f, "launch {summary}"),
        }
    }
}

/// The configured model, else the local models that are served now. If there is none, what could be launched.
pub async fn candidates(home: &Home, config: &Config, choice: &Choice) -> anyhow::Result<Vec<Candidate>> {
    let backends = match listing::list(home, config, choice).await {
        Err(error) if is_unreachable(&error) => Vec::new(),
        listing => listing?.backends,
    };
    let mut found = Vec::new();
    for backend in &backends {
        found.extend(backend.models.iter().filter(|model| !model.facts.remote).map(|model| {
            Candidate::Served {
                endpoint: backend.endpoint.clone(),
                model: model.facts.id.clone(),
                verdict: model.verdict,
            }
        }));
    }
    let is_configured = |candidate: &Candidate| match candidate {
        Candidate::Served { model, .. } => Some(model) == config.model.as_ref(),
        Candidate::ToLaunch { .. } => false,
    };
    if found.iter().any(is_configured) {
        found.retain(is_configured);
    }
    if !found.is_empty() {
        return Ok(found);
    }
    if let Some(target) =
        config.launch.with_dsh.as_ref().and_then(|name| Target::named(name, &config.launch).ok())
    {
        return Ok(vec![Candidate::ToLaunch { summary: target.argument(), target }]);
    }
    for model in scan(&[], None, &config.launch).models {
        let summary = format!("{} (fit {}: it {})", model.file.name, model.fit.grade.name(), model.fit);
        found.push(Candidate::ToLaunch { target: Target::File(model.file.into()), summary });
    }
    let own = config.launch.commands.keys().map(|name| Target::Command(name.clone()));
    let has_ollama =
        backends.is_empty() && Plan::new(&Target::Ollama, None, None, &config.launch).await.is_ok();
    let targets = own.chain(has_ollama.then_some(Target::Ollama));
    found.extend(targets.map(|target| Candidate::ToLaunch { summary: target.argument(), target }));
    Ok(found)
}
