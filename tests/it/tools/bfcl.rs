//! `--bfcl`, on questions of our own in the leaderboard's format.

use serde_json::{Value, json};

use super::{column, tools};
use crate::sim::{Answer, Sim};
use crate::support::Bench;

fn question(id: &str, text: &str) -> Value {
    let parameters =
        json!({"type": "dict", "properties": {"litres": {"type": "float"}}, "required": ["litres"]});
    let function = json!({"name": "tank.fill", "description": "Fill the tank.", "parameters": parameters});
    json!({"id": id, "question": [[{"role": "user", "content": text}]], "function": [function]})
}

#[test]
fn questions_are_scored_against_the_answers_beside_them() {
    let sim = Sim::ollama()
        .respond(|chat| match chat.last() {
            "Sing" => Answer::endless(),
            _ => Answer::call(&chat.tools[0].name, json!({"litres": 5})),
        })
        .start();
    let bench = Bench::new(&sim);
    let asked = [
        ("simple_python_0", "Five"),
        ("simple_python_1", "Six"),
        ("irrelevance_0", "Sing"),
        ("irrelevance_1", "Dance"),
    ];
    bench.write("set.json", asked.map(|(id, text)| format!("{}\r\n", question(id, text))).concat());
    bench.run(tools("--bfcl set.json")).fails().says("--answers");

    let answer =
        |id: &str, litres: f64| json!({"id": id, "ground_truth": [{"tank.fill": {"litres": [litres]}}]});
    bench.write(
        "possible_answer/set.json",
        format!("{}\n{}", answer("simple_python_1", 6.0), answer("simple_python_0", 5.0)),
    );
    let result = bench.json(tools("--bfcl set.json"));
    assert_eq!(
        json!(column(&result["cases"], "failure")),
        json!([null, "wrong-arguments", null, "needless-call"])
    );
    let tool = &sim.chats()[0].tools[0];
    assert_eq!((tool.name.as_str(), &tool.parameters["type"]), ("tank_fill", &json!("object")));

    bench.run(tools("--bfcl possible_answer/set.json")).fails().says("does not hold BFCL questions");
    bench.write("turns.json", question("multi_turn_base_0", "Five").to_string());
    bench.run(tools("--bfcl turns.json")).fails().says("only those are scored");
}

#[test]
fn repeated_ids_and_answers_whose_ids_end_otherwise_are_still_scored() {
    let sim = Sim::llama().always(Answer::call("tank_fill", json!({"litres": 5}))).start();
    let bench = Bench::new(&sim);
    let ids = ["live_simple_1-7-0", "live_relevance_3-3-0", "live_relevance_3-3-0"];
    bench.write("set.json", ids.map(|id| question(id, "Five").to_string()).join("\n"));
    let answer = json!({"id": "live_simple_1-27-0", "ground_truth": [{"tank.fill": {"litres": [5]}}]});
    bench.write("set.answers.json", format!("{:#}", json!([answer])));
    let result = bench.json(tools("--bfcl set.json"));
    assert_eq!(column(&result["cases"], "id"), [ids[0], ids[1], "live_relevance_3-3-0#2"]);
    assert_eq!((&result["passed"], &result["categories"]["live_relevance"]["total"]), (&json!(3), &json!(2)));
}

#[test]
fn a_long_right_answer_is_not_cut_off() {
    let fills = || (1..=80).map(|litres| json!({"litres": litres}));
    let calls = fills().fold(Answer::default(), |answer, fill| answer.and_call("tank_fill", fill));
    let sim = Sim::llama().chars_per_token(2).always(calls).start();
    let bench = Bench::new(&sim);
    let truth: Value = fills().map(|fill| json!({"tank.fill": {"litres": [fill["litres"]]}})).collect();
    bench.write("set.json", question("parallel_0", "All").to_string());
    bench.write("set.answers.json", json!({"id": "parallel_0", "ground_truth": truth}).to_string());
    let result = bench.json(tools("--bfcl set.json"));
    assert_eq!(result["passed"], 1, "{result}");
    assert!(result["usage"]["outputTokens"].as_u64() > Some(512));
}
