use serde_json::json;

use crate::support::Bench;

fn event(tool: &str, response: String) -> String {
    json!({"hook_event_name": "PostToolUse", "tool_name": tool, "tool_input": {"file_path": "big.log"},
        "tool_response": response})
    .to_string()
}

#[test]
fn only_a_read_of_over_30_000_characters_gets_the_note() {
    let bench = Bench::offline();
    bench.config("not even TOML");
    let reply = bench.run_with_input(["hook"], event("read", "x".repeat(30_001))).ok().json();
    assert_eq!(reply["hookSpecificOutput"]["hookEventName"], "PostToolUse");
    assert!(reply["hookSpecificOutput"]["additionalContext"].as_str().unwrap().contains("subagent_local"));
    for quiet in [event("read", "错".repeat(30_000)), event("bash", "x".repeat(50_000))] {
        assert_eq!(bench.run_with_input(["hook"], quiet).ok().stdout, "");
    }
}

#[test]
fn bad_input_never_blocks_the_read() {
    for input in
        [String::new(), "{\"tool_name\":".into(), format!("{{\"tool_response\":{}", "[".repeat(100_000))]
    {
        assert_eq!(Bench::offline().run_with_input(["hook"], input).ok().says("not a hook event").stdout, "");
    }
}
