use std::time::Duration;

use super::*;
use crate::sim::MODEL;

fn calibrated(sim: &Sim, capacity: Value, digest: &str) -> Bench {
    let estimate = |value: f64| json!({"value": value, "low": value - 0.1, "high": value, "n": 4});
    let profile = json!({
        "env": {"endpoint": sim.url(), "modelDigest": digest.repeat(32)},
        "capacity": capacity,
        "evidence": {
            "window": {"inForce": 4096},
            "speed": {"prefillTokPerSec": estimate(100.0), "decodeTokPerSec": estimate(10.0)},
            "bite": {"recall": estimate(0.93), "reachedTarget": true, "provisional": false},
            "kinds": {"classify": "ok", "qa": "unusable"},
        },
    });
    let bench = Bench::new(sim);
    let stored = json!({"schema": 2, "profiles": {format!("ollama-local::{MODEL}"): profile}});
    bench.write(bench.home().join("calibration.json"), stored.to_string());
    bench.write("app.log", distinct_lines(60));
    bench
}

fn capacity(lines: usize, strategy: &str, concurrency: usize) -> Value {
    json!({"contextWindow": 8192, "chunkLines": lines, "strategy": strategy, "concurrency": concurrency})
}

fn chunk_sizes(sim: &Sim) -> Vec<usize> {
    sim.chats().iter().map(|chat| chat.last().lines().count()).collect()
}

#[test]
fn no_mode_or_option_exceeds_the_measured_chunk_size() {
    for (options, sizes) in
        [(["--mode", "a"], [40, 20]), (["--mode", "fast"], [50, 10]), (["--chunk-lines", "99"], [50, 10])]
    {
        let sim = Sim::ollama().respond(label_by_keyword).start();
        let bench = calibrated(&sim, capacity(50, "numbered", 1), "a1");
        let output = bench.run(classify("app.log", &[&["--labels", LABELS], &options[..]].concat())).ok();
        output.prints("20 timeout").prints("measured accuracy 93%").says("about ");
        assert_eq!(chunk_sizes(&sim), sizes);
        assert!(asks_for(&sim.chats()[0], "1"));
    }
}

#[test]
fn one_line_a_request_shares_a_prefix_and_runs_side_by_side() {
    let sim = Sim::ollama()
        .slots(4)
        .respond(|chat| label_by_keyword(chat).delay(Duration::from_millis(50)))
        .start();
    let result =
        calibrated(&sim, capacity(1, "echoed", 4), "a1").json(classify("app.log", &["--labels", LABELS]));
    assert_eq!(rows(&result).iter().map(|row| row.1).collect::<Vec<_>>(), [20; 3]);
    assert!((2..=4).contains(&sim.peak_concurrency()));
    let chats = sim.chats();
    assert!(
        chats.len() == 60
            && chats
                .iter()
                .all(|chat| (chat.system(), &chat.schema) == (chats[0].system(), &chats[0].schema))
    );
}

#[test]
fn a_model_that_picks_well_proposes_its_labels() {
    let sim = Sim::ollama().respond(label_by_keyword).start();
    let result = calibrated(&sim, capacity(60, "numbered", 1), "a1").json(classify("app.log", &[]));
    assert_eq!(rows(&result).iter().map(|row| row.1).collect::<Vec<_>>(), [20; 3]);
    assert!(asks_for(&sim.chats()[0], "labels") && sim.chats().len() == 2);
}

#[test]
fn a_stale_profile_is_not_used() {
    let sim = Sim::ollama().respond(label_by_keyword).start();
    let result =
        calibrated(&sim, capacity(50, "numbered", 1), "ff").json(classify("app.log", &["--labels", LABELS]));
    assert_eq!((chunk_sizes(&sim), &result["ledger"]["calibration"]), (vec![20; 3], &json!("stale")));
    assert!(notes(&result).contains("cautious defaults"));
}

#[test]
fn an_unusable_kind_is_said_first() {
    let sim = Sim::ollama().start();
    let bench = calibrated(&sim, capacity(50, "numbered", 1), "a1");
    let output = bench.run(["delegate", "Why?", "--kind", "qa", "--path", "app.log"]).ok();
    assert!(output.stdout.starts_with("warning: calibration rates sim:1b unusable for qa"), "{output}");
}

#[test]
fn a_profile_with_no_chunk_size_counts_as_none() {
    let sim = Sim::ollama().respond(label_by_keyword).start();
    let bench = calibrated(&sim, json!({"contextWindow": 8192}), "a1");
    let result = bench.json(classify("app.log", &["--labels", LABELS]));
    assert_eq!((chunk_sizes(&sim), &result["ledger"]["calibration"]), (vec![20; 3], &json!("none")));
    assert!(notes(&result).contains("cautious defaults"));
}

#[test]
fn a_summary_keeps_to_the_measured_chunk_size_down_to_ten_lines() {
    for (measured, sizes) in [(20, &[20; 3][..]), (1, &[10; 6])] {
        let sim = Sim::ollama().always(Answer::json(json!({"points": []}))).start();
        let bench = calibrated(&sim, capacity(measured, "numbered", 1), "a1");
        bench.run(["delegate", "Summarise", "--kind", "summary", "--path", "app.log"]).ok();
        let sent: Vec<_> = sim.chats().iter().map(|chat| chat.last().matches(" while ").count()).collect();
        assert_eq!(sent, sizes);
    }
}

#[test]
fn extract_keeps_to_the_measured_chunk_size() {
    let sim = Sim::ollama().always(Answer::json(json!({"records": []}))).start();
    let bench = calibrated(&sim, capacity(5, "numbered", 1), "a1");
    bench.run(["delegate", "List them", "--kind", "extract", "--fields", "a", "--path", "app.log"]).ok();
    let sizes: Vec<_> = sim.chats().iter().map(|chat| chat.last().matches(" while ").count()).collect();
    assert_eq!(sizes, [5; 12]);
}
