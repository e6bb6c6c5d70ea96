//! The three kinds of input: captures, request files and llama-server's prompt logs.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::backend::{ChatRequest, Message};
use crate::dsh::prompt::{self, Injected};
use crate::engine::relay::chat_request;
use crate::engine::trim::json::mended;
use crate::engine::trim::request::Request;
use crate::engine::trim::{LEDGER_OPENING, Trimmer};
use crate::store::captures::{self, Capture};
use crate::store::{Home, hinted, text};
use crate::util::has_extension;

const MAX_TOTAL_BYTES: usize = 512 << 20;

/// A request before or after trimming.
pub struct Side {
    pub request: ChatRequest,
    pub tools: Vec<Value>,
    pub bytes: usize,
}

pub struct Sample {
    pub name: String,
    pub before: Side,
    pub after: Side,
    pub accepted: bool,
}

/// A prompt as llama-server rendered it.
pub struct Logged {
    pub name: String,
    pub text: String,
}

pub enum Input {
    Requests(Vec<Sample>),
    Logs(Vec<Logged>),
}

impl Side {
    fn parse(json: &str) -> Result<Self> {
        let request = chat_request(Request::parse(&mended(json))?)?;
        let tools = request.tools.as_ref().map(|tools| serde_json::from_str(tools.get())).transpose()?;
        Ok(Self { request, tools: tools.unwrap_or_default(), bytes: json.len() })
    }

    pub fn tool(&self, name: &str) -> Option<&Value> {
        self.tools.iter().find(|tool| tool_name(tool) == name)
    }

    pub fn system_text(&self) -> &str {
        self.request.messages.first().filter(|first| is_system(first)).map_or("", |first| &first.content)
    }

    /// The messages that the next request should repeat.
    pub fn history(&self) -> &[Message] {
        match self.request.messages.split_last() {
            Some((last, earlier)) if last.content.starts_with(LEDGER_OPENING) => earlier,
            _ => &self.request.messages,
        }
    }

    /// What people, the model and the tools have said.
    pub fn conversation(&self) -> impl Iterator<Item = &Message> {
        self.history().iter().filter(|message| !is_system(message) && !is_context(message))
    }

    /// All that the model is given to read, for a backend that can't render it.
    pub fn plain_text(&self) -> String {
        let calls =
            |message: &Message| message.calls.iter().map(|call| call.arguments.clone()).collect::<Vec<_>>();
        let messages =
            self.request.messages.iter().flat_map(|m| [vec![m.content.clone()], calls(m)].concat());
        self.tools.iter().map(Value::to_string).chain(messages).collect::<Vec<_>>().join("\n")
    }
}

impl Sample {
    pub fn is_compaction(&self) -> bool {
        self.before.history().last().and_then(injected) == Some(Injected::CompactionOrder)
    }

    /// A step of the agent's work, as opposed to DSH's housekeeping.
    pub fn is_step(&self) -> bool {
        !self.is_compaction() && !prompt::is_title_request(self.before.system_text())
    }
}

pub fn tool_name(tool: &Value) -> &str {
    tool["function"]["name"].as_str().unwrap_or_default()
}

pub fn is_system(message: &Message) -> bool {
    message.role == "system" || message.role == "developer"
}

pub fn injected(message: &Message) -> Option<Injected> {
    Injected::of(&message.content).filter(|_| message.role == "user")
}

pub fn is_context(message: &Message) -> bool {
    injected(message).is_some_and(Injected::is_context)
}

/// Reads `paths` in order, or the newest capture. A request file is trimmed as the proxy would trim it.
pub fn load(paths: &[PathBuf], home: &Home, trimmer: &Trimmer) -> Result<Input> {
    let mut files = Vec::new();
    for path in paths {
        files.extend(if path.is_dir() { files_in(path)? } else { vec![path.clone()] });
    }
    if paths.is_empty() {
        files.push(captures::list(home).pop().ok_or_else(|| {
            hinted(
                "there is no capture yet",
                "run a task through `dsh-bench serve --capture`, or name a request file",
            )
        })?);
    }
    let (mut samples, mut logs, mut bytes) = (Vec::new(), Vec::new(), 0);
    for file in files {
        let text = text::read(&file)?;
        bytes += text.len();
        if bytes > MAX_TOTAL_BYTES {
            return Err(hinted("the files hold more than 512 MiB", "name fewer of them"));
        }
        let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        // Notepad saves a request as .txt too.
        if has_extension(&file, &["txt"]) && !text.trim_start().starts_with('{') {
            logs.push(Logged { name, text: as_rendered(text) });
        } else {
            samples.push(sample(name, &text, trimmer).with_context(|| file.display().to_string())?);
        }
    }
    match (samples.is_empty(), logs.is_empty()) {
        (true, _) if logs.iter().all(|log| log.text.trim().is_empty()) => {
            Err(hinted("the prompt logs are empty", "run a task, then verify again"))
        }
        (true, _) => Ok(Input::Logs(logs)),
        (_, true) => Ok(Input::Requests(samples)),
        _ => {
            Err(hinted("these are both requests (.json) and prompt logs (.txt)", "verify one kind at a time"))
        }
    }
}

/// On Windows llama-server writes its logs in text mode, which puts a CR before every LF.
fn as_rendered(log: String) -> String {
    if log.matches('\n').count() == log.matches("\r\n").count() { log.replace("\r\n", "\n") } else { log }
}

fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = std::fs::read_dir(folder).with_context(|| format!("can't read {}", folder.display()))?;
    let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    let kind = if files.iter().any(|file| has_extension(file, &["json"])) { "json" } else { "txt" };
    files.retain(|file| has_extension(file, &[kind]));
    // So that turn-10 follows turn-9.
    files.sort_by_cached_key(|file| {
        let name = file.to_string_lossy();
        let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
        runs.map(|run| (run[0].is_ascii_digit().then_some(run.len()), run.to_vec())).collect::<Vec<_>>()
    });
    if files.is_empty() {
        let hint = "name a folder of captures, request files or llama-server's prompt logs";
        return Err(hinted(format!("{} has no .json or .txt file", folder.display()), hint));
    }
    Ok(files)
}

fn sample(name: String, json: &str, trimmer: &Trimmer) -> Result<Sample> {
    #[derive(Deserialize)]
    struct Shape {
        before: Option<IgnoredAny>,
    }
    if serde_json::from_str::<Shape>(json).is_ok_and(|shape| shape.before.is_some()) {
        let capture: Capture = serde_json::from_str(json)?;
        let (before, after) = (Side::parse(capture.before.get())?, Side::parse(capture.after.get())?);
        return Ok(Sample { name, before, after, accepted: capture.accepted });
    }
    Ok(Sample {
        name,
        before: Side::parse(json)?,
        after: Side::parse(&trimmer.trim(json)?.body)?,
        accepted: true,
    })
}
