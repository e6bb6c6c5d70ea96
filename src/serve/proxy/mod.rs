//! An OpenAI-compatible endpoint in front of a local model server.

mod chat;
mod door;
mod journal;
mod models;
mod reply;
mod settings;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Json, Router, middleware};
use secrecy::SecretString;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use self::door::Door;
pub use self::journal::{Exchange, Journal, LogLine};
use self::settings::LiveSettings;
pub use self::settings::Settings;
use self::wire::Failure;
use crate::engine::session::Choice;
use crate::store::Home;
use crate::store::config::trim::Preset;

/// How `GET /health` names this program.
pub const NAME: &str = env!("CARGO_PKG_NAME");
const STOP_PATIENCE: Duration = Duration::from_secs(1);

/// What flags have settled. The rest comes from config.toml, which is read again for each request.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub choice: Choice,
    pub preset: Option<Preset>,
    pub capture: bool,
    pub token: Option<SecretString>,
}

pub struct Proxy {
    pub home: Home,
    pub options: Options,
    pub journal: Journal,
    settings: LiveSettings,
    models: models::Models,
    stopping: CancellationToken,
}

impl Proxy {
    /// Contacts nothing: the backend may start later. `on_log` gets each line of the log.
    pub fn new(
        home: Home,
        options: Options,
        on_log: impl Fn(&str) + Send + Sync + 'static,
    ) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            settings: LiveSettings::load(&home, options.preset)?,
            journal: Journal::new(Box::new(on_log)),
            models: models::Models::default(),
            stopping: CancellationToken::new(),
            home,
            options,
        }))
    }

    /// Serves until `stop` ends. `more` are further routes behind the same guard, such as the panel's.
    pub async fn serve(
        self: Arc<Self>,
        listener: TcpListener,
        more: Router,
        stop: impl Future<Output = ()>,
    ) -> Result<()> {
        let door = Door::new(self.clone(), listener.local_addr()?)?;
        let routes = Router::new()
            .route("/v1/chat/completions", post(chat::completions))
            .route("/v1/models", get(list_models))
            .route("/v1/{*rest}", axum::routing::any(unknown_route))
            .route("/health", get(health))
            .with_state(self.clone())
            .merge(more)
            .layer(middleware::from_fn_with_state(door, door::admit));
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        // As a service, the routes are built once and not for each connection.
        let serving = axum::serve(listener, routes.into_make_service())
            .with_graceful_shutdown(self.stopping.clone().cancelled_owned());
        let _stop_streams_on_drop = self.stopping.clone().drop_guard();
        let stopped = async {
            stop.await;
            self.stopping.cancel();
            tokio::time::sleep(STOP_PATIENCE).await;
        };
        tokio::select! {
            served = serving => Ok(served?),
            () = stopped => Ok(()),
        }
    }
}

async fn health(State(proxy): State<Arc<Proxy>>) -> Json<Value> {
    let settings = proxy.settings();
    let relays = proxy.relays();
    let found = relays.first().map(|relay| relay.llm().backend.endpoint());
    let models =
        relays.iter().map(|relay| json!({"id": relay.llm().facts.id, "window": relay.known_window()}));
    Json(json!({
        "name": NAME,
        "version": env!("CARGO_PKG_VERSION"),
        "home": proxy.home.path().to_string_lossy(),
        "upstream": proxy.options.choice.endpoint(&settings.config).or(found),
        "preset": settings.trimmer.config().preset,
        "models": models.collect::<Vec<_>>(),
        "configError": proxy.config_error(),
    }))
}

async fn list_models(State(proxy): State<Arc<Proxy>>) -> Response {
    let (mut data, mut failure) = (Vec::new(), None);
    for (_, backend) in proxy.options.choice.backends(&proxy.settings().config).await {
        match async { backend?.models().await }.await {
            Ok(models) => data.extend(
                models
                    .into_iter()
                    .filter(|model| !model.remote)
                    .map(|model| json!({"id": model.id, "object": "model", "created": 0, "owned_by": NAME})),
            ),
            Err(error) => failure = Some(error),
        }
    }
    match failure.filter(|_| data.is_empty()) {
        Some(error) => Failure::from(anyhow::Error::from(error)).into_response(),
        None => Json(json!({"object": "list", "data": data})).into_response(),
    }
}

async fn unknown_route() -> Failure {
    Failure::new(
        StatusCode::NOT_FOUND,
        "unknown_route",
        "this proxy serves /v1/chat/completions and /v1/models",
    )
}
