//! An agent's turn: ask the model, run the tools that it calls, and check its last reply.

use super::compose::shape_of;
use super::{Engine, Progress, Stall};
use crate::run::{CallId, End, Entry, Event, Field, Role, Start, Stop, Stored, TaskId, TaskKind, Wait};
use crate::swarm::{Value, value};
use crate::text::{self, Name};

/// How often a reply that does not fit is asked for again.
const CORRECTIONS: u32 = 2;

impl Engine {
    /// The task that keeps an agent's conversation, for an agent that has one kept, when it works inside `task`.
    pub(super) fn keeper(&self, task: TaskId, agent: &Name) -> Option<TaskId> {
        let keeps = self.state.spec().agents.get(agent)?.keeps_memory;
        let apart = |role| matches!(role, Role::Body | Role::Branch(_) | Role::Item(_));
        self.state.upward(task).find(|(_, row)| keeps && apart(row.role)).map(|(id, _)| id)
    }

    /// Settles which agent takes a step, for as long as it has not replied.
    pub(super) fn choose_agent(&mut self, task: TaskId) -> Progress {
        let (state, row) = (&self.state, &self.state.tasks[task]);
        let Some((step, turn)) = state.step_of(task).and_then(|step| Some((step, step.turn()?))) else { return Ok(()) };
        if row.kind != TaskKind::Agent || self.work(task)?.replies > 0 {
            return Ok(());
        }
        let agent = match (state.edit_for(task, Field::Agent), state.spec().agent_of(step)) {
            (Some(assigned), _) => assigned.source.as_str().into(),
            (None, Some(fixed)) => fixed.clone(),
            (None, None) => {
                let name = state.evaluate(task, &turn.agent).map_err(|why| format!("in `agent`: {why}"))?.text();
                let known = &state.spec().files[step.file].agents;
                known.get(name.trim()).cloned().ok_or_else(|| text::unknown("agent", name.trim(), known.keys()))?
            }
        };
        if row.agent.as_ref() != Some(&agent) {
            self.emit(Event::Assigned { task, keeper: self.keeper(task, &agent), agent });
        }
        Ok(())
    }

    pub(super) fn turn(&mut self, task: TaskId) -> Progress {
        self.choose_agent(task)?;
        if let Some(&Entry::Reply(call)) = self.state.entries(task).last()
            && let Some(reply) = self.state.calls[call].reply.clone()
        {
            if !reply.tools().is_empty() {
                if !self.tools_have_answered(task, call) {
                    return Ok(());
                }
            } else if *reply.stop() == Stop::Whole {
                match self.judge(task, reply.text())? {
                    Ok(value) => return self.close_turn(task, &value, value.as_str() == Some(reply.text())),
                    Err(why) => self.correct(task, &why)?,
                }
            }
        }
        self.call_model(task)
    }

    /// Starts a task for each tool call that has none. True once they have all ended.
    pub(super) fn tools_have_answered(&mut self, task: TaskId, call: CallId) -> bool {
        let Some(reply) = self.state.calls[call].reply.clone() else { return true };
        for (index, asked) in (0..=u16::MAX).zip(reply.tools()).skip(self.state.calls[call].answers.len()) {
            let role = Role::Answer(call, index);
            // A model may call anything, and the name becomes part of a path.
            let name: String =
                asked.name.chars().filter(|c| c.is_alphanumeric() || "_-.".contains(*c)).take(64).collect();
            let mut start = Start::new(self.state.tasks.next_id(), task, TaskKind::Tool, &name.into(), role);
            start.agent = self.state.tasks[task].agent.clone();
            if asked.name == "delegate"
                && let Ok((agent, scope)) = self.delegation(task, asked)
            {
                (start.kind, start.name, start.agent, start.scope) =
                    (TaskKind::Agent, agent.clone(), Some(agent), scope);
            }
            self.start(start);
        }
        let behind = self.state.calls[call]
            .answers
            .iter()
            .filter(|answer| matches!(self.state.tasks[**answer].wait(), Some(Wait::Behind(_))));
        self.ready.extend(behind);
        self.state.tasks[task].open_children() == 0
    }

    /// The value of a reply, or why the model should try again.
    pub(super) fn judge(&self, task: TaskId, reply: &str) -> Progress<Result<Value, String>> {
        let value = match shape_of(&self.state, task).map(|shape| shape.find(reply)) {
            None => Value::from(reply),
            Some(Ok(json)) => value::from_json(&json),
            Some(Err(why)) => return Ok(Err(why)),
        };
        if let Err(why) = value::plain(&value) {
            return Ok(Err(why));
        }
        let render = |template| {
            let reading = self.state.evaluate_with(task, template, |name| (name == "reply").then(|| value.clone()));
            reading.map_err(|why| format!("in `validate`: {why}"))
        };
        let mut broken = Vec::new();
        for rule in self.state.step_of(task).and_then(|step| step.turn()).into_iter().flat_map(|turn| &turn.rules) {
            if !render(&rule.that)?.value.is_true() {
                let said = rule.otherwise.as_ref().map(render).transpose()?;
                broken.push(said.map_or_else(|| format!("`{}` must be true", rule.that.source), |said| said.text()));
            }
        }
        Ok(if broken.is_empty() { Ok(value) } else { Err(broken.join("; ")) })
    }

    fn correct(&mut self, task: TaskId, why: &str) -> Progress {
        if self.work(task)?.corrections >= CORRECTIONS {
            return Err(Stall::Error(format!("its reply still does not fit after {} tries: {why}", CORRECTIONS + 1)));
        }
        let text = format!("Your reply cannot be used: {why}\nReply again in full, with that mended.");
        let text = self.packer.pack(&self.state.texts, &text.into(), &[]);
        self.emit(Event::Told { task, text, mail: Vec::new() });
        Ok(())
    }

    pub(super) fn close_turn(&mut self, task: TaskId, value: &Value, is_last_reply: bool) -> Progress {
        self.report_to_lead(task, value);
        if is_last_reply {
            self.finish(task, End::Done, Some(Stored::Reply), Vec::new())
        } else {
            self.finish_with(task, value, Vec::new())
        }
    }
}
