//! A comparison in words and cells, for the terminal and the reports alike.

use super::calibration;
use super::terminal::{NOT_MEASURED, bar, number, percentage, points, table};
use crate::measure::compare::{Advice, Comparison, Difference, Group, Method, Outcome, Reading, Row, Unit};
use crate::store::runs::ListedRun;
use crate::util::counted;

const BAR_WIDTH: usize = 8;
pub const LEGEND: &str = "Brackets hold 95% intervals. Changes are against the first column: in points for a \
    share, else in percent. Better and worse still hold after allowing for the number of figures; unclear \
    ones don't, and need a longer run.";

/// The rows of one group.
pub struct Section {
    pub title: &'static str,
    pub lines: Vec<Line>,
}

pub struct Line {
    pub name: String,
    pub cells: Vec<Cell>,
}

#[derive(Default)]
pub struct Cell {
    /// Empty if it was not measured.
    pub value: String,
    /// The interval and any remark.
    pub detail: String,
    /// The length of a bar: a share itself, else relative to the row's largest.
    pub bar: Option<f64>,
    pub outcome: &'static str,
    pub change: String,
}

pub fn sections(comparison: &Comparison) -> Vec<Section> {
    let groups = comparison.rows.chunk_by(|a, b| a.metric.group == b.metric.group);
    groups
        .map(|rows| Section { title: title(rows[0].metric.group), lines: rows.iter().map(line).collect() })
        .collect()
}

fn title(group: Group) -> &'static str {
    match group {
        Group::Window => "Window",
        Group::Tools => "Tool calls",
        Group::Kinds => "Delegated work",
        Group::Speed => "Speed",
        Group::Recall => "Recall",
    }
}

fn line(Row { metric, readings, differences }: &Row) -> Line {
    let values: Vec<f64> = readings.iter().flatten().filter_map(|reading| reading.value).collect();
    let full = match metric.unit {
        Unit::Share => Some(1.0),
        _ => values.iter().copied().reduce(f64::max).filter(|&most| values.len() > 1 && most > 0.0),
    };
    let cell = |(reading, difference): (&Option<Reading>, &Option<Difference>)| {
        let Some(reading) = reading else { return Cell::default() };
        let (value, detail) = amount(metric.unit, reading);
        Cell {
            value,
            detail,
            bar: reading.value.zip(full).map(|(value, full)| (value / full).clamp(0.0, 1.0)),
            outcome: difference.as_ref().map_or("", |difference| outcome(difference.outcome)),
            change: difference.as_ref().map(|difference| change(metric.unit, difference)).unwrap_or_default(),
        }
    };
    Line { name: metric.name.clone(), cells: readings.iter().zip(differences).map(cell).collect() }
}

fn amount(unit: Unit, reading: &Reading) -> (String, String) {
    let Some(value) = reading.value else {
        return (reading.remark.clone().unwrap_or_default(), String::new());
    };
    let digits = |value: f64| match unit {
        Unit::Share => percentage(value),
        Unit::TokPerSec => number(value),
        Unit::Tokens | Unit::Lines => format!("{value:.0}"),
    };
    let suffix = match unit {
        Unit::Share => "%",
        Unit::TokPerSec => " tok/s",
        Unit::Tokens => " tokens",
        Unit::Lines if value == 1.0 => " line",
        Unit::Lines => " lines",
    };
    let interval = reading.interval.map(|e| format!("({}–{}, n={})", digits(e.low), digits(e.high), e.n));
    (digits(value) + suffix, Vec::from_iter(interval.into_iter().chain(reading.remark.clone())).join(" "))
}

fn outcome(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Better => "better",
        Outcome::Worse => "worse",
        Outcome::Same => "same",
        Outcome::Noise => "noise",
        Outcome::Unclear => "unclear",
        Outcome::Small => "small",
        Outcome::NotComparable => "not judged",
    }
}

fn change(unit: Unit, difference: &Difference) -> String {
    let Some(change) = difference.change else { return difference.reason.unwrap_or_default().into() };
    let [value, low, high] = [change.value, change.low, change.high].map(points);
    let suffix = if unit == Unit::Share { "" } else { "%" };
    match difference.method {
        _ if difference.outcome == Outcome::Same => String::new(),
        Some(Method::Paired) => format!("{value}{suffix} ({low} to {high}, {} pairs)", change.n),
        Some(Method::Intervals) => format!("{value}{suffix} ({low} to {high})"),
        Some(Method::Exact) | None => value + suffix,
    }
}

impl Cell {
    pub fn reading(&self) -> String {
        if self.value.is_empty() {
            NOT_MEASURED.into()
        } else {
            format!("{} {}", self.value, self.detail).trim().into()
        }
    }

    pub fn judgement(&self) -> String {
        if self.change.is_empty() {
            self.outcome.into()
        } else {
            format!("{}: {}", self.outcome, self.change)
        }
    }
}

/// A sentence for each subject after the baseline.
pub fn findings(comparison: &Comparison) -> Vec<String> {
    let finding = |index: usize| {
        let judged = comparison.judged(index).count();
        let real = [Outcome::Worse, Outcome::Better].into_iter().filter_map(|wanted| {
            let figures = comparison.judged(index).filter(|(_, difference)| difference.outcome == wanted);
            let mut groups: Vec<_> = figures.map(|(metric, _)| title(metric.group).to_lowercase()).collect();
            let count = groups.len();
            groups.dedup();
            (count > 0).then(|| format!("{} in {count} ({})", outcome(wanted), groups.join(", ")))
        });
        let real = real.collect::<Vec<_>>().join(" and ");
        let words = match judged {
            0 => "no figure can be compared; put both through the same experiment".into(),
            1 if real.is_empty() => "no real difference in the one figure that they share".into(),
            _ if real.is_empty() => format!("no real difference in {judged} figures"),
            _ => format!("{real} of {}", counted(judged, "figure")),
        };
        format!("{} against {}: {words}.", comparison.subjects[index].name, comparison.subjects[0].name)
    };
    (1..comparison.subjects.len()).map(finding).collect()
}

/// The figures in which any subject is really worse.
pub fn regressions(comparison: &Comparison) -> String {
    let is_worse = |row: &&Row| row.differences.iter().flatten().any(|test| test.outcome == Outcome::Worse);
    comparison.rows.iter().filter(is_worse).map(|row| row.metric.name.as_str()).collect::<Vec<_>>().join("; ")
}

/// The task, the choice, and what stands behind it. One subject leaves nothing to choose.
pub fn choices(comparison: &Comparison) -> Vec<[String; 3]> {
    let choice = |advice: &Advice| {
        let mut remarks = Vec::new();
        if advice.for_speed {
            remarks.push("faster, and within noise of the best".to_owned());
        }
        for (words, names) in
            [("not shown to be worse", &advice.alternatives), (NOT_MEASURED, &advice.not_measured)]
        {
            remarks.extend((!names.is_empty()).then(|| format!("{words}: {}", names.join(", "))));
        }
        if remarks.is_empty() && advice.choice.is_some() {
            remarks.push("the others are worse or unfit".into());
        }
        let task = if advice.task == "agent" { "driving DSH" } else { advice.task };
        [task.into(), advice.choice.clone().unwrap_or("none is fit".into()), remarks.join("; ")]
    };
    comparison.advice.iter().filter(|_| comparison.subjects.len() > 1).map(choice).collect()
}

pub fn render(comparison: &Comparison) -> String {
    let names = comparison.subjects.iter().map(|subject| subject.name.as_str());
    let verdicts = comparison
        .subjects
        .iter()
        .filter_map(|subject| Some(format!("{}: {}.", subject.name, calibration::verdict(subject.verdict?))));
    let mut rows = Vec::new();
    for Section { title, lines } in sections(comparison) {
        rows.push(vec![title.to_uppercase()]);
        for Line { name, cells } in lines {
            let text = |cell: &Cell| {
                let bar = cell.bar.map_or(String::new(), |share| bar(share, BAR_WIDTH) + " ");
                format!("{bar}{}\n{}", cell.reading(), cell.judgement()).trim_end().to_owned()
            };
            rows.push([name].into_iter().chain(cells.iter().map(text)).collect());
        }
    }
    let unfinished = comparison.subjects.iter().flat_map(|subject| {
        let sources = subject.sources.iter().filter(|source| !source.complete);
        sources.map(|source| format!("The {} run of {} is unfinished.", source.experiment, subject.name))
    });
    let choices = choices(comparison);
    let parts = [
        verdicts.chain(findings(comparison)).collect::<Vec<_>>().join("\n"),
        if choices.is_empty() {
            String::new()
        } else {
            table(&["for", "use", ""], choices.into_iter().map(Vec::from))
        },
        table(&[""].into_iter().chain(names).collect::<Vec<_>>(), rows),
        unfinished.chain([LEGEND.into()]).collect::<Vec<_>>().join("\n"),
    ];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// Each run comes with whether it is complete.
pub fn listing(keys: &[&str], runs: &[(&ListedRun, bool)]) -> String {
    let row = |&(run, complete): &(&ListedRun, bool)| {
        let state = if complete { "" } else { "unfinished" };
        let header = &run.header;
        vec![
            run.id.clone(),
            header.model.clone(),
            header.endpoint.trim_start_matches("http://").into(),
            format!("{} {state}", header.window),
        ]
    };
    let profiles = table(&["profile"], keys.iter().map(|&key| vec![key.into()]));
    format!("{profiles}\n\n{}", table(&["run", "model", "server", "window"], runs.iter().map(row)))
}
