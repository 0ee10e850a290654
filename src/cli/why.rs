//! `why`.

use super::Exit;
use super::output::{print_json, print_line};
use crate::insight;

#[derive(clap::Args)]
pub struct Why {
    run: String,
    /// The unfinished tasks and the findings as JSON
    #[arg(long)]
    json: bool,
    /// As it stood at an event number, or just before STEP#N
    #[arg(long, value_name = "POINT")]
    at: Option<String>,
}

impl Why {
    pub fn run(self) -> Exit {
        let (state, live) = super::show::state_of(&self.run, self.at.as_deref())?;
        // The process is about to end, and freeing a large run piece by piece takes a while.
        let state = std::mem::ManuallyDrop::new(state);
        if self.json { print_json(&insight::why_json(&state, live)) } else { print_line(&insight::why(&state, live)) }
    }
}
