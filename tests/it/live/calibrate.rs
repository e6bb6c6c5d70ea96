//! `dsh-bench MODEL` on real servers, and real DSH on the route that it gives.

use serde_json::json;

use super::{Dsh, SMOL, Server, script};
use crate::sim::{MODEL, Sim};
use crate::support::{Bench, NO_ARGS, Running, wait_until};

/// Without its tools DSH's prompt is small enough for a CPU to read in seconds.
const UNNEEDED_ROWS: &str = "tool-jobs tool-skill tool-goal plan-mode tool-subagent-control \
    tool-subagent-list-agents tool-subagent tool-subagent-fork tool-workflow tool-ralph \
    tool-str-replace-editor tool-web tool-fs tool-fs-search tool-bash tool-todo session-title-llm";

/// Calibrates on a short budget and sends DSH down the route.
/// `served` is what the server logs for each chat on `/v1`.
fn calibrate_and_route(mut server: Server, served: &str) {
    let bench = Bench::at(&server.url());
    let result = bench.json([SMOL, "--budget", "10s"]);
    let window = &result["profile"]["evidence"]["window"];
    assert_eq!([&window["native"], &window["inForce"]], [&json!(8192), &json!(4096)]);
    assert_ne!(result["verdict"], "agent");
    assert!(result["usage"]["outputTokens"].as_u64() > Some(0));
    assert_eq!(bench.json(NO_ARGS)["backends"][0]["models"][0]["calibration"], "fresh");

    let mut patch = bench.run(["route", SMOL, "--default"]).ok().stdout;
    assert!(patch.contains("contextWindow: 4096"), "{patch}");
    patch.extend(UNNEEDED_ROWS.split(' ').map(|id| format!("- {{id: {id}, disabled: true}}\n")));
    let dsh = Dsh::with_patch(&patch);
    let mut chats = || server.log().to_string().matches(served).count();
    let before = chats();
    // In so small a window DSH asks for one token and gives up, as the route's comment warns.
    let output = dsh.ask("Say hello.");
    assert!(!output.stderr.contains("dsh: ") || output.stderr.contains("EMPTY_RESPONSE"), "{output}");
    wait_until("the server to log DSH's request", || chats() > before);
}

#[test]
#[ignore = "needs Ollama, a model and DSH"]
fn ollama_serves_4096_where_the_model_says_8192() {
    calibrate_and_route(Server::ollama(), "/v1/chat/completions");
}

#[test]
#[ignore = "needs llama-server, a model and DSH"]
fn llama_server_serves_what_it_was_started_with() {
    calibrate_and_route(Server::llama(&["-c", "4096"]), "prompt eval time");
}

#[test]
#[ignore = "needs bash"]
fn the_quick_start_calibrates_the_first_local_model_of_a_running_backend() {
    let sim = Sim::ollama().named("big:120b").cloud().another_model(MODEL).start();
    let home = tempfile::tempdir().unwrap();
    let mut command =
        script("quickstart.sh", ["--budget", "2s", "--endpoint", &sim.url(), "--json", "--home"]);
    command.arg(home.path()).env("DSH_BENCH_BINARY", env!("CARGO_BIN_EXE_dsh-bench"));
    assert_eq!(Running::start(command).finish().ok().json()["key"], format!("local-ollama::{MODEL}"));
}
