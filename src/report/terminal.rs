//! Pieces that every terminal view shares.

use std::io::IsTerminal;
use std::time::Duration;

use comfy_table::{ColumnConstraint, ContentArrangement, Table, Width, presets};
use indicatif::{ProgressBar, ProgressStyle};
use regex::{Captures, regex};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::engine::llm::Usage;
use crate::store::calibration::Estimate;
use crate::util::{counted, locked};

pub const NOT_MEASURED: &str = "not measured";
const NO_BREAK_SPACE: &str = "\u{A0}";
/// The spaces around a cell.
const PADDING: usize = 2;
/// A run's id fits. Anything longer, such as a Chinese sentence, may be broken.
const LONGEST_WORD: usize = 36;
const NARROWEST_COLUMN: usize = 10;

/// Text from models and logs must not move the cursor or retitle the window.
pub fn printable(text: &str) -> String {
    text.replace("\r\n", "\n").replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{FFFD}")
}

/// One line of at most `columns` cells, with a mark where the text was longer. A Chinese character takes two.
pub fn excerpt(text: &str, columns: usize) -> String {
    let line = text.split_whitespace().take(columns).collect::<Vec<_>>().join(" ");
    if line.width() <= columns {
        return line;
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(1);
        used < columns
    };
    line.chars().take_while(fits).chain(['…']).collect()
}

/// Columns without borders, as wide as the terminal at most. An empty `header` gives a table without one.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    table_within(Table::new().width(), header, rows)
}

fn table_within(width: Option<u16>, header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let header = (!header.is_empty()).then(|| header.iter().map(|&name| name.into()).collect());
    let plain = |cell: &String| printable(cell).replace('\t', " ");
    let mut rows: Vec<Vec<_>> =
        header.into_iter().chain(rows).map(|row| row.iter().map(plain).collect()).collect();
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    let Some(width) = width.filter(|&width| width > 0) else { return table.add_rows(rows).trim_fmt() };

    // An id or an interval that is broken over two lines can't be copied, and is hard to read.
    let room = |floors: &[usize]| floors.iter().map(|floor| floor + PADDING).sum::<usize>() <= width.into();
    let joined: Vec<Vec<_>> =
        rows.iter().map(|row| row.iter().map(|cell| joined_brackets(cell)).collect()).collect();
    if room(&longest_words(&joined)) {
        rows = joined;
    }
    let mut floors = longest_words(&rows);
    // The first column names the row, so it gives way last.
    while !room(&floors)
        && let Some(widest) =
            (0..floors.len()).filter(|&i| floors[i] > NARROWEST_COLUMN).max_by_key(|&i| (i > 0, floors[i]))
    {
        floors[widest] -= 1;
    }
    let floor = |floor: usize| ColumnConstraint::LowerBoundary(Width::Fixed((floor + PADDING) as u16));
    table.add_rows(rows).set_width(width).set_content_arrangement(ContentArrangement::Dynamic);
    if room(&floors) {
        table.set_constraints(floors.into_iter().map(floor));
    }
    table.trim_fmt().replace(NO_BREAK_SPACE, " ")
}

fn joined_brackets(cell: &str) -> String {
    regex!(r"\([-+0-9][^()\n]{0,24}\)")
        .replace_all(cell, |found: &Captures| found[0].replace(' ', NO_BREAK_SPACE))
        .into()
}

/// For each column, the width that breaks no word.
fn longest_words(rows: &[Vec<String>]) -> Vec<usize> {
    let longest = |column: usize| {
        let words = rows.iter().filter_map(|row| row.get(column)).flat_map(|cell| cell.split([' ', '\n']));
        words.map(UnicodeWidthStr::width).max().unwrap_or(0).clamp(1, LONGEST_WORD)
    };
    (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(longest).collect()
}

/// A bar of `width` cells for a share between 0 and 1.
pub fn bar(share: f64, width: usize) -> String {
    let filled = (share.clamp(0.0, 1.0) * width as f64).round() as usize;
    "█".repeat(filled) + &"░".repeat(width - filled)
}

/// Three significant digits, or all the whole ones.
pub fn number(value: f64) -> String {
    let decimals = [100.0, 10.0].iter().position(|&least| value.abs() >= least).unwrap_or(2);
    format!("{value:.decimals$}")
}

/// `412 (398–427, n=5)`
pub fn estimate(estimate: Option<Estimate>) -> String {
    estimate.map_or(NOT_MEASURED.into(), |e| {
        format!("{} ({}–{}, n={})", number(e.value), number(e.low), number(e.high), e.n)
    })
}

/// A share in percent, with no sign. Only all reads as 100, and only none as 0.
pub fn percentage(share: f64) -> String {
    match share * 100.0 {
        near @ (..=0.5 | 99.5..) if 0.0 < share && share < 1.0 => format!("{:.1}", near.clamp(0.1, 99.9)),
        other => format!("{other:.0}"),
    }
}

/// A change of a share, in points: `+7`, `0`, `-21`.
pub fn points(change: f64) -> String {
    let points = (change * 100.0).round_ties_even();
    if points == 0.0 { "0".into() } else { format!("{points:+}") }
}

/// `92% (85–96%, n=4)`
pub fn percent(estimate: Option<Estimate>) -> String {
    estimate.map_or(NOT_MEASURED.into(), |e| {
        format!("{}% ({}–{}%, n={})", percentage(e.value), percentage(e.low), percentage(e.high), e.n)
    })
}

pub fn or_not_measured(value: Option<impl ToString>) -> String {
    value.map_or(NOT_MEASURED.into(), |value| value.to_string())
}

pub fn spent(usage: &Usage) -> String {
    let Usage { requests, prompt_tokens, output_tokens, seconds, .. } = usage;
    let requests = counted(*requests, "request");
    format!("{requests}, {prompt_tokens} prompt and {output_tokens} output tokens, {seconds:.0} s")
}

/// What a long job is doing, on stderr: a spinner on a terminal, else a line for each stage.
pub struct Progress {
    spinner: Option<ProgressBar>,
    stage: std::sync::Mutex<String>,
}

impl Progress {
    pub fn start() -> Self {
        let spinner = std::io::stderr().is_terminal().then(|| {
            let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}");
            let spinner = ProgressBar::new_spinner().with_style(style.expect("the template is valid"));
            spinner.enable_steady_tick(Duration::from_millis(200));
            spinner
        });
        Self { spinner, stage: Default::default() }
    }

    /// The words before a colon are the stage.
    pub fn show(&self, message: &str) {
        let message = printable(message);
        if let Some(spinner) = &self.spinner {
            return spinner.set_message(message);
        }
        let stage = message.split(':').next().unwrap_or_default();
        if std::mem::replace(&mut *locked(&self.stage), stage.into()) != stage {
            let _ = std::io::Write::write_all(&mut std::io::stderr(), format!("{message}\n").as_bytes());
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(spinner) = &self.spinner {
            spinner.finish_and_clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_narrow_table_breaks_no_id_and_no_interval() {
        let id = "20270102-114708-52132-calibration";
        let row = [id, "通义千问:7b", "some words before 92% (85–96%, n=4) and after"].map(String::from);
        for width in [50, 70, 80] {
            let text = table_within(Some(width), &["run", "model", "share"], [row.to_vec()]);
            assert!(text.lines().all(|line| line.width() <= width.into()), "{text}");
            assert!(
                width == 50 || [id, &row[1], "(85–96%, n=4)"].iter().all(|part| text.contains(part)),
                "{text}"
            );
        }
    }

    #[test]
    fn controls_in_a_cell_do_not_shift_its_neighbours() {
        let rows = [["\x1b\t中", "a"], ["1234", "b"]].map(|row| row.map(String::from).into());
        assert_eq!(table_within(None, &[], rows), " \u{FFFD} 中  a\n 1234  b");
    }

    #[test]
    fn an_excerpt_counts_cells() {
        assert_eq!([excerpt("仓库\n 盘点改期", 8), excerpt("a\nb", 3)], ["仓库 盘…", "a b"]);
    }

    #[test]
    fn rounding_never_hides_a_failure() {
        assert_eq!([0.0, 0.0001, 0.5, 0.9999, 1.0].map(percentage), ["0", "0.1", "50", "99.9", "100"]);
        assert_eq!([-0.001, 0.07, -0.21].map(points), ["0", "+7", "-21"]);
    }
}
