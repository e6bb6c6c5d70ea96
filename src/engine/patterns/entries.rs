//! Joins a stack trace to the line that began it.

use std::mem::{swap, take};
use std::sync::LazyLock;

use regex::Regex;

use super::words::{self, Section};
use crate::engine::input::Place;

/// Of a longer line, the start and the end decide its pattern.
const DECIDING_BYTES: usize = 12 << 10;
const CAUSE_BYTES: usize = 1 << 10;
pub const JOINT: &str = " ⏎ ";

/// A frame or a heading of a trace from Java, MyBatis, .NET, Node, Python, Go, Ruby, PHP or Rust.
static FRAME: LazyLock<Regex> = LazyLock::new(|| {
    let frames = [
        r"\s+(?:at|在) \S+(?:$|.*[(:])",
        r"\s*\.\.\. [0-9]+ (?:more|common)",
        r"\s*--- End of ",
        r#"\s+File ".*", line [0-9]"#,
        r"goroutine [0-9]+ \[",
        r"\s+from \S+:[0-9]+",
        r"#[0-9]+ +(?:0x|/|\{main|[A-Z]:\\)",
        r"### (?:Error |The error |SQL: |Cause: )",
        r"(?i:stack ?(?:back)?trace):\s*$",
    ];
    Regex::new(&format!("^(?:{})", frames.join("|"))).expect("a valid regex")
});

/// A log entry. Its text is its first line, then the first and the last exception of its trace.
#[derive(Debug, Default)]
pub struct Entry {
    pub text: String,
    pub first_line_bytes: usize,
    pub place: Place,
    pub lines: u64,
    /// Where the text ends without its last exception, once it has one to keep.
    kept_bytes: Option<usize>,
}

impl Entry {
    fn begin(&mut self, line: &str, place: Place, lines: u64) {
        self.text.clear();
        if line.len() <= DECIDING_BYTES {
            self.text.push_str(line);
        } else {
            let head = line.floor_char_boundary(DECIDING_BYTES * 2 / 3);
            let tail = line.ceil_char_boundary(line.len() - DECIDING_BYTES / 3);
            // The digits make variables of the two words that were cut.
            self.text.extend([&line[..head], "0…0", &line[tail..]]);
        }
        (self.first_line_bytes, self.place, self.lines, self.kept_bytes) =
            (self.text.len(), place, lines, None);
    }

    fn add_cause(&mut self, line: &str) {
        self.text.truncate(self.kept_bytes.unwrap_or(self.text.len()));
        self.text.extend([JOINT, line[..line.floor_char_boundary(CAUSE_BYTES)].trim()]);
        self.kept_bytes.get_or_insert(self.text.len());
    }

    /// An `INFO` line that reports no trouble did not begin the trace that happens to follow it.
    fn is_calm(&self) -> bool {
        let words = || self.text.split(|between: char| !between.is_alphanumeric());
        words().any(|word| words::is(word, Section::Level)) && !words().any(words::is_trouble)
    }
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
enum State {
    #[default]
    Plain,
    /// The last line is blank. Spring puts one between a message and its exception.
    Blank,
    /// The last line names an exception. It begins a trace if a frame follows, and is an entry of its own if not.
    Undecided,
    Trace,
    /// Python names its exception after the frames.
    PythonFrames,
    /// Python has announced another traceback.
    PythonChain,
    /// Go's frames are not indented.
    Go,
}

#[derive(Debug, Default)]
pub struct Entries {
    open: Entry,
    /// Lines after `open` that may yet prove to be part of it.
    blank: Entry,
    undecided: Entry,
    state: State,
    next: Option<Place>,
}

impl Entries {
    /// Takes a line, and passes each entry that it ends to `close`. A line that does not count only adds to a trace.
    pub fn push(&mut self, line: &str, place: Place, counts: bool, close: &mut impl FnMut(&Entry)) {
        let (mut follows, weight) = (self.next == Some(place), u64::from(counts));
        if !follows && !counts {
            return;
        }
        let may_begin_trace = names_exception(line);
        if self.state == State::Undecided && follows && is_trace_body(line) && !self.open.is_calm() {
            self.open.add_cause(&self.undecided.text);
            self.open.lines += take(&mut self.blank.lines) + take(&mut self.undecided.lines);
            self.state = State::Trace;
        } else if self.state == State::Undecided
            || (self.state == State::Blank && !(follows && may_begin_trace))
        {
            self.release(close);
            follows &= self.open.lines > 0;
        }
        if follows && matches!(self.state, State::Plain | State::Blank) && may_begin_trace {
            self.undecided.begin(line, place, weight);
            self.state = State::Undecided;
        } else if follows && self.state == State::Plain && line.is_empty() && !self.open.text.is_empty() {
            self.blank.begin(line, place, weight);
            self.state = State::Blank;
        } else if follows && self.continues(line) {
            self.open.lines += weight;
        } else {
            if self.open.lines > 0 {
                close(&self.open);
            }
            self.open.begin(line, place, weight);
            self.state = match line.as_bytes() {
                [b'T', ..] if is_traceback(line) => State::PythonFrames,
                [b'p' | b'f', ..] if line.starts_with("panic: ") || line.starts_with("fatal error: ") => {
                    State::Go
                }
                _ => State::Plain,
            };
        }
        self.next = (self.open.lines > 0).then_some(Place { line: place.line + 1, ..place });
    }

    pub fn finish(&self, close: &mut impl FnMut(&Entry)) {
        [&self.open, &self.blank, &self.undecided]
            .into_iter()
            .filter(|entry| entry.lines > 0)
            .for_each(close);
    }

    /// The lines that were held back are entries of their own, and the last of them is the open one.
    fn release(&mut self, close: &mut impl FnMut(&Entry)) {
        close(&self.open);
        if self.state == State::Blank {
            swap(&mut self.open, &mut self.blank);
        } else {
            if self.blank.lines > 0 {
                close(&self.blank);
            }
            swap(&mut self.open, &mut self.undecided);
        }
        (self.blank.lines, self.undecided.lines, self.state) = (0, 0, State::Plain);
    }

    /// In a log that was filtered, `Caused by` can follow a line that it has nothing to do with.
    fn names_cause(&self, body: &str, is_indented: bool) -> bool {
        let follows_exception = || self.state != State::Plain || names_exception(&self.open.text);
        body.starts_with("---> ")
            || (is_indented && names_exception(body))
            || (body.starts_with("Caused by: ") && follows_exception())
    }

    fn continues(&mut self, line: &str) -> bool {
        let body = line.trim_ascii_start();
        let is_indented = body.len() < line.len();
        let in_trace = self.state != State::Plain;
        if is_traceback(line) {
            let belongs = self.state == State::PythonChain || (!in_trace && !self.open.is_calm());
            self.state = State::PythonFrames;
            return belongs;
        }
        if self.state == State::PythonFrames && !is_indented && is_python_exception(line) {
            self.open.add_cause(line);
            self.state = State::Trace;
        } else if self.names_cause(body, is_indented) {
            self.open.add_cause(body);
            self.state = State::Trace;
        } else if in_trace
            && ["During handling of the above", "The above exception was"].iter().any(|s| line.starts_with(s))
        {
            self.state = State::PythonChain;
        } else if is_frame(line) {
            if line.starts_with("goroutine") {
                self.state = State::Go;
            } else if !in_trace {
                self.state = State::Trace;
            }
        } else if in_trace {
            return ["", "}"].contains(&body)
                || (is_indented && !is_stamped(body))
                || (self.state == State::Go && is_go_frame(line));
        } else if is_indented && self.open.lines == 1 && is_dotnet_heading(&self.open.text) {
            self.open.add_cause(body);
        } else {
            return false;
        }
        true
    }
}

fn is_frame(line: &str) -> bool {
    let may_be = matches!(
        line.as_bytes(),
        [b' ' | b'\t' | b'.' | b'-' | b'#', ..] | [b'g', b'o', ..] | [b's' | b'S', b't', ..]
    );
    // Syslog and container runtimes put their own header before each frame.
    let is_behind_header = || ["\tat ", "#011at ", "    at "].iter().any(|indent| line.contains(indent));
    (may_be && FRAME.is_match(line)) || (line.ends_with(')') && is_behind_header())
}

/// A frame, or more of an exception's message, as in `  Detail: …`.
fn is_trace_body(line: &str) -> bool {
    is_frame(line)
        || line
            .strip_prefix("  ")
            .and_then(|body| body.split_once(": "))
            .is_some_and(|(name, _)| name.bytes().all(|byte| byte.is_ascii_alphabetic()))
}

fn is_traceback(line: &str) -> bool {
    line.starts_with("Traceback (most recent call last)")
}

/// The dotted name that is all of a line, or all before its colon.
fn leading_name(line: &str) -> Option<&str> {
    let end = line.bytes().position(|byte| !byte.is_ascii_alphanumeric() && !b"._$".contains(&byte));
    let (name, rest) = line.split_at(end.unwrap_or(line.len()));
    (rest.is_empty() || rest.starts_with(": ") || rest.starts_with(" (0x") || rest.starts_with(" [E"))
        .then_some(name)
}

fn names_exception(line: &str) -> bool {
    line.starts_with(|first: char| first.is_ascii_alphabetic())
        && leading_name(line)
            .is_some_and(|name| ["Exception", "Error", "Throwable"].iter().any(|end| name.ends_with(end)))
}

fn is_python_exception(line: &str) -> bool {
    leading_name(line).is_some_and(|name| name.bytes().any(|byte| byte.is_ascii_lowercase()))
}

fn is_stamped(body: &str) -> bool {
    body.trim_start_matches('[').bytes().take(2).filter(u8::is_ascii_digit).count() == 2
        && !body.contains(": ")
}

fn is_go_frame(line: &str) -> bool {
    let is_call =
        line.ends_with(')') && line.split_once('(').is_some_and(|(function, _)| !function.contains(' '));
    is_call || ["created by ", "[signal ", "exit status "].iter().any(|start| line.starts_with(start))
}

/// .NET's console logger puts the message under `fail: Category[0]`.
fn is_dotnet_heading(line: &str) -> bool {
    line.ends_with(']')
        && ["trce: ", "dbug: ", "info: ", "warn: ", "fail: ", "crit: "]
            .iter()
            .any(|level| line.contains(level))
}
