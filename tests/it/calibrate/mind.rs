//! A simulated model that knows the corpora's answers, and gets a chosen share of lines right.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};

use dsh_bench::engine::delegate::shorten;
use dsh_bench::measure::corpus::{self, Log};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::sim::{Answer, Chat};

/// Each log's labels, and its lines' causes by the text that the engine shows.
type Causes = (Vec<String>, HashMap<String, usize>);

static LOGS: LazyLock<Vec<Causes>> = LazyLock::new(|| {
    let index =
        |log: Log| (log.labels, log.lines.iter().map(|(line, cause)| (shorten(line), *cause)).collect());
    Log::built_in().into_iter().map(index).collect()
});

fn cause_of(line: &str) -> Option<&'static str> {
    LOGS.iter()
        .find_map(|(labels, causes)| Some(labels[*causes.get(line).or(causes.get(&shorten(line)))?].as_str()))
}

pub fn perfect() -> impl Fn(&Chat) -> Answer + Send + Sync {
    with_recall(0, |_, _| 1.0)
}

/// `recall` takes the chunk's size and whether the shape is `echoed`. Its lines fail together: each chunk has its
/// own rate, from none to twice the mean share of mistakes.
pub fn with_recall(
    seed: u64,
    recall: impl Fn(usize, bool) -> f64 + Send + Sync,
) -> impl Fn(&Chat) -> Answer + Send + Sync {
    let rng = Mutex::new(ChaCha8Rng::seed_from_u64(seed));
    move |chat| {
        let Some(fields) = chat.schema.as_ref().and_then(|schema| schema["properties"].as_object()) else {
            return crate::tools::solve(chat).unwrap_or_else(|| free_text(chat));
        };
        let first = fields.keys().next().unwrap();
        if first != "label" && !first.starts_with('1') {
            return other_kinds(chat, first).map_or_else(|| Answer::plausible(chat), Answer::json);
        }
        let (mut rng, missed) = (rng.lock().unwrap(), 1.0 - recall(fields.len(), first != "1"));
        let missed = missed + missed.min(1.0 - missed) * rng.random_range(-1.0..=1.0);
        let lines = chat
            .last()
            .lines()
            .map(|line| if fields.len() == 1 { line } else { line.split_once(". ").unwrap().1 });
        let label = |line| cause_of(line).filter(|_| !rng.random_bool(missed)).unwrap_or("other").into();
        Answer::json(Value::Object(fields.keys().cloned().zip(lines.map(label)).collect()))
    }
}

fn free_text(chat: &Chat) -> Answer {
    let text = chat.text();
    let asks =
        |needle: &&Value| ["question", "paraphrase"].iter().any(|way| text.ends_with(string(&needle[way])));
    match corpus::cases::<Value>("needles.json").iter().find(asks) {
        Some(needle) if text.contains(string(&needle["fact"])) => Answer::text(string(&needle["answer"])),
        Some(_) => Answer::text("It doesn't say."),
        None if text.contains("code word is marzipan") => Answer::text("marzipan"),
        None => Answer::endless(),
    }
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().unwrap().iter()
}

fn other_kinds(chat: &Chat, field: &str) -> Option<Value> {
    let text = chat.text();
    let case = |kind: &str| {
        let is_asked = |case: &Value| text.contains(string(&case["task"])) || kind == "summary";
        let shows = |case: &Value| {
            case["text"].as_str().is_none_or(|all| all.lines().take(3).all(|line| text.contains(line.trim())))
        };
        corpus::cases::<Value>(&format!("kinds/{kind}.json"))
            .into_iter()
            .find(|case| shows(case) && (kind == "qa" || is_asked(case)))
    };
    match field {
        "labels" => {
            let labels: indexmap::IndexSet<_> = chat.last().lines().filter_map(cause_of).collect();
            Some(json!({"labels": labels}))
        }
        "quote" | "found" | "answer" => {
            let case = case("qa")?;
            let asked = items(&case["questions"]).find(|asked| text.contains(string(&asked["question"])))?;
            let found = items(&asked["accept"]).map(string).find_map(|answer| {
                Some((
                    string(&case["text"])
                        .lines()
                        .find(|line| line.to_lowercase().contains(&answer.to_lowercase()))?,
                    answer,
                ))
            });
            let (quote, answer) = found.unwrap_or_default();
            Some(json!({"quote": quote, "found": found.is_some(), "answer": answer}))
        }
        "records" => Some(json!({"records": case("extract")?["records"]})),
        "points" => {
            let case = case("summary")?;
            let point = |fact: &Value| {
                let tells =
                    |(_, line): &(usize, &str)| items(fact).any(|wording| line.contains(string(wording)));
                let (number, line) = (1..).zip(chat.last().lines()).find(tells)?;
                Some(json!({"point": line.split_once(' ')?.1, "line": number}))
            };
            Some(json!({"points": items(&case["facts"]).filter_map(point).collect::<Vec<_>>()}))
        }
        _ => {
            let case = case("code")?;
            let place = |place: &Value| format!("{}:{}", string(&place["file"]), place["line"]);
            let unread = items(&case["places"])
                .find(|found| !text.contains(&format!("read {}", string(&found["file"]))));
            Some(match (field, unread) {
                ("findings", _) => {
                    json!({"findings": items(&case["places"]).map(|p| json!({"place": place(p), "note": "here"})).collect::<Vec<_>>()})
                }
                (_, Some(found)) => json!({"action": "read", "argument": found["file"]}),
                (_, None) => json!({"action": "done", "argument": ""}),
            })
        }
    }
}
