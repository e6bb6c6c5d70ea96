//! Runs the binary as a user would, in scratch folders and away from the machine's own settings.
//!
//! ```ignore
//! let bench = Bench::new(&sim);
//! bench.write("app.log", "ERROR disk full\n");
//! assert_eq!(bench.json(["patterns", "app.log"])["lines"], 1);
//! bench.run(["patterns", "missing.log"]).fails().says("missing.log");
//! ```

use std::ffi::{OsStr, OsString};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;
use tokio::net::TcpSocket;

use crate::sim::Sim;

/// Turns a hang into a failure. No test should come near it.
const PATIENCE: Duration = Duration::from_secs(120);

/// Polls until `probe` gives a value.
#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    poll(probe).unwrap_or_else(|| panic!("timed out waiting for {what}"))
}

#[track_caller]
pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    wait_for(what, || done().then_some(()));
}

fn poll<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        if let Some(value) = probe() {
            return Some(value);
        }
        std::thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(1), Duration::from_millis(50)));
    }
    None
}

/// A loopback port that refuses connections, and that nobody else can take while this lives.
pub struct ClosedPort(TcpSocket);

impl ClosedPort {
    pub fn reserve() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self(socket)
    }

    pub fn port(&self) -> u16 {
        self.0.local_addr().unwrap().port()
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port())
    }
}

/// A port for a program that cannot be told to pick its own.
pub fn free_port() -> u16 {
    ClosedPort::reserve().port()
}

/// A scratch home and working folder, and the only backend that the binary may contact.
pub struct Bench {
    _scratch: TempDir,
    root: PathBuf,
    endpoint: String,
    env: Vec<(OsString, OsString)>,
    closed: Option<ClosedPort>,
}

impl Bench {
    pub fn new(sim: &Sim) -> Self {
        Self::at(&sim.url())
    }

    pub fn at(endpoint: &str) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = dunce::canonicalize(scratch.path()).unwrap();
        for folder in ["home", "user", "work"] {
            std::fs::create_dir(root.join(folder)).unwrap();
        }
        Self { _scratch: scratch, root, endpoint: endpoint.into(), env: Vec::new(), closed: None }
    }

    /// No backend: the endpoint refuses connections.
    pub fn offline() -> Self {
        let port = ClosedPort::reserve();
        let mut bench = Self::at(&port.url());
        bench.closed = Some(port);
        bench
    }

    #[must_use]
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().into()));
        self
    }

    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }

    /// dsh-bench's own home, with `config.toml` and `calibration.json`.
    pub fn home(&self) -> PathBuf {
        self.root.join("home")
    }

    /// What `HOME` names.
    pub fn user_home(&self) -> PathBuf {
        self.root.join("user")
    }

    /// The working folder.
    pub fn dir(&self) -> PathBuf {
        self.root.join("work")
    }

    /// Writes a file, with its folders. A relative path is in the working folder.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.dir().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.dir().join(path);
        std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    pub fn config(&self, toml: &str) {
        self.write(self.home().join("config.toml"), toml);
    }

    /// The binary with exactly these arguments, for tests in which the config names the endpoint.
    pub fn bare_command(&self, args: impl Args) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_dsh-bench"));
        command.args(args.strings()).current_dir(self.dir()).env_clear();
        for name in ["PATH", "SYSTEMROOT", "TEMP", "TMPDIR", "LLVM_PROFILE_FILE"] {
            command.envs(std::env::var_os(name).map(|value| (name, value)));
        }
        command.env("HOME", self.user_home()).env("USERPROFILE", self.user_home());
        command.env("DSH_BENCH_HOME", self.home()).envs(self.env.clone());
        command
    }

    /// The binary with these arguments and, unless they have one, `--endpoint`.
    pub fn command(&self, args: impl Args) -> Command {
        let mut args = args.strings();
        if !args.iter().any(|arg| arg == "--endpoint") {
            insert_option(&mut args, format!("--endpoint={}", self.endpoint));
        }
        self.bare_command(args)
    }

    pub fn spawn(&self, args: impl Args) -> Running {
        Running::start(self.command(args))
    }

    pub fn run(&self, args: impl Args) -> Output {
        self.spawn(args).finish()
    }

    pub fn run_with_input(&self, args: impl Args, input: impl AsRef<[u8]>) -> Output {
        let mut running = self.spawn(args);
        running.send(input);
        running.finish()
    }

    /// Runs with `--json`, expects success, and parses stdout.
    #[track_caller]
    pub fn json(&self, args: impl Args) -> Value {
        let mut args = args.strings();
        insert_option(&mut args, "--json".into());
        self.run(args).ok().json()
    }
}

fn insert_option(args: &mut Vec<String>, option: String) {
    args.insert(args.iter().position(|arg| arg == "--").unwrap_or(args.len()), option);
}

/// Any list of strings, or [`NO_ARGS`].
pub trait Args {
    fn strings(self) -> Vec<String>;
}

impl<T: IntoIterator<Item: AsRef<str>>> Args for T {
    fn strings(self) -> Vec<String> {
        self.into_iter().map(|arg| arg.as_ref().into()).collect()
    }
}

pub const NO_ARGS: [&str; 0] = [];

/// What a process left. The checks show both streams when they fail.
#[derive(Debug)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl std::fmt::Display for Output {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "status {:?}\n--- stdout\n{}\n--- stderr\n{}", self.code, self.stdout, self.stderr)
    }
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == Some(code), "expected status {code}, got {self}");
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn fails(self) -> Self {
        self.exits(1)
    }

    /// Expects the text on stdout.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "expected {text:?} on stdout, got {self}");
        self
    }

    /// Expects the text on stderr.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "expected {text:?} on stderr, got {self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("stdout is not JSON ({error}): {self}"))
    }
}

/// Collects a pipe on a thread, so that the process never blocks on it.
struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Capture {
    fn of(mut pipe: impl Read + Send + 'static) -> Self {
        let bytes = Arc::<Mutex<Vec<u8>>>::default();
        let sink = bytes.clone();
        let reader = std::thread::spawn(move || {
            let mut buffer = [0; 8192];
            while let Ok(length @ 1..) = pipe.read(&mut buffer) {
                sink.lock().unwrap().extend_from_slice(&buffer[..length]);
            }
        });
        Self { bytes, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }
}

/// Any process, with its output collected as it comes. Killed on drop.
pub struct Running {
    child: Child,
    stdin: Option<ChildStdin>,
    stdout: Capture,
    stderr: Capture,
    lines_taken: usize,
}

impl Running {
    pub fn start(mut command: Command) -> Self {
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("{:?}: {error}", command.get_program()));
        let (stdout, stderr) =
            (Capture::of(child.stdout.take().unwrap()), Capture::of(child.stderr.take().unwrap()));
        Self { stdin: child.stdin.take(), child, stdout, stderr, lines_taken: 0 }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Writes to stdin. A process that has stopped reading shows that in its output.
    pub fn send(&mut self, input: impl AsRef<[u8]>) {
        let _ = self.stdin.as_mut().unwrap().write_all(input.as_ref());
    }

    /// The output so far.
    pub fn output(&mut self) -> Output {
        let code = self.child.try_wait().unwrap().and_then(|status| status.code());
        Output { code, stdout: self.stdout.text(), stderr: self.stderr.text() }
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
            && self.stdout.reader.is_finished()
            && self.stderr.reader.is_finished()
    }

    /// Polls until `probe` gives a value. Fails at once if the process ends without one.
    #[track_caller]
    pub fn wait_for<T>(&mut self, what: &str, mut probe: impl FnMut(&Output) -> Option<T>) -> T {
        let found = poll(|| {
            let ended = self.has_ended();
            probe(&self.output()).map(Some).or(ended.then_some(None))
        });
        found.flatten().unwrap_or_else(|| panic!("waited in vain for {what}: {}", self.output()))
    }

    /// The first match of the pattern on either stream, such as `http://127\.0\.0\.1:\d+`.
    #[track_caller]
    pub fn wait_for_match(&mut self, pattern: &str) -> String {
        let regex = regex::Regex::new(pattern).unwrap();
        self.wait_for(pattern, |output| {
            let mut lines = whole_lines(&output.stderr).chain(whole_lines(&output.stdout));
            lines.find_map(|line| Some(regex.find(line)?.as_str().into()))
        })
    }

    /// The next line of stdout.
    #[track_caller]
    pub fn next_line(&mut self) -> String {
        let index = self.lines_taken;
        self.lines_taken += 1;
        self.wait_for("a line on stdout", |output| whole_lines(&output.stdout).nth(index).map(String::from))
    }

    #[cfg(unix)]
    pub fn signal(&self, signal: nix::sys::signal::Signal) {
        let _ = nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.id() as i32), signal);
    }

    /// Ctrl-C.
    #[cfg(unix)]
    #[track_caller]
    pub fn interrupt(self) -> Output {
        self.signal(nix::sys::signal::Signal::SIGINT);
        self.finish()
    }

    /// Closes stdin and waits for the end.
    #[track_caller]
    pub fn finish(mut self) -> Output {
        self.stdin = None;
        let ended = poll(|| self.has_ended().then_some(()));
        assert!(ended.is_some(), "the process hangs: {}", self.output());
        self.output()
    }
}

fn whole_lines(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive('\n').filter(|line| line.ends_with('\n')).map(str::trim_end)
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
