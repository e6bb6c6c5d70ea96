//! The search for the chunk size, against known recall curves.

use std::time::Duration;

use dsh_bench::backend::{Access, Backend};
use dsh_bench::engine::llm::{Budget, Llm, Pace};
use dsh_bench::measure::calibration::{DEFAULT_BUDGET, bite_budget, caps};
use dsh_bench::measure::lab::Lab;
use dsh_bench::measure::recall::{self, Found, Search};
use dsh_bench::store::calibration::Strategy;
use dsh_bench::store::runs::Run;

use super::{calibrated, mind};
use crate::sim::{MODEL, Sim};

const SEEDS: u64 = 200;

async fn model_on(sim: &Sim) -> Llm {
    let backend = Backend::connect(&sim.url().parse().unwrap(), &Access::default()).await.unwrap();
    Llm::new(backend.clone(), backend.model(MODEL).await.unwrap(), 32768)
}

async fn search(llm: Llm, seed: u64) -> Found {
    let lab = Lab { llm: llm.within(bite_budget(&llm)), run: &Run::default(), seed, progress: &|_| {} };
    let mut search = Search::new(&lab.llm, false, 1.0);
    search.advance(&lab).await.unwrap();
    search.found()
}

/// Runs the search on no more than the calibration leaves it after the steps before.
#[tokio::main(flavor = "current_thread")]
async fn check_curve(name: &str, recall: fn(usize) -> f64) {
    let best = (1..=500).rev().find(|&lines| recall(lines) >= 0.9).unwrap();
    let sim = Sim::vllm().window(32768).without_prefix_cache().start();
    let llm = model_on(&sim).await;
    let whole = caps(DEFAULT_BUDGET);
    let left = Budget {
        prompt_tokens: whole.prompt_tokens - 17_000,
        output_tokens: whole.output_tokens - 900,
        ..whole
    };
    let (mut good, mut large) = (0, 0);
    for seed in 0..SEEDS {
        sim.reconfigure(|sim| sim.respond(mind::with_recall(seed, move |lines, _| recall(lines))));
        let chosen = search(llm.within(left), seed).await.chosen.unwrap().lines;
        good += u64::from(recall(chosen) >= 0.85);
        large += u64::from(2 * chosen >= best);
    }
    println!("{name} (best size {best}): {good} of {SEEDS} hold 85%, {large} are at least half the best");
    assert!(good * 100 >= 95 * SEEDS && large * 100 >= 80 * SEEDS, "{name}: {good} hold, {large} are large");
}

#[test]
fn the_size_holds_on_a_gentle_curve() {
    check_curve("gentle", |lines| 0.99 - 0.0015 * lines as f64);
}

#[test]
fn the_size_holds_on_a_steep_curve() {
    check_curve("steep", |lines| 0.35 + 0.63 / (1.0 + ((lines as f64 - 70.0) / 12.0).exp()));
}

#[tokio::test]
async fn a_slow_machine_rules_sizes_out_at_a_glance_and_looks_at_the_best_several_times() {
    let recall = |lines, echoed| if echoed && lines > 1 { 0.7 } else { 0.0 };
    let sim = Sim::vllm().window(32768).respond(mind::with_recall(1, recall)).start();
    let mut llm = model_on(&sim).await.within(Budget::of_time(Duration::from_secs(230)));
    let pace = *llm.pace.insert(Pace { prefill: 72.0, decode: 20.0 });
    let found = search(llm, 1).await;
    let chosen = found.chosen.unwrap();
    assert_eq!((chosen.strategy, chosen.lines, chosen.provisional), (Strategy::Echoed, 8, false));
    let others = found.points.iter().filter(|point| (point.strategy, point.lines) != (Strategy::Echoed, 8));
    let cost = |point: &recall::Point| {
        pace.time(point.usage.prompt_tokens - point.usage.cached_tokens, point.usage.output_tokens)
    };
    assert!(others.map(cost).sum::<Duration>() < Duration::from_secs(25));
}

#[test]
fn a_model_that_loses_line_numbers_gets_the_echoed_shape() {
    let recall = |lines, echoed| if echoed && lines <= 30 { 1.0 } else { 0.3 };
    let capacity =
        &calibrated(&Sim::ollama().respond(mind::with_recall(1, recall)).start())["profile"]["capacity"];
    assert_eq!((&capacity["strategy"], &capacity["chunkLines"]), (&"echoed".into(), &30.into()));
}

#[test]
fn the_search_goes_down_to_one_line() {
    let recall = |lines, _| if lines == 1 { 1.0 } else { 0.4 };
    let profile = &calibrated(&Sim::ollama().respond(mind::with_recall(1, recall)).start())["profile"];
    assert_eq!(profile["capacity"]["chunkLines"], 1);
    assert_eq!(profile["evidence"]["bite"]["reachedTarget"], true);
}

#[test]
fn when_no_size_holds_the_best_is_recorded_as_such() {
    let recall = |lines, _| if lines == 1 { 0.7 } else { 0.1 };
    let result = calibrated(&Sim::ollama().respond(mind::with_recall(1, recall)).start());
    assert_eq!(result["profile"]["capacity"]["chunkLines"], 1);
    assert_eq!(result["profile"]["evidence"]["bite"]["reachedTarget"], false);
    assert!(result["profile"]["evidence"]["reasons"].to_string().contains("no chunk size reached 90%"));
}
