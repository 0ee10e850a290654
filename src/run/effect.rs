//! What the engine asks the world to do, and what comes back.

use std::sync::Arc;

use serde_json::Value as Json;

use super::{CallId, Delta, Fault, Reply, TaskId, ToolSpec};
use crate::config::Usage;
use crate::swarm::{McpServer, Scope, Value};
use crate::text::Name;

#[derive(Clone, Debug)]
pub enum Effect {
    Call(ModelCall),
    /// `ticket` comes back with the outcome, so that one from a cancelled job is known.
    Job {
        task: TaskId,
        ticket: u32,
        job: Job,
    },
    List {
        name: Name,
        server: McpServer,
    },
    /// Ends whatever is in flight for a task.
    Cancel(TaskId),
    Release(TaskId),
    /// Gives a tapped program an answer that no provider was asked for.
    Answer {
        task: TaskId,
        answer: Result<(Reply, Usage), String>,
    },
}

#[derive(Clone, Debug)]
pub struct ModelCall {
    pub call: CallId,
    pub task: TaskId,
    pub model: Name,
    pub body: Arc<str>,
    pub silence_ms: u64,
    /// In a scripted run, the map of what a script can read.
    pub cue: Option<Value>,
    /// A tapped program gets the response only at [`Effect::Release`], because a breakpoint may stop a tool that it calls.
    pub withholds: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    pub words: Vec<String>,
    pub stdin: Option<String>,
    /// Provider keys that it may inherit.
    pub env: Vec<String>,
    pub timeout_ms: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FileJob {
    Read {
        path: String,
        offset: usize,
    },
    List {
        glob: String,
    },
    Search {
        pattern: String,
        glob: Option<String>,
    },
    /// Finds what a file holds, ahead of a write.
    Inspect {
        path: String,
    },
    Write {
        path: String,
        before: Option<Arc<str>>,
        content: String,
    },
}

#[derive(Clone, Debug)]
pub enum Job {
    Program(Launch),
    /// Every scope must permit it.
    File {
        job: FileJob,
        scopes: Vec<Scope>,
    },
    Mcp {
        name: Name,
        server: McpServer,
        tool: String,
        input: Json,
    },
}

impl Job {
    pub fn has_side_effects(&self) -> bool {
        !matches!(self, Self::File { job, .. } if !matches!(job, FileJob::Write { .. }))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum JobResult {
    Text(String),
    Exited {
        code: i32,
        stdout: String,
        stderr: String,
    },
    Inspected {
        path: String,
        before: Option<String>,
    },
    /// A program was ended before it finished.
    Cut(String),
    Failed(String),
}

/// How a model call ended.
#[derive(Clone, Debug)]
pub struct Ending {
    pub result: Result<Reply, Fault>,
    pub usage: Option<Usage>,
    /// The provider's own figure for the cost.
    pub charged: Option<f64>,
}

impl Ending {
    /// A fault that came before the provider took the request, so nothing was spent.
    pub fn refused(fault: Fault) -> Self {
        Self { result: Err(fault), usage: Some(Usage::default()), charged: None }
    }
}

/// A request that a tapped program has made.
#[derive(Clone, Debug)]
pub struct Intercept {
    pub agent: Name,
    pub protocol: crate::config::Protocol,
    pub model: Name,
    pub body: Arc<str>,
    pub gist: super::Gist,
    /// Its last message, unless that is a tool's result.
    pub prompt: Option<String>,
    pub results: Vec<super::ToolResult>,
    /// Other agents' words that turn up in it.
    pub handoffs: Vec<(Name, Arc<str>)>,
}

/// A person's edits to a tapped request.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Amendment<'a> {
    pub system: Option<&'a str>,
    pub model: Option<&'a str>,
    pub prompt: Option<&'a str>,
}

#[derive(Clone, Debug)]
pub enum Outcome {
    Streamed(CallId, Delta),
    Called(CallId, Box<Ending>),
    Worked { task: TaskId, ticket: u32, result: JobResult },
    Listed(Name, Result<Vec<ToolSpec>, String>),
}
