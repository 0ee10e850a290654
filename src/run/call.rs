//! A model call in terms that no protocol owns: the request, the reply, the fault, and the record of one attempt.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{Growing, Moment, TaskId, TextId, is_default};
use crate::config::Usage;
use crate::text::Name;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub input: Json,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// An object, or the model's own text when that was not JSON.
    pub input: Json,
    /// What the provider wants back beside the call.
    #[serde(default, skip_serializing_if = "is_default")]
    pub extra: Option<Json>,
    /// A script's stand-in for the result.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scripted: Option<String>,
}

#[derive(Clone, Debug)]
pub struct ToolResult {
    pub id: String,
    pub text: String,
    pub failed: bool,
}

#[derive(Clone, Debug)]
pub enum Turn {
    User(Arc<str>),
    /// `same_provider` and `bound` say whether the provider's own data, and the thinking in it, may go back.
    Assistant {
        reply: Arc<Reply>,
        same_provider: bool,
        bound: bool,
    },
    Results(Vec<ToolResult>),
}

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub model: Name,
    pub system: String,
    pub turns: Vec<Turn>,
    pub tools: Vec<ToolSpec>,
    /// How many hosted searches it may make.
    pub searches: u32,
    pub max_tokens: u32,
    pub temperature: Option<f64>,
    pub effort: Option<String>,
    pub schema: Option<Json>,
    /// Later requests will start with this whole conversation.
    pub continues: bool,
    /// Other requests will start with the same tools and system prompt.
    pub shares_system: bool,
}

/// Why a model stopped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    #[default]
    Whole,
    /// The provider paused its own tool loop, and wants the reply sent back.
    Unfinished,
    CutOff,
    Refused(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    #[serde(skip_serializing_if = "str::is_empty")]
    pub text: Arc<str>,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub thinking: Arc<str>,
    #[serde(skip_serializing_if = "is_default")]
    pub tools: Vec<ToolCall>,
    /// The provider's own form of the reply, when that holds more than the fields above.
    #[serde(skip_serializing_if = "is_default")]
    pub native: Option<Box<Json>>,
    #[serde(skip_serializing_if = "is_default")]
    pub stop: Stop,
}

impl Reply {
    /// It may be acted on and sent back.
    pub fn is_usable(&self) -> bool {
        matches!(self.stop, Stop::Whole | Stop::Unfinished)
    }
}

/// What a stream has added since the last one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Delta {
    #[serde(skip_serializing_if = "is_default")]
    pub text: String,
    #[serde(skip_serializing_if = "is_default")]
    pub thinking: String,
    /// Tool calls as they are being written.
    #[serde(skip_serializing_if = "is_default")]
    pub calling: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FaultKind {
    Passing,
    RateLimit,
    Timeout,
    /// A refused key or an empty account.
    Account,
    /// The request does not fit the model's context.
    Overflow,
    /// The same request would be refused again.
    Rejected,
    /// A person, a deadline or the end of the process cut it.
    Cut,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub kind: FaultKind,
    pub message: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry_after_ms: Option<u64>,
}

impl Fault {
    pub fn new(kind: FaultKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after_ms: None }
    }
}

/// What one attempt was charged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bill {
    pub usage: Usage,
    /// Unknown for a model with no price.
    #[serde(skip_serializing_if = "is_default")]
    pub usd: Option<f64>,
    /// The provider reported no usage.
    #[serde(skip_serializing_if = "is_default")]
    pub estimated: bool,
    /// What the provider's cache saved, or for a reused call what it first cost.
    #[serde(skip_serializing_if = "is_default")]
    pub saved_usd: f64,
}

/// What is set aside from the limits while a call is in flight.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reservation {
    Usd(f64),
    Tokens(u64),
    /// Nothing: the answer comes from a recording, the cache or a person.
    Reused,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Streaming {
    pub text: Growing,
    pub thinking: Growing,
    pub calling: Growing,
}

/// One attempt at a model call.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub task: TaskId,
    pub model: Name,
    pub body: TextId,
    /// Of provider and body, for reuse.
    pub digest: u64,
    /// Of what thinking in the reply is bound to.
    pub binding: u32,
    pub prompt_tokens: u64,
    pub reserved: Reservation,
    pub summarises: bool,
    pub started: Moment,
    pub ended: Option<Moment>,
    /// When a delta last arrived.
    pub heard_ms: u64,
    /// What has arrived of a call that has no reply.
    pub streaming: Option<Box<Streaming>>,
    pub reply: Option<Arc<Reply>>,
    pub fault: Option<Box<Fault>>,
    pub bill: Bill,
    /// The tasks that answer its tool calls, in order.
    pub answers: Vec<TaskId>,
}

impl Call {
    /// Reads the text and the thinking so far.
    pub fn read<T>(&self, reader: impl FnOnce(&str, &str) -> T) -> T {
        match (&self.reply, &self.streaming) {
            (Some(reply), _) => reader(&reply.text, &reply.thinking),
            (None, Some(so_far)) => so_far.text.read(|text| so_far.thinking.read(|thinking| reader(text, thinking))),
            (None, None) => reader("", ""),
        }
    }

    pub fn is_reused(&self) -> bool {
        self.reserved == Reservation::Reused
    }

    /// How much of the model's context it took.
    pub fn context_tokens(&self) -> u64 {
        if self.bill.usage.prompt() > 0 { self.bill.usage.total() } else { self.prompt_tokens }
    }
}
