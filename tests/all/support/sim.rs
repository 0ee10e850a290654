//! The engine on virtual time, with a function in place of the models.

use std::collections::HashMap;

use serde_json::Value as Json;
use swarm_tui::config::{Config, Environment, Usage};
use swarm_tui::engine::{Engine, Setup};
use swarm_tui::run::{
    Command, Delta, Effect, Ending, Fault, Header, Job, JobResult, Outcome, Paths, Record, Reply, State, TaskId,
};
use swarm_tui::swarm::{Sources, value};

use super::request::Request;

pub const CONFIG: &str = r#"
[providers.lab]
protocol = "chat"
base_url = "http://127.0.0.1:9/v1"

[providers.slow]
protocol = "chat"
base_url = "http://127.0.0.1:9/v1"
requests_per_minute = 60

[providers.claude]
protocol = "anthropic"
base_url = "http://127.0.0.1:9/v1"

[providers.gpt]
protocol = "responses"
base_url = "http://127.0.0.1:9/v1"

[prices."lab/big"]
input = 3.0
output = 15.0
cache_read = 0.3

[prices."lab/dear"]
input = 0.0
output = 100000.0

[prices."lab/small"]
context = 1000
"#;

pub fn setup() -> Setup {
    thread_local!(static SETUP: Setup = swarm_tui::cli::setup_with(Config::parse("", CONFIG).unwrap(), Environment::default()));
    SETUP.with(Setup::clone)
}

/// How long a call takes, and how it ends.
pub type Answer = (u64, Result<Reply, Fault>);
type Model = Box<dyn FnMut(&Request) -> Answer>;

pub struct Sim {
    pub engine: Engine,
    pub header: Header,
    pub records: Vec<Record>,
    pub requests: Vec<Request>,
    /// When each request went.
    pub sent_at: Vec<u64>,
    pub now: u64,
    model: Model,
    due: Vec<(u64, TaskId, Outcome)>,
}

pub fn fold(header: &Header, records: &[Record]) -> State {
    let mut state = State::new(header.clone());
    records.iter().for_each(|record| state.apply(record).unwrap());
    state
}

impl Sim {
    /// A run that has not begun, so that opening commands can be given.
    pub fn new(swarm: &str, model: impl FnMut(&Request) -> Answer + 'static) -> Self {
        Self::of(Sources::single(swarm), model)
    }

    pub fn of(sources: Sources, model: impl FnMut(&Request) -> Answer + 'static) -> Self {
        let mistakes = sources.check().1;
        assert!(mistakes.is_empty(), "{}", sources.report(mistakes, "".as_ref()));
        Self::from_events(
            Header { version: 1, id: "sim".into(), name: "lab".into(), swarm: sources, ..Header::default() },
            &[],
            model,
        )
    }

    /// Runs a swarm whose calls each take a second, until it needs a person or ends.
    pub fn run(swarm: &str, mut model: impl FnMut(&Request) -> Reply + 'static) -> Self {
        Self::new(swarm, move |request| (1000, Ok(model(request)))).go()
    }

    /// Takes over from a process that wrote these events.
    pub fn from_events(header: Header, records: &[Record], model: impl FnMut(&Request) -> Answer + 'static) -> Self {
        let mut engine = Engine::new(fold(&header, records), setup(), None);
        if !records.is_empty() && !engine.state().is_finished() {
            engine.take_over(0, Paths::default(), false);
        }
        let (now, records) = (engine.state().now.ms, records.to_vec());
        Self {
            engine,
            header,
            records,
            requests: Vec::new(),
            sent_at: Vec::new(),
            now,
            model: Box::new(model),
            due: Vec::new(),
        }
    }

    pub fn state(&self) -> &State {
        self.engine.state()
    }

    pub fn begin(mut self) -> Self {
        self.engine.begin();
        self.drain();
        self
    }

    pub fn go(self) -> Self {
        let mut sim = self.begin();
        sim.settle();
        sim
    }

    pub fn with(mut self, line: &str) -> Self {
        self.engine.command(self.now, &Command::parse(line).unwrap()).unwrap();
        self
    }

    pub fn command(&mut self, line: &str) -> Result<String, String> {
        let verdict = self.engine.command(self.now, &Command::parse(line)?);
        self.drain();
        verdict
    }

    /// Gives commands, and lets all that they allow happen.
    pub fn steer(&mut self, lines: &[&str]) {
        lines.iter().for_each(|line| drop(self.command(line).unwrap()));
        self.settle();
    }

    pub fn drain(&mut self) {
        let (records, effects) = self.engine.take().unwrap();
        self.records.extend(records);
        for effect in effects {
            match effect {
                Effect::Call(call) => {
                    let request = Request::new(&call.body, &self.requests);
                    let (took, mut result) = (self.model)(&request);
                    let usage = Usage {
                        input: request.raw.len() as u64 / 4,
                        output: 10 * u64::from(result.is_ok()),
                        ..Usage::default()
                    };
                    if let Some(reply) = result.as_mut().ok().filter(|reply| reply.text.len() > 1) {
                        let (head, rest) = reply.text.split_at(reply.text.floor_char_boundary(reply.text.len() / 2));
                        let delta = Delta { text: head.to_owned(), ..Delta::default() };
                        self.due.push((self.now + took.min(1000) / 2, call.task, Outcome::Streamed(call.call, delta)));
                        reply.text = rest.into();
                    }
                    self.due.push((
                        self.now + took,
                        call.task,
                        Outcome::Called(call.call, Box::new(Ending { result, usage: Some(usage), charged: None })),
                    ));
                    self.requests.push(request);
                    self.sent_at.push(self.now);
                }
                Effect::Job { task, ticket, job } => {
                    let (took, result) = match job {
                        Job::Program(launch) => {
                            let took = launch
                                .words
                                .get(1)
                                .filter(|_| launch.words[0] == "sleep")
                                .map_or(100, |seconds| seconds.parse::<u64>().unwrap() * 1000);
                            (took, JobResult::Exited { code: 0, stdout: launch.words.join(" "), stderr: String::new() })
                        }
                        _ => (100, JobResult::Failed("there is no such file".to_owned())),
                    };
                    self.due.push((self.now + took, task, Outcome::Worked { task, ticket, result }));
                }
                Effect::Cancel(task) => self.due.retain(|(_, of, _)| *of != task),
                other => panic!("unexpected {other:?}"),
            }
        }
    }

    /// Lets the next thing happen, if it does by `limit`.
    pub fn advance(&mut self, limit: u64) -> bool {
        let outcome =
            self.due.iter().enumerate().min_by_key(|(_, (at, ..))| *at).map(|(index, (at, ..))| (*at, Some(index)));
        let tick = self.engine.next_tick().filter(|_| !self.engine.is_idle()).map(|at| (at, None));
        let Some((at, index)) = outcome.into_iter().chain(tick).min().filter(|(at, _)| *at <= limit) else {
            return false;
        };
        self.now = self.now.max(at);
        match index {
            Some(index) => self.engine.outcome(self.now, self.due.remove(index).2),
            None => self.engine.tick(self.now),
        }
        self.drain();
        true
    }

    pub fn settle(&mut self) {
        while self.advance(u64::MAX) {}
        assert!(self.engine.is_idle(), "stuck: {}", self.why());
    }

    pub fn wait(&mut self, ms: u64) {
        let limit = self.now + ms;
        while self.advance(limit) {}
        self.now = limit;
        self.engine.tick(limit);
        self.drain();
    }

    pub fn why(&self) -> String {
        swarm_tui::insight::why(self.state(), true)
    }

    pub fn result(&self) -> Json {
        value::to_json(self.state().result().unwrap_or_else(|| panic!("unfinished: {}", self.why())))
    }

    pub fn agents(&self) -> Vec<&str> {
        self.requests.iter().map(|request| request.agent.as_str()).collect()
    }

    pub fn findings(&self) -> HashMap<&'static str, swarm_tui::insight::Finding> {
        swarm_tui::insight::findings(self.state(), true).into_iter().map(|finding| (finding.kind, finding)).collect()
    }

    /// The run as its recording's text.
    pub fn recording(&self) -> String {
        let events = self.records.iter().map(|record| serde_json::to_string(record).unwrap() + "\n");
        serde_json::to_string(&self.header).unwrap() + "\n" + &events.collect::<String>()
    }
}
