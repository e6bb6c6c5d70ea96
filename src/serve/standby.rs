//! What the MCP server keeps running beside itself, so that starting DSH is all it takes.

use std::convert::Infallible;
use std::fs::File;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::net::TcpListener;

use super::panel;
use super::proxy::{Options, Proxy};
use crate::backend::{self, Backend};
use crate::engine::session::Choice;
use crate::launch::{self, Plan};
use crate::store::config::Config;
use crate::store::{Home, proxy_port};

/// How soon a second DSH window takes over the port. DSH retries a refused request after half a second.
const RETRY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug)]
pub struct Duties {
    /// Serve the proxy whenever no other process does.
    pub proxy: bool,
    /// Start the server that `launch.with_dsh` names, if it is not running.
    pub launch: bool,
}

/// Takes the port now if it is free, since DSH may send its first request as soon as the MCP server answers.
/// The future that it returns does the work. A failure is only logged, so that the MCP tools stay.
pub async fn stand_by(
    duties: Duties,
    home: &Home,
    choice: Choice,
    log: impl Fn(&str),
) -> impl Future<Output = Infallible> {
    let claim = match duties.proxy {
        true => Some(Claim::new(home, choice).await),
        false => None,
    };
    async move {
        // Meanwhile requests wait in the port's queue, which is better than failing.
        if duties.launch
            && let Err(error) = revive(home).await
        {
            log(&format!("the model server was not started: {error:#}"));
        }
        if let Some(claim) = claim
            && let Err(error) = async { claim?.serve().await }.await
        {
            log(&format!("the proxy is not running: {error:#}"));
        }
        std::future::pending().await
    }
}

/// A proxy, with its port if no other process has it.
struct Claim {
    proxy: Arc<Proxy>,
    address: SocketAddr,
    port: Option<(TcpListener, Option<File>)>,
}

impl Claim {
    async fn new(home: &Home, choice: Choice) -> Result<Self> {
        // Our stderr is DSH's. The lines for each request stay in the proxy's journal.
        let proxy = Proxy::new(home.clone(), Options { choice, ..Default::default() }, |_| {})?;
        let address = proxy.settings().config.proxy.listen;
        proxy.check_address(address)?;
        let mut claim = Self { proxy, address, port: None };
        claim.try_port().await;
        Ok(claim)
    }

    async fn try_port(&mut self) {
        let listener = TcpListener::bind(self.address).await.ok();
        self.port =
            listener.map(|listener| (listener, proxy_port::hold(&self.proxy.home, self.address.port())));
    }

    async fn serve(mut self) -> Result<()> {
        loop {
            if let Some((listener, _held)) = self.port {
                return panel::serve(self.proxy, listener, std::future::pending()).await;
            }
            tokio::time::sleep(RETRY).await;
            self.try_port().await;
        }
    }
}

async fn revive(home: &Home) -> Result<()> {
    let config = &Config::load(home)?;
    let (Some(target), Some(endpoint)) = (&config.launch.with_dsh, &config.endpoint) else { return Ok(()) };
    if let Err(backend::Error::Unreachable { .. } | backend::Error::Loading) =
        Backend::connect(endpoint, &config.access(Some(endpoint))).await
    {
        launch::start(Plan::with_dsh(target, config).await?, false, home, config).await?;
    }
    Ok(())
}
