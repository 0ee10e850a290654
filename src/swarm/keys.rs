//! Every key of a swarm file, once. The loader refuses any other, and the JSON Schema is made from these.

use serde_json::{Value as Json, json};

pub struct Key {
    pub name: &'static str,
    /// A JSON type, `any`, or the name of another table here; `[T]` for a list and `{T}` for a map of them.
    kind: &'static str,
    about: &'static str,
}

const fn key(name: &'static str, kind: &'static str, about: &'static str) -> Key {
    Key { name, kind, about }
}

pub const SWARM: &[Key] = &[
    key("name", "string", "What runs of this swarm are called."),
    key("description", "string", "What it does."),
    key("model", "string", "provider/model: the default for every agent."),
    key("inputs", "{input}", "What the command line supplies."),
    key("limits", "limits", "Reaching one holds the task."),
    key("agents", "{agent}", "The agents, by name."),
    key("tools", "{tool}", "Programs and MCP servers that agents may call."),
    key("steps", "[step]", "The flow, run from the top."),
    key("result", "any", "A template. Without it, the value of the last step that ran."),
];

pub const INPUT: &[Key] = &[
    key("description", "string", "What to supply."),
    key("default", "any", "Without one the input is required."),
    key("type", "any", "As in `output`: converts and checks what is given."),
];

pub const LIMITS: &[Key] = &[
    key("cost", "number", "US dollars."),
    key("tokens", "integer", "Tokens of models that have no known price."),
    key("visits", "integer", "Starts of one step in one run of its flow; turns of one team member."),
    key("turns", "integer", "Model calls in one turn of an agent."),
    key("depth", "integer", "Levels of delegation."),
    key("concurrency", "integer", "Model calls in flight."),
];

pub const AGENT: &[Key] = &[
    key("system", "string", "The system prompt, a template."),
    key("system_file", "string", "A file that holds the system prompt."),
    key("description", "string", "What agents that delegate to it are told."),
    key("skills", "[string]", "Markdown files, or folders with SKILL.md, added to the system prompt."),
    key("model", "string", "provider/model."),
    key("retries", "integer", "Further attempts after a passing fault."),
    key("fallback", "[string]", "Models to try in order when this one fails."),
    key("temperature", "number", "Sent only when given."),
    key("effort", "string", "Sent only when given."),
    key("max_tokens", "integer", "The longest reply."),
    key("timeout", "any", "The longest silence, such as 300s."),
    key("tools", "[string]", "Built in, or from the file's `tools`."),
    key("scope", "scope", "The reach of the file tools."),
    key("allow", "[string]", "Commands that `shell` runs without asking."),
    key("env", "[string]", "Provider keys that its `shell` commands inherit."),
    key("output", "any", "The shape of its replies where a step gives none."),
    key("cache", "boolean", "Answer a repeated request from the first reply."),
    key("delegates", "[string]", "Agents that it may delegate to."),
    key("memory", "string", "fresh, or keep: its conversation carries over to its next step."),
    key("limits", "limits", "For this agent alone."),
];

pub const SCOPE: &[Key] =
    &[key("read", "any", "Globs that may be read."), key("write", "any", "Globs that may be written.")];

pub const TOOL: &[Key] = &[
    key("description", "string", "What the model is told."),
    key("input", "any", "The shape of its input, as in `output`."),
    key("run", "any", "The program and its arguments, as templates over the input."),
    key("stdin", "string", "A template for the program's standard input."),
    key("mcp", "any", "An MCP server: a command line as a list, or a URL."),
    key("env", "[string]", "Provider keys that the program inherits."),
    key("timeout", "any", "The longest a call may take."),
    key("cache", "boolean", "Answer a repeated call from the first result."),
];

pub const STEP: &[Key] = &[
    key("id", "string", "Unique in the file."),
    key("agent", "string", "The agent that takes a turn. May be a template."),
    key("prompt", "string", "What the agent, or the first of a team, is told."),
    key("output", "any", "The shape of the reply, in short form."),
    key("schema", "any", "The shape of the reply, as JSON Schema."),
    key("validate", "[rule]", "Hard rules over `reply`."),
    key("scope", "scope", "Narrows the reach of the file tools."),
    key("model", "string", "provider/model, for this step."),
    key("run", "any", "A program and its arguments. No shell is involved."),
    key("stdin", "string", "The program's standard input."),
    key("env", "[string]", "Provider keys that the program inherits."),
    key("timeout", "any", "The longest the program may take."),
    key("ask", "string", "A question for the person."),
    key("choices", "any", "The answers allowed."),
    key("value", "any", "An expression."),
    key("fail", "string", "Holds the run as an error with this message."),
    key("parallel", "[step]", "Branches that run side by side."),
    key("steps", "[step]", "A nested flow."),
    key("result", "any", "The nested flow's value."),
    key("swarm", "string", "Another swarm file, or a bundled swarm."),
    key("with", "{any}", "That swarm's inputs."),
    key("team", "[string]", "Agents that talk over the bus."),
    key("until", "any", "Ends the team once true."),
    key("if", "any", "The step is skipped when this is false."),
    key("each", "any", "Runs the step for each item of this list."),
    key("as", "string", "The item's name."),
    key("concurrency", "integer", "Items at a time."),
    key("after", "any", "Sibling branches, or an expression giving the ids, to wait for."),
    key("save", "string", "The key to overwrite."),
    key("append", "string", "The list to add to."),
    key("next", "any", "A step, or a list of routes: {if, to}."),
    key("deadline", "any", "The longest the step may take."),
    key("on_error", "string", "hold, or skip."),
];

pub const ROUTE: &[Key] =
    &[key("if", "any", "Taken when this is true."), key("to", "string", "A step of the same flow, or `end`.")];

pub const RULE: &[Key] =
    &[key("that", "any", "Must be true of `reply`."), key("else", "string", "What the model is told otherwise.")];

pub const SCRIPT: &[Key] = &[
    key("pace", "integer", "Tokens a second."),
    key("replies", "{any}", "For each agent, its replies. The first that fits is given."),
];

pub const SCRIPTED_REPLY: &[Key] = &[
    key("if", "any", "An expression over the request."),
    key("text", "string", "The reply, a template."),
    key("json", "any", "The reply, as data."),
    key("thinking", "string", "Thinking that comes first."),
    key("tools", "any", "Tool calls: {name, input, result}."),
    key("delay", "any", "Silence before the reply."),
    key("error", "integer", "An HTTP status to fail with."),
    key("hang", "boolean", "Fall silent after the text."),
];

pub const SCRIPTED_CALL: &[Key] = &[
    key("name", "string", "The tool."),
    key("input", "any", "Its input."),
    key("result", "string", "Given as the result, in place of running the tool."),
];

fn kind_schema(kind: &str) -> Json {
    let inner = || kind_schema(&kind[1..kind.len() - 1]);
    match kind {
        "any" => json!({}),
        "string" | "number" | "integer" | "boolean" => json!({ "type": kind }),
        _ if kind.starts_with('[') => json!({ "type": "array", "items": inner() }),
        _ if kind.starts_with('{') => json!({ "type": "object", "additionalProperties": inner() }),
        table => json!({ "$ref": format!("#/$defs/{table}") }),
    }
}

fn table_schema(keys: &[Key], required: &[&str]) -> Json {
    let property = |key: &Key| {
        let mut schema = kind_schema(key.kind);
        schema["description"] = key.about.into();
        (key.name, schema)
    };
    let properties: Json = keys.iter().map(property).collect();
    json!({ "type": ["object", "null"], "properties": properties, "required": required, "additionalProperties": false })
}

/// The JSON Schema of a swarm file, for editors.
pub fn json_schema() -> Json {
    let mut schema = table_schema(SWARM, &["steps"]);
    schema["$schema"] = "https://json-schema.org/draft/2020-12/schema".into();
    schema["title"] = "swarm-tui swarm file".into();
    schema["$defs"] = json!({
        "input": table_schema(INPUT, &[]),
        "limits": table_schema(LIMITS, &[]),
        "agent": table_schema(AGENT, &[]),
        "scope": table_schema(SCOPE, &[]),
        "tool": table_schema(TOOL, &[]),
        "step": table_schema(STEP, &["id"]),
        "rule": table_schema(RULE, &["that"]),
    });
    schema
}
