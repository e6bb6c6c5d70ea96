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
            vocabulary.entry(packed(word.as_bytes())).or_default().0 |= 1 << section;
        }
    }
    vocabulary
});

fn packed(word: &[u8]) -> u128 {
    word.iter().fold(0, |packed, byte| packed << 8 | u128::from(byte.to_ascii_lowercase()))
}

pub fn sections(word: &str) -> Sections {
    if word.len() > LONGEST_WORD {
        return Sections::default();
    }
    VOCABULARY.get(&packed(word.as_bytes())).copied().unwrap_or_default()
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
        Sections(0) => {
            parts(word).next().filter(|part| part.len() < word.len()).map(sections).unwrap_or_default()
        }
        known => known,
    }
}

/// How much would be lost by masking a word, least first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    /// Not known to mean anything: it may be somebody's or something's name.
    Name,
    Noun,
    /// An identifier from a program, such as `onResume`.
    Identifier,
    Grammar,
    Outcome,
}

pub fn weight(word: &str) -> Weight {
    if !word.is_ascii() && word.starts_with(is_ideograph) {
        let by_length =
            if word.chars().count() <= LONGEST_CHINESE_NAME { Weight::Name } else { Weight::Grammar };
        return pairs(word).map(plain_weight).fold(by_length, Weight::max);
    }
    if is_errno(word) || (word.len() == 1 && word.as_bytes()[0].is_ascii_uppercase()) {
        return Weight::Outcome;
    }
    let (count, heaviest) = parts(word)
        .fold((0, Weight::Name), |(count, weight), part| (count + 1, weight.max(plain_weight(part))));
    let is_random = count * 3 > word.len();
    let has_capitals = || word.bytes().skip(1).any(|byte| byte.is_ascii_uppercase());
    match heaviest {
        _ if count <= 1 => heaviest,
        Weight::Outcome => Weight::Outcome,
        _ if !word.bytes().any(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit()) => Weight::Grammar,
        _ if is_random => Weight::Name,
        _ if has_capitals() => Weight::Identifier,
        Weight::Grammar if word.matches('.').count() < 2 => Weight::Identifier,
        _ => Weight::Name,
    }
}

fn plain_weight(word: &str) -> Weight {
    let known = sections(word);
    let ends_in = |ending: &str| {
        word.len() > ending.len() + 3
            && word.as_bytes()[word.len() - ending.len()..].eq_ignore_ascii_case(ending.as_bytes())
    };
    if [Section::Trouble, Section::Level, Section::Outcome].into_iter().any(|section| known.has(section)) {
        Weight::Outcome
    } else if known.has(Section::Grammar) || known.has(Section::Preposition) {
        Weight::Grammar
    } else if known.has(Section::Noun) {
        Weight::Noun
    } else if ["ed", "ing", "error", "exception"].into_iter().any(ends_in) {
        Weight::Outcome
    } else {
        Weight::Name
    }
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
