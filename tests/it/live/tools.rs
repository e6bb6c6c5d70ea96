//! The tool-call experiment on a real server, on BFCL's files and on DSH's own requests.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use serde_json::{Map, Value, json};

use super::{SMOL, Server, repo};
use crate::sim::{Answer, MODEL, Sim};
use crate::support::Bench;
use crate::tools::solve;

type Calls = Vec<(String, Map<String, Value>)>;

fn lines(path: &Path) -> Vec<Value> {
    fs::read_to_string(path).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// One accepted value for each argument: the first, or the last.
fn pick(accepted: &Value, last: bool) -> Map<String, Value> {
    let choose = |(name, options): (&String, &Value)| {
        let options = options.as_array().unwrap();
        let value = if last { options.last() } else { options.first() }.filter(|value| *value != "")?;
        Some((name.clone(), if value.is_object() { pick(value, last).into() } else { value.clone() }))
    };
    accepted.as_object().unwrap().iter().filter_map(choose).collect()
}

/// The number passed by a model that gives the accepted calls after `change`.
fn bfcl_score(category: &str, last: bool, change: fn(&mut Calls)) -> Value {
    let file = repo(&format!("../shared/data/bfcl/{category}.json"));
    let mut by_question = HashMap::new();
    if category != "irrelevance" {
        for (question, answer) in lines(&file).iter().zip(lines(&file.with_extension("answers.json"))) {
            let calls =
                answer["ground_truth"].as_array().unwrap().iter().flat_map(|call| call.as_object().unwrap());
            let calls: Calls = calls.map(|(name, args)| (name.replace('.', "_"), pick(args, last))).collect();
            by_question.insert(question["question"][0][0]["content"].as_str().unwrap().to_owned(), calls);
        }
    }
    let sim = Sim::llama()
        .respond(move |chat| {
            let mut calls = by_question.get(chat.last()).cloned().unwrap_or_default();
            change(&mut calls);
            calls
                .into_iter()
                .fold(Answer::text("Here."), |answer, (name, args)| answer.and_call(&name, json!(args)))
        })
        .start();
    let result = Bench::new(&sim).json(["tools", MODEL, "--bfcl", file.to_str().unwrap()]);
    assert_eq!(result["total"], 60);
    result["passed"].clone()
}

#[test]
#[ignore = "needs ../shared/data/bfcl"]
fn bfcl_gives_accepted_answers_full_marks_and_wrong_ones_none() {
    let wrong: [fn(&mut Calls); 5] = [
        |calls| drop(calls.pop()),
        |calls| calls.push(calls[0].clone()),
        |calls| calls[0].0.push('x'),
        |calls| drop(calls[0].1.insert("undeclared".into(), 1.into())),
        |calls| {
            let value = calls[0].1.values_mut().next().unwrap();
            *value = if value.is_number() { 987_654.into() } else { "something else".into() };
        },
    ];
    for category in ["simple_python", "multiple", "parallel"] {
        assert_eq!(bfcl_score(category, false, |_| {}), 60, "{category}");
        assert_eq!(bfcl_score(category, true, |calls| calls.reverse()), 60, "{category}");
        for (number, change) in wrong.into_iter().enumerate() {
            assert_eq!(bfcl_score(category, false, change), 0, "{category}, wrong way {number}");
        }
    }
    assert_eq!(bfcl_score("irrelevance", false, |_| {}), 60);
    assert_eq!(bfcl_score("irrelevance", false, |calls| calls.push(("any".into(), Map::new()))), 0);
}

#[test]
#[ignore = "needs ../shared/dsh/captures"]
fn every_solution_passes_on_the_real_tool_sets_under_every_preset() {
    let sim =
        Sim::llama().native(32768).window(32768).respond(|chat| solve(chat).unwrap_or_default()).start();
    for name in ["01-first-turn", "08-web-standard"] {
        let request = repo(&format!("../shared/dsh/captures/{name}.json"));
        let result = Bench::new(&sim).json(["tools", MODEL, "--ab", "--request", request.to_str().unwrap()]);
        assert_eq!(result["failures"], json!({}), "{name}");
        assert!(result["comparison"]["presets"][0]["total"].as_u64() >= Some(60), "{}", result["notRun"]);
    }
}

#[test]
#[ignore = "needs Ollama"]
fn ollama_takes_the_tools_and_a_history_of_calls() {
    let server = Server::ollama();
    let only = "general-knowledge,result-is-already-there";
    let result = Bench::at(&server.url()).json(["tools", SMOL, "--only", only, "--context", "4096"]);
    assert_eq!(result["total"], 2, "{result}");
    assert!(result["failures"].get("tools-refused").is_none());
    assert!(result["cases"][0]["firstPromptTokens"].as_u64() > Some(500), "the tools are in the prompt");
}
