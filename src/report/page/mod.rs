//! The report, as one HTML file, as Markdown and as CSV, and its plots alone for the panel.

mod canvas;
mod captions;
mod card;
mod csv;
mod markdown;
mod plots;

use anyhow::Result;
use askama::Template;
use serde::Serialize;

pub use captions::Language;
use card::Card;
use plots::Plots;

use super::compare::{self, Section};
use crate::measure::compare::{Archive, Comparison, DEFAULT_TOLERANCE, Subject, request};
use crate::measure::verify::Verification;
use crate::store::Home;

/// Styles what `plots` returns, and nothing outside it.
pub const PLOTS_CSS: &str = include_str!("plots.css");
const PAGE_CSS: &str = include_str!("page.css");
const TITLE: &str = "dsh-bench report";
const NAMES_IN_A_TITLE: usize = 3;

/// The five plots as an HTML fragment, for a model's name or profile key, or for all. Where there is no data,
/// a plot names the command that measures it.
pub async fn plots(home: &Home, model: Option<&str>, language: Language) -> Result<String> {
    let archive = Archive::load(home)?;
    let subjects = model.map_or_else(|| archive.newest().0, |model| archive.find(model));
    let request = request::newest(home).await;
    Ok(Plots::of(&subjects, request.as_ref(), language).render()?)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Html,
    #[value(alias = "md")]
    Markdown,
    Csv,
}

impl Format {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Html => "html",
            Self::Markdown => "md",
            Self::Csv => "csv",
        }
    }
}

/// Whether a file's text is that of an earlier report, which may be replaced.
pub fn is_report(text: &str) -> bool {
    text.starts_with(&format!("# {TITLE}"))
        || text.starts_with(&csv::HEADER.join(","))
        || text.lines().take(8).any(|line| line.starts_with(r#"<meta name="generator" content="dsh-bench"#))
}

pub struct Report {
    subjects: Vec<Subject>,
    request: Option<Verification>,
    pub comparison: Comparison,
}

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    comparison: &'a Comparison,
    cards: Vec<Card>,
    findings: Vec<String>,
    choices: Vec<[String; 3]>,
    plots: Plots,
    sections: Vec<Section>,
}

impl Report {
    pub fn new(subjects: Vec<Subject>, request: Option<Verification>) -> Self {
        Self { comparison: Comparison::of(&subjects, DEFAULT_TOLERANCE), subjects, request }
    }

    pub fn render(&self, format: Format) -> Result<String> {
        let comparison = &self.comparison;
        let page = Page {
            comparison,
            cards: self.subjects.iter().map(Card::of).collect(),
            findings: compare::findings(comparison),
            choices: compare::choices(comparison),
            plots: Plots::of(&self.subjects, self.request.as_ref(), Language::English),
            sections: compare::sections(comparison),
        };
        let text = match format {
            Format::Html => page.render()?,
            Format::Markdown => markdown::render(&page, self.request.as_ref()),
            Format::Csv => csv::render(self)?,
        };
        Ok(super::terminal::printable(text.trim_end()) + "\n")
    }
}

impl Page<'_> {
    fn title(&self) -> String {
        match &self.cards[..] {
            [card] => card.name.clone(),
            cards if cards.len() > NAMES_IN_A_TITLE => format!("{} models compared", cards.len()),
            cards => format!(
                "{} compared",
                cards.iter().map(|card| card.name.as_str()).collect::<Vec<_>>().join(", ")
            ),
        }
    }

    fn byline(&self) -> String {
        let sources = self.comparison.subjects.iter().flat_map(|subject| &subject.sources);
        let day =
            sources.filter_map(|source| source.at.get(..10)).max().map(|day| format!(", measured {day}"));
        format!("dsh-bench {}{}", env!("CARGO_PKG_VERSION"), day.unwrap_or_default())
    }

    fn legend(&self) -> &'static str {
        if self.cards.len() > 1 { compare::LEGEND } else { "Brackets hold 95% intervals." }
    }
}
