//! Whether the chain of models can take work, found without spending a token or loading a model.

use serde::Serialize;

use crate::engine::delegate::Setting;
use crate::engine::guard::Caller;
use crate::store::calibration::Freshness;
use crate::store::hint_of;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// Every link of the chain answers.
    Available,
    /// Some do.
    Degraded,
    Unavailable,
}

#[derive(Clone, Debug, Serialize)]
pub struct Health {
    pub status: Status,
    /// The first endpoint, then the fallbacks.
    pub chain: Vec<LinkHealth>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct LinkHealth {
    /// `None` if none is configured and none was found.
    pub endpoint: Option<String>,
    pub model: Option<String>,
    pub calibration: Option<Freshness>,
    /// Why this link can't take work.
    pub problem: Option<String>,
    pub fix: Option<String>,
}

pub async fn health(setting: &Setting<'_>) -> Health {
    let links = Caller::survey(setting.home, setting.config, setting.choice).await;
    let chain = links.into_iter().map(|(endpoint, session)| match session {
        Ok(session) => {
            let (model, state) = (&session.llm.facts.id, session.standing.state);
            LinkHealth {
                endpoint: Some(session.llm.backend.endpoint().to_string()),
                model: Some(model.clone()),
                calibration: Some(state),
                problem: None,
                fix: (state != Freshness::Fresh).then(|| format!("run `dsh-bench {model}` to measure it")),
            }
        }
        Err(error) => LinkHealth {
            endpoint: endpoint.map(|endpoint| endpoint.to_string()),
            problem: Some(format!("{error:#}")),
            fix: hint_of(&error),
            ..LinkHealth::default()
        },
    });
    let chain: Vec<_> = chain.collect();
    let status = match chain.iter().filter(|link| link.problem.is_none()).count() {
        0 => Status::Unavailable,
        working if working == chain.len() => Status::Available,
        _ => Status::Degraded,
    };
    Health { status, chain }
}
