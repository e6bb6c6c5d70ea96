//! `dsh-bench completions`

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Context};

#[derive(clap::Args)]
pub struct Args {
    shell: Shell,
}

pub async fn run(Args { shell }: Args, context: &Context) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "dsh-bench", &mut script);
    let script = String::from_utf8(script)?;
    context.emit(&serde_json::json!({"shell": shell.to_string(), "script": script}), || script.clone())?;
    Ok(ExitCode::SUCCESS)
}
