//! `dsh-bench hook`: one event of DSH's hook protocol.

use std::process::ExitCode;

use anyhow::Result;

use super::Context;
use crate::dsh::hook;

#[derive(clap::Args)]
pub struct Args {}

/// It succeeds whatever it is given: a hook that fails would disturb the agent's read.
pub async fn run(_: Args, context: &Context) -> Result<ExitCode> {
    match hook::reply(std::io::stdin().lock()) {
        Ok(Some(reply)) => context.write(format!("{reply}\n"))?,
        Ok(None) => {}
        Err(error) => context.note(format!("{error:#}")),
    }
    Ok(ExitCode::SUCCESS)
}
