//! Estimates with 95% intervals.

use statrs::distribution::{ContinuousCDF, StudentsT};

pub use crate::store::calibration::{Estimate, Percentiles};

pub const Z: f64 = 1.959_964;
/// What is assumed of trials in one cluster, and how many clusters that assumption is worth.
pub const PRIOR_CORRELATION: f64 = 0.1;
pub const PRIOR_WEIGHT: f64 = 3.0;

/// Student's quantile for a two-sided 95% interval.
pub fn t_quantile(degrees: f64) -> f64 {
    StudentsT::new(0.0, 1.0, degrees.max(1.0)).expect("the degrees are positive").inverse_cdf(0.975)
}

/// Four decimals are more than any figure here deserves, and keep the files readable.
pub fn rounded(value: f64) -> f64 {
    (value * 1e4).round() / 1e4
}

fn estimate(value: f64, low: f64, high: f64, n: usize) -> Estimate {
    Estimate { value: rounded(value), low: rounded(low), high: rounded(high), n }
}

/// The mean of independent samples. One sample has no interval, so it gives no estimate.
pub fn mean(samples: &[f64]) -> Option<Estimate> {
    let n = samples.len() as f64;
    let mean = samples.iter().sum::<f64>() / n;
    let variance = samples.iter().map(|sample| (sample - mean).powi(2)).sum::<f64>() / (n - 1.0);
    let margin = t_quantile(n - 1.0) * (variance / n).sqrt();
    (samples.len() > 1).then(|| estimate(mean, mean - margin, mean + margin, samples.len()))
}

/// The geometric mean of positive samples, such as rates: its interval can't go below zero.
pub fn rate(samples: &[f64]) -> Option<Estimate> {
    let logs: Vec<f64> = samples.iter().map(|sample| sample.ln() * 1e4).collect();
    let back = |log: f64| (log / 1e4).exp();
    mean(&logs).map(|logs| estimate(back(logs.value), back(logs.low), back(logs.high).min(1e12), logs.n))
}

fn wilson(share: f64, size: f64, z: f64, n: usize) -> Estimate {
    let weight = z * z / size;
    let centre = (share + weight / 2.0) / (1.0 + weight);
    let margin = (weight * share * (1.0 - share) + weight * weight / 4.0).sqrt() / (1.0 + weight);
    estimate(share, (centre - margin).max(0.0), (centre + margin).min(1.0), n)
}

/// The share of independent trials that passed, with Wilson's interval.
pub fn proportion(hits: usize, trials: usize) -> Option<Estimate> {
    (trials > 0).then(|| wilson(hits as f64 / trials as f64, trials as f64, Z, trials))
}

/// The share of hits over `(hits, trials)` clusters whose trials fail together; `n` counts the clusters.
///
/// Wilson's interval on the effective sample size of Korn and Graubard (1998). A few clusters that happen to
/// agree prove little, so their observed correlation is shrunk towards a prior one.
pub fn clustered(clusters: &[(usize, usize)]) -> Option<Estimate> {
    let count = clusters.len() as f64;
    let trials = clusters.iter().map(|&(_, trials)| trials).sum::<usize>() as f64;
    if trials == 0.0 {
        return None;
    }
    let share = clusters.iter().map(|&(hits, _)| hits).sum::<usize>() as f64 / trials;
    let squares: f64 = clusters.iter().map(|&(hits, size)| (hits as f64 - share * size as f64).powi(2)).sum();
    let (observed, weight) = match share * (1.0 - share) {
        spread if spread > 0.0 && count > 1.0 => {
            (squares * count / (count - 1.0) / (trials * spread), count - 1.0)
        }
        _ => (0.0, 0.0),
    };
    let prior = 1.0 + (trials / count - 1.0) * PRIOR_CORRELATION;
    let design_effect =
        ((observed * weight + prior * PRIOR_WEIGHT) / (weight + PRIOR_WEIGHT)).max(observed).max(1.0);
    Some(wilson(share, trials / design_effect, t_quantile(count - 1.0 + PRIOR_WEIGHT), clusters.len()))
}

/// Percentiles of times in milliseconds.
pub fn percentiles(milliseconds: impl IntoIterator<Item = f64>) -> Option<Percentiles> {
    let mut histogram = hdrhistogram::Histogram::<u64>::new(3).expect("three digits are allowed");
    for time in milliseconds {
        histogram.record((time * 1000.0) as u64).expect("the histogram resizes itself");
    }
    let at = |quantile| histogram.value_at_quantile(quantile) as f64 / 1000.0;
    (!histogram.is_empty()).then(|| Percentiles { p50: at(0.5), p90: at(0.9), p99: at(0.99) })
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    fn coverage(truth: f64, mut draw: impl FnMut(&mut ChaCha8Rng) -> Estimate) -> f64 {
        let mut rng = ChaCha8Rng::seed_from_u64(7);
        let covered = (0..1000).map(|_| draw(&mut rng)).filter(|e| e.low <= truth && truth <= e.high);
        covered.count() as f64 / 1000.0
    }

    fn hits(rng: &mut ChaCha8Rng, chance: f64, trials: usize) -> usize {
        (0..trials).filter(|_| rng.random_bool(chance)).count()
    }

    #[test]
    fn wilson_matches_the_known_bound() {
        assert!(proportion(35, 35).unwrap().low >= 0.9 && proportion(34, 34).unwrap().low < 0.9);
        assert_eq!(mean(&[5.0]), None);
    }

    #[test]
    fn intervals_of_rates_and_proportions_cover_the_truth() {
        for n in [2, 3, 5, 20] {
            let noisy = |rng: &mut ChaCha8Rng| {
                100.0 * (rng.random_range(-0.2..0.2) + rng.random_range(-0.2..0.2f64)).exp()
            };
            let covered =
                coverage(100.0, |rng| rate(&(0..n).map(|_| noisy(rng)).collect::<Vec<_>>()).unwrap());
            assert!(covered >= 0.9, "{n} samples: {covered}");
        }
        for (chance, trials) in [(0.5, 6), (0.8, 6), (0.9, 60), (0.1, 20)] {
            let covered = coverage(chance, |rng| proportion(hits(rng, chance, trials), trials).unwrap());
            assert!(covered >= 0.9, "{chance} of {trials}: {covered}");
        }
    }

    #[test]
    fn intervals_cover_the_truth_when_lines_fail_together() {
        for (truth, swing) in [(0.9, 0.0), (0.9, 0.1), (0.7, 0.3), (0.5, 0.4)] {
            for (chunks, lines) in [(2, 60), (3, 30), (5, 120), (12, 30)] {
                let chunk = |rng: &mut ChaCha8Rng| {
                    let chance = truth + swing * rng.random_range(-1.0..1.0);
                    (hits(rng, chance, lines), lines)
                };
                let covered = coverage(truth, |rng| {
                    clustered(&(0..chunks).map(|_| chunk(rng)).collect::<Vec<_>>()).unwrap()
                });
                assert!(covered >= 0.9, "{truth} ± {swing}, {chunks} chunks of {lines}: {covered}");
            }
        }
    }
}
