//! `dsh-bench launch`

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::Result;

use super::context::usage;
use super::interrupt::unless_interrupted;
use super::{Context, ask};
use crate::backend::Endpoint;
use crate::launch::{self, Launched, Plan, Risky, Target};
use crate::report;
use crate::report::terminal::Progress;
use crate::store::config::Config;
use crate::store::hinted;

#[derive(clap::Args)]
pub struct Args {
    /// A GGUF file or its name in `scan`, `ollama`, or a name under [launch.commands] in config.toml
    target: String,
    #[command(flatten)]
    server: ServerArgs,
    /// Print the command and start nothing
    #[arg(long)]
    dry_run: bool,
}

/// How a server is started. `setup` takes these too.
#[derive(clap::Args)]
pub struct ServerArgs {
    /// The context window [default for a file: the largest that fits]
    #[arg(long, value_name = "TOKENS", value_parser = clap::value_parser!(u32).range(256..))]
    pub context: Option<u32>,
    /// The port to start the server on [default: that of --endpoint, else 8090, or 11434 for Ollama]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    port: Option<u16>,
    /// How long the server may take to answer [default: 120]
    #[arg(long, value_name = "SECONDS")]
    wait: Option<u64>,
    /// Start a model that would take over 80% of the free memory
    #[arg(long)]
    allow_risky: bool,
}

pub async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let config = context.config()?;
    let plan = args.server.plan(&Target::named(&args.target, &config.launch)?, &config, context).await?;
    if args.dry_run {
        context.emit(&plan, || report::launch::plan(&plan))?;
    } else {
        let launched = unless_interrupted(args.server.start(plan, &config, context)).await?;
        context.emit(&launched, || report::launch::launched(&launched))?;
    }
    Ok(ExitCode::SUCCESS)
}

impl ServerArgs {
    pub fn is_unset(&self) -> bool {
        self.context.is_none() && self.port.is_none()
    }

    pub async fn plan(&self, target: &Target, config: &Config, context: &Context) -> Result<Plan> {
        let endpoint = match (context.choice(None).endpoint, self.port.map(Endpoint::loopback)) {
            (Some(named), Some(port)) if named != port => {
                return Err(usage("`--port` and `--endpoint` differ"));
            }
            (named, port) => named.or(port),
        };
        // A second copy on the usual port would take the memory twice.
        let running = launch::running(&context.home)?
            .into_iter()
            .find(|server| server.recipe.target == target.argument());
        let endpoint = endpoint.or(running.map(|server| server.endpoint));
        Plan::new(target, endpoint.as_ref(), self.context, &config.launch).await
    }

    /// Asks before a risky start, if somebody is there to answer.
    pub async fn start(&self, plan: Plan, config: &Config, context: &Context) -> Result<Launched> {
        const HINT: &str = "close other programs, lower `--context`, or accept that with `--allow-risky`";
        let mut config = config.clone();
        config.launch.wait_seconds = self.wait.unwrap_or(config.launch.wait_seconds);
        let mut allow_risky = self.allow_risky;
        loop {
            let progress = Progress::start();
            progress.show(&format!("Starting {} at {}", plan.name, plan.endpoint));
            let outcome = launch::start(plan.clone(), allow_risky, &context.home, &config).await;
            drop(progress);
            match outcome {
                Err(error) if error.is::<Risky>() => {
                    let question = format!("Warning: {error}. Start it anyway?");
                    allow_risky =
                        std::io::stdin().is_terminal() && ask::confirm(&question, false, HINT).await?;
                    if !allow_risky {
                        return Err(hinted(error.to_string(), HINT));
                    }
                }
                outcome => return outcome,
            }
        }
    }
}
