//! calibration.json: merging, staleness and TokenSavior's files.

use dsh_bench::store::identity::sha256_hex;
use serde_json::json;

use super::{listed_state, mind, stored};
use crate::sim::{MODEL, Sim};
use crate::support::{Bench, NO_ARGS};

const KEY: &str = "local-ollama::sim:1b";

fn token_savior(endpoint: &str) -> String {
    format!(
        r#"{{"schema": 2, "mine": [1.10, 1e3], "profiles": {{"ollama-local::{MODEL}": {{
  "calibratedAt": "2026-09-01T09:00:00Z", "calibratedBy": "agent",
  "env": {{"endpoint": "{endpoint}/v1", "vramGB": 24, "modelDigest": null}},
  "capacity": {{"contextWindow": 32768, "maxChars": 60000, "chunkLines": 40, "maxRows": 12}},
  "evidence": {{"throughputTokPerSec": 230, "appetiteProbe": [{{"lines": 30, "recall": 1.0}}], "kinds": {{"qa": "untested"}}}},
  "notes": "手工标定"}}}}}}"#
    )
}

#[test]
fn token_saviors_file_opens_counts_as_uncalibrated_and_survives_a_write() {
    let sim = Sim::ollama().start();
    let bench = Bench::new(&sim);
    let (path, original) = (bench.home().join("calibration.json"), token_savior(&sim.url()));
    let utf16: Vec<u8> = format!("\u{feff}{original}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    bench.write(&path, utf16);
    let model = &bench.json(NO_ARGS)["backends"][0]["models"][0];
    assert_eq!(model["calibration"], "none");
    assert!(model["calibrationNotes"].to_string().contains("TokenSavior"));

    let result = bench.json([MODEL]);
    let (file, before): (_, serde_json::Value) = (stored(&bench), serde_json::from_str(&original).unwrap());
    assert_eq!(file["profiles"][KEY], result["profile"]);
    assert_eq!(file["profiles"]["ollama-local::sim:1b"], before["profiles"]["ollama-local::sim:1b"]);
    assert!(bench.read(&path).contains("[1.10, 1e3]"));
    assert_eq!(listed_state(&bench), "fresh");
}

#[test]
fn a_new_calibration_keeps_notes_unknown_keys_and_its_provider_name() {
    let sim = Sim::ollama().start();
    let bench = Bench::new(&sim);
    bench.json([MODEL, "--provider", "mine"]);
    let mut file = stored(&bench);
    let profile = &mut file["profiles"]["mine::sim:1b"];
    (profile["notes"], profile["owner"]) = (json!("keep"), json!("ops"));
    profile["capacity"]["extra"] = json!(7);
    bench.write(bench.home().join("calibration.json"), file.to_string());
    let result = bench.json([MODEL]);
    let profile = &result["profile"];
    assert_eq!(
        json!([result["key"], profile["notes"], profile["owner"], profile["capacity"]["extra"]]),
        json!(["mine::sim:1b", "keep", "ops", 7])
    );
}

#[test]
fn a_file_that_does_not_parse_is_never_overwritten_and_costs_no_tokens() {
    for broken in [r#"{"schema": 2, "profiles": {"#, r#"{"schema": 3, "profiles": {}}"#] {
        let sim = Sim::ollama().start();
        let bench = Bench::new(&sim);
        let path = bench.write(bench.home().join("calibration.json"), broken);
        bench.run([MODEL]).fails().says("left as it is");
        assert_eq!((bench.read(path).as_str(), sim.chats().len()), (broken, 0));
        assert_eq!(listed_state(&bench), "none");
    }
}

#[test]
fn a_profile_that_was_edited_into_something_else_keeps_its_key() {
    let sim = Sim::ollama().start();
    let bench = Bench::new(&sim);
    let edited = json!({"capacity": {"chunkLines": "forty"}, "notes": "keep"});
    bench.write(
        bench.home().join("calibration.json"),
        json!({"schema": 2, "profiles": {KEY: edited}}).to_string(),
    );
    assert_eq!(bench.json([MODEL])["key"], "local-ollama-2::sim:1b");
    assert_eq!(stored(&bench)["profiles"][KEY], edited);
    bench.run(NO_ARGS).ok().says(KEY).says("capacity.chunkLines");
    assert_eq!(bench.json([MODEL, "--provider", "local-ollama"])["profile"]["notes"], "keep");
}

#[test]
fn only_another_model_or_the_servers_own_window_makes_a_profile_stale() {
    let sim = Sim::ollama().digest("aa").start();
    let bench = Bench::new(&sim);
    bench.json([MODEL]);
    assert_eq!(listed_state(&bench), "fresh");
    bench.json(["recall", MODEL, "--context", "5000", "--lines", "4", "--strategy", "numbered"]);
    assert_eq!(listed_state(&bench), "fresh");
    sim.unload();
    assert_eq!(listed_state(&bench), "fresh");
    sim.reconfigure(|sim| sim.digest("bb"));
    assert_eq!(listed_state(&bench), "stale");

    let sim = Sim::llama().start();
    let bench = Bench::new(&sim);
    assert_eq!(bench.json([MODEL])["profile"]["env"]["digestSource"], "weak");
    sim.reconfigure(|sim| sim.window(8192));
    assert_eq!(listed_state(&bench), "stale");
}

#[test]
fn a_gguf_file_is_identified_by_its_hash() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("model.gguf");
    std::fs::write(&file, "weights").unwrap();
    let sim = Sim::llama().model_path(&file).start();
    let bench = Bench::new(&sim);
    assert_eq!(bench.json([MODEL])["profile"]["env"]["modelDigest"], sha256_hex("weights"));
    assert_eq!(bench.json(NO_ARGS)["backends"][0]["models"][0]["digest"], sha256_hex("weights"));
    std::fs::write(&file, "other weights").unwrap();
    assert_eq!(listed_state(&bench), "stale");
}

#[test]
fn eight_calibrations_on_one_home_lose_nothing() {
    let sims: Vec<_> = (0..8).map(|_| Sim::vllm().start()).collect();
    let bench = Bench::new(&sims[0]);
    let runs: Vec<_> = sims.iter().map(|sim| bench.spawn([MODEL, "--endpoint", &sim.url()])).collect();
    runs.into_iter().for_each(|run| drop(run.finish().ok()));
    assert_eq!(stored(&bench)["profiles"].as_object().unwrap().len(), 8);
}

#[test]
fn a_profile_for_token_savior_has_the_window_in_force_and_leaves_ours_alone() {
    let sim = Sim::ollama().respond(mind::perfect()).start();
    let bench = Bench::new(&sim);
    bench.json([MODEL]);
    let capacity = &bench.json([MODEL, "--strategy", "table"])["profile"]["capacity"];
    assert_eq!(json!([capacity["contextWindow"], capacity["strategy"]]), json!([4096, "table"]));
    assert_eq!(stored(&bench)["profiles"][KEY]["capacity"]["contextWindow"], 32768);
}

#[test]
fn an_api_key_is_used_and_never_printed_or_stored() {
    let sim = Sim::vllm().api_key("s3cret-key").start();
    let bench = Bench::new(&sim).env("DSH_BENCH_API_KEY", "s3cret-key");
    let output = bench.run([MODEL, "--json"]).ok();
    let files = ignore::WalkBuilder::new(bench.home()).standard_filters(false).build().flatten();
    let written: String = files.filter_map(|file| std::fs::read_to_string(file.path()).ok()).collect();
    assert!(written.contains(MODEL) && !format!("{written}{output:?}").contains("s3cret"));
}
