//! Model files, and servers started and stopped.

use super::terminal::table;
use crate::launch::memory::show_bytes;
use crate::launch::scan::{Found, Scan};
use crate::launch::shell::Shell;
use crate::launch::{Launched, Plan, Stopped};

pub fn scan(scan: &Scan) -> String {
    let size = |bytes: Option<u64>| bytes.map_or("unknown".into(), show_bytes);
    let mut lines = vec![format!("Free RAM: {}", size(scan.memory.ram_free_bytes))];
    for gpu in &scan.memory.gpus {
        lines.push(format!("Free on {}: {}", gpu.name.as_deref().unwrap_or("a GPU"), size(gpu.free_bytes)));
    }
    if scan.models.is_empty() {
        let searched = Vec::from_iter(scan.searched.iter().map(|folder| folder.display().to_string()));
        let places = if searched.is_empty() { "the usual folders".into() } else { searched.join(", ") };
        lines.push(format!("No GGUF model in {places}. Name a folder: `dsh-bench scan FOLDER`."));
    } else {
        lines.push(table(
            &["model", "size", "native", "context", "needs", "fit", "file"],
            scan.models.iter().map(row),
        ));
        lines.push(
            "Start one with `dsh-bench launch FILE`, or connect it to DSH with `dsh-bench setup FILE`."
                .into(),
        );
    }
    lines.extend(
        scan.unreadable.iter().map(|file| format!("Skipped {}: {}", file.path.display(), file.reason)),
    );
    lines.join("\n")
}

fn row(Found { file, fit }: &Found) -> Vec<String> {
    let shards = if file.shards > 1 { format!(" ({} parts)", file.shards) } else { String::new() };
    vec![
        format!("{}{shards}", file.name),
        show_bytes(file.size_bytes),
        file.native_context.map_or("-".into(), |native| native.to_string()),
        fit.context.to_string(),
        show_bytes(fit.needed_bytes),
        fit.grade.name().into(),
        file.path.display().to_string(),
    ]
}

pub fn plan(plan: &Plan) -> String {
    fit_line(plan) + &Shell::NATIVE.line(&plan.environment, &plan.command)
}

pub fn launched(launched: &Launched) -> String {
    let Plan { name, endpoint, .. } = &launched.plan;
    match launched.pid.zip(launched.log.as_ref()) {
        Some((pid, log)) => format!(
            "{}{name} answers at {endpoint} (pid {pid}, log {}). End it with `dsh-bench stop`.",
            fit_line(&launched.plan),
            log.display()
        ),
        None => format!("{name} answers at {endpoint} already, with its own settings. Nothing was started."),
    }
}

fn fit_line(plan: &Plan) -> String {
    plan.fit.as_ref().map_or(String::new(), |fit| format!("Fit: {}. It {fit}.\n", fit.grade.name()))
}

pub fn stopped(result: &Stopped) -> String {
    let stopped =
        result.stopped.iter().map(|server| format!("Stopped {} at {}.\n", server.name, server.endpoint));
    let gone = result.already_gone.iter().map(|server| format!("{} had already ended.\n", server.name));
    let text: String = stopped.chain(gone).collect();
    if text.is_empty() { "Nothing to stop: no server that `launch` started is running.".into() } else { text }
}
