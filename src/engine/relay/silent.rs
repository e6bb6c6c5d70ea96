//! Catches a server that has cut a prompt and answered all the same.
//!
//! A server's count of a prompt is what it kept, so its window is at least that large. Where nobody has told the
//! window, a reply is passed on only when a count has shown room for all of its prompt.

use std::sync::atomic::Ordering::Relaxed;

use super::fit::scaled;
use super::prepare::Job;
use super::room::PLAUSIBLE;
use super::{Relay, SMALLEST_WINDOW};
use crate::backend::{ChatRequest, Error, Result, TokenCounts};
use crate::engine::window::CAUTIOUS;

/// The smallest window that servers start with.
const ALWAYS_READ: u32 = 2048;
/// Some servers cut to half of their window.
const LEAST_KEPT: u32 = ALWAYS_READ / 2;
/// One token in common vocabularies.
const FILLER: &str = " the";
const MOST_FILLER: u32 = 1 << 20;
/// A probe proves this much more than is needed now, so that few steps need one.
const HEADROOM: f64 = 1.25;
/// A probe that was cut may show only half of the window, so it is tried again with half of its filler.
const PROBES: usize = 4;
/// What rounding adds to the difference between two counts.
const ROUNDING_TOKENS: u32 = 2;

impl Relay {
    /// An overflow, if the prompt of `job` may have been cut. `expected` is its size, erring on the large side.
    pub(super) async fn check_uncut(&self, job: &mut Job, expected: u32, tokens: TokenCounts) -> Result<()> {
        if let Some(window) = self.known_window() {
            // The window that was told may be larger than the true one.
            return match tokens.prompt {
                Some(count) if (LEAST_KEPT..expected / 3).contains(&count) => Err(overflow(window)),
                _ => Ok(()),
            };
        }
        // Some servers set the output cap aside before they cut.
        let needed = expected + job.request.max_tokens.min(CAUTIOUS);
        if expected <= ALWAYS_READ || needed <= self.proven.load(Relaxed) {
            return Ok(());
        }
        let count = match tokens.prompt.filter(|&count| self.is_true_count(count, &job.request)) {
            Some(count) if self.probe(&job.request, count, scaled(needed, HEADROOM)).await? => count,
            _ => {
                job.notes.push(
                    "the server tells neither its window nor true counts, so it may have cut this".into(),
                );
                return Ok(());
            }
        };
        let Some(window) = self.known_window() else { return Ok(()) };
        job.notes.push(format!("found a window of at least {window} tokens"));
        let fills_window = expected.max(count).saturating_add(tokens.output.unwrap_or(0)) >= window;
        let may_have_set_aside = needed > window && count.saturating_add(job.request.max_tokens) <= window;
        if fills_window
            || may_have_set_aside && self.count_by_reading(job.request.clone()).await? > Some(count)
        {
            return Err(overflow(window));
        }
        Ok(())
    }

    /// Sends the prompt that was counted as `count` again, with filler up to `goal`. That keeps the server's cache.
    /// If the count doesn't grow by as much, the window is found. False if the server's counts mean nothing.
    async fn probe(&self, request: &ChatRequest, count: u32, goal: u32) -> Result<bool> {
        let mut filler = goal.saturating_sub(count).clamp(SMALLEST_WINDOW, MOST_FILLER);
        let mut most_read = count.max(self.proven.load(Relaxed));
        let mut first_growth = 0;
        for attempt in 0..PROBES {
            let mut padded = request.clone();
            let last = padded.messages.last_mut().expect("a job has messages");
            last.content += &FILLER.repeat(filler as usize);
            let read = match self.count_by_reading(padded.clone()).await {
                Ok(read) => read.filter(|&read| self.is_true_count(read, &padded)),
                // A server that refuses the longer prompt would have refused this one too, and not cut it.
                Err(
                    error @ (Error::Overflow { .. } | Error::Server { status: 400 | 413 | 422 | 500, .. }),
                ) => {
                    self.learn_window(&error);
                    self.proven.store(u32::MAX, Relaxed);
                    return Ok(true);
                }
                Err(error) => return Err(error),
            };
            let Some(read) = read else { return Ok(false) };
            most_read = most_read.max(read);
            let growth = read.saturating_sub(count);
            let is_whole = growth >= filler - filler / 50;
            // A server that estimates its counts may take the filler for less. Unlike a cut, that is in proportion.
            let is_in_proportion = attempt == 1
                && first_growth >= filler
                && growth.abs_diff(first_growth / 2) <= ROUNDING_TOKENS;
            if is_whole && attempt == 0 || is_in_proportion {
                self.proven.fetch_max(most_read, Relaxed);
                return Ok(true);
            }
            filler /= 2;
            if attempt == 0 {
                first_growth = growth;
            } else if is_whole || count.saturating_add(filler) <= most_read {
                break;
            }
        }
        self.learn_window(&overflow(most_read));
        Ok(true)
    }

    /// Gateways make counts up. No cut takes the system text and the last message below `LEAST_KEPT`.
    fn is_true_count(&self, count: u32, request: &ChatRequest) -> bool {
        let last = request.messages.len() - 1;
        let kept = request.messages.iter().enumerate().filter(|(at, m)| *at == last || m.role == "system");
        let estimate = kept.map(|(_, message)| self.llm.tokens.message(message)).sum();
        count >= scaled(estimate, PLAUSIBLE[0]).min(LEAST_KEPT)
    }
}

fn overflow(window: u32) -> Error {
    Error::Overflow { prompt: None, window: Some(window) }
}
