//! How close `dsh-bench speed` comes to the known rates of a simulated backend, in each flavour. Those without a
//! clock of their own are timed by the client, so this needs an idle machine. Prints Markdown.

#[allow(unused)]
#[path = "../tests/it/sim/mod.rs"]
mod sim;
#[allow(unused)]
#[path = "../tests/it/support.rs"]
mod support;

use sim::{Answer, Flavour, MODEL, Overflow, Sim};

const PREFILL: f64 = 2000.0;
const DECODE: f64 = 100.0;

fn main() {
    println!("| backend | prefill error | decode error | a prompt that it would cut |\n|---|---|---|---|");
    for flavour in Flavour::ALL {
        let story = Answer::endless().thinking("Let me think about the lighthouse first.");
        let sim = Sim::of(flavour).native(4096).speed(PREFILL, DECODE).tokens_per_chunk(3).always(story);
        let sim = sim.overflow(Overflow::CutToWindow).start();
        let report = support::Bench::new(&sim).json(["speed", MODEL, "--prompt", "1500,6000"]);
        let error = |rate: &str, truth: f64| {
            let measured = report["points"][0][rate]["value"].as_f64().expect("the first point has rates");
            format!("{:+.2}%", (measured / truth - 1.0) * 100.0)
        };
        let cut = if report["points"][1]["prefillTokPerSec"].is_null() { "no rate" } else { "**a rate**" };
        println!(
            "| {} | {} | {} | {cut} |",
            flavour.kind(),
            error("prefillTokPerSec", PREFILL),
            error("decodeTokPerSec", DECODE)
        );
    }
}
