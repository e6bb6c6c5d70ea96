//! The panel in Chromium, with a real llama-server.

use serde_json::json;

use super::browser::Browser;
use super::{gguf, program, turn};
use crate::proxy::Served;
use crate::support::{Bench, free_port};

const MARKUP: &str = "<img src=x id=planted>";

/// Ends the launched server even if the test fails.
struct Launching(Served);

impl Drop for Launching {
    fn drop(&mut self) {
        self.0.bench.run(["stop"]);
    }
}

/// The button or tab with this label that a user could press now.
fn control(label: &str) -> String {
    format!("(//button|//nav/a)[.='{label}'][not(@disabled or @aria-busy or ancestor::*[@hidden])]")
}

#[track_caller]
fn finished(browser: &Browser, kind: &str) -> String {
    let text = browser.text(&format!("//*[@id='job'][@class='{kind} done' or @class='{kind} failed']"));
    assert_eq!(browser.eval("document.querySelector('#job').className"), format!("{kind} done"), "{text}");
    browser.screenshot(kind);
    text
}

#[test]
#[ignore = "needs llama-server and Chromium"]
fn a_user_clicks_from_a_model_file_to_a_calibrated_model_and_its_settings() {
    let _turn = turn();
    let (model, server) = (gguf(), format!("127.0.0.1:{}", free_port()));
    let bench = Bench::at(&server);
    let own_config = format!(
        "# my settings\n[launch]\nllama_server = {:?}\nmodel_dirs = [{:?}]\n",
        program("llama-server"),
        model.parent().unwrap()
    );
    bench.config(&own_config);
    let Launching(served) = &Launching(Served::start(bench, &[]));
    let config = || served.bench.read(served.bench.home().join("config.toml"));
    let browser = Browser::start();
    let press = |label| browser.click(&control(label));
    browser.open(&served.url);

    press("Launch");
    press("Scan");
    let name = model.file_stem().unwrap().to_str().unwrap();
    browser.click(&format!("//tr[.//strong='{name}']//button"));
    assert!(finished(&browser, "launch").contains(&server));

    press("Overview");
    press("Test run");
    assert!(finished(&browser, "test").contains("Answered in"));

    press("Calibration");
    browser.fill("//*[@id='budget']", "10");
    press("Calibrate");
    browser.text("//*[@id='job']//li[@class='running']");
    assert!(finished(&browser, "calibrate").contains("8192 in force"));
    assert!(browser.text("//*[@class='plots']").contains("Speed by depth"));

    let request = json!({"model": name, "max_tokens": 4, "messages": [{"role": "user", "content": MARKUP}]});
    browser.eval(&format!("fetch('/v1/chat/completions', {{method: 'POST', body: JSON.stringify({request})}}).then(r => r.text())"));
    press("Requests");
    press("Before and after");
    assert!(browser.text("//dialog").contains(MARKUP));
    assert_eq!(browser.eval("document.querySelector('#planted')"), json!(null));
    browser.click("//dialog//button");

    press("Settings");
    browser.fill("//*[@name='trim.tool_description_chars']", "99");
    press("Save");
    browser.text("//*[@id='saved'][contains(., 'Saved')]");
    assert_eq!(config(), format!("{own_config}\n[trim]\ntool_description_chars = 99\n"));
    assert_eq!(browser.errors(), [""; 0]);

    browser.fill("//*[@name='trim.ledger_turns']", "7");
    let elsewhere = config() + "shorten = false\n";
    served.bench.config(&elsewhere);
    press("Save");
    assert!(browser.text("//*[@id='conflict']").contains("changed elsewhere"));
    browser.screenshot("conflict");
    browser.text(&control("Save"));
    assert_eq!(config(), elsewhere);
    press("Reload it and keep my edits");
    browser.text("//body[not(.//*[@id='conflict'])]");
    press("Save");
    browser.text("//*[@id='saved'][contains(., 'Saved')]");
    assert_eq!(config(), elsewhere + "ledger_turns = 7\n");

    press("中文");
    press("概览");
    press("停止");
    browser.text("//*[@class='light bad']");
    assert!(std::net::TcpStream::connect(&server).is_err());
}
