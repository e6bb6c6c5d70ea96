//! Whether each prompt starts like the one before it, so that the backend's cache is used.

use std::collections::BTreeMap;

use super::checks::Check;
use super::samples::{Logged, Sample, Side, injected, is_system, tool_name};
use crate::backend::Message;
use crate::dsh::prompt::{self, Injected, PRUNE_MARKER};
use crate::engine::relay::CUT_NOTE;
use crate::engine::trim::LEDGER_OPENING;

const COMPACTION: &str = "DSH's compaction";
const PRUNING: &str = "DSH pruned a tool result";
const PLAN_MODE: &str = "plan mode began or ended";
/// How far back a logged prompt is looked for that this one extends.
const RECENT_LOGS: usize = 32;
/// A rendered prompt ends with the opening of the answer, which the next one may write differently.
const ANSWER_OPENING_BYTES: usize = 64;

enum Turn {
    Held,
    Allowed(String),
    Broken(String),
}

fn check<'a>(turns: impl Iterator<Item = (&'a str, Turn)>) -> Check {
    let (mut held, mut allowed, mut broken) = (0, Vec::new(), Vec::new());
    for (name, turn) in turns {
        match turn {
            Turn::Held => held += 1,
            Turn::Allowed(why) => allowed.push(format!("{name}: allowed break: {why}")),
            Turn::Broken(why) => broken.push(format!("{name}: {why}")),
        }
    }
    let summary = match held + allowed.len() {
        0 => "not checked: it takes two requests of one conversation".into(),
        turns => format!("held in {held} of {turns} turns"),
    };
    Check::new("prefix stable", broken, [summary].into_iter().chain(allowed))
}

pub fn of_requests(samples: &[Sample]) -> Check {
    // The last step of each conversation, which is known by its model and its first message.
    let mut last = BTreeMap::<_, &Sample>::new();
    check(samples.iter().filter(|sample| sample.accepted).filter_map(|now| {
        let first = now.before.conversation().next()?;
        let turn = if now.is_compaction() {
            Turn::Allowed(COMPACTION.into())
        } else {
            let is_first_step = now.before.conversation().all(|message| message.role != "assistant");
            match last.insert((&now.before.request.model, &first.content), now).filter(|_| !is_first_step) {
                Some(then) => compare(then, now),
                None if injected(first) == Some(Injected::Checkpoint) => {
                    Turn::Allowed("DSH's checkpoint replaced the history".into())
                }
                None => return None,
            }
        };
        Some((now.name.as_str(), turn))
    }))
}

fn first_change<'a>(then: &[Message], now: &'a [Message]) -> Option<&'a Message> {
    now.iter().zip(then).find(|(now, then)| now != then).map(|(now, _)| now)
}

fn compare(then: &Sample, now: &Sample) -> Turn {
    let tools = |side: &Side| side.request.tools.as_ref().map(|tools| tools.get().to_owned());
    let blame = |by_client: bool| if by_client { "the client" } else { "trimming" };
    let mut allowed = Vec::new();
    let plans = |sample: &Sample| prompt::has_section(sample.before.system_text(), prompt::PLAN_POLICY);
    let switched_mode = plans(then) != plans(now);
    if switched_mode {
        allowed.push(PLAN_MODE.into());
    } else if tools(&then.after) != tools(&now.after) {
        let (was, is) = (offers(&then.after), offers(&now.after));
        if !was.iter().all(|offer| is.contains(offer)) || was.len() == is.len() {
            let who = blame(tools(&then.before) != tools(&now.before));
            return Turn::Broken(format!("{who} changed the tools"));
        }
        let new = is.iter().filter(|(tool, parameter)| !was.contains(&(tool, parameter)));
        let new = new.filter(|(tool, parameter)| parameter.is_empty() || then.after.tool(tool).is_some());
        let names: Vec<_> =
            new.map(|(tool, parameter)| format!("{tool} {parameter}").trim_end().to_owned()).collect();
        allowed.push(format!("newly needed: {}", names.join(", ")));
    }
    // A newly needed tool brings its section of the system text back.
    let same_system = switched_mode || then.before.system_text() == now.before.system_text();
    let skip =
        usize::from(!allowed.is_empty() && same_system && now.after.history().first().is_some_and(is_system));
    // Other tools also leave other room for a result that is too large.
    let is_cut = |message: &Message| message.role == "tool" && message.content.contains(CUT_NOTE);
    let may_differ = |was: &Message, is: &Message| !allowed.is_empty() && (is_cut(was) || is_cut(is));
    let mut pairs = then.after.history().iter().zip(now.after.history()).enumerate().skip(skip);
    match pairs.find(|(_, (was, is))| was != is && !may_differ(was, is)) {
        None => {}
        Some(_) if is_newly_pruned(&then.before, &now.before) => allowed.push(PRUNING.into()),
        Some((index, (_, message))) => {
            let who = blame(first_change(then.before.history(), now.before.history()).is_some());
            return Turn::Broken(format!("{who} changed message {} ({})", index + 1, message.role));
        }
    }
    if allowed.is_empty() { Turn::Held } else { Turn::Allowed(allowed.join("; ")) }
}

fn is_newly_pruned(then: &Side, now: &Side) -> bool {
    first_change(then.history(), now.history()).is_some_and(|message| message.content.contains(PRUNE_MARKER))
}

/// Each tool, with an empty parameter name, and each of its parameters.
fn offers(side: &Side) -> Vec<(&str, &str)> {
    let each = side.tools.iter().flat_map(|tool| {
        let parameters = tool["function"]["parameters"]["properties"].as_object().into_iter().flatten();
        [""].into_iter().chain(parameters.map(|(name, _)| name.as_str())).map(|name| (tool_name(tool), name))
    });
    each.collect()
}

pub fn of_logs(logs: &[&Logged]) -> Check {
    check((1..logs.len()).filter_map(|at| {
        let now = logs[at];
        // A subagent's prompts, or one with a refusal that the client never saw, may come between two steps.
        let mut recent =
            logs[at.saturating_sub(RECENT_LOGS)..at].iter().rev().map(|then| compare_logs(then, now));
        let last = recent.next()?;
        let holds = |turn: &Option<Turn>| matches!(turn, Some(Turn::Held));
        let turn = if holds(&last) { last } else { recent.find(holds).unwrap_or(last) };
        Some((now.name.as_str(), turn?))
    }))
}

/// `None` if `now` starts another conversation.
fn compare_logs(then: &Logged, now: &Logged) -> Option<Turn> {
    let (then_name, then, now) = (&then.name, &then.text, &now.text);
    let stable = then.rfind(LEDGER_OPENING).unwrap_or(then.len());
    let stable = stable - ANSWER_OPENING_BYTES.min(stable / 4);
    let common = then.bytes().zip(now.bytes()).take_while(|(a, b)| a == b).count();
    let gained = |marker: &str| now.matches(marker).count() > then.matches(marker).count();
    let plans = |text: &str| prompt::has_section(text, prompt::PLAN_POLICY);
    // A log has no messages to compare. But a conversation grows after the task, where the runtime context is.
    let after_task = |text: &str| {
        text.rfind(LEDGER_OPENING)
            .unwrap_or(text.len())
            .saturating_sub(text.find(prompt::RUNTIME_OPENING).unwrap_or(0))
    };
    Some(if common >= stable {
        Turn::Held
    } else if [then, now].iter().any(|text| text.contains(prompt::COMPACTION_OPENING))
        || gained(prompt::CHECKPOINT_OPENING)
    {
        Turn::Allowed(COMPACTION.into())
    } else if gained(PRUNE_MARKER) {
        Turn::Allowed(PRUNING.into())
    } else if plans(then) != plans(now) {
        Turn::Allowed(PLAN_MODE.into())
    } else if super::logged_tools(now) > super::logged_tools(then) || gained(prompt::ESCALATION_PARAMETERS[0])
    {
        Turn::Allowed("a tool or parameter became needed".into())
    } else if after_task(now) <= after_task(then) {
        return None;
    } else {
        Turn::Broken(format!("differs from {then_name} at byte {common} of {}", then.len()))
    })
}
