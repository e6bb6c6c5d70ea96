//! `dsh-bench route`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::Context;
use crate::dsh::patch::{Author, Change, DEFAULT_MODEL_ROW};
use crate::dsh::route::Route;
use crate::engine::routing;
use crate::engine::session::Session;
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    /// The model [default: the configured or only one]
    model: Option<String>,
    /// Go through `dsh-bench serve`, which trims requests and enforces the window
    #[arg(long)]
    proxy: bool,
    /// Add the row that makes this DSH's default model
    #[arg(long)]
    default: bool,
    /// The provider's name in DSH [default: local-proxy, or local-ollama and the like]
    #[arg(long, value_name = "NAME", value_parser = super::calibrate::provider_name)]
    provider: Option<String>,
    /// Add the route to this cordis.patch.yml, keeping every line in it
    #[arg(long, value_name = "PATCH_FILE")]
    apply: Option<PathBuf>,
    /// Replace a provider of the same name that dsh-bench did not write
    #[arg(long, requires = "apply")]
    force: bool,
    /// Show the change and write nothing
    #[arg(long, requires = "apply")]
    dry_run: bool,
}

pub async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let config = context.config()?;
    let (backend, model) = context.choice(args.model.as_deref()).locate(&config).await?;
    let mut route = match args.proxy {
        true => routing::proxied(&config, &model),
        false => routing::direct(&Session::unloaded(&context.home, backend, model).await?).await?,
    };
    route.provider = args.provider.clone().unwrap_or(route.provider);
    route.warnings.iter().for_each(|warning| context.note(warning));
    let yaml = route.to_yaml(args.default);
    let mut result = json!({"route": yaml, "provider": route.provider, "warnings": route.warnings});
    let Some(file) = &args.apply else {
        context.emit(&result, || yaml.clone())?;
        return Ok(ExitCode::SUCCESS);
    };

    let change = change_to(file, &route, &args)?;
    let changes = match (change.is_needed(), args.dry_run) {
        (false, _) => vec![],
        (true, true) => vec![change.preview()],
        (true, false) => vec![change.write(file.parent().unwrap_or(file))?],
    };
    result["changes"] = serde_json::to_value(&changes)?;
    context.emit(&result, || match (changes.is_empty(), args.dry_run) {
        (true, _) => format!("{} has this route already.", file.display()),
        (false, true) => report::setup::diffs(&changes),
        (false, false) => report::setup::diffs(&changes) + &report::setup::written(&changes),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn change_to(file: &Path, route: &Route, args: &Args) -> Result<Change> {
    Change::of_patch(file, "", |patch| {
        patch.set_provider(&route.provider, &route.body, Author::Route, args.force)?;
        if args.default {
            patch.set_config(DEFAULT_MODEL_ROW, &route.default_row()["config"], Author::Route)?;
        }
        Ok(())
    })
}
