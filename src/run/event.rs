//! The facts that a run is made of. This is the recording format: see `docs/recordings.md` before changing it.

use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{
    Bill, CallId, Change, Delta, End, Fault, Gist, KeptReply, MessageId, MessageKind, Offer, OfferId, Packed, Pause,
    Priority, Reservation, Role, TaskId, TaskKind, Test, ToolSpec, VersionId, Wait,
};
use crate::swarm::{Scope, Sources, Value, compact};
use crate::text::Name;

pub const FORMAT_VERSION: u32 = 1;

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The first line of a recording: all that a run starts from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Header {
    #[serde(rename = "swarm_tui")]
    pub version: u32,
    pub id: String,
    pub name: Name,
    pub started_unix_ms: u64,
    #[serde(flatten)]
    pub paths: Paths,
    pub swarm: Sources,
    #[serde(deserialize_with = "read_inputs")]
    pub inputs: IndexMap<Name, Value>,
    /// The model that every agent uses in place of its own.
    #[serde(skip_serializing_if = "is_default")]
    pub model: Option<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub script: Option<String>,
    /// The command line of a tapped program.
    #[serde(skip_serializing_if = "is_default")]
    pub tap: Option<Vec<String>>,
    /// The id of the run that this one was forked from.
    #[serde(skip_serializing_if = "is_default")]
    pub parent: Option<String>,
}

fn read_inputs<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<IndexMap<Name, Value>, D::Error> {
    let inputs = IndexMap::<Name, compact::Compact>::deserialize(deserializer)?;
    Ok(inputs.into_iter().map(|(name, input)| (name, input.0)).collect())
}

/// What ties a run to one machine. None of it is believed in a recording from elsewhere.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Paths {
    pub folder: PathBuf,
    #[serde(skip_serializing_if = "is_default")]
    pub swarm_file: Option<PathBuf>,
    /// The recording that this one was forked from, or took replies from.
    #[serde(skip_serializing_if = "is_default")]
    pub source: Option<PathBuf>,
}

/// One line of a recording after the header.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// Milliseconds that the run had been live.
    pub t: u64,
    /// The next line came from the same input, and this one counts only with it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub more: bool,
    #[serde(rename = "e")]
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Start {
    pub task: TaskId,
    pub parent: TaskId,
    pub kind: TaskKind,
    pub name: Name,
    #[serde(default, skip_serializing_if = "is_default")]
    pub role: Role,
    /// Given only when it is not `name`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub step: Option<Name>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub agent: Option<Name>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub keeper: Option<TaskId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub deadline: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub scope: Option<Scope>,
    /// A sub-swarm's inputs, as a map.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inputs: Option<Stored>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub read: Vec<VersionId>,
}

impl Start {
    pub fn new(task: TaskId, parent: TaskId, kind: TaskKind, name: &Name, role: Role) -> Self {
        let (name, read) = (name.clone(), Vec::new());
        Self {
            task,
            parent,
            kind,
            name,
            role,
            step: None,
            agent: None,
            keeper: None,
            deadline: false,
            scope: None,
            inputs: None,
            read,
        }
    }
}

/// A value, or where to find it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stored {
    Value(#[serde(deserialize_with = "compact::read")] Value),
    Text(Packed),
    Json(Packed),
    /// The text of the task's last reply.
    Reply,
    /// The value of another task.
    Of(TaskId),
    /// The values of the task's items as a list, or of its branches as a map.
    Parts,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Write {
    Save(Name),
    Append(Name),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Requested {
    pub task: TaskId,
    pub call: CallId,
    pub model: Name,
    pub body: Packed,
    pub digest: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub binding: u32,
    /// An estimate of the prompt.
    pub tokens: u64,
    pub reserved: Reservation,
    /// The model's context window, given when it is not what the recording last said.
    #[serde(default, skip_serializing_if = "is_default")]
    pub window: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub summarises: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mail {
    pub from: Name,
    pub to: Name,
    pub kind: MessageKind,
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority: Priority,
    pub text: Stored,
    pub within: TaskId,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sender: Option<TaskId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Started(Box<Start>),
    Assigned {
        task: TaskId,
        agent: Name,
        keeper: Option<TaskId>,
    },
    Planned {
        task: TaskId,
        parts: Stored,
        item_name: Option<Name>,
        needs: Vec<Vec<u32>>,
        read: Vec<VersionId>,
    },
    Waiting {
        task: TaskId,
        wait: Wait,
    },
    Released {
        task: TaskId,
    },
    /// A held item gave up its place in its `each`, or took one again.
    Parked {
        task: TaskId,
        parked: bool,
    },
    /// Sets the prompt that opens a turn.
    Prompted {
        task: TaskId,
        text: Packed,
        #[serde(default, skip_serializing_if = "is_default")]
        read: Vec<VersionId>,
    },
    /// Adds mail to a conversation or, with none, the reason that a reply did not fit.
    Told {
        task: TaskId,
        text: Packed,
        mail: Vec<MessageId>,
    },
    /// A tapped program made a request.
    Intercepted {
        task: TaskId,
        protocol: crate::config::Protocol,
        model: Name,
        body: Packed,
        #[serde(default)]
        gist: Gist,
    },
    Offered(Arc<Offer>),
    Requested(Box<Requested>),
    Streamed {
        call: CallId,
        delta: Delta,
    },
    /// The reply's text and thinking continue what was streamed.
    Replied {
        call: CallId,
        reply: KeptReply,
        bill: Bill,
        #[serde(default, skip_serializing_if = "is_default")]
        offer: Option<OfferId>,
    },
    Failed {
        call: CallId,
        fault: Fault,
        bill: Bill,
    },
    FellBack {
        task: TaskId,
    },
    Ran {
        task: TaskId,
        input: arcstr::ArcStr,
        repeatable: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        read: Vec<VersionId>,
    },
    /// What a file held before a write; nothing if it did not exist.
    FileSaved {
        task: TaskId,
        path: Name,
        before: Option<Packed>,
    },
    Listed {
        server: Name,
        tools: Vec<ToolSpec>,
    },
    Ended {
        task: TaskId,
        #[serde(default, skip_serializing_if = "is_default")]
        end: End,
        #[serde(default, skip_serializing_if = "is_default")]
        value: Option<Stored>,
        #[serde(default, skip_serializing_if = "is_default")]
        write: Option<Write>,
        #[serde(default, skip_serializing_if = "is_default")]
        read: Vec<VersionId>,
    },
    /// A write by a tool or, with no task, by a person.
    Wrote {
        scope: TaskId,
        key: Name,
        value: Stored,
        task: Option<TaskId>,
    },
    Routed {
        flow: TaskId,
        to: Option<Name>,
        #[serde(default, skip_serializing_if = "is_default")]
        tests: Box<[Test]>,
        #[serde(default, skip_serializing_if = "is_default")]
        read: Vec<VersionId>,
    },
    Sent(Box<Mail>),
    Commanded {
        line: String,
        change: Box<Change>,
    },
    Paused {
        why: Pause,
        task: TaskId,
    },
    Warned {
        message: String,
    },
    /// What a tapped program wrote to its output.
    Printed {
        text: String,
    },
    Resumed {
        unix_ms: u64,
        paths: Box<Paths>,
        from_elsewhere: bool,
    },
    /// What was spent before this belongs to the parent.
    Forked {
        at: String,
        /// The path of the task whose calls are really made, whatever is on offer.
        #[serde(default, skip_serializing_if = "is_default")]
        afresh: Option<Name>,
    },
    Stopped {
        why: String,
    },
}
