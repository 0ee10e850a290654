//! Decides what happens next. An input goes in with its time; events and effects come out.
//!
//! The engine has no clock, socket or thread. It looks at one task at a time and emits the next fact about it, so it
//! can go on from the state after any event. Its own queues and indexes are only shortcuts, rebuilt from that state.

mod advance;
mod baseline;
mod breakpoints;
mod budget;
mod call;
mod commands;
mod compose;
mod edits;
mod flow;
mod gates;
mod group;
mod leaf;
mod pack;
mod reload;
mod reuse;
mod tapped;
mod team;
mod tool_specs;
mod tools;
mod turn;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

pub use compose::{Draft, Preview, Tokens};
pub use reload::{Saving, saving};

use crate::config::{Config, Environment, Protocol, Provider, Secrets};
use crate::run::{
    Amendment, CallId, Damage, Effect, Event, Outcome, Paths, Record, Request, State, TaskId, Totals, Wait, Who,
};
use crate::text::Name;

/// How many tasks are looked at for one input. A swarm that only computes must still let commands in.
const ADVANCES_AN_INPUT: usize = 2048;

/// What the engine needs to know of the world. The encoders stand above it, so they are handed in.
#[derive(Clone)]
pub struct Setup {
    pub config: Arc<Config>,
    pub env: Arc<Environment>,
    pub secrets: Arc<Secrets>,
    pub encode: fn(&Request, &Provider) -> String,
    pub amend: fn(Protocol, &str, Amendment) -> String,
}

/// Runs one task alone, changing nothing outside.
#[derive(Clone, Copy, Debug)]
pub struct Trial {
    pub task: TaskId,
    pub runs_programs: bool,
}

/// What tasks line up for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Queue {
    Account(Who),
    Provider(Name),
    /// The first of several identical requests.
    Twin(u64),
    /// A place among the items of this `each`.
    Items(TaskId),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Alarm {
    Task(TaskId),
    Provider(Name),
}

/// Why a task cannot go on just now.
enum Stall {
    Wait(Wait),
    Queue(Queue, Wait),
    /// An error that `on_error` may skip.
    Error(String),
}

impl From<String> for Stall {
    fn from(message: String) -> Self {
        Self::Error(message)
    }
}

impl From<Wait> for Stall {
    fn from(wait: Wait) -> Self {
        Self::Wait(wait)
    }
}

type Progress<T = ()> = Result<T, Stall>;

pub struct Engine {
    state: State,
    setup: Setup,
    packer: pack::Packer,
    records: Vec<Record>,
    effects: Vec<Effect>,
    ready: VecDeque<TaskId>,
    queues: HashMap<Queue, VecDeque<TaskId>>,
    /// Queues whose first task may now have a place.
    thawed: Vec<Queue>,
    alarms: BTreeSet<(u64, Alarm)>,
    /// The earliest time of each provider's next call.
    not_before: HashMap<Name, u64>,
    rerouting: Vec<TaskId>,
    /// The job that each task has in flight.
    tickets: HashMap<TaskId, u32>,
    listing: Vec<Name>,
    cached_calls: HashMap<u64, CallId>,
    cached_tools: HashMap<String, TaskId>,
    /// A tapped program's tool calls that have no result yet, by id.
    open_tools: HashMap<String, TaskId>,
    withheld: Vec<TaskId>,
    reuse: reuse::Reuse,
    baseline: Option<baseline::Baseline>,
    trial: Option<Trial>,
    /// What earlier tries of a trial have drawn on each account.
    earlier_spend: HashMap<Who, Totals>,
    /// Until [`Engine::begin`], commands apply and nothing starts.
    opening: bool,
    broken: Option<Damage>,
}

impl Engine {
    pub fn new(state: State, setup: Setup, trial: Option<Trial>) -> Self {
        let mut engine = Self {
            setup,
            packer: pack::Packer::default(),
            records: Vec::new(),
            effects: Vec::new(),
            ready: VecDeque::new(),
            queues: HashMap::new(),
            thawed: Vec::new(),
            alarms: BTreeSet::new(),
            not_before: HashMap::new(),
            rerouting: Vec::new(),
            tickets: HashMap::new(),
            listing: Vec::new(),
            cached_calls: HashMap::new(),
            cached_tools: HashMap::new(),
            open_tools: HashMap::new(),
            withheld: Vec::new(),
            reuse: reuse::Reuse::of(&state),
            baseline: None,
            trial,
            earlier_spend: HashMap::new(),
            opening: true,
            broken: None,
            state,
        };
        engine.index_caches();
        engine
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// Takes over a run from a process that has gone: whatever that had in flight is closed.
    pub fn take_over(&mut self, unix_ms: u64, paths: Paths, from_elsewhere: bool) {
        self.cut_all("the process ended");
        self.emit(Event::Resumed { unix_ms, paths: Box::new(paths), from_elsewhere });
    }

    /// Makes the run a fork of itself. `afresh` is the path of the task whose calls must really be made.
    pub fn fork(&mut self, at: String, afresh: Option<String>) {
        self.cut_all("the process ended");
        self.emit(Event::Forked { at, afresh: afresh.map(Into::into) });
        self.reuse = reuse::Reuse::default();
    }

    /// Lets the run start, after any opening commands. Tasks that had failed are tried again.
    pub fn begin(&mut self) {
        self.opening = false;
        for task in self.state.open.clone() {
            if let Some(Wait::Error { cause, .. }) = self.state.tasks[task].wait()
                && *cause != crate::run::ErrorCause::CutProgram
            {
                self.emit(Event::Released { task });
            }
        }
        self.wake_all();
        self.settle();
    }

    pub fn outcome(&mut self, now_ms: u64, outcome: Outcome) {
        self.state.pass_time(now_ms);
        match outcome {
            Outcome::Streamed(call, delta) => self.streamed(call, delta),
            Outcome::Called(call, ending) => self.called(call, *ending),
            Outcome::Worked { task, ticket, result } => {
                if self.tickets.get(&task) == Some(&ticket) {
                    self.tickets.remove(&task);
                    self.worked(task, result);
                }
            }
            Outcome::Listed(server, tools) => self.listed(server, tools),
        }
        self.settle();
    }

    /// Lets time pass. Call it at [`Engine::next_tick`].
    pub fn tick(&mut self, now_ms: u64) {
        self.state.pass_time(now_ms);
        while self.alarms.first().is_some_and(|(at, _)| *at <= self.state.now.ms) {
            match self.alarms.pop_first() {
                Some((_, Alarm::Task(task))) => self.ready.push_back(task),
                Some((_, Alarm::Provider(provider))) => self.thawed.push(Queue::Provider(provider)),
                None => {}
            }
        }
        self.settle();
    }

    pub fn next_tick(&self) -> Option<u64> {
        if self.has_backlog() { Some(self.state.now.ms) } else { self.alarms.first().map(|(at, _)| *at) }
    }

    fn has_backlog(&self) -> bool {
        !self.ready.is_empty() || !self.thawed.is_empty() || !self.reuse.pending.is_empty()
    }

    /// Nothing will happen without a person.
    pub fn is_idle(&self) -> bool {
        match self.trial {
            _ if self.has_backlog() => false,
            Some(trial) => self.state.open_within(trial.task).iter().all(|task| {
                self.state.tasks[*task]
                    .wait()
                    .is_none_or(|wait| wait.needs_a_person() || matches!(wait, Wait::Behind(_)))
            }),
            None => !self.state.is_active(),
        }
    }

    /// Closes whatever is in flight, because the process is ending.
    pub fn stop(&mut self, now_ms: u64, why: &str) {
        self.state.pass_time(now_ms);
        if !self.state.is_finished() {
            self.cut_all(why);
            self.emit(Event::Stopped { why: why.to_owned() });
            self.ready.clear();
            self.thawed.clear();
            self.close_input();
        }
    }

    /// The events and effects so far. The events must be written before the effects start.
    pub fn take(&mut self) -> Result<(Vec<Record>, Vec<Effect>), Damage> {
        self.broken
            .take()
            .map_or_else(|| Ok((std::mem::take(&mut self.records), std::mem::take(&mut self.effects))), Err)
    }

    fn emit(&mut self, event: Event) {
        let record = Record { t: self.state.now.ms, more: true, event };
        match self.state.apply(&record) {
            Ok(()) => self.records.push(record),
            Err(damage) => drop(self.broken.get_or_insert(damage)),
        }
    }

    fn close_input(&mut self) {
        self.records.last_mut().into_iter().for_each(|last| last.more = false);
    }

    /// Looks at every unfinished task again, after a change that may have freed any of them.
    fn wake_all(&mut self) {
        self.queues.clear();
        self.thawed.clear();
        self.ready = self.state.open.iter().copied().collect();
        let is_rerouted =
            |task: &TaskId| self.state.tasks[*task].work.as_ref().is_some_and(|work| work.reroute.is_some());
        self.rerouting = self.ready.iter().copied().filter(is_rerouted).collect();
    }

    /// Works until every task waits for something.
    fn settle(&mut self) {
        // What is decided while opening must all be seen by the next opening command.
        for _ in 0..if self.opening { usize::MAX } else { ADVANCES_AN_INPUT } {
            if self.broken.is_some() {
                break;
            } else if let Some(queue) = self.thawed.pop() {
                self.serve(queue);
            } else if let Some(task) = self.ready.pop_front() {
                self.advance(task, None);
            } else if !self.replay_one() && !self.carry_out_a_reroute() {
                break;
            }
        }
        if !self.opening {
            self.close_input();
        }
    }

    /// Gives the first task of a queue its turn, and the next one its own if the first got through.
    fn serve(&mut self, queue: Queue) {
        let Some(task) = self.queues.get_mut(&queue).and_then(VecDeque::pop_front) else {
            return drop(self.queues.remove(&queue));
        };
        self.advance(task, Some(&queue));
        if self.queues.get(&queue).and_then(VecDeque::front) != Some(&task) {
            self.thawed.push(queue);
        }
    }

    fn thaw(&mut self, queue: Queue) {
        if self.queues.contains_key(&queue) {
            self.thawed.push(queue);
        }
    }
}
