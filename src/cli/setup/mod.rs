//! `dsh-bench setup`

mod model;
mod questions;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};

use super::interrupt::unless_interrupted;
use super::launch::ServerArgs;
use super::{Context, ask};
use crate::dsh::install::Install;
use crate::launch;
use crate::ops::setup::{Outcome, Plan, Step};
use crate::report::setup::{diffs, written};
use crate::report::terminal::Progress;

const UNATTENDED: &str = "run it in a terminal, or take the proposed answers with `--yes`";

#[derive(clap::Args)]
pub struct Args {
    /// A model that is being served, a GGUF file, or anything else that `launch` takes [default: ask]
    #[arg(conflicts_with = "undo")]
    model: Option<String>,
    /// Ask nothing, and take the proposed answers
    #[arg(long, short)]
    yes: bool,
    /// Show the changes; start, measure and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Take out what `setup` added, from all profiles
    #[arg(long)]
    undo: bool,
    /// DSH's home [default: DSH_HOME, else ~/.dsh]
    #[arg(long, value_name = "DIR")]
    dsh_home: Option<PathBuf>,
    /// DSH's profiles to set up [proposed: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',', conflicts_with = "undo")]
    profile: Vec<String>,
    /// Make this DSH's default model [proposed: only if DSH has no other]
    #[arg(long, conflicts_with = "no_default")]
    default: bool,
    /// Leave DSH's default model as it is
    #[arg(long)]
    no_default: bool,
    /// A folder that delegation may read, beside the one that DSH starts in
    #[arg(long, value_name = "DIR")]
    allow: Vec<PathBuf>,
    /// Add the hook that suggests delegating after a long read
    #[arg(long)]
    hook: bool,
    /// Add the eight-tool preset, and select it
    #[arg(long)]
    lean: bool,
    /// Point DSH at the server itself, not at the proxy
    #[arg(long, conflicts_with = "listen")]
    direct: bool,
    /// The provider's name in DSH [default: local-proxy]
    #[arg(long, value_name = "NAME", value_parser = super::calibrate::provider_name)]
    provider: Option<String>,
    /// The proxy's address [default: 127.0.0.1:8787, or the next free port]
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<SocketAddr>,
    /// How long to calibrate a model that has no fresh profile
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = super::experiment::duration)]
    budget: Duration,
    /// Leave the calibration for later
    #[arg(long, conflicts_with = "budget")]
    no_calibrate: bool,
    #[command(flatten)]
    server: ServerArgs,
}

pub async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let dsh = Install::locate(args.dsh_home.as_deref())?;
    let mut launched = None;
    let outcome = unless_interrupted(async {
        let plan = match args.undo {
            true => Plan::undo(&context.home, &dsh),
            false => {
                // Questions come first, so that nobody has to sit through the calibration.
                let wishes = questions::wishes(&args, &dsh, context).await?;
                let subject = model::prepare(&args, context, &mut launched).await?;
                Plan::new(&context.home, &dsh, subject, &wishes)
            }
        };
        carry_out(plan.context(Step::Plan)?, &args, context).await
    })
    .await;
    if let Some(pid) = launched.filter(|_| outcome.is_err()) {
        launch::stop(&context.home, |server| server.identity.pid == pid).await?;
    }
    let outcome = outcome?;
    let has_servers = !launch::running(&context.home)?.is_empty();
    context.emit(&outcome, || render(&outcome, has_servers))?;
    Ok(ExitCode::SUCCESS)
}

async fn carry_out(plan: Plan, args: &Args, context: &Context) -> Result<Outcome> {
    let preview = plan.preview();
    if args.dry_run {
        return Ok(preview);
    }
    if !preview.changes.is_empty() {
        context.note(diffs(&preview.changes).trim_end());
        if !args.yes && !ask::confirm("Make these changes?", true, UNATTENDED).await? {
            bail!("nothing was changed");
        }
    }
    let progress = Progress::start();
    if !args.undo {
        progress.show("Sending a test request");
    }
    plan.apply().await
}

fn render(outcome: &Outcome, has_servers: bool) -> String {
    let mut text = if outcome.applied { written(&outcome.changes) } else { diffs(&outcome.changes) };
    if outcome.changes.is_empty() {
        text += "No file needs a change.\n";
    }
    text.extend(outcome.notes.iter().map(|note| format!("Note: {note}\n")));
    text + &match (outcome.applied, outcome.provider.as_ref().zip(outcome.model.as_ref())) {
        (false, _) => "This was a dry run.".into(),
        (true, Some((provider, model))) => format!(
            "The test request was answered in {:.2} s. Start DSH ({}): it has {model} under `{provider}`.\n\
             `dsh-bench setup --undo` takes this out again.",
            outcome.test_seconds.unwrap_or_default(),
            outcome.profiles.join(", "),
        ),
        (true, None) if has_servers => "A launched server is still running: `dsh-bench stop` ends it.".into(),
        (true, None) => String::new(),
    }
}
