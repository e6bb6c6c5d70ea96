//! The window in force, the working window and the usable length.

use serde_json::{Value, json};

use super::{calibrated, mind};
use crate::sim::{Answer, Builder, Flavour, MODEL, Overflow, Sim};
use crate::support::Bench;

fn facts(sim: Builder) -> Value {
    let window = &calibrated(&sim.respond(mind::perfect()).start())["profile"]["evidence"]["window"];
    json!([window["inForce"], window["overflow"]])
}

#[test]
fn ollamas_default_is_found_under_the_models_own_however_it_cuts() {
    for overflow in [Overflow::CutToWindow, Overflow::CutToHalf, Overflow::DropThenError] {
        assert_eq!(facts(Sim::ollama().native(8192).overflow(overflow)), json!([4096, "silent"]));
    }
}

#[test]
fn a_refusal_is_an_error_on_every_other_backend() {
    for flavour in &Flavour::ALL[1..] {
        assert_eq!(facts(Sim::of(*flavour).window(6000)), json!([6000, "error"]), "{flavour:?}");
    }
    assert_eq!(
        facts(Sim::lm_studio().loaded(false).overflow(Overflow::ErrorUnder200)),
        json!([4096, "error"])
    );
    assert_eq!(facts(Sim::lm_studio().overflow(Overflow::EmptyStream)), json!([4096, "error"]));
}

#[test]
fn a_window_that_nobody_tells_is_searched_for() {
    for window in [2048, 3000, 8192] {
        for overflow in [Overflow::CutToWindow, Overflow::CutToHalf] {
            assert_eq!(facts(Sim::openai().window(window).overflow(overflow)), json!([window, "silent"]));
        }
    }
    let odd = facts(Sim::openai().window(1850).overflow(Overflow::CutToWindow));
    assert!((1790..=1850).contains(&odd[0].as_u64().unwrap()), "{odd}");
    assert_eq!(facts(Sim::openai().without_usage().overflow(Overflow::CutToWindow)), json!([4096, "silent"]));
}

#[test]
fn a_cut_inside_a_message_gives_the_window_exactly_and_within_the_caps() {
    let cutting = |window, overflow| Sim::openai().window(window).overflow(overflow).keeping_messages();
    for window in [2990, 4096, 8192, 12_344, 16_384] {
        for overflow in [Overflow::CutToWindow, Overflow::CutToHalf] {
            assert_eq!(facts(cutting(window, overflow)), json!([window, "silent"]), "{overflow:?}");
        }
    }
    for sim in
        [cutting(32_768, Overflow::CutToWindow), Sim::openai().window(32_768).overflow(Overflow::CutToHalf)]
    {
        assert_eq!(facts(sim), json!([32_768, "silent"]));
    }
}

#[test]
fn a_large_window_that_is_cut_in_silence_costs_neither_the_caps_nor_a_step() {
    for sim in [Sim::openai(), Sim::openai().without_usage(), Sim::lm_studio()] {
        let sim = sim.native(131_072).window(131_072).overflow(Overflow::CutToWindow).keeping_messages();
        let sim = sim.respond(mind::perfect()).start();
        let result = calibrated(&sim);
        let read: usize = sim.chats().iter().map(|chat| chat.prompt_tokens).sum();
        assert!(read <= 60_000, "{read}");
        assert!(result["profile"]["capacity"]["contextWindow"].as_u64() >= Some(16_384), "{result:#}");
        assert_eq!(result["verdict"], "agent", "{result:#}");
        assert!(!result["profile"]["evidence"]["kinds"].to_string().contains("untested"), "{result:#}");
    }
}

#[test]
fn the_window_command_finds_what_the_caps_kept_from_the_calibration() {
    let sim = Sim::openai().native(40_000).window(40_000).start();
    let bench = Bench::new(&sim);
    bench.run([MODEL]).ok().prints("`dsh-bench window`");
    bench.json(["window", MODEL]);
    let window = &super::stored(&bench)["profiles"]["local-openai::sim:1b"]["evidence"]["window"];
    assert_eq!(
        json!([window["inForce"], window["overflow"], window["atLeast"]]),
        json!([40_000, "error", null])
    );
}

#[test]
fn a_server_that_fails_from_the_first_long_probe_on_is_not_taken_for_one_with_a_small_window() {
    let sim = Sim::openai()
        .respond(
            |chat| if chat.number < 2 { Answer::text("Hi") } else { Answer::error(500, "out of memory") },
        )
        .overflow(Overflow::CutToWindow)
        .start();
    Bench::new(&sim).run(["window", MODEL]).fails().says("out of memory");
    assert_eq!(sim.chats().len(), 4);
}

#[test]
fn an_ollama_that_cannot_load_without_a_message_is_measured_all_the_same() {
    let profile = &calibrated(&Sim::ollama().native(8192).without_empty_load().start())["profile"];
    assert_eq!(
        json!([profile["evidence"]["window"]["inForce"], profile["capacity"]["contextWindow"]]),
        json!([4096, 8192])
    );
}

#[test]
fn a_server_that_counts_only_in_its_timings_gets_rates() {
    let sim = Sim::llama().without_usage().start();
    assert!(calibrated(&sim)["profile"]["evidence"]["speed"]["prefillTokPerSec"].is_object());
}

#[test]
fn a_profile_that_was_held_to_a_small_window_does_not_cap_a_larger_one() {
    let sim = Sim::llama().window(8192).respond(mind::perfect()).start();
    let bench = Bench::new(&sim);
    bench.json([MODEL, "--context", "2048"]);
    let point = &bench.json(["speed", MODEL, "--context", "6000", "--prompt", "4000", "--precision", "50"]);
    assert!(point["points"][0]["refused"].is_null(), "{point}");
}

#[test]
fn a_claim_that_a_probe_refutes_is_not_believed() {
    let claim = json!({"data": [{"id": MODEL, "max_model_len": 8192}]});
    let sim = Sim::openai().window(2048).overflow(Overflow::CutToHalf).route("/v1/models", 200, claim);
    assert_eq!(facts(sim), json!([2048, "silent"]));
}

#[test]
fn a_claim_too_large_to_confirm_is_still_refuted() {
    for overflow in [Overflow::CutToWindow, Overflow::CutToHalf] {
        let claim = json!({"data": [{"id": MODEL, "max_model_len": 32_768}]});
        let sim = Sim::openai().window(4096).overflow(overflow).keeping_messages();
        assert_eq!(facts(sim.route("/v1/models", 200, claim)), json!([4096, "silent"]), "{overflow:?}");
    }
}

#[test]
fn a_server_that_takes_more_than_it_claims_is_held_to_its_claim() {
    let claim = json!({"data": [{"id": MODEL, "max_model_len": 8192}]});
    assert_eq!(facts(Sim::openai().window(32_768).route("/v1/models", 200, claim)), json!([8192, null]));
}

#[test]
fn the_working_window_is_the_largest_that_stays_on_the_gpu_and_is_the_only_one_used() {
    for (sim, working) in [
        (Sim::ollama().native(131_072), 32768),
        (Sim::ollama().native(8192), 8192),
        (Sim::ollama().gpu_context(20_000), 16384),
        (Sim::ollama().gpu_context(4096), 4096),
        (Sim::ollama().native(131_072).window(65536), 65536),
    ] {
        let sim = sim.start();
        assert_eq!(calibrated(&sim)["profile"]["capacity"]["contextWindow"], working);
        assert!(
            sim.chats().iter().filter(|chat| chat.native).all(|chat| chat.window == working && !chat.cut)
        );
    }
    let sim = Sim::ollama().start();
    let result = Bench::new(&sim).json([MODEL, "--context", "6000"]);
    assert_eq!(result["profile"]["capacity"]["contextWindow"], 6000);
}

#[test]
fn characters_per_token_are_measured_for_both_languages() {
    for flavour in [Flavour::Ollama, Flavour::Llama] {
        let rates = &calibrated(&Sim::of(flavour).chars_per_token(3).start())["profile"]["evidence"]["window"]
            ["charsPerToken"];
        let is_near = |name: &str, truth: f64| (rates[name].as_f64().unwrap() / truth - 1.0).abs() < 0.05;
        assert!(is_near("english", 3.0) && is_near("chinese", 1.0), "{rates}");
    }
}

#[test]
fn the_usable_length_ends_where_facts_are_first_lost() {
    let knows = mind::perfect();
    let forgetful = move |chat: &crate::sim::Chat| match chat.prompt_tokens {
        3500..5000 => Answer::text("No idea."),
        _ => knows(chat),
    };
    let sim = Sim::llama().window(16384).respond(forgetful).start();
    let report = Bench::new(&sim).json(["window", MODEL]);
    assert_eq!(
        json!([report["native"], report["inForce"], report["overflow"]]),
        json!([32768, 16384, "error"])
    );
    assert!((3100..3500).contains(&report["usable"].as_u64().unwrap()), "{report}");

    let sim = Sim::llama().window(4096).respond(mind::perfect()).start();
    assert!((3700..4096).contains(&Bench::new(&sim).json(["window", MODEL])["usable"].as_u64().unwrap()));
}
