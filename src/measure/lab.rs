//! What every experiment works with.

use anyhow::Result;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use sha2::{Digest, Sha256};

use crate::backend::Error;
use crate::engine::llm::{Budget, Llm};
use crate::store::runs::Run;

/// Hears what a job is doing. The words before a colon name the stage.
pub type Progress<'a> = &'a (dyn Fn(&str) + Sync);

#[derive(Clone)]
pub struct Lab<'a> {
    pub llm: Llm,
    pub run: &'a Run,
    pub seed: u64,
    pub progress: Progress<'a>,
}

impl Lab<'_> {
    /// The same lab, held to `budget` from now on.
    pub fn within(&self, budget: Budget) -> Self {
        Self { llm: self.llm.within(budget), ..self.clone() }
    }

    /// The same lab with a share of what is left of the budget.
    pub fn share(&self, share: f64) -> Self {
        self.within(self.llm.remaining().share(share))
    }

    /// Random numbers that depend only on the seed and `key`, so that a resumed run draws the same material.
    pub fn rng(&self, key: &str) -> ChaCha8Rng {
        ChaCha8Rng::from_seed(Sha256::digest(format!("{} {key}", self.seed)).into())
    }
}

pub fn backend_error(error: &anyhow::Error) -> Option<&Error> {
    error.chain().find_map(|cause| cause.downcast_ref())
}

/// `None` where the budget ended the work: that is a figure not measured, and no failure.
pub fn in_budget<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if matches!(backend_error(&error), Some(Error::OutOfBudget)) => Ok(None),
        other => other.map(Some),
    }
}
