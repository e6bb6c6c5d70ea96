//! What the flags leave open is asked, or with `--yes` answered as proposed.

use std::path::PathBuf;

use anyhow::{Context as _, Result};

use super::{Args, UNATTENDED};
use crate::cli::{Context, ask};
use crate::dsh::install::Install;
use crate::ops::setup::{Step, Wishes, readable_folder, suggests_default};

pub async fn wishes(args: &Args, dsh: &Install, context: &Context) -> Result<Wishes> {
    let asks = !args.yes && !args.dry_run;
    let version = dsh.version().map_or("DSH (version unknown)".into(), |version| format!("DSH {version}"));
    context.note(format!("{version} has its home in {}.", dsh.home().display()));

    let profiles =
        if args.profile.is_empty() { profiles(dsh, asks, context).await? } else { args.profile.clone() };
    let profiles = dsh.known_profiles(&profiles)?;

    let proposed = suggests_default(dsh, &profiles).context(Step::Plan)?;
    let make_default = match (args.default, args.no_default) {
        (false, false) if asks => {
            let question = "Make it DSH's default model? Say no to keep your cloud model and only delegate.";
            ask::confirm(question, proposed, UNATTENDED).await?
        }
        (default, no_default) => default || proposed && !no_default,
    };

    let mut allow = args.allow.iter().map(|folder| readable_folder(folder)).collect::<Result<Vec<_>>>()?;
    if asks && allow.is_empty() {
        allow = folders(context).await?;
    }
    let &Args { hook, lean, listen, .. } = args;
    let (provider, context) = (args.provider.clone(), args.server.context);
    Ok(Wishes { profiles, provider, make_default, allow, hook, lean, listen, context })
}

async fn profiles(dsh: &Install, asks: bool, context: &Context) -> Result<Vec<String>> {
    let found = dsh.usual_profiles();
    if !asks || found.len() == 1 {
        return Ok(found);
    }
    loop {
        let answer = ask::line(&format!("Which profiles? [{}]", found.join(", ")), UNATTENDED).await?;
        let named: Vec<String> =
            answer.split([',', '，', ' ']).filter(|name| !name.is_empty()).map(Into::into).collect();
        match dsh.known_profiles(&named) {
            Ok(named) => return Ok(if named.is_empty() { found } else { named }),
            Err(error) => context.note(error.to_string()),
        }
    }
}

async fn folders(context: &Context) -> Result<Vec<PathBuf>> {
    let mut folders = Vec::new();
    context.note(
        "Delegation may read the folder that DSH is started in, unless that is your whole user folder.",
    );
    loop {
        let answer = ask::line("Another folder that it may read? [no more]", UNATTENDED).await?;
        // Some terminals put a dragged folder in single quotes.
        match answer.trim_matches('\'') {
            "" => return Ok(folders),
            typed => match readable_folder(typed.as_ref()) {
                Ok(folder) => folders.push(folder),
                Err(error) => context.note(error.to_string()),
            },
        }
    }
}
