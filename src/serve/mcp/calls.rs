//! One tool call: the engine's job, and its result as text for an agent.

use std::io::Cursor;
use std::sync::Arc;

use anyhow::Result;

use super::Options;
use super::arguments::{Request, Work};
use super::waiting::Turn;
use crate::engine::delegate::{self, Setting};
use crate::engine::guard::Confinement;
use crate::engine::listing;
use crate::engine::llm::Usage;
use crate::engine::session::{Choice, nothing_running};
use crate::engine::transform::{self, FileStatus};
use crate::report;
use crate::store::config::Config;
use crate::store::hint_of;

pub struct Reply {
    pub text: String,
    pub is_error: bool,
    /// Time ran out before the model had answered once, so another try of that length would be no use.
    pub is_stalled: bool,
}

impl Reply {
    pub fn text(text: String) -> Self {
        Self { text, is_error: false, is_stalled: false }
    }

    pub fn failure(error: &anyhow::Error) -> Self {
        let fix = hint_of(error).map(|hint| format!("\nTo fix it: {hint}.")).unwrap_or_default();
        let text = format!(
            "{error:#}{fix}\nDon't repeat this call unchanged. If you can't fix it, do the work yourself and tell \
             the user why."
        );
        Self { is_error: true, ..Self::text(text) }
    }

    fn result(text: String, is_finished: bool, usage: &Usage) -> Self {
        Self { is_stalled: !is_finished && usage.output_tokens == 0, ..Self::text(text) }
    }
}

pub async fn answer(request: Request, options: Arc<Options>, turn: Turn) -> Reply {
    Box::pin(attempt(request, &options, turn)).await.unwrap_or_else(|error| Reply::failure(&error))
}

async fn attempt(request: Request, options: &Options, turn: Turn) -> Result<Reply> {
    // Read for each call, so that a change needs no restart.
    let config = Config::load(&options.home)?;
    if !config.delegate.enabled && !matches!(request.work, Work::Models | Work::Health) {
        anyhow::bail!("the user has switched delegation off (`delegate.enabled`); leave that as it is");
    }
    let choice = Choice { model: request.model.or(options.choice.model.clone()), ..options.choice.clone() };
    let setting = Setting {
        home: &options.home,
        config: &config,
        choice: &choice,
        confinement: &Confinement::agent(&options.working_folder, &config.guard)?,
        deadline: turn.deadline,
        on_progress: Some(turn.on_progress),
    };
    Ok(match request.work {
        Work::Delegate { job, heading } => {
            let outcome = delegate::run(job, setting).await?;
            let heading = heading.map(|heading| heading + "\n").unwrap_or_default();
            Reply::result(heading + &report::delegate::render(&outcome), outcome.finished, &outcome.usage)
        }
        Work::TransformFiles(job, files) => {
            let receipt = transform::run_files(job, files, setting).await?;
            let text = report::transform::receipt(&receipt);
            if receipt.dry_run {
                return Ok(Reply::text(text + "\nTo run it, call again with dry_run: false."));
            }
            let is_finished = receipt.files.iter().all(|file| file.status != FileStatus::Planned);
            Reply::result(text, is_finished, &receipt.usage)
        }
        Work::TransformText(job, text) => {
            // Half of a short text is of no use, so this one runs to its end.
            let receipt =
                transform::run_text(job, Cursor::new(text), Setting { deadline: None, ..setting }).await?;
            Reply::text(report::transform::text_receipt(&receipt))
        }
        Work::Models => {
            let listing = listing::list(&options.home, &config, &choice).await?;
            if listing.backends.is_empty() && listing.notes.is_empty() {
                return Err(nothing_running());
            }
            Reply::text(
                format!("{}\n{}", report::listing::render(&listing), listing.notes.join("\n")).trim().into(),
            )
        }
        Work::Health => Reply::text(report::transform::health(&transform::health(&setting).await)),
    })
}
