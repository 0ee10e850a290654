//! A swarm as loaded: every file's agents, steps and tools in one set of tables.
//!
//! Table keys are the names in the file. Where a sub-swarm repeats a name, its own is `swarm.name`.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{Limits, Place, Shape, Template};
use crate::text::Name;

pub const BUILT_IN_TOOLS: [&str; 12] = [
    "read_file",
    "list_files",
    "search_files",
    "write_file",
    "edit_file",
    "shell",
    "web_search",
    "board_read",
    "board_write",
    "send",
    "delegate",
    "ask",
];

/// How long a program may run unless its `timeout` says otherwise.
pub const PROGRAM_TIMEOUT_MS: u64 = 600_000;

#[derive(Debug, Default)]
pub struct Swarm {
    /// The flows that have a route, each by its file and its owner.
    pub(super) routed: std::collections::HashSet<(usize, Option<Name>)>,
    /// The main file comes first. A tapped program has none.
    pub files: Vec<SwarmFile>,
    pub agents: IndexMap<Name, Agent>,
    pub steps: IndexMap<Name, Step>,
    pub tools: IndexMap<Name, Tool>,
}

#[derive(Debug, Default)]
pub struct SwarmFile {
    pub path: Name,
    pub name: Name,
    pub description: String,
    pub inputs: IndexMap<Name, Input>,
    pub limits: Limits,
    pub flow: Flow,
    /// From an agent's name in this file to its key in [`Swarm::agents`].
    pub agents: IndexMap<Name, Name>,
}

#[derive(Debug)]
pub struct Input {
    pub description: String,
    pub default: Option<Json>,
    pub shape: Option<Shape>,
}

#[derive(Debug, Default)]
pub struct Flow {
    pub steps: Vec<Name>,
    pub result: Option<Template>,
}

#[derive(Debug)]
pub struct Agent {
    pub id: Name,
    pub file: usize,
    pub system: Option<Template>,
    pub skills: String,
    pub description: String,
    pub model: Option<Name>,
    pub retries: u32,
    pub fallback: Vec<Name>,
    pub temperature: Option<f64>,
    pub effort: Option<String>,
    pub max_tokens: Option<u32>,
    pub timeout_ms: u64,
    pub tools: Vec<Name>,
    pub scope: Scope,
    pub allow: Vec<Vec<String>>,
    pub env: Vec<String>,
    pub output: Option<Shape>,
    pub cache: bool,
    pub delegates: Vec<Name>,
    pub keeps_memory: bool,
    pub limits: Limits,
    pub at: Place,
}

impl Agent {
    pub fn has_tool(&self, name: &str) -> bool {
        self.tools.iter().any(|tool| &**tool == name)
    }
}

/// Globs that the file tools may reach. `None` does not narrow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scope {
    pub read: Option<Vec<String>>,
    pub write: Option<Vec<String>>,
}

#[derive(Debug)]
pub struct Program {
    pub command: Template,
    pub stdin: Option<Template>,
    pub env: Vec<String>,
    pub timeout_ms: u64,
}

#[derive(Debug)]
pub enum Tool {
    Program { description: String, input: Shape, program: Box<Program>, cache: bool },
    Mcp { server: McpServer, cache: bool },
}

#[derive(Clone, Debug, PartialEq)]
pub struct McpServer {
    pub address: McpAddress,
    pub env: Vec<String>,
    pub timeout_ms: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum McpAddress {
    Command(Vec<String>),
    Url(String),
}

#[derive(Debug)]
pub struct Step {
    pub id: Name,
    pub key: Name,
    pub file: usize,
    /// The step that it stands inside, unless it is at the top of its file.
    pub owner: Option<Name>,
    /// The next step down in the same flow.
    pub below: Option<Name>,
    pub kind: Kind,
    pub condition: Option<Template>,
    pub each: Option<Each>,
    /// The sibling branches that it waits for.
    pub after: Vec<Name>,
    pub writes: Name,
    pub appends: bool,
    pub next: Vec<Route>,
    pub deadline_ms: Option<u64>,
    pub skips_errors: bool,
    pub at: Place,
}

#[derive(Debug)]
pub struct Each {
    pub items: Template,
    pub name: Name,
    pub concurrency: Option<u32>,
    pub after: Option<Template>,
}

#[derive(Debug)]
pub struct Route {
    pub condition: Option<Template>,
    pub to: Template,
}

#[derive(Debug)]
pub struct Rule {
    pub that: Template,
    pub otherwise: Option<Template>,
}

#[derive(Debug)]
pub struct AgentStep {
    pub agent: Template,
    pub prompt: Template,
    pub shape: Option<Shape>,
    pub rules: Vec<Rule>,
    pub scope: Option<Template>,
    pub model: Option<Template>,
}

#[derive(Debug)]
pub enum Kind {
    Agent(Box<AgentStep>),
    Run(Program),
    Ask { question: Template, choices: Option<Template> },
    Value(Template),
    Fail(Template),
    Parallel(Vec<Name>),
    Flow(Flow),
    Swarm { file: usize, with: Template },
    Team { members: Vec<Name>, prompt: Template, until: Option<Template> },
}

impl Kind {
    /// The key that makes a step of this kind.
    pub fn word(&self) -> &'static str {
        match self {
            Self::Agent(_) => "agent",
            Self::Run(_) => "run",
            Self::Ask { .. } => "ask",
            Self::Value(_) => "value",
            Self::Fail(_) => "fail",
            Self::Parallel(_) => "parallel",
            Self::Flow(_) => "steps",
            Self::Swarm { .. } => "swarm",
            Self::Team { .. } => "team",
        }
    }
}

impl Step {
    pub fn turn(&self) -> Option<&AgentStep> {
        if let Kind::Agent(turn) = &self.kind { Some(turn) } else { None }
    }

    pub fn prompt(&self) -> Option<&Template> {
        match &self.kind {
            Kind::Agent(turn) => Some(&turn.prompt),
            Kind::Team { prompt, .. } => Some(prompt),
            _ => None,
        }
    }
}

impl Swarm {
    /// Whether a step's flow has a route, which could bring it back.
    pub fn may_come_back(&self, step: &Step) -> bool {
        self.routed.contains(&(step.file, step.owner.clone()))
    }

    /// The flow that a step runs, or the main one for no step.
    pub fn flow(&self, step: Option<&Name>) -> Option<&Flow> {
        match step.map(|key| self.steps.get(key).map(|step| &step.kind)) {
            None => self.files.first().map(|file| &file.flow),
            Some(Some(Kind::Flow(flow))) => Some(flow),
            Some(Some(Kind::Swarm { file, .. })) => self.files.get(*file).map(|file| &file.flow),
            Some(_) => None,
        }
    }

    /// The steps directly inside a step, or at the top for no step.
    pub fn inside(&self, step: Option<&Name>) -> &[Name] {
        match step.and_then(|key| self.steps.get(key)).map(|step| &step.kind) {
            Some(Kind::Parallel(branches)) => branches,
            _ => self.flow(step).map_or(&[], |flow| &flow.steps),
        }
    }

    /// The step and those that stand beside it.
    pub fn siblings(&self, step: &Step) -> &[Name] {
        step.owner.as_ref().map_or(&self.files[step.file].flow.steps, |owner| self.inside(Some(owner)))
    }

    /// The step that `id` means in `file`.
    pub fn step_in(&self, file: usize, id: &str) -> Option<&Step> {
        let plain = self.steps.get(id).filter(|step| step.file == file);
        plain.or_else(|| self.steps.values().find(|step| step.file == file && &*step.id == id))
    }

    /// The agent that a step always uses, if that does not depend on the run.
    pub fn agent_of(&self, step: &Step) -> Option<&Name> {
        self.files[step.file].agents.get(step.turn()?.agent.literal()?)
    }

    pub fn is_branch(&self, step: &Step) -> bool {
        let owner = step.owner.as_ref().and_then(|owner| self.steps.get(owner));
        owner.is_some_and(|owner| matches!(owner.kind, Kind::Parallel(_)))
    }
}

impl SwarmFile {
    /// Every input, from what was given and the defaults, each read as its declared type.
    pub fn bind(&self, mut given: IndexMap<String, Json>) -> Result<IndexMap<String, Json>, String> {
        let strangers = given.keys().filter(|name| !self.inputs.contains_key(name.as_str()));
        let mut faults: Vec<String> =
            strangers.map(|name| crate::text::unknown("input", name, self.inputs.keys())).collect();
        let mut bound = IndexMap::new();
        for (name, input) in &self.inputs {
            match given.swap_remove(&**name).map(|value| input.read(value)).or(input.default.clone().map(Ok)) {
                Some(Ok(value)) => drop(bound.insert(name.to_string(), value)),
                Some(Err(why)) => faults.push(format!("input `{name}` does not fit its type: {why}")),
                None if input.description.is_empty() => faults.push(format!("input `{name}` is missing")),
                None => faults.push(format!("input `{name}` is missing ({})", input.description)),
            }
        }
        if faults.is_empty() { Ok(bound) } else { Err(faults.join("\n")) }
    }
}

impl Input {
    pub(super) fn read(&self, value: Json) -> Result<Json, String> {
        let Some(shape) = &self.shape else { return Ok(value) };
        let as_json = value.as_str().and_then(|text| serde_json::from_str(text).ok());
        shape.fit(value).or_else(|why| as_json.map_or(Err(why), |json| shape.fit(json)))
    }
}
