//! Is a difference real?

use serde::Serialize;
use statrs::distribution::{Binomial, ContinuousCDF, DiscreteCDF, Normal, StudentsT};

use super::figures::{Conditions, Reading, Unit};
use crate::measure::stats::{Estimate, PRIOR_CORRELATION, PRIOR_WEIGHT, Z, rounded, t_quantile};
use crate::measure::tools::paired_difference;

/// The chance of calling anything real between two subjects that are the same.
const FALSE_ALARMS: f64 = 0.05;
/// Rates fall with depth, so prompts further apart than this are different questions.
const SIMILAR_LENGTH: f64 = 1.25;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Better,
    Worse,
    Same,
    /// The interval includes no change.
    Noise,
    /// The interval excludes it, but so would one of this many by chance.
    Unclear,
    /// A rate that changed by less than the tolerance.
    Small,
    NotComparable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    Paired,
    Intervals,
    Exact,
}

/// A reading against its baseline.
#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    pub outcome: Outcome,
    pub method: Option<Method>,
    /// For a share, the difference. Otherwise the relative change: -0.2 is a fifth less.
    pub change: Option<Estimate>,
    /// Before the correction for many figures.
    pub p: Option<f64>,
    /// Why the two are not comparable.
    pub reason: Option<&'static str>,
}

impl Difference {
    /// A sampled difference is at most `Unclear` until `confirm` has seen its family.
    pub(super) fn between(unit: Unit, baseline: &Reading, other: &Reading) -> Self {
        let unlike = |reason| Self {
            outcome: Outcome::NotComparable,
            method: None,
            change: None,
            p: None,
            reason: Some(reason),
        };
        if let Some(reason) = baseline.conditions.mismatch(&other.conditions) {
            return unlike(reason);
        }
        if let (true, Some(old @ 1.0..), Some(new)) = (baseline.exact, baseline.value, other.value) {
            let outcome =
                [Outcome::Worse, Outcome::Same, Outcome::Better][(new.total_cmp(&old) as i8 + 1) as usize];
            let change = Some(estimate([new / old - 1.0; 3], 1));
            return Self { outcome, method: Some(Method::Exact), change, p: None, reason: None };
        }
        let pairs: Vec<_> = baseline
            .cases
            .iter()
            .filter_map(|(key, &(old, trials))| Some(Pair { old, new: other.cases.get(key)?.0, trials }))
            .collect();
        let (method, (change, p)) = match (baseline.interval, other.interval) {
            _ if baseline.needs_pairs && pairs.is_empty() => return unlike("no case in common"),
            _ if baseline.needs_pairs || pairs.len() > 1 => (Method::Paired, paired(&pairs)),
            (Some(old), Some(new)) if unit == Unit::Share => (Method::Intervals, of_shares(old, new)),
            (Some(old), Some(new))
                if [old, new].iter().all(|e| e.n > 1 && 0.0 < e.low && e.low <= e.value) =>
            {
                (Method::Intervals, of_rates(old, new))
            }
            _ => return unlike("no interval"),
        };
        let outcome = if change.low > 0.0 || change.high < 0.0 { Outcome::Unclear } else { Outcome::Noise };
        Self { outcome, method: Some(method), change: Some(change), p: Some(p), reason: None }
    }
}

/// Holm's step-down correction over all the differences between two subjects. A machine drifts between runs by
/// more than within one, so a rate must also change by `tolerance`.
pub(super) fn confirm<'a>(family: impl Iterator<Item = (Unit, &'a mut Difference)>, tolerance: f64) {
    let mut tests: Vec<_> =
        family.filter_map(|(unit, test)| Some((test.p?, test.change?.value, unit, test))).collect();
    tests.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (count, mut holds) = (tests.len(), true);
    for (rank, (p, change, unit, test)) in tests.into_iter().enumerate() {
        holds &= p * (count - rank) as f64 <= FALSE_ALARMS;
        test.outcome = match test.outcome {
            Outcome::Unclear if unit == Unit::TokPerSec && change.abs() < tolerance => Outcome::Small,
            Outcome::Unclear if holds && change > 0.0 => Outcome::Better,
            Outcome::Unclear if holds => Outcome::Worse,
            outcome => outcome,
        };
    }
}

impl Conditions {
    fn mismatch(&self, other: &Self) -> Option<&'static str> {
        fn differ<T: PartialEq>(a: &Option<T>, b: &Option<T>) -> bool {
            a.is_some() && b.is_some() && a != b
        }
        let lengths = self.prompt_tokens.zip(other.prompt_tokens);
        let mismatches = [
            (differ(&self.machine, &other.machine), "another machine"),
            (differ(&self.output_tokens, &other.output_tokens), "another output length"),
            (differ(&self.scenarios, &other.scenarios), "other checks"),
            (
                lengths.is_some_and(|(a, b)| f64::from(a.max(b)) > SIMILAR_LENGTH * f64::from(a.min(b))),
                "another prompt length",
            ),
        ];
        mismatches.into_iter().find(|(differs, _)| *differs).map(|(_, reason)| reason)
    }
}

/// The hits of both sides on one case.
struct Pair {
    old: usize,
    new: usize,
    trials: usize,
}

fn estimate(figures: [f64; 3], n: usize) -> Estimate {
    let [value, low, high] = figures.map(rounded);
    Estimate { value, low, high, n }
}

fn student_p(statistic: f64, degrees: f64) -> f64 {
    2.0 * StudentsT::new(0.0, 1.0, degrees.max(1.0)).expect("the degrees are positive").sf(statistic.abs())
}

/// Single trials get McNemar's exact test. Cases of many trials that fail together get a t-test over the cases,
/// whose variance is shrunk towards a prior one as in `stats::clustered`.
fn paired(pairs: &[Pair]) -> (Estimate, f64) {
    let sum = |of: fn(&Pair) -> usize| pairs.iter().map(of).sum::<usize>();
    let (gained, lost) = (sum(|p| p.new.saturating_sub(p.old)), sum(|p| p.old.saturating_sub(p.new)));
    let independent = paired_difference(gained, lost, sum(|p| p.trials)).expect("there is a pair");
    if independent.n == pairs.len() {
        let coin = Binomial::new(0.5, (gained + lost) as u64).expect("a half is a chance");
        return (independent, (2.0 * coin.cdf(gained.min(lost) as u64)).min(1.0));
    }
    let (count, trials, change) = (pairs.len() as f64, independent.n as f64, independent.value);
    let residual = |p: &Pair| p.new as f64 - p.old as f64 - change * p.trials as f64;
    let observed =
        pairs.iter().map(|p| residual(p).powi(2)).sum::<f64>() * count / (count - 1.0) / trials.powi(2);
    let prior = ((independent.high - independent.low) / 2.0 / Z).powi(2)
        * (1.0 + (trials / count - 1.0) * PRIOR_CORRELATION);
    let degrees = count - 1.0 + PRIOR_WEIGHT;
    let error = ((observed * (count - 1.0) + prior * PRIOR_WEIGHT) / degrees).max(observed).max(1e-12).sqrt();
    let margin = t_quantile(degrees) * error;
    let interval = [change, (change - margin).max(-1.0), (change + margin).min(1.0)];
    (estimate(interval, pairs.len()), student_p(change / error, degrees))
}

/// Newcombe's (1998) interval, from those of the two shares.
fn of_shares(old: Estimate, new: Estimate) -> (Estimate, f64) {
    let change = new.value - old.value;
    let down = (new.value - new.low).hypot(old.high - old.value);
    let up = (new.high - new.value).hypot(old.value - old.low);
    let error = (if change > 0.0 { down } else { up }).max(1e-6) / Z;
    let p = 2.0 * Normal::standard().sf(change.abs() / error);
    (estimate([change, change - down, change + up], old.n.min(new.n)), p)
}

/// Welch's test on the logarithms, in which rates were averaged.
fn of_rates(old: Estimate, new: Estimate) -> (Estimate, f64) {
    let [(a, a_degrees), (b, b_degrees)] = [old, new].map(|rate| {
        let degrees = rate.n as f64 - 1.0;
        (((rate.value / rate.low).ln() / t_quantile(degrees)).powi(2).max(1e-12), degrees)
    });
    let degrees = (a + b).powi(2) / (a * a / a_degrees + b * b / b_degrees);
    let (change, error) = ((new.value / old.value).ln(), (a + b).sqrt());
    let margin = t_quantile(degrees) * error;
    let interval = [change, change - margin, change + margin].map(f64::exp_m1);
    (estimate(interval, old.n.min(new.n)), student_p(change / error, degrees))
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;
    use crate::measure::stats;

    fn rate(rng: &mut ChaCha8Rng, truth: f64) -> Reading {
        let mut noise = || (0..4).map(|_| rng.random_range(-0.04..0.04)).sum::<f64>().exp();
        Reading::estimated(stats::rate(&[(); 5].map(|()| truth * noise())))
    }

    /// Four chunks of 30 lines, each with a luck of its own.
    fn recall(rng: &mut ChaCha8Rng, truth: f64, is_shared: bool) -> Reading {
        let chunks = [(); 4].map(|()| {
            let chance = truth + rng.random_range(-0.15..0.15);
            ((0..30).filter(|_| rng.random_bool(chance)).count(), 30)
        });
        let cases = chunks.iter().enumerate().filter(|_| is_shared).map(|(n, &chunk)| (n.to_string(), chunk));
        Reading { cases: cases.collect(), ..Reading::estimated(stats::clustered(&chunks)) }
    }

    fn scenarios(rng: &mut ChaCha8Rng, truth: f64) -> Reading {
        Reading::of_trials((0..60).map(|id| (id.to_string(), rng.random_bool(truth))))
    }

    /// Twenty figures, five for each method, of which the second subject keeps the share `kept`.
    fn family(rng: &mut ChaCha8Rng, kept: f64) -> Vec<(Unit, Difference)> {
        let mut read = |method, kept: f64| match method {
            0 => rate(rng, 100.0 * kept),
            1 => scenarios(rng, 0.8 * kept),
            _ => recall(rng, 0.8 * kept, method == 2),
        };
        let test = |index: usize| {
            let unit = if index.is_multiple_of(4) { Unit::TokPerSec } else { Unit::Share };
            (unit, Difference::between(unit, &read(index % 4, 1.0), &read(index % 4, kept)))
        };
        let mut family: Vec<_> = (0..20).map(test).collect();
        confirm(family.iter_mut().map(|(unit, test)| (*unit, test)), 0.0);
        family
    }

    #[test]
    fn equal_subjects_seldom_differ_in_any_of_twenty_figures() {
        let mut rng = ChaCha8Rng::seed_from_u64(3);
        let is_real =
            |(_, test): &(Unit, Difference)| matches!(test.outcome, Outcome::Better | Outcome::Worse);
        let alarms = (0..400).filter(|_| family(&mut rng, 1.0).iter().any(is_real)).count();
        assert!(alarms <= 20, "{alarms} of 400");
    }

    #[test]
    fn each_method_covers_the_truth_and_finds_a_large_loss() {
        let mut rng = ChaCha8Rng::seed_from_u64(4);
        let tests: Vec<_> = (0..100).flat_map(|_| family(&mut rng, 0.3)).map(|(_, test)| test).collect();
        for (method, truth) in [-0.7, -0.56, -0.56, -0.56].into_iter().enumerate() {
            let own = || tests.iter().skip(method).step_by(4);
            let covered = own().filter(|test| test.change.is_some_and(|c| c.low <= truth && truth <= c.high));
            let (covered, found) =
                (covered.count(), own().filter(|test| test.outcome == Outcome::Worse).count());
            assert!(covered >= 450 && found >= 400, "method {method}: {covered} and {found} of 500");
        }
    }

    #[test]
    fn pairing_finds_what_two_intervals_hide() {
        let passing = |count| Reading::of_trials((0..60).map(|id| (id.to_string(), id < count)));
        let (old, new) = (passing(40), passing(32));
        let test = Difference::between(Unit::Share, &old, &new);
        assert!((test.p.unwrap() - 2.0 / 256.0).abs() < 1e-9, "{test:?}");
        assert!(of_shares(old.interval.unwrap(), new.interval.unwrap()).1 > 0.1);
    }
}
