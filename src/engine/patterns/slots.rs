//! The places in a line that may hold a name, each with the hint that its surroundings give.

use std::ops::Range;

use super::chinese::PEOPLE;
use super::codes::is_http_status;
use super::line::Line;
use super::mask::says_what_happened;
use super::scan::{Kind, hash_of, mix};
use super::words::{self, Section, Weight};

const WORDS_OF_A_MESSAGE: usize = 4;

/// What the surroundings suggest, from "surely a name" to "surely not".
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hint {
    /// After a word such as `user`, or the name of the program that wrote the line.
    Named,
    /// After `key=` or a word such as `table`, in quotes, or shaped like `ORD-12345`.
    Value,
    /// After a preposition or a colon.
    Loose,
    Plain,
    /// A code, or the value of a key such as `reason`.
    Telling,
    /// See [`Kind::Guess`].
    Guess,
}

#[derive(Debug, Clone)]
pub struct Slot {
    pub span: Range<usize>,
    pub hint: Hint,
    /// That of its heaviest word.
    pub weight: Weight,
    pub value: u64,
    /// Equal for the slots of all lines that have the same neighbours.
    pub context: u64,
}

impl Slot {
    /// Whether this value, among many others, suggests that its place is a variable.
    pub fn is_evidence(&self) -> bool {
        self.weight == Weight::Name || (self.weight == Weight::Identifier && self.hint <= Hint::Value)
    }

    /// Whether this value goes too, once its place is known to be a variable.
    pub fn can_be_masked(&self) -> bool {
        self.is_evidence() || (self.weight == Weight::Noun && self.hint <= Hint::Loose)
    }
}

pub fn slots(line: &Line) -> impl Iterator<Item = Slot> {
    let mut at = 0;
    std::iter::from_fn(move || {
        while at < line.tokens.len() {
            let slot = slot_at(line, at);
            at = slot.as_ref().map_or(at + 1, |slot| slot.span.end);
            if slot.is_some() {
                return slot;
            }
        }
        None
    })
}

pub fn slot_at(line: &Line, at: usize) -> Option<Slot> {
    let word = line.word(at).filter(|_| !line.is_key(at))?;
    let key = line.key_of(at);
    let quotation = line.quotation(at);
    let is_code = line.tokens[at].kind == Kind::Code;
    let hint = match key {
        _ if line.tokens[at].kind == Kind::Guess => Hint::Guess,
        _ if is_code => Hint::Telling,
        Some(key) if says_what_happened(key) => Hint::Telling,
        Some("name") => Hint::Named,
        Some(_) => Hint::Value,
        None => hint_in_prose(line, at, quotation.is_some()),
    };
    // A quoted name is one slot. A quoted sentence is words like any others.
    let weight_of = |span: &Range<usize>| {
        let weights = span.clone().map(|at| match line.tokens[at].kind {
            Kind::Variable | Kind::Guess => Weight::Name,
            Kind::Code => Weight::Outcome,
            Kind::Word => words::weight(line.text_of(at)),
        });
        weights.max().unwrap_or(Weight::Name)
    };
    let (span, weight) = if is_code {
        let is_number = word.ends_with(|last: char| last.is_ascii_hexdigit()) && !is_http_status(word);
        (at..at + 1, if is_number { Weight::Name } else { Weight::Outcome })
    } else {
        let span = quotation.filter(|_| hint < Hint::Telling).unwrap_or_else(|| proper_name(line, at));
        match weight_of(&span) {
            Weight::Grammar if ends_noun_phrase(line, at) => (span, Weight::Noun),
            Weight::Grammar | Weight::Noun if span == proper_name(line, at) && span.len() > 1 => {
                (span, Weight::Name)
            }
            weight => (span, weight),
        }
    };
    let after = if key.is_some() { None } else { line.word(span.end) };
    // A preposition alone says too little: `shipped to` and `connect to` are different places.
    let governor = (hint == Hint::Loose && at > 0).then(|| line.word_before(at - 1)).flatten();
    let slot = Slot {
        hint,
        weight,
        value: span.clone().fold(0, |hash, at| mix(hash, neighbour(line.word(at)))),
        context: [governor, line.word_before(at), after].map(neighbour).into_iter().fold(hint as u64, mix),
        span,
    };
    slot.can_be_masked().then_some(slot)
}

pub fn neighbour(word: Option<&str>) -> u64 {
    word.map_or(0, |word| hash_of(word.as_bytes()))
}

fn hint_in_prose(line: &Line, at: usize, is_quoted: bool) -> Hint {
    let before = line.word_before(at).map(words::head_sections).unwrap_or_default();
    let (gap, after) = (line.gap_before(at), line.gap_after(at));
    let is_joined = gap.len() <= 3 && !gap.contains([',', ';', ']', ')', '.', '-', '|']);
    let ends_phrase = at + 1 == line.tokens.len() || after.starts_with([',', ';', ')', '}']);
    let follows_colon = gap.contains([':', '：']);
    let is_apposed = is_joined && (!follows_colon || ends_phrase || line.is_variable(at + 1));
    let is_cause = || before.has(Section::Meaning) || line.word_before(at).is_some_and(words::is_trouble);
    if (is_apposed && before.has(Section::Identity))
        || gap.is_empty() && follows_person(line, at)
        || is_program(line, at)
    {
        Hint::Named
    } else if is_apposed && before.has(Section::Naming) {
        Hint::Value
    } else if follows_colon && ends_phrase && is_cause() {
        Hint::Telling
    } else if is_quoted || line.text_of(at).ends_with(|last: char| last.is_ascii_digit()) {
        Hint::Value
    } else if (is_joined && before.has(Section::Preposition) && !is_infinitive(line, at))
        || (follows_colon && ends_phrase)
    {
        Hint::Loose
    } else {
        Hint::Plain
    }
}

/// The first word of `12:00 cron[42]: message`, if the message is long enough to be an event by itself.
fn is_program(line: &Line, at: usize) -> bool {
    (0..at).all(|before| line.is_variable(before))
        && (at..at + 2).any(|name| line.gap_after(name).ends_with('[') && line.gap_after(name + 1) == "]: ")
        && line.words().count() > WORDS_OF_A_MESSAGE
}

fn follows_person(line: &Line, at: usize) -> bool {
    line.word_before(at).is_some_and(|before| PEOPLE.iter().any(|person| before.ends_with(person)))
}

/// In `invalid user deploy` and `for user sync`, even a verb is a name.
fn ends_noun_phrase(line: &Line, at: usize) -> bool {
    at >= 2
        && line.word_before(at) == Some("user")
        && (line.is(at - 2, Section::Preposition) || line.is(at - 2, Section::Trouble))
        && line.gap_before(at - 1) == " "
        && line.text_of(at - 2).starts_with(char::is_alphabetic)
        && !line.is(at - 2, Section::Level)
        && !line.is(at, Section::Preposition)
}

/// In `unable to frobnicate` an unknown word is a verb.
fn is_infinitive(line: &Line, at: usize) -> bool {
    line.word_before(at) == Some("to") && at >= 2 && line.is(at - 2, Section::Trouble)
}

/// One word, or two or three unknown ones with capitals: `Ada Lovelace`, `New York`.
fn proper_name(line: &Line, at: usize) -> Range<usize> {
    let is_part = |&part: &usize| {
        line.word(part).is_some_and(|word| {
            matches!(word.as_bytes(), [b'A'..=b'Z', b'a'..=b'z', ..])
                && (word == "New" || words::weight(word) == Weight::Name)
        }) && (part == at || line.gap_before(part) == " ")
    };
    at..at + (at..at + 3).take_while(is_part).count().max(1)
}
