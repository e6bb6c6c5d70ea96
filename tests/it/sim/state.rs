//! What a running simulator remembers: loaded models, their caches, and the record that tests read.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::http::HeaderMap;
use bytes::Bytes;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::builder::Model;
use super::{Builder, Chat, Flavour};

/// Prompts that a server with a cache in host memory keeps. Ollama keeps one a slot.
const CACHED_PROMPTS: usize = 16;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub query: String,
    pub headers: HeaderMap,
    pub raw: Bytes,
    /// `null` if there is none, or it is not JSON.
    pub body: Value,
}

#[derive(Default)]
pub(super) struct Log {
    pub requests: Vec<Request>,
    pub chats: Vec<Chat>,
    pub replies: Vec<Vec<u8>>,
    pub loads: Vec<(String, usize)>,
    pub disconnects: usize,
    pub open: usize,
    pub peak_open: usize,
}

pub(super) struct Instance {
    pub window: usize,
    prompts: VecDeque<String>,
}

impl Instance {
    fn new(window: usize) -> Self {
        Self { window, prompts: VecDeque::new() }
    }
}

pub(super) struct State {
    config: Mutex<Arc<Builder>>,
    loaded: Mutex<BTreeMap<String, Instance>>,
    log: Mutex<Log>,
    pub slots: Arc<Semaphore>,
    pub stop: CancellationToken,
}

impl State {
    pub fn new(config: Builder) -> Self {
        let loaded = config.models.iter().filter(|model| model.loaded);
        let loaded = loaded.map(|model| (model.id.clone(), Instance::new(config.default_window(model))));
        Self {
            loaded: Mutex::new(loaded.collect()),
            log: Mutex::default(),
            slots: Arc::new(Semaphore::new(config.slots)),
            stop: CancellationToken::new(),
            config: Mutex::new(Arc::new(config)),
        }
    }

    pub fn config(&self) -> Arc<Builder> {
        self.config.lock().unwrap().clone()
    }

    pub fn reconfigure(&self, change: impl FnOnce(Builder) -> Builder) {
        let mut config = self.config.lock().unwrap();
        *config = Arc::new(change(Builder::clone(&config)));
    }

    pub fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap()
    }

    pub fn loaded(&self) -> MutexGuard<'_, BTreeMap<String, Instance>> {
        self.loaded.lock().unwrap()
    }

    pub fn loaded_window(&self, model: &Model) -> Option<usize> {
        self.loaded().get(&model.id).map(|instance| instance.window)
    }

    /// Loads the model unless it is in memory with this very window, and says how long that took.
    pub async fn load(&self, model: &Model, window: usize) -> Duration {
        if model.cloud || self.loaded_window(model) == Some(window) {
            return Duration::ZERO;
        }
        let load_time = self.config().load_time;
        tokio::time::sleep(load_time).await;
        self.loaded().insert(model.id.clone(), Instance::new(window));
        self.log().loads.push((model.id.clone(), window));
        load_time
    }

    /// Remembers the prompt, and counts its leading tokens that an earlier one had.
    pub fn reuse_prefix(&self, chat: &Chat) -> usize {
        let config = self.config();
        let mut loaded = self.loaded();
        let Some(instance) = loaded.get_mut(&chat.model).filter(|_| config.prefix_cache) else { return 0 };
        let salt = chat.body["cache_salt"].as_str().filter(|_| config.flavour == Flavour::Vllm).unwrap_or("");
        let prompt = format!("{salt}{}", chat.rendered());
        let common =
            |earlier: &String| earlier.bytes().zip(prompt.bytes()).take_while(|(a, b)| a == b).count();
        let shared = prompt.floor_char_boundary(instance.prompts.iter().map(common).max().unwrap_or(0));
        let cached = config.tokenizer.count(prompt.get(salt.len()..shared).unwrap_or(""));
        instance.prompts.push_front(prompt);
        instance.prompts.truncate(if config.flavour == Flavour::Ollama {
            config.slots
        } else {
            CACHED_PROMPTS
        });
        let refused = config.flavour == Flavour::Llama && chat.body["cache_prompt"] == false;
        // The last token is always computed.
        if refused { 0 } else { cached.min(chat.prompt_tokens - 1) }
    }
}

/// A chat in progress. Dropped before [`Self::finish`], it counts as a client that hung up.
pub(super) struct OpenChat {
    state: Arc<State>,
    finished: bool,
}

impl OpenChat {
    pub fn new(state: &Arc<State>) -> Self {
        let mut log = state.log();
        log.open += 1;
        log.peak_open = log.peak_open.max(log.open);
        Self { state: state.clone(), finished: false }
    }

    pub fn finish(&mut self) {
        self.finished = true;
    }

    pub fn crash_server(&self) {
        self.state.stop.cancel();
    }
}

impl Drop for OpenChat {
    fn drop(&mut self) {
        let mut log = self.state.log();
        log.open -= 1;
        log.disconnects += usize::from(!self.finished);
    }
}
