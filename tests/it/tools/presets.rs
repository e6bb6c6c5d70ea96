//! Does trimming hurt?

use std::time::Duration;

use serde_json::{Value, json};

use super::{column, perfect, tools};
use crate::sim::{Answer, Chat, MODEL, Sim};
use crate::support::Bench;

fn is_untrimmed(chat: &Chat) -> bool {
    chat.tool_names().contains(&"ralph")
}

#[test]
fn a_model_that_many_tools_confuse_gets_trimming_recorded_in_its_profile() {
    let confused = |chat: &Chat| {
        if is_untrimmed(chat) { Answer::call("ralph", json!({"objective": "x"})) } else { perfect(chat) }
    };
    let sim = Sim::llama().window(16384).respond(confused).start();
    let bench = Bench::new(&sim);
    let key = format!("mine::{MODEL}");
    let profile = json!({
        "env": {"endpoint": sim.url()}, "capacity": {"contextWindow": 16384},
        "evidence": {"window": {"inForce": 16384}, "tools": {"passed": 4, "total": 5}},
    });
    let file = bench.home().join("calibration.json");
    bench.write(&file, json!({"schema": 2, "profiles": {&key: profile}}).to_string());
    let stored = || {
        serde_json::from_str::<Value>(&bench.read(&file)).unwrap()["profiles"][&key]["evidence"]["tools"]
            .clone()
    };

    let result = bench.json(tools("--ab"));
    let comparison = &result["comparison"];
    assert_eq!(comparison["bestPreset"], "light");
    assert_eq!(column(&comparison["presets"], "preset"), ["off", "light", "plus"]);
    let [off, light] = [0, 1].map(|arm| &comparison["presets"][arm]);
    assert_eq!((&off["passed"], &light["passed"]), (&json!(0), &light["total"]));
    assert!(light["firstPromptTokens"].as_u64() < off["firstPromptTokens"].as_u64());
    assert!(comparison["differences"][0]["passRate"]["low"].as_f64().unwrap() > 0.8);
    let hidden = json!({"id": "search-the-web", "preset": "light", "reason": "tool-not-offered", "detail": "web_search"});
    assert!(result["notRun"].as_array().unwrap().contains(&hidden));
    assert_eq!((&stored()["bestPreset"], &stored()["passed"]), (&json!("light"), &json!(4)));

    sim.reconfigure(|sim| sim.respond(perfect));
    bench.run(tools("--ab")).ok().prints("no difference between the presets beyond noise");
    assert_eq!(stored()["bestPreset"], Value::Null);
}

#[test]
fn a_budget_that_ends_early_still_leaves_pairs() {
    let slow = |chat: &Chat| {
        Answer::text("No.").delay(Duration::from_millis(if is_untrimmed(chat) { 300 } else { 20 }))
    };
    let sim = Sim::llama().window(16384).respond(slow).start();
    let result = Bench::new(&sim).json(tools("--ab --budget 5s"));
    assert!(column(&result["notRun"], "reason").contains(&&json!("not-reached")));
    assert!(column(&result["comparison"]["presets"], "total").iter().all(|total| total.as_u64() >= Some(3)));
}

#[test]
fn the_newest_capture_with_tools_gives_the_tools_and_system_text_but_not_its_conversation() {
    let sim = Sim::llama().respond(perfect).start();
    let bench = Bench::new(&sim);
    let request = |folder: &str, names: &[&str]| {
        let system =
            format!("You are a coding agent powered by the x model. Your working directory is {folder}.");
        let tools: Value =
            names.iter().map(|name| json!({"type": "function", "function": {"name": name}})).collect();
        json!({"messages": [{"role": "system", "content": system}, {"role": "user", "content": "private"}], "tools": tools})
    };
    for (name, request) in [
        ("1", request("/old", &["read"])),
        ("2", request("/srv/app", &["read", "ralph"])),
        ("3", request("/title", &[])),
    ] {
        bench.write(
            bench.home().join(format!("captures/{name}.capture.json")),
            json!({"before": request}).to_string(),
        );
    }
    let result = bench.json(tools("--presets light,off --only read-a-file,create-a-file"));
    assert_eq!((&result["captured"], &result["passed"]), (&json!(true), &json!(2)));
    assert_eq!(column(&result["notRun"], "reason"), ["tool-not-offered"; 2]);
    let chats = sim.chats();
    assert_eq!(chats.iter().map(Chat::tool_names).collect::<Vec<_>>(), [vec!["read", "ralph"], vec!["read"]]);
    assert!(chats.iter().all(|chat| chat.system().contains("/srv/app") && !chat.text().contains("private")));

    let cut_emoji = request("/srv/app", &["read"]).to_string().replace("private", r"\ud83d");
    bench.write("cut.json", cut_emoji);
    assert_eq!(bench.json(tools("--request cut.json --only read-a-file"))["passed"], 1);

    bench.write("title.json", request("/title", &[]).to_string());
    bench.run(tools("--request title.json")).fails().says("it has no tools");
}
