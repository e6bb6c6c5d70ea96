use std::time::Duration;

use serde_json::{Value, json};

use super::client::Client;
use super::{LOG, assert_has, classify, label};
use crate::sim::{Answer, Fault, Sim};
use crate::support::{Bench, wait_for, wait_until};

fn hanging() -> Answer {
    Answer::text("x").fault(Fault::Stall(0))
}

/// Repeats a call, as its results say to, until it is whole.
fn finish(client: &mut Client, tool: &str, arguments: &Value) -> String {
    let is_whole = |result: &String| !result.contains("PARTIAL") && !result.contains("time ran out");
    wait_for("the whole result", || Some(client.call(tool, arguments.clone()).unwrap()).filter(is_whole))
}

#[test]
fn cancelling_or_leaving_stops_the_model() {
    let sim = Sim::ollama().always(hanging()).start();
    let bench = Bench::new(&sim);
    bench.write("a.log", LOG);
    let mut client = Client::start(&bench, &[]);
    let call = json!({"name": "subagent_local", "arguments": classify("a.log")});
    let id = client.send("tools/call", call.clone());
    wait_until("the request", || sim.chats().len() == 1);
    assert_has(client.call("local_health", json!({})).unwrap(), &["Status: available"]);
    client.notify("notifications/cancelled", json!({"requestId": id}));
    wait_until("the disconnect", || sim.disconnects() == 1);

    client.send("tools/call", call);
    wait_until("the second request", || sim.chats().len() == 2);
    client.close().ok();
    wait_until("the second disconnect", || sim.disconnects() == 2);
}

#[test]
fn a_job_returns_what_it_has_in_time_and_resumes_after_a_restart() {
    let sim = Sim::ollama()
        .respond(|chat| if chat.last().contains("disk") { label(chat) } else { hanging() })
        .start();
    let bench = Bench::new(&sim);
    bench.write("a.log", LOG);
    let mut arguments = classify("a.log");
    arguments["collect"]["chunkLines"] = 1.into();
    let mut client = Client::start(&bench, &["--timeout", "2s"]);
    let partial = wait_for("the first chunk", || {
        Some(client.call("subagent_local", arguments.clone()).unwrap())
            .filter(|result| result.contains("disk"))
    });
    assert_has(partial, &["PARTIAL RESULT", "same call"]);
    drop(client);

    sim.reconfigure(|sim| sim.respond(label));
    let before = sim.chats().len();
    let whole = Client::start(&bench, &[]).call("subagent_local", arguments).unwrap();
    assert_has(whole, &["2 disk", "1 network", "resumed"]);
    assert!(sim.chats()[before..].iter().all(|chat| !chat.last().contains("disk")));
}

#[test]
fn one_request_that_outlasts_the_time_out_still_ends() {
    let slow = Duration::from_millis(1500);
    let sim = Sim::ollama().respond(move |chat| label(chat).delay(slow)).start();
    let bench = Bench::new(&sim);
    bench.write("a.log", LOG);
    let mut client = Client::start(&bench, &["--timeout", "500ms"]);
    assert_has(finish(&mut client, "subagent_local", &classify("a.log")), &["2 disk", "1 network"]);
    assert!(sim.chats().len() <= 2, "{:?}", sim.chats());

    sim.reconfigure(|sim| sim.respond(move |chat| Answer::text(chat.last().to_uppercase()).delay(slow)));
    bench.write("a.md", "Hello there\n");
    finish(&mut client, "local_transform", &json!({"task": "rewrite", "path": "a.md"}));
    assert_eq!(bench.read("a.local.md"), "HELLO THERE\n");
}
