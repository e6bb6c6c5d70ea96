//! The tasks whose result is a new text, and the entry points that only the MCP server calls.

use dsh_bench::engine::delegate::Setting;
use dsh_bench::engine::guard::Confinement;
use dsh_bench::engine::session::Choice;
use dsh_bench::engine::transform::{FileStatus, Files, Job, Out, Status, health, run_files};
use dsh_bench::store::Home;
use dsh_bench::store::config::Config;
use serde_json::{Value, json};

use super::{README, shouting};
use crate::sim::{Answer, Sim};
use crate::support::{Bench, ClosedPort};

fn answering(value: Value) -> Sim {
    Sim::ollama().always(Answer::json(value)).start()
}

#[test]
fn a_page_is_summarised_from_what_a_reader_sees() {
    let sim = answering(json!({"points": [{"point": "The disk is <full>", "line": 1}]}));
    let bench = Bench::new(&sim);
    bench.write("a.html", "<script>\nhidden()</script>\n<p class=x>The disk is <b>full</b></p>");
    bench.run(["transform", "a.html", "--task", "summarize"]).ok().prints("a.html -> a.html.local.md");
    assert_eq!(bench.read("a.html.local.md"), "- The disk is \\<full> (line 3)\n");
    assert!(!sim.chats()[0].text().contains("hidden") && !sim.chats()[0].text().contains("<b>"));
}

#[test]
fn records_and_classes_become_files() {
    let sim = answering(json!({"records": [{"host": "db1"}]}));
    let bench = Bench::new(&sim);
    bench.write("a.log", "no space | on db1\n".repeat(3));
    bench.run(["transform", "a.log", "--task", "extract", "--fields", "host"]).ok();
    assert_eq!(serde_json::from_str::<Value>(&bench.read("a.log.local.json")).unwrap()[0]["host"], "db1");

    sim.reconfigure(|sim| sim.respond(Answer::plausible));
    bench.run(["transform", "a.log", "--task", "classify", "--labels", "disk,network"]).ok();
    assert!(bench.read("a.log.local.md").ends_with("| disk | 3 | 1 | no space \\| on db1 |\n"));
}

#[test]
fn an_empty_result_is_not_written() {
    let sim = answering(json!({"records": []}));
    let bench = Bench::new(&sim);
    bench.write("a.txt", "nothing");
    bench
        .run(["transform", "a.txt", "--task", "extract", "--fields", "host"])
        .fails()
        .says("no result for a.txt");
    bench.run(["transform", "a.txt", "--task", "classify", "--labels", "disk,network"]).fails();
    assert_eq!(std::fs::read_dir(bench.dir()).unwrap().count(), 1);
}

#[test]
fn a_diff_of_any_size_gets_a_message_in_few_requests() {
    let message = json!({"subject": "Add the tables.", "points": ["- List the rows", "Add the tables"]});
    let sim = Sim::llama().window(2048).always(Answer::json(message)).start();
    let bench = Bench::new(&sim);
    let rows = "+a row of data\n".repeat(99);
    let file = |number| {
        format!("--- a/{number}.py\n+++ b/{number}.py\n@@ -0,0 +1,100 @@\n+password=hunter2x\n{rows}")
    };
    let diff: String = (0..300).map(file).collect();
    let args = ["transform", "-", "--task", "commit"];
    let output = bench.run_with_input(args, diff).ok().says("of 30000 changed lines");
    assert_eq!(output.stdout, "Add the tables\n\n- List the rows\n");
    assert!(sim.chats().len() <= 14 && sim.chats().iter().all(|chat| !chat.text().contains("hunter2x")));
    bench.run_with_input(args, "just words").fails().says("is not a diff");
}

#[test]
fn names_are_in_the_receipt_once_each() {
    let sim = answering(json!({"names": ["add", "sum\ntwo", "add", "?"]}));
    let bench = Bench::new(&sim);
    bench.write("f.py", "def f(a, b): return a + b");
    assert_eq!(bench.json(["transform", "f.py", "--task", "naming"])["files"][0]["text"], "add\nsum two\n");
}

/// What the MCP server holds.
struct Agent(Home, Config, Choice, Confinement);

impl Agent {
    fn new(bench: &Bench, config: &str) -> Self {
        let home = Home::at(bench.home());
        let config = Config::parse(config, &home).unwrap();
        let confinement = Confinement::agent(&bench.dir(), &config.guard).unwrap();
        Self(home, config, Choice::default(), confinement)
    }

    fn setting(&self) -> Setting<'_> {
        let Self(home, config, choice, confinement) = self;
        Setting { home, config, choice, confinement, deadline: None, on_progress: None }
    }
}

#[tokio::test]
async fn an_agent_is_confined_and_a_deadline_leaves_no_half_file() {
    let sim = shouting();
    let bench = Bench::new(&sim);
    bench.write("a.md", README);
    let outside = tempfile::tempdir().unwrap();
    std::fs::write(outside.path().join("b.md"), README).unwrap();
    let agent = Agent::new(&bench, &format!("endpoint = '{}'", sim.url()));
    let job = || Job { to: Some("fr".into()), ..Job::default() };
    let inside = || Files { paths: vec!["a.md".into()], ..Files::default() };
    for (job, files) in [
        (job(), Files { paths: vec![outside.path().join("*.md")], ..inside() }),
        (job(), Files { out: Out::Folder(Some(outside.path().into())), ..inside() }),
        (Job { glossary_file: Some(outside.path().join("b.md")), ..job() }, inside()),
    ] {
        let error = run_files(job, files, agent.setting()).await.unwrap_err();
        assert!(error.to_string().contains("outside the working folder"), "{error}");
    }
    let late = Setting { deadline: Some(tokio::time::Instant::now()), ..agent.setting() };
    let receipt = run_files(job(), inside(), late).await.unwrap();
    assert_eq!(receipt.files[0].status, FileStatus::Planned);
    assert!(sim.chats().is_empty() && !bench.dir().join("a.local.md").exists());
}

#[tokio::test]
async fn health_gives_the_state_of_the_chain_for_no_tokens() {
    let (sim, closed) = (shouting(), ClosedPort::reserve());
    let bench = Bench::offline();
    for (first, fallback, status) in [
        (sim.url(), sim.url(), Status::Available),
        (closed.url(), sim.url(), Status::Degraded),
        (closed.url(), closed.url(), Status::Unavailable),
    ] {
        let agent =
            Agent::new(&bench, &format!("endpoint = '{first}'\n[[guard.fallback]]\nendpoint = '{fallback}'"));
        let health = health(&agent.setting()).await;
        assert_eq!((health.status, health.chain.len()), (status, 2));
        let text = dsh_bench::report::transform::health(&health);
        assert_eq!(text.contains("Fix: start the server"), status != Status::Available, "{text}");
    }
    assert!(sim.chats().is_empty() && sim.loads().is_empty());
}
