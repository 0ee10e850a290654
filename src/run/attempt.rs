//! The record of one attempt at a model call, and the conversation that a task's attempts make up.

use thin_vec::ThinVec;

use super::{Bill, CallId, Entry, Fault, Growing, KeptReply, Moment, State, Task, TaskId, TextId, ToolCall};
use crate::config::Usage;
use crate::text::Name;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Streaming {
    pub text: Growing,
    pub thinking: Growing,
    pub calling: Growing,
    pub(super) heard_ms: u64,
}

/// A bill in half the room. No model takes four billion tokens in one call, and totals are added up from the bill itself.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Charged {
    counts: [u32; 5],
    usd: f64,
    is_priced: bool,
    estimated: bool,
    saved_usd: f64,
}

impl From<&Bill> for Charged {
    fn from(bill: &Bill) -> Self {
        let Bill { usage: Usage { input, cache_read, cache_write, output, searches }, usd, estimated, saved_usd } =
            *bill;
        let counts =
            [input, cache_read, cache_write, output, searches].map(|count| count.try_into().unwrap_or(u32::MAX));
        Self { counts, usd: usd.unwrap_or_default(), is_priced: usd.is_some(), estimated, saved_usd }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub task: TaskId,
    /// The one that its task made before it.
    pub previous: Option<CallId>,
    pub model: Name,
    pub body: TextId,
    /// Of provider and body, for reuse.
    pub digest: u64,
    /// Of what thinking in the reply is bound to.
    pub binding: u32,
    pub(super) prompt_tokens: u32,
    pub(super) is_reused: bool,
    pub summarises: bool,
    /// Its reply is a part of its task's conversation.
    pub(super) is_entry: bool,
    pub started: Moment,
    pub ended: Option<Moment>,
    /// What has arrived of a call that has no reply.
    pub streaming: Option<Box<Streaming>>,
    pub reply: Option<KeptReply>,
    pub fault: Option<Box<Fault>>,
    pub(super) charged: Charged,
    /// The tasks that answer its tool calls, in order.
    pub answers: ThinVec<TaskId>,
}

impl Call {
    /// Reads the text and the thinking so far.
    pub fn read<T>(&self, reader: impl FnOnce(&str, &str) -> T) -> T {
        match (&self.reply, &self.streaming) {
            (Some(reply), _) => reader(reply.text(), reply.thinking()),
            (None, Some(so_far)) => so_far.text.read(|text| so_far.thinking.read(|thinking| reader(text, thinking))),
            (None, None) => reader("", ""),
        }
    }

    pub fn tools(&self) -> &[ToolCall] {
        self.reply.as_ref().map_or(&[], KeptReply::tools)
    }

    pub fn bill(&self) -> Bill {
        let Charged { counts, usd, is_priced, estimated, saved_usd } = self.charged;
        let [input, cache_read, cache_write, output, searches] = counts.map(u64::from);
        let usage = Usage { input, cache_read, cache_write, output, searches };
        Bill { usage, usd: is_priced.then_some(usd), estimated, saved_usd }
    }

    /// When something last arrived of a call that has no reply, or else when it started.
    pub fn heard_ms(&self) -> u64 {
        self.streaming.as_ref().map_or(self.started.ms, |so_far| so_far.heard_ms)
    }

    pub fn is_reused(&self) -> bool {
        self.is_reused
    }

    /// An estimate.
    pub fn prompt_tokens(&self) -> u64 {
        self.prompt_tokens.into()
    }

    /// How much of the model's context it took.
    pub fn context_tokens(&self) -> u64 {
        let usage = self.bill().usage;
        if usage.prompt() > 0 { usage.total() } else { self.prompt_tokens() }
    }
}

impl State {
    /// A call and those that its task made before it, newest first.
    pub fn calls_from(&self, newest: Option<CallId>) -> impl Iterator<Item = (CallId, &Call)> + Clone {
        let row = |id| (id, &self.calls[id]);
        std::iter::successors(newest.map(row), move |(_, call)| call.previous.map(row))
    }

    /// A task's calls, oldest first.
    pub fn calls_of(&self, task: &Task) -> smallvec::SmallVec<[(CallId, &Call); 4]> {
        let mut calls: smallvec::SmallVec<_> = self.calls_from(task.last_call).collect();
        calls.reverse();
        calls
    }

    pub fn first_call(&self, task: &Task) -> Option<&Call> {
        self.calls_from(task.last_call).last().map(|(_, call)| call)
    }

    pub fn last_call(&self, task: TaskId) -> Option<&Call> {
        Some(&self.calls[self.tasks[task].last_call?])
    }

    /// A task's own part of its conversation. Texts are numbered as they come, which puts it in order.
    pub fn entries(&self, task: TaskId) -> Vec<Entry> {
        let task = &self.tasks[task];
        let replies = self.calls_from(task.last_call).filter(|(_, call)| call.is_entry);
        let told = task.told().iter().map(|text| (*text, Entry::Told(*text)));
        let mut later: Vec<_> = replies.map(|(id, call)| (call.body, Entry::Reply(id))).chain(told).collect();
        later.sort_by_key(|(text, _)| *text);
        task.opening.map(Entry::Prompt).into_iter().chain(later.into_iter().map(|(_, entry)| entry)).collect()
    }
}
