//! What a job may spend, and what it has spent.

use std::sync::Mutex;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::util::locked;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    pub requests: u64,
    /// Cached tokens included.
    pub prompt_tokens: u64,
    /// Prompt tokens that the backend says it read from its cache.
    pub cached_tokens: u64,
    pub output_tokens: u64,
    pub seconds: f64,
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.requests += other.requests;
        self.prompt_tokens += other.prompt_tokens;
        self.cached_tokens += other.cached_tokens;
        self.output_tokens += other.output_tokens;
        self.seconds += other.seconds;
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budget {
    pub time: Duration,
    /// Cached tokens don't count against this.
    pub prompt_tokens: u64,
    pub output_tokens: u64,
}

impl Budget {
    pub const UNLIMITED: Self = Self::of_time(Duration::from_secs(365 * 24 * 3600));

    pub const fn of_time(time: Duration) -> Self {
        Self { time, prompt_tokens: u32::MAX as u64 * 1000, output_tokens: u32::MAX as u64 * 1000 }
    }

    pub fn share(self, share: f64) -> Self {
        let of = |tokens: u64| (tokens as f64 * share) as u64;
        Self {
            time: self.time.mul_f64(share),
            prompt_tokens: of(self.prompt_tokens),
            output_tokens: of(self.output_tokens),
        }
    }

    pub fn less(self, other: Self) -> Self {
        Self {
            time: self.time.saturating_sub(other.time),
            prompt_tokens: self.prompt_tokens.saturating_sub(other.prompt_tokens),
            output_tokens: self.output_tokens.saturating_sub(other.output_tokens),
        }
    }

    pub fn max(self, other: Self) -> Self {
        Self {
            time: self.time.max(other.time),
            prompt_tokens: self.prompt_tokens.max(other.prompt_tokens),
            output_tokens: self.output_tokens.max(other.output_tokens),
        }
    }

    pub fn min(self, other: Self) -> Self {
        Self {
            time: self.time.min(other.time),
            prompt_tokens: self.prompt_tokens.min(other.prompt_tokens),
            output_tokens: self.output_tokens.min(other.output_tokens),
        }
    }
}

#[derive(Debug)]
pub(super) struct Meter {
    budget: Budget,
    started: Instant,
    spent: Mutex<Usage>,
}

impl Meter {
    pub fn new(budget: Budget) -> Self {
        Self { budget, started: Instant::now(), spent: Mutex::default() }
    }

    pub fn add(&self, usage: Usage) {
        *locked(&self.spent) += usage;
    }

    pub fn usage(&self) -> Usage {
        let seconds = self.started.elapsed().as_millis() as f64 / 1000.0;
        Usage { seconds, ..*locked(&self.spent) }
    }

    pub fn remaining(&self) -> Budget {
        let spent = self.usage();
        self.budget.less(Budget {
            time: self.started.elapsed(),
            prompt_tokens: spent.prompt_tokens - spent.cached_tokens,
            output_tokens: spent.output_tokens,
        })
    }
}
