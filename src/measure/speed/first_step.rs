//! How long DSH's first step will take, estimated from the measured prefill rates.

use serde::{Deserialize, Serialize};

use super::Point;
use crate::engine::llm::Llm;

/// The bytes of DSH's first request, as it is and under the `light` preset.
pub const BYTES: [f64; 2] = [32_400.0, 5_500.0];
/// Tool schemas get this share of the characters a token that prose does.
const JSON_DENSITY: f64 = 0.8;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FirstStep {
    pub tokens: u32,
    pub seconds: f64,
    /// Only one much shorter prompt was timed, and a longer one is read more slowly.
    pub is_lower_bound: bool,
    pub fits: bool,
}

impl FirstStep {
    pub(super) fn of(bytes: f64, points: &[Point], llm: &Llm) -> Option<Self> {
        let tokens = bytes / (llm.tokens.0.english * JSON_DENSITY);
        let alone = points.iter().filter(|point| point.concurrency == 1);
        let rates =
            alone.filter_map(|point| Some((point.prompt_tokens.into(), point.prefill_tok_per_sec?.value)));
        let (seconds, is_lower_bound) = prefill_time(tokens, rates.collect())?;
        let (tokens, seconds) = (tokens as u32, (seconds * 100.0).round() / 100.0);
        Some(Self { tokens, seconds, is_lower_bound, fits: tokens < llm.window })
    }
}

/// Attention makes each token cost more in a longer prompt, in a straight line. It is drawn from the nearest
/// length to the nearest other one that is far enough away for noise not to tilt it.
fn prefill_time(tokens: f64, mut rates: Vec<(f64, f64)>) -> Option<(f64, bool)> {
    rates.sort_by(|a, b| (a.0 - tokens).abs().total_cmp(&(b.0 - tokens).abs()));
    let &(length, rate) = rates.first()?;
    let other = rates.iter().find(|(other, _)| other.max(length) >= 1.5 * other.min(length));
    let slope = other.map_or(0.0, |(other, other_rate)| (1.0 / rate - 1.0 / other_rate) / (length - other));
    let fastest = rates.iter().map(|(_, rate)| 1.0 / rate).fold(f64::MAX, f64::min);
    let per_token = (1.0 / rate + slope.max(0.0) * (tokens - length)).max(fastest);
    Some((tokens * per_token, other.is_none() && tokens > 2.0 * length))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_prompt_is_not_timed_at_the_rate_of_a_short_one() {
        // One millisecond a token, and another for each 1000 tokens of length.
        let rate = |length: f64| (length, 1000.0 / (1.0 + length / 1000.0));
        let (seconds, is_lower_bound) = prefill_time(7000.0, vec![rate(250.0), rate(1000.0)]).unwrap();
        assert!((seconds - 56.0).abs() < 1e-6 && !is_lower_bound);
        assert_eq!(prefill_time(7000.0, vec![(1000.0, 500.0)]), Some((14.0, true)));
    }
}
