//! The calibration and the experiments, against a simulated model of known window, speed and skill.

mod bite;
mod experiments;
mod failures;
pub mod mind;
mod profile;
mod route;
mod verdicts;
mod window;

use serde_json::Value;

use crate::sim::{MODEL, Sim};
use crate::support::Bench;

/// The result of a default calibration.
fn calibrated(sim: &Sim) -> Value {
    Bench::new(sim).json([MODEL])
}

fn stored(bench: &Bench) -> Value {
    serde_json::from_str(&bench.read(bench.home().join("calibration.json"))).unwrap()
}

fn listed_state(bench: &Bench) -> Value {
    bench.json(crate::support::NO_ARGS)["backends"][0]["models"][0]["calibration"].clone()
}
