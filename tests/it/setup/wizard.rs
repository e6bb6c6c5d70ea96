use dsh_bench::dsh::patch::Patch;
use serde_json::{Value, json};

use super::{Desk, snapshot};
use crate::sim::{MODEL, Sim};

const CLOUD_USER: &str =
    "# 我的\r\n- id: agent-default-model\r\n  config: {provider: deepseek-official, model: v4}\r\n";

fn inserted(patch: &Patch) -> Vec<&str> {
    patch.inserted().map(|row| row["id"].as_str().unwrap()).collect()
}

fn config(desk: &Desk) -> Value {
    toml::from_str(&desk.bench.read(desk.bench.home().join("config.toml"))).unwrap()
}

#[test]
fn an_empty_home_gets_everything_once_and_undo_leaves_it_empty() {
    let sim = Sim::llama().start();
    let desk = Desk::new(&sim);
    desk.install("0.1.0-rc.8", &["dsh-hooks-claude-code"]);
    let before = snapshot(&desk.dsh());
    let setup = desk.setup(&["--yes", "--hook", "--lean", "--allow", "."]);
    desk.bench.run(&setup).ok().says("+      local-proxy:").prints("test request was answered");
    assert_eq!(sim.chats().len(), 1);

    for profile in ["web", "headless"] {
        let patch = desk.patch(profile);
        assert_eq!(patch.provider("local-proxy").unwrap()["baseURL"], format!("http://{}/v1", desk.proxy));
        assert_eq!(
            patch.config("agent-default-model"),
            Some(&json!({"provider": "local-proxy", "model": MODEL}))
        );
        assert_eq!(inserted(&patch), ["dsh-bench-mcp", "dsh-bench-hooks"]);
        assert_eq!(patch.config("agent-presets").is_some(), profile == "web");
        assert_eq!(patch.text().contains("tool-ralph"), profile == "headless");
    }
    assert_eq!(config(&desk)["guard"]["allow_roots"], json!([desk.bench.dir()]));
    assert_eq!(desk.bench.json(&setup)["changes"], json!([]));

    desk.bench.run(["setup", "--undo", "--yes"]).ok();
    assert_eq!(snapshot(&desk.dsh()), before);
    assert!(!desk.bench.home().join("config.toml").exists());
}

#[test]
fn a_cloud_user_keeps_the_default_model_and_gets_every_byte_back() {
    let sim = Sim::ollama().start();
    let desk = Desk::new(&sim);
    let own_route = "- id: llm-pi-ai\r\n  config:\r\n    providers:\r\n      local-proxy: {api: mine}\r\n";
    desk.write_patch("desktop", &format!("{CLOUD_USER}{own_route}"));
    let own_config = "# mine\r\nmodel = 'old' # was good\r\n\r\n[guard]\r\nretries = 2\r\n";
    desk.bench.config(own_config);
    let before = snapshot(&desk.dsh());

    let outcome = desk.bench.json(desk.setup(&[MODEL, "--yes", "--allow", "."]));
    assert_eq!((&outcome["profiles"], &outcome["provider"]), (&json!(["desktop"]), &json!("local-proxy-2")));
    assert_eq!(desk.patch("desktop").config("agent-default-model").unwrap()["model"], "v4");
    assert_eq!((&config(&desk)["model"], &config(&desk)["guard"]["retries"]), (&json!(MODEL), &json!(2)));

    desk.bench.run(["setup", "--undo", "--yes"]).ok();
    assert_eq!(snapshot(&desk.dsh()), before);
    assert_eq!(desk.bench.read(desk.bench.home().join("config.toml")), own_config);
}

#[test]
fn a_stored_cloud_key_counts_as_a_default_model() {
    let sim = Sim::llama().start();
    let desk = Desk::new(&sim);
    desk.write(".credentials.yaml", "{}");
    desk.bench.run(desk.setup(&["--yes"])).ok();
    assert_eq!(desk.patch("web").config("agent-default-model"), None);
}

#[test]
fn answers_choose_the_profiles_the_default_the_folders_and_the_model() {
    let sim = Sim::ollama().another_model("second:8b").start();
    let desk = Desk::new(&sim);
    ["web", "desktop"].iter().for_each(|profile| desk.write_patch(profile, CLOUD_USER));
    let logs = desk.bench.write("日志 a/x.log", "").parent().unwrap().to_owned();
    let answers = "nonsense\ndesktop\ny\nnowhere\n\"日志 a\"\n\n2\n\n";
    desk.bench.run_with_input(desk.setup(&[]), answers).ok().says("nowhere is not a folder");
    assert_eq!(desk.patch("web").text(), CLOUD_USER);
    assert_eq!(desk.patch("desktop").config("agent-default-model").unwrap()["model"], "second:8b");
    assert_eq!(config(&desk)["guard"]["allow_roots"], json!([logs]));
}

#[test]
fn a_dry_run_a_no_silence_and_a_failed_test_change_nothing() {
    let sim = Sim::openai().route("/v1/chat/completions", 400, json!({"error": "no template"})).start();
    let desk = Desk::new(&sim);
    desk.write_patch("web", "[]\n");
    let before = snapshot(&desk.dsh());
    desk.bench.run(desk.setup(&["--dry-run"])).ok().prints("-[]").prints("dsh-bench-mcp");
    desk.bench.run_with_input(desk.setup(&[]), "\n\nn\n").fails().says("nothing was changed");
    desk.bench.run(desk.setup(&[])).fails().says("--yes");
    desk.bench.run(desk.setup(&["--yes"])).fails().says("at the step `test`").says("no template");
    desk.bench.run(desk.setup(&["--yes", "missing:1b"])).fails().says("at the step `backend`");
    desk.bench.run(desk.setup(&["--yes", "--profile", "../x"])).fails().says("no profile `../x`");
    assert_eq!(snapshot(&desk.dsh()), before);
    assert!(["config.toml", "setup.json"].iter().all(|file| !desk.bench.home().join(file).exists()));
}

#[test]
fn rows_that_this_dsh_would_refuse_are_left_out() {
    let sim = Sim::llama().start();
    let desk = Desk::new(&sim);
    desk.install("0.2.0-rc.2", &[]);
    desk.write_patch("web", "- insert:\n    - {id: dsh-bench-mcp, name: mine}\n");
    let output = desk.bench.run(desk.setup(&["--yes", "--hook", "--lean"])).ok();
    output.prints("gets no hook").prints("gets no preset").prints("Your own `dsh-bench-mcp` row");
    assert_eq!(inserted(&desk.patch("web")), ["dsh-bench-mcp"]);
    assert_eq!(desk.patch("web").config("agent-presets"), None);
    assert_eq!(config(&desk)["trim"]["preset"], "plus");
}

#[test]
fn the_route_goes_where_it_is_not_hidden_and_what_still_outranks_it_is_named() {
    let sim = Sim::llama().start();
    let desk = Desk::new(&sim);
    desk.write("cordis.patch.yml", "- id: llm-pi-ai\n  config:\n    providers:\n      cloud: {api: x}\n");
    desk.write("settings.yaml", "agent-default-model: {provider: cloud, model: big}\n");
    desk.bench
        .run(desk.setup(&["--yes", "--default"]))
        .ok()
        .prints("settings.yaml makes `cloud` / `big` the default");
    assert!(Patch::read(&desk.dsh().join("cordis.patch.yml")).unwrap().provider("local-proxy").is_some());
    assert_eq!(desk.patch("web").config("llm-pi-ai"), None);
}

#[test]
fn a_direct_route_needs_a_window_that_dsh_can_work_in() {
    let sim = Sim::llama().native(65536).window(8192).start();
    let desk = Desk::new(&sim);
    let direct = ["setup", "--yes", "--no-calibrate", "--direct"];
    desk.bench.run(direct).fails().says("window of 8192");
    sim.reconfigure(|sim| sim.window(32768));
    desk.bench.run(direct).ok();
    assert_eq!(desk.patch("web").provider("local-llamacpp").unwrap()["models"][0]["contextWindow"], 32768);
    assert!(!desk.patch("web").text().contains("--proxy"));
}

#[test]
fn a_key_for_one_server_is_not_handed_to_another() {
    let sim = Sim::llama().start();
    let desk = Desk::new(&sim);
    desk.bench.config("endpoint = 'http://127.0.0.1:1'\napi_key = 'for the other one'\n");
    desk.bench.run(desk.setup(&["--yes"])).fails().says("has a key or headers for http://127.0.0.1:1");
    assert!(sim.chats().is_empty());
}

#[test]
fn a_model_is_calibrated_once() {
    let sim = Sim::llama().start();
    let desk = Desk::new(&sim);
    let setup = ["setup", "--yes", "--budget", "2s", "--listen", &desk.proxy];
    desk.bench.run(setup).ok();
    assert_eq!(desk.bench.json(crate::support::NO_ARGS)["backends"][0]["models"][0]["calibration"], "fresh");
    let requests = sim.chats().len();
    desk.bench.run(setup).ok();
    assert_eq!(sim.chats().len(), requests + 1);
}

#[test]
fn rows_are_still_ours_after_another_program_has_dropped_the_comments() {
    let sim = Sim::llama().start();
    let desk = Desk::new(&sim);
    let own = "- {id: tool-web, disabled: true}\n";
    desk.write_patch("headless", own);
    let before = snapshot(&desk.dsh());
    let setup = desk.setup(&["--yes", "--lean"]);
    desk.bench.run(&setup).ok();
    let patch = desk.patch("headless");
    desk.write_patch(
        "headless",
        &String::from_iter(patch.text().split_inclusive('\n').filter(|line| !line.contains('#'))),
    );

    assert_eq!(desk.bench.json(&setup)["changes"], json!([]));
    desk.bench.run(["setup", "--undo", "--yes"]).ok();
    assert_eq!(snapshot(&desk.dsh()), before);
}
