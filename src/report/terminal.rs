//! Pieces that every terminal view shares.

use std::io::IsTerminal;
use std::time::Duration;

use comfy_table::{ContentArrangement, Table, presets};
use indicatif::{ProgressBar, ProgressStyle};

use crate::engine::llm::Usage;
use crate::store::calibration::Estimate;

pub const NOT_MEASURED: &str = "not measured";

/// Text from models and logs must not move the cursor or retitle the window.
pub fn printable(text: &str) -> String {
    text.replace("\r\n", "\n").replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{FFFD}")
}

/// Columns without borders. An empty `header` gives a table without one.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    if !header.is_empty() {
        table.set_header(header.to_vec());
    }
    table.add_rows(rows);
    table.trim_fmt()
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

/// `92% (85–96%, n=4)`
pub fn percent(estimate: Option<Estimate>) -> String {
    estimate.map_or(NOT_MEASURED.into(), |e| {
        format!("{:.0}% ({:.0}–{:.0}%, n={})", e.value * 100.0, e.low * 100.0, e.high * 100.0, e.n)
    })
}

pub fn or_not_measured(value: Option<impl ToString>) -> String {
    value.map_or(NOT_MEASURED.into(), |value| value.to_string())
}

pub fn spent(usage: &Usage) -> String {
    let Usage { requests, prompt_tokens, output_tokens, seconds, .. } = usage;
    format!("{requests} requests, {prompt_tokens} prompt and {output_tokens} output tokens, {seconds:.0} s")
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
        if std::mem::replace(&mut *self.stage.lock().expect("showing doesn't panic"), stage.into()) != stage {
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
