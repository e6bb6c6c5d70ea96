//! Changes to DSH's files, and what `setup` did.

use crate::dsh::patch::Changed;

pub fn diffs(changes: &[Changed]) -> String {
    changes.iter().map(|change| format!("--- {}\n{}\n", change.path.display(), change.diff)).collect()
}

pub fn written(changes: &[Changed]) -> String {
    let line = |change: &Changed| match &change.backup {
        Some(backup) => format!("Changed {} (backup: {})\n", change.path.display(), backup.display()),
        None => format!("Wrote {}\n", change.path.display()),
    };
    changes.iter().map(line).collect()
}
