//! What every command gets: the global flags, resolved, and the way to print.

use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use crate::backend::Endpoint;
use crate::engine::session::{Choice, Session};
use crate::report::terminal::printable;
use crate::store::config::Config;
use crate::store::{Home, hint_of};

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The model server, and then the only address contacted [default: OLLAMA_HOST and the usual local ports]
    #[arg(long, global = true, value_name = "URL")]
    endpoint: Option<String>,
    /// The server's API key
    #[arg(long, global = true, value_name = "KEY", env = "DSH_BENCH_API_KEY", hide_env_values = true)]
    api_key: Option<String>,
    /// Where calibration.json and config.toml are [default: DSH_BENCH_HOME, else the platform's data folder]
    #[arg(long, global = true, value_name = "DIR")]
    home: Option<PathBuf>,
    /// Print one JSON document on stdout
    #[arg(long, global = true)]
    pub json: bool,
}

pub struct Context {
    pub home: Home,
    pub json: bool,
    choice: Choice,
}

impl Context {
    pub fn new(global: Global) -> Result<Self> {
        // Parsed here, since clap would echo a URL that holds a password.
        let endpoint = global.endpoint.map(|text| text.parse::<Endpoint>());
        let endpoint = endpoint.transpose().map_err(|why| usage(format!("`--endpoint`: {why}")))?;
        let api_key = global.api_key.filter(|key| !key.trim().is_empty()).map(Into::into);
        let home = Home::locate(global.home.or_else(|| std::env::var_os("DSH_BENCH_HOME").map(Into::into)))?;
        Ok(Self { home, json: global.json, choice: Choice { endpoint, api_key, ..Default::default() } })
    }

    pub fn config(&self) -> Result<Config> {
        Config::load(&self.home)
    }

    pub fn choice(&self, model: Option<&str>) -> Choice {
        Choice { model: model.map(Into::into), ..self.choice.clone() }
    }

    pub async fn session(&self, config: &Config, model: Option<&str>) -> Result<Session> {
        Session::open(&self.home, config, &self.choice(model)).await
    }

    /// Prints a result: as JSON with `--json`, else as `text` renders it, with no terminal controls.
    pub fn emit(&self, result: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        let output = if self.json { serde_json::to_string_pretty(result)? } else { printable(&text()) };
        self.write(format!("{}\n", output.trim_end_matches('\n')))
    }

    /// Writes bytes to stdout as they are. A closed pipe is not an error.
    pub fn write(&self, bytes: impl AsRef<[u8]>) -> Result<()> {
        let mut stdout = std::io::stdout().lock();
        match stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush()) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// A line for the person, on stderr.
    pub fn note(&self, text: impl AsRef<str>) {
        note(text.as_ref());
    }
}

pub fn note(text: &str) {
    let _ = writeln!(std::io::stderr(), "{}", printable(text));
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

/// An error in what was typed, which exits with 2.
pub fn usage(message: impl Into<String>) -> anyhow::Error {
    Usage(message.into()).into()
}

pub fn fail(error: &anyhow::Error, json: bool) -> ExitCode {
    let hint = hint_of(error);
    note(&format!("error: {error:#}"));
    if let Some(hint) = &hint {
        note(&format!("hint: {hint}"));
    }
    if json {
        let document = serde_json::json!({"error": format!("{error:#}"), "hint": hint});
        let _ = writeln!(std::io::stdout(), "{document}");
    }
    ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
}
