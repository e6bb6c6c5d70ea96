//! Recall by chunk size and answer shape: how many lines the model can take in one bite.

mod chunk;
mod search;

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use chunk::TASK;
pub use search::{Found, Search, TARGET};

use super::corpus::Log;
use super::lab::{Lab, backend_error, in_budget};
use super::stats::{self, Estimate};
use crate::backend::Error;
use crate::engine::llm::Usage;
use crate::store::calibration::Strategy;
use chunk::Chunk;

/// A size that rests on fewer chunks, or on fewer lines, is provisional.
const FEWEST_CHUNKS: usize = 3;
const FEWEST_LINES: usize = 48;
/// The experiment stops at a point once its interval is this narrow, or it has this many chunks and lines.
const NARROW: f64 = 0.1;
const PLENTY: (usize, usize) = (10, 300);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Point {
    pub strategy: Strategy,
    pub lines: usize,
    /// `n` counts chunks.
    pub recall: Option<Estimate>,
    pub rare_causes: Option<Estimate>,
    /// Miscounted lines, as a share of all lines.
    pub count_error: Option<f64>,
    pub provisional: bool,
    pub usage: Usage,
    /// Why this point could not be measured.
    pub refused: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RecallReport {
    pub points: Vec<Point>,
    pub complete: bool,
    pub usage: Usage,
}

/// The chunks measured at one size with one strategy.
#[derive(Clone, Debug)]
struct Arm {
    strategy: Strategy,
    size: usize,
    chunks: Vec<Chunk>,
    refused: Option<String>,
}

impl Arm {
    fn new(strategy: Strategy, size: usize, logs: &[Log]) -> Self {
        let available = logs.iter().map(|log| log.lines.len()).min().unwrap_or(0);
        let refused = (size > available).then(|| format!("the corpus has only {available} distinct lines"));
        Self { strategy, size, chunks: Vec::new(), refused }
    }

    fn lines(&self) -> usize {
        self.size * self.chunks.len()
    }

    fn right(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.right).sum()
    }

    fn recall(&self) -> Option<Estimate> {
        stats::clustered(&self.chunks.iter().map(|chunk| (chunk.right, chunk.lines)).collect::<Vec<_>>())
    }

    fn is_provisional(&self) -> bool {
        self.chunks.len() < FEWEST_CHUNKS || self.lines() < FEWEST_LINES
    }

    async fn add_chunk(&mut self, lab: &Lab<'_>, logs: &[Log]) -> Result<()> {
        let (strategy, size, number) = (self.strategy, self.size, self.chunks.len());
        (lab.progress)(&format!("Lines a bite: {size} {strategy}, chunk {}", number + 1));
        let take = Chunk::take(lab, logs, strategy, size, number);
        match lab.run.sample(&format!("recall {strategy} {size} {number}"), take).await {
            Ok(chunk) => self.chunks.push(chunk),
            Err(error) => match backend_error(&error) {
                // Too large for the window, or for the server's grammar.
                Some(Error::Overflow { .. } | Error::Server { status: 400 | 413 | 422, .. }) => {
                    self.refused = Some(error.to_string());
                }
                _ => return Err(error),
            },
        }
        Ok(())
    }

    fn point(&self) -> Point {
        let rare = self.chunks.iter().filter(|chunk| chunk.rare_causes > 0);
        let miscount: usize = self.chunks.iter().map(|chunk| chunk.miscount).sum();
        let mut usage = Usage::default();
        self.chunks.iter().for_each(|chunk| usage += chunk.usage);
        Point {
            strategy: self.strategy,
            lines: self.size,
            recall: self.recall(),
            rare_causes: stats::clustered(
                &rare.map(|chunk| (chunk.rare_found, chunk.rare_causes)).collect::<Vec<_>>(),
            ),
            count_error: (self.lines() > 0).then(|| stats::rounded(miscount as f64 / self.lines() as f64)),
            provisional: self.is_provisional(),
            usage: Usage { seconds: stats::rounded(usage.seconds), ..usage },
            refused: self.refused.clone(),
        }
    }

    fn is_settled(&self) -> bool {
        let narrow = !self.is_provisional() && self.recall().is_some_and(|r| r.high - r.low <= NARROW);
        self.refused.is_some() || narrow || (self.chunks.len() >= PLENTY.0 && self.lines() >= PLENTY.1)
    }
}

/// Every size with every strategy. The point with the fewest lines so far goes next.
pub async fn measure(
    lab: &Lab<'_>,
    logs: &[Log],
    sizes: &[usize],
    strategies: &[Strategy],
) -> Result<RecallReport> {
    let arms =
        sizes.iter().flat_map(|&size| strategies.iter().map(move |&strategy| Arm::new(strategy, size, logs)));
    let mut arms: Vec<_> = arms.collect();
    while let Some(arm) = arms.iter_mut().filter(|arm| !arm.is_settled()).min_by_key(|arm| arm.lines()) {
        if in_budget(arm.add_chunk(lab, logs).await)?.is_none() {
            break;
        }
    }
    let points = arms.iter().map(Arm::point).collect();
    Ok(RecallReport { points, complete: arms.iter().all(Arm::is_settled), usage: lab.llm.usage() })
}
