//! From the names that a user typed to subjects.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::OnceLock;

use anyhow::Result;
use indexmap::IndexMap;

use super::subject::{Finding, Measured, Subject, model_of_key};
use crate::backend::same_model_name;
use crate::store::calibration::{Calibrations, Profile};
use crate::store::runs::{self, Header, ListedRun, SavedRun};
use crate::store::{Home, hinted};

/// More columns than this can't be read, nor more colours told apart.
pub const MOST_SUBJECTS: usize = 8;

/// All that a home folder holds. A run's file is read only when its figures are needed.
pub struct Archive {
    /// A subject for each, without its runs.
    profiles: Vec<Subject>,
    /// Oldest first.
    runs: Vec<Entry>,
}

struct Entry {
    listed: ListedRun,
    measured: OnceLock<Result<Measured>>,
}

impl Entry {
    fn measured(&self) -> &Result<Measured> {
        self.measured.get_or_init(|| self.listed.read().and_then(Measured::of))
    }
}

impl Archive {
    pub fn load(home: &Home) -> Result<Self> {
        let profiles = Calibrations::load(home)?.0.into_iter();
        let entry = |listed| Entry { listed, measured: OnceLock::new() };
        Ok(Self {
            profiles: profiles.map(|(key, profile)| Subject::of_profile(key, profile)).collect(),
            runs: runs::list(home).into_iter().map(entry).collect(),
        })
    }

    /// The last `count` good runs of each experiment with the same settings, oldest first. Any calibration may be
    /// the one that wrote a profile, so all of those are kept.
    fn last_runs(&self, count: usize, wanted: impl Fn(&Header) -> bool) -> Vec<Measured> {
        let (mut runs, mut taken) = (Vec::new(), HashMap::new());
        for entry in self.runs.iter().rev().filter(|entry| wanted(&entry.listed.header)) {
            let Header { model, endpoint, digest, experiment, settings, .. } = &entry.listed.header;
            let taken = taken.entry((model, endpoint, digest, experiment, settings)).or_insert(0);
            if *taken < count
                && let Ok(run) = entry.measured()
            {
                *taken += usize::from(!matches!(run.finding, Finding::Calibration { .. }));
                runs.push(run.clone());
            }
        }
        runs.reverse();
        runs
    }

    /// The newest figures of these models: a subject for each profile and each server without one. Oldest first.
    fn current(&self, models: &[&str]) -> Vec<Subject> {
        let wanted = |model: &str| models.iter().any(|name| same_model_name(model, name));
        let mut subjects = self.profiles.iter().filter(|subject| wanted(&subject.model)).cloned().collect();
        let mut by_model: IndexMap<_, Vec<_>> = IndexMap::new();
        for run in self.last_runs(1, |header| wanted(&header.model)) {
            let Header { model, endpoint, .. } = &run.saved.header;
            by_model.entry((model.clone(), endpoint.clone())).or_default().push(run);
        }
        by_model.into_values().for_each(|runs| place(runs, &mut subjects));
        subjects.sort_by_cached_key(Subject::measured_at);
        subjects
    }

    /// Those with this profile key or model name.
    pub fn find(&self, name: &str) -> Vec<Subject> {
        let mut subjects = self.current(&[name, model_of_key(name)]);
        subjects.retain(|s| s.key.as_deref() == Some(name) || same_model_name(&s.model, name));
        distinctly_named(subjects)
    }

    /// The most recently measured, and how many others there are.
    pub fn newest(&self) -> (Vec<Subject>, usize) {
        let profiles =
            self.profiles.iter().map(|subject| (subject.measured_at(), subject.model.as_str(), None));
        let runs =
            self.runs.iter().map(|run| (run.listed.started_at.clone(), &*run.listed.header.model, Some(run)));
        let mut events: Vec<_> = profiles.chain(runs).collect();
        events.sort_by(|a, b| a.0.cmp(&b.0));
        let mut models: Vec<&str> = Vec::new();
        for (_, model, run) in events.into_iter().rev() {
            let is_new = !models.iter().any(|known| same_model_name(known, model));
            // Those that won't be shown are only counted, and not read.
            if is_new && (models.len() >= MOST_SUBJECTS || run.is_none_or(|run| run.measured().is_ok())) {
                models.push(model);
            }
        }
        let (shown, older) = models.split_at(models.len().min(MOST_SUBJECTS));
        let mut subjects = self.current(shown);
        let newest = subjects.split_off(subjects.len().saturating_sub(MOST_SUBJECTS));
        (distinctly_named(newest), subjects.len() + older.len())
    }

    /// Named runs of one model share a subject, until an experiment comes a second time.
    pub fn select(&self, names: &[String]) -> Result<Vec<Subject>> {
        let mut chosen: Vec<(Subject, bool)> = Vec::new();
        for name in names {
            let found = self.find(name);
            if !found.is_empty() {
                chosen.extend(found.into_iter().map(|subject| (subject, false)));
                continue;
            }
            let run = Measured::of(self.run(name)?)?;
            let has_room = |subject: &Subject| {
                let fits = |other: &Measured| {
                    other.variant() != run.variant() && other.saved.header.digest == run.saved.header.digest
                };
                is_about(subject, &run.saved.header) && subject.runs.iter().all(fits)
            };
            match chosen.iter_mut().find(|(subject, of_runs)| *of_runs && has_room(subject)) {
                Some((subject, _)) => subject.add(run),
                None => chosen.push((Subject::of_run(run), true)),
            }
        }
        if chosen.len() > MOST_SUBJECTS {
            let message =
                format!("these are {} models or runs, and at most {MOST_SUBJECTS} fit", chosen.len());
            return Err(hinted(message, "name fewer of them"));
        }
        Ok(distinctly_named(chosen.into_iter().map(|(subject, _)| subject).collect()))
    }

    fn run(&self, name: &str) -> Result<SavedRun> {
        if Path::new(name).is_file() {
            return SavedRun::read(Path::new(name));
        }
        let matching: Vec<_> =
            self.runs().filter(|run| !name.is_empty() && run.id.starts_with(name)).collect();
        match matching[..] {
            [run] => run.read(),
            [] => Err(hinted(
                format!("`{name}` is not a measured model, a profile key, a run id or a run file"),
                "`dsh-bench compare --list` shows what is saved",
            )),
            _ => Err(hinted(format!("{} runs start with `{name}`", matching.len()), "give more of the id")),
        }
    }

    /// A model against itself: the last two runs of each experiment that it has been through twice.
    pub fn history(&self, subject: &Subject) -> Option<Vec<Subject>> {
        let mut variants: IndexMap<_, Vec<_>> = IndexMap::new();
        for run in self.last_runs(2, |header| is_about(subject, header)) {
            variants.entry(run.variant()).or_default().push(run);
        }
        let Subject { model, endpoint, .. } = subject;
        let mut pair = ["earlier", "latest"].map(|when| Subject {
            name: format!("{model}, {when}"),
            model: model.clone(),
            endpoint: endpoint.clone(),
            ..Subject::default()
        });
        for mut runs in variants.into_values().filter(|runs| runs.len() > 1) {
            pair.iter_mut().zip(runs.split_off(runs.len() - 2)).for_each(|(subject, run)| subject.add(run));
        }
        (!pair[0].runs.is_empty()).then(|| pair.into())
    }

    /// What is wrong with any run that should have been a subject's newest of its experiment.
    pub fn passed_over(&self, subjects: &[Subject]) -> Vec<String> {
        let mut newest = IndexMap::new();
        for run in &self.runs {
            let header = &run.listed.header;
            if subjects.iter().any(|subject| is_about(subject, header)) {
                newest.insert((&header.model, &header.endpoint, &header.experiment), run);
            }
        }
        newest.into_values().filter_map(|run| Some(run.measured().as_ref().err()?.to_string())).collect()
    }

    pub fn profile_keys(&self) -> Vec<&str> {
        self.profiles.iter().filter_map(|subject| subject.key.as_deref()).collect()
    }

    pub fn runs(&self) -> impl Iterator<Item = &ListedRun> {
        self.runs.iter().map(|entry| &entry.listed)
    }
}

/// Gives the runs of one model on one server to its profile, but never those of other weights.
fn place(mut runs: Vec<Measured>, subjects: &mut Vec<Subject>) {
    let newest = runs[runs.len() - 1].saved.header.clone();
    let mut profiled: Vec<_> = subjects.iter_mut().filter(|s| is_about(s, &newest)).collect();
    if !profiled.is_empty() {
        for run in runs.extract_if(.., |run| matches!(run.finding, Finding::Calibration { .. })) {
            // The profile may have been amended since, so only the samples are taken.
            if let Some(subject) = profiled.iter_mut().find(|subject| wrote_profile(&run, subject)) {
                subject.runs = vec![run];
            }
        }
    }
    runs.retain(|run| run.saved.header.digest == newest.digest);
    let has_weights =
        |subject: &&mut Subject| subject.profile.as_ref().is_some_and(|p| describes(p, &newest));
    let preference = |subject: &&mut Subject| {
        subject.profile.as_ref().map(|p| (p.bite().is_some(), p.is_ours(), p.calibrated_at.clone()))
    };
    let mut runs = runs.into_iter();
    if let Some(subject) = profiled.into_iter().filter(has_weights).max_by_key(preference) {
        runs.for_each(|run| subject.add(run));
    } else if let Some(mut subject) = runs.next().map(Subject::of_run) {
        runs.for_each(|run| subject.add(run));
        subjects.push(subject);
    }
}

fn is_about(subject: &Subject, run: &Header) -> bool {
    same_model_name(&subject.model, &run.model) && subject.endpoint.as_ref() == Some(&run.endpoint)
}

fn wrote_profile(run: &Measured, subject: &Subject) -> bool {
    let Finding::Calibration { key, profile } = &run.finding else { return false };
    subject.key.as_ref() == Some(key)
        && subject.profile.as_ref().is_some_and(|stored| stored.calibrated_at == profile.calibrated_at)
}

/// False only where the digests show other weights.
fn describes(profile: &Profile, run: &Header) -> bool {
    let bare = |digest: &String| digest.trim_start_matches("sha256:").to_owned();
    let known: Vec<_> = profile.env.fingerprint.iter().chain(&profile.env.model_digest).map(bare).collect();
    known.is_empty() || run.digest.as_ref().is_none_or(|digest| known.contains(&bare(digest)))
}

/// Each gets its model's name, and the first addition that tells it from its namesakes.
fn distinctly_named(mut subjects: Vec<Subject>) -> Vec<Subject> {
    let ways: [fn(&Subject) -> Option<String>; 5] = [
        |s| Some(s.model.clone()),
        |s| s.key.clone(),
        |s| Some(format!("{} on {}", s.model, s.endpoint.as_ref()?.rsplit("://").next()?)),
        |s| Some(format!("{}, window {}", s.model, s.runs.last()?.saved.header.window)),
        |s| Some(format!("{}, {}", s.model, s.measured_at().replace('T', " ").trim_end_matches('Z'))),
    ];
    for index in 0..subjects.len() {
        let subject = &subjects[index];
        let namesakes = || subjects.iter().filter(|other| other.model == subject.model);
        let tells_apart = |way: &&fn(&Subject) -> Option<String>| {
            namesakes().filter_map(way).collect::<HashSet<_>>().len() == namesakes().count()
        };
        let name = ways.iter().find(tells_apart).and_then(|way| way(subject));
        subjects[index].name = name.unwrap_or_else(|| format!("{} #{}", subject.model, index + 1));
    }
    subjects
}
