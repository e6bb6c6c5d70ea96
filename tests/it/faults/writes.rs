//! A limit on file size ends a write halfway: with its signal it kills the process there, and without it the
//! write fails as on a full disk.

use std::path::Path;
use std::process::Command;

use crate::sim::{Answer, MODEL, Sim};
use crate::support::{Bench, Output, Running};

/// In blocks of 512 bytes, as POSIX has `ulimit -f`.
const LIMIT_BLOCKS: usize = 256;

fn bulk() -> String {
    "x".repeat(LIMIT_BLOCKS * 2048)
}

fn limited(bench: &Bench, args: &[&str], kills: bool) -> Output {
    let (plain, mut shell) = (bench.command(args.to_vec()), Command::new("sh"));
    let trap = if kills { "" } else { "trap '' XFSZ;" };
    shell.arg("-c").arg(format!("{trap} ulimit -c 0; ulimit -f {LIMIT_BLOCKS}; exec \"$0\" \"$@\""));
    shell.arg(plain.get_program()).args(plain.get_args()).current_dir(bench.dir()).env_clear();
    shell.envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Running::start(shell).finish()
}

/// `file` keeps its content through both faults, and the same command then succeeds and changes it.
#[track_caller]
fn survives(bench: &Bench, file: &Path, args: &[&str]) {
    let before = bench.read(file);
    assert_eq!(limited(bench, args, true).code, None, "the write was not reached");
    assert!(bench.read(file) == before);
    let full = limited(bench, args, false).fails();
    assert!(format!("{}{}", full.stdout, full.stderr).contains("can't write"), "{full:?}");
    assert!(bench.read(file) == before);
    bench.run(args.to_vec()).ok();
    assert!(bench.read(file) != before);
}

#[test]
fn calibration_json_survives() {
    let sim = Sim::ollama().start();
    let bench = Bench::new(&sim);
    let stored = serde_json::json!({"schema": 2, "profiles": {"other::model": {"notes": bulk()}}});
    survives(&bench, &bench.write(bench.home().join("calibration.json"), stored.to_string()), &[MODEL]);
}

#[test]
fn dshs_patch_file_survives() {
    let sim = Sim::ollama().start();
    let bench = Bench::new(&sim);
    let patch = bench.write("cordis.patch.yml", format!("# {}\n[]\n", bulk()));
    survives(&bench, &patch, &["route", MODEL, "--proxy", "--apply", "cordis.patch.yml"]);
}

#[test]
fn an_earlier_translation_survives() {
    let sim = Sim::ollama().always(Answer::text("Le serveur redémarre.")).start();
    let bench = Bench::new(&sim);
    bench.write("a.md", format!("The server restarts.\n\n```\n{}\n```\n", bulk()));
    let earlier = bench.write("a.local.md", "An earlier translation.\n");
    survives(&bench, &earlier, &["transform", "a.md", "--task", "translate", "--to", "fr", "--overwrite"]);
}
