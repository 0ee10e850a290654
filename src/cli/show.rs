//! `show`.

use super::Exit;
use super::output::{exactly, print, print_json};
use crate::run::State;
use crate::{insight, recording, runtime, text};

#[derive(clap::Args)]
pub struct Show {
    run: String,
    /// Status, tasks, blackboard, spend, messages and findings as JSON
    #[arg(long, group = "form")]
    json: bool,
    /// One JSON line for each model call, with its exact request
    #[arg(long, group = "form")]
    calls: bool,
    /// One self-contained page
    #[arg(long, group = "form")]
    html: bool,
    /// As it stood at an event number, or just before STEP#N
    #[arg(long, value_name = "POINT")]
    at: Option<String>,
}

/// A run's state now or at a point, and whether a process was running it then.
pub fn state_of(run: &str, at: Option<&str>) -> Result<(State, bool), String> {
    let recording = recording::locate(run)?;
    let live = recording.is_live();
    let mut state = match at {
        None => recording.load()?,
        Some(at) => {
            let timeline = recording::Timeline::whole(recording)?;
            match timeline.head.point(at)?.event {
                event if event < timeline.head.now.event => return Ok((timeline.at_event(event).state, true)),
                _ => timeline.head,
            }
        }
    };
    if live && !state.is_finished() {
        state.pass_time(runtime::unix_ms().saturating_sub(state.epoch_ms));
    }
    Ok((state, live))
}

impl Show {
    pub fn run(self) -> Exit {
        let (state, live) = state_of(&self.run, self.at.as_deref())?;
        let state = std::mem::ManuallyDrop::new(state);
        match self {
            Self { json: true, .. } => print_json(&insight::summary_json(&state, live)),
            Self { html: true, .. } => print(insight::html(&state, live)),
            Self { calls: true, .. } => exactly(|out| {
                state
                    .calls
                    .iter()
                    .try_for_each(|(call, _)| writeln!(out, "{}", text::inert_json(&insight::call_json(&state, call))))
            }),
            _ => print(insight::markdown(&state, live)),
        }
    }
}
