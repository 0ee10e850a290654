//! One look at one task: what it may do next, and how it waits, fails or ends.

use std::sync::Arc;

use super::{Alarm, Engine, Progress, Queue, Stall};
use crate::run::{Effect, Ending};
use crate::run::{
    End, ErrorCause, Event, Fault, FaultKind, Loaded, Packed, Role, Standing, Start, Stored, TaskId, TaskKind,
    VersionId, Wait, Work, Write,
};
use crate::swarm::{Kind, Limit, Step, Value, value};
use crate::text;

/// Shorter values are cheaper to write out than to look for.
const WORTH_PACKING: usize = 128;

pub(super) fn kind_of(step: &Step) -> TaskKind {
    match step.kind {
        Kind::Agent(_) => TaskKind::Agent,
        Kind::Run(_) => TaskKind::Run,
        Kind::Ask { .. } => TaskKind::Ask,
        Kind::Value(_) => TaskKind::Value,
        Kind::Fail(_) => TaskKind::Fail,
        Kind::Parallel(_) => TaskKind::Parallel,
        Kind::Flow(_) => TaskKind::Flow,
        Kind::Swarm { .. } => TaskKind::Swarm,
        Kind::Team { .. } => TaskKind::Team,
    }
}

impl Engine {
    /// The swarm, held apart from `self` so that events can be emitted while it is read.
    pub(super) fn swarm(&self) -> Arc<Loaded> {
        self.state.swarm.clone()
    }

    /// The unfinished part of a task. One that has ended has nothing to go on with.
    pub(super) fn work(&self, task: TaskId) -> Progress<&Work> {
        self.state.tasks[task].work.as_deref().ok_or_else(|| Stall::Error("the task has ended".to_owned()))
    }

    pub(super) fn step<'s>(&self, swarm: &'s Loaded, task: TaskId) -> Progress<&'s Step> {
        let step = self.state.tasks[task].step.as_ref().and_then(|key| swarm.spec.steps.get(key));
        step.ok_or_else(|| Wait::error("its step is not in the swarm file").into())
    }

    /// `served` is the queue whose first place the task has just left.
    pub(super) fn advance(&mut self, task: TaskId, served: Option<&Queue>) {
        let outside_trial = self.trial.is_some_and(|trial| !self.state.is_within(task, trial.task));
        if self.state.tasks[task].work.is_none() || outside_trial || self.deadline_passed(task) {
            return;
        }
        match self.state.tasks[task].wait() {
            None | Some(Wait::Paused | Wait::Place(_) | Wait::Behind(_) | Wait::Limit { .. } | Wait::Server(_)) => {}
            Some(Wait::Retry { until_ms }) if *until_ms <= self.state.now.ms => {}
            Some(Wait::Retry { until_ms }) => return self.alarms.extend([(*until_ms, Alarm::Task(task))]),
            Some(_) => return,
        }
        let progress = self.admit(task).and_then(|admitted| if admitted { self.act(task) } else { Ok(()) });
        self.conclude(task, progress, served);
    }

    pub(super) fn conclude(&mut self, task: TaskId, progress: Progress, served: Option<&Queue>) {
        match progress {
            Ok(()) if self.state.tasks[task].wait().is_some_and(|wait| !wait.is_in_flight()) => {
                self.emit(Event::Released { task })
            }
            Ok(()) => {}
            Err(Stall::Wait(wait)) => self.wait(task, wait),
            Err(Stall::Error(message)) => self.fail(task, message),
            Err(Stall::Queue(queue, wait)) => {
                let keeps_its_place = served == Some(&queue);
                let line = self.queues.entry(queue).or_default();
                if keeps_its_place {
                    line.push_front(task)
                } else {
                    line.push_back(task)
                }
                self.wait(task, wait);
            }
        }
    }

    /// Checks what stands before a task's first act. False when its `if` has ended it.
    fn admit(&mut self, task: TaskId) -> Progress<bool> {
        let row = &self.state.tasks[task];
        if row.begun || row.role == Role::Body || self.state.is_tapped() {
            return Ok(true);
        }
        let swarm = self.swarm();
        if matches!(row.role, Role::Step | Role::Branch(_))
            && let step = self.step(&swarm, task)?
            && let Some(condition) = &step.condition
        {
            let visits = |name: &str| (name == "visits").then(|| self.state.visits(task, condition, Some(&step.id)));
            let verdict = self.state.evaluate_with(task, condition, visits).map_err(|why| format!("in `if`: {why}"))?;
            if !verdict.value.is_true() {
                self.finish(task, End::Omitted, None, Vec::new())?;
                return Ok(false);
            }
        }
        self.choose_agent(task)?;
        let row = &self.state.tasks[task];
        if matches!(row.role, Role::Step | Role::Member) {
            self.within_count(task, Limit::Visits, row.visit)?;
        } else if row.is_delegate() {
            self.within_count(
                task,
                Limit::Depth,
                self.state.upward(task).filter(|(_, task)| task.is_delegate()).count() as u32,
            )?;
        }
        self.check_breakpoints(task);
        self.may_start(task).map(|()| true)
    }

    fn act(&mut self, task: TaskId) -> Progress {
        match self.state.tasks[task].kind {
            TaskKind::Agent | TaskKind::Tool if self.state.is_tapped() => self.relay(task),
            TaskKind::Program => Ok(()),
            TaskKind::Flow => self.flow(task),
            TaskKind::Each | TaskKind::Parallel => self.group(task),
            TaskKind::Swarm => self.sub_swarm(task),
            TaskKind::Team => self.team(task),
            TaskKind::Agent => self.turn(task),
            TaskKind::Tool => self.tool(task),
            TaskKind::Run | TaskKind::Ask | TaskKind::Value | TaskKind::Fail => self.leaf(task),
        }
    }

    pub(super) fn start(&mut self, start: Start) -> TaskId {
        let task = start.task;
        self.emit(Event::Started(Box::new(start)));
        self.ready.extend(self.state.tasks.get(task).map(|_| task));
        task
    }

    pub(super) fn start_step(&mut self, parent: TaskId, step: &Step, role: Role) -> TaskId {
        let is_each = step.each.is_some() && !matches!(role, Role::Item(_));
        let kind = if is_each { TaskKind::Each } else { kind_of(step) };
        let mut start = Start::new(self.state.tasks.next_id(), parent, kind, &step.id, role);
        start.step = (step.key != step.id).then(|| step.key.clone());
        start.deadline = !is_each && step.deadline_ms.is_some();
        // An agent that depends on the run is chosen once the task can read its own keys.
        if let Some(agent) = self.state.spec().agent_of(step).filter(|_| !is_each) {
            let own = matches!(role, Role::Branch(_) | Role::Item(_)).then_some(start.task);
            (start.agent, start.keeper) = (Some(agent.clone()), self.keeper(parent, agent).filter(|_| own.is_none()));
            start.keeper = start.keeper.or(own.filter(|_| self.state.spec().agents[agent].keeps_memory));
        }
        self.start(start)
    }

    pub(super) fn wait(&mut self, task: TaskId, wait: Wait) {
        if self.state.tasks[task].wait() == Some(&wait) || self.state.tasks[task].work.is_none() {
            return;
        }
        if let Wait::Retry { until_ms } = wait {
            self.alarms.insert((until_ms, Alarm::Task(task)));
        }
        // A hold that is this item's alone must not keep its siblings from their turn.
        let is_its_own = matches!(
            wait,
            Wait::Error { cause: ErrorCause::Other | ErrorCause::CutProgram, .. }
                | Wait::Unknown(_)
                | Wait::Limit { limit: Limit::Visits | Limit::Turns | Limit::Depth, .. }
        );
        self.emit(Event::Waiting { task, wait });
        self.watch_deadlines(task);
        let item = self.state.upward(task).find(|(_, task)| matches!(task.role, Role::Item(_)));
        if let Some((item, row)) =
            item.filter(|(_, row)| is_its_own && row.work.as_ref().is_some_and(|work| !work.parked))
        {
            self.ready.extend(row.parent);
            self.emit(Event::Parked { task: item, parked: true });
        }
    }

    /// Holds a task as an error, unless it or a step above it says to skip.
    pub(super) fn fail(&mut self, task: TaskId, message: String) {
        match self.skipper(task) {
            Some(step) => self.give_up(step, &message),
            None => self.wait(task, Wait::error(message)),
        }
    }

    fn skipper(&self, task: TaskId) -> Option<TaskId> {
        let skips = |(id, row): &(TaskId, &crate::run::Task)| {
            let is_step =
                matches!(row.role, Role::Step | Role::Branch(_) | Role::Item(_)) && row.kind != TaskKind::Each;
            is_step && self.state.step_of(*id).is_some_and(|step| step.skips_errors)
        };
        let holds_an_unknown = |step: &TaskId| {
            self.state
                .open_within(*step)
                .iter()
                .any(|task| matches!(self.state.tasks[*task].wait(), Some(Wait::Unknown(_))))
        };
        self.state.upward(task).find(skips).map(|(id, _)| id).filter(|step| !holds_an_unknown(step))
    }

    /// Ends a task with null, dropping what is unfinished inside it.
    pub(super) fn give_up(&mut self, task: TaskId, why: &str) {
        self.clear_out(task);
        self.end(task, End::Skipped(why.into()), None, Vec::new());
    }

    /// Cuts what a task has in flight, and drops every task inside it.
    pub(super) fn clear_out(&mut self, task: TaskId) {
        for inner in self.state.open_within(task).into_iter().rev() {
            self.cut(inner, "its task was given up");
            if inner != task {
                self.end(inner, End::Dropped, None, Vec::new());
            }
        }
    }

    /// Ends a task with a value, if the value has somewhere to go.
    pub(super) fn finish(&mut self, task: TaskId, end: End, value: Option<Stored>, read: Vec<VersionId>) -> Progress {
        if let Some(Write::Append(key)) = self.write_of(task, &end)
            && let Some(version) = self.state.tasks[self.state.write_scope(task)].key(&key)
            && let held = &self.state.versions[version].value
            && held.kind() != minijinja::value::ValueKind::Seq
            && !held.is_none()
        {
            return Err(Wait::error(format!(
                "cannot append to `{key}`, which is not a list: {}",
                value::preview(held, 60)
            ))
            .into());
        }
        self.end(task, end, value, read);
        Ok(())
    }

    pub(super) fn finish_with(&mut self, task: TaskId, value: &Value, read: Vec<VersionId>) -> Progress {
        // A stored text takes its number from its event, so nothing may be packed for an end that is then refused.
        if let Some(Write::Append(_)) = self.write_of(task, &End::Done) {
            return self.finish(task, End::Done, Some(Stored::Value(self.blanked(value))), read);
        }
        let stored = self.store(value);
        self.finish(task, End::Done, Some(stored), read)
    }

    fn write_of(&self, task: TaskId, end: &End) -> Option<Write> {
        let step = self.state.step_of(task).filter(|_| self.state.tasks[task].role == Role::Step && end.has_value())?;
        Some(if step.appends { Write::Append(step.writes.clone()) } else { Write::Save(step.writes.clone()) })
    }

    pub(super) fn end(&mut self, task: TaskId, end: End, value: Option<Stored>, read: Vec<VersionId>) {
        let write = self.write_of(task, &end);
        self.emit(Event::Ended { task, end, value, write: write.clone(), read });
        self.packer.forget(task);
        if let Some(Write::Save(key) | Write::Append(key)) = write {
            self.check_watches(self.state.write_scope(task), &key, task);
        }
        self.ready.extend(self.state.tasks[task].parent);
    }

    /// Keys are blanked as text comes in, but a template or a JSON escape can put one together again.
    fn blanked(&self, value: &Value) -> Value {
        if !self.setup.secrets.appear_in(&value::printed(value)) {
            return value.clone();
        }
        let mut json = value::to_json(value);
        self.setup.secrets.blank_json(&mut json);
        value::from_json(&json)
    }

    /// How to record a value. The very next event that carries a text must carry this.
    pub(super) fn store(&mut self, value: &Value) -> Stored {
        let clean;
        let (mut value, mut text) = (value, value::printed(value));
        if self.setup.secrets.appear_in(&text) {
            clean = self.blanked(value);
            (value, text) = (&clean, value::printed(&clean));
        }
        if text.len() < WORTH_PACKING || text.len() > crate::run::LONGEST_TEXT {
            return Stored::Value(value.clone());
        }
        let text: Arc<str> = value.to_str().filter(|_| value.as_str().is_some()).unwrap_or_else(|| text.into());
        let texts = &self.state.texts;
        let packed = if texts.may_keep(&text, value.as_str().is_none()) {
            self.packer.pack(texts, &text, &[])
        } else {
            Packed::Literal(text)
        };
        if value.as_str().is_some() { Stored::Text(packed) } else { Stored::Json(packed) }
    }

    /// Ends what a task has in flight. True if that was a program whose outcome is now unknown.
    pub(super) fn cut(&mut self, task: TaskId, why: &str) -> bool {
        let Some(wait) = self.state.tasks[task].wait().filter(|wait| wait.standing() == Standing::Busy).cloned() else {
            return false;
        };
        self.tickets.remove(&task);
        self.effects.extend((wait.is_in_flight() && !self.opening).then_some(Effect::Cancel(task)));
        match wait {
            Wait::Model(call) => self.record_ending(
                call,
                Ending { result: Err(Fault::new(FaultKind::Cut, why)), usage: None, charged: None },
            ),
            _ => self.emit(Event::Released { task }),
        }
        wait == Wait::Tool { repeatable: false }
    }

    pub(super) fn unknown_outcome(&self, task: TaskId, why: &str) -> Wait {
        let what = self.state.tasks[task].input_or_name();
        Wait::Unknown(format!("`{}` was cut off ({why}), so what it did is unknown", text::clip(what, 200)))
    }

    pub(super) fn cut_all(&mut self, why: &str) {
        for task in self.state.open.clone() {
            let waits_to_retry = matches!(self.state.tasks[task].wait(), Some(Wait::Retry { .. }));
            if !waits_to_retry && self.cut(task, why) {
                self.wait(task, self.unknown_outcome(task, why));
            }
        }
    }

    /// Has the tasks above this one that have a deadline look at their clocks.
    pub(super) fn watch_deadlines(&mut self, task: TaskId) {
        if self.state.tasks[task].work.as_ref().is_some_and(|work| work.under_deadline) {
            let alarms: Vec<_> =
                self.state.upward(task).filter_map(|(id, _)| Some((self.due(id)?, Alarm::Task(id)))).collect();
            self.alarms.extend(alarms);
        }
    }

    /// When a task's deadline passes, if its clock is running.
    fn due(&self, task: TaskId) -> Option<u64> {
        let clock = self.state.tasks[task]
            .work
            .as_ref()?
            .clock
            .as_ref()
            .filter(|clock| clock.busy > 0 && self.state.control.pause.is_none())?;
        let left = self.state.step_of(task)?.deadline_ms?.saturating_sub(clock.used(self.state.unpaused_ms()));
        Some(self.state.now.ms + left)
    }

    fn deadline_passed(&mut self, task: TaskId) -> bool {
        let Some(due) = self.due(task) else { return false };
        if due > self.state.now.ms {
            self.alarms.insert((due, Alarm::Task(task)));
            return false;
        }
        let allowed = self.state.step_of(task).and_then(|step| step.deadline_ms).unwrap_or_default();
        let message = format!("it passed its deadline of {}", text::span(allowed));
        if let Some(step) = self.skipper(task) {
            self.give_up(step, &message);
            return true;
        }
        let mut cause = ErrorCause::Other;
        for inner in self.state.open_within(task) {
            match (self.cut(inner, &message), inner == task) {
                (true, true) => cause = ErrorCause::CutProgram,
                (true, false) => self.wait(inner, self.unknown_outcome(inner, &message)),
                (false, _) => self.ready.push_back(inner),
            }
        }
        self.wait(task, Wait::Error { message, cause });
        true
    }
}
