//! `dsh-bench stats`: totals of delegated work.

use std::process::ExitCode;

use anyhow::Result;

use super::Context;
use crate::report;
use crate::store::stats;

#[derive(clap::Args)]
pub struct Args {
    /// Start the totals again from zero
    #[arg(long)]
    reset: bool,
}

pub async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    if args.reset {
        stats::reset(&context.home)?;
    }
    let stats = stats::read(&context.home)?;
    context.emit(&stats, || report::stats::render(&stats))?;
    Ok(ExitCode::SUCCESS)
}
