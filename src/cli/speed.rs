//! `dsh-bench speed`

use std::process::ExitCode;

use anyhow::Result;
use clap::value_parser;

use super::Context;
use super::experiment::{Experiment, Flags, ascending};
use crate::measure::speed::{self, Plan};
use crate::report::{self, terminal::Progress};

const MOST_ROUNDS: usize = 12;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    flags: Flags,
    /// Prompt lengths in tokens [default: 512, 2048 and 8192, as far as the window goes]
    #[arg(long, value_name = "N,…", value_delimiter = ',', value_parser = value_parser!(u32).range(1..=1 << 24))]
    prompt: Vec<u32>,
    /// Tokens to write for each request
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = value_parser!(u32).range(1..=1 << 16))]
    output: u32,
    /// Requests at once [default: 1, 2 and 4, or only 1 with `--prompt`]
    #[arg(long, value_name = "N,…", value_delimiter = ',', value_parser = value_parser!(u16).range(1..=256))]
    concurrency: Vec<u16>,
    /// Stop sampling a rate once its interval is within this many percent
    #[arg(long, value_name = "PERCENT", default_value_t = 3, value_parser = value_parser!(u8).range(1..=50))]
    precision: u8,
}

pub async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let settings =
        serde_json::json!({"prompt": args.prompt, "output": args.output, "concurrency": args.concurrency});
    let mut experiment = Experiment::open(context, &args.flags, "speed", settings).await?;
    let progress = Progress::start();
    let show = |line: &str| progress.show(line);
    experiment.learn_model(&show).await?;
    let (levels, window) =
        (ascending(args.concurrency.iter().map(|&level| level.into())), experiment.session.llm.window);
    let plan = Plan {
        points: speed::points(&ascending(args.prompt), &levels, window.saturating_sub(args.output)),
        output: args.output,
        precision: f64::from(args.precision) / 100.0,
        most_rounds: MOST_ROUNDS,
        cached: true,
        window_known: experiment.session.window_known,
    };
    let result = speed::measure(&experiment.lab(&show), &plan).await?;
    drop(progress);
    if result.best_concurrency.is_some() {
        experiment
            .amend_profile(context, |profile| profile.capacity.concurrency = result.best_concurrency)?;
    }
    experiment.finish(context, &result, result.complete, || report::experiments::speed(&result))
}
