//! The route YAML.

use serde_json::{Value, json};

use super::calibrated;
use crate::sim::{MODEL, Sim};
use crate::support::Bench;

fn rows(yaml: &str) -> Value {
    serde_saphyr::from_str(yaml).unwrap()
}

#[test]
fn a_route_has_the_window_in_force_and_says_when_dsh_cannot_work_in_it() {
    let sim = Sim::ollama().vision().start();
    let bench = Bench::new(&sim);
    // Another client's window must not be taken for the server's.
    bench.json(["recall", MODEL, "--context", "9000", "--lines", "4", "--strategy", "numbered"]);
    let output =
        bench.run(["route", MODEL, "--default"]).ok().prints("OLLAMA_CONTEXT_LENGTH").prints("would hide");
    let rows = rows(&output.stdout);
    let provider = &rows[0]["config"]["providers"]["local-ollama"];
    let model = &provider["models"][0];
    assert_eq!(
        json!([provider["reasoning"], model["contextWindow"], model["input"]]),
        json!(["off", 4096, ["text", "image"]])
    );
    assert_eq!(model["reasoningEfforts"]["off"], "none");
    assert_eq!(
        rows[1],
        json!({"id": "agent-default-model", "config": {"provider": "local-ollama", "model": MODEL}})
    );
}

#[test]
fn a_route_follows_an_ollama_that_was_restarted_with_the_working_window() {
    let sim = Sim::ollama().start();
    let bench = Bench::new(&sim);
    assert_eq!(bench.json([MODEL])["profile"]["capacity"]["contextWindow"], 32768);
    sim.reconfigure(|sim| sim.window(32768));
    sim.unload();
    bench.run(["route", MODEL]).ok().prints("contextWindow: 32768");
}

#[test]
fn a_hostile_model_name_stays_text() {
    let name = "a\"b\n- id: x # 模型: {!!js y}";
    let sim = Sim::llama().window(32768).named(name).start();
    let output = Bench::new(&sim).run(["route"]).ok();
    let rows = rows(&output.stdout);
    let provider = &rows[0]["config"]["providers"]["local-llamacpp"];
    assert_eq!((rows.as_array().unwrap().len(), &provider["models"][0]["id"]), (1, &json!(name)));
    assert_eq!(provider["compat"]["thinkingFormat"], "chat-template");
    assert!(!output.stdout.contains("can't work"));
}

#[test]
fn the_calibration_recommends_the_proxy_and_has_the_direct_route_too() {
    let result = calibrated(&Sim::llama().start());
    let window = |key: &str, provider: &str| {
        rows(result[key].as_str().unwrap())[0]["config"]["providers"][provider]["models"][0]["contextWindow"]
            .clone()
    };
    assert_eq!(
        (window("route", "local-proxy"), window("directRoute", "local-llamacpp")),
        (json!(131_072), json!(4096))
    );
}
