//! Commands that steer tasks. Each is checked in full before its first event, so a refused one changes nothing.

use super::{Engine, Stall};
use crate::run::{
    Bill, Change, Command, Cursor, Delivery, End, Event, MessageId, PERSON, Priority, ROOT, Reply, Role, Task, TaskId,
    TaskKind, Verb, Wait, Who,
};
use crate::swarm::{Value, value};
use crate::text;

/// What the person is told, or why the command was refused.
pub(super) type Verdict = Result<String, String>;

fn reason(stall: Stall) -> String {
    match stall {
        Stall::Error(why) | Stall::Wait(Wait::Error { message: why, .. }) => why,
        _ => "it cannot go on yet".to_owned(),
    }
}

impl Engine {
    /// Applies a command. `print`, `history`, `save`, `reload` and `stop` need the world, and are its caller's.
    pub fn command(&mut self, now_ms: u64, command: &Command) -> Verdict {
        self.attempt(now_ms, |engine| engine.apply(command))
    }

    pub(super) fn attempt(&mut self, now_ms: u64, change: impl Fn(&mut Self) -> Verdict) -> Verdict {
        self.state.pass_time(now_ms);
        if self.state.is_finished() {
            return Err("the run has finished; `fork` goes on from any point of it".to_owned());
        }
        let mut verdict = change(self);
        if verdict.is_err() && self.opening {
            // It may name the task that is about to start, so the run is brought to its first stop.
            self.wake_all();
            self.settle();
            verdict = change(self);
        }
        if verdict.is_ok() && !self.opening {
            self.wake_all();
            self.settle();
        }
        verdict
    }

    /// Pauses the run while its process is suspended, so that no deadline counts that time. False if it was paused already.
    pub fn suspend(&mut self, now_ms: u64) -> bool {
        self.state.control.pause.is_none() && self.command(now_ms, &Command::new(Verb::Pause, None, "")).is_ok()
    }

    /// Ends that pause, and no other.
    pub fn wake(&mut self, now_ms: u64) {
        let paused = self.state.control.paused.clone();
        let _ = self.attempt(now_ms, |engine| {
            engine.record(&Command::new(Verb::Continue, None, ""), Change::Continue(Who::Run));
            for who in &paused {
                engine.record(
                    &Command::new(Verb::Pause, Some(&engine.state.name_of(who)), ""),
                    Change::Pause(who.clone()),
                );
            }
            Ok(String::new())
        });
    }

    pub(super) fn record(&mut self, command: &Command, change: Change) {
        self.emit(Event::Commanded { line: text::clip(&command.to_string(), 200), change: Box::new(change) });
    }

    fn apply(&mut self, command: &Command) -> Verdict {
        use Verb::*;
        let needs_a_file =
            matches!(command.verb, Assign | Forget | Reroute | Set | Send | Drop | Answer | Approve | Deny | Watch);
        if needs_a_file && self.state.is_tapped() {
            return Err(format!("`{}` needs a swarm file, and this run is a tapped program", command.verb.word()));
        }
        match command.verb {
            Pause => {
                let who = self.named(command)?;
                self.record(command, Change::Pause(who.clone()));
                Ok(format!("paused {}", self.state.name_of(&who)))
            }
            Continue | Step | Next => self.go_on(command),
            Interrupt => self.interrupt(command),
            Retry => {
                let tasks = self.held(command)?;
                self.record(command, Change::Retry(tasks.clone()));
                Ok(format!("trying {} again", self.paths(&tasks)))
            }
            Skip => self.skip(command),
            Reply => self.held(command).and_then(|tasks| self.supply(command, tasks[0])),
            Answer => {
                let tasks =
                    self.pick(command, "an open question", |task| matches!(task.wait(), Some(Wait::Question { .. })));
                self.supply(command, tasks.map_err(|why| why.replace("name one", "use `reply WHO TEXT` with one"))?[0])
            }
            Approve | Deny => self.decide(command),
            Reroute => self.reroute(command),
            Send => {
                let agent = self.state.agent_named(command.name())?;
                self.record(command, Change::Other);
                self.post(PERSON.into(), agent.clone(), &Value::from(&command.rest), Priority::Normal, ROOT, None);
                Ok(format!("message {} waits for {agent}'s next request", self.state.messages.len()))
            }
            Drop => self.drop_mail(command),
            System | Prompt | Model | Assign | Rename => self.edit(command),
            Forget => {
                let agent = self.state.agent_named(command.name())?;
                self.record(command, Change::Forget(agent.clone()));
                Ok(format!("{agent} starts afresh"))
            }
            Set => self.set(command),
            Limit => self.limit(command),
            Break | Watch | Delete => self.breakpoint(command),
            Print | History | Save | Reload | Stop => Err(format!("`{}` cannot be used here", command.verb.word())),
        }
    }

    fn named(&self, command: &Command) -> Result<Who, String> {
        command.who.as_deref().filter(|name| *name != "*").map_or(Ok(Who::Run), |name| self.state.who(name, false))
    }

    fn paths(&self, tasks: &[TaskId]) -> String {
        text::listing(tasks.iter().map(|task| self.state.exact_path(*task)))
    }

    /// The one unfinished task that fits, or with `*` all that do.
    fn pick(&self, command: &Command, what: &str, fits: impl Fn(&Task) -> bool) -> Result<Vec<TaskId>, String> {
        let who = self.named(command)?;
        let fitting = || self.state.open.iter().copied().filter(|task| fits(&self.state.tasks[*task]));
        let mut found: Vec<TaskId> = fitting().filter(|task| self.state.belongs_to(*task, &who)).collect();
        if let Who::Task(exact) = who
            && found.contains(&exact)
        {
            found = vec![exact];
        }
        let takes_all = command.name() == "*" && command.verb != Verb::Reply;
        match found.len() {
            0 if fitting().next().is_none() => Err(format!("no task has {what}")),
            0 => Err(format!(
                "`{}` does not have {what}; these do: {}",
                command.name(),
                self.paths(&fitting().collect::<Vec<_>>())
            )),
            count if count == 1 || takes_all => Ok(found),
            _ => Err(format!("several tasks have {what}; name one: {}", self.paths(&found))),
        }
    }

    /// The held task that a command means. One that only waits at a pause is meant when no other is.
    fn held(&self, command: &Command) -> Result<Vec<TaskId>, String> {
        let who = self.named(command)?;
        let in_trouble = |task: &Task| task.wait().is_some_and(|wait| wait.needs_a_person() && *wait != Wait::Paused);
        let any_trouble = self
            .state
            .open
            .iter()
            .any(|task| in_trouble(&self.state.tasks[*task]) && self.state.belongs_to(*task, &who));
        self.pick(command, "a hold", |task| in_trouble(task) || (!any_trouble && task.wait() == Some(&Wait::Paused)))
    }

    fn go_on(&mut self, command: &Command) -> Verdict {
        let (who, state) = (self.named(command)?, &self.state);
        let waits =
            |wait: Wait| state.open.iter().copied().filter(move |task| state.tasks[*task].wait() == Some(&wait));
        let interrupted: Vec<TaskId> = waits(Wait::Interrupted).filter(|task| state.belongs_to(*task, &who)).collect();
        let change = match command.verb {
            Verb::Step => Change::Step,
            Verb::Next => {
                let in_flight =
                    state.open.iter().copied().find(|task| state.tasks[*task].wait().is_some_and(Wait::is_in_flight));
                let here = waits(Wait::Paused).next().or(interrupted.first().copied()).or(in_flight).unwrap_or(ROOT);
                let is_step = |(_, task): &(TaskId, &Task)| {
                    state.is_tapped() || !matches!(task.role, Role::Answer(..) | Role::Member)
                };
                Change::Next(state.upward(here).find(is_step).map_or(ROOT, |(id, _)| id))
            }
            _ if who != Who::Run && interrupted.is_empty() && !state.control.paused.contains(&who) => {
                return Err(format!(
                    "{} is not paused by itself; `continue` alone goes on with the run",
                    state.name_of(&who)
                ));
            }
            _ => Change::Continue(who),
        };
        self.record(command, change);
        interrupted.into_iter().for_each(|task| self.emit(Event::Released { task }));
        Ok(if command.verb == Verb::Continue { "going on" } else { "stepping" }.to_owned())
    }

    fn interrupt(&mut self, command: &Command) -> Verdict {
        let is_ours = |task: &Task| !(self.state.is_tapped() && task.kind == TaskKind::Tool);
        let in_flight = |task: &Task| {
            is_ours(task) && task.wait().is_some_and(|wait| wait.is_in_flight() || matches!(wait, Wait::Retry { .. }))
        };
        let tasks = self.pick(command, "a call in flight", in_flight)?;
        self.record(command, Change::Other);
        for &task in &tasks {
            let wait = if self.cut(task, "interrupted") {
                self.unknown_outcome(task, "interrupted")
            } else {
                Wait::Interrupted
            };
            // A tapped program sees its connection close, and decides for itself.
            if !self.state.is_tapped() {
                self.wait(task, wait);
            }
        }
        Ok(format!("interrupted {}", self.paths(&tasks)))
    }

    fn skip(&mut self, command: &Command) -> Verdict {
        let tasks = self.held(command)?;
        if self.state.is_tapped() && tasks.iter().any(|task| self.state.tasks[*task].kind == TaskKind::Tool) {
            return Err("a tapped program runs its own tools, so one cannot be skipped".to_owned());
        }
        self.record(command, Change::Other);
        for &task in &tasks {
            let row = &self.state.tasks[task];
            let routing = row
                .work
                .as_ref()
                .and_then(|work| if let Cursor::After(last) = work.cursor { self.state.step_of(last) } else { None });
            match routing.filter(|step| row.kind == TaskKind::Flow && !step.next.is_empty()) {
                _ if row.work.is_none() => {}
                _ if self.state.is_tapped() => self.turn_away(task, "a person skipped this request"),
                // A flow that is held at a route skips the route, not the rest of itself.
                Some(step) => self.emit(Event::Routed {
                    flow: task,
                    to: step.below.clone(),
                    tests: Box::default(),
                    read: Vec::new(),
                }),
                None => {
                    self.drop_mail_of(task);
                    self.give_up(task, "a person skipped it")
                }
            }
        }
        Ok(format!("skipped {}", self.paths(&tasks)))
    }

    /// Ends a held task with a value that a person gives.
    fn supply(&mut self, command: &Command, task: TaskId) -> Verdict {
        let (row, text) = (&self.state.tasks[task], command.rest.as_str());
        if self.state.is_tapped() {
            let draft = self.setup.tapped_draft(&self.state, task).ok_or("only a held request can be answered")?;
            self.record(command, Change::Other);
            self.answer_with(task, &draft, Reply { text: text.into(), ..Reply::default() }.into(), Bill::default());
            return Ok(format!("answered {}", self.state.path(task)));
        }
        let value = match (row.wait(), row.kind) {
            (Some(Wait::Question { choices, .. }), _) if !choices.is_empty() => {
                let choice = choices
                    .iter()
                    .find(|choice| *choice == text)
                    .or_else(|| choices.iter().find(|choice| choice.eq_ignore_ascii_case(text)));
                Value::from(
                    choice.ok_or_else(|| format!("`{text}` is not one of the choices: {}", text::listing(choices)))?,
                )
            }
            (_, TaskKind::Agent) => {
                self.judge(task, text).map_err(reason)?.map_err(|why| format!("that reply does not fit: {why}"))?
            }
            (_, TaskKind::Ask | TaskKind::Tool) => Value::from(text),
            _ => value::plain(&serde_json::from_str(text).unwrap_or_else(|_| Value::from(text)))?,
        };
        self.record(command, Change::Other);
        self.clear_out(task);
        self.drop_mail_of(task);
        let progress = self.close_turn(task, &value, false);
        self.conclude(task, progress, None);
        Ok(format!("answered {}", self.state.path(task)))
    }

    fn decide(&mut self, command: &Command) -> Verdict {
        let tasks =
            self.pick(command, "a command to approve", |task| matches!(task.wait(), Some(Wait::Approval(_))))?;
        for &task in &tasks {
            if command.verb == Verb::Approve {
                self.record(command, Change::Approve(task));
            } else {
                self.record(command, Change::Other);
                self.give_result(task, End::Failed, "The person denied this command.");
            }
        }
        Ok(format!("{} {}", if command.verb == Verb::Approve { "approved" } else { "denied" }, self.paths(&tasks)))
    }

    fn reroute(&mut self, command: &Command) -> Verdict {
        let (state, spec) = (&self.state, self.state.spec());
        let (within, name) = match command.name().rsplit_once('/') {
            Some((path, name)) => (Some(state.open_task(path)?), name),
            None => (None, command.name()),
        };
        let flows = state.open.iter().copied().filter(|task| state.tasks[*task].kind == TaskKind::Flow);
        let is_there = |flow: &TaskId| {
            within.is_none_or(|task| {
                *flow == task || (state.tasks[*flow].role == Role::Body && state.tasks[*flow].parent == Some(task))
            })
        };
        let target = |flow: TaskId| {
            let steps = spec.inside(state.tasks[flow].step.as_ref()).iter();
            steps
                .map(|key| &spec.steps[key])
                .find(|step| &*step.key == name || (within.is_some() && &*step.id == name))
                .map(|step| (flow, Some(step.key.clone())))
        };
        let found: Vec<_> = match name {
            "end" => flows.filter(is_there).take(1).map(|flow| (flow, None)).collect(),
            _ => flows.filter(is_there).filter_map(target).collect(),
        };
        let (flow, to) = match (&found[..], spec.steps.get(name)) {
            ([one], _) => one.clone(),
            ([], Some(step)) if spec.is_branch(step) => {
                return Err(format!("`{name}` is a branch, which no route leads to"));
            }
            ([], Some(_)) => return Err(format!("the flow that `{name}` is in is not running")),
            ([], None) => return Err(text::unknown("step", name, spec.steps.keys().map(|key| &**key).chain(["end"]))),
            (several, _) => {
                let paths = several.iter().map(|(flow, _)| format!("{}/{name}", state.path(*flow)));
                return Err(text::ambiguous(name, paths));
            }
        };
        self.record(command, Change::Reroute { flow, to });
        Ok(format!("the flow goes to {name} next"))
    }

    fn drop_mail(&mut self, command: &Command) -> Verdict {
        let waiting: Vec<MessageId> =
            self.state.untaken_mail().filter(|id| self.state.delivery(*id) == Delivery::Waiting).collect();
        let number = |id: &MessageId| (id.number() + 1).to_string();
        let found = waiting.iter().find(|id| number(id) == command.name().trim_start_matches('#'));
        let id = *found.ok_or_else(|| text::unknown("waiting message", command.name(), waiting.iter().map(number)))?;
        self.record(command, Change::Drop(id));
        Ok(format!("dropped message {}", number(&id)))
    }
}
