//! How markup looks to the model: `{1}` stands for a thing, `<a1>…</a1>` for markup around words.
//!
//! Each kind is numbered from 1, because small models copy the numbers of the prompt's example.

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;

/// Also matches the spaces and capitals that models slip in.
pub(super) const PATTERN: &str = r"\{ ?(\d{1,4}) ?\}|< ?(/?) ?[aA] ?(\d{1,4}) ?>";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Placeholder {
    Atom(usize),
    Open(usize),
    Close(usize),
}

impl fmt::Display for Placeholder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Atom(number) => write!(f, "{{{number}}}"),
            Self::Open(number) => write!(f, "<a{number}>"),
            Self::Close(number) => write!(f, "</a{number}>"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    Words(&'a str),
    Mark(Placeholder),
}

pub fn tokens(text: &str) -> Vec<Token<'_>> {
    static FORM: LazyLock<Regex> = LazyLock::new(|| Regex::new(PATTERN).expect("a valid pattern"));
    let mut tokens = Vec::new();
    let mut done = 0;
    for found in FORM.captures_iter(text) {
        let whole = found.get_match();
        let digits = found.get(1).or(found.get(3));
        let Some(number) = digits.and_then(|digits| digits.as_str().parse().ok()) else { continue };
        if whole.start() > done {
            tokens.push(Token::Words(&text[done..whole.start()]));
        }
        tokens.push(Token::Mark(match found.get(2) {
            None => Placeholder::Atom(number),
            Some(slash) if slash.is_empty() => Placeholder::Open(number),
            Some(_) => Placeholder::Close(number),
        }));
        done = whole.end();
    }
    if done < text.len() {
        tokens.push(Token::Words(&text[done..]));
    }
    tokens
}

/// The text without its placeholders.
pub fn words(text: &str) -> String {
    let words = tokens(text).into_iter().filter_map(|token| match token {
        Token::Words(words) => Some(words),
        Token::Mark(_) => None,
    });
    words.collect()
}

pub fn placeholders(text: &str) -> Vec<Placeholder> {
    let marks = tokens(text).into_iter().filter_map(|token| match token {
        Token::Mark(mark) => Some(mark),
        Token::Words(_) => None,
    });
    marks.collect()
}

/// Whether `answer` has each placeholder of `segment` once, properly nested, with something inside each
/// pair. The order is free, since languages order their words differently.
pub fn same_markup(segment: &str, answer: &str) -> bool {
    outline(answer).is_some_and(|found| Some(found) == outline(segment))
}

/// Every placeholder, sorted, each pair with the pair around it, so that a link can't move into a link.
fn outline(text: &str) -> Option<Vec<(Placeholder, Option<usize>)>> {
    let mut outline = Vec::new();
    let mut open = Vec::new();
    let mut just_opened = false;
    for token in tokens(text) {
        match token {
            Token::Words(words) => just_opened &= words.trim().is_empty(),
            Token::Mark(mark @ Placeholder::Atom(_)) => {
                outline.push((mark, None));
                just_opened = false;
            }
            Token::Mark(mark @ Placeholder::Open(number)) => {
                outline.push((mark, open.last().copied()));
                open.push(number);
                just_opened = true;
            }
            Token::Mark(Placeholder::Close(number)) => {
                if just_opened || open.pop() != Some(number) {
                    return None;
                }
            }
        }
    }
    outline.sort_unstable();
    open.is_empty().then_some(outline)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_may_move_but_not_change() {
        let segment = "Run {1} as <a2>the guide</a2> says, <a3>twice</a3>.";
        assert!(same_markup(segment, "<a3>两次</a3>按<A2>指南</ a2>运行{ 1 }。"));
        for damaged in [
            "<a2>x</a2> <a3>y</a3>",
            "{1} {1} <a2>x</a2> <a3>y</a3>",
            "{1} {4} <a2>x</a2> <a3>y</a3>",
            "{1} <a2>x <a3>y</a3></a2>",
            "{1} <a2>x <a3>y</a2></a3>",
            "{1} <a2> </a2> <a3>y</a3>",
            "{1} <a2>x</a2> <a3>y",
        ] {
            assert!(!same_markup(segment, damaged), "{damaged}");
        }
    }
}
