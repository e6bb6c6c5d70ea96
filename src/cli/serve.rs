//! `dsh-bench serve`: the proxy, until Ctrl-C.

use std::net::SocketAddr;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use tokio::net::TcpListener;

use super::Context;
use super::interrupt::on_interrupt;
use crate::engine::session::Choice;
use crate::serve::panel;
use crate::serve::proxy::{Options, Proxy};
use crate::store::config::trim::Preset;
use crate::store::{captures, hinted};

const NOTE_DELAY: Duration = Duration::from_millis(10);

#[derive(clap::Args)]
pub struct Args {
    /// Where to listen [default: `proxy.listen` in config.toml, else 127.0.0.1:8787]
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<SocketAddr>,
    /// How much to trim [default: `trim.preset` in config.toml, else light]
    #[arg(long)]
    preset: Option<Preset>,
    /// Save each request before and after trimming, for `dsh-bench verify`
    #[arg(long)]
    capture: bool,
    /// The model for requests that name none that the server has
    #[arg(long)]
    model: Option<String>,
    /// The working window in tokens [default: the calibrated one]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(256..))]
    context: Option<u32>,
    /// What clients must send as their API key. Needed to listen beyond this machine
    #[arg(long, env = "DSH_BENCH_PROXY_TOKEN", hide_env_values = true)]
    token: Option<String>,
}

pub async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let choice = Choice { context: args.context, ..context.choice(args.model.as_deref()) };
    let token = args.token.filter(|token| !token.is_empty()).map(Into::into);
    let options = Options { choice, preset: args.preset, capture: args.capture, token };
    let proxy = Proxy::new(context.home.clone(), options, background_notes())?;
    let settings = proxy.settings();
    let address = args.listen.unwrap_or(settings.config.proxy.listen);
    proxy.check_address(address)?;
    let listener = TcpListener::bind(address).await.map_err(|error| {
        hinted(
            format!("can't listen on {address}: {error}"),
            "stop what uses that port, or choose one with `--listen`",
        )
    })?;
    let stop = on_interrupt()?;
    let url = format!("http://{}/v1", listener.local_addr()?);
    let preset = settings.trimmer.config().preset;
    context.note(format!("Listening on {url} with preset {}. Ctrl-C stops it.", preset.name()));
    context.note(format!("The panel is at http://{}/", listener.local_addr()?));
    if proxy.captures(&settings) {
        context.note(format!("Requests are saved in {}.", captures::folder(&context.home).display()));
    }
    if context.json {
        context.write(format!("{}\n", json!({"url": url, "preset": preset})))?;
    }
    let warming = proxy.clone();
    tokio::spawn(async move { warming.warm_up().await });
    panel::serve(proxy, listener, stop.cancelled()).await?;
    Ok(ExitCode::SUCCESS)
}

/// Prints from a thread of its own, and drops lines sooner than let a blocked console hold up a request.
fn background_notes() -> impl Fn(&str) + Send + Sync {
    let (sender, lines) = std::sync::mpsc::sync_channel::<String>(256);
    std::thread::spawn(move || {
        while let Ok(first) = lines.recv() {
            // Under load, waking this thread for each line would cost a tenth of a request.
            std::thread::sleep(NOTE_DELAY);
            [first].into_iter().chain(lines.try_iter()).for_each(|line| super::context::note(&line));
        }
    });
    move |line| drop(sender.try_send(line.into()))
}
