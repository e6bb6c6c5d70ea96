//! Connects to a model when it is first asked for.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use indexmap::IndexMap;

use super::{Proxy, Settings};
use crate::backend::{self, Backend, Kind, ModelFacts};
use crate::engine::relay::Relay;
use crate::engine::session::{Choice, Session};
use crate::store::hinted;
use crate::util::locked;

const REMEMBERED_MODELS: usize = 16;
/// Any server but Ollama can be restarted with another window behind the proxy's back.
const TRUSTED_FOR: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Models {
    /// By the name that the client used.
    connected: Mutex<IndexMap<String, Connection>>,
    /// Connecting may load the model, which is worth doing only once.
    connecting: tokio::sync::Mutex<()>,
}

struct Connection {
    relay: Arc<Relay>,
    /// `None` once the server has failed.
    made_with: Option<Arc<Settings>>,
    expires: Option<Instant>,
}

impl Proxy {
    /// The models that have been used.
    pub fn relays(&self) -> Vec<Arc<Relay>> {
        locked(&self.models.connected).values().map(|connection| connection.relay.clone()).collect()
    }

    /// Connects to the configured or only model now, so that its first request need not wait.
    pub async fn warm_up(&self) {
        if let Err(error) = self.relay("", &self.settings()).await {
            self.journal.log(format!("will connect at the first request: {error:#}"));
        }
    }

    pub(super) async fn relay(&self, name: &str, settings: &Arc<Settings>) -> Result<Arc<Relay>> {
        let current = || {
            let connected = locked(&self.models.connected);
            let connection = connected.get(name)?;
            let is_current = connection.made_with.as_ref().is_some_and(|then| Arc::ptr_eq(then, settings))
                && connection.expires.is_none_or(|end| Instant::now() < end);
            is_current.then(|| connection.relay.clone())
        };
        if let Some(relay) = current() {
            return Ok(relay);
        }
        let _alone = self.models.connecting.lock().await;
        match current() {
            Some(relay) => Ok(relay),
            None => Box::pin(self.connect(name, settings)).await,
        }
    }

    /// The next request connects anew, since the server may come back as another.
    pub(super) fn distrust_servers(&self) {
        locked(&self.models.connected).values_mut().for_each(|connection| connection.made_with = None);
    }

    async fn connect(&self, name: &str, settings: &Arc<Settings>) -> Result<Arc<Relay>> {
        let (backend, model) = self.locate(name, settings).await?;
        if model.remote {
            return Err(hinted(
                format!("`{}` runs in the cloud, and this proxy sends nothing off the machine", model.id),
                "choose a local model, or give DSH a direct route to that one",
            ));
        }
        let context = self.options.choice.context.or(settings.config.context);
        let session = Session::on(&self.home, backend, model, context).await?;
        let (backend, id) = (session.llm.backend.clone(), session.llm.facts.id.clone());
        let expires =
            (backend.kind() != Kind::Ollama && session.window_known).then(|| Instant::now() + TRUSTED_FOR);
        let earlier = self.relays().into_iter().rfind(|relay| relay.llm().facts.id == id);
        let relay = Arc::new(Relay::new(session, earlier.as_deref()));
        if earlier.is_none_or(|earlier| earlier.known_window() != relay.known_window()) {
            let window = relay.known_window().map_or_else(
                || {
                    format!(
                        "unknown, so long prompts are checked; measure it with `dsh-bench {id}` or set `context`"
                    )
                },
                |window| window.to_string(),
            );
            self.journal.log(format!(
                "{id} on {} at {}, window {window}",
                backend.kind(),
                backend.endpoint()
            ));
        }
        let mut connected = locked(&self.models.connected);
        connected.shift_remove(name);
        connected.insert(
            name.into(),
            Connection { relay: relay.clone(), made_with: Some(settings.clone()), expires },
        );
        let surplus = connected.len().saturating_sub(REMEMBERED_MODELS);
        connected.drain(..surplus);
        Ok(relay)
    }

    /// A name that the server doesn't know means the configured model. llama-server, too, ignores the name.
    async fn locate(&self, name: &str, settings: &Settings) -> Result<(Backend, ModelFacts)> {
        let (default, config) = (&self.options.choice, &settings.config);
        if name.is_empty() {
            return default.locate(config).await;
        }
        match (Choice { model: Some(name.into()), ..default.clone() }).locate(config).await {
            Err(error) if matches!(error.downcast_ref(), Some(backend::Error::UnknownModel { .. })) => {
                let is_configured = default.model.is_some() || config.model.is_some();
                let found = default.locate(config).await.ok();
                found.filter(|(backend, _)| is_configured || backend.kind() == Kind::Llamacpp).ok_or(error)
            }
            located => located,
        }
    }
}
