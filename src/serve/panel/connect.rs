//! `setup` and `setup --undo`: show the changes to DSH's files, then make exactly those.

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Panel;
use super::reply::Conflict;
use super::servers::Served;
use crate::dsh::install::Install;
use crate::ops::setup::{self, Outcome, Plan, Step, Subject, Wishes};
use crate::store::hinted;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
pub enum Wish {
    Add { served: Served, profiles: Vec<String>, make_default: bool },
    Undo,
}

/// DSH's profiles, and whether `setup` would propose the model as their default.
pub fn profiles() -> Result<Value> {
    let dsh = Install::locate(None)?;
    let profiles = dsh.usual_profiles();
    Ok(json!({"makeDefault": setup::suggests_default(&dsh, &profiles)?, "profiles": profiles}))
}

impl Panel {
    pub(super) async fn preview(&self, wish: Wish) -> Result<Value> {
        let outcome = self.plan(wish).await?.preview();
        Ok(json!({"revision": self.revision_of(&outcome), "setup": self.masked(json!(outcome))}))
    }

    pub(super) async fn connect(&self, wish: Wish, revision: &str) -> Result<Value> {
        let plan = self.plan(wish).await.context(Step::Plan)?;
        if self.revision_of(&plan.preview()) != revision {
            return Err(Conflict("the files have changed since the preview, so nothing was written").into());
        }
        Ok(json!({"setup": self.masked(json!(plan.apply().await?))}))
    }

    async fn plan(&self, wish: Wish) -> Result<Plan> {
        let (home, dsh) = (&self.proxy.home, Install::locate(None)?);
        let Wish::Add { served, profiles, make_default } = wish else { return Plan::undo(home, &dsh) };
        if profiles.is_empty() {
            return Err(hinted("no profile is chosen", "choose at least one"));
        }
        let profiles = dsh.known_profiles(&profiles)?;
        self.check_move(Some(&served.endpoint)).await?;
        let (config, choice) = self.reach(served).await?;
        let subject = Subject::of(home, &setup::open(home, &config, &choice).await?, false).await?;
        Plan::new(home, &dsh, subject, &Wishes { profiles, make_default, ..Default::default() })
    }

    fn revision_of(&self, outcome: &Outcome) -> String {
        self.revision(&outcome.changes.iter().map(|change| change.diff.as_str()).collect::<String>())
    }
}
