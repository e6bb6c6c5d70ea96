//! What a caller asks for.

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::Result;
use clap::ValueEnum;
use serde::Serialize;

use super::document::Format;
use super::language::{Examples, Language};
use crate::engine::guard::secrets;
use crate::store::config::transform::TransformConfig;
use crate::store::hinted;

const MAX_INSTRUCTION_CHARS: usize = 2_000;
const MAX_LANGUAGE_CHARS: usize = 60;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Task {
    /// Put the prose into another language, and keep all else
    #[default]
    #[value(alias = "翻译")]
    Translate,
    /// Reword the prose, and keep all else
    #[value(aliases = ["polish", "改写", "润色"])]
    Rewrite,
    /// List the main points
    #[value(aliases = ["summarise", "summary", "摘要"])]
    Summarize,
    /// Copy values into JSON records
    #[value(alias = "抽取")]
    Extract,
    /// Group lines and count them
    #[value(alias = "分类")]
    Classify,
    /// Write a commit message for a diff
    #[value(aliases = ["commit", "commit_message", "commit message", "提交信息"])]
    CommitMessage,
    /// Suggest names for what the text describes
    #[value(aliases = ["name", "命名"])]
    Naming,
}

impl Task {
    pub fn name(self) -> &'static str {
        match self {
            Self::Translate => "translate",
            Self::Rewrite => "rewrite",
            Self::Summarize => "summarize",
            Self::Extract => "extract",
            Self::Classify => "classify",
            Self::CommitMessage => "commit-message",
            Self::Naming => "naming",
        }
    }

    /// The extension of the result. `None` where the result is the document itself, with other words.
    pub(super) fn extension(self) -> Option<&'static str> {
        match self {
            Self::Translate | Self::Rewrite => None,
            Self::Summarize | Self::Classify => Some("md"),
            Self::Extract => Some("json"),
            Self::CommitMessage | Self::Naming => Some("txt"),
        }
    }

    pub(super) fn keeps_document(self) -> bool {
        self.extension().is_none()
    }
}

impl FromStr for Task {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        <Self as ValueEnum>::from_str(name.trim(), true).map_err(|_| {
            let hint = "use translate, rewrite, summarize, extract, classify, commit-message or naming";
            hinted(format!("there is no task `{name}`"), hint)
        })
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Job {
    pub task: Task,
    /// The language to write in.
    pub to: Option<String>,
    /// A tone, a focus, or what to extract.
    pub instruction: Option<String>,
    /// For classify.
    pub labels: Vec<String>,
    /// For extract.
    pub fields: Vec<String>,
    /// Terms and their translations, besides those of `glossary_file`.
    pub glossary: Vec<(String, String)>,
    pub glossary_file: Option<PathBuf>,
    /// Left out: by the file's extension, and Markdown for inline text.
    pub format: Option<Format>,
    /// Ask the model again for segments that are cached.
    pub fresh: bool,
}

impl Job {
    /// The same job with the configured defaults and without secrets, or the reason that it can't be run.
    pub(super) fn checked(mut self, config: &TransformConfig) -> Result<Self> {
        let given = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
        self.to = given(self.to).or(config.language.clone().filter(|_| self.task == Task::Translate));
        self.instruction = given(self.instruction).map(|text| secrets::mask(text.trim()).into_owned());
        if self.task == Task::Translate && self.to.is_none() {
            let hint = "give it with `--to` (`target_language`), or set `transform.language` in config.toml";
            return Err(hinted("no language to translate into was named", hint));
        }
        if self.to.as_ref().is_some_and(|to| to.chars().count() > MAX_LANGUAGE_CHARS) {
            return Err(hinted(
                "that is too long for a language",
                "give a name or a code, such as French or zh",
            ));
        }
        if self.instruction.as_ref().is_some_and(|text| text.chars().count() > MAX_INSTRUCTION_CHARS) {
            let message = format!("the instruction is over {MAX_INSTRUCTION_CHARS} characters");
            return Err(hinted(message, "shorten it, and put terms in a glossary"));
        }
        Ok(self)
    }

    /// `examples`, unless they would contradict a wish for another style or language.
    pub(super) fn fitting(&self, examples: Examples) -> Examples {
        if self.instruction.is_none() && self.to.is_none() { examples } else { &[] }
    }

    /// `request`, followed by the language and the instruction.
    pub(super) fn with_wishes(&self, request: &str) -> String {
        let language = self.to.as_ref().map(|to| format!("Write in {}.", Language::named(to).name));
        [Some(request.to_owned()), language, self.instruction.clone()]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(" ")
    }
}

/// Which files, and where their results go.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Files {
    /// Files, folders or globs.
    pub paths: Vec<PathBuf>,
    /// A glob for the files in folders.
    pub include: Option<String>,
    pub out: Out,
    /// Replace files that this program did not write, or that were edited since. Never a source.
    pub overwrite: bool,
    /// Only plan and estimate.
    pub dry_run: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
pub enum Out {
    /// `NAME.local.EXT`; the configured output folder if a source is a folder.
    #[default]
    Beside,
    /// A file, if it has an extension and there is one source; else a folder.
    Path(PathBuf),
    /// `None` for the configured one.
    Folder(Option<PathBuf>),
}
