//! `dsh-bench recall`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::value_parser;

use super::Context;
use super::experiment::{Experiment, Flags, ascending};
use crate::measure::corpus::Log;
use crate::measure::recall;
use crate::report::{self, terminal::Progress};
use crate::store::calibration::Strategy;

const USUAL_SIZES: [usize; 4] = [15, 30, 60, 120];

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    flags: Flags,
    /// Chunk sizes [default: 15, 30, 60 and 120, as far as the corpus goes]
    #[arg(long, value_name = "N,…", value_delimiter = ',', value_parser = value_parser!(u16).range(1..=500))]
    lines: Vec<u16>,
    /// Answer shapes; `table` is TokenSavior's
    #[arg(long, value_delimiter = ',', default_value = "numbered,echoed,table")]
    strategy: Vec<Strategy>,
    /// Your own labelled lines: CSV with `line` and `label` columns, or JSON Lines with those keys
    #[arg(long, value_name = "FILE")]
    corpus: Option<PathBuf>,
}

pub async fn run(mut args: Args, context: &Context) -> Result<ExitCode> {
    let logs = match &args.corpus {
        Some(path) => vec![Log::read(path)?],
        None => Log::built_in(),
    };
    let sizes = match args.lines.is_empty() {
        true => ascending(USUAL_SIZES.map(|size| size.min(logs[0].lines.len()))),
        false => ascending(args.lines.iter().map(|&size| size.into())),
    };
    args.strategy.sort_by_key(|&strategy| strategy as u8);
    args.strategy.dedup();
    let corpus = Log::digest(&logs);
    let settings = serde_json::json!({"lines": sizes, "strategy": args.strategy, "corpus": corpus});
    let mut experiment = Experiment::open(context, &args.flags, "recall", settings).await?;
    let progress = Progress::start();
    let show = |line: &str| progress.show(line);
    experiment.learn_model(&show).await?;
    let result = recall::measure(&experiment.lab(&show), &logs, &sizes, &args.strategy).await?;
    drop(progress);
    experiment.finish(context, &result, result.complete, || report::experiments::recall(&result))
}
