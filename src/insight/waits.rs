//! Who waits for what, since when, and what a person can do about it.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::findings;
use crate::run::{End, Pause, ROOT, Standing, State, Status, TaskId, TaskKind, Wait, Who};
use crate::swarm::Limit;
use crate::text::{self, counted, span};

/// How many root causes `why` spells out.
const MOST_CAUSES: usize = 12;

/// A task's state in a word.
pub fn state_word(state: &State, task: TaskId) -> &'static str {
    let task = &state.tasks[task];
    match (task.end(), task.wait().map(Wait::standing)) {
        (Some(End::Done), _) => "done",
        (Some(End::Failed), _) => "failed",
        (Some(End::Skipped(_)), _) => "skipped",
        (Some(End::Omitted), _) => "omitted",
        (Some(End::Dropped), _) => "dropped",
        (None, Some(Standing::Busy)) => "running",
        (None, Some(Standing::Paused | Standing::Held | Standing::Failed)) => "held",
        (None, _) => "waiting",
    }
}

fn pause_reason(state: &State, task: TaskId) -> String {
    let named = |number| {
        state
            .control
            .breakpoints
            .iter()
            .find(|one| one.number == number)
            .map(|one| format!(" ({one})"))
            .unwrap_or_default()
    };
    match state.control.pause {
        Some(Pause::Breakpoint(number) | Pause::Watch(number)) => {
            format!("stopped at breakpoint {number}{}", named(number))
        }
        Some(Pause::Asked | Pause::Stepped) => "the run is paused".to_owned(),
        None => {
            let own = state.control.paused.iter().find(|who| state.belongs_to(task, who));
            own.map_or("the run is paused".to_owned(), |who| format!("{} is paused", state.name_of(who)))
        }
    }
}

pub fn waiting_for(state: &State, task: TaskId) -> String {
    let row = &state.tasks[task];
    let last_fault =
        || state.last_call(task).and_then(|call| call.fault.as_ref()).map(|fault| text::clip(&fault.message, 160));
    match row.wait() {
        Some(Wait::Model(call)) => {
            let call = &state.calls[*call];
            match state.now.ms.saturating_sub(call.heard_ms()) {
                quiet @ 2000.. => format!("a reply from {}, silent for {}", call.model, span(quiet)),
                _ => format!("a reply from {}", call.model),
            }
        }
        Some(Wait::Tool { .. }) => {
            format!("`{}` to finish", text::clip(row.input_or_name(), 120))
        }
        Some(Wait::Server(name)) => format!("MCP server `{name}` to start"),
        Some(Wait::Retry { until_ms }) => format!(
            "a retry in {}, after {}",
            span(until_ms.saturating_sub(state.now.ms)),
            last_fault().unwrap_or_default()
        ),
        Some(Wait::Place(what)) => what.clone(),
        Some(Wait::Behind(other)) if state.tasks[*other].kind == TaskKind::Each => {
            format!("a place among the items of {}", state.path(*other))
        }
        Some(Wait::Behind(other)) => state.path(*other),
        Some(Wait::Paused) => format!("a person: {}", pause_reason(state, task)),
        Some(Wait::Interrupted) => "a person: it was interrupted".to_owned(),
        Some(Wait::Error { message, .. } | Wait::Limit { message, .. } | Wait::Unknown(message)) => {
            format!("a person: {message}")
        }
        Some(Wait::Question { text, choices }) if choices.is_empty() => format!("an answer: {}", text.trim()),
        Some(Wait::Question { text, choices }) => format!("an answer: {} [{}]", text.trim(), choices.join(" | ")),
        Some(Wait::Approval(command)) => format!("approval to run: {command}"),
        None if row.kind == TaskKind::Program && row.open_children() == 0 => "the program to make a call".to_owned(),
        None if row.kind == TaskKind::Swarm
            && let Some(flow) = state.open_children(task).next() =>
        {
            waiting_for(state, flow)
        }
        None if row.open_children() == 0 && state.stopped => {
            format!(
                "the run to be resumed{}",
                last_fault().map(|why| format!("; its last call ended: {why}")).unwrap_or_default()
            )
        }
        None if row.open_children() == 0 => "its turn to go on".to_owned(),
        None => {
            let children = match row.open_children() {
                1..=3 => text::listing(
                    Vec::from_iter(state.open_children(task)).into_iter().rev().map(|child| state.path(child)),
                ),
                count => counted(count as usize, "task"),
            };
            let (Some(plan), Some((ended, all))) = (row.plan(), row.progress()) else { return children };
            let blocked = all.saturating_sub(ended + row.open_children() as usize + plan.ready());
            let blocked = if blocked > 0 { format!(", {blocked} waiting for a sibling") } else { String::new() };
            format!("{children} ({ended} of {all} ended{blocked})")
        }
    }
}

/// Commands that would let a task go on; any one will do. One that ends in a capital word needs that filled in.
pub fn remedies(state: &State, task: TaskId) -> Vec<String> {
    let (row, path) = (&state.tasks[task], state.exact_path(task));
    let on = |verb: &str| format!("{verb} {path}");
    let by_hand = format!("reply {path} TEXT");
    match row.wait() {
        Some(Wait::Paused) => vec!["continue".to_owned(), "step".to_owned()],
        Some(Wait::Interrupted) => vec!["continue".to_owned(), on("skip"), by_hand],
        Some(Wait::Error { message, .. }) if message.starts_with("in `prompt`") => {
            vec![
                on("retry"),
                format!("prompt {} TEXT", row.step.as_deref().unwrap_or(&path)),
                "reload".to_owned(),
                on("skip"),
                by_hand,
            ]
        }
        Some(Wait::Error { .. } | Wait::Unknown(_)) => vec![on("retry"), on("skip"), by_hand],
        Some(Wait::Approval(_)) => vec![on("approve"), on("deny")],
        Some(Wait::Question { choices, .. }) => {
            let is_question = |other: &&TaskId| matches!(state.tasks[**other].wait(), Some(Wait::Question { .. }));
            let verb =
                if state.open.iter().filter(is_question).nth(1).is_some() { on("reply") } else { "answer".to_owned() };
            if choices.is_empty() {
                vec![format!("{verb} TEXT")]
            } else {
                choices.iter().map(|choice| format!("{verb} {choice}")).collect()
            }
        }
        Some(Wait::Limit { limit, who, needed, .. }) => {
            let raised = match limit {
                Limit::Cost => (needed * 150.0).ceil() / 100.0,
                Limit::Depth => *needed,
                _ => (needed * 1.5).ceil(),
            };
            let whose = if *who == Who::Run { String::new() } else { format!("{} ", state.name_of(who)) };
            vec![format!("limit {whose}{} {raised}", limit.name()), on("skip")]
        }
        Some(wait) if wait.is_in_flight() => vec![on("interrupt")],
        _ => Vec::new(),
    }
}

/// The unfinished tasks that wait for no other: those that need a person first, then the longest waiting.
pub fn causes(state: &State) -> Vec<TaskId> {
    let rank = |task: &TaskId| {
        let work = state.tasks[*task].work.as_ref()?;
        let order = [Standing::Failed, Standing::Held, Standing::Paused, Standing::Busy, Standing::Queued];
        let place = match &work.wait {
            Some(wait) => order.iter().position(|standing| *standing == wait.standing())?,
            None if state.stopped && *task != ROOT && state.tasks[*task].open_children() == 0 => order.len(),
            None => return None,
        };
        Some((place, work.since_ms, *task))
    };
    let mut ranked: Vec<_> = state.open.iter().filter_map(rank).collect();
    ranked.sort_unstable();
    ranked.into_iter().map(|(.., task)| task).collect()
}

/// The status with its place and reason, such as `paused before draft#2 · breakpoint 1`.
pub fn headline(state: &State, live: bool, first_cause: Option<TaskId>) -> String {
    let status = state.status(live);
    let cause = first_cause.and_then(|task| Some((task, state.tasks[task].wait()?)));
    let exit_code = state.result().filter(|_| state.is_tapped()).and_then(|code| code.as_i64()).unwrap_or(0);
    let detail = match (status, cause) {
        (Status::Finished, _) if exit_code != 0 => format!(" · the program exited with {exit_code}"),
        (Status::Paused, Some((ROOT, Wait::Paused))) if !matches!(state.control.pause, Some(Pause::Watch(_))) => {
            " before the end".to_owned()
        }
        (Status::Paused, Some((task, Wait::Paused))) if task != ROOT => {
            format!(" {} {}", if state.tasks[task].begun { "in" } else { "before" }, state.path(task))
        }
        (Status::Paused, _) if state.is_active() => format!(" · {} still in flight", state.count(Standing::Busy)),
        (Status::Held | Status::Running, Some((task, wait))) if wait.needs_a_person() => {
            let what = match wait {
                Wait::Question { .. } => "asks a question".to_owned(),
                Wait::Approval(_) => "needs approval".to_owned(),
                Wait::Limit { limit, .. } => format!("is at its {} limit", limit.name()),
                Wait::Interrupted => "was interrupted".to_owned(),
                Wait::Unknown(_) => "has an unknown outcome".to_owned(),
                Wait::Paused => "is paused".to_owned(),
                _ => "failed".to_owned(),
            };
            format!(" · {} {what}", state.path(task))
        }
        _ => String::new(),
    };
    match state.control.pause.filter(|_| status == Status::Paused) {
        Some(Pause::Breakpoint(number) | Pause::Watch(number)) => format!("paused{detail} · breakpoint {number}"),
        _ if status == Status::Held && state.control.pause.is_some() => format!("held{detail} · paused too"),
        _ => format!("{}{detail}", status.word()),
    }
}

/// The waits from the top down to their root causes, and then the findings.
pub fn why(state: &State, live: bool) -> String {
    let causes = causes(state);
    let mut out = format!("{}: {}\n", state.header.name, headline(state, live, causes.first().copied()));
    let trail =
        |task: &TaskId| Vec::from_iter(state.upward(*task).map(|(id, _)| id)).into_iter().rev().collect::<Vec<_>>();
    let trails = causes.iter().take(MOST_CAUSES).map(trail);
    let shown: BTreeSet<Vec<TaskId>> =
        trails.flat_map(|trail| (1..=trail.len()).map(move |length| trail[..length].to_vec())).collect();
    for trail in shown {
        let (task, row) = (trail[trail.len() - 1], &state.tasks[trail[trail.len() - 1]]);
        if row.role == crate::run::Role::Body && row.wait().is_none() {
            continue;
        }
        let indent = "  "
            .repeat(trail.iter().filter(|above| state.tasks[**above].role != crate::run::Role::Body).count().max(1));
        let agent = row
            .agent
            .as_ref()
            .filter(|agent| **agent != row.name)
            .map(|agent| format!(" ({})", state.label(agent)))
            .unwrap_or_default();
        let since = span(state.now.ms.saturating_sub(row.work.as_ref().map_or(0, |work| work.since_ms)));
        let what = waiting_for(state, task).replace('\n', &format!("\n{indent}  "));
        let _ = writeln!(out, "{indent}{}{agent} has waited {since} for {what}", state.path(task));
        if row.wait().is_some_and(|wait| wait.needs_a_person()) {
            let _ = writeln!(out, "{indent}  to go on: {}", remedies(state, task).join("  |  "));
        }
    }
    if causes.len() > MOST_CAUSES {
        let _ =
            writeln!(out, "  and {} more; `*` as WHO means all of them, as in `retry *`", causes.len() - MOST_CAUSES);
    }
    for finding in findings(state, live) {
        let _ = write!(out, "\n{finding}");
    }
    out
}
