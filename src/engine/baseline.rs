//! The recording that a run is compared with. Offline, it also stands in for programs, tools and people.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use super::compose::Draft;
use super::reuse::Replay;
use super::{Engine, Progress, Stall};
use crate::run::{End, Event, State, Task, TaskId, TaskKind, ToolSpec, Wait};
use crate::swarm::{Value, value};
use crate::text;

pub(super) struct Baseline {
    source: State,
    /// Nothing may be called or run, and a difference is an error.
    offline: bool,
    has_differed: bool,
    by_path: OnceCell<HashMap<String, TaskId>>,
    /// Its tasks whose results this run has taken.
    repeated: HashSet<TaskId>,
}

impl Baseline {
    fn task_at(&self, path: &str) -> Option<(TaskId, &Task)> {
        let begun = || self.source.tasks.iter().filter(|(_, task)| !task.is_withdrawn());
        let by_path = self.by_path.get_or_init(|| begun().map(|(id, _)| (self.source.path(id), id)).collect());
        by_path.get(path).map(|id| (*id, &self.source.tasks[*id]))
    }

    /// How a task's request differs from the recorded one that came after as many `replies`.
    fn difference(&self, path: &str, replies: u32, body: &str) -> String {
        let calls =
            self.task_at(path).into_iter().flat_map(|(_, task)| self.source.calls_of(task)).map(|(_, call)| call);
        let mut answered = calls.clone().filter(|call| call.reply.is_some() && !call.summarises);
        let Some(call) = answered.nth(replies as usize).or(calls.last()) else {
            return format!("the recording has no request from {path}");
        };
        let changes = text::difference(&text::outline(&self.source.texts.get(call.body)), &text::outline(body));
        if changes.is_empty() {
            return format!("the recording has no whole answer left for the request of {path}");
        }
        let shown: Vec<&str> = changes.lines().take(60).collect();
        format!("the request of {path} differs from the recording:\n{}", shown.join("\n"))
    }
}

impl Engine {
    /// Answers unchanged requests from `source`, and reports the first that differs.
    pub fn compare_with(&mut self, source: State, offline: bool) {
        self.take_replies(&source, 0);
        let (by_path, repeated) = Default::default();
        self.baseline = Some(Baseline { source, offline, has_differed: false, by_path, repeated });
    }

    fn offline(&self) -> Option<&Baseline> {
        self.baseline.as_ref().filter(|baseline| baseline.offline)
    }

    pub(super) fn is_offline(&self) -> bool {
        self.offline().is_some()
    }

    /// Passes when a request that the recording cannot answer may go to a provider.
    pub(super) fn may_differ(&mut self, task: TaskId, draft: &Draft) -> Progress {
        let replies = self.work(task)?.replies;
        let Some(baseline) = self.baseline.as_mut().filter(|baseline| !baseline.has_differed) else { return Ok(()) };
        let path = self.state.path(task);
        let message = self.setup.secrets.blanked(&baseline.difference(&path, replies, &draft.body)).into_owned();
        if !baseline.offline {
            baseline.has_differed = true;
            self.emit(Event::Warned { message });
            return Ok(());
        }
        let made_it =
            |task: &Task| baseline.source.calls_from(task.last_call).any(|(_, call)| call.digest == draft.digest);
        Err(match baseline.task_at(&path).filter(|(_, task)| made_it(task)).and_then(|(_, task)| task.end()) {
            Some(End::Skipped(why)) => Stall::Error(why.to_string()),
            _ => Wait::error(message).into(),
        })
    }

    /// An offline run must have done all that its recording did, and end as that did.
    pub(super) fn same_ending(&self, result: Option<&Value>) -> Result<(), String> {
        let Some(Baseline { source, repeated, .. }) = self.offline() else { return Ok(()) };
        let Some(recorded) = source.result() else { return Ok(()) };
        if let Some(path) = self.reuse.first_unused() {
            return Err(format!("the recording has a request from {path}, which this run never made"));
        }
        let reached_out = |task: &Task| {
            matches!(task.kind, TaskKind::Run | TaskKind::Ask)
                && task.input().is_some()
                && task.end() == Some(&End::Done)
        };
        if let Some((id, _)) = source.tasks.iter().find(|(id, task)| reached_out(task) && !repeated.contains(id)) {
            return Err(format!("the recording has the step {}, which this run never took", source.path(id)));
        }
        let result = result.cloned().unwrap_or_else(value::null);
        if value::to_json(recorded) != value::to_json(&result) {
            let changes =
                text::difference(&self.setup.secrets.blanked(&value::pretty(recorded)), &value::pretty(&result));
            return Err(format!("the result differs from the recording:\n{changes}"));
        }
        Ok(())
    }

    /// In an offline run, has a question, a program or a tool call end as the recording did. False in any other run.
    pub(super) fn answer_offline(&mut self, task: TaskId, input: &str) -> Progress<bool> {
        let Some(baseline) = self.offline() else { return Ok(false) };
        let path = self.state.path(task);
        let Some((id, recorded @ Task { ended: Some(at), value: Some(value), .. })) = baseline.task_at(&path) else {
            return Err(Wait::error(format!("the recording has no result for {path}")).into());
        };
        // A tool call's input is in a reply that came from the recording, unless a template of the file shaped it.
        let was = recorded.input().unwrap_or(input);
        if was != input && (recorded.kind != TaskKind::Tool || !(was.is_empty() || input.is_empty())) {
            let changes = text::difference(was, input);
            return Err(Wait::error(format!("{path} differs from the recording:\n{changes}")).into());
        }
        let (order, replay) =
            ((at.event, task), Replay::Result(recorded.end().cloned().unwrap_or_default(), value.clone()));
        self.reuse.pending.insert(order, replay);
        self.baseline.iter_mut().for_each(|baseline| baseline.repeated.extend([id]));
        self.emit(Event::Ran { task, input: input.into(), repeatable: true, read: Vec::new() });
        Ok(true)
    }

    /// The tools that an MCP server had in the recording of an offline run.
    pub(super) fn listed_offline(&self, server: &str) -> Option<Result<Vec<ToolSpec>, String>> {
        let tools = self.offline()?.source.servers.get(server);
        Some(tools.cloned().ok_or_else(|| "the recording never started it".to_owned()))
    }
}
