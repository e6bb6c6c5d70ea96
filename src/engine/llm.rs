//! One model at one window: the handle through which the engine and the experiments make every call.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::budget::Meter;
pub use super::budget::{Budget, Usage};
use super::tokens::Estimator;
use crate::backend::{Backend, ChatRequest, Error, Message, ModelFacts, Patience, Reply, Result};
use crate::store::calibration::SpeedFacts;
use crate::util::locked;

/// Covers loading the model and waiting behind another client's request.
const BASE_WAIT: Duration = Duration::from_secs(120);
const BASE_GAP: Duration = Duration::from_secs(30);
/// A server is given this many times the measured time before it counts as stalled.
const SLACK: f64 = 10.0;
/// When the budget ends a request, a server whose replies have been overdue for this long counts as stalled.
const SHORTEST_STALL: Duration = Duration::from_secs(3);
/// Added to every answer once a model has shown that its thinking can't be turned off.
const THINKING_TOKENS: u32 = 2048;

/// Tokens a second.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pace {
    pub prefill: f64,
    pub decode: f64,
}

impl Pace {
    /// An old laptop's, for time-outs on a model that was not measured.
    const SLOWEST: Self = Self { prefill: 50.0, decode: 10.0 };

    pub fn of(speed: &SpeedFacts) -> Option<Self> {
        Some(Self { prefill: speed.prefill_tok_per_sec?.value, decode: speed.decode_tok_per_sec?.value })
    }

    pub fn time(self, prompt_tokens: u64, output_tokens: u64) -> Duration {
        let seconds =
            prompt_tokens as f64 / self.prefill.max(0.01) + output_tokens as f64 / self.decode.max(0.01);
        Duration::from_secs_f64(seconds)
    }
}

/// Clones share their meters.
#[derive(Clone, Debug)]
pub struct Llm {
    pub backend: Backend,
    pub facts: Arc<ModelFacts>,
    /// The working window, prompt and answer together.
    pub window: u32,
    pub tokens: Estimator,
    /// `None` until it is measured.
    pub pace: Option<Pace>,
    /// Cancelling it ends the budget at once, so that a job returns what it has.
    pub stop: CancellationToken,
    /// Outermost first. Each call counts in all of them.
    meters: Vec<Arc<Meter>>,
    always_thinks: Arc<AtomicBool>,
    /// When the first request since the last whole reply became overdue.
    overdue_since: Arc<Mutex<Option<Instant>>>,
}

impl Llm {
    pub fn new(backend: Backend, facts: ModelFacts, window: u32) -> Self {
        let meters = vec![Arc::new(Meter::new(Budget::UNLIMITED))];
        Self {
            backend,
            facts: facts.into(),
            window,
            tokens: Estimator::default(),
            pace: None,
            stop: CancellationToken::new(),
            meters,
            always_thinks: Arc::default(),
            overdue_since: Arc::default(),
        }
    }

    /// The same model with a fresh meter, whose calls fail with `OutOfBudget` past `budget`.
    pub fn within(&self, budget: Budget) -> Self {
        let mut inner = self.clone();
        inner.meters.push(Arc::new(Meter::new(budget)));
        inner
    }

    /// The same model with a fresh meter.
    pub fn metered(&self) -> Self {
        self.within(Budget::UNLIMITED)
    }

    /// What was spent since this handle's meter started.
    pub fn usage(&self) -> Usage {
        self.meters.last().expect("there is always a meter").usage()
    }

    pub fn remaining(&self) -> Budget {
        if self.stop.is_cancelled() {
            return Budget::of_time(Duration::ZERO);
        }
        self.meters.iter().map(|meter| meter.remaining()).fold(Budget::UNLIMITED, Budget::min)
    }

    /// Whether work of this size is likely to end within the budget.
    pub fn affords(&self, prompt_tokens: u64, output_tokens: u64) -> bool {
        let left = self.remaining();
        let time = self.pace.map_or(Duration::ZERO, |pace| pace.time(prompt_tokens, output_tokens));
        time < left.time && prompt_tokens <= left.prompt_tokens && output_tokens <= left.output_tokens
    }

    /// A repeatable request at the working window.
    pub fn request(&self, messages: Vec<Message>, max_tokens: u32) -> ChatRequest {
        ChatRequest { context: Some(self.window), ..ChatRequest::new(&self.facts.id, messages, max_tokens) }
    }

    /// Whether the model has thought in a request that had thinking off.
    pub fn always_thinks(&self) -> bool {
        self.always_thinks.load(Relaxed)
    }

    /// The most that `answer` adds to a request's output.
    pub fn thinking_tokens(&self) -> u32 {
        if self.always_thinks() { THINKING_TOKENS } else { 0 }
    }

    /// Ends other work on the server, such as loading the model, with the budget.
    pub async fn in_time<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let timed = timeout(self.remaining().time, work);
        self.stop.run_until_cancelled(timed).await.and_then(|outcome| outcome.ok()).ok_or(Error::OutOfBudget)
    }

    /// A whole reply with something in it. A prompt over the window is refused before it is sent.
    pub async fn chat(&self, mut request: ChatRequest) -> Result<Reply> {
        let cuts_in_silence = !self.backend.kind().refuses_overflow();
        let prompt = self.tokens.prompt(&request);
        match self.window.checked_sub(prompt).filter(|&room| room > 0) {
            // Older vLLM refuses a request whose cap alone would overflow.
            Some(room) => request.max_tokens = request.max_tokens.min(room.max(self.window / 16)),
            None if cuts_in_silence => {
                return Err(Error::Overflow { prompt: Some(prompt), window: Some(self.window) });
            }
            None => {}
        }
        self.answer(&mut request, prompt).await?.checked(&request)
    }

    /// As `send`, but thinking that can't be turned off gets tokens of its own, beside those of the answer.
    pub async fn answer(&self, request: &mut ChatRequest, prompt: u32) -> Result<Reply> {
        let wanted = request.max_tokens;
        // The prompt's size is an estimate, so some of the window stays free.
        let spare = self.window.saturating_sub(prompt).saturating_sub(wanted) / 8 * 7;
        let extra = || self.thinking_tokens().min(spare);
        loop {
            let given = extra();
            request.max_tokens = wanted + given;
            let reply = self.send(request, prompt).await?;
            if !reply.is_cut() || extra() == given {
                return Ok(reply);
            }
        }
    }

    /// Sends a request of about `prompt` tokens as it is, and returns even an empty reply.
    pub async fn send(&self, request: &mut ChatRequest, prompt: u32) -> Result<Reply> {
        let left = self.remaining();
        if left.time.is_zero() || left.output_tokens == 0 || u64::from(prompt) > left.prompt_tokens {
            return Err(Error::OutOfBudget);
        }
        let wanted = request.max_tokens;
        request.max_tokens = left.output_tokens.min(wanted.into()) as u32;
        let expected = self.longest_silences(request, prompt);
        request.patience = Patience {
            first_token: BASE_WAIT + expected.first_token,
            between_tokens: BASE_GAP + expected.between_tokens,
        };
        let (started, mut reply) = (Instant::now(), Reply::default());
        let call = async { self.backend.stream(request).await?.collect_into(&mut reply).await };
        let outcome =
            self.stop.run_until_cancelled(timeout(left.time, call)).await.ok_or(Error::OutOfBudget)?;
        // Ollama's `/v1` has another switch than the route that the engine calls.
        if !request.think && !request.plain && reply.has_thought() {
            self.always_thinks.store(true, Relaxed);
        }
        self.record(&reply, prompt, matches!(outcome, Ok(Ok(())) | Err(_)));
        let Ok(outcome) = outcome else {
            let allowed =
                if reply.arrivals.is_empty() { expected.first_token } else { expected.between_tokens };
            return Err(self.why_unfinished(started + reply.elapsed + allowed));
        };
        outcome?;
        *locked(&self.overdue_since) = None;
        if reply.is_cut() && request.max_tokens < wanted {
            return Err(Error::OutOfBudget);
        }
        Ok(reply)
    }

    /// For a request that the budget ended, whose next piece was `due`. A short budget gives each request too little
    /// time to show a stall, so the wait goes on from one to the next.
    fn why_unfinished(&self, due: Instant) -> Error {
        if due > Instant::now() {
            return Error::OutOfBudget;
        }
        let overdue = locked(&self.overdue_since).get_or_insert(due).elapsed();
        if overdue > SHORTEST_STALL {
            Error::Stalled { seconds: overdue.as_secs() }
        } else {
            Error::OutOfBudget
        }
    }

    fn longest_silences(&self, request: &ChatRequest, prompt: u32) -> Patience {
        let pace = self.pace.unwrap_or(Pace::SLOWEST);
        // Ollama says nothing while it writes a tool call.
        let unseen = if request.tools.is_some() { request.max_tokens.into() } else { 1 };
        Patience {
            first_token: pace.time(prompt.into(), unseen).mul_f64(SLACK),
            between_tokens: pace.time(0, unseen).mul_f64(SLACK),
        }
    }

    /// Estimates stand in where the server gave no counts.
    fn record(&self, reply: &Reply, prompt: u32, was_read: bool) {
        let counts = reply.finish.tokens;
        let prompt = counts.prompt.unwrap_or(if was_read { prompt } else { 0 });
        let written = || self.tokens.count(&reply.content) + self.tokens.count(&reply.thinking);
        let usage = Usage {
            requests: 1,
            prompt_tokens: prompt.into(),
            cached_tokens: counts.cached.unwrap_or(0).min(prompt).into(),
            output_tokens: counts.output.unwrap_or_else(written).into(),
            seconds: 0.0,
        };
        self.meters.iter().for_each(|meter| meter.add(usage));
    }
}
