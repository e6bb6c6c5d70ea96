//! The keys that `setup` sets in config.toml, with a record of what they were.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use toml_edit::{DocumentMut, Item, TableLike, Value};

use crate::dsh::patch::Change;
use crate::store::config::Config;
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
                settings.put(&key, was.map(|was| was.parse()).transpose()?)?;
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
        self.put(key, Some(value))
    }

    fn put(&mut self, key: &str, value: Option<Value>) -> Result<()> {
        let (table_name, name) =
            key.rsplit_once('.').map_or((None, key), |(table, name)| (Some(table), name));
        let table: &mut dyn TableLike = match table_name {
            None => self.document.as_table_mut(),
            Some(table) => (self.document.entry(table).or_insert_with(toml_edit::table).as_table_like_mut())
                .with_context(|| format!("`{table}` in config.toml is not a table"))?,
        };
        match (value, table.get_mut(name).and_then(Item::as_value_mut)) {
            (Some(mut value), Some(old)) => {
                *value.decor_mut() = old.decor().clone();
                *old = value;
            }
            (Some(value), None) => drop(table.insert(name, value.into())),
            (None, _) => drop(table.remove(name)),
        }
        // An emptied table goes, unless the user has written a comment at it.
        let is_bare = |item: &Item| {
            let decor = item.as_table().filter(|table| table.is_empty()).map(|table| table.decor());
            decor.is_some_and(|decor| {
                [decor.prefix(), decor.suffix()]
                    .into_iter()
                    .flatten()
                    .all(|raw| !raw.as_str().unwrap_or("").contains('#'))
            })
        };
        self.document.retain(|name, item| Some(name) != table_name || !is_bare(item));
        Ok(())
    }

    pub fn change(&self) -> Change {
        let (before, text) = (self.on_disk.clone(), self.document.to_string());
        let old = before.as_deref().unwrap_or_default();
        let after = match text {
            _ if toml::from_str::<toml::Table>(&text).ok() == toml::from_str(old).ok() => before.clone(),
            _ if text.trim().is_empty() => None,
            _ if old.contains("\r\n") => Some(text.replace("\r\n", "\n").replace('\n', "\r\n")),
            _ => Some(text),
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
