//! `compare` and `report`, on runs saved from simulated models of known skill.

mod compare;
mod page;

use serde_json::{Value, json};

use crate::calibrate::mind;
use crate::sim::{Answer, Builder, Sim};
use crate::support::Bench;

const GOOD: &str = "good:8b";
const POOR: &str = "poor:1b";
const RECALL: [&str; 4] = ["--lines", "15,30", "--strategy", "numbered"];

/// `GOOD` is perfect. `POOR` calls no tool, and mislabels most lines.
fn two_models() -> Builder {
    let (good, poor) = (mind::perfect(), mind::with_recall(1, |_, _| 0.3));
    Sim::ollama().named(GOOD).another_model(POOR).window(16384).respond(move |chat| {
        match (chat.model == GOOD, chat.tools.is_empty()) {
            (true, _) => good(chat),
            (false, true) => poor(chat),
            (false, false) => Answer::text("I would rather not."),
        }
    })
}

/// Saves a run file by hand, for figures that no clock would give twice.
fn save_run(bench: &Bench, id: &str, model: &str, experiment: &str, settings: Value, result: Value) {
    let header = json!({"run": {
        "format": 1, "startedAt": "2027-01-01T00:00:00Z", "experiment": experiment, "model": model,
        "endpoint": "http://127.0.0.1:1", "digest": null, "window": 4096, "seed": 1, "settings": settings,
    }});
    let result = json!({"result": {"complete": true, "data": result}});
    bench.write(bench.home().join(format!("runs/{id}.jsonl")), format!("{header}\n{result}\n"));
}

/// A decode rate of five samples, known to within `margin` of its value.
fn save_speed(bench: &Bench, id: &str, model: &str, output: u32, rate: f64, margin: f64) {
    let rate = json!({"value": rate, "low": rate / (1.0 + margin), "high": rate * (1.0 + margin), "n": 5});
    let point = json!({
        "promptTokens": 512, "askedTokens": 512, "concurrency": 1, "decodeTokPerSec": rate,
        "ttftMs": {"p50": 1, "p90": 1, "p99": 1},
    });
    save_run(bench, id, model, "speed", json!({"output": output}), json!({"points": [point]}));
}

fn token_savior(bench: &Bench, model: &str) {
    let profile = json!({
        "calibratedAt": "2026-12-01T09:00:00Z",
        "capacity": {"contextWindow": 32768, "chunkLines": 40},
        "evidence": {
            "throughputTokPerSec": 230, "appetiteProbe": [{"lines": 30, "recall": 1.0}, {"lines": 60, "recall": 0.7}],
            "kinds": {"classify": "ok", "code": "unusable"},
        },
    });
    let file = json!({"schema": 2, "profiles": {format!("ollama-local::{model}"): profile}});
    bench.write(bench.home().join("calibration.json"), file.to_string());
}
