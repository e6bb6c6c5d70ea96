//! The labelled material: the built-in corpora, and a user's own lines.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use include_dir::{Dir, include_dir};
use indexmap::IndexMap;
use rand::Rng;
use rand::seq::SliceRandom;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::engine::tokens::Estimator;
use crate::store::identity::sha256_hex;
use crate::store::{hinted, text};
use crate::util::collapse_whitespace;

static CORPORA: Dir = include_dir!("$CARGO_MANIFEST_DIR/corpora");

const MOST_LABELS: usize = 100;
const LABEL_COLUMNS: [&str; 7] = ["label", "cause", "category", "class", "标签", "原因", "类别"];
const LINE_COLUMNS: [&str; 8] = ["line", "text", "message", "log", "content", "日志", "内容", "文本"];

pub fn text(name: &str) -> &'static str {
    CORPORA.get_file(name).and_then(|file| file.contents_utf8()).expect("the corpus is compiled in")
}

pub fn cases<T: DeserializeOwned>(name: &str) -> Vec<T> {
    serde_json::from_str(text(name)).expect("the corpus is valid")
}

/// The files of the small code tree, by the names that the cases use.
pub fn code_tree() -> Vec<(String, &'static str)> {
    let (mut files, mut folders) = (Vec::new(), Vec::from_iter(CORPORA.get_dir("code")));
    while let Some(folder) = folders.pop() {
        folders.extend(folder.dirs());
        files.extend(folder.files().filter_map(|file| {
            let path = file.path().to_str()?.replace('\\', "/");
            Some((path.strip_prefix("code/")?.strip_suffix(".txt")?.to_owned(), file.contents_utf8()?))
        }));
    }
    files.sort();
    files
}

/// About `tokens` tokens of prose, as sentences in a random order.
pub fn filler(tokens: u32, estimator: &Estimator, rng: &mut impl Rng) -> Vec<&'static str> {
    let mut pool: Vec<_> = text("filler.txt").lines().collect();
    let (mut sentences, mut left) = (Vec::new(), f64::from(tokens));
    loop {
        pool.shuffle(rng);
        for &sentence in &pool {
            let size = estimator.size(sentence) + estimator.size(" ");
            if size > left {
                let part =
                    &sentence[..sentence.floor_char_boundary((sentence.len() as f64 * left / size) as usize)];
                sentences.push(part.rsplit_once(' ').map_or("", |(words, _)| words));
                return sentences;
            }
            sentences.push(sentence);
            left -= size;
        }
    }
}

/// Text whose length is known without a tokenizer: each of its words is one token in all common vocabularies.
pub fn one_token_words(count: u32) -> String {
    const WORDS: [&str; 13] = [
        " the", " and", " for", " was", " not", " you", " but", " can", " all", " one", " out", " new",
        " day",
    ];
    WORDS.iter().cycle().take(count as usize).copied().collect()
}

/// Lines with their true causes. Labels hold only within one log.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Log {
    pub labels: Vec<String>,
    /// Each line with the index of its label.
    pub lines: Vec<(String, usize)>,
}

impl Log {
    /// Names a corpus in a saved run.
    pub fn digest(logs: &[Self]) -> String {
        sha256_hex(serde_json::to_vec(logs).expect("a log serialises"))[..16].into()
    }

    pub fn built_in() -> Vec<Self> {
        let read = |name| {
            let rows = text(&format!("logs/{name}.tsv")).lines().filter_map(|row| row.split_once('\t'));
            Self::of(rows.map(|(label, line)| (label.to_owned(), line.to_owned())))
        };
        ["web", "windows", "chinese", "cluster", "build"].map(read).into()
    }

    /// Repeated lines count once, since the engine sends each distinct line once. Labels are typed by hand, so
    /// `Disk.` is `disk`.
    fn of(rows: impl IntoIterator<Item = (String, String)>) -> Self {
        let (mut labels, mut seen) = (IndexMap::new(), HashSet::new());
        let mut index_of = |label: String| {
            let entry = labels.entry(label.trim_end_matches(['.', '。']).to_lowercase());
            let index = entry.index();
            entry.or_insert(label);
            index
        };
        let distinct = rows.into_iter().filter(|(_, line)| seen.insert(line.clone()));
        let lines = distinct.map(|(label, line)| (line, index_of(label))).collect();
        Self { labels: labels.into_values().collect(), lines }
    }

    /// A user's CSV or JSON Lines.
    pub fn read(path: &Path) -> Result<Self> {
        let refuse = |why: String| {
            hinted(
                format!("{}: {why}", path.display()),
                "give CSV with the columns `line` and `label`, or JSON Lines with those keys",
            )
        };
        let text = text::read(path)?;
        let rows = if text.trim_start().starts_with('{') { json_rows(&text) } else { csv_rows(&text) };
        let log = Self::of(rows.map_err(refuse)?);
        match log.labels.len() {
            2..=MOST_LABELS => Ok(log),
            count => Err(refuse(format!("it has {count} different labels, and needs 2 to {MOST_LABELS}"))),
        }
    }
}

fn is_one_of(names: &[&str], name: &str) -> bool {
    names.contains(&name.trim().to_lowercase().as_str())
}

type Rows = Result<Vec<(String, String)>, String>;

/// An empty row is nothing; half a row is a mistake.
fn row(number: usize, label: &str, line: &str) -> Option<Result<(String, String), String>> {
    let label = collapse_whitespace(label);
    match (label.is_empty(), line.trim()) {
        (true, "") => None,
        (true, _) => Some(Err(format!("line {number} has no label"))),
        (false, "") => Some(Err(format!("line {number} has a label but no text"))),
        (false, line) => Some(Ok((label, line.replace("\r\n", "\n")))),
    }
}

fn json_rows(text: &str) -> Rows {
    let parse = |(number, line): (usize, &str)| {
        let object: serde_json::Map<String, Value> = match serde_json::from_str(line) {
            Ok(object) => object,
            Err(error) => return Some(Err(format!("line {number} is not a JSON object ({error})"))),
        };
        let field = |names: &[&str]| match object.iter().find(|(key, _)| is_one_of(names, key)) {
            Some((_, Value::String(text))) => text.clone(),
            None | Some((_, Value::Null)) => String::new(),
            Some((_, other)) => other.to_string(),
        };
        let found = row(number, &field(&LABEL_COLUMNS), &field(&LINE_COLUMNS));
        found.or(Some(Err(format!("line {number} has neither `line` nor `label`"))))
    };
    (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()).filter_map(parse).collect()
}

/// The header row is the first that names both columns, and so tells the separator too.
fn csv_rows(text: &str) -> Rows {
    for separator in *b",;\t|" {
        let mut reader = csv::ReaderBuilder::new();
        let reader =
            reader.delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes());
        let mut records = reader.into_records().flatten();
        let header = records.by_ref().take(20).find_map(|record| {
            let column = |names: &[&str]| record.iter().position(|cell| is_one_of(names, cell));
            Some((column(&LABEL_COLUMNS)?, column(&LINE_COLUMNS)?, record.clone()))
        });
        let Some((label, line, header)) = header else { continue };
        let read = |record: csv::StringRecord| {
            let number = record.position().map_or(0, |at| at.line() as usize);
            if record.iter().skip(header.len()).any(|cell| !cell.trim().is_empty()) {
                return Some(Err(format!("line {number} has more cells than the header; quote its text")));
            }
            row(number, record.get(label).unwrap_or_default(), record.get(line).unwrap_or_default())
        };
        return records.filter(|record| *record != header).filter_map(read).collect();
    }
    Err("no header row names a `line` and a `label` column".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_built_in_logs_are_large_and_have_rare_causes() {
        for log in Log::built_in() {
            let size = |label| log.lines.iter().filter(|(_, cause)| *cause == label).count();
            assert!(log.lines.len() >= 240);
            assert!((0..log.labels.len()).filter(|&label| size(label) <= 3).count() >= 3);
        }
    }

    #[test]
    fn a_spreadsheets_csv_reads_as_a_clean_one() {
        let clean = csv_rows("line,label\n\"disk, full\",disk\n超时,timeout\n").unwrap();
        assert_eq!(clean, [("disk".into(), "disk, full".into()), ("timeout".into(), "超时".into())]);
        let saved =
            "sep=;\r\nMy errors;;\r\n Label ;id;TEXT\r\ndisk ;1;disk, full\r\n;;\r\ntimeout;2;超时\r\n";
        assert_eq!(csv_rows(saved).unwrap(), clean);
        assert_eq!(
            csv_rows("label,line\ndisk,disk, full\n").unwrap_err(),
            "line 2 has more cells than the header; quote its text"
        );
    }
}
