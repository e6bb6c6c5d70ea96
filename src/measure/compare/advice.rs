//! Which model for what.

use serde::Serialize;

use super::figures::{Group, Metric, NEEDLES, USABLE};
use super::judge::Outcome;
use super::{Row, Subject, differences};
use crate::measure::kinds::{KINDS, WEAK};
use crate::measure::verdict::TOOL_PASS_RATE;
use crate::store::calibration::{Rating, Verdict};

/// A small sample shows nobody to be worse, so speed only decides among those with this share of the top score.
const CLOSE: f64 = 0.95;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Advice {
    /// `agent`, a kind of delegated work, `long prompts` or `speed`.
    pub task: &'static str,
    /// The figure that it rests on.
    pub figure: String,
    /// `None` if no subject that was measured is fit for the task.
    pub choice: Option<String>,
    /// Fit too, and not shown to be worse.
    pub alternatives: Vec<String>,
    /// The choice is not the top scorer, but is within noise of it and really faster.
    pub for_speed: bool,
    pub not_measured: Vec<String>,
}

pub(super) struct Adviser<'a> {
    pub subjects: &'a [Subject],
    pub rows: &'a [Row],
    pub tolerance: f64,
}

impl Adviser<'_> {
    pub fn advise(&self) -> Vec<Advice> {
        let mut advice = Vec::new();
        advice.extend(self.agent());
        for kind in KINDS {
            let row = self.fullest(|metric| metric.name == kind);
            advice.extend(self.choose(kind, row, row, |subject, _| {
                subject.profile.as_ref().is_some_and(|p| matches!(p.rating(kind), Rating::Ok | Rating::Weak))
            }));
        }
        let [usable, needles] = [USABLE, NEEDLES].map(|name| self.fullest(|metric| metric.name == name));
        advice.extend(self.choose("long prompts", usable, needles, |_, tokens| tokens > 0.0));
        advice.extend(self.choose("speed", self.decode(), self.decode(), |subject, _| {
            subject.verdict() != Some(Verdict::Unfit)
        }));
        advice
    }

    /// Where nobody in the fullest row is fit, a model that went through other scenarios may be.
    fn agent(&self) -> Option<Advice> {
        let can_drive = |subject: &Subject, share| match subject.verdict() {
            Some(Verdict::Agent) => share >= WEAK,
            Some(Verdict::Delegate | Verdict::Unfit) => false,
            Some(Verdict::Unknown) | None => share >= TOOL_PASS_RATE,
        };
        let is_tools = |metric: &Metric| metric.group == Group::Tools;
        let fullest = self.fullest(is_tools);
        let first = self.choose("agent", fullest, fullest, can_drive)?;
        let is_untried_and_fit = |subject: &Subject, share| {
            first.not_measured.contains(&subject.name) && can_drive(subject, share)
        };
        let other = (0..self.rows.len())
            .filter(|&row| first.choice.is_none() && is_tools(&self.rows[row].metric))
            .filter_map(|row| self.choose("agent", Some(row), Some(row), is_untried_and_fit))
            .find(|advice| advice.choice.is_some());
        Some(other.unwrap_or(first))
    }

    /// The first of the rows that most subjects have.
    fn fullest(&self, wanted: impl Fn(&Metric) -> bool) -> Option<usize> {
        let rows = (0..self.rows.len()).rev().filter(|&row| wanted(&self.rows[row].metric));
        rows.max_by_key(|&row| self.rows[row].readings.iter().flatten().count())
    }

    fn decode(&self) -> Option<usize> {
        self.fullest(|metric| metric.group == Group::Speed && metric.name.starts_with("decode"))
    }

    fn beats(&self, row: Option<usize>, winner: usize, loser: usize) -> bool {
        let test = row.and_then(|row| differences(self.rows, loser, winner, self.tolerance).swap_remove(row));
        test.is_some_and(|test| test.outcome == Outcome::Better)
    }

    /// Ranks by the row `ranking`, and asks the row `proof` whether the lead is real.
    fn choose(
        &self,
        task: &'static str,
        ranking: Option<usize>,
        proof: Option<usize>,
        is_fit: impl Fn(&Subject, f64) -> bool,
    ) -> Option<Advice> {
        let Row { metric, readings, .. } = &self.rows[ranking?];
        let (measured, missing): (Vec<_>, Vec<_>) = (0..readings.len()).partition(|&i| readings[i].is_some());
        // TokenSavior's ratings have no score, and come last.
        let value = |index: usize| readings[index].as_ref().and_then(|reading| reading.value).unwrap_or(0.0);
        let mut fit: Vec<_> = measured.into_iter().filter(|&i| is_fit(&self.subjects[i], value(i))).collect();
        fit.sort_by(|&a, &b| value(b).total_cmp(&value(a)));
        // A higher score may come from easier cases, so the shared ones have the last word.
        let leader =
            fit.iter().copied().reduce(|best, next| if self.beats(proof, next, best) { next } else { best });
        fit.retain(|&other| leader.is_some_and(|leader| !self.beats(proof, leader, other)));

        let is_close = |index: &usize| leader.is_some_and(|leader| value(*index) >= CLOSE * value(leader));
        let faster = |best, next| if self.beats(self.decode(), next, best) { next } else { best };
        let choice = leader.map(|leader| fit.iter().copied().filter(is_close).fold(leader, faster));
        let name = |index: usize| self.subjects[index].name.clone();
        Some(Advice {
            task,
            figure: metric.name.clone(),
            choice: choice.map(name),
            alternatives: fit.into_iter().filter(|&index| Some(index) != choice).map(name).collect(),
            for_speed: choice != leader,
            not_measured: missing.into_iter().map(name).collect(),
        })
    }
}
