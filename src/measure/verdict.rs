//! What the evidence adds up to, in plain words.

use crate::store::calibration::{Profile, Rating, Verdict};

/// The trimmed first request, a file or two and room to answer.
const SMALLEST_AGENT_WINDOW: u32 = 8192;
pub(super) const TOOL_PASS_RATE: f64 = 0.8;
const FEWEST_TOOL_CASES: usize = 4;
/// With 11 labels, guessing the commonest gets about a quarter right.
const NO_BETTER_THAN_GUESSING: f64 = 0.4;

pub fn judge(profile: &Profile) -> (Verdict, Vec<String>) {
    let evidence = &profile.evidence;
    let rated = |rating| {
        evidence.kinds.iter().filter(|(_, r)| **r == rating).map(|(kind, _)| kind.as_str()).collect()
    };
    let [ok, weak, unusable, untested]: [Vec<&str>; 4] =
        [Rating::Ok, Rating::Weak, Rating::Unusable, Rating::Untested].map(rated);
    let tools = evidence.tools.as_ref().filter(|tools| tools.total > 0);
    let calls_tools =
        tools.and_then(|tools| match tools.passed as f64 >= TOOL_PASS_RATE * tools.total as f64 {
            true => (tools.total >= FEWEST_TOOL_CASES).then_some(true),
            false => Some(false),
        });
    let window_fault = match profile.capacity.context_window {
        Some(SMALLEST_AGENT_WINDOW..) => None,
        Some(size) => {
            Some(format!("a window of {size} is too small for an agent, which needs {SMALLEST_AGENT_WINDOW}"))
        }
        None => Some("its window could not be found".into()),
    };
    let bite = evidence.bite.as_ref();
    let guesses = bite.is_some_and(|bite| bite.recall.value < NO_BETTER_THAN_GUESSING);
    // A model that guesses can pass the few cases of one kind by luck.
    let takes_work = match guesses {
        true => ok.len() >= 2 || ok.len() + weak.len() >= 3,
        false => !ok.is_empty() || weak.len() >= 2 || bite.is_some_and(|bite| bite.reached_target),
    };

    let verdict =
        if calls_tools == Some(true) && window_fault.is_none() && ok.len() >= 2 && unusable.len() <= 1 {
            Verdict::Agent
        } else if takes_work {
            Verdict::Delegate
        } else if unusable.len() >= 3
            || (guesses && unusable.len() + usize::from(calls_tools == Some(false)) > ok.len() + weak.len())
        {
            Verdict::Unfit
        } else {
            Verdict::Unknown
        };

    let mut reasons = vec![match tools {
        Some(tools) => format!("it passed {} of {} tool-call checks", tools.passed, tools.total),
        None => "its tool calls were not measured".into(),
    }];
    reasons.extend(window_fault);
    reasons.extend(bite.filter(|bite| !bite.reached_target).map(|bite| {
        format!("no chunk size reached 90% recall (the best had {:.0}%)", bite.recall.value * 100.0)
    }));
    if evidence.always_thinks == Some(true) {
        reasons.push("its thinking can't be turned off, which costs time in every answer".into());
    }
    reasons.extend(evidence.refusal.iter().map(|error| format!("some work failed because {error}")));
    let groups = [
        ("it does well at", ok),
        ("it is weak at", weak),
        ("it is unusable for", unusable),
        ("it was not tested for", untested),
    ];
    let said = groups.iter().filter(|(_, kinds)| !kinds.is_empty());
    reasons.extend(said.map(|(words, kinds)| format!("{words} {}", kinds.join(", "))));
    (verdict, reasons)
}
