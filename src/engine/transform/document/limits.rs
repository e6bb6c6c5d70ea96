//! Memory goes by the number of a document's parts, not by its size, so that number has limits of its own.

use anyhow::Result;

use crate::store::hinted;

/// Segments and placeholders together. A 200-page manual has about 10,000.
pub(super) const MAX_PARTS: usize = 400_000;
/// The Markdown parser keeps a node or two for each. A 200-page manual has about 40,000.
const MAX_MARKS: usize = 1_000_000;

pub(super) fn too_many_parts() -> anyhow::Error {
    too_intricate(format!("{MAX_PARTS} segments and placeholders"))
}

fn too_intricate(limit: String) -> anyhow::Error {
    hinted(format!("it has more than {limit}"), "split it into smaller files")
}

pub(super) fn check_markdown(source: &str) -> Result<()> {
    let (mut marks, mut columns) = (0, 0);
    for line in source.lines().map(str::as_bytes) {
        // The parser fills up the short rows of a table.
        columns = if line.is_empty() { 0 } else { columns.max(memchr::memchr_iter(b'|', line).count()) };
        let inline = line.iter().filter(|byte| b"*_~`$[]<>&\\\r".contains(byte)).count();
        let bullets =
            line.windows(2).filter(|pair| matches!(pair, [b'-' | b'+' | b'.' | b')', b' ' | b'\t']));
        marks += 1 + columns + inline + bullets.count();
    }
    if marks > MAX_MARKS { Err(too_intricate(format!("{MAX_MARKS} lines and marks"))) } else { Ok(()) }
}
