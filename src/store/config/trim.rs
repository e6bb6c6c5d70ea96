//! The `[trim]` table. A switch that is left out takes its value from the preset.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::store::{Home, text};

/// dsh-local-trim's name for the page, used when it lies in the home folder.
const USUAL_PAGE_FILE: &str = "light-inject.md";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Preset {
    /// File, shell and job tools with short descriptions, and one page of instructions
    #[default]
    Light,
    /// Eight tools, a behaviour prompt and a ledger
    Plus,
    /// Send the request as it came
    Off,
}

impl Preset {
    pub fn name(self) -> &'static str {
        match self {
            Self::Light => "light",
            Self::Plus => "plus",
            Self::Off => "off",
        }
    }
}

/// Where the behaviour prompt goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Behaviour {
    Off,
    Append,
    /// In place of all system text but the working directory and plan mode.
    Replace,
}

/// Text to drop, named by its opening and closing words.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Block {
    pub from: String,
    /// Without closing words the block ends with its paragraph.
    pub to: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TrimConfig {
    pub preset: Preset,
    /// Trim every client's requests as if they were DSH's.
    pub all_clients: bool,

    pub hide_tools: bool,
    /// Replaces the preset's allowlist.
    pub tools: Option<Vec<String>>,
    /// Added to the allowlist.
    pub keep_tools: Vec<String>,
    /// Hidden whatever else asks for them.
    pub drop_tools: Vec<String>,
    pub refuse_hidden: bool,
    /// Offer `sandbox_permissions` and `justification` only after a denial.
    pub hide_escalation: bool,

    pub shorten: bool,
    /// 0 leaves descriptions whole.
    pub tool_description_chars: usize,
    pub parameter_description_chars: usize,

    pub drop_text: bool,
    pub drop_sections: Vec<String>,
    pub drop_blocks: Vec<Block>,
    pub runtime_context: bool,

    pub replace_prompt: bool,
    pub page: Option<String>,
    /// Relative to the home folder.
    pub page_file: Option<PathBuf>,

    pub behaviour: Option<Behaviour>,
    pub behaviour_text: Option<String>,

    pub ledger: Option<bool>,
    pub ledger_turns: usize,
    pub ledger_tools: usize,
    pub ledger_files: usize,
}

impl Default for TrimConfig {
    fn default() -> Self {
        Self {
            preset: Preset::default(),
            all_clients: false,
            hide_tools: true,
            tools: None,
            keep_tools: Vec::new(),
            drop_tools: Vec::new(),
            refuse_hidden: true,
            hide_escalation: true,
            shorten: true,
            tool_description_chars: 140,
            parameter_description_chars: 90,
            drop_text: true,
            drop_sections: vec!["harness:source".into(), "app:web-surface".into()],
            drop_blocks: Vec::new(),
            runtime_context: true,
            replace_prompt: true,
            page: None,
            page_file: None,
            behaviour: None,
            behaviour_text: None,
            ledger: None,
            ledger_turns: 3,
            ledger_tools: 8,
            ledger_files: 6,
        }
    }
}

impl TrimConfig {
    /// These settings with the page read from its file, and with the preset of a command-line flag.
    pub fn resolved(&self, home: &Home, preset: Option<Preset>) -> Result<Self> {
        let page = match (&self.page, &self.page_file) {
            (Some(page), _) => Some(page.clone()),
            (None, Some(_)) => Some(text::read(&self.page_path(home))?),
            (None, None) => text::read_if_present(&self.page_path(home))?,
        };
        let page = page.map(|page| page.replace("\r\n", "\n"));
        Ok(Self { preset: preset.unwrap_or(self.preset), page, ..self.clone() })
    }

    pub fn page_path(&self, home: &Home) -> PathBuf {
        home.join(self.page_file.as_deref().unwrap_or(USUAL_PAGE_FILE.as_ref()))
    }

    pub fn behaviour(&self) -> Behaviour {
        self.behaviour.unwrap_or(if self.preset == Preset::Plus { Behaviour::Append } else { Behaviour::Off })
    }

    pub fn ledger(&self) -> bool {
        self.ledger.unwrap_or(self.preset == Preset::Plus)
    }
}
