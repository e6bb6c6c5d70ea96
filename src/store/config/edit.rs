//! Changes to config.toml that leave the rest of it, comments included, as the user wrote it.

use anyhow::{Context, Result};
use toml_edit::{Decor, DocumentMut, Item, RawString, TableLike, Value};

/// Sets `key` or `table.key`, or takes it out. Comments that lose their place go to the end of the file.
pub fn put(document: &mut DocumentMut, key: &str, value: Option<Value>) -> Result<()> {
    let (table_name, name) = key.rsplit_once('.').map_or((None, key), |(table, name)| (Some(table), name));
    let table: &mut dyn TableLike = match table_name {
        None => document.as_table_mut(),
        Some(table) => (document.entry(table).or_insert_with(toml_edit::table).as_table_like_mut())
            .with_context(|| format!("`{table}` in config.toml is not a table"))?,
    };
    let mut displaced = String::new();
    match (value, table.get_mut(name).and_then(Item::as_value_mut)) {
        (Some(mut value), Some(old)) => {
            displaced = within(old);
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        (value, _) => {
            displaced.extend(table.key(name).map(|key| around(key.leaf_decor())));
            displaced.extend(table.remove(name).map(|old| all_of(&old)));
            value.map(|value| table.insert(name, value.into()));
        }
    }
    // An emptied table goes, unless the user has written a comment at it.
    let is_bare = |item: &Item| {
        item.as_table().is_some_and(|table| table.is_empty() && around(table.decor()).is_empty())
    };
    document.retain(|name, item| Some(name) != table_name || !is_bare(item));
    if !displaced.is_empty() {
        document.set_trailing(displaced + document.trailing().as_str().unwrap_or_default());
    }
    Ok(())
}

/// The document, with the line ends of the text that it was read from.
pub fn text_like(original: &str, document: &DocumentMut) -> String {
    let text = document.to_string();
    if original.contains("\r\n") { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text }
}

fn comments(spacing: &RawString) -> String {
    let lines = spacing.as_str().unwrap_or_default().lines().map(str::trim);
    lines.filter(|line| !line.is_empty()).flat_map(|line| [line, "\n"]).collect()
}

fn around(decor: &Decor) -> String {
    [decor.prefix(), decor.suffix()].into_iter().flatten().map(comments).collect()
}

fn within(value: &Value) -> String {
    let Some(array) = value.as_array() else { return String::new() };
    array.iter().map(|item| around(item.decor())).chain([comments(array.trailing())]).collect()
}

fn all_of(item: &Item) -> String {
    let of_table = |table: &toml_edit::Table| {
        let keys = table.iter().filter_map(|(name, _)| table.get_key_value(name));
        around(table.decor())
            + &keys.map(|(key, item)| around(key.leaf_decor()) + &all_of(item)).collect::<String>()
    };
    match item {
        Item::Value(value) => within(value) + &around(value.decor()),
        Item::Table(table) => of_table(table),
        Item::ArrayOfTables(tables) => tables.iter().map(of_table).collect(),
        Item::None => String::new(),
    }
}
