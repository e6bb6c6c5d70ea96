//! `dsh-bench trim`: a request file as the proxy would trim it.

use std::io::Read;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context as _, Result};

use super::Context;
use crate::engine::trim::Trimmer;
use crate::engine::trim::request::MAX_REQUEST_BYTES;
use crate::store::config::trim::Preset;
use crate::store::text;

#[derive(clap::Args)]
pub struct Args {
    /// The JSON body of a chat request; - reads standard input
    #[arg(value_name = "REQUEST_FILE")]
    file: PathBuf,
    /// How much to trim [default: `trim.preset` in config.toml, else light]
    #[arg(long)]
    preset: Option<Preset>,
}

pub async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let trimmer = Trimmer::new(&context.config()?.trim.resolved(&context.home, args.preset)?)?;
    let body = match args.file.as_os_str() == "-" {
        true => std::io::read_to_string(text::decode(std::io::stdin())?.take(MAX_REQUEST_BYTES as u64 + 1))?,
        false => text::read(&args.file)?,
    };
    let trimmed = trimmer.trim(&body).with_context(|| args.file.display().to_string())?;
    context.write(trimmed.body.as_bytes())?;
    let saving = trimmed.saving;
    context.note(match saving.changed {
        true => format!("\n{saving}"),
        false => format!("\nunchanged, {} B: no rule applies to this request", saving.before_bytes),
    });
    Ok(ExitCode::SUCCESS)
}
