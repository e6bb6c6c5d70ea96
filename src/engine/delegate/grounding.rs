//! Checks what a model says against the lines that it was given.

use std::collections::HashSet;
use std::ops::Range;

use super::material::Line;
use super::words::{self, is_unspaced};
use crate::util::{collapse_whitespace, first_chars};

/// What an answer may add to the material's words.
const SMALL_WORDS: &str = "yes no not none never true false an the it its they he she we you there this that these is are was \
    were be does do did can will to of in on at by for from with and or if when after before because about only every all \
    use run set approximately roughly around nearly almost exactly up over under within less more than each per once \
    twice usually currently";
const SMALL_CHARS: &str = "是的不否有没能可以会了在为因由于需要对和与或应该已经";
const MONTHS: &str = "January February March April June July August September October November December";
/// An answer up to this long is a name or a term, not a sentence in the model's own words.
const SHORT_WORDS: usize = 2;
const SHORT_CHARS: usize = 12;

/// A run of lines, searchable without regard to case, spacing and the style of quotation marks.
pub struct Source<'a> {
    lines: &'a [Line],
    folded: String,
    /// Where each line begins in `folded`.
    starts: Vec<usize>,
}

impl<'a> Source<'a> {
    pub fn new(lines: &'a [Line]) -> Self {
        let mut source = Self { lines, folded: String::new(), starts: Vec::new() };
        for line in lines {
            source.starts.push(source.folded.len());
            source.folded.push_str(&fold(&line.text));
            source.folded.push(' ');
        }
        source
    }

    /// The lines of each occurrence of `text` that is no part of a longer word or number.
    pub fn find(&self, text: &str) -> Vec<Range<usize>> {
        let needle = fold(text);
        if needle.is_empty() {
            return Vec::new();
        }
        let line_at = |offset| self.starts.partition_point(|&start| start <= offset) - 1;
        let spans = self.folded.match_indices(&needle).map(|(start, _)| start..start + needle.len());
        spans
            .filter(|span| is_edge(&self.folded, span.start) && is_edge(&self.folded, span.end))
            .map(|span| line_at(span.start)..line_at(span.end - 1) + 1)
            .collect()
    }

    pub fn contains(&self, text: &str) -> bool {
        !self.find(text).is_empty()
    }

    /// The line that shares the most words with `text`, and the share of the text's words that it has.
    pub fn closest(&self, text: &str) -> Option<(usize, f64)> {
        let wanted = words::stems(text);
        let scores = self.lines.iter().map(|line| words::shared(&wanted, &line.text)).enumerate();
        let (index, shared) =
            scores.rev().max_by_key(|&(_, shared)| shared).filter(|&(_, shared)| shared > 0)?;
        Some((index, shared as f64 / wanted.len() as f64))
    }

    /// The first name or number in `claim` that is neither here nor in the caller's own `task`.
    pub fn invented<'c>(&self, claim: &'c str, task: &str) -> Option<&'c str> {
        let asked = [Line { file: "".into(), line: 0, text: task.into() }];
        let asked = Source::new(&asked);
        let is_known = |term: &str| {
            let is_regrouped = |known: &str| known.replace(',', "") == term.replace(',', "");
            self.contains(term)
                || asked.contains(term)
                || words::names_and_numbers(&self.folded).any(is_regrouped)
        };
        words::names_and_numbers(claim).find(|term| {
            // "47-minute" and "20s" restate "47 minutes" and "20 seconds".
            let number = term.trim_end_matches(|c: char| c.is_ascii_alphabetic() || c == '-');
            !(is_known(term) || number.starts_with(|c: char| c.is_ascii_digit()) && is_known(number))
        })
    }
}

/// The words of some material and of the caller's task, against which a name without digits is checked.
pub struct Vocabulary {
    stems: Vec<String>,
    unspaced: HashSet<char>,
}

impl Vocabulary {
    pub fn of(text: &str) -> Self {
        Self { stems: words::stems(text), unspaced: text.chars().filter(|&c| is_unspaced(c)).collect() }
    }

    /// The first word with a capital inside a sentence of `claim` that the material lacks.
    pub fn invented_name<'c>(&self, claim: &'c str) -> Option<&'c str> {
        let later_words = claim.split(['.', ':', '!', '?', ';']).flat_map(|part| spaced_words(part).skip(1));
        later_words.filter(|word| word.starts_with(char::is_uppercase)).find(|word| self.lacks(word))
    }

    /// As [`Self::invented_name`], but also sees the names that no capital gives away: the first word, a bare `nginx`
    /// and a Chinese name. These show as the one part of an answer that is not the material's.
    pub fn is_invented_answer(&self, answer: &str) -> bool {
        let words: Vec<_> = spaced_words(answer).filter(|word| !is_small(word)).collect();
        let lacking: Vec<_> = words.iter().copied().filter(|word| self.lacks(word)).collect();
        let is_first = |word: &str| word.starts_with(char::is_uppercase) && answer.starts_with(word);
        let is_foreign = |c: char| is_unspaced(c) && !self.unspaced.contains(&c) && !SMALL_CHARS.contains(c);
        let has_foreign_run = || answer.split(|c| !is_foreign(c)).any(|run| run.chars().count() >= 2);
        self.invented_name(answer).is_some()
            || matches!(lacking[..], [word] if is_first(word))
            || (1..=SHORT_WORDS).contains(&lacking.len())
                && lacking == words
                && !answer.contains(char::is_numeric)
            || answer.chars().count() <= SHORT_CHARS && has_foreign_run()
    }

    fn lacks(&self, word: &str) -> bool {
        let has = |word: &str| words::stems(word).iter().all(|stem| self.stems.binary_search(stem).is_ok());
        // Logs write "Mar" and "Mon".
        let is_date = word.ends_with("day") || MONTHS.split(' ').any(|month| month == word);
        let forms = [word, word.trim_end_matches('s'), &format!("{word}s")];
        !(is_small(word) || forms.into_iter().any(has) || is_date && has(first_chars(word, 3)))
    }
}

fn spaced_words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_alphanumeric() || is_unspaced(c));
    words.filter(|word| !word.is_empty() && !word.contains(char::is_numeric))
}

fn is_small(word: &str) -> bool {
    word.len() == 1 || SMALL_WORDS.split(' ').any(|small| small.eq_ignore_ascii_case(word))
}

/// Whether one text is in Chinese or Japanese and the other is not, so that words can't tie them together.
pub fn is_translation(one: &str, other: &str) -> bool {
    one.contains(is_unspaced) != other.contains(is_unspaced)
}

fn fold(text: &str) -> String {
    collapse_whitespace(text).to_lowercase().replace(['‘', '’', '“', '”', '"', '`'], "'")
}

/// Whether a value may begin or end at `offset`: not inside a word, and not inside a number such as 13.5.
fn is_edge(text: &str, offset: usize) -> bool {
    let (mut before, mut after) = (text[..offset].chars().rev(), text[offset..].chars());
    let (Some(left), Some(right)) = (before.next(), after.next()) else { return true };
    let is_letter = |c: char| c.is_alphabetic() && !is_unspaced(c);
    let is_digit = |c: Option<char>| c.is_some_and(|c| c.is_ascii_digit());
    let splits_number = match (left, right) {
        ('0'..='9', '0'..='9') => true,
        ('0'..='9', '.') => is_digit(after.next()),
        ('.', '0'..='9') => is_digit(before.next()),
        _ => false,
    };
    !(splits_number || is_letter(left) && is_letter(right))
}

#[cfg(test)]
mod tests {
    use super::super::Material;
    use super::*;

    #[test]
    fn a_value_must_stand_whole_in_the_source() {
        let material = Material::from_text("a", "Exit 137 after  13.5s\non Batch-01，共26次, 8,600 users");
        let source = Source::new(material.lines());
        assert_eq!(source.find("after 13.5s on batch-01").first(), Some(&(0..2)));
        for present in ["137", "13.5", "26", "BATCH-01", "8,600"] {
            assert!(source.contains(present), "{present}");
        }
        for absent in ["13", "5", "37", "batch-0", "xit", ""] {
            assert!(!source.contains(absent), "{absent}");
        }
        assert_eq!(source.invented("a 26-time failure for 8600 users on batch-01", ""), None);
        assert_eq!(source.invented("54 failures on batch-01", "the 540 jobs"), Some("54"));
        assert_eq!(source.invented("54 failures", "were there 54?"), None);
    }

    #[test]
    fn a_plain_name_must_be_in_the_material() {
        let known = Vocabulary::of("Mira moves the seat maps to nginx on Mon. 数据库的负责人是张伟。");
        for answer in [
            "Mira",
            "It is Mira's job",
            "Yes",
            "On Monday",
            "nginx",
            "the seat map",
            "张伟",
            "是的",
            "30 seconds",
            "Approximately 30 seats",
        ] {
            assert!(!known.is_invented_answer(answer), "{answer}");
        }
        for answer in
            ["Zed", "It is Zed", "Zed moves the maps", "Mira Chen", "apache", "王芳", "负责人是王芳"]
        {
            assert!(known.is_invented_answer(answer), "{answer}");
        }
    }
}
