//! Where a request's tokens go, as `verify` estimates it without a backend.

use std::path::Path;

use anyhow::Result;

use crate::engine::trim::Trimmer;
use crate::measure::verify::{self, Input, Plan, Verification};
use crate::store::config::Config;
use crate::store::{Home, captures, hinted};

/// A capture, or a request file as the proxy would trim it.
pub async fn named(home: &Home, path: &Path) -> Result<Verification> {
    let trimmer = Trimmer::new(&Config::load(home)?.trim.resolved(home, None)?)?;
    let input = verify::load(&[path.into()], home, &trimmer)?;
    if matches!(input, Input::Logs(_)) {
        return Err(hinted(
            format!("{} is a prompt log", path.display()),
            "name a capture or a request's JSON",
        ));
    }
    let plan = Plan {
        must: &[],
        must_not: &[],
        trim: trimmer.config(),
        llm: None,
        timing: false,
        progress: &|_| (),
    };
    verify::verify(&input, &plan).await
}

/// The newest capture that offers tools, which DSH's title requests don't.
pub async fn newest(home: &Home) -> Option<Verification> {
    for path in captures::list(home).into_iter().rev() {
        if let Some(request) = named(home, &path).await.ok().filter(|request| !request.tools.is_empty()) {
            return Some(request);
        }
    }
    None
}
