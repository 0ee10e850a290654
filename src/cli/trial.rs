//! `try`.

use super::drive::apply;
use super::output::{print, print_json};
use super::{Exit, setup};
use crate::run::{Standing, State, TaskId};
use crate::swarm::value;
use crate::{insight, recording, runtime, text};

#[derive(clap::Args)]
pub struct Try {
    run: String,
    /// The step to try: STEP or STEP#N
    #[arg(long, value_name = "POINT")]
    at: String,
    /// How many times
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,
    /// An edit to apply first; may be repeated
    #[arg(short = 'x', value_name = "COMMAND")]
    commands: Vec<String>,
    /// Let the step run its programs and MCP servers
    #[arg(long)]
    run_programs: bool,
    /// Go on from a recording that was made elsewhere
    #[arg(long)]
    trust: bool,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
}

fn outcome(state: &State, task: TaskId) -> String {
    let cause = || insight::causes(state).into_iter().find(|cause| state.is_within(*cause, task)).unwrap_or(task);
    match &state.tasks[task] {
        row if row.ended.is_some() => insight::transcript::Block::Value(task).text(state).to_string(),
        _ => match state.tasks[cause()].wait() {
            Some(crate::run::Wait::Approval(what)) => format!("(not run: {what}; --run-programs allows it)"),
            _ => format!("(no value: it waits for {})", insight::waiting_for(state, cause())),
        },
    }
}

impl Try {
    pub fn run(self) -> Exit {
        let trials = runtime::trial(&recording::locate(&self.run)?, &self.at, self.trust, self.run_programs, setup()?)?;
        let (whole, task) = (&trials.whole, trials.trial.task);
        let (mut code, mut spent, mut values) = (0, crate::run::Totals::default(), Vec::new());
        let mut tries = Vec::new();
        let show = |title: String, state: &State| {
            if self.json { Ok(0) } else { print([format!("== {title}\n{}\n\n", outcome(state, task).trim_end())]) }
        };
        for number in 1..=self.repeat {
            let mut session = trials.session(&tries);
            apply(&mut session, &self.commands)?;
            if number == 1 {
                show(format!("{}, as recorded", whole.path(task)), whole)?;
            }
            let state = session.run().state;
            let scripted = if state.header.script.is_some() { ", scripted" } else { "" };
            let same = if state.tasks[task].value.is_some() && state.tasks[task].value == whole.tasks[task].value {
                ", the same"
            } else {
                ""
            };
            show(format!("try {number} of {}: cost {}{scripted}{same}", self.repeat, state.total.cost_text()), &state)?;
            spent.absorb(&state.total);
            values.push(state.tasks[task].value.clone().unwrap_or_else(value::null));
            let failed = state
                .open_within(task)
                .iter()
                .any(|inner| state.tasks[*inner].wait().is_some_and(|wait| wait.standing() == Standing::Failed));
            code =
                if failed || code == 1 { 1 } else { code.max(if state.tasks[task].ended.is_some() { 0 } else { 3 }) };
            tries.push(state);
        }
        if self.json {
            print_json(
                &serde_json::json!({ "recorded": whole.tasks[task].value, "tries": values, "cost_usd": spent.cost() }),
            )?;
        } else {
            print([format!("{}, cost {}\n", text::counted(spent.calls as usize, "call"), spent.cost_text())])?;
        }
        Ok(code)
    }
}
