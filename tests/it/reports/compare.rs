use std::ops::Range;

use serde_json::{Value, json};

use super::{GOOD, POOR, RECALL, save_run, save_speed, token_savior, two_models};
use crate::support::Bench;

#[track_caller]
fn entry<'a>(list: &'a Value, key: &str, value: &str) -> &'a Value {
    let found = list.as_array().unwrap().iter().find(|entry| entry[key] == value);
    found.unwrap_or_else(|| panic!("no {key} is {value} in {list:#}"))
}

#[track_caller]
fn difference<'a>(comparison: &'a Value, figure: &str) -> &'a Value {
    &entry(&comparison["rows"], "name", figure)["differences"][1]
}

#[test]
fn two_models_are_compared_on_the_cases_that_they_share() {
    let sim = two_models().start();
    let bench = Bench::new(&sim);
    for model in [GOOD, POOR] {
        bench.json([model]);
        bench.json(["recall", model].iter().chain(&RECALL));
    }
    bench.json(["tools", GOOD]);
    let few = bench.json(["tools", POOR, "--only", "selection,arguments"]);
    drop(sim);

    let comparison = bench.json(["compare", GOOD, POOR]);
    let (tools, recall) =
        (difference(&comparison, "scenarios"), difference(&comparison, "numbered, chunks of 30"));
    for test in [tools, recall] {
        assert_eq!([&test["outcome"], &test["method"]], ["worse", "paired"], "{test}");
    }
    assert_eq!(tools["change"]["n"], few["total"]);
    assert_eq!(difference(&comparison, "qa")["outcome"], "noise");
    assert_eq!(difference(&comparison, "working window")["outcome"], "same");
    for task in ["agent", "classify"] {
        assert_eq!(entry(&comparison["advice"], "task", task)["choice"], GOOD);
    }
    bench.run(["compare"]).ok().prints(GOOD).prints(POOR).prints("driving DSH");
    bench.run(["compare", GOOD, POOR, "--fail-on-regression"]).exits(1).says("scenarios");
    bench.run(["compare", "--fail-on-regression"]).exits(2).says("name one");
}

fn save_tools(bench: &Bench, model: &str, captured: bool, cases: usize, passes: Range<usize>) {
    let case = |id: usize| {
        json!({"id": id.to_string(), "category": "c", "pass": passes.contains(&id),
            "firstPromptTokens": 1, "usage": {}, "transcript": [], "givenTurns": 0})
    };
    let result = json!({"model": model, "window": 4096, "captured": captured, "passed": 0, "total": cases,
        "categories": {}, "failures": {}, "cases": (0..cases).map(case).collect::<Value>(), "notRun": [], "usage": {}});
    save_run(bench, model, model, "tools", json!({}), result);
}

#[test]
fn a_fit_model_is_chosen_though_most_took_another_test_and_failed() {
    let bench = Bench::offline();
    save_tools(&bench, "poor", false, 40, 0..3);
    save_tools(&bench, "poorer", false, 40, 0..1);
    save_tools(&bench, "able", true, 40, 0..39);
    assert_eq!(entry(&bench.json(["compare"])["advice"], "task", "agent")["choice"], "able");
}

#[test]
fn a_higher_score_on_easier_cases_does_not_win() {
    let bench = Bench::offline();
    save_tools(&bench, "lucky", false, 200, 20..200);
    save_tools(&bench, "able", false, 40, 0..35);
    let comparison = bench.json(["compare", "lucky", "able"]);
    assert_eq!(entry(&comparison["advice"], "task", "agent")["choice"], "able");
}

#[test]
fn only_a_real_loss_is_a_regression() {
    let cases = [
        (64, 70.0, 0.02, "worse", 1),
        (64, 130.0, 0.02, "better", 0),
        (64, 70.0, 0.8, "noise", 0),
        (64, 94.0, 0.01, "small", 0),
        (512, 70.0, 0.02, "not-comparable", 2),
    ];
    for (output, rate, margin, outcome, code) in cases {
        let bench = Bench::offline();
        save_speed(&bench, "1-speed", "m", 64, 1000.0, 0.01);
        save_speed(&bench, "2-speed", "m", 64, 100.0, 0.01);
        save_speed(&bench, "3-speed", "m", output, rate, margin);
        let comparison = bench.run(["compare", "m", "--fail-on-regression", "--json"]).exits(code).json();
        assert_eq!(difference(&comparison, "decode at 512")["outcome"], outcome);
        bench.run(["compare", "m"]).ok();
        if outcome == "small" {
            bench.run(["compare", "--fail-on-regression", "--tolerance", "3"]).exits(1);
        }
    }
}

#[test]
fn runs_are_named_by_id_or_file_and_namesakes_are_told_apart() {
    let bench = Bench::offline();
    save_speed(&bench, "11-speed", "m", 64, 100.0, 0.01);
    save_speed(&bench, "12-speed", "m", 64, 50.0, 0.01);
    let saved = bench.read(bench.home().join("runs/11-speed.jsonl"));
    bench.write("基线 run.jsonl", format!("\u{FEFF}{}", saved.replace('\n', "\r\n")));
    for baseline in ["11-speed", "11", "基线 run.jsonl"] {
        let comparison = bench.json(["compare", baseline, "m"]);
        assert_eq!(difference(&comparison, "decode at 512")["change"]["value"], -0.5);
        assert_ne!(comparison["subjects"][0]["name"], comparison["subjects"][1]["name"]);
    }
    bench.run(["compare", "--list"]).ok().prints("11-speed").prints("12-speed");
    bench.run(["compare", "1", "m"]).exits(1).says("2 runs start with");
    bench.run(["compare", "11"]).exits(1).says("nothing to compare");
    bench.run(["compare", "m", "other"]).exits(1).says("--list");
    bench.run(["compare", "m", "other", "--fail-on-regression"]).exits(2).says("--list");
    bench.run(["compare"].iter().chain(&["m"; 9])).exits(1).says("at most 8");
    bench.write("cut.jsonl", saved.lines().next().unwrap());
    bench.run(["compare", "m", "cut.jsonl"]).exits(1).says("before it had a result");
    bench.write(bench.home().join("runs/13-speed.jsonl"), saved.lines().next().unwrap());
    bench.run(["compare", "m"]).ok().says("Left out: the run 13-speed");
    bench.write("notes.txt", "hello");
    bench.run(["compare", "m", "notes.txt"]).exits(1).says("not a saved run");
    Bench::offline().run(["compare"]).exits(1).says("nothing has been measured");
}

#[test]
fn runs_of_other_weights_are_not_credited_to_a_profile() {
    let sim = two_models().start();
    let bench = Bench::new(&sim);
    bench.json([POOR]);
    sim.reconfigure(|sim| sim.digest(&"ff".repeat(32)));
    bench.json(["recall", POOR].iter().chain(&RECALL));
    let comparison = bench.json(["compare", POOR]);
    let experiments = |index: usize| {
        let sources = comparison["subjects"][index]["sources"].as_array().unwrap();
        sources.iter().map(|source| source["experiment"].clone()).collect::<Value>()
    };
    assert_eq!([experiments(0), experiments(1)], [json!(["calibration"]), json!(["recall"])]);
}

#[test]
fn token_saviors_figures_are_shown_but_never_judged_against_ours() {
    let sim = two_models().start();
    let bench = Bench::new(&sim);
    token_savior(&bench, "old:7b");
    bench.json(["recall", GOOD, "--lines", "30", "--strategy", "table"]);
    let comparison = bench
        .run(["compare", "ollama-local::old:7b", GOOD, "--fail-on-regression", "--json"])
        .exits(2)
        .json();
    let row = entry(&comparison["rows"], "name", "table, chunks of 30, TokenSavior's probe");
    assert_eq!((&row["readings"][0]["value"], &row["readings"][1]), (&json!(1.0), &Value::Null));
    assert_eq!(entry(&comparison["advice"], "task", "classify")["choice"], "old:7b");
    assert_eq!(entry(&comparison["advice"], "task", "code")["choice"], Value::Null);
}

#[test]
fn of_many_models_and_runs_the_newest_are_shown_and_all_are_listed() {
    let bench = Bench::offline();
    for model in 0..10 {
        for (run, rate) in [300.0, 200.0, 100.0].into_iter().enumerate() {
            save_speed(&bench, &format!("{model}-{run}"), &format!("m{model}"), 64, rate, 0.01);
        }
    }
    let header = bench.read(bench.home().join("runs/9-0.jsonl")).lines().next().unwrap().replace("m9", "cut");
    bench.write(
        bench.home().join("runs/9-9.jsonl"),
        format!("\u{FEFF}{header}\r\n{{\"result\":{{\"complete\":true"),
    );
    let comparison = bench.run(["compare", "--json"]).ok().says("not 2 older").json();
    assert_eq!([&comparison["subjects"][0]["name"], &comparison["subjects"][7]["name"]], ["m2", "m9"]);
    assert_eq!(comparison["rows"][0]["readings"][0]["value"], 100.0);
    assert_eq!(difference(&bench.json(["compare", "m0"]), "decode at 512")["change"]["value"], -0.5);

    let runs = &bench.json(["compare", "--list"])["runs"];
    assert_eq!([&runs[29]["complete"], &runs[30]["complete"]], [true, false]);
    assert_eq!([&runs[30]["id"], &runs[30]["model"]], ["9-9", "cut"]);
}
