//! What looks wrong in a run. Each kind of finding is one [`Lint`], and a sound run has none.
//!
//! A lint looks only at what is unfinished or recent, so the screen can run them all on a run of any size.

mod calls;
mod loops;
mod mail;
mod tools;

use serde::Serialize;

use crate::run::{State, Task, TaskId, TaskKind, Wait};

/// More of one kind than this only repeats the point.
const MOST_OF_A_KIND: usize = 5;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Finding {
    pub kind: &'static str,
    pub summary: String,
    pub evidence: Vec<String>,
    /// Commands that mend it, in order.
    pub fix: Vec<String>,
}

impl std::fmt::Display for Finding {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        writeln!(out, "{}: {}", self.kind, self.summary)?;
        self.evidence.iter().try_for_each(|line| writeln!(out, "    {line}"))?;
        self.fix.iter().try_for_each(|command| writeln!(out, "  fix: {command}"))
    }
}

struct Run<'a> {
    state: &'a State,
    live: bool,
}

trait Lint {
    fn kind(&self) -> &'static str;
    fn look(&self, run: &Run) -> Vec<Finding>;
}

const LINTS: [&dyn Lint; 10] = [
    &loops::EndlessLoop,
    &tools::RepeatedCall,
    &mail::PingPong,
    &tools::Silence,
    &calls::RetryStorm,
    &calls::FullContext,
    &calls::MisshapenReplies,
    &mail::LostMail,
    &loops::Skipped,
    &calls::BudgetHog,
];

/// `live` says whether a process is running it, which decides the commands that can mend it.
pub fn findings(state: &State, live: bool) -> Vec<Finding> {
    let run = Run { state, live };
    let of_kind =
        |lint: &'static dyn Lint| lint.look(&run).into_iter().map(|finding| Finding { kind: lint.kind(), ..finding });
    let mut found: Vec<Finding> = LINTS.into_iter().flat_map(of_kind).collect();
    // A tapped program has no bus to put mail on.
    found
        .iter_mut()
        .for_each(|finding| finding.fix.retain(|command| !(state.is_tapped() && command.starts_with("send "))));
    found
}

fn finding(summary: String, evidence: Vec<String>, fix: Vec<String>) -> Finding {
    Finding { kind: "", summary, evidence, fix }
}

impl Run<'_> {
    /// What `look` finds among the unfinished tasks.
    fn in_open(&self, look: impl Fn(TaskId, &Task) -> Option<Finding>) -> Vec<Finding> {
        self.state.open.iter().filter_map(|id| look(*id, &self.state.tasks[*id])).take(MOST_OF_A_KIND).collect()
    }

    /// What `look` finds among the unfinished turns of agents.
    fn in_turns(&self, look: impl Fn(TaskId, &Task, &str) -> Option<Finding>) -> Vec<Finding> {
        self.in_open(|id, task| {
            look(id, task, self.state.label(task.agent.as_ref().filter(|_| task.kind == TaskKind::Agent)?))
        })
    }

    /// The command that frees a task, if an error or a limit holds it.
    fn release(&self, task: TaskId) -> Option<String> {
        let is_held = matches!(self.state.tasks[task].wait(), Some(Wait::Error { .. } | Wait::Limit { .. }));
        is_held.then(|| super::remedies(self.state, task).into_iter().next()).flatten()
    }

    /// Frees a task if need be, and tells its agent something.
    fn advise(&self, task: TaskId, agent: &str, advice: &str) -> Vec<String> {
        let (release, tell) = (self.release(task), format!("send {agent} {advice}"));
        // A live task would send its next request the moment it is freed.
        if self.live {
            [tell].into_iter().chain(release).collect()
        } else {
            release.into_iter().chain([tell]).collect()
        }
    }
}
