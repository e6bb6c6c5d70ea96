use dsh_bench::dsh::patch::Patch;

use crate::sim::{MODEL, Sim};
use crate::support::Bench;

const FILE: &str = "cordis.patch.yml";
const APPLY: [&str; 4] = ["route", MODEL, "--apply", FILE];
const USERS: &str = "\u{feff}# 我的\r\n- id: llm-pi-ai\r\n  config:\r\n    providers:\r\n      cloud:\r\n        \
                     apiKey: !!js process.env.SECRET # keep\r\n- {id: tool-web, disabled: true}\r\n";

fn patch(bench: &Bench) -> Patch {
    Patch::read(&bench.dir().join(FILE)).unwrap()
}

#[test]
fn adds_to_the_users_row_keeps_a_backup_and_changes_nothing_the_second_time() {
    let sim = Sim::llama().window(32768).native(32768).start();
    let bench = Bench::new(&sim);
    bench.write(FILE, USERS);
    bench.run([&APPLY[..], &["--dry-run"]].concat()).ok().prints("+      local-llamacpp:");
    assert_eq!(bench.read(FILE), USERS);

    let output = bench.run([&APPLY[..], &["--default"]].concat()).ok();
    assert!(!output.stdout.contains("SECRET"), "{output}");
    let (applied, (head, tail)) = (bench.read(FILE), USERS.split_once("- {id").unwrap());
    assert!(applied.starts_with(head) && applied.contains(tail), "{applied}");
    assert_eq!(patch(&bench).provider("local-llamacpp").unwrap()["models"][0]["contextWindow"], 32768);
    assert_eq!(patch(&bench).config("agent-default-model").unwrap()["model"], MODEL);
    assert_eq!(bench.read("cordis.patch.yml.bak"), USERS);

    bench.run([&APPLY[..], &["--default"]].concat()).ok().prints("already");
    assert_eq!(bench.read(FILE), applied);
    assert_eq!(std::fs::read_dir(bench.dir()).unwrap().count(), 2);
}

#[test]
fn a_tilde_that_no_shell_has_expanded_is_the_users_folder() {
    let sim = Sim::llama().start();
    let bench = Bench::new(&sim);
    bench.run(["route", "--apply", "~/.dsh/cordis.patch.yml"]).ok();
    assert!(bench.read(bench.user_home().join(".dsh").join(FILE)).contains("local-llamacpp"));
}

#[test]
fn every_line_keeps_its_own_ending() {
    let sim = Sim::llama().start();
    let bench = Bench::new(&sim);
    for (content, foreign_ending) in
        [("# mine\r- {id: a, config: {limit: .inf}}\r", '\n'), ("- id: a\r\n- id: b\n", '\r')]
    {
        bench.write(FILE, content);
        bench.run(APPLY).ok().prints("\n+- id: llm-pi-ai\n");
        assert!(!bench.read(FILE).strip_prefix(content).unwrap().contains(foreign_ending));
        bench.run(APPLY).ok().prints("already");
    }
}

#[test]
fn a_syntax_error_names_its_line_and_quotes_no_key() {
    let sim = Sim::llama().start();
    let bench = Bench::new(&sim);
    bench.write(FILE, "- id: a\n  config:\n    apiKey: private\n   bad: 1\n");
    let output = bench.run(APPLY).fails().says("line 4");
    assert!(!output.stderr.contains("private"), "{output}");
}

#[test]
fn a_second_model_joins_the_first_and_a_new_window_replaces_the_old() {
    let sim = Sim::ollama().window(4096).another_model("other:8b").start();
    let bench = Bench::new(&sim);
    bench.run(APPLY).ok();
    bench.run(["route", "other:8b", "--apply", FILE]).ok();
    sim.reconfigure(|sim| sim.window(2048));
    bench.run(APPLY).ok();
    let patch = patch(&bench);
    let models = patch.provider("local-ollama").unwrap()["models"].as_array().unwrap();
    let sizes = Vec::from_iter(
        models.iter().map(|m| (m["id"].as_str().unwrap(), m["contextWindow"].as_u64().unwrap())),
    );
    assert_eq!(sizes, [(MODEL, 2048), ("other:8b", 4096)]);
}

#[test]
fn files_that_are_not_ours_to_change_stay_as_they_are() {
    let sim = Sim::llama().start();
    let bench = Bench::new(&sim);
    let foreign = USERS.replace("cloud", "local-llamacpp");
    for (content, cause) in [
        (&b"[]\n- id: a\n"[..], "not valid YAML"),
        (b"# \xce\xd2\n[]\n", "save it as UTF-8"),
        (b"llm-pi-ai: {}\n", "not a YAML list"),
        (foreign.as_bytes(), "--force"),
    ] {
        let path = bench.write(FILE, content);
        bench.run(APPLY).fails().says(cause);
        assert_eq!(std::fs::read(path).unwrap(), content);
    }
    bench.run([&APPLY[..], &["--force"]].concat()).ok();
    assert_eq!(patch(&bench).provider("local-llamacpp").unwrap()["api"], "openai-completions");
}
