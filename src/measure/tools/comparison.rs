//! Does trimming hurt? The same scenarios under several presets, compared pair by pair.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Case, Score};
use crate::measure::stats::{self, Estimate, rounded};
use crate::store::config::trim::Preset;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    /// Over the scenarios that were run under every preset.
    pub presets: Vec<PresetScore>,
    pub differences: Vec<Difference>,
    pub best_preset: Option<Preset>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PresetScore {
    pub preset: Preset,
    #[serde(flatten)]
    pub score: Score,
    /// Means for one scenario.
    pub first_prompt_tokens: Option<u64>,
    pub prompt_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
}

/// `preset` minus `baseline`, over the scenarios that were run under both.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Difference {
    pub preset: Preset,
    pub baseline: Preset,
    /// Scenarios that passed only under `preset`, and only under `baseline`.
    pub gained: usize,
    pub lost: usize,
    pub pass_rate: Option<Estimate>,
}

impl Difference {
    /// The one that is better beyond the interval.
    pub fn winner(&self) -> Option<Preset> {
        let Estimate { low, high, .. } = self.pass_rate?;
        (low > 0.0).then_some(self.preset).or((high < 0.0).then_some(self.baseline))
    }
}

/// The difference of two pass rates on the same scenarios, with Bonett and Price's (2012) adjusted Wald interval.
pub fn paired_difference(gained: usize, lost: usize, pairs: usize) -> Option<Estimate> {
    let size = pairs as f64 + 2.0;
    let (up, down) = ((gained as f64 + 1.0) / size, (lost as f64 + 1.0) / size);
    let margin = stats::Z * ((up + down - (up - down).powi(2)) / size).sqrt();
    (pairs > 0).then(|| Estimate {
        value: rounded((gained as f64 - lost as f64) / pairs as f64),
        low: rounded((up - down - margin).max(-1.0)),
        high: rounded((up - down + margin).min(1.0)),
        n: pairs,
    })
}

impl Comparison {
    pub(super) fn of(presets: &[Preset], cases: &[Case]) -> Self {
        let passes: HashMap<_, _> =
            cases.iter().map(|case| ((case.id.as_str(), case.preset), case.pass)).collect();
        let pass_under = |preset, case: &Case| passes.get(&(case.id.as_str(), Some(preset))).copied();
        let under = |preset| cases.iter().filter(move |case| case.preset == Some(preset));

        let score = |&preset: &Preset| {
            let everywhere = |case: &&Case| presets.iter().all(|&other| pass_under(other, case).is_some());
            let shared: Vec<_> = under(preset).filter(everywhere).collect();
            let mean = |of: fn(&Case) -> u64| {
                shared.iter().copied().map(of).sum::<u64>().checked_div(shared.len() as u64)
            };
            PresetScore {
                preset,
                score: Score::of(shared.iter().copied()),
                first_prompt_tokens: mean(|case| case.first_prompt_tokens),
                prompt_tokens: mean(|case| case.usage.prompt_tokens),
                output_tokens: mean(|case| case.usage.output_tokens),
            }
        };
        let mut differences = Vec::new();
        for (index, &baseline) in presets.iter().enumerate() {
            for &preset in &presets[index + 1..] {
                let pairs: Vec<_> =
                    under(preset).filter_map(|case| Some((case.pass, pass_under(baseline, case)?))).collect();
                let [gained, lost] = [(true, false), (false, true)]
                    .map(|kind| pairs.iter().filter(|&&pair| pair == kind).count());
                let pass_rate = paired_difference(gained, lost, pairs.len());
                differences.push(Difference { preset, baseline, gained, lost, pass_rate });
            }
        }
        Self {
            presets: presets.iter().map(score).collect(),
            best_preset: best(presets, &differences),
            differences,
        }
    }
}

/// A preset that beats every other beyond the interval. Of two that both beat the third, the more usual one.
fn best(presets: &[Preset], differences: &[Difference]) -> Option<Preset> {
    let beats = |a: Preset, b: Preset| {
        differences
            .iter()
            .any(|pair| pair.winner() == Some(a) && [pair.preset, pair.baseline].contains(&b) && a != b)
    };
    let unbeaten =
        |preset: &Preset| presets.contains(preset) && !presets.iter().any(|&other| beats(other, *preset));
    let leaders: Vec<_> = [Preset::Light, Preset::Plus, Preset::Off].into_iter().filter(unbeaten).collect();
    let rest: Vec<_> = presets.iter().filter(|preset| !leaders.contains(preset)).collect();
    let clear =
        !rest.is_empty() && leaders.iter().all(|&leader| rest.iter().all(|&&other| beats(leader, other)));
    leaders.first().copied().filter(|_| clear)
}

#[cfg(test)]
mod tests {
    use Preset::{Light, Off, Plus};
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn the_paired_interval_covers_the_truth() {
        let mut rng = ChaCha8Rng::seed_from_u64(7);
        for (up, down) in [(0.0, 0.0), (0.05, 0.05), (0.2, 0.02), (0.1, 0.4), (0.8, 0.0)] {
            for pairs in [6, 20, 70] {
                let covers = |_: &usize| {
                    let draws: Vec<f64> = (0..pairs).map(|_| rng.random()).collect();
                    let gained = draws.iter().filter(|&&draw| draw < up).count();
                    let lost = draws.iter().filter(|&&draw| draw > 1.0 - down).count();
                    let estimate = paired_difference(gained, lost, pairs).unwrap();
                    (estimate.low..=estimate.high).contains(&(up - down))
                };
                let covered = (0..1000).filter(covers).count();
                assert!(covered >= 900, "+{up} -{down} on {pairs} pairs: {covered} of 1000");
            }
        }
    }

    #[test]
    fn only_a_clear_winner_is_named() {
        let best_of = |[off, light, plus]: [usize; 3]| {
            let pair = |preset, baseline, a: usize, b: usize| {
                let (gained, lost) = (a.saturating_sub(b), b.saturating_sub(a));
                Difference { preset, baseline, gained, lost, pass_rate: paired_difference(gained, lost, 60) }
            };
            let pairs =
                [pair(Light, Off, light, off), pair(Plus, Off, plus, off), pair(Plus, Light, plus, light)];
            best(&[Off, Light, Plus], &pairs)
        };
        assert_eq!(best_of([30, 31, 32]), None);
        assert_eq!(best_of([30, 33, 36]), None);
        assert_eq!(best_of([30, 30, 50]), Some(Plus));
        assert_eq!(best_of([50, 30, 20]), Some(Off));
        assert_eq!(best_of([20, 50, 51]), Some(Light));
    }
}
