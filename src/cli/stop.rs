//! `dsh-bench stop`

use std::process::ExitCode;

use anyhow::Result;

use super::Context;
use crate::store::hinted;
use crate::{launch, report};

#[derive(clap::Args)]
pub struct Args {
    /// The server's name or port [default: the one at --endpoint, else all that `launch` started]
    name: Option<String>,
}

pub async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let endpoint = context.choice(None).endpoint;
    let result = launch::stop(&context.home, |server| match &args.name {
        Some(name) => server.name == *name || server.endpoint.url().port() == Some(name.parse().unwrap_or(0)),
        None => endpoint.as_ref().is_none_or(|endpoint| *endpoint == server.endpoint),
    })
    .await?;
    if let Some(name) = args.name.filter(|_| result.stopped.is_empty() && result.already_gone.is_empty()) {
        return Err(hinted(
            format!("`launch` started no server named `{name}`"),
            "`dsh-bench doctor` lists them",
        ));
    }
    context.emit(&result, || report::launch::stopped(&result))?;
    Ok(ExitCode::SUCCESS)
}
