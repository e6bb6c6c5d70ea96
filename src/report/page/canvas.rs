//! The shapes of one SVG picture, and the axes that place them.

use askama::Template;

use crate::store::calibration::Estimate;

/// Near the width of a phone, so that the text keeps its size there.
pub const WIDTH: f64 = 400.0;
const CHART_HEIGHT: f64 = 230.0;
const LEFT: f64 = 44.0;
const RIGHT: f64 = WIDTH - 8.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = CHART_HEIGHT - 38.0;
/// Keeps the outer points off the frame.
const INSET: f64 = 22.0;
const LABEL_SPACING: f64 = 36.0;

pub enum Shape {
    Box { x: f64, y: f64, width: f64, height: f64 },
    Line(String),
    Area(String),
    Dot { x: f64, y: f64 },
    Text { x: f64, y: f64, text: String },
}

pub struct Mark {
    pub shape: Shape,
    pub class: String,
    /// Shown on hovering.
    pub tip: String,
}

#[derive(Default, Template)]
#[template(path = "canvas.html")]
pub struct Canvas {
    pub title: String,
    pub note: String,
    pub height: f64,
    pub marks: Vec<Mark>,
    /// A class and what it stands for.
    pub legend: Vec<(String, String)>,
}

pub struct Series {
    pub name: String,
    pub colour: usize,
    /// In ascending order of x, which is positive.
    pub points: Vec<Point>,
}

pub struct Point {
    pub x: f64,
    pub y: f64,
    pub interval: Option<Estimate>,
    pub tip: String,
}

pub enum Scale {
    /// From 0 to 100%, with a line at a target.
    Share { target: f64 },
    /// From 0 to a round number above the values.
    Amount,
}

/// The class of one of the eight colours.
pub fn colour(index: usize) -> String {
    format!("c{}", index % 8)
}

fn path(points: impl IntoIterator<Item = (f64, f64)>) -> String {
    points.into_iter().map(|(x, y)| format!("{x:.1},{y:.1}")).collect::<Vec<_>>().join(" ")
}

/// A round step that reaches `most` in at most five.
fn step_for(most: f64) -> f64 {
    let power = 10f64.powf((most / 5.0).log10().floor());
    [1.0, 2.0, 5.0]
        .into_iter()
        .map(|factor| factor * power)
        .find(|step| step * 5.0 >= most)
        .unwrap_or(10.0 * power)
}

impl Canvas {
    pub fn new(title: impl Into<String>, note: impl Into<String>) -> Self {
        Self { title: title.into(), note: note.into(), ..Self::default() }
    }

    fn add(&mut self, shape: Shape, class: &str, tip: &str) {
        self.marks.push(Mark { shape, class: class.into(), tip: tip.into() });
    }

    pub fn text(&mut self, x: f64, y: f64, class: &str, text: impl Into<String>) {
        self.add(Shape::Text { x, y, text: text.into() }, class, "");
    }

    pub fn rectangle(&mut self, [x, y, width, height]: [f64; 4], class: &str, tip: &str) {
        self.add(Shape::Box { x, y, width: width.max(0.0), height }, class, tip);
    }

    fn line(&mut self, points: impl IntoIterator<Item = (f64, f64)>, class: &str) {
        self.add(Shape::Line(path(points)), class, "");
    }

    /// Lines with their bands, over a logarithmic x axis.
    pub fn chart(mut self, series: &[Series], scale: Scale, x_name: &str) -> Self {
        self.height = CHART_HEIGHT;
        let points = || series.iter().flat_map(|series| &series.points);
        // The interval of two samples can be enormous, and must not flatten the lines.
        let reach = points().map(|p| p.interval.map_or(p.y, |e| e.high.min(1.5 * p.y))).fold(1.0, f64::max);
        let (step, most) = match scale {
            Scale::Share { .. } => (0.25, 1.0),
            Scale::Amount => (step_for(reach), reach),
        };
        let steps = (most / step).ceil();
        let y_of = |value: f64| BOTTOM - (value / (steps * step)).clamp(0.0, 1.0) * (BOTTOM - TOP);
        for value in (0..=steps as u8).map(|count| f64::from(count) * step) {
            let label = match scale {
                Scale::Share { .. } => format!("{:.0}%", value * 100.0),
                Scale::Amount if step >= 1000.0 && value > 0.0 => format!("{:.0}k", value / 1000.0),
                Scale::Amount => format!("{value:.0$}", usize::from(step < 1.0)),
            };
            self.line([(LEFT, y_of(value)), (RIGHT, y_of(value))], "grid");
            self.text(LEFT - 6.0, y_of(value) + 4.0, "soft end", label);
        }
        if let Scale::Share { target } = scale {
            self.line([(LEFT, y_of(target)), (RIGHT, y_of(target))], "target");
            self.text(LEFT - 6.0, y_of(target) + 4.0, "strong end", format!("{:.0}%", target * 100.0));
        }

        let mut xs: Vec<f64> = points().map(|point| point.x).collect();
        xs.sort_by(f64::total_cmp);
        let (first, last) = (xs.first().map_or(0.0, |x| x.ln()), xs.last().map_or(0.0, |x| x.ln()));
        let x_of = |x: f64| {
            let along = if last - first > 0.2 { (x.ln() - first) / (last - first) } else { 0.5 };
            LEFT + INSET + along * (RIGHT - LEFT - 2.0 * INSET)
        };
        xs.dedup_by(|next, kept| x_of(*next) - x_of(*kept) < LABEL_SPACING);
        xs.into_iter().for_each(|x| self.text(x_of(x), BOTTOM + 16.0, "soft middle", format!("{x:.0}")));
        self.text((LEFT + RIGHT) / 2.0, BOTTOM + 33.0, "soft middle", x_name);

        for Series { name, colour: index, points } in series {
            let class = |role: &str| format!("{role} {}", colour(*index));
            let spans: Vec<_> = points
                .iter()
                .filter_map(|p| p.interval.map(|e| (x_of(p.x), y_of(e.low), y_of(e.high))))
                .collect();
            let outline = spans
                .iter()
                .map(|&(x, low, _)| (x, low))
                .chain(spans.iter().rev().map(|&(x, _, high)| (x, high)));
            self.add(Shape::Area(path(outline)), &class("band"), "");
            spans.into_iter().for_each(|(x, low, high)| self.line([(x, low), (x, high)], &class("whisker")));
            self.line(points.iter().map(|point| (x_of(point.x), y_of(point.y))), &class("curve"));
            self.legend.push((colour(*index), name.clone()));
        }
        // Last, so that no band covers their tips.
        for Series { name, colour: index, points } in series {
            for Point { x, y, tip, .. } in points {
                self.add(
                    Shape::Dot { x: x_of(*x), y: y_of(*y) },
                    &colour(*index),
                    &format!("{name}, {x:.0}: {tip}"),
                );
            }
        }
        self
    }
}
