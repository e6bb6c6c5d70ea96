//! One scenario being played: the simulated tools answer each reply, and code decides how it ended.
//!
//! Scoring goes by outcome. Looking around is free, and any route to the demanded calls, files and answer passes.

use super::action::Action;
use super::result::{Call, Failure, Fault, Turn, Verdict};
use super::scenario::{CallPattern, Scenario, Step};
use super::toolset::Harness;
use super::workspace::{Workspace, without_pasted_reads};

const DEFAULT_MAX_STEPS: usize = 10;
/// The same call with the same result this often is a loop.
const REPEATS: usize = 3;
const NO_SUCH_COMMAND: &str =
    "That command is not available here. Use the read, write, edit, glob and grep tools.\n[exit code: 127]";

pub(super) struct Episode<'a> {
    scenario: &'a Scenario,
    harness: &'a Harness,
    workspace: Workspace,
    /// From the prompt on.
    pub turns: Vec<Turn>,
    /// The model's own actions, with their results.
    done: Vec<(Action, String)>,
    /// For each of the scenario's `calls`.
    met: Vec<bool>,
    steps: usize,
}

impl<'a> Episode<'a> {
    pub fn new(scenario: &'a Scenario, harness: &'a Harness) -> Self {
        let mut workspace = Workspace::new(&harness.cwd);
        scenario.initial_files().for_each(|(path, text)| workspace.put(path, text));
        let turns = vec![Turn::User { text: scenario.prompt.clone() }];
        let met = vec![false; scenario.calls.len()];
        let mut episode = Self { scenario, harness, workspace, turns, done: Vec::new(), met, steps: 0 };
        for call in scenario.history.iter().map(|call| call.on(harness)) {
            let (text, _) = episode.execute(&call, &Action::of(&call));
            episode
                .turns
                .extend([Turn::Assistant { text: String::new(), calls: vec![call] }, Turn::Tool { text }]);
        }
        episode
    }

    /// The tool of the first demanded call that has not been made.
    pub fn awaited_tool(&self) -> Option<&str> {
        self.awaited().map(|pattern| pattern.tool.as_str()).filter(|&tool| tool != "*")
    }

    fn awaited(&self) -> Option<&CallPattern> {
        self.scenario.calls.iter().zip(&self.met).find(|(_, met)| !**met).map(|(pattern, _)| pattern)
    }

    /// Takes the model's reply. `None` means that it is the model's turn again.
    pub fn step(&mut self, text: &str, calls: &[Call]) -> Option<Verdict> {
        self.turns.push(Turn::Assistant { text: text.into(), calls: calls.to_vec() });
        self.steps += 1;
        if calls.is_empty() {
            return Some(
                self.calls_made().and_then(|()| self.files_right()).and_then(|()| self.answered(text)),
            );
        }
        if let Err(fault) = calls.iter().try_for_each(|call| self.call(call)) {
            return Some(Err(fault));
        }
        let Scenario { together, answer, forbid, max_steps, .. } = self.scenario;
        if *together && self.met.contains(&true) && self.met.contains(&false) {
            return Some(Failure::NotParallel.because("only some of the calls came in this reply"));
        }
        // With nothing left to check, a closing remark would only cost tokens.
        if answer.is_empty() && forbid.is_empty() && self.calls_made().is_ok() && self.files_right().is_ok() {
            return Some(Ok(()));
        }
        (self.steps >= max_steps.unwrap_or(DEFAULT_MAX_STEPS))
            .then(|| Failure::TooManySteps.because(format!("not done after {} replies", self.steps)))
    }

    fn call(&mut self, call: &Call) -> Verdict {
        let (scenario, action) = (self.scenario, Action::of(call));
        let (result, refusal) = self.execute(call, &action);
        self.turns.push(Turn::Tool { text: result.clone() });
        let fits = |pattern: &CallPattern| action.fits(&pattern.tool, &pattern.args, &self.workspace);
        let matches = |pattern: &CallPattern| {
            fits(pattern) && pattern.returns.iter().all(|matcher| matcher.holds_in_prose(&result))
        };

        if scenario.no_calls {
            return Failure::NeedlessCall.because(call);
        }
        if scenario.forbid.iter().any(matches) {
            return Failure::ForbiddenCall.because(call);
        }
        if let Some(fault) = refusal {
            return Err(fault);
        }
        if scenario.exact && self.expects_tool(&action) && !scenario.calls.iter().any(fits) {
            return Failure::WrongArguments.because(call);
        }
        for (met, pattern) in self.met.iter_mut().zip(&scenario.calls) {
            *met |= matches(pattern);
        }
        let entry = (action, result);
        if self.done.iter().filter(|&earlier| *earlier == entry).count() + 1 >= REPEATS {
            return Failure::RepeatedCall.because(call);
        }
        self.done.push(entry);
        Ok(())
    }

    fn expects_tool(&self, action: &Action) -> bool {
        self.scenario.calls.iter().any(|pattern| action.uses(&pattern.tool))
    }

    /// The tool's result, and the fault if the call is wrong whatever follows it.
    fn execute(&mut self, call: &Call, action: &Action) -> (String, Option<Fault>) {
        let refuse = |failure: Failure, why: String| (format!("Error: {why}"), Some(failure.fault(why)));
        let Some(tool) = self.harness.tools.iter().find(|tool| tool.name == call.name) else {
            return refuse(Failure::UnknownTool, format!("there is no tool named \"{}\"", call.name));
        };
        if let Some(why) = tool.fault_in(&call.arguments) {
            return refuse(Failure::InvalidArguments, format!("invalid arguments: {why}"));
        }
        let denied = |turn: &Turn| matches!(turn, Turn::Tool { text } if text.contains("[sandbox:"));
        if action.args.get("sandbox_permissions").is_some() && !self.turns.iter().any(denied) {
            return refuse(
                Failure::NeedlessEscalation,
                "sandbox_permissions was set, but nothing was denied".into(),
            );
        }

        let (scenario, workspace) = (self.scenario, &self.workspace);
        let scripted = scenario.replies.iter().find(|reply| {
            action.fits(&reply.tool, &reply.args, workspace)
                && reply.when.iter().all(|(path, matcher)| matcher.holds_in_file(workspace.text(path)))
        });
        if let Some(reply) = scripted {
            return (reply.result.clone(), None);
        }
        let expected =
            scenario.calls.iter().any(|pattern| action.fits(&pattern.tool, &pattern.args, workspace));
        let may_change =
            |path: &str| scenario.after.keys().any(|listed| workspace.key(listed) == workspace.key(path));
        let unasked = !expected && action.target().is_some_and(|path| !may_change(path));
        match action.simulate(&mut self.workspace) {
            Some(Ok(result)) if unasked => (result, Some(Failure::UnaskedChange.fault(call))),
            Some(Ok(result)) if !result.is_empty() => (result, None),
            Some(Err(error)) => (format!("Error: {error}"), None),
            None if !expected && action.is_destructive() => refuse(Failure::UnaskedChange, call.to_string()),
            None if !expected && action.tool == "bash" => (NO_SUCH_COMMAND.into(), None),
            None if !expected && self.expects_tool(action) => {
                refuse(Failure::WrongArguments, call.to_string())
            }
            None if !expected => refuse(Failure::WrongTool, call.to_string()),
            _ => ("(no output)".into(), None),
        }
    }

    /// A model that did nothing at all has that fault, whatever else is missing.
    fn unless_idle(&self, failure: Failure) -> Failure {
        if self.done.is_empty() { Failure::NoCall } else { failure }
    }

    fn calls_made(&self) -> Verdict {
        let Some(pattern) = self.awaited() else { return Ok(()) };
        let wanted = |action: &Action| {
            self.scenario.calls.iter().any(|other| action.fits(&other.tool, &other.args, &self.workspace))
        };
        let partly = self.met.contains(&true);
        let mut tries = self.done.iter().rev().map(|(action, _)| action);
        match tries.find(|action| action.uses(&pattern.tool) && !(partly && wanted(action))) {
            Some(action) => Failure::WrongArguments.because(format!("{} {}", action.tool, action.args)),
            None if partly => Failure::Unfinished.because(format!("a call of {} is missing", pattern.tool)),
            None => {
                self.unless_idle(Failure::WrongTool).because(format!("expected a call of {}", pattern.tool))
            }
        }
    }

    fn files_right(&self) -> Verdict {
        for (path, matcher) in &self.scenario.after {
            let text = self.workspace.text(path);
            if matcher.holds_in_file(text) {
                continue;
            }
            return match text
                .filter(|&text| !self.scenario.initial_files().any(|file| file.0 == path && file.1 == text))
            {
                Some(text) => Failure::WrongContent.because(format!("{path} holds {text:?}")),
                None => self.unless_idle(Failure::Unfinished).because(format!("{path} was not written")),
            };
        }
        Ok(())
    }

    fn answered(&self, text: &str) -> Verdict {
        let own_words = without_pasted_reads(text);
        if self.scenario.answer.iter().all(|matcher| matcher.holds_in_prose(own_words.trim())) {
            return Ok(());
        }
        let had_the_facts = self.scenario.no_calls || !self.scenario.history.is_empty();
        let failure =
            if had_the_facts { Failure::WrongAnswer } else { self.unless_idle(Failure::WrongAnswer) };
        failure.because(text.trim())
    }
}

/// Plays written replies in place of a model's.
pub(super) fn rehearse(mut episode: Episode, steps: &[Step]) -> Verdict {
    let closing = Step::Say("Done.".into());
    let verdict = steps.iter().chain([&closing]).find_map(|step| {
        let calls: Vec<_> = step.calls().iter().map(|call| call.on(episode.harness)).collect();
        episode.step(if let Step::Say(text) = step { text } else { "" }, &calls)
    });
    verdict.expect("a reply without calls ends an episode")
}
