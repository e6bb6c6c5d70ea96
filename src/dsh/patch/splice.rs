//! Add and remove one entry by splicing text, so that every other byte stays.
//!
//! What is added begins with a line break and a comment line, its mark. Removing an entry from that line
//! break on therefore restores the text exactly. The `yaml-edit` crate would not: it can move a closing brace or
//! add a last line break, and has no call that writes a comment.

use serde_json::Value;

use super::tree::{Form, Node};
use crate::dsh::yaml;
use crate::util::indentation;

/// Turns a value that stands for "nothing" into a comment, until the entries in its place are gone again.
const SET_ASIDE: &str = "# before dsh-bench: ";

/// Makes the `null`, `~`, `[]` or `{}` under a key into a mapping that can be appended to.
pub fn open(text: &str, root: &Node, place: &[usize]) -> String {
    let (parent, node) = (root.at(&place[..place.len() - 1]), root.at(place));
    let (head, value, tail) =
        (&text[..node.value_start], &text[node.value_start..node.end], &text[node.end..]);
    match (parent.form, node.form) {
        (Form::Flow, Form::Empty) => [head, ": {}", tail.trim_start_matches([' ', ':'])].concat(),
        (Form::Flow, _) if !value.starts_with('{') => [head, "{}", tail].concat(),
        (Form::Block, Form::Leaf | Form::Flow) if !value.contains('\n') => {
            [head, SET_ASIDE, value, tail].concat()
        }
        _ => text.to_owned(),
    }
}

/// Appends to the collection at `place`: with a `key` to a mapping, without to the root list.
/// `None` if there is no collection to append to.
pub fn append(
    text: &str,
    root: &Node,
    place: &[usize],
    key: Option<&str>,
    value: &Value,
    mark: &str,
) -> Option<String> {
    let parent = root.at(place);
    // A file may mix the two, and the line that we follow has to keep its own.
    let is_crlf = text.contains("\r\n") && !text[line_end(text, parent.end)..].starts_with('\n');
    let newline = if is_crlf { "\r\n" } else { "\n" };
    let indented = |entry: &str, column: usize| -> String {
        let lines = std::iter::once(mark).chain(entry.lines());
        lines.map(|line| format!("{newline}{}{line}", " ".repeat(column))).collect()
    };
    let block = || key.map_or_else(|| yaml::item(value), |key| yaml::entry(key, value));

    let (at, addition) = match parent.form {
        Form::Leaf => return None,
        Form::Flow if place.is_empty() && line(text, parent.start).trim_end() == "[]" => {
            let rows = indented(&block(), 0);
            return Some([&text[..parent.start], rows.trim_start(), &text[parent.end..]].concat());
        }
        Form::Flow => {
            let closer = parent.end - 1;
            let alone = before(text, closer).trim().is_empty();
            let entry = key.map_or_else(|| yaml::flow(value), |key| yaml::flow_entry(key, value));
            // The comma goes on our own line, so that the user's last line needs no change.
            let entry = match parent.children.last() {
                Some(last) if comma_after(text, last.end).is_none() => format!(", {entry}"),
                _ => format!("{entry},"),
            };
            let opening = line(text, parent.start);
            let column = opening.len() - opening.trim_start_matches([' ', '-']).len() + 2;
            (if alone { previous_line_end(text, closer) } else { closer }, indented(&entry, column))
        }
        Form::Empty | Form::Block => {
            let column = match parent.children.first() {
                None => before(text, parent.start).len() + 2,
                Some(first) if key.is_some() => indentation(line(text, first.start)),
                Some(first) => dash_column(text, first.start)?,
            };
            (past_comments(text, line_end(text, parent.end), column), indented(&block(), column))
        }
    };
    Some([&text[..at], &addition, &text[at..]].concat())
}

/// Removes the entry at `place`, and if it is `marked` the line above it.
pub fn remove(text: &str, root: &Node, place: &[usize], marked: bool) -> String {
    let (parent, node) = (root.at(&place[..place.len() - 1]), root.at(place));
    let first_line = if marked { previous_line_end(text, node.start) } else { node.start };
    let from = previous_line_end(text, first_line);
    if parent.form == Form::Flow {
        let from = if marked { from } else { node.start };
        let brought_its_comma = marked && before(text, node.start).contains(',');
        return match comma_after(text, node.end).filter(|_| !brought_its_comma) {
            Some(comma) => [&text[..from], &text[node.end..comma], &text[comma + 1..]].concat(),
            None => [&text[..from], &text[node.end..]].concat(),
        };
    }
    let rest = &text[line_end(text, node.end)..];
    if place.len() == 1 && parent.children.len() == 1 {
        // DSH does not start on a file without a list.
        [&text[..line_start(text, first_line)], "[]", rest].concat()
    } else if line_start(text, first_line) == 0 {
        rest.split_once('\n').map_or("", |(_, rest)| rest).to_owned()
    } else if parent.children.len() == 1 && parent.start < from {
        [&text[..parent.start], &text[parent.start..from].replacen(SET_ASIDE, "", 1), rest].concat()
    } else {
        [&text[..from], rest].concat()
    }
}

/// The line above an entry that begins its own line.
pub fn line_above<'a>(text: &'a str, node: &Node) -> Option<&'a str> {
    let begins_line = matches!(before(text, node.start).trim(), "" | "-" | ",");
    (begins_line && line_start(text, node.start) > 0).then(|| line(text, previous_line_end(text, node.start)))
}

fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |newline| newline + 1)
}

fn line_end(text: &str, at: usize) -> usize {
    text[at..].find(['\r', '\n']).map_or(text.len(), |length| at + length)
}

fn previous_line_end(text: &str, at: usize) -> usize {
    let above = &text[..line_start(text, at)];
    above.strip_suffix("\r\n").or(above.strip_suffix('\n')).map_or(0, str::len)
}

fn line(text: &str, at: usize) -> &str {
    &text[line_start(text, at)..line_end(text, at)]
}

fn before(text: &str, at: usize) -> &str {
    &text[line_start(text, at)..at]
}

fn dash_column(text: &str, item: usize) -> Option<usize> {
    text[..item].lines().rev().find(|line| line.trim_start().starts_with('-')).map(indentation)
}

/// Comments right under a collection's last line belong to it, if they are indented as far as it is.
fn past_comments(text: &str, mut end: usize, column: usize) -> usize {
    while let Some(newline) = text[end..].find('\n') {
        let next = line(text, end + newline + 1);
        let comment = next.trim_start();
        if !comment.starts_with('#') || indentation(next) < column && !comment.starts_with(SET_ASIDE) {
            break;
        }
        end += newline + 1 + next.len();
    }
    end
}

fn comma_after(text: &str, mut at: usize) -> Option<usize> {
    loop {
        at = text.len() - text[at..].trim_start().len();
        match text[at..].chars().next()? {
            ',' => return Some(at),
            '#' => at = line_end(text, at),
            _ => return None,
        }
    }
}
