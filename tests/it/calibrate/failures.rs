//! What a person is told when something is wrong, and what is kept.

use std::time::Duration;

use super::{mind, stored};
use crate::sim::{Answer, Builder, Chat, Fault, MODEL, Sim};
use crate::support::{Bench, wait_until};

/// Well until the first request with a schema, which comes after the window, speed and tools.
fn failing_halfway(sim: Builder, failure: Answer) -> Builder {
    let knows = mind::perfect();
    sim.respond(move |chat| if chat.schema.is_some() { failure.clone() } else { knows(chat) })
}

#[test]
fn each_mistake_gets_its_next_step() {
    Bench::offline().run([MODEL]).fails().says("nothing answers").says("hint: start the server");
    let sim = Sim::ollama().another_model("big:cloud").start();
    let bench = Bench::new(&sim);
    bench.run(["sim:1c"]).fails().says("did you mean `sim:1b`");
    bench.run(["rout", MODEL]).exits(2).says("did you mean `route`");
    bench.run(["stat"]).exits(2).says("did you mean `dsh-bench stats`");
    bench.run(["--budget", "1m", "speed", MODEL]).exits(2).says("after a command");
    bench.run([MODEL, "--budget", "soon"]).exits(2).says("such as 90s");
    bench.run([MODEL, "--endpoint", "ftp://box"]).exits(2).says("write it like");
    bench.run([MODEL, "--endpoint", &format!("{}/wrong", sim.url())]).fails().says("not as a model server");
    bench.run(["big:cloud"]).fails().says("cloud model");
    let file = bench.write("a-file", "");
    bench.run([MODEL, "--home", file.join("home").to_str().unwrap()]).fails().says("`--home`");
    assert!(sim.chats().is_empty());
}

#[test]
fn a_server_that_dies_halfway_leaves_what_was_measured() {
    let sim = failing_halfway(Sim::ollama(), Answer::endless().fault(Fault::Crash(40))).start();
    let bench = Bench::new(&sim);
    bench.run([MODEL]).fails().says("what it measured is saved").says("hint:");
    let profile = &stored(&bench)["profiles"]["local-ollama::sim:1b"];
    assert_eq!(profile["evidence"]["tools"]["passed"], profile["evidence"]["tools"]["total"]);
    assert!(
        profile["capacity"].get("chunkLines").is_none() && profile["evidence"]["interrupted"].is_string()
    );
}

#[test]
fn a_server_that_stalls_is_named_as_stalled() {
    let sim =
        failing_halfway(Sim::llama().speed(1e6, 1e5), Answer::endless().fault(Fault::Stall(400))).start();
    Bench::new(&sim).run([MODEL, "--budget", "15s"]).fails().says("stalled").says("hint:");
}

#[test]
fn an_early_stall_is_not_taken_for_a_short_budget() {
    let stalling =
        |chat: &Chat| if chat.number < 3 { Answer::text("Hi") } else { Answer::text("").fault(Fault::Hang) };
    let sim = Sim::vllm().slots(64).respond(stalling).start();
    Bench::new(&sim).run([MODEL, "--budget", "15s"]).fails().says("stalled");
}

#[test]
fn a_load_that_never_ends_ends_with_the_budget() {
    for sim in [Sim::ollama(), Sim::lm_studio().loaded(false)] {
        let sim = sim.load_time(Duration::from_secs(3600)).start();
        Bench::new(&sim).run([MODEL, "--budget", "1s"]).fails().says("within the budget");
        Bench::new(&sim).run(["speed", MODEL, "--budget", "1s"]).fails().says("within the budget");
    }
}

#[cfg(unix)]
#[test]
fn a_stopped_run_keeps_what_was_measured_but_never_over_a_fuller_profile() {
    use nix::sys::signal::Signal::{SIGINT, SIGTERM};

    let hang = || Answer::endless().delay(Duration::from_secs(60));
    let sim = failing_halfway(Sim::ollama(), hang()).start();
    let bench = Bench::new(&sim);
    let interrupted = |signal| {
        let (before, running) = (sim.chats().len(), bench.spawn([MODEL]));
        wait_until("a classification", || sim.chats()[before..].iter().any(|chat| chat.schema.is_some()));
        running.signal(signal);
        running.finish().fails()
    };
    interrupted(SIGTERM).prints("Saved in calibration.json");
    assert_eq!(stored(&bench)["profiles"]["local-ollama::sim:1b"]["evidence"]["window"]["inForce"], 4096);

    sim.reconfigure(|sim| sim.respond(mind::perfect()));
    bench.json([MODEL]);
    let whole = stored(&bench);
    sim.reconfigure(|sim| failing_halfway(sim, hang()));
    interrupted(SIGINT).prints("Not saved");
    assert_eq!(stored(&bench), whole);
}
