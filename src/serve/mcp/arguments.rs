//! The tools' arguments, as the plugins name them, turned into the engine's jobs.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::engine::transform::{Files, Out};
use crate::engine::{delegate, transform};
use crate::store::config::delegate::Mode;
use crate::store::hinted;

/// Pasted text has cost the cloud model more than the chore would have.
const MAX_INLINE_CHARS: usize = 8_000;
const FIX_ARGUMENTS: &str = "correct the arguments";

#[derive(Debug)]
pub struct Request {
    pub work: Work,
    pub model: Option<String>,
}

#[derive(Debug)]
pub enum Work {
    Delegate { job: delegate::Job, heading: Option<String> },
    TransformFiles(transform::Job, Files),
    TransformText(transform::Job, String),
    Models,
    Health,
}

impl Request {
    /// `None` if there is no such tool.
    pub fn parse(tool: &str, arguments: Map<String, Value>) -> Option<Result<Self>> {
        Some(match tool {
            "subagent_local" => read(arguments).and_then(Subagent::into_request),
            "local_transform" => read(arguments).and_then(|chore: Chore| chore.into_request(false)),
            "local_batch" => read(arguments).and_then(|chore: Chore| chore.into_request(true)),
            "ollama_local_models" => Ok(Self { work: Work::Models, model: None }),
            "local_health" => Ok(Self { work: Work::Health, model: None }),
            _ => return None,
        })
    }
}

fn read<T: DeserializeOwned>(mut arguments: Map<String, Value>) -> Result<T> {
    drop_blanks(&mut arguments);
    serde_path_to_error::deserialize(Value::Object(arguments))
        .map_err(|error| hinted(format!("bad arguments: {error}"), FIX_ARGUMENTS))
}

/// Models fill in the optional arguments that they don't mean to use.
fn drop_blanks(arguments: &mut Map<String, Value>) {
    arguments.retain(|_, value| !value.is_null() && *value != "");
    arguments.values_mut().filter_map(Value::as_object_mut).for_each(drop_blanks);
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a path is a string, and several are a list of strings")]
enum Paths {
    One(PathBuf),
    Many(Vec<PathBuf>),
}

fn listed(paths: Option<Paths>) -> Vec<PathBuf> {
    match paths {
        Some(Paths::One(path)) => vec![path],
        Some(Paths::Many(paths)) => paths,
        None => Vec::new(),
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Subagent {
    task: String,
    kind: Option<String>,
    collect: Collect,
    mode: Option<Mode>,
    labels: Vec<String>,
    fields: Vec<String>,
    passages: bool,
    max_rows: Option<usize>,
    prompt: Option<String>,
    model: Option<String>,
    label: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Collect {
    path: Option<Paths>,
    include: Option<String>,
    pattern: Option<String>,
    max_chars: Option<usize>,
    chunk_lines: Option<usize>,
}

impl Subagent {
    fn into_request(self) -> Result<Request> {
        let Self { task, mode, labels, fields, passages, prompt, model, .. } = self;
        let Collect { path, include, pattern, max_chars, chunk_lines } = self.collect;
        let [max_chars, max_rows] = [max_chars, self.max_rows].map(|limit| limit.filter(|&limit| limit > 0));
        let collect =
            delegate::Collect { paths: listed(path), text: None, include, pattern, max_chars, chunk_lines };
        let kind = self.kind.map(|name| name.parse()).transpose()?;
        let job = delegate::Job { task, kind, mode, collect, prompt, labels, fields, passages, max_rows };
        Ok(Request { work: Work::Delegate { job, heading: self.label }, model })
    }
}

/// For `local_transform` and `local_batch`, which differ only in their defaults.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Chore {
    task: String,
    #[serde(alias = "paths")]
    path: Option<Paths>,
    text: Option<String>,
    include: Option<String>,
    out_path: Option<PathBuf>,
    out_dir: Option<PathBuf>,
    dry_run: Option<bool>,
    target_language: Option<String>,
    #[serde(alias = "instruction")]
    instructions: Option<String>,
    #[serde(default)]
    labels: Vec<String>,
    #[serde(default)]
    fields: Vec<String>,
    #[serde(default)]
    glossary: BTreeMap<String, String>,
    model: Option<String>,
    /// The plugin's. Here each request's limit follows from the length of its text.
    #[serde(rename = "max_output_tokens")]
    _max_output_tokens: Option<f64>,
}

impl Chore {
    fn into_request(self, is_batch: bool) -> Result<Request> {
        let job = transform::Job {
            task: self.task.parse()?,
            to: self.target_language,
            instruction: self.instructions,
            labels: self.labels,
            fields: self.fields,
            glossary: self.glossary.into_iter().collect(),
            ..Default::default()
        };
        let out = match (self.out_path, self.out_dir) {
            (Some(path), _) => Out::Path(path),
            (None, None) if !is_batch => Out::Beside,
            (None, folder) => Out::Folder(folder),
        };
        let (paths, dry_run) = (listed(self.path), self.dry_run.unwrap_or(is_batch));
        let work = match self.text {
            // Overwriting is left to the command line, since nobody approves these calls.
            None if !paths.is_empty() => Work::TransformFiles(
                job,
                Files { paths, include: self.include, out, overwrite: false, dry_run },
            ),
            Some(text) if text.chars().count() > MAX_INLINE_CHARS => {
                let message = format!("`text` is over {MAX_INLINE_CHARS} characters");
                return Err(hinted(message, "give the `path` of a file instead"));
            }
            Some(text) if paths.is_empty() && matches!(out, Out::Beside) && !dry_run => {
                Work::TransformText(job, text)
            }
            _ if is_batch => return Err(hinted("give `paths`, and no `text`", FIX_ARGUMENTS)),
            _ => return Err(hinted("give either `path`, or `text` with no `out_path`", FIX_ARGUMENTS)),
        };
        Ok(Request { work, model: self.model })
    }
}
