//! `dsh-bench compare`: models or runs side by side.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::Context;
use super::context::usage;
use crate::measure::compare::{Archive, Comparison, DEFAULT_TOLERANCE, Subject};
use crate::report::compare as report;
use crate::store::runs::ListedRun;
use crate::store::{hint_of, hinted};

#[derive(clap::Args)]
pub struct Args {
    /// Models, profile keys, run ids or run files; the first is the baseline. One model alone is compared with
    /// its earlier runs [default: the newest of everything]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Exit with 1 if a figure is really worse than the baseline's, and with 2 if nothing can be compared
    #[arg(long)]
    fail_on_regression: bool,
    /// A rate that changes by less than this is neither better nor worse
    #[arg(long, value_name = "PERCENT", default_value_t = DEFAULT_TOLERANCE, value_parser = clap::value_parser!(u8).range(..100))]
    tolerance: u8,
    /// List the saved profiles and runs
    #[arg(long, conflicts_with_all = ["names", "fail_on_regression"])]
    list: bool,
}

pub async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    if args.list {
        return list(context);
    }
    let subjects = columns(&args, context).map_err(|error| match hint_of(&error) {
        // A script must be able to tell a regression from a check that didn't run.
        Some(hint) if args.fail_on_regression => usage(format!("{error:#}\nhint: {hint}")),
        _ => error,
    })?;
    let comparison = Comparison::of(&subjects, args.tolerance);
    context.emit(&comparison, || report::render(&comparison))?;
    if !args.fail_on_regression {
        return Ok(ExitCode::SUCCESS);
    }
    if comparison.regressions > 0 {
        context.note(format!(
            "Regression: worse than {} in {}.",
            subjects[0].name,
            report::regressions(&comparison)
        ));
        return Ok(ExitCode::FAILURE);
    }
    let unchecked = (1..subjects.len()).find(|&index| !comparison.is_checked(index));
    let Some(index) = unchecked else { return Ok(ExitCode::SUCCESS) };
    context.note(format!(
        "Not checked: {} shares no comparable measurement with the baseline.",
        subjects[index].name
    ));
    Ok(ExitCode::from(2))
}

fn columns(args: &Args, context: &Context) -> Result<Vec<Subject>> {
    let archive = Archive::load(&context.home)?;
    let subjects = chosen(&archive, &args.names, context)?;
    match &subjects[..] {
        [only] => {
            let is_model = args.names.iter().all(|name| !archive.find(name).is_empty());
            archive.history(only).filter(|_| is_model).ok_or_else(|| {
                hinted(
                    format!("there is nothing to compare {} with", only.name),
                    "name or measure a second model, or run an experiment again; `dsh-bench report` shows one alone",
                )
            })
        }
        _ if args.fail_on_regression && args.names.is_empty() => {
            Err(usage("several models are measured: name one, or the baseline and then the others"))
        }
        _ => Ok(subjects),
    }
}

/// What `names` stand for, or the newest of everything. Never none.
pub(super) fn chosen(archive: &Archive, names: &[String], context: &Context) -> Result<Vec<Subject>> {
    let (subjects, left_out) = if names.is_empty() { archive.newest() } else { (archive.select(names)?, 0) };
    if subjects.is_empty() {
        let message = format!("nothing has been measured in {}", context.home.path().display());
        return Err(hinted(message, "`dsh-bench MODEL` calibrates a model"));
    }
    if left_out > 0 {
        context.note(format!("Showing the {} newest models, and not {left_out} older.", subjects.len()));
    }
    archive.passed_over(&subjects).iter().for_each(|why| context.note(format!("Left out: {why}.")));
    Ok(subjects)
}

fn list(context: &Context) -> Result<ExitCode> {
    let archive = Archive::load(&context.home)?;
    let keys = archive.profile_keys();
    let runs: Vec<_> = archive.runs().map(|run| (run, run.is_complete())).collect();
    let entry = |&(run, complete): &(&ListedRun, bool)| {
        let mut entry = json!(run);
        entry["complete"] = complete.into();
        entry
    };
    let listing = json!({"profiles": keys, "runs": runs.iter().map(entry).collect::<Vec<_>>()});
    context.emit(&listing, || report::listing(&keys, &runs))?;
    Ok(ExitCode::SUCCESS)
}
