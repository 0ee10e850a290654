//! [`State::apply`]: how each event changes the state. It reads nothing but the event and the state before it.

use std::sync::Arc;

use super::board::union;
use super::spend::row;
use super::task::put;
use super::{
    Clock, Cursor, Damage, End, Entry, Event, FileChange, Mail, MessageKind, Moment, NoteKind, Plan, ROOT, Record,
    Role, RouteTaken, Standing, Start, State, Stored, Task, TaskId, TaskKind, Test, VersionId, Wait, Work, Write,
    Writer,
};
use crate::swarm::{Value, value};
use crate::text::Name;

/// Deeper than any swarm can nest or delegate in practice, and shallow enough to walk.
pub const DEEPEST_TASK: usize = 500;

pub(super) fn damage<T>(what: &str) -> Result<T, Damage> {
    Err(Damage(what.to_owned()))
}

impl Task {
    pub(super) fn new(start: &Start, visit: u32, now: Moment) -> Self {
        let is_step = matches!(start.role, Role::Step | Role::Branch(_) | Role::Item(_));
        let clock = start.deadline.then(Clock::default);
        Self {
            parent: Some(start.parent),
            previous_sibling: None,
            previous_turn: None,
            ran_ms: None,
            kind: start.kind,
            role: start.role,
            name: start.name.clone(),
            visit,
            step: start.step.clone().or_else(|| is_step.then(|| start.name.clone())),
            agent: None,
            started: now,
            begun: false,
            ended: None,
            value: None,
            read: start.read.clone(),
            authors: Arc::default(),
            entries: Vec::new(),
            calls: Vec::new(),
            input: None,
            route: None,
            group: None,
            work: Some(Box::new(Work { since_ms: now.ms, clock, scope: start.scope.clone(), ..Work::default() })),
        }
    }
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
            Event::Intercepted { task, protocol, model, body } => {
                let body = self.texts.add(body)?;
                self.work_mut(*task)?.intercepted =
                    Some(super::Intercepted { protocol: *protocol, model: model.clone(), body });
            }
            Event::Requested(request) => self.request(request)?,
            Event::Streamed { call, delta } => self.stream(*call, delta)?,
            Event::Replied { call, reply, bill } => self.reply(*call, reply, bill)?,
            Event::Failed { call, fault, bill } => self.fail(*call, fault, bill)?,
            Event::FellBack { task } => {
                let work = self.work_mut(*task)?;
                (work.fallback, work.failures) = (work.fallback + 1, 0);
            }
            Event::Ran { task, input, repeatable, read } => {
                self.set_wait(*task, Some(Wait::Tool { repeatable: *repeatable }))?;
                self.note_reads(*task, read)?;
                self.use_step(*task);
                (self.tasks[*task].input, self.tasks[*task].ran_ms) = (Some(input.clone()), Some(self.now.ms));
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
            Event::Forked { at } => self.fork(at),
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
        self.tasks[task].work.as_deref_mut().ok_or_else(|| Damage(format!("task {} has already ended", task.0)))
    }

    pub(super) fn note_reads(&mut self, task: TaskId, read: &[VersionId]) -> Result<(), Damage> {
        read.iter().try_for_each(|version| self.versions.known(*version).map(drop))?;
        let task = &mut self.tasks[task];
        task.begun = true;
        task.read.reserve_exact(read.len());
        task.read.extend(read);
        Ok(())
    }

    pub(super) fn set_wait(&mut self, task: TaskId, wait: Option<Wait>) -> Result<(), Damage> {
        if let Some(Wait::Behind(other) | Wait::Limit { who: super::Who::Task(other), .. }) = &wait {
            self.tasks.known(*other)?;
        }
        if let Some(Wait::Question { text, .. } | Wait::Approval(text)) = &wait {
            let task = self.tasks.known(task)?;
            (self.tasks[task].begun, self.tasks[task].input) = (true, Some(text.as_str().into()));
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
            if let Some(clock) = self.tasks[id].work.as_mut().and_then(|work| work.clock.as_mut()) {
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
            work.clock = work.clock.map(|clock| Clock { since_ms: now, used_ms: 0, ..clock });
        }
        self.set_wait(task, None)
    }

    fn park(&mut self, task: TaskId, parked: bool) -> Result<(), Damage> {
        let changed = std::mem::replace(&mut self.work_mut(task)?.parked, parked) != parked;
        let parent = self.tasks[task].parent.unwrap_or(ROOT);
        if let Some(plan) = self.tasks[parent].group_mut().plan.as_mut().filter(|_| changed) {
            plan.parked = if parked { plan.parked + 1 } else { plan.parked.saturating_sub(1) };
        }
        Ok(())
    }

    fn start(&mut self, start: &Start) -> Result<(), Damage> {
        let id = self.tasks.next_id();
        self.set_wait(start.parent, None)?;
        if start.task != id || self.upward(start.parent).count() > DEEPEST_TASK {
            return damage("a task starts out of order, or too deep");
        }
        start.read.iter().try_for_each(|version| self.versions.known(*version).map(drop))?;
        let counts = matches!(start.role, Role::Step | Role::Member | Role::Answer(..));
        let parent = &mut self.tasks[start.parent];
        let visit = if counts { parent.visits(&start.name).unwrap_or(0) + 1 } else { 1 };
        let mut task = Task::new(start, visit, self.now);
        task.previous_sibling = parent.group_mut().last_child.replace(id);
        parent.group_mut().open_children += 1;
        parent.begun = true;
        let Some(above) = parent.work.as_mut() else { return damage("a task starts inside one that has ended") };
        if counts {
            put(&mut above.visits, &start.name, visit);
        }
        let came_from = std::mem::replace(&mut above.cursor, Cursor::Running(id));
        task.work.iter_mut().for_each(|work| work.under_deadline = above.under_deadline || start.deadline);
        let step = task.step.clone();
        self.tasks.push(task);
        self.open.insert(id);
        if self.control.passes_down && self.control.running_through == Some(start.parent) {
            let control = Arc::make_mut(&mut self.control);
            (control.running_through, control.passes_down) = (Some(id), false);
        }
        if let Some(step) = step.as_ref().filter(|_| matches!(start.role, Role::Step | Role::Branch(_))) {
            let record = row(&mut self.steps, step);
            (record.starts, record.latest_task) = (record.starts + 1, Some(id));
            self.count_exit(&came_from, Some(step).filter(|_| start.role == Role::Step));
        }
        if let Some(agent) = &start.agent {
            self.assign(id, agent, start.keeper)?;
        }
        self.give(id, start)
    }

    fn count_exit(&mut self, cursor: &Cursor, to: Option<&Name>) {
        if let Cursor::After(from) = cursor
            && let Task { step: Some(from), role: Role::Step, .. } = &self.tasks[*from]
        {
            *row(&mut self.steps, from).exits.entry(to.cloned()).or_default() += 1;
        }
    }

    /// Gives a new task what its role brings: inputs, an item, siblings' values or a delegation.
    fn give(&mut self, id: TaskId, start: &Start) -> Result<(), Damage> {
        match start.role {
            Role::Step | Role::Member => {}
            Role::Body => {
                let inputs = self.stored(id, start.inputs.as_ref())?;
                for key in inputs.try_iter().into_iter().flatten() {
                    let (value, authors) = (inputs.get_item(&key).unwrap_or_default(), self.authors_of(&start.read));
                    self.write(id, &value::printed(&key).into(), value, Writer::Given, authors);
                }
            }
            Role::Branch(index) | Role::Item(index) => self.give_part(id, start.parent, index)?,
            Role::Answer(call, index) => {
                let call = self.calls.known(call)?;
                let Some(asked) = self.tool_call(id).filter(|_| self.calls[call].answers.len() == index as usize)
                else {
                    return damage("a task answers a tool call that was not made");
                };
                let brief = (start.kind == TaskKind::Agent).then(|| value::from_json(&asked.input["task"]));
                self.calls[call].answers.push(id);
                if let Some((from, brief)) = self.tasks[start.parent].agent.clone().zip(brief) {
                    self.hand(&from, MessageKind::Delegate, brief, id);
                }
            }
        }
        Ok(())
    }

    fn give_part(&mut self, id: TaskId, group: TaskId, index: u32) -> Result<(), Damage> {
        let Some(plan) = self.tasks[group].group_mut().plan.as_mut() else {
            return damage("a part starts with no plan");
        };
        if plan.ready.remove(&index).is_none() {
            return damage("a part starts before it may");
        }
        plan.tasks[index as usize] = Some(id);
        let (parts, item_name, has_order) = (plan.parts.clone(), plan.item_name.clone(), !plan.needs.is_empty());
        let needs = plan.needs.get(index as usize).into_iter().flatten();
        let needs: Vec<(usize, TaskId)> =
            needs.filter_map(|need| Some((*need as usize, plan.tasks[*need as usize]?))).collect();
        let Some(item_name) = item_name else {
            for (_, sibling) in needs {
                if let Task { name, value: Some(value), .. } = &self.tasks[sibling] {
                    self.write(id, &name.clone(), value.clone(), Writer::Given, self.authors(sibling).into());
                }
            }
            return Ok(());
        };
        self.write(id, &item_name, parts[index as usize].clone(), Writer::Given, self.tasks[group].authors.clone());
        if has_order {
            let result = |(place, task): &(usize, TaskId)| {
                let id = value::printed(&parts[*place].get_attr("id").unwrap_or_default()).into_owned();
                (id, self.tasks[*task].value.clone().unwrap_or_else(value::null))
            };
            let authors = union(needs.iter().map(|(_, task)| self.authors(*task)));
            self.write(id, &"upstream".into(), Value::from_pairs(needs.iter().map(result)), Writer::Given, authors);
        }
        Ok(())
    }

    fn assign(&mut self, task: TaskId, agent: &Name, keeper: Option<TaskId>) -> Result<(), Damage> {
        let keeper = keeper.map(|keeper| self.tasks.known(keeper)).transpose()?;
        let keepers =
            keeper.into_iter().flat_map(|keeper| self.upward(keeper)).filter_map(|(_, task)| task.work.as_ref());
        let kept =
            keepers.flat_map(|work| &work.kept).find(|(name, _)| name == agent).map(|(_, entries)| entries.clone());
        let work = self.work_mut(task)?;
        (work.keeper, work.history, work.stale) = (keeper, kept.unwrap_or_default(), true);
        self.tasks[task].agent = Some(agent.clone());
        if self.tasks[task].kind == TaskKind::Agent {
            let record = row(&mut self.agents, agent);
            // Links only lead to earlier tasks, so following them ends.
            if record.latest_task < Some(task) {
                self.tasks[task].previous_turn = record.latest_task.replace(task);
            }
        }
        Ok(())
    }

    fn plan(
        &mut self,
        task: TaskId,
        parts: &Stored,
        name: &Option<Name>,
        needs: &[Vec<u32>],
        read: &[VersionId],
    ) -> Result<(), Damage> {
        self.set_wait(task, None)?;
        self.note_reads(task, read)?;
        let parts = value::items(&self.stored(task, Some(parts))?).unwrap_or_default();
        let in_range = needs.iter().flatten().all(|need| (*need as usize) < parts.len());
        if !in_range || ![0, parts.len()].contains(&needs.len()) || self.tasks[task].plan().is_some() {
            return damage("a plan does not fit its parts");
        }
        let mut dependants = vec![Vec::new(); needs.len()];
        for (part, needs) in needs.iter().enumerate() {
            needs.iter().for_each(|need| dependants[*need as usize].push(part as u32));
        }
        let plan = Plan {
            ready: (0..parts.len() as u32).filter(|part| needs.get(*part as usize).is_none_or(Vec::is_empty)).collect(),
            tasks: std::iter::repeat_n(None, parts.len()).collect(),
            unmet: needs.iter().map(|needs| needs.len() as u32).collect(),
            parts: parts.into(),
            item_name: name.clone(),
            needs: needs.into(),
            dependants: dependants.into(),
            ended: 0,
            parked: 0,
        };
        self.tasks[task].authors = self.authors_of(read);
        self.tasks[task].group_mut().plan = Some(Box::new(plan));
        Ok(())
    }

    /// The value that an event names, which is null if it names none.
    fn stored(&mut self, task: TaskId, stored: Option<&Stored>) -> Result<Value, Damage> {
        let Some(stored) = stored else { return Ok(value::null()) };
        let value_of = |state: &Self, task: TaskId| state.tasks[task].value.clone();
        Ok(match stored {
            Stored::Value(value) => value.clone(),
            Stored::Text(text) => Value::from(self.texts.keep(text)?),
            Stored::Json(text) => {
                serde_json::from_str(&self.texts.keep(text)?).map_err(|error| Damage(error.to_string()))?
            }
            Stored::Reply => {
                let reply = self.tasks[task].calls.last().and_then(|call| self.calls[*call].reply.as_ref());
                Value::from(reply.map(|reply| reply.text.clone()))
            }
            Stored::Of(other) => value_of(self, self.tasks.known(*other)?).unwrap_or_else(value::null),
            Stored::Parts => {
                let Some(plan) = self.tasks[task].plan() else { return damage("a task with no parts ends with them") };
                let parts = plan.tasks.iter().flatten();
                match plan.item_name {
                    Some(_) => parts.map(|part| value_of(self, *part).unwrap_or_else(value::null)).collect(),
                    None => Value::from_pairs(
                        parts.filter_map(|part| Some((&self.tasks[*part].name, value_of(self, *part)?))),
                    ),
                }
            }
        })
    }

    fn end(
        &mut self,
        id: TaskId,
        end: &End,
        stored: Option<&Stored>,
        write: Option<&Write>,
        read: &[VersionId],
    ) -> Result<(), Damage> {
        self.set_wait(id, None)?;
        if self.tasks[id].open_children() > 0 {
            return damage("a task ends before its children");
        }
        if self.tasks[id].work.as_ref().is_some_and(|work| work.parked) {
            self.park(id, false)?;
        }
        let value = self.stored(id, stored)?;
        if end.has_value() {
            self.note_reads(id, read)?;
            self.tasks[id].authors = match stored {
                _ if self.tasks[id].agent.is_some() => Arc::default(),
                Some(Stored::Of(other)) => self.authors(*other).into(),
                Some(Stored::Parts) => union(self.children(id).map(|part| self.authors(part))),
                _ if self.tasks[id].kind == TaskKind::Ask => [super::PERSON.into()].into(),
                _ => self.authors_of(&self.tasks[id].read),
            };
        }
        let task = &mut self.tasks[id];
        (task.ended, task.value) = (Some((self.now, end.clone())), end.has_value().then(|| value.clone()));
        let (work, parent) = (task.work.take().unwrap_or_default(), task.parent);
        self.open.remove(&id);
        if self.control.running_through == Some(id) {
            Arc::make_mut(&mut self.control).running_through = None;
        }
        if let End::Skipped(_) = end {
            self.skipped.push_back(id);
        }
        if *end == End::Done {
            self.count_exit(&work.cursor, None);
            self.keep_conversation(id, &work);
        }
        let Some(parent) = parent else { return Ok(()) };
        match write {
            Some(Write::Save(key)) => self.write(parent, key, value.clone(), Writer::Task(id), self.authors(id).into()),
            Some(Write::Append(key)) => self.append(parent, key, value.clone(), id),
            None => {}
        }
        if let Some(from) = self.tasks[id].agent.clone().filter(|_| self.tasks[id].is_delegate() && *end == End::Done) {
            self.hand(&from, MessageKind::Result, value, parent);
        }
        self.leave(id, parent)
    }

    fn keep_conversation(&mut self, id: TaskId, work: &Work) {
        let (Some(keeper), Task { agent: Some(agent), entries, .. }) = (work.keeper, &self.tasks[id]) else { return };
        let (agent, entries): (Name, Arc<[Entry]>) =
            (agent.clone(), work.history.iter().chain(entries).copied().collect());
        self.tasks[keeper].work.iter_mut().for_each(|work| put(&mut work.kept, &agent, entries.clone()));
    }

    /// Tells a parent that a child has ended.
    fn leave(&mut self, id: TaskId, parent: TaskId) -> Result<(), Damage> {
        let task = &self.tasks[id];
        let (role, name, visit, withdrawn) = (task.role, task.name.clone(), task.visit, task.is_withdrawn());
        let ran = task.value.is_some();
        if let Some(step) = task.step.clone().filter(|_| withdrawn && matches!(role, Role::Step | Role::Branch(_))) {
            row(&mut self.steps, &step).starts -= 1;
        }
        let group = self.tasks[parent].group_mut();
        group.open_children -= 1;
        if let (Role::Branch(index) | Role::Item(index), Some(plan)) = (role, &mut group.plan) {
            plan.ended += 1;
            for dependant in plan.dependants.get(index as usize).into_iter().flatten() {
                plan.unmet[*dependant as usize] -= 1;
                plan.ready.extend((plan.unmet[*dependant as usize] == 0).then_some(*dependant));
            }
        }
        let work = self.work_mut(parent)?;
        if work.cursor != Cursor::End {
            work.cursor = Cursor::After(id);
        }
        work.last_ran = if ran { Some(id) } else { work.last_ran };
        if withdrawn && matches!(role, Role::Step | Role::Member) {
            put(&mut work.visits, &name, visit - 1);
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
                self.write(scope, key, value, Writer::Person, Arc::default());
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
            self.tasks[*task].route = Some(Box::new(RouteTaken { to: to.clone(), tests: tests.into() }));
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
