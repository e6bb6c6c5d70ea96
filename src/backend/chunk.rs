//! The fields of a reply that the decoder reads.

use serde::Deserialize;
use serde_json::value::RawValue;

/// One chunk in either format; no field name means two things.
#[derive(Deserialize)]
pub struct Chunk<'a> {
    #[serde(borrow)]
    pub error: Option<&'a RawValue>,
    pub choices: Option<Vec<Choice<'a>>>,
    pub usage: Option<Usage>,
    pub timings: Option<Timings>,
    pub message: Option<Delta<'a>>,
    pub done: Option<bool>,
    pub done_reason: Option<String>,
    pub prompt_eval_count: Option<u32>,
    pub prompt_eval_cached_count: Option<u32>,
    pub eval_count: Option<u32>,
    pub load_duration: Option<u64>,
    pub prompt_eval_duration: Option<u64>,
    pub eval_duration: Option<u64>,
}

#[derive(Deserialize)]
pub struct Choice<'a> {
    #[serde(borrow)]
    pub delta: Option<Delta<'a>>,
    pub message: Option<Delta<'a>>,
    pub finish_reason: Option<String>,
}

#[derive(Deserialize)]
pub struct Delta<'a> {
    pub content: Option<String>,
    pub thinking: Option<String>,
    pub reasoning: Option<String>,
    pub reasoning_content: Option<String>,
    #[serde(borrow)]
    pub tool_calls: Option<Vec<Call<'a>>>,
}

#[derive(Deserialize)]
pub struct Call<'a> {
    pub index: Option<u64>,
    pub id: Option<String>,
    #[serde(borrow)]
    pub function: Option<Function<'a>>,
}

#[derive(Default, Deserialize)]
pub struct Function<'a> {
    pub name: Option<String>,
    #[serde(borrow)]
    pub arguments: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub struct Usage {
    pub prompt_tokens: Option<u32>,
    pub completion_tokens: Option<u32>,
    pub prompt_tokens_details: Option<PromptDetails>,
}

#[derive(Deserialize)]
pub struct PromptDetails {
    pub cached_tokens: Option<u32>,
}

#[derive(Deserialize)]
pub struct Timings {
    pub cache_n: Option<u32>,
    pub prompt_n: Option<u32>,
    pub prompt_ms: Option<f64>,
    pub predicted_n: Option<u32>,
    pub predicted_ms: Option<f64>,
}
