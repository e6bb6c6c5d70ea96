//! Finding the largest chunk that keeps 90% recall, for as few tokens as will settle it.

use anyhow::Result;

use super::{Arm, FEWEST_CHUNKS, FEWEST_LINES, Point};
use crate::engine::llm::{Budget, Llm, Usage};
use crate::measure::corpus::Log;
use crate::measure::lab::{Lab, in_budget};
use crate::store::calibration::Strategy::{self, Echoed, Numbered, Table};

pub const TARGET: f64 = 0.9;
/// A size is chosen only when its true recall is unlikely to be under this.
const FLOOR: f64 = 0.85;
/// How far one chunk's recall may be above the true one by luck.
const LUCK: f64 = 0.13;
const SIZES: [usize; 8] = [1, 4, 8, 15, 30, 60, 120, 240];
/// No size is judged on fewer lines.
const FIRST_LOOK: usize = 15;

/// What to try until something holds. `numbered` costs the fewest tokens, and a chunk of one line has no shape.
const DESCENT: &[(Strategy, usize)] = &[
    (Numbered, 30),
    (Numbered, 15),
    (Numbered, 8),
    (Echoed, 30),
    (Echoed, 15),
    (Echoed, 8),
    (Echoed, 4),
    (Echoed, 1),
];
/// The same for a budget of fewer lines than this, which must reach the bottom too.
const FEW_LINES: u64 = 250;
const SHORT_DESCENT: &[(Strategy, usize)] = &[(Numbered, 15), (Echoed, 1), (Echoed, 15)];
const TABLE_DESCENT: &[(Strategy, usize)] = &[(Table, 30), (Table, 15), (Table, 8), (Table, 4)];

#[derive(Debug, Default)]
pub struct Found {
    pub points: Vec<Point>,
    /// The largest size that holds, or else the best one.
    pub chosen: Option<Point>,
    pub reached_target: bool,
}

struct Search {
    arms: Vec<Arm>,
    descent: &'static [(Strategy, usize)],
    /// A larger budget asks for this many times the evidence.
    depth: f64,
}

/// `found` holds what was measured even if the backend then fails. With `table`, it searches TokenSavior's way.
pub async fn find(lab: &Lab<'_>, table: bool, depth: f64, found: &mut Found) -> Result<()> {
    // The kinds come after this. They are short of time on a slow machine, and this of tokens on a fast one.
    let left = lab.llm.remaining();
    let budget = Budget {
        time: left.share(0.38).time,
        output_tokens: left.share(0.66).output_tokens,
        ..left.share(0.55)
    };
    let lab = &Lab { llm: lab.llm.within(budget), ..lab.clone() };
    let logs = Log::built_in();
    let strategies: &[_] = if table { &[Table] } else { &[Numbered, Echoed] };
    let arms =
        strategies.iter().flat_map(|&strategy| SIZES.map(|size| Arm::new(strategy, size, &logs))).collect();
    let descent = match table {
        true => TABLE_DESCENT,
        false if lab.llm.affords(FEW_LINES * 30, FEW_LINES * 8) => DESCENT,
        false => SHORT_DESCENT,
    };
    let mut search = Search { arms, descent, depth };
    while let Some(next) = search.wanted().into_iter().find(|&arm| search.affords(arm, &lab.llm)) {
        if in_budget(search.arms[next].add_chunk(lab, &logs).await)?.is_none() {
            break;
        }
        *found = search.found();
    }
    Ok(())
}

impl Arm {
    fn mean(&self) -> f64 {
        self.right() as f64 / self.lines().max(1) as f64
    }

    fn is_seen(&self) -> bool {
        self.lines() >= FIRST_LOOK
    }

    /// The allowance for luck, which shrinks with the evidence. Small chunks count by their lines.
    fn luck(&self) -> f64 {
        LUCK / (self.chunks.len() as f64 * (self.size as f64 / 30.0).min(1.0)).sqrt()
    }

    fn is_safe(&self) -> bool {
        self.mean() - self.luck() >= FLOOR
    }

    /// So far under the target that more chunks are unlikely to change it.
    fn is_hopeless(&self) -> bool {
        self.refused.is_some() || (self.is_seen() && self.mean() + self.luck() * 0.6 < TARGET)
    }
}

impl Search {
    fn index(&self, strategy: Strategy, size: usize) -> usize {
        self.arms
            .iter()
            .position(|arm| arm.strategy == strategy && arm.size == size)
            .expect("every size has an arm")
    }

    /// Whether an arm reaches the target, also when pooled with the sizes just below it: recall doesn't rise with
    /// size, so a larger chunk that beats smaller ones was lucky.
    fn holds(&self, index: usize) -> bool {
        let arm = &self.arms[index];
        let (mut right, mut lines) = (0, 0);
        let mut downwards =
            self.arms[..=index].iter().rev().take_while(|other| other.strategy == arm.strategy);
        arm.is_seen()
            && arm.refused.is_none()
            && downwards.all(|other| {
                (right, lines) = (right + other.right(), lines + other.lines());
                right as f64 >= TARGET * lines as f64
            })
    }

    /// The sizes that hold, largest first, of the first strategy that has any.
    fn holding(&self) -> Vec<usize> {
        let mut all: Vec<_> = (0..self.arms.len()).filter(|&index| self.holds(index)).collect();
        let first = all.first().map(|&index| self.arms[index].strategy);
        all.retain(|&index| Some(self.arms[index].strategy) == first);
        all.reverse();
        all
    }

    fn has_enough(&self, arm: &Arm) -> bool {
        let times = |least: usize| (least as f64 * self.depth) as usize;
        arm.chunks.len() >= times(FEWEST_CHUNKS) && arm.lines() >= times(FEWEST_LINES)
    }

    /// The arms worth another chunk, best first. None once the answer is clear.
    fn wanted(&self) -> Vec<usize> {
        let Some(&top) = self.holding().first() else { return self.descend() };
        let arm = &self.arms[top];
        let neighbour = |index: usize| self.arms.get(index).filter(|other| other.strategy == arm.strategy);
        let above = neighbour(top + 1).filter(|above| !above.is_hopeless());
        // Each step up costs twice the last, so it needs some room over the target.
        let climb = above.is_some_and(|above| !above.is_seen() && (arm.is_safe() || arm.size <= 30));
        // Looking again after every chunk gives luck more chances, so stopping takes a wider margin than choosing.
        let settle = arm.mean() - 1.5 * arm.luck() < FLOOR || !self.has_enough(arm);
        let fall_back =
            !arm.is_safe() && neighbour(top.wrapping_sub(1)).is_some_and(|below| !below.is_safe());
        let recheck = above.is_some_and(|above| above.is_seen() && !self.has_enough(above));
        let wishes = [(climb, top + 1), (settle, top), (fall_back, top.wrapping_sub(1)), (recheck, top + 1)];
        wishes.into_iter().filter(|(wished, _)| *wished).map(|(_, index)| index).collect()
    }

    fn descend(&self) -> Vec<usize> {
        let steps = self.descent.iter().map(|&(strategy, size)| self.index(strategy, size));
        let is_open = |&index: &usize| {
            let arm = &self.arms[index];
            // Halving a chunk doesn't bring back half of its lines.
            let far_off =
                arm.size > 1 && self.arms.get(index + 1).is_some_and(|up| up.is_seen() && up.mean() < 0.5);
            !arm.is_hopeless()
                && !far_off
                && (!arm.is_seen() || (arm.mean() >= FLOOR && arm.chunks.len() < 2))
        };
        let best =
            self.best().filter(|&best| !self.has_enough(&self.arms[best]) || !self.arms[best].is_hopeless());
        steps.filter(is_open).chain(best).collect()
    }

    /// By a lower bound, so that a lucky look doesn't beat a size that was measured well.
    fn best(&self) -> Option<usize> {
        let bound = |index: &usize| self.arms[*index].mean() - self.arms[*index].luck() / 2.0;
        let measured =
            (0..self.arms.len()).filter(|&i| self.arms[i].lines() > 0 && self.arms[i].refused.is_none());
        measured.max_by(|a, b| bound(a).total_cmp(&bound(b)))
    }

    /// A chunk that the budget cuts off is wasted, so its cost is judged first, from the chunks before it.
    fn affords(&self, index: usize, llm: &Llm) -> bool {
        let arm = &self.arms[index];
        let peers = self
            .arms
            .iter()
            .filter(|peer| peer.strategy == arm.strategy && (peer.size == 1) == (arm.size == 1));
        let (mut spent, mut lines) = (Usage::default(), 0);
        for chunk in peers.flat_map(|peer| &peer.chunks) {
            spent += chunk.usage;
            lines += chunk.lines;
        }
        let size = arm.size as u64;
        if lines == 0 {
            return arm.refused.is_none()
                && llm.affords(100 + size * 28, size * if arm.strategy == Echoed { 18 } else { 8 });
        }
        let (left, scale) = (llm.remaining(), arm.size as f64 / lines as f64);
        let (prompt, output) = (spent.prompt_tokens as f64 * scale, spent.output_tokens as f64 * scale);
        arm.refused.is_none()
            && prompt * 1.1 < left.prompt_tokens as f64
            && output * 1.1 < left.output_tokens as f64
            && spent.seconds * scale < left.time.as_secs_f64()
            && (prompt + output) * 1.15 < f64::from(llm.window)
    }

    fn found(&self) -> Found {
        let holding = self.holding();
        // A size that may owe its result to luck gives way to the one below it, which is at least as good.
        let trusted =
            holding.iter().enumerate().find(|&(rank, &index)| rank > 0 || self.arms[index].is_safe());
        let chosen = trusted.map(|(_, &index)| index).or(holding.first().copied()).or_else(|| self.best());
        let tried = self.arms.iter().filter(|arm| arm.lines() > 0);
        Found {
            points: tried.map(Arm::point).collect(),
            chosen: chosen.map(|index| self.arms[index].point()),
            reached_target: !holding.is_empty(),
        }
    }
}
