//! Trimming as a function, and `dsh-bench trim`.

mod commands;
pub mod conversation;

use dsh_bench::engine::trim::{LEDGER_OPENING, Trimmer};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use self::conversation::{Conversation, PERSONA, PLAN_MODE, RUNTIME, SKILLS, tool, tool_names};

const PLUS: &str = "preset = 'plus'";

fn trimmer(settings: &str) -> Trimmer {
    Trimmer::new(&toml::from_str(settings).unwrap()).unwrap()
}

fn trim(settings: &str, request: &Conversation) -> Value {
    serde_json::from_str(&trimmer(settings).trim(&request.json()).unwrap().body).unwrap()
}

fn task() -> Conversation {
    Conversation::new("Fix the bug.")
}

fn text(request: &Value, index: usize) -> &str {
    request["messages"][index]["content"].as_str().unwrap()
}

fn function<'a>(request: &'a Value, name: &str) -> &'a Value {
    &request["tools"][tool_names(request).iter().position(|known| *known == name).unwrap()]["function"]
}

#[test]
fn presets_and_globs_choose_the_tools() {
    let request = task().with_tool(tool("mcp__a__x", &[], &[])).with_tool(tool("mcp__b__y", &[], &[]));
    for (settings, expected) in [
        ("", "ask_user_question bash edit job_output read write mcp__a__x mcp__b__y"),
        (PLUS, "bash edit read write mcp__a__x mcp__b__y"),
        (
            "tools = ['re*']\nkeep_tools = ['*_goal']\ndrop_tools = ['mcp__a__*']",
            "create_goal read mcp__b__y",
        ),
    ] {
        assert_eq!(tool_names(&trim(settings, &request)).join(" "), expected);
    }
}

#[test]
fn kept_text_keeps_the_tools_that_it_needs() {
    let planning = trim(PLUS, &task().with_section(PLAN_MODE).says("user", SKILLS));
    assert_eq!(
        tool_names(&planning).join(" "),
        "ask_user_question bash edit exit_plan_mode read skill write"
    );
    assert!(text(&planning, 0).contains(PLAN_MODE));

    let no_skills = trim("drop_sections = ['context:skills']", &task().says("user", SKILLS));
    assert!(!tool_names(&no_skills).contains(&"skill"));

    let job = task().step("bash", json!({"command": "make", "run_in_background": true}), "started");
    assert!(tool_names(&trim(PLUS, &job)).contains(&"job_output"));

    let with_goals = task().with_tool(tool("update_goal", &[], &[]));
    let round = trim(PLUS, &with_goals.says("user", "<goal_round>\nGo on."));
    assert_eq!(tool_names(&round).join(" "), "bash edit read write update_goal");
    assert!(text(&round, 0).contains("Use goal tools"));
}

#[test]
fn the_terminal_and_session_sections_go_with_their_tools() {
    let request = task()
        .with_section("Use a terminal session only when you must.")
        .with_section("Use session_search to find old work, then session_trace.")
        .with_tool(tool("terminal_open", &[], &[]))
        .with_tool(tool("session_search", &[], &[]));
    assert_eq!(trim("", &request), trim("", &task()));
    assert!(text(&trim("keep_tools = ['terminal_*']", &request), 0).ends_with("when you must."));
}

#[test]
fn a_block_ends_with_its_paragraph_however_the_lines_end() {
    for blank_line in ["\n\n", "\r\n\r\n", "\n \n"] {
        let reminder = format!("<system-reminder>\nStyle: tabs.{blank_line}Never push.");
        let trimmed = trim("drop_blocks = [{from = 'Style:'}]", &task().says("user", &reminder));
        assert!(!text(&trimmed, 3).contains("tabs") && text(&trimmed, 3).ends_with("Never push."));
    }
}

#[test]
fn escalation_is_offered_only_after_a_denial() {
    let parameters = |request: &Conversation| -> Vec<String> {
        function(&trim("", request), "bash")["parameters"]["properties"]
            .as_object()
            .unwrap()
            .keys()
            .cloned()
            .collect()
    };
    assert_eq!(parameters(&task()), ["command", "description", "workdir"]);
    let denied = task().step("bash", json!({}), "[sandbox: file access denied under read-only mode]");
    assert_eq!(
        parameters(&denied),
        ["command", "description", "workdir", "sandbox_permissions", "justification"]
    );
}

#[test]
fn a_foreign_schema_loses_only_whole_sentences() {
    let schema = |text: &str| {
        json!({"type": "object", "required": ["description"], "properties": {
            "description": {"type": "string", "description": text, "enum": ["a. b. c. d. e. f. g. h."]},
            "rows": {"type": "array", "items": {"anyOf": [{"description": text}]}, "default": {"description": "长。长。长。长。长。长。"}},
        }})
    };
    let foreign = json!({"type": "function", "function": {"name": "mcp__x", "parameters": schema("第一句话。第二句话比较长一些。")}});
    let trimmed = trim("parameter_description_chars = 8", &task().with_tool(foreign));
    assert_eq!(function(&trimmed, "mcp__x")["parameters"], schema("第一句话。"));
}

#[test]
fn numbers_are_forwarded_as_written() {
    let tool = json!({"function": {"name": "mcp__x", "parameters": {"maximum": "BIG"}}});
    let body =
        task().with_tool(tool).with("seed", "BIG").json().replace("\"BIG\"", "123456789012345678901.10");
    assert_eq!(trimmer("").trim(&body).unwrap().body.matches("123456789012345678901.10").count(), 2);
}

#[test]
fn a_shell_that_keeps_its_state_is_not_described_as_fresh() {
    let trimmed = trim("", &task().with("tools", json!([tool("bash", &["command"], &[])])));
    assert!(function(&trimmed, "bash")["description"].as_str().unwrap().starts_with("Does what bash says."));
}

#[test]
fn the_system_text_keeps_the_directory_and_what_is_unknown() {
    let trimmed =
        trim("page = 'My page.'\nkeep_tools = ['web_search']", &task().with_section("Speak Chinese."));
    assert_eq!(
        text(&trimmed, 0),
        format!("{PERSONA}\n\nMy page.\n\nUse the web_search tool for news.\n\nSpeak Chinese.")
    );
    assert_eq!((text(&trimmed, 1), text(&trimmed, 2)), ("Fix the bug.", RUNTIME));
}

#[test]
fn named_blocks_go_from_instructions_but_not_from_what_people_wrote() {
    let block = "<memory>\nOne.\n\nTwo.\n</memory>";
    let quoting = format!("What is {block}?");
    let request =
        Conversation::new(&quoting).with_section(block).with_section("<memory> unclosed").says("user", block);
    let settings = "page = 'P'\ndrop_sections = ['approval:policy', 'harness:source']\n\
        drop_blocks = [{from = '<memory>', to = '</memory>'}]";
    let trimmed = trim(settings, &request);
    assert_eq!(text(&trimmed, 0), format!("{PERSONA}\n\nP\n\n<memory> unclosed"));
    assert_eq!(text(&trimmed, 1), quoting);
    assert!(text(&trimmed, 2).ends_with("workspace-write."));
    assert_eq!(trimmed["messages"].as_array().unwrap().len(), 3);
}

#[test]
fn a_behaviour_text_can_replace_all_but_the_directory() {
    let settings = "behaviour = 'replace'\nbehaviour_text = 'Be brief.'\nruntime_context = false";
    let trimmed = trim(settings, &task().with_section("Speak Chinese."));
    assert_eq!(text(&trimmed, 0), format!("{PERSONA}\n\nBe brief."));
    assert_eq!(trimmed["messages"].as_array().unwrap().len(), 2);
}

#[test]
fn with_every_layer_off_nothing_changes() {
    let off = "hide_tools = false\nhide_escalation = false\nshorten = false\ndrop_text = false\nreplace_prompt = false";
    assert_eq!(trim(off, &task()), task().0);
}

#[test]
fn other_clients_run_code_and_the_off_preset_pass_byte_for_byte() {
    let other = json!({"messages": [{"role": "system", "content": "Use the read tool."}], "tools": [tool("weather", &[], &[])]});
    let run_code = task().with("tools", json!([tool("run_code", &["code"], &[])])).0;
    for (settings, request) in [(PLUS, other), (PLUS, run_code), ("preset = 'off'", task().0)] {
        let body = format!("{request:#}");
        assert_eq!(trimmer(settings).trim(&body).unwrap().body, body);
    }
}

#[test]
fn tools_that_were_seen_before_count_only_as_the_requests_own() {
    let warm = trimmer("");
    warm.trim(&task().json()).unwrap();
    let (messages, tools) = (&task().0["messages"], &task().0["tools"]);
    for request in [
        task().reads("a", 1).0,
        json!({"tools": tools, "messages": messages}),
        json!({"metadata": {"tools": tools}, "messages": messages, "tools": []}),
        json!({"a\"tools": tools, "messages": messages}),
    ] {
        let body = request.to_string();
        assert_eq!(warm.trim(&body).unwrap().body, trimmer("").trim(&body).unwrap().body);
    }
}

#[test]
fn the_ledger_goes_last_and_stays_out_of_a_compaction() {
    let request = task().reads("a.py", 1).says("assistant", "Done.").says("user", "Now b.").reads("b.py", 1);
    let trimmed = trim("ledger = true\nledger_turns = 1", &request);
    let ledger = text(&trimmed, 9);
    assert!(ledger.starts_with(&format!("{LEDGER_OPENING} Turn 2, step 2; 9 messages, 2 calls")), "{ledger}");
    assert!(ledger.ends_with("Turn 1: Fix the bug. (files: a.py)\nTurn 2: Now b. (tools: read)"), "{ledger}");
    assert!(!trim(PLUS, &request.compaction()).to_string().contains(LEDGER_OPENING));
}

#[test]
fn wrong_settings_and_requests_are_named() {
    for (settings, named) in
        [("drop_sections = ['harness:sauce']", "harness:sauce"), ("tools = ['[a']", "trim.tools")]
    {
        assert!(Trimmer::new(&toml::from_str(settings).unwrap()).unwrap_err().to_string().contains(named));
    }
    let deep = (0..40).fold(json!({}), |inner, _| json!({"items": inner}));
    let deep = task().with_tool(json!({"function": {"name": "mcp__deep", "parameters": deep}})).json();
    let deeper = format!(r#"{{"messages":[],"tools":{}{}}}"#, "[".repeat(200), "]".repeat(200));
    let many_tools = task().with("tools", vec![json!({}); 2049]).json();
    let many_messages = format!(r#"{{"messages":[{}{{}}]}}"#, r#"{"role":"user"},"#.repeat(125_000));
    for (body, named) in [
        (&*many_tools, "2048 tools"),
        (&many_messages, "250000 JSON values"),
        ("{}", "messages"),
        ("{\"messages\":[{}]}", "role"),
        (&deep, "mcp__deep"),
        (&deeper, "recursion limit"),
    ] {
        assert!(trimmer("").trim(body).unwrap_err().to_string().contains(named));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn one_more_turn_only_appends(turns in prop::collection::vec(("\\PC{0,40}", 0..3usize), 1..5)) {
        let trimmer = trimmer("");
        let mut request = task();
        for (text, kind) in turns {
            let before = trimmer.trim(&request.json()).unwrap().body.into_owned();
            request = match kind {
                0 => request.says("user", &text),
                1 => request.says("assistant", &text),
                _ => request.step("web_search", json!({"queries": text}), &text),
            };
            let after = self::trimmer("").trim(&request.json()).unwrap().body.into_owned();
            let appends = after.starts_with(before.strip_suffix("]}").unwrap());
            prop_assert!(appends);
        }
    }

    #[test]
    fn a_description_is_cut_to_a_prefix_of_itself(description in "([a-z]{1,6}|[A-Z]|[ .!?。！()\n]|读){0,60}") {
        let tool = json!({"function": {"name": "mcp__x", "description": description}});
        let trimmed = trim("tool_description_chars = 20", &task().with_tool(tool));
        let short = function(&trimmed, "mcp__x")["description"].as_str().unwrap();
        let rest = description.strip_prefix(short).unwrap();
        prop_assert!(rest.is_empty() || rest.starts_with("\n\n") || short.ends_with(['.', '!', '?', '。', '！', ')']));
    }
}
