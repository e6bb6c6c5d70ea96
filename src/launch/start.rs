//! Start a server and wait until it answers. One that does not is ended again.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::Child;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::Serialize;

use super::fit::{Fit, Grade};
use super::{Plan, process};
use crate::backend::{self, Backend};
use crate::store::config::Config;
use crate::store::processes::{self, Server};
use crate::store::{Home, atomic, hinted, text};

const POLL: Duration = Duration::from_millis(100);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const LAST_LINES: usize = 15;
const LAST_BYTES: i64 = 16 << 10;

/// The model may freeze the machine, and nobody has agreed to that yet.
#[derive(Debug, thiserror::Error)]
#[error("this may freeze the desktop: the model {0}")]
pub struct Risky(pub Fit);

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Launched {
    #[serde(flatten)]
    pub plan: Plan,
    /// False if the server was there already. It then runs with its own settings, not the plan's.
    pub started: bool,
    pub pid: Option<u32>,
    pub log: Option<PathBuf>,
}

/// Dropping the future before it is done ends the server.
pub async fn start(plan: Plan, allow_risky: bool, home: &Home, config: &Config) -> Result<Launched> {
    let log = home.join(format!("logs/server-{}.log", plan.endpoint.url().port().unwrap_or_default()));
    // A second launch on the port waits here, and then finds the first one's server.
    let _turn = tokio::task::spawn_blocking({
        let log = log.clone();
        move || atomic::lock(&log)
    })
    .await??;

    let mut starting = None;
    let deadline = Instant::now() + Duration::from_secs(config.launch.wait_seconds.clamp(1, 86_400));
    loop {
        match (probe(&plan, config).await, &mut starting) {
            (Port::Ready, _) => break,
            (Port::Taken(by), None) => {
                return Err(hinted(
                    by,
                    "choose another port with `--port`, or end it; `dsh-bench stop` ends ours",
                ));
            }
            (Port::Free, None) => {
                if let Some(fit) = plan.fit.as_ref().filter(|fit| fit.grade == Grade::Risky && !allow_risky) {
                    return Err(Risky(fit.clone()).into());
                }
                starting = Some(Starting::spawn(&plan, &log, home)?);
            }
            (_, Some(starting)) => starting.check_alive()?,
            (Port::Loading, None) => {}
        }
        if Instant::now() > deadline {
            let what = format!("did not answer at {} within {} s", plan.endpoint, config.launch.wait_seconds);
            let lines = if starting.is_some() { last_lines(&log) } else { String::new() };
            let hint =
                "allow more time with `--wait SECONDS`, or `wait_seconds` under [launch] in config.toml";
            return Err(hinted(format!("{} {what}{lines}", plan.name), hint));
        }
        tokio::time::sleep(POLL).await;
    }
    let pid = starting.map(Starting::keep).transpose()?;
    Ok(Launched { plan, started: pid.is_some(), pid, log: pid.map(|_| log) })
}

enum Port {
    Free,
    Loading,
    Ready,
    Taken(String),
}

async fn probe(plan: &Plan, config: &Config) -> Port {
    let endpoint = &plan.endpoint;
    let ask = async {
        let backend = Backend::connect(endpoint, &config.access(Some(endpoint))).await?;
        match &plan.model {
            Some(model) => backend.model(model).await.map(drop),
            None => Ok(()),
        }
    };
    match tokio::time::timeout(PROBE_TIMEOUT, ask).await {
        Ok(Ok(()) | Err(backend::Error::RefusedKey)) => Port::Ready,
        Ok(Err(backend::Error::Unreachable { .. })) => Port::Free,
        Ok(Err(backend::Error::Loading)) => Port::Loading,
        Ok(Err(backend::Error::UnknownModel { .. })) => {
            Port::Taken(format!("{endpoint} serves another model"))
        }
        _ => Port::Taken(format!("another program listens at {endpoint}")),
    }
}

/// A server that has not answered yet. It is ended on drop, unless kept.
struct Starting<'a> {
    child: Option<Child>,
    server: Server,
    home: &'a Home,
}

impl<'a> Starting<'a> {
    fn spawn(plan: &Plan, log: &Path, home: &'a Home) -> Result<Self> {
        let output = File::create(log).with_context(|| format!("can't write {}", log.display()))?;
        let (child, identity) = process::spawn(plan.to_command().stdout(output.try_clone()?).stderr(output))
            .with_context(|| format!("can't run {}", plan.command[0]))?;
        let server = Server {
            name: plan.name.clone(),
            endpoint: plan.endpoint.clone(),
            log: log.into(),
            recipe: plan.recipe.clone(),
            identity,
        };
        let starting = Self { child: Some(child), server, home };
        // At once, so that `stop` finds it even if this program is killed.
        processes::remember(home, &starting.server)?;
        Ok(starting)
    }

    fn check_alive(&mut self) -> Result<()> {
        let Server { name, log, identity, .. } = &self.server;
        match self.child.as_mut().map(Child::try_wait).transpose()?.flatten() {
            // A launcher may leave the server running in the background.
            Some(status) if !(status.success() && process::is_running(identity)) => Err(hinted(
                format!("{name} ended before it answered ({status}){}", last_lines(log)),
                format!("its whole log is {}", log.display()),
            )),
            _ => Ok(()),
        }
    }

    fn keep(mut self) -> Result<u32> {
        let identity = &mut self.server.identity;
        *identity = process::identify(identity.pid, identity.token.clone());
        processes::remember(self.home, &self.server)?;
        // A caller that lives on, as the panel does, would otherwise be left with a zombie.
        self.child.take().map(|mut child| std::thread::spawn(move || child.wait()));
        Ok(self.server.identity.pid)
    }
}

impl Drop for Starting<'_> {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take()
            && process::end(&self.server.identity)
        {
            // Nothing more can be done here, and `stop` clears a record that stays.
            let _ = (child.try_wait(), processes::forget(self.home, &self.server));
        }
    }
}

fn last_lines(log: &Path) -> String {
    let read_end = || {
        let mut file = BufReader::new(File::open(log)?);
        // A character that is cut in two would mislead the decoder, and Windows programs write in a code page.
        if file.seek(SeekFrom::End(-LAST_BYTES)).is_ok() {
            file.skip_until(b'\n')?;
        }
        std::io::read_to_string(text::decode(file.take(LAST_BYTES.unsigned_abs()))?)
    };
    let text = read_end().unwrap_or_default();
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    match &lines[lines.len().saturating_sub(LAST_LINES)..] {
        [] => String::new(),
        last => format!("; its last lines:\n  {}", last.join("\n  ")),
    }
}
