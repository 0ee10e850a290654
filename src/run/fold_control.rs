//! The part of the fold that follows a person's commands, and the coming and going of processes.

use std::sync::Arc;

use super::{
    Breakpoint, Change, Control, Damage, Delivery, Field, Loaded, Note, NoteKind, Paths, Pause, State, Task, TaskId,
    TaskKind, Totals, Typed, Wait, Who,
};
use crate::swarm::{Template, Value};
use crate::text::Name;

impl State {
    fn control_mut(&mut self) -> &mut Control {
        Arc::make_mut(&mut self.control)
    }

    pub(super) fn note(&mut self, kind: NoteKind, text: &str) {
        self.notes.push_back(Note { at: self.now, kind, text: text.into() });
    }

    fn set_pause(&mut self, pause: Option<Pause>) {
        let control = self.control_mut();
        (control.pause, control.steps_allowed, control.running_through) = (pause, 0, None);
        control.stopped_at = None;
    }

    /// A call has started, which uses up one `step`.
    pub(super) fn use_step(&mut self, task: TaskId) {
        let runs_through = || self.control.running_through.is_some_and(|above| self.is_within(task, above));
        if self.control.steps_allowed > 0 && !runs_through() {
            self.control_mut().steps_allowed -= 1;
        }
    }

    /// Has the prompts of the unfinished turns that `picks` chooses rendered again.
    pub(super) fn mark_stale(&mut self, picks: impl Fn(&Self, &Task) -> bool) {
        let turns =
            self.open.iter().filter(|id| self.tasks[**id].kind == TaskKind::Agent && picks(self, &self.tasks[**id]));
        for id in turns.copied().collect::<Vec<_>>() {
            self.tasks[id].work.iter_mut().for_each(|work| work.stale = true);
        }
    }

    pub(super) fn pause(&mut self, why: Pause, task: TaskId) -> Result<(), Damage> {
        let task = self.tasks.known(task)?;
        self.set_pause(Some(why));
        self.control_mut().stopped_at = Some(task);
        if let Pause::Breakpoint(number) | Pause::Watch(number) = why {
            self.note(NoteKind::Breakpoint, &format!("breakpoint {number} at {}", self.path(task)));
        }
        if let Pause::Breakpoint(_) = why {
            self.work_mut(task)?.passed_breakpoint = true;
        }
        Ok(())
    }

    pub(super) fn command(&mut self, line: &str, change: &Change) -> Result<(), Damage> {
        self.note(NoteKind::Command, line);
        self.interventions += u32::from(change.is_intervention());
        if let Change::Pause(Who::Task(task))
        | Change::Next(task)
        | Change::Edit { who: Who::Task(task), .. }
        | Change::Limit { who: Who::Task(task), .. } = change
        {
            self.tasks.known(*task)?;
        }
        match change {
            Change::Pause(Who::Run) => self.set_pause(Some(Pause::Asked)),
            Change::Pause(who) => self.control_mut().paused.push(who.clone()),
            Change::Continue(Who::Run) => {
                self.set_pause(None);
                self.control_mut().paused.clear();
            }
            Change::Continue(who) => self.control_mut().paused.retain(|paused| paused != who),
            Change::Step => {
                let control = self.control_mut();
                (control.pause, control.steps_allowed) = (Some(Pause::Stepped), control.steps_allowed + 1);
            }
            Change::Next(task) => {
                self.set_pause(Some(Pause::Stepped));
                let row = &self.tasks[*task];
                let between_steps =
                    matches!(row.kind, TaskKind::Flow | TaskKind::Program) && (row.begun || row.parent.is_none());
                let control = self.control_mut();
                (control.running_through, control.passes_down) = (Some(*task), between_steps);
            }
            Change::Edit { who, field, text } => self.set_edit(who, *field, text),
            Change::Forget(agent) => self.forget(agent),
            Change::Reroute { flow, to } => self.work_mut(*flow)?.reroute = Some(to.clone()),
            Change::Limit { who, limit, value } => self.control_mut().limits.extend([((who.clone(), *limit), *value)]),
            Change::Break { on, condition } => {
                let condition = condition.as_deref().and_then(|text| Template::expression(text).ok());
                let control = self.control_mut();
                control.breakpoints_made += 1;
                let (number, condition) =
                    (control.breakpoints_made, condition.map(|condition| Typed(condition.into())));
                control.breakpoints.push(Breakpoint { number, on: on.clone(), condition });
            }
            Change::Delete(number) => self.control_mut().breakpoints.retain(|known| known.number != *number),
            Change::Drop(message) => {
                self.take_from_mailbox(self.messages.known(*message)?);
                self.messages[*message].state = Delivery::Dropped;
            }
            Change::Approve(task) => {
                self.work_mut(*task)?.approved = true;
                self.release(*task)?;
            }
            Change::Retry(tasks) => {
                self.control_mut().refusals.clear();
                for task in tasks {
                    self.work_mut(*task)?.never_reuses = true;
                    self.release(*task)?;
                }
            }
            Change::Reload(sources) => self.reload(Loaded::new(sources)),
            Change::Saved(sources) => self.swarm = Loaded::new(sources),
            Change::Other => {}
        }
        Ok(())
    }

    fn set_edit(&mut self, who: &Who, field: Field, text: &str) {
        let is_template = matches!(field, Field::System | Field::Prompt) && !self.is_tapped();
        let template = is_template.then(|| Template::text(text).ok()).flatten();
        let template = template.unwrap_or_else(|| Template::constant(Value::from(text)));
        self.control_mut().edits.insert((who.clone(), field), Typed(template.into()));
        if field == Field::Prompt {
            self.mark_stale(|state, task| match who {
                Who::Task(id) => {
                    std::ptr::eq(task, &state.tasks[*id]) || (task.parent == Some(*id) && !task.is_delegate())
                }
                Who::Step(step) => task.step.as_ref() == Some(step),
                Who::Agent(_) | Who::Run => false,
            });
        }
        // A model that a person chose comes before any fallback.
        for id in self.open.clone().into_iter().filter(|_| field == Field::Model) {
            if self.identities(id).any(|own| own == *who) {
                self.tasks[id].work.iter_mut().for_each(|work| work.fallback = 0);
            }
        }
    }

    /// Takes in an edited file. Where it changed a value, that replaces a person's earlier edit of the same value.
    fn reload(&mut self, new: Arc<Loaded>) {
        let old = std::mem::replace(&mut self.swarm, new.clone());
        let written = |swarm: &Loaded, who: &Who, field| field_in_file(&swarm.spec, who, field).map(str::to_owned);
        let mut bare = self.clone();
        bare.control_mut().limits.clear();
        let before = Self { swarm: old.clone(), ..bare.clone() };
        let control = self.control_mut();
        control.edits.retain(|(who, field), _| written(&old, who, *field) == written(&new, who, *field));
        control.limits.retain(|(who, limit), _| before.limit(who, *limit) == bare.limit(who, *limit));
        self.mark_stale(|_, task| {
            let step = task.step.clone().map(Who::Step);
            step.is_some_and(|step| written(&old, &step, Field::Prompt) != written(&new, &step, Field::Prompt))
        });
    }

    fn forget(&mut self, agent: &Name) {
        for id in self.open.clone() {
            let task = &mut self.tasks[id];
            let Some(work) = &mut task.work else { continue };
            work.kept.retain(|(name, _)| name != agent);
            if task.agent.as_ref() == Some(agent) {
                work.history = Arc::default();
            }
        }
    }

    pub(super) fn resume(&mut self, unix_ms: u64, paths: &Paths, from_elsewhere: bool) {
        (self.stopped, self.epoch_ms, self.paths) =
            (false, unix_ms.saturating_sub(self.now.ms), Arc::new(paths.clone()));
        self.set_pause(None);
        self.control_mut().paused.clear();
        self.control_mut().refusals.clear();
        self.note(NoteKind::Process, "resumed");
        if from_elsewhere {
            self.file_changes.clear();
            for id in self.open.clone() {
                let Some(work) = &mut self.tasks[id].work else { continue };
                (work.approved, work.saved) = (false, None);
                // What is shown for approval is worked out again, not taken on the recording's word.
                if let Some(Wait::Approval(_)) = work.wait {
                    let _ = self.set_wait(id, None);
                }
            }
        }
    }

    pub(super) fn fork(&mut self, at: &str, afresh: &Option<Name>) {
        (self.offers, self.afresh) = (Default::default(), afresh.clone());
        self.carried.absorb(&self.total);
        self.inherited.absorb(&std::mem::take(&mut self.total));
        Arc::make_mut(&mut self.agents).values_mut().for_each(|agent| agent.spend = Totals::default());
        Arc::make_mut(&mut self.steps).values_mut().for_each(|step| step.spend = Totals::default());
        (self.models, self.seconds) = Default::default();
        for id in self.open.clone() {
            self.tasks[id].group.iter_mut().for_each(|group| group.spend = None);
        }
        self.control_mut().breakpoints.clear();
        self.forked_at = Some(self.now.event);
        self.note(NoteKind::Process, &format!("forked at {at}"));
    }
}

/// What the file itself says for a value that a person can edit.
pub fn field_in_file<'s>(swarm: &'s crate::swarm::Swarm, who: &Who, field: Field) -> Option<&'s str> {
    let template = match (who, field) {
        (Who::Agent(agent), Field::Model) => return swarm.agents.get(agent)?.model.as_deref(),
        (Who::Agent(agent), Field::System) => swarm.agents.get(agent)?.system.as_ref(),
        (Who::Step(step), Field::Prompt) => swarm.steps.get(step)?.prompt(),
        (Who::Step(step), Field::Model) => swarm.steps.get(step)?.turn()?.model.as_ref(),
        (Who::Step(step), Field::Agent) => Some(&swarm.steps.get(step)?.turn()?.agent),
        _ => None,
    };
    template.map(|template| &*template.source)
}
