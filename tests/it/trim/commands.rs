//! `dsh-bench trim` and `dsh-bench verify`.

use serde_json::{Value, json};

use super::conversation::{Conversation, PLAN_MODE, RUNTIME, SKILLS, tool_names};
use super::task;
use crate::proxy::Served;
use crate::sim::{Flavour, Sim};
use crate::support::Bench;

fn details(report: &Value, check: &str) -> String {
    report["checks"].as_array().unwrap().iter().find(|found| found["name"] == check).unwrap()["details"]
        .to_string()
}

fn verify_turns(turns: &[Conversation]) -> Value {
    let bench = Bench::offline();
    for (number, turn) in (8..).zip(turns) {
        bench.write(format!("turns/{number}.json"), turn.json());
    }
    let output = bench.run(["verify", "turns", "--json"]);
    assert_eq!(output.json()["ok"], output.code == Some(0));
    output.json()
}

#[test]
fn trim_prints_the_request_however_the_file_was_saved() {
    let bench = Bench::offline();
    let request = Conversation::new("修复这个错误。");
    let indented = format!("\u{feff}{:#}", request.0).replace('\n', "\r\n");
    bench.write("clean.json", request.json());
    bench.write("utf16.json", indented.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    bench.write(bench.home().join("light-inject.md"), "\u{feff}My page.\r\nLine two.\r\n");
    let clean = bench.run(["trim", "clean.json", "--preset", "plus"]).ok().says("10 → 4 tools");
    assert_eq!(tool_names(&clean.json()), ["bash", "edit", "read", "write"]);
    assert!(clean.stdout.contains(r"My page.\nLine two.\n\n1."));
    bench.write("mac.json", indented.replace('\n', ""));
    for file in ["utf16.json", "mac.json"] {
        assert_eq!(bench.run(["trim", file, "--preset", "plus"]).ok().stdout, clean.stdout);
    }
    assert_eq!(
        bench.run_with_input(["trim", "-", "--preset", "off"], request.json()).ok().stdout,
        request.json()
    );
    bench.write("broken.json", "{\n\"messages\": [");
    bench.run(["trim", "broken.json"]).fails().says("broken.json").says("line 2");
}

#[test]
fn texts_in_the_config_mean_the_same_with_windows_line_ends() {
    let bench = Bench::offline();
    bench.write("a.json", task().json());
    bench.config("[trim]\r\nbehaviour = 'append'\r\nbehaviour_text = '''One.\r\nTwo.'''\r\n");
    bench.run(["trim", "a.json"]).ok().prints(r"One.\nTwo.");
}

#[test]
fn verify_checks_strings_and_that_something_was_trimmed() {
    let bench = Bench::offline();
    bench.write("a.json", task().json());
    let report = bench.json(["verify", "a.json", "--must", "/work/app", "--must-not", "create_goal"]);
    assert_eq!([&report["before"]["tools"], &report["after"]["tools"]], [10, 6]);
    assert_eq!(report["after"]["tokensExact"], false);
    bench.run(["verify", "a.json", "--must", "create_goal"]).fails().prints("missing from a.json");
    bench.run(["verify", "a.json", "--must-not", "Fix the bug"]).fails().prints("found in a.json");
    bench.run(["verify", "a.json", "--preset", "off"]).fails().prints("FAIL  trimmed");
    bench.write("a.txt", task().json());
    assert_eq!(bench.json(["verify", "a.txt"])["after"]["tools"], 6);
    bench.write("empty.txt", "");
    bench.run(["verify", "empty.txt"]).fails().says("are empty");
    bench.run(["verify"]).fails().says("serve --capture");
}

#[test]
fn each_setting_that_verify_suggests_drops_its_block() {
    let bench = Bench::offline();
    bench.write("a.json", task().with_section(&"A \"plugin\" speaks. 插件。".repeat(50)).json());
    for _ in 0..2 {
        let largest = bench.json(["verify", "a.json"])["largest"][0].clone();
        let config = bench.home().join("config.toml");
        let earlier = std::fs::read_to_string(config).unwrap_or("[trim]".into());
        bench.config(&format!("{earlier}\n{}", largest["setting"].as_str().unwrap()));
        assert!(!bench.json(["verify", "a.json"])["largest"].as_array().unwrap().contains(&largest));
    }
}

#[test]
fn a_suggested_list_of_sections_keeps_those_that_are_dropped_already() {
    let bench = Bench::offline();
    bench.write("a.json", task().says("user", &SKILLS.repeat(20)).json());
    assert_eq!(
        bench.json(["verify", "a.json"])["largest"][0]["setting"],
        r#"drop_sections = ["harness:source", "app:web-surface", "context:skills"]"#
    );
}

#[test]
fn verify_names_each_allowed_break() {
    let read = task().reads("a", 3);
    let denied = read.clone().step("bash", json!({}), "[sandbox: file access denied under read-only mode]");
    let mut pruned = denied.clone().reads("b", 1);
    pruned.0["messages"][4]["content"] = "1\n\n[... tool result middle pruned ...]\n\n3".into();
    let planning = pruned.clone().with_section(PLAN_MODE);
    let checkpoint = Conversation::new("This is an automatically generated checkpoint.").reads("b", 1);
    let report =
        verify_turns(&[task(), read, denied, pruned, planning.clone(), planning.compaction(), checkpoint]);
    assert_eq!(report["ok"], true, "{report:#}");
    for named in [
        "held in 1 of 6",
        "newly needed: bash sandbox_permissions",
        "pruned",
        "plan mode",
        "compaction",
        "checkpoint",
    ] {
        assert!(details(&report, "prefix stable").contains(named), "{named}");
    }
}

#[test]
fn verify_fails_on_any_other_break() {
    let report = verify_turns(&[
        task().with_section("It is 10:00."),
        task().with_section("It is 10:01.").reads("a", 1),
    ]);
    assert_eq!(report["ok"], false);
    assert!(details(&report, "prefix stable").contains("9.json: the client changed message 1 (system)"));
}

#[tokio::test]
async fn verify_reads_the_newest_capture_and_sees_damage() {
    let sim = Sim::llama().start();
    let proxy = Served::start(Bench::new(&sim), &["--capture", "--preset", "plus"]);
    proxy.ask(&task()).await;
    proxy.ask(&task().reads("big.txt", 900)).await;
    let folder = proxy.bench.home().join("captures");
    assert!(
        details(&proxy.bench.json(["verify", folder.to_str().unwrap()]), "prefix stable").contains("1 of 1")
    );
    let newest = proxy.bench.json(["verify", "--no-timing"]);
    assert_eq!(newest["after"]["tokens"], sim.chats()[1].prompt_tokens);

    let capture: Value =
        serde_json::from_str(&proxy.bench.read(folder.join(newest["shown"].as_str().unwrap()))).unwrap();
    for (pointer, named) in [
        ("/after/tools/0/function/parameters/properties/description", "FAIL  schemas intact"),
        ("/after/tools/0/function/parameters/required/0", "FAIL  schemas intact"),
        ("/after/messages/1/content", "FAIL  conversation intact"),
    ] {
        let mut damaged = capture.clone();
        *damaged.pointer_mut(pointer).unwrap() = "other".into();
        proxy.bench.write("damaged.json", damaged.to_string());
        proxy.bench.run(["verify", "damaged.json", "--no-timing"]).fails().prints(named);
    }
}

#[tokio::test]
async fn a_newly_needed_parameter_may_move_the_cut_in_a_result() {
    let sim = Sim::llama().window(8192).start();
    let proxy = Served::start(Bench::new(&sim), &["--capture"]);
    let read = task().reads("big.txt", 900);
    proxy.ask(&read).await;
    proxy.ask(&read.step("bash", json!({}), "[sandbox: file access denied under read-only mode]")).await;
    assert_ne!(sim.chats()[0].last(), sim.chats()[1].messages[4].content);
    let folder = proxy.bench.home().join("captures");
    proxy.bench.run(["verify", folder.to_str().unwrap(), "--no-timing"]).ok().prints("newly needed");
}

#[test]
fn with_a_model_verify_gives_its_counts_and_cold_times() {
    for flavour in Flavour::ALL {
        let sim = Sim::of(flavour).window(8192).start();
        let bench = Bench::new(&sim);
        bench.config("context = 8192");
        bench.write("a.json", task().json());
        let report = bench.json(["verify", "a.json"]);
        let timed = sim.chats().into_iter().filter(|chat| !chat.tools.is_empty());
        assert_eq!(timed.clone().count(), 2);
        for (side, chat) in ["before", "after"].into_iter().zip(timed) {
            assert_eq!(report[side]["tokens"], chat.prompt_tokens, "{flavour:?}");
            assert!(report[side]["ttftMs"].is_f64() && chat.cached_tokens * 10 < chat.prompt_tokens);
        }
    }
}

#[test]
fn verify_reads_prompt_logs() {
    let bench = Bench::offline();
    let start =
        format!("<tools>{{\"name\": \"read\", \"description\": \"Reads.\"}}</tools>{}", "Rules. ".repeat(40));
    bench.write("log/000000000001.txt", format!("{start}Task<assistant>"));
    bench.write("log/000000000002.txt", "Create a concise title for this");
    bench.write("log/000000000003.txt", format!("{start}Task<assistant>Call, result<assistant>"));
    let report = bench.json(["verify", "log", "--must", "Rules"]);
    assert!(report["after"]["tools"] == 1 && details(&report, "prefix stable").contains("1 of 1"));
    bench.write("log/000000000004.txt", format!("10:01 {start}Task<assistant>Call, result<assistant>More"));
    bench.run(["verify", "log"]).fails().prints("at byte 0");
}

#[test]
fn prompt_logs_from_windows_with_other_prompts_between_the_steps_pass() {
    let bench = Bench::offline();
    let first = |task: &str| format!("{}\n<user>{task}\n<user>{RUNTIME}\n<assistant>", "Rules.\n".repeat(40));
    let prompts = [
        first("Say hello."),
        first("Another task, which is longer than the first."),
        first("Another task, which is longer than the first.") + &"A call that the proxy refused.".repeat(9),
        first("Another task, which is longer than the first.") + &"A call and its result.".repeat(90),
    ];
    for (time, prompt) in prompts.iter().enumerate() {
        bench.write(format!("log/{time:012}.txt"), prompt.replace('\n', "\r\n"));
    }
    let report = bench.json(["verify", "log", "--must", "Rules.\nRules."]);
    assert!(details(&report, "prefix stable").contains("held in 2 of 2"), "{report:#}");
    assert_eq!(report["after"]["bytes"], prompts[3].len());
}
