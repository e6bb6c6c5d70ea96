//! From a GGUF file and an empty DSH home to a task in real DSH, and back.

use serde_json::Value;

use super::{Dsh, gguf, program};
use crate::setup::snapshot;
use crate::support::{Bench, free_port};

/// Ends the launched server even if the test fails.
struct Launching(Bench);

impl Drop for Launching {
    fn drop(&mut self) {
        self.0.run(["stop"]);
    }
}

#[test]
#[ignore = "needs llama-server and DSH"]
fn setup_is_all_that_dsh_needs_and_undo_leaves_no_trace() {
    let (server, proxy) = (format!("127.0.0.1:{}", free_port()), format!("127.0.0.1:{}", free_port()));
    let bench = Bench::at(&server).env("PATH", format!("{}:{}", Dsh::path_entries(), env!("PATH")));
    let Launching(bench) = &Launching(bench);
    let home = bench.user_home().join(".dsh");
    std::fs::create_dir(&home).unwrap();
    let dsh = Dsh::with_home(&home);
    // One tool and a short answer keep the small model quick.
    let own_config = format!(
        "[launch]\nllama_server = {:?}\n\n[proxy]\ncapture = true\nforce = true\nmax_tokens = 12\n\n[trim]\ntools = ['read']\n",
        program("llama-server")
    );
    bench.config(&own_config);

    let model = gguf();
    bench.run(["setup", model.to_str().unwrap(), "--yes", "--budget", "3s", "--listen", &proxy]).ok();
    // As after a restart of the machine: DSH has to bring the server back.
    bench.run(["stop"]).ok().prints("Stopped");
    let answer = dsh.ask("Reply with the word PINEAPPLE.");
    let captures = snapshot(&bench.home().join("captures"));
    let seen =
        captures.values().flatten().any(|text| text.contains("PINEAPPLE") && text.contains("mcp__bench__"));
    assert!(seen && !answer.stderr.contains("dsh: "), "{answer}");
    let servers: Value = serde_json::from_str(&bench.read(bench.home().join("processes.json"))).unwrap();
    assert!(bench.read(servers[0]["log"].as_str().unwrap()).contains("eval time"));
    bench.run(["doctor"]).ok();

    bench.run(["setup", "--undo", "--yes"]).ok();
    bench.run(["stop"]).ok().prints("Stopped");
    assert_eq!(bench.read(bench.home().join("config.toml")), own_config);
    let is_ours = |text: &String| text.contains("dsh-bench");
    assert!(!snapshot(&home.join("profiles")).values().flatten().any(is_ours));
    assert!([server, proxy].iter().all(|address| std::net::TcpStream::connect(address).is_err()));
}
