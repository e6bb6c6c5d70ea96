//! What a caller asks for, and the limits that follow from it, the mode and the model's profile.

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::Result;
use clap::ValueEnum;
use serde::Serialize;

use super::classify::Bite;
use crate::engine::guard::secrets;
use crate::store::calibration::{Profile, Shape};
use crate::store::config::delegate::Mode;
use crate::store::hinted;

/// The most text that a job holds in memory. Classification and the search for passages hold none.
pub const MAX_HELD_CHARS: usize = 32 << 20;
const MAX_TASK_CHARS: usize = 16_000;
const MAX_NAMES: usize = 100;
const MAX_NAME_CHARS: usize = 200;
const MAX_ROWS: usize = 1_000;
/// For a model that was not measured: what a weak one still manages.
const CAUTIOUS_BITE: Bite = Bite { lines: 20, shape: Shape::Echoed, picks_well: false };
/// A summary of fewer lines would only copy them. Calibration rates the kind on texts of about this length.
const FEWEST_SUMMARY_LINES: usize = 10;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Group lines by cause and count them
    #[default]
    #[value(aliases = ["分类", "计数", "count"])]
    Classify,
    /// Answer questions, each with a quote
    #[value(aliases = ["问答", "question"])]
    Qa,
    /// Copy values into JSON records
    #[value(aliases = ["抽取", "json"])]
    Extract,
    /// List the main points
    #[value(aliases = ["摘要", "提炼", "summarize", "summarise"])]
    Summary,
    /// Search a code folder
    #[value(aliases = ["代码", "code-review"])]
    Code,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Classify => "classify",
            Self::Qa => "qa",
            Self::Extract => "extract",
            Self::Summary => "summary",
            Self::Code => "code",
        }
    }
}

impl FromStr for Kind {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        <Self as ValueEnum>::from_str(name.trim(), true).map_err(|_| {
            hinted(format!("there is no kind `{name}`"), "use classify, qa, extract, summary or code")
        })
    }
}

/// Where the material is.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Collect {
    /// Files, folders, globs or images.
    pub paths: Vec<PathBuf>,
    /// Material that is in memory already.
    pub text: Option<String>,
    /// A glob for the files in folders.
    pub include: Option<String>,
    /// A regular expression: only lines that match it are material.
    pub pattern: Option<String>,
    /// The most characters that the model is shown.
    pub max_chars: Option<usize>,
    /// The most lines in one request; 0 leaves it to the profile.
    pub chunk_lines: Option<usize>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Job {
    pub task: String,
    /// Left out: classify, or a plain answer where the only material is images or the task itself.
    pub kind: Option<Kind>,
    pub mode: Option<Mode>,
    pub collect: Collect,
    /// Replaces the kind's instructions. The answer is free text, and is not checked.
    pub prompt: Option<String>,
    /// For classify.
    pub labels: Vec<String>,
    /// For extract.
    pub fields: Vec<String>,
    /// For qa: read only the passages that bear on the questions.
    pub passages: bool,
    pub max_rows: Option<usize>,
}

impl Job {
    /// The same job with its secrets masked and its names trimmed, or the reason that it can't be run.
    pub(super) fn checked(mut self) -> Result<Self> {
        self.prompt = self.prompt.filter(|prompt| !prompt.trim().is_empty());
        if self.task.trim().is_empty() && self.prompt.is_none() {
            return Err(hinted("the task is empty", "say what to do, such as \"group the errors by cause\""));
        }
        for text in [&mut self.task].into_iter().chain(&mut self.prompt) {
            if text.chars().count() > MAX_TASK_CHARS {
                let message = format!("the task or prompt is over {MAX_TASK_CHARS} characters");
                return Err(hinted(message, "put the material in a file, and give its path"));
            }
            *text = secrets::mask(text.trim()).into_owned();
        }
        for (what, names) in [("labels", &mut self.labels), ("fields", &mut self.fields)] {
            if names.len() > MAX_NAMES || names.iter().any(|name| name.chars().count() > MAX_NAME_CHARS) {
                let hint = format!("give at most {MAX_NAMES}, of up to {MAX_NAME_CHARS} characters each");
                return Err(hinted(format!("there are too many {what}, or one is too long"), hint));
            }
            let mut seen = std::collections::HashSet::new();
            names.iter_mut().for_each(|name| *name = super::words::clip(name, MAX_NAME_CHARS));
            names.retain(|name| !name.is_empty() && seen.insert(name.to_lowercase()));
        }
        self.fields.retain(|field| !["_src", "_unverified"].contains(&field.as_str()));
        if self.collect.max_chars.is_some_and(|chars| !(1..=MAX_HELD_CHARS).contains(&chars)) {
            let hint = format!("give 1 to {MAX_HELD_CHARS}; classify with no limit reads any size");
            return Err(hinted("the limit on characters is out of range", hint));
        }
        Ok(self)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Limits {
    /// `None`: everything, or for qa what the window holds.
    pub max_chars: Option<usize>,
    pub bite: Bite,
    pub max_rows: usize,
}

impl Limits {
    pub fn new(job: &Job, kind: Option<Kind>, mode: Mode, profile: Option<&Profile>) -> Self {
        let (chars, lines, rows) = match mode {
            Mode::MaxSave => (200_000, 40, 15),
            Mode::Balanced => (60_000, 120, 12),
            Mode::Fast => (15_000, usize::MAX, 8),
        };
        let picks_well = profile
            .and_then(|profile| profile.evidence.bite.as_ref())
            .is_some_and(|bite| bite.reached_target);
        let measured =
            profile.and_then(Profile::bite).map(|(lines, shape)| Bite { lines, shape, picks_well });
        let bite = measured.unwrap_or(CAUTIOUS_BITE);
        let lines = match kind {
            Some(Kind::Classify | Kind::Extract) => lines.min(bite.lines),
            Some(Kind::Summary) => {
                measured.map_or(lines, |bite| lines.min(bite.lines.max(FEWEST_SUMMARY_LINES)))
            }
            // qa and code make no chunks, and the answers to a prompt can't be joined, so its parts fill the window.
            Some(Kind::Qa | Kind::Code) | None => usize::MAX,
        };
        let asked_lines = job.collect.chunk_lines.filter(|&lines| lines > 0).unwrap_or(usize::MAX);
        let is_limited = mode == Mode::Fast || matches!(kind, None | Some(Kind::Extract | Kind::Summary));
        Self {
            max_chars: job
                .collect
                .max_chars
                .or(Some(chars).filter(|_| is_limited && kind != Some(Kind::Code))),
            bite: Bite { lines: lines.min(asked_lines), ..bite },
            max_rows: job.max_rows.unwrap_or(rows).clamp(1, MAX_ROWS),
        }
    }
}
