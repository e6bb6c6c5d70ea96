//! Causes in the model's own words. A weak model that is offered a list of labels puts most lines under a wrong one,
//! and merges causes at random. It can still say what one line is about.

use super::label::{self, MAX_LABEL_CHARS};
use super::prompt::{Prompt, object, text_up_to};
use super::{Error, Worker, words};

/// The tokens of a request with no lines in it, besides the task, and those that a line's name takes at most.
pub(super) const FIXED_TOKENS: usize = 350;
pub(super) const NAME_TOKENS: usize = 24;
/// From another trade than logs, since a small model gives its first lines the example's names if they could fit.
const EXAMPLE: &[(&str, &str)] = &[(
    "1. truck 4: left front tyre lost air\n2. van 9 halted on the A3, tank is empty\n3. bus 2: puncture near the depot",
    r#"{"1 truck left front tyre lost air":"flat tyre","2 van halted on tank is empty":"no fuel","3 bus puncture near depot":"flat tyre"}"#,
)];
const EXAMPLE_NAMES: [&str; 2] = ["flat tyre", "no fuel"];

/// A name for each of `lines`, from one request. `suggested` are names that earlier lines got.
pub(super) async fn name_lines(
    worker: &Worker,
    task: &str,
    lines: &[&str],
    suggested: &[String],
) -> Result<Vec<Option<String>>, Error> {
    let keys = label::echoed_keys(lines);
    let earlier = match suggested {
        [] => String::new(),
        names => format!("\nEarlier lines got these names: {}.", names.join(", ")),
    };
    let prompt = Prompt {
        system: format!(
            "Task: {task}\nName the general kind of problem or event in each line, in 2 or 3 words of the task's \
             language. Lines that mean the same get the same name.{earlier}"
        ),
        examples: EXAMPLE,
        user: label::numbered(lines),
        schema: Some(object(keys.iter().map(|key| (key.as_str(), text_up_to(MAX_LABEL_CHARS))))),
        max_tokens: keys.iter().map(|key| worker.tokens(key) * 3 / 2 + NAME_TOKENS).sum::<usize>() + 8,
        ..Prompt::default()
    };
    let values = label::read_values(&worker.ask(&prompt).await?.text, lines.len());
    let name = |(value, line): (Option<String>, &&str)| {
        let name = label::tidy(&value?);
        let is_copied =
            EXAMPLE_NAMES.contains(&name.as_str()) && words::shared(&words::stems(&name), line) == 0;
        (name.contains(char::is_alphabetic) && !is_copied).then_some(name)
    };
    Ok(values.into_iter().zip(lines).map(name).collect())
}
