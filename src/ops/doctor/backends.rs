//! Our own side: the config, the servers and the calibrations.

use super::{Findings, Patient, fix_for};
use crate::engine::guard::{Caller, Confinement};
use crate::engine::listing::{self, ListedModel};
use crate::engine::session::{Session, nothing_running};
use crate::engine::trim::Trimmer;
use crate::launch::{self, shell::Shell};
use crate::ops::is_unreachable;
use crate::store::calibration::Freshness;
use crate::store::config::Config;

pub fn check_config(Patient { home, config, .. }: &Patient, findings: &mut Findings) {
    let (file, before) = (Config::path(home), findings.0.len());
    if let Err(error) = Trimmer::new(&config.trim) {
        findings.fail("config", error.to_string(), format!("correct [trim] in {}", file.display()));
    }
    if let Err(error) = Confinement::user(&std::env::temp_dir(), &config.guard) {
        findings.fail("config", error.to_string(), format!("correct [guard] in {}", file.display()));
    }
    for root in config.guard.allow_roots.iter().filter(|root| root.is_absolute() && !root.is_dir()) {
        let message = format!("delegation may read {}, but there is no such folder", root.display());
        findings.warn("config", message, format!("correct `guard.allow_roots` in {}", file.display()));
    }
    if findings.0.len() == before {
        findings.ok(
            "config",
            format!("{} {}", file.display(), if file.exists() { "is valid" } else { "is not needed" }),
        );
    }
}

pub async fn check(patient: &Patient<'_>, findings: &mut Findings) {
    let Patient { home, config, choice } = patient;
    let chain = Caller::survey(home, config, choice).await;
    match listing::list(home, config, choice).await {
        Err(error) => match config.launch.with_dsh.as_ref().filter(|_| is_unreachable(&error)) {
            Some(target) => resting(patient, target, findings).await,
            None => findings.error("backend", &error),
        },
        Ok(listing) => {
            for note in listing.notes {
                findings.warn("backend", note, "do as it says, then run `dsh-bench doctor` again");
            }
            for backend in &listing.backends {
                let (kind, endpoint, count) = (backend.kind, &backend.endpoint, backend.models.len());
                findings.ok("backend", format!("{kind} answers at {endpoint}, with {count} model(s)"));
                for model in backend.models.iter().filter(|model| !model.facts.remote) {
                    let is_chosen =
                        config.model.as_ref().map_or(count == 1, |name| model.facts.is_named(name));
                    calibration(model, is_chosen, findings);
                }
            }
            if listing.backends.iter().flat_map(|backend| &backend.models).all(|model| model.facts.remote) {
                findings.error("backend", &nothing_running());
            } else if let Some((_, Err(error))) = chain.first().filter(|_| config.model.is_some()) {
                findings.error("backend", error);
            }
        }
    }
    for (_, fallback) in chain.iter().skip(1) {
        match fallback {
            Ok(Session { llm, .. }) => findings.ok(
                "backend",
                format!("the fallback {} answers at {}", llm.facts.id, llm.backend.endpoint()),
            ),
            Err(error) => findings.warn("backend", format!("a fallback is out: {error:#}"), fix_for(error)),
        }
    }
    match launch::running(home) {
        Ok(servers) => servers.iter().for_each(|server| {
            let (name, pid) = (&server.name, server.identity.pid);
            findings.ok("backend", format!("`launch` started {name} at {} (pid {pid})", server.endpoint));
        }),
        Err(error) => findings.error("backend", &error),
    }
}

/// A server that DSH starts need not run now, if it can be started.
async fn resting(Patient { config, .. }: &Patient<'_>, target: &str, findings: &mut Findings) {
    match launch::Plan::with_dsh(target, config).await {
        Ok(plan) => match plan.fit.filter(|fit| fit.grade == launch::fit::Grade::Risky) {
            Some(fit) => findings.warn(
                "backend",
                format!("DSH would not start {} now: it {fit}", plan.name),
                "close other programs, or lower `launch.with_dsh_context` in config.toml",
            ),
            None => findings.ok("backend", format!("{} is not running; it starts with DSH", plan.name)),
        },
        Err(error) => findings.error("backend", &error),
    }
}

fn calibration(model: &ListedModel, is_chosen: bool, findings: &mut Findings) {
    let (id, notes) = (&model.facts.id, model.calibration_notes.join("; "));
    let fix = format!("run `dsh-bench {}`", Shell::NATIVE.word(id));
    match model.calibration {
        Freshness::Stale => {
            findings.warn("calibration", format!("the profile of {id} is stale: {notes}"), fix)
        }
        Freshness::Fresh if notes.is_empty() => {
            findings.ok("calibration", format!("the profile of {id} is fresh"))
        }
        Freshness::Fresh => {
            findings.warn("calibration", format!("the profile of {id} is in doubt: {notes}"), fix)
        }
        Freshness::None if is_chosen => findings.warn("calibration", format!("{id} is not calibrated"), fix),
        Freshness::None => {}
    }
}
