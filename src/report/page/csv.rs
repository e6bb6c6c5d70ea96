//! The report's figures as CSV: one row for each figure of each model.

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use super::Report;
use crate::measure::compare::{Row, suite_name};

pub const HEADER: [&str; 16] = [
    "model",
    "group",
    "figure",
    "unit",
    "value",
    "low",
    "high",
    "n",
    "remark",
    "outcome",
    "method",
    "change",
    "change_low",
    "change_high",
    "p",
    "reason",
];
/// Without it, Excel reads the file in the local code page.
const BYTE_ORDER_MARK: &str = "\u{FEFF}";

/// Numbers stay numbers. Text that a spreadsheet would run gets an apostrophe before it, also after a semicolon
/// or tab, where some locales split the cells.
fn field(value: &Value) -> String {
    let Some(text) = value.as_str() else {
        return if value.is_null() { String::new() } else { value.to_string() };
    };
    let inert = |part: &str| {
        let start = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        let is_formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        format!("{}{part}", if is_formula { "'" } else { "" })
    };
    text.split_inclusive([';', '\t', '\n', '\r']).map(inert).collect()
}

pub(super) fn render(Report { subjects, request, comparison }: &Report) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::from(BYTE_ORDER_MARK));
    writer.write_record(HEADER)?;
    let mut write = |parts: &[Value]| {
        let value = |column| parts.iter().find_map(|part| part.get(column)).map(field).unwrap_or_default();
        writer.write_record(HEADER.map(value))
    };
    for (index, subject) in subjects.iter().enumerate() {
        let model = json!({"model": subject.name});
        if let Some(verdict) = subject.verdict() {
            write(&[model.clone(), json!({"group": "verdict", "figure": "verdict", "remark": verdict})])?;
        }
        for Row { metric, readings, differences } in &comparison.rows {
            let Some(reading) = &readings[index] else { continue };
            let change = differences[index].as_ref().and_then(|difference| difference.change);
            let [value, low, high] = [change.map(|c| c.value), change.map(|c| c.low), change.map(|c| c.high)];
            let own = json!({"figure": metric.name, "change": value, "change_low": low, "change_high": high});
            write(&[
                model.clone(),
                own,
                json!(metric),
                json!(reading),
                json!(reading.interval),
                json!(differences[index]),
            ])?;
        }
        for result in subject.tools() {
            for (class, count) in &result.failures {
                let row = count_row("failures", class, "scenarios", *count, &suite_name(result));
                write(&[model.clone(), row])?;
            }
        }
    }
    for part in request.iter().flat_map(|request| &request.layers) {
        for (when, size) in [("before trimming", part.before), ("after trimming", part.after)] {
            write(&[count_row("request", &part.name, "tokens", size.tokens as usize, when)])?;
        }
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

fn count_row(group: &str, figure: impl Serialize, unit: &str, value: usize, remark: &str) -> Value {
    json!({"group": group, "figure": figure, "unit": unit, "value": value, "remark": remark})
}
