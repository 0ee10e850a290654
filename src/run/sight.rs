//! What a task can read from the blackboard, and templates evaluated there.

use super::{Role, State, TaskId, TaskKind, VersionId};
use crate::swarm::{Template, Value, value};

/// A result with the versions that went into it.
#[derive(Clone, Debug)]
pub struct Reading {
    pub value: Value,
    pub read: Vec<VersionId>,
}

impl Reading {
    pub fn text(&self) -> String {
        value::printed(&self.value).into_owned()
    }
}

impl State {
    /// The tasks whose keys `task` sees, nearest first.
    pub fn scopes(&self, task: TaskId) -> impl Iterator<Item = (TaskId, &super::Task)> {
        let mut at_edge = false;
        self.upward(task).take_while(move |(_, task)| !std::mem::replace(&mut at_edge, task.role == Role::Body))
    }

    pub fn visible(&self, task: TaskId, key: &str) -> Option<VersionId> {
        self.scopes(task).find_map(|(_, scope)| scope.key(key))
    }

    /// The task whose keys a task's step writes.
    pub fn write_scope(&self, task: TaskId) -> TaskId {
        let own = self.upward(task).find(|(_, task)| !matches!(task.role, Role::Member | Role::Answer(..)));
        own.and_then(|(id, task)| if task.role == Role::Step { task.parent } else { Some(id) }).unwrap_or(super::ROOT)
    }

    pub fn evaluate(&self, task: TaskId, template: &Template) -> Result<Reading, String> {
        self.evaluate_with(task, template, |_| None)
    }

    /// As [`State::evaluate`], with names from `extra` in front of the blackboard's.
    pub fn evaluate_with(
        &self,
        task: TaskId,
        template: &Template,
        extra: impl Fn(&str) -> Option<Value>,
    ) -> Result<Reading, String> {
        let result = template.evaluate(|name| extra(name).or_else(|| self.lookup(task, name, template)))?;
        let read = result.read.iter().filter(|name| extra(name).is_none()).filter_map(|name| self.visible(task, name));
        Ok(Reading { value: result.value, read: read.collect() })
    }

    /// The value of one name as `template` would read it.
    pub fn lookup(&self, task: TaskId, name: &str, template: &Template) -> Option<Value> {
        match name {
            "visits" => Some(self.visits(task, template, None)),
            "run" => Some(Value::from_pairs([
                ("cost", Value::from(self.total.usd + self.carried.usd)),
                ("tokens", Value::from(self.total.usage.total().saturating_add(self.carried.usage.total()))),
                ("calls", Value::from(self.total.calls + self.total.reused_calls + self.inherited.calls)),
                ("elapsed", Value::from(self.now.ms as f64 / 1000.0)),
            ])),
            _ => self.scopes(task).find_map(|(_, scope)| match (scope.key(name), scope.role) {
                (Some(version), _) => Some(self.versions[version].value.clone()),
                (None, Role::Item(index)) if name == "index" => Some(Value::from(index)),
                _ => None,
            }),
        }
    }

    /// The `visits` that `template` reads. `not_yet` is a step whose present start does not count, as for its own `if`.
    pub fn visits(&self, task: TaskId, template: &Template, not_yet: Option<&str>) -> Value {
        let flows = || self.scopes(task).filter(|(_, scope)| scope.kind == TaskKind::Flow);
        let count = |id: &str| {
            let starts = flows().find_map(|(_, flow)| flow.visits(id)).unwrap_or(0);
            (id.to_owned(), starts.saturating_sub(u32::from(not_yet == Some(id))))
        };
        if template.paths.iter().any(|path| path == "visits") {
            let steps = flows().flat_map(|(_, flow)| self.spec().inside(flow.step.as_ref()));
            return Value::from_pairs(steps.map(|key| count(&self.spec().steps[key].id)));
        }
        Value::from_pairs(
            template.paths.iter().filter_map(|path| path.strip_prefix("visits.")?.split('.').next()).map(count),
        )
    }
}
