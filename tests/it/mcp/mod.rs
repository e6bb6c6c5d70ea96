//! The MCP server and the hook, as DSH meets them.

mod client;
mod hook;
mod long_jobs;
mod tools;

pub use client::assert_has;
use serde_json::{Value, json};

use crate::sim::{Answer, Chat};

pub const LOG: &str = "10:00:01 ERROR disk /dev/sda1 is full\n10:00:02 ERROR connection to 10.0.0.1 refused\n\
                       10:00:03 ERROR disk /dev/sdb1 is full\n";

pub fn classify(path: &str) -> Value {
    json!({"task": "group the errors by cause", "labels": ["disk", "network"], "collect": {"path": path}})
}

/// Labels each numbered line, or the only line, by whether it speaks of a disk.
fn label(chat: &Chat) -> Answer {
    let keys = chat.schema.as_ref().unwrap()["required"].as_array().unwrap();
    let label = |line: &str| json!(if line.contains("disk") { "disk" } else { "network" });
    let labels =
        keys.iter().zip(chat.last().lines()).map(|(key, line)| (key.as_str().unwrap().into(), label(line)));
    Answer::json(Value::Object(labels.collect()))
}
