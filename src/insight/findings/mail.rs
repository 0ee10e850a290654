//! Findings about the bus: two agents going round in circles, and mail that nobody read.

use indexmap::IndexMap;

use super::{Finding, Lint, MOST_OF_A_KIND, Run, finding};
use crate::run::{Delivery, Message, MessageId, MessageKind, TaskId, TaskKind};
use crate::swarm::value;
use crate::text::{counted, span};

const RECENT_MESSAGES: usize = 80;
/// How many messages in a row, two each way, make a circle.
const CIRCLE: usize = 4;
const STALE_MAIL_MS: u64 = 120_000;

pub(super) struct PingPong;

impl Lint for PingPong {
    fn kind(&self) -> &'static str {
        "ping_pong"
    }

    fn look(&self, run: &Run) -> Vec<Finding> {
        let state = run.state;
        let counts = |message: &&Message| match message.kind {
            MessageKind::Send | MessageKind::Delegate => state.open.contains(&message.within),
            _ => message.inferred && !state.is_finished(),
        };
        let mut pairs: IndexMap<[&str; 2], Vec<&Message>> = IndexMap::new();
        for message in state.messages.iter().rev().take(RECENT_MESSAGES).map(|(_, message)| message).filter(counts) {
            let (from, to) = (&*message.from, &*message.to);
            pairs.entry([from.min(to), from.max(to)]).or_default().push(message);
        }
        let gist = |message: &Message| {
            value::preview(&message.text, 400).to_lowercase().replace(|c: char| !c.is_alphanumeric(), "")
        };
        let examine = |messages: &Vec<&Message>| {
            let last = messages.get(..CIRCLE)?;
            let has_echo = |one: &&Message| {
                last.iter().filter(|other| other.from == one.from && gist(other) == gist(one)).count() == CIRCLE / 2
            };
            last.iter().all(has_echo).then_some(()).filter(|()| last.iter().any(|one| one.from != last[0].from))?;
            let (from, to) = (state.label(&last[0].from), state.label(&last[0].to));
            let is_held_here = |task: &&TaskId| {
                state.tasks[**task].kind == TaskKind::Agent
                    && state.is_within(**task, last[0].within)
                    && run.release(**task).is_some()
            };
            let fix = match state.open.iter().find(is_held_here) {
                Some(held) => vec![format!("skip {}", state.exact_path(*held))],
                None => [(to, from), (from, to)].map(|(agent, other)| format!("send {agent} You and {other} are repeating yourselves. Send nothing more, and give your final answer.")).into(),
            };
            let evidence = last.iter().rev().map(|one| {
                format!("{} → {}: {}", state.label(&one.from), state.label(&one.to), value::preview(&one.text, 100))
            });
            Some(finding(
                format!("{from} and {to} keep passing the same thing back and forth"),
                evidence.collect(),
                fix,
            ))
        };
        pairs.values().filter_map(examine).take(MOST_OF_A_KIND).collect()
    }
}

pub(super) struct LostMail;

impl Lint for LostMail {
    fn kind(&self) -> &'static str {
        "undelivered"
    }

    fn look(&self, Run { state, .. }: &Run) -> Vec<Finding> {
        let age = |id: MessageId| state.now.ms - state.messages[id].at.ms;
        let is_at_work = |id: MessageId| {
            state
                .agents
                .get(&state.messages[id].to)
                .and_then(|agent| agent.latest_task)
                .is_some_and(|task| state.open.contains(&task))
        };
        let is_lost = |id: &MessageId| {
            state.delivery(*id) == Delivery::Undelivered || (age(*id) > STALE_MAIL_MS && !is_at_work(*id))
        };
        let lost: Vec<MessageId> = state.untaken_mail().filter(is_lost).collect();
        let Some(first) = lost.first().map(|id| &state.messages[*id]) else { return Vec::new() };
        let line = |id: &MessageId| {
            let message = &state.messages[*id];
            format!(
                "message {}, {} → {}, sent {} ago: {}",
                id.number() + 1,
                message.from,
                message.to,
                span(age(*id)),
                value::preview(&message.text, 100)
            )
        };
        let waiting = lost.iter().filter(|id| state.delivery(**id) == Delivery::Waiting).take(8);
        let summary =
            format!("{} never reached a model; the first was for {}", counted(lost.len(), "message"), first.to);
        vec![finding(
            summary,
            lost.iter().take(8).map(line).collect(),
            waiting.map(|id| format!("drop {}", id.number() + 1)).collect(),
        )]
    }
}
