//! The command line: arguments, and one file a command.

mod ask;
mod context;
mod delegate;
pub mod experiment;
mod hook;
mod interrupt;
mod launch;
mod list;
mod patterns;
mod route;
mod scan;
mod serve;
mod stats;
mod stop;
mod tools;
mod transform;
mod trim;
mod verify;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

pub use context::Context;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    global: context::Global,
}

macro_rules! commands {
    ($($(#[$help:meta])* $name:ident => $module:ident,)*) => {
        #[derive(Subcommand)]
        enum Command {
            $($(#[$help])* $name($module::Args),)*
        }

        impl Command {
            async fn run(self, context: &Context) -> Result<ExitCode> {
                match self {
                    $(Self::$name(args) => Box::pin($module::run(args, context)).await,)*
                }
            }
        }
    };
}

commands! {
    /// Test tool calls on scenarios or BFCL files, and whether trimming hurts them
    Tools => tools,
    /// Print the YAML that points DSH at a model
    Route => route,
    /// Run the proxy that fits DSH's requests to a local model
    Serve => serve,
    /// Print a request file as the proxy would trim it
    Trim => trim,
    /// Check that trimming happened and broke nothing
    Verify => verify,
    /// Find GGUF files, and whether they fit the free memory
    Scan => scan,
    /// Start llama-server, Ollama or a configured server
    Launch => launch,
    /// End the servers that `launch` started
    Stop => stop,
    /// Fold a log into its distinct messages and count them, with no model
    Patterns => patterns,
    /// Have a local model classify, answer from, extract from, summarise or search bulk material
    Delegate => delegate,
    /// Translate, rewrite or summarise files with a local model, keeping their structure
    Transform => transform,
    /// Remind DSH to delegate after a long read (a PostToolUse hook)
    Hook => hook,
    /// Show the totals of delegated work
    Stats => stats,
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let json = cli.global.json;
    let workers = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build();
    let outcome = runtime.map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(run(cli));
        // A thread that is reading stdin or hashing a file must not hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|error| context::fail(&error, json))
}

async fn run(cli: Cli) -> Result<ExitCode> {
    let context = Context::new(cli.global)?;
    match cli.command {
        Some(command) => command.run(&context).await,
        None => list::run(&context).await,
    }
}
