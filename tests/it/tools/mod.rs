//! `dsh-bench tools`, against simulated models whose skill is known.

mod bfcl;
mod files;
mod presets;

use std::fs;
use std::sync::LazyLock;
use std::time::Duration;

use dsh_bench::engine::llm::Llm;
use dsh_bench::measure::lab::Lab;
use dsh_bench::measure::tools::probe;
use dsh_bench::store::runs::Run;
use serde_json::{Value, json};

use crate::sim::{Answer, Chat, Fault, Flavour, MODEL, Sim};
use crate::support::Bench;

static SCENARIOS: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios")).unwrap();
    let paths =
        files.map(|file| file.unwrap().path()).filter(|path| path.extension() == Some("toml".as_ref()));
    let parse = |path| toml::from_str::<Value>(&fs::read_to_string(path).unwrap()).unwrap();
    paths.flat_map(|path| parse(path)["scenario"].as_array().unwrap().clone()).collect()
});

/// The next reply of a built-in scenario's solution, or `None` for any other request.
pub fn solve(chat: &Chat) -> Option<Answer> {
    let (start, scenario) = chat.messages.iter().enumerate().rev().find_map(|(index, message)| {
        Some((index, SCENARIOS.iter().find(|scenario| scenario["prompt"] == message.content)?))
    })?;
    let replies = chat.messages[start..].iter().filter(|message| message.role == "assistant").count();
    let step = &scenario["solution"][replies - scenario["history"].as_array().map_or(0, Vec::len)];
    let add = |answer: Answer, call: &Value| {
        let name = call["tool"].as_str().unwrap();
        let name = if name == "bash" && chat.tool_names().contains(&"pwsh") { "pwsh" } else { name };
        answer.and_call(name, call.get("args").unwrap_or(&json!({})))
    };
    Some(match step {
        Value::String(text) => Answer::text(text),
        Value::Array(calls) => calls.iter().fold(Answer::default(), add),
        call => add(Answer::default(), call),
    })
}

fn perfect(chat: &Chat) -> Answer {
    solve(chat).unwrap_or_else(|| Answer::text("Fine."))
}

/// `tools MODEL`, then the words of `flags`.
fn tools(flags: &str) -> Vec<&str> {
    ["tools", MODEL].into_iter().chain(flags.split_whitespace()).collect()
}

fn column<'a>(rows: &'a Value, key: &str) -> Vec<&'a Value> {
    rows.as_array().unwrap().iter().map(|row| &row[key]).collect()
}

#[test]
fn a_perfect_model_passes_everything_on_every_backend() {
    for flavour in Flavour::ALL {
        let sim = Sim::of(flavour).native(16384).window(16384).respond(perfect).start();
        let result = Bench::new(&sim).json(tools("--context 16384"));
        assert_eq!(result["failures"], json!({}), "{flavour:?}");
        assert_eq!(result["total"], SCENARIOS.len(), "{flavour:?}: {}", result["notRun"]);
        assert_eq!(result["passed"], result["total"]);
        assert!(column(&result["cases"], "failure").iter().all(|failure| failure.is_null()));
    }
}

#[tokio::test]
async fn the_probe_is_short_and_keeps_one_prefix() {
    let sim = Sim::llama().respond(perfect).start();
    let backend = crate::backends::connect(&sim).await;
    let llm = Llm::new(backend.clone(), backend.model(MODEL).await.unwrap(), 4096);
    let result = probe(&Lab { llm, run: &Run::default(), seed: 1, progress: &|_| {} }).await.unwrap();
    assert_eq!(result.facts().map(|facts| (facts.passed, facts.total)), Some((5, 5)));
    assert!(result.usage.output_tokens < 400);
    let chats = sim.chats();
    assert!(chats[1..].iter().all(|chat| chat.cached_tokens * 10 > chats[0].prompt_tokens * 9));
}

#[test]
fn faults_in_the_form_of_a_reply_are_classes_of_their_own() {
    let call = r#"{"name": "read", "arguments": {"file_path": "config/server.toml"}}"#;
    for (answer, class) in [
        (Answer::text(call), "leaked-call"),
        (Answer::text(format!("Let me look. <tool_call>{call}</tool_call>")), "leaked-call"),
        (Answer::text("<think>hm</think>").and_call("read", "{}"), "leaked-thinking"),
        (Answer::call("read", r#"{"file_path": "conf"#), "invalid-arguments"),
        (Answer::default(), "empty-reply"),
        (Answer::endless(), "cut-off"),
        (Answer::default().thinking("hm"), "cut-off"),
        (Answer::error(500, "Failed to parse tool call arguments as JSON"), "malformed-call"),
        (Answer::text("It holds a port."), "no-call"),
    ] {
        let sim = Sim::llama().always(answer).start();
        let case = &Bench::new(&sim).json(tools("--only read-a-file"))["cases"][0];
        assert_eq!((&case["pass"], &case["failure"]), (&json!(false), &json!(class)));
    }
    let sim = Sim::ollama().without_tools().start();
    assert_eq!(Bench::new(&sim).json(tools("--only read-a-file"))["failures"], json!({"tools-refused": 1}));
}

#[test]
fn a_failure_comes_with_its_transcript_as_plain_text() {
    let sim = Sim::llama()
        .script([Answer::call("read", json!({"file_path": "README.md"})), Answer::text("\x1b[2Jdone")])
        .start();
    let output = Bench::new(&sim).run(tools("--only read-a-file --transcripts")).ok();
    let output =
        output.prints("passed 0 of 1").prints("wrong-arguments").prints("3: Prints shipping labels.");
    assert!(!output.stdout.contains('\x1b'));
}

#[test]
fn a_nearly_full_window_is_filled_by_the_backends_own_count() {
    for width in [3, 6] {
        let sim = Sim::llama().window(8192).chars_per_token(width).respond(perfect).start();
        let result = Bench::new(&sim).json(tools("--only full-window-regex"));
        let share = result["cases"][0]["firstPromptTokens"].as_f64().unwrap() / 8192.0;
        assert!((0.75..0.85).contains(&share), "{share} at {width} characters a token");
    }
}

#[test]
fn what_does_not_fit_the_window_is_not_run() {
    let sim = Sim::llama().window(1800).respond(perfect).start();
    let result = Bench::new(&sim).json(tools("--only read-a-file,search-the-web"));
    assert_eq!((&result["passed"], &result["total"]), (&json!(1), &json!(1)));
    assert_eq!(column(&result["notRun"], "reason"), ["window"]);
}

#[test]
fn a_window_that_the_server_does_not_tell_is_measured_only_when_the_guess_is_too_small() {
    let sim = Sim::of(Flavour::OpenAi).window(16384).respond(perfect).start();
    let bench = Bench::new(&sim);
    bench.json(tools("--only read-a-file"));
    assert_eq!(sim.chats().len(), 1);
    let long = "word ".repeat(5000);
    bench.write("long.toml", format!("[[scenario]]\nid = 'a'\nprompt = '{long}'\nno_calls = true"));
    assert_eq!(bench.json(tools("--scenarios long.toml"))["passed"], 1);
}

#[test]
fn what_the_budget_did_not_reach_is_not_run_and_is_resumed() {
    let slow_after_two =
        |chat: &Chat| perfect(chat).delay(Duration::from_secs(if chat.number < 2 { 0 } else { 60 }));
    let sim = Sim::llama().respond(slow_after_two).start();
    let bench = Bench::new(&sim);
    let only = "--only read-a-file,run-a-command,create-a-file,small-talk";
    let first = bench.json(tools(&format!("{only} --budget 3s")));
    assert_eq!((&first["passed"], &first["total"]), (&json!(2), &json!(2)));
    assert_eq!(column(&first["notRun"], "reason"), ["not-reached"; 2]);
    let again = bench.run(tools(&format!("{only} --budget 1s"))).ok();
    again.prints("Unfinished: 2 of 4 were not reached");

    sim.reconfigure(|sim| sim.respond(perfect));
    let before = sim.chats().len();
    assert_eq!(bench.json(tools(only))["passed"], 4);
    assert_eq!(sim.chats().len() - before, 2);
}

#[cfg(unix)]
#[test]
fn ctrl_c_prints_what_was_measured() {
    let sim = Sim::llama().script([Answer::text("No."), Answer::default().fault(Fault::Hang)]).start();
    let bench = Bench::new(&sim);
    let running = bench.spawn(tools("--only selection --json"));
    crate::support::wait_until("the second request", || sim.chats().len() == 2);
    assert_eq!(running.interrupt().fails().says("Interrupted").json()["total"], 1);
}

#[test]
fn a_failing_server_fails_no_scenario() {
    let broken_from = |numbers: std::ops::Range<usize>| {
        move |chat: &Chat| match numbers.contains(&chat.number) {
            true => perfect(chat).fault(Fault::Die(20)),
            false => perfect(chat),
        }
    };
    let sim = Sim::llama().respond(broken_from(0..1)).start();
    let result = Bench::new(&sim).json(tools("--only restraint"));
    assert_eq!(result["passed"], result["total"]);
    assert_eq!(column(&result["notRun"], "reason"), ["backend-error"]);

    let sim = Sim::llama().respond(broken_from(2..usize::MAX)).start();
    Bench::new(&sim).run(tools("")).fails().says("are saved").says("hint:");
    assert_eq!(sim.chats().len(), 5);
}

#[test]
fn the_seed_fixes_the_order_and_each_prefix_is_sent_in_one_stretch() {
    let order = |seed: &str| {
        let sim = Sim::llama().window(16384).always(Answer::text("No.")).start();
        Bench::new(&sim).json(tools(seed));
        let chats: Vec<_> = sim.chats().into_iter().filter(|chat| !chat.tools.is_empty()).collect();
        let mut prefixes: Vec<_> =
            chats.iter().map(|chat| (chat.system(), chat.body["tools"].to_string())).collect();
        prefixes.dedup();
        assert_eq!(prefixes.len(), 4, "core, core on Windows, all tools, then core in a full window");
        chats.iter().map(Chat::text).collect::<Vec<_>>()
    };
    let first = order("--seed 1");
    assert!(first == order("--seed 1") && first != order("--seed 2"));
}
