//! Terms that must always come out the same.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use aho_corasick::AhoCorasick;
use anyhow::{Context, Result};

use super::document::is_wide;
use super::language::Language;
use crate::store::hinted;
use crate::util::collapse_whitespace;

const MAX_TERMS: usize = 10_000;
/// What a spreadsheet calls the column of the terms.
const HEADERS: [&str; 5] = ["term", "source", "original", "术语", "原文"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Term {
    pub source: String,
    pub target: String,
    folded: String,
}

#[derive(Debug)]
pub(super) struct Glossary {
    terms: Vec<Term>,
    /// `None` without terms.
    finder: Option<AhoCorasick>,
}

impl Glossary {
    /// A term with an empty translation is kept as it is.
    pub fn new(pairs: impl IntoIterator<Item = (String, String)>) -> Result<Self> {
        let mut terms = Vec::new();
        for (source, target) in pairs {
            let (source, target) = (collapse_whitespace(&source), collapse_whitespace(&target));
            if terms.len() == MAX_TERMS {
                return Err(hinted(
                    format!("the glossary has more than {MAX_TERMS} terms"),
                    "keep those that this text needs",
                ));
            }
            if !source.is_empty() {
                let target = if target.is_empty() { source.clone() } else { target };
                terms.push(Term { folded: source.to_ascii_lowercase(), source, target });
            }
        }
        terms.sort_by(|a, b| a.folded.cmp(&b.folded));
        let clash = |pair: &&[Term]| {
            pair[0].folded == pair[1].folded && !pair[0].target.eq_ignore_ascii_case(&pair[1].target)
        };
        if let Some([a, b]) = terms.windows(2).find(clash) {
            return Err(hinted(
                format!("in the glossary, `{}` is both `{}` and `{}`", a.source, a.target, b.target),
                "keep one of them",
            ));
        }
        let finder = (!terms.is_empty()).then(|| AhoCorasick::new(terms.iter().map(|term| &term.folded)));
        Ok(Self { finder: finder.transpose()?, terms })
    }

    /// Reads rows of a term and its translation, parted by a tab, `=`, `;` or a comma, which may be a Chinese one.
    pub fn rows(text: &str) -> Result<Vec<(String, String)>> {
        let text = &if text.contains([',', ';', '=', '\t']) { text.into() } else { text.replace('，', ",") };
        let rows_with =
            |delimiter: &u8| text.lines().filter(|line| line.as_bytes().contains(delimiter)).count();
        let delimiter = b",;=\t".iter().copied().max_by_key(rows_with).unwrap_or(b',');
        let mut reader = csv::ReaderBuilder::new();
        reader
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .comment(Some(b'#'))
            .trim(csv::Trim::All);
        let rows = reader.from_reader(text.as_bytes()).into_records();
        let mut rows: Vec<_> = rows.collect::<Result<_, _>>().context("can't read the glossary")?;
        rows.retain(|row| !row[0].starts_with("sep="));
        // A spreadsheet may have empty columns before and between ours.
        let filled = rows.iter().flat_map(|row| (0..row.len()).filter(|&column| !row[column].is_empty()));
        let mut filled = filled.collect::<BTreeSet<_>>().into_iter();
        let columns = [filled.next(), filled.next()];
        let cells = rows
            .iter()
            .map(|row| columns.map(|at| at.and_then(|at| row.get(at)).unwrap_or_default().to_owned()));
        let mut pairs: Vec<(String, String)> =
            cells.filter(|[term, _]| !term.is_empty()).map(Into::into).collect();
        // Only a title can stand above the header.
        if let Some(row) = pairs.iter().position(|(_, second)| !second.is_empty()) {
            let [in_order, swapped] =
                [&pairs[row].0, &pairs[row].1].map(|cell| HEADERS.contains(&&*cell.to_lowercase()));
            if in_order || swapped || are_two_languages(&pairs[row]) {
                pairs.drain(..=row);
            }
            if swapped && !in_order {
                pairs
                    .iter_mut()
                    .filter(|pair| !pair.1.is_empty())
                    .for_each(|(first, second)| std::mem::swap(first, second));
            }
        }
        if pairs.is_empty() {
            return Err(hinted("the glossary has no terms", "put a term and its translation on each line"));
        }
        Ok(pairs)
    }

    /// The terms in `segment`, and the segment with their translations in their place.
    pub(super) fn apply(&self, segment: &str) -> (Vec<&Term>, String) {
        let Some(finder) = &self.finder else { return (Vec::new(), segment.into()) };
        let folded = segment.to_ascii_lowercase();
        let mut matches: Vec<_> = finder.find_overlapping_iter(&folded).collect();
        // "pull request" wins over "request".
        matches.sort_by_key(|found| (Reverse(found.len()), found.pattern()));
        let mut found: Vec<(usize, usize, &Term)> = Vec::new();
        for (start, end, term) in matches.iter().map(|found| (found.start(), found.end(), found.pattern())) {
            let is_free = found.iter().all(|&(from, to, _)| end <= from || to <= start);
            if is_free && !joined(&folded, start) && !joined(&folded, end) {
                found.push((start, end, &self.terms[term]));
            }
        }
        found.sort_by_key(|&(start, ..)| start);
        let (mut terms, mut replaced, mut done) = (Vec::new(), String::new(), 0);
        for (start, end, term) in found {
            replaced.extend([&segment[done..start], &term.target]);
            done = end;
            if !terms.contains(&term) {
                terms.push(term);
            }
        }
        (terms, replaced + &segment[done..])
    }
}

/// `English,中文` is a header, where `English,英语` is a term.
fn are_two_languages((first, second): &(String, String)) -> bool {
    matches!([first, second].map(|name| Language::known(name)), [Some(a), Some(b)] if a != b)
}

/// Whether `at` is inside a word, in a script that has spaces between words.
fn joined(text: &str, at: usize) -> bool {
    let is_letter = |c: char| c.is_alphanumeric() && !is_wide(c);
    text[..at].ends_with(is_letter) && text[at..].starts_with(is_letter)
}

impl Term {
    /// Whether `answer` has the translation. A long word may have another ending, as grammar demands.
    pub(super) fn is_in(&self, answer: &str) -> bool {
        let answer = answer.to_lowercase();
        self.target.to_lowercase().split(' ').all(|word| {
            let inflects = word.chars().count() > 5 && !word.contains(is_wide);
            let stem =
                word.char_indices().nth_back(1).filter(|_| inflects).map_or(word, |(at, _)| &word[..at]);
            answer.contains(stem)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Glossary> {
        Glossary::new(Glossary::rows(text)?)
    }

    #[test]
    fn every_way_of_saving_gives_the_same_terms() {
        for text in [
            "request,请求\npull request,拉取请求\nDSH\n",
            "Terms;\r\n;\r\nTerm;Translation\r\n\"pull request\";拉取请求\r\nrequest;请求\r\nDSH;\r\n",
            "译文,原文\n请求,request\n拉取请求,pull request\nDSH,DSH\n",
            "English，中文\nrequest，请求\npull request，拉取请求\nDSH\n",
            "sep=,\n,request,,请求\n,pull request,,拉取请求\n,DSH,,\n",
            "# ours\nrequest = 请求\n\npull request = 拉取请求\nDSH",
            "request\t请求\ta note, or two\npull request\t拉取请求\nDSH\t\n",
        ] {
            let glossary = parse(text).unwrap();
            let (terms, replaced) = glossary.apply("A Pull Request, a requester and an English term in DSH");
            assert_eq!(replaced, "A 拉取请求, a requester and an English term in DSH", "{text}");
            assert_eq!(terms.len(), 2);
        }
    }

    #[test]
    fn a_term_with_two_translations_is_refused() {
        let error = parse("cache,缓存\nCache,快取\n").unwrap_err();
        assert!(error.to_string().contains("both `缓存` and `快取`"), "{error}");
    }

    #[test]
    fn a_translation_may_be_inflected() {
        let glossary = parse("library,библиотека").unwrap();
        assert!(glossary.terms[0].is_in("Откройте библиотеку"));
        assert!(!glossary.terms[0].is_in("Откройте пакет"));
    }
}
