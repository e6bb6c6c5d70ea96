//! The baseline that classification is compared with: TokenSavior's strategy. The model writes a free table with its
//! own counts for each chunk, and then merges the tables. Nothing here is checked against the source.

use serde::Serialize;

use super::prompt::Prompt;
use super::{Error, Worker};

/// The plugin reads no further.
const MAX_CHUNKS: usize = 8;
const TOKENS_A_ROW: usize = 70;

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Table {
    pub rows: Vec<TableRow>,
    /// The number of lines that the model says it covered.
    pub total: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct TableRow {
    pub cause: String,
    pub count: u64,
    pub example: String,
}

pub async fn table(
    worker: &Worker,
    task: &str,
    lines: &[impl AsRef<str>],
    chunk_lines: usize,
    max_rows: usize,
) -> Result<Table, Error> {
    let form = format!(
        "Write a table of at most {max_rows} rows, the commonest cause first, one row a line:\n\
         cause | count | an example line | its place\nEnd with TOTAL= and the sum of the counts. Write nothing else."
    );
    let prompt = |instruction: &str, user: String| Prompt {
        system: format!("Task: {task}\n{instruction} {form}"),
        user,
        max_tokens: TOKENS_A_ROW * max_rows + 30,
        ..Prompt::default()
    };
    let placed: Vec<_> =
        (1..).zip(lines).map(|(number, line)| format!("log:{number}: {}", line.as_ref())).collect();
    let mut tables = Vec::new();
    for chunk in placed.chunks(chunk_lines.max(1)).take(MAX_CHUNKS) {
        let asked = prompt("Group the lines by their cause and count each group.", chunk.join("\n"));
        tables.push(worker.ask(&asked).await?.text);
    }
    if tables.len() > 1 {
        let asked = prompt(
            "Merge these tables: rows with the same cause become one, and their counts are added.",
            tables.join("\n\n"),
        );
        tables = vec![worker.ask(&asked).await?.text];
    }
    Ok(parse(&tables.concat()))
}

fn parse(text: &str) -> Table {
    let number = |text: &str| text.trim_matches(|c: char| !c.is_alphanumeric()).parse::<u64>().ok();
    let row = |line: &str| {
        let cells: Vec<_> =
            line.trim().trim_matches('|').split('|').map(|cell| cell.trim_matches([' ', '*', '`'])).collect();
        let (at, count) =
            cells.iter().enumerate().skip(1).find_map(|(at, cell)| Some((at, number(cell)?)))?;
        let example = cells.get(at + 1).copied().unwrap_or_default().into();
        Some(TableRow { cause: cells[at - 1].into(), count, example })
    };
    let is_total = |line: &&str| {
        line.trim_start_matches(|c: char| !c.is_alphanumeric()).to_uppercase().starts_with("TOTAL")
    };
    let total =
        text.lines().rfind(is_total).and_then(|line| line.split(['=', '|', ':', ' ']).find_map(number));
    Table { rows: text.lines().filter(|line| !is_total(line)).filter_map(row).collect(), total }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_and_markdown_rows_are_read() {
        let table = parse(
            "| cause | count | example |\n|---|---|---|\n| **timeout** | 26 | slow | log:3 |\n磁盘满 | 2\n**TOTAL=75**",
        );
        let rows: Vec<_> =
            table.rows.iter().map(|row| (row.cause.as_str(), row.count, row.example.as_str())).collect();
        assert_eq!(rows, [("timeout", 26, "slow"), ("磁盘满", 2, "")]);
        assert_eq!(table.total, Some(75));
    }
}
