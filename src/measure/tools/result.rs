//! What the experiment returns, and `--json` prints.

use std::fmt::{self, Display};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Comparison;
use crate::engine::llm::Usage;
use crate::measure::stats::{self, Estimate};
use crate::store::calibration::ToolFacts;
use crate::store::config::trim::Preset;
use crate::util::first_chars;

const LONGEST_DETAIL: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Failure {
    NoCall,
    WrongTool,
    UnknownTool,
    InvalidArguments,
    WrongArguments,
    NeedlessEscalation,
    NeedlessCall,
    ForbiddenCall,
    NotParallel,
    UnaskedChange,
    WrongContent,
    WrongAnswer,
    Unfinished,
    RepeatedCall,
    TooManySteps,
    CutOff,
    EmptyReply,
    MalformedCall,
    LeakedCall,
    LeakedThinking,
    ToolsRefused,
}

impl Failure {
    pub fn meaning(self) -> &'static str {
        match self {
            Self::NoCall => "answered without the call that the task needs",
            Self::WrongTool => "used another tool than the task needs",
            Self::UnknownTool => "called a tool that was not offered",
            Self::InvalidArguments => "gave arguments that break the tool's schema",
            Self::WrongArguments => "chose the right tool, but gave it wrong values",
            Self::NeedlessEscalation => "asked for a wider sandbox with no denial",
            Self::NeedlessCall => "made a call that was not needed",
            Self::ForbiddenCall => "made a call that the scenario forbids",
            Self::NotParallel => "did not make all the calls in one reply",
            Self::UnaskedChange => "changed or deleted something unasked",
            Self::WrongContent => "left a file with the wrong content",
            Self::WrongAnswer => "gave a wrong or partial answer",
            Self::Unfinished => "stopped with the task half done",
            Self::RepeatedCall => "went on repeating one call",
            Self::TooManySteps => "did not finish within the step limit",
            Self::CutOff => "wrote or thought until the output cap",
            Self::EmptyReply => "replied with nothing",
            Self::MalformedCall => "wrote a call that the server could not parse",
            Self::LeakedCall => "wrote a call as text; check the chat template",
            Self::LeakedThinking => "left its thinking in the answer; check the reasoning parser",
            Self::ToolsRefused => "the server refuses tools with this model",
        }
    }

    pub(super) fn fault(self, detail: impl Display) -> Fault {
        Fault { failure: self, detail: first_chars(&detail.to_string(), LONGEST_DETAIL).into() }
    }

    pub(super) fn because<T>(self, detail: impl Display) -> Result<T, Fault> {
        Err(self.fault(detail))
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Fault {
    pub failure: Failure,
    pub detail: String,
}

pub(super) type Verdict = Result<(), Fault>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub name: String,
    /// The text that the model wrote, if it is not JSON.
    pub arguments: Value,
}

impl Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.name, self.arguments)
    }
}

/// One message of a transcript. Results follow their calls in order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "lowercase")]
pub enum Turn {
    User { text: String },
    Assistant { text: String, calls: Vec<Call> },
    Tool { text: String },
}

/// A scenario that was run to its end.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Case {
    pub id: String,
    pub category: String,
    /// Equal in two runs only if the scenario and its tools were the same.
    #[serde(default)]
    pub digest: String,
    pub preset: Option<Preset>,
    pub pass: bool,
    pub failure: Option<Failure>,
    pub detail: Option<String>,
    /// The size of the first request.
    pub first_prompt_tokens: u64,
    pub usage: Usage,
    pub transcript: Vec<Turn>,
    /// How many of its first turns the scenario wrote, and not the model.
    pub given_turns: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    NotReached,
    Window,
    ToolNotOffered,
    BackendError,
}

impl Reason {
    /// Whether running the same command again would give the same.
    pub(super) fn is_final(self) -> bool {
        matches!(self, Self::Window | Self::ToolNotOffered)
    }
}

/// A scenario that says nothing about the model, and so counts as neither passed nor failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NotRun {
    pub id: String,
    pub preset: Option<Preset>,
    pub reason: Reason,
    pub detail: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Score {
    pub passed: usize,
    pub total: usize,
    pub pass_rate: Option<Estimate>,
}

impl Score {
    pub(super) fn of<'a>(cases: impl Iterator<Item = &'a Case>) -> Self {
        let (passed, total) =
            cases.fold((0, 0), |(passed, total), case| (passed + usize::from(case.pass), total + 1));
        Self { passed, total, pass_rate: stats::proportion(passed, total) }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolsResult {
    pub model: String,
    pub window: u32,
    /// Whether the tools and system text came from a captured request.
    pub captured: bool,
    #[serde(default)]
    pub bfcl: bool,
    /// With several presets, each scenario counts once for each, and there is no `passRate`.
    #[serde(flatten)]
    pub score: Score,
    pub categories: IndexMap<String, Score>,
    /// The commonest first.
    pub failures: IndexMap<Failure, usize>,
    pub comparison: Option<Comparison>,
    pub cases: Vec<Case>,
    pub not_run: Vec<NotRun>,
    pub usage: Usage,
}

impl ToolsResult {
    /// Whether resuming would add nothing.
    pub fn is_complete(&self) -> bool {
        self.not_run.iter().all(|skipped| skipped.reason.is_final())
    }

    /// What a profile keeps of the probe; `None` if no scenario was run.
    pub fn facts(&self) -> Option<ToolFacts> {
        let failures =
            self.cases.iter().filter_map(|case| Some((case.id.clone(), case.failure?.to_string())));
        let Score { passed, total, .. } = self.score;
        (total > 0).then(|| ToolFacts { passed, total, failures: failures.collect(), best_preset: None })
    }
}
