//! The steps after the window, and how they share the budget.

use anyhow::Result;

use crate::engine::delegate::Bite;
use crate::engine::llm::{Budget, Llm, Pace};
use crate::measure::kinds::{self, Exam};
use crate::measure::lab::Lab;
use crate::measure::recall::{Found, Search};
use crate::measure::{speed, tools};
use crate::store::calibration::{self, Profile, Shape};

/// Each step's share of what the ones before it left.
const SPEED_SHARE: f64 = 0.12;
const TOOLS_SHARE: f64 = 0.3;
/// The bite's share, as far as the kinds can spare it, and its least. Its answers are longer than theirs.
const BITE_SHARE: f64 = 0.55;
const BITE_OUTPUT_SHARE: f64 = 0.66;
const LEAST_BITE_SHARE: f64 = 0.25;
/// TokenSavior's row limit.
const MAX_ROWS: usize = 12;

/// Fills in `profile`, which keeps what was measured even if the backend then fails.
pub async fn measure(lab: &mut Lab<'_>, table: bool, depth: f64, profile: &mut Profile) -> Result<()> {
    let Profile { capacity, evidence, .. } = profile;
    evidence.speed = speed::quick(&lab.share(SPEED_SHARE), depth, capacity.context_window.is_some()).await?;
    evidence.throughput_tok_per_sec =
        evidence.speed.as_ref().and_then(|speed| speed.decode_tok_per_sec).map(|rate| rate.value);
    lab.llm.pace = evidence.speed.as_ref().and_then(Pace::of).or(lab.llm.pace);

    evidence.tools = tools::probe(&lab.share(TOOLS_SHARE)).await?.facts();

    let searching = lab.within(bite_budget(&lab.llm));
    let (mut search, mut exam) = (Search::new(&searching.llm, table, depth), Exam::new(depth));
    let outcome = async {
        search.advance(&searching).await?;
        exam.first_cases(lab, bite(&search.found())).await?;
        // Every step has something by now. The chunk size is used in every job, so it goes before more cases.
        if search.found().chosen.is_some_and(|point| point.provisional) {
            search.advance(lab).await?;
        }
        exam.further_cases(lab, bite(&search.found())).await
    }
    .await;
    record_bite(search.found(), profile);
    record_kinds(exam, profile);
    outcome
}

/// What the search for the chunk size may spend before the kinds have their turn.
pub fn bite_budget(llm: &Llm) -> Budget {
    let left = llm.remaining();
    let most =
        Budget { output_tokens: left.share(BITE_OUTPUT_SHARE).output_tokens, ..left.share(BITE_SHARE) };
    left.less(kinds::needs(llm)).max(left.share(LEAST_BITE_SHARE)).min(most)
}

/// Where no size was measured, one line a request asks the least of a model.
fn bite(found: &Found) -> Bite {
    let chosen = found.chosen.as_ref();
    Bite {
        lines: chosen.map_or(1, |point| point.lines),
        shape: chosen.and_then(|point| point.strategy.shape()).unwrap_or(Shape::Echoed),
        picks_well: found.reached_target,
    }
}

fn record_bite(found: Found, Profile { capacity, evidence, .. }: &mut Profile) {
    evidence.appetite_probe = found.points.iter().map(super::appetite_point).collect();
    let Some(point) = found.chosen else { return };
    (capacity.chunk_lines, capacity.strategy) = (Some(point.lines), Some(point.strategy));
    capacity.max_rows = Some(MAX_ROWS);
    evidence.bite = point.recall.map(|recall| calibration::Bite {
        recall,
        rare_causes: point.rare_causes,
        reached_target: found.reached_target,
        provisional: point.provisional,
    });
}

fn record_kinds(exam: Exam, Profile { evidence, .. }: &mut Profile) {
    for kind in kinds::KINDS {
        evidence.kinds.insert(kind.into(), exam.rating(kind));
        evidence.kind_scores.extend(exam.score(kind).map(|score| (kind.into(), score)));
    }
    evidence.refusal = exam.refusal;
}
