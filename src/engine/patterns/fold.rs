//! Finds the words that are variables by comparing lines with each other.
//!
//! Merging two events is much worse than splitting one, so each rule asks for several different names in one place,
//! and for more of them the less the surroundings suggest a name.

use rustc_hash::{FxHashMap, FxHashSet};

use super::line::Line;
use super::scan::{hash_of, mix};
use super::slots::{Hint, Slot, neighbour, slot_at, slots};
use super::words::{self, Section, Weight};

/// Different names needed in lines that are otherwise the same.
fn names_among_twins(hint: Hint) -> usize {
    match hint {
        Hint::Named => 2,
        Hint::Value => 3,
        Hint::Loose => 4,
        Hint::Plain => 8,
        Hint::Telling => 48,
        Hint::Guess => usize::MAX,
    }
}

/// Different names needed between the same neighbours, in any lines.
fn names_in_context(hint: Hint) -> usize {
    match hint {
        Hint::Named => 4,
        Hint::Value => 6,
        Hint::Loose => 16,
        Hint::Plain => 48,
        Hint::Telling => 256,
        Hint::Guess => usize::MAX,
    }
}

/// So few are enough if other lines have shown them to be names.
const FAMILIAR_NAMES: usize = 3;

/// With fewer other words, two lines have too little in common to be called twins.
const SHARED_WORDS: usize = 2;

/// The surroundings that are known to hold a variable.
#[derive(Debug, Default)]
pub struct Contexts {
    known: FxHashSet<u64>,
    /// The words that come before them, which spares most words the closer look.
    openers: FxHashSet<u64>,
}

impl Contexts {
    /// Returns whether anything new was learned.
    pub fn learn<'a>(&mut self, lines: impl Iterator<Item = &'a Line>) -> bool {
        let mut seen = Vec::new();
        let mut masked = FxHashSet::default();
        for line in lines {
            let variables =
                (0..line.tokens.len()).filter(|&at| line.is_variable(at)).map(|at| line.text_of(at));
            masked.extend(variables.filter(|word| is_name(word)).map(|word| mix(0, neighbour(Some(word)))));
            let is_placed = |slot: &Slot| {
                slot.hint < Hint::Plain
                    || line.word_before(slot.span.start).or(line.word(slot.span.end)).is_some()
            };
            let evidence = slots(line).filter(Slot::is_evidence).filter(is_placed);
            let opener = |slot: &Slot| neighbour(line.word_before(slot.span.start));
            seen.extend(evidence.map(|slot| (slot.context, slot.value, slot.hint, opener(&slot))));
        }
        seen.sort_unstable();
        seen.dedup();
        let known_before = self.known.len();
        for names in seen.chunk_by(|a, b| a.0 == b.0) {
            let (context, _, hint, opener) = names[0];
            let familiar = names.iter().filter(|(_, value, ..)| masked.contains(value)).count();
            if names.len() >= names_in_context(hint) || (hint <= Hint::Plain && familiar >= FAMILIAR_NAMES) {
                self.known.insert(context);
                self.openers.insert(opener);
            }
        }
        self.known.len() > known_before
    }

    pub fn apply(&self, line: &mut Line) {
        let opened =
            (0..line.tokens.len()).filter(|&at| self.openers.contains(&neighbour(line.word_before(at))));
        let found: Vec<_> = opened
            .filter_map(|at| slot_at(line, at))
            .filter(|slot| self.known.contains(&slot.context))
            .collect();
        found.into_iter().for_each(|slot| line.mask(slot.span));
    }
}

fn is_name(word: &str) -> bool {
    word.chars().all(char::is_alphabetic)
        && words::weight(word) == Weight::Name
        && !words::is(word, Section::Date)
        && !words::is(word, Section::Unit)
}

/// One slot of one line, filed under what the line is without it.
struct Candidate {
    rest: u64,
    /// How many words come before it.
    position: u16,
    value: u64,
    line: u32,
    start: u16,
    end: u16,
    hint: Hint,
    is_evidence: bool,
    /// Whether a variable is beside it, so that leaving it out looks the same as masking it.
    is_beside_variable: bool,
}

/// Masks the one slot in which otherwise equal lines differ. Returns whether there was any.
pub fn mask_twins(lines: &mut [&mut Line]) -> bool {
    let mut candidates = Vec::new();
    let mut by_words = FxHashMap::default();
    for (index, line) in lines.iter().enumerate() {
        by_words.insert(add_candidates(line, index, &mut candidates), index);
    }
    candidates.sort_unstable_by_key(|candidate| (candidate.rest, candidate.position, candidate.hint));
    let mut changed = false;
    for twins in candidates.chunk_by(|a, b| (a.rest, a.position, a.hint) == (b.rest, b.position, b.hint)) {
        let first = &twins[0];
        let has_masked_twin = by_words.get(&first.rest).is_some_and(|&twin| {
            has_variable_after(lines[twin], first.position.into())
                && (first.hint != Hint::Plain || !first.is_beside_variable)
        });
        let names: FxHashSet<_> =
            twins.iter().filter(|twin| twin.is_evidence).map(|twin| twin.value).collect();
        let is_variable = names.len() >= names_among_twins(first.hint)
            || (has_masked_twin
                && first.hint != Hint::Telling
                && (!names.is_empty() || first.hint == Hint::Named));
        if is_variable {
            twins.iter().for_each(|twin| lines[twin.line as usize].mask(twin.start.into()..twin.end.into()));
            changed = true;
        }
    }
    changed
}

/// Returns the hash of the line's words.
fn add_candidates(line: &Line, index: usize, candidates: &mut Vec<Candidate>) -> u64 {
    // A polynomial hash, from which a run of words can be cut out in constant time.
    const BASE: u64 = 0x2545_f491_4f6c_dd1d;
    let mut prefixes = vec![(0_u64, 0_u32)];
    for at in 0..line.tokens.len() {
        let (hash, words) = prefixes[at];
        let extended =
            |word: &str| (hash.wrapping_mul(BASE).wrapping_add(hash_of(word.as_bytes())), words + 1);
        prefixes.push(line.word(at).map_or((hash, words), extended));
    }
    let (whole, total) = prefixes[line.tokens.len()];
    for slot in slots(line) {
        let ((before, position), (through, end)) = (prefixes[slot.span.start], prefixes[slot.span.end]);
        let shared = (total - (end - position)) as usize;
        if shared >= SHARED_WORDS + usize::from(slot.hint == Hint::Plain)
            || slot.hint <= Hint::Value
            || slot.hint == Hint::Guess
        {
            let rest =
                whole.wrapping_add(before.wrapping_sub(through).wrapping_mul(BASE.wrapping_pow(total - end)));
            candidates.push(Candidate {
                rest,
                position: position as u16,
                value: slot.value,
                line: index as u32,
                start: slot.span.start as u16,
                end: slot.span.end as u16,
                hint: slot.hint,
                is_evidence: slot.is_evidence(),
                is_beside_variable: line.is_variable(slot.span.end)
                    || slot.span.start.checked_sub(1).is_some_and(|before| line.is_variable(before)),
            });
        }
    }
    whole
}

/// Whether a variable, or the room for one, follows the line's first `words` words.
fn has_variable_after(line: &Line, words: usize) -> bool {
    let mut constants = (0..line.tokens.len()).filter(|&at| !line.is_variable(at));
    match words.checked_sub(1).and_then(|last| constants.nth(last)) {
        Some(last) => line.is_variable(last + 1) || line.is_key(last),
        None => line.is_variable(0),
    }
}
