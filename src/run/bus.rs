//! The message bus: what passed between agents, and what still waits.

use serde::{Deserialize, Serialize};

use super::{MessageId, Moment, State, TaskId};
use crate::swarm::Value;
use crate::text::Name;

/// The sender of a person's mail.
pub const PERSON: &str = "you";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MessageKind {
    Handoff,
    Delegate,
    Result,
    Send,
    Human,
}

impl MessageKind {
    pub fn word(self) -> &'static str {
        ["handoff", "delegate", "result", "send", "human"][self as usize]
    }

    pub fn is_mail(self) -> bool {
        matches!(self, Self::Send | Self::Human)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Priority {
    High,
    #[default]
    Normal,
    Low,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    Waiting,
    Delivered,
    Undelivered,
    Dropped,
}

impl Delivery {
    pub fn word(self) -> &'static str {
        ["waiting", "delivered", "undelivered", "dropped"][self as usize]
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub from: Name,
    pub to: Name,
    pub kind: MessageKind,
    pub priority: Priority,
    pub text: Value,
    /// It can be delivered only while this task is unfinished.
    pub within: TaskId,
    /// Worked out from a tapped program's requests.
    pub inferred: bool,
    pub at: Moment,
    pub(super) state: Delivery,
}

impl State {
    pub(super) fn post(&mut self, from: &Name, to: &Name, kind: MessageKind, text: Value, within: TaskId) -> MessageId {
        let (from, to, priority, state) = (from.clone(), to.clone(), Priority::Normal, Delivery::Waiting);
        self.messages.push(Message { from, to, kind, priority, text, within, inferred: false, at: self.now, state })
    }

    /// Posts a message that the next request of `carrier` delivers.
    pub(super) fn hand(&mut self, from: &Name, kind: MessageKind, text: Value, carrier: TaskId) -> Option<MessageId> {
        let to = self.tasks[carrier].agent.clone()?;
        let id = self.post(from, &to, kind, text, carrier);
        self.tasks[carrier].work.as_mut()?.carrying.push(id);
        Some(id)
    }

    pub(super) fn take_from_mailbox(&mut self, id: MessageId) {
        let message = &self.messages[id];
        self.mail.remove(&(message.within, message.to.clone(), message.priority, id));
    }

    pub fn delivery(&self, id: MessageId) -> Delivery {
        let message = &self.messages[id];
        let too_late = message.state == Delivery::Waiting && self.tasks[message.within].ended.is_some();
        if too_late { Delivery::Undelivered } else { message.state }
    }

    /// The mail that waits for an agent within one task: a team, or the whole run.
    pub fn mailbox(&self, within: TaskId, agent: &Name) -> impl Iterator<Item = MessageId> {
        let edge = |priority, id| (within, agent.clone(), priority, id);
        self.mail
            .range(edge(Priority::High, MessageId::FIRST)..=edge(Priority::Low, MessageId::LAST))
            .map(|(.., id)| *id)
    }

    /// All mail that no request has taken.
    pub fn untaken_mail(&self) -> impl Iterator<Item = MessageId> {
        self.mail.iter().map(|(.., id)| *id)
    }
}
