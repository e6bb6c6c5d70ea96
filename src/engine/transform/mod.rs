//! Text chores from file to file. The caller gets a short receipt, and never has to read the document.
//!
//! [`run_files`] and [`run_text`] do a job. To translate or rewrite, [`document`] takes the prose out and splices the
//! answers in; summaries, extraction and classification are [`crate::engine::delegate`]'s.

mod check;
mod chore;
mod commit;
mod delegated;
mod diff;
pub mod document;
mod files;
mod glossary;
mod health;
mod job;
mod language;
mod naming;
mod output;
mod plan;
mod prose;
mod receipt;
mod saved;
mod wording;

pub use check::Fault;
pub use chore::run_text;
pub use files::run_files;
pub use health::{Health, LinkHealth, Status, health};
pub use job::{Files, Job, Out, Task};
pub use receipt::{Estimate, FailedSegment, FileReceipt, FileStatus, Receipt, Segments, TextReceipt};
