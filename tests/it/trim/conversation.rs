//! Requests in DSH's shape. Only the opening words of its sections are DSH's own.

use serde_json::{Value, json};

pub const PERSONA: &str =
    "You are a coding agent powered by the sim model. Your working directory is /work/app.";
pub const RUNTIME: &str = "Current runtime context. As of now:\n\nCurrent DSH file policy: workspace-write.\n\nApproval policy: ask.";
pub const PLAN_MODE: &str = "You are in plan mode. Change nothing.\n\nAsk with ask_user_question.\n\n\
    When ready, call exit_plan_mode with the plan.";
pub const SKILLS: &str =
    "<system-reminder>\nA skill is a reusable set of steps. Load one with the `skill` tool.";
const PADDING: &str = "This sentence only adds length, as the real descriptions do. ";

pub fn tool(name: &str, required: &[&str], optional: &[&str]) -> Value {
    let property = |name: &&str| {
        let description = format!("The {name} to use. {}", PADDING.repeat(3));
        (name.to_string(), json!({"type": "string", "description": description}))
    };
    let properties: serde_json::Map<_, _> = required.iter().chain(optional).map(property).collect();
    let parameters = json!({"type": "object", "properties": properties, "required": required});
    let description = format!("Does what {name} says. {}", PADDING.repeat(8));
    json!({"type": "function", "function": {"name": name, "description": description, "parameters": parameters}})
}

#[derive(Clone)]
pub struct Conversation(pub Value);

impl Conversation {
    pub fn new(task: &str) -> Self {
        let system = [
            "You are an AI agent powered by DeepSeek Harness.",
            "The DeepSeek Harness implementation checkout is elsewhere.",
            PERSONA,
            "Use the read tool for files.",
            "Check the [exit code: N] marker every time.",
            "Use the web_search tool for news.",
            "Use goal tools for long aims, with create_goal.",
        ];
        let tools = [
            tool("ask_user_question", &["questions"], &[]),
            tool("bash", &["command", "description"], &["workdir", "sandbox_permissions", "justification"]),
            tool("create_goal", &["objective"], &[]),
            tool("edit", &["file_path", "old_string", "new_string"], &[]),
            tool("exit_plan_mode", &["plan"], &[]),
            tool("job_output", &["job_id"], &[]),
            tool("read", &["file_path"], &[]),
            tool("skill", &["name"], &[]),
            tool("web_search", &["queries"], &[]),
            tool("write", &["file_path", "content"], &["sandbox_permissions", "justification"]),
        ];
        let messages = [json!({"role": "system", "content": system.join("\n\n")})];
        let request = json!({
            "model": crate::sim::MODEL, "messages": messages, "stream": true,
            "stream_options": {"include_usage": true}, "max_tokens": 4096, "tools": tools,
        });
        Self(request).says("user", task).says("user", RUNTIME)
    }

    fn push(mut self, key: &str, item: Value) -> Self {
        self.0[key].as_array_mut().unwrap().push(item);
        self
    }

    pub fn says(self, role: &str, text: &str) -> Self {
        self.push("messages", json!({"role": role, "content": text}))
    }

    pub fn with_tool(self, tool: Value) -> Self {
        self.push("tools", tool)
    }

    pub fn with_section(mut self, text: &str) -> Self {
        let system = &mut self.0["messages"][0]["content"];
        *system = format!("{}\n\n{text}", system.as_str().unwrap()).into();
        self
    }

    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0[key] = value.into();
        self
    }

    /// A call and its result.
    pub fn step(self, tool: &str, arguments: Value, result: &str) -> Self {
        let id = format!("call_{}", self.0["messages"].as_array().unwrap().len());
        let call = json!({"id": id, "type": "function", "function": {"name": tool, "arguments": arguments.to_string()}});
        self.push("messages", json!({"role": "assistant", "content": null, "tool_calls": [call]}))
            .push("messages", json!({"role": "tool", "content": result, "tool_call_id": id}))
    }

    /// Reads a file in `/work/app` whose lines have about 60 bytes each.
    pub fn reads(self, name: &str, lines: usize) -> Self {
        let text: String = (1..=lines).map(|n| format!("{n}: {PADDING}\n")).collect();
        let result = format!(
            "<path>/work/app/{name}</path>\n<type>file</type>\n<content>\n{text}\n\
             (End of file - total {lines} lines)\n</content>"
        );
        self.step("read", json!({"file_path": name}), &result)
    }

    pub fn compaction(self) -> Self {
        self.says("user", "You are now acting as a compaction engine. Sum up.").with("max_tokens", 8192)
    }

    pub fn json(&self) -> String {
        self.0.to_string()
    }
}

pub fn tool_names(request: &Value) -> Vec<&str> {
    request["tools"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|t| t["function"]["name"].as_str().unwrap())
        .collect()
}
