//! The route to a model, from its profile or else from what the backend says.

use anyhow::Result;

use super::session::Session;
use super::window;
use crate::backend::ModelFacts;
use crate::dsh::route::Route;
use crate::store::config::Config;
use crate::store::hinted;

pub fn proxied(config: &Config, model: &ModelFacts) -> Route {
    let mut route = Route::proxied(&config.proxy.endpoint(), model);
    if config.proxy.token.is_some() {
        route.read_key_from_environment("the proxy's token");
    }
    route
}

/// May load the model, to learn the window in force.
pub async fn direct(session: &Session) -> Result<Route> {
    let (backend, model) = (&session.llm.backend, &*session.llm.facts);
    let measured = session.profile.as_ref().and_then(|profile| profile.evidence.window.as_ref());
    let in_force = match measured.and_then(|window| window.in_force.or(window.at_least)) {
        Some(window) => Some(window),
        None => window::as_served(backend, model).await?.loaded_context,
    };
    let in_force = in_force.ok_or_else(|| {
        hinted(
            "this server doesn't say what window it serves",
            format!("measure it with `dsh-bench {}`", model.id),
        )
    })?;
    Ok(Route::direct(backend, model, in_force))
}
