//! What the page reads without changing anything.

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Panel;
use crate::dsh::install::Install;
use crate::ops::doctor::diagnose;
use crate::report::page::{self, Language};
use crate::store::{hinted, stats};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Numbered {
    pub id: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plots {
    model: Option<String>,
    #[serde(default)]
    chinese: bool,
}

impl Panel {
    /// Polled every second, so it contacts nothing.
    pub(super) fn status(&self) -> Result<Value> {
        let (proxy, settings) = (&self.proxy, self.proxy.settings());
        let (config, choice) = (&settings.config, &proxy.options.choice);
        let in_use = proxy.relays().pop();
        let model = in_use.as_ref().map(|relay| &relay.llm().facts.id);
        Ok(json!({
            "version": env!("CARGO_PKG_VERSION"),
            "preset": settings.trimmer.config().preset,
            "model": model.or(choice.model.as_ref()).or(config.model.as_ref()),
            "window": in_use.as_ref().and_then(|relay| relay.known_window()),
            "delegation": config.delegate.enabled.then_some(config.delegate.mode),
            "delegated": stats::read(&proxy.home).ok().map(|stats| stats.total),
            "configError": self.masked(proxy.config_error().into()),
            "revision": self.config_text().ok().map(|text| self.revision(&text)),
            "job": self.jobs.last(),
            "requests": proxy.journal.exchanges(),
            "log": self.masked(json!(proxy.journal.lines())),
        }))
    }

    pub(super) fn request(&self, Numbered { id }: Numbered) -> Result<Value> {
        let exchange = self.proxy.journal.exchanges().into_iter().find(|exchange| exchange.id == id);
        let exchange = exchange.ok_or_else(|| {
            hinted(format!("request {id} is no longer kept"), "set `proxy.capture` to keep requests on disk")
        })?;
        let [before, after] = [exchange.before(), exchange.after()].map(|json| json.parse::<Value>());
        Ok(self.masked(json!({"before": before?, "after": after?})))
    }

    pub(super) async fn plots(&self, Plots { model, chinese }: Plots) -> Result<Value> {
        let language = if chinese { Language::Chinese } else { Language::English };
        Ok(page::plots(&self.proxy.home, model.as_deref(), language).await?.into())
    }

    pub(super) async fn doctor(&self) -> Result<Value> {
        let diagnosis = diagnose(&self.proxy.home, &self.proxy.options.choice, &Install::locate(None)?).await;
        Ok(self.masked(json!(diagnosis)))
    }
}
