//! `dsh-bench verify`: did trimming happen, and did it hurt?

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::Context;
use crate::engine::llm::Llm;
use crate::engine::trim::Trimmer;
use crate::measure::verify::{self, Plan};
use crate::report::terminal::Progress;
use crate::report::verify::render;
use crate::store::config::Config;
use crate::store::config::trim::Preset;
use crate::store::hinted;

#[derive(clap::Args)]
pub struct Args {
    /// Captures, request files, or a folder from llama-server's --log-prompts-dir [default: the newest capture]
    #[arg(value_name = "FILE_OR_DIR")]
    paths: Vec<PathBuf>,
    /// Text that every trimmed prompt has to contain
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    must: Vec<String>,
    /// Text that no trimmed prompt may contain
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    must_not: Vec<String>,
    /// How to trim request files [default: `trim.preset` in config.toml, else light]
    #[arg(long)]
    preset: Option<Preset>,
    /// The model that counts the tokens and is timed [default: the configured or only one, if a server is named]
    #[arg(long)]
    model: Option<String>,
    /// Don't measure the time to first token, which takes minutes on a slow machine
    #[arg(long)]
    no_timing: bool,
}

pub async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let config = context.config()?;
    let trimmer = Trimmer::new(&config.trim.resolved(&context.home, args.preset)?)?;
    let input = verify::load(&args.paths, &context.home, &trimmer)?;
    let llm = match model(&args, context, &config).await {
        Err(error) if args.model.is_none() => {
            context.note(format!("Tokens are estimated and nothing is timed: {error:#}"));
            None
        }
        llm => Some(llm?),
    };
    let progress = Progress::start();
    let plan = Plan {
        must: &args.must,
        must_not: &args.must_not,
        trim: &config.trim,
        llm: llm.as_ref(),
        timing: !args.no_timing,
        progress: &|message| progress.show(message),
    };
    let found = verify::verify(&input, &plan).await?;
    drop(progress);
    context.emit(&found, || render(&found))?;
    Ok(if found.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The files hold a conversation, so they go only to a model that the user has pointed at.
async fn model(args: &Args, context: &Context, config: &Config) -> Result<Llm> {
    let is_named =
        args.model.is_some() || config.model.is_some() || context.choice(None).endpoint(config).is_some();
    anyhow::ensure!(is_named, "no `--model` or `--endpoint` was given");
    let llm = context.session(config, args.model.as_deref()).await?.llm;
    match llm.facts.remote {
        true => Err(hinted(format!("`{}` runs in the cloud", llm.facts.id), "choose a local model")),
        false => Ok(llm),
    }
}
