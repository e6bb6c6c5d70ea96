//! `dsh-bench delegate`: a local model reads bulk material and returns a short, checked result.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;

use super::Context;
use super::context::usage;
use crate::engine::delegate::{self, Collect, Job, Kind, Setting};
use crate::engine::guard::Confinement;
use crate::report::delegate::render;
use crate::report::terminal::Progress;
use crate::store::config::delegate::Mode;

#[derive(clap::Args)]
pub struct Args {
    /// What to do, or for qa the questions
    task: String,
    /// Files, folders, globs or images; - reads standard input [default: standard input, or for code this folder]
    #[arg(long = "path", value_name = "PATH", num_args = 1..)]
    paths: Vec<PathBuf>,
    /// [default: classify]
    #[arg(long, value_enum, ignore_case = true)]
    kind: Option<Kind>,
    /// [default: `delegate.mode` in config.toml, else balanced]
    #[arg(long, value_enum, ignore_case = true)]
    mode: Option<Mode>,
    /// [default: the configured or only one]
    #[arg(long)]
    model: Option<String>,
    /// In folders and globs, read only the files that match
    #[arg(long, value_name = "GLOB")]
    include: Option<String>,
    /// Read only the lines that match this regular expression; for code, the first search
    #[arg(long, value_name = "RE")]
    pattern: Option<String>,
    /// For classify: the causes to choose from [default: the model names them]
    #[arg(long, value_name = "A,B")]
    labels: Vec<String>,
    /// For extract: the fields of a record [default: the model takes them from the task]
    #[arg(long, value_name = "A,B")]
    fields: Vec<String>,
    /// For qa on more than the window holds: read only the passages that bear on the questions
    #[arg(long)]
    passages: bool,
    /// Send this in place of the kind's instructions; the answer is free text, and is not checked
    #[arg(long, value_name = "TEXT")]
    prompt: Option<String>,
    /// Show the model at most this many characters
    #[arg(long, value_name = "N")]
    max_chars: Option<usize>,
    /// Put at most this many lines in one request
    #[arg(long, value_name = "N")]
    chunk_lines: Option<usize>,
    /// Return at most this many rows, points or places
    #[arg(long, value_name = "N")]
    max_rows: Option<usize>,
    /// Stop after this long, such as 10m, and print what there is; the same command then resumes
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    time_limit: Option<Duration>,
}

pub async fn run(mut args: Args, context: &Context) -> Result<ExitCode> {
    if args.paths.is_empty() && args.kind != Some(Kind::Code) {
        if !std::io::stdin().is_terminal() {
            args.paths.push("-".into());
        } else if args.prompt.is_none() {
            return Err(usage("name the material with `--path`, or pipe it in"));
        }
    }
    let Args {
        task,
        paths,
        kind,
        mode,
        include,
        pattern,
        passages,
        prompt,
        max_chars,
        chunk_lines,
        max_rows,
        ..
    } = args;
    let collect = Collect { paths, text: None, include, pattern, max_chars, chunk_lines };
    let (labels, fields) = (split(&args.labels), split(&args.fields));
    let job = Job { task, kind, mode, collect, prompt, labels, fields, passages, max_rows };

    let config = context.config()?;
    let progress = Progress::start();
    let setting = Setting {
        home: &context.home,
        config: &config,
        choice: &context.choice(args.model.as_deref()),
        confinement: &Confinement::user(&std::env::current_dir()?, &config.guard)?,
        deadline: args.time_limit.and_then(|limit| Instant::now().checked_add(limit)),
        on_progress: Some(Arc::new(move |now| progress.show(&now.to_string()))),
    };
    let outcome = delegate::run(job, setting).await?;
    context.emit(&outcome, || render(&outcome))?;
    Ok(if outcome.finished { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// A Chinese keyboard types its own commas.
pub(super) fn split(lists: &[String]) -> Vec<String> {
    lists.iter().flat_map(|list| list.split([',', '，', '、'])).map(String::from).collect()
}
