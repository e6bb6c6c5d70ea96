//! The totals of delegated work.

use super::terminal::table;
use crate::store::stats::{Stats, Totals};

pub fn render(stats: &Stats) -> String {
    let Some(since) = stats.since else {
        return "Nothing has been delegated yet.".into();
    };
    let header =
        ["task", "calls", "failed", "local tokens in", "out", "seconds", "cloud tokens saved (estimate)"];
    let rows = stats.tasks.iter().map(|(task, totals)| row(task, totals)).chain([row("all", &stats.total)]);
    format!("Since {}\n{}", since.strftime("%F"), table(&header, rows))
}

fn row(task: &str, totals: &Totals) -> Vec<String> {
    let counts = [totals.calls, totals.failures, totals.prompt_tokens, totals.output_tokens];
    let last = [format!("{:.0}", totals.seconds), totals.cloud_tokens_saved.to_string()];
    [task.into()].into_iter().chain(counts.map(|count| count.to_string())).chain(last).collect()
}
