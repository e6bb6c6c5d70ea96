//! A shell script stands in for the server's process, and the simulator for its answers.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::Value;

use super::{gguf, small_model};
use crate::sim::Sim;
use crate::support::{Bench, Running, free_port, wait_until};

/// Leaves a worker whose parent has gone, then waits.
const SERVES: &str = "(sleep 300 & echo $! >> pids); echo $$ >> pids; touch started; exec sleep 300";

struct Stage {
    bench: Bench,
    port: u16,
}

impl Stage {
    fn new(script: &str) -> Self {
        let port = free_port();
        let bench = Bench::at(&format!("http://127.0.0.1:{port}"));
        let help = "-a, --alias NAME\\n-np, --parallel N  as --jinja once was\\n";
        let script = format!(
            "#!/bin/sh\n[ \"$1\" = --help ] && exec printf -- '{help}'\necho \"$@\" > args\n{script}\n"
        );
        let program = bench.write("server.sh", script);
        std::fs::set_permissions(&program, PermissionsExt::from_mode(0o755)).unwrap();
        small_model(&bench, "tiny.gguf");
        Self { bench: bench.env("LLAMA_SERVER_BIN", &program).env("OLLAMA_BIN", program), port }
    }

    fn await_start(&self) {
        wait_until("the script to start", || self.bench.dir().join("started").exists());
    }

    fn answer(&self) -> Sim {
        self.await_start();
        Sim::llama().named("tiny").start_on(self.port)
    }

    fn launch(&self, args: &[&str]) -> (Value, Sim) {
        let launching = self.bench.spawn([&["launch", "--json"], args].concat());
        let sim = self.answer();
        (launching.finish().ok().json(), sim)
    }

    fn alive(&self) -> usize {
        self.bench.read("pids").lines().filter(|pid| is_alive(pid.parse().unwrap())).count()
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.bench.run(["stop"]);
    }
}

fn is_alive(pid: u32) -> bool {
    let (mut system, pid) = (sysinfo::System::new().unwrap(), sysinfo::Pid::from_u32(pid));
    system.refresh_processes(sysinfo::ProcessesToUpdate::Some(&[pid]), true);
    system.process(pid).is_some_and(|process| process.status() != sysinfo::ProcessStatus::Zombie)
}

#[test]
fn the_server_gets_only_flags_it_knows_and_outlives_launch_until_stop() {
    let stage = Stage::new(SERVES);
    let (launched, _sim) = stage.launch(&["tiny.gguf", "--context", "99999"]);
    assert_eq!(launched["started"], true);
    let expected = format!("--port {} -c 8192 --alias tiny --parallel 1\n", stage.port);
    assert!(stage.bench.read("args").ends_with(&expected), "{}", stage.bench.read("args"));
    assert_eq!(stage.alive(), 2);
    let again = Running::start(stage.bench.bare_command(["launch", "tiny.gguf", "--dry-run", "--json"]));
    assert_eq!(again.finish().ok().json()["endpoint"], launched["endpoint"]);

    assert_eq!(stage.bench.json(["stop"])["stopped"][0]["name"], "tiny");
    assert_eq!(stage.alive(), 0);
    stage.bench.run(["stop"]).ok().prints("Nothing to stop");
}

#[test]
fn two_launches_at_once_start_one_server() {
    let stage = Stage::new(SERVES);
    let launches = [(); 2].map(|()| stage.bench.spawn(["launch", "tiny.gguf", "--json"]));
    let _sim = stage.answer();
    let started = launches.map(|launch| launch.finish().ok().json()["started"] == true);
    assert_eq!((started.iter().filter(|started| **started).count(), stage.alive()), (1, 2));
}

#[test]
fn ollama_and_configured_commands_start_too() {
    let stage = Stage::new(&format!("echo $OLLAMA_HOST $OLLAMA_CONTEXT_LENGTH > env; {SERVES}"));
    stage.launch(&["ollama", "--context", "32768"]);
    assert_eq!(stage.bench.read("env"), format!("{} 32768\n", stage.bench.endpoint()));

    let stage = Stage::new(SERVES);
    let endpoint = stage.bench.endpoint();
    stage.bench.config(&format!(
        "[launch.commands.own]\ncommand = ['./server.sh', '$HOME;']\nendpoint = '{endpoint}'"
    ));
    stage.launch(&["own"]);
    assert_eq!(stage.bench.read("args"), "$HOME;\n");
    stage.bench.run(["launch", "sleep"]).fails().says("nothing to launch named `sleep`");
}

#[test]
fn a_failure_shows_the_last_lines_and_leaves_no_worker() {
    let stage = Stage::new("sleep 300 & echo $! > pids; seq 9000; echo out of memory >&2; exit 3");
    let output = stage.bench.run(["launch", "tiny.gguf"]).fails().says("  9000\n  out of memory").says("3)");
    assert!(!output.stderr.contains("  50\n"));
    assert_eq!(stage.alive(), 0);
}

#[test]
fn a_server_that_never_answers_is_ended_even_if_it_ignores_the_request() {
    let stage = Stage::new(&format!("trap '' TERM; {SERVES}"));
    stage.bench.run(["launch", "tiny.gguf", "--wait", "2"]).fails().says("did not answer");
    assert_eq!(stage.alive(), 0);
}

#[test]
fn an_interrupted_launch_ends_the_server_and_a_killed_one_leaves_it_to_stop() {
    let stage = Stage::new(SERVES);
    let launching = stage.bench.spawn(["launch", "tiny.gguf"]);
    stage.await_start();
    launching.interrupt().fails();
    assert_eq!(stage.alive(), 0);

    let stage = Stage::new(SERVES);
    let launching = stage.bench.spawn(["launch", "tiny.gguf"]);
    stage.await_start();
    wait_until("the record", || stage.bench.home().join("processes.json").exists());
    drop(launching);
    assert_eq!(stage.alive(), 2);
    stage.bench.run(["stop"]).ok();
    assert_eq!(stage.alive(), 0);
}

#[test]
fn stop_spares_a_process_that_has_taken_the_pid() {
    let stage = Stage::new(SERVES);
    let _running = stage.launch(&["tiny.gguf"]);
    let file = stage.bench.home().join("processes.json");
    let mut record: Value = serde_json::from_str(&stage.bench.read(&file)).unwrap();
    stage.bench.run(["stop"]).ok();

    let mut same_name = Command::new("sleep");
    same_name.arg("300");
    let stranger = Running::start(same_name);
    record[0]["pid"] = stranger.id().into();
    record[0]["startTime"] = (record[0]["startTime"].as_u64().unwrap() - 5).into();
    stage.bench.write(&file, record.to_string());
    stage.bench.run(["stop"]).ok().prints("had already ended");
    assert!(is_alive(stranger.id()));
}

#[test]
fn a_risky_model_needs_consent_and_a_taken_port_is_left_alone() {
    let stage = Stage::new(SERVES);
    stage.bench.write("tiny.gguf", gguf("llama", 4, 1 << 30));
    let huge = ["tiny.gguf", "--context", "1000000000"];
    stage.bench.run([&["launch"], &huge[..]].concat()).fails().says("may freeze").says("--allow-risky");
    assert!(!stage.bench.dir().join("args").exists());

    let _running = stage.launch(&[&huge[..], &["--allow-risky"]].concat());
    small_model(&stage.bench, "other.gguf");
    stage.bench.run(["launch", "other.gguf"]).fails().says("serves another model");
    assert_eq!(stage.alive(), 2);
}

#[test]
fn a_dry_run_of_setup_shows_the_rows_for_a_server_that_it_does_not_start() {
    let (stage, listen) = (Stage::new(SERVES), format!("--listen=127.0.0.1:{}", free_port()));
    let dry_run = |more: &[&str]| stage.bench.run([&["setup", "--dry-run"], more].concat()).ok();
    dry_run(&["tiny.gguf", &listen]).prints("local-proxy").prints("id: tiny");
    dry_run(&["tiny.gguf", "--direct"]).prints("local-llamacpp").prints("contextWindow: 8192");
    dry_run(&["ollama", &listen]).prints("id: MODEL").says("stand-ins");
    stage.bench.write("server.sh", "#!/bin/sh\n");
    dry_run(&["tiny.gguf", &listen]).prints("id: tiny").says("stand-ins");
    assert!(!stage.bench.dir().join("args").exists() && !stage.bench.user_home().join(".dsh").exists());
}
