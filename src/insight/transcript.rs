//! What a task said and did, as a list of blocks. A block is only a name for its text, so a list of any length is cheap.

use std::sync::Arc;

use crate::run::{CallId, End, Role, State, Stop, TaskId, TaskKind, TextId, VersionId};
use crate::swarm::value;
use crate::text::{self, span};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Block {
    Title(TaskId),
    Prompt(TextId),
    /// The model, time, tokens and cost of one attempt.
    Attempt(CallId),
    Request(CallId),
    Thinking(CallId),
    Text(CallId),
    /// Tool calls that are still being written.
    Calling(CallId),
    ToolCall(CallId, u16),
    /// What a tool call did to a file, as a difference.
    FileEdit(TaskId),
    /// A task's value, which for a tool is its result.
    Value(TaskId),
    Fault(CallId),
    Input(TaskId),
    Given(VersionId),
    Route(TaskId),
    Wait(TaskId),
}

/// A task's blocks, in order.
pub fn blocks(state: &State, id: TaskId) -> Vec<Block> {
    let task = &state.tasks[id];
    let mut blocks = vec![Block::Title(id)];
    if let (TaskKind::Tool, Role::Answer(call, index)) = (task.kind, task.role) {
        blocks.push(Block::ToolCall(call, index));
    } else if task.kind != TaskKind::Agent {
        let given = task.keys().iter().filter_map(|(_, newest)| state.lineage(*newest).take(1000).last());
        blocks.extend(
            given.filter(|version| state.versions[*version].writer == crate::run::Writer::Given).map(Block::Given),
        );
        blocks.extend(task.input().map(|_| Block::Input(id)));
    }
    blocks.extend(task.opening.map(Block::Prompt));
    let mut told = task.told().iter().copied().peekable();
    for (call, row) in state.calls_of(task) {
        blocks.extend(std::iter::from_fn(|| told.next_if(|text| *text < row.body)).map(Block::Prompt));
        blocks.extend([Block::Attempt(call), Block::Request(call)]);
        let (has_text, has_thinking) = row.read(|text, thinking| (!text.is_empty(), !thinking.is_empty()));
        blocks.extend(
            has_thinking.then_some(Block::Thinking(call)).into_iter().chain(has_text.then_some(Block::Text(call))),
        );
        blocks.extend(
            row.streaming
                .as_ref()
                .filter(|so_far| so_far.calling.read(|text| !text.is_empty()))
                .map(|_| Block::Calling(call)),
        );
        for index in (0..=u16::MAX).take(row.tools().len()) {
            blocks.push(Block::ToolCall(call, index));
            if let Some(&answer) = row.answers.get(usize::from(index)) {
                let row = &state.tasks[answer];
                blocks.extend(
                    (matches!(&*row.name, "write_file" | "edit_file")
                        && row.end() == Some(&End::Done)
                        && !state.is_tapped())
                    .then_some(Block::FileEdit(answer)),
                );
                blocks.push(if row.work.is_some() { Block::Wait(answer) } else { Block::Value(answer) });
            }
        }
        blocks.extend(
            (row.fault.is_some() || row.reply.as_ref().is_some_and(|reply| !reply.is_usable()))
                .then_some(Block::Fault(call)),
        );
    }
    blocks.extend(told.map(Block::Prompt));
    let is_last_reply = state.last_call(id).is_some_and(|call| {
        call.read(|text, _| {
            task.value.as_ref().and_then(|value| value.as_str()).is_some_and(|value| value.len() == text.len())
        })
    });
    blocks.extend((task.ended.is_some() && !is_last_reply).then_some(Block::Value(id)));
    blocks.extend(task.route().map(|_| Block::Route(id)));
    blocks.extend(task.wait().filter(|wait| !matches!(wait, crate::run::Wait::Model(_))).map(|_| Block::Wait(id)));
    blocks
}

/// The route that a step's flow took after it, with the values that the conditions saw.
pub fn route(state: &State, task: TaskId) -> Option<String> {
    let route = state.tasks[task].route()?;
    let test = |test: &crate::run::Test| {
        let saw: Vec<String> = test.saw.iter().map(|(path, value)| format!("{path} = {value}")).collect();
        format!(
            "\n  {} was {}{}",
            test.condition,
            test.held,
            if saw.is_empty() { String::new() } else { format!(" ({})", saw.join(", ")) }
        )
    };
    Some(format!(
        "went to {}{}",
        route.to.as_deref().unwrap_or("end"),
        route.tests.iter().map(test).collect::<String>()
    ))
}

fn attempt(state: &State, call: CallId) -> String {
    let call = &state.calls[call];
    let took = span(call.ended.map_or(state.now.ms, |ended| ended.ms).saturating_sub(call.started.ms));
    let usage = call.bill().usage;
    let bill = match call.ended {
        None => "in flight".to_owned(),
        Some(_) if call.is_reused() => "reused, free".to_owned(),
        Some(_) => {
            let cost = call.bill().usd.map_or("price unknown".to_owned(), text::dollars);
            format!(
                "{} in, {} out · {cost}{}",
                text::quantity(usage.prompt()),
                text::quantity(usage.output),
                if call.bill().estimated { " (estimated)" } else { "" }
            )
        }
    };
    let marks = [(call.summarises, " · summarising its conversation"), (state.header.script.is_some(), " · scripted")];
    format!(
        "{} · {took} · {bill}{}",
        call.model,
        marks.iter().filter(|(shown, _)| *shown).map(|(_, mark)| *mark).collect::<String>()
    )
}

fn file_edit(state: &State, task: TaskId) -> Option<String> {
    let input = state.tool_call(task)?.input.parse();
    if let Some((old, new)) = input["old"].as_str().zip(input["new"].as_str()) {
        return Some(text::difference(old, new));
    }
    let before = state.file_changes.iter().rev().find(|change| change.task == task).and_then(|change| change.before);
    let content = input["content"].as_str()?;
    Some(before.map_or_else(
        || content.lines().map(|line| format!("+{line}\n")).collect(),
        |before| text::difference(&state.texts.get(before), content),
    ))
}

impl Block {
    /// Its text only ever grows, and is read in place.
    pub fn streams(self) -> bool {
        matches!(self, Self::Text(_) | Self::Thinking(_) | Self::Calling(_))
    }

    /// Its text changes as time passes.
    pub fn ticks(self) -> bool {
        matches!(self, Self::Title(_) | Self::Attempt(_) | Self::Wait(_))
    }

    pub fn read<T>(self, state: &State, reader: impl FnOnce(&str) -> T) -> T {
        match self {
            Self::Text(call) => state.calls[call].read(|text, _| reader(text)),
            Self::Thinking(call) => state.calls[call].read(|_, thinking| reader(thinking)),
            Self::Calling(call) => state.calls[call]
                .streaming
                .as_deref()
                .cloned()
                .unwrap_or_default()
                .calling
                .read(|text| reader(text.trim_start())),
            _ => reader(&self.text(state)),
        }
    }

    pub fn text(self, state: &State) -> Arc<str> {
        let made = match self {
            Self::Text(_) | Self::Thinking(_) | Self::Calling(_) => return self.read(state, |text| text.into()),
            Self::Prompt(text) => return state.texts.get(text),
            Self::Input(task) => return state.tasks[task].input().unwrap_or_default().into(),
            Self::Title(id) => {
                let task = &state.tasks[id];
                let agent = task
                    .agent
                    .as_ref()
                    .filter(|agent| **agent != task.name)
                    .map(|agent| format!(" · {}", state.label(agent)))
                    .unwrap_or_default();
                format!(
                    "{}{agent} · {} · {}",
                    state.path(id),
                    text::clock(task.started.ms),
                    super::state_word(state, id)
                )
            }
            Self::Attempt(call) => attempt(state, call),
            Self::Request(call) => text::outline(&state.texts.get(state.calls[call].body)),
            Self::ToolCall(call, index) => {
                let asked = state.calls[call].tools().get(index as usize);
                asked.map_or_else(String::new, |asked| {
                    let is_a_write = matches!(&*asked.name, "write_file" | "edit_file") && !state.is_tapped();
                    match is_a_write.then(|| asked.input.field("path")).as_ref().and_then(|path| path.as_str()) {
                        Some(path) => format!("{} {path}", asked.name),
                        None => format!("{} {}", asked.name, asked.input),
                    }
                })
            }
            Self::FileEdit(task) => file_edit(state, task).unwrap_or_default(),
            Self::Value(task) => match (state.tasks[task].end(), &state.tasks[task].value) {
                (Some(End::Skipped(why)), _) => format!("skipped: {why}"),
                (_, Some(value)) if value.as_str().is_some() => return value.to_str().unwrap_or_default(),
                (_, Some(value)) => value::pretty(value).into_owned(),
                _ => super::state_word(state, task).to_owned(),
            },
            Self::Fault(call) => {
                match (&state.calls[call].fault, state.calls[call].reply.as_ref().map(|reply| reply.stop())) {
                    (Some(fault), _) => fault.message.clone(),
                    (_, Some(Stop::Refused(why))) => format!("refused: {why}"),
                    _ => "cut off at its limit of tokens".to_owned(),
                }
            }
            Self::Given(version) => {
                format!("{}: {}", state.versions[version].key, value::pretty(&state.versions[version].value))
            }
            Self::Route(task) => route(state, task).unwrap_or_default(),
            Self::Wait(task) => format!("waits for {}", super::waiting_for(state, task)),
        };
        made.into()
    }

    /// What reports call it.
    pub fn label(self, state: &State) -> &'static str {
        match self {
            Self::Title(_) => "task",
            Self::Prompt(_) => "prompt",
            Self::Attempt(_) => "call",
            Self::Request(_) => "request",
            Self::Thinking(_) => "thinking",
            Self::Text(_) => "reply",
            Self::Calling(_) | Self::ToolCall(..) => "tool call",
            Self::FileEdit(_) => "edit",
            Self::Value(task) if state.tasks[task].end() != Some(&End::Done) => "error",
            Self::Value(task) if matches!(state.tasks[task].role, Role::Answer(..)) => "result",
            Self::Value(_) => "value",
            Self::Fault(_) => "error",
            Self::Input(_) | Self::Given(_) => "input",
            Self::Route(_) => "route",
            Self::Wait(_) => "waiting",
        }
    }
}

/// The tasks that have a transcript of their own in a report. A tool call stands in its agent's.
pub fn tasks(state: &State) -> impl Iterator<Item = TaskId> {
    let has_own =
        |kind| matches!(kind, TaskKind::Agent | TaskKind::Run | TaskKind::Ask | TaskKind::Value | TaskKind::Fail);
    state
        .tasks
        .iter()
        .filter(move |(_, task)| (has_own(task.kind) || task.route().is_some()) && !task.is_withdrawn())
        .map(|(id, _)| id)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hit {
    pub task: TaskId,
    pub block: Block,
    /// In the block's text.
    pub offset: usize,
}

/// Where `pattern` occurs in the run, in order, up to `most` times.
pub fn search(state: &State, pattern: &regex::Regex, most: usize) -> Vec<Hit> {
    let is_searched = |block: &Block| !matches!(block, Block::Request(_) | Block::Attempt(_));
    let in_task = |task: TaskId| {
        blocks(state, task).into_iter().filter(is_searched).flat_map(move |block| {
            block.read(state, |text| {
                pattern
                    .find_iter(text)
                    .take(most)
                    .map(|found| Hit { task, block, offset: found.start() })
                    .collect::<Vec<_>>()
            })
        })
    };
    tasks(state).chain([crate::run::ROOT]).flat_map(in_task).take(most).collect()
}
