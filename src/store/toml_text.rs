//! TOML as people write it by hand, with the likely correction for each mistake.

use std::path::Path;

use anyhow::Result;
use serde::de::DeserializeOwned;

use super::hinted;

/// The parser's tree can take 80 times the size of the text.
const LARGEST_TEXT: usize = 2 << 20;
pub const BACKSLASH_HINT: &str = r"put a Windows path or a regex in single quotes: 'C:\models'";
/// What a Chinese input method, or copying from a web page, puts in place of TOML's own characters.
const LOOKALIKES: &str = "“”‘’＂＝，．【】［］＃\u{a0}\u{3000}";

/// The error names the line but doesn't quote it, since it may hold a key. `guide` says where the format is told.
/// A key in the wrong place is looked for in `tables`, where an empty name is the top level.
pub fn parse<T: DeserializeOwned>(text: &str, path: &Path, guide: &str, tables: &[&str]) -> Result<T> {
    if text.len() > LARGEST_TEXT {
        return Err(hinted(
            format!("{} is larger than 2 MiB", path.display()),
            format!("shorten it; {guide}"),
        ));
    }
    // The parser would keep Windows line ends inside a string of several lines.
    let text = &text.replace("\r\n", "\n");
    toml::from_str(text).map_err(|error: toml::de::Error| {
        let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
        let index = before.matches('\n').count();
        let (line, message) = (text.lines().nth(index).unwrap_or_default(), error.message().trim());
        let hint = match message.starts_with("unknown ") {
            true => right_table::<T>(message, tables).or_else(|| nearest_name(message)),
            false => right_characters(line),
        };
        hinted(
            format!("{}, line {}: {message}", path.display(), index + 1),
            hint.unwrap_or_else(|| format!("correct that line; {guide}")),
        )
    })
}

/// Serde gives the unknown name and then the known ones, each in backticks.
fn names(message: &str) -> impl Iterator<Item = &str> {
    message.split('`').skip(1).step_by(2)
}

fn nearest_name(message: &str) -> Option<String> {
    let typed = names(message).next()?.to_lowercase();
    let distances = names(message).skip(1).map(|known| (strsim::damerau_levenshtein(&typed, known), known));
    let (distance, known) = distances.min()?;
    (distance <= known.len().div_ceil(3) || known.contains(&typed))
        .then(|| format!("did you mean `{known}`?"))
}

fn right_table<T: DeserializeOwned>(message: &str, tables: &[&str]) -> Option<String> {
    let key = names(message).next().filter(|_| message.starts_with("unknown field"))?;
    let knows_it = |table: &&&str| {
        let header = if table.is_empty() { String::new() } else { format!("[{table}]") };
        let refusal = toml::from_str::<T>(&format!("{header}\n{key:?} = 0")).err();
        // Any other complaint is about the stand-in value.
        refusal.is_none_or(|error| !error.message().starts_with("unknown field"))
    };
    Some(match *tables.iter().find(knows_it)? {
        "" => format!("`{key}` belongs at the top of the file, above the first [table]"),
        table => format!("`{key}` belongs under [{table}]"),
    })
}

fn right_characters(line: &str) -> Option<String> {
    if line.contains('\\') {
        return Some(BACKSLASH_HINT.into());
    }
    let lookalike = line.chars().find(|c| LOOKALIKES.contains(*c))?;
    Some(format!(
        "the line has `{lookalike}` (U+{:04X}); TOML's quotes, signs and spaces are ASCII",
        u32::from(lookalike)
    ))
}
