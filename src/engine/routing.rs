//! The route to a model: with the window that the backend says, unless its profile knows better.

use anyhow::Result;

use super::session::Session;
use super::window;
use crate::backend::ModelFacts;
use crate::dsh::route::Route;
use crate::store::calibration::WindowFacts;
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
    // A fresh profile doesn't prove the window: Ollama may have been restarted with the one that we work at.
    let served = window::as_served(backend, model).await?.loaded_context;
    let measured = session.measured_window().filter(|window| served.is_none() || served == window.claimed);
    let in_force = measured.and_then(WindowFacts::served).or(served);
    let in_force = in_force.ok_or_else(|| {
        hinted(
            "this server doesn't say what window it serves",
            format!("measure it with `dsh-bench {}`", model.id),
        )
    })?;
    Ok(Route::direct(backend, model, in_force))
}
