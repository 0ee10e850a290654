//! [`State::apply`]: how each event changes the state. It reads nothing but the event and the state before it.

use std::sync::Arc;

use super::spend::row;
use super::{
    Clock, Cursor, Damage, Event, FileChange, Mail, NoteKind, ROOT, Record, RouteTaken, Standing, State, Stored,
    TaskId, Test, VersionId, Wait, Work, Writer,
};
use crate::text::Name;

/// Deeper than any swarm can nest or delegate in practice, and shallow enough to walk.
pub const DEEPEST_TASK: usize = 500;

pub(super) fn damage<T>(what: &str) -> Result<T, Damage> {
    Err(Damage(what.to_owned()))
}

impl State {
    pub fn apply(&mut self, record: &Record) -> Result<(), Damage> {
        self.pass_time(record.t);
        self.now.event += 1;
        match &record.event {
            Event::Started(start) => self.start(start)?,
            Event::Assigned { task, agent, keeper } => self.assign(*task, agent, *keeper)?,
            Event::Planned { task, parts, item_name, needs, read } => {
                self.plan(*task, parts, item_name, needs, read)?
            }
            Event::Waiting { wait: Wait::Model(_), .. } => return damage("only a request waits for a model"),
            Event::Waiting { task, wait } => self.set_wait(*task, Some(wait.clone()))?,
            Event::Released { task } => self.release(*task)?,
            Event::Parked { task, parked } => self.park(*task, *parked)?,
            Event::Prompted { task, text, read } => self.prompt(*task, text, read)?,
            Event::Told { task, text, mail } => self.tell(*task, text, mail)?,
            Event::Intercepted { task, protocol, model, body, gist } => {
                let body = self.texts.add(body)?;
                let intercepted = super::Intercepted { protocol: *protocol, model: model.clone(), body, gist: *gist };
                self.work_mut(*task)?.intercepted = Some(Box::new(intercepted));
            }
            Event::Requested(request) => self.request(request)?,
            Event::Streamed { call, delta } => self.stream(*call, delta)?,
            Event::Offered(offer) => _ = self.offers.push(Some(offer.clone())),
            Event::Replied { call, reply, bill, offer } => {
                offer.map_or(Ok(()), |offer| self.use_offer(offer, bill))?;
                self.reply(*call, reply, bill)?
            }
            Event::Failed { call, fault, bill } => self.fail(*call, fault, bill)?,
            Event::FellBack { task } => {
                let work = self.work_mut(*task)?;
                (work.fallback, work.failures) = (work.fallback + 1, 0);
            }
            Event::Ran { task, input, repeatable, read } => {
                self.set_wait(*task, Some(Wait::Tool { repeatable: *repeatable }))?;
                self.note_reads(*task, read)?;
                self.use_step(*task);
                let deed = self.tasks[*task].deed_mut();
                (deed.input, deed.ran_ms) = (Some(input.clone()), self.now.ms.try_into().ok());
            }
            Event::FileSaved { task, path, before } => {
                let before = before.as_ref().map(|text| self.texts.add(text)).transpose()?;
                self.work_mut(*task)?.saved = Some((path.clone(), before));
                self.file_changes.push_back(FileChange { task: *task, path: path.clone(), before, at: self.now });
                self.file_holders.insert(path.clone(), self.tasks[*task].parent.unwrap_or(ROOT));
            }
            Event::Listed { server, tools } => row(&mut self.servers, server).clone_from(tools),
            Event::Ended { task, end, value, write, read } => {
                self.end(*task, end, value.as_ref(), write.as_ref(), read)?
            }
            Event::Wrote { scope, key, value, task } => self.wrote(*scope, key, value, *task)?,
            Event::Routed { flow, to, tests, read } => self.route(*flow, to, tests, read)?,
            Event::Sent(mail) => self.send(mail)?,
            Event::Commanded { line, change } => self.command(line, change)?,
            Event::Paused { why, task } => self.pause(*why, *task)?,
            Event::Warned { message } => self.note(NoteKind::Warning, message),
            Event::Printed { text } => self.output.extend(text.lines().map(Arc::from)),
            Event::Resumed { unix_ms, paths, from_elsewhere } => self.resume(*unix_ms, paths, *from_elsewhere),
            Event::Forked { at, afresh } => self.fork(at, afresh),
            Event::Stopped { why } => {
                self.stopped = true;
                self.note(NoteKind::Process, &format!("stopped: {why}"));
            }
        }
        Ok(())
    }

    /// Moves the clock on, with no event.
    pub fn pass_time(&mut self, ms: u64) {
        let ms = ms.clamp(self.now.ms, 1 << 48);
        self.paused_ms += if self.control.pause.is_some() { ms - self.now.ms } else { 0 };
        self.now.ms = ms;
    }

    pub(super) fn work_mut(&mut self, task: TaskId) -> Result<&mut Work, Damage> {
        let task = self.tasks.known(task)?;
        self.tasks[task].work.as_deref_mut().ok_or_else(|| Damage(format!("task {task} has already ended")))
    }

    pub(super) fn note_reads(&mut self, task: TaskId, read: &[VersionId]) -> Result<(), Damage> {
        read.iter().try_for_each(|version| self.versions.known(*version).map(drop))?;
        let task = &mut self.tasks[task];
        task.begun = true;
        task.read.extend_from_slice(read);
        Ok(())
    }

    pub(super) fn set_wait(&mut self, task: TaskId, wait: Option<Wait>) -> Result<(), Damage> {
        if let Some(Wait::Behind(other) | Wait::Limit { who: super::Who::Task(other), .. }) = &wait {
            self.tasks.known(*other)?;
        }
        if let Some(Wait::Question { text, .. } | Wait::Approval(text)) = &wait {
            let task = self.tasks.known(task)?;
            self.tasks[task].begun = true;
            self.tasks[task].deed_mut().input = Some(text.as_str().into());
        }
        let (now, after) = (self.now.ms, wait.as_ref().map(Wait::standing));
        let work = self.work_mut(task)?;
        let before = std::mem::replace(&mut work.wait, wait).map(|wait| wait.standing());
        work.since_ms = now;
        let (was_busy, is_busy) = (before == Some(Standing::Busy), after == Some(Standing::Busy));
        if work.under_deadline && was_busy != is_busy {
            self.run_clocks(task, is_busy);
        }
        before.inspect(|standing| self.standings[*standing as usize] -= 1);
        after.inspect(|standing| self.standings[*standing as usize] += 1);
        Ok(())
    }

    fn run_clocks(&mut self, task: TaskId, busy: bool) {
        let now = self.unpaused_ms();
        for id in self.upward(task).map(|(id, _)| id).collect::<Vec<_>>() {
            if let Some(clock) = self.tasks[id].work.as_mut().and_then(|work| work.clock.as_deref_mut()) {
                let busy = if busy { clock.busy + 1 } else { clock.busy.saturating_sub(1) };
                *clock = Clock { busy, since_ms: now, used_ms: clock.used(now) };
            }
        }
    }

    /// Ends a wait. A task that had failed starts its counts and its deadline afresh.
    pub(super) fn release(&mut self, task: TaskId) -> Result<(), Damage> {
        let now = self.unpaused_ms();
        let work = self.work_mut(task)?;
        if matches!(work.wait, Some(Wait::Error { .. })) {
            (work.failures, work.fallback, work.corrections) = (0, 0, 0);
            work.clock.iter_mut().for_each(|clock| (clock.since_ms, clock.used_ms) = (now, 0));
        }
        self.set_wait(task, None)
    }

    pub(super) fn park(&mut self, task: TaskId, parked: bool) -> Result<(), Damage> {
        let changed = std::mem::replace(&mut self.work_mut(task)?.parked, parked) != parked;
        let parent = self.tasks[task].parent.unwrap_or(ROOT);
        if let Some(plan) = self.tasks[parent].plan_mut().filter(|_| changed) {
            plan.parked = if parked { plan.parked + 1 } else { plan.parked.saturating_sub(1) };
        }
        Ok(())
    }

    fn wrote(&mut self, scope: TaskId, key: &Name, value: &Stored, task: Option<TaskId>) -> Result<(), Damage> {
        let value = self.stored(self.tasks.known(scope)?, Some(value))?;
        match task.map(|task| self.tasks.known(task)).transpose()? {
            Some(task) => self.write(scope, key, value, Writer::Task(task), self.authors(task).into()),
            None => {
                self.mark_stale(|state, task| {
                    let has_read = task.read.iter().any(|version| state.versions[*version].key == *key);
                    has_read || task.work.as_ref().is_some_and(|work| work.replies == 0)
                });
                self.write(scope, key, value, Writer::Person, Default::default());
            }
        }
        Ok(())
    }

    fn route(&mut self, flow: TaskId, to: &Option<Name>, tests: &[Test], read: &[VersionId]) -> Result<(), Damage> {
        self.set_wait(flow, None)?;
        let work = self.work_mut(flow)?;
        let from = std::mem::replace(&mut work.cursor, to.clone().map_or(Cursor::End, Cursor::At));
        let by_a_person = work.reroute.take().is_some();
        if let (Cursor::After(task), false) = (&from, by_a_person) {
            self.note_reads(*task, read)?;
            self.count_exit(&from, to.as_ref());
            let to = to.as_ref().map(|to| self.shared(to));
            let tests = tests.iter().map(|test| Test {
                condition: self.shared(&test.condition),
                held: test.held,
                saw: test.saw.iter().map(|(path, value)| (self.shared(path), value.clone())).collect(),
            });
            self.tasks[*task].deed_mut().route = Some(Box::new(RouteTaken { to, tests: tests.collect() }));
        }
        Ok(())
    }

    fn send(&mut self, mail: &Mail) -> Result<(), Damage> {
        let within = self.tasks.known(mail.within)?;
        let text = self.stored(within, Some(&mail.text))?;
        if !mail.kind.is_mail() {
            let id = self.hand(&mail.from, mail.kind, text, within);
            id.inspect(|id| self.messages[*id].inferred = true);
            return Ok(());
        }
        let id = self.post(&mail.from, &mail.to, mail.kind, text, within);
        self.messages[id].priority = mail.priority;
        self.mail.insert((within, mail.to.clone(), mail.priority, id));
        mail.sender.map_or(Ok(()), |sender| self.work_mut(sender).map(|work| work.has_sent = true))
    }
}
