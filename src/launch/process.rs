//! Start a server so that it outlives this program, recognise it later, and end it with all that it started.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use sysinfo::{
    Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, Signal, System, UpdateKind,
};

use crate::store::processes::Identity;

/// Inherited by whatever the server starts, so that workers are found even after their parent has gone.
const TOKEN_VARIABLE: &str = "DSH_BENCH_LAUNCH_ID";
/// Between asking a process to end and forcing it.
const GRACE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(25);

/// Starts `command` apart from this terminal, so that Ctrl-C or closing the window leaves it running.
pub fn spawn(command: &mut Command) -> io::Result<(Child, Identity)> {
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, 0);
    #[cfg(windows)]
    {
        const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
        const CREATE_NO_WINDOW: u32 = 0x0800_0000;
        std::os::windows::process::CommandExt::creation_flags(
            command,
            CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW,
        );
        withhold_own_pipes();
    }
    let token = hex::encode(rand::random::<[u8; 16]>());
    let child = command.env(TOKEN_VARIABLE, &token).stdin(Stdio::null()).spawn()?;
    let identity = identify(child.id(), token);
    Ok((child, identity))
}

/// On Windows a child inherits our standard handles beside its own. A server would hold them open, and whoever
/// reads our output would wait until it ends.
#[cfg(windows)]
#[expect(unsafe_code, reason = "the standard library has no call for this")]
fn withhold_own_pipes() {
    use std::os::windows::io::{AsRawHandle, RawHandle};
    const HANDLE_FLAG_INHERIT: u32 = 1;
    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn SetHandleInformation(handle: RawHandle, mask: u32, flags: u32) -> i32;
    }
    for handle in [io::stdin().as_raw_handle(), io::stdout().as_raw_handle(), io::stderr().as_raw_handle()] {
        // SAFETY: it changes one flag of a handle of ours, and merely fails where there is none.
        unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0) };
    }
}

/// A launcher script takes the server's name when it hands over, so this is worth repeating once it answers.
pub fn identify(pid: u32, token: String) -> Identity {
    let system = snapshot();
    let process = system.as_ref().and_then(|system| system.process(Pid::from_u32(pid)));
    let name = process.map(|process| process.name().to_string_lossy().into_owned());
    Identity { pid, token, start_time: process.map(Process::start_time), name }
}

pub fn is_running(identity: &Identity) -> bool {
    snapshot().is_some_and(|system| !family(&system, identity, &BTreeSet::new()).is_empty())
}

/// Ends the server and its descendants, gently and then by force. Blocks, and says whether all are gone.
pub fn end(identity: &Identity) -> bool {
    let began = Instant::now();
    let mut asked = BTreeSet::new();
    while let Some(system) = snapshot() {
        let family = family(&system, identity, &asked);
        if family.is_empty() || began.elapsed() > 2 * GRACE {
            return family.is_empty();
        }
        for process in family {
            let is_new = asked.insert((process.pid(), process.start_time()));
            // Windows has no gentle signal.
            if began.elapsed() > GRACE || is_new && process.kill_with(Signal::Term).is_none() {
                process.kill();
            }
        }
        std::thread::sleep(POLL);
    }
    false
}

fn snapshot() -> Option<System> {
    let mut system = System::new().ok()?;
    let details = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
    Some(system)
}

/// The live processes that belong to a launch. A pid alone never counts, since the system reuses it.
fn family<'a>(system: &'a System, identity: &Identity, known: &BTreeSet<(Pid, u64)>) -> Vec<&'a Process> {
    let token = OsString::from(format!("{TOKEN_VARIABLE}={}", identity.token));
    // Some servers overwrite their environment to set a title.
    let is_the_server = |process: &Process| {
        process.pid().as_u32() == identity.pid
            && Some(process.start_time()) == identity.start_time
            && process.name().to_str() == identity.name.as_deref()
    };
    let (mut members, mut others): (Vec<_>, Vec<_>) = (system.processes().values())
        .filter(|process| !matches!(process.status(), ProcessStatus::Zombie | ProcessStatus::Dead))
        .partition(|process| {
            process.environ().contains(&token)
                || is_the_server(process)
                || known.contains(&(process.pid(), process.start_time()))
        });
    let mut next = 0;
    while let Some(parent) = members.get(next).copied() {
        // Windows keeps the pid of a parent that has gone, so a child must also be the younger one.
        members.extend(others.extract_if(.., |process| {
            process.parent() == Some(parent.pid()) && process.start_time() >= parent.start_time()
        }));
        next += 1;
    }
    members
}
