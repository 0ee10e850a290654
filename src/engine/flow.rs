//! Flows: one step after another, by their routes, or where a person sends them.

use super::{Engine, Progress};
use crate::run::{Cursor, End, Event, Pause, ROOT, Role, Start, Stored, TaskId, TaskKind, Test, VersionId, Wait};
use crate::swarm::{Kind, Step, Template, Value, value};
use crate::text::{self, Name};

impl Engine {
    pub(super) fn flow(&mut self, flow: TaskId) -> Progress {
        let (swarm, work) = (self.swarm(), self.work(flow)?);
        let Some(spec) = swarm.spec.flow(self.state.tasks[flow].step.as_ref()) else {
            return Err(Wait::error("its flow is not in the swarm file").into());
        };
        let next = match work.cursor.clone() {
            _ if work.reroute.is_some() => return Ok(()),
            Cursor::Running(_) => return Ok(()),
            Cursor::Top => spec.steps.first().cloned(),
            Cursor::At(step) => Some(step),
            Cursor::End => None,
            Cursor::After(_) if matches!(self.state.control.pause, Some(Pause::Watch(_))) => {
                return Err(Wait::Paused.into());
            }
            Cursor::After(last) => {
                let step = self.step(&swarm, last)?;
                let follows_routes = !step.next.is_empty() && self.state.tasks[last].value.is_some();
                if follows_routes { self.route(flow, step)? } else { step.below.clone() }
            }
        };
        match next {
            Some(key) => {
                let step = swarm
                    .spec
                    .steps
                    .get(&key)
                    .ok_or_else(|| Wait::error(format!("`{key}` is not in the swarm file")))?;
                self.start_step(flow, step, Role::Step);
                Ok(())
            }
            None => self.close_flow(flow, spec.result.as_ref()),
        }
    }

    fn close_flow(&mut self, flow: TaskId, result: Option<&Template>) -> Progress {
        // A person who paused during the last call must still get to reroute.
        if flow == ROOT && (self.opening || self.state.control.pause.is_some_and(|why| why != Pause::Stepped)) {
            return Err(Wait::Paused.into());
        }
        let last = self.work(flow)?.last_ran;
        let result = result
            .map(|result| self.state.evaluate(flow, result))
            .transpose()
            .map_err(|why| format!("in `result`: {why}"))?;
        if flow == ROOT {
            let value = result.as_ref().map(|result| &result.value).or_else(|| self.state.tasks[last?].value.as_ref());
            self.same_ending(value).map_err(Wait::error)?;
        }
        match result {
            Some(result) => self.finish_with(flow, &result.value, result.read),
            None => self.finish(flow, End::Done, last.map(Stored::Of), Vec::new()),
        }
    }

    /// Takes the first route of `step` that matches, and records what each condition saw.
    fn route(&mut self, flow: TaskId, step: &Step) -> Progress<Option<Name>> {
        let (mut tests, mut read): (Vec<Test>, Vec<VersionId>) = Default::default();
        let mut to = step.below.clone();
        let blame = |why: String| format!("in the `next` of `{}`: {why}", step.id);
        for route in &step.next {
            if let Some(condition) = &route.condition {
                let verdict = self.state.evaluate(flow, condition).map_err(blame)?;
                read.extend(verdict.read.iter().filter(|version| !read.contains(version)).collect::<Vec<_>>());
                let held = verdict.value.is_true();
                tests.push(Test { condition: condition.source.as_str().into(), held, saw: self.seen(flow, condition) });
                if !held {
                    continue;
                }
            }
            let target = self.state.evaluate(flow, &route.to).map_err(blame)?;
            to = self.destination(step, target.text().trim()).map_err(blame)?;
            read.extend(target.read);
            break;
        }
        self.emit(Event::Routed { flow, to: to.clone(), tests: tests.into(), read });
        Ok(to)
    }

    fn destination(&self, from: &Step, id: &str) -> Result<Option<Name>, String> {
        let spec = self.state.spec();
        match spec.step_in(from.file, id).filter(|to| to.owner == from.owner) {
            _ if id == "end" => Ok(None),
            Some(to) => Ok(Some(to.key.clone())),
            None => Err(text::unknown(
                "step of this flow called",
                id,
                spec.siblings(from).iter().map(|key| &spec.steps[key].id),
            )),
        }
    }

    fn seen(&self, flow: TaskId, condition: &Template) -> Box<[(Name, Name)]> {
        let see = |path: &String| {
            let mut parts = path.split('.');
            let whole = self.state.lookup(flow, parts.next()?, condition)?;
            let part = parts.fold(whole, |value: Value, field| {
                value.get_attr(field).ok().filter(|part| !part.is_undefined()).unwrap_or(value)
            });
            Some((path.as_str().into(), value::preview(&part, 80).into()))
        };
        condition.paths.iter().filter_map(see).collect()
    }

    /// Redirects one flow that a person rerouted and whose calls have all ended. False if there is none.
    pub(super) fn carry_out_a_reroute(&mut self) -> bool {
        let state = &self.state;
        self.rerouting.retain(|flow| state.tasks[*flow].work.as_ref().is_some_and(|work| work.reroute.is_some()));
        let is_quiet = |flow: &&TaskId| {
            let in_flight = |task: &TaskId| state.tasks[*task].wait().is_some_and(Wait::is_in_flight);
            !state.open.range(**flow..).any(|task| in_flight(task) && state.is_within(*task, **flow))
        };
        let Some(&flow) = self.rerouting.iter().find(is_quiet) else { return false };
        let to = state.tasks[flow].work.as_ref().and_then(|work| work.reroute.clone()).flatten();
        self.clear_out(flow);
        self.emit(Event::Routed { flow, to, tests: Box::default(), read: Vec::new() });
        self.ready.push_back(flow);
        true
    }

    pub(super) fn sub_swarm(&mut self, task: TaskId) -> Progress {
        let swarm = self.swarm();
        let step = self.step(&swarm, task)?;
        let Kind::Swarm { file, with } = &step.kind else { return Err(Wait::error("its step is no sub-swarm").into()) };
        match self.work(task)?.cursor {
            Cursor::After(body) => return self.finish(task, End::Done, Some(Stored::Of(body)), Vec::new()),
            Cursor::Top => {}
            _ => return Ok(()),
        }
        let given = self.state.evaluate(task, with).map_err(|why| format!("in `with`: {why}"))?;
        let fields = serde_json::from_value(value::to_json(&given.value)).unwrap_or_default();
        let inputs = swarm.spec.files[*file].bind(fields)?;
        let inputs = Value::from_pairs(inputs.iter().map(|(name, json)| (name, value::from_json(json))));
        let mut start = Start::new(self.state.tasks.next_id(), task, TaskKind::Flow, &step.id, Role::Body);
        (start.step, start.inputs, start.read) = (Some(step.key.clone()), Some(self.store(&inputs)), given.read);
        self.start(start);
        Ok(())
    }
}
