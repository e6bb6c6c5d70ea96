//! The one way in which a user's text reaches a model: to a permitted server, at a permitted rate, with retries, and
//! then along the chain of fallbacks.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use backon::{ExponentialBuilder, Retryable};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use tokio::sync::OnceCell;

use super::remote;
use crate::backend::{self, Backend, ChatRequest, Endpoint, Error, ModelFacts, Reply};
use crate::engine::llm::{Llm, Usage};
use crate::engine::session::{Choice, Session};
use crate::store::Home;
use crate::store::config::Config;
use crate::util::locked;

const FIRST_PAUSE: Duration = Duration::from_millis(500);

pub struct Caller {
    first: Llm,
    fallbacks: Vec<Fallback>,
    /// How many links of the chain have failed. Later requests don't wait for those again.
    failed: AtomicUsize,
    retries: usize,
    limiter: Option<Arc<DefaultDirectRateLimiter>>,
    notes: Mutex<Vec<String>>,
}

/// Opened when it is first needed, since that may load its model.
struct Fallback {
    link: Link,
    llm: OnceCell<Option<Llm>>,
}

struct Link {
    home: Home,
    config: Config,
    choice: Choice,
}

impl Link {
    async fn open(&self) -> Result<Session> {
        let (backend, model) = self.locate().await?;
        Session::on(&self.home, backend, model, self.choice.context.or(self.config.context)).await
    }

    async fn locate(&self) -> Result<(Backend, ModelFacts)> {
        let Self { config, choice, .. } = self;
        let named = choice.endpoint(config);
        if let Some(endpoint) = named {
            remote::check_endpoint(endpoint, &config.guard).await?;
        }
        let (backend, model) = choice.locate(config).await?;
        if named.is_none() {
            remote::check_endpoint(backend.endpoint(), &config.guard).await?;
        }
        remote::check_model(backend.endpoint(), &model, &config.guard)?;
        Ok((backend, model))
    }
}

impl Caller {
    /// No retries and no fallback, as a measurement needs it.
    pub fn direct(llm: &Llm) -> Self {
        let (failed, notes) = Default::default();
        Self { first: llm.metered(), fallbacks: Vec::new(), failed, retries: 0, limiter: None, notes }
    }

    /// Opens the first model of the chain that answers. `task` picks from `guard.task_models`.
    pub async fn open(home: &Home, config: &Config, choice: &Choice, task: &str) -> Result<(Self, Session)> {
        let mut links = chain(home, config, choice, task).into_iter();
        let (mut notes, mut first_failure) = (Vec::new(), None);
        while let Some(link) = links.next() {
            match link.open().await {
                Ok(session) => {
                    notes.extend(first_failure.map(|failure| fell_back(&failure, &session.llm)));
                    let caller = Self {
                        fallbacks: links.map(|link| Fallback { link, llm: OnceCell::new() }).collect(),
                        retries: config.guard.retries.into(),
                        limiter: config.guard.calls_per_minute.map(limiter),
                        notes: notes.into(),
                        ..Self::direct(&session.llm)
                    };
                    return Ok((caller, session));
                }
                Err(failure) if first_failure.is_none() => first_failure = Some(failure),
                Err(failure) => notes.push(format!("a fallback was passed over: {failure}")),
            }
        }
        Err(first_failure.expect("a chain has a first link"))
    }

    /// Each link of the chain, with its address if it is configured. Loads no model and spends no token.
    pub async fn survey(
        home: &Home,
        config: &Config,
        choice: &Choice,
    ) -> Vec<(Option<Endpoint>, Result<Session>)> {
        let looks = chain(home, config, choice, "").into_iter().map(|link| async move {
            let session = async {
                let (backend, model) = link.locate().await?;
                Session::unloaded(home, backend, model).await
            };
            (link.choice.endpoint(&link.config).cloned(), session.await)
        });
        futures_util::future::join_all(looks).await
    }

    /// The model that requests are built for.
    pub fn llm(&self) -> &Llm {
        &self.first
    }

    pub async fn chat(&self, request: ChatRequest) -> backend::Result<Reply> {
        let mut failure = None;
        // The last link is tried even if it has failed before, so that there is an error to return.
        for index in self.failed.load(Ordering::Relaxed).min(self.fallbacks.len())..=self.fallbacks.len() {
            let Some(llm) = self.link(index).await else { continue };
            match self.try_link(llm, &request).await {
                Err(error)
                    if error.is_transient()
                        || matches!(error, Error::UnknownModel { .. } | Error::RefusedKey) =>
                {
                    failure = failure.or(Some(error));
                }
                outcome => {
                    if let Some(failure) =
                        failure.filter(|_| self.failed.fetch_max(index, Ordering::Relaxed) < index)
                    {
                        self.note(fell_back(&failure, llm));
                    }
                    return outcome;
                }
            }
        }
        Err(failure.expect("the link that answered last is open"))
    }

    /// Whether any reply came from another model than [`Self::llm`].
    pub fn has_fallen_back(&self) -> bool {
        self.failed.load(Ordering::Relaxed) > 0
    }

    /// What all links have spent.
    pub fn usage(&self) -> Usage {
        let mut usage = self.first.usage();
        for llm in self.fallbacks.iter().filter_map(|fallback| fallback.llm.get()?.as_ref()) {
            usage += Usage { seconds: 0.0, ..llm.usage() };
        }
        usage
    }

    /// What a receipt should say about fallbacks.
    pub fn notes(&self) -> Vec<String> {
        locked(&self.notes).clone()
    }

    fn note(&self, note: String) {
        locked(&self.notes).push(note);
    }

    async fn link(&self, index: usize) -> Option<&Llm> {
        let Some(fallback) = index.checked_sub(1).map(|index| &self.fallbacks[index]) else {
            return Some(&self.first);
        };
        let open = || async {
            let session = Box::pin(fallback.link.open()).await;
            session
                .map(|session| session.llm)
                .map_err(|failure| self.note(format!("a fallback was passed over: {failure}")))
                .ok()
        };
        fallback.llm.get_or_init(open).await.as_ref()
    }

    async fn try_link(&self, llm: &Llm, request: &ChatRequest) -> backend::Result<Reply> {
        let attempt = || async {
            if let Some(limiter) = &self.limiter {
                limiter.until_ready().await;
            }
            llm.chat(ChatRequest {
                model: llm.facts.id.clone(),
                context: Some(llm.window),
                ..request.clone()
            })
            .await
        };
        let pauses = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_times(self.retries);
        attempt.retry(pauses).when(Error::is_transient).await
    }
}

/// An endpoint that the caller names is the only one contacted.
fn chain(home: &Home, config: &Config, choice: &Choice, task: &str) -> Vec<Link> {
    let model = choice.model.as_ref().or(config.guard.task_models.get(task)).cloned();
    let first =
        Link { home: home.clone(), config: config.clone(), choice: Choice { model, ..choice.clone() } };
    let fallbacks = config.guard.fallback.iter().filter(|_| choice.endpoint.is_none()).map(|fallback| Link {
        home: home.clone(),
        // The first server's key, headers and model are not for this one.
        config: Config {
            keep_alive: config.keep_alive.clone(),
            guard: config.guard.clone(),
            ..Config::default()
        },
        choice: Choice {
            endpoint: Some(fallback.endpoint.clone()),
            api_key: fallback.api_key_env.as_ref().and_then(|name| std::env::var(name).ok()).map(Into::into),
            model: fallback.model.clone(),
            context: None,
        },
    });
    [first].into_iter().chain(fallbacks).collect()
}

fn fell_back(failure: &impl std::fmt::Display, llm: &Llm) -> String {
    format!("fell back to {} at {}, since {failure}", llm.facts.id, llm.backend.endpoint())
}

/// One for the whole process, so that the jobs of an MCP server share it.
fn limiter(per_minute: NonZeroU32) -> Arc<DefaultDirectRateLimiter> {
    static LIMITERS: Mutex<BTreeMap<NonZeroU32, Arc<DefaultDirectRateLimiter>>> = Mutex::new(BTreeMap::new());
    let mut limiters = locked(&LIMITERS);
    limiters
        .entry(per_minute)
        .or_insert_with(|| RateLimiter::direct(Quota::per_minute(per_minute)).into())
        .clone()
}
