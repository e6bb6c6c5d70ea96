//! What a job returns: its result, and the ledger of how it came about.

use serde::Serialize;

use super::{Answer, Finding, Kind, Point, Record, Row};
use crate::engine::input::Skipped;
use crate::engine::llm::Usage;
use crate::store::calibration::{Estimate, Freshness, Rating, Shape};

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    /// To be read before the result: the profile rates this kind unusable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    /// `None` for a free prompt.
    pub kind: Option<Kind>,
    #[serde(flatten)]
    pub body: Body,
    /// Lines that are not blank and that match the pattern.
    pub lines_matched: u64,
    /// Those of them that the result rests on. For classify, the sum of the rows.
    pub lines_covered: u64,
    /// False when the deadline came first. The same job then resumes where this one stopped.
    pub finished: bool,
    pub usage: Usage,
    pub ledger: Ledger,
}

#[derive(Debug, Clone, Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Body {
    Rows { rows: Vec<Row> },
    Answers { answers: Vec<Answer> },
    Records { records: Vec<Record> },
    Points { points: Vec<Point>, key_terms: Vec<String> },
    Findings { findings: Vec<Finding>, steps: Vec<String> },
    Text { text: String },
}

impl Body {
    pub(super) fn empty(kind: Option<Kind>) -> Self {
        match kind {
            Some(Kind::Classify) => Self::Rows { rows: Vec::new() },
            Some(Kind::Qa) => Self::Answers { answers: Vec::new() },
            Some(Kind::Extract) => Self::Records { records: Vec::new() },
            Some(Kind::Summary) => Self::Points { points: Vec::new(), key_terms: Vec::new() },
            Some(Kind::Code) => Self::Findings { findings: Vec::new(), steps: Vec::new() },
            None => Self::Text { text: String::new() },
        }
    }
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Ledger {
    pub model: String,
    pub calibration: Freshness,
    /// How the profile rates this kind, and the share of that kind's checks that the model passed.
    pub rating: Rating,
    pub score: Option<Estimate>,
    pub files: usize,
    pub lines_read: u64,
    pub bytes_read: u64,
    pub skipped: Vec<Skipped>,
    #[serde(flatten)]
    pub classified: Option<Classified>,
    /// Values, points, places and answers that the source did not bear out.
    pub rejected: usize,
    /// What was not read or not checked, and why.
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Classified {
    pub patterns: usize,
    pub chunk_lines: usize,
    pub shape: Shape,
    /// The share of lines that this model placed rightly when it was calibrated.
    pub recall: Option<Estimate>,
}
