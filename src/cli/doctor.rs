//! `dsh-bench doctor`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::Context;
use crate::dsh::install::Install;
use crate::ops::doctor::{Diagnosis, Finding, Level, diagnose};

#[derive(clap::Args)]
pub struct Args {
    /// DSH's home [default: DSH_HOME, else ~/.dsh]
    #[arg(long, value_name = "DIR")]
    dsh_home: Option<PathBuf>,
}

pub async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let dsh = Install::locate(args.dsh_home.as_deref())?;
    let diagnosis = diagnose(&context.home, &context.choice(None), &dsh).await;
    context.emit(&diagnosis, || render(&diagnosis))?;
    Ok(if diagnosis.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn render(diagnosis: &Diagnosis) -> String {
    let line = |Finding { area, level, message, fix }: &Finding| {
        let level = match level {
            Level::Ok => "ok",
            Level::Skipped => "skip",
            Level::Warn => "WARN",
            Level::Fail => "FAIL",
        };
        let fix = fix.as_ref().map_or(String::new(), |fix| format!("{:18}fix: {fix}\n", ""));
        format!("{level:<4}  {area:<11} {message}\n{fix}")
    };
    let count = |level| diagnosis.findings.iter().filter(|finding| finding.level == level).count();
    let lines: String = diagnosis.findings.iter().map(line).collect();
    format!("{lines}\nFailures: {}. Warnings: {}.", count(Level::Fail), count(Level::Warn))
}
