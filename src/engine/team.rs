//! Teams: members take turns as mail reaches them, until the bus falls quiet.

use super::{Engine, Progress};
use crate::run::{
    Change, Command, Cursor, End, Event, Mail, MessageKind, Priority, ROOT, Role, Start, State, Stored, TaskId,
    TaskKind, Verb, Wait,
};
use crate::swarm::{Kind, Value};
use crate::text::Name;

/// The team that a task takes a turn in, and its members.
pub(super) fn team_of(state: &State, turn: TaskId) -> Option<(TaskId, &[Name])> {
    let team = state.tasks[turn].parent.filter(|_| state.tasks[turn].role == Role::Member)?;
    if let Kind::Team { members, .. } = &state.step_of(team)?.kind { Some((team, members)) } else { None }
}

impl Engine {
    pub(super) fn team(&mut self, team: TaskId) -> Progress {
        let swarm = self.swarm();
        let step = self.step(&swarm, team)?;
        let Kind::Team { members, until, .. } = &step.kind else {
            return Err(Wait::error("its step is no team").into());
        };
        if let (Cursor::After(_), Some(until)) = (&self.work(team)?.cursor, until) {
            let verdict = self.state.evaluate(team, until).map_err(|why| format!("in `until`: {why}"))?;
            if verdict.value.is_true() {
                self.emit(Event::Routed { flow: team, to: None, tests: Box::default(), read: verdict.read });
            }
        }
        let cursor = self.work(team)?.cursor.clone();
        let working: Vec<Name> =
            self.state.open_children(team).map(|turn| self.state.tasks[turn].name.clone()).collect();
        for (place, member) in
            members.iter().enumerate().filter(|(_, member)| cursor != Cursor::End && !working.contains(member))
        {
            let has_mail = [team, ROOT].into_iter().any(|within| self.state.mailbox(within, member).next().is_some());
            if has_mail || (place == 0 && cursor == Cursor::Top) {
                let mut start = Start::new(self.state.tasks.next_id(), team, TaskKind::Agent, member, Role::Member);
                (start.step, start.agent) = (Some(step.key.clone()), Some(member.clone()));
                start.keeper = self.keeper(team, member).or(Some(team));
                self.start(start);
            }
        }
        if self.state.tasks[team].open_children() > 0 {
            return Ok(());
        }
        let is_leads = |turn: &TaskId| {
            let turn = &self.state.tasks[*turn];
            turn.agent.as_ref() == members.first() && turn.end() == Some(&End::Done)
        };
        let last_word = self.state.children(team).find(is_leads);
        self.finish(team, End::Done, last_word.map(Stored::Of), Vec::new())
    }

    /// Sends the first member the reply of another who ends a turn without having sent anything.
    pub(super) fn report_to_lead(&mut self, turn: TaskId, reply: &Value) {
        let row = &self.state.tasks[turn];
        let is_silent = row.work.as_ref().is_some_and(|work| !work.has_sent)
            && reply.as_str().is_none_or(|text| !text.trim().is_empty());
        if let Some((team, [lead, ..])) =
            team_of(&self.state, turn).filter(|(_, members)| is_silent && members.first() != Some(&row.name))
        {
            self.post(row.name.clone(), lead.clone(), reply, Priority::Normal, team, Some(turn));
        }
    }

    /// Drops the mail that a member's turn was to answer, which would otherwise start the same turn again.
    pub(super) fn drop_mail_of(&mut self, turn: TaskId) {
        let Some((team, _)) = team_of(&self.state, turn).filter(|_| !self.state.tasks[turn].begun) else { return };
        let member = &self.state.tasks[turn].name;
        let waiting: Vec<_> = [team, ROOT].into_iter().flat_map(|within| self.state.mailbox(within, member)).collect();
        for id in waiting {
            self.record(&Command::new(Verb::Drop, Some(&(id.number() + 1).to_string()), ""), Change::Drop(id));
        }
    }

    /// Puts mail on the bus. With no `sender`, it is a person's.
    pub(super) fn post(
        &mut self,
        from: Name,
        to: Name,
        text: &Value,
        priority: Priority,
        within: TaskId,
        sender: Option<TaskId>,
    ) {
        let kind = if sender.is_some() { MessageKind::Send } else { MessageKind::Human };
        let text = self.store(text);
        self.emit(Event::Sent(Box::new(Mail { from, to, kind, priority, text, within, sender })));
        self.ready.push_back(within);
    }
}
