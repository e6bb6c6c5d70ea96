//! The first steps of `setup`: find the model or launch it, and calibrate it.

use anyhow::{Context as _, Result};

use super::Args;
use crate::backend::{Endpoint, Kind, ModelFacts};
use crate::cli::{Context, ask};
use crate::dsh::route::Route;
use crate::engine::session::{Choice, nothing_running};
use crate::launch::{Plan, Target};
use crate::measure::calibration::{Options, calibrate};
use crate::ops::setup::{self, Candidate, Step, Subject};
use crate::report::{self, terminal::Progress};
use crate::store::config::Config;
use crate::store::hinted;

/// `launched` gets the pid of a server that this starts, whatever happens afterwards.
pub async fn prepare(args: &Args, context: &Context, launched: &mut Option<u32>) -> Result<Subject> {
    let mut choice = context.choice(None);
    // A model that is named need not be on the server of the last setup.
    let mut config =
        if args.model.is_some() { setup::config_before_setup(&context.home)? } else { context.config()? };
    let mut named = args.model.clone();
    loop {
        let target = match pick(named.take(), args, &config, &choice, context).await.context(Step::Backend)? {
            Picked::Served(endpoint, model) => {
                choice = Choice { endpoint, model: Some(model), ..choice };
                break;
            }
            Picked::ToLaunch(target) => target,
        };
        if choice.endpoint != context.choice(None).endpoint || launched.is_some() {
            return Err(nothing_running().context(Step::Backend));
        }
        let plan = match config
            .launch
            .with_dsh
            .as_ref()
            .filter(|_| args.server.is_unset() && choice.endpoint.is_none())
        {
            Some(again) if *again == target.argument() => Plan::with_dsh(again, &config).await,
            _ => args.server.plan(&target, &config, context).await,
        };
        let plan = plan.context(Step::Launch)?;
        if args.dry_run {
            return Ok(unlaunched(plan, &target, args, context));
        }
        let server = args.server.start(plan, &config, context).await.context(Step::Launch)?;
        context.note(report::launch::launched(&server));
        (*launched, choice.endpoint, config.model) = (server.pid, Some(server.plan.endpoint), None);
    }

    let mut session = setup::open(&context.home, &config, &choice).await.context(Step::Backend)?;
    if session.profile.is_none() && !args.no_calibrate && !args.dry_run {
        let (progress, options) = (Progress::start(), Options { budget: args.budget, ..Default::default() });
        let choice = Choice { context: args.server.context, ..choice };
        let show = |line: &str| progress.show(line);
        let measured =
            calibrate(&context.home, &config, &choice, &options, &show).await.context(Step::Calibrate)?;
        drop(progress);
        context.note(format!(
            "Verdict: {}. {}",
            measured.verdict,
            measured.profile.evidence.reasons.join(" ")
        ));
        session.profile = Some(measured.profile);
    }
    Subject::of(&context.home, &session, args.direct).await.context(Step::Plan)
}

enum Picked {
    Served(Option<Endpoint>, String),
    ToLaunch(Target),
}

async fn pick(
    named: Option<String>,
    args: &Args,
    config: &Config,
    choice: &Choice,
    context: &Context,
) -> Result<Picked> {
    if let Some(name) = named {
        let is_launchable =
            Target::is_file_name(&name) || name == "ollama" || config.launch.commands.contains_key(&name);
        if is_launchable {
            return Ok(Picked::ToLaunch(Target::named(&name, &config.launch)?));
        }
        return match (Choice { model: Some(name.clone()), ..choice.clone() }).locate(config).await {
            Ok(_) => Ok(Picked::Served(choice.endpoint.clone(), name)),
            Err(unserved) => Target::named(&name, &config.launch).map(Picked::ToLaunch).map_err(|_| unserved),
        };
    }
    let mut found = setup::candidates(&context.home, config, choice).await?;
    let labels: Vec<String> = found.iter().map(Candidate::to_string).collect();
    let hint = "name one: `dsh-bench setup MODEL`";
    let index = match &found[..] {
        [] => return Err(nothing_running()),
        [Candidate::Served { .. }] => 0,
        _ if !args.yes && !args.dry_run => ask::choose("Which one?", &labels, hint).await?,
        [_]
        | [
            Candidate::ToLaunch { target: Target::File(_), .. },
            Candidate::ToLaunch { target: Target::Ollama, .. },
        ] => 0,
        _ => {
            return Err(hinted(
                format!("there are several to choose from:\n  {}", labels.join("\n  ")),
                hint,
            ));
        }
    };
    Ok(match found.swap_remove(index) {
        Candidate::Served { endpoint, model, .. } => Picked::Served(Some(endpoint), model),
        Candidate::ToLaunch { target, .. } => Picked::ToLaunch(target),
    })
}

/// For a dry run: the model as its server would offer it.
fn unlaunched(plan: Plan, target: &Target, args: &Args, context: &Context) -> Subject {
    const USUAL_WINDOW: u32 = 32768;
    context.note(format!("Would start the server. {}", report::launch::plan(&plan)));
    if plan.model.is_none() {
        context
            .note("Only the running server tells its model's name and window, so those below are stand-ins.");
    }
    let (kind, stand_in) = match target {
        Target::File(file) => (Kind::Llamacpp, file.name.as_str()),
        Target::Ollama => (Kind::Ollama, "MODEL"),
        Target::Command(_) => (Kind::Openai, "MODEL"),
    };
    let model = ModelFacts { id: plan.model.unwrap_or_else(|| stand_in.into()), ..Default::default() };
    let window = plan.recipe.context.unwrap_or(USUAL_WINDOW);
    let direct = args.direct.then(|| Route::keyless(kind, &plan.endpoint, &model, window));
    Subject { endpoint: plan.endpoint, model, profile: None, direct, recipe: Some(plan.recipe) }
}
