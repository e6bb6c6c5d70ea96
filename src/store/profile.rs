//! One model's entry in calibration.json. A figure that was not measured is absent.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::backend::Kind;

/// An estimate with its 95% interval and sample size.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
    pub n: usize,
}

/// The form of a classification answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Shape {
    /// One label for each line number.
    Numbered,
    /// Each line's words again, then its label.
    Echoed,
}

/// One of our answer shapes, or TokenSavior's free table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    Numbered,
    Echoed,
    Table,
}

impl Strategy {
    pub fn shape(self) -> Option<Shape> {
        match self {
            Self::Numbered => Some(Shape::Numbered),
            Self::Echoed => Some(Shape::Echoed),
            Self::Table => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Rating {
    Ok,
    Weak,
    Unusable,
    #[serde(other)]
    Untested,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Agent,
    Delegate,
    Unfit,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Overflow {
    Error,
    Silent,
}

/// These print as they are stored.
macro_rules! display_as_stored {
    ($($name:ty),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}
display_as_stored!(Shape, Strategy, Rating, Verdict, Overflow);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Profile {
    pub calibrated_at: String,
    pub calibrated_by: String,
    pub env: Env,
    pub capacity: Capacity,
    pub evidence: Evidence,
    pub notes: Value,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Env {
    pub endpoint: Option<String>,
    pub backend: Option<Kind>,
    pub backend_version: Option<String>,
    pub ollama_version: Option<String>,
    pub gpu: Option<String>,
    #[serde(rename = "vramGB")]
    pub vram_gb: Option<f64>,
    pub machine_hash: Option<String>,
    pub model_digest: Option<String>,
    pub digest_source: Option<super::identity::Source>,
    /// A cheap sign of change, for when the digest is not at hand.
    pub fingerprint: Option<String>,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Capacity {
    /// The window that the engine works at.
    pub context_window: Option<u32>,
    pub max_chars: Option<usize>,
    pub chunk_lines: Option<usize>,
    pub max_rows: Option<usize>,
    /// What `chunk_lines` was measured with. TokenSavior's own profiles have none.
    pub strategy: Option<Strategy>,
    /// How many requests at once are worth sending.
    pub concurrency: Option<usize>,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Evidence {
    pub window: Option<WindowFacts>,
    pub throughput_tok_per_sec: Option<f64>,
    pub speed: Option<SpeedFacts>,
    pub appetite_probe: Vec<AppetitePoint>,
    pub bite: Option<Bite>,
    pub kinds: IndexMap<String, Rating>,
    /// The share of checks that each kind passed.
    pub kind_scores: IndexMap<String, Estimate>,
    pub tools: Option<ToolFacts>,
    /// Present if the model thought although thinking was turned off.
    pub always_thinks: Option<bool>,
    /// The first error with which the server or the engine turned down a case of a kind.
    pub refusal: Option<String>,
    pub verdict: Option<Verdict>,
    pub reasons: Vec<String>,
    /// Why the calibration stopped early, if it did.
    pub interrupted: Option<String>,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WindowFacts {
    pub native: Option<u32>,
    /// The window that a plain OpenAI client gets.
    pub in_force: Option<u32>,
    /// What a plain OpenAI client meets past that window.
    pub overflow: Option<Overflow>,
    /// The longest prompt in which facts were still found.
    pub usable: Option<u32>,
    /// A prompt of nearly `in_force` tokens was read whole, or the server named the limit when refusing one.
    pub confirmed: bool,
    /// The longest prompt that was read whole, where the search ended before it found the limit.
    pub at_least: Option<u32>,
    /// The window that the server reports, where probes showed another.
    pub claimed: Option<u32>,
    pub chars_per_token: Option<CharsPerToken>,
}

impl WindowFacts {
    /// The largest window that a plain OpenAI client can count on.
    pub fn served(&self) -> Option<u32> {
        self.in_force.or(self.at_least)
    }

    /// Takes from a longer search what a calibration could not afford to find out.
    pub fn complete_with(&mut self, longer: &Self) {
        if self.in_force.is_none() && longer.in_force.is_some() {
            (self.in_force, self.confirmed, self.at_least) = (longer.in_force, longer.confirmed, None);
        }
        self.overflow = self.overflow.or(longer.overflow);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CharsPerToken {
    pub english: f64,
    pub chinese: f64,
    /// Digits and punctuation, as in logs and JSON.
    pub symbols: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Percentiles {
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SpeedFacts {
    pub prompt_tokens: u32,
    /// Present if the server counted nothing, so that each word of the prompt was taken for one token.
    pub prompt_tokens_assumed: Option<bool>,
    pub prefill_tok_per_sec: Option<Estimate>,
    pub decode_tok_per_sec: Option<Estimate>,
    pub ttft_ms: Option<Percentiles>,
    pub gpu_share: Option<f64>,
}

/// Recall at one chunk size. TokenSavior's own points have only `lines` and `recall`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AppetitePoint {
    pub lines: usize,
    pub recall: Option<f64>,
    pub strategy: Option<Strategy>,
    /// `n` counts chunks, since the lines of one chunk fail together.
    pub interval: Option<Estimate>,
    pub rare_causes: Option<Estimate>,
    pub provisional: Option<bool>,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// How the chosen chunk size did.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Bite {
    pub recall: Estimate,
    pub rare_causes: Option<Estimate>,
    /// False when no size reached 90%, and this is only the best one.
    pub reached_target: bool,
    pub provisional: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ToolFacts {
    pub passed: usize,
    pub total: usize,
    /// The class of each failure, by scenario.
    pub failures: IndexMap<String, String>,
    /// The trimming preset that did better than the others beyond noise.
    pub best_preset: Option<String>,
}

impl Profile {
    /// The chunk size and answer shape to classify with, if they were measured for this engine.
    pub fn bite(&self) -> Option<(usize, Shape)> {
        Some((self.capacity.chunk_lines.filter(|&lines| lines > 0)?, self.capacity.strategy?.shape()?))
    }

    pub fn rating(&self, kind: &str) -> Rating {
        self.evidence.kinds.get(kind).copied().unwrap_or(Rating::Untested)
    }

    /// Takes over from the profile that this one replaces what a calibration doesn't measure: the user's notes,
    /// unknown keys and, while they still hold, the results of the other experiments.
    pub fn inherit(&mut self, earlier: Self, still_holds: bool) {
        if !earlier.notes.is_null() {
            self.notes = earlier.notes;
        }
        (self.other, self.env.other) = (earlier.other, earlier.env.other);
        (self.capacity.other, self.evidence.other) = (earlier.capacity.other, earlier.evidence.other);
        if !still_holds || self.capacity.context_window != earlier.capacity.context_window {
            return;
        }
        self.capacity.concurrency = earlier.capacity.concurrency;
        if let Some((now, then)) = self.evidence.window.as_mut().zip(earlier.evidence.window) {
            now.usable = then.usable;
        }
        if let Some((now, then)) = self.evidence.tools.as_mut().zip(earlier.evidence.tools) {
            now.best_preset = then.best_preset;
        }
    }

    /// Whether dsh-bench measured this, and not TokenSavior.
    pub fn is_ours(&self) -> bool {
        self.evidence.window.is_some()
    }
}
