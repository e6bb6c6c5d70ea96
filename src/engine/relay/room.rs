//! How much of the window a prompt leaves for the answer.

use std::collections::VecDeque;

use super::Relay;
use super::fit::scaled;
use super::prepare::Job;
use crate::backend::{ChatRequest, Error, Kind, Result, TokenCounts};
use crate::engine::trim::LEDGER_OPENING;
use crate::engine::window::CAUTIOUS;
use crate::util::locked;

const REMEMBERED_PROMPTS: usize = 32;
/// The true size over the estimate: the least and the most that tokenizers give.
pub const PLAUSIBLE: [f64; 2] = [0.35, 1.6];
/// For a backend that would cut in silence.
const MARGIN: f64 = 1.1;

/// A prompt that the backend has counted. A later one that extends it needs an estimate only for what is new.
#[derive(Clone, Copy, Debug)]
struct Counted {
    /// Its last message before any ledger, and the estimate up to there: together they identify it.
    mark: (usize, u32),
    estimate: u32,
    actual: u32,
}

#[derive(Debug, Default)]
pub struct Counts(VecDeque<Counted>);

impl Counts {
    /// `sizes` are the running estimates of `request`.
    fn add(&mut self, request: &ChatRequest, sizes: &[u32], actual: u32) {
        let has_ledger = request.messages.last().is_some_and(|last| last.content.starts_with(LEDGER_OPENING));
        let last = sizes.len().saturating_sub(1 + usize::from(has_ledger));
        let estimate = sizes[sizes.len() - 1];
        if (scaled(estimate, PLAUSIBLE[0])..=scaled(estimate, PLAUSIBLE[1])).contains(&actual) {
            self.0.push_front(Counted { mark: (last, sizes[last]), estimate, actual });
            self.0.truncate(REMEMBERED_PROMPTS);
        }
    }

    /// From the longest counted prompt that this one extends. The estimate of what is new is corrected as the rest
    /// was, but by no less than `least_rate`.
    fn predict(&self, sizes: &[u32], least_rate: f64) -> Option<u32> {
        let extended = self.0.iter().filter(|known| sizes.get(known.mark.0) == Some(&known.mark.1));
        let known = extended.max_by_key(|known| known.mark)?;
        let rate = f64::from(known.actual) / f64::from(known.estimate);
        Some(known.actual + scaled(sizes.last()?.saturating_sub(known.estimate), rate.max(least_rate)))
    }
}

impl Relay {
    pub(super) fn refuses_overflow(&self) -> bool {
        self.llm.backend.kind().refuses_overflow()
    }

    /// Takes note of the backend's count of a prompt, or fails if it shows that the prompt was cut.
    pub(super) async fn check_count(&self, job: &mut Job, sizes: &[u32], tokens: TokenCounts) -> Result<()> {
        if !self.refuses_overflow() {
            self.check_uncut(job, self.size_at_rate(sizes, MARGIN), tokens).await?;
        }
        if let Some(actual) = tokens.prompt {
            locked(&self.memory.counts).add(&job.request, sizes, actual);
        }
        Ok(())
    }

    /// The size of a prompt, if what the backend has not counted yet has `rate` tokens for each estimated one.
    fn size_at_rate(&self, sizes: &[u32], rate: f64) -> u32 {
        locked(&self.memory.counts).predict(sizes, rate).unwrap_or(scaled(sizes[sizes.len() - 1], rate))
    }

    /// The size of the prompt, found the more exactly the nearer it is to `limit`.
    pub(super) async fn prompt_size(&self, job: &Job, sizes: &[u32], limit: u32) -> Result<u32> {
        if !self.refuses_overflow() {
            return Ok(self.size_at_rate(sizes, MARGIN));
        }
        let estimate = sizes[sizes.len() - 1];
        let predicted = locked(&self.memory.counts).predict(sizes, 0.0);
        let best_guess = predicted.unwrap_or(estimate);
        if self.size_at_rate(sizes, PLAUSIBLE[1]) <= limit || scaled(estimate, PLAUSIBLE[0]) > self.window() {
            return Ok(best_guess);
        }
        if let Some(exact) = self.llm.backend.count_prompt(&job.request).await {
            return Ok(exact);
        }
        // A needless overflow costs DSH an early compaction, but is the end for a client that can't compact.
        if best_guess <= limit || predicted.is_some() && job.from_dsh {
            return Ok(best_guess);
        }
        // Ollama counts only by reading. What it reads here stays in its cache for the real request.
        Ok(self.count_by_reading(job.request.clone()).await?.unwrap_or(best_guess))
    }

    pub(super) async fn count_by_reading(&self, request: ChatRequest) -> Result<Option<u32>> {
        let one_token = ChatRequest { max_tokens: 1, ..request };
        Ok(self.llm.backend.stream(&one_token).await?.collect().await?.finish.tokens.prompt)
    }

    /// Sets the output cap and returns the prompt's size, or refuses a prompt that leaves no useful room.
    pub(super) async fn admit(&self, job: &mut Job, sizes: &[u32]) -> Result<u32> {
        let window = self.window();
        let cap = job.cap.unwrap_or(u32::MAX);
        let limit = window - cap.min(window / 4);
        // Ollama and llama-server stop at the window's end by themselves. The others refuse, or forget the start.
        let stops_in_time = matches!(self.llm.backend.kind(), Kind::Ollama | Kind::Llamacpp);
        let critical = if stops_in_time { limit } else { window.saturating_sub(cap) };
        let prompt = self.prompt_size(job, sizes, critical).await?;
        if prompt > limit {
            return Err(Error::Overflow { prompt: Some(prompt), window: Some(window) });
        }
        job.request.max_tokens = match job.cap {
            None if self.known_window().is_none() => CAUTIOUS,
            _ => cap.min(if stops_in_time { window } else { window - prompt }),
        };
        Ok(prompt)
    }
}
