//! `dsh-bench MODEL` on real servers, and real DSH on the route that it gives.

use serde_json::{Value, json};

use super::{Dsh, SMOL, Server};
use crate::support::Bench;

/// Without its tools DSH's prompt is small enough for a CPU to read in seconds.
const UNNEEDED_ROWS: &str = "tool-jobs tool-skill tool-goal plan-mode tool-subagent-control \
    tool-subagent-list-agents tool-subagent tool-subagent-fork tool-workflow tool-ralph \
    tool-str-replace-editor tool-web tool-fs tool-fs-search tool-bash tool-todo session-title-llm";

/// Calibrates on a short budget, and returns the facts of the window.
fn calibrate_and_route(server: &Server, flags: &[&str]) -> Value {
    let bench = Bench::at(&server.url());
    let result = bench.json([SMOL, "--budget", "10s"].iter().chain(flags));
    println!("{result:#}");
    assert_ne!(result["verdict"], "agent");
    assert!(result["usage"]["outputTokens"].as_u64() > Some(0));
    assert_eq!(bench.json(crate::support::NO_ARGS)["backends"][0]["models"][0]["calibration"], "fresh");

    let mut patch = bench.run(["route", SMOL, "--default"]).ok().stdout;
    assert!(patch.contains("contextWindow: 4096"), "{patch}");
    patch.extend(UNNEEDED_ROWS.split(' ').map(|id| format!("- {{id: {id}, disabled: true}}\n")));
    let output = Dsh::with_patch(&patch).ask("Say hello.");
    println!("{output}");
    assert!(!output.stdout.trim().is_empty() && !output.stderr.contains("dsh: "), "{output}");
    result["profile"]["evidence"]["window"].clone()
}

#[test]
#[ignore = "needs Ollama, a model and DSH"]
fn ollama_serves_4096_where_the_model_says_8192() {
    let window = calibrate_and_route(&Server::ollama(), &[]);
    assert_eq!([&window["native"], &window["inForce"]], [&json!(8192), &json!(4096)]);
}

#[test]
#[ignore = "needs llama-server, a model and DSH"]
fn llama_server_serves_what_it_was_started_with() {
    let window = calibrate_and_route(&Server::llama(&["-c", "4096"]), &[]);
    assert_eq!([&window["native"], &window["inForce"], &window["overflow"]], [&json!(8192), &json!(4096), &json!("error")]);
}
