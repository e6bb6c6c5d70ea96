//! From flags and config to a model that is ready for work.

use anyhow::Result;
use secrecy::SecretString;

use super::llm::{Llm, Pace};
use super::tokens::Estimator;
use super::window;
use crate::backend::{self, Access, Backend, Endpoint, Kind, ModelFacts};
use crate::store::calibration::{Calibrations, Freshness, Profile, Standing, WindowFacts};
use crate::store::config::Config;
use crate::store::identity::Identity;
use crate::store::{Home, hinted, windows};

/// What the caller asked for. Whatever is `None` comes from the config, else from what is running.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    pub endpoint: Option<Endpoint>,
    pub api_key: Option<SecretString>,
    pub model: Option<String>,
    /// The working window.
    pub context: Option<u32>,
}

impl Choice {
    /// The one address to contact, if the user named one.
    pub fn endpoint<'a>(&'a self, config: &'a Config) -> Option<&'a Endpoint> {
        self.endpoint.as_ref().or(config.endpoint.as_ref())
    }

    pub fn access(&self, config: &Config) -> Access {
        let configured = config.access(self.endpoint(config));
        Access { api_key: self.api_key.clone().or(configured.api_key.clone()), ..configured }
    }

    /// The named server, or else all that answer in the usual places.
    pub async fn backends(&self, config: &Config) -> Vec<(Endpoint, backend::Result<Backend>)> {
        let access = self.access(config);
        match self.endpoint(config) {
            Some(endpoint) => vec![(endpoint.clone(), Backend::connect(endpoint, &access).await)],
            None => backend::discover(&backend::default_endpoints(), &access).await,
        }
    }

    /// The chosen model and its server. Loads nothing.
    pub async fn locate(&self, config: &Config) -> Result<(Backend, ModelFacts)> {
        let wanted = self.model.as_ref().or(config.model.as_ref());
        let (mut offered, mut failure) = (Vec::new(), None);
        for (_, backend) in self.backends(config).await {
            let look = async {
                let backend = backend?;
                let models = match wanted {
                    Some(name) => vec![backend.model(name).await?],
                    None => backend.models().await?.into_iter().filter(|model| !model.remote).collect(),
                };
                Ok::<_, backend::Error>(models.into_iter().map(move |model| (backend.clone(), model)))
            };
            match look.await {
                Ok(models) => offered.extend(models),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        if offered.len() > 1 && wanted.is_none() {
            let names: Vec<_> = offered.iter().take(8).map(|(_, model)| model.id.as_str()).collect();
            return Err(hinted(
                format!("there are {} models to choose from: {}", offered.len(), names.join(", ")),
                "name one with `--model`, or set `model` in config.toml",
            ));
        }
        offered.into_iter().next().ok_or_else(|| failure.map_or_else(nothing_running, Into::into))
    }
}

pub fn nothing_running() -> anyhow::Error {
    hinted(
        "found no model server with a local model",
        "start one (`ollama serve` and `ollama pull MODEL`, or `dsh-bench launch`), or name it with `--endpoint URL`",
    )
}

/// A model and what is known about it.
#[derive(Clone, Debug)]
pub struct Session {
    pub llm: Llm,
    /// Only a fresh one.
    pub profile: Option<Profile>,
    /// The key of the stored profile, fresh or not.
    pub key: Option<String>,
    pub standing: Standing,
    pub identity: Identity,
    /// False when neither the server nor a profile tells the window, and `llm.window` is a cautious guess.
    pub window_known: bool,
}

impl Session {
    /// Without a fresh profile this may load the model, to learn its window.
    pub async fn open(home: &Home, config: &Config, choice: &Choice) -> Result<Self> {
        let (backend, model) = choice.locate(config).await?;
        Self::on(home, backend, model, choice.context.or(config.context)).await
    }

    /// As `open`, for a model that is located already.
    pub async fn on(home: &Home, backend: Backend, model: ModelFacts, context: Option<u32>) -> Result<Self> {
        let mut session = Self::unloaded(home, backend, model).await?;
        session.settle_window(home, context).await?;
        Ok(session)
    }

    /// What is stored about a model. Loads nothing, so the window may be unknown.
    pub async fn unloaded(home: &Home, backend: Backend, model: ModelFacts) -> Result<Self> {
        let stored = Calibrations::load(home)?;
        let found = stored.find(backend.endpoint(), &model);
        let mut identity = Identity::at_hand(home, backend.endpoint(), &model);
        let judge = |identity: &Identity| {
            found.map_or_else(Standing::absent, |(_, profile)| {
                profile.standing(home, &backend, &model, identity)
            })
        };
        // A file that was only moved or touched has the same hash.
        if judge(&identity).state == Freshness::Stale {
            identity = Identity::in_full(home, backend.endpoint(), &model).await;
        }
        let standing = judge(&identity);
        let profile =
            found.filter(|_| standing.state == Freshness::Fresh).map(|(_, profile)| profile.clone());
        let told = model.loaded_context.filter(|_| backend.kind() != Kind::Ollama);
        let window = profile.as_ref().and_then(|profile| profile.capacity.context_window).or(told);
        let mut llm = Llm::new(backend, model, window.unwrap_or(window::CAUTIOUS));
        if let Some(evidence) = profile.as_ref().map(|profile| &profile.evidence) {
            llm.pace = evidence.speed.as_ref().and_then(Pace::of);
            llm.tokens =
                evidence.window.as_ref().and_then(|w| w.chars_per_token).map(Estimator).unwrap_or_default();
        }
        let key = found.map(|(key, _)| key.to_owned());
        Ok(Self { llm, profile, key, standing, identity, window_known: window.is_some() })
    }

    pub fn measured_window(&self) -> Option<&WindowFacts> {
        self.profile.as_ref()?.evidence.window.as_ref()
    }

    async fn settle_window(&mut self, home: &Home, context: Option<u32>) -> Result<()> {
        let (backend, model) = (&self.llm.backend, &*self.llm.facts);
        let known = self.window_known.then_some(self.llm.window);
        let window = if backend.kind() == Kind::Ollama && !model.remote {
            let asked = context.map(|size| size.min(model.native_context.unwrap_or(size)));
            let window = match asked
                .or(known)
                .or_else(|| windows::recall(home, backend.endpoint(), model).chosen)
            {
                Some(window) => Some(window),
                None => {
                    window::widen(backend, &window::as_served(backend, model).await?).await?.loaded_context
                }
            };
            if let Some(window) = window {
                windows::remember(
                    home,
                    backend.endpoint(),
                    model,
                    window,
                    asked.is_none() && known.is_none(),
                );
            }
            window
        } else {
            // A window that was asked for now may be larger than the one that the profile was held to.
            let measured = self.measured_window().and_then(WindowFacts::served).filter(|_| context.is_some());
            // A model that is loaded on demand may come up with a smaller window than it had.
            let loaded = match model.loaded_context {
                None => window::as_served(backend, model).await?.loaded_context,
                Some(_) => None,
            };
            [measured.or(known), loaded, context].into_iter().flatten().min()
        };
        (self.llm.window, self.window_known) = (window.unwrap_or(window::CAUTIOUS), window.is_some());
        Ok(())
    }
}
