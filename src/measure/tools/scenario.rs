//! The scenario format, and reading it from the binary or from a user's folder.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use include_dir::{Dir, include_dir};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::episode::{Episode, rehearse};
use super::matcher::Matcher;
use super::result::Call;
use super::toolset::{Harness, Selection, ToolSpec};
use crate::store::identity::sha256_hex;
use crate::store::text;
use crate::util::has_extension;

static BUILT_IN: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/scenarios");

const MAX_SCENARIOS: usize = 2000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ScenarioFile {
    #[serde(default)]
    files: IndexMap<String, String>,
    #[serde(default)]
    tool: Vec<ToolSpec>,
    #[serde(default)]
    scenario: Vec<Scenario>,
}

/// One task for the model. scenarios/README.md describes each key.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scenario {
    pub id: String,
    pub category: String,
    pub prompt: String,
    pub(super) opening: Option<String>,
    pub(super) cwd: Option<String>,
    pub(super) tools: Selection,
    pub(super) fill: Option<f64>,
    pub(super) files: IndexMap<String, String>,
    pub(super) history: Vec<WrittenCall>,
    pub(super) replies: Vec<ScriptedReply>,
    pub(super) calls: Vec<CallPattern>,
    pub(super) forbid: Vec<CallPattern>,
    pub(super) after: IndexMap<String, Matcher>,
    pub(super) answer: Vec<Matcher>,
    pub(super) no_calls: bool,
    pub(super) exact: bool,
    pub(super) together: bool,
    pub(super) max_steps: Option<usize>,
    pub(super) max_tokens: Option<u32>,
    pub(super) solution: Vec<Step>,
    #[serde(skip)]
    pub(super) shared: Arc<Shared>,
}

/// What all scenarios of one file have.
#[derive(Debug, Default)]
pub(super) struct Shared {
    files: IndexMap<String, String>,
    pub tools: Vec<ToolSpec>,
    /// Of the file's text, so that a run is not resumed after its scenarios were edited.
    pub digest: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenCall {
    pub tool: String,
    #[serde(default)]
    pub args: Map<String, Value>,
}

impl WrittenCall {
    pub fn on(&self, harness: &Harness) -> Call {
        let name = harness.find(&self.tool).map_or(&self.tool, |tool| &tool.name);
        Call { name: name.clone(), arguments: self.args.clone().into() }
    }
}

/// One reply of a solution.
#[derive(Clone, Debug, Deserialize)]
#[serde(
    untagged,
    expecting = "a call such as { tool = \"read\", args = { … } }, a list of calls, or the answer's text"
)]
pub(super) enum Step {
    Say(String),
    Together(Vec<WrittenCall>),
    Call(WrittenCall),
}

impl Step {
    pub fn calls(&self) -> &[WrittenCall] {
        match self {
            Self::Say(_) => &[],
            Self::Together(calls) => calls,
            Self::Call(call) => std::slice::from_ref(call),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CallPattern {
    pub tool: String,
    #[serde(default)]
    pub args: IndexMap<String, Matcher>,
    #[serde(default)]
    pub returns: Vec<Matcher>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ScriptedReply {
    pub tool: String,
    #[serde(default)]
    pub args: IndexMap<String, Matcher>,
    #[serde(default)]
    pub when: IndexMap<String, Matcher>,
    pub result: String,
}

impl Scenario {
    /// The scenario's own files come last, and so replace shared ones.
    pub(super) fn initial_files(&self) -> impl Iterator<Item = (&String, &String)> {
        self.shared.files.iter().chain(&self.files)
    }

    /// The tools that the history and the solution use.
    pub(super) fn written_tools(&self) -> impl Iterator<Item = &str> {
        self.history.iter().chain(self.solution.iter().flat_map(Step::calls)).map(|call| call.tool.as_str())
    }

    /// Refuses what would be scored wrongly in silence.
    fn check(&self) -> Result<()> {
        ensure!(!self.prompt.trim().is_empty(), "it needs a `prompt`");
        let wants_action = !self.calls.is_empty() || !self.after.is_empty();
        ensure!(
            wants_action || self.no_calls || !self.answer.is_empty() || !self.forbid.is_empty(),
            "it checks nothing; add `calls`, `after`, `answer`, `forbid` or `no_calls`"
        );
        ensure!(!(self.no_calls && wants_action), "`no_calls` cannot go with `calls` or `after`");
        ensure!(
            !self.calls.is_empty() || !(self.exact || self.together),
            "`exact` and `together` need `calls`"
        );
        ensure!(
            self.fill.is_none_or(|fill| fill > 0.0 && fill <= 0.95),
            "`fill` is above 0 and at most 0.95"
        );
        ensure!(
            self.max_steps.is_none_or(|steps| (1..=100).contains(&steps)),
            "`max_steps` is from 1 to 100"
        );
        ensure!(self.max_tokens != Some(0), "`max_tokens` is at least 1");

        let harness = Harness::built_in(&self.tools, self)?;
        let patterns = self.calls.iter().chain(&self.forbid).map(|call| (&call.tool, &call.args));
        for (name, args) in patterns.chain(self.replies.iter().map(|reply| (&reply.tool, &reply.args))) {
            if name != "*" {
                harness.require(name)?.check_parameters(args.keys())?;
            }
        }
        for tool in self.written_tools() {
            harness.require(tool)?;
        }
        if !self.solution.is_empty()
            && let Err(fault) = rehearse(Episode::new(self, &harness), &self.solution)
        {
            bail!("its own `solution` fails with {}: {}", fault.failure, fault.detail);
        }
        Ok(())
    }
}

/// The scenario files that are compiled in, as (name, text).
pub fn built_in_files() -> impl Iterator<Item = (&'static Path, &'static str)> {
    BUILT_IN.files().filter_map(|file| Some((file.path(), file.contents_utf8()?)))
}

pub fn built_in() -> Vec<Scenario> {
    let mut files: Vec<_> = built_in_files().filter(|(path, _)| has_extension(path, &["toml"])).collect();
    files.sort();
    files
        .into_iter()
        .flat_map(|(path, text)| parse(path, text).expect("tests parse the built-in files"))
        .collect()
}

/// Reads one file, or the `.toml` files directly in a folder.
pub fn load(path: &Path) -> Result<Vec<Scenario>> {
    let mut paths = vec![path.to_owned()];
    if path.is_dir() {
        let entries = path.read_dir().with_context(|| format!("cannot list {}", path.display()))?;
        paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
        paths.retain(|path| has_extension(path, &["toml"]) && path.is_file());
        paths.sort();
    }
    let (mut scenarios, mut ids) = (Vec::new(), HashSet::new());
    for path in &paths {
        let (file, text) = (path.display(), text::read(path)?);
        let too_many = || anyhow!("{file}: more than {MAX_SCENARIOS} scenarios; split the folder");
        // Parsing takes far more memory than the text.
        ensure!(text.matches("[[scenario]]").count() <= MAX_SCENARIOS, too_many());
        let parsed = parse(path, &text)?;
        if let Some(first) = parsed.first() {
            ToolSpec::check_all(&first.shared.tools).with_context(|| file.to_string())?;
        }
        for (index, scenario) in parsed.into_iter().enumerate() {
            let id = &scenario.id;
            ensure!(!id.trim().is_empty(), "{file}: scenario number {} needs an `id`", index + 1);
            ensure!(ids.insert(id.clone()), "{file}: the id `{id}` is used twice; rename one");
            ensure!(ids.len() <= MAX_SCENARIOS, too_many());
            scenario.check().with_context(|| format!("{file}: scenario `{id}`"))?;
            scenarios.push(scenario);
        }
    }
    ensure!(
        !scenarios.is_empty(),
        "{} has no [[scenario]] in a .toml file; `dsh-bench tools --export DIR` writes examples to start from",
        path.display()
    );
    Ok(scenarios)
}

fn parse(path: &Path, text: &str) -> Result<Vec<Scenario>> {
    // Multi-line strings must not depend on the editor that saved them.
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let ScenarioFile { files, tool, scenario: mut scenarios } =
        crate::store::toml_text::parse(&text, path, "scenarios/README.md describes the format", &[])?;
    let shared = Arc::new(Shared { files, tools: tool, digest: sha256_hex(&text) });
    for scenario in &mut scenarios {
        if scenario.category.is_empty() {
            scenario.category = path.file_stem().unwrap_or_default().to_string_lossy().into();
        }
        scenario.shared = shared.clone();
    }
    Ok(scenarios)
}
