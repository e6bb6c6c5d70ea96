//! `dsh-bench scan`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::Context;
use crate::launch::scan::scan;
use crate::report;
use crate::store::hinted;

#[derive(clap::Args)]
pub struct Args {
    /// Where to look [default: `launch.model_dirs` and the usual download folders]
    folders: Vec<PathBuf>,
    /// Grade the fit at this context [default: the largest that fits]
    #[arg(long, value_name = "TOKENS", value_parser = clap::value_parser!(u32).range(256..))]
    context: Option<u32>,
}

pub async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    if let Some(missing) = args.folders.iter().find(|folder| !folder.exists()) {
        return Err(hinted(format!("{} does not exist", missing.display()), "check the path"));
    }
    let found = scan(&args.folders, args.context, &context.config()?.launch);
    context.emit(&found, || report::launch::scan(&found))?;
    Ok(ExitCode::SUCCESS)
}
