//! A job on files: plan, estimate, then one document after another, each written as soon as it is done.

use std::fs::File;

use anyhow::Result;

use super::chore::{Chore, Source};
use super::job::{Files, Job, Task};
use super::output::Outputs;
use super::plan::{Entry, Plan};
use super::receipt::{FileReceipt, FileStatus, Receipt};
use crate::backend::Error;
use crate::engine::delegate::Setting;
use crate::engine::guard::Confinement;
use crate::engine::input::Skipped;
use crate::store::hint_of;

/// Does `job` on each file. One that fails does not stop the others; if all fail, that is the error.
/// Dropping the future stops the model, and the same job then resumes.
pub async fn run_files(job: Job, files: Files, setting: Setting<'_>) -> Result<Receipt> {
    let job = job.checked(&setting.config.transform)?;
    let (task, confinement) = (job.task, setting.confinement);
    let mut plan = Plan::make(&job, &files, &setting)?;
    let outputs = Outputs { home: setting.home, confinement, overwrite: files.overwrite };
    let mut chore = Box::pin(Chore::open(job, &setting)).await?;

    let mut items: Vec<_> =
        plan.documents.iter().map(|entry| Item::survey(entry, &mut chore, &outputs)).collect();
    chore.announce();
    let worked = if files.dry_run { Ok(()) } else { Box::pin(work(&mut items, &mut chore, &outputs)).await };
    let outcome = worked.and_then(|()| match items.iter().all(|item| item.failure.is_some()) {
        true => items[0].failure.take().map_or(Ok(()), Err),
        false => Ok(()),
    });

    let written = items.iter().filter(|item| item.receipt.status == FileStatus::Written);
    // The caller is spared reading the source and, for a translation, writing as much again.
    let spared =
        written.map(|item| item.entry.bytes).sum::<u64>() * if task.keeps_document() { 2 } else { 1 };
    let (model, estimate) = (chore.model(), chore.estimate);
    let (usage, notes) =
        chore.close((!files.dry_run).then(|| outcome.as_ref().map(|()| spared).map_err(drop)));
    outcome?;

    let mut copied = 0;
    for entry in plan.copies.iter().filter(|_| files.dry_run || spared > 0) {
        match if files.dry_run { Ok(()) } else { outputs.copy(entry) } {
            Ok(()) => copied += 1,
            Err(error) => plan
                .skipped
                .push(Skipped { file: confinement.display(&entry.source), reason: error.to_string() }),
        }
    }
    let (dry_run, files) = (files.dry_run, items.into_iter().map(|item| item.receipt).collect());
    Ok(Receipt { task, model, dry_run, files, copied, skipped: plan.skipped, estimate, usage, notes })
}

/// A failure of the backend ends the job, since every other file would meet it too.
async fn work(items: &mut [Item<'_>], chore: &mut Chore<'_>, outputs: &Outputs<'_>) -> Result<()> {
    for item in items.iter_mut().filter(|item| item.failure.is_none()) {
        let Err(error) = item.run(chore, outputs).await else { continue };
        match error.downcast_ref::<Error>() {
            Some(Error::OutOfBudget) => {
                chore.notes.insert("time ran out; the same call resumes where this one stopped".into());
                break;
            }
            Some(_) => {
                return Err(
                    error.context(format!("stopped in {} (the same job resumes there)", item.receipt.source))
                );
            }
            None => item.fail(error),
        }
    }
    Ok(())
}

struct Item<'a> {
    entry: &'a Entry,
    receipt: FileReceipt,
    failure: Option<anyhow::Error>,
}

impl<'a> Item<'a> {
    fn survey(entry: &'a Entry, chore: &mut Chore, outputs: &Outputs) -> Self {
        let [source, output] = [&entry.source, &entry.output].map(|path| outputs.confinement.display(path));
        let receipt = FileReceipt {
            source,
            output,
            status: FileStatus::Planned,
            segments: None,
            text: None,
            error: None,
        };
        let mut item = Self { entry, receipt, failure: None };
        match outputs.check(entry).and_then(|()| chore.survey(item.open(outputs.confinement)?, entry.bytes)) {
            Ok(segments) => item.receipt.segments = segments,
            Err(error) => item.fail(error),
        }
        item
    }

    fn open(&self, confinement: &Confinement) -> Result<Source<'_, File>> {
        let Entry { source, format, .. } = self.entry;
        Ok(Source {
            name: &self.receipt.source,
            path: Some(source),
            format: *format,
            content: confinement.open(source)?,
        })
    }

    async fn run(&mut self, chore: &mut Chore<'_>, outputs: &Outputs<'_>) -> Result<()> {
        let product = chore.produce(self.open(outputs.confinement)?).await?;
        let (bytes, note) = product
            .saved
            .map_or_else(|| (product.text.clone().into(), None), |saved| saved.encode(&product.text));
        outputs.write(self.entry, &bytes)?;
        chore.notes.extend(note);
        self.receipt.status = FileStatus::Written;
        self.receipt.segments = product.segments;
        self.receipt.text =
            matches!(chore.job.task, Task::CommitMessage | Task::Naming).then_some(product.text);
        Ok(())
    }

    fn fail(&mut self, error: anyhow::Error) {
        self.receipt.status = FileStatus::Failed;
        self.receipt.segments = None;
        self.receipt.error =
            Some(hint_of(&error).map_or_else(|| format!("{error:#}"), |hint| format!("{error:#}; {hint}")));
        self.failure = Some(error);
    }
}
