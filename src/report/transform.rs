//! Receipts. They are short, since a cloud model pays for every word of them.

use std::time::Duration;

use crate::engine::llm::Usage;
use crate::engine::transform::{
    Estimate, FileReceipt, FileStatus, Health, LinkHealth, Receipt, Segments, Status, TextReceipt,
};
use crate::store::calibration::Freshness;
use crate::util::counted;

/// The JSON has all the rest.
const MOST_FILES: usize = 10;
const MOST_EXAMPLES: usize = 3;
const MOST_LINES: usize = 8;

pub fn receipt(receipt: &Receipt) -> String {
    let mut lines = Vec::new();
    if receipt.dry_run {
        lines.push(format!("Dry run of {}; nothing was written.", receipt.task.name()));
    }
    let mut files: Vec<_> = receipt.files.iter().collect();
    if files.len() > MOST_FILES {
        let kept = |file: &FileReceipt| file.segments.as_ref().map_or(0, |segments| segments.failed.len());
        files.sort_by_key(|file| std::cmp::Reverse((file.status == FileStatus::Failed, kept(file))));
    }
    lines.extend(files.iter().take(MOST_FILES).map(|file| file_line(file, receipt.dry_run)));
    if files.len() > MOST_FILES {
        lines.push(totals(receipt));
    }
    if receipt.copied > 0 {
        let verb = if receipt.dry_run { "To copy" } else { "Copied" };
        lines.push(format!("{verb} unchanged: {}.", counted(receipt.copied, "other file")));
    }
    if !receipt.skipped.is_empty() {
        let skipped = receipt.skipped.iter().map(|skipped| format!("{} ({})", skipped.file, skipped.reason));
        lines.push(format!("Skipped: {}.", some_of(skipped.collect(), MOST_EXAMPLES, ", ")));
    }
    lines.push(match receipt.dry_run {
        true => estimate(&receipt.estimate, &receipt.model),
        false => spent(&receipt.usage, &receipt.model),
    });
    lines.extend(notes(&receipt.notes));
    lines.join("\n")
}

/// The result, and below it [`text_ledger`].
pub fn text_receipt(receipt: &TextReceipt) -> String {
    format!("{}\n\n---\n{}", receipt.text.trim_end(), text_ledger(receipt))
}

/// How an inline result came about.
pub fn text_ledger(receipt: &TextReceipt) -> String {
    let lines = receipt.segments.iter().map(segment_counts).chain([spent(&receipt.usage, &receipt.model)]);
    lines.chain(notes(&receipt.notes)).collect::<Vec<_>>().join("\n")
}

pub fn health(health: &Health) -> String {
    let status = match health.status {
        Status::Available => "available",
        Status::Degraded => "degraded",
        Status::Unavailable => "unavailable",
    };
    let links =
        health.chain.iter().enumerate().map(|(index, link)| format!("\n{}. {}", index + 1, link_line(link)));
    format!("Status: {status}{}", links.collect::<String>())
}

fn link_line(link: &LinkHealth) -> String {
    let state = link.problem.as_deref().unwrap_or(match link.calibration {
        Some(Freshness::Fresh) => "ready",
        Some(Freshness::Stale) => "ready, with a stale calibration",
        _ => "ready, not calibrated",
    });
    let name: Vec<_> = link.model.iter().chain(&link.endpoint).map(String::as_str).collect();
    let name = if name.is_empty() { "the usual ports".into() } else { name.join(" at ") };
    format!("{name}: {state}{}", link.fix.as_ref().map(|fix| format!(". Fix: {fix}")).unwrap_or_default())
}

fn file_line(file: &FileReceipt, dry_run: bool) -> String {
    let route = format!("{} -> {}", file.source, file.output);
    match (&file.error, &file.segments, &file.text) {
        (Some(error), ..) => format!("{} FAILED: {error}", file.source),
        _ if !dry_run && file.status == FileStatus::Planned => format!("{}: not finished", file.source),
        (_, Some(segments), _) => format!("{route}: {}", segment_counts(segments)),
        (.., Some(text)) => format!("{route}:\n{}", text.trim_end()),
        _ => route,
    }
}

fn segment_counts(segments: &Segments) -> String {
    let Segments { total, cached, changed, unchanged, failed } = segments;
    let parts = [(*changed, "changed"), (*unchanged, "returned unchanged"), (failed.len(), "failed")];
    let parts = parts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!(", {count} {what}"));
    let mut line = counted(*total, "segment") + &parts.collect::<String>();
    if !failed.is_empty() {
        let mut places: Vec<_> = failed.iter().map(|failed| failed.line.to_string()).collect();
        places.dedup();
        let reasons: indexmap::IndexSet<_> = failed.iter().map(|failed| failed.reason.describe()).collect();
        let reasons = some_of(reasons.into_iter().map(String::from).collect(), MOST_EXAMPLES, ", ");
        line +=
            &format!(" and kept as in the source (line {}: {reasons})", some_of(places, MOST_LINES, ", "));
    }
    if *cached > 0 {
        line += &format!("; {cached} cached");
    }
    line + "."
}

fn totals(receipt: &Receipt) -> String {
    let with = |status| receipt.files.iter().filter(|file| file.status == status).count();
    let segments = || receipt.files.iter().filter_map(|file| file.segments.as_ref());
    let mut line = format!(
        "… {} files in all: {} written, {} failed, {} to do",
        receipt.files.len(),
        with(FileStatus::Written),
        with(FileStatus::Failed),
        with(FileStatus::Planned),
    );
    if segments().next().is_some() {
        let total: usize = segments().map(|segments| segments.total).sum();
        line += &format!(
            "; {total} segments, {} failed",
            segments().map(|segments| segments.failed.len()).sum::<usize>()
        );
    }
    line + "."
}

fn estimate(estimate: &Estimate, model: &str) -> String {
    let time = match estimate.seconds {
        Some(seconds) => humantime::format_duration(Duration::from_secs_f64(seconds)).to_string(),
        None => format!("time not known until `dsh-bench {model}` has measured its speed"),
    };
    let tokens = estimate.prompt_tokens + estimate.output_tokens;
    format!("Estimate for {model}: {}, {tokens} tokens, {time}.", counted(estimate.requests, "request"))
}

fn spent(usage: &Usage, model: &str) -> String {
    match usage.requests {
        0 => format!("{model}: no model call."),
        _ => format!(
            "{model}: {} local tokens, {:.0} s.",
            usage.prompt_tokens + usage.output_tokens,
            usage.seconds
        ),
    }
}

fn notes(notes: &[String]) -> Option<String> {
    (!notes.is_empty()).then(|| format!("Note: {}.", some_of(notes.to_vec(), MOST_LINES, "; ")))
}

fn some_of(mut items: Vec<String>, most: usize, separator: &str) -> String {
    let more = items.len().saturating_sub(most);
    items.truncate(most);
    items.join(separator) + &if more > 0 { format!(" and {more} more") } else { String::new() }
}
