//! Records with named fields. The model copies values; code finds each one and says where the record is.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::chunked::{self, Checked, ChunkTask, Gathered};
use super::grounding::Source;
use super::material::{self, Line, Material};
use super::prompt::{Prompt, Reply, list_of, object, text_up_to};
use super::{Error, Worker, words};
use crate::util::first_chars;

const MAX_INFERRED_FIELDS: usize = 8;
const MAX_ANSWER_TOKENS: usize = 2_000;
const VALUE_CHARS: usize = 300;
const EXAMPLE: &[(&str, &str)] = &[(
    "Text:\nIt rained all day.\nAna bought pears on 3 May.\nBo only looked.\nFigs went to Li, June 9.\n\nTask: List the sales.\nFields: buyer, date",
    r#"{"records":[{"buyer":"Ana","date":"3 May"},{"buyer":"Li","date":"June 9"}]}"#,
)];

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Record {
    /// `None` where the source has no value.
    #[serde(flatten)]
    pub values: IndexMap<String, Option<String>>,
    /// `file:line`
    #[serde(rename = "_src")]
    pub place: String,
    /// Fields whose value was left out, since it is not in the source.
    #[serde(rename = "_unverified", skip_serializing_if = "Vec::is_empty")]
    pub unverified: Vec<String>,
}

/// Finds the records that `task` asks for. With no `fields`, the model names them from the task.
pub async fn extract(
    worker: &Worker,
    material: &Material,
    task: &str,
    fields: &[String],
    chunk_lines: usize,
) -> Result<Gathered<Record>, Error> {
    let must_infer = fields.is_empty() && !material.lines().is_empty();
    let fields = if must_infer { infer_fields(worker, task).await? } else { fields.to_vec() };
    let files = material.lines().chunk_by(|a, b| a.file == b.file).map(|file| &file[0]);
    let is_header = |line: &&Line| {
        line.line == 1 && [".csv", ".tsv"].iter().any(|end| line.file.to_lowercase().ends_with(end))
    };
    let headers =
        files.filter(is_header).map(|line| (line.file.clone(), first_chars(&line.text, 300))).collect();
    let answer_tokens = MAX_ANSWER_TOKENS.min(worker.window() / 3);
    let reserved = answer_tokens + worker.tokens(task) + 8 * fields.len() + 300;
    let extractor = Extractor { task, fields, headers, answer_tokens };
    chunked::gather(worker, &extractor, material, chunk_lines, reserved).await
}

async fn infer_fields(worker: &Worker, task: &str) -> Result<Vec<String>, Error> {
    #[derive(Deserialize)]
    struct Named {
        fields: Vec<String>,
    }
    let prompt = Prompt {
        system: "Name the columns of the table that a task asks for: only those, each in a word or two.\n\
            For \"list each book with its author and year\" answer {\"fields\":[\"book\",\"author\",\"year\"]}"
            .into(),
        user: task.into(),
        schema: Some(object([("fields", list_of(text_up_to(40), 1, MAX_INFERRED_FIELDS))])),
        max_tokens: 120,
        ..Prompt::default()
    };
    let named = worker.ask(&prompt).await?.json::<Named>().map_or_else(Vec::new, |named| named.fields);
    let plain = |name: &String| {
        name.split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join("_")
    };
    let fields: IndexSet<_> =
        named.iter().map(plain).filter(|name| !name.is_empty()).take(MAX_INFERRED_FIELDS).collect();
    Ok(if fields.is_empty() { vec!["value".into()] } else { fields.into_iter().collect() })
}

struct Extractor<'a> {
    task: &'a str,
    fields: Vec<String>,
    /// The first line of each table, without which its later chunks make no sense.
    headers: HashMap<Arc<str>, &'a str>,
    answer_tokens: usize,
}

impl ChunkTask for Extractor<'_> {
    type Item = Record;
    const STAGE: &'static str = "extracting";

    fn prompt(&self, lines: &[Line]) -> Prompt {
        let header = self.headers.get(&lines[0].file).filter(|_| lines[0].line > 1);
        let columns = header.map_or_else(String::new, |header| format!("{header}\n"));
        let text = material::join(lines);
        let most = 2 * lines.len() + text.len() / 16;
        let record = object(self.fields.iter().map(|field| (field.as_str(), text_up_to(VALUE_CHARS))));
        Prompt {
            system: "Give one record for each item that the task asks for, and skip the rest of the text. A value is a few \
                words copied exactly from the text, or \"\" if the text has none."
                .into(),
            examples: EXAMPLE,
            user: format!("Text:\n{columns}{text}\nTask: {}\nFields: {}", self.task, self.fields.join(", ")),
            schema: Some(object([("records", list_of(record, 0, most.min(500)))])),
            max_tokens: self.answer_tokens.min(100 + text.len() / 2 + lines.len() * self.fields.len() * 8),
            ..Prompt::default()
        }
    }

    fn check(&self, lines: &[Line], reply: &Reply) -> Option<Checked<Record>> {
        #[derive(Deserialize)]
        struct Listed {
            records: Vec<Map<String, Value>>,
        }
        let source = Source::new(lines);
        let (mut items, mut rejected, mut taken) = (Vec::new(), Vec::new(), HashSet::new());
        for claimed in reply.json::<Listed>()?.records {
            let (mut values, mut unverified, mut sightings) = (IndexMap::new(), Vec::new(), Vec::new());
            for field in &self.fields {
                let value = claimed.get(field).and_then(as_text);
                let found = value.as_deref().map(|value| source.find(value)).unwrap_or_default();
                if let Some(wrong) = value.as_ref().filter(|value| found.is_empty() && !means_nothing(value))
                {
                    rejected.push(words::clip(wrong, 80));
                    unverified.push(field.clone());
                }
                values.insert(field.clone(), value.filter(|_| !found.is_empty()));
                sightings.extend(
                    Some(found.iter().map(|span| span.start).collect::<Vec<_>>())
                        .filter(|lines| !lines.is_empty()),
                );
            }
            // An equal record is a second one only if the source has it a second time.
            let key: Vec<_> = values.values().cloned().collect();
            if let Some(index) =
                anchors(&sightings).into_iter().find(|&index| taken.insert((key.clone(), index)))
            {
                items.push((index, Record { values, place: lines[index].place(), unverified }));
            }
        }
        items.sort_by_key(|&(index, _)| index);
        Some(Checked { items: items.into_iter().map(|(_, record)| record).collect(), rejected })
    }
}

fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.trim().into()),
        other => Some(other.to_string()),
    }
}

fn means_nothing(value: &str) -> bool {
    ["", "…", "-", "null", "none", "n/a", "unknown", "无", "未知"]
        .iter()
        .any(|nothing| value.eq_ignore_ascii_case(nothing))
}

/// The lines at which a record can be: where its rarest value is, with the others as close as they come.
/// `sightings` has the lines of each value.
fn anchors(sightings: &[Vec<usize>]) -> Vec<usize> {
    let distance = |line: usize| -> usize {
        sightings.iter().filter_map(|lines| lines.iter().map(|other| other.abs_diff(line)).min()).sum()
    };
    let rarest = sightings.iter().min_by_key(|lines| lines.len()).map_or(&[][..], Vec::as_slice);
    let least = rarest.iter().map(|&line| distance(line)).min();
    rarest.iter().copied().filter(|&line| Some(distance(line)) == least).collect()
}
