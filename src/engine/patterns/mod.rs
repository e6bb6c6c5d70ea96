//! Folds log lines into patterns in one pass, with no model and no knowledge of the format.
//!
//! `entries` joins stack traces to their lines, `scan` masks what has digits or is a path, `mask` the words that one
//! line shows to be variables, and `fold` those that only a comparison of lines shows. `table` holds the result.

mod census;
mod chinese;
mod codes;
mod entries;
mod fold;
mod json;
mod line;
mod mask;
mod scan;
mod slots;
mod table;
#[cfg(test)]
mod tests;
mod words;

use self::entries::{Entries, JOINT};
pub use self::json::unescape;
use self::table::Table;
pub use self::words::tells_of_trouble;
use super::input::Place;

/// Past this many, the rarest patterns are summed up in one or two with [`Pattern::overflow`] set.
pub const MAX_PATTERNS: usize = 40_000;
const EXAMPLE_BYTES: usize = 2000;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pattern {
    /// The first line with `<*>` for what varies, followed by the exceptions of its stack trace.
    pub template: String,
    /// Lines, those of stack traces included. The counts of all patterns sum to [`Patterns::lines`].
    pub count: u64,
    /// Log entries: a line and its stack trace are one.
    pub entries: u64,
    /// The first line as it was written, cut if it is very long.
    pub example: String,
    pub place: Place,
    /// Whether this holds unlike lines, for which there was no room.
    pub overflow: bool,
}

impl Pattern {
    /// The example, or the template where that has more: the exceptions of a trace, or the rest of a long line.
    pub fn fullest_text(&self) -> &str {
        // The cut falls before a character, of up to four bytes.
        let is_cut = self.example.len() + 4 > EXAMPLE_BYTES;
        if is_cut || self.template.contains(JOINT) { &self.template } else { &self.example }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Patterns {
    pub lines: u64,
    /// Largest first; equal ones in order of appearance.
    pub patterns: Vec<Pattern>,
    /// For each line pushed, its index in `patterns`. Empty unless the miner was [`Miner::assigning`].
    pub assignments: Vec<u32>,
}

/// Takes lines one by one. A line's pattern is known only at the end, since later lines show what varies.
#[derive(Default)]
pub struct Miner {
    entries: Entries,
    table: Table,
}

impl Miner {
    /// A miner that also remembers each line's pattern, at four bytes a line.
    pub fn assigning() -> Self {
        Self { entries: Entries::default(), table: Table::assigning() }
    }

    /// Adds a line. It can continue a stack trace only if `place` directly follows the last one.
    pub fn push(&mut self, line: &str, place: Place) {
        self.entries.push(line, place, true, &mut |entry| self.table.add(entry));
    }

    /// Takes a line that is to be in no count. If it continues a stack trace, it still tells that entry's cause.
    pub fn pass_over(&mut self, line: &str, place: Place) {
        self.entries.push(line, place, false, &mut |entry| self.table.add(entry));
    }

    pub fn finish(mut self) -> Patterns {
        self.entries.finish(&mut |entry| self.table.add(entry));
        self.table.finish()
    }
}
