//! The tree of tasks, with the details of the selected one.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Span;

use super::{Pane, Scene, Subject, agents, glimpse, nothing_yet};
use crate::insight::lanes::Lane;
use crate::insight::{self, transcript};
use crate::run::{Role, TaskId, TaskKind};
use crate::swarm::value;
use crate::tui::paint::{self, Row, fit, glyph, pad, plain, span, wrap_text};

/// A task's mark and the last part of its path, indented by its depth, in exactly `width` cells.
pub(super) fn label(scene: &Scene, lane: Lane, width: usize) -> Vec<Span<'static>> {
    let (state, task) = (scene.state, &scene.state.tasks[lane.task]);
    let name = match (task.role, task.visit) {
        (Role::Item(index), _) => format!("[{index}]"),
        (_, 1) => state.label(&task.name).to_owned(),
        (_, visit) => format!("{}#{visit}", state.label(&task.name)),
    };
    let indent = "│ ".repeat(usize::from(lane.depth).min(width / 4));
    let style = match &task.agent {
        _ if task.kind == TaskKind::Tool => scene.theme.tool,
        Some(agent) => scene.theme.agent(state, agent),
        None => Default::default(),
    };
    let room = width.saturating_sub(indent.chars().count() + 2);
    vec![
        span(indent, scene.theme.border),
        glyph(state, lane.task, scene.theme),
        plain(" "),
        span(pad(&name, room), style),
    ]
}

fn details(scene: &Scene, id: TaskId, area: Rect) -> Vec<Row> {
    let (width, height) = (usize::from(area.width), usize::from(area.height));
    let (state, theme, task) = (scene.state, scene.theme, &scene.state.tasks[id]);
    let mut rows = Vec::new();
    let mut section = |title: &str, body: Vec<Row>| {
        if !body.is_empty() {
            rows.extend(
                (!rows.is_empty())
                    .then(Row::default)
                    .into_iter()
                    .chain([span(title, theme.heading).into()])
                    .chain(body),
            );
        }
    };
    let text = |text: &str| wrap_text(paint::head(text, width, height), width, Default::default());
    section("Waits for", task.work.as_ref().map(|_| text(&insight::waiting_for(state, id))).unwrap_or_default());
    section("Route", text(&transcript::route(state, id).unwrap_or_default()));
    let latest: Vec<_> = state.calls_from(task.last_call).take(4).collect();
    let calls = latest
        .iter()
        .rev()
        .map(|(call, _)| span(fit(&transcript::Block::Attempt(*call).text(state), width), theme.muted).into());
    section("Calls", calls.collect());
    let keys = task
        .read
        .iter()
        .take(20)
        .map(|version| &state.versions[*version])
        .map(|version| format!("{} v{}", version.key, version.number));
    section("Read", text(&crate::text::listing(keys)));
    section(
        "Input",
        text(
            &state
                .tool_call(id)
                .map(|call| call.input.to_string())
                .or(task.input().map(String::from))
                .unwrap_or_default(),
        ),
    );
    match &task.value {
        Some(held) => section("Value", glimpse(held, area, scene)),
        None if task.kind == TaskKind::Agent && task.last_call.is_some() => {
            section("So far", agents::body(scene, id, width, height / 2 + 1))
        }
        None => {}
    }
    rows
}

pub(super) fn draw(buffer: &mut Buffer, area: Rect, scene: &Scene, mut pane: Pane, lanes: &[Lane]) -> Option<Subject> {
    let (state, theme) = (scene.state, scene.theme);
    let (list, side) = pane.split(area, 60);
    let inside = pane.frame(
        buffer,
        list,
        scene,
        "Tasks",
        &format!("{} in all · {} unfinished", lanes.len(), state.open.len().saturating_sub(1)),
    );
    let width = usize::from(inside.width);
    let label_width = (width * 3 / 10).min(40);
    let room = width.saturating_sub(label_width + 22);
    let row = |index: usize| {
        let (id, task) = (lanes[index].task, &state.tasks[lanes[index].task]);
        let agent = task.agent.as_ref().filter(|_| task.kind == TaskKind::Agent).map(|agent| state.label(agent));
        let kind = agent.map_or_else(|| format!("{:?}", task.kind).to_lowercase(), str::to_owned);
        let said = match &task.value {
            _ if task.work.is_some() => {
                span(fit(&insight::waiting_for(state, id), room), glyph(state, id, theme).style)
            }
            Some(held) if !matches!(task.end(), Some(crate::run::End::Skipped(_))) => {
                plain(fit(&value::preview(held, width), room))
            }
            _ => span(insight::state_word(state, id), theme.muted),
        };
        let figures = span(format!(" {} {:>7}  ", pad(&kind, 11), paint::took(state, id)), theme.muted);
        Row::from_iter(label(scene, lanes[index], label_width).into_iter().chain([figures, said]))
    };
    let selected = pane.list(buffer, inside, scene, lanes.len(), row).map(|index| lanes[index].task);
    if let Some(side) = side {
        let note = selected.map_or("", |task| insight::state_word(state, task));
        let inside = paint::frame(
            buffer,
            side,
            theme,
            &selected.map_or("Details".to_owned(), |task| state.path(task)),
            note,
            false,
        );
        match selected {
            Some(task) => paint::rows(buffer, inside, details(scene, task, inside)),
            None => nothing_yet(buffer, inside, scene, "Nothing has started yet."),
        }
    }
    selected.map(Subject::Task)
}
