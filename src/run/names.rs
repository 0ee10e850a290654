//! The paths of tasks, and what the names that people type stand for.

use super::{ROOT, Role, State, Task, TaskId, VersionId, Who};
use crate::text::{self, Name};

/// A moment to go back to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Point {
    /// How many events have happened.
    pub event: u32,
    /// The step's task that starts next, if any does.
    pub task: Option<TaskId>,
}

/// A path as it is written when every first visit has no number.
pub fn tidy_path(path: &str) -> String {
    format!("{}/", path.replace("#1[", "[")).replace("#1/", "/").trim_end_matches('/').to_owned()
}

pub fn is_path(name: &str) -> bool {
    name.contains(['/', '[', '#'])
}

impl State {
    /// Such as `workers[3]/build#2`. The main flow's is the swarm's name.
    pub fn path(&self, task: TaskId) -> String {
        let trail: Vec<&Task> = self.upward(task).map(|(_, task)| task).collect();
        let mut path = String::new();
        for task in trail.into_iter().rev() {
            match task.role {
                Role::Body => {}
                Role::Item(index) => path.push_str(&format!("[{index}]")),
                _ => {
                    let name =
                        if task.step.is_none() || self.is_tapped() { self.label(&task.name) } else { &task.name };
                    path.extend([if path.is_empty() { "" } else { "/" }, name]);
                    path.extend((task.visit > 1).then(|| format!("#{}", task.visit)));
                }
            }
        }
        if path.is_empty() { self.header.name.to_string() } else { path }
    }

    /// The tasks among `among` whose path is `path`, or failing that ends with it.
    fn at_path(&self, path: &str, among: impl Iterator<Item = TaskId>) -> Vec<TaskId> {
        let path = tidy_path(path);
        let last = path.rsplit('/').next().unwrap_or_default();
        let (item, last) = last
            .strip_suffix(']')
            .and_then(|last| last.split_once('['))
            .map_or((None, last), |(last, item)| (item.parse().ok(), last));
        let (name, visit) = last.split_once('#').map_or((last, Some(1)), |(name, visit)| (name, visit.parse().ok()));
        // A step of a sub-swarm also goes by `swarm.step`.
        let by_key = self.spec().steps.get(name).filter(|step| step.key != step.id && path == last);
        if let Some(step) = by_key {
            let is_its = |task: &Task| {
                task.step.as_ref() == Some(&step.key)
                    && Some(task.visit) == visit
                    && matches!(task.role, Role::Step | Role::Branch(_))
            };
            return among.filter(|id| is_its(&self.tasks[*id]) && !self.tasks[*id].is_withdrawn()).collect();
        }
        let could_be = |task: &Task| match task.role {
            Role::Item(index) => item == Some(index),
            Role::Body => false,
            _ => item.is_none() && visit == Some(task.visit) && (&*task.name == name || self.label(&task.name) == name),
        };
        let named = among.filter(|id| could_be(&self.tasks[*id]) && !self.tasks[*id].is_withdrawn());
        let found: Vec<(TaskId, String)> = named.map(|id| (id, self.path(id))).collect();
        let tail = format!("/{path}");
        let exact = found.iter().any(|(_, own)| *own == path);
        found
            .into_iter()
            .filter(|(_, own)| if exact { *own == path } else { own.ends_with(&tail) })
            .map(|(id, _)| id)
            .collect()
    }

    fn only(&self, name: &str, found: &[TaskId]) -> Result<Option<TaskId>, String> {
        if found.len() > 1 {
            Err(text::ambiguous(name, found.iter().map(|id| self.path(*id))))
        } else {
            Ok(found.first().copied())
        }
    }

    /// The unfinished task at a path.
    pub fn open_task(&self, path: &str) -> Result<TaskId, String> {
        let found = self.only(path, &self.at_path(path, self.open.iter().copied()))?;
        found.ok_or_else(|| {
            text::unknown("unfinished task", path, self.open.iter().skip(1).take(200).map(|id| self.path(*id)))
        })
    }

    /// The task at a path, finished or not.
    pub fn any_task(&self, path: &str) -> Result<TaskId, String> {
        let found = self.only(path, &self.at_path(path, self.tasks.iter().map(|(id, _)| id)))?;
        found.ok_or_else(|| {
            let steps = || self.tasks.iter().skip(1).filter(|(_, task)| task.step.is_some() && !task.is_withdrawn());
            let same_step = steps().filter(|(_, task)| path.contains(&*task.name)).take(200);
            let mut paths: Vec<String> = same_step.map(|(id, _)| self.path(id)).collect();
            if paths.is_empty() {
                paths = steps().take(200).map(|(id, _)| self.path(id)).collect();
                return text::unknown("start of a step called", path, paths);
            }
            format!("this run has no `{path}`; it has {}", text::listing(paths))
        })
    }

    pub fn agent_names(&self) -> Vec<&Name> {
        let undeclared = self.agents.keys().filter(|name| !self.spec().agents.contains_key(*name));
        self.spec().agents.keys().chain(undeclared).collect()
    }

    pub fn agent_named(&self, name: &str) -> Result<Name, String> {
        let names = self.agent_names();
        let found = names
            .iter()
            .find(|agent| self.label(agent) == name)
            .or_else(|| names.iter().find(|agent| &****agent == name));
        found
            .map(|agent| (*agent).clone())
            .ok_or_else(|| text::unknown("agent", name, names.iter().map(|agent| self.label(agent))))
    }

    /// An agent, a step or a task. When an agent has a step's name and takes that step, `prefer_step` decides.
    pub fn who(&self, name: &str, prefer_step: bool) -> Result<Who, String> {
        if is_path(name) {
            return self.open_task(name).map(Who::Task);
        }
        match (self.agent_named(name), self.spec().steps.get(name)) {
            (Ok(agent), Some(step)) if self.spec().agent_of(step).is_some_and(|other| *other != agent) => {
                Err(text::ambiguous(
                    name,
                    [format!("the agent {name}"), format!("the step {name} (write {name}#N for one start of it)")],
                ))
            }
            (Ok(agent), step) if step.is_none() || !prefer_step => Ok(Who::Agent(agent)),
            (_, Some(step)) => Ok(Who::Step(step.key.clone())),
            _ if name == &*self.header.name => Ok(Who::Task(ROOT)),
            _ => self.open_task(name).map(Who::Task).map_err(|_| {
                let agents = self.agent_names().into_iter().map(|agent| self.label(agent));
                text::unknown("agent, step or task", name, agents.chain(self.spec().steps.keys().map(|key| &**key)))
            }),
        }
    }

    pub fn name_of(&self, who: &Who) -> String {
        match who {
            Who::Run => "the run".to_owned(),
            Who::Agent(agent) => self.label(agent).to_owned(),
            Who::Step(step) => step.to_string(),
            Who::Task(task) => self.exact_path(*task),
        }
    }

    /// A path that cannot be taken for the name of a step.
    pub fn exact_path(&self, task: TaskId) -> String {
        let path = self.path(task);
        if is_path(&path) || task == ROOT { path } else { format!("{path}#1") }
    }

    /// Whether a task is `who`, or works inside it.
    pub fn belongs_to(&self, task: TaskId, who: &Who) -> bool {
        match who {
            Who::Run => true,
            Who::Agent(agent) => self.tasks[task].agent.as_ref() == Some(agent),
            Who::Step(step) => self.upward(task).any(|(_, task)| task.step.as_ref() == Some(step)),
            Who::Task(above) => self.is_within(task, *above),
        }
    }

    /// The newest version of `key` or `path/key`. A bare key is the main flow's, or else the only one of that name.
    pub fn key_named(&self, name: &str) -> Result<VersionId, String> {
        if let Some((path, key)) = name.rsplit_once('/') {
            let task = self.any_task(path)?;
            let inner = self.children(task).filter(|child| self.tasks[*child].role == Role::Body);
            let scopes: Vec<&Task> = inner.chain([task]).map(|id| &self.tasks[id]).collect();
            let known = scopes.iter().flat_map(|scope| scope.keys()).map(|(key, _)| key);
            return scopes.iter().find_map(|scope| scope.key(key)).ok_or_else(|| text::unknown("key", key, known));
        }
        if let Some(version) = self.tasks[ROOT].key(name) {
            return Ok(version);
        }
        let holders: Vec<(TaskId, VersionId)> =
            self.tasks.iter().filter_map(|(id, task)| Some((id, task.key(name)?))).collect();
        let open: Vec<_> = holders.iter().copied().filter(|(id, _)| self.open.contains(id)).collect();
        match if open.is_empty() { &holders[..] } else { &open[..] } {
            [] => Err(text::unknown("key", name, self.tasks[ROOT].keys().iter().map(|(key, _)| key))),
            [(_, version)] => Ok(*version),
            several => Err(text::ambiguous(name, several.iter().map(|(id, _)| format!("{}/{name}", self.path(*id))))),
        }
    }

    /// An event number, or just before the start of a step.
    pub fn point(&self, text: &str) -> Result<Point, String> {
        let Ok(event) = text.parse::<u32>() else {
            let task = self.any_task(text)?;
            return Ok(Point { event: self.tasks[task].started.event - 1, task: Some(task) });
        };
        if event > self.now.event {
            return Err(format!("there is no event {event}; this run has {}", self.now.event));
        }
        let unanswered = self.calls.iter().find(|(_, call)| call.ended.is_none_or(|end| end.event > event));
        Ok(Point { event, task: unanswered.map(|(_, call)| call.task) })
    }
}
