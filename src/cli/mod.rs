//! The command line: arguments, and one file a command.

mod ask;
mod calibrate;
mod compare;
mod completions;
mod context;
mod delegate;
mod doctor;
mod experiment;
mod hook;
mod interrupt;
mod launch;
mod list;
mod mcp;
mod parse;
mod patterns;
mod recall;
mod report;
mod route;
mod scan;
mod serve;
mod setup;
mod speed;
mod stats;
mod stop;
mod tools;
mod transform;
mod trim;
mod verify;
mod window;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::backend::Error;
use crate::store::Hinted;
use context::Context;
use parse::{parse, similar_command};

const USAGE: &str = "dsh-bench                    list the servers and their models
       dsh-bench MODEL [OPTIONS]    calibrate a model and print its route
       dsh-bench COMMAND [OPTIONS]";

#[derive(Parser)]
#[command(version, about, override_usage = USAGE)]
struct Cli {
    #[command(flatten)]
    calibrate: calibrate::Args,
    /// Whatever follows a mistyped command, so that the error can name the right one.
    #[arg(hide = true)]
    stray: Vec<String>,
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
    /// Measure the context window: native, in force, overflow and usable length
    Window => window,
    /// Measure prefill, decode and time to first token, by prompt length and concurrency
    Speed => speed,
    /// Measure classification recall by chunk size and answer shape
    Recall => recall,
    /// Test tool calls on scenarios or BFCL files, and whether trimming hurts them
    Tools => tools,
    /// Put models or runs side by side, and tell real differences from noise
    Compare => compare,
    /// Write what was measured as one HTML, Markdown or CSV file
    Report => report,
    /// Print the YAML that points DSH at a model
    Route => route,
    /// Connect a model to DSH: launch it, calibrate it, and add the route and the MCP server
    Setup => setup,
    /// Find what keeps DSH from working with a local model, and say how to fix it
    Doctor => doctor,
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
    /// Offer delegation and text chores to an agent, as an MCP server on stdio
    Mcp => mcp,
    /// Have a local model classify, answer from, extract from, summarise or search bulk material
    Delegate => delegate,
    /// Translate, rewrite or summarise files with a local model, keeping their structure
    Transform => transform,
    /// Remind DSH to delegate after a long read (a PostToolUse hook)
    Hook => hook,
    /// Show the totals of delegated work
    Stats => stats,
    /// Print a shell's completion script
    Completions => completions,
}

pub fn main() -> ExitCode {
    let cli = parse();
    let json = cli.global.json;
    let workers = match cli.command {
        // Handing a request from thread to thread costs a quarter of all that the proxy adds.
        Some(Command::Serve(_)) => 1,
        _ => std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4)),
    };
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
        None if cli.calibrate.flags.model.is_none() => list::run(&context).await,
        None => {
            let meant = cli.calibrate.flags.model.as_deref().and_then(similar_command);
            let outcome = Box::pin(calibrate::run(cli.calibrate, &context)).await;
            let has_no_model = |error: &anyhow::Error| {
                matches!(error.downcast_ref(), Some(Error::UnknownModel { .. } | Error::Unreachable { .. }))
                    || error.is::<Hinted>()
            };
            match (outcome, meant) {
                (Err(error), Some(command)) if has_no_model(&error) => {
                    Err(context::usage(format!("{error:#}\nhint: did you mean `dsh-bench {command}`?")))
                }
                (outcome, _) => outcome,
            }
        }
    }
}
