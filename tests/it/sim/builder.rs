//! The settings of a simulated backend.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::Value;

use super::tokenizer::Tokenizer;
use super::{Answer, Chat, Sim};

/// The name of the first model, unless it is renamed.
pub const MODEL: &str = "sim:1b";

/// Tokens a second: too fast to wait for, yet every reported duration is above zero.
const INSTANT: f64 = 1e9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavour {
    /// Its own API and `/v1`.
    Ollama,
    Llama,
    Vllm,
    LmStudio,
    /// `/v1/models` with names only, and `/v1/chat/completions`.
    OpenAi,
}

impl Flavour {
    pub const ALL: [Self; 5] = [Self::Ollama, Self::Llama, Self::Vllm, Self::LmStudio, Self::OpenAi];

    /// The `kind` that the product should report.
    pub fn kind(self) -> &'static str {
        match self {
            Self::Ollama => "ollama",
            Self::Llama => "llamacpp",
            Self::Vllm => "vllm",
            Self::LmStudio => "lmstudio",
            Self::OpenAi => "openai",
        }
    }
}

/// What happens to a prompt that is too long. Ollama's `truncate: false` always gets an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overflow {
    /// The flavour's own 400. The default, except on Ollama.
    Error,
    /// Ollama 0.24: drops old messages, then keeps the last window of tokens.
    CutToWindow,
    /// Ollama 0.33: drops old messages, then keeps the last half window.
    CutToHalf,
    /// Ollama 0.33 with a Jinja template: drops old messages, then gives llama-server's error as a string.
    DropThenError,
    /// LM Studio: the error, under status 200.
    ErrorUnder200,
    /// LM Studio: a stream with no content and no error.
    EmptyStream,
}

#[derive(Clone)]
pub(super) struct Model {
    pub id: String,
    pub digest: String,
    pub native: usize,
    pub num_ctx: Option<usize>,
    pub capabilities: Vec<&'static str>,
    pub persona: Option<String>,
    pub cloud: bool,
    pub loaded: bool,
    pub path: String,
}

impl Model {
    pub fn can(&self, capability: &str) -> bool {
        self.capabilities.contains(&capability)
    }
}

type Responder = Arc<dyn Fn(&Chat) -> Answer + Send + Sync>;

#[derive(Clone)]
#[must_use]
pub struct Builder {
    pub(super) flavour: Flavour,
    pub(super) models: Vec<Model>,
    pub(super) window: usize,
    pub(super) overflow: Overflow,
    pub(super) gpu_context: Option<usize>,
    pub(super) tokenizer: Tokenizer,
    pub(super) prefill: f64,
    pub(super) decode: f64,
    pub(super) load_time: Duration,
    pub(super) prefix_cache: bool,
    pub(super) tokens_per_chunk: usize,
    pub(super) slots: usize,
    pub(super) key: Option<String>,
    pub(super) starting: bool,
    pub(super) reports_usage: bool,
    pub(super) reserves_output: bool,
    pub(super) drops_messages: bool,
    pub(super) loads_without_messages: bool,
    pub(super) routes: Vec<(String, u16, Value)>,
    pub(super) responder: Responder,
}

/// Settings of the server.
impl Builder {
    pub(super) fn new(flavour: Flavour) -> Self {
        let ollama = flavour == Flavour::Ollama;
        Self {
            flavour,
            models: Vec::new(),
            window: 4096,
            overflow: if ollama { Overflow::CutToWindow } else { Overflow::Error },
            gpu_context: Some(usize::MAX),
            tokenizer: Tokenizer::DEFAULT,
            prefill: INSTANT,
            decode: INSTANT,
            load_time: Duration::ZERO,
            prefix_cache: true,
            tokens_per_chunk: 1,
            slots: if ollama { 1 } else { 4 },
            key: None,
            starting: false,
            reports_usage: true,
            reserves_output: false,
            drops_messages: true,
            loads_without_messages: true,
            routes: Vec::new(),
            responder: Arc::new(Answer::plausible),
        }
        .another_model(MODEL)
    }

    pub fn start(self) -> Sim {
        self.start_on(0)
    }

    pub fn start_on(self, port: u16) -> Sim {
        Sim::serve(self, port)
    }

    /// The model's mind; by default [`Answer::plausible`]. It runs on the server's only thread: don't block.
    pub fn respond(self, responder: impl Fn(&Chat) -> Answer + Send + Sync + 'static) -> Self {
        Self { responder: Arc::new(responder), ..self }
    }

    pub fn always(self, answer: Answer) -> Self {
        self.script([answer])
    }

    /// Gives these answers in order, then repeats the last.
    pub fn script(self, answers: impl IntoIterator<Item = Answer>) -> Self {
        let (answers, next) = (Vec::from_iter(answers), AtomicUsize::new(0));
        self.respond(move |_| answers[next.fetch_add(1, Ordering::Relaxed).min(answers.len() - 1)].clone())
    }

    /// The context in force when a request sets none (4096), capped to the model's native one.
    pub fn window(self, window: usize) -> Self {
        Self { window, ..self }
    }

    pub fn overflow(self, overflow: Overflow) -> Self {
        Self { overflow, ..self }
    }

    /// The largest context at which Ollama keeps the whole model on the GPU (any).
    pub fn gpu_context(self, tokens: usize) -> Self {
        Self { gpu_context: Some(tokens), ..self }
    }

    pub fn cpu_only(self) -> Self {
        Self { gpu_context: None, ..self }
    }

    /// ASCII characters in a token (4). Any other character is a token of its own.
    pub fn chars_per_token(self, width: usize) -> Self {
        Self { tokenizer: Tokenizer(width), ..self }
    }

    /// Tokens read and written a second, by each slot (instant).
    pub fn speed(self, prefill: f64, decode: f64) -> Self {
        Self { prefill, decode, ..self }
    }

    pub fn load_time(self, load_time: Duration) -> Self {
        Self { load_time, ..self }
    }

    pub fn without_prefix_cache(self) -> Self {
        Self { prefix_cache: false, ..self }
    }

    pub fn tokens_per_chunk(self, tokens_per_chunk: usize) -> Self {
        Self { tokens_per_chunk, ..self }
    }

    /// Requests served at once (1 on Ollama, else 4). The others wait.
    pub fn slots(self, slots: usize) -> Self {
        Self { slots, ..self }
    }

    pub fn api_key(self, key: &str) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Every route answers 503 `Loading model`, as on a llama-server that has just started.
    pub fn starting(self, starting: bool) -> Self {
        Self { starting, ..self }
    }

    /// A gateway that gives no token counts on `/v1`.
    pub fn without_usage(self) -> Self {
        Self { reports_usage: false, ..self }
    }

    /// Counts `max_tokens` against the window, as older vLLM does.
    pub fn reserving_output(self) -> Self {
        Self { reserves_output: true, ..self }
    }

    /// Answers every request for this path with fixed JSON.
    pub fn route(mut self, path: &str, status: u16, body: Value) -> Self {
        self.routes.push((path.into(), status, body));
        self
    }

    /// A cut goes straight to the tokens, and drops no whole message first.
    pub fn keeping_messages(self) -> Self {
        Self { drops_messages: false, ..self }
    }

    /// An imitation of Ollama that refuses `messages: []`.
    pub fn without_empty_load(self) -> Self {
        Self { loads_without_messages: false, ..self }
    }

    pub fn without_models(self) -> Self {
        Self { models: Vec::new(), ..self }
    }

    /// The window that a model is loaded with when no request sets one.
    pub(super) fn default_window(&self, model: &Model) -> usize {
        model.num_ctx.unwrap_or(self.window).min(model.native)
    }
}

/// Settings of the model added last.
impl Builder {
    pub fn another_model(mut self, id: &str) -> Self {
        self.models.push(Model {
            id: id.into(),
            digest: format!("{:02x}", 0xa1 + self.models.len()).repeat(32),
            native: 32768,
            num_ctx: None,
            capabilities: vec!["completion", "tools"],
            persona: None,
            cloud: false,
            loaded: self.flavour != Flavour::Ollama,
            path: "/nonexistent/sim-1b-Q4_K_M.gguf".into(),
        });
        self
    }

    fn edit_model(mut self, edit: impl FnOnce(&mut Model)) -> Self {
        edit(self.models.last_mut().expect("a model to edit"));
        self
    }

    pub fn named(self, id: &str) -> Self {
        self.edit_model(|model| model.id = id.into())
    }

    /// The context that the model was trained for (32768).
    pub fn native(self, tokens: usize) -> Self {
        self.edit_model(|model| model.native = tokens)
    }

    /// A `num_ctx` parameter stored with an Ollama model.
    pub fn num_ctx(self, tokens: usize) -> Self {
        self.edit_model(|model| model.num_ctx = Some(tokens))
    }

    pub fn digest(self, digest: &str) -> Self {
        self.edit_model(|model| model.digest = digest.into())
    }

    /// Ollama's names: `completion`, `tools`, `thinking`, `vision`, `embedding` (the first two).
    pub fn capabilities(self, capabilities: &[&'static str]) -> Self {
        self.edit_model(|model| model.capabilities = capabilities.to_vec())
    }

    /// The model thinks before each answer, unless the flavour's own switch turns that off.
    pub fn thinking(self) -> Self {
        self.edit_model(|model| model.capabilities.push("thinking"))
    }

    pub fn vision(self) -> Self {
        self.edit_model(|model| model.capabilities.push("vision"))
    }

    /// Requests with tools are refused.
    pub fn without_tools(self) -> Self {
        self.edit_model(|model| model.capabilities.retain(|&capability| capability != "tools"))
    }

    /// A built-in system prompt, used when a request has none.
    pub fn persona(self, system: &str) -> Self {
        self.edit_model(|model| model.persona = Some(system.into()))
    }

    /// An Ollama model that runs on a remote host.
    pub fn cloud(self) -> Self {
        self.edit_model(|model| model.cloud = true)
    }

    /// Whether the model is in memory at the start (no on Ollama, else yes).
    pub fn loaded(self, loaded: bool) -> Self {
        self.edit_model(|model| model.loaded = loaded)
    }

    /// The GGUF file that llama-server names (one that does not exist).
    pub fn model_path(self, path: impl AsRef<std::path::Path>) -> Self {
        self.edit_model(|model| model.path = path.as_ref().display().to_string())
    }
}
