//! `dsh-bench mcp`: the delegation tools, for an agent on standard input and output.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use super::Context;
use super::context::usage;
use crate::serve::mcp::{self, Options};
use crate::serve::standby::{Duties, stand_by};

const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

#[derive(clap::Args)]
pub struct Args {
    /// The model of a call that names none [default: the configured or only one]
    #[arg(long)]
    model: Option<String>,
    /// How long the client waits for a call; a longer job returns what it has before then
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Also serve the proxy, whenever no other process has its port
    #[arg(long)]
    proxy: bool,
    /// Start the model server in `launch.with_dsh` if it is not running
    #[arg(long)]
    launch: bool,
}

pub async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    if args.timeout.is_zero() || args.timeout > LONGEST_TIMEOUT {
        return Err(usage("`--timeout` is the client's time-out for a call, such as 60s, and at most 24h"));
    }
    if std::io::stdin().is_terminal() {
        context.note(
            "Waiting for an MCP client on standard input. `dsh-bench setup` registers this server with DSH.",
        );
    }
    let choice = context.choice(args.model.as_deref());
    let duties = Duties { proxy: args.proxy, launch: args.launch };
    let standby = stand_by(duties, &context.home, choice.clone(), |line| context.note(line)).await;
    let working_folder = std::env::current_dir()?;
    let options =
        Options { home: context.home.clone(), choice, working_folder, client_timeout: args.timeout };
    tokio::select! {
        served = mcp::serve(options) => served?,
        never = standby => match never {},
    }
    Ok(ExitCode::SUCCESS)
}
