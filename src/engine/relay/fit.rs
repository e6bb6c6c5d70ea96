//! Makes room in the window. Every cut leaves a note where the model sees it.

use crate::backend::{ChatRequest, Message};
use crate::dsh::prompt;
use crate::engine::tokens::Estimator;
use crate::store::calibration::CharsPerToken;
use crate::util;

/// How every note about a cut opens.
pub const CUT_NOTE: &str = "[dsh-bench shortened this to fit the context window.";
const NOTE_TOKENS: u32 = 90;
/// The estimator counts each bracket and quote of a schema; tokenizers merge them.
const SCHEMA_SYMBOLS_PER_TOKEN: f64 = 2.6;
/// What a checkpoint may take beside the step that follows it.
pub const LARGEST_CHECKPOINT: u32 = 2048;

/// A window, and a way to size what goes into it.
#[derive(Clone, Copy, Debug)]
pub struct Fit {
    pub window: u32,
    pub tokens: Estimator,
    /// The share of an estimate that is sure to be there. It is 1 where the backend would not tell of more.
    pub certainty: f64,
}

/// A tool result that was shortened: its place among the messages, and its whole text.
pub type Original = (usize, String);

/// A request after its results were shortened.
pub struct Fitted {
    pub originals: Vec<Original>,
    /// As `Fit::running_sizes` gives them.
    pub sizes: Vec<u32>,
}

pub fn tools_size(tokens: &Estimator, json: &str) -> u32 {
    Estimator(CharsPerToken { symbols: SCHEMA_SYMBOLS_PER_TOKEN, ..tokens.0 }).count(json)
}

pub fn scaled(tokens: u32, factor: f64) -> u32 {
    (f64::from(tokens) * factor) as u32
}

impl Fit {
    fn tools(&self, request: &ChatRequest) -> u32 {
        request.tools.as_ref().map_or(0, |tools| tools_size(&self.tokens, tools.get()))
    }

    fn sizes(&self, messages: &[Message]) -> Vec<u32> {
        messages.iter().map(|message| self.tokens.message(message)).collect()
    }

    pub fn size(&self, request: &ChatRequest) -> u32 {
        self.running_sizes(request).last().copied().unwrap_or_default()
    }

    /// The size of the prompt up to and including each message.
    pub fn running_sizes(&self, request: &ChatRequest) -> Vec<u32> {
        running(self.tools(request), self.sizes(&request.messages))
    }

    /// Shortens the results of each step that no compaction could make room for. Only earlier messages decide,
    /// so the next request has the same cuts. A `squeeze` below 1 cuts deeper, after the backend has refused.
    pub fn shorten_results(&self, request: &mut ChatRequest, squeeze: f64) -> Fitted {
        let (tools, mut sizes) = (self.tools(request), self.sizes(&request.messages));
        let mut used = tools;
        let system = if request.messages[0].role == "user" { 0 } else { sizes[0] };
        let full = self.window - self.window / 4;
        let free = full.saturating_sub(used + system);
        let limit = scaled((free - (free / 3).min(LARGEST_CHECKPOINT)).max(self.window / 8), squeeze);
        let (mut originals, mut start) = (Vec::new(), 0);
        for step in request.messages.chunk_by_mut(|a, b| a.role == "tool" && b.role == "tool") {
            let sizes = &sizes[start..start + step.len()];
            let mut total = sizes.iter().sum();
            let overflows = squeeze < 1.0 || scaled(used + total, self.certainty) > full;
            if step[0].role == "tool" && total > limit && overflows {
                let share = fair_share(sizes, limit);
                for (index, result) in (start..).zip(&mut *step) {
                    if let Some(short) = self.shortened(&result.content, share, true) {
                        originals.push((index, std::mem::replace(&mut result.content, short)));
                    }
                }
                total = limit;
            }
            used += total;
            start += step.len();
        }
        for (index, _) in &originals {
            sizes[*index] = self.tokens.message(&request.messages[*index]);
        }
        Fitted { originals, sizes: running(tools, sizes) }
    }

    /// Brings a compaction request down to `budget`: first its tools go, then the middle of its longest messages,
    /// then its oldest steps. The task and the order to summarise are cut last.
    pub fn shrink_compaction(&self, request: &mut ChatRequest, budget: u32) {
        request.tools = None;
        request.extra.retain(|key, _| key != "tool_choice" && key != "parallel_tool_calls");
        let messages = &mut request.messages;
        messages.iter_mut().for_each(|message| message.thinking.clear());
        if self.sizes(messages).iter().sum::<u32>() <= budget {
            return;
        }
        let order = messages.len() - 1;
        let task = messages.iter().position(|message| message.role == "user").unwrap_or(order);
        self.shrink(&mut messages[task], budget / 3);
        self.shrink(&mut messages[order], budget / 3);
        let is_kept = |index: &usize| *index == task || *index == order;
        let (kept, rest): (Vec<_>, Vec<_>) =
            self.sizes(messages).into_iter().enumerate().partition(|(i, _)| is_kept(i));
        let left = budget.saturating_sub(kept.iter().map(|(_, size)| size).sum());
        let share = fair_share(&rest.iter().map(|&(_, size)| size).collect::<Vec<_>>(), left);
        for (index, _) in rest {
            self.shrink(&mut messages[index], share);
        }

        let sizes = self.sizes(messages);
        let (mut total, mut end) = (sizes.iter().sum::<u32>(), task + 1);
        let dropping = |total, end| end > task + 1 && total + NOTE_TOKENS > budget;
        // A result can't stay without its call.
        while end < order && (total > budget || dropping(total, end) || messages[end].role == "tool") {
            total -= sizes[end];
            end += 1;
        }
        if end > task + 1 {
            let note = format!("{CUT_NOTE} {} earlier messages are left out here.]", end - task - 1);
            messages.splice(task + 1..end, [Message::user(note)]);
        }
    }

    fn shrink(&self, message: &mut Message, allowance: u32) {
        if self.tokens.message(message) <= allowance {
            return;
        }
        if !std::mem::take(&mut message.images).is_empty() {
            message.content += &format!("\n{CUT_NOTE} An image is left out.]");
        }
        let share = allowance.saturating_sub(self.tokens.message(&Message::default()))
            / (1 + message.calls.len() as u32);
        if let Some(short) = self.shortened(&message.content, share, false) {
            message.content = short;
        }
        for call in &mut message.calls {
            if let Some(short) = self.shortened(&call.arguments, share, false) {
                call.arguments = serde_json::json!({"shortened": short}).to_string();
            }
        }
    }

    /// One entry after the other in about `allowance` tokens: the longest are shortened, then the middle ones go.
    pub fn listed(&self, entries: Vec<String>, allowance: u32) -> String {
        let sizes: Vec<u32> = entries.iter().map(|entry| self.tokens.count(entry) + 1).collect();
        let share = fair_share(&sizes, allowance).max(allowance / 4).max(2 * NOTE_TOKENS);
        let within = |text: String, tokens| self.shortened(&text, tokens, false).unwrap_or(text);
        let entries: Vec<String> = entries.into_iter().map(|entry| within(entry, share)).collect();
        within(entries.join("\n"), allowance)
    }

    /// `text` in about `allowance` tokens, or `None` if it is that short already.
    fn shortened(&self, text: &str, allowance: u32, with_advice: bool) -> Option<String> {
        let size = self.tokens.count(text);
        if size <= allowance.max(NOTE_TOKENS) {
            return None;
        }
        let mut bytes = scaled(text.len() as u32, f64::from(allowance) / f64::from(size)) as usize;
        loop {
            let short = with_advice.then(|| start_of_file(text, bytes)).flatten();
            let short = short.unwrap_or_else(|| both_ends(text, bytes, with_advice));
            if bytes == 0 || self.tokens.count(&short) <= allowance {
                return Some(short);
            }
            bytes = bytes * 9 / 10;
        }
    }
}

fn running(mut total: u32, mut sizes: Vec<u32>) -> Vec<u32> {
    for size in &mut sizes {
        total += *size;
        *size = total;
    }
    sizes
}

fn fair_share(sizes: &[u32], total: u32) -> u32 {
    util::fair_share(sizes.iter().map(|&size| size as usize), total as usize)
        .map_or(u32::MAX, |share| share as u32)
}

/// The first whole lines of a result of `read`, so that the model can go on where they end.
fn start_of_file(result: &str, bytes: usize) -> Option<String> {
    let start = &result[..result.floor_char_boundary(bytes)];
    let (kept, _) = start.strip_prefix("<path>").and(start.rsplit_once('\n'))?;
    let mut numbers = kept.lines().filter_map(prompt::line_number);
    let first = numbers.next()?;
    let last = numbers.next_back().unwrap_or(first);
    let of_total = prompt::total_lines(result).map(|total| format!(" of {total}")).unwrap_or_default();
    Some(format!(
        "{kept}\n\n{CUT_NOTE} You have seen lines {first}-{last}{of_total}. For more, call read with offset={} and \
         limit={}. Change this file with edit, not write.]\n</content>",
        last.saturating_add(1),
        last.saturating_sub(first).saturating_add(1),
    ))
}

/// The start and the end, where a command's errors and its exit code are.
fn both_ends(text: &str, bytes: usize, with_advice: bool) -> String {
    let head = &text[..text.floor_char_boundary(bytes - bytes / 3)];
    let tail = &text[text.ceil_char_boundary(text.len() - bytes / 3)..];
    let head =
        head.rsplit_once('\n').filter(|(lines, _)| lines.len() > head.len() / 2).map_or(head, |cut| cut.0);
    let tail =
        tail.split_once('\n').filter(|(_, lines)| lines.len() > tail.len() / 2).map_or(tail, |cut| cut.1);
    let advice = match with_advice {
        true => {
            " To see them, narrow the call, or save its output to a file and read that with offset and limit."
        }
        false => "",
    };
    format!(
        "{head}\n\n{CUT_NOTE} {} bytes are left out here.{advice}]\n\n{tail}",
        text.len() - head.len() - tail.len()
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::backend::ToolCall;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_compaction_is_made_to_fit(
            steps in prop::collection::vec(("[a-z 读7\n]{1,9}", 0..900usize, 0..900usize), 0..70),
            budget in 900..9000u32,
        ) {
            let mut messages = vec![Message::system("Rules. ".repeat(300)), Message::user("The task.")];
            for (text, arguments, result) in steps {
                let call = ToolCall { id: "a".into(), name: "write".into(), arguments: text.repeat(arguments) };
                messages.push(Message { calls: vec![call], ..Message::assistant("") });
                messages.push(Message::tool("a", text.repeat(result)));
            }
            messages.push(Message::user("Summarise."));
            let fit = Fit { window: budget * 2, tokens: Estimator::default(), certainty: 1.0 };
            let mut request = ChatRequest::new("m", messages, 1);
            fit.shrink_compaction(&mut request, budget);

            let messages = &request.messages;
            prop_assert!(fit.size(&request) <= budget, "{} > {}", fit.size(&request), budget);
            prop_assert_eq!(&messages[1].content, "The task.");
            prop_assert_eq!(&messages[messages.len() - 1].content, "Summarise.");
            prop_assert!(messages.windows(2).all(|pair| (pair[1].role == "tool") != pair[0].calls.is_empty()));
        }
    }
}
