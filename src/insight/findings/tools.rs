//! Findings about one task: it repeats a tool call, or has gone silent.

use super::{Finding, Lint, Run, finding};
use crate::run::{FaultKind, State, Task, TaskId, TaskKind, Wait};
use crate::swarm::value;
use crate::text::{self, span};

const REPEATS: usize = 3;
const LOOKS_BACK: usize = 24;
const SILENT_MS: u64 = 30_000;
const HUNG_MS: u64 = 120_000;

pub(super) struct RepeatedCall;

/// The finished tool calls of a turn, newest first. Each request of a tapped program is a turn of its own.
fn recent_tools(state: &State, turn: TaskId) -> Vec<TaskId> {
    let turns =
        std::iter::successors(Some(turn), |turn| state.tasks[*turn].previous_turn.filter(|_| state.is_tapped()));
    let tools = turns.take(LOOKS_BACK).flat_map(|turn| state.children(turn)).take(LOOKS_BACK);
    tools.filter(|tool| state.tasks[*tool].value.is_some()).collect()
}

impl Lint for RepeatedCall {
    fn kind(&self) -> &'static str {
        "repeated_tool_call"
    }

    fn look(&self, run: &Run) -> Vec<Finding> {
        let state = run.state;
        run.in_turns(|turn, _, agent| {
            let tools = recent_tools(state, turn);
            let (last, call) = (&state.tasks[*tools.first()?], state.tool_call(*tools.first()?)?);
            let is_twin = |tool: &&TaskId| {
                state.tool_call(**tool).is_some_and(|other| other.name == call.name && other.input.says_the_same(&call.input)) && state.tasks[**tool].value == last.value
            };
            // Twins in one reply are a vote, not a loop.
            let mut replies: Vec<_> = tools.iter().filter(is_twin).filter_map(|tool| if let crate::run::Role::Answer(reply, _) = state.tasks[*tool].role { Some(reply) } else { None }).collect();
            replies.dedup();
            let at_least = if tools.len() == LOOKS_BACK { "at least " } else { "" };
            (replies.len() >= REPEATS).then(|| {
                let summary = format!("{agent} has called {} {} {at_least}{} times, with the same result", call.name, text::clip(call.input.text(), 120), replies.len());
                let result = last.value.as_ref().map(|value| value::preview(value, 200)).unwrap_or_default();
                let advice = format!("Calling {} that way gives the same result every time. Do not call it again: try another way, or answer with what you have.", last.name);
                finding(summary, vec![format!("in {}; each time: {result}", state.path(turn))], run.advise(turn, agent, &advice))
            })
        })
    }
}

pub(super) struct Silence;

fn silent_stream(run: &Run, id: TaskId, task: &Task) -> Option<Finding> {
    let (state, path) = (run.state, run.state.exact_path(id));
    let call = state.last_call(id)?;
    let quiet = call.ended.map_or(state.now.ms, |ended| ended.ms).saturating_sub(call.heard_ms());
    let patience = state.agent_of(id).map_or(SILENT_MS, |agent| SILENT_MS.min(agent.timeout_ms / 2));
    let was_left_silent =
        call.fault.as_ref().is_some_and(|fault| matches!(fault.kind, FaultKind::Timeout | FaultKind::Cut));
    if quiet < patience || !(call.ended.is_none() || was_left_silent) {
        return None;
    }
    let fix = match task.wait() {
        Some(Wait::Model(_)) if run.live => vec![format!("interrupt {path}"), format!("continue {path}")],
        Some(Wait::Retry { .. }) if run.live => Vec::new(),
        Some(Wait::Interrupted) => vec![format!("continue {path}")],
        _ => vec![format!("skip {path}")],
    };
    let said = call.read(|text, _| text::clip(&text[text.floor_char_boundary(text.len().saturating_sub(120))..], 120));
    let evidence =
        if said.is_empty() { "it has sent no text at all".to_owned() } else { format!("its last words: {said}") };
    Some(finding(
        format!("{} heard nothing from {} for {}", state.path(id), call.model, span(quiet)),
        vec![evidence],
        fix,
    ))
}

fn hung_tool(run: &Run, id: TaskId, task: &Task) -> Option<Finding> {
    let (state, path) = (run.state, run.state.exact_path(id));
    let took = state.now.ms.saturating_sub(task.work.as_ref()?.since_ms);
    let timeout = match state.step_of(id).map(|step| &step.kind) {
        Some(crate::swarm::Kind::Run(program)) => Some(program.timeout_ms),
        _ => state.spec().tools.get(&task.name).and_then(|tool| {
            if let crate::swarm::Tool::Program { program, .. } = tool { Some(program.timeout_ms) } else { None }
        }),
    };
    let patience = timeout.filter(|ms| *ms != crate::swarm::PROGRAM_TIMEOUT_MS).map_or(HUNG_MS, |ms| ms / 2);
    (matches!(task.wait(), Some(Wait::Tool { .. })) && took >= patience).then(|| {
        let fix = run
            .live
            .then(|| format!("interrupt {path}"))
            .into_iter()
            .chain([format!("skip {path}")])
            .filter(|_| !state.is_tapped());
        finding(
            format!("{} has run for {} with no result", state.path(id), span(took)),
            vec![format!("it waits for {}", crate::insight::waiting_for(state, id))],
            fix.collect(),
        )
    })
}

impl Lint for Silence {
    fn kind(&self) -> &'static str {
        "silence"
    }

    fn look(&self, run: &Run) -> Vec<Finding> {
        run.in_open(
            |id, task| {
                if task.kind == TaskKind::Agent { silent_stream(run, id, task) } else { hung_tool(run, id, task) }
            },
        )
    }
}
