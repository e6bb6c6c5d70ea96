//! A subject's results as named figures. Two figures are the same question only if their names are equal.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::subject::{Curve, Subject, suite_name};
use crate::measure::stats::{self, Estimate};
use crate::measure::tools::{Case, ToolsResult};
use crate::store::calibration::{Profile, Rating, Strategy};
use crate::store::config::trim::Preset;
use crate::store::runs::SavedRun;

pub const USABLE: &str = "usable length";
pub const NEEDLES: &str = "facts found";

/// Hits and trials, by a key that is equal only for the same case.
pub type Cases = BTreeMap<String, (usize, usize)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Group {
    Window,
    Tools,
    Kinds,
    Speed,
    Recall,
}

/// More is better in each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Unit {
    Share,
    TokPerSec,
    Tokens,
    Lines,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Metric {
    pub group: Group,
    #[serde(skip)]
    order: [usize; 2],
    pub name: String,
    pub unit: Unit,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Reading {
    pub value: Option<f64>,
    pub interval: Option<Estimate>,
    /// A rating, or a word of caution.
    pub remark: Option<String>,
    /// A size that is read off, and not sampled.
    #[serde(skip)]
    pub(super) exact: bool,
    #[serde(skip)]
    pub(super) cases: Cases,
    /// Whether the cases differ so much in difficulty that only shared ones may be compared.
    #[serde(skip)]
    pub(super) needs_pairs: bool,
    #[serde(skip)]
    pub(super) conditions: Conditions,
}

/// What must agree, where both sides know it.
#[derive(Clone, Debug, Default)]
pub(super) struct Conditions {
    pub prompt_tokens: Option<u32>,
    pub output_tokens: Option<u64>,
    pub machine: Option<String>,
    pub scenarios: Option<usize>,
}

impl Reading {
    fn bare(value: Option<impl Into<f64>>) -> Self {
        Self { value: value.map(Into::into), ..Self::default() }
    }

    pub(super) fn estimated(interval: Option<Estimate>) -> Self {
        Self { interval, ..Self::bare(interval.map(|estimate| estimate.value)) }
    }

    pub(super) fn of_trials(trials: impl Iterator<Item = (String, bool)>) -> Self {
        let cases: Cases = trials.map(|(key, hit)| (key, (hit.into(), 1))).collect();
        let share = stats::proportion(cases.values().map(|case| case.0).sum(), cases.len());
        Self { cases, needs_pairs: true, ..Self::estimated(share) }
    }
}

#[derive(Default)]
pub(super) struct Figures(pub BTreeMap<Metric, Reading>);

impl Figures {
    pub fn of(subject: &Subject) -> Self {
        let mut figures = Self::default();
        figures.window(subject);
        figures.speed(subject);
        subject.tools().for_each(|result| figures.tools(result));
        subject.curves().iter().for_each(|curve| figures.recall(curve));
        if let Some(profile) = &subject.profile {
            figures.calibration(profile, subject.calibration_run());
        }
        figures
    }

    fn add(
        &mut self,
        group: Group,
        order: [usize; 2],
        name: impl Into<String>,
        unit: Unit,
        reading: Reading,
    ) {
        if reading.value.is_some() || reading.remark.is_some() {
            self.0.insert(Metric { group, order, name: name.into(), unit }, reading);
        }
    }

    fn window(&mut self, subject: &Subject) {
        let (run, facts, working) = (subject.window(), subject.window_facts(), subject.working_window());
        let sizes =
            [("window in force", facts.and_then(|facts| facts.in_force)), ("working window", working)];
        for (name, size) in sizes {
            self.add(
                Group::Window,
                [0, 0],
                name,
                Unit::Tokens,
                Reading { exact: true, ..Reading::bare(size) },
            );
        }
        let usable = facts.and_then(|facts| facts.usable);
        let remark = run.filter(|(report, _)| !report.complete && usable.is_some()).map(|_| "or more".into());
        self.add(Group::Window, [1, 0], USABLE, Unit::Tokens, Reading { remark, ..Reading::bare(usable) });
        // The samples are named by the length that was asked for, which is the same for every model.
        let needles = run.into_iter().flat_map(|(_, run)| &run.samples);
        let needles = needles.filter_map(|(key, sample)| Some((key.clone(), sample["found"].as_bool()?)));
        self.add(Group::Window, [2, 0], NEEDLES, Unit::Share, Reading::of_trials(needles));
    }

    fn speed(&mut self, subject: &Subject) {
        let Some((report, run)) = subject.speed() else { return };
        for point in &report.points {
            let (asked, level) = (point.asked_tokens, point.concurrency);
            let rates = match level {
                1 => vec![("prefill", point.prefill_tok_per_sec), ("decode", point.decode_tok_per_sec)],
                _ => vec![("output", point.total_tok_per_sec)],
            };
            for (place, (name, rate)) in rates.into_iter().enumerate() {
                let output_tokens = run.header.settings["output"].as_u64().filter(|_| name != "prefill");
                let reading = Reading {
                    conditions: Conditions { output_tokens, ..Default::default() },
                    ..Reading::estimated(rate)
                };
                let at_once = if level > 1 { format!(", {level} at once") } else { String::new() };
                let order = [place + 2 * level, asked as usize];
                self.add(
                    Group::Speed,
                    order,
                    format!("{name} at {asked}{at_once}"),
                    Unit::TokPerSec,
                    reading,
                );
            }
        }
    }

    fn tools(&mut self, result: &ToolsResult) {
        let presets = [None, Some(Preset::Off), Some(Preset::Light), Some(Preset::Plus)];
        for (place, preset) in presets.into_iter().enumerate() {
            let under = preset.map_or(String::new(), |preset| format!(", trimming {}", preset.name()));
            let trial = |case: &Case| (format!("{} {}", case.id, case.digest), case.pass);
            let reading =
                Reading::of_trials(result.cases.iter().filter(|case| case.preset == preset).map(trial));
            self.add(
                Group::Tools,
                [result.bfcl.into(), place],
                suite_name(result) + &under,
                Unit::Share,
                reading,
            );
        }
    }

    fn recall(&mut self, Curve { corpus, points, run }: &Curve) {
        let on = corpus.as_ref().map_or(String::new(), |corpus| format!(", {corpus}"));
        for point in points {
            let (strategy, lines) = (point.strategy.unwrap_or(Strategy::Table), point.lines);
            let chunks = |hits: &str, trials: &str| {
                cases_of(*run, &format!("recall {strategy} {lines} "), |chunk| [&chunk[hits], &chunk[trials]])
            };
            let (name, place) = (format!("{strategy}, chunks of {lines}{on}"), strategy as usize);
            let recall = Reading {
                interval: point.interval,
                remark: point.provisional.filter(|&is| is).map(|_| "provisional".into()),
                cases: chunks("right", "lines"),
                ..Reading::bare(point.recall)
            };
            self.add(Group::Recall, [1 + place, lines], &name, Unit::Share, recall);
            let rare =
                Reading { cases: chunks("rareFound", "rareCauses"), ..Reading::estimated(point.rare_causes) };
            self.add(Group::Recall, [10 + place, lines], format!("rare causes: {name}"), Unit::Share, rare);
        }
    }

    fn calibration(&mut self, Profile { env, capacity, evidence, .. }: &Profile, run: Option<&SavedRun>) {
        if let Some(speed) = &evidence.speed {
            let rates = [("prefill", speed.prefill_tok_per_sec), ("decode", speed.decode_tok_per_sec)];
            for (place, (name, rate)) in rates.into_iter().enumerate() {
                let (prompt_tokens, machine) = (Some(speed.prompt_tokens), env.machine_hash.clone());
                let reading = Reading {
                    remark: rate.map(|_| format!("at {}", speed.prompt_tokens)),
                    conditions: Conditions { prompt_tokens, machine, ..Default::default() },
                    ..Reading::estimated(rate)
                };
                self.add(
                    Group::Speed,
                    [1000, place],
                    format!("{name} in calibration"),
                    Unit::TokPerSec,
                    reading,
                );
            }
        } else {
            let rate = Reading::bare(evidence.throughput_tok_per_sec);
            self.add(Group::Speed, [1001, 0], "TokenSavior's throughput", Unit::TokPerSec, rate);
        }
        if let Some(tools) = &evidence.tools {
            let reading = Reading {
                conditions: Conditions { scenarios: Some(tools.total), ..Default::default() },
                ..Reading::estimated(stats::proportion(tools.passed, tools.total))
            };
            self.add(Group::Tools, [2, 0], "checks in calibration", Unit::Share, reading);
        }
        let bite = Reading {
            remark: evidence
                .bite
                .as_ref()
                .filter(|bite| !bite.reached_target)
                .map(|_| "under 90% recall".into()),
            ..Reading::bare(capacity.chunk_lines.map(|lines| lines as f64))
        };
        self.add(Group::Recall, [0, 0], "lines a bite", Unit::Lines, bite);
        for (place, kind) in crate::measure::kinds::KINDS.into_iter().enumerate() {
            let rating = evidence.kinds.get(kind).filter(|&&rating| rating != Rating::Untested);
            let reading = Reading {
                remark: rating.map(Rating::to_string),
                cases: cases_of(run, &format!("{kind} "), |score| [&score[0], &score[1]]),
                ..Reading::estimated(evidence.kind_scores.get(kind).copied())
            };
            self.add(Group::Kinds, [place, 0], kind, Unit::Share, reading);
        }
    }
}

/// The samples whose keys start with `prefix`. The seed picks their material, so it is part of a case's key.
fn cases_of(run: Option<&SavedRun>, prefix: &str, counts: impl Fn(&Value) -> [&Value; 2]) -> Cases {
    let Some(run) = run else { return Cases::new() };
    let case = |(key, sample): (&String, &Value)| {
        let [hits, trials] = counts(sample).map(|count| count.as_u64().and_then(|n| u32::try_from(n).ok()));
        let (hits, trials) = hits.zip(trials).filter(|&(hits, trials)| trials > 0 && hits <= trials)?;
        Some((format!("{} {key} {trials}", run.header.seed), (hits as usize, trials as usize)))
    };
    run.samples.iter().filter(|(key, _)| key.starts_with(prefix)).filter_map(case).collect()
}
