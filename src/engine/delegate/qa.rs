//! Questions about material that the model sees whole. Each has a request of its own, so none can be skipped.

use std::ops::Range;

use regex::regex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::grounding::{Source, Vocabulary, is_translation};
use super::material::{self, Line, Material};
use super::prompt::{Prompt, object, text_up_to};
use super::{Error, Worker, words};

const ANSWER_TOKENS: usize = 400;
/// A misquoted line is still found by this share of the quote's words.
const NEAR_QUOTE: f64 = 0.8;
/// The names and numbers of an answer must be within this many lines of its quote.
const NEARBY_LINES: usize = 3;
const INSTRUCTION: &str = "Answer the question from its text alone. \"quote\" is the sentence that answers it, copied \
    exactly. If no sentence does, \"found\" is false. \"answer\" is short and in the question's language.";
const EXAMPLES: &[(&str, &str)] = &[
    (
        "Text:\nThe pool opens at 7.\nLockers take a 2 euro coin.\n\nQuestion: What do I need for a locker?",
        r#"{"quote":"Lockers take a 2 euro coin.","found":true,"answer":"a 2 euro coin"}"#,
    ),
    ("Question: How deep is the pool?", r#"{"quote":"","found":false,"answer":""}"#),
];
/// What the instruction, the examples and a correction take.
const FIXED_TOKENS: usize = 260;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Answer {
    pub question: String,
    #[serde(flatten)]
    pub verdict: Verdict,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "status", rename_all = "camelCase")]
pub enum Verdict {
    /// `quote` is the source's own text.
    Answered {
        answer: String,
        quote: Line,
    },
    NotInMaterial,
    /// Twice the model gave no answer that the source bears out.
    Unverified,
    /// Time ran out first.
    NotAsked,
}

#[derive(Deserialize)]
struct Claim {
    #[serde(default)]
    quote: String,
    found: bool,
    #[serde(default)]
    answer: String,
}

/// The tokens of material that fit beside any one of `questions`.
pub(super) fn room(worker: &Worker, questions: &[String]) -> usize {
    let longest = questions.iter().map(|question| worker.tokens(question)).max().unwrap_or(0);
    worker.room(ANSWER_TOKENS + FIXED_TOKENS + longest)
}

pub async fn answer(
    worker: &Worker,
    material: &Material,
    questions: &[impl AsRef<str>],
) -> Result<Vec<Answer>, Error> {
    let questions: Vec<String> = questions.iter().map(|question| question.as_ref().into()).collect();
    let text = material::join(material.lines());
    let tokens = worker.tokens(&text);
    if tokens > room(worker, &questions) {
        return Err(Error::Overflow {
            prompt: u32::try_from(tokens).ok(),
            window: Some(worker.caller.llm().window),
        });
    }
    let reader = Reader { worker, lines: material.lines(), source: Source::new(material.lines()), text };
    worker.expect(tokens, questions.len() * 60);
    // The first request fills the backend's cache with the material, which requests beside it would read again.
    let mut verdicts = Vec::new();
    for batch in <[_; 2]>::from(questions.split_at(questions.len().min(1))) {
        let asked: Vec<_> = batch.iter().map(|question| reader.ask(question)).collect();
        verdicts.extend(worker.run_all("answering", asked).await?);
    }
    let answer = |(question, verdict): (String, Option<Verdict>)| Answer {
        question,
        verdict: verdict.unwrap_or(Verdict::NotAsked),
    };
    Ok(questions.into_iter().zip(verdicts).map(answer).collect())
}

struct Reader<'a> {
    worker: &'a Worker,
    lines: &'a [Line],
    source: Source<'a>,
    text: String,
}

impl Reader<'_> {
    async fn ask(&self, question: &str) -> Result<Verdict, Error> {
        if self.lines.is_empty() {
            return Ok(Verdict::NotInMaterial);
        }
        let fields =
            [("quote", text_up_to(300)), ("found", json!({"type": "boolean"})), ("answer", text_up_to(400))];
        let prompt = Prompt {
            system: INSTRUCTION.into(),
            examples: EXAMPLES,
            user: format!("Text:\n{}\nQuestion: {question}", self.text),
            schema: Some(object(fields)),
            max_tokens: ANSWER_TOKENS,
            ..Prompt::default()
        };
        if let Some(verdict) = self.check(question, self.worker.ask(&prompt).await?.json()) {
            return Ok(verdict);
        }
        let again = prompt
            .corrected("Copy the quote exactly from the text, and answer in its words. If it does not say, \"found\" is false.");
        Ok(self.check(question, self.worker.ask(&again).await?.json()).unwrap_or(Verdict::Unverified))
    }

    fn check(&self, question: &str, claim: Option<Claim>) -> Option<Verdict> {
        let Claim { quote, found, answer } = claim?;
        if !found {
            return Some(Verdict::NotInMaterial);
        }
        let mut spans = self.source.find(quote.trim_end_matches(['.', '…', '。']));
        if spans.is_empty() && words::stems(&quote).len() >= 4 {
            let near = self.source.closest(&quote).filter(|&(_, share)| share >= NEAR_QUOTE);
            spans.extend(near.map(|(index, _)| index..index + 1));
        }
        let bears_out = |span: &Range<usize>| {
            let nearby =
                span.start.saturating_sub(NEARBY_LINES)..self.lines.len().min(span.end + NEARBY_LINES);
            Source::new(&self.lines[nearby]).invented(&answer, question).is_none()
        };
        let cited = &self.lines[spans.into_iter().find(bears_out).filter(|_| !answer.trim().is_empty())?];
        let text = cited.iter().map(|line| line.text.as_str()).collect::<Vec<_>>().join("\n");
        let known = || Vocabulary::of(&format!("{}\n{question}", self.text));
        if !is_translation(&answer, &text) && known().is_invented_answer(answer.trim()) {
            return None;
        }
        let quote = Line { text: excerpt(&text, &quote).into(), ..cited[0].clone() };
        Some(Verdict::Answered { answer: answer.trim().into(), quote })
    }
}

/// The cited lines, or the quote alone where they are a long paragraph.
fn excerpt<'a>(cited: &'a str, quote: &'a str) -> &'a str {
    if cited.len() > 240 && cited.contains(quote) { quote } else { cited.trim() }
}

/// The questions in a task: each ends with a question mark, a line or a list item.
pub fn split_questions(task: &str) -> Vec<String> {
    let question_end = regex!(r"\?(?:\s+|$)|？|\n|[;；。.]\s*(?:\([0-9]\)|（[0-9]）|[0-9][)、])");
    let marker = regex!(r"^(?:[-*] |[(（]?[0-9]{1,2}(?:[)）、]|\. ))\s*");
    let mut questions: Vec<String> = Vec::new();
    let (mut start, mut lead_in) = (0, "");
    let ends =
        question_end.find_iter(task).map(|end| (end.start(), end.end())).chain([(task.len(), task.len())]);
    for (end, next) in ends {
        let is_asked = task[end..].starts_with(['?', '？']);
        let piece = task[start..if is_asked { next } else { end }].trim();
        let piece = &piece[marker.find(piece).map_or(0, |marker| marker.end())..];
        start = next;
        if piece.ends_with([':', '：']) {
            lead_in = piece;
        } else if let Some(previous) =
            questions.last().filter(|_| words::stems(piece).len() == 1 && piece.is_ascii())
        {
            // A bare "Why?" means nothing without the question before it.
            questions.push(format!("{previous} {piece}"));
        } else if piece.contains(char::is_alphanumeric) {
            questions.push(format!("{lead_in} {piece}").trim().into());
        }
    }
    if questions.is_empty() { vec![task.trim().into()] } else { questions }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_is_split_into_its_questions() {
        assert_eq!(
            split_questions("Who calls /a?b=1? Why? 端口是多少？List the hosts"),
            ["Who calls /a?b=1?", "Who calls /a?b=1? Why?", "端口是多少？", "List the hosts"]
        );
        assert_eq!(
            split_questions("For 4.7:\n1. the size\n2) the flag; (3) the date"),
            ["For 4.7: the size", "For 4.7: the flag", "For 4.7: the date"]
        );
        assert_eq!(split_questions("find the port:"), ["find the port:"]);
    }
}
