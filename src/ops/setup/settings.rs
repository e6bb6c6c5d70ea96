//! The keys that `setup` sets in config.toml, with a record of what they were.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use toml_edit::{DocumentMut, Value};

use crate::dsh::patch::Change;
use crate::store::config::{Config, edit};
use crate::store::{Home, atomic, hinted, text};

const RECORD: &str = "setup.json";

/// Values are TOML text.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Setting {
    was: Option<String>,
    set: String,
}

/// config.toml, starting from how it would be without any earlier `setup`.
#[derive(Debug)]
pub struct Settings {
    home: Home,
    on_disk: Option<String>,
    document: DocumentMut,
    /// By dotted key.
    record: BTreeMap<String, Setting>,
}

impl Settings {
    /// A key that the user has changed since keeps its value.
    pub fn undone(home: &Home) -> Result<Self> {
        let on_disk = text::read_if_present(&Config::path(home))?;
        let text = on_disk.as_deref().unwrap_or_default();
        Config::parse(text, home)?;
        let mut settings =
            Self { home: home.clone(), document: text.parse()?, on_disk, record: BTreeMap::new() };
        for (key, Setting { was, set }) in atomic::read_json::<BTreeMap<String, _>>(&home.join(RECORD))? {
            if settings.get(&key) == Some(set) {
                edit::put(&mut settings.document, &key, was.map(|was| was.parse()).transpose()?)?;
            }
        }
        Ok(settings)
    }

    pub fn config(&self) -> Result<Config> {
        Config::parse(&self.document.to_string(), &self.home)
    }

    pub fn get(&self, key: &str) -> Option<String> {
        let item = key.split('.').try_fold(self.document.as_item(), |table, name| table.get(name))?;
        Some(item.as_value()?.clone().decorated("", "").to_string())
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) -> Result<()> {
        let (value, was) = (value.into(), self.get(key));
        self.record.insert(key.into(), Setting { was, set: value.to_string() });
        edit::put(&mut self.document, key, Some(value))
    }

    pub fn change(&self) -> Change {
        let (before, text) = (self.on_disk.clone(), self.document.to_string());
        let old = before.as_deref().unwrap_or_default();
        let after = match text {
            _ if toml::from_str::<toml::Table>(&text).ok() == toml::from_str(old).ok() => before.clone(),
            _ if text.trim().is_empty() => None,
            _ => Some(edit::text_like(old, &self.document)),
        };
        Change { path: Config::path(&self.home), before, after }
    }

    pub fn save(&self) -> Result<Trial> {
        let (change, record) = (self.change(), self.home.join(RECORD));
        if text::read_if_present(&change.path)? != change.before {
            return Err(hinted("config.toml was changed meanwhile", "run the command again"));
        }
        let mut trial = Trial(vec![(record.clone(), text::read_if_present(&record)?)]);
        let recorded =
            (!self.record.is_empty()).then(|| serde_json::to_string_pretty(&self.record)).transpose()?;
        // The old values are on disk before they are overwritten, and until they are back.
        if recorded.is_some() {
            put_file(&record, recorded.as_deref())?;
        }
        if change.is_needed() {
            trial.0.push((change.path.clone(), change.before));
            put_file(&change.path, change.after.as_deref())?;
        }
        if recorded.is_none() {
            put_file(&record, None)?;
        }
        Ok(trial)
    }
}

/// Saved settings, which go back to these texts on drop unless they are kept.
pub struct Trial(Vec<(PathBuf, Option<String>)>);

impl Trial {
    pub fn keep(mut self) {
        self.0.clear();
    }
}

impl Drop for Trial {
    fn drop(&mut self) {
        // If this fails the record stays, and `setup --undo` can finish it.
        let _ = self.0.iter().rev().try_for_each(|(path, text)| put_file(path, text.as_deref()));
    }
}

fn put_file(path: &Path, text: Option<&str>) -> Result<()> {
    match text {
        Some(text) => atomic::write(path, text),
        None if path.exists() => Ok(std::fs::remove_file(path)?),
        None => Ok(()),
    }
}
