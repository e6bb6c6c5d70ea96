//! Decides whether a model's answer can stand in for a segment.

use std::sync::LazyLock;

use regex::{Regex, regex};
use serde::{Deserialize, Serialize};

use super::document::{has_active_text, placeholder, width};

/// Why a segment stayed as it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Fault {
    Empty,
    CutOff,
    Placeholders,
    TooLong,
    TooShort,
    Chatter,
    AddedLink,
    Invented,
    Glossary,
    Structure,
}

impl Fault {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Empty => "empty answer",
            Self::CutOff => "answer cut off",
            Self::Placeholders => "markup lost",
            Self::TooLong => "answer too long",
            Self::TooShort => "answer too short",
            Self::Chatter => "chatter",
            Self::AddedLink => "link added",
            Self::Invented => "unfaithful answer",
            Self::Glossary => "glossary not followed",
            Self::Structure => "markup would change",
        }
    }
}

/// An answer may be this many times as wide as its segment, plus the slack that a short heading needs.
const MAX_GROWTH: usize = 3;
const SLACK: usize = 24;
/// A translation narrower than this part of a long segment has left sentences out.
const MAX_SHRINKAGE: usize = 4;

const FRAGMENT_WIDTH: usize = 60;

static CHATTER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
        r"(?i)^(sure|certainly|of course|okay)[,!]|^(here is|here's|voici) (the|your|a|la|le) .{0,30}(transl|tradu|rewrit|version|text)",
        r"|^(translation|translated text|rewritten( text)?|traduction) ?:|^the (\w+ )?translation (of|is)",
        r"|^(i'm|i am) (sorry|unable)|^i (cannot|can't) (translate|rewrite|help|assist)|\bas an ai\b|let me know if|hope this helps",
        r"|\((note|translation):|^(好的|当然)[，！]|^以下是.{0,12}(翻译|译文|改写)|^(翻译|译文|改写)(结果|如下)?[：:]|^抱歉，我",
    ))
    .expect("a valid pattern")
});

/// The answer without the wrapping that models add, if it passes. `may_shorten` is for rewriting.
pub(super) fn check<'a>(segment: &str, answer: &'a str, may_shorten: bool) -> Result<&'a str, Fault> {
    let answer = without_added_stop(segment, unquoted(segment, answer.trim()));
    if answer == segment {
        return Ok(answer);
    }
    let (before, after) = (placeholder::words(segment), placeholder::words(answer));
    if !after.contains(char::is_alphanumeric) {
        Err(Fault::Empty)
    } else if answer.contains(['\n', '\r']) || (CHATTER.is_match(&after) && !sounds_like_chatter(&before)) {
        // A segment is one line, so a second one is a remark, a list of choices or a code fence.
        Err(Fault::Chatter)
    } else if !placeholder::same_markup(segment, answer) {
        Err(Fault::Placeholders)
    } else if width(&after) > width(&before) * MAX_GROWTH + SLACK {
        Err(Fault::TooLong)
    } else if !may_shorten && (width(&after) + SLACK / 2) * MAX_SHRINKAGE < width(&before) {
        Err(Fault::TooShort)
    } else if has_active_text(&after) && !has_active_text(&before) {
        Err(Fault::AddedLink)
    } else if has_new_version(&before, &after) || (!may_shorten && lacks_number(&before, &after)) {
        Err(Fault::Invented)
    } else {
        Ok(answer)
    }
}

/// Prose that itself apologises or agrees is rightly translated into such words.
fn sounds_like_chatter(segment: &str) -> bool {
    CHATTER.is_match(segment)
        || ["sorry", "Sorry", "抱歉", "对不起"].iter().any(|word| segment.contains(word))
}

/// Only numbers with a dot are held to the source: others are rightly written anew, as "12月" for December.
fn has_new_version(segment: &str, answer: &str) -> bool {
    regex!(r"[0-9]+\.[0-9]+")
        .find_iter(answer)
        .any(|number| !digits(segment).contains(digits(number.as_str()).trim_start_matches('0')))
}

/// Only a number with three significant digits has to stay: a round or a small one may become a word.
fn lacks_number(segment: &str, answer: &str) -> bool {
    let numbers = segment.split(|c: char| !c.is_ascii_digit()).map(|number| number.trim_matches('0'));
    numbers.filter(|number| number.len() >= 3).any(|number| !digits(answer).contains(number))
}

fn digits(text: &str) -> String {
    text.chars().filter(char::is_ascii_digit).collect()
}

/// Whether `answer` repeats the answer of one of the prompt's examples, which a small model does when it is lost.
pub(super) fn copies_example(segment: &str, answer: &str, (asked, shown): (&str, &str)) -> bool {
    let likeness = |a: &str, b: &str| strsim::sorensen_dice(&placeholder::words(a), &placeholder::words(b));
    answer != segment
        && !placeholder::placeholders(asked).is_empty()
        && likeness(answer, shown) > 0.7
        && likeness(segment, asked) < 0.3
}

/// Models end a heading or a cell as if it were a sentence. A long segment may really have lacked its full stop.
fn without_added_stop<'a>(segment: &str, answer: &'a str) -> &'a str {
    let is_fragment = segment.ends_with(char::is_alphanumeric) && width(segment) < FRAGMENT_WIDTH;
    answer.strip_suffix(['.', '。']).filter(|rest| is_fragment && !rest.ends_with('.')).unwrap_or(answer)
}

fn unquoted<'a>(segment: &str, answer: &'a str) -> &'a str {
    const QUOTES: [char; 8] = ['"', '“', '”', '«', '»', '「', '」', '„'];
    let inner = answer.strip_prefix(QUOTES).and_then(|rest| rest.strip_suffix(QUOTES));
    inner.filter(|inner| !segment.starts_with(QUOTES) && !inner.contains(QUOTES)).map_or(answer, str::trim)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_fault_is_named() {
        let segment =
            "Run {1} before you start, and keep the window open until the last of the checks has passed.";
        let runaway = format!("Lancez {{1}} {}", "encore ".repeat(60));
        for (answer, fault) in [
            (" {1}. ", Fault::Empty),
            ("Lancez-le avant de commencer.", Fault::Placeholders),
            ("Sure! Lancez {1} avant de commencer.", Fault::Chatter),
            ("以下是中文翻译：开始前运行 {1}。", Fault::Chatter),
            ("Lancez {1} avant de commencer.\n\nThat is French.", Fault::Chatter),
            (&runaway, Fault::TooLong),
            ("Lancez {1}", Fault::TooShort),
            ("Lancez {1} 4.0 avant de commencer.", Fault::Invented),
            ("Lancez {1}, voir https://example.com", Fault::AddedLink),
        ] {
            assert_eq!(check(segment, answer, false), Err(fault), "{answer}");
        }
        assert_eq!(check("A string (139 chars)", "Il fait beau", false), Err(Fault::Invented));
        assert_eq!(check(segment, "Run {1}", true), Ok("Run {1}"));
    }

    #[test]
    fn a_copy_of_the_example_is_no_answer() {
        let example = ("Run {1}, then read <a1>the guide</a1>.", "Lancez {1}, puis lisez <a1>le guide</a1>.");
        assert!(copies_example("fixed width, stack only", "Lancez 1, puis lisez le guide.", example));
        assert!(!copies_example("Run it, then read the guide.", "Lancez-le, puis lisez le guide.", example));
    }

    #[test]
    fn honest_answers_pass() {
        assert_eq!(check("License", "Licence.", false), Ok("Licence"));
        assert_eq!(check("15000 users of 1.60", "1.60 的 1.5 万用户", false), Ok("1.60 的 1.5 万用户"));
        assert_eq!(check("Usage", "« Utilisation »\n", false), Ok("Utilisation"));
        assert_eq!(check("\"Hi\"", "“你好”", false), Ok("“你好”"));
        assert_eq!(check("常见问题", "Frequently asked questions", false), Ok("Frequently asked questions"));
        assert_eq!(check("当然，可以。", "Of course, you can.", false), Ok("Of course, you can."));
    }
}
