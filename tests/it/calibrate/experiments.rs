//! `speed` and `recall`. Rates are checked here by the server's own clock, so that a busy machine can't fail a
//! test; benches/speed_accuracy.rs checks the client's clock.

use serde_json::{Value, json};

use super::mind;
use crate::sim::{Answer, Fault, Flavour, MODEL, Overflow, Sim};
use crate::support::Bench;

fn value(estimate: &Value) -> f64 {
    estimate["value"].as_f64().unwrap()
}

#[test]
fn rates_are_within_one_percent_despite_a_cache_thinking_and_several_tokens_a_chunk() {
    for flavour in [Flavour::Ollama, Flavour::Llama] {
        let sim = Sim::of(flavour)
            .speed(20_000.0, 2000.0)
            .tokens_per_chunk(3)
            .always(Answer::endless().thinking("Hmm, a story."))
            .start();
        let report = Bench::new(&sim).json(["speed", MODEL, "--prompt", "1000,3000"]);
        for point in report["points"].as_array().unwrap() {
            assert!((value(&point["prefillTokPerSec"]) / 20_000.0 - 1.0).abs() < 0.01, "{point}");
            assert!((value(&point["decodeTokPerSec"]) / 2000.0 - 1.0).abs() < 0.01, "{point}");
            assert!(
                (point["promptTokens"].as_f64().unwrap() / point["askedTokens"].as_f64().unwrap() - 1.0)
                    .abs()
                    < 0.03,
                "{point}"
            );
            assert!(point["cachedTtftMs"]["p50"].is_number());
        }
    }
}

#[test]
fn a_prompt_that_would_be_cut_gets_no_rate() {
    let lie = json!({"data": [{"id": MODEL, "max_model_len": 32768}]});
    for sim in [Sim::openai().route("/v1/models", 200, lie), Sim::openai()] {
        let sim = sim.overflow(Overflow::CutToWindow).speed(1e5, 1e4).always(Answer::endless()).start();
        let points =
            &Bench::new(&sim).json(["speed", MODEL, "--prompt", "500,6000", "--precision", "50"])["points"];
        assert!(points[0]["ttftMs"].is_object() && points[0]["refused"].is_null(), "{points}");
        assert!(points[1]["prefillTokPerSec"].is_null() && points[1]["refused"].is_string(), "{points}");
    }
}

#[test]
fn the_concurrency_worth_using_goes_into_the_profile() {
    let sim = Sim::llama().slots(2).respond(mind::perfect()).start();
    let bench = Bench::new(&sim);
    let key = bench.json([MODEL])["key"].clone();
    sim.reconfigure(|sim| sim.speed(1e5, 100.0));
    assert_eq!(bench.json(["speed", MODEL, "--concurrency", "1,2", "--output", "40"])["bestConcurrency"], 2);
    assert_eq!(super::stored(&bench)["profiles"][key.as_str().unwrap()]["capacity"]["concurrency"], 2);
}

#[test]
fn recall_follows_the_models_curve_and_an_interrupted_run_resumes() {
    let curve = || mind::with_recall(5, |lines, _| if lines <= 20 { 1.0 } else { 0.5 });
    let (knows, command) = (curve(), ["recall", MODEL, "--lines", "20,60", "--strategy", "numbered"]);
    let sim = Sim::vllm()
        .respond(move |chat| if chat.number == 5 { knows(chat).fault(Fault::Die(9)) } else { knows(chat) })
        .start();
    let bench = Bench::new(&sim);
    bench.run(command).fails();
    let report = bench.json(command);
    let (small, large) = (&report["points"][0]["recall"], &report["points"][1]["recall"]);
    assert_eq!(value(small), 1.0);
    assert!(large["low"].as_f64() < Some(0.5) && large["high"].as_f64() > Some(0.5), "{large}");
    assert_eq!(sim.chats().len() as u64, small["n"].as_u64().unwrap() + large["n"].as_u64().unwrap() + 1);
}

#[test]
fn a_table_is_scored_by_its_examples_and_counts_on_a_users_corpus() {
    let table = "disk | 3 | no space left on device | 1\nslow | 1 | upstream timed out | 3\nTOTAL=4";
    let sim = Sim::vllm().always(Answer::text(table)).start();
    let bench = Bench::new(&sim);
    let csv = "\u{feff}标签;日志\r\ndisk;no space left on device\r\nDisk.;磁盘已满\r\nslow;upstream timed out\r\nslow;\"deadline; exceeded\"\r\n";
    bench.write("mine.csv", csv);
    let point = &bench.json(["recall", MODEL, "--corpus", "mine.csv", "--strategy", "table"])["points"][0];
    assert_eq!(json!([point["lines"], point["recall"]["value"], point["countError"]]), json!([4, 0.75, 0.5]));
    bench.write("bad.jsonl", "{\"line\": \"a\", \"label\": \"b\"}\n{\"line\": \"c\"}\n");
    bench.run(["recall", MODEL, "--corpus", "bad.jsonl"]).fails().says("line 2 has no label");
}
