//! What `setup` puts in config.toml.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::settings::Settings;
use super::{Subject, Wishes};
use crate::launch::shell::typed_path;
use crate::store::config::Config;
use crate::store::processes::Recipe;
use crate::store::proxy_port::{self, Holder};
use crate::store::{Home, hinted};

/// The real path of a folder that delegation is to read.
pub fn readable_folder(folder: &Path) -> Result<PathBuf> {
    let real = dunce::canonicalize(typed_path(folder)).ok().filter(|real| real.is_dir());
    real.ok_or_else(|| hinted(format!("{} is not a folder", folder.display()), "check the path"))
}

pub fn configure(settings: &mut Settings, subject: &Subject, wishes: &Wishes) -> Result<()> {
    let config = settings.config()?;
    let has_secrets = config.api_key.is_some() || !config.headers.is_empty();
    if let Some(other) = config.endpoint.as_ref().filter(|other| has_secrets && **other != subject.endpoint) {
        return Err(hinted(
            format!("config.toml has a key or headers for {other}, which would go to {}", subject.endpoint),
            "change `endpoint` and remove them there yourself, or use another `--home`",
        ));
    }
    settings.set("endpoint", subject.endpoint.as_str())?;
    settings.set("model", &subject.model.id)?;
    match (&subject.recipe, wishes.context) {
        (Some(Recipe { target, context }), _) => {
            settings.set("launch.with_dsh", target)?;
            context.map(|context| settings.set("launch.with_dsh_context", i64::from(context))).transpose()?;
        }
        (None, Some(context)) => settings.set("context", i64::from(context))?,
        (None, None) => {}
    }
    let best =
        subject.profile.as_ref().and_then(|profile| profile.evidence.tools.as_ref()?.best_preset.as_deref());
    if let Some(preset) =
        wishes.lean.then_some("plus").or(best).filter(|_| settings.get("trim.preset").is_none())
    {
        settings.set("trim.preset", preset)?;
    }
    let mut roots = config.guard.allow_roots;
    for folder in &wishes.allow {
        let real = readable_folder(folder)?;
        if !roots.contains(&real) {
            roots.push(real);
        }
    }
    if !wishes.allow.is_empty() {
        let roots = roots.iter().map(|root| root.to_string_lossy().into_owned());
        settings.set("guard.allow_roots", toml_edit::Array::from_iter(roots))?;
    }
    Ok(())
}

/// Other profiles' routes name the port in use, so it stays. Only the default one gives way to a stranger.
pub fn choose_port(settings: &mut Settings, home: &Home, wishes: &Wishes) -> Result<()> {
    const TRIES: u16 = 10;
    let is_free_choice = wishes.listen.is_none() && settings.get("proxy.listen").is_none();
    let first = wishes.listen.unwrap_or(Config::load(home)?.proxy.listen);
    let steps = 0..if is_free_choice { TRIES } else { 1 };
    let listen = steps
        .map(|step| SocketAddr::new(first.ip(), first.port().saturating_add(step)))
        .find(|address| first.port() != 0 && proxy_port::holder(home, *address) != Holder::Stranger)
        .ok_or_else(|| {
            hinted(
                format!("the proxy can't have {first}"),
                "choose a free port with `--listen 127.0.0.1:PORT`",
            )
        })?;
    if listen != settings.config()?.proxy.listen {
        settings.set("proxy.listen", listen.to_string())?;
    }
    Ok(())
}
