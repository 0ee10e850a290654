//! A tapped program's calls, as tasks. The program decides what happens next; the engine only holds and records.

use super::pack::Thread;
use super::{Engine, Progress, Stall};
use crate::run::{
    Effect, End, Event, Intercept, Mail, MessageKind, Priority, ROOT, Role, Start, Stop, Stored, TaskId, TaskKind,
    Trigger, Wait,
};
use crate::swarm::Value;

impl Engine {
    /// Takes in a request. The program is answered by a later effect for the task that this returns.
    pub fn intercept(&mut self, now_ms: u64, request: Intercept) -> TaskId {
        self.state.pass_time(now_ms);
        for result in request.results {
            if let Some(tool) = self.open_tools.remove(&result.id).filter(|tool| self.state.open.contains(tool)) {
                self.give_result(tool, if result.failed { End::Failed } else { End::Done }, &result.text);
            }
        }
        let mut start = Start::new(self.state.tasks.next_id(), ROOT, TaskKind::Agent, &request.agent, Role::Member);
        start.agent = Some(request.agent.clone());
        let task = self.start(start);
        if let Some(prompt) = request.prompt {
            let text = self.packer.pack(&self.state.texts, &prompt.into(), &[Thread::Prompts(request.agent.clone())]);
            self.emit(Event::Prompted { task, text, read: Vec::new() });
        }
        let body = self.packer.pack(
            &self.state.texts,
            &request.body,
            &[Thread::Turn(task), Thread::Bodies(request.agent.clone())],
        );
        self.emit(Event::Intercepted {
            task,
            protocol: request.protocol,
            model: request.model,
            body,
            gist: request.gist,
        });
        for (from, text) in request.handoffs {
            let (to, text) = (request.agent.clone(), self.store(&Value::from(text)));
            let mail = Mail {
                from,
                to,
                kind: MessageKind::Handoff,
                priority: Priority::Normal,
                text,
                within: task,
                sender: None,
            };
            self.emit(Event::Sent(Box::new(mail)));
        }
        self.settle();
        task
    }

    pub fn print(&mut self, now_ms: u64, text: String) {
        self.state.pass_time(now_ms);
        self.emit(Event::Printed { text });
        self.close_input();
    }

    /// The program has ended, with this code.
    pub fn exit(&mut self, now_ms: u64, code: i32) {
        self.state.pass_time(now_ms);
        self.clear_out(ROOT);
        for breakpoint in self.state.control.breakpoints.clone() {
            if let Trigger::Name(name) = &breakpoint.on
                && self.state.tasks.iter().all(|(_, task)| task.name != *name)
            {
                let why = crate::text::unknown("agent or tool", name, self.state.agents.keys());
                self.emit(Event::Warned { message: format!("breakpoint {} never applied: {why}", breakpoint.number) });
            }
        }
        self.end(ROOT, End::Done, Some(Stored::Value(code.into())), Vec::new());
        self.settle();
    }

    /// Whether a response must be kept from the program until its tool calls have passed the breakpoints.
    pub(super) fn withholds(&mut self, task: TaskId) -> bool {
        let on_tools = self.state.is_tapped()
            && self.state.control.breakpoints.iter().any(|breakpoint| matches!(breakpoint.on, Trigger::Name(_)));
        self.withheld.extend(on_tools.then_some(task));
        on_tools
    }

    pub(super) fn relay(&mut self, task: TaskId) -> Progress {
        let row = &self.state.tasks[task];
        if row.kind == TaskKind::Tool {
            return self.relay_tool(task, row.parent.unwrap_or(ROOT));
        }
        let Some(call) = row.last_call else { return self.relay_request(task) };
        let usable =
            self.state.calls[call].reply.as_ref().is_some_and(|reply| !matches!(reply.stop(), Stop::Refused(_)));
        let is_over = !usable || self.tools_have_answered(task, call);
        let all_passed = self.state.open_children(task).all(|tool| self.state.tasks[tool].begun);
        if let Some(place) = self.withheld.iter().position(|held| *held == task).filter(|_| all_passed) {
            self.effects.push(Effect::Release(self.withheld.swap_remove(place)));
        }
        if is_over {
            self.end(task, if usable { End::Done } else { End::Failed }, Some(Stored::Reply), Vec::new());
        }
        Ok(())
    }

    fn relay_request(&mut self, task: TaskId) -> Progress {
        self.check_breakpoints(task);
        self.may_start(task)?;
        self.has_place(task)?;
        let draft =
            self.setup.tapped_draft(&self.state, task).ok_or_else(|| Wait::error("its request was not recorded"))?;
        match self.send(task, draft) {
            Err(Stall::Error(why) | Stall::Wait(Wait::Error { message: why, .. })) => {
                self.emit(Event::Warned { message: why.clone() });
                self.turn_away(task, &why);
                Ok(())
            }
            other => other,
        }
    }

    /// Answers a held request with an error.
    pub(super) fn turn_away(&mut self, task: TaskId, why: &str) {
        self.effects.push(Effect::Answer { task, answer: Err(why.to_owned()) });
        self.give_up(task, why);
    }

    fn relay_tool(&mut self, task: TaskId, turn: TaskId) -> Progress {
        if self.withheld.contains(&turn) {
            self.check_breakpoints(task);
            self.may_start(task)?;
            self.ready.push_back(turn);
        }
        self.open_tools.extend(self.state.tool_call(task).map(|call| (call.id.clone(), task)));
        self.emit(Event::Ran { task, input: "".into(), repeatable: true, read: Vec::new() });
        Ok(())
    }
}
