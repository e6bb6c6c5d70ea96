//! `dsh-bench MODEL`

use std::process::ExitCode;

use anyhow::Result;

use super::Context;
use super::experiment::Flags;
use super::interrupt::on_interrupt;
use crate::engine::session::Choice;
use crate::measure::calibration::{Options, calibrate};
use crate::report::{self, terminal::Progress};

#[derive(clap::Args)]
#[group(id = "calibration")]
pub struct Args {
    #[command(flatten)]
    pub flags: Flags,
    /// The provider's name in the profile's key and in the route
    #[arg(long, value_name = "NAME", value_parser = provider_name)]
    provider: Option<String>,
    /// `table` writes a profile for the TokenSavior plugin; `auto` picks this engine's answer shape
    #[arg(long, value_parser = ["auto", "table"], default_value = "auto")]
    strategy: String,
}

pub fn provider_name(text: &str) -> Result<String, String> {
    match text.trim().is_empty() || text.contains("::") || text.contains(char::is_control) {
        true => Err("write a name on one line, without `::`".into()),
        false => Ok(text.into()),
    }
}

pub async fn run(Args { flags, provider, strategy }: Args, context: &Context) -> Result<ExitCode> {
    let choice = Choice { context: flags.context, ..context.choice(flags.model.as_deref()) };
    let options = Options {
        budget: flags.budget,
        seed: flags.seed,
        provider,
        table: strategy == "table",
        stop: on_interrupt()?,
    };
    let progress = Progress::start();
    let result =
        calibrate(&context.home, &context.config()?, &choice, &options, &|line| progress.show(line)).await;
    drop(progress);
    let result = result?;
    if let Some((asked, working)) =
        flags.context.zip(result.profile.capacity.context_window).filter(|(a, w)| a != w)
    {
        context.note(format!(
            "`--context {asked}` is more than this model has on this server; it worked at {working}."
        ));
    }
    context.emit(&result, || report::calibration::render(&result))?;
    if options.stop.is_cancelled() {
        context.note("Interrupted.");
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}
