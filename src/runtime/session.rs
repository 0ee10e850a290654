//! One process's part of a run: inputs go to the engine, its events to the recording, and only then do effects start.

use std::path::Path;
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::{Instant, sleep_until};

use super::effects::Performer;
use super::{Answer, Handle, Input, Verdict, Watcher, socket, swarm_file};
use crate::engine::{Engine, Setup};
use crate::recording::Writer;
use crate::run::{Command, Effect, Record, State, Verb};

/// How many inputs may share one write.
const INPUTS_A_WRITE: usize = 1024;

/// Why a session ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The run finished, or nothing can go on without a person.
    Idle,
    Stopped,
    Signal(i32),
    /// The recording could not be written.
    Broken(String),
}

pub struct Finish {
    pub state: State,
    pub cause: Cause,
}

/// Takes the place of the providers, for a tapped program.
pub trait Relay: Send {
    /// Called inside the runtime, before any effect.
    fn start(&mut self, handle: Handle) -> Result<(), String>;
    fn perform(&mut self, effect: Effect);
    /// True if the program has been told, and the session should wait for it to end.
    fn forward(&mut self, cause: &Cause) -> bool;
}

type Observer = Box<dyn FnMut(&State, &[Record]) + Send>;
/// Makes or opens the recording, once nothing can refuse the run any more.
pub(super) type Opener = Box<dyn FnOnce() -> Result<Option<Writer>, String> + Send>;

pub struct Session {
    pub(super) engine: Engine,
    pub setup: Setup,
    /// It waits for a person when nothing else can go on.
    pub stays: bool,
    /// The pace of a script that sets none.
    pub pace: Option<u32>,
    pub relay: Option<Box<dyn Relay>>,
    /// Sees each batch of events once it is written.
    pub observer: Option<Observer>,
    opener: Option<Opener>,
    unwritten: Option<swarm_file::Save>,
    writer: Option<Writer>,
    listener: Option<socket::Listener>,
    handle: Handle,
    inputs: UnboundedReceiver<Input>,
    watchers: Vec<Watcher>,
    answers: Vec<(Answer, Verdict)>,
    ending: Option<Cause>,
    /// Why a tapped program's recording stopped short.
    unrecorded: Option<String>,
}

impl Session {
    pub(super) fn new(engine: Engine, setup: Setup, opener: Opener) -> Self {
        let (sender, inputs) = unbounded_channel();
        Self {
            engine,
            setup,
            stays: false,
            pace: None,
            relay: None,
            observer: None,
            opener: Some(opener),
            unwritten: None,
            writer: None,
            listener: None,
            handle: Handle(sender),
            inputs,
            watchers: Vec::new(),
            answers: Vec::new(),
            ending: None,
            unrecorded: None,
        }
    }

    pub fn state(&self) -> &State {
        self.engine.state()
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Applies a command before anything has started or been written.
    pub fn command(&mut self, command: Command) -> Verdict {
        self.apply(self.state().now.ms, command)
    }

    /// Requires the keys that the run needs, once its opening commands have had their say.
    pub fn check_keys(&self) -> Result<(), String> {
        if self.state().is_finished() { Ok(()) } else { super::checks::check_keys(&self.engine, self.state().spec()) }
    }

    /// Takes an edited swarm file in before anything starts.
    pub fn take_in(&mut self, path: &Path) -> Result<(), String> {
        let now_ms = self.state().now.ms;
        swarm_file::take_in(&mut self.engine, now_ms, &self.setup, path).map(drop)
    }

    fn apply(&mut self, now_ms: u64, mut command: Command) -> Verdict {
        self.setup.secrets.blank(&mut command.rest);
        match command.verb {
            Verb::Print | Verb::History => crate::insight::query(self.state(), &command),
            Verb::Save | Verb::Reload if self.unwritten.is_some() => {
                Err("an earlier -x save is not written yet; save last".to_owned())
            }
            Verb::Save => {
                let mut save = swarm_file::plan_save(self.state(), &self.setup)?;
                let (said, sources) = (save.said.clone(), save.sources.take());
                // A later opening command may yet be refused, and then nothing may have changed.
                if self.opener.is_some() {
                    self.unwritten = Some(save)
                } else {
                    save.write()?
                }
                sources.into_iter().for_each(|sources| self.engine.saved(now_ms, sources));
                Ok(said)
            }
            Verb::Reload => swarm_file::reload(&mut self.engine, now_ms, &self.setup),
            Verb::Stop => {
                self.end(Cause::Stopped);
                Ok("stopping".to_owned())
            }
            _ => self.engine.command(now_ms, &command),
        }
    }

    fn end(&mut self, cause: Cause) {
        if !self.relay.as_mut().is_some_and(|relay| relay.forward(&cause)) {
            self.ending.get_or_insert(cause);
        }
    }

    /// Opens the recording and the control socket. Gives the recording's path, which a trial does not have.
    pub fn open(&mut self) -> Result<Option<&Path>, String> {
        if let Some(opener) = self.opener.take() {
            self.writer = opener()?;
            self.unwritten.take().map_or(Ok(()), |save| save.write())?;
            if let Some(writer) = &self.writer {
                writer.enrol(self.engine.state())?;
                self.listener = Some(socket::Listener::bind(writer.file())?);
            }
        }
        Ok(self.writer.as_ref().map(|writer| &*writer.path))
    }

    /// Runs on this thread until the session ends.
    pub fn run(mut self) -> Finish {
        let runtime = self.open().map(drop).and_then(|()| {
            tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(|error| error.to_string())
        });
        let mut cause = runtime.map_or_else(Cause::Broken, |runtime| {
            let cause = runtime.block_on(self.drive()).unwrap_or_else(Cause::Broken);
            // This drops every call and job, and with a job goes its process group.
            runtime.shutdown_timeout(Duration::from_millis(200));
            cause
        });
        self.listener = None;
        if let Some(writer) = self.writer.take().filter(|_| !matches!(cause, Cause::Broken(_))) {
            cause = writer.close(self.engine.state()).map_or_else(Cause::Broken, |()| cause);
        }
        self.inputs.close();
        while let Ok(input) = self.inputs.try_recv() {
            if let Input::Command { answer, .. } = input {
                answer(Err("the run is no longer live".to_owned()));
            }
        }
        Finish { state: self.engine.state().clone(), cause: self.unrecorded.map_or(cause, Cause::Broken) }
    }

    async fn drive(&mut self) -> Result<Cause, String> {
        let (began, offset) = (Instant::now(), self.state().now.ms);
        let now = || offset + began.elapsed().as_millis() as u64;
        let syncer = self.writer.as_ref().map(Writer::syncer);
        let mut performer = Performer::new(self.state(), &self.setup, self.pace, syncer, self.handle())?;
        self.listener.as_ref().map_or(Ok(()), |listener| listener.serve(self.handle()))?;
        self.relay.as_mut().map_or(Ok(()), |relay| relay.start(self.handle.clone()))?;
        if self.ending.is_none() {
            self.engine.begin();
        }
        let mut timer = std::pin::pin!(sleep_until(began));
        loop {
            match &self.ending {
                Some(Cause::Broken(why)) => return Err(why.clone()),
                Some(Cause::Signal(number)) => self.engine.stop(now(), &format!("signal {number}")),
                Some(_) => self.engine.stop(now(), "a person stopped it"),
                None => {}
            }
            let effects = self.write()?;
            let waits_for_nobody = !self.stays
                && self.engine.is_idle()
                && (self.relay.is_none() || self.state().status(true) != crate::run::Status::Running);
            if let Some(cause) =
                self.ending.take().or((self.state().is_finished() || waits_for_nobody).then_some(Cause::Idle))
            {
                return Ok(cause);
            }
            for effect in effects {
                match &mut self.relay {
                    Some(relay) => relay.perform(effect),
                    None => performer.perform(effect),
                }
            }
            let tick = self.engine.next_tick();
            if tick.is_some_and(|at| at <= now()) {
                tokio::task::yield_now().await;
                self.engine.tick(now());
            } else {
                let due = tick.map(|at| began + Duration::from_millis(at - offset));
                due.filter(|due| *due != timer.deadline()).inspect(|due| timer.as_mut().reset(*due));
                tokio::select! {
                    Some(input) = self.inputs.recv() => self.take(input, now(), &mut performer),
                    () = &mut timer, if due.is_some() => self.engine.tick(now()),
                }
            }
            for _ in 0..INPUTS_A_WRITE {
                let Ok(input) = self.inputs.try_recv() else { break };
                self.take(input, now(), &mut performer);
            }
        }
    }

    fn take(&mut self, input: Input, now_ms: u64, performer: &mut Performer) {
        match input {
            Input::Outcome(outcome) => {
                performer.note(self.engine.state(), &outcome);
                self.engine.outcome(now_ms, outcome);
            }
            Input::Command { command, from_afar, answer } => {
                let steers = from_afar && !command.verb.only_reads();
                let verdict = self.apply(now_ms, command);
                self.stays |= steers && verdict.is_ok();
                self.answers.push((answer, verdict));
            }
            Input::Watch(mut watcher) => self.watchers.extend(watcher().then_some(watcher)),
            Input::Engine(input) => input(&mut self.engine, now_ms),
            Input::End(cause) => self.end(cause),
        }
    }

    /// Writes the engine's events, tells whoever waits for that, and gives the effects that may now start.
    fn write(&mut self) -> Result<Vec<Effect>, String> {
        let (records, effects) =
            self.engine.take().map_err(|damage| format!("the run cannot go on from this state: {damage}"))?;
        if !records.is_empty() {
            match self.writer.as_mut().map_or(Ok(()), |writer| writer.append(&records)) {
                // A fault in observing must not break a tapped program.
                Err(why) if self.relay.is_some() => (self.writer, self.unrecorded) = (None, Some(why)),
                written => written?,
            }
            self.observer.iter_mut().for_each(|observer| observer(self.engine.state(), &records));
            self.watchers.retain_mut(|watcher| watcher());
        }
        self.answers.drain(..).for_each(|(answer, verdict)| answer(verdict));
        Ok(effects)
    }
}
