//! The backends, their models and each one's calibration state. Generates nothing and loads nothing.

use anyhow::Result;
use futures_util::future::join_all;
use serde::Serialize;

use super::session::Choice;
use crate::backend::{self, Backend, Endpoint, Kind, ModelFacts};
use crate::store::Home;
use crate::store::calibration::{self, Calibrations, Freshness, Standing, Verdict};
use crate::store::config::Config;
use crate::store::identity::{Identity, Source};

#[derive(Debug, Default, Serialize)]
pub struct Listing {
    pub backends: Vec<ListedBackend>,
    /// Servers that answer but can't be listed, and what is unreadable in calibration.json.
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct ListedBackend {
    pub kind: Kind,
    pub endpoint: Endpoint,
    pub version: Option<String>,
    pub models: Vec<ListedModel>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ListedModel {
    #[serde(flatten)]
    pub facts: ModelFacts,
    pub digest_source: Option<Source>,
    pub calibration: Freshness,
    pub calibration_notes: Vec<String>,
    pub verdict: Option<Verdict>,
}

/// An error only if the user named a server and that one can't be listed.
pub async fn list(home: &Home, config: &Config, choice: &Choice) -> Result<Listing> {
    let mut listing = Listing::default();
    let stored = Calibrations::load(home).unwrap_or_else(|error| {
        listing.notes.push(format!("{error:#}"));
        Calibrations::default()
    });
    listing.notes.extend(calibration::unreadable(home).unwrap_or_default());
    let describe = async |(endpoint, backend): (Endpoint, backend::Result<Backend>)| {
        let described = async { describe(home, &stored, &backend?).await };
        (endpoint, described.await)
    };
    for (endpoint, described) in join_all(choice.backends(config).await.into_iter().map(describe)).await {
        match described {
            Ok(backend) => listing.backends.push(backend),
            Err(error) if choice.endpoint(config).is_some() => return Err(error.into()),
            Err(error) => listing.notes.push(format!("{endpoint}: {error}; {}", error.hint())),
        }
    }
    Ok(listing)
}

async fn describe(home: &Home, stored: &Calibrations, backend: &Backend) -> backend::Result<ListedBackend> {
    let endpoint = backend.endpoint();
    let model = |facts: ModelFacts| {
        let identity = Identity::at_hand(home, endpoint, &facts);
        let profile = stored.find(endpoint, &facts).map(|(_, profile)| profile);
        let standing =
            profile.map_or_else(Standing::absent, |p| p.standing(home, backend, &facts, &identity));
        ListedModel {
            verdict: profile.filter(|_| standing.state == Freshness::Fresh).and_then(|p| p.evidence.verdict),
            facts: ModelFacts { digest: identity.digest, ..facts },
            digest_source: identity.source,
            calibration: standing.state,
            calibration_notes: standing.notes,
        }
    };
    Ok(ListedBackend {
        kind: backend.kind(),
        endpoint: endpoint.clone(),
        version: backend.version().map(Into::into),
        models: backend.models().await?.into_iter().map(model).collect(),
    })
}
