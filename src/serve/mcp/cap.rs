//! Keeps a result short enough for an agent's context, and the whole of it in a file.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;

use crate::store::{Home, atomic};

const MAX_CHARS: usize = 6_000;
const HEAD_CHARS: usize = 4_200;
/// The end is kept too, since the ledger is there.
const TAIL_CHARS: usize = 1_200;
const FILES_KEPT: usize = 100;
const ENDING: &str = ".result.txt";

pub fn capped(home: &Home, text: String) -> String {
    if text.chars().nth(MAX_CHARS).is_none() {
        return text;
    }
    let head = &text[..text.char_indices().nth(HEAD_CHARS).map_or(0, |(at, _)| at)];
    let tail = &text[text.char_indices().nth_back(TAIL_CHARS).map_or(0, |(at, _)| at)..];
    let head = head.rsplit_once('\n').map_or(head, |(whole_lines, _)| whole_lines);
    let tail = tail.split_once('\n').map_or(tail, |(_, whole_lines)| whole_lines);
    let left_out = text[head.len()..text.len() - tail.len()].chars().count();
    let rest = match save(home, &text) {
        Ok(path) => format!("the whole result is in {}", path.display()),
        Err(error) => format!("they could not be saved: {error}"),
    };
    format!("{head}\n[{left_out} characters left out; {rest}]\n{tail}")
}

fn save(home: &Home, text: &str) -> Result<PathBuf> {
    let folder = home.join("results");
    let path = folder.join(format!("{}{ENDING}", Timestamp::now().strftime("%Y%m%dT%H%M%S%.9fZ")));
    atomic::write_private(&path, text)?;
    let mut saved: Vec<_> = fs::read_dir(folder)?.flatten().map(|entry| entry.path()).collect();
    saved.retain(|path| path.to_string_lossy().ends_with(ENDING));
    saved.sort();
    for old in saved.iter().rev().skip(FILES_KEPT) {
        // Another server may have removed it a moment ago.
        fs::remove_file(old).ok();
    }
    Ok(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_long_line_is_cut_between_characters_and_old_files_go() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path());
        assert_eq!(capped(&home, "错".repeat(MAX_CHARS)), "错".repeat(MAX_CHARS));
        for _ in 0..FILES_KEPT + 2 {
            assert!(capped(&home, "错".repeat(MAX_CHARS + 1)).chars().count() <= MAX_CHARS);
        }
        assert_eq!(fs::read_dir(home.join("results")).unwrap().count(), FILES_KEPT);
    }
}
