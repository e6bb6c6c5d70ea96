//! The places in a line that may hold a name, each with the hint that its surroundings give.

use std::ops::Range;

use super::chinese::PEOPLE;
use super::codes::is_http_status;
use super::line::Line;
use super::mask::{is_flag, says_what_happened};
use super::scan::{Kind, hash_of, mix};
use super::words::{self, Section, Weight};

const WORDS_OF_A_MESSAGE: usize = 4;

/// What the surroundings suggest, from "surely a name" to "surely not".
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hint {
    /// One word after `key=`, in a line whose other words say what happened.
    Field,
    /// After a word such as `user`, or the name of the program that wrote the line.
    Named,
    /// After `key=` or a word such as `table`, in quotes, or shaped like `ORD-12345` or `prod/api`.
    Value,
    /// After a preposition or a colon, or alone in brackets.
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
        self.is_evidence() || (self.weight <= Weight::Identifier && self.hint <= Hint::Loose)
    }
}

/// The slots that begin at a token that is `wanted`.
pub fn slots(line: &Line, wanted: impl Fn(usize) -> bool) -> impl Iterator<Item = Slot> {
    let mut at = 0;
    std::iter::from_fn(move || {
        while at < line.tokens.len() {
            let slot = wanted(at).then(|| slot_at(line, at)).flatten();
            at = slot.as_ref().map_or(at + 1, |slot| slot.span.end);
            if slot.is_some() {
                return slot;
            }
        }
        None
    })
}

fn slot_at(line: &Line, at: usize) -> Option<Slot> {
    let word = line.word(at).filter(|_| !line.is_key(at))?;
    let key = line.key_of(at);
    let quotation = line.quotation(at);
    let is_code = line.tokens[at].kind == Kind::Code;
    let is_one_word = quotation.as_ref().is_none_or(|span| span.len() == 1);
    let is_set_off = key.is_some() || quotation.is_some();
    let hint = match key {
        _ if line.tokens[at].kind == Kind::Guess => Hint::Guess,
        // The flags that were beside the point are masked by now.
        _ if is_code || is_flag(word) => Hint::Telling,
        Some(key) if says_what_happened(key) => Hint::Telling,
        Some(_) if line.has_message && is_one_word => Hint::Field,
        Some("name") => Hint::Named,
        Some(_) => Hint::Value,
        None => hint_in_prose(line, at, quotation.as_ref().map_or(0, Range::len)),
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
            // In `service=search` and `role "deploy"`, too.
            Weight::Grammar
                if is_set_off && is_one_word && line.word_before(at).is_some_and(words::names_a_thing) =>
            {
                (span, Weight::Noun)
            }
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
    // Among many names, `ninja-build` and `libgpg-error` are names too, and so is `deploy` after `for`.
    let may_be_name = || {
        let is_joined = word.contains('-') && !word.contains(char::is_uppercase);
        slot.span.len() == 1
            && (is_joined || (weight == Weight::Grammar && (is_set_off || hint == Hint::Loose)))
    };
    (weight <= Weight::Identifier || (hint <= Hint::Plain && may_be_name())).then_some(slot)
}

pub fn neighbour(word: Option<&str>) -> u64 {
    word.map_or(0, |word| hash_of(word.as_bytes()))
}

fn hint_in_prose(line: &Line, at: usize, quoted_words: usize) -> Hint {
    let (word, word_before) = (line.text_of(at), line.word_before(at).unwrap_or_default());
    let before = words::head_sections(word_before);
    let (gap, after) = (line.gap_before(at), line.gap_after(at));
    let is_joined = gap.len() <= 3 && !gap.contains([',', ';', ']', ')', '.', '-', '|']);
    let ends_phrase = at + 1 == line.tokens.len() || after.starts_with([',', ';', ')', '}', '，', '；']);
    let follows_colon = gap.contains([':', '：']);
    let is_apposed = is_joined && (!follows_colon || ends_phrase || line.is_variable(at + 1));
    let bracket = gap.chars().next_back().and_then(closing_bracket);
    let is_bracketed = bracket.is_some_and(|closing| after.starts_with(closing));
    let is_set_off = (follows_colon && ends_phrase) || is_bracketed;

    // `user ada`, `Account Name: ada`, `用户张三`.
    let is_named = (is_apposed && before.has(Section::Identity))
        || (is_joined && follows_colon && word_before == "Name")
        || (gap.is_empty() && follows_person(line, at))
        || is_program(line, at);
    // `failed: fraud`, `declined (fraud)`, `with result 'signal'`.
    let is_cause = (before.has(Section::Meaning) && (is_set_off || (quoted_words == 1 && !follows_colon)))
        || (is_set_off && words::is_trouble(word_before));
    let is_shaped_like_value = word.ends_with(|last: char| last.is_ascii_digit())
        || word.contains('/')
        || (!word.is_ascii() && ((is_bracketed && is_joined) || begins_with_person(line, at)));
    if is_named {
        Hint::Named
    } else if is_apposed && before.has(Section::Naming) {
        Hint::Value
    } else if is_cause {
        Hint::Telling
    } else if quoted_words > 0 || is_shaped_like_value {
        Hint::Value
    } else if is_set_off || (is_joined && before.has(Section::Preposition) && !is_infinitive(line, at)) {
        Hint::Loose
    } else {
        Hint::Plain
    }
}

fn closing_bracket(opening: char) -> Option<char> {
    let pairs = [('[', ']'), ('(', ')'), ('<', '>'), ('【', '】'), ('（', '）')];
    pairs.into_iter().find_map(|(known, closing)| (known == opening).then_some(closing))
}

/// The first word of `12:00 cron[42]: message`, if the message is long enough to be an event by itself.
fn is_program(line: &Line, at: usize) -> bool {
    (0..at).rev().all(|before| line.is_variable(before))
        && (at..at + 2).any(|name| line.gap_after(name).ends_with('[') && line.gap_after(name + 1) == "]: ")
        && line.words().count() > WORDS_OF_A_MESSAGE
}

fn follows_person(line: &Line, at: usize) -> bool {
    line.word_before(at).is_some_and(|before| PEOPLE.iter().any(|person| before.ends_with(person)))
}

/// Only a name that was split off has more Chinese right after it.
fn begins_with_person(line: &Line, at: usize) -> bool {
    let is_chinese = |at| line.text_of(at).starts_with(words::is_ideograph);
    line.gap_after(at).is_empty() && is_chinese(at) && is_chinese(at + 1) && !follows_person(line, at + 1)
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
