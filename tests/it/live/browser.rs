//! Headless Chromium, through WebDriver. Elements are named by XPath.

use std::process::Command;
use std::time::{Duration, Instant};

use base64::Engine;
use serde_json::{Value, json};

use crate::support::{Running, free_port};

const PATIENCE: Duration = Duration::from_secs(90);
const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --window-size=1200,900 --accept-lang=en";

pub struct Browser {
    runtime: tokio::runtime::Runtime,
    client: reqwest::Client,
    session: String,
    _driver: Running,
}

impl Browser {
    pub fn start() -> Self {
        let port = free_port();
        let mut command = Command::new("chromedriver");
        command.arg(format!("--port={port}"));
        let mut driver = Running::start(command);
        driver.wait_for_match("started successfully");
        let mut browser = Self {
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap(),
            client: reqwest::Client::builder().no_proxy().build().unwrap(),
            session: format!("http://127.0.0.1:{port}/session"),
            _driver: driver,
        };
        // Chromium's sandbox refuses to start as root.
        let is_root = Command::new("id").arg("-u").output().is_ok_and(|id| id.stdout == b"0\n");
        let flags = Vec::from_iter(FLAGS.split(' ').chain(is_root.then_some("--no-sandbox")));
        let wanted =
            json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let created = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}})).unwrap();
        browser.session += &format!("/{}", created["sessionId"].as_str().unwrap());
        browser
    }

    fn send(&self, request: reqwest::RequestBuilder) -> Result<Value, String> {
        let reply = self.runtime.block_on(async { request.send().await?.json::<Value>().await });
        let value = reply.map_err(|error| error.to_string())?["value"].take();
        if value["error"].is_string() { Err(value["message"].to_string()) } else { Ok(value) }
    }

    fn post(&self, path: &str, body: Value) -> Result<Value, String> {
        self.send(self.client.post(format!("{}{path}", self.session)).json(&body))
    }

    /// Tries again until the element is there and takes the action.
    #[track_caller]
    fn with<T>(&self, xpath: &str, action: impl Fn(&str) -> Result<T, String>) -> T {
        let began = Instant::now();
        loop {
            let found = self.post("/element", json!({"using": "xpath", "value": xpath}));
            let id =
                found.map(|found| found["element-6066-11e4-a52e-4f735466cecf"].as_str().unwrap().to_owned());
            match id.and_then(|id| action(&format!("/element/{id}"))) {
                Ok(value) => return value,
                Err(error) if began.elapsed() > PATIENCE => {
                    panic!("{xpath}: {error}\n{:?}\n{}", self.errors(), self.eval("document.body.innerText"))
                }
                Err(_) => std::thread::sleep(Duration::from_millis(50)),
            }
        }
    }

    pub fn open(&self, url: &str) {
        self.post("/url", json!({"url": url})).unwrap();
    }

    pub fn eval(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []})).unwrap()
    }

    #[track_caller]
    pub fn click(&self, xpath: &str) {
        self.with(xpath, |element| self.post(&format!("{element}/click"), json!({})));
    }

    /// Replaces what the field holds.
    #[track_caller]
    pub fn fill(&self, xpath: &str, text: &str) {
        self.with(xpath, |element| {
            self.post(&format!("{element}/clear"), json!({}))?;
            self.post(&format!("{element}/value"), json!({"text": text}))
        });
    }

    #[track_caller]
    pub fn text(&self, xpath: &str) -> String {
        let text =
            self.with(xpath, |element| self.send(self.client.get(format!("{}{element}/text", self.session))));
        text.as_str().unwrap().into()
    }

    /// The errors in the console since the last call, breaches of the page's policy among them.
    pub fn errors(&self) -> Vec<String> {
        let entries = self.post("/se/log", json!({"type": "browser"})).unwrap();
        entries.as_array().unwrap().iter().map(|entry| entry["message"].to_string()).collect()
    }

    /// Saves `NAME.png` in the folder that `SCREENSHOTS` names, if it is set.
    pub fn screenshot(&self, name: &str) {
        let Some(folder) = std::env::var_os("SCREENSHOTS") else { return };
        let image = self.send(self.client.get(format!("{}/screenshot", self.session))).unwrap();
        let bytes = base64::engine::general_purpose::STANDARD.decode(image.as_str().unwrap()).unwrap();
        std::fs::write(std::path::Path::new(&folder).join(format!("{name}.png")), bytes).unwrap();
    }
}

impl Drop for Browser {
    /// Killed outright, the driver would leave Chromium behind.
    fn drop(&mut self) {
        let _ = self.send(self.client.delete(&self.session));
    }
}
