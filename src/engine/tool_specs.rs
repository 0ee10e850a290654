//! The tools that an agent is offered, as its model sees them.

use serde_json::{Value as Json, json};

use super::team::team_of;
use crate::run::{State, TaskId, ToolSpec};
use crate::swarm::Tool;
use crate::text::Name;

/// What carries out a tool.
pub(super) enum Source {
    BuiltIn,
    Program(Name),
    /// A server, and the tool's own name there.
    Mcp(Name, String),
}

/// A name that ends in `?` is optional. A description stands for a string.
fn spec(name: &str, description: &str, fields: Json) -> ToolSpec {
    let fields = || fields.as_object().into_iter().flatten();
    let schema =
        |field: &Json| field.as_str().map_or(field.clone(), |about| json!({ "type": "string", "description": about }));
    let properties: Json = fields().map(|(name, field)| (name.trim_end_matches('?'), schema(field))).collect();
    let required: Vec<&String> = fields().map(|(name, _)| name).filter(|name| !name.ends_with('?')).collect();
    let input = json!({ "type": "object", "properties": properties, "required": required });
    ToolSpec { name: name.to_owned(), description: description.to_owned(), input }
}

fn roster(state: &State, agents: &[Name]) -> String {
    let line = |name: &Name| match state.spec().agents.get(name).map(|agent| agent.description.trim()) {
        Some(about) if !about.is_empty() => format!("\n- {name}: {about}"),
        _ => format!("\n- {name}"),
    };
    agents.iter().map(line).collect()
}

/// Whom a task may send mail to: its team, or outside one the other agents of its file.
pub(super) fn recipients(state: &State, task: TaskId) -> Vec<Name> {
    let in_file =
        || state.agent_of(task).map(|agent| state.spec().files[agent.file].agents.values().cloned().collect());
    let all: Vec<Name> = team_of(state, task).map(|(_, members)| members.to_vec()).or_else(in_file).unwrap_or_default();
    all.into_iter().filter(|name| Some(name) != state.tasks[task].agent.as_ref()).collect()
}

fn built_in(state: &State, task: TaskId, name: &str) -> Option<ToolSpec> {
    const PATH: &str = "Relative to the working folder.";
    let globs = json!({ "type": "array", "items": { "type": "string" } });
    Some(match name {
        "read_file" => {
            let offset = json!({ "type": "integer", "description": "The byte to start at, when a file was cut." });
            spec(name, "Read a text file.", json!({ "path": PATH, "offset?": offset }))
        }
        "list_files" => {
            spec(name, "List the files that match a glob.", json!({ "glob": "Such as src/**/*.rs, or ** for all." }))
        }
        "search_files" => {
            let fields = json!({ "pattern": "A regular expression.", "glob?": "Search only these files." });
            spec(name, "Find the lines in files that match a pattern.", fields)
        }
        "write_file" => {
            spec(name, "Create or replace a text file.", json!({ "path": PATH, "content": "The whole file." }))
        }
        "edit_file" => {
            let fields = json!({ "path": PATH, "old": "Text that occurs exactly once in the file.", "new": "What replaces it." });
            spec(name, "Replace one passage of a text file.", fields)
        }
        "shell" => {
            let allowed =
                state.agent_of(task)?.allow.iter().map(|words| format!("\n- {}", words.join(" "))).collect::<String>();
            let free =
                if allowed.is_empty() { "" } else { " These run at once, with no shell, so no pipes or redirection:" };
            spec(
                name,
                &format!("Run a shell command once a person approves it.{free}{allowed}"),
                json!({ "command": "The command line." }),
            )
        }
        "board_read" => spec(name, "Read a key of the shared blackboard.", json!({ "key": "The key." })),
        "board_write" => {
            let fields =
                json!({ "key": "Letters, digits and underscores.", "value": { "description": "Any JSON value." } });
            spec(name, "Write a key of the shared blackboard, replacing what it held.", fields)
        }
        "ask" => {
            spec(name, "Ask the person a question, and wait for the answer.", json!({ "question": "The question." }))
        }
        "send" => {
            let about = format!(
                "Send a message. Replies reach you as messages, in a later turn. You can reach:{}",
                roster(state, &recipients(state, task))
            );
            let priority = json!({ "type": "string", "enum": ["high", "normal", "low"] });
            spec(
                name,
                &about,
                json!({ "to": "An agent's name, or all.", "text": "The message.", "priority?": priority }),
            )
        }
        "delegate" => {
            let delegates = &state.agent_of(task)?.delegates;
            let about = format!(
                "Give a task to another agent and get its reply. It sees nothing but the task that you write. \
                 Calls in one reply run at once. The agents:{}",
                roster(state, delegates)
            );
            let scope = json!({ "type": "object", "description": "Globs that narrow the files it may reach.", "properties": { "read": globs, "write": globs } });
            spec(
                name,
                &about,
                json!({ "agent": { "type": "string", "enum": delegates }, "task": "Everything it needs to know.", "scope?": scope }),
            )
        }
        _ => return None,
    })
}

/// The tools of an agent's task. An MCP tool keeps its own name unless that is taken.
pub(super) fn offered(state: &State, task: TaskId) -> Vec<(ToolSpec, Source)> {
    let Some(agent) = state.agent_of(task) else { return Vec::new() };
    let implied = [("delegate", !agent.delegates.is_empty()), ("send", team_of(state, task).is_some())];
    let names = agent.tools.iter().map(|name| &**name).filter(|name| *name != "delegate");
    let names = names.chain(implied.into_iter().filter_map(|(name, has)| has.then_some(name)));
    let (mut tools, mut servers) = (Vec::<(ToolSpec, Source)>::new(), Vec::new());
    let is_taken = |tools: &[(ToolSpec, Source)], name: &str| tools.iter().any(|(spec, _)| spec.name == name);
    let legal = |name: &str| {
        name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).take(64).collect::<String>()
    };
    for name in names {
        match state.spec().tools.get_key_value(name) {
            _ if is_taken(&tools, name) => {}
            None => tools.extend(built_in(state, task, name).map(|spec| (spec, Source::BuiltIn))),
            Some((key, Tool::Mcp { .. })) => servers.push(key),
            Some((key, Tool::Program { description, input, .. })) => {
                let spec =
                    ToolSpec { name: legal(name), description: description.clone(), input: input.schema.clone() };
                tools.push((spec, Source::Program(key.clone())));
            }
        }
    }
    for server in servers {
        for tool in state.servers.get(server).into_iter().flatten() {
            let name = [legal(&tool.name), legal(&format!("{server}_{}", tool.name))]
                .into_iter()
                .find(|name| !is_taken(&tools, name));
            tools.extend(
                name.map(|name| (ToolSpec { name, ..tool.clone() }, Source::Mcp(server.clone(), tool.name.clone()))),
            );
        }
    }
    tools
}
