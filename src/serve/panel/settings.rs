//! The keys of config.toml that the page may read and write: those in `assets/settings.json`.
//!
//! That file lists no secret, no program or argument, no file to read and no limit of the guard's.

use std::sync::LazyLock;

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Panel;
use super::reply::Conflict;
use super::servers::Served;
use crate::backend::Endpoint;
use crate::engine::trim::Trimmer;
use crate::store::config::{Config, edit};
use crate::store::{atomic, hinted, text};

#[derive(Deserialize)]
struct Group {
    fields: Vec<Field>,
}

#[derive(Deserialize)]
struct Field {
    key: String,
    range: Option<(f64, f64)>,
}

static FIELDS: LazyLock<Vec<Field>> = LazyLock::new(|| {
    let groups: Vec<Group> =
        serde_json::from_str(include_str!("assets/settings.json")).expect("it is tested");
    groups.into_iter().flat_map(|group| group.fields).collect()
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Save {
    /// Of the file that the page has read.
    revision: String,
    /// By dotted key. `null` takes a key out, which leaves its default.
    changes: IndexMap<String, Value>,
}

impl Panel {
    pub(super) fn config_text(&self) -> Result<String> {
        Ok(text::read_if_present(&Config::path(&self.proxy.home))?.unwrap_or_default())
    }

    pub(super) fn settings(&self) -> Result<Value> {
        let (text, options) = (self.config_text()?, &self.proxy.options);
        Ok(json!({
            "revision": self.revision(&text),
            "path": Config::path(&self.proxy.home).to_string_lossy(),
            "values": values(&Config::parse(&text, &self.proxy.home)?)?,
            "defaults": values(&Config::default())?,
            "flags": {
                "endpoint": options.choice.endpoint,
                "model": options.choice.model,
                "context": options.choice.context,
                "trim.preset": options.preset,
                "proxy.capture": options.capture.then_some(true),
            },
        }))
    }

    pub(super) async fn save(&self, Save { revision, changes }: Save) -> Result<Value> {
        if let Some(endpoint) = changes.get("endpoint") {
            self.check_move(Option::<Endpoint>::deserialize(endpoint)?.as_ref()).await?;
        }
        atomic::update(&Config::path(&self.proxy.home), |before| {
            let before = before.unwrap_or_default();
            ensure!(self.revision(&before) == revision, Conflict("config.toml was changed elsewhere"));
            Config::parse(&before, &self.proxy.home)?;
            let mut document = before.parse()?;
            for (key, value) in &changes {
                self.change(&mut document, key, value).map_err(|error| {
                    hinted(format!("`{key}`: {error:#}"), "nothing was saved; correct it or take it back")
                })?;
            }
            Ok(edit::text_like(&before, &document))
        })?;
        self.proxy.journal.log(format!("saved {}", Vec::from_iter(changes.into_keys()).join(", ")));
        self.settings()
    }

    fn change(&self, document: &mut toml_edit::DocumentMut, key: &str, value: &Value) -> Result<()> {
        let Some(field) = FIELDS.iter().find(|field| field.key == key) else {
            anyhow::bail!("this can be set only in config.toml itself");
        };
        if let Some(((low, high), number)) = field.range.zip(value.as_f64()) {
            ensure!((low..=high).contains(&number), "it must be from {low} to {high}");
        }
        let value = match value {
            Value::Null => None,
            value => Some(toml::Value::try_from(value)?.to_string().parse()?),
        };
        edit::put(document, key, value)?;
        let home = &self.proxy.home;
        Trimmer::new(&Config::parse(&document.to_string(), home)?.trim.resolved(home, None)?)?;
        Ok(())
    }

    /// Refuses a new `endpoint` that would take a key along, or the user's text to a public address.
    pub(super) async fn check_move(&self, to: Option<&Endpoint>) -> Result<()> {
        let (config, flags) = (Config::load(&self.proxy.home)?, &self.proxy.options.choice);
        if config.endpoint.as_ref() == to {
            return Ok(());
        }
        let mut keeps_keys = false;
        if let Some(endpoint) = to {
            self.reach(Served { endpoint: endpoint.clone(), model: None }).await?;
            keeps_keys = config.endpoint.is_none() && self.knows(endpoint, &config)?;
        }
        let has_flag_key = flags.api_key.is_some() && flags.endpoint.is_none();
        if !keeps_keys && (has_flag_key || config.api_key.is_some() || !config.headers.is_empty()) {
            let hint = "change `endpoint` in config.toml itself";
            return Err(hinted("the API key or headers would go to another server", hint));
        }
        Ok(())
    }
}

fn values(config: &Config) -> Result<Map<String, Value>> {
    let all = serde_json::to_value(config)?;
    let value = |key: &str| key.split('.').fold(&all, |table, name| &table[name]).clone();
    Ok(FIELDS.iter().map(|field| (field.key.clone(), value(&field.key))).collect())
}
