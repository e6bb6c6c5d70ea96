//! Makes DSH's request small enough for a local model: request in, request out, no I/O.
//!
//! The result depends on the settings and the request alone. Each message is edited without regard to
//! the later ones, so one more turn only appends, unless it makes a tool or a parameter needed.

mod body;
pub mod json;
mod ledger;
pub mod request;
mod sentences;
mod text;
mod tools;
mod wording;

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, Mutex};

use globset::{Glob, GlobSet, GlobSetBuilder};
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

pub use self::body::Body;
pub use self::ledger::LEDGER_OPENING;
use self::request::{Message, Request};
pub use self::sentences::opening;
use self::tools::Catalog;
use crate::dsh::prompt::{self, Injected};
use crate::store::config::trim::{Preset, TrimConfig};
use crate::util::locked;

/// Enough for a few presets and their subagents at once.
const CACHED_CATALOGS: usize = 4;
const MAX_CACHED_CATALOG_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("not a usable chat request: {0}")]
    Request(String),
    #[error("`trim.{key}` in config.toml: {problem}")]
    Setting { key: &'static str, problem: String },
}

/// What trimming did to one request.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Saving {
    pub changed: bool,
    pub before_bytes: usize,
    pub after_bytes: usize,
    pub kept_tools: Vec<String>,
    pub hidden_tools: Vec<String>,
}

/// A request's JSON after trimming.
#[derive(Debug)]
pub struct Trimmed<'a> {
    pub body: Cow<'a, str>,
    pub saving: Saving,
}

/// Checked settings, ready for any number of requests.
#[derive(Debug)]
pub struct Trimmer {
    config: TrimConfig,
    allowed: GlobSet,
    excluded: GlobSet,
    catalogs: Mutex<Vec<Arc<Catalog>>>,
}

impl Trimmer {
    pub fn new(config: &TrimConfig) -> Result<Self, Error> {
        let is_known =
            |name: &&String| name.starts_with("tool:") || prompt::section_names().any(|n| n == *name);
        if let Some(name) = config.drop_sections.iter().find(|name| !is_known(name)) {
            let known = prompt::section_names().collect::<Vec<_>>().join(", ");
            let problem = format!(
                "no section is called `{name}`. Known are tool:NAME, {known}. Section names are not in the \
                 request, so name another plugin's text by its words, in `trim.drop_blocks`"
            );
            return Err(Error::Setting { key: "drop_sections", problem });
        }
        if config
            .drop_blocks
            .iter()
            .any(|block| block.from.trim().is_empty() || block.to.as_deref() == Some(""))
        {
            return Err(Error::Setting { key: "drop_blocks", problem: "`from` and `to` need words".into() });
        }
        let preset = if config.preset == Preset::Plus { wording::PLUS_TOOLS } else { wording::LIGHT_TOOLS };
        let listed = config.tools.clone().unwrap_or_else(|| preset.iter().map(ToString::to_string).collect());
        let allowed = listed.iter().map(|glob| ("tools", glob.as_str()));
        let added = config.keep_tools.iter().map(|glob| ("keep_tools", glob.as_str()));
        Ok(Self {
            allowed: glob_set(allowed.chain(added).chain([("tools", wording::MCP_TOOLS)]))?,
            excluded: glob_set(config.drop_tools.iter().map(|glob| ("drop_tools", glob.as_str())))?,
            config: config.clone(),
            catalogs: Mutex::default(),
        })
    }

    pub fn config(&self) -> &TrimConfig {
        &self.config
    }

    pub fn read<'a>(&self, body: &'a str) -> Body<'a> {
        Body::new(body, &locked(&self.catalogs))
    }

    /// Trims a request's JSON. One that no rule applies to comes back byte for byte.
    pub fn trim<'a>(&self, body: &'a str) -> Result<Trimmed<'a>, Error> {
        let read = self.read(body);
        let mut request = read.parse()?;
        let mut saving = self.apply(&mut request, body.len())?;
        let body = if saving.changed { request.to_json().into() } else { Cow::Borrowed(body) };
        saving.after_bytes = body.len();
        Ok(Trimmed { body, saving })
    }

    /// Trims in place a request that was `size` bytes long.
    pub fn apply(&self, request: &mut Request, size: usize) -> Result<Saving, Error> {
        let catalog = request.tools.as_deref().map(|tools| self.catalog(tools)).transpose()?;
        let offered = catalog.as_ref().map_or(&[][..], |catalog| &catalog.tools);
        let mut saving = Saving { before_bytes: size, after_bytes: size, ..Saving::default() };
        let is_run_code = offered.iter().any(|tool| tool.name == prompt::RUN_CODE);
        if self.config.preset == Preset::Off || is_run_code {
            saving.kept_tools = offered.iter().map(|tool| tool.name.clone()).collect();
            return Ok(saving);
        }
        let from_dsh = request.is_from_dsh();
        let in_full =
            (from_dsh || self.config.all_clients) && !prompt::is_title_request(request.system_text());

        request.messages.retain_mut(|message| match text::without_named(message, &self.config, in_full) {
            Some(text) => saving.edit(message, text),
            None => true,
        });

        let needs = Needs::of(request, &self.config)?;
        let (kept, hidden): (Vec<_>, Vec<_>) = offered.iter().partition(|tool| {
            let name = tool.name.as_str();
            let wanted = || !in_full || name.is_empty() || self.allowed.is_match(name) || needs.tool(name);
            !self.config.hide_tools || !self.excluded.is_match(name) && wanted()
        });
        saving.kept_tools = kept.iter().map(|tool| tool.name.clone()).collect();
        saving.hidden_tools = hidden.iter().map(|tool| tool.name.clone()).collect();
        if in_full && !offered.is_empty() || !hidden.is_empty() {
            let escalation = needs.escalation || !self.config.hide_escalation;
            let schemas = kept
                .iter()
                .map(|t| if in_full { t.rewritten(&self.config, escalation) } else { Ok(&*t.json) });
            let schemas = schemas.collect::<Result<Vec<_>, _>>()?;
            // Servers refuse an empty list.
            let tools = (!schemas.is_empty()).then(|| tools::raw(&schemas));
            let bytes = |tools: &Option<Cow<'_, RawValue>>| tools.as_ref().map_or(0, |t| t.get().len());
            saving.replace(bytes(&request.tools), bytes(&tools));
            request.tools = tools;
        }
        if !in_full {
            return Ok(saving);
        }

        if let Some(system) = request.messages.first_mut().filter(|message| message.is_system()) {
            let text =
                text::system_text(system.text(), &self.config, &saving.kept_tools, &saving.hidden_tools);
            if !saving.edit(system, text) {
                request.messages.remove(0);
            }
        }
        // A compaction order has to stay the last message.
        if self.config.ledger() && !request.is_compaction() {
            let ledger = Message::new("user", ledger::ledger(request, &self.config));
            saving.replace(0, ledger.to_json().len() + 1);
            request.messages.push(ledger);
        }
        Ok(saving)
    }

    fn catalog(&self, tools: &RawValue) -> Result<Arc<Catalog>, Error> {
        let mut cached = locked(&self.catalogs);
        if let Some(known) = cached.iter().find(|known| known.source.get() == tools.get()) {
            return Ok(known.clone());
        }
        let catalog = Arc::new(Catalog::parse(tools)?);
        if tools.get().len() <= MAX_CACHED_CATALOG_BYTES {
            cached.insert(0, catalog.clone());
            cached.truncate(CACHED_CATALOGS);
        }
        Ok(catalog)
    }
}

impl fmt::Display for Saving {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (before, after, kept) = (self.before_bytes, self.after_bytes, self.kept_tools.len());
        let saved = 100.0 - 100.0 * after as f64 / before as f64;
        write!(
            f,
            "{before} → {after} B ({saved:.0}% saved), {} → {kept} tools",
            kept + self.hidden_tools.len()
        )
    }
}

impl Saving {
    fn replace(&mut self, old_bytes: usize, new_bytes: usize) {
        self.changed = true;
        self.after_bytes = (self.after_bytes + new_bytes).saturating_sub(old_bytes);
    }

    /// Gives the message its new text, and says whether anything is left of it.
    fn edit(&mut self, message: &mut Message, text: String) -> bool {
        let stays = !text.trim().is_empty() || message.attachments().next().is_some();
        if stays {
            self.replace(json::text_bytes(message.text()), json::text_bytes(&text));
            message.set_text(text);
        } else {
            self.replace(message.to_json().len() + 1, 0);
        }
        stays
    }
}

/// What a request needs beyond the allowlist.
struct Needs<'a> {
    instructions: Vec<&'a str>,
    chosen_tool: Option<Value>,
    has_background_job: bool,
    has_goal: bool,
    escalation: bool,
}

impl<'a> Needs<'a> {
    fn of(request: &'a Request, config: &TrimConfig) -> Result<Self, Error> {
        let sections = prompt::sections(request.system_text());
        let system = sections.filter(|section| text::always_stays(section, config)).map(|s| s.text);
        let messages = || request.messages.iter();
        let context = messages().filter(|message| message.injected().is_some_and(Injected::is_context));
        let starts_job =
            |call: &request::Call| prompt::starts_job(&call.function.name, &call.function.arguments);
        Ok(Self {
            instructions: system.chain(context.map(Message::text)).collect(),
            chosen_tool: request.field("tool_choice")?,
            has_background_job: messages().flat_map(|message| &message.calls).any(starts_job),
            has_goal: messages().any(|message| {
                message.role == "user" && message.text().starts_with(prompt::GOAL_ROUND_OPENING)
            }),
            escalation: messages()
                .any(|message| message.role == "tool" && prompt::shows_denial(message.text())),
        })
    }

    fn tool(&self, name: &str) -> bool {
        self.has_background_job && name.starts_with("job_")
            || self.has_goal && prompt::GOAL_ROUND_TOOLS.contains(&name)
            || self.chosen_tool.as_ref().is_some_and(|choice| choice["function"]["name"] == name)
            || self.instructions.iter().any(|text| text::mentions(text, name))
    }
}

fn glob_set<'a>(globs: impl Iterator<Item = (&'static str, &'a str)>) -> Result<GlobSet, Error> {
    let invalid = |key, cause: globset::Error| Error::Setting { key, problem: cause.to_string() };
    let mut set = GlobSetBuilder::new();
    for (key, glob) in globs {
        set.add(Glob::new(glob).map_err(|cause| invalid(key, cause))?);
    }
    set.build().map_err(|cause| invalid("tools", cause))
}
