//! `dsh-bench patterns`: the distinct messages of a log, counted.

use std::fmt::Write;
use std::fs::File;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};

use super::Context;
use crate::engine::input;
use crate::engine::patterns::Miner;
use crate::report::patterns::View;

#[derive(clap::Args)]
pub struct Args {
    /// Files, folders or globs; - reads standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// In folders and globs, read only the files that match
    #[arg(long, value_name = "GLOB")]
    include: Option<String>,
    /// Show only the largest patterns
    #[arg(long, value_name = "N", conflicts_with = "assign")]
    top: Option<usize>,
    /// Print one pattern number for each input line instead; 0 is the largest pattern
    #[arg(long)]
    assign: bool,
}

pub async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let listing = input::expand(&std::env::current_dir()?, &args.paths, args.include.as_deref())?;
    let mut miner = if args.assign { Miner::assigning() } else { Miner::default() };
    let summary = input::read(
        &listing,
        |path| File::open(path),
        |line, place, _| {
            miner.push(line, place);
            ControlFlow::Continue(())
        },
    )?;
    let found = miner.finish();
    let view = View::new(&found, &summary, args.top);
    view.notes().for_each(|note| context.note(note));
    if summary.files.is_empty() {
        bail!("there is no text file to read; give a log, plain or packed with gzip");
    }
    if !args.assign {
        context.emit(&view, || view.render())?;
    } else if context.json {
        context.write(serde_json::to_string(&found.assignments)? + "\n")?;
    } else {
        for numbers in found.assignments.chunks(1 << 14) {
            let mut text = String::new();
            numbers.iter().try_for_each(|number| writeln!(text, "{number}"))?;
            context.write(text)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
