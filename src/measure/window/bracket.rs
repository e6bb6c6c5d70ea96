//! What the probes so far say about a window, and the size to try next. No I/O.

/// Stands for the limit until a probe has failed.
const UNBOUNDED: u32 = 1 << 30;
/// A probe's length is right to a few tokens; this is the distance kept from a suspected limit.
pub const MARGIN: u32 = 24;
/// Fewer tokens than this are a probe's small messages, and say nothing about the window.
const TELLING: u32 = 256;
/// Windows are round numbers, so the search tries the roundest first.
const ROUND: [u32; 15] =
    [262_144, 131_072, 65_536, 32_768, 16_384, 8192, 4096, 2048, 1024, 1000, 512, 500, 256, 100, 32];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    /// With the tokens that the server counted, or else the probe's size.
    Read(u32),
    /// With the tokens that were left, where the server counts.
    Cut(u32),
    /// With the limit, where the server names it.
    Refused(Option<u32>),
    /// Answered, by a server that counts nothing and a model that can't repeat a word.
    Unknown,
}

pub enum Step {
    Probe(u32),
    Found(u32),
    TooDear,
}

pub struct Bracket {
    /// Whether the server counts tokens.
    counts: bool,
    /// The longest probe that passed, and the shortest that didn't.
    read: u32,
    lost: u32,
    /// The most tokens that the server has taken at once, and the most that it left of a probe that it cut.
    taken: u32,
    kept: u32,
}

/// The roundest number from `low` to `high`.
fn roundest(low: u32, high: u32) -> Option<u32> {
    ROUND.iter().map(|step| high / step * step).find(|&size| size >= low.max(1))
}

/// The same, if it is as round as the windows that people set.
fn usual(low: u32, high: u32) -> Option<u32> {
    roundest(low, high).filter(|size| size % 500 == 0 || size % 256 == 0)
}

impl Bracket {
    pub fn new(counts: bool) -> Self {
        Self { counts, read: 0, lost: UNBOUNDED, taken: 0, kept: 0 }
    }

    pub fn learn(&mut self, size: u32, outcome: Outcome) {
        match outcome {
            Outcome::Read(counted) => (self.read, self.taken) = (size, self.taken.max(counted)),
            Outcome::Unknown => self.learn(size, Outcome::Read(size)),
            Outcome::Cut(kept) => {
                (self.read, self.lost) = (self.read.max(kept), size);
                (self.taken, self.kept) = (self.taken.max(kept), self.kept.max(kept));
            }
            Outcome::Refused(_) => self.lost = size,
        }
    }

    pub fn at_least(&self) -> Option<u32> {
        Some(self.taken).filter(|&taken| taken >= TELLING)
    }

    /// Where a cut kept too much to have dropped the probe's bulk, and too little for a window of this size: a size
    /// that is past any window that the cut suggests.
    pub fn speaks_against(&self, window: u32) -> Option<u32> {
        (self.kept >= TELLING && self.kept + MARGIN < window / 2)
            .then(|| 2 * self.kept + self.kept / 4 + 4 * MARGIN)
    }

    /// `opening` is the probe to send while none has failed; without one, sizes go up by steps. `affords` says
    /// whether the budget has room for the server to read so many tokens.
    pub fn next(&self, opening: Option<u32>, affords: impl Fn(u32) -> bool) -> Step {
        if let Some(size) = opening.filter(|_| self.lost == UNBOUNDED) {
            return if self.is_well_past_what_was_read(size) { Step::Probe(size) } else { Step::TooDear };
        }
        if let Some(guess) = self.suggested_by_the_cut() {
            return match self.test(guess) {
                // Above the window the server is expected to read only what it keeps.
                Step::Probe(size) if !affords(if size > guess { self.kept } else { size }) => Step::TooDear,
                step => step,
            };
        }
        // A gap with no round number in it is narrower than a probe is exact.
        let Some(guess) = roundest(self.read, self.lost - 1) else { return Step::Found(self.taken) };
        if let Step::Found(_) = self.test(guess) {
            // Away from the usual sizes there is nothing to round up to, so the most that was read stands.
            let size = usual(guess, guess).or(usual(self.taken, self.taken + 2 * MARGIN));
            return Step::Found(size.unwrap_or(self.taken));
        }
        // Without counts a probe that is cut may have cost as much as one that is read, so sizes go up by steps.
        let mut ceiling = if self.counts { self.lost } else { self.lost.min(2 * self.read.max(1024) + 1) };
        while ceiling > self.read && !affords(ceiling) {
            ceiling -= ceiling.div_ceil(16);
        }
        let is_worthwhile = ceiling == self.lost || self.is_well_past_what_was_read(ceiling);
        let guess = roundest(self.read, ceiling.saturating_sub(1)).filter(|_| is_worthwhile);
        guess.map_or(Step::TooDear, |guess| self.test(guess))
    }

    fn is_well_past_what_was_read(&self, size: u32) -> bool {
        size > self.read + self.read / 4
    }

    /// A server that cuts inside a message keeps the window or half of it, give or take a few tokens.
    fn suggested_by_the_cut(&self) -> Option<u32> {
        let kept = Some(self.kept).filter(|&kept| kept >= TELLING)?;
        let guesses = [usual(kept, kept + 4), usual(2 * kept - 8, 2 * kept), Some(kept), Some(2 * kept - 4)];
        guesses.into_iter().flatten().find(|guess| (self.taken..self.lost).contains(guess))
    }

    /// The longer probe goes first: it is cheap if it fails, and makes the shorter one needless if it doesn't.
    fn test(&self, guess: u32) -> Step {
        // Without counts a probe's size is a guess, and a cut of a few tokens looks like a probe that fell short.
        let is_exact = self.counts && self.kept < TELLING;
        let margin = if is_exact { MARGIN } else { 2 * MARGIN + guess / 32 };
        if self.lost > guess + 2 * margin {
            Step::Probe(guess + margin)
        } else if self.read + 2 * margin < guess {
            Step::Probe(guess - margin)
        } else {
            Step::Found(guess)
        }
    }
}
