//! What a job returns.

use serde::Serialize;

use super::{Fault, Task};
use crate::engine::input::Skipped;
use crate::engine::llm::Usage;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Receipt {
    pub task: Task,
    pub model: String,
    pub dry_run: bool,
    pub files: Vec<FileReceipt>,
    /// Images, styles and the like, which go unchanged into the output folder.
    pub copied: usize,
    pub skipped: Vec<Skipped>,
    /// Of the work that was left when the job began.
    pub estimate: Estimate,
    pub usage: Usage,
    pub notes: Vec<String>,
}

impl Receipt {
    pub fn has_failures(&self) -> bool {
        self.files.iter().any(|file| file.status == FileStatus::Failed)
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FileReceipt {
    pub source: String,
    pub output: String,
    pub status: FileStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub segments: Option<Segments>,
    /// A commit message or names, which are shorter than a request to read them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum FileStatus {
    /// In a dry run, or not reached before the deadline.
    Planned,
    Written,
    Failed,
}

/// `total` is the sum of `changed`, `unchanged` and `failed`, once a file is written.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Segments {
    pub total: usize,
    /// Known from an earlier run.
    pub cached: usize,
    pub changed: usize,
    /// The model returned them as they were.
    pub unchanged: usize,
    /// They stay as they were in the source.
    pub failed: Vec<FailedSegment>,
}

#[derive(Clone, Debug, Serialize)]
pub struct FailedSegment {
    pub line: usize,
    pub reason: Fault,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Estimate {
    pub requests: usize,
    /// Without the instructions, which the backend reads once.
    pub prompt_tokens: u64,
    pub output_tokens: u64,
    /// `None` until the model's speed is measured.
    pub seconds: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TextReceipt {
    pub task: Task,
    pub model: String,
    pub text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub segments: Option<Segments>,
    pub usage: Usage,
    pub notes: Vec<String>,
}
