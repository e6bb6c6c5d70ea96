//! `dsh-bench` with no arguments.

use serde_json::json;

use crate::sim::{Flavour, MODEL, Sim};
use crate::support::{Bench, NO_ARGS};

#[test]
fn every_flavour_is_listed_with_no_token_generated_and_no_model_loaded() {
    for flavour in Flavour::ALL {
        let sim = Sim::of(flavour).loaded(false).start();
        let listing = Bench::at(&(sim.url() + "/v1/")).json(NO_ARGS);
        let backend = &listing["backends"][0];
        assert_eq!((&backend["kind"], &backend["endpoint"]), (&json!(flavour.kind()), &json!(sim.url())));
        let model = &backend["models"][0];
        assert_eq!(
            [&model["id"], &model["remote"], &model["calibration"]],
            [&json!(MODEL), &json!(false), &json!("none")]
        );
        assert!(model.get("digest").is_some() && model.get("nativeContext").is_some());
        assert!(sim.requests().iter().all(|request| request.method == "GET" || request.path == "/api/show"));
    }
}

#[test]
fn the_table_shows_what_a_model_has_and_where_it_runs() {
    let sim = Sim::ollama()
        .native(8192)
        .vision()
        .persona("You are Mario.")
        .another_model("big:120b")
        .cloud()
        .start();
    let table = Bench::new(&sim).run(NO_ARGS).ok().stdout;
    for (model, words) in
        [(MODEL, &["Q4_K_M", "8192", "tools", "vision", "persona", "local"][..]), ("big:120b", &["cloud"])]
    {
        let row = table.lines().find(|line| line.contains(model)).unwrap();
        assert!(words.iter().all(|word| row.contains(word)), "{table}");
    }
}

#[test]
fn a_models_name_cannot_steer_the_terminal() {
    let sim = Sim::openai().named("odd\x1b]0;title\x07").start();
    let bench = Bench::new(&sim);
    for output in [bench.run(NO_ARGS).ok().prints("odd"), bench.run(["route", "missing"]).fails().says("odd")]
    {
        assert!(!output.to_string().contains(['\x1b', '\x07']), "{output:?}");
    }
}

#[test]
fn each_way_of_finding_no_backend_has_its_next_step() {
    let site = Sim::openai().route("/v1/models", 200, json!("<h1>Welcome</h1>")).start();
    let (loading, locked) = (Sim::llama().starting(true).start(), Sim::llama().api_key("right-key").start());
    Bench::offline().run(NO_ARGS).fails().says("nothing answers").says("ollama serve");
    Bench::new(&site).run(NO_ARGS).fails().says("not as a model server").says("--endpoint");
    Bench::new(&loading).run(NO_ARGS).fails().says("still loading").says("wait");
    Bench::new(&locked).run(NO_ARGS).fails().says("--api-key");
    Bench::at("htp://127.0.0.1").run(NO_ARGS).exits(2).says("http://127.0.0.1:11434");
}

#[test]
fn the_key_comes_from_a_flag_the_environment_or_the_config_and_is_never_printed() {
    const KEY: &str = "sk-0123456789";
    let sim = Sim::vllm().api_key(KEY).start();
    let configured = Bench::new(&sim);
    configured.config(&format!("endpoint = \"{}\"\napi_key = \"{KEY}\"", sim.url()));
    for output in [
        Bench::new(&sim).run(["--json", "--api-key", KEY]),
        Bench::new(&sim).env("DSH_BENCH_API_KEY", KEY).run(["--json"]),
        configured.run(["--json"]),
    ] {
        assert!(!output.ok().prints(MODEL).to_string().contains(KEY));
    }
}

#[test]
fn a_given_endpoint_is_the_only_address_contacted() {
    let (sim, other) = (Sim::ollama().start(), Sim::ollama().start());
    let variables = ["OLLAMA_HOST", "HTTP_PROXY", "http_proxy", "ALL_PROXY"];
    let bench = variables.iter().fold(Bench::new(&sim), |bench, name| bench.env(name, other.url()));
    bench.run(NO_ARGS).ok().prints(MODEL);
    assert!(other.requests().is_empty());
}
