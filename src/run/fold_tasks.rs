//! The part of the fold that grows the tree of tasks: how one starts, what it is given, and what its end leaves.

use std::sync::Arc;

use super::board::union;
use super::fold::{DEEPEST_TASK, damage};
use super::spend::row;
use super::task::put;
use super::{
    Clock, Cursor, Damage, End, Entry, MessageKind, Moment, Plan, Role, Start, State, Stored, Task, TaskId, TaskKind,
    VersionId, Work, Write, Writer,
};
use crate::swarm::compact::{self, Compact};
use crate::swarm::{Value, value};
use crate::text::Name;

impl Task {
    pub(super) fn new(start: &Start, name: Name, visit: u32, now: Moment) -> Self {
        let is_step = matches!(start.role, Role::Step | Role::Branch(_) | Role::Item(_));
        let (clock, scope) = (start.deadline.then(Box::<Clock>::default), start.scope.clone().map(Box::new));
        Self {
            parent: Some(start.parent),
            previous_sibling: None,
            previous_turn: None,
            kind: start.kind,
            role: start.role,
            step: start.step.clone().or_else(|| is_step.then(|| name.clone())),
            name,
            visit,
            agent: None,
            started: now,
            begun: false,
            ended: None,
            value: None,
            read: start.read[..].into(),
            opening: None,
            last_call: None,
            deed: None,
            group: None,
            work: Some(Box::new(Work { since_ms: now.ms, clock, scope, ..Work::default() })),
        }
    }
}

impl State {
    pub(super) fn start(&mut self, start: &Start) -> Result<(), Damage> {
        let id = self.tasks.next_id();
        self.set_wait(start.parent, None)?;
        if start.task != id || self.upward(start.parent).count() > DEEPEST_TASK {
            return damage("a task starts out of order, or too deep");
        }
        start.read.iter().try_for_each(|version| self.versions.known(*version).map(drop))?;
        let counts = matches!(start.role, Role::Step | Role::Member | Role::Answer(..));
        let name = self.shared(&start.name);
        let parent = &mut self.tasks[start.parent];
        let visit = if counts { parent.visits(&start.name).unwrap_or(0) + 1 } else { 1 };
        let mut task = Task::new(start, name, visit, self.now);
        task.previous_sibling = parent.group_mut().last_child.replace(id);
        parent.group_mut().open_children += 1;
        parent.begun = true;
        let Some(above) = parent.work.as_mut() else { return damage("a task starts inside one that has ended") };
        if counts {
            put(&mut above.visits, &task.name, visit);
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

    pub(super) fn count_exit(&mut self, cursor: &Cursor, to: Option<&Name>) {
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
                let brief = (start.kind == TaskKind::Agent).then(|| value::from_json(&asked.input.field("task")));
                self.calls[call].answers.push(id);
                if let Some((from, brief)) = self.tasks[start.parent].agent.clone().zip(brief) {
                    self.hand(&from, MessageKind::Delegate, brief, id);
                }
            }
        }
        Ok(())
    }

    fn give_part(&mut self, id: TaskId, group: TaskId, index: u32) -> Result<(), Damage> {
        let Some(plan) = self.tasks[group].plan_mut() else {
            return damage("a part starts with no plan");
        };
        if plan.left.next().or_else(|| plan.freed.remove(&index)) != Some(index) {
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
        self.write(id, &item_name, parts[index as usize].clone(), Writer::Given, self.authors(group).into());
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

    pub(super) fn assign(&mut self, task: TaskId, agent: &Name, keeper: Option<TaskId>) -> Result<(), Damage> {
        let keeper = keeper.map(|keeper| self.tasks.known(keeper)).transpose()?;
        let keepers =
            keeper.into_iter().flat_map(|keeper| self.upward(keeper)).filter_map(|(_, task)| task.work.as_ref());
        let kept =
            keepers.flat_map(|work| &work.kept).find(|(name, _)| name == agent).map(|(_, entries)| entries.clone());
        let work = self.work_mut(task)?;
        (work.keeper, work.history, work.stale) = (keeper, kept.unwrap_or_default(), true);
        self.tasks[task].agent = Some(self.shared(agent));
        if self.tasks[task].kind == TaskKind::Agent {
            let record = row(&mut self.agents, agent);
            // Links only lead to earlier tasks, so following them ends.
            if record.latest_task < Some(task) {
                self.tasks[task].previous_turn = record.latest_task.replace(task);
            }
        }
        Ok(())
    }

    pub(super) fn plan(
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
        // A branch that waits for no other needs no list, while an item sees even an empty `upstream`.
        let needs = if name.is_none() && needs.iter().all(Vec::is_empty) { &[] } else { needs };
        let count = nonmax::NonMaxU32::new(parts.len() as u32).unwrap_or_default();
        let mut dependants = vec![Vec::new(); needs.len()];
        for (part, needs) in needs.iter().enumerate() {
            needs.iter().for_each(|need| dependants[*need as usize].push(part as u32));
        }
        let plan = Plan {
            left: needs.len() as u32..count.get(),
            freed: (0..needs.len() as u32).filter(|part| needs[*part as usize].is_empty()).collect(),
            tasks: std::iter::repeat_n(None, parts.len()).collect(),
            unmet: needs.iter().map(|needs| needs.len() as u32).collect(),
            parts: parts.into(),
            item_name: name.clone(),
            needs: needs.into(),
            dependants: dependants.into(),
            parked: 0,
        };
        self.tasks[task].deed_mut().authors = self.shared_authors(self.authors_of(read));
        self.tasks[task].group_mut().parts = Some((0, count));
        self.work_mut(task)?.plan = Some(Box::new(plan));
        Ok(())
    }

    /// The value that an event names, which is null if it names none.
    pub(super) fn stored(&mut self, task: TaskId, stored: Option<&Stored>) -> Result<Value, Damage> {
        let Some(stored) = stored else { return Ok(value::null()) };
        let value_of = |state: &Self, task: TaskId| state.tasks[task].value.clone();
        Ok(match stored {
            Stored::Value(value) => value.clone(),
            Stored::Text(text) => Value::from(self.texts.keep(text, false)?),
            Stored::Json(text) => {
                let json = self.texts.keep(text, true)?;
                // The items of an `each` are often a list on the blackboard, and need no second copy.
                let last_read = self.tasks[task].read.last().map(|version| &self.versions[*version].value);
                match last_read.filter(|read| value::is_written_as(read, &json)) {
                    Some(same) => same.clone(),
                    None => serde_json::from_str::<Compact>(&json).map_err(|error| Damage(error.to_string()))?.0,
                }
            }
            Stored::Reply => {
                let reply = self.last_call(task).and_then(|call| call.reply.as_ref());
                Value::from(reply.map(|reply| reply.text().clone()))
            }
            Stored::Of(other) => value_of(self, self.tasks.known(*other)?).unwrap_or_else(value::null),
            Stored::Parts => {
                let Some(plan) = self.tasks[task].plan() else { return damage("a task with no parts ends with them") };
                let parts = plan.tasks.iter().flatten();
                match plan.item_name {
                    Some(_) => parts.map(|part| value_of(self, *part).unwrap_or_else(value::null)).collect(),
                    None => compact::map(
                        parts
                            .filter_map(|part| Some((self.tasks[*part].name.as_str().into(), value_of(self, *part)?)))
                            .collect(),
                    ),
                }
            }
        })
    }

    pub(super) fn end(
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
        }
        if end.has_value() && self.tasks[id].agent.is_none() {
            let authors = match stored {
                Some(Stored::Of(other)) => self.authors(*other).into(),
                Some(Stored::Parts) => union(self.children(id).map(|part| self.authors(part))),
                _ if self.tasks[id].kind == TaskKind::Ask => smallvec::smallvec![super::PERSON.into()],
                _ => self.authors_of(&self.tasks[id].read),
            };
            self.tasks[id].deed_mut().authors = self.shared_authors(authors);
        }
        let task = &mut self.tasks[id];
        (task.ended, task.value) = (Some(self.now), end.has_value().then(|| value.clone()));
        if *end != End::Done {
            task.deed_mut().end = end.clone();
        }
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
        let (Some(keeper), Some(agent)) = (work.keeper, self.tasks[id].agent.clone()) else { return };
        let entries: Arc<[Entry]> = work.history.iter().copied().chain(self.entries(id)).collect();
        if let Some(work) = &mut self.tasks[keeper].work {
            put(&mut work.kept, &agent, entries);
        }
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
        if let (Role::Branch(_) | Role::Item(_), Some((ended, _))) = (role, &mut group.parts) {
            *ended += 1;
        }
        if let (Role::Branch(index) | Role::Item(index), Some(plan)) = (role, self.tasks[parent].plan_mut()) {
            for dependant in plan.dependants.get(index as usize).into_iter().flatten() {
                plan.unmet[*dependant as usize] -= 1;
                plan.freed.extend((plan.unmet[*dependant as usize] == 0).then_some(*dependant));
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
}
