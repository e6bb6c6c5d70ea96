//! Model servers and model files: which there are, and which the page may contact.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::future::join_all;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Panel;
use crate::backend::{self, Backend, Endpoint};
use crate::engine::guard::remote;
use crate::engine::listing;
use crate::engine::session::Choice;
use crate::launch::{self, scan::scan};
use crate::ops::setup::readable_folder;
use crate::store::config::Config;
use crate::store::hinted;

const LISTING_PATIENCE: Duration = Duration::from_secs(15);

/// A model, as the page names it.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Served {
    pub endpoint: Endpoint,
    pub model: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Servers {
    /// An address that the user has typed.
    also: Option<Endpoint>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scan {
    folder: Option<PathBuf>,
    context: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stop {
    pid: u32,
}

impl Panel {
    /// The settings for contacting an address that the page names. Keys go only where the commands send them.
    pub(super) async fn reach(&self, Served { endpoint, model }: Served) -> Result<(Config, Choice)> {
        let (mut config, flags) = (self.proxy.settings().config.clone(), &self.proxy.options.choice);
        if let Some(only) = flags.endpoint.as_ref().filter(|only| **only != endpoint) {
            return Err(hinted(
                format!("this proxy was started for {only}, and contacts no other server"),
                "start it without `--endpoint`",
            ));
        }
        let is_known = self.knows(&endpoint, &config)?;
        if !is_known {
            remote::check_endpoint(&endpoint, &config.guard).await?;
            (config.api_key, config.headers, config.model) = Default::default();
        }
        let api_key = flags.api_key.clone().filter(|_| is_known);
        Ok((config, Choice { endpoint: Some(endpoint), api_key, model, context: flags.context }))
    }

    /// Whether the user has named this server outside the page, or left it to be found.
    pub(super) fn knows(&self, endpoint: &Endpoint, config: &Config) -> Result<bool> {
        Ok(match self.proxy.options.choice.endpoint(config) {
            Some(named) => named == endpoint,
            None => {
                backend::default_endpoints().contains(endpoint)
                    || launch::running(&self.proxy.home)?.iter().any(|server| server.endpoint == *endpoint)
            }
        })
    }

    pub(super) async fn servers(&self, Servers { also }: Servers) -> Result<Value> {
        let (settings, flags) = (self.proxy.settings(), &self.proxy.options.choice);
        let launched = launch::running(&self.proxy.home)?;
        let mut endpoints = match flags.endpoint(&settings.config) {
            Some(named) => vec![named.clone()],
            None => flags.backends(&settings.config).await.into_iter().map(|(found, _)| found).collect(),
        };
        for endpoint in launched.iter().map(|server| server.endpoint.clone()).chain(also) {
            if !endpoints.contains(&endpoint) {
                endpoints.push(endpoint);
            }
        }
        let rows = endpoints.iter().map(async |endpoint| {
            let listed = tokio::time::timeout(LISTING_PATIENCE, self.list(endpoint)).await;
            let mut row = (listed.context("the server does not answer").flatten())
                .unwrap_or_else(|error| json!({"models": [], "notes": [], "problem": self.problem(&error)}));
            let ours = launched.iter().find(|server| server.endpoint == *endpoint);
            row["endpoint"] = json!(endpoint);
            row["pid"] = json!(ours.map(|server| server.identity.pid));
            row
        });
        let commands = Vec::from_iter(settings.config.launch.commands.keys());
        Ok(json!({"servers": join_all(rows).await, "commands": commands}))
    }

    async fn list(&self, endpoint: &Endpoint) -> Result<Value> {
        let (config, choice) = self.reach(Served { endpoint: endpoint.clone(), model: None }).await?;
        let began = Instant::now();
        Backend::connect(endpoint, &choice.access(&config)).await?;
        let latency = began.elapsed();
        let listing = listing::list(&self.proxy.home, &config, &choice).await?;
        let mut row = json!(listing.backends.first());
        row["latencyMs"] = json!(latency.as_secs_f64() * 1000.0);
        row["notes"] = json!(listing.notes);
        Ok(row)
    }

    pub(super) fn scan(&self, Scan { folder, context }: Scan) -> Result<Value> {
        let folder = folder.as_deref().map(readable_folder).transpose()?;
        let found = scan(folder.as_slice(), checked(context)?, &self.proxy.settings().config.launch);
        Ok(serde_json::to_value(found)?)
    }

    pub(super) async fn stop(&self, Stop { pid }: Stop) -> Result<Value> {
        let ended = launch::stop(&self.proxy.home, |server| server.identity.pid == pid).await?;
        ended.stopped.iter().for_each(|server| self.proxy.journal.log(format!("stopped {}", server.name)));
        Ok(json!({"stopped": ended.stopped.len()}))
    }
}

/// To llama-server a context of 0 means the whole native one, which the fit check would take for none.
pub fn checked(context: Option<u32>) -> Result<Option<u32>> {
    match context {
        Some(..256) => {
            Err(hinted("a context has at least 256 tokens", "leave it empty for the largest that fits"))
        }
        context => Ok(context),
    }
}
