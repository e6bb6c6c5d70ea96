//! Which of DSH's files `setup` changes, and how.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};

use super::added::Added;
use super::{Connection, Wishes};
use crate::dsh::install::{Install, Layers};
use crate::dsh::patch::{self, Author, Change, DEFAULT_MODEL_ROW, PROVIDERS_ROW, Patch};
use crate::dsh::rows::{self, HOOK_PACKAGE, HOOK_ROW, LEAN_PRESET, MCP_PACKAGE, MCP_ROW, PRESETS_ROW};
use crate::store::hinted;

/// A patch file that is back to this was made by `setup`, and goes again.
const CREATED: &str = "# Your patch layer for this DSH profile. `dsh-bench setup` created the file.\n[]\n";
const BY: Author = Author::Setup;

/// A profile's files as they would be had `setup` never run.
fn users_layers(dsh: &Install, profile: &str) -> Result<Layers> {
    let (mut layers, added) = (dsh.layers(profile)?, Added::read(dsh)?);
    for (patch, path) in &mut layers.patches {
        added.remove_from(patch, path).map_err(|error| error.in_file(path))?;
    }
    Ok(layers)
}

/// Whether to propose the local model as DSH's default: only where it is already, or where DSH shows no sign
/// of having another one to work with.
pub fn suggests_default(dsh: &Install, profiles: &[String]) -> Result<bool> {
    let (mut all_ours, mut any_chosen) = (true, false);
    for profile in profiles {
        let (now, users) = (dsh.layers(profile)?, users_layers(dsh, profile)?);
        all_ours &= now.config(DEFAULT_MODEL_ROW) != users.config(DEFAULT_MODEL_ROW);
        any_chosen |= now.default_model().is_some() || !now.providers().is_empty();
    }
    let has_been_used =
        [".credentials.yaml", ".env", "sessions"].iter().any(|name| dsh.home().join(name).exists());
    Ok(all_ours || !(any_chosen || has_been_used || std::env::var_os("DEEPSEEK_API_KEY").is_some()))
}

/// A provider of the user's keeps its name, and ours takes the next.
pub fn free_name(dsh: &Install, wishes: &Wishes, usual: &str) -> Result<String> {
    let mut taken = Vec::new();
    for profile in &wishes.profiles {
        taken.extend(users_layers(dsh, profile)?.providers().into_iter().map(|(name, ..)| name));
    }
    match &wishes.provider {
        Some(name) if taken.contains(name) => {
            Err(hinted(format!("DSH has a provider `{name}` already"), "give `--provider` another name"))
        }
        Some(name) => Ok(name.clone()),
        None => {
            let mut names =
                std::iter::once(usual.to_owned()).chain((2..).map(|number| format!("{usual}-{number}")));
            Ok(names.find(|name| !taken.contains(name)).unwrap_or_default())
        }
    }
}

/// Files that rows refer to come before the rows.
pub fn additions(
    dsh: &Install,
    connection: &Connection,
    wishes: &Wishes,
    notes: &mut Vec<String>,
) -> Result<Vec<Change>> {
    let (route, added) = (&connection.route, Added::read(dsh)?);
    let add_route = |patch: &mut Patch| patch.set_provider(&route.provider, &route.body, BY, false);
    let (mut referred_to, mut changes) = (Vec::new(), Vec::new());
    // Such a row would hide a route in any profile's own file.
    let route_goes_in_home = Patch::read(&dsh.home_patch())?.config(PROVIDERS_ROW).is_some();
    if route_goes_in_home {
        changes.push(redo(dsh.home_patch(), &added, add_route)?);
    }
    for profile in &dsh.known_profiles(&connection.profiles)? {
        let extras = Extras::choose(dsh, profile, connection, wishes, notes)?;
        referred_to.extend(extras.files);
        changes.push(redo(dsh.profile_patch(profile), &added, |patch| {
            if !route_goes_in_home {
                add_route(patch)?;
            }
            extras.rows.iter().try_for_each(|row| patch.add_row(row, BY))
        })?);
    }
    changes.push(added.after(&changes)?);
    referred_to.sort();
    referred_to.dedup();
    let files = referred_to.into_iter().map(|(path, text)| Change::to(path, Some(text)));
    files.chain(changes.into_iter().map(Ok)).collect()
}

fn redo(
    path: PathBuf,
    added: &Added,
    add: impl FnOnce(&mut Patch) -> Result<(), patch::Error>,
) -> Result<Change> {
    Change::of_patch(&path, CREATED, |patch| added.remove_from(patch, &path).and_then(|_| add(patch)))
}

/// What one profile gets beside the route.
#[derive(Default)]
struct Extras {
    rows: Vec<Value>,
    files: Vec<(PathBuf, String)>,
}

impl Extras {
    fn choose(
        dsh: &Install,
        profile: &str,
        connection: &Connection,
        wishes: &Wishes,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let (mut extras, users) = (Self::default(), users_layers(dsh, profile)?);
        // Inserting an id twice stops DSH.
        let mut is_free = |id: &str| {
            let own = users.inserted().find(|(row, _)| row["id"] == id);
            notes.extend(
                own.map(|(_, path)| format!("Your own `{id}` row in {} stays as it is.", path.display())),
            );
            own.is_none()
        };
        let (wants_mcp, wants_hook) = (is_free(MCP_ROW), wishes.hook && is_free(HOOK_ROW));
        if wishes.make_default {
            extras.rows.push(connection.route.default_row());
        }
        if wants_mcp {
            if dsh.has_package(profile, MCP_PACKAGE) == Some(false) {
                let hint = "update DSH, or use `dsh-bench route --proxy --apply FILE` with `dsh-bench serve`";
                return Err(hinted(format!("this DSH lacks @deepseek-ai/{MCP_PACKAGE}"), hint));
            }
            extras.rows.push(rows::mcp_server(&connection.program, &connection.mcp_args));
        }
        if wants_hook && dsh.has_package(profile, HOOK_PACKAGE) == Some(true) {
            extras.rows.push(rows::hook(&hooks_path(dsh)));
            extras.files.push((hooks_path(dsh), rows::hooks_file(&[&connection.program, "hook"])));
        } else if wants_hook {
            notes.push(format!(
                "`{profile}` gets no hook: it lacks @deepseek-ai/{HOOK_PACKAGE}, and DSH would not start."
            ));
        }
        match profile {
            _ if !wishes.lean => {}
            "headless" => extras.rows.extend(rows::lean_headless_rows()),
            _ if dsh.reads_preset_folders() => {
                let mut config = users.config(PRESETS_ROW).map_or(json!({}), |(config, _)| config.clone());
                match config.as_object_mut().filter(|config| config.keys().all(|key| key == "default")) {
                    Some(config) => {
                        config.insert("default".into(), LEAN_PRESET.into());
                        extras.rows.push(json!({"id": PRESETS_ROW, "config": config}));
                    }
                    // Our row would replace the user's whole.
                    None => notes.push(format!("`{profile}` has its own preset settings: pick Lean in DSH.")),
                }
                extras.files.extend(preset_files(dsh));
            }
            _ => notes.push(format!(
                "`{profile}` gets no preset, since this DSH is not known to read preset folders. The proxy \
                 still offers the model eight tools."
            )),
        }
        Ok(extras)
    }
}

fn hooks_path(dsh: &Install) -> PathBuf {
    dsh.home().join("dsh-bench-hooks.json")
}

fn preset_files(dsh: &Install) -> [(PathBuf, String); 2] {
    rows::lean_preset_files()
        .map(|(name, text)| (dsh.home().join(".agent-presets").join(LEAN_PRESET).join(name), text))
}

/// Rows go before the files that they refer to.
pub fn removals(dsh: &Install, notes: &mut Vec<String>) -> Result<Vec<Change>> {
    let (mut changes, added) = (Vec::new(), Added::read(dsh)?);
    for path in dsh.profiles().iter().map(|profile| dsh.profile_patch(profile)).chain([dsh.home_patch()]) {
        let mut change = Change::of_patch(&path, CREATED, |patch| {
            let kept = added.remove_from(patch, &path)?.into_iter();
            notes.extend(
                kept.map(|line| format!("{}, line {line}, stays: it was edited since.", path.display())),
            );
            Ok(())
        })?;
        change.after.take_if(|text| text == CREATED);
        changes.push(change);
    }
    let settings = patch::read_text(&dsh.settings_file())?;
    let texts: Vec<&String> =
        changes.iter().filter_map(|change| change.after.as_ref()).chain(&settings).collect();
    let is_named = |name: &str| texts.iter().any(|text| text.contains(name));
    let mut unused = vec![added.removed()?];
    if !is_named(HOOK_ROW) {
        unused.push(Change::to(hooks_path(dsh), None)?);
    }
    let preset = preset_files(dsh);
    if preset.iter().all(|(path, text)| patch::read_text(path).ok().flatten().as_ref() == Some(text))
        && !is_named(LEAN_PRESET)
    {
        for (path, _) in preset {
            unused.push(Change::to(path, None)?);
        }
    } else if preset[0].0.exists() {
        notes.push("The preset Lean stays: it was edited, or DSH's settings name it.".into());
    }
    changes.extend(unused);
    Ok(changes)
}
