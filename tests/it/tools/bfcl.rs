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
    bench.write("java.json", question("simple_java_0", "Five").to_string());
    bench.run(tools("--bfcl java.json")).fails().says("only those are scored");
}
