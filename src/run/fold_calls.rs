//! The part of the fold that follows conversations and model calls, and adds up what they cost.

use std::sync::Arc;

use super::fold::damage;
use super::spend::row;
use super::{
    Bill, Call, CallId, Charged, Damage, Delivery, Delta, Entry, Fault, FaultKind, KeptReply, MessageId, MessageKind,
    Packed, Reply, Requested, Reservation, Second, State, TaskId, TaskKind, Totals, VersionId, Wait,
};
use crate::text::Name;

impl State {
    pub(super) fn prompt(&mut self, task: TaskId, text: &Packed, read: &[VersionId]) -> Result<(), Damage> {
        self.work_mut(task)?.stale = false;
        self.tasks[task].opening = Some(self.texts.add(text)?);
        let fresh: Vec<VersionId> = read.iter().copied().filter(|id| !self.tasks[task].read.contains(id)).collect();
        self.note_reads(task, &fresh)?;
        for id in fresh {
            let (version, reader) = (&self.versions[id], &self.tasks[task].agent);
            let others: Vec<_> =
                version.authors.iter().filter(|author| Some(*author) != reader.as_ref()).cloned().collect();
            for author in others {
                self.hand(&author, MessageKind::Handoff, self.versions[id].value.clone(), task);
            }
        }
        Ok(())
    }

    pub(super) fn tell(&mut self, task: TaskId, text: &Packed, mail: &[MessageId]) -> Result<(), Damage> {
        for id in mail {
            self.take_from_mailbox(self.messages.known(*id)?);
        }
        let work = self.work_mut(task)?;
        work.carrying.extend_from_slice(mail);
        work.corrections += u32::from(mail.is_empty());
        let text = self.texts.add(text)?;
        self.tasks[task].deed_mut().told.push(text);
        self.note_reads(task, &[])
    }

    pub(super) fn request(&mut self, request: &Requested) -> Result<(), Damage> {
        let (task, id) = (request.task, self.calls.next_id());
        if request.call != id {
            return damage("a call is out of order");
        }
        if self.work_mut(task)?.reserved.replace(request.reserved).is_some() {
            return damage("a task has two calls in flight");
        }
        self.set_wait(task, Some(Wait::Model(id)))?;
        self.use_step(task);
        request.window.inspect(|window| *row(&mut self.windows, &request.model) = *window);
        if !request.summarises {
            for message in std::mem::take(&mut self.work_mut(task)?.carrying) {
                self.messages[message].state = Delivery::Delivered;
            }
        }
        let call = Call {
            task,
            previous: self.tasks[task].last_call,
            model: self.shared(&request.model),
            body: self.texts.add(&request.body)?,
            digest: request.digest,
            binding: request.binding,
            prompt_tokens: request.tokens.try_into().unwrap_or(u32::MAX),
            is_reused: request.reserved == Reservation::Reused,
            summarises: request.summarises,
            started: self.now,
            ended: None,
            is_entry: false,
            streaming: None,
            reply: None,
            fault: None,
            charged: Charged::default(),
            answers: Default::default(),
        };
        let fault_before = self.last_call(task).and_then(|before| before.fault.as_ref());
        let is_retry = fault_before.is_some_and(|fault| fault.kind != FaultKind::Cut);
        self.account(task, &call.model, |totals| totals.open(request.reserved, is_retry));
        self.calls.push(call);
        let task = &mut self.tasks[task];
        (task.last_call, task.begun) = (Some(id), true);
        if let Some(agent) = &task.agent {
            row(&mut self.agents, agent).latest_call = Some(id);
        }
        Ok(())
    }

    /// Applies `change` to every total that a call counts toward.
    fn account(&mut self, task: TaskId, model: &Name, change: impl Fn(&mut Totals)) {
        change(&mut self.total);
        change(row(&mut self.models, model));
        if let Some(agent) = &self.tasks[task].agent {
            change(&mut row(&mut self.agents, agent).spend);
        }
        if let Some(step) = self.step_above(task).cloned() {
            change(&mut row(&mut self.steps, &step).spend);
        }
        let sub_swarms = self.upward(task).filter(|(_, task)| task.kind == TaskKind::Swarm);
        for id in sub_swarms.map(|(id, _)| id).collect::<Vec<_>>() {
            change(self.tasks[id].group_mut().spend.get_or_insert_default());
        }
    }

    fn in_flight(&mut self, id: CallId) -> Result<&mut Call, Damage> {
        let id = self.calls.known(id)?;
        Some(&mut self.calls[id])
            .filter(|call| call.ended.is_none())
            .map_or_else(|| damage("the call has already ended"), Ok)
    }

    pub(super) fn stream(&mut self, id: CallId, delta: &Delta) -> Result<(), Damage> {
        let now = self.now.ms;
        let so_far = self.in_flight(id)?.streaming.get_or_insert_default();
        so_far.heard_ms = now;
        for (channel, more) in [
            (&mut so_far.text, &delta.text),
            (&mut so_far.thinking, &delta.thinking),
            (&mut so_far.calling, &delta.calling),
        ] {
            if !more.is_empty() {
                channel.push(more);
            }
        }
        Ok(())
    }

    fn close(&mut self, id: CallId, bill: &Bill) -> Result<TaskId, Damage> {
        let now = self.now;
        let call = self.in_flight(id)?;
        (call.ended, call.charged) = (Some(now), bill.into());
        let (task, model) = (call.task, call.model.clone());
        let Some(reserved) = self.work_mut(task)?.reserved.take() else { return damage("the call has already ended") };
        self.account(task, &model, |totals| totals.close(reserved, bill));
        if reserved != Reservation::Reused {
            let (second, tokens, usd) = (now.ms / 1000, bill.usage.total(), bill.usd.unwrap_or_default());
            match self.seconds.back_mut().filter(|last| last.second == second) {
                Some(last) => (last.tokens, last.usd) = (last.tokens.saturating_add(tokens), last.usd + usd),
                None => self.seconds.push_back(Second { second, tokens, usd }),
            }
        }
        self.set_wait(task, None).map(|()| task)
    }

    pub(super) fn reply(&mut self, id: CallId, rest: &KeptReply, bill: &Bill) -> Result<(), Damage> {
        let task = self.close(id, bill)?;
        let call = &mut self.calls[id];
        let whole = call.streaming.take().map_or(rest.clone(), |so_far| {
            let join = |head: &super::Growing, tail: &str| head.read(|head| [head, tail].concat().into());
            let (text, thinking) = (join(&so_far.text, rest.text()), join(&so_far.thinking, rest.thinking()));
            Reply { text, thinking, ..rest.to_reply() }.into()
        });
        call.reply = Some(whole.clone());
        let summarises = call.summarises;
        self.texts.add(&Packed::Literal(whole.text().clone()))?;
        // A tapped program makes what it will of a reply that was cut off.
        if !(whole.is_usable() || (self.is_tapped() && *whole.stop() == super::Stop::CutOff)) {
            return Ok(());
        }
        let work = self.work_mut(task)?;
        (work.failures, work.never_reuses) = (0, false);
        if summarises {
            work.history = [Entry::Summary(id)].into();
            return Ok(());
        }
        work.replies += 1;
        self.calls[id].is_entry = true;
        if let Some(agent) = &self.tasks[task].agent {
            row(&mut self.agents, agent).replies += 1;
        }
        Ok(())
    }

    pub(super) fn fail(&mut self, id: CallId, fault: &Fault, bill: &Bill) -> Result<(), Damage> {
        let task = self.close(id, bill)?;
        self.calls[id].fault = Some(Box::new(fault.clone()));
        self.work_mut(task)?.failures += u32::from(fault.kind != FaultKind::Cut);
        if fault.kind == FaultKind::Account && !self.is_tapped() {
            let provider = crate::config::provider_name(&self.calls[id].model).into();
            Arc::make_mut(&mut self.control).refusals.insert(provider, fault.message.clone());
        }
        Ok(())
    }
}
