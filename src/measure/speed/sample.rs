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
/// The same for a prompt's tokens beyond those of the baseline.
const FEWEST_TO_COMPARE: f64 = 32.0;
/// A request with no text that has more tokens than this has a template with a preamble, which a cache may hold.
const LONGEST_PLAIN_TEMPLATE: u32 = 64;

/// The raw record of one request. Times are in milliseconds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Sample {
    pub prompt_tokens: Option<u32>,
    pub cached_tokens: Option<u32>,
    /// The length of the text in words of one token each, for a server that counts nothing.
    pub words: Option<u32>,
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
        Ok(Self::of(&llm.send(&mut request, size).await?, output))
    }

    fn of(reply: &Reply, max_tokens: u32) -> Self {
        let (tokens, times) = (reply.finish.tokens, reply.finish.times);
        let timed = |time: Option<Duration>| time.map(milliseconds).filter(|&time| time > 0.0);
        let text = reply.content.len() + reply.thinking.len();
        Self {
            first_share: (text > 0).then(|| reply.first_piece as f64 / text as f64),
            prompt_tokens: tokens.prompt,
            cached_tokens: tokens.cached,
            words: None,
            output_tokens: tokens.output.or(reply.is_cut().then_some(max_tokens)),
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
        Some(self.prompt_tokens?.saturating_sub(self.cached_tokens.unwrap_or(0)).into())
    }

    /// Whether prefill must be measured against this request with no text: the server has no clock, or it counts a
    /// preamble that it took from its cache in no time.
    pub fn is_needed_as_baseline(&self) -> bool {
        self.server_prefill.is_none()
            || (self.cached_tokens.is_none() && self.prompt_tokens > Some(LONGEST_PLAIN_TEMPLATE))
    }

    /// By the server's clock where it has one, else from the time to first token. Taking off the tokens and time of
    /// `bare`, a request with no text, takes out the round trip, the template and the decoding of the first piece.
    pub fn prefill_rate(&self, bare: &Self) -> Option<f64> {
        if !bare.is_needed_as_baseline() {
            return per_second(self.computed_tokens()?, self.server_prefill?);
        }
        let counted = self.computed_tokens().zip(bare.computed_tokens()).map(|(own, bare)| own - bare);
        let tokens = counted.or(self.words.map(f64::from)).filter(|&tokens| tokens >= FEWEST_TO_COMPARE)?;
        let time = match self.server_prefill.zip(bare.server_prefill) {
            Some((own, bare)) => own - bare,
            None => self.first_token()? - bare.first_token()? - self.longer_first_piece(bare)?,
        };
        per_second(tokens, time)
    }

    /// The time for the tokens by which the first piece is longer than that of `bare`. It can be only if all of
    /// `bare` came at once, and then it is unknown for a reply that did too.
    fn longer_first_piece(&self, bare: &Self) -> Option<f64> {
        if bare.arrivals.len() > 1 || self.output_tokens == bare.output_tokens {
            return Some(0.0);
        }
        let more = self.tokens_in_first_piece(self.output_tokens?.into()) - f64::from(bare.output_tokens?);
        Some(more.max(0.0) * 1000.0 / self.decode_rate()?)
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
        match (self.first_share.map(|share| share * tokens), &self.arrivals[..]) {
            (Some(by_length), _) if mean >= 1.5 && by_length < mean / 2.0 => by_length.round().max(1.0),
            // The last piece has only what was left over, so it counts by its time.
            (_, [first, .., last_whole, last]) if last_whole > first => {
                let gap = (last_whole - first) / (self.arrivals.len() - 2) as f64;
                tokens / (self.arrivals.len() as f64 - 1.0 + ((last - last_whole) / gap).min(1.0))
            }
            _ => mean,
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    /// From a server without a clock that is 30 ms away, reads 1000 tokens a second and writes 100.
    fn sample(prompt: u32, output: u32, per_piece: u32) -> Sample {
        let written = (1..=output.div_ceil(per_piece)).map(|piece| (piece * per_piece).min(output));
        Sample {
            prompt_tokens: Some(prompt),
            output_tokens: Some(output),
            arrivals: written.map(|tokens| f64::from(30 + prompt + 10 * tokens)).collect(),
            ..Sample::default()
        }
    }

    #[test]
    fn rates_are_exact_however_many_tokens_a_piece_holds() {
        for per_piece in [1, 3, 10, 12, 16, 30] {
            let timed = sample(500, 64, per_piece);
            let prefill = timed.prefill_rate(&sample(40, 12, per_piece)).unwrap();
            let decode = timed.decode_rate().unwrap();
            assert!(
                (prefill - 1000.0).abs() < 1e-6 && (decode - 100.0).abs() < 1e-6,
                "{per_piece}: {prefill} {decode}"
            );
        }
    }

    #[test]
    fn a_reply_in_one_piece_or_a_prompt_as_short_as_the_baseline_gives_no_rate() {
        let whole = sample(500, 64, 64);
        assert_eq!((whole.prefill_rate(&sample(40, 12, 64)), whole.decode_rate()), (None, None));
        assert_eq!(sample(42, 64, 1).prefill_rate(&sample(40, 12, 1)), None);
    }
}
