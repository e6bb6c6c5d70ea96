//! Models or runs side by side: which differences are real, and which model to use for what.

mod advice;
mod archive;
mod figures;
mod judge;
pub mod request;
mod subject;

use std::collections::BTreeSet;

use serde::Serialize;

pub use advice::Advice;
pub use archive::{Archive, MOST_SUBJECTS};
use figures::Figures;
pub use figures::{Group, Metric, Reading, Unit};
pub use judge::{Difference, Method, Outcome};
pub use subject::{Curve, Source, Subject, suite_name};

use crate::store::calibration::Verdict;

/// In percent.
pub const DEFAULT_TOLERANCE: u8 = 10;

#[derive(Debug, Serialize)]
pub struct Comparison {
    /// The first is the baseline.
    pub subjects: Vec<Column>,
    pub rows: Vec<Row>,
    pub advice: Vec<Advice>,
    /// How many figures are really worse than the baseline's.
    pub regressions: usize,
}

#[derive(Debug, Serialize)]
pub struct Column {
    pub name: String,
    pub model: String,
    pub endpoint: Option<String>,
    pub verdict: Option<Verdict>,
    pub sources: Vec<Source>,
}

/// One figure. The lists have an entry for each subject.
#[derive(Debug, Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub metric: Metric,
    pub readings: Vec<Option<Reading>>,
    pub differences: Vec<Option<Difference>>,
}

impl Comparison {
    /// A rate that changes by less than `tolerance` percent is neither better nor worse.
    pub fn of(subjects: &[Subject], tolerance: u8) -> Self {
        let tolerance = f64::from(tolerance) / 100.0;
        let mut figures: Vec<_> = subjects.iter().map(|subject| Figures::of(subject).0).collect();
        let metrics: BTreeSet<_> = figures.iter().flat_map(|figures| figures.keys().cloned()).collect();
        let row = |metric| Row {
            readings: figures.iter_mut().map(|figures| figures.remove(&metric)).collect(),
            differences: vec![None],
            metric,
        };
        let mut rows: Vec<_> = metrics.into_iter().map(row).collect();
        for other in 1..subjects.len() {
            let column = differences(&rows, 0, other, tolerance);
            rows.iter_mut().zip(column).for_each(|(row, difference)| row.differences.push(difference));
        }
        let all = rows.iter().flat_map(|row| row.differences.iter().flatten());
        let column = |subject: &Subject| Column {
            name: subject.name.clone(),
            model: subject.model.clone(),
            endpoint: subject.endpoint.clone(),
            verdict: subject.verdict(),
            sources: subject.sources(),
        };
        Self {
            subjects: subjects.iter().map(column).collect(),
            regressions: all.filter(|difference| difference.outcome == Outcome::Worse).count(),
            advice: advice::Adviser { subjects, rows: &rows, tolerance }.advise(),
            rows,
        }
    }

    /// The figures of one subject that could be judged against the baseline's.
    pub fn judged(&self, subject: usize) -> impl Iterator<Item = (&Metric, &Difference)> {
        let all =
            self.rows.iter().filter_map(move |row| Some((&row.metric, row.differences[subject].as_ref()?)));
        all.filter(|(_, difference)| difference.outcome != Outcome::NotComparable)
    }

    /// Whether anything that was sampled could be judged. Equal windows alone prove nothing.
    pub fn is_checked(&self, subject: usize) -> bool {
        self.judged(subject).any(|(_, difference)| difference.p.is_some())
    }
}

/// One for each row, where both subjects have the figure.
fn differences(rows: &[Row], baseline: usize, other: usize, tolerance: f64) -> Vec<Option<Difference>> {
    let between = |Row { metric, readings, .. }: &Row| {
        Some(Difference::between(metric.unit, readings[baseline].as_ref()?, readings[other].as_ref()?))
    };
    let mut column: Vec<_> = rows.iter().map(between).collect();
    let family =
        rows.iter().zip(&mut column).filter_map(|(row, test)| Some((row.metric.unit, test.as_mut()?)));
    judge::confirm(family, tolerance);
    column
}
