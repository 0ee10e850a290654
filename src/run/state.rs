//! Everything that is known about a run at one moment.

use std::borrow::Borrow;
use std::hash::Hash;
use std::sync::Arc;

use indexmap::IndexMap;

use super::{
    AgentRecord, Call, CallId, Control, Field, Group, Header, Message, MessageId, Moment, Offer, OfferId, Paths,
    Priority, ROOT, Role, Second, Standing, Start, StepRecord, Table, Task, TaskId, TaskKind, TextId, Texts, ToolCall,
    ToolSpec, Totals, Version, VersionId, Who, Writer,
};
use crate::swarm::{Agent, Limit, Sources, Step, Swarm, Template, Value};
use crate::text::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Running,
    Paused,
    Held,
    Stopped,
    Finished,
}

impl Status {
    pub fn word(self) -> &'static str {
        ["running", "paused", "held", "stopped", "finished"][self as usize]
    }
}

/// A swarm with the text that it was read from.
#[derive(Debug)]
pub struct Loaded {
    pub sources: Sources,
    pub spec: Swarm,
}

impl Loaded {
    pub fn new(sources: &Sources) -> Arc<Self> {
        Arc::new(Self { sources: sources.clone(), spec: sources.parse().0 })
    }
}

impl PartialEq for Loaded {
    fn eq(&self, other: &Self) -> bool {
        self.sources == other.sources
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct FileChange {
    pub task: TaskId,
    pub path: Name,
    pub before: Option<TextId>,
    pub at: Moment,
}

/// Something that happened to the run as a whole.
#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    pub at: Moment,
    pub kind: NoteKind,
    pub text: Arc<str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoteKind {
    Command,
    Breakpoint,
    Warning,
    Process,
}

/// Cloning is cheap, and the clone shares its data.
#[derive(Clone, Debug, PartialEq)]
pub struct State {
    pub header: Arc<Header>,
    pub swarm: Arc<Loaded>,
    pub paths: Arc<Paths>,
    pub now: Moment,
    /// Added to a time in the run, this gives milliseconds since 1970.
    pub epoch_ms: u64,
    pub(super) paused_ms: u64,
    pub stopped: bool,
    pub tasks: Table<TaskId, Task>,
    pub open: imbl::OrdSet<TaskId>,
    pub(super) standings: [u32; 6],
    pub skipped: imbl::Vector<TaskId>,
    pub calls: Table<CallId, Call>,
    pub texts: Texts,
    pub versions: Table<VersionId, Version>,
    pub messages: Table<MessageId, Message>,
    pub(super) mail: imbl::OrdSet<(TaskId, Name, Priority, MessageId)>,
    pub control: Arc<Control>,
    pub interventions: u32,
    pub notes: imbl::Vector<Note>,
    pub total: Totals,
    /// What a fork's parent had spent.
    pub inherited: Totals,
    /// That, with what reused replies first cost. Templates count it, so that a run takes the same routes when it is free.
    pub(super) carried: Totals,
    pub offers: Table<OfferId, Option<Arc<Offer>>>,
    /// The path of the task that a fork was made at.
    pub afresh: Option<Name>,
    /// How many events came from a parent.
    pub forked_at: Option<u32>,
    pub agents: Arc<IndexMap<Name, AgentRecord>>,
    pub models: Arc<IndexMap<Name, Totals>>,
    pub(super) windows: Arc<IndexMap<Name, u64>>,
    pub steps: Arc<IndexMap<Name, StepRecord>>,
    pub seconds: imbl::Vector<Second>,
    pub servers: Arc<IndexMap<Name, Vec<ToolSpec>>>,
    pub file_changes: imbl::Vector<FileChange>,
    /// The agent's task that last wrote each file.
    pub file_holders: imbl::HashMap<Name, TaskId>,
    pub output: imbl::Vector<Arc<str>>,
    pub(super) names: imbl::HashMap<Name, ()>,
    pub(super) author_lists: imbl::HashMap<Arc<[Name]>, ()>,
}

impl State {
    pub fn new(header: Header) -> Self {
        let kind = if header.tap.is_some() { TaskKind::Program } else { TaskKind::Flow };
        let mut root = Task::new(
            &Start::new(ROOT, ROOT, kind, &header.name, Role::Body),
            header.name.clone(),
            1,
            Moment::default(),
        );
        (root.parent, root.group) = (None, Some(Box::new(Group::default())));
        let mut state = Self {
            swarm: Loaded::new(&header.swarm),
            paths: Arc::new(header.paths.clone()),
            now: Moment::default(),
            epoch_ms: header.started_unix_ms,
            paused_ms: 0,
            stopped: false,
            tasks: Table::default(),
            open: imbl::OrdSet::unit(ROOT),
            standings: [0; 6],
            skipped: Default::default(),
            calls: Table::default(),
            texts: Texts::default(),
            versions: Table::default(),
            messages: Table::default(),
            mail: Default::default(),
            control: Arc::default(),
            interventions: 0,
            notes: Default::default(),
            total: Totals::default(),
            inherited: Totals::default(),
            carried: Totals::default(),
            offers: Table::default(),
            afresh: None,
            forked_at: None,
            agents: Arc::default(),
            models: Arc::default(),
            windows: Arc::default(),
            steps: Arc::default(),
            seconds: Default::default(),
            servers: Arc::default(),
            file_changes: Default::default(),
            file_holders: Default::default(),
            output: Default::default(),
            names: Default::default(),
            author_lists: Default::default(),
            header: Arc::new(header),
        };
        state.tasks.push(root);
        for (key, value) in &state.header.clone().inputs {
            state.write(ROOT, key, value.clone(), Writer::Given, Default::default());
        }
        state
    }

    /// A run that has not begun, with the names and the breakpoints that this one has now.
    pub fn blank(&self) -> Self {
        let control = Control {
            breakpoints: self.control.breakpoints.clone(),
            breakpoints_made: self.control.breakpoints_made,
            ..Control::default()
        };
        let agents = self.agents.keys().map(|agent| (agent.clone(), AgentRecord::default())).collect();
        let (swarm, servers) = (self.swarm.clone(), self.servers.clone());
        Self {
            swarm,
            servers,
            control: Arc::new(control),
            agents: Arc::new(agents),
            ..Self::new(Header::clone(&self.header))
        }
    }

    /// The one copy of a name, since each event that is read brings its own.
    pub(super) fn shared(&mut self, name: &Name) -> Name {
        interned(&mut self.names, name, || name.clone())
    }

    pub fn spec(&self) -> &Swarm {
        &self.swarm.spec
    }

    pub fn is_tapped(&self) -> bool {
        self.header.tap.is_some()
    }

    pub fn is_finished(&self) -> bool {
        self.tasks[ROOT].ended.is_some()
    }

    pub fn result(&self) -> Option<&Value> {
        self.tasks[ROOT].value.as_ref()
    }

    /// How many unfinished tasks stand so.
    pub fn count(&self, standing: Standing) -> u32 {
        self.standings[standing as usize]
    }

    /// Something will happen without a person.
    pub fn is_active(&self) -> bool {
        self.count(Standing::Busy) + self.count(Standing::Queued) > 0
    }

    /// `live` says whether a process is running it at this moment.
    pub fn status(&self, live: bool) -> Status {
        let held = self.count(Standing::Held) + self.count(Standing::Failed) > 0;
        match (self.is_active(), self.control.pause) {
            _ if self.is_finished() => Status::Finished,
            (active, _) if self.stopped || (active && !live) => Status::Stopped,
            (false, _) if held => Status::Held,
            (_, Some(_)) => Status::Paused,
            (false, None) if self.count(Standing::Paused) > 0 => Status::Paused,
            _ if live => Status::Running,
            _ => Status::Stopped,
        }
    }

    /// The run's clock with pauses taken out.
    pub fn unpaused_ms(&self) -> u64 {
        self.now.ms.saturating_sub(self.paused_ms)
    }

    /// A task, its parent, and so on up.
    pub fn upward(&self, task: TaskId) -> impl Iterator<Item = (TaskId, &Task)> {
        let row = |id| (id, &self.tasks[id]);
        std::iter::successors(Some(row(task)), move |(_, task)| task.parent.map(row))
    }

    pub fn is_within(&self, task: TaskId, ancestor: TaskId) -> bool {
        self.upward(task).any(|(id, _)| id == ancestor)
    }

    /// Newest first.
    pub fn children(&self, task: TaskId) -> impl Iterator<Item = TaskId> {
        let last = self.tasks[task].group.as_ref().and_then(|group| group.last_child);
        std::iter::successors(last, |child| self.tasks[*child].previous_sibling)
    }

    /// Newest first.
    pub fn open_children(&self, task: TaskId) -> impl Iterator<Item = TaskId> {
        let open = self.children(task).filter(|child| self.tasks[*child].work.is_some());
        open.take(self.tasks[task].open_children() as usize)
    }

    /// An unfinished task and those inside it, each after its parent.
    pub fn open_within(&self, task: TaskId) -> Vec<TaskId> {
        let mut found = vec![task];
        for index in 0.. {
            let Some(&next) = found.get(index) else { break };
            found.extend(self.open_children(next));
        }
        found
    }

    pub fn step_of(&self, task: TaskId) -> Option<&Step> {
        self.spec().steps.get(self.tasks[task].step.as_ref()?)
    }

    /// The step that a task is, or that it works for.
    pub fn step_above(&self, task: TaskId) -> Option<&Name> {
        self.upward(task).find_map(|(_, task)| task.step.as_ref())
    }

    pub fn agent_of(&self, task: TaskId) -> Option<&Agent> {
        self.spec().agents.get(self.tasks[task].agent.as_ref()?)
    }

    /// The tool call that a task answers.
    pub fn tool_call(&self, task: TaskId) -> Option<&ToolCall> {
        let Role::Answer(call, index) = self.tasks[task].role else { return None };
        self.calls[call].tools().get(index as usize)
    }

    /// The task, its step and its agent: the order in which edits apply.
    pub fn identities(&self, task: TaskId) -> impl Iterator<Item = Who> + use<> {
        let row = &self.tasks[task];
        [Some(Who::Task(task)), row.step.clone().map(Who::Step), row.agent.clone().map(Who::Agent)]
            .into_iter()
            .flatten()
    }

    pub fn edit(&self, who: Who, field: Field) -> Option<&Template> {
        self.control.edits.get(&(who, field)).map(|typed| &*typed.0)
    }

    /// The edit in force for a task. One made to a group's task reaches its items and members.
    pub fn edit_for(&self, task: TaskId, field: Field) -> Option<&Template> {
        if self.control.edits.is_empty() {
            return None;
        }
        let row = &self.tasks[task];
        let group = row.parent.filter(|_| matches!(row.role, Role::Item(_) | Role::Member)).map(Who::Task);
        let mut order = self.identities(task);
        order.next().into_iter().chain(group).chain(order).find_map(|who| self.edit(who, field))
    }

    /// A model's context window in tokens, where it is known.
    pub fn window(&self, model: &str) -> Option<u64> {
        self.windows.get(model).copied()
    }

    /// What an agent is called on the screen.
    pub fn label<'s>(&'s self, agent: &'s Name) -> &'s str {
        self.edit(Who::Agent(agent.clone()), Field::Label).map_or(agent, |label| &label.source)
    }

    /// A limit as set for `who` alone. The run has every limit, except a tapped program's, which has only those set.
    pub fn limit(&self, who: &Who, limit: Limit) -> Option<f64> {
        let spec = self.spec();
        self.control.limits.get(&(who.clone(), limit)).copied().or_else(|| match who {
            // A cap on cost says nothing of a model with no price, so it brings the one on tokens with it.
            Who::Run if self.is_tapped() && limit == Limit::Tokens => {
                self.limit(who, Limit::Cost).map(|_| limit.default_value())
            }
            Who::Run => spec.files.first().map(|file| file.limits.get(limit).unwrap_or(limit.default_value())),
            Who::Agent(agent) => spec.agents.get(agent)?.limits.get(limit),
            Who::Step(step) => match spec.steps.get(step)?.kind {
                crate::swarm::Kind::Swarm { file, .. } => spec.files[file].limits.get(limit),
                _ => None,
            },
            Who::Task(_) => None,
        })
    }
}

/// The copy that a pool already has of something, or else a new one, which it keeps.
pub(super) fn interned<T, K>(pool: &mut imbl::HashMap<T, ()>, like: &K, new: impl FnOnce() -> T) -> T
where
    T: Clone + Eq + Hash + Borrow<K>,
    K: Eq + Hash + ?Sized,
{
    pool.get_key_value(like).map(|(known, ())| known.clone()).unwrap_or_else(|| {
        let made = new();
        pool.insert(made.clone(), ());
        made
    })
}
