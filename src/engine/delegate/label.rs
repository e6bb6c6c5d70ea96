//! The two questions that classification puts to a model: which causes are there, and which has each line.

use std::collections::HashSet;

use regex::regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::prompt::{Prompt, list_of, object, text_up_to};
use super::shorten::{echo, plain_words, shorten};
use super::{Error, Worker, words};
use crate::store::calibration::Shape;

pub const OTHER: &str = "other";
/// The way out for a line that fits no label. Offered as a bare word, it is what a small model picks for most lines.
const WAY_OUT: &str = "(other)";
pub(super) const MAX_LABEL_CHARS: usize = 60;
/// The most labels that one request proposes, and the most lines that it is shown.
const MAX_PROPOSED: usize = 12;
const SAMPLE_LINES: usize = 40;
/// The sample is drawn from this many of the largest patterns.
const SAMPLE_POOL: usize = 1_000;

/// From another trade than logs, so that its labels don't suggest themselves for real lines.
const PROPOSAL_EXAMPLE: &[(&str, &str)] = &[(
    "truck 4: left front tyre lost air\nvan 9 halted, tank is empty\nbus 2: puncture near the depot",
    r#"{"labels":["flat tyre","no fuel"]}"#,
)];

/// What the model made of one line.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Choice {
    /// An index into the labels.
    Label(usize),
    /// It fits none of the labels.
    Other,
    /// The answer had nothing valid for this line.
    Failed,
}

impl Choice {
    pub fn label(self) -> Option<usize> {
        if let Self::Label(index) = self { Some(index) } else { None }
    }
}

/// Labels each of `lines` in one request. All requests for one task and one set of labels share their start, so
/// a chunk of one line costs little more than that line.
pub async fn label_chunk(
    worker: &Worker,
    task: &str,
    lines: &[impl AsRef<str>],
    labels: &[impl AsRef<str>],
    shape: Shape,
) -> Result<Vec<Choice>, Error> {
    let lines: Vec<_> = lines.iter().map(|line| shorten(line.as_ref())).collect();
    let lines: Vec<_> = lines.iter().map(String::as_str).collect();
    label_shortened(worker, task, &lines, labels, shape).await
}

pub(super) async fn label_shortened(
    worker: &Worker,
    task: &str,
    lines: &[&str],
    labels: &[impl AsRef<str>],
    shape: Shape,
) -> Result<Vec<Choice>, Error> {
    let labels: Vec<_> = labels.iter().map(AsRef::as_ref).collect();
    let reply = worker.ask(&label_prompt(worker, task, lines, &labels, shape)).await?;
    Ok(read_choices(&reply.text, lines.len(), &labels))
}

/// The tokens that a chunk takes with no lines in it, and those that each line adds besides its own text.
pub(super) fn overhead(worker: &Worker, task: &str, labels: &[String]) -> (usize, usize) {
    let longest = labels.iter().map(|label| worker.tokens(label)).max().unwrap_or(0);
    (worker.tokens(task) + worker.tokens(&labels.join("\n- ")) + 120, longest + 16)
}

fn label_prompt(worker: &Worker, task: &str, lines: &[&str], labels: &[&str], shape: Shape) -> Prompt {
    let mut choices = labels.to_vec();
    // Proposed labels come in the order of the lines, and a weak model would just walk down both lists.
    choices.sort_unstable();
    if !labels.iter().any(|label| label.eq_ignore_ascii_case(OTHER)) {
        choices.push(WAY_OUT);
    }
    let (form, keys): (_, Vec<_>) = match (lines, shape) {
        ([_], _) => (r#"the line. Answer {"label":"…"}"#, vec!["label".into()]),
        (_, Shape::Numbered) => (
            r#"each line. Answer on one line: {"1":"label","2":"label"}"#,
            (1..=lines.len()).map(|number| number.to_string()).collect(),
        ),
        (_, Shape::Echoed) => (
            r#"each line. Answer on one line: {"1 its words":"label","2 its words":"label"}"#,
            echoed_keys(lines),
        ),
    };
    let user = match lines {
        [line] => (*line).to_owned(),
        _ => numbered(lines),
    };
    let longest = choices.iter().map(|label| worker.tokens(label)).max().unwrap_or(0);
    Prompt {
        system: format!(
            "Task: {task}\nChoose the best label for {form}\nLabels:\n- {}",
            choices.join("\n- ")
        ),
        user,
        // Generous, since a model may indent its JSON and an answer that is cut off is wasted.
        max_tokens: keys.iter().map(|key| (worker.tokens(key) + longest) * 3 / 2 + 8).sum::<usize>() + 8,
        schema: Some(object(
            keys.iter().map(|key| (key.as_str(), json!({"type": "string", "enum": choices}))),
        )),
        ..Prompt::default()
    }
}

pub(super) fn numbered(lines: &[&str]) -> String {
    (1..).zip(lines).map(|(number, line)| format!("{number}. {line}")).collect::<Vec<_>>().join("\n")
}

pub(super) fn echoed_keys(lines: &[&str]) -> Vec<String> {
    (1..).zip(lines).map(|(number, line)| format!("{number} {}", echo(line)).trim_end().into()).collect()
}

/// What the answer says of each line. It is read pair by pair, so that one that was cut off yields its first lines.
pub(super) fn read_values(answer: &str, lines: usize) -> Vec<Option<String>> {
    let pairs = regex!(r#""([0-9]+|label)(?:[^"\\]|\\.)*"\s*:\s*("(?:[^"\\]|\\.)*")"#);
    let mut values = vec![None; lines];
    for (_, [key, text]) in pairs.captures_iter(answer).map(|pair| pair.extract()) {
        let number = if key == "label" && lines == 1 { 1 } else { key.parse().unwrap_or(0usize) };
        if let Some(value) = number.checked_sub(1).and_then(|index| values.get_mut(index)) {
            *value = serde_json::from_str(text).ok();
        }
    }
    values
}

fn read_choices(answer: &str, lines: usize, labels: &[&str]) -> Vec<Choice> {
    let choice = |value: Option<String>| {
        let named = value.unwrap_or_default().trim().to_lowercase();
        let fallback =
            if [OTHER, WAY_OUT].contains(&named.as_str()) { Choice::Other } else { Choice::Failed };
        labels.iter().position(|label| label.to_lowercase() == named).map_or(fallback, Choice::Label)
    };
    read_values(answer, lines).into_iter().map(choice).collect()
}

/// A label of the model's making, on one line and with nothing that a grammar would have to escape.
pub(super) fn tidy(label: &str) -> String {
    words::clip(&label.replace(['"', '\\'], ""), MAX_LABEL_CHARS)
}

/// Asks for the causes among `lines`, largest pattern first, that `known` lacks.
pub(super) async fn propose(
    worker: &Worker,
    task: &str,
    lines: &[&str],
    known: &[String],
) -> Result<Vec<String>, Error> {
    let sample = varied_sample(lines, worker.room(400 + worker.tokens(task)), |line| worker.tokens(line) + 2);
    // Lines this unlike have several causes, and a small model would stop after the first few.
    let fewest = (sample.len() / 6).max(1);
    let taken =
        if known.is_empty() { String::new() } else { format!("\nThey fit none of: {}.", known.join(", ")) };
    let prompt = Prompt {
        system: format!(
            "Task: {task}\nList the groups that the lines fall into, rare ones too. A label says what happened in 2 or 3 \
             words, in the task's language. Lines that mean the same share one label.{taken}"
        ),
        examples: PROPOSAL_EXAMPLE,
        user: sample.join("\n"),
        schema: Some(object([(
            "labels",
            list_of(text_up_to(MAX_LABEL_CHARS), fewest, MAX_PROPOSED.min(sample.len())),
        )])),
        max_tokens: 24 * MAX_PROPOSED,
        ..Prompt::default()
    };
    let mut answer = worker.ask(&prompt).await?.json::<Value>();
    if answer.is_none() {
        answer = worker.ask(&prompt.corrected("Give only the JSON object, with short labels.")).await?.json();
    }
    let proposed = answer.as_ref().and_then(|answer| answer["labels"].as_array()).into_iter().flatten();
    let mut seen: HashSet<_> = known
        .iter()
        .map(String::as_str)
        .chain([OTHER, "其他", "unclassified", ""])
        .map(words::stems)
        .collect();
    let labels = proposed.filter_map(Value::as_str).map(tidy);
    Ok(labels.filter(|label| seen.insert(words::stems(label))).take(MAX_PROPOSED).collect())
}

/// The lines that differ most from each other: a rare cause shows in words that no other line has.
fn varied_sample<'a>(lines: &[&'a str], mut room: usize, weight: impl Fn(&str) -> usize) -> Vec<&'a str> {
    let mut picked: Vec<&str> = Vec::new();
    // Lines may all end in the same fields, and then their echoes don't tell them apart.
    let views: [fn(&str) -> String; 2] = [echo, |line| plain_words(line).join(" ")];
    for view in views {
        let pool: Vec<_> =
            lines.iter().take(SAMPLE_POOL).map(|&line| (line, words::stems(&view(line)))).collect();
        let mut seen: HashSet<_> = picked.iter().flat_map(|line| words::stems(&view(line))).collect();
        while picked.len() < SAMPLE_LINES {
            let novelty = |stems: &[String]| {
                100 * stems.iter().filter(|&stem| !seen.contains(stem)).count() / stems.len().max(1)
            };
            let Some((line, stems)) = pool.iter().rev().max_by_key(|(_, stems)| novelty(stems)) else {
                break;
            };
            let cost = weight(line);
            if !picked.is_empty() && (novelty(stems) == 0 || cost > room) {
                break;
            }
            room = room.saturating_sub(cost);
            seen.extend(stems.iter().cloned());
            picked.push(*line);
        }
    }
    picked
}

#[cfg(test)]
mod tests {
    use super::Choice::{Failed, Label, Other};
    use super::*;

    #[test]
    fn only_valid_pairs_count_and_a_cut_answer_keeps_its_start() {
        let answer = r#"```json {"2 said \"no\"": " Timeout", "1": "other", "9": "timeout", "3": "made up", "4": "磁盘", "5": "time"#;
        assert_eq!(
            read_choices(answer, 5, &["timeout", "磁盘"]),
            [Other, Label(0), Failed, Label(1), Failed]
        );
        assert_eq!(read_choices(r#"{"label":"timeout"}"#, 1, &["timeout"]), [Label(0)]);
        assert_eq!(read_choices(r#"{"label":"timeout"}"#, 2, &["timeout"]), [Failed, Failed]);
    }

    #[test]
    fn the_sample_reaches_a_rare_line_behind_many_alike() {
        let mut lines = vec!["upstream timed out"; 300];
        lines.push("no space left on device");
        assert_eq!(varied_sample(&lines, 100, |_| 1), ["upstream timed out", "no space left on device"]);
    }
}
