//! Edit a `cordis.patch.yml` in place.
//!
//! Each entry that dsh-bench adds has a comment above it that names the command and a checksum of the entry.
//! An entry is ours to replace or remove only while that checksum holds. After every edit the text is parsed
//! again and must mean exactly what was intended.

mod file;
mod splice;
#[cfg(test)]
mod tests;
mod tree;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub use self::file::{Change, Changed, read_text};
use self::tree::{Node, Place};
use super::yaml;

pub const PROVIDERS_ROW: &str = "llm-pi-ai";
pub const DEFAULT_MODEL_ROW: &str = "agent-default-model";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is not valid YAML: {0}")]
    Syntax(String),
    #[error("it is not a YAML list of rows such as `- id: llm-pi-ai`")]
    NotAList,
    #[error("line {0} is not a row such as `- id: llm-pi-ai`, so DSH cannot start")]
    NotARow(usize),
    #[error("it has a provider `{0}` that dsh-bench did not write, or that was edited since")]
    Foreign(String),
    #[error("the place to edit is an alias, an expression or a text, or is shared through an anchor")]
    Uneditable,
}

/// The command that adds an entry.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Author {
    Route,
    Setup,
}

impl Author {
    const ALL: [Self; 2] = [Self::Route, Self::Setup];

    fn label(self) -> &'static str {
        match self {
            Self::Route => "# added by dsh-bench route",
            Self::Setup => "# added by dsh-bench setup",
        }
    }

    fn mark(self, value: &Value) -> String {
        format!("{} ({})", self.label(), checksum(value))
    }
}

#[derive(Debug, Clone)]
pub struct Patch {
    text: String,
    rows: Value,
    root: Node,
}

impl Patch {
    /// A text with no list in it, which DSH refuses, is given an empty one.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let mut text = text.to_owned();
        if lacks_list(&text) {
            let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
            let open_line = if text.is_empty() || text.ends_with('\n') { "" } else { newline };
            text += &format!("{open_line}[]{newline}");
        }
        let rows = yaml::parse(&text).map_err(Error::Syntax)?;
        let not_a_row = rows.as_array().ok_or(Error::NotAList)?.iter().position(|row| !row.is_object());
        let patch = Self { root: Node::parse(&text)?, rows, text };
        match not_a_row {
            Some(index) => Err(Error::NotARow(patch.line_of(&[index]))),
            None => Ok(patch),
        }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The `config` in force for a row: the last one, since each replaces the one before it whole.
    pub fn config(&self, id: &str) -> Option<&Value> {
        self.configs(id).pop()
    }

    /// Every `config` given for a row, in order.
    pub fn configs(&self, id: &str) -> Vec<&Value> {
        self.rows_named(id).filter_map(|place| self.value(&place).get("config")).collect()
    }

    /// The last `disabled` given for a row.
    pub fn disabled(&self, id: &str) -> Option<&Value> {
        self.rows_named(id).filter_map(|place| self.value(&place).get("disabled")).last()
    }

    /// The rows under `insert`.
    pub fn inserted(&self) -> impl Iterator<Item = &Value> {
        self.row_places().filter(|place| place.len() > 1).map(|place| self.value(&place))
    }

    pub fn provider(&self, name: &str) -> Option<&Value> {
        self.config(PROVIDERS_ROW)?.get("providers")?.get(name)
    }

    /// Who wrote the provider, if it is still as dsh-bench left it.
    fn provider_author(&self, name: &str) -> Option<Author> {
        self.author(&self.root.find(&self.providers_place()?, name)?)
    }

    /// Adds a provider to the row in force. It updates one of ours, and with `force` replaces anybody's.
    pub fn set_provider(&mut self, name: &str, body: &Value, by: Author, force: bool) -> Result<(), Error> {
        let ours = self.provider(name).filter(|_| self.provider_author(name).is_some());
        let body = &ours.and_then(|ours| with_other_models(ours, body)).unwrap_or_else(|| body.clone());
        match self.provider(name) {
            Some(present) if present == body => return Ok(()),
            Some(_) if !force && self.provider_author(name).is_none() => {
                return Err(Error::Foreign(name.into()));
            }
            Some(_) => {
                let place = self.providers_place().and_then(|providers| self.root.find(&providers, name));
                self.remove(&place.ok_or(Error::Uneditable)?)?;
            }
            None => {}
        }
        match self.config(PROVIDERS_ROW) {
            None => self.add_row(&json!({"id": PROVIDERS_ROW, "config": {"providers": {}}}), by)?,
            Some(config) if config.get("providers").is_none() => {
                let config = self.config_place(PROVIDERS_ROW).ok_or(Error::Uneditable)?;
                self.append(&config, Some("providers"), &json!({}), by)?;
            }
            Some(_) => {}
        }
        self.append(&self.providers_place().ok_or(Error::Uneditable)?, Some(name), body, by)
    }

    /// Puts a `config` in force with a row of our own at the end. The user's rows stay above it.
    pub fn set_config(&mut self, id: &str, config: &Value, by: Author) -> Result<(), Error> {
        if self.config(id) == Some(config) {
            return Ok(());
        }
        let earlier = self.rows_named(id).find(|place| self.author(place) == Some(by));
        if let Some(place) = earlier {
            self.remove(&place)?;
        }
        self.add_row(&json!({"id": id, "config": config}), by)
    }

    /// Adds nothing if the last row for that id says the same already.
    pub fn add_row(&mut self, row: &Value, by: Author) -> Result<(), Error> {
        let last = row["id"].as_str().and_then(|id| self.rows_named(id).last());
        if last.is_some_and(|place| self.value(&place) == row) {
            return Ok(());
        }
        self.append(&[], None, row, by)
    }

    /// Takes out what `by` added. Returns the line numbers of its entries that stay, since they were edited.
    pub fn remove_added(&mut self, by: Author) -> Result<Vec<usize>, Error> {
        while let Some(place) = self.marked(by).into_iter().rfind(|place| self.author(place) == Some(by)) {
            self.remove(&place)?;
        }
        let holds_providers = |place: &Place| {
            self.value(place)["id"] == PROVIDERS_ROW
                || self.root.at(place).key.as_deref() == Some("providers")
        };
        let edited = self.marked(by).into_iter().filter(|place| !holds_providers(place));
        Ok(edited.map(|place| self.line_of(&place)).collect())
    }

    /// Takes out the entries with these [`checksums`], from a text that has lost its comments.
    pub fn remove_unmarked(&mut self, checksums: &[String]) -> Result<(), Error> {
        for wanted in checksums.iter().rev() {
            let providers = self.providers_place().into_iter().flat_map(|providers| self.children(providers));
            let found = self
                .children(vec![])
                .chain(providers)
                .filter(|place| checksum(self.value(place)) == *wanted)
                .last();
            if let Some(place) = found {
                self.remove(&place)?;
            }
        }
        Ok(())
    }

    fn value(&self, place: &[usize]) -> &Value {
        self.rows.pointer(&self.root.pointer(place)).unwrap_or(&Value::Null)
    }

    fn line_of(&self, place: &[usize]) -> usize {
        self.text[..self.root.at(place).start].matches('\n').count() + 1
    }

    fn children(&self, parent: Place) -> impl Iterator<Item = Place> {
        (0..self.root.at(&parent).children.len()).map(move |index| [&parent[..], &[index]].concat())
    }

    fn row_places(&self) -> impl Iterator<Item = Place> {
        self.children(vec![]).flat_map(|row| match self.root.find(&row, "insert") {
            Some(inserted) => self.children(inserted).collect(),
            None => vec![row],
        })
    }

    fn rows_named(&self, id: &str) -> impl Iterator<Item = Place> {
        self.row_places().filter(move |place| self.value(place)["id"] == id)
    }

    fn config_place(&self, id: &str) -> Option<Place> {
        let row = self.rows_named(id).filter(|row| self.value(row).get("config").is_some()).last()?;
        self.root.find(&row, "config")
    }

    fn providers_place(&self) -> Option<Place> {
        self.root.find(&self.config_place(PROVIDERS_ROW)?, "providers")
    }

    fn mark_above(&self, place: &[usize]) -> Option<&str> {
        let node = self.root.at(place);
        // A mark above `- id: x` is the row's, not its first key's.
        if place.len() > 1 && self.root.at(&place[..place.len() - 1]).start == node.start {
            return None;
        }
        let line = splice::line_above(&self.text, node)?.trim();
        Author::ALL.iter().any(|author| line.starts_with(author.label())).then_some(line)
    }

    fn author(&self, place: &[usize]) -> Option<Author> {
        let mark = self.mark_above(place)?;
        Author::ALL.into_iter().find(|author| mark == author.mark(self.value(place)))
    }

    /// The entries under a mark of `by`, in the order of the text.
    fn marked(&self, by: Author) -> Vec<Place> {
        let (mut marked, mut pending) = (Vec::new(), Vec::from_iter(self.children(vec![])));
        while let Some(place) = pending.pop() {
            pending.extend(self.children(place.clone()));
            if self.mark_above(&place).is_some_and(|mark| mark.starts_with(by.label())) {
                marked.push(place);
            }
        }
        marked.sort();
        marked
    }

    fn append(&mut self, place: &[usize], key: Option<&str>, value: &Value, by: Author) -> Result<(), Error> {
        if key.is_some() && canonical(self.value(place)).is_null() {
            self.accept(&splice::open(&self.text, &self.root, place), &self.rows.clone())?;
        }
        let mut intended = self.rows.clone();
        match (intended.pointer_mut(&self.root.pointer(place)), key) {
            (Some(Value::Array(rows)), None) => rows.push(value.clone()),
            (Some(map @ (Value::Object(_) | Value::Null)), Some(key)) => map[key] = value.clone(),
            _ => return Err(Error::Uneditable),
        }
        let text = splice::append(&self.text, &self.root, place, key, value, &by.mark(value));
        self.accept(&text.ok_or(Error::Uneditable)?, &intended)
    }

    fn remove(&mut self, place: &[usize]) -> Result<(), Error> {
        let (index, parent) = place.split_last().ok_or(Error::Uneditable)?;
        let mut intended = self.rows.clone();
        match (intended.pointer_mut(&self.root.pointer(parent)), &self.root.at(place).key) {
            (Some(Value::Array(rows)), None) => drop(rows.remove(*index)),
            (Some(Value::Object(map)), Some(key)) => drop(map.shift_remove(key)),
            _ => return Err(Error::Uneditable),
        }
        let text = splice::remove(&self.text, &self.root, place, self.mark_above(place).is_some());
        self.accept(&text, &intended)
    }

    fn accept(&mut self, text: &str, intended: &Value) -> Result<(), Error> {
        let edited = Self::parse(text).ok().filter(|edited| canonical(&edited.rows) == canonical(intended));
        *self = edited.ok_or(Error::Uneditable)?;
        Ok(())
    }
}

fn checksum(value: &Value) -> String {
    hex::encode(&Sha256::digest(canonical(value).to_string())[..4])
}

/// The checksums in the marks of `by`, in the order of the text.
pub fn checksums(text: &str, by: Author) -> Vec<String> {
    let marks = trimmed_lines(text).filter_map(|line| line.strip_prefix(by.label()));
    marks.map(|mark| mark.trim_matches([' ', '(', ')']).into()).collect()
}

/// A second model on the same server joins the first, which a default or a saved session may name.
fn with_other_models(earlier: &Value, body: &Value) -> Option<Value> {
    let mut models = earlier["models"].as_array().filter(|_| earlier["baseURL"] == body["baseURL"])?.clone();
    for model in body["models"].as_array()? {
        match models.iter_mut().find(|known| known["id"] == model["id"]) {
            Some(known) => *known = model.clone(),
            None => models.push(model.clone()),
        }
    }
    let mut merged = body.clone();
    merged["models"] = models.into();
    Some(merged)
}

/// Whether a patch file is empty or all comments, which stops DSH from starting.
pub fn lacks_list(text: &str) -> bool {
    trimmed_lines(text)
        .map(|line| line.trim_start_matches("---").trim_start())
        .all(|line| line.is_empty() || line.starts_with('#'))
}

fn trimmed_lines(text: &str) -> impl Iterator<Item = &str> {
    text.trim_start_matches(file::BOM).split(['\r', '\n']).map(str::trim)
}

/// `key:`, `key: {}` and `key: []` count as the same: a block mapping that loses its last entry becomes the first.
fn canonical(value: &Value) -> Value {
    match value {
        Value::Object(map) if map.is_empty() => Value::Null,
        Value::Array(items) if items.is_empty() => Value::Null,
        Value::Object(map) => map.iter().map(|(key, value)| (key.clone(), canonical(value))).collect(),
        Value::Array(items) => items.iter().map(canonical).collect(),
        scalar => scalar.clone(),
    }
}
