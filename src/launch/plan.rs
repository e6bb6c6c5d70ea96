//! The command line that starts a server.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;

use super::fit::Fit;
use super::memory::{MIB, Memory};
use super::scan::{ModelFile, scan};
use super::shell::typed_path;
use crate::backend::Endpoint;
use crate::store::config::Config;
use crate::store::config::launch::{CacheType, LaunchConfig};
use crate::store::hinted;
use crate::store::processes::Recipe;

const LLAMA_PORT: u16 = 8090;
const OLLAMA_PORT: u16 = 11434;
/// A GPU build wakes its devices before it prints anything.
const HELP_TIMEOUT: Duration = Duration::from_secs(30);
/// llama-server's own limit for the prompts that it keeps in RAM.
const PROMPT_CACHE_MIB: u64 = 8192;

/// What to start. None of these can name a program: those come from the config file or the environment.
#[derive(Debug, Clone)]
pub enum Target {
    File(Box<ModelFile>),
    Ollama,
    /// An entry of `[launch.commands]`.
    Command(String),
}

impl Target {
    /// A configured command, `ollama`, a GGUF file, or the name of one that `scan` finds.
    pub fn named(name: &str, config: &LaunchConfig) -> Result<Self> {
        if config.commands.contains_key(name) {
            return Ok(Self::Command(name.into()));
        }
        if name == "ollama" {
            return Ok(Self::Ollama);
        }
        if Self::is_file_name(name) || Path::new(name).is_file() {
            let file =
                ModelFile::open(&typed_path(name.as_ref())).with_context(|| format!("can't use {name}"))?;
            return Ok(Self::File(file.into()));
        }
        let found = scan(&[], None, config).models.into_iter().find(|found| found.file.name == name);
        found.map(|found| Self::File(found.file.into())).ok_or_else(|| {
            hinted(
                format!("found nothing to launch named `{name}`"),
                "give a GGUF file, a name that `dsh-bench scan` lists, `ollama`, or a name in [launch.commands]",
            )
        })
    }

    /// Ollama has model ids such as `hf.co/user/repo:file.gguf`, which are not files.
    pub fn is_file_name(name: &str) -> bool {
        let path = Path::new(name);
        name.to_lowercase().ends_with(".gguf") && (!name.contains(':') || path.is_absolute() || path.exists())
    }

    /// What [`Target::named`] takes for it, from any folder.
    pub fn argument(&self) -> String {
        match self {
            Self::File(file) => file.path.to_string_lossy().into_owned(),
            Self::Ollama => "ollama".into(),
            Self::Command(name) => name.clone(),
        }
    }
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub name: String,
    pub endpoint: Endpoint,
    /// The id that the server will list, where we choose it.
    pub model: Option<String>,
    pub fit: Option<Fit>,
    pub recipe: Recipe,
    /// The program and its arguments.
    pub command: Vec<String>,
    pub environment: Vec<(String, String)>,
}

impl Plan {
    /// Starts nothing. Without a `context`, a file gets the largest that fits.
    pub async fn new(
        target: &Target,
        endpoint: Option<&Endpoint>,
        context: Option<u32>,
        config: &LaunchConfig,
    ) -> Result<Self> {
        let bare = |name: &str, endpoint, command| Self {
            name: name.into(),
            endpoint,
            model: None,
            fit: None,
            recipe: Recipe { target: target.argument(), context },
            command,
            environment: Vec::new(),
        };
        match target {
            Target::File(file) => {
                let (endpoint, host, port) = listen_at(endpoint, LLAMA_PORT)?;
                let program = LLAMA_SERVER.find(config.llama_server.as_deref())?;
                let fit = file.fit(context, config.cache_type, &Memory::read());
                // A comma would make two aliases.
                let model = file.name.replace(',', "-");
                let (path, context) = (file.path.to_string_lossy(), fit.context.to_string());
                let mut command = Vec::from(
                    [&program, "-m", &path, "--host", &host, "--port", &port.to_string(), "-c", &context]
                        .map(String::from),
                );
                command.extend(llama_flags(&known_flags(&program).await?, &model, &fit, config.cache_type)?);
                command.extend(config.llama_args.iter().cloned());
                let model = command.iter().any(|flag| flag == "--alias").then_some(model);
                let recipe = Recipe { target: target.argument(), context: Some(fit.context) };
                Ok(Self { model, fit: Some(fit), recipe, ..bare(&file.name, endpoint, command) })
            }
            Target::Ollama => {
                let (endpoint, ..) = listen_at(endpoint, OLLAMA_PORT)?;
                let mut environment = vec![("OLLAMA_HOST".into(), endpoint.to_string())];
                environment
                    .extend(context.map(|context| ("OLLAMA_CONTEXT_LENGTH".into(), context.to_string())));
                let command = vec![OLLAMA.find(config.ollama.as_deref())?, "serve".into()];
                Ok(Self { environment, ..bare("ollama", endpoint, command) })
            }
            Target::Command(name) => {
                let wrong =
                    |why: String| hinted(why, format!("correct [launch.commands.{name}] in config.toml"));
                let own = config.commands.get(name).ok_or_else(|| wrong(format!("no command `{name}`")))?;
                if endpoint.is_some_and(|given| *given != own.endpoint) {
                    return Err(wrong(format!("`{name}` answers at {}, not where you asked", own.endpoint)));
                }
                let mut command = own.command.clone();
                let program = command.first_mut().ok_or_else(|| wrong("the command is empty".into()))?;
                let found = which::which(typed_path(program.as_ref()))
                    .map_err(|_| wrong(format!("`{program}` was not found")))?;
                *program = found.to_string_lossy().into_owned();
                Ok(bare(name, own.endpoint.clone(), command))
            }
        }
    }

    /// For the `target` in `launch.with_dsh`.
    pub async fn with_dsh(target: &str, config: &Config) -> Result<Self> {
        let target = Target::named(target, &config.launch)?;
        Self::new(&target, config.endpoint.as_ref(), config.launch.with_dsh_context, &config.launch).await
    }

    pub(super) fn to_command(&self) -> Command {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).envs(self.environment.iter().cloned());
        command
    }
}

fn listen_at(endpoint: Option<&Endpoint>, usual_port: u16) -> Result<(Endpoint, String, u16)> {
    let endpoint = endpoint.cloned().unwrap_or_else(|| Endpoint::loopback(usual_port));
    let url = endpoint.url();
    if !endpoint.is_loopback() || url.scheme() != "http" || url.path() != "/" {
        let hint = "leave out `--endpoint`, or give one like http://127.0.0.1:8090";
        return Err(hinted(format!("can't start a server at {endpoint}, only on this machine"), hint));
    }
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
    let port = url.port().unwrap_or(80);
    Ok((endpoint, host, port))
}

/// An unknown flag stops llama-server, and its flags come and go.
fn llama_flags(known: &BTreeSet<String>, alias: &str, fit: &Fit, cache: CacheType) -> Result<Vec<String>> {
    let prompt_cache = (fit.spare_ram_bytes().unwrap_or(0) / 4 / MIB).min(PROMPT_CACHE_MIB).to_string();
    // One slot has the whole window; several would each claim it and fail together.
    let mut flags = vec![
        vec!["--alias", alias],
        vec!["--parallel", "1"],
        vec!["--jinja"],
        vec!["--no-context-shift"],
        vec!["--cache-ram", &prompt_cache],
    ];
    // Builds with `--fit` place the layers themselves.
    if !known.contains("--fit") && fit.gpu_bytes == fit.needed_bytes {
        flags.push(vec!["--n-gpu-layers", "999"]);
    }
    if cache != CacheType::F16 {
        if !known.contains("--cache-type-v") {
            let hint = "update llama.cpp, or remove `cache_type` from [launch] in config.toml";
            return Err(hinted("this llama-server can't quantise its KV cache", hint));
        }
        flags.extend([vec!["--cache-type-k", cache.name()], vec!["--cache-type-v", cache.name()]]);
    }
    Ok(flags.into_iter().filter(|flag| known.contains(flag[0])).flatten().map(String::from).collect())
}

async fn known_flags(program: &str) -> Result<BTreeSet<String>> {
    let mut help = tokio::process::Command::new(program);
    let output = help.arg("--help").stdin(Stdio::null()).kill_on_drop(true).output();
    let output = (tokio::time::timeout(HELP_TIMEOUT, output).await.map_err(std::io::Error::from).flatten())
        .map_err(|error| hinted(format!("`{program} --help` failed: {error}"), LLAMA_SERVER.hint))?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    // A description may mention a flag that is gone, so only the words that open a line count.
    let flags = text.lines().flat_map(|line| {
        line.split([' ', ',', '\t']).filter(|word| !word.is_empty()).take_while(|word| word.starts_with('-'))
    });
    Ok(flags.map(String::from).collect())
}

struct Program {
    name: &'static str,
    variable: &'static str,
    /// Beyond PATH, which is short for a program started from the desktop. `~` is the user's folder.
    folders: &'static [&'static str],
    hint: &'static str,
}

const LLAMA_SERVER: Program = Program {
    name: "llama-server",
    variable: "LLAMA_SERVER_BIN",
    folders: &["~/llama.cpp/build/bin", "~/llama.cpp", "~/AI/llama.cpp", "~/.local/bin", "/opt/homebrew/bin"],
    hint: "install llama.cpp (`brew install llama.cpp`, `winget install llama.cpp`), or name the program in \
           LLAMA_SERVER_BIN or as `llama_server` under [launch] in config.toml",
};

const OLLAMA: Program = Program {
    name: "ollama",
    variable: "OLLAMA_BIN",
    folders: &["~/AppData/Local/Programs/Ollama", "/Applications/Ollama.app/Contents/Resources"],
    hint: "install Ollama, or name the program in OLLAMA_BIN or as `ollama` under [launch] in config.toml",
};

impl Program {
    fn find(&self, configured: Option<&Path>) -> Result<String> {
        let from_variable = std::env::var_os(self.variable).filter(|value| !value.is_empty());
        let named = from_variable.or(configured.map(OsString::from));
        let in_folder = |folder: &&str| which::which(typed_path(folder.as_ref()).join(self.name)).ok();
        let found = match &named {
            Some(named) => which::which(typed_path(named.as_ref())).ok(),
            None => which::which(self.name).ok().or_else(|| self.folders.iter().find_map(in_folder)),
        };
        let sought = named.unwrap_or_else(|| self.name.into());
        found
            .map(|path| path.to_string_lossy().into_owned())
            .ok_or_else(|| hinted(format!("`{}` was not found", sought.display()), self.hint))
    }
}
