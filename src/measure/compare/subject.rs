//! One column of a comparison: a model with its profile and saved runs.

use std::collections::HashMap;
use std::sync::LazyLock;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::measure::calibration::appetite_point;
use crate::measure::corpus::Log;
use crate::measure::recall::RecallReport;
use crate::measure::speed::{self, SpeedReport};
use crate::measure::tools::ToolsResult;
use crate::measure::window::WindowReport;
use crate::store::calibration::{AppetitePoint, Profile, SpeedFacts, Verdict, WindowFacts};
use crate::store::hinted;
use crate::store::runs::SavedRun;

#[derive(Clone, Debug)]
pub enum Finding {
    Calibration { key: String, profile: Box<Profile> },
    Window(WindowReport),
    Speed(SpeedReport),
    Recall(RecallReport),
    Tools(Box<ToolsResult>),
}

/// A saved run that measured something.
#[derive(Clone, Debug)]
pub struct Measured {
    pub saved: SavedRun,
    pub finding: Finding,
}

impl Measured {
    pub fn of(mut saved: SavedRun) -> Result<Self> {
        let result = saved.result.take();
        if saved.header.experiment == "tools" {
            // The result holds every case again.
            saved.samples = HashMap::new();
        }
        let empty = || {
            hinted(
                format!("the run {} ended before it had a result", saved.id),
                "run its command again to go on",
            )
        };
        let finding =
            Finding::parse(&saved.header.experiment, &result.ok_or_else(empty)?).map_err(|error| {
                hinted(format!("the result of the run {} can't be read: {error}", saved.id), "measure again")
            })?;
        if finding.is_empty() { Err(empty()) } else { Ok(Self { saved, finding }) }
    }

    /// Runs of one variant answer the same question, so that the newer replaces the older.
    pub fn variant(&self) -> String {
        let header = &self.saved.header;
        let detail = match &self.finding {
            Finding::Calibration { .. } => header.settings["table"].to_string(),
            Finding::Recall(_) => header.settings["corpus"].to_string(),
            Finding::Tools(result) => format!("{} {}", suite_name(result), header.settings["presets"]),
            Finding::Window(_) | Finding::Speed(_) => String::new(),
        };
        format!("{} {detail}", header.experiment)
    }
}

impl Finding {
    fn parse(experiment: &str, result: &Value) -> serde_json::Result<Self> {
        Ok(match experiment {
            "calibration" => Self::Calibration {
                key: Deserialize::deserialize(&result["key"])?,
                profile: Deserialize::deserialize(&result["profile"])?,
            },
            "window" => Self::Window(Deserialize::deserialize(result)?),
            "speed" => Self::Speed(Deserialize::deserialize(result)?),
            "recall" => Self::Recall(Deserialize::deserialize(result)?),
            "tools" => Self::Tools(Deserialize::deserialize(result)?),
            other => return Err(serde::de::Error::custom(format!("there is no experiment `{other}`"))),
        })
    }

    fn is_empty(&self) -> bool {
        match self {
            Self::Calibration { profile, .. } => profile.evidence.window.is_none(),
            Self::Window(report) => report.facts.in_force.is_none() && report.lengths.is_empty(),
            Self::Speed(report) => report.points.iter().all(|point| point.ttft_ms.is_none()),
            Self::Recall(report) => report.points.iter().all(|point| point.recall.is_none()),
            Self::Tools(result) => result.cases.is_empty(),
        }
    }
}

pub(super) fn model_of_key(key: &str) -> &str {
    key.split_once("::").map_or(key, |(_, model)| model)
}

/// `scenarios`, or the category of a BFCL file.
pub fn suite_name(result: &ToolsResult) -> String {
    match result.cases.first() {
        Some(case) if result.bfcl => format!("BFCL {}", case.category),
        _ if result.captured => "scenarios on captured tools".into(),
        _ => "scenarios".into(),
    }
}

/// Recall by chunk size on one corpus.
pub struct Curve<'a> {
    /// `None` is the built-in one.
    pub corpus: Option<String>,
    pub points: Vec<AppetitePoint>,
    pub run: Option<&'a SavedRun>,
}

#[derive(Clone, Debug, Default)]
pub struct Subject {
    /// Unique within one comparison.
    pub name: String,
    pub model: String,
    pub endpoint: Option<String>,
    pub key: Option<String>,
    pub profile: Option<Profile>,
    /// At most one of each variant.
    pub runs: Vec<Measured>,
}

/// Where a subject's figures come from.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    pub experiment: String,
    /// A run's id or a profile's key.
    pub id: String,
    pub at: String,
    pub complete: bool,
}

impl Subject {
    pub(super) fn of_profile(key: String, profile: Profile) -> Self {
        Self {
            model: model_of_key(&key).into(),
            endpoint: profile.endpoint().map(|endpoint| endpoint.to_string()),
            key: Some(key),
            profile: Some(profile),
            ..Self::default()
        }
    }

    pub(super) fn of_run(run: Measured) -> Self {
        let header = &run.saved.header;
        let (model, endpoint) = (header.model.clone(), Some(header.endpoint.clone()));
        let mut subject = Self { model, endpoint, ..Self::default() };
        subject.add(run);
        subject
    }

    /// Replaces any run of the same variant.
    pub(super) fn add(&mut self, run: Measured) {
        if let Finding::Calibration { key, profile } = &run.finding {
            (self.key, self.profile) = (Some(key.clone()), Some((**profile).clone()));
        }
        self.runs.retain(|older| older.variant() != run.variant());
        self.runs.push(run);
    }

    pub fn verdict(&self) -> Option<Verdict> {
        self.profile.as_ref()?.evidence.verdict
    }

    pub fn calibration_run(&self) -> Option<&SavedRun> {
        self.runs.iter().rfind(|run| matches!(run.finding, Finding::Calibration { .. })).map(|run| &run.saved)
    }

    pub fn window(&self) -> Option<(&WindowReport, &SavedRun)> {
        self.runs.iter().find_map(|run| match &run.finding {
            Finding::Window(report) => Some((report, &run.saved)),
            _ => None,
        })
    }

    pub fn speed(&self) -> Option<(&SpeedReport, &SavedRun)> {
        self.runs.iter().find_map(|run| match &run.finding {
            Finding::Speed(report) => Some((report, &run.saved)),
            _ => None,
        })
    }

    pub fn window_facts(&self) -> Option<&WindowFacts> {
        self.window()
            .map(|(report, _)| &report.facts)
            .or_else(|| self.profile.as_ref()?.evidence.window.as_ref())
    }

    pub fn working_window(&self) -> Option<u32> {
        self.window()
            .map(|(report, _)| report.working)
            .or_else(|| self.profile.as_ref()?.capacity.context_window)
    }

    /// One request at a time, the shortest prompt first: those of `speed`, or else the calibration's one.
    pub fn speed_points(&self) -> Vec<speed::Point> {
        let measured = self.speed().into_iter().flat_map(|(report, _)| &report.points);
        let alone: Vec<_> = measured.filter(|p| p.concurrency == 1 && p.ttft_ms.is_some()).cloned().collect();
        match self.profile.as_ref().and_then(|profile| profile.evidence.speed.as_ref()) {
            Some(&SpeedFacts { prompt_tokens, prefill_tok_per_sec, decode_tok_per_sec, .. })
                if alone.is_empty() =>
            {
                vec![speed::Point {
                    prompt_tokens,
                    prefill_tok_per_sec,
                    decode_tok_per_sec,
                    ..Default::default()
                }]
            }
            _ => alone,
        }
    }

    pub fn tools(&self) -> impl Iterator<Item = &ToolsResult> {
        self.runs.iter().filter_map(|run| match &run.finding {
            Finding::Tools(result) => Some(&**result),
            _ => None,
        })
    }

    /// Those of `recall`, and the calibration's where `recall` has none on that corpus.
    pub fn curves(&self) -> Vec<Curve<'_>> {
        static BUILT_IN: LazyLock<String> = LazyLock::new(|| Log::digest(&Log::built_in()));
        let mut curves = Vec::new();
        for Measured { saved, finding } in &self.runs {
            let Finding::Recall(report) = finding else { continue };
            let digest = saved.header.settings["corpus"].as_str().unwrap_or_default();
            let corpus = (digest != *BUILT_IN).then(|| format!("corpus {digest:.8}"));
            curves.push(Curve {
                corpus,
                points: report.points.iter().map(appetite_point).collect(),
                run: Some(saved),
            });
        }
        if let Some(profile) = &self.profile {
            let corpus = (!profile.is_ours()).then(|| "TokenSavior's probe".to_owned());
            if curves.iter().all(|curve| curve.corpus != corpus) {
                let points = profile.evidence.appetite_probe.clone();
                curves.push(Curve { corpus, points, run: self.calibration_run() });
            }
        }
        curves
            .iter_mut()
            .for_each(|curve| curve.points.retain(|point| point.recall.is_some() && point.lines > 0));
        curves.retain(|curve| !curve.points.is_empty());
        curves
    }

    pub fn sources(&self) -> Vec<Source> {
        let stored =
            self.key.as_ref().zip(self.profile.as_ref()).filter(|_| self.calibration_run().is_none());
        let stored = stored.map(|(key, profile)| Source {
            experiment: "profile".into(),
            id: key.clone(),
            at: profile.calibrated_at.clone(),
            complete: profile.evidence.interrupted.is_none(),
        });
        let runs = self.runs.iter().map(|Measured { saved, finding }| Source {
            experiment: saved.header.experiment.clone(),
            id: saved.id.clone(),
            at: saved.started_at.clone(),
            complete: match finding {
                Finding::Calibration { profile, .. } => profile.evidence.interrupted.is_none(),
                _ => saved.complete,
            },
        });
        stored.into_iter().chain(runs).collect()
    }

    pub(super) fn measured_at(&self) -> String {
        self.sources().into_iter().map(|source| source.at).max().unwrap_or_default()
    }
}
