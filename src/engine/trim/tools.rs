//! Rewrites tool schemas. Only descriptions and the two escalation parameters are ever touched.

use std::borrow::Cow;
use std::sync::OnceLock;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::wording::ToolWording;
use super::{Error, sentences};
use crate::dsh::prompt::ESCALATION_PARAMETERS;
use crate::store::config::trim::TrimConfig;

const MAX_CATALOG_BYTES: usize = 4 << 20;
const MAX_TOOLS: usize = 2048;
const MAX_SCHEMA_DEPTH: usize = 32;
/// Keywords whose value maps names to schemas. A name there, `description` included, is no keyword.
const SCHEMA_MAPS: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];
/// Keywords whose value is a schema or a list of them.
const SCHEMA_HOLDERS: [&str; 6] = ["items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf"];

type Object<'a> = IndexMap<String, Cow<'a, RawValue>>;

/// The tools of a request. A client repeats them at every step, so each is rewritten only once.
#[derive(Debug)]
pub struct Catalog {
    pub source: Box<RawValue>,
    pub tools: Vec<Tool>,
}

#[derive(Debug)]
pub struct Tool {
    /// Empty for a tool that is not a function.
    pub name: String,
    pub json: Box<RawValue>,
    /// Without and with the escalation parameters.
    rewritten: [OnceLock<Result<Box<RawValue>, Error>>; 2],
}

impl Catalog {
    pub fn parse(source: &RawValue) -> Result<Self, Error> {
        if source.get().len() > MAX_CATALOG_BYTES {
            return Err(Error::Request(format!(
                "`tools` is over the limit of {} MiB",
                MAX_CATALOG_BYTES >> 20
            )));
        }
        // Raw JSON may be nested to any depth, which the backend would have to survive.
        serde_json::from_str::<Value>(source.get())
            .map_err(|cause| Error::Request(format!("`tools`: {cause}")))?;
        let tools: Vec<Box<RawValue>> =
            parse(source).ok_or_else(|| Error::Request("`tools` must be a list".into()))?;
        if tools.len() > MAX_TOOLS {
            return Err(Error::Request(format!("`tools` is over the limit of {MAX_TOOLS} tools")));
        }
        let name = |json: &RawValue| parse(object(object(json)?.get("function")?)?.get("name")?);
        let tools = tools.into_iter().map(|json| Tool {
            name: name(&json).unwrap_or_default(),
            json,
            rewritten: Default::default(),
        });
        Ok(Self { source: source.to_owned(), tools: tools.collect() })
    }
}

impl Tool {
    pub(super) fn rewritten(&self, config: &TrimConfig, escalation: bool) -> Result<&RawValue, Error> {
        let rewrite = || self.rewrite(config, escalation);
        self.rewritten[usize::from(escalation)].get_or_init(rewrite).as_deref().map_err(Clone::clone)
    }

    fn rewrite(&self, config: &TrimConfig, escalation: bool) -> Result<Box<RawValue>, Error> {
        let outer = object(&self.json).unwrap_or_default();
        let Some(mut function) = outer.get("function").and_then(|function| object(function)) else {
            return Ok(self.json.clone());
        };
        let parameters = function.get("parameters").cloned();
        let mut schema = parameters.as_deref().and_then(object).unwrap_or_default();
        let (properties, required) = (schema.get("properties").cloned(), schema.get("required"));
        let mut properties = properties.as_deref().and_then(object).unwrap_or_default();
        let required: Vec<String> = required.and_then(|names| parse(names)).unwrap_or_default();
        let optional = |name: &&str| properties.contains_key(*name) && !required.iter().any(|r| r == name);
        if !escalation && ESCALATION_PARAMETERS.iter().all(optional) {
            properties.retain(|name, _| !ESCALATION_PARAMETERS.contains(&name.as_str()));
            schema["properties"] = raw(&properties);
            function["parameters"] = raw(&schema);
        }
        if config.shorten {
            let wording = ToolWording::find(&self.name, |name| properties.contains_key(name));
            let limit = config.tool_description_chars;
            describe(&mut function, wording.map(|wording| wording.description), limit);
            if let Some(parameters) = function.get_mut("parameters") {
                let shortener = Shortener { wording, limit: config.parameter_description_chars };
                *parameters = shortener.schema(parameters, None, 0).ok_or_else(|| {
                    let name = &self.name;
                    Error::Request(format!("the schema of `{name}` is over {MAX_SCHEMA_DEPTH} levels deep"))
                })?;
            }
        }
        let mut tool = outer.clone();
        tool["function"] = raw(&function);
        Ok(raw(&tool).into_owned())
    }
}

struct Shortener {
    wording: Option<&'static ToolWording>,
    limit: usize,
}

impl Shortener {
    /// `None` if it is nested too deeply.
    fn schema(
        &self,
        json: &RawValue,
        property: Option<&str>,
        depth: usize,
    ) -> Option<Cow<'static, RawValue>> {
        if depth > MAX_SCHEMA_DEPTH {
            return None;
        }
        if let Some(list) = parse::<Vec<&RawValue>>(json) {
            let each = list.into_iter().map(|schema| self.schema(schema, None, depth + 1));
            return Some(raw(&each.collect::<Option<Vec<_>>>()?));
        }
        let Some(mut schema) = object(json) else { return Some(Cow::Owned(json.to_owned())) };
        let ours = self.wording.zip(property).and_then(|(wording, name)| wording.parameter(name));
        describe(&mut schema, ours, self.limit);
        for (keyword, value) in &mut schema {
            if SCHEMA_HOLDERS.contains(&keyword.as_str()) {
                *value = self.schema(value, None, depth + 1)?;
            } else if SCHEMA_MAPS.contains(&keyword.as_str())
                && let Some(mut members) = object(value)
            {
                for (name, member) in &mut members {
                    *member = self.schema(member, Some(name), depth + 1)?;
                }
                *value = raw(&members);
            }
        }
        Some(raw(&schema))
    }
}

fn describe(holder: &mut Object, ours: Option<&str>, limit: usize) {
    let Some(theirs) = holder.get("description").and_then(|text| parse::<String>(text)) else { return };
    match ours {
        _ if limit == 0 => {}
        Some("") => drop(holder.shift_remove("description")),
        Some(ours) => holder["description"] = raw(&ours),
        None => holder["description"] = raw(&sentences::shorten(&theirs, limit)),
    }
}

fn parse<'a, T: Deserialize<'a>>(json: &'a RawValue) -> Option<T> {
    serde_json::from_str(json.get()).ok()
}

fn object(json: &RawValue) -> Option<Object<'_>> {
    let members: IndexMap<String, &RawValue> = parse(json)?;
    Some(members.into_iter().map(|(key, value)| (key, Cow::Borrowed(value))).collect())
}

pub(super) fn raw(value: &impl Serialize) -> Cow<'static, RawValue> {
    Cow::Owned(to_raw_value(value).expect("all keys are strings"))
}
