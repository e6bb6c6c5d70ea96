//! The proxy with real DSH, real servers, the official Python client and DSH's recorded requests.

use std::sync::atomic::{AtomicUsize, Ordering};

use dsh_bench::engine::relay::CUT_NOTE;
use serde_json::{Value, json};

use super::{Dsh, SMOL, Server, python, repo};
use crate::proxy::Served;
use crate::sim::{Answer, Chat, MODEL, Sim};
use crate::support::{Bench, Running};
use crate::trim::conversation::{Conversation, PLAN_MODE, tool_names};

/// DSH with the route that the product prints for this proxy.
fn dsh_through(proxy: &Served) -> Dsh {
    let route = proxy.bench.run(["route", MODEL, "--proxy", "--default"]).ok().stdout;
    Dsh::with_patch(&route.replace("http://127.0.0.1:8787", &proxy.url))
}

fn is_compaction(chat: &Chat) -> bool {
    chat.last().starts_with("You are now acting as a compaction engine")
}

#[test]
#[ignore = "needs DSH"]
fn dsh_finishes_twelve_reads_in_a_window_of_8192() {
    let highest_note =
        |chat: &Chat| (1..=12).rfind(|n| chat.text().contains(&format!("Note {n} says"))).unwrap_or(0);
    let sim = Sim::ollama()
        .native(8192)
        .respond(move |chat| match highest_note(chat) {
            read if is_compaction(chat) => {
                Answer::text(format!("Reading twelve notes. Note {read} says little."))
            }
            12 => Answer::text("All twelve are read."),
            read => Answer::call("read", json!({"file_path": format!("note{}.txt", read + 1)})),
        })
        .start();
    let proxy = Served::start(Bench::new(&sim), &["--capture"]);
    let dsh = dsh_through(&proxy);
    for note in 1..=12 {
        let line = format!("Note {note} says that the ferry leaves at dawn and returns by the evening.\n");
        std::fs::write(dsh.dir().join(format!("note{note}.txt")), line.repeat(72)).unwrap();
    }
    dsh.ask("Read note1.txt to note12.txt, one by one.").ok().prints("All twelve are read.");

    let chats = sim.chats();
    assert!(chats.iter().filter(|chat| is_compaction(chat)).count() >= 2);
    assert!(chats.iter().all(|chat| !chat.cut && chat.window == 8192));
    for note in 1..=12 {
        assert!(
            chats.iter().any(|chat| chat.text().matches(&format!("Note {note} says that")).count() == 72)
        );
    }
    let captures = proxy.bench.home().join("captures");
    let checks = ["--must", "Your working directory", "--must-not", "create_goal"];
    proxy
        .bench
        .run(["verify", captures.to_str().unwrap()].iter().chain(&checks))
        .ok()
        .prints("DSH's compaction");
}

#[test]
#[ignore = "needs DSH"]
fn dsh_compacts_after_an_overflow_in_mid_stream_and_a_half_read_file_stays_whole() {
    let step = AtomicUsize::new(0);
    let sim = Sim::llama()
        .window(8192)
        .tokens_per_chunk(100)
        .respond(move |chat| {
            if is_compaction(chat) {
                return Answer::text("Changing big.txt.");
            }
            match step.fetch_add(1, Ordering::Relaxed) {
                0 => Answer::call("read", json!({"file_path": "big.txt"})),
                1 => Answer::call("glob", json!({"pattern": "*.txt"})),
                2 => Answer::endless(),
                3 => Answer::call("write", json!({"file_path": "big.txt", "content": "lost"})),
                4 => Answer::call(
                    "edit",
                    json!({"file_path": "big.txt", "old_string": "old", "new_string": "new"}),
                ),
                _ => Answer::text("Changed."),
            }
        })
        .start();
    let proxy = Served::configured(&sim, "[proxy]\nmax_tokens = 8000\nforce = true");
    let dsh = dsh_through(&proxy);
    let rest = "A line that has to survive the change.\n".repeat(1000);
    std::fs::write(dsh.dir().join("big.txt"), format!("old\n{rest}")).unwrap();
    dsh.ask("Change the first line of big.txt.").ok().prints("Changed.");
    assert!(sim.chats()[1].last().contains(CUT_NOTE) && sim.chats().iter().any(is_compaction));
    assert!(sim.chats().last().unwrap().text().contains(r#"edit: [{"file":"big.txt","lines":[[1,"#));
    assert!(std::fs::read_to_string(dsh.dir().join("big.txt")).unwrap() == format!("new\n{rest}"));
}

#[test]
#[ignore = "needs DSH"]
fn dsh_runs_a_shell_call_without_a_caption_and_goes_on_after_an_empty_summary() {
    let step = AtomicUsize::new(0);
    let sim = Sim::llama()
        .window(8192)
        .respond(move |chat| {
            if is_compaction(chat) {
                return Answer::text("");
            }
            match step.fetch_add(1, Ordering::Relaxed) {
                0 => Answer::call("bash", json!({"command": "seq 1200 > numbers.txt"})),
                1..=6 => Answer::call("bash", json!({"command": "cat numbers.txt"})),
                _ => Answer::text("Counted."),
            }
        })
        .start();
    let proxy = Served::before(&sim);
    let dsh = dsh_through(&proxy);
    dsh.ask("Count to 1200.").ok().prints("Counted.");
    let last = sim.chats().pop().unwrap().text();
    assert!(last.contains("User: Count to 1200.\nDone: bash") && last.contains("\n1200"), "{last}");
}

#[test]
#[ignore = "needs Python with the openai package"]
fn the_official_python_client_works() {
    let answer = |chat: &Chat| match chat.last() {
        "sunny" => Answer::text("It is sunny."),
        _ => Answer::call("weather", json!({"city": "北京"})),
    };
    let sim = Sim::ollama().respond(answer).start();
    let proxy = Served::before(&sim);
    let mut client = python();
    client.arg(repo("tests/it/live/openai_client.py")).args([&format!("{}/v1", proxy.url), MODEL]);
    Running::start(client).finish().ok().prints("context_length_exceeded");
}

#[tokio::test]
#[ignore = "needs Ollama and llama-server"]
async fn real_servers_answer_and_overflow_aloud() {
    for start in [Server::ollama, || Server::llama(&["-c", "512"])] {
        let server = start();
        let proxy = Served::start(Bench::at(&server.url()), &["--context", "512"]);
        let asking = |text: &str| {
            Conversation(json!({"model": SMOL, "messages": [], "max_tokens": 4})).says("user", text)
        };
        let heard = proxy.ask(&asking("Say hello.").with("stream", true)).await;
        assert!(!heard.text.is_empty() && !heard.finish.is_empty(), "{heard:?}");
        let long = asking(&"word ".repeat(600)).says("assistant", "Yes.").says("user", "Go on.");
        assert!(proxy.ask(&long).await.is_overflow());
    }
}

/// The recorded requests are DSH's text, so they are kept beside the repository and not in it.
#[tokio::test]
#[ignore = "needs DSH's recorded requests in ../shared/dsh/captures, or in DSH_CAPTURES"]
async fn recorded_requests_come_out_small_and_usable() {
    let folder = std::env::var_os("DSH_CAPTURES").map_or(repo("../shared/dsh/captures"), Into::into);
    let read =
        |path: &std::path::Path| Conversation(serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap());
    let first = folder.join("01-first-turn.json");
    let files = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut requests: Vec<_> =
        files.filter(|path| path.extension().is_some()).map(|path| read(&path)).collect();
    assert_eq!(requests.len(), 10);
    let on_windows =
        read(&first).json().replace("\"bash\"", "\"pwsh\"").replace("/home/user/project", r"C:\\用户\\app");
    let on_windows = on_windows.replace("Check the [exit code: N] marker", "Non-zero exits are reported as");
    requests.extend([
        read(&first).with_section(PLAN_MODE),
        Conversation(serde_json::from_str(&on_windows).unwrap()),
    ]);

    for (preset, limit) in [("light", 7000), ("plus", 5500)] {
        let sim = Sim::ollama().native(8192).start();
        let proxy = Served::start(Bench::new(&sim), &["--preset", preset, "--model", MODEL]);
        let trimmed = proxy.bench.run(["trim", first.to_str().unwrap(), "--preset", preset]).ok();
        assert!(trimmed.stdout.len() <= limit, "{}", trimmed.stderr);
        for request in &requests {
            assert_eq!(proxy.ask(request).await.finish, "stop");
            proxy.bench.write("request.json", request.json());
            proxy.bench.run(["verify", "request.json", "--preset", preset, "--no-timing"]).ok();
        }
        let [.., planning, windows] = &sim.chats()[..] else { panic!("too few requests") };
        let sent: &Value = &planning.body;
        assert!(tool_names(sent).contains(&"exit_plan_mode") && planning.system().contains(PLAN_MODE));
        assert!(windows.system().contains(r"C:\用户\app") && !windows.system().contains("Non-zero"));
        assert!(
            windows.tools.iter().any(|tool| tool.name == "pwsh" && tool.description.contains("PowerShell"))
        );
    }
}
