//! What a report says first about each model, and the tool calls that it failed.

use crate::engine::guard::secrets::mask;
use crate::measure::compare::Subject;
use crate::measure::tools::Case;
use crate::report::calibration;
use crate::report::terminal::number;
use crate::store::calibration::Overflow;

const LISTED_FAILURES: usize = 100;

pub struct Card {
    pub name: String,
    pub setting: String,
    /// The verdict as it is stored.
    pub tone: String,
    pub verdict: &'static str,
    pub reasons: Vec<String>,
    /// A figure and what it is.
    pub highlights: Vec<(String, &'static str)>,
    pub failed: usize,
    /// The scenario, the class and the detail, which quotes the model.
    pub failures: Vec<[String; 3]>,
}

impl Card {
    pub fn of(subject: &Subject) -> Self {
        let env = subject.profile.as_ref().map(|profile| &profile.env);
        let setting = [
            env.and_then(|env| env.backend).map(|kind| kind.to_string()),
            env.and_then(|env| env.backend_version.clone()),
            subject.endpoint.clone(),
            env.and_then(|env| env.gpu.clone()),
        ];
        let failed = || subject.tools().flat_map(|result| &result.cases).filter(|case| !case.pass);
        let failure = |case: &Case| {
            let class = case.failure.map(|class| class.to_string()).unwrap_or_default();
            [crate::report::tools::name(case), class, mask(case.detail.as_deref().unwrap_or_default()).into()]
        };
        Self {
            name: subject.name.clone(),
            setting: setting.into_iter().flatten().collect::<Vec<_>>().join(" · "),
            tone: subject.verdict().map_or("unknown".into(), |verdict| verdict.to_string()),
            verdict: match (subject.verdict(), &subject.profile) {
                (Some(verdict), _) => calibration::verdict(verdict),
                (None, Some(_)) => "no verdict: TokenSavior measured this profile",
                (None, None) => "no verdict: there is no calibration here",
            },
            reasons: reasons(subject),
            highlights: highlights(subject),
            failed: failed().count(),
            failures: failed().take(LISTED_FAILURES).map(failure).collect(),
        }
    }
}

fn reasons(subject: &Subject) -> Vec<String> {
    let evidence = subject.profile.as_ref().map(|profile| &profile.evidence);
    let mut reasons = evidence.map(|evidence| evidence.reasons.clone()).unwrap_or_default();
    // The card shows the fuller run's count, which the verdict did not rest on.
    if subject.tools().next().is_some() {
        let about_tools = reasons.iter_mut().filter(|reason| reason.contains("tool"));
        about_tools.for_each(|reason| reason.insert_str(0, "in the calibration, "));
    }
    if let Some(size) = subject
        .window_facts()
        .filter(|facts| facts.overflow == Some(Overflow::Silent))
        .and_then(|f| f.in_force)
    {
        reasons.push(format!("without the proxy, the server cuts prompts over {size} tokens in silence"));
    }
    reasons.extend(subject.speed().and_then(|(speed, _)| crate::report::experiments::first_step(speed)));
    let best = subject.tools().find_map(|result| result.comparison.as_ref()?.best_preset);
    reasons
        .extend(best.map(|preset| format!("it calls tools best with the trimming preset {}", preset.name())));
    reasons
}

fn highlights(subject: &Subject) -> Vec<(String, &'static str)> {
    let profile = subject.profile.as_ref();
    let shortest = subject.speed_points().into_iter().next().unwrap_or_default();
    let suite = subject.tools().find(|result| result.comparison.is_none());
    let tools = suite.and_then(|result| result.facts()).or_else(|| profile?.evidence.tools.clone());
    let figures = [
        (subject.working_window().map(|size| size.to_string()), "working window"),
        (subject.window_facts().and_then(|facts| facts.usable).map(|size| size.to_string()), "usable length"),
        (tools.map(|tools| format!("{}/{}", tools.passed, tools.total)), "tool calls"),
        (shortest.prefill_tok_per_sec.map(|rate| number(rate.value)), "prefill tok/s"),
        (shortest.decode_tok_per_sec.map(|rate| number(rate.value)), "decode tok/s"),
        (
            profile.and_then(|profile| profile.capacity.chunk_lines).map(|lines| lines.to_string()),
            "lines a bite",
        ),
    ];
    figures.into_iter().filter_map(|(figure, name)| Some((figure?, name))).collect()
}
