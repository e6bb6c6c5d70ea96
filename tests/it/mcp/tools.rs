use serde_json::{Map, Value, json};

use super::client::Client;
use super::{LOG, assert_has, classify, label};
use crate::sim::{Answer, MODEL, Sim};
use crate::support::{Bench, Running};

fn shouting() -> Sim {
    Sim::ollama().respond(|chat| Answer::text(chat.last().to_uppercase())).start()
}

#[test]
fn it_lists_the_same_short_tools_with_no_backend_and_a_broken_config() {
    let bench = Bench::offline();
    bench.config("modle = 1");
    let mut client = Client::start(&bench, &[]);
    let tools = client.ask("tools/list", json!({}))["result"]["tools"].clone();
    let names: Vec<_> = tools.as_array().unwrap().iter().map(|tool| &tool["name"]).collect();
    assert_eq!(
        names,
        ["subagent_local", "ollama_local_models", "local_transform", "local_batch", "local_health"]
    );
    assert!(tools.to_string().len() < 5_000);
    assert_has(client.call("local_health", json!({})).unwrap_err(), &["modle", "line 1"]);

    bench.config("");
    bench.write("a.log", LOG);
    assert_has(client.call("local_health", json!({})).unwrap(), &["unavailable", "Fix:"]);
    assert_has(
        client.call("subagent_local", classify("a.log")).unwrap_err(),
        &["To fix it", "do the work yourself"],
    );
    client.close().ok();

    let sim = Sim::llama().start();
    assert_eq!(Client::start(&Bench::new(&sim), &[]).ask("tools/list", json!({}))["result"]["tools"], tools);
    assert!(sim.requests().is_empty());
}

#[test]
fn every_argument_that_a_schema_offers_is_understood() {
    fn example(schema: &Value) -> Value {
        let fields = schema["properties"].as_object().into_iter().flatten();
        match schema["type"].as_str().unwrap() {
            "string" => schema["enum"].as_array().map_or(json!("x"), |names| names[0].clone()),
            "array" => json!([example(&schema["items"])]),
            "object" => {
                fields.map(|(name, field)| (name.clone(), example(field))).collect::<Map<_, _>>().into()
            }
            "integer" => json!(1),
            _ => json!(true),
        }
    }
    let bench = Bench::offline();
    let mut client = Client::start(&bench, &[]);
    for tool in client.ask("tools/list", json!({}))["result"]["tools"].as_array().unwrap() {
        let reply = client.call(tool["name"].as_str().unwrap(), example(&tool["inputSchema"]));
        assert!(!format!("{reply:?}").contains("bad arguments"), "{reply:?}");
    }
}

#[test]
fn a_log_is_classified_with_the_plugins_arguments_and_counted_in_the_stats() {
    let sim = Sim::ollama().respond(label).start();
    let bench = Bench::new(&sim);
    bench.write("logs/a.log", format!("{LOG}10:00:04 INFO fine\n").repeat(500));
    bench.write("logs/b.txt", LOG);
    bench.run(["stats"]).ok().prints("Nothing has been delegated");
    let arguments = json!({"task": "按原因分组", "kind": "分类", "mode": "a", "model": MODEL, "label": "night shift",
        "prompt": "", "fields": null, "labels": ["disk", "network"],
        "collect": {"path": "logs", "include": "*.log", "pattern": "ERROR", "maxChars": 60000, "chunkLines": 0}});
    for _ in 0..2 {
        let result = Client::start(&bench, &[]).call("subagent_local", arguments.clone()).unwrap();
        assert_has(result, &["night shift\n1000 disk", "500 network", "logs/a.log:2", "not calibrated"]);
    }
    let stats = bench.json(["stats"]);
    assert_eq!((&stats["calls"], &stats["tasks"]["classify"]["calls"]), (&json!(2), &json!(2)));
    assert!(stats["promptTokens"].as_u64() > Some(0) && stats["cloudTokensSaved"].as_i64() > Some(20_000));
    bench.run(["stats"]).ok().prints("classify");
    assert_eq!(bench.json(["stats", "--reset"])["calls"], 0);
}

#[test]
fn models_and_health_generate_nothing() {
    let sim = Sim::ollama().start();
    let bench = Bench::new(&sim);
    let mut client = Client::start(&bench, &[]);
    assert_has(client.call("ollama_local_models", json!({})).unwrap(), &[MODEL, &sim.url(), "calibration"]);
    assert_has(client.call("local_health", Value::Object(Map::new())).unwrap(), &["Status: available"]);
    assert!(sim.chats().is_empty() && sim.loads().is_empty());
}

#[test]
fn a_file_is_transformed_without_its_text_coming_back() {
    let sim = shouting();
    let bench = Bench::new(&sim);
    bench.write("a.md", "# Hello there\n\nRun `make` now.\n");
    let mut client = Client::start(&bench, &[]);
    let file =
        json!({"task": "translate", "path": "a.md", "target_language": "fr", "max_output_tokens": 900});
    let receipt = client.call("local_transform", file.clone()).unwrap();
    assert!(receipt.contains("a.local.md") && !receipt.contains("HELLO"), "{receipt}");
    assert_eq!(bench.read("a.local.md"), "# HELLO THERE\n\nRUN `make` NOW.\n");

    bench.write("a.local.md", "my own edit");
    client.call("local_transform", file).unwrap_err();
    assert_eq!(bench.read("a.local.md"), "my own edit");

    let inline = json!({"task": "rewrite", "text": "Good morning all", "instructions": "louder"});
    assert_has(client.call("local_transform", inline).unwrap(), &["GOOD MORNING ALL"]);
}

#[test]
fn a_batch_is_a_dry_run_unless_told_otherwise() {
    let sim = shouting();
    let bench = Bench::new(&sim);
    bench.write("a.md", "First page\n");
    bench.write("b.md", "Second page\n");
    let mut client = Client::start(&bench, &[]);
    let mut batch = json!({"task": "translate", "paths": ["a.md", "b.md"], "target_language": "fr"});
    assert_has(client.call("local_batch", batch.clone()).unwrap(), &["Dry run", "dry_run: false"]);
    assert!(sim.chats().is_empty() && !bench.dir().join(".local-out").exists());
    batch["dry_run"] = false.into();
    client.call("local_batch", batch).unwrap();
    assert_eq!(bench.read(".local-out/b.md"), "SECOND PAGE\n");
}

#[test]
fn nothing_is_read_or_written_outside_the_roots() {
    let sim = Sim::ollama().respond(label).start();
    let bench = Bench::new(&sim);
    let outside = bench.write(bench.user_home().join("private.log"), LOG);
    bench.write("a.md", "Hello there\n");
    bench.write(".env", LOG);
    #[cfg(unix)]
    std::os::unix::fs::symlink(bench.user_home(), bench.dir().join("link")).unwrap();
    let mut client = Client::start(&bench, &[]);
    let linked = cfg!(unix).then_some("link/private.log");
    for path in [outside.to_str().unwrap(), "../user/private.log", "../user/*.log"].into_iter().chain(linked)
    {
        assert_has(client.call("subagent_local", classify(path)).unwrap_err(), &["guard.allow_roots"]);
        let chore = json!({"task": "summarize", "paths": [path], "dry_run": false});
        assert_has(client.call("local_batch", chore).unwrap_err(), &["guard.allow_roots"]);
    }
    assert_has(client.call("subagent_local", classify(".env")).unwrap_err(), &["guard.deny"]);
    assert_has(client.call("subagent_local", classify("-")).unwrap_err(), &["standard input"]);
    client.call("local_transform", json!({"task": "rewrite", "path": "-"})).unwrap_err();
    let escape = json!({"task": "rewrite", "path": "a.md", "out_path": "../user/a.md"});
    assert_has(client.call("local_transform", escape).unwrap_err(), &["guard.allow_roots"]);

    let mut at_home = bench.command(["mcp"]);
    at_home.current_dir(bench.user_home());
    let refusal = Client::greet(Running::start(at_home)).call("subagent_local", classify("private.log"));
    assert_has(refusal.unwrap_err(), &["home folder"]);
    assert!(sim.chats().is_empty());

    bench.config("[guard]\nallow_roots = ['../user']");
    assert_has(client.call("subagent_local", classify("../user/private.log")).unwrap(), &["2 disk"]);
}

#[test]
fn a_long_result_is_capped_and_kept_whole_in_a_file() {
    let lines: Vec<_> = (0..60).map(|number| format!("{number} {}", "conclusion".repeat(11))).collect();
    let sim = Sim::ollama().chars_per_token(40).always(Answer::text(lines.join("\n"))).start();
    let bench = Bench::new(&sim);
    let result =
        Client::start(&bench, &[]).call("subagent_local", json!({"task": "x", "prompt": "Go on"})).unwrap();
    assert!(result.chars().count() <= 6_000 && result.contains("ledger:"), "{result}");
    let path = result.split("the whole result is in ").nth(1).unwrap().split(']').next().unwrap();
    assert_has(bench.read(path), &[&lines.join("\n")]);
}

#[test]
fn bad_calls_are_named_and_the_server_goes_on() {
    let bench = Bench::offline();
    let mut client = Client::start(&bench, &[]);
    client.send_line("not json");
    client.send_line("[".repeat(100_000));
    assert_eq!(client.ask("tools/call", json!({"name": "nope"}))["error"]["code"], -32602);
    let cases = [
        ("subagent_local", json!({"task": "x", "path": "a.log"}), "`collect`"),
        ("subagent_local", json!({"task": "x", "kind": "poem"}), "use classify, qa"),
        ("subagent_local", json!({"task": "x", "collect": {"path": 3}}), "a path is a string"),
        ("subagent_local", json!({}), "the task is empty"),
        ("local_transform", json!({"task": "rewrite"}), "either `path`"),
        ("local_transform", json!({"task": "rewrite", "text": "x".repeat(8_001)}), "8000 characters"),
        ("local_batch", json!({"task": "rewrite", "paths": []}), "give `paths`"),
    ];
    for (tool, arguments, expected) in cases {
        assert_has(client.call(tool, arguments).unwrap_err(), &[expected]);
    }
    client.close().ok();
    assert_eq!(bench.run(["mcp"]).ok().stdout, "");
}

#[test]
fn switching_delegation_off_holds_from_the_next_call() {
    let sim = Sim::ollama().respond(label).start();
    let bench = Bench::new(&sim);
    bench.write("a.log", LOG);
    let mut client = Client::start(&bench, &[]);
    bench.config("[delegate]\nenabled = false");
    let refusal = client.call("subagent_local", classify("a.log")).unwrap_err();
    assert_has(refusal, &["switched delegation off", "do the work yourself"]);
    assert!(sim.requests().is_empty());
    bench.config("");
    assert_has(client.call("subagent_local", classify("a.log")).unwrap(), &["disk"]);
}

#[test]
fn a_wrong_argument_is_named_and_a_filter_needs_a_path() {
    let sim = Sim::llama().start();
    let bench = Bench::new(&sim);
    let mut client = Client::start(&bench, &[]);
    let mut refusal = |collect: Value| {
        client.call("subagent_local", json!({"task": "group", "collect": collect})).unwrap_err()
    };
    assert_has(refusal(json!({"path": "a.log", "maxChars": "many"})), &["collect.maxChars"]);
    assert_has(refusal(json!({"include": "*.log"})), &["no material", "collect.path"]);
    assert!(sim.chats().is_empty());
}
