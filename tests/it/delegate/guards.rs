use super::*;
use crate::sim::{Fault, MODEL};
use crate::support::{ClosedPort, Output, Running};

const ROWS: [(&str, u64); 3] = [("timeout", 3), ("disk full", 1), ("other", 1)];

fn run_on_configured_chain(bench: &Bench, first: &str, fallback: &Sim) -> Output {
    bench.config(&format!(
        "endpoint = '{first}'\napi_key = 'first-key'\n[[guard.fallback]]\nendpoint = '{}'",
        fallback.url()
    ));
    Running::start(bench.bare_command(classify("app.log", &["--labels", LABELS, "--json"]))).finish()
}

#[test]
fn secrets_reach_neither_the_model_nor_the_result_of_any_kind() {
    let sim = Sim::llama().start();
    let bench = Bench::new(&sim);
    let key = format!(
        "-----BEGIN {0}-----\n{1}\nswordfishTail=\n-----END {0}-----",
        "PRIVATE KEY",
        "swordfishA1".repeat(6)
    );
    bench.write(
        "logs/app.log",
        format!("login refused password=swordfish for li\n{key}\nlogin to db://app:swordfish@db timed out\n"),
    );
    bench.write("logs/server.key", "swordfish");
    let options: [&[&str]; 7] = [
        &[],
        &["--kind", "qa"],
        &["--kind", "qa", "--passages"],
        &["--kind", "extract"],
        &["--kind", "summary"],
        &["--kind", "code"],
        &["--prompt", "Repeat"],
    ];
    for options in options {
        let before = sim.chats().len();
        let result = bench.json(
            [&["delegate", "why does login fail with token=swordfish", "--path", "logs"], options].concat(),
        );
        let sent: String = sim.chats()[before..].iter().map(|chat| chat.body.to_string()).collect();
        assert!(sent.contains("password=[secret] for li"), "{options:?}");
        assert!(!format!("{sent}{result}").contains("swordfish"), "{options:?}");
        assert_eq!(result["ledger"]["skipped"][0]["file"], "logs/server.key");
    }
    bench.run(classify("logs/server.key", &[])).fails().says("guard.deny");
}

#[test]
fn a_cloud_model_gets_no_text_until_its_endpoint_is_allowed() {
    let sim = Sim::ollama().cloud().respond(label_by_keyword).start();
    let bench = bench_with_log(&sim);
    let job = classify("app.log", &["--model", MODEL, "--labels", LABELS]);
    bench.run(&job).fails().says("is a cloud model").says("guard.allow_remote");
    assert!(sim.chats().is_empty());
    bench.config(&format!("[guard]\nallow_remote = ['{}/v1']", sim.url()));
    assert_eq!(rows(&bench.json(job)), ROWS);
}

#[test]
fn only_transient_errors_are_retried() {
    for (status, requests) in [(503, 2), (429, 2), (400, 1)] {
        let sim =
            Sim::llama()
                .respond(move |chat| {
                    if chat.number == 0 { Answer::error(status, "busy") } else { label_by_keyword(chat) }
                })
                .start();
        let output = bench_with_log(&sim).run(classify("app.log", &["--labels", LABELS]));
        assert_eq!((sim.chats().len(), output.code == Some(0)), (requests, requests == 2), "{output}");
    }
}

#[test]
fn a_server_that_dies_is_an_error_and_its_finished_chunks_are_kept() {
    let dying = |chat: &Chat| {
        if chat.number == 1 { label_by_keyword(chat).fault(Fault::Die(300)) } else { label_by_keyword(chat) }
    };
    let sim = Sim::llama().respond(dying).start();
    let bench = bench_with_log(&sim);
    bench.config("[guard]\nretries = 0");
    let job = classify("app.log", &["--labels", LABELS, "--chunk-lines", "2"]);
    assert_eq!(bench.run(&job).fails().says("hint:").stdout, "");
    let result = bench.json(job);
    assert_eq!((rows(&result), sim.chats().len()), (ROWS.to_vec(), 3));
    assert!(notes(&result).contains("resumed"));
}

#[test]
fn a_fallback_takes_over_at_the_start_or_midway_and_never_gets_the_first_key() {
    let (closed, failing) =
        (ClosedPort::reserve(), Sim::llama().always(Answer::error(500, "out of memory")).start());
    for first in [closed.url(), failing.url()] {
        let fallback = Sim::vllm().named("spare").respond(label_by_keyword).start();
        let result = run_on_configured_chain(&bench_with_log(&fallback), &first, &fallback).ok().json();
        assert_eq!(rows(&result), ROWS);
        assert!(notes(&result).contains(&format!("fell back to spare at {}", fallback.url())));
        assert!(result["usage"]["outputTokens"].as_u64() > Some(0));
        assert!(!format!("{:?}", fallback.requests()).contains("first-key"));
    }
    assert!(format!("{:?}", failing.requests()).contains("first-key"));
}

#[test]
fn a_named_endpoint_is_the_only_one_contacted() {
    let (fallback, bench) = (labelling_sim(), Bench::offline());
    bench.write("app.log", LOG);
    bench.config(&format!("[[guard.fallback]]\nendpoint = '{}'", fallback.url()));
    bench.run(classify("app.log", &[])).fails().says("nothing answers");
    assert!(fallback.requests().is_empty());
}

#[test]
fn a_task_can_have_its_own_model() {
    let sim = Sim::ollama().another_model("sorter:1b").respond(label_by_keyword).start();
    let bench = bench_with_log(&sim);
    bench.config(&format!("model = '{MODEL}'\n[guard.task_models]\nclassify = 'sorter:1b'"));
    assert_eq!(bench.json(classify("app.log", &[]))["ledger"]["model"], "sorter:1b");
    assert!(sim.chats().iter().all(|chat| chat.model == "sorter:1b"));
    bench.config("[guard.task_models]\nclasify = 'sorter:1b'");
    bench.run(classify("app.log", &[])).fails().says("`clasify`");
}

#[test]
fn the_rate_limit_holds_back_requests() {
    let sim = labelling_sim();
    let bench = bench_with_log(&sim);
    bench.config("[guard]\ncalls_per_minute = 2");
    bench
        .run(classify("app.log", &["--labels", LABELS, "--chunk-lines", "1", "--time-limit", "4s"]))
        .fails()
        .prints("PARTIAL");
    assert_eq!(sim.chats().len(), 2);
}
