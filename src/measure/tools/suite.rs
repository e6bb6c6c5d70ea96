//! Runs many scenarios within a budget, in an order that suits the backend's prompt cache.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexMap;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::bfcl::Question;
use super::filler::{Filler, opening_request};
use super::play::{DEFAULT_MAX_TOKENS, Player, Stop};
use super::scenario::{self, Scenario};
use super::toolset::{Harness, Selection};
use super::{Case, Comparison, NotRun, Reason, Score, ToolsResult};
use crate::backend::Error;
use crate::engine::llm::{Llm, Usage};
use crate::engine::trim::Trimmer;
use crate::measure::lab::Lab;
use crate::store::config::trim::{Preset, TrimConfig};

/// One for each thing that the probe asks, the most telling first.
const PROBE_SCENARIOS: [&str; 5] =
    ["read-a-file", "run-a-command", "general-knowledge", "regex-unbalanced-bracket", "follow-a-pointer"];
const PROBE_TOOLS: [&str; 4] = ["bash", "grep", "read", "write"];
const PROBE_MAX_STEPS: usize = 4;
const PROBE_MAX_TOKENS: u32 = 160;
/// One broken reply can be the model's doing. This many in a row are the server's.
const ERRORS_IN_A_ROW: usize = 3;

/// Calibration's short check, within the lab's budget. All its requests share one small prefix.
pub async fn probe(lab: &Lab<'_>) -> Result<ToolsResult> {
    let all = scenario::built_in();
    let shortened = |id: &&str| {
        let scenario =
            all.iter().find(|scenario| scenario.id == *id).expect("the probe's scenarios are built in");
        Scenario {
            tools: Selection::Named(PROBE_TOOLS.map(String::from).into()),
            max_steps: Some(PROBE_MAX_STEPS),
            max_tokens: Some(PROBE_MAX_TOKENS),
            ..scenario.clone()
        }
    };
    let scenarios = PROBE_SCENARIOS.iter().map(shortened).collect();
    let harness = |scenario: &Scenario| Harness::built_in(&scenario.tools, scenario);
    let mut suite = Suite::of(Item::scenarios(scenarios, harness)?);
    suite.run(lab).await?;
    Ok(suite.result(&lab.llm))
}

enum Item {
    Scenario(Box<Scenario>, Arc<Harness>),
    Question(Box<Question>),
}

impl Item {
    /// Neighbours share a harness where it is the same, since a real one is large.
    fn scenarios(
        scenarios: Vec<Scenario>,
        harness: impl Fn(&Scenario) -> Result<Harness>,
    ) -> Result<Vec<Self>> {
        let mut last = Arc::new(Harness::default());
        let item = |scenario: Scenario| {
            let harness = harness(&scenario)?;
            if *last != harness {
                last = harness.into();
            }
            Ok(Self::Scenario(scenario.into(), last.clone()))
        };
        scenarios.into_iter().map(item).collect()
    }

    fn definition(&self) -> String {
        match self {
            Self::Scenario(scenario, harness) => {
                json!([scenario.id, scenario.shared.digest, harness]).to_string()
            }
            Self::Question(question) => json!(question).to_string(),
        }
    }

    fn id_and_category(&self) -> (&str, &str) {
        match self {
            Self::Scenario(scenario, _) => (&scenario.id, &scenario.category),
            Self::Question(question) => (&question.id, &question.category),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Outcome {
    Ran(Case),
    NotRun(NotRun),
}

/// Holds what was measured, so that there is a result after `run` fails or is dropped.
pub struct Suite {
    /// As they were written, which is how they are reported.
    items: Vec<Item>,
    order: Vec<usize>,
    /// `None` sends requests as they are.
    arms: Vec<Option<Trimmer>>,
    captured: bool,
    /// By arm and item.
    outcomes: BTreeMap<(usize, usize), Outcome>,
    filler: Filler,
    errors_in_a_row: usize,
}

impl Suite {
    fn of(items: Vec<Item>) -> Self {
        let order = (0..items.len()).collect();
        let outcomes = BTreeMap::new();
        Self {
            items,
            order,
            arms: vec![None],
            captured: false,
            outcomes,
            filler: Filler::default(),
            errors_in_a_row: 0,
        }
    }

    pub fn of_questions(questions: Vec<Question>, seed: u64) -> Self {
        Self::of(questions.into_iter().map(Box::new).map(Item::Question).collect()).shuffled(seed)
    }

    /// With `presets`, every scenario runs on the whole tool set under each, with the other settings of `trim`.
    pub fn of_scenarios(
        scenarios: Vec<Scenario>,
        captured: Option<&Harness>,
        presets: &[Preset],
        trim: &TrimConfig,
        seed: u64,
    ) -> Result<Self> {
        let harness = |scenario: &Scenario| match captured {
            Some(captured) => Ok(captured.adapted_to(scenario)),
            None if presets.is_empty() => Harness::built_in(&scenario.tools, scenario),
            None => Harness::built_in(&Selection::All, scenario),
        };
        let mut suite = Self::of(Item::scenarios(scenarios, harness)?).shuffled(seed);
        suite.captured = captured.is_some();
        if !presets.is_empty() {
            // The costliest goes first, so that the others surely catch up with it.
            let ordered = [Preset::Off, Preset::Light, Preset::Plus]
                .into_iter()
                .filter(|preset| presets.contains(preset));
            let arm =
                |preset| Trimmer::new(&TrimConfig { preset, all_clients: true, ..trim.clone() }).map(Some);
            suite.arms = ordered.map(arm).collect::<Result<_, _>>()?;
        }
        Ok(suite)
    }

    /// Categories take turns, so that a run which is cut short is still a fair sample. Scenarios that share a
    /// prefix stay together, the cheapest prefix first.
    fn shuffled(mut self, seed: u64) -> Self {
        self.order.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
        let mut seen: HashMap<_, usize> = HashMap::new();
        let mut keyed = Vec::new();
        for &index in &self.order {
            let item = &self.items[index];
            let prefix = match item {
                Item::Scenario(scenario, harness) => {
                    Some((scenario.fill.is_some(), &scenario.opening, harness.tools.len(), &scenario.cwd))
                }
                Item::Question(_) => None,
            };
            let turn = seen.entry((prefix, item.id_and_category().1)).or_default();
            *turn += 1;
            keyed.push(((prefix, *turn), index));
        }
        keyed.sort_by_key(|&(key, _)| key);
        self.order = keyed.into_iter().map(|(_, index)| index).collect();
        self
    }

    fn presets(&self) -> Vec<Preset> {
        self.arms.iter().flatten().map(|trimmer| trimmer.config().preset).collect()
    }

    /// Equal for two runs that ask the same, so that one may resume the other.
    pub fn settings(&self) -> Value {
        let mut digest = Sha256::new();
        self.items.iter().for_each(|item| digest.update(item.definition()));
        digest.update(json!(self.arms.iter().flatten().map(Trimmer::config).collect::<Vec<_>>()).to_string());
        json!({"scenarios": self.items.len(), "presets": self.presets(), "digest": hex::encode(digest.finalize())})
    }

    /// Whether any first request, with its reply, is likely to be too long for the window.
    pub fn outgrows(&self, llm: &Llm) -> bool {
        self.items.iter().any(|item| {
            let request = match item {
                Item::Scenario(scenario, harness) => opening_request(llm, harness, &scenario.prompt),
                Item::Question(question) => opening_request(llm, &question.harness, ""),
            };
            llm.tokens.prompt(&request) + DEFAULT_MAX_TOKENS > llm.window
        })
    }

    /// Changing the preset costs a whole prefill, so presets take turns in long rounds: the first goes on for its
    /// share of the time left, and the others then run the same scenarios.
    pub async fn run(&mut self, lab: &Lab<'_>) -> Result<()> {
        let llm = &lab.llm;
        let others_share = 1.0 - 2.0 / (self.arms.len() as f64 + 1.0);
        let order = self.order.clone();
        let mut waiting = order.as_slice();
        while !waiting.is_empty() {
            let reserved = llm.remaining().time.mul_f64(others_share);
            let mut taken = 0;
            while taken < waiting.len() && (taken == 0 || llm.remaining().time >= reserved) {
                self.settle(lab, (0, waiting[taken])).await?;
                taken += 1;
            }
            let round;
            (round, waiting) = waiting.split_at(taken);
            for arm in 1..self.arms.len() {
                for &index in round {
                    self.settle(lab, (arm, index)).await?;
                }
            }
        }
        Ok(())
    }

    /// Takes one outcome from the saved run or from the model.
    async fn settle(&mut self, lab: &Lab<'_>, place: (usize, usize)) -> Result<()> {
        let NotRun { id, preset, .. } = self.not_run(place, Reason::NotReached, None);
        let stage = preset.map_or("Tool calls".into(), |preset| format!("Tool calls, {}", preset.name()));
        if !lab.llm.remaining().time.is_zero() {
            let (number, total) = (self.outcomes.len() + 1, self.arms.len() * self.items.len());
            (lab.progress)(&format!("{stage}: {id} ({number} of {total})"));
        }
        let key = format!("tools {} {id}", preset.map_or("plain", Preset::name));
        let outcome =
            match lab.run.sample(&key, self.play(&lab.llm, place)).await.map_err(anyhow::Error::downcast) {
                Ok(outcome) => {
                    self.errors_in_a_row = 0;
                    outcome
                }
                Err(Ok(Error::OutOfBudget)) => return Ok(()),
                Err(Ok(error @ (Error::BrokenStream(_) | Error::Server { .. })))
                    if self.errors_in_a_row + 1 < ERRORS_IN_A_ROW =>
                {
                    self.errors_in_a_row += 1;
                    Outcome::NotRun(self.not_run(place, Reason::BackendError, Some(error.to_string())))
                }
                Err(Ok(error)) => return Err(error.into()),
                Err(Err(other)) => return Err(other),
            };
        self.outcomes.insert(place, outcome);
        Ok(())
    }

    async fn play(&mut self, llm: &Llm, place @ (arm, index): (usize, usize)) -> Result<Outcome, Error> {
        if llm.remaining().time.is_zero() {
            return Err(Error::OutOfBudget);
        }
        let item = &self.items[index];
        let preamble = match item {
            Item::Scenario(scenario, harness) => self.filler.preamble(llm, scenario, harness).await,
            Item::Question(_) => Vec::new(),
        };
        let llm = llm.metered();
        let mut player = Player::new(&llm, self.arms[arm].as_ref());
        let ending = match item {
            Item::Scenario(scenario, harness) => player.scenario(scenario, harness, &preamble).await,
            Item::Question(question) => player.question(question).await,
        };
        let skipped = |reason, detail| Ok(Outcome::NotRun(self.not_run(place, reason, Some(detail))));
        let fault = match ending {
            Ok(()) => None,
            Err(Stop::Failed(fault)) => Some(fault),
            Err(Stop::NotOffered(tool)) => return skipped(Reason::ToolNotOffered, tool),
            Err(Stop::Backend(error @ Error::Overflow { .. })) => {
                return skipped(Reason::Window, error.to_string());
            }
            Err(Stop::Backend(error)) => return Err(error),
        };
        let (id, category) = item.id_and_category();
        Ok(Outcome::Ran(Case {
            id: id.into(),
            category: category.into(),
            digest: hex::encode(&Sha256::digest(item.definition())[..6]),
            preset: self.presets().get(arm).copied(),
            pass: fault.is_none(),
            failure: fault.as_ref().map(|fault| fault.failure),
            detail: fault.map(|fault| fault.detail),
            first_prompt_tokens: player.first_prompt_tokens.map_or(llm.usage().prompt_tokens, u64::from),
            usage: llm.usage(),
            transcript: player.transcript,
            given_turns: player.given_turns,
        }))
    }

    fn not_run(&self, (arm, index): (usize, usize), reason: Reason, detail: Option<String>) -> NotRun {
        let id = self.items[index].id_and_category().0.into();
        NotRun { id, preset: self.presets().get(arm).copied(), reason, detail }
    }

    pub fn result(&self, llm: &Llm) -> ToolsResult {
        let (mut cases, mut not_run) = (Vec::new(), Vec::new());
        for place in (0..self.arms.len()).flat_map(|arm| (0..self.items.len()).map(move |index| (arm, index)))
        {
            match self.outcomes.get(&place) {
                Some(Outcome::Ran(case)) => cases.push(case.clone()),
                Some(Outcome::NotRun(skipped)) => not_run.push(skipped.clone()),
                None => not_run.push(self.not_run(place, Reason::NotReached, None)),
            }
        }
        let compares = self.arms.len() > 1;
        let score = |category: Option<&String>| {
            let score =
                Score::of(cases.iter().filter(|case| category.is_none_or(|name| *name == case.category)));
            // One scenario under several presets is not several independent trials.
            Score { pass_rate: score.pass_rate.filter(|_| !compares), ..score }
        };
        let (mut categories, mut failures, mut usage) = (IndexMap::new(), IndexMap::new(), Usage::default());
        for case in &cases {
            categories.entry(case.category.clone()).or_insert_with(|| score(Some(&case.category)));
            if let Some(failure) = case.failure {
                *failures.entry(failure).or_insert(0) += 1;
            }
            usage += case.usage;
        }
        failures.sort_by(|_, a, _, b| b.cmp(a));
        ToolsResult {
            model: llm.facts.id.clone(),
            window: llm.window,
            captured: self.captured,
            bfcl: matches!(self.items.first(), Some(Item::Question(_))),
            score: score(None),
            categories,
            failures,
            comparison: compares.then(|| Comparison::of(&self.presets(), &cases)),
            cases,
            not_run,
            usage,
        }
    }
}
