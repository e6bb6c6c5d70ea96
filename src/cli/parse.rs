//! From what was typed to the arguments, with help for a mistyped command.

use std::any::TypeId;
use std::path::PathBuf;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, Command, CommandFactory, FromArgMatches};

use super::Cli;
use crate::launch::shell::typed_path;

/// Any first word may be a model, so clap can't tell a mistyped command by itself.
pub fn parse() -> Cli {
    let refuse =
        |message: String| -> ! { Cli::command().error(ErrorKind::InvalidSubcommand, message).exit() };
    let matches = expanding_tildes(Cli::command()).try_get_matches().unwrap_or_else(|error| {
        let first = std::env::args_os().nth(1).and_then(|word| word.into_string().ok()).unwrap_or_default();
        match similar_command(&first).filter(|_| error.kind() == ErrorKind::UnknownArgument) {
            Some(command) => refuse(format!("there is no command `{first}`; did you mean `{command}`?")),
            None => error.exit(),
        }
    });
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let model = cli.calibrate.flags.model.as_deref();
    if let Some(first) = model.filter(|_| !cli.stray.is_empty() || cli.command.is_some()) {
        let next = similar_command(first)
            .map_or("a command comes first, and its model after it".into(), |command| {
                format!("did you mean `{command}`?")
            });
        refuse(format!("there is no command `{first}`; {next}"));
    }
    let is_typed = |flag: &&str| matches.value_source(flag) == Some(ValueSource::CommandLine);
    if let Some(flag) = ["budget", "seed", "context", "provider", "strategy"]
        .into_iter()
        .find(is_typed)
        .filter(|_| model.is_none())
    {
        refuse(format!("`--{flag}` goes with a model, or after a command"));
    }
    cli
}

pub fn similar_command(word: &str) -> Option<String> {
    let commands = Cli::command();
    let distances = commands
        .get_subcommands()
        .map(|command| (strsim::damerau_levenshtein(word, command.get_name()), command.get_name()));
    let (distance, name) = distances.min()?;
    (1..=1 + name.len() / 6).contains(&distance).then(|| name.into())
}

/// cmd and PowerShell 5 pass `~` on as it is, and so does bash after `=`.
fn expanding_tildes(command: Command) -> Command {
    let expanding = |arg: Arg| match arg.get_value_parser().type_id() == TypeId::of::<PathBuf>() {
        true => arg.value_parser(PathBufValueParser::new().map(|path| typed_path(&path))),
        false => arg,
    };
    command.mut_args(expanding).mut_subcommands(expanding_tildes)
}
