//! From a name for each line to rows. Names are merged only where their words, or those of a line, agree.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::label::{self, Choice};
use super::words::{self, is_unspaced};
use crate::engine::patterns::tells_of_trouble;

const NAMES_SUGGESTED: usize = 12;
/// Among fewer lines, each may well have a cause of its own.
const FEWEST_TO_GATHER: usize = 12;
/// Only the labels of the largest patterns gather lines, which keeps the work linear.
const GATHERING_LABELS: usize = 200;
/// Ends the meaning of a name that says that something failed.
const FAILED: &str = "!";
const FILLERS: &[&str] = &["a", "an", "the", "to", "of", "is", "was"];
/// Words that only say that something went wrong.
const VAGUE: &[&str] = &[
    "error",
    "errors",
    "failed",
    "failure",
    "exception",
    "issue",
    "problem",
    "错误",
    "失败",
    "异常",
    "问题",
];
const NEGATIONS: &[&str] = &["no", "not", "non", "never", "cannot", "不", "未", "无", "非", "没"];

/// The labels that `names` come to, and the choice of each name. The first spelling of a label stands.
pub(super) fn merge<'a>(names: impl Iterator<Item = &'a str>) -> (Vec<String>, Vec<Choice>) {
    let mut spellings = IndexMap::new();
    let mut index_of = |name: &'a str| {
        let words = meaning(name)?;
        let entry = spellings.entry(in_any_order(&words));
        let index = entry.index();
        entry.or_insert((name, words));
        Some(index)
    };
    let indexes: Vec<_> = names.map(&mut index_of).collect();
    // "read timeout" is a "timeout", but "not ready" is not "ready".
    let widest = |index: usize| {
        let (_, words) = &spellings[index];
        let qualifiers = words.iter().take_while(|word| !NEGATIONS.contains(&word.as_str())).count();
        (1..=qualifiers)
            .rev()
            .find_map(|skipped| spellings.get_index_of(&in_any_order(&words[skipped..])))
            .unwrap_or(index)
    };
    let choices = indexes
        .iter()
        .map(|index| index.map_or(Choice::Other, |index| Choice::Label(widest(index))))
        .collect();
    (spellings.values().map(|&(name, _)| name.into()).collect(), choices)
}

fn in_any_order(words: &[String]) -> BTreeSet<String> {
    words.iter().cloned().collect()
}

/// The first labels that several of `names` have. One that the model used once may fit its line alone.
pub(super) fn established<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let (labels, choices) = merge(names);
    let uses = uses(&labels, &choices);
    labels
        .into_iter()
        .zip(uses)
        .filter(|&(_, uses)| uses > 1)
        .map(|(label, _)| label)
        .take(NAMES_SUGGESTED)
        .collect()
}

/// Where most lines got a name of their own, the model has described them and not grouped them. Each such line then
/// goes to the commonest label whose words it all has.
pub(super) fn gather(labels: &[String], choices: &mut [Choice], lines: &[&str]) {
    let uses = uses(labels, choices);
    let is_alone = |choice: &Choice| choice.label().is_some_and(|label| uses[label] == 1);
    if lines.len() < FEWEST_TO_GATHER
        || 2 * choices.iter().filter(|choice| is_alone(choice)).count() <= lines.len()
    {
        return;
    }
    let stems_of_line = |line: &&str| {
        let spaced = spaced_lower_case(line);
        let is_failure = spaced
            .split(|c: char| !c.is_alphanumeric())
            .any(|word| VAGUE.contains(&word) || tells_of_trouble(word));
        words::stems(&spaced).into_iter().chain(is_failure.then(|| FAILED.into())).collect()
    };
    let lines: Vec<BTreeSet<_>> = lines.iter().map(stems_of_line).collect();
    let used = labels.iter().enumerate().filter(|&(index, _)| uses[index] > 0).take(GATHERING_LABELS);
    let mut gatherers: Vec<_> =
        used.filter_map(|(index, label)| Some((index, telling_stems(label)?))).collect();
    gatherers.sort_by_cached_key(|(_, stems)| {
        Reverse(lines.iter().filter(|line| line.is_superset(stems)).count())
    });
    for (choice, line) in choices.iter_mut().zip(&lines).filter(|(choice, _)| is_alone(choice)) {
        if let Some(&(label, _)) = gatherers.iter().find(|(_, stems)| line.is_superset(stems)) {
            *choice = Choice::Label(label);
        }
    }
}

/// What a line must have to bear a label out. `None` for one such as "server error", which too many lines would.
fn telling_stems(label: &str) -> Option<BTreeSet<String>> {
    let mut words = meaning(label)?;
    let failed = words.pop_if(|word| word == FAILED);
    let text = words.join(if label.contains(is_unspaced) { "" } else { " " });
    let stems = words::stems(&text);
    (stems.len() > 1 || tells_of_trouble(&text)).then(|| stems.into_iter().chain(failed).collect())
}

/// How many lines have each label.
fn uses(labels: &[String], choices: &[Choice]) -> Vec<usize> {
    let mut uses = vec![0; labels.len()];
    choices.iter().filter_map(|choice| choice.label()).for_each(|label| uses[label] += 1);
    uses
}

/// The words by which two names are the same, or `None` for one that means "other".
fn meaning(name: &str) -> Option<Vec<String>> {
    let spaced = spaced_lower_case(name);
    let all = spaced
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty() && !FILLERS.contains(word));
    let (mut telling, mut is_failure) = (Vec::new(), false);
    for word in all {
        let vague = VAGUE.iter().find(|&&vague| word == vague || !vague.is_ascii() && word.ends_with(vague));
        is_failure |= vague.is_some();
        telling.extend(
            Some(&word[..word.len() - vague.map_or(0, |vague| vague.len())]).filter(|word| !word.is_empty()),
        );
    }
    if telling.is_empty() {
        // A bare "error" is a row of its own, which no other name ends in.
        return Some(vec![String::new()]);
    }
    if [label::OTHER, "其他", "unknown", "unclassified"].contains(&telling.concat().as_str()) {
        return None;
    }
    // "timeout error" is "timeout", but "login failed" is not "login".
    let mark = (is_failure && !telling.iter().any(|word| tells_of_trouble(word))).then(|| FAILED.to_owned());
    let parts = |word: &str| match word.starts_with(is_unspaced) {
        true => word.chars().map(String::from).collect(),
        false => vec![word.trim_end_matches('s').to_owned()],
    };
    Some(telling.into_iter().flat_map(parts).chain(mark).collect())
}

/// Parts the words of `TimeoutError` and of `SQL异常`.
fn spaced_lower_case(name: &str) -> String {
    let mut spaced = String::new();
    for (c, next) in name.chars().zip(name.chars().skip(1).chain([' '])) {
        spaced.extend(c.to_lowercase());
        spaced.extend(
            (c.is_lowercase() && next.is_uppercase() || is_unspaced(c) != is_unspaced(next)).then_some(' '),
        );
    }
    spaced.replace("timed out", "timeout")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(names: &[&str]) -> Vec<String> {
        let (labels, choices) = merge(names.iter().copied());
        choices
            .iter()
            .map(|choice| choice.label().map_or("-".into(), |label| labels[label].clone()))
            .collect()
    }

    #[test]
    fn names_that_agree_are_merged() {
        assert_eq!(merged(&["read timeout", "Timeout", "TimeoutError", "request timed out"]), ["Timeout"; 4]);
        assert_eq!(merged(&["login failed", "login_error", "SSH login failure"]), ["login failed"; 3]);
        assert_eq!(merged(&["image pull failed", "failed to pull images"]), ["image pull failed"; 2]);
        assert_eq!(merged(&["超时", "调用超时", "超时异常"]), ["超时"; 3]);
        assert_eq!(
            merged(&["error", "Errors", "disk error", "Other", "unknown error"]),
            ["error", "error", "disk error", "-", "-"]
        );
    }

    #[test]
    fn lines_gather_under_a_label_that_they_bear_out_only_if_the_model_grouped_few() {
        let lines =
            ["ErrImagePull", "could not pull the image", "server timed out", "server down", "lock timeout"];
        let names = ["image_pull", "registry", "server error", "outage", "timeout"];
        for (further, expected) in [("abcdefg", [0, 0, 4, 3, 4]), ("hhhhhhh", [0, 1, 2, 3, 4])] {
            let further: Vec<_> = further.chars().map(|letter| format!("x{letter}")).collect();
            let further = || further.iter().map(String::as_str);
            let (labels, mut choices) = merge(names.into_iter().chain(further()));
            gather(&labels, &mut choices, &lines.into_iter().chain(further()).collect::<Vec<_>>());
            assert_eq!(choices[..5], expected.map(Choice::Label));
        }
    }

    #[test]
    fn names_that_only_share_a_word_stay_apart() {
        let names = [
            "login",
            "login failed",
            "connection error",
            "connection refused",
            "ready",
            "not ready",
            "成功",
            "不成功",
        ];
        assert_eq!(merged(&names), names);
    }
}
