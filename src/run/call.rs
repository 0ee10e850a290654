//! A model call in terms that no protocol owns: the request, what streams back, the fault and the bill.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{KeptReply, is_default};
use crate::config::Usage;
use crate::text::Name;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub input: Json,
}

#[derive(Clone, Debug)]
pub struct ToolResult {
    pub id: String,
    pub text: Arc<str>,
    pub failed: bool,
}

impl ToolResult {
    /// For the protocols that have no other way to say that it failed.
    pub fn marked_text(&self) -> std::borrow::Cow<'_, str> {
        if self.failed { format!("Error: {}", self.text).into() } else { (*self.text).into() }
    }
}

#[derive(Clone, Debug)]
pub enum Turn {
    User(Arc<str>),
    /// `same_provider` and `bound` say whether the provider's own data, and the thinking in it, may go back.
    Assistant {
        reply: KeptReply,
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
