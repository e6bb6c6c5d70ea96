//! Finding the largest chunk that keeps 90% recall, for as few tokens as will settle it.

use anyhow::Result;

use super::{Arm, FEWEST_CHUNKS, FEWEST_LINES, Point};
use crate::engine::llm::{Llm, Usage};
use crate::measure::corpus::Log;
use crate::measure::lab::{Lab, in_budget};
use crate::store::calibration::Strategy::{self, Echoed, Numbered, Table};

pub const TARGET: f64 = 0.9;
/// A size is chosen only when its true recall is unlikely to be under this.
const FLOOR: f64 = 0.85;
/// How far one chunk's recall may be above the true one by luck.
const LUCK: f64 = 0.13;
const SIZES: [usize; 8] = [1, 4, 8, 15, 30, 60, 120, 240];
/// No size holds on fewer lines.
const FIRST_LOOK: usize = 15;
/// So many lines rule a size out if half of them are wrong.
const GLANCE: usize = 8;
/// A chunk may cost this many times the mean of those before it, and more is kept free in the window.
const HEADROOM: f64 = 1.1;
const WINDOW_HEADROOM: f64 = 1.15;
/// The prompt tokens of a request and of each line in it, and the output tokens of a line in each shape, until
/// chunks have shown them.
const REQUEST_TOKENS: u64 = 100;
const LINE_TOKENS: u64 = 30;
const NUMBERED_TOKENS: u64 = 8;
const ECHOED_TOKENS: u64 = 20;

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
/// The same for a budget of fewer lines than this, which must reach the bottom too and look at one size several times.
const FEW_LINES: u64 = 250;
const SHORT_DESCENT: &[(Strategy, usize)] = &[(Numbered, 8), (Echoed, 8), (Echoed, 1)];
const TABLE_DESCENT: &[(Strategy, usize)] = &[(Table, 30), (Table, 15), (Table, 8), (Table, 4)];

#[derive(Debug)]
pub struct Found {
    pub points: Vec<Point>,
    /// The largest size that holds, or else the best one.
    pub chosen: Option<Point>,
    pub reached_target: bool,
}

/// Keeps what it has measured if the budget ends or the backend fails, and can go on from there.
pub struct Search {
    logs: Vec<Log>,
    arms: Vec<Arm>,
    descent: &'static [(Strategy, usize)],
    /// A larger budget asks for this many times the evidence.
    depth: f64,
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
        self.refused.is_some()
            || (self.lines() >= GLANCE && self.mean() <= 0.5)
            || (self.is_seen() && self.mean() + self.luck() * 0.6 < TARGET)
    }
}

impl Search {
    /// Planned for what is left of `llm`'s budget. With `table`, it searches TokenSavior's way.
    pub fn new(llm: &Llm, table: bool, depth: f64) -> Self {
        let logs = Log::built_in();
        let strategies: &[_] = if table { &[Table] } else { &[Numbered, Echoed] };
        let arms = strategies.iter().flat_map(|&strategy| SIZES.map(|size| Arm::new(strategy, size, &logs)));
        let descent = match table {
            true => TABLE_DESCENT,
            false if llm.affords(FEW_LINES * LINE_TOKENS, FEW_LINES * NUMBERED_TOKENS) => DESCENT,
            false => SHORT_DESCENT,
        };
        Self { arms: arms.collect(), logs, descent, depth }
    }

    /// Takes chunks until the answer is clear, or none that would help fits the budget.
    pub async fn advance(&mut self, lab: &Lab<'_>) -> Result<()> {
        while let Some(next) = self.wanted().into_iter().find(|&arm| self.affords(arm, &lab.llm)) {
            if in_budget(self.arms[next].add_chunk(lab, &self.logs).await)?.is_none() {
                break;
            }
        }
        Ok(())
    }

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
            let answer = if arm.strategy == Echoed { ECHOED_TOKENS } else { NUMBERED_TOKENS };
            return arm.refused.is_none() && llm.affords(REQUEST_TOKENS + size * LINE_TOKENS, size * answer);
        }
        let (left, scale) = (llm.remaining(), arm.size as f64 / lines as f64);
        let (prompt, output) = (spent.prompt_tokens as f64 * scale, spent.output_tokens as f64 * scale);
        // Time for only one chunk of a larger size is better spent on the size that holds.
        let chunks = if arm.chunks.is_empty() && !self.holding().is_empty() { 2.0 } else { 1.0 };
        arm.refused.is_none()
            && prompt * HEADROOM < left.prompt_tokens as f64
            && output * HEADROOM < left.output_tokens as f64
            && spent.seconds * scale * chunks < left.time.as_secs_f64()
            && (prompt + output) * WINDOW_HEADROOM < f64::from(llm.window)
    }

    pub fn found(&self) -> Found {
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
