//! Test runs, launches, calibrations and `setup`, as jobs.

use serde_json::json;

use super::{Page, assert_says, served};
use crate::calibrate::mind;
use crate::proxy::Served;
use crate::sim::{Answer, MODEL, Sim};
use crate::support::{Bench, free_port};

#[tokio::test]
async fn a_double_click_starts_one_job() {
    let sim = Sim::llama().always(Answer::text("Hello.")).start();
    let page = Page(Served::before(&sim));
    let click = || page.try_call("start", json!({"after": 0, "work": {"test": served(&sim)}}));
    let (first, second) = tokio::join!(click(), click());
    assert_ne!(first.is_ok(), second.is_ok());
    assert_eq!(page.ended().await["result"]["test"]["reply"], "Hello.");
    // A quick job can be over before the second click arrives.
    assert_eq!(click().await.unwrap_err()["code"], "conflict");
    assert_eq!(sim.chats().len(), 1);
}

#[tokio::test]
async fn a_calibration_shows_in_the_listing_and_in_the_plots() {
    let sim = Sim::ollama().respond(mind::perfect()).start();
    let page = Page(Served::before(&sim));
    assert!(!page.get("plots").await.to_string().contains(MODEL));
    let job = page.run(json!({"calibrate": {"served": served(&sim), "seconds": 300}})).await;
    assert_eq!(job["result"]["calibration"]["stored"], true, "{job:#}");
    let model = page.get("servers").await["servers"][0]["models"][0].take();
    assert_eq!(model["verdict"], job["result"]["calibration"]["verdict"]);
    assert_says(&page.get("plots").await, MODEL);
}

#[tokio::test]
async fn a_running_job_reports_progress_keeps_others_out_and_can_be_cancelled() {
    let sim = Sim::llama().always(Answer::text("late").delay(std::time::Duration::from_secs(600))).start();
    let page = Page(Served::before(&sim));
    let job = page.start(json!({"calibrate": {"served": served(&sim), "seconds": 3000}})).await.unwrap();
    page.job_when(|job| job["progress"].as_str().unwrap().starts_with("Window: ")).await;
    assert_eq!(page.start(json!({"test": served(&sim)})).await.unwrap_err()["code"], "conflict");
    assert_eq!(page.call("cancel", json!({"id": job["id"]})).await, true);
    assert_eq!(page.ended().await["state"], "cancelled");
}

#[tokio::test]
async fn dsh_gets_the_changes_that_were_shown_and_undo_takes_them_out() {
    let sim = Sim::ollama().start();
    let own_config = format!("[proxy]\nlisten = '127.0.0.1:{}'\n", free_port());
    let page = Page(Served::configured(&sim, &own_config));
    let bench = &page.0.bench;
    let patch = bench.write(bench.user_home().join(".dsh/profiles/web/cordis.patch.yml"), "# mine\n[]\n");
    assert_eq!(page.get("profiles").await["profiles"], json!(["web"]));
    let wish =
        |default| json!({"add": {"served": served(&sim), "profiles": ["web"], "makeDefault": default}});
    let shown = page.call("preview", wish(false)).await;
    assert_says(&shown, "local-proxy");

    let other = page.run(json!({"connect": {"wish": wish(true), "revision": shown["revision"]}})).await;
    assert_eq!(
        (&other["problem"]["code"], bench.read(&patch).as_str()),
        (&json!("conflict"), "# mine\n[]\n")
    );
    let job = page.run(json!({"connect": {"wish": wish(false), "revision": shown["revision"]}})).await;
    assert!(bench.read(&patch).contains("local-proxy"), "{job:#}");

    let shown = page.call("preview", json!("undo")).await;
    page.run(json!({"connect": {"wish": "undo", "revision": shown["revision"]}})).await;
    assert_eq!((bench.read(&patch).as_str(), page.config()), ("# mine\n[]\n", own_config));
}

/// A page whose llama-server is this shell script.
#[cfg(unix)]
fn launching(script: &str) -> Page {
    use std::os::unix::fs::PermissionsExt;
    let bench = Bench::offline();
    let program = bench.write("server.sh", format!("#!/bin/sh\n[ \"$1\" = --help ] && exit\n{script}\n"));
    std::fs::set_permissions(&program, PermissionsExt::from_mode(0o755)).unwrap();
    bench.write("tiny.gguf", crate::launch::gguf("llama", 1, 8192));
    Page(Served::start(bench.env("LLAMA_SERVER_BIN", program), &[]))
}

#[cfg(unix)]
#[tokio::test]
async fn a_failed_launch_names_its_step_and_a_risky_one_asks_first() {
    let page = launching("touch ran; echo out of luck; exit 3");
    let bench = &page.0.bench;
    bench.write("huge.gguf", crate::launch::gguf("llama", 1000, 1 << 24));
    let found = page.call("scan", json!({"folder": bench.dir(), "context": 1 << 24})).await;
    assert_says(&found["models"], "risky");
    let mut launch = json!({"target": "huge.gguf", "context": 1 << 24});
    assert_eq!(page.run(json!({"launch": launch})).await["problem"]["code"], "risky");
    assert!(!bench.dir().join("ran").exists());

    launch["allowRisky"] = true.into();
    let job = page.run(json!({"launch": launch})).await;
    assert_says(&job["progress"], "Start: huge");
    assert_says(&job["problem"], "out of luck");
}

#[cfg(unix)]
#[tokio::test]
async fn the_page_cannot_name_a_program() {
    let page = launching("touch ran");
    for target in ["./server.sh", "touch ran", "sh"] {
        let job = page.run(json!({"launch": {"target": target}})).await;
        assert_eq!((&job["state"], &job["progress"]), (&json!("failed"), &json!("Check")), "{target}");
    }
    let refusal = page.start(json!({"launch": {"target": "tiny.gguf", "command": ["./server.sh"]}})).await;
    assert_says(&refusal.unwrap_err(), "unknown field");
    assert!(!page.0.bench.dir().join("ran").exists());
}

#[cfg(unix)]
#[tokio::test]
async fn ending_serve_ends_a_server_that_is_still_starting() {
    let page = launching("echo $$ > pid; touch ran; exec sleep 300");
    page.start(json!({"launch": {"target": "tiny.gguf"}})).await.unwrap();
    let Served { bench, process, .. } = page.0;
    crate::support::wait_until("the server to start", || bench.dir().join("ran").exists());
    process.interrupt().ok();
    let pid = nix::unistd::Pid::from_raw(bench.read("pid").trim().parse().unwrap());
    crate::support::wait_until("the server to be gone", || nix::sys::signal::kill(pid, None).is_err());
}
