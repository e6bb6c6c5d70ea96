//! `dsh-bench tools`: the tool-call experiment.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context as _, Result};
use clap::builder::ArgPredicate;
use serde_json::{Value, json};

use super::Context;
use super::context::usage;
use super::experiment::{Experiment, Flags};
use crate::engine::llm::Budget;
use crate::engine::trim::json::mended;
use crate::measure::lab;
use crate::measure::tools::scenario::{self, Scenario};
use crate::measure::tools::{Harness, Suite, ToolsResult, bfcl};
use crate::report::terminal::Progress;
use crate::report::tools as report;
use crate::store::config::trim::Preset;
use crate::store::{atomic, captures, hinted, text};

const ALL_PRESETS: [Preset; 3] = [Preset::Off, Preset::Light, Preset::Plus];
const WINDOW_SEARCH: Budget = Budget::of_time(Duration::from_secs(300));

#[derive(clap::Args)]
#[command(mut_arg("budget", own_files_run_to_the_end))]
pub struct Args {
    #[command(flatten)]
    flags: Flags,
    /// Your own scenarios: a folder of .toml files, or one file
    #[arg(long, value_name = "DIR")]
    scenarios: Option<PathBuf>,
    /// Only the scenarios with these ids or categories
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    only: Vec<String>,
    /// Run every scenario under the presets off, light and plus, to see whether trimming hurts
    #[arg(long, conflicts_with = "presets")]
    ab: bool,
    /// As --ab, with these presets
    #[arg(long, value_name = "PRESET,…", value_delimiter = ',')]
    presets: Vec<Preset>,
    /// Take the tools and system text from this request [default with --ab: the newest capture]
    #[arg(long, value_name = "FILE")]
    request: Option<PathBuf>,
    /// Ask the questions of a Berkeley Function Calling Leaderboard file instead
    #[arg(long, value_name = "FILE", conflicts_with_all = ["scenarios", "only", "ab", "presets", "request", "list"])]
    bfcl: Option<PathBuf>,
    /// The accepted answers for --bfcl [default: NAME.answers.json or possible_answer/NAME.json beside it]
    #[arg(long, value_name = "FILE", requires = "bfcl")]
    answers: Option<PathBuf>,
    /// Print the whole conversation of each failure (--json always has it)
    #[arg(long)]
    transcripts: bool,
    /// Check the scenarios and list them, with no model
    #[arg(long)]
    list: bool,
    /// Write the built-in scenarios to a folder, as a start for your own
    #[arg(long, value_name = "DIR", conflicts_with_all = ["scenarios", "only", "bfcl", "list"])]
    export: Option<PathBuf>,
}

/// Somebody who brings a file wants the score of all of it.
fn own_files_run_to_the_end(budget: clap::Arg) -> clap::Arg {
    let unlimited = ["bfcl", "scenarios"].map(|flag| (flag, ArgPredicate::IsPresent, "365d"));
    budget
        .default_value_ifs(unlimited)
        .hide_default_value(true)
        .help("How long to measure, such as 90s or 20m [default: 5m; no limit with --scenarios or --bfcl]")
}

pub async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    if let Some(folder) = &args.export {
        return export(folder, context);
    }
    if args.list {
        let scenarios = args.scenarios()?;
        let entry = |s: &Scenario| json!({"id": s.id, "category": s.category, "prompt": s.prompt});
        let listing = json!({"scenarios": scenarios.iter().map(entry).collect::<Value>()});
        context.emit(&listing, || report::listing(&scenarios))?;
        return Ok(ExitCode::SUCCESS);
    }

    let mut suite = args.suite(context)?;
    let mut experiment = Experiment::open(context, &args.flags, "tools", suite.settings()).await?;
    let progress = Progress::start();
    let show = |message: &str| progress.show(message);
    // Finding a window costs long prompts, so the cautious guess stands wherever it is enough.
    if !experiment.session.window_known && suite.outgrows(&experiment.session.llm) {
        find_window(&mut experiment, &show).await?;
    }
    let outcome = suite.run(&experiment.lab(&show)).await;
    drop(progress);
    let result = suite.result(&experiment.session.llm);
    if let Err(error) = outcome {
        experiment.run.finish(&result, false)?;
        if !result.cases.is_empty() {
            context.note(format!(
                "{} results are saved. The same command goes on from there.",
                result.cases.len()
            ));
        }
        return Err(error);
    }
    let code = experiment
        .finish(context, &result, result.is_complete(), || report::render(&result, args.transcripts))?;
    if args.only.is_empty() && ALL_PRESETS.iter().all(|preset| args.presets().contains(preset)) {
        record_best_preset(context, &experiment, &result)?;
    }
    Ok(if result.cases.is_empty() { ExitCode::FAILURE } else { code })
}

impl Args {
    fn presets(&self) -> &[Preset] {
        if self.ab { &ALL_PRESETS } else { &self.presets }
    }

    fn scenarios(&self) -> Result<Vec<Scenario>> {
        let mut scenarios =
            self.scenarios.as_deref().map_or_else(|| Ok(scenario::built_in()), scenario::load)?;
        let is_named =
            |scenario: &Scenario, name: &String| scenario.id == *name || scenario.category == *name;
        if let Some(name) =
            self.only.iter().find(|name| !scenarios.iter().any(|scenario| is_named(scenario, name)))
        {
            return Err(usage(format!("no scenario has the id or category `{name}`; `--list` shows them")));
        }
        scenarios
            .retain(|scenario| self.only.is_empty() || self.only.iter().any(|name| is_named(scenario, name)));
        Ok(scenarios)
    }

    fn suite(&self, context: &Context) -> Result<Suite> {
        if let Some(questions) = &self.bfcl {
            return Ok(Suite::of_questions(bfcl::load(questions, self.answers.as_deref())?, self.flags.seed));
        }
        let captured = match &self.request {
            Some(path) => Some(read_harness(path)?),
            None if self.presets().is_empty() => None,
            None => newest_harness(context),
        };
        let trim = context.config()?.trim.resolved(&context.home, None)?;
        Suite::of_scenarios(self.scenarios()?, captured.as_ref(), self.presets(), &trim, self.flags.seed)
    }
}

/// With a time limit of its own, since the run may have none.
async fn find_window(experiment: &mut Experiment, progress: lab::Progress<'_>) -> Result<()> {
    let mut llm = experiment.session.llm.clone();
    experiment.session.llm = llm.within(WINDOW_SEARCH);
    experiment.learn_model(progress).await?;
    (llm.window, llm.tokens) = (experiment.session.llm.window, experiment.session.llm.tokens);
    experiment.session.llm = llm;
    Ok(())
}

/// From a bare request, or from a capture that holds one.
fn read_harness(path: &Path) -> Result<Harness> {
    let text = text::read(path)?;
    let harness = serde_json::from_str::<Value>(&mended(&text))
        .map_err(Into::into)
        .and_then(|json| Harness::captured(json.get("before").unwrap_or(&json)));
    harness.map_err(|error| {
        hinted(
            format!("{} is not a chat request with tools: {error:#}", path.display()),
            "`dsh-bench serve --capture` saves DSH's requests",
        )
    })
}

/// Title requests have no tools, and are passed over.
fn newest_harness(context: &Context) -> Option<Harness> {
    let (harness, path) = captures::list(&context.home)
        .into_iter()
        .rev()
        .find_map(|path| Some((read_harness(&path).ok()?, path)))?;
    context.note(format!("Using the tools and system text of {}.", path.display()));
    Some(harness)
}

/// A finished comparison without a winner withdraws an earlier one.
fn record_best_preset(context: &Context, experiment: &Experiment, result: &ToolsResult) -> Result<()> {
    let best = result.comparison.as_ref().and_then(|comparison| comparison.best_preset);
    if best.is_none() && !result.is_complete() {
        return Ok(());
    }
    if best.is_some() && experiment.session.profile.is_none() {
        context.note(format!(
            "There is no fresh profile to record the winner in. `dsh-bench {}` makes one.",
            result.model
        ));
    }
    experiment.amend_profile(context, |profile| {
        let tools = &mut profile.evidence.tools;
        if best.is_some() || tools.is_some() {
            tools.get_or_insert_default().best_preset = best.map(|preset| preset.name().into());
        }
    })
}

fn export(folder: &Path, context: &Context) -> Result<ExitCode> {
    let files: Vec<_> = scenario::built_in_files().map(|(name, text)| (folder.join(name), text)).collect();
    if let Some((path, _)) = files.iter().find(|(path, _)| path.exists()) {
        return Err(hinted(format!("{} exists already", path.display()), "name a new or empty folder"));
    }
    for (path, text) in &files {
        atomic::write(path, text).with_context(|| format!("can't export to {}", folder.display()))?;
    }
    let paths: Vec<_> = files.iter().map(|(path, _)| path.display().to_string()).collect();
    context.emit(&json!({"files": paths}), || paths.join("\n"))?;
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use clap::{Args as _, Command, FromArgMatches};

    use super::*;

    #[test]
    fn only_the_built_in_scenarios_have_a_time_limit_by_default() {
        let budget = |line: &str| {
            let matches = Args::augment_args(Command::new("tools")).get_matches_from(line.split(' '));
            Args::from_arg_matches(&matches).unwrap().flags.budget
        };
        assert_eq!(budget("tools --ab"), Duration::from_secs(300));
        assert_eq!(budget("tools --bfcl a.json --budget 9s"), Duration::from_secs(9));
        assert_eq!(
            [budget("tools --bfcl a.json"), budget("tools --scenarios a")],
            [Budget::UNLIMITED.time; 2]
        );
    }
}
