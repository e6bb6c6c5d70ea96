//! What surrounds a scenario: the system text, the tools and the working directory.

use std::collections::HashSet;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use regex::regex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::scenario::Scenario;
use super::workspace::is_windows;

const DEFAULT_CWD: &str = "/home/user/project";

static DSH: LazyLock<BuiltIn> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../scenarios/toolset/dsh.toml")).expect("tests parse the tool set")
});

#[derive(Deserialize)]
struct BuiltIn {
    system: String,
    core: Vec<String>,
    escalating: Vec<String>,
    escalation: Map<String, Value>,
    tool: Vec<ToolSpec>,
}

/// A tool as scenario files declare it.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ToolSpec {
    name: String,
    description: String,
    guide: Option<String>,
    #[serde(default)]
    required: Vec<String>,
    #[serde(default)]
    parameters: Map<String, Value>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "lowercase", expecting = "\"core\", \"all\" or a list of tool names")]
pub(super) enum Selection {
    #[default]
    Core,
    All,
    #[serde(untagged)]
    Named(Vec<String>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Tool {
    pub name: String,
    #[serde(default)]
    pub description: String,
    #[serde(default = "Tool::no_parameters")]
    pub parameters: Value,
}

impl Tool {
    fn no_parameters() -> Value {
        json!({"type": "object", "properties": {}})
    }

    fn validator(&self) -> Result<jsonschema::Validator> {
        jsonschema::validator_for(&self.parameters)
            .map_err(|error| anyhow::anyhow!("the parameters of `{}` are no JSON Schema: {error}", self.name))
    }

    /// What is wrong with the arguments, if anything.
    pub fn fault_in(&self, arguments: &Value) -> Option<String> {
        if !arguments.is_object() {
            return Some("they are not a JSON object".into());
        }
        let validator = self.validator().ok()?;
        let error = validator.validate(arguments).err()?;
        Some(match error.instance_path().as_str().strip_prefix('/') {
            Some(place) => format!("{place}: {error}"),
            None => error.to_string(),
        })
    }

    pub fn check_parameters<'a>(&self, mut names: impl Iterator<Item = &'a String>) -> Result<()> {
        match names.find(|name| self.parameters["properties"].get(name).is_none()) {
            Some(name) => bail!("the tool `{}` has no parameter `{name}`", self.name),
            None => Ok(()),
        }
    }
}

/// DSH names its shell tool `pwsh` on Windows. Scenarios may use either name for both.
pub(super) fn same_tool(a: &str, b: &str) -> bool {
    a == b || [a, b].iter().all(|name| matches!(*name, "bash" | "pwsh"))
}

/// The system text and tools that a model is given.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Harness {
    pub(super) system: String,
    pub(super) cwd: String,
    pub(super) tools: Vec<Tool>,
}

impl Harness {
    pub(super) fn built_in(selection: &Selection, scenario: &Scenario) -> Result<Self> {
        let cwd = scenario.cwd.as_deref().unwrap_or(DEFAULT_CWD);
        let own_names: HashSet<_> = scenario.shared.tools.iter().map(|spec| spec.name.as_str()).collect();
        let own = |name: &str| own_names.contains(name);
        let mut specs: Vec<_> =
            DSH.tool.iter().filter(|spec| !own(&spec.name)).chain(&scenario.shared.tools).collect();
        match selection {
            Selection::Core => specs.retain(|spec| DSH.core.contains(&spec.name) || own(&spec.name)),
            Selection::All => {}
            Selection::Named(names) => {
                for name in names {
                    let known = specs.iter().any(|spec| same_tool(&spec.name, name));
                    ensure!(known, "`tools` names `{name}`, which no [[tool]] declares");
                }
                specs.retain(|spec| names.iter().any(|name| same_tool(&spec.name, name)));
            }
        }

        let mut harness =
            Self { system: DSH.system.replace("{cwd}", cwd), cwd: cwd.into(), tools: Vec::new() };
        for spec in specs {
            let mut tool = spec.tool();
            if matches!(selection, Selection::All) && DSH.escalating.contains(&spec.name) && !own(&spec.name)
            {
                for (name, schema) in &DSH.escalation {
                    tool.parameters["properties"][name] = schema.clone();
                }
            }
            if tool.name == "bash" && is_windows(cwd) {
                tool.name = "pwsh".into();
            }
            harness.tools.push(tool);
            if let Some(guide) = &spec.guide {
                harness.system = format!("{}\n\n{guide}", harness.system);
            }
        }
        Ok(harness)
    }

    /// Takes the system text and tools of an OpenAI chat request, and nothing of its conversation.
    pub fn captured(request: &Value) -> Result<Self> {
        let cwd_sentence = regex!(r"(?m)working directory is (.+?)\.?(?:\. |$)");
        let declared =
            request["tools"].as_array().filter(|tools| !tools.is_empty()).context("it has no tools")?;
        let tools =
            declared.iter().map(|tool| Tool::deserialize(&tool["function"]).context("a tool has no name"));
        let tools = tools.collect::<Result<Vec<_>>>()?;
        for tool in &tools {
            tool.validator()?;
        }
        let first = &request["messages"][0];
        let is_system = first["role"] == "system" || first["role"] == "developer";
        let mut system = match &first["content"] {
            Value::String(text) if is_system => text.clone(),
            Value::Array(parts) if is_system => {
                parts.iter().filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n")
            }
            _ => String::new(),
        };
        let cwd = match cwd_sentence.captures(&system) {
            Some(found) => found[1].to_owned(),
            None => {
                system = format!("{system}\n\nYour working directory is {DEFAULT_CWD}.").trim_start().into();
                DEFAULT_CWD.into()
            }
        };
        Ok(Self { system, cwd, tools })
    }

    /// A captured harness, moved to the scenario's working directory and given the scenario's own tools.
    pub(super) fn adapted_to(&self, scenario: &Scenario) -> Self {
        let mut harness = self.clone();
        if let Some(cwd) = &scenario.cwd {
            let sentence = |cwd: &str| format!("working directory is {cwd}");
            harness.system = self.system.replace(&sentence(&self.cwd), &sentence(cwd));
            harness.cwd.clone_from(cwd);
        }
        let missing = scenario.shared.tools.iter().filter(|spec| self.find(&spec.name).is_none());
        harness.tools.extend(missing.map(ToolSpec::tool));
        harness
    }

    /// The tools in OpenAI's form.
    pub(super) fn declarations(&self) -> Vec<Value> {
        self.tools.iter().map(|tool| json!({"type": "function", "function": tool})).collect()
    }

    pub(super) fn find(&self, name: &str) -> Option<&Tool> {
        self.tools.iter().find(|tool| same_tool(&tool.name, name))
    }

    pub(super) fn require(&self, name: &str) -> Result<&Tool> {
        self.find(name).with_context(|| {
            format!("the tool `{name}` is not on offer; list it in `tools`, or declare it as a [[tool]]")
        })
    }
}

impl ToolSpec {
    pub fn check_all(specs: &[Self]) -> Result<()> {
        let mut names = HashSet::new();
        for spec in specs {
            ensure!(names.insert(&spec.name), "the tool `{}` is declared twice", spec.name);
            let tool = spec.tool();
            tool.validator()?;
            tool.check_parameters(spec.required.iter())?;
        }
        Ok(())
    }

    fn tool(&self) -> Tool {
        let parameters = json!({"type": "object", "properties": self.parameters, "required": self.required});
        Tool { name: self.name.clone(), description: self.description.clone(), parameters }
    }
}
