//! From a model to a DSH that uses it, and back.
//!
//! The caller finds or starts a server, calibrates, makes a [`Plan`], shows it, and applies it.

mod added;
mod candidates;
mod configure;
mod files;
mod settings;
mod subject;

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Serialize;

pub use self::candidates::{Candidate, candidates};
pub use self::configure::readable_folder;
use self::configure::{choose_port, configure};
pub use self::files::suggests_default;
use self::settings::Settings;
pub use self::subject::{Subject, open};
use super::doctor;
use super::probe::McpServer;
use crate::backend::{Access, Backend, ChatRequest, Message};
use crate::dsh::install::{Install, base_url};
use crate::dsh::patch::{Change, Changed};
use crate::dsh::route::Route;
use crate::dsh::rows;
use crate::engine::routing;
use crate::launch::shell::Shell;
use crate::store::calibration::{Profile, Verdict};
use crate::store::config::Config;
use crate::store::proxy_port::{self, Holder};
use crate::store::{Home, hinted};

/// Put on an error as its context, to say where `setup` stopped.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    Backend,
    Launch,
    Calibrate,
    Plan,
    Test,
    Write,
}

impl std::fmt::Display for Step {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("setup failed at the step `")?;
        self.serialize(&mut *f)?;
        f.write_str("`")
    }
}

/// What the user has chosen.
#[derive(Clone, Debug, Default)]
pub struct Wishes {
    pub profiles: Vec<String>,
    pub provider: Option<String>,
    pub make_default: bool,
    /// Folders that delegation may read, beside the one that DSH starts in.
    pub allow: Vec<PathBuf>,
    pub hook: bool,
    pub lean: bool,
    pub listen: Option<SocketAddr>,
    /// The working window, for a server that `launch` did not start.
    pub context: Option<u32>,
}

#[derive(Debug)]
pub struct Plan {
    home: Home,
    dsh: Install,
    settings: Settings,
    changes: Vec<Change>,
    /// `None` for an undo.
    connection: Option<Connection>,
    notes: Vec<String>,
}

#[derive(Debug)]
struct Connection {
    route: Route,
    profiles: Vec<String>,
    program: String,
    mcp_args: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub applied: bool,
    pub provider: Option<String>,
    pub model: Option<String>,
    pub profiles: Vec<String>,
    pub changes: Vec<Changed>,
    /// How long the test request took.
    pub test_seconds: Option<f64>,
    pub notes: Vec<String>,
}

/// config.toml as it would be had `setup` never run.
pub fn config_before_setup(home: &Home) -> Result<Config> {
    Settings::undone(home)?.config()
}

impl Plan {
    /// Writes nothing. What an earlier `setup` added to the same profiles is replaced.
    pub fn new(home: &Home, dsh: &Install, subject: Subject, wishes: &Wishes) -> Result<Self> {
        let mut notes = Vec::new();
        let mut settings = Settings::undone(home)?;
        configure(&mut settings, &subject, wishes)?;
        let mut mcp_args = rows::mcp_args(home.path());
        mcp_args.extend(subject.recipe.iter().map(|_| rows::LAUNCH_FLAG.into()));
        let mut route = match subject.direct {
            Some(route) => route,
            None => {
                choose_port(&mut settings, home, wishes)?;
                mcp_args.push(rows::PROXY_FLAG.into());
                routing::proxied(&settings.config()?, &subject.model)
            }
        };
        route.provider = files::free_name(dsh, wishes, &route.provider)?;
        notes.extend(route.warnings.clone());
        notes.extend(caution(&subject.model.id, subject.profile.as_ref(), wishes.make_default));

        // DSH's PATH need not be this one.
        let program = dunce::simplified(&std::env::current_exe()?).to_string_lossy().into_owned();
        let connection = Connection { route, profiles: wishes.profiles.clone(), program, mcp_args };
        let changes = files::additions(dsh, &connection, wishes, &mut notes)?;
        Ok(Self {
            home: home.clone(),
            dsh: dsh.clone(),
            settings,
            changes,
            connection: Some(connection),
            notes,
        })
    }

    /// Takes out of all profiles and of config.toml what `setup` added, unless it was edited since.
    pub fn undo(home: &Home, dsh: &Install) -> Result<Self> {
        let mut notes = Vec::new();
        let changes = files::removals(dsh, &mut notes)?;
        Ok(Self {
            home: home.clone(),
            dsh: dsh.clone(),
            settings: Settings::undone(home)?,
            changes,
            connection: None,
            notes,
        })
    }

    pub fn preview(&self) -> Outcome {
        let changes = [self.settings.change()].into_iter().chain(self.changes.iter().cloned());
        Outcome {
            applied: false,
            provider: self.connection.as_ref().map(|connection| connection.route.provider.clone()),
            model: self.connection.as_ref().map(|connection| connection.route.model.clone()),
            profiles: self
                .connection
                .as_ref()
                .map(|connection| connection.profiles.clone())
                .unwrap_or_default(),
            changes: changes.filter(Change::is_needed).map(|change| change.preview()).collect(),
            test_seconds: None,
            notes: self.notes.clone(),
        }
    }

    /// The test comes before DSH's files are touched, so a failed one leaves everything as it was.
    pub async fn apply(self) -> Result<Outcome> {
        let mut outcome = Outcome { applied: true, ..self.preview() };
        let trial = self.settings.save().context(Step::Write)?;
        if let Some(connection) = &self.connection {
            let began = std::time::Instant::now();
            connection.test(&self.home, &self.settings.config()?).await.context(Step::Test)?;
            outcome.test_seconds = Some(began.elapsed().as_secs_f64());
        }
        trial.keep();

        for change in self.changes.iter().filter(|change| change.is_needed()) {
            let folder = change.path.parent().and_then(|folder| folder.strip_prefix(self.dsh.home()).ok());
            let backups = self.home.join("backups").join(folder.unwrap_or("".as_ref()));
            let backup = change.write(&backups).context(Step::Write)?.backup;
            outcome
                .changes
                .iter_mut()
                .filter(|shown| shown.path == change.path)
                .for_each(|shown| shown.backup.clone_from(&backup));
            // This removes only folders that are left empty.
            let folders = change.path.ancestors().skip(1).take_while(|folder| *folder != self.dsh.home());
            let _ = folders.filter(|_| change.after.is_none()).try_for_each(std::fs::remove_dir);
        }
        for finding in outcome.profiles.iter().flat_map(|profile| doctor::file_findings(&self.dsh, profile)) {
            let note = format!("{}. To fix it, {}.", finding.message, finding.fix.unwrap_or_default());
            if !outcome.notes.contains(&note) {
                outcome.notes.push(note);
            }
        }
        Ok(outcome)
    }
}

impl Connection {
    /// Does what DSH will do: starts the MCP server by its row, and sends a request along the route.
    async fn test(&self, home: &Home, config: &Config) -> Result<()> {
        let args = Vec::from_iter(self.mcp_args.iter().filter(|arg| *arg != rows::LAUNCH_FLAG).cloned());
        let _server =
            McpServer::start(&self.program, &args).await.context("the MCP server does not start")?;
        let address = base_url(&self.route.body).context("the route has no address")?;
        let access = if address == config.proxy.endpoint() {
            // The server only logs why it has no proxy, and the request must reach no other program.
            if proxy_port::holder(home, config.proxy.listen) != Holder::Proxy {
                let hint = format!("`dsh-bench serve --listen {}` says why", config.proxy.listen);
                return Err(hinted(format!("the proxy did not start at {address}"), hint));
            }
            Access { api_key: config.proxy.token.clone(), ..Default::default() }
        } else {
            config.access(Some(&address))
        };
        let request = ChatRequest {
            plain: true,
            ..ChatRequest::new(&self.route.model, vec![Message::user("Say hello.")], 8)
        };
        Backend::connect(&address, &access).await?.stream(&request).await?.collect().await?;
        Ok(())
    }
}

fn caution(model: &str, profile: Option<&Profile>, is_default: bool) -> Option<String> {
    let role = if is_default { ", though it is now DSH's default" } else { "" };
    match profile.and_then(|profile| profile.evidence.verdict) {
        Some(Verdict::Agent) => None,
        Some(Verdict::Delegate) => Some(format!("{model} is fit for delegation but not as an agent{role}.")),
        Some(Verdict::Unfit) => Some(format!("{model} was unfit both as an agent and for delegation{role}.")),
        Some(Verdict::Unknown) | None => {
            Some(format!("{model} has no verdict yet: run `dsh-bench {}`.", Shell::NATIVE.word(model)))
        }
    }
}
