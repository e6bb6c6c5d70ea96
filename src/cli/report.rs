//! `dsh-bench report`: what was measured, as one file.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::ValueEnum;
use serde_json::json;

use super::Context;
use super::context::usage;
use crate::measure::compare::{Archive, request};
use crate::report::page::{self, Format, Report};
use crate::store::{atomic, hinted, text};

#[derive(clap::Args)]
pub struct Args {
    /// Models, profile keys, run ids or run files; the first is the baseline [default: the newest of everything]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// The file to write; - prints the report [default: dsh-bench-report.html, .md or .csv]
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The kind of file [default: by the extension of --out, else html]
    #[arg(long)]
    format: Option<Format>,
    /// Show where the tokens of this request or capture go [default: the newest capture]
    #[arg(long, value_name = "FILE")]
    request: Option<PathBuf>,
    /// Replace a file that is not an earlier report
    #[arg(long)]
    overwrite: bool,
}

pub async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let extension = args.out.as_deref().and_then(Path::extension).and_then(|extension| extension.to_str());
    let format = args.format.or_else(|| Format::from_str(extension?, true).ok()).unwrap_or(Format::Html);
    let out = args.out.unwrap_or_else(|| format!("dsh-bench-report.{}", format.extension()).into());
    let prints = out.as_os_str() == "-";
    if prints && context.json {
        return Err(usage("`--out -` and `--json` both want standard output; leave one out"));
    }

    let subjects = super::compare::chosen(&Archive::load(&context.home)?, &args.names, context)?;
    let request = match &args.request {
        Some(path) => Some(request::named(&context.home, path).await?),
        None => request::newest(&context.home).await,
    };
    let report = Report::new(subjects, request);
    let document = report.render(format)?;
    if prints {
        context.write(document)?;
        return Ok(ExitCode::SUCCESS);
    }
    if !args.overwrite
        && text::read_if_present(&out)?.is_some_and(|old| !old.is_empty() && !page::is_report(&old))
    {
        let message = format!("{} exists, and is not an earlier report", out.display());
        return Err(hinted(message, "name another file with `--out`, or add `--overwrite`"));
    }
    atomic::write(&out, document)?;
    let file = std::path::absolute(out)?.display().to_string();
    let receipt = json!({"file": file, "format": format, "comparison": report.comparison});
    context.emit(&receipt, || file.clone())?;
    Ok(ExitCode::SUCCESS)
}
