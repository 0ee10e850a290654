//! What may keep a task from starting: pauses, breakpoints, watches, and limits on counts.

use super::{Engine, Progress, Queue, Stall};
use crate::run::{Breakpoint, Event, Pause, TaskId, TaskKind, Trigger, Wait, Who};
use crate::swarm::Limit;
use crate::text::Name;

impl Engine {
    /// Passes when nothing above the task, and no pause, forbids it to start something new.
    pub(super) fn may_start(&mut self, task: TaskId) -> Progress {
        let mut parked = None;
        for (id, row) in self.state.upward(task) {
            let Some(work) = &row.work else { continue };
            if id != task && work.reroute.is_some() && !self.opening {
                return Err(Wait::Place("the calls in flight, ahead of a reroute".to_owned()).into());
            } else if id != task && matches!(work.wait, Some(Wait::Error { .. })) {
                return Err(Wait::Behind(id).into());
            }
            parked = parked.or(row.parent.filter(|_| work.parked).map(|each| (id, each)));
        }
        if self.is_paused(task) {
            return Err(Wait::Paused.into());
        }
        if let Some((item, each)) = parked {
            if self.free_places(each) == 0 {
                // The items that have the places may all be held, and then nothing happens without a person.
                return Err(Stall::Queue(Queue::Items(each), Wait::Behind(each)));
            }
            self.emit(Event::Parked { task: item, parked: false });
        }
        Ok(())
    }

    fn is_paused(&self, task: TaskId) -> bool {
        let control = &self.state.control;
        let paused = control.pause.is_some() || control.paused.iter().any(|who| self.state.belongs_to(task, who));
        let runs_through = || control.running_through.is_some_and(|above| self.state.is_within(task, above));
        self.opening || (paused && control.steps_allowed == 0 && !runs_through())
    }

    pub(super) fn check_breakpoints(&mut self, task: TaskId) {
        let breakpoints = &self.state.control.breakpoints;
        if breakpoints.is_empty() || self.opening || self.work(task).is_ok_and(|work| work.passed_breakpoint) {
            return;
        }
        if let Some(hit) = breakpoints
            .iter()
            .find(|breakpoint| self.state.stands_on(breakpoint, task) && self.state.condition_holds(breakpoint, task))
        {
            self.emit(Event::Paused { why: Pause::Breakpoint(hit.number), task });
        }
    }

    pub(super) fn check_watches(&mut self, scope: TaskId, key: &Name, writer: TaskId) {
        let on_key = |watch: &&Breakpoint| matches!(&watch.on, Trigger::Key(watched) if watched == key);
        if let Some(hit) =
            self.state.control.breakpoints.iter().filter(on_key).find(|watch| self.state.condition_holds(watch, scope))
        {
            self.emit(Event::Paused { why: Pause::Watch(hit.number), task: writer });
        }
    }

    /// The limit on a count that binds a task, and whose it is. What a person set for the task comes first.
    pub(super) fn count_limit(&self, task: TaskId, limit: Limit) -> (f64, Who) {
        let state = &self.state;
        let set_by_hand = |who: Who| state.control.limits.get(&(who.clone(), limit)).map(|value| (*value, who));
        if let Some(found) = state.identities(task).filter(|_| !state.control.limits.is_empty()).find_map(set_by_hand) {
            return found;
        }
        let of = |who: Who| state.limit(&who, limit).map(|value| (value, who));
        let own = state.tasks[task].agent.clone().map(Who::Agent).and_then(of).or_else(|| of(Who::Run));
        let sub_swarms = state.upward(task).skip(1).filter(|(_, above)| above.kind == TaskKind::Swarm);
        let narrowed = sub_swarms.filter_map(|(_, above)| of(Who::Step(above.step.clone()?)));
        own.into_iter().chain(narrowed).min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or((f64::INFINITY, Who::Run))
    }

    pub(super) fn within_count(&self, task: TaskId, limit: Limit, needed: u32) -> Progress {
        let (allowed, who) = self.count_limit(task, limit);
        if f64::from(needed) <= allowed {
            return Ok(());
        }
        let name = &self.state.tasks[task].name;
        let message = match limit {
            Limit::Visits => format!("`{name}` has used all {allowed} of its visits"),
            Limit::Turns => format!("`{name}` has made all {allowed} of the model calls that `turns` allows"),
            _ => format!("delegation would go deeper than the `depth` of {allowed}"),
        };
        Err(Wait::Limit { limit, who, needed: needed.into(), message }.into())
    }
}
