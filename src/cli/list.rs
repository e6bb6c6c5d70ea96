//! `dsh-bench` alone: the backends and their models.

use std::process::ExitCode;

use anyhow::Result;

use super::Context;
use crate::{engine, report};

pub async fn run(context: &Context) -> Result<ExitCode> {
    let listing = engine::listing::list(&context.home, &context.config()?, &context.choice(None)).await?;
    listing.notes.iter().for_each(|note| context.note(note));
    context.emit(&listing, || report::listing::render(&listing))?;
    if listing.backends.is_empty() {
        let nothing = engine::session::nothing_running();
        context.note(format!("{nothing}\nhint: {}", crate::store::hint_of(&nothing).unwrap_or_default()));
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}
