//! Totals of delegated work, kept across restarts and shared by concurrent processes.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Home, atomic};

/// DSH's own estimate.
const BYTES_PER_CLOUD_TOKEN: u64 = 4;
/// No agent would have read a whole gigabyte, so one call is credited with a cloud model's window at most.
const MOST_SAVED_BY_ONE_CALL: u64 = 128_000;

/// One finished or failed job.
#[derive(Debug, Clone, Copy, Default)]
pub struct Call<'a> {
    /// `classify`, `translate` and so on.
    pub task: &'a str,
    pub failed: bool,
    pub prompt_tokens: u64,
    pub output_tokens: u64,
    pub seconds: f64,
    /// Text that the caller would otherwise have read or written.
    pub material_bytes: u64,
    /// Text that the caller got instead.
    pub result_bytes: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Totals {
    pub calls: u64,
    pub failures: u64,
    pub prompt_tokens: u64,
    pub output_tokens: u64,
    pub seconds: f64,
    /// An estimate. It falls when a result is longer than its material.
    pub cloud_tokens_saved: i64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stats {
    pub since: Option<Timestamp>,
    #[serde(flatten)]
    pub total: Totals,
    pub tasks: BTreeMap<String, Totals>,
}

impl Totals {
    fn add(&mut self, call: &Call) {
        let replaced = if call.failed { 0 } else { call.material_bytes / BYTES_PER_CLOUD_TOKEN };
        self.calls += 1;
        self.failures += u64::from(call.failed);
        self.prompt_tokens += call.prompt_tokens;
        self.output_tokens += call.output_tokens;
        self.seconds += call.seconds;
        self.cloud_tokens_saved +=
            replaced.min(MOST_SAVED_BY_ONE_CALL) as i64 - (call.result_bytes / BYTES_PER_CLOUD_TOKEN) as i64;
    }
}

fn path(home: &Home) -> PathBuf {
    home.join("stats.json")
}

pub fn read(home: &Home) -> Result<Stats> {
    atomic::read_json(&path(home))
}

/// A job's result is worth more than its statistics: mention an error from this, and go on.
pub fn record(home: &Home, call: &Call) -> Result<()> {
    atomic::update_json(&path(home), |stats: &mut Stats| {
        stats.since.get_or_insert_with(Timestamp::now);
        stats.total.add(call);
        stats.tasks.entry(call.task.into()).or_default().add(call);
        Ok(())
    })
}

pub fn reset(home: &Home) -> Result<()> {
    atomic::update(&path(home), |_| Ok("{}\n".into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn concurrent_writers_lose_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path());
        let call =
            Call { task: "qa", prompt_tokens: 3, material_bytes: 440, result_bytes: 40, ..Call::default() };
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| (0..5).for_each(|_| record(&home, &call).unwrap()));
            }
        });
        let stats = read(&home).unwrap();
        assert_eq!(
            (stats.total.calls, stats.total.prompt_tokens, stats.total.cloud_tokens_saved),
            (40, 120, 4000)
        );
        assert_eq!(stats.tasks["qa"], stats.total);
    }

    #[test]
    fn a_failure_saves_nothing_and_a_huge_log_one_window() {
        let mut totals = Totals::default();
        totals.add(&Call { failed: true, material_bytes: 4000, ..Call::default() });
        assert_eq!((totals.failures, totals.cloud_tokens_saved), (1, 0));
        totals.add(&Call { material_bytes: 1 << 30, ..Call::default() });
        assert_eq!(totals.cloud_tokens_saved, 128_000);
    }
}
