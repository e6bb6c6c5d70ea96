//! The model that `setup` connects.

use anyhow::Result;

use crate::backend::{Endpoint, ModelFacts};
use crate::dsh::route::{Route, TOO_SMALL_FOR_DSH};
use crate::engine::guard::remote;
use crate::engine::routing;
use crate::engine::session::{Choice, Session};
use crate::launch;
use crate::store::calibration::Profile;
use crate::store::config::Config;
use crate::store::processes::Recipe;
use crate::store::{Home, hinted};

/// The model to connect.
#[derive(Clone, Debug)]
pub struct Subject {
    pub endpoint: Endpoint,
    pub model: ModelFacts,
    pub profile: Option<Profile>,
    /// The route to use in place of the proxy.
    pub direct: Option<Route>,
    /// How to start its server again, if `launch` started it.
    pub recipe: Option<Recipe>,
}

impl Subject {
    pub async fn of(home: &Home, session: &Session, direct: bool) -> Result<Self> {
        let (endpoint, model) = (session.llm.backend.endpoint().clone(), (*session.llm.facts).clone());
        let direct = if direct { Some(routing::direct(session).await?) } else { None };
        let window = direct.as_ref().and_then(|route| route.body["models"][0]["contextWindow"].as_u64());
        if let Some(window) = window.filter(|window| *window <= TOO_SMALL_FOR_DSH.into()) {
            let hint = "leave out `--direct` to go through the proxy, or serve a window of 32768";
            return Err(hinted(format!("DSH can't work directly in a window of {window}"), hint));
        }
        let recipe = launch::running(home)?
            .into_iter()
            .find(|server| server.endpoint == endpoint)
            .map(|server| server.recipe);
        Ok(Self { endpoint, model, profile: session.profile.clone(), direct, recipe })
    }
}

/// The chosen model, if DSH's servers will be able and allowed to use it. Loads nothing.
pub async fn open(home: &Home, config: &Config, choice: &Choice) -> Result<Session> {
    let (backend, model) = choice.locate(config).await?;
    crate::measure::refuse_cloud(&model)?;
    remote::check_endpoint(backend.endpoint(), &config.guard).await?;
    if backend.has_key() && config.access(Some(backend.endpoint())).api_key.is_none() {
        let hint = format!("put it in {} as `api_key`", Config::path(home).display());
        return Err(hinted("DSH passes no key on to the programs that it starts", hint));
    }
    Session::unloaded(home, backend, model).await
}
