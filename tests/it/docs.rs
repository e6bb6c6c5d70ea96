//! The manual is tested: its commands run, its settings parse and its links lead somewhere.

use std::path::{Path, PathBuf};

use dsh_bench::store::Home;
use dsh_bench::store::config::Config;
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use serde_json::json;

use crate::calibrate::mind;
use crate::proxy::Served;
use crate::sim::{Answer, Sim};
use crate::support::Bench;
use crate::trim::conversation::Conversation;

const MODEL: &str = "qwen3:8b";

fn pages() -> Vec<(PathBuf, String)> {
    let files = ignore::WalkBuilder::new(env!("CARGO_MANIFEST_DIR"))
        .require_git(false)
        .sort_by_file_name(Ord::cmp)
        .build();
    let pages = files
        .flatten()
        .map(|entry| entry.into_path())
        .filter(|path| path.extension().is_some_and(|e| e == "md"));
    pages.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

fn blocks(page: &str, language: &str) -> Vec<String> {
    let events: Vec<_> = Parser::new(page).collect();
    let block = |pair: &[Event]| match pair {
        [Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(name))), Event::Text(text)]
            if **name == *language =>
        {
            Some(text.to_string())
        }
        _ => None,
    };
    events.windows(2).filter_map(block).collect()
}

/// The arguments of each `dsh-bench` command, without pipes and redirections.
fn commands(page: &str) -> Vec<Vec<String>> {
    let scripts = [blocks(page, "sh"), blocks(page, "console")].concat().concat();
    let lines = scripts
        .lines()
        .filter_map(|line| line.rsplit(" | ").next()?.trim_start_matches("$ ").strip_prefix("dsh-bench"));
    lines
        .map(|line| shlex::split(line).unwrap().into_iter().take_while(|word| word != ">").collect())
        .collect()
}

/// A working folder with every file that the manual names.
fn furnished(sim: &Sim) -> Bench {
    let bench = Bench::new(sim).env("LLAMA_SERVER_BIN", "/bin/true").env("OLLAMA_BIN", "/bin/true");
    bench.config(&format!("model = '{MODEL}'"));
    for name in ["app.log", "night.log", "logs/app.log"] {
        bench.write(name, "ERROR disk full on /dev/sda1\nWARN upstream timed out\n");
    }
    for name in ["README.md", "notes.md", "runbook.md", "minutes.md", "site/index.md"] {
        bench.write(name, "The standby is promoted after a minute.\n");
    }
    bench.write("src/notify.py", "send_sms(number)\n");
    bench.write("request.json", Conversation::new("Fix the bug.").json());
    let function = json!({"name": "add", "description": "Adds.", "parameters": {"type": "dict", "properties": {}, "required": []}});
    let question = json!({"id": "parallel_0", "question": [[{"role": "user", "content": "Add."}]], "function": [function]});
    bench.write("BFCL_v4_parallel.json", question.to_string());
    bench.write(
        "possible_answer/BFCL_v4_parallel.json",
        json!({"id": "parallel_0", "ground_truth": [{"add": {}}]}).to_string(),
    );
    crate::launch::small_model(&bench, "qwen3-8b.gguf");
    crate::launch::small_model(&bench, bench.user_home().join("models/qwen3-8b.gguf"));
    bench.write(bench.user_home().join(".dsh/profiles/web/cordis.patch.yml"), "[]\n");
    bench
}

#[cfg(unix)]
#[test]
fn every_command_in_the_manual_runs() {
    let knows = mind::perfect();
    let respond = move |chat: &crate::sim::Chat| match chat.last() {
        segment if segment.contains("The standby is promoted") && chat.schema.is_none() => {
            Answer::text("The standby takes over in a minute.")
        }
        _ if chat.text().contains("diff --git") => Answer::plausible(chat),
        _ => knows(chat),
    };
    let sim = Sim::ollama().named(MODEL).respond(respond).another_model("qwen3:4b").start();
    let (mut bench, mut count) = (furnished(&sim), 0);
    for model in [MODEL, MODEL, "qwen3:4b"] {
        bench.run([model]).ok();
    }
    let mut failures = Vec::new();
    let manual = pages().into_iter().filter(|(path, _)| !path.parent().unwrap().ends_with("reports"));
    for (path, mut words) in
        manual.flat_map(|(path, page)| commands(&page).into_iter().map(move |words| (path.clone(), words)))
    {
        count += 1;
        match words.first().map(String::as_str) {
            // These would start servers on their usual ports. Their own tests and the live ones run them in full.
            Some("launch" | "setup") => words.push("--dry-run".into()),
            Some("serve") => {
                let served = Served::start(bench, &words[1..].iter().map(String::as_str).collect::<Vec<_>>());
                let heard = tokio::runtime::Runtime::new()
                    .unwrap()
                    .block_on(served.ask(&Conversation::new("Fix the bug.")));
                assert_eq!(heard.status, 200);
                crate::support::wait_until("a capture", || {
                    served.bench.home().join("captures").exists() || words.len() == 1
                });
                bench = served.bench;
                continue;
            }
            _ => {}
        }
        if words.first().is_some_and(|word| word == "setup") {
            words.extend(["--yes".into(), format!("--listen=127.0.0.1:{}", crate::support::free_port())]);
        }
        let diff = "diff --git a/a.py b/a.py\n--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n-a = 1\n+a = 2\n";
        let output = bench.run_with_input(words.iter().map(String::as_str).collect::<Vec<_>>(), diff);
        // A check that is not met ends with 1 by design.
        let said = format!("{}{}", output.stdout, output.stderr);
        let by_design = said.contains("Regression: worse than");
        if output.code != Some(0) && !(output.code == Some(1) && by_design) {
            failures.push(format!("{}: {words:?}\n{said}", path.display()));
        }
    }
    assert!(count > 40 && failures.is_empty(), "{count} commands\n{}", failures.join("\n"));
}

#[test]
fn every_setting_in_the_manual_parses() {
    let manual = pages().into_iter().filter(|(path, _)| path.parent().unwrap().ends_with("docs"));
    let examples: Vec<_> = manual.flat_map(|(_, page)| blocks(&page, "toml")).collect();
    assert!(examples.len() >= 6);
    for example in examples {
        Config::parse(&example, &Home::at("home")).unwrap_or_else(|error| panic!("{error}\n{example}"));
    }
}

#[test]
fn every_link_in_the_manual_leads_to_a_file() {
    let mut broken = Vec::new();
    for (path, page) in pages() {
        for event in Parser::new_ext(&page, pulldown_cmark::Options::ENABLE_TABLES) {
            if let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event {
                let file = dest_url.split('#').next().unwrap();
                if !file.contains("://") && !path.parent().unwrap_or(Path::new(".")).join(file).exists() {
                    broken.push(format!("{}: {file}", path.display()));
                }
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
