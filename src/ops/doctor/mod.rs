//! Find what keeps DSH from working with a local model. No tokens are generated.

mod backends;
mod files;
mod routes;
mod services;

use serde::Serialize;

use crate::dsh::install::Install;
use crate::engine::session::Choice;
use crate::store::config::Config;
use crate::store::{Home, hint_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    /// Not checked, with the reason.
    Skipped,
    Warn,
    Fail,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    /// `config`, `backend`, `calibration`, `dsh`, `route`, `proxy` or `mcp`.
    pub area: &'static str,
    pub level: Level,
    pub message: String,
    /// Every warning and failure has one.
    pub fix: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Diagnosis {
    /// No failure; warnings don't count.
    pub ok: bool,
    pub findings: Vec<Finding>,
}

/// Profiles share files, so the same finding is kept once.
#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn add(&mut self, area: &'static str, level: Level, message: String, fix: Option<String>) {
        let finding = Finding { area, level, message, fix };
        if !self.0.contains(&finding) {
            self.0.push(finding);
        }
    }

    fn ok(&mut self, area: &'static str, message: impl Into<String>) {
        self.add(area, Level::Ok, message.into(), None);
    }

    fn skipped(&mut self, area: &'static str, message: impl Into<String>) {
        self.add(area, Level::Skipped, message.into(), None);
    }

    fn warn(&mut self, area: &'static str, message: impl Into<String>, fix: impl Into<String>) {
        self.add(area, Level::Warn, message.into(), Some(fix.into()));
    }

    fn fail(&mut self, area: &'static str, message: impl Into<String>, fix: impl Into<String>) {
        self.add(area, Level::Fail, message.into(), Some(fix.into()));
    }

    fn error(&mut self, area: &'static str, error: &anyhow::Error) {
        self.fail(area, format!("{error:#}"), fix_for(error));
    }
}

fn fix_for(error: &anyhow::Error) -> String {
    hint_of(error).unwrap_or_else(|| "correct what the message names".into())
}

/// What the checks work from.
struct Patient<'a> {
    home: &'a Home,
    config: Config,
    choice: &'a Choice,
}

pub async fn diagnose(home: &Home, choice: &Choice, dsh: &Install) -> Diagnosis {
    let mut findings = Findings::default();
    let config = Config::load(home).map_err(|error| findings.error("config", &error)).ok();
    // Without its config, a check would contact and judge servers that the user does not use.
    let patient = config.map(|config| Patient { home, config, choice });
    match &patient {
        Some(patient) => {
            backends::check_config(patient, &mut findings);
            backends::check(patient, &mut findings).await;
        }
        None => findings.skipped("backend", "servers are not checked until config.toml is right"),
    }

    let profiles = dsh.profiles();
    let version = dsh.version().unwrap_or_else(|| "of unknown version".into());
    if profiles.is_empty() {
        let fix = "run `dsh-bench setup`; if DSH has another home, name it with `--dsh-home`";
        findings.warn("dsh", format!("{} has no DSH profile", dsh.home().display()), fix);
    } else {
        findings.ok("dsh", format!("DSH {version} in {}: {}", dsh.home().display(), profiles.join(", ")));
    }
    for profile in &profiles {
        if let Some((layers, patient)) = files::check(dsh, profile, &mut findings).zip(patient.as_ref()) {
            routes::check(patient, &layers, &mut findings).await;
            services::check(patient, profile, &layers, &mut findings).await;
        }
    }
    Diagnosis { ok: findings.0.iter().all(|finding| finding.level != Level::Fail), findings: findings.0 }
}

/// What is wrong in one profile's files. Contacts nothing.
pub fn file_findings(dsh: &Install, profile: &str) -> Vec<Finding> {
    let mut findings = Findings::default();
    files::check(dsh, profile, &mut findings);
    findings.0
}
