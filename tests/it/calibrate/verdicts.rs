//! Verdicts, ratings and the budget.

use serde_json::{Value, json};

use super::{calibrated, mind};
use crate::sim::{Answer, Chat, Flavour, MODEL, Sim};
use crate::support::Bench;

#[test]
fn a_model_that_knows_the_answers_can_drive_dsh_on_every_backend_within_the_caps() {
    for flavour in Flavour::ALL {
        let sim = Sim::of(flavour).window(16384).without_prefix_cache().respond(mind::perfect()).start();
        let result = calibrated(&sim);
        let evidence = &result["profile"]["evidence"];
        assert_eq!(result["verdict"], "agent", "{flavour:?}: {evidence:#}");
        assert_eq!(
            evidence["kinds"],
            json!({"classify": "ok", "qa": "ok", "extract": "ok", "summary": "ok", "code": "ok"}),
            "{flavour:?}: {}",
            evidence["kindScores"]
        );
        assert!(
            result["profile"]["capacity"]["chunkLines"].as_u64() >= Some(120),
            "{flavour:?}: {evidence:#}"
        );
        let read: usize = sim.chats().iter().map(|chat| chat.prompt_tokens).sum();
        assert!(
            read <= 60_000 && result["usage"]["outputTokens"].as_u64() <= Some(8000),
            "{read} {}",
            result["usage"]
        );
        assert_eq!(result["usage"]["promptTokens"], read);
    }
}

#[test]
fn a_model_that_babbles_is_unfit() {
    for babble in [
        |_: &_| Answer::text("the of and to a in that"),
        Answer::plausible,
        |_: &_| Answer::endless(),
        |_: &_| Answer::text(""),
    ] {
        let result = calibrated(&Sim::ollama().respond(babble).start());
        assert_eq!(result["verdict"], "unfit", "{:#}", result["profile"]["evidence"]);
        assert!(result["usage"]["outputTokens"].as_u64() <= Some(8000));
    }
}

#[test]
fn the_short_cases_of_a_tight_budget_give_no_credit_for_guessing() {
    let guess = |chat: &Chat| match chat.schema.as_ref().map(|schema| &schema["properties"]) {
        Some(fields) if fields["labels"].is_object() => {
            Answer::json(json!({"labels": ["red", "green", "blue", "black"]}))
        }
        Some(Value::Object(fields)) if fields.values().all(|field| field["enum"].is_array()) => {
            let choose = |(turn, (key, field)): (usize, (&String, &Value))| {
                (key.clone(), field["enum"][turn % 4].clone())
            };
            Answer::json((chat.number..).zip(fields).map(choose).collect::<Value>())
        }
        _ => Answer::plausible(chat),
    };
    // The search for this window takes more than half of the tokens.
    let sim = Sim::openai().native(65_536).window(65_536).respond(guess).start();
    assert_eq!(calibrated(&sim)["profile"]["evidence"]["kinds"]["classify"], "unusable");
}

#[test]
fn thinking_that_cannot_be_turned_off_is_named_and_costs_no_answer() {
    let knows = mind::perfect();
    let sim = Sim::vllm().window(16384).respond(move |chat| knows(chat).thinking("hmm ".repeat(200))).start();
    let bench = Bench::new(&sim);
    let evidence = &bench.json([MODEL])["profile"]["evidence"];
    assert_eq!(
        json!([evidence["alwaysThinks"], evidence["tools"]["passed"], evidence["bite"]["recall"]["value"]]),
        json!([true, 5, 1.0]),
        "{evidence:#}"
    );
    assert!(bench.json(["window", MODEL, "--context", "4096"])["usable"].as_u64() > Some(2500));
}

#[test]
fn a_server_that_refuses_schemas_is_named_as_the_cause() {
    let sim = Sim::openai()
        .respond(|chat| match chat.schema {
            Some(_) => Answer::error(400, "response_format is not supported"),
            None => Answer::endless(),
        })
        .start();
    Bench::new(&sim).run([MODEL]).ok().prints("response_format is not supported");
}

#[test]
fn without_tools_or_room_a_good_model_is_for_delegated_work() {
    let sim = Sim::ollama().without_tools().respond(mind::perfect()).start();
    Bench::new(&sim).run([MODEL]).ok().prints("fit for delegated work only").prints("tools-refused");
    let sim = Sim::llama().window(4096).respond(mind::perfect()).start();
    Bench::new(&sim).run([MODEL]).ok().prints("fit for delegated work only").prints("too small for an agent");
}

#[test]
fn what_the_budget_did_not_reach_is_not_written() {
    let sim = Sim::llama().speed(2000.0, 3.0).respond(mind::perfect()).start();
    let result = Bench::new(&sim).json([MODEL, "--budget", "2s"]);
    let profile = &result["profile"];
    assert_eq!(result["verdict"], "unknown");
    assert_eq!(profile["evidence"]["window"]["inForce"], 4096);
    assert_eq!(profile["evidence"]["kinds"]["qa"], "untested");
    assert!(
        profile["capacity"].get("chunkLines").is_none()
            && profile["evidence"].get("throughputTokPerSec").is_none()
    );
}

#[test]
fn a_larger_budget_narrows_the_interval() {
    let width = |budget| {
        let sim = Sim::ollama()
            .respond(mind::with_recall(3, |lines, _| if lines <= 30 { 0.98 } else { 0.5 }))
            .start();
        let recall =
            &Bench::new(&sim).json([MODEL, "--budget", budget])["profile"]["evidence"]["bite"]["recall"];
        recall["high"].as_f64().unwrap() - recall["low"].as_f64().unwrap()
    };
    assert!(width("20m") < width("5m") * 0.7);
}
