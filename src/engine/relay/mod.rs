//! One request's way to the model and back: fit the window, call, guard the reply.

mod calls;
mod compaction;
mod fit;
mod guard;
pub mod leak;
mod partial;
mod prepare;
mod room;
mod silent;
mod step;

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use tokio::sync::mpsc;

use self::fit::Fit;
pub use self::fit::{CUT_NOTE, tools_size};
pub use self::prepare::{Job, Purpose, chat_request};
use super::llm::Llm;
use super::session::Session;
use crate::backend::{Error, FinishReason, Kind, Result, TokenCounts, ToolCall};

/// What is left of an allowance each time that the backend finds it too large.
const SQUEEZE: f64 = 0.6;
/// The share of an estimate that a cut may count on. Estimates err on the large side.
const CERTAINTY: f64 = 0.75;
/// Stands for a window that nobody has told: large enough to refuse nothing.
const UNKNOWN_WINDOW: u32 = 1 << 30;
/// A smaller number in a backend's error is not a window.
const SMALLEST_WINDOW: u32 = 256;

/// Text for the client, as it comes.
#[derive(Debug)]
pub enum Piece {
    Content(String),
    Thinking(String),
}

pub type Output = mpsc::Sender<Piece>;

/// How a reply ends. Its calls are whole and checked.
#[derive(Debug, Default)]
pub struct Ending {
    pub calls: Vec<ToolCall>,
    pub reason: FinishReason,
    pub tokens: TokenCounts,
}

impl Ending {
    fn new(reason: FinishReason, tokens: TokenCounts) -> Self {
        Self { calls: Vec::new(), reason, tokens }
    }
}

/// What one request leaves for the next. It is bounded, and outlives a new connection to the model.
#[derive(Debug, Default)]
struct Memory {
    counts: Mutex<room::Counts>,
    partly_seen: Mutex<partial::PartlySeen>,
}

/// The way to one model.
#[derive(Debug)]
pub struct Relay {
    llm: Llm,
    window: AtomicU32,
    /// While the window is unknown: the most tokens that the server is known to take without a cut.
    proven: AtomicU32,
    memory: Arc<Memory>,
}

impl Relay {
    /// `earlier` is the relay to the same model that this one replaces.
    pub fn new(session: Session, earlier: Option<&Self>) -> Self {
        let window = if session.window_known { session.llm.window } else { UNKNOWN_WINDOW };
        let memory = earlier.map(|earlier| earlier.memory.clone()).unwrap_or_default();
        Self { llm: session.llm, window: window.into(), proven: AtomicU32::new(0), memory }
    }

    pub fn llm(&self) -> &Llm {
        &self.llm
    }

    pub fn known_window(&self) -> Option<u32> {
        Some(self.window()).filter(|&window| window != UNKNOWN_WINDOW)
    }

    /// Sends the reply's text to `output` and returns its end. Dropping the future cancels the backend's work.
    pub async fn run(&self, job: &mut Job, output: &Output) -> Result<Ending> {
        let request = &mut job.request;
        request.model.clone_from(&self.llm.facts.id);
        request.context = Some(self.llm.window);
        request.think &= self.llm.facts.thinking != Some(false);
        if self.llm.backend.kind() == Kind::Ollama {
            // Ollama has no `tool_choice`, and says nothing for as long as it takes to write a call.
            request
                .tools
                .take_if(|_| request.extra.get("tool_choice").is_some_and(|choice| choice == "none"));
            request.patience.between_tokens = request.patience.first_token;
        }
        match job.purpose {
            Purpose::Compaction => self.compact(job, output).await,
            Purpose::Step | Purpose::Title => self.step(job, output).await,
        }
    }

    fn window(&self) -> u32 {
        self.window.load(Ordering::Relaxed)
    }

    fn fit(&self) -> Fit {
        let certainty = if self.refuses_overflow() { CERTAINTY } else { 1.0 };
        Fit { window: self.window(), tokens: self.llm.tokens, certainty }
    }

    /// Takes the window from a backend's refusal, and says whether it is smaller than was thought.
    fn learn_window(&self, error: &Error) -> bool {
        let Error::Overflow { window: Some(told @ SMALLEST_WINDOW..), .. } = *error else { return false };
        self.window.fetch_min(told, Ordering::Relaxed) > told
    }
}
