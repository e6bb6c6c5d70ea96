//! A bounded search of a code tree. The model picks read, grep or glob in a schema, which needs no support for tool
//! calls, and can cite only lines that a search has shown it.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::code_tools::Tree;
use super::grounding::Source;
use super::material::{Line, Material};
use super::prompt::{Prompt, list_of, object, text_up_to};
use super::shorten::echo;
use super::{Error, Worker, words};

const MAX_STEPS: usize = 8;
const FILES_LISTED: usize = 40;
/// The most tokens that one result takes.
const RESULT_TOKENS: usize = 1_200;
const LINE_CHARS: usize = 160;
const INSTRUCTION: &str = "You search a code folder to do a task. Each step is one action:\n\
    grep: the argument is a regular expression\n\
    read: the argument is a file, or file:line\n\
    glob: the argument is a file pattern such as *.py\n\
    answer: once the results show what the task asks for";

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Finding {
    #[serde(flatten)]
    pub source: Line,
    pub note: String,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Search {
    pub findings: Vec<Finding>,
    /// What was done, such as `grep send_sms`.
    pub steps: Vec<String>,
    /// Places that the model named and had never been shown.
    pub rejected: usize,
    pub lines_seen: u64,
    /// Whether the model gave no usable answer, twice.
    pub failed: bool,
}

#[derive(Deserialize)]
struct Step {
    action: String,
    #[serde(default)]
    argument: String,
}

/// Looks through the files of `material` for at most `max_findings` places that `task` asks for.
pub async fn search_code(
    worker: &Worker,
    material: &Material,
    task: &str,
    max_findings: usize,
) -> Result<Search, Error> {
    search_from(worker, material, task, None, max_findings).await
}

/// As [`search_code`], starting with a grep for the caller's own `pattern`.
pub(super) async fn search_from(
    worker: &Worker,
    material: &Material,
    task: &str,
    pattern: Option<&str>,
    max_findings: usize,
) -> Result<Search, Error> {
    let tree = Tree::new(material);
    let answer_tokens = (60 * max_findings + 40).min(worker.window() / 4);
    let mut notes = Notes {
        worker,
        text: format!("Task: {task}\nFiles: {}\n", tree.glob("*", FILES_LISTED)),
        room: worker.room(answer_tokens + 250),
        seen: IndexMap::new(),
        steps: Vec::new(),
    };
    if let Some(pattern) = pattern.filter(|pattern| !pattern.is_empty()) {
        notes.record(format!("grep {pattern}"), &tree.grep(pattern));
    }
    // A name that the task spells out is searched as written: a weak model would "improve" it.
    for name in words::names_and_numbers(task).filter(|name| name.contains(char::is_alphabetic)).take(3) {
        let found = tree.grep(&regex::escape(name));
        if !found.is_empty() {
            notes.record(format!("grep {name}"), &found);
        }
    }
    if notes.seen.is_empty() {
        notes.record("grep for the task's words".into(), &tree.resembling(task));
    }
    for _ in 0..MAX_STEPS {
        let Some(Step { action, argument }) = notes.next_step().await? else { break };
        let step = format!("{action} {}", words::clip(&argument, 200));
        if notes.steps.contains(&step) {
            break;
        }
        match action.as_str() {
            "grep" => notes.record(step, &tree.grep(&argument)),
            "read" => notes.record(step, &tree.read(&argument)),
            "glob" => notes.write(step, &tree.glob(&argument, FILES_LISTED)),
            _ => break,
        }
    }

    notes.conclude(task, max_findings.max(1), answer_tokens).await
}

/// All that the model has been shown. It only grows, so each request reuses the backend's cache of the last.
struct Notes<'a> {
    worker: &'a Worker,
    text: String,
    room: usize,
    /// By `file:line`.
    seen: IndexMap<String, &'a Line>,
    steps: Vec<String>,
}

impl<'a> Notes<'a> {
    fn room_left(&self) -> usize {
        self.room.saturating_sub(self.worker.tokens(&self.text))
    }

    fn write(&mut self, step: String, result: &str) {
        self.text +=
            &format!("\n> {step}\n{}\n", if result.is_empty() { "(nothing)" } else { result.trim_end() });
        self.steps.push(step);
    }

    fn record(&mut self, step: String, lines: &[&'a Line]) {
        let mut room = self.room_left().min(RESULT_TOKENS);
        let mut result = String::new();
        for (shown, &line) in lines.iter().enumerate() {
            let entry = format!("{}: {}\n", line.place(), words::clip(&line.text, LINE_CHARS));
            let Some(left) = room.checked_sub(self.worker.tokens(&entry)) else {
                result += &format!("({} more lines not shown)", lines.len() - shown);
                break;
            };
            room = left;
            result += &entry;
            self.seen.insert(line.place(), line);
        }
        self.write(step, &result);
    }

    fn prompt(&self, request: &str) -> Prompt {
        Prompt { system: INSTRUCTION.into(), user: format!("{}\n{request}", self.text), ..Prompt::default() }
    }

    async fn next_step(&self) -> Result<Option<Step>, Error> {
        if self.room_left() < 100 {
            return Ok(None);
        }
        let actions = if self.seen.is_empty() {
            &["grep", "read", "glob"][..]
        } else {
            &["answer", "grep", "read", "glob"]
        };
        let prompt = Prompt {
            schema: Some(object([
                ("action", json!({"type": "string", "enum": actions})),
                ("argument", text_up_to(120)),
            ])),
            max_tokens: 100,
            ..self.prompt(r#"The next step, on one line: {"action":"…","argument":"…"}"#)
        };
        Ok(self.worker.ask(&prompt).await?.json())
    }

    async fn conclude(self, task: &str, most: usize, max_tokens: usize) -> Result<Search, Error> {
        #[derive(Deserialize)]
        struct Listed {
            findings: Vec<Claim>,
        }
        #[derive(Deserialize)]
        struct Claim {
            place: String,
            #[serde(default)]
            note: String,
        }
        let mut search =
            Search { steps: self.steps.clone(), lines_seen: self.seen.len() as u64, ..Search::default() };
        if self.seen.is_empty() {
            return Ok(search);
        }
        // As in classification, a weak model chooses better when it has to repeat the line's words.
        let choices: IndexMap<_, _> = self
            .seen
            .iter()
            .map(|(place, &line)| (format!("{place} {}", echo(&line.text)).trim_end().to_owned(), line))
            .collect();
        let cited_line = |place: &str| choices.get(place).or_else(|| self.seen.get(place)).copied();
        let place = json!({"type": "string", "enum": choices.keys().collect::<Vec<_>>()});
        let finding = object([("place", place), ("note", text_up_to(200))]);
        let prompt = Prompt {
            schema: Some(object([("findings", list_of(finding, 0, most.min(self.seen.len())))])),
            max_tokens,
            ..self.prompt(&format!(
                "Task: {task}\nList only the lines above that the task asks for, best first. Answer in one line of JSON: \
                 \"findings\", each with its \"place\" and a \"note\" of a few words on why."
            ))
        };
        let mut listed = self.worker.ask(&prompt).await?.json::<Listed>();
        if listed
            .as_ref()
            .is_none_or(|listed| listed.findings.iter().any(|claim| cited_line(&claim.place).is_none()))
        {
            let again = prompt.corrected("Give only the JSON object, and only places that are shown above.");
            listed = self.worker.ask(&again).await?.json().or(listed);
        }
        search.failed = listed.is_none();
        let shown = Material::from_text("", &self.text);
        let (shown, mut cited) = (Source::new(shown.lines()), HashSet::new());
        for Claim { place, note } in listed.into_iter().flat_map(|listed| listed.findings) {
            let Some(line) = cited_line(&place) else {
                search.rejected += 1;
                continue;
            };
            if cited.insert(line) && search.findings.len() < most {
                let is_invented = shown.invented(&note, task).is_some();
                search.rejected += usize::from(is_invented);
                let note = if is_invented { String::new() } else { words::clip(&note, 200) };
                search.findings.push(Finding { source: line.clone(), note });
            }
        }
        Ok(search)
    }
}
