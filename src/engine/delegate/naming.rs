//! Causes in the model's own words. A weak model that is offered a list of labels puts most lines under a wrong one,
//! and merges causes at random. It can still say what one line is about, and code merges the names that agree.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::label::{self, Choice, MAX_LABEL_CHARS};
use super::prompt::{Prompt, object, text_up_to};
use super::words::{self, is_unspaced};
use super::{Error, Worker};
use crate::engine::patterns::tells_of_trouble;

/// The tokens of a request with no lines in it, besides the task, and those that a line's name takes at most.
pub(super) const FIXED_TOKENS: usize = 350;
pub(super) const NAME_TOKENS: usize = 24;
const NAMES_SUGGESTED: usize = 12;
/// From another trade than logs, since a small model gives its first lines the example's names if they could fit.
const EXAMPLE: &[(&str, &str)] = &[(
    "1. truck 4: left front tyre lost air\n2. van 9 halted on the A3, tank is empty\n3. bus 2: puncture near the depot",
    r#"{"1 truck left front tyre lost air":"flat tyre","2 van halted on tank is empty":"no fuel","3 bus puncture near depot":"flat tyre"}"#,
)];
const EXAMPLE_NAMES: [&str; 2] = ["flat tyre", "no fuel"];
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

/// A name for each of `lines`, from one request. `suggested` are names that earlier lines got.
pub(super) async fn name_lines(
    worker: &Worker,
    task: &str,
    lines: &[&str],
    suggested: &[String],
) -> Result<Vec<Option<String>>, Error> {
    let keys = label::echoed_keys(lines);
    let earlier = match suggested {
        [] => String::new(),
        names => format!("\nEarlier lines got these names: {}.", names.join(", ")),
    };
    let prompt = Prompt {
        system: format!(
            "Task: {task}\nName the general kind of problem or event in each line, in 2 or 3 words of the task's \
             language. Lines that mean the same get the same name.{earlier}"
        ),
        examples: EXAMPLE,
        user: label::numbered(lines),
        schema: Some(object(keys.iter().map(|key| (key.as_str(), text_up_to(MAX_LABEL_CHARS))))),
        max_tokens: keys.iter().map(|key| worker.tokens(key) * 3 / 2 + NAME_TOKENS).sum::<usize>() + 8,
        ..Prompt::default()
    };
    let values = label::read_values(&worker.ask(&prompt).await?.text, lines.len());
    let name = |(value, line): (Option<String>, &&str)| {
        let name = label::tidy(&value?);
        let is_copied =
            EXAMPLE_NAMES.contains(&name.as_str()) && words::shared(&words::stems(&name), line) == 0;
        (name.contains(char::is_alphabetic) && !is_copied).then_some(name)
    };
    Ok(values.into_iter().zip(lines).map(name).collect())
}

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
    let mut uses = vec![0; labels.len()];
    choices.iter().filter_map(|choice| choice.label()).for_each(|label| uses[label] += 1);
    labels
        .into_iter()
        .zip(uses)
        .filter(|&(_, uses)| uses > 1)
        .map(|(label, _)| label)
        .take(NAMES_SUGGESTED)
        .collect()
}

/// The words by which two names are the same, or `None` for one that means "other".
fn meaning(name: &str) -> Option<Vec<String>> {
    let spaced = spaced_lower_case(name).replace("timed out", "timeout");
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
    let mark =
        (is_failure && !telling.iter().any(|word| tells_of_trouble(word))).then(|| VAGUE[0].to_owned());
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
    spaced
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
