//! One timed request, and the rates that follow from it.

use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::backend::{Message, Reply};
use crate::engine::llm::Llm;

/// Asking for repeated text would make Ollama end the reply.
const TASK: &str = "\n\nIgnore the above. Write a long story about a lighthouse, of at least 800 words.";
/// Fewer tokens than this say more about timer jitter than about the model.
const FEWEST_TO_TIME: u32 = 6;

/// The raw record of one request. Times are in milliseconds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Sample {
    pub prompt_tokens: Option<u32>,
    pub cached_tokens: u32,
    pub output_tokens: Option<u32>,
    /// When each piece of the reply came.
    pub arrivals: Vec<f64>,
    /// The first piece's share of the reply's text.
    pub first_share: Option<f64>,
    pub elapsed: f64,
    pub server_load: f64,
    pub server_prefill: Option<f64>,
    pub server_decode: Option<f64>,
}

/// A fresh random start keeps every cache out of a prompt. It is the system text, so that it comes first
/// and stands in for a built-in persona.
pub fn nonce() -> String {
    format!("{:08}", rand::random::<u32>() % 100_000_000)
}

pub fn milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}

impl Sample {
    /// `cold` also sets the server's own switch against its cache, where it has one.
    pub async fn take(llm: &Llm, nonce: &str, text: &str, output: u32, cold: bool) -> Result<Self> {
        let mut request =
            llm.request(vec![Message::system(nonce), Message::user(format!("{text}{TASK}"))], output);
        (request.cold, request.fill) = (cold, true);
        let size = llm.tokens.prompt(&request);
        Ok(Self::of(&llm.send(&mut request, size).await?))
    }

    fn of(reply: &Reply) -> Self {
        let (tokens, times) = (reply.finish.tokens, reply.finish.times);
        let timed = |time: Option<Duration>| time.map(milliseconds).filter(|&time| time > 0.0);
        let text = reply.content.len() + reply.thinking.len();
        Self {
            first_share: (text > 0).then(|| reply.first_piece as f64 / text as f64),
            prompt_tokens: tokens.prompt,
            cached_tokens: tokens.cached.unwrap_or(0),
            output_tokens: tokens.output,
            arrivals: reply.arrivals.iter().copied().map(milliseconds).collect(),
            elapsed: milliseconds(reply.elapsed),
            server_load: timed(times.load).unwrap_or(0.0),
            server_prefill: timed(times.prefill),
            server_decode: timed(times.decode),
        }
    }

    /// Without the time that the server spent loading the model.
    pub fn first_token(&self) -> Option<f64> {
        Some((self.arrivals.first()? - self.server_load).max(0.0))
    }

    fn computed_tokens(&self) -> Option<f64> {
        Some(self.prompt_tokens?.saturating_sub(self.cached_tokens).into())
    }

    /// By the server's clock where it has one. Otherwise from the time to first token, less that of `bare`, a
    /// request with no text: that takes out the round trip and the decoding of the first piece.
    pub fn prefill_rate(&self, bare: &Self) -> Option<f64> {
        match self.server_prefill {
            Some(time) => per_second(self.computed_tokens()?, time),
            None => per_second(
                self.computed_tokens()? - bare.computed_tokens()?,
                self.first_token()? - bare.first_token()?,
            ),
        }
    }

    /// A piece may hold several tokens, so the count is the server's, and the first piece is left out.
    pub fn decode_rate(&self) -> Option<f64> {
        let tokens = f64::from(self.output_tokens.filter(|&tokens| tokens >= FEWEST_TO_TIME)?);
        match self.server_decode {
            Some(time) => per_second(tokens, time),
            None => per_second(
                tokens - self.tokens_in_first_piece(tokens),
                self.arrivals.last()? - self.arrivals[0],
            ),
        }
    }

    /// As many as in the others, unless its text is much shorter: a server that batches may send the first alone.
    fn tokens_in_first_piece(&self, tokens: f64) -> f64 {
        let mean = tokens / self.arrivals.len() as f64;
        let by_length = self.first_share.map(|share| share * tokens);
        by_length
            .filter(|&count| mean >= 1.5 && count < mean / 2.0)
            .map_or(mean, |count| count.round().max(1.0))
    }

    /// The time between tokens, once for each piece after the first.
    pub fn gaps(&self) -> impl Iterator<Item = f64> {
        let per_piece =
            self.output_tokens.map_or(1.0, |tokens| f64::from(tokens) / self.arrivals.len() as f64);
        self.arrivals.windows(2).map(move |pair| (pair[1] - pair[0]) / per_piece.max(1.0))
    }
}

pub fn per_second(tokens: f64, milliseconds: f64) -> Option<f64> {
    (tokens > 0.0 && milliseconds > 0.0).then(|| tokens * 1000.0 / milliseconds)
}
