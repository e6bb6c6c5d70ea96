use serde_json::Value;

use super::Desk;
use crate::sim::{MODEL, Sim};
use crate::support::{Bench, ClosedPort, Output, Running};

/// Expects a finding of that level with that text, and returns its fix.
#[track_caller]
fn fix_of(output: &Output, level: &str, text: &str) -> String {
    let diagnosis = output.json();
    assert_eq!(output.code == Some(0), diagnosis["ok"] == true);
    let matches =
        |finding: &&Value| finding["level"] == level && finding["message"].as_str().unwrap().contains(text);
    let finding = diagnosis["findings"].as_array().unwrap().iter().find(matches);
    finding.unwrap_or_else(|| panic!("no {level} about {text:?}: {output}"))["fix"].as_str().unwrap().into()
}

fn examine(desk: &Desk) -> Output {
    desk.bench.run(["doctor", "--json"])
}

fn route(sim: &Sim, window: u32) -> String {
    format!(
        "- id: llm-pi-ai\n  config:\n    providers:\n      mine:\n        baseURL: {}/v1\n        \
         headers: {{Authorization: x}}\n        reasoning: \"off\"\n        \
         models: [{{id: \"{MODEL}\", contextWindow: {window}}}]\n",
        sim.url()
    )
}

#[test]
fn a_fresh_setup_is_healthy_and_no_token_is_generated() {
    let sim = Sim::ollama().start();
    let desk = Desk::new(&sim);
    desk.bench.run(desk.setup(&["--yes"])).ok();
    let chats = sim.chats().len();
    let output = desk.bench.run(["doctor"]).ok().prints("starts the MCP server").prints("starts the proxy");
    output.prints("is not calibrated").prints("Failures: 0. Warnings: 1.");
    assert_eq!(sim.chats().len(), chats);
}

#[test]
fn the_fix_for_a_wrong_window_and_for_thinking_works() {
    let sim = Sim::ollama().native(131_072).window(32768).thinking().start();
    let desk = Desk::new(&sim);
    desk.write_patch("web", &route(&sim, 131_072));
    let output = examine(&desk).fails();
    let fix = fix_of(&output, "fail", "declares 131072 for sim:1b; the window in force is 32768");
    assert_eq!(fix_of(&output, "warn", "thinking"), fix);

    let command = shlex::split(fix.split('`').nth(1).unwrap()).unwrap();
    desk.bench.run(&command[1..]).ok();
    let output = desk.bench.run(["doctor"]).ok().prints("declares the window in force");
    assert!(!output.stdout.contains("thinking"), "{output}");
    assert!(sim.chats().is_empty());
}

#[test]
fn each_fault_in_dshs_files_is_named() {
    let sim = Sim::llama().native(65536).window(16384).thinking().start();
    let ours = route(&sim, 16384);
    let hiding = "- id: llm-pi-ai\n  config: {providers: {}}\n";
    let twice = "- insert: [{id: a, name: x}]\n- insert: [{id: a, name: x}]\n";
    let hook = "- insert: [{id: h, name: '@deepseek-ai/dsh-hooks-claude-code'}]\n";
    let moved = "- insert: [{id: dsh-bench-mcp, config: {command: ./gone/dsh-bench, args: [mcp]}}]\n";
    let orphan = "- {id: agent-default-model, config: {provider: local-x, model: m}}\n";
    let own = "profiles/web/cordis.patch.yml";
    for (file, content, level, text) in [
        (own, ours.clone(), "fail", "16384, too small for DSH"),
        (own, ours.clone(), "warn", "leaves sim:1b thinking"),
        (own, ours.clone() + hiding, "fail", "is hidden by a later"),
        ("cordis.patch.yml", hiding.into(), "fail", "is hidden by a later"),
        ("settings.yaml", "llm-pi-ai: {providers: {mine: {models: []}}}".into(), "warn", "overrides models"),
        ("settings.yaml", "a: [".into(), "fail", "settings.yaml is not valid YAML"),
        (own, ours.replace("\"off\"", "false"), "fail", "`false` where it means"),
        (own, ours.replace("Authorization", "Other"), "warn", "names no API key"),
        (own, "# nothing\n".into(), "fail", "has no list"),
        (own, "\u{feff}# nothing\r\n".into(), "fail", "has no list"),
        ("cordis.patch.yml", "- {id: llm-pi-ai, disabled: true}".into(), "fail", "is disabled"),
        (own, format!("[]\n{ours}"), "fail", "not valid YAML"),
        (own, twice.into(), "fail", "inserted twice"),
        (own, hook.into(), "fail", "which this DSH lacks"),
        (own, moved.into(), "fail", "can't run ./gone/dsh-bench"),
        (own, orphan.into(), "fail", "no route in force offers"),
    ] {
        let desk = Desk::new(&sim);
        desk.write_patch("web", &ours);
        desk.write(file, &content);
        assert!(!fix_of(&examine(&desk), level, text).is_empty());
    }
}

#[test]
fn a_proxy_route_needs_something_to_start_the_proxy_and_no_stranger_on_its_port() {
    let (sim, stranger) = (Sim::llama().start(), Sim::openai().start());
    let desk = Desk::new(&sim);
    let apply = ["route", "--proxy", "--apply", "../user/.dsh/profiles/web/cordis.patch.yml"];
    for (address, text) in [
        (desk.proxy.clone(), "nothing starts it"),
        (format!("127.0.0.1:{}", stranger.port()), "another program"),
    ] {
        desk.bench.config(&format!("[proxy]\nlisten = '{address}'"));
        desk.bench.run(apply).ok();
        fix_of(&examine(&desk).fails(), "fail", text);
    }
    desk.bench.run(["setup", "--yes", "--no-calibrate"]).fails().says("the proxy can't have");
    assert!(stranger.requests().is_empty());
}

#[test]
fn config_backends_and_fallbacks_are_checked() {
    let bench = Bench::offline();
    fix_of(&bench.run(["doctor", "--json"]), "fail", "nothing answers");
    bench.config("modle = 'x'");
    fix_of(&bench.run(["doctor", "--json"]), "fail", "modle");

    let (sim, closed) = (Sim::llama().start(), ClosedPort::reserve());
    bench.config(&format!("endpoint = '{}'\n[[guard.fallback]]\nendpoint = '{}'", sim.url(), closed.url()));
    let output = Running::start(bench.bare_command(["doctor", "--json"])).finish().ok();
    fix_of(&output, "warn", "a fallback is out");
}

#[test]
fn a_stale_profile_is_reported() {
    let sim = Sim::ollama().digest("aa").start();
    let bench = Bench::new(&sim);
    let profile = serde_json::json!({"env": {"endpoint": sim.url(), "modelDigest": "bb"}});
    let file = serde_json::json!({"schema": 2, "profiles": {format!("local-ollama::{MODEL}"): profile}});
    bench.write(bench.home().join("calibration.json"), file.to_string());
    assert_eq!(fix_of(&bench.run(["doctor", "--json"]), "warn", "stale"), format!("run `dsh-bench {MODEL}`"));
}
