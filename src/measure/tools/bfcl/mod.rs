//! The Berkeley Function Calling Leaderboard's single-turn files.

mod literal;
mod score;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use regex::regex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::literal::Language;
use super::result::Turn;
use super::toolset::{Harness, Tool};
use crate::store::{hinted, text};

/// Their questions need the leaderboard's own simulated services.
const MULTI_TURN: [&str; 3] = ["multi_turn", "memory", "web_search"];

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
    #[serde(skip)]
    pub(super) category: String,
    pub(super) harness: Harness,
    pub(super) turns: Vec<Turn>,
    expected: Expected,
    /// Where arguments are source text, with the tools as the file declares them.
    #[serde(skip)]
    source: Option<(Language, Vec<Tool>)>,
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
    let mut truths: HashMap<_, VecDeque<_>> = HashMap::new();
    if let Some(path) = answers.map(Path::to_owned).or_else(|| answers_beside(questions)) {
        for AnswerLine { id, ground_truth } in read_lines(&path, "answers")? {
            truths.entry(numbered_id(&id).0.to_owned()).or_default().push_back(ground_truth);
        }
    }
    let mut uses: HashMap<_, usize> = HashMap::new();
    let question = |line: QuestionLine| {
        let truth = truths.get_mut(numbered_id(&line.id).0).and_then(VecDeque::pop_front);
        let mut question = Question::new(truth, line)?;
        let count = uses.entry(question.id.clone()).and_modify(|count| *count += 1).or_insert(1);
        if *count > 1 {
            question.id += &format!("#{count}");
        }
        Ok(question)
    };
    lines.into_iter().map(question).collect()
}

/// `live_simple_7` and `live_simple` for `live_simple_7-3-0`. An answer's id need not agree in the rest.
fn numbered_id(id: &str) -> (&str, &str) {
    regex!(r"^((.+)_\d+)(?:-\d+-\d+)?$")
        .captures(id)
        .map_or((id, "questions"), |found| found.extract().1.into())
}

fn answers_beside(questions: &Path) -> Option<PathBuf> {
    let in_folder = questions.with_file_name("possible_answer").join(questions.file_name()?);
    [questions.with_extension("answers.json"), in_folder].into_iter().find(|path| path.is_file())
}

fn read_lines<T: DeserializeOwned>(path: &Path, what: &str) -> Result<Vec<T>> {
    let text = text::read(path)?;
    let lines = match text.trim_start().starts_with('[') {
        true => serde_json::from_str(&text),
        false => serde_json::Deserializer::from_str(&text).into_iter().collect(),
    };
    lines.with_context(|| format!("{} does not hold BFCL {what}, one JSON object a line", path.display()))
}

impl Question {
    fn new(truth: Option<Vec<IndexMap<String, Accepted>>>, line: QuestionLine) -> Result<Self> {
        let QuestionLine { id, question, function: mut tools } = line;
        let category = numbered_id(&id).1.to_owned();
        if question.len() != 1 || MULTI_TURN.iter().any(|kind| category.starts_with(kind)) {
            return Err(hinted(
                format!("`{id}` is not in a single-turn category, and only those are scored"),
                "use simple, multiple, parallel, parallel_multiple, irrelevance or their live forms",
            ));
        }
        let expected = match truth {
            _ if id.contains("irrelevance") => Expected::NoCall,
            Some(calls) if calls.is_empty() => Expected::NoCall,
            Some(calls) => Expected::Calls(
                calls.into_iter().flatten().map(|(name, args)| (wire_name(&name), args)).collect(),
            ),
            None if id.contains("relevance") => Expected::AnyCall,
            None => {
                let message = format!("there is no accepted answer for `{id}`");
                return Err(hinted(message, "name the file that holds it with `--answers FILE`"));
            }
        };
        tools.iter_mut().for_each(|tool| tool.name = wire_name(&tool.name));
        let source = Language::of(&category).map(|language| (language, tools.clone()));
        for tool in &mut tools {
            if let Some((language, _)) = source {
                properties(&mut tool.parameters).for_each(|schema| to_source_text(schema, language));
            }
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
        Ok(Self { id, category, harness, turns, expected, source })
    }

    /// Tokens that are enough to write the accepted calls.
    pub(super) fn answer_tokens(&self) -> u32 {
        let Expected::Calls(calls) = &self.expected else { return 0 };
        (json!(calls).to_string().len() / 2) as u32
    }
}

/// OpenAI's API allows no dot in a name.
fn wire_name(name: &str) -> String {
    name.replace('.', "_")
}

/// JSON Schema's name for a type of Python, Java or JavaScript.
fn json_type(kind: &str) -> &'static str {
    match kind {
        "integer" | "int" | "byte" | "short" | "long" | "Bigint" => "integer",
        "number" | "float" | "double" => "number",
        "boolean" | "Boolean" | "bool" => "boolean",
        "array" | "tuple" | "list" | "Array" | "ArrayList" | "Queue" | "Stack" => "array",
        "object" | "dict" | "HashMap" | "Hashtable" => "object",
        _ => "string",
    }
}

fn properties(schema: &mut Value) -> impl Iterator<Item = &mut Value> {
    schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flat_map(|all| all.values_mut())
}

fn to_json_schema(schema: &mut Value) {
    properties(schema).for_each(to_json_schema);
    let Some(schema) = schema.as_object_mut() else { return };
    schema.shift_remove("optional");
    if let Some(Value::String(kind)) = schema.get_mut("type") {
        *kind = json_type(kind).into();
    }
    if let Some(items) = schema.get_mut("items") {
        to_json_schema(items);
    }
}

/// As on the leaderboard, the parameter becomes a string, and its description tells the real type.
fn to_source_text(schema: &mut Value, language: Language) {
    let [about, kind] = ["description", "type"].map(|key| schema[key].as_str().unwrap_or_default());
    let mut description = format!("{about} Give it as {language:?} source text of the type {kind}.");
    if let Some(item) = schema["items"]["type"].as_str() {
        description += &format!(" Its elements have the type {item}.");
    }
    if let Some(members) = schema.get("properties") {
        description += &format!(" Its members are {members}.");
    }
    *schema = json!({"type": "string", "description": description.trim_start()});
}
