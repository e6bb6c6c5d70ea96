//! The table of backends and models.

use super::terminal::table;
use crate::engine::listing::{ListedModel, Listing};
use crate::launch::memory::show_bytes;
use crate::store::calibration::Freshness;

pub fn render(listing: &Listing) -> String {
    let mut text = String::new();
    for backend in &listing.backends {
        let version = backend.version.as_deref().map(|version| format!(" {version}")).unwrap_or_default();
        text += &format!("{}{version} at {}\n", backend.kind, backend.endpoint);
        let header = ["model", "size", "quant", "native", "loaded at", "has", "runs", "calibration"];
        text += &match backend.models.is_empty() {
            true => " no models yet: download one, such as with `ollama pull qwen3:8b`".into(),
            false => table(&header, backend.models.iter().map(row)),
        };
        text += "\n\n";
    }
    let mut models = listing.backends.iter().flat_map(|backend| &backend.models);
    if let Some(model) = models.find(|model| !model.facts.remote && model.calibration != Freshness::Fresh) {
        text += &format!("Calibrate one with `dsh-bench {}`.", model.facts.id);
    }
    text
}

fn row(model: &ListedModel) -> Vec<String> {
    let facts = &model.facts;
    let or_dash = |value: Option<String>| value.unwrap_or_else(|| "-".into());
    let features = [
        (facts.tools, "tools"),
        (facts.vision, "vision"),
        (facts.thinking, "thinking"),
        (Some(facts.persona), "persona"),
    ];
    let has: Vec<_> =
        features.into_iter().filter(|(has, _)| *has == Some(true)).map(|(_, name)| name).collect();
    vec![
        facts.id.clone(),
        or_dash(facts.size_bytes.map(show_bytes)),
        or_dash(facts.quantization.clone()),
        or_dash(facts.native_context.map(|size| size.to_string())),
        or_dash(facts.loaded_context.map(|size| size.to_string())),
        has.join(", "),
        if facts.remote { "cloud" } else { "local" }.into(),
        match (model.calibration, model.verdict) {
            (Freshness::Fresh, Some(verdict)) => format!("fresh: {verdict}"),
            (Freshness::Fresh, None) => "fresh".into(),
            (Freshness::Stale, _) => format!("stale: {}", model.calibration_notes[0]),
            (Freshness::None, _) => "none".into(),
        },
    ]
}
