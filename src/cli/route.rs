//! `dsh-bench route`

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::Context;
use crate::engine::routing;
use crate::engine::session::Session;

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
    #[arg(long, value_name = "NAME")]
    provider: Option<String>,
}

pub async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let config = context.config()?;
    let (backend, model) = context.choice(args.model.as_deref()).locate(&config).await?;
    let mut route = match args.proxy {
        true => routing::proxied(&config, &model),
        false => routing::direct(&Session::unloaded(&context.home, backend, model).await?).await?,
    };
    route.provider = args.provider.unwrap_or(route.provider);
    route.warnings.iter().for_each(|warning| context.note(warning));
    let yaml = route.to_yaml(args.default);
    let result = json!({"route": yaml, "provider": route.provider, "warnings": route.warnings});
    context.emit(&result, || yaml.clone())?;
    Ok(ExitCode::SUCCESS)
}
