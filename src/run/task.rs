//! The tree of tasks: what each is, what it waits for, and what it has gathered.

use std::ops::DerefMut;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use thin_vec::ThinVec;

use super::{CallId, MessageId, Moment, Reservation, TaskId, TextId, Totals, VersionId, Who, is_default};
use crate::swarm::{Limit, Scope, Value};
use crate::text::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskKind {
    Flow,
    Each,
    Parallel,
    Swarm,
    Team,
    Agent,
    Tool,
    Run,
    Ask,
    Value,
    Fail,
    /// A tapped program, whose children are its model calls.
    Program,
}

/// What a task is to its parent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    #[default]
    Step,
    /// The main flow of a file. It sees no key outside itself.
    Body,
    Branch(u32),
    Item(u32),
    /// One turn of a team member.
    Member,
    /// The answer to a tool call, given by its model call and its place there. An agent in this role is a delegate.
    Answer(CallId, u16),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorCause {
    #[default]
    Other,
    /// The provider refused the key or the account.
    Account,
    /// A deadline cut a program off, so only a person may repeat it.
    CutProgram,
}

/// What a task waits for, besides its children.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wait {
    Model(CallId),
    Tool {
        repeatable: bool,
    },
    Server(Name),
    Retry {
        until_ms: u64,
    },
    /// A place among the calls in flight, in a budget or under a rate limit.
    Place(String),
    /// An earlier tool call of the same reply, a held task above it, or an `each` with no place free.
    Behind(TaskId),
    Paused,
    Interrupted,
    Error {
        message: String,
        #[serde(default, skip_serializing_if = "is_default")]
        cause: ErrorCause,
    },
    Limit {
        limit: Limit,
        who: Who,
        needed: f64,
        message: String,
    },
    Question {
        text: String,
        choices: Vec<String>,
    },
    Approval(String),
    /// A program was cut off, and nobody knows what it did.
    Unknown(String),
}

/// What a wait means for the run as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Something outside is at work for it.
    Busy,
    Queued,
    /// It follows another task.
    Behind,
    Paused,
    /// It needs a person's decision.
    Held,
    Failed,
}

impl Wait {
    pub fn error(message: impl Into<String>) -> Self {
        Self::Error { message: message.into(), cause: ErrorCause::Other }
    }

    pub fn standing(&self) -> Standing {
        match self {
            Self::Model(_) | Self::Tool { .. } | Self::Server(_) | Self::Retry { .. } => Standing::Busy,
            Self::Place(_) => Standing::Queued,
            Self::Behind(_) => Standing::Behind,
            Self::Paused => Standing::Paused,
            Self::Error { .. } => Standing::Failed,
            Self::Interrupted | Self::Limit { .. } | Self::Question { .. } | Self::Approval(_) | Self::Unknown(_) => {
                Standing::Held
            }
        }
    }

    pub fn needs_a_person(&self) -> bool {
        matches!(self.standing(), Standing::Paused | Standing::Held | Standing::Failed)
    }

    pub fn is_in_flight(&self) -> bool {
        matches!(self, Self::Model(_) | Self::Tool { .. })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    #[default]
    Done,
    /// A tool's error result.
    Failed,
    /// Given up, with the reason. Its value is null.
    Skipped(arcstr::ArcStr),
    /// Its `if` was false.
    Omitted,
    /// Left behind by a reroute, or by a task above it.
    Dropped,
}

impl End {
    pub fn has_value(&self) -> bool {
        !matches!(self, Self::Omitted | Self::Dropped)
    }
}

/// A part of an agent's conversation. The results of a reply's tool calls follow from the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Entry {
    Prompt(TextId),
    /// Mail, or the reason that a reply did not fit.
    Told(TextId),
    Reply(CallId),
    /// A call whose reply stands for everything before it.
    Summary(CallId),
}

/// Where a flow is.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Cursor {
    #[default]
    Top,
    At(Name),
    Running(TaskId),
    After(TaskId),
    End,
}

/// A condition of a route, and the values that it saw.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Test {
    #[serde(rename = "if")]
    pub condition: Name,
    pub held: bool,
    pub saw: Box<[(Name, Name)]>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RouteTaken {
    /// `None` is the end of the flow.
    pub to: Option<Name>,
    pub tests: Box<[Test]>,
}

/// The parts of an `each` or a `parallel`, and the order that they may start in.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// The items, or the keys of the branches.
    pub parts: Arc<[Value]>,
    pub item_name: Option<Name>,
    /// Empty when no part waits for another; so are the next two.
    pub needs: Arc<[Vec<u32>]>,
    pub(super) dependants: Arc<[Vec<u32>]>,
    pub(super) unmet: imbl::Vector<u32>,
    /// The parts that may start: with no `needs`, all that are left, in order; otherwise those whose needs are met.
    pub(super) left: std::ops::Range<u32>,
    pub(super) freed: imbl::OrdSet<u32>,
    pub tasks: imbl::Vector<Option<TaskId>>,
    /// Held items that have given up their place.
    pub parked: u32,
}

impl Plan {
    /// The first part that may start.
    pub fn next(&self) -> Option<u32> {
        self.left.clone().next().or(self.freed.get_min().copied())
    }

    /// How many may start.
    pub fn ready(&self) -> usize {
        self.left.len() + self.freed.len()
    }
}

/// What a task with children or keys has.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Group {
    pub keys: ShortMap<VersionId>,
    pub last_child: Option<TaskId>,
    pub open_children: u32,
    /// How many of its parts have ended, and how many there are.
    pub(super) parts: Option<(u32, nonmax::NonMaxU32)>,
    /// The spend of a sub-swarm.
    pub spend: Option<Box<Totals>>,
}

/// The time that a task with a deadline has used. It runs only while something in the task is busy.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Clock {
    pub busy: u32,
    pub(super) since_ms: u64,
    pub(super) used_ms: u64,
}

impl Clock {
    /// `now` is on the run's clock that stops for pauses.
    pub fn used(&self, now: u64) -> u64 {
        self.used_ms.saturating_add(if self.busy > 0 { now.saturating_sub(self.since_ms) } else { 0 })
    }
}

/// What the tap has read in a request, which the engine cannot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gist {
    /// The same for two bodies that ask the same thing.
    pub digest: u64,
    pub max_tokens: Option<u32>,
    pub system_tokens: u64,
    pub tool_tokens: u64,
}

/// A tapped program's request, as the program wrote it.
#[derive(Clone, Debug, PartialEq)]
pub struct Intercepted {
    pub protocol: crate::config::Protocol,
    pub model: Name,
    pub body: TextId,
    pub gist: Gist,
}

/// What only an unfinished task needs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Work {
    pub wait: Option<Wait>,
    pub since_ms: u64,
    pub cursor: Cursor,
    pub plan: Option<Box<Plan>>,
    /// Where a person has sent this flow.
    pub reroute: Option<Option<Name>>,
    pub last_ran: Option<TaskId>,
    /// How many children of each name have started.
    pub visits: ShortMap<u32>,
    /// Conversations that this task keeps for agents inside it.
    pub kept: ThinVec<(Name, Arc<[Entry]>)>,
    /// The task that keeps this one's conversation, and what it had when this one began.
    pub keeper: Option<TaskId>,
    pub history: Arc<[Entry]>,
    /// Messages that its next request delivers.
    pub(super) carrying: ThinVec<MessageId>,
    pub scope: Option<Box<Scope>>,
    pub clock: Option<Box<Clock>>,
    pub under_deadline: bool,
    /// What a file held before this task's write: `None` inside for no file.
    pub saved: Option<(Name, Option<TextId>)>,
    pub intercepted: Option<Box<Intercepted>>,
    /// For its call in flight.
    pub(super) reserved: Option<Reservation>,
    pub failures: u32,
    pub fallback: usize,
    pub corrections: u32,
    pub replies: u32,
    pub passed_breakpoint: bool,
    pub approved: bool,
    /// Its prompt must be rendered again.
    pub stale: bool,
    pub never_reuses: bool,
    pub has_sent: bool,
    pub parked: bool,
}

/// What an agent's plain turn does not have.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Deed {
    /// The agents whose work is in its value.
    pub authors: Arc<[Name]>,
    pub input: Option<arcstr::ArcStr>,
    pub ran_ms: Option<nonmax::NonMaxU64>,
    /// Mail, and the reasons that replies did not fit.
    pub told: ThinVec<TextId>,
    pub end: End,
    pub route: Option<Box<RouteTaken>>,
}

/// A run keeps one for every call and more, so what few of them have is boxed, and lists that grow are links.
#[derive(Clone, Debug, PartialEq)]
pub struct Task {
    pub parent: Option<TaskId>,
    pub previous_sibling: Option<TaskId>,
    /// The turn that its agent took before this one.
    pub previous_turn: Option<TaskId>,
    pub kind: TaskKind,
    pub role: Role,
    /// Its step's id, or its agent's or tool's name.
    pub name: Name,
    pub visit: u32,
    pub step: Option<Name>,
    pub agent: Option<Name>,
    pub started: Moment,
    /// It has done something, so it counts as a visit.
    pub begun: bool,
    pub ended: Option<Moment>,
    pub value: Option<Value>,
    pub read: SmallVec<[VersionId; 4]>,
    /// The prompt that opens its turn.
    pub opening: Option<TextId>,
    pub last_call: Option<CallId>,
    pub(super) deed: Option<Box<Deed>>,
    pub group: Option<Box<Group>>,
    pub work: Option<Box<Work>>,
}

impl Task {
    pub fn wait(&self) -> Option<&Wait> {
        self.work.as_ref()?.wait.as_ref()
    }

    pub fn end(&self) -> Option<&End> {
        self.ended.map(|_| self.deed.as_ref().map_or(&End::Done, |deed| &deed.end))
    }

    /// The command that it ran, or the question that it asked.
    pub fn input(&self) -> Option<&str> {
        self.deed.as_ref()?.input.as_deref()
    }

    /// What to call the program or tool that it ran: the command line, or else its name.
    pub fn input_or_name(&self) -> &str {
        self.input().filter(|line| !line.is_empty()).unwrap_or(&self.name)
    }

    /// When its program or tool was last started.
    pub fn ran_ms(&self) -> Option<u64> {
        self.deed.as_ref()?.ran_ms.map(u64::from)
    }

    /// Mail, and the reasons that its replies did not fit.
    pub fn told(&self) -> &[TextId] {
        self.deed.as_ref().map_or(&[], |deed| &deed.told)
    }

    pub fn plan(&self) -> Option<&Plan> {
        self.work.as_ref()?.plan.as_deref()
    }

    /// How many parts of an `each` or a `parallel` have ended, and how many there are.
    pub fn progress(&self) -> Option<(usize, usize)> {
        self.group.as_ref()?.parts.map(|(ended, all)| (ended as usize, all.get() as usize))
    }

    /// The route that its flow took after it.
    pub fn route(&self) -> Option<&RouteTaken> {
        self.deed.as_ref()?.route.as_deref()
    }

    pub(super) fn plan_mut(&mut self) -> Option<&mut Plan> {
        self.work.as_mut()?.plan.as_deref_mut()
    }

    pub fn keys(&self) -> &[(Name, VersionId)] {
        self.group.as_ref().map_or(&[], |group| &group.keys)
    }

    pub fn key(&self, name: &str) -> Option<VersionId> {
        self.keys().iter().rev().find(|(key, _)| &**key == name).map(|(_, version)| *version)
    }

    pub fn open_children(&self) -> u32 {
        self.group.as_ref().map_or(0, |group| group.open_children)
    }

    pub fn visits(&self, name: &str) -> Option<u32> {
        self.work.as_ref()?.visits.iter().rev().find(|(child, _)| &**child == name).map(|(_, count)| *count)
    }

    /// It was omitted or dropped before it did anything, so the next start takes its number.
    pub fn is_withdrawn(&self) -> bool {
        !self.begun && self.end().is_some_and(|end| !end.has_value())
    }

    pub fn is_delegate(&self) -> bool {
        self.kind == TaskKind::Agent && matches!(self.role, Role::Answer(..))
    }

    pub(super) fn deed_mut(&mut self) -> &mut Deed {
        self.deed.get_or_insert_default()
    }

    pub(super) fn group_mut(&mut self) -> &mut Group {
        self.group.get_or_insert_default()
    }
}

/// Most hold one entry, and there is one for every item of an `each`.
pub type ShortMap<T> = SmallVec<[(Name, T); 1]>;

pub(super) fn put<T>(entries: &mut (impl DerefMut<Target = [(Name, T)]> + Extend<(Name, T)>), name: &Name, value: T) {
    match entries.iter_mut().rev().find(|(known, _)| known == name) {
        Some((_, slot)) => *slot = value,
        None => entries.extend([(name.clone(), value)]),
    }
}
