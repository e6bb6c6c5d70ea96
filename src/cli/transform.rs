//! `dsh-bench transform`: text chores from file to file.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;

use super::Context;
use super::context::usage;
use super::delegate::split;
use crate::engine::delegate::{OnProgress, Setting};
use crate::engine::guard::Confinement;
use crate::engine::transform::document::Format;
use crate::engine::transform::{self, Files, Job, Out, Task};
use crate::report::terminal::{Progress, bar};
use crate::report::transform::{receipt, text_ledger};

const BAR_WIDTH: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// Files, folders or globs; - reads standard input and prints the result
    #[arg(value_name = "FILE", required = true)]
    paths: Vec<PathBuf>,
    #[arg(long, value_enum, ignore_case = true)]
    task: Task,
    /// The language to write in, such as French or zh [default: `transform.language` in config.toml]
    #[arg(long, value_name = "LANG")]
    to: Option<String>,
    /// A file for one result, or a folder [default: NAME.local.EXT; for a folder, .local-out/]
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,
    /// A tone, a focus, or what to extract
    #[arg(long, value_name = "TEXT")]
    instruction: Option<String>,
    /// Terms and their translations, a pair on each line: CSV, tab-separated, or `term = translation`
    #[arg(long, value_name = "FILE")]
    glossary: Option<PathBuf>,
    /// For classify: the groups to choose from [default: the model proposes them]
    #[arg(long, value_name = "A,B")]
    labels: Vec<String>,
    /// For extract: the fields of a record [default: the model takes them from the instruction]
    #[arg(long, value_name = "A,B")]
    fields: Vec<String>,
    /// In folders and globs, take only the files that match
    #[arg(long, value_name = "GLOB")]
    include: Option<String>,
    /// [default: by the file's extension; for standard input, markdown]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// [default: the configured or only one]
    #[arg(long)]
    model: Option<String>,
    /// Show the plan and an estimate, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Replace outputs that were edited, or that dsh-bench did not write
    #[arg(long)]
    overwrite: bool,
    /// Ask the model again for segments that are cached
    #[arg(long)]
    fresh: bool,
}

pub async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let Args {
        paths, task, to, out, instruction, glossary, include, format, dry_run, overwrite, fresh, ..
    } = args;
    let config = context.config()?;
    if task == Task::Translate && to.is_none() && config.transform.language.is_none() {
        return Err(usage("name the language with `--to`, such as `--to French`"));
    }
    let is_piped = paths.iter().any(|path| path == Path::new("-"));
    if is_piped && (paths.len() > 1 || out.is_some() || dry_run) {
        return Err(usage("`-` prints its result, so it takes no other file, no `--out` and no `--dry-run`"));
    }
    let (labels, fields) = (split(&args.labels), split(&args.fields));
    let job = Job {
        task,
        to,
        instruction,
        labels,
        fields,
        glossary_file: glossary,
        format,
        fresh,
        ..Job::default()
    };
    let setting = Setting {
        home: &context.home,
        config: &config,
        choice: &context.choice(args.model.as_deref()),
        confinement: &Confinement::user(&std::env::current_dir()?, &config.guard)?,
        deadline: None,
        on_progress: (!dry_run).then(progress_bar),
    };
    if is_piped {
        let result = transform::run_text(job, std::io::stdin(), setting).await?;
        context.note(text_ledger(&result));
        match context.json || std::io::IsTerminal::is_terminal(&std::io::stdout()) {
            true => context.emit(&result, || result.text.clone())?,
            false => context.write(&result.text)?,
        }
        return Ok(ExitCode::SUCCESS);
    }
    let files = Files { paths, include, out: out.map_or(Out::Beside, Out::Path), overwrite, dry_run };
    let result = transform::run_files(job, files, setting).await?;
    context.emit(&result, || receipt(&result))?;
    Ok(if result.has_failures() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn progress_bar() -> OnProgress {
    let progress = Progress::start();
    Arc::new(move |now| match now.total {
        0 => progress.show(&now.to_string()),
        total => progress.show(&format!("{now} {}", bar(now.done as f64 / total as f64, BAR_WIDTH))),
    })
}
