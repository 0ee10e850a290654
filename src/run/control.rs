//! What a person has done to a run: pauses, breakpoints and edits.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{MessageId, Role, State, TaskId, TaskKind, is_default};
use crate::swarm::{Limit, Sources, Template, value};
use crate::text::Name;

/// What a command applies to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Who {
    Run,
    Agent(Name),
    Step(Name),
    Task(TaskId),
}

/// Why a run is paused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pause {
    Asked,
    Stepped,
    Breakpoint(u32),
    Watch(u32),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    Step(Name),
    Agent(Name),
    Tool(Name),
    /// An agent or a tool of a tapped program that has not turned up yet.
    Name(Name),
    /// One task, by the path that it will have.
    Path(String),
    Key(Name),
}

/// A template that a person typed.
#[derive(Clone, Debug)]
pub struct Typed(pub Arc<Template>);

impl PartialEq for Typed {
    fn eq(&self, other: &Self) -> bool {
        self.0.source == other.0.source
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Breakpoint {
    pub number: u32,
    pub on: Trigger,
    pub condition: Option<Typed>,
}

impl std::fmt::Display for Breakpoint {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.on {
            Trigger::Step(name) | Trigger::Agent(name) | Trigger::Tool(name) | Trigger::Name(name) => {
                write!(out, "break {name}")?
            }
            Trigger::Path(path) => write!(out, "break {path}")?,
            Trigger::Key(key) => write!(out, "watch {key}")?,
        }
        self.condition.as_ref().map_or(Ok(()), |condition| write!(out, " if {}", condition.0.source))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Field {
    System,
    Prompt,
    Model,
    /// The agent that a step uses.
    Agent,
    /// What a tapped program's agent is called.
    Label,
}

impl Field {
    pub fn key(self) -> &'static str {
        ["system", "prompt", "model", "agent", "name"][self as usize]
    }
}

/// What a command did, with its names resolved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Pause(Who),
    Continue(Who),
    Step,
    Next(TaskId),
    Edit {
        who: Who,
        field: Field,
        text: String,
    },
    Forget(Name),
    Reroute {
        flow: TaskId,
        to: Option<Name>,
    },
    Limit {
        who: Who,
        limit: Limit,
        value: f64,
    },
    Break {
        on: Trigger,
        #[serde(default, skip_serializing_if = "is_default")]
        condition: Option<String>,
    },
    Delete(u32),
    Drop(MessageId),
    Approve(TaskId),
    Retry(Vec<TaskId>),
    Reload(Sources),
    Saved(Sources),
    /// The events that follow say what it did.
    Other,
}

impl Change {
    /// It alters what the run does, rather than when.
    pub fn is_intervention(&self) -> bool {
        use Change::*;
        !matches!(self, Pause(_) | Continue(_) | Step | Next(_) | Break { .. } | Delete(_) | Saved(_))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Control {
    pub pause: Option<Pause>,
    /// The task that a breakpoint or a watch has stopped the run at.
    pub stopped_at: Option<TaskId>,
    /// Agents, steps and tasks that are paused by themselves.
    pub paused: Vec<Who>,
    /// Calls that may pass a pause.
    pub steps_allowed: u32,
    /// A task that may pass a pause until it ends.
    pub running_through: Option<TaskId>,
    /// That task is a flow between steps, and hands the pass to its next step.
    pub(super) passes_down: bool,
    pub breakpoints: Vec<Breakpoint>,
    pub(super) breakpoints_made: u32,
    pub edits: IndexMap<(Who, Field), Typed>,
    pub limits: IndexMap<(Who, Limit), f64>,
    /// Providers that refused the key or the account, with what they said.
    pub refusals: IndexMap<Name, String>,
}

impl State {
    /// Whether its condition is true where `task` stands.
    pub fn condition_holds(&self, breakpoint: &Breakpoint, task: TaskId) -> bool {
        let input = |name: &str| {
            self.tool_call(task).filter(|_| name == "input").map(|call| value::from_json(&call.input.parse()))
        };
        // A condition that reads a key not written yet has not come true.
        breakpoint.condition.as_ref().is_none_or(|condition| {
            self.evaluate_with(task, &condition.0, input).is_ok_and(|verdict| verdict.value.is_true())
        })
    }

    /// Whether it is set on the start of `task`.
    pub fn stands_on(&self, breakpoint: &Breakpoint, task: TaskId) -> bool {
        let row = &self.tasks[task];
        match &breakpoint.on {
            Trigger::Agent(agent) => row.kind == TaskKind::Agent && row.agent.as_ref() == Some(agent),
            Trigger::Tool(tool) => self.tool_call(task).is_some_and(|call| call.name == **tool),
            Trigger::Path(path) => {
                let own = self.path(task);
                own == *path || own.strip_suffix(path.as_str()).is_some_and(|above| above.ends_with('/'))
            }
            Trigger::Name(name) => row.name == *name,
            Trigger::Key(_) => false,
            Trigger::Step(step) if row.step.as_ref() != Some(step) || row.role == Role::Member => false,
            Trigger::Step(_) => {
                // A step with `each` stops once, before all its items, unless the condition asks about an item.
                let each = self.step_of(task).and_then(|step| step.each.as_ref());
                let about_items = each.zip(breakpoint.condition.as_ref()).is_some_and(|(each, condition)| {
                    condition.0.names().any(|name| [&*each.name, "index", "upstream"].contains(&name))
                });
                about_items == matches!(row.role, Role::Item(_))
            }
        }
    }
}
