//! The five plots.

use askama::Template;
use indexmap::IndexMap;

use super::canvas::{Canvas, Point, Scale, Series, WIDTH, colour};
use super::captions::{Caption, Language};
use crate::measure::compare::{Curve, Subject, suite_name};
use crate::measure::recall::TARGET;
use crate::measure::speed;
use crate::measure::tools::Failure;
use crate::measure::verify::{Part, Size, Verification};
use crate::report::terminal::{estimate, excerpt, percent};
use crate::store::calibration::{AppetitePoint, Estimate, Strategy, ToolFacts};

const ROW: f64 = 22.0;
const LARGEST_TOOLS: usize = 8;
const LABEL_COLUMNS: usize = 18;

#[derive(Template)]
#[template(path = "plots.html")]
pub struct Plots {
    plots: Vec<(Caption, Vec<Canvas>)>,
    not_measured: &'static str,
}

impl Plots {
    pub fn of(subjects: &[Subject], request: Option<&Verification>, language: Language) -> Self {
        let each = |plot: fn(&Subject, Language) -> Vec<Canvas>| {
            subjects.iter().flat_map(|subject| plot(subject, language)).collect()
        };
        let canvases = [
            speed(subjects, language),
            each(recall),
            each(|subject, language| Vec::from_iter(needles(subject, language))),
            // One model leaves room to show where its failures are.
            match subjects {
                [only] => failures(only, language).into_iter().chain(categories(only, language)).collect(),
                _ => each(failures),
            },
            request.map(|request| tokens(request, language)).unwrap_or_default(),
        ];
        Self {
            plots: language.captions().into_iter().zip(canvases).collect(),
            not_measured: language.pick("Not measured. Run", "尚未测量。请运行"),
        }
    }
}

fn speed(subjects: &[Subject], language: Language) -> Vec<Canvas> {
    let chart = |title: &str, rate: fn(&speed::Point) -> Option<Estimate>| {
        let point = |point: &speed::Point| {
            let (x, interval) = (point.prompt_tokens.max(1).into(), rate(point));
            Some(Point { x, y: interval?.value, interval, tip: estimate(interval) })
        };
        let series = subjects.iter().enumerate().map(|(colour, subject)| Series {
            name: subject.name.clone(),
            colour,
            points: subject.speed_points().iter().filter_map(point).collect(),
        });
        let series: Vec<_> = series.filter(|series| !series.points.is_empty()).collect();
        let x_name = language.pick("prompt tokens", "提示 token 数");
        (!series.is_empty()).then(|| Canvas::new(title, "tok/s").chart(&series, Scale::Amount, x_name))
    };
    let prefill = chart(language.pick("Prefill", "预填充"), |point| point.prefill_tok_per_sec);
    let decode = chart(language.pick("Decode", "解码"), |point| point.decode_tok_per_sec);
    prefill.into_iter().chain(decode).collect()
}

fn recall(subject: &Subject, language: Language) -> Vec<Canvas> {
    let chart = |Curve { corpus, mut points, .. }: Curve| {
        points.sort_by_key(|point| point.lines);
        let point = |point: &AppetitePoint| {
            let (y, interval) = (point.recall?, point.interval);
            let tip = interval.map_or(format!("{:.0}%", y * 100.0), |_| percent(interval));
            Some(Point { x: point.lines as f64, y, interval, tip })
        };
        let series = [Strategy::Numbered, Strategy::Echoed, Strategy::Table].map(|strategy| {
            let own = points.iter().filter(|point| point.strategy.unwrap_or(Strategy::Table) == strategy);
            Series {
                name: strategy.to_string(),
                colour: strategy as usize,
                points: own.filter_map(point).collect(),
            }
        });
        let series: Vec<_> = series.into_iter().filter(|series| !series.points.is_empty()).collect();
        let x_name = language.pick("lines in a chunk", "每块行数");
        Canvas::new(&subject.name, corpus.unwrap_or_default()).chart(
            &series,
            Scale::Share { target: TARGET },
            x_name,
        )
    };
    subject.curves().into_iter().map(chart).collect()
}

fn needles(subject: &Subject, language: Language) -> Option<Canvas> {
    const LEFT: f64 = 52.0;
    const TOP: f64 = 36.0;
    const GAP: f64 = 14.0;
    const HALF: f64 = (WIDTH - LEFT - GAP) / 2.0;
    let (report, _) = subject.window().filter(|(report, _)| !report.lengths.is_empty())?;
    let usable = report.facts.usable.unwrap_or(0);
    let note = match (usable, report.complete) {
        (0, _) => language.pick("no usable length", "没有可用长度").into(),
        (_, true) => language.pick(format!("usable to {usable}"), format!("可用长度 {usable}")),
        (_, false) => language.pick(format!("usable to {usable} or more"), format!("可用长度至少 {usable}")),
    };
    let [found, missed] = language.pick(["found", "missed"], ["找到", "未找到"]);
    let mut canvas = Canvas::new(&subject.name, note);
    let ways = language.pick(["in its own words", "by paraphrase"], ["按原文提问", "换种说法提问"]);
    for (paraphrased, way) in [false, true].into_iter().zip(ways) {
        let left = LEFT + if paraphrased { HALF + GAP } else { 0.0 };
        canvas.text(left + HALF / 2.0, 12.0, "middle", way);
        canvas.text(left, TOP - 6.0, "soft", language.pick("start", "开头"));
        canvas.text(left + HALF - 2.0, TOP - 6.0, "soft end", language.pick("end", "结尾"));
        for (row, length) in report.lengths.iter().enumerate() {
            let needles: Vec<_> =
                length.needles.iter().filter(|needle| needle.paraphrased == paraphrased).collect();
            let (y, width) = (TOP + row as f64 * (ROW + 4.0), HALF / needles.len() as f64);
            for (column, needle) in needles.into_iter().enumerate() {
                let x = left + column as f64 * width;
                let (class, word, sign) =
                    if needle.found { ("good", found, "✓") } else { ("bad", missed, "×") };
                let tip = format!("{word}: {}", needle.answer.trim());
                canvas.rectangle([x, y, width - 2.0, ROW + 2.0], class, &tip);
                canvas.text(x + width / 2.0 - 1.0, y + 16.0, "sign middle", sign);
            }
        }
    }
    for (row, length) in report.lengths.iter().enumerate() {
        let class = if length.tokens <= usable { "strong end" } else { "soft end" };
        canvas.text(LEFT - 8.0, TOP + row as f64 * (ROW + 4.0) + 16.0, class, length.tokens.to_string());
    }
    canvas.height = TOP + report.lengths.len() as f64 * (ROW + 4.0);
    canvas.legend = vec![("good".into(), found.into()), ("bad".into(), missed.into())];
    Some(canvas)
}

fn failures(subject: &Subject, language: Language) -> Vec<Canvas> {
    let tally = |suite: String, passed: usize, total: usize, counts: &IndexMap<Failure, usize>| {
        let note =
            language.pick(format!("{suite}: {passed} of {total} passed"), format!("通过 {passed}/{total}"));
        let mut canvas = Canvas::new(&subject.name, note);
        // All the scenarios in one bar, for the scale of the rest.
        let (whole, split) = (WIDTH - 30.0, WIDTH * passed as f64 / total.max(1) as f64);
        canvas.rectangle([0.0, 0.0, split - 1.0, 14.0], "good", &passed.to_string());
        canvas.rectangle([split, 0.0, WIDTH - split, 14.0], "bad", &total.saturating_sub(passed).to_string());
        let most = counts.values().copied().max().unwrap_or(1).max(1) as f64;
        for (row, (class, &count)) in counts.iter().enumerate() {
            let (y, width) = (26.0 + row as f64 * ROW, (whole - 130.0) * count as f64 / most);
            canvas.text(122.0, y + 12.0, "end", class.to_string());
            canvas.rectangle([130.0, y, width, ROW - 6.0], "bad", class.meaning());
            canvas.text(135.0 + width, y + 12.0, "strong", count.to_string());
        }
        let [good, bad] = language.pick(["passed", "failed"], ["通过", "失败"]);
        canvas.legend = vec![("good".into(), good.into()), ("bad".into(), bad.into())];
        Canvas { height: 22.0 + counts.len() as f64 * ROW, ..canvas }
    };
    let runs = subject.tools().map(|result| {
        let presets = if result.comparison.is_some() { " under each preset" } else { "" };
        tally(suite_name(result) + presets, result.score.passed, result.score.total, &result.failures)
    });
    let runs: Vec<_> = runs.collect();
    let probe = subject.profile.as_ref().and_then(|profile| profile.evidence.tools.as_ref());
    let Some(ToolFacts { passed, total, failures, .. }) =
        probe.filter(|probe| runs.is_empty() && probe.total > 0)
    else {
        return runs;
    };
    let mut counts = IndexMap::new();
    for class in failures.values().filter_map(|class| serde_json::from_value(class.as_str().into()).ok()) {
        *counts.entry(class).or_insert(0) += 1;
    }
    counts.sort_by(|_, a, _, b| b.cmp(a));
    vec![tally("in calibration".into(), *passed, *total, &counts)]
}

fn categories(subject: &Subject, language: Language) -> Option<Canvas> {
    const LEFT: f64 = 130.0;
    const FULL: f64 = WIDTH - LEFT - 56.0;
    let result = subject.tools().find(|result| result.categories.len() > 1)?;
    let mut canvas = Canvas::new(language.pick("Passed, by category", "各类场景的通过数"), "");
    for (name, score) in &result.categories {
        let (y, share) = (canvas.height, score.passed as f64 / score.total.max(1) as f64);
        canvas.text(LEFT - 8.0, y + 12.0, "end", excerpt(name, LABEL_COLUMNS));
        canvas.rectangle([LEFT, y, FULL, ROW - 6.0], "ghost", name);
        canvas.rectangle([LEFT, y, FULL * share, ROW - 6.0], "good", name);
        canvas.text(LEFT + FULL + 6.0, y + 12.0, "soft", format!("{}/{}", score.passed, score.total));
        canvas.height += ROW;
    }
    Some(canvas)
}

fn tokens(request: &Verification, language: Language) -> Vec<Canvas> {
    let mut tools: Vec<_> = request.tools.iter().collect();
    tools.sort_by_key(|tool| std::cmp::Reverse(tool.before.tokens));
    let kept = tools.iter().filter(|tool| tool.after.bytes > 0).count();
    let tool_note =
        language.pick(format!("{kept} of {} kept", tools.len()), format!("保留 {kept}/{}", tools.len()));
    let tools = tools.into_iter().take(LARGEST_TOOLS).map(|tool| (tool.name.as_str(), tool));
    let layers = request.layers.iter().map(|layer| (language.layer(&layer.name), layer));
    let before = request.before.as_ref().map_or(0, |total| total.tokens);
    let note = format!("{before} → {} tokens", request.after.tokens);
    let canvases = [
        before_and_after(
            Canvas::new(language.pick("The request", "整个请求"), note),
            layers,
            2.0 * ROW,
            language,
        ),
        before_and_after(
            Canvas::new(language.pick("The largest tools", "最大的工具"), tool_note),
            tools,
            ROW,
            language,
        ),
    ];
    canvases.into_iter().filter(|canvas| !canvas.marks.is_empty()).collect()
}

/// What is still sent, drawn over what was there before.
fn before_and_after<'a>(
    mut canvas: Canvas,
    parts: impl Iterator<Item = (&'a str, &'a Part)> + Clone,
    row_height: f64,
    language: Language,
) -> Canvas {
    const LEFT: f64 = 120.0;
    let most =
        parts.clone().map(|(_, part)| part.before.tokens.max(part.after.tokens)).max().unwrap_or(0).max(1);
    let width = |size: Size| (WIDTH - LEFT - 96.0) * f64::from(size.tokens) / f64::from(most);
    for (name, Part { before, after, .. }) in parts {
        let (y, baseline) = (canvas.height + row_height * 0.14, canvas.height + row_height / 2.0 + 4.0);
        canvas.text(LEFT - 8.0, baseline, "end", excerpt(name, LABEL_COLUMNS));
        canvas.rectangle([LEFT, y, width(*before), row_height * 0.72], "ghost", name);
        canvas.rectangle([LEFT, y, width(*after), row_height * 0.72], &colour(0), name);
        let figures = format!("{} → {}", before.tokens, after.tokens);
        canvas.text(LEFT + width(*before).max(width(*after)) + 6.0, baseline, "soft", figures);
        canvas.height += row_height;
    }
    let [before, after] = language.pick(["before trimming", "after"], ["裁剪前", "裁剪后"]);
    Canvas { legend: vec![("ghost".into(), before.into()), (colour(0), after.into())], ..canvas }
}
