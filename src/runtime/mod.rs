//! Carries the engine's effects out on a tokio runtime, writes the recording and serves the control socket.

mod checks;
mod effects;
mod onward;
mod session;
pub mod socket;
mod start;
mod swarm_file;

pub use checks::{checked, find_swarm, script_beside};
pub use effects::make_room_for_connections;
pub use onward::{Files, Fork, Refusal, fork, resume, trial};
pub use session::{Cause, Finish, Relay, Session};
pub use start::{NewRun, start};
pub use swarm_file::{file_has_changed, plan_save};
use tokio::sync::mpsc::UnboundedSender;

use crate::engine::Engine;
use crate::run::{Command, Outcome, Verb};

/// What the person is told, or why a command was refused.
pub type Verdict = Result<String, String>;

/// Called after each write to the recording, until it returns false. It is dropped when the run's process lets go.
pub type Watcher = Box<dyn FnMut() -> bool + Send>;

type Answer = Box<dyn FnOnce(Verdict) + Send>;
type EngineInput = Box<dyn FnOnce(&mut Engine, u64) + Send>;

enum Input {
    Outcome(Outcome),
    Command { command: Command, from_afar: bool, answer: Answer },
    Watch(Watcher),
    Engine(EngineInput),
    End(Cause),
}

/// Reaches a session from any thread. Once the session has ended, whatever is sent is dropped.
#[derive(Clone)]
pub struct Handle(UnboundedSender<Input>);

impl Handle {
    fn send(&self, input: Input) {
        if let Err(unsent) = self.0.send(input)
            && let Input::Command { answer, .. } = unsent.0
        {
            answer(Err("the run is no longer live".to_owned()));
        }
    }

    /// `answer` is called once the command's events are written.
    pub fn command(&self, command: Command, answer: impl FnOnce(Verdict) + Send + 'static) {
        self.send(Input::Command { command, from_afar: false, answer: Box::new(answer) });
    }

    pub fn watch(&self, watcher: Watcher) {
        self.send(Input::Watch(watcher));
    }

    pub fn outcome(&self, outcome: Outcome) {
        self.send(Input::Outcome(outcome));
    }

    /// Calls `input` with the engine and the time, on the session's thread.
    pub fn with_engine(&self, input: impl FnOnce(&mut Engine, u64) + Send + 'static) {
        self.send(Input::Engine(Box::new(input)));
    }

    pub fn end(&self, cause: Cause) {
        self.send(Input::End(cause));
    }
}

/// Reads a command as a person typed it here, with `@file` replaced by that file's text.
pub fn read_command(line: &str) -> Result<Command, String> {
    let mut command = Command::parse(line)?;
    if let Some(path) = command.file() {
        let text = crate::files::read_text(path.as_ref())?;
        let is_plain_text = command.verb == Verb::Set
            && !path.ends_with(".json")
            && serde_json::from_str::<serde::de::IgnoredAny>(&text).is_err();
        command.rest = if is_plain_text {
            serde_json::Value::from(text).to_string()
        } else {
            text.trim_end_matches('\n').to_owned()
        };
    }
    Ok(command)
}

pub fn unix_ms() -> u64 {
    jiff::Timestamp::now().as_millisecond() as u64
}
