//! Finds the words that are variables by comparing lines with each other.
//!
//! Merging two events is much worse than splitting one, so each rule asks for several different names in one place,
//! and for more of them the less the surroundings suggest a name.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::census::Census;
use super::line::Line;
use super::scan::{hash_of, mix};
use super::slots::{Hint, Slot, neighbour, slots};
use super::words::{self, Section, Weight};

/// Different names needed in lines that are otherwise the same.
fn names_among_twins(hint: Hint) -> usize {
    match hint {
        Hint::Field | Hint::Named => 2,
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
        Hint::Field => 2,
        Hint::Named => 4,
        Hint::Value => 6,
        Hint::Loose => 16,
        Hint::Plain => 48,
        Hint::Telling => 256,
        Hint::Guess => usize::MAX,
    }
}

/// Among so many names, even a listed word is taken for one.
const NAMES_OF_A_CROWD: usize = 16;

/// So few are enough if other lines have shown them to be names.
const FAMILIAR_NAMES: usize = 3;

/// With fewer other words, two lines have too little in common to be called twins.
const SHARED_WORDS: usize = 2;

/// A word that gives way to a variable or to other names before this many different messages is a column, such as the host.
const MESSAGES_OF_A_COLUMN: usize = 4;
/// Two may be opposites, such as `inbound` and `outbound`.
const NAMES_OF_A_COLUMN: usize = 3;
/// The listed words among so many tokens after a slot stand for the message.
const TOKENS_OF_A_MESSAGE: usize = 8;

/// The surroundings that are known to hold a variable.
#[derive(Debug, Default)]
pub struct Contexts {
    known: FxHashSet<u64>,
    /// Those with so many names that any slot there is one.
    crowded: FxHashSet<u64>,
    /// The words that come before them, which spares most words the closer look.
    openers: FxHashSet<u64>,
}

impl Contexts {
    /// Returns whether anything new was learned.
    pub fn learn<'a>(&mut self, lines: impl Iterator<Item = &'a Line>, census: &Census) -> bool {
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
            let evidence = slots(line, |at| !census.is_lone(line.word_before(at)))
                .filter(Slot::is_evidence)
                .filter(is_placed);
            let opener = |slot: &Slot| neighbour(line.word_before(slot.span.start));
            seen.extend(evidence.map(|slot| (slot.context, slot.value, slot.hint, opener(&slot))));
        }
        seen.sort_unstable();
        seen.dedup();
        let known_before = self.known.len() + self.crowded.len();
        for names in seen.chunk_by(|a, b| a.0 == b.0) {
            let (context, _, hint, opener) = names[0];
            let familiar = names.iter().filter(|(_, value, ..)| masked.contains(value)).count();
            if names.len() >= names_in_context(hint) || (hint <= Hint::Plain && familiar >= FAMILIAR_NAMES) {
                self.known.insert(context);
                self.openers.insert(opener);
                if hint <= Hint::Plain && names.len() >= NAMES_OF_A_CROWD.max(names_in_context(hint)) {
                    self.crowded.insert(context);
                }
            }
        }
        self.known.len() + self.crowded.len() > known_before
    }

    pub fn apply(&self, line: &mut Line) {
        if self.known.is_empty() {
            return;
        }
        let opened = slots(line, |at| self.openers.contains(&neighbour(line.word_before(at))));
        let found: Vec<_> = opened.filter(|slot| self.holds_variable(slot)).collect();
        found.into_iter().for_each(|slot| line.mask(slot.span));
    }

    fn holds_variable(&self, slot: &Slot) -> bool {
        if slot.can_be_masked() { &self.known } else { &self.crowded }.contains(&slot.context)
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
    value: u64,
    /// Stands for the message that follows.
    followers: u32,
    line: u32,
    /// How many words come before it.
    position: u16,
    span: Range<u16>,
    hint: Hint,
    is_evidence: bool,
    can_be_masked: bool,
    /// Whether a variable is beside it, so that leaving it out looks the same as masking it.
    is_beside_variable: bool,
}

/// Masks the one slot in which otherwise equal lines differ. Returns whether there was any.
pub fn mask_twins(lines: &mut [&mut Line], census: &Census) -> bool {
    let mut candidates = Vec::new();
    let mut by_words = FxHashMap::default();
    for (index, line) in lines.iter().enumerate() {
        by_words.insert(add_candidates(line, index, census, &mut candidates), index);
    }
    candidates.sort_unstable_by_key(|candidate| (candidate.rest, candidate.position, candidate.hint));
    let (mut variables, mut doubtful) = (Vec::new(), Vec::new());
    for twins in candidates.chunk_by(|a, b| (a.rest, a.position, a.hint) == (b.rest, b.position, b.hint)) {
        let Candidate { rest, position, hint, is_beside_variable, .. } = twins[0];
        let has_masked_twin =
            by_words.get(&rest).is_some_and(|&twin| has_variable_after(lines[twin], position.into()));
        // No two lines have the same words, so each of these has another name.
        let names = twins.iter().filter(|twin| twin.is_evidence).count();
        let is_shown_by_twin = match hint {
            Hint::Field | Hint::Named => true,
            Hint::Value | Hint::Loose | Hint::Guess => names > 0,
            Hint::Plain => names > 0 && !is_beside_variable,
            Hint::Telling => false,
        };
        if names >= names_among_twins(hint) {
            variables.extend(twins.iter().filter(|twin| twin.can_be_masked || hint == Hint::Plain));
        } else if has_masked_twin && is_shown_by_twin {
            variables.extend(twins.iter().filter(|twin| twin.can_be_masked));
        } else if hint <= Hint::Plain {
            doubtful.extend(
                twins
                    .iter()
                    .filter(|twin| has_masked_twin || (names >= NAMES_OF_A_COLUMN && twin.is_evidence)),
            );
        }
    }
    doubtful.sort_unstable_by_key(|twin| (twin.value, twin.followers));
    for same in doubtful.chunk_by(|a, b| a.value == b.value) {
        if same.chunk_by(|a, b| a.followers == b.followers).count() >= MESSAGES_OF_A_COLUMN {
            variables.extend(same);
        }
    }
    for Candidate { line, span, .. } in &variables {
        lines[*line as usize].mask(span.start.into()..span.end.into());
    }
    !variables.is_empty()
}

/// Returns the hash of the line's words.
fn add_candidates(line: &Line, index: usize, census: &Census, candidates: &mut Vec<Candidate>) -> u64 {
    // A polynomial hash, from which a run of words can be cut out in constant time.
    const BASE: u64 = 0x2545_f491_4f6c_dd1d;
    let mut prefixes = Vec::with_capacity(line.tokens.len() + 1);
    prefixes.push((0_u64, 0_u32));
    for at in 0..line.tokens.len() {
        let (hash, words) = prefixes[at];
        let extended =
            |word: &str| (hash.wrapping_mul(BASE).wrapping_add(hash_of(word.as_bytes())), words + 1);
        prefixes.push(line.word(at).map_or((hash, words), extended));
    }
    let (whole, total) = prefixes[line.tokens.len()];
    let first_lone = (0..line.tokens.len()).find(|&at| census.is_lone(line.word(at))).unwrap_or(usize::MAX);
    for slot in slots(line, |at| at <= first_lone).filter(|slot| slot.weight <= Weight::Identifier) {
        let Range { start, end } = slot.span;
        let ((before, position), (through, words_through)) = (prefixes[start], prefixes[end]);
        let words_after = total - words_through;
        if has_enough_in_common(line, &slot, (position + words_after) as usize) {
            let listed = (end..end + TOKENS_OF_A_MESSAGE).filter(|&at| !line.sections(at).is_empty());
            let followers = listed.map(|at| line.text_of(at));
            candidates.push(Candidate {
                rest: whole
                    .wrapping_add(before.wrapping_sub(through).wrapping_mul(BASE.wrapping_pow(words_after))),
                value: slot.value,
                followers: followers.fold(0, |hash, word| mix(hash, hash_of(word.as_bytes()))) as u32,
                line: index as u32,
                position: position as u16,
                span: start as u16..end as u16,
                hint: slot.hint,
                is_evidence: slot.is_evidence(),
                can_be_masked: slot.can_be_masked(),
                is_beside_variable: line.is_variable(end) || (start > 0 && line.is_variable(start - 1)),
            });
        }
    }
    whole
}

/// Whether lines that share so many words, and differ in this slot, may be called twins.
fn has_enough_in_common(line: &Line, slot: &Slot, shared: usize) -> bool {
    // `Compiling serde` has few words, but the first says what happened.
    let is_object = || line.word_before(slot.span.start).is_some_and(words::is_participle);
    match slot.hint {
        Hint::Field | Hint::Named | Hint::Value | Hint::Guess => true,
        Hint::Loose | Hint::Telling => shared >= SHARED_WORDS,
        Hint::Plain => shared > SHARED_WORDS || is_object(),
    }
}

/// Whether a variable, or the room for one, follows the line's first `words` words.
fn has_variable_after(line: &Line, words: usize) -> bool {
    let mut constants = (0..line.tokens.len()).filter(|&at| !line.is_variable(at));
    match words.checked_sub(1).and_then(|last| constants.nth(last)) {
        Some(last) => line.is_variable(last + 1) || line.is_key(last),
        None => line.is_variable(0),
    }
}
