//! What a word is, by the vocabulary and by its form.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

/// A section of `vocabulary.txt`.
#[derive(Debug, Clone, Copy)]
pub enum Section {
    Trouble,
    Level,
    Outcome,
    Verdict,
    Grammar,
    Preposition,
    Noun,
    Identity,
    Naming,
    Meaning,
    Thread,
    Unit,
    Date,
    Suffix,
}

/// In the order of [`Section`].
const HEADINGS: &str =
    "trouble level outcome verdict grammar preposition noun identity naming meaning thread unit date suffix";
const LONGEST_WORD: usize = 16;
const SHORTEST_GIBBERISH: usize = 10;
const LONGEST_CHINESE_NAME: usize = 3;

/// The sections that a word is in.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sections(u16);

impl Sections {
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn has(self, section: Section) -> bool {
        self.0 & (1 << section as u16) != 0
    }
}

static VOCABULARY: LazyLock<FxHashMap<u128, Sections>> = LazyLock::new(|| {
    let mut vocabulary = FxHashMap::<u128, Sections>::default();
    let mut section = 0;
    let lines = include_str!("vocabulary.txt").lines().filter_map(|line| line.split('#').next());
    for word in lines.flat_map(str::split_whitespace) {
        if let Some(heading) = word.strip_prefix('[').and_then(|word| word.strip_suffix(']')) {
            section = HEADINGS.split(' ').position(|known| known == heading).expect("a known section");
        } else {
            vocabulary.entry(packed(word, word.len())).or_default().0 |= 1 << section;
        }
    }
    vocabulary
});

/// The word that `text` begins with, as one number and in lower case.
fn packed(text: &str, length: usize) -> u128 {
    const LETTER_BITS: u128 = u128::from_le_bytes([0x40; 16]);
    let word = leading_bytes(text.as_bytes(), length);
    word | (word & !(word >> 1) & LETTER_BITS) >> 1
}

/// From one to sixteen bytes as a number. Reading past them and shifting the excess out spares a branch on the length.
pub fn leading_bytes(bytes: &[u8], length: usize) -> u128 {
    let padded = || bytes.iter().rfold(0, |piece, &byte| piece << 8 | u128::from(byte));
    bytes.first_chunk().map_or_else(padded, |&chunk| u128::from_le_bytes(chunk)) << (128 - 8 * length)
}

/// The sections of the word that is the first `length` bytes of `text`.
pub fn leading_sections(text: &str, length: usize) -> Sections {
    if !(1..=LONGEST_WORD).contains(&length) {
        return Sections::default();
    }
    VOCABULARY.get(&packed(text, length)).copied().unwrap_or_default()
}

pub fn sections(word: &str) -> Sections {
    leading_sections(word, word.len())
}

pub fn is(word: &str, section: Section) -> bool {
    sections(word).has(section)
}

/// The parts of `snake_case`, `dotted.names` and `camelCase`, last first.
pub fn parts(word: &str) -> impl Iterator<Item = &str> {
    let mut rest = word;
    std::iter::from_fn(move || {
        let joins = |byte: u8| byte.is_ascii_punctuation();
        let bytes = rest.as_bytes();
        let end = bytes.iter().rposition(|&byte| !joins(byte))? + 1;
        let begins = |&at: &usize| {
            joins(bytes[at - 1]) || (bytes[at].is_ascii_uppercase() && !bytes[at - 1].is_ascii_uppercase())
        };
        let start = (1..end).rev().find(begins).unwrap_or(0);
        let part = &rest[start..end];
        rest = &rest[..start];
        Some(part)
    })
}

/// The sections of a word, or else those of its last part: `user_id` is an id.
pub fn head_sections(word: &str) -> Sections {
    match sections(word) {
        Sections(0) if word.starts_with(is_ideograph) => pairs(word).last().map(sections).unwrap_or_default(),
        Sections(0) => {
            parts(word).next().filter(|part| part.len() < word.len()).map(sections).unwrap_or_default()
        }
        known => known,
    }
}

/// Whether what follows this word is likely to say which one: `order`, `table`, `user_id`.
pub fn names_a_thing(word: &str) -> bool {
    let known = head_sections(word);
    [Section::Noun, Section::Identity, Section::Naming].into_iter().any(|section| known.has(section))
        && !known.has(Section::Meaning)
}

/// How much would be lost by masking a word, least first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    /// Not known to mean anything: it may be somebody's or something's name.
    Name,
    Noun,
    /// An identifier from a program, such as `onResume`, or a Chinese phrase with no listed word.
    Identifier,
    Grammar,
    Outcome,
}

pub fn weight(word: &str) -> Weight {
    if !word.is_ascii() && word.starts_with(is_ideograph) {
        let by_length =
            if word.chars().count() <= LONGEST_CHINESE_NAME { Weight::Name } else { Weight::Identifier };
        return pairs(word).map(plain_weight).fold(by_length, Weight::max);
    }
    if is_errno(word) || (word.len() == 1 && word.as_bytes()[0].is_ascii_uppercase()) {
        return Weight::Outcome;
    }
    let (count, heaviest) = parts(word)
        .fold((0, Weight::Name), |(count, weight), part| (count + 1, weight.max(plain_weight(part))));
    let is_random = count * 3 > word.len();
    let has_capitals = || word.bytes().skip(1).any(|byte| byte.is_ascii_uppercase());
    let is_constant = || word.bytes().all(|byte| byte.is_ascii_uppercase() || b"_.".contains(&byte));
    match heaviest {
        _ if count <= 1 => heaviest,
        Weight::Outcome => Weight::Outcome,
        _ if is_constant() => Weight::Grammar,
        _ if is_random => Weight::Name,
        _ if has_capitals() => Weight::Identifier,
        Weight::Grammar if word.matches('.').count() < 2 => Weight::Identifier,
        _ => Weight::Name,
    }
}

fn plain_weight(word: &str) -> Weight {
    let known = sections(word);
    if [Section::Trouble, Section::Level, Section::Outcome].into_iter().any(|section| known.has(section)) {
        Weight::Outcome
    } else if known.has(Section::Grammar) || known.has(Section::Preposition) {
        Weight::Grammar
    } else if known.has(Section::Noun) {
        Weight::Noun
    } else if ["ed", "ing", "error", "exception"].iter().any(|ending| has_ending(word, ending)) {
        Weight::Outcome
    } else {
        Weight::Name
    }
}

/// A short word such as `Fred` or `king` only seems to have one.
fn has_ending(word: &str, ending: &str) -> bool {
    word.len() > ending.len() + 3
        && word.as_bytes()[word.len() - ending.len()..].eq_ignore_ascii_case(ending.as_bytes())
}

/// `Compiling`, `loaded`. Not `failed` or `WARNING`, after which comes a cause.
pub fn is_participle(word: &str) -> bool {
    (has_ending(word, "ed") || has_ending(word, "ing")) && !is(word, Section::Trouble)
}

/// Whether a word is a key such as `qYzTbRkPwa`, which happens to have no digit.
pub fn is_gibberish(word: &str) -> bool {
    word.len() >= SHORTEST_GIBBERISH
        && word.bytes().filter(u8::is_ascii_uppercase).count() * 3 > word.len()
        && word.bytes().all(|byte| byte.is_ascii_alphabetic() || b"+/".contains(&byte))
        && parts(word).count() * 3 > word.len()
        && parts(word).all(|part| part.len() == 1 || sections(part).is_empty())
}

/// `ENOENT`, `SIGKILL` and their kind.
fn is_errno(word: &str) -> bool {
    word.len() >= 3
        && (word.starts_with('E') || word.starts_with("SIG"))
        && word.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
}

pub fn is_ideograph(character: char) -> bool {
    ('\u{3040}'..='\u{9fff}').contains(&character)
}

/// Chinese has no spaces, and the listed words have two characters of three bytes.
fn pairs(run: &str) -> impl Iterator<Item = &str> {
    run.char_indices().filter_map(|(at, _)| run.get(at..at + 6))
}

/// As [`is_trouble`], but a level such as `ERROR` says nothing of what went wrong.
pub fn tells_of_trouble(word: &str) -> bool {
    is_trouble(word) && !is(word, Section::Level)
}

pub fn is_trouble(word: &str) -> bool {
    if word.starts_with(is_ideograph) {
        pairs(word).any(|pair| is(pair, Section::Trouble))
    } else {
        is_errno(word) || parts(word).any(|part| is(part, Section::Trouble))
    }
}
