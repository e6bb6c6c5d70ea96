//! Tests against real servers, real DSH and real clients, and what they share.
//!
//! They are `#[ignore]`d; CI runs them with `--ignored`. The scripts install what is missing.

mod basics;
mod browser;
mod calibrate;
mod delegate;
mod mcp;
mod panel;
mod proxy;
mod setup;
mod tools;
mod transform;

use std::cell::RefCell;
use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::{Rc, Weak};

use tempfile::TempDir;

use crate::support::{Args, Output, Running, free_port};

/// SmolLM2-135M-Instruct, whose native context is 8192.
pub const SMOL: &str = "smol:135M";

/// The right to run: a model slows to a crawl when it shares the cores with another.
pub struct Turn {
    _lock: File,
}

/// Waits for other live tests to end. A test may ask again while it has the turn.
pub fn turn() -> Rc<Turn> {
    thread_local!(static HELD: RefCell<Weak<Turn>> = const { RefCell::new(Weak::new()) });
    HELD.with_borrow(Weak::upgrade).unwrap_or_else(|| {
        let lock = File::create(Path::new(env!("CARGO_TARGET_TMPDIR")).join("live.lock")).unwrap();
        lock.lock().unwrap();
        let turn = Rc::new(Turn { _lock: lock });
        HELD.set(Rc::downgrade(&turn));
        turn
    })
}

/// A path in the repository.
pub fn repo(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn script(name: &str, args: impl Args) -> Command {
    let mut command = Command::new("bash");
    command.arg(repo("scripts").join(name)).args(args.strings());
    command
}

/// What a script prints. There is no time limit, since it may have to download.
fn printed_by(name: &str, args: impl Args) -> String {
    let _turn = turn();
    let output = script(name, args).output().unwrap();
    assert!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

/// The file of [`SMOL`].
pub fn gguf() -> PathBuf {
    printed_by("backend.sh", ["gguf", "135M"]).into()
}

/// The path of `ollama` or `llama-server`.
pub fn program(name: &str) -> PathBuf {
    printed_by("backend.sh", ["which", name]).into()
}

/// A real server with [`SMOL`] as its only model. It holds the turn, and stops on drop.
pub struct Server {
    process: Option<Running>,
    port: u16,
    _store: Option<TempDir>,
    _turn: Rc<Turn>,
}

impl Server {
    /// The window in force is Ollama's default for a small machine, 4096.
    pub fn ollama() -> Self {
        Self::ollama_with(&[])
    }

    /// With variables such as `OLLAMA_CONTEXT_LENGTH`. Models that a test creates go to a scratch store.
    pub fn ollama_with(env: &[(&str, &str)]) -> Self {
        let store = tempfile::tempdir().unwrap();
        let mut server = Self::start("ollama", &[store.path().to_str().unwrap()], env);
        server._store = Some(store);
        server
    }

    /// llama-server with one slot and these flags, such as `["-c", "2048"]`.
    pub fn llama(flags: &[&str]) -> Self {
        Self::start("llama", flags, &[])
    }

    fn start(kind: &str, extra: &[&str], env: &[(&str, &str)]) -> Self {
        let turn = turn();
        gguf();
        let port = free_port();
        let mut command = script("backend.sh", [kind, "135M", &port.to_string()]);
        command.args(extra).env("OLLAMA_CONTEXT_LENGTH", "4096").envs(env.iter().copied());
        let mut process = Running::start(command);
        process.wait_for("the server to be ready", |_| lists_models(port).then_some(()));
        Self { process: Some(process), port, _store: None, _turn: turn }
    }

    /// The address, without `/v1`.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// What the server has logged so far.
    pub fn log(&mut self) -> Output {
        self.process.as_mut().unwrap().output()
    }
}

/// By hand, because the one HTTP client at hand is async and tests of both kinds call this.
fn lists_models(port: u16) -> bool {
    let mut status = [0; 12];
    let asked = TcpStream::connect(("127.0.0.1", port)).and_then(|mut socket| {
        socket.write_all(b"GET /v1/models HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")?;
        socket.read_exact(&mut status)
    });
    asked.is_ok() && status.ends_with(b"200")
}

#[cfg(unix)]
impl Drop for Server {
    /// Killed outright, Ollama would leave its runner behind.
    fn drop(&mut self) {
        self.process.take().map(Running::interrupt);
    }
}

/// Real DSH with its cloud route off, in a scratch working folder.
pub struct Dsh {
    scratch: TempDir,
    home: PathBuf,
    _turn: Rc<Turn>,
}

impl Dsh {
    /// With a scratch home whose headless profile has these rows.
    pub fn with_patch(yaml: &str) -> Self {
        let mut dsh = Self::with_home("");
        dsh.home = dsh.scratch.path().join("home");
        let profile = dsh.home.join("profiles/headless");
        std::fs::create_dir_all(&profile).unwrap();
        std::fs::write(profile.join("cordis.patch.yml"), yaml).unwrap();
        dsh
    }

    pub fn with_home(home: impl Into<PathBuf>) -> Self {
        let dsh = Self { scratch: tempfile::tempdir().unwrap(), home: home.into(), _turn: turn() };
        std::fs::create_dir(dsh.dir()).unwrap();
        Self::path_entries();
        dsh
    }

    /// The `PATH` entries that give `dsh` and its Node.js.
    pub fn path_entries() -> String {
        printed_by("dsh.sh", ["path"])
    }

    /// Where DSH carries out tool calls.
    pub fn dir(&self) -> PathBuf {
        self.scratch.path().join("work")
    }

    pub fn spawn(&self, args: impl Args) -> Running {
        let mut command = script("dsh.sh", ["run"]);
        command.arg(&self.home).args(args.strings()).current_dir(self.dir());
        Running::start(command)
    }

    /// One headless task. The last answer is on stdout.
    pub fn ask(&self, task: &str) -> Output {
        self.spawn(["--profile", "headless", task]).finish()
    }
}

/// Python with the `openai` and `mcp` packages. Add arguments and pass it to `Running::start`.
pub fn python() -> Command {
    let mut command = Command::new(printed_by("python.sh", ["-c", "import sys; print(sys.executable)"]));
    command.env("PYTHONDONTWRITEBYTECODE", "1");
    command
}
