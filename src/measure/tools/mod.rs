//! The tool-call experiment: scenarios on simulated tools, BFCL's questions, and trimming presets compared.

mod action;
pub mod bfcl;
mod comparison;
mod episode;
mod filler;
mod matcher;
mod play;
mod result;
pub mod scenario;
mod suite;
#[cfg(test)]
mod tests;
mod toolset;
mod workspace;

pub use comparison::{Comparison, Difference, PresetScore, paired_difference};
pub use result::{Call, Case, Failure, NotRun, Reason, Score, ToolsResult, Turn};
pub use suite::{Suite, probe};
pub use toolset::Harness;
