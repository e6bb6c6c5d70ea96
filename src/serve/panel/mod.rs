//! The web panel: files compiled into the binary, and the calls that they make.

mod connect;
mod jobs;
mod reply;
mod servers;
mod settings;
mod status;
mod work;

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use anyhow::Result;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use bytes::Bytes;
use include_dir::{Dir, include_dir};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::net::TcpListener;

use self::jobs::Jobs;
use super::proxy::Proxy;
use crate::report::page::PLOTS_CSS;
use crate::store::{hinted, proxy_port};

static ASSETS: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/serve/panel/assets");
const LARGEST_CALL: usize = 1 << 20;
const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

struct Panel {
    proxy: Arc<Proxy>,
    jobs: Jobs,
    hasher: RandomState,
}

/// Serves the proxy with the panel until `stop` ends. The proxy's guard checks host, origin and token for both.
pub async fn serve(proxy: Arc<Proxy>, listener: TcpListener, stop: impl Future<Output = ()>) -> Result<()> {
    let _port = proxy_port::hold(&proxy.home, listener.local_addr()?.port());
    let panel = Arc::new(Panel { proxy: proxy.clone(), jobs: Jobs::default(), hasher: RandomState::new() });
    let served = proxy.serve(listener, routes(panel.clone()), stop).await;
    panel.jobs.wind_up().await;
    served
}

fn routes(panel: Arc<Panel>) -> Router {
    Router::new()
        .route("/", get(|| asset(Path("index.html".into()))))
        .route("/panel/{name}", get(asset))
        .route("/api/{name}", post(call))
        .layer(DefaultBodyLimit::max(LARGEST_CALL))
        .layer(axum::middleware::map_response(|response: Response| async { (HEADERS, response) }))
        .with_state(panel)
}

async fn asset(Path(name): Path<String>) -> Response {
    let content = match name.as_str() {
        "plots.css" => Some(PLOTS_CSS.as_bytes()),
        name => ASSETS.get_file(name).map(|file| file.contents()),
    };
    let media_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "application/json",
    };
    match content {
        Some(content) => ([(header::CONTENT_TYPE, media_type)], content).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

async fn call(
    State(panel): State<Arc<Panel>>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    // The proxy's guard has refused any other origin, but lets in clients that name none.
    if !headers.contains_key(header::ORIGIN) {
        let error = hinted("these calls are for the panel's own page", "use the commands, with `--json`");
        return (StatusCode::FORBIDDEN, Json(panel.problem(&error))).into_response();
    }
    let answering = panel.clone();
    match apart(async move || answering.answer(&name, &body).await).await {
        Ok(value) => Json(value).into_response(),
        Err(error) => (reply::status_of(&error), Json(panel.problem(&error))).into_response(),
    }
}

impl Panel {
    async fn answer(self: &Arc<Self>, name: &str, body: &[u8]) -> Result<Value> {
        match name {
            "status" => self.status(),
            "request" => self.request(parse(body)?),
            "plots" => self.plots(parse(body)?).await,
            "doctor" => self.doctor().await,
            "servers" => self.servers(parse(body)?).await,
            "scan" => self.scan(parse(body)?),
            "stop" => self.stop(parse(body)?).await,
            "settings" => self.settings(),
            "save" => self.save(parse(body)?).await,
            "profiles" => connect::profiles(),
            "preview" => self.preview(parse(body)?).await,
            "start" => self.start(parse(body)?),
            "cancel" => Ok(self.jobs.cancel(parse(body)?).into()),
            _ => Err(hinted(format!("there is no call `{name}`"), "load the page again")),
        }
    }

    /// Tells the page whether a text has changed. It is keyed, since the text may hold a secret.
    fn revision(&self, text: &str) -> String {
        format!("{:016x}", self.hasher.hash_one(text))
    }
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(|error| hinted(error.to_string(), "correct the value and try again"))
}

/// Runs on a thread of its own, so that walking folders or waiting for a lock holds up no request of DSH's.
async fn apart(work: impl AsyncFnOnce() -> Result<Value> + Send + 'static) -> Result<Value> {
    tokio::task::spawn_blocking(|| tokio::runtime::Handle::current().block_on(Box::pin(work()))).await?
}
