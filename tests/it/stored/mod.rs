//! What an earlier version stored still opens whole. `0.1.0/` is a home that version wrote while it measured a mock
//! server; its `speed` run was broken off after two rounds. Never edit those files to make a test pass.

use std::path::{Path, PathBuf};

use dsh_bench::measure::recall::RecallReport;
use dsh_bench::measure::tools::ToolsResult;
use dsh_bench::measure::window::WindowReport;
use dsh_bench::store::Home;
use dsh_bench::store::calibration::Calibrations;
use dsh_bench::store::config::Config;
use dsh_bench::store::runs::SavedRun;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::sim::{Answer, MODEL, Sim};
use crate::support::{Bench, NO_ARGS};

const ENDPOINT: &str = "http://127.0.0.1:11434";
const KEY: &str = "local-ollama::sim:1b";

fn old(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/stored/0.1.0").join(name)
}

fn text(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap()
}

fn old_json(name: &str) -> Value {
    serde_json::from_str(&text(&old(name))).unwrap()
}

fn old_runs() -> impl Iterator<Item = PathBuf> {
    old("runs").read_dir().unwrap().map(|file| file.unwrap().path())
}

/// A server with the model that was measured, and a copy of the old home that names it.
fn moved_in() -> (Sim, Bench) {
    let sim = Sim::ollama().native(2048).digest(&"ab".repeat(32)).always(Answer::endless()).start();
    let bench = Bench::new(&sim);
    for file in old_runs().chain(["calibration.json", "stats.json"].map(old)) {
        let copy = bench.home().join(file.strip_prefix(old("")).unwrap());
        bench.write(copy, text(&file).replace(ENDPOINT, &sim.url()));
    }
    (sim, bench)
}

/// Keys may have been added since.
#[track_caller]
fn assert_keeps(now: &Value, then: &Value, place: &str) {
    match then {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, then)| assert_keeps(&now[key], then, &format!("{place}.{key}")));
        }
        Value::Array(items) => {
            (0..).zip(items).for_each(|(index, then)| assert_keeps(&now[index], then, place))
        }
        Value::Number(number) => assert_eq!(now.as_f64(), number.as_f64(), "{place}"),
        _ => assert_eq!(now, then, "{place}"),
    }
}

#[test]
fn a_profile_is_fresh_and_has_every_figure() {
    let profiles = Calibrations::load(&Home::at(old(""))).unwrap().0;
    assert_keeps(&profiles[KEY].to_stored(), &old_json("calibration.json")["profiles"][KEY], "profile");
    let (_sim, bench) = moved_in();
    assert_eq!(bench.json(NO_ARGS)["backends"][0]["models"][0]["calibration"], "fresh");
}

#[test]
fn each_result_reads_back_and_is_listed() {
    fn through<T: Serialize + DeserializeOwned>(result: &Value) -> Value {
        json!(T::deserialize(result).unwrap())
    }
    let (_sim, bench) = moved_in();
    let listed = bench.run(["compare", "--list", "--json"]).ok().stdout;
    for file in old_runs() {
        let run = SavedRun::read(&file).unwrap();
        assert!(listed.contains(&run.id), "{listed}");
        let result = run.result.unwrap_or_default();
        let now = match run.header.experiment.as_str() {
            "window" => through::<WindowReport>(&result),
            "recall" => through::<RecallReport>(&result),
            "tools" => through::<ToolsResult>(&result),
            _ => continue,
        };
        assert!(result.is_object());
        assert_keeps(&now, &result, &run.id);
    }
    bench.run(["report", "--format", "csv", "--out", "-"]).ok().prints(MODEL);
}

#[test]
fn an_unfinished_run_resumes() {
    let (_sim, bench) = moved_in();
    let output = bench.run(["speed", MODEL, "--prompt", "300", "--output", "16", "--json"]).ok();
    output.says("with its 2 samples");
}

#[test]
fn the_totals_are_all_there() {
    let (_sim, bench) = moved_in();
    assert_keeps(&bench.json(["stats"]), &old_json("stats.json"), "stats");
}

#[test]
fn every_setting_keeps_its_value() {
    let config = Config::load(&Home::at(old(""))).unwrap();
    assert_keeps(&json!(config), &toml::from_str(&text(&old("config.toml"))).unwrap(), "config");
}
