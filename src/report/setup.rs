//! Changes to DSH's files, and what `setup` did.

use crate::dsh::patch::Changed;

pub fn diffs(changes: &[Changed]) -> String {
    changes.iter().map(|change| format!("--- {}\n{}\n", change.path.display(), change.diff)).collect()
}

pub fn written(changes: &[Changed]) -> String {
    let line = |Changed { path, action, backup, .. }: &Changed| match backup {
        Some(backup) => format!("{action} {} (backup: {})\n", path.display(), backup.display()),
        None => format!("{action} {}\n", path.display()),
    };
    changes.iter().map(line).collect()
}
