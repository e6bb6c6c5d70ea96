//! The Berkeley Function Calling Leaderboard's single-turn files.

mod score;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::result::Turn;
use super::toolset::{Harness, Tool};
use crate::store::text;

/// For each argument, the values that are accepted.
type Accepted = IndexMap<String, Vec<Value>>;

#[derive(Clone, Debug, Serialize)]
enum Expected {
    NoCall,
    AnyCall,
    Calls(Vec<(String, Accepted)>),
}

#[derive(Clone, Debug, Serialize)]
pub struct Question {
    pub(super) id: String,
    pub(super) harness: Harness,
    pub(super) turns: Vec<Turn>,
    expected: Expected,
}

#[derive(Deserialize)]
struct QuestionLine {
    id: String,
    question: Vec<Vec<MessageLine>>,
    #[serde(default)]
    function: Vec<Tool>,
}

#[derive(Deserialize)]
struct MessageLine {
    role: String,
    content: String,
}

#[derive(Deserialize)]
struct AnswerLine {
    id: String,
    ground_truth: Vec<IndexMap<String, Accepted>>,
}

/// Without `answers`, they are looked for beside the questions.
pub fn load(questions: &Path, answers: Option<&Path>) -> Result<Vec<Question>> {
    let lines: Vec<QuestionLine> = read_lines(questions, "questions")?;
    ensure!(!lines.is_empty(), "{} holds no questions", questions.display());
    let mut ids = HashSet::new();
    for QuestionLine { id, question, .. } in &lines {
        ensure!(ids.insert(id), "{}: the id `{id}` is used twice", questions.display());
        ensure!(
            question.len() == 1
                && !["java", "multi_turn", "memory", "web_search"].iter().any(|kind| id.contains(kind)),
            "`{id}` is not in a single-turn Python category, and only those are scored; use simple_python, \
             multiple, parallel, parallel_multiple, irrelevance or their live forms"
        );
    }
    let mut truths = HashMap::new();
    if let Some(path) = answers.map(Path::to_owned).or_else(|| answers_beside(questions)) {
        truths.extend(
            read_lines(&path, "answers")?.into_iter().map(|line: AnswerLine| (line.id, line.ground_truth)),
        );
    }
    lines.into_iter().map(|line| Question::new(truths.remove(&line.id), line)).collect()
}

fn answers_beside(questions: &Path) -> Option<PathBuf> {
    let in_folder = questions.with_file_name("possible_answer").join(questions.file_name()?);
    [questions.with_extension("answers.json"), in_folder].into_iter().find(|path| path.is_file())
}

fn read_lines<T: DeserializeOwned>(path: &Path, what: &str) -> Result<Vec<T>> {
    let lines = serde_json::Deserializer::from_str(&text::read(path)?).into_iter().collect::<Result<_, _>>();
    lines.with_context(|| format!("{} does not hold BFCL {what}, one JSON object a line", path.display()))
}

impl Question {
    fn new(truth: Option<Vec<IndexMap<String, Accepted>>>, line: QuestionLine) -> Result<Self> {
        let QuestionLine { id, question, function: mut tools } = line;
        let expected = match truth {
            _ if id.contains("irrelevance") => Expected::NoCall,
            Some(calls) if calls.is_empty() => Expected::NoCall,
            Some(calls) => Expected::Calls(
                calls.into_iter().flatten().map(|(name, args)| (wire_name(&name), args)).collect(),
            ),
            None if id.contains("relevance") => Expected::AnyCall,
            None => bail!("there is no accepted answer for `{id}`; name its file with `--answers FILE`"),
        };
        for tool in &mut tools {
            tool.name = wire_name(&tool.name);
            to_json_schema(&mut tool.parameters);
        }
        let (mut harness, mut turns) = (Harness { tools, ..Harness::default() }, Vec::new());
        for MessageLine { role, content: text } in question.into_iter().flatten() {
            match role.as_str() {
                "system" => harness.system += &text,
                "assistant" => turns.push(Turn::Assistant { text, calls: Vec::new() }),
                _ => turns.push(Turn::User { text }),
            }
        }
        Ok(Self { id, harness, turns, expected })
    }

    /// `parallel` for `parallel_12`.
    pub(super) fn category(&self) -> &str {
        self.id.rsplit_once('_').map_or(&self.id, |(category, _)| category)
    }
}

/// OpenAI's API allows no dot in a name.
fn wire_name(name: &str) -> String {
    name.replace('.', "_")
}

fn to_json_schema(schema: &mut Value) {
    let Some(schema) = schema.as_object_mut() else { return };
    schema.shift_remove("optional");
    if let Some(kind) = schema.get_mut("type") {
        match kind.as_str() {
            Some("dict") => *kind = "object".into(),
            Some("float") => *kind = "number".into(),
            Some("tuple") => *kind = "array".into(),
            Some("any") => *kind = "string".into(),
            _ => {}
        }
    }
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.values_mut().for_each(to_json_schema);
    }
    if let Some(items) = schema.get_mut("items") {
        to_json_schema(items);
    }
}
