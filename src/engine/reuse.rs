//! Answers from another recording, for requests that have not changed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::compose::Draft;
use super::{Engine, Progress, Stall};
use crate::run::{Bill, CallId, End, Event, Reply, Reused, State, TaskId, TaskKind, Wait};
use crate::swarm::{Value, value};
use crate::text;

pub struct Reuse {
    source: State,
    /// Nothing may be called or run, and a difference is an error.
    offline: bool,
    except: Option<String>,
    reports_differences: bool,
    /// Whole answers, by their request's digest and their task's path, and by the digest alone.
    by_path: HashMap<(u32, String), Vec<CallId>>,
    by_digest: HashMap<u32, Vec<CallId>>,
    unused: HashSet<CallId>,
    /// Built only when a difference or an offline run needs it.
    tasks: std::cell::OnceCell<HashMap<String, TaskId>>,
}

fn is_under(path: &str, above: &str) -> bool {
    path.strip_prefix(above).is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '[']))
}

impl Reuse {
    pub fn new(source: State, from: &Reused, offline: bool) -> Self {
        let (mut by_path, mut by_digest) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        let mut unused = HashSet::new();
        for (id, call) in source.calls.iter() {
            let is_whole = call.reply.as_ref().is_some_and(|reply| reply.is_usable() || source.is_tapped());
            if !is_whole || call.ended.is_none_or(|ended| ended.event <= from.after_event) {
                continue;
            }
            let path = source.path(call.task);
            if from.except.as_ref().is_none_or(|except| !is_under(&path, except)) {
                by_path.entry((call.digest, path)).or_default().push(id);
                by_digest.entry(call.digest).or_default().push(id);
                unused.insert(id);
            }
        }
        let (except, reports_differences) = (from.except.clone(), from.after_event == 0 && from.except.is_none());
        Self { source, offline, except, reports_differences, by_path, by_digest, unused, tasks: Default::default() }
    }

    pub fn is_offline(&self) -> bool {
        self.offline
    }

    /// Takes an unused answer to this very request: the same task's if there is one.
    fn take(&mut self, path: &str, digest: u32, model: &str, body: &str) -> Option<CallId> {
        let (source, unused) = (&self.source, &self.unused);
        let fits = |id: &CallId| {
            unused.contains(id)
                && &*source.calls[*id].model == model
                && &*source.texts.get(source.calls[*id].body) == body
        };
        let own = self.by_path.get(&(digest, path.to_owned())).and_then(|calls| calls.iter().copied().find(fits));
        let any = self.by_digest.get_mut(&digest)?;
        while any.pop_if(|last| !unused.contains(last)).is_some() {}
        // A tapped program's requests have no stable paths, so identical ones are answered in their first order.
        let other =
            || if source.is_tapped() { any.iter().copied().find(fits) } else { any.iter().rev().copied().find(fits) };
        let found = own.or_else(other)?;
        self.unused.remove(&found);
        Some(found)
    }

    /// Strikes out the answers that a resumed run has already used.
    pub(super) fn forget_used(&mut self, state: &State) {
        let is_new = |call: &crate::run::Call| call.started.event > state.forked_at.unwrap_or(0);
        for (_, call) in state.calls.iter().filter(|(_, call)| call.is_reused() && is_new(call)) {
            self.take(&state.path(call.task), call.digest, &call.model, &state.texts.get(call.body));
        }
    }

    fn task_at(&self, path: &str) -> Option<&crate::run::Task> {
        let index = || {
            self.source
                .tasks
                .iter()
                .filter(|(_, task)| !task.is_withdrawn())
                .map(|(id, _)| (self.source.path(id), id))
                .collect()
        };
        self.tasks.get_or_init(index).get(path).map(|id| &self.source.tasks[*id])
    }

    fn difference(&self, path: &str, body: &str) -> String {
        let calls = self.task_at(path).map_or(&[][..], |task| &task.calls);
        let Some(call) = calls.iter().find(|call| self.unused.contains(call)).or(calls.last()) else {
            return format!("the recording has no request from {path}");
        };
        let recorded = self.source.texts.get(self.source.calls[*call].body);
        let changes = text::difference(&text::outline(&recorded), &text::outline(body));
        if changes.is_empty() {
            return format!("the recording has no whole answer left for the request of {path}");
        }
        let shown: Vec<String> = changes.lines().take(60).map(str::to_owned).collect();
        format!("the request of {path} differs from the recording:\n{}", shown.join("\n"))
    }

    /// An offline run must end as its recording did.
    pub(super) fn same_ending(&self, result: Option<&Value>) -> Result<(), String> {
        let Some(recorded) = self.source.result().filter(|_| self.offline) else { return Ok(()) };
        let result = result.cloned().unwrap_or_else(value::null);
        if let Some(call) = self.unused.iter().min() {
            let path = self.source.path(self.source.calls[*call].task);
            return Err(format!("the recording has a request from {path}, which this run never made"));
        }
        if value::to_json(recorded) != value::to_json(&result) {
            return Err(format!(
                "the result differs from the recording:\n{}",
                text::difference(&value::pretty(recorded), &value::pretty(&result))
            ));
        }
        Ok(())
    }
}

impl Engine {
    pub(super) fn is_offline(&self) -> bool {
        self.reuse.as_ref().is_some_and(Reuse::is_offline)
    }

    pub(super) fn reused_answer(
        &mut self,
        task: TaskId,
        draft: &Draft,
        digest: u32,
        afresh: bool,
    ) -> Progress<Option<(Arc<Reply>, Bill)>> {
        let Some(reuse) = &mut self.reuse else { return Ok(None) };
        let path = self.state.path(task);
        if !reuse.offline && (afresh || reuse.except.as_ref().is_some_and(|except| is_under(&path, except))) {
            return Ok(None);
        }
        if let Some(call) =
            reuse.take(&path, digest, &draft.request.model, &draft.body).map(|call| &reuse.source.calls[call])
        {
            return Ok(call.reply.clone().map(|reply| (reply, call.bill)));
        }
        if reuse.offline {
            let as_recorded = reuse
                .task_at(&path)
                .filter(|task| task.calls.iter().any(|call| reuse.source.calls[*call].digest == digest));
            return Err(match as_recorded.and_then(|task| task.end()) {
                Some(End::Skipped(why)) => Stall::Error(why.to_string()),
                _ => Wait::error(reuse.difference(&path, &draft.body)).into(),
            });
        }
        if std::mem::take(&mut reuse.reports_differences) {
            let message = reuse.difference(&path, &draft.body);
            self.emit(Event::Warned { message });
        }
        Ok(None)
    }

    /// In an offline run, ends a question, a program or a tool call as the recording did. False in any other run.
    pub(super) fn answer_offline(&mut self, task: TaskId, input: &str) -> Progress<bool> {
        let Some(reuse) = self.reuse.as_ref().filter(|reuse| reuse.offline) else { return Ok(false) };
        let path = self.state.path(task);
        let Some((recorded, end)) =
            reuse.task_at(&path).and_then(|task| Some((task, task.end().filter(|end| end.has_value())?.clone())))
        else {
            return Err(Wait::error(format!("the recording has no result for {path}")).into());
        };
        // A tool call's input is in a reply that came from the recording, unless a template of the file shaped it.
        let was = recorded.input.as_deref().unwrap_or(input);
        if was != input && (recorded.kind != TaskKind::Tool || !(was.is_empty() || input.is_empty())) {
            return Err(
                Wait::error(format!("{path} differs from the recording:\n{}", text::difference(was, input))).into()
            );
        }
        let value = recorded.value.clone().unwrap_or_else(value::null);
        self.emit(Event::Ran { task, input: input.into(), repeatable: true, read: Vec::new() });
        let stored = self.store(&value);
        self.end(task, end, Some(stored), Vec::new());
        Ok(true)
    }

    /// The tools that an MCP server had in the recording of an offline run.
    pub(super) fn listed_offline(&self, server: &str) -> Option<Result<Vec<crate::run::ToolSpec>, String>> {
        let tools = self.reuse.as_ref().filter(|reuse| reuse.offline)?.source.servers.get(server);
        Some(tools.cloned().ok_or_else(|| "the recording never started it".to_owned()))
    }
}
