//! `dsh-bench delegate` against a simulated model that labels by keyword.

mod classify;
mod guards;
mod kinds;
mod profile;

use serde_json::{Value, json};

use crate::sim::{Answer, Chat, Sim, fill_with};
use crate::support::Bench;

const CAUSES: [(&str, &str); 5] = [
    ("timed out", "timeout"),
    ("no space", "disk full"),
    ("refused", "connection refused"),
    ("expired", "certificate expired"),
    ("内存不足", "内存不足"),
];
const LABELS: &str = "timeout,disk full,connection refused";
const LOG: &str = "2027-01-02 09:00:01 ERROR upstream timed out after 30 s\n\
    2027-01-02 09:00:02 ERROR write failed: no space left on device\n\
    2027-01-02 09:00:03 ERROR upstream timed out after 31 s\n\
    2027-01-02 09:00:04 WARN the certificate has expired\n\
    2027-01-02 09:00:05 ERROR database read timed out\n";

fn cause_of(line: &str) -> Option<&'static str> {
    CAUSES.iter().find(|(words, _)| line.contains(words)).map(|&(_, cause)| cause)
}

fn asks_for(chat: &Chat, key: &str) -> bool {
    chat.schema.as_ref().is_some_and(|schema| schema["properties"].get(key).is_some())
}

/// Proposes, names and picks the cause whose words a line has, and the last choice where there is none.
fn label_by_keyword(chat: &Chat) -> Answer {
    if asks_for(chat, "labels") {
        return Answer::json(json!({"labels": chat.last().lines().filter_map(cause_of).collect::<Vec<_>>()}));
    }
    let mut lines = chat.last().lines();
    Answer::json(fill_with(chat.schema.as_ref().unwrap(), |_, schema| {
        if schema["type"] != "string" {
            return None;
        }
        let cause = json!(cause_of(lines.next().unwrap()).unwrap_or("other"));
        let Some(choices) = schema["enum"].as_array() else { return Some(cause) };
        choices.iter().find(|&choice| *choice == cause).or(choices.last()).cloned()
    }))
}

fn labelling_sim() -> Sim {
    Sim::llama().respond(label_by_keyword).start()
}

fn bench_with_log(sim: &Sim) -> Bench {
    let bench = Bench::new(sim);
    bench.write("app.log", LOG);
    bench
}

fn classify<'a>(path: &'a str, options: &[&'a str]) -> Vec<&'a str> {
    [&["delegate", "group the errors by cause", "--path", path], options].concat()
}

fn rows(result: &Value) -> Vec<(&str, u64)> {
    let rows = result["rows"].as_array().unwrap().iter();
    rows.map(|row| (row["label"].as_str().unwrap(), row["count"].as_u64().unwrap())).collect()
}

fn notes(result: &Value) -> String {
    result["ledger"]["notes"].to_string()
}

/// Lines that are all different patterns, with the first three causes in turn.
fn distinct_lines(count: usize) -> String {
    let word = |number: usize, salt: usize| -> String {
        let letters = (0..6).map(|digit| (number + 1) * salt * 7_919 / 20usize.pow(digit) % 20);
        letters.map(|letter| b"abdefghiklmnoprstuvw"[letter] as char).collect()
    };
    let line = |n: usize| {
        format!(
            "{} {} {} while {} {}\n",
            word(n, 311),
            word(n, 523),
            CAUSES[n % 3].0,
            word(n, 709),
            word(n, 907)
        )
    };
    (0..count).map(line).collect()
}
