//! A real grammar takes the schemas of all five kinds. The model is too small for its answers to be judged.

use serde_json::Value;

use super::{SMOL, Server};
use crate::support::Bench;

const LOG: &str = "09:00:01 upstream timed out after 30 s\n09:00:02 upstream timed out after 31 s\n\
    09:00:03 写入失败：磁盘已满\n09:00:04 can't open \"C:\\data\"\n";

fn delegate(server: &Server, task: &str, options: &[&str]) -> Value {
    let bench = Bench::at(&server.url());
    bench.write("app.log", LOG);
    bench.json([&["delegate", task, "--model", SMOL, "--path", "app.log"], options].concat())
}

fn every_line_gets_a_label(server: &Server) {
    let result = delegate(server, "group by cause", &["--labels", "timeout,磁盘已满,no \"such\" file"]);
    let rows = result["rows"].as_array().unwrap();
    assert_eq!(rows.iter().map(|row| row["count"].as_u64().unwrap()).sum::<u64>(), 4);
    assert!(rows.iter().all(|row| row["kind"] != "unclassified"), "{result}");
}

#[test]
#[ignore = "needs real Ollama"]
fn ollama_takes_the_schema_of_every_kind() {
    let server = Server::ollama();
    every_line_gets_a_label(&server);
    for (kind, key) in
        [("qa", "answers"), ("extract", "records"), ("summary", "points"), ("code", "findings")]
    {
        let options = ["--kind", kind, "--pattern", "30 s", "--fields", "name", "--max-rows", "1"];
        let result = delegate(&server, "What timed out?", &options);
        assert!(result[key].is_array() && result["usage"]["outputTokens"].as_u64() > Some(0), "{result}");
    }
}

#[test]
#[ignore = "needs real llama-server"]
fn llama_server_enforces_echoed_labels() {
    every_line_gets_a_label(&Server::llama(&["-c", "2048"]));
}
