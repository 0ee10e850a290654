//! The Agents pane: a card for each agent, or for each of its turns while it takes several at once.

use indexmap::IndexMap;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;

use super::{Pane, Scene, Subject, Target, View, nothing_yet};
use crate::insight::{self, transcript::Block};
use crate::run::{Standing, State, TaskId, TaskKind, Wait};
use crate::swarm::value;
use crate::text::{self, Name};
use crate::tui::coach;
use crate::tui::overlays::{Form, render};
use crate::tui::paint::{self, Row, fit, glyph, plain, span, wrap_text};

/// The least room for a card, and the width at which another column is worth having.
const SMALLEST: (u16, u16) = (22, 3);
const COMFORTABLE_WIDTH: u16 = 40;

#[derive(Clone, Copy)]
struct Card<'s> {
    agent: &'s Name,
    task: Option<TaskId>,
    /// 0 needs a person, 1 is at work, 2 waits, 3 is idle.
    rank: u8,
}

#[derive(Default)]
pub struct Agents {
    columns: isize,
    /// The person has moved the selection, so it no longer follows the action.
    is_steered: bool,
}

fn rank(state: &State, id: TaskId) -> u8 {
    let task = &state.tasks[id];
    let asks = |tool: TaskId| matches!(state.tasks[tool].wait(), Some(Wait::Approval(_) | Wait::Question { .. }));
    match task.wait().map(Wait::standing) {
        _ if task.ended.is_some() => 3,
        Some(Standing::Failed | Standing::Held | Standing::Paused) => 0,
        None if state.open_children(id).any(asks) => 0,
        Some(Standing::Busy) | None => 1,
        Some(Standing::Queued | Standing::Behind) => 2,
    }
}

fn cards(state: &State) -> Vec<Card<'_>> {
    let mut turns: IndexMap<&Name, Vec<Card>> =
        state.agent_names().into_iter().map(|agent| (agent, Vec::new())).collect();
    for (id, task) in
        state.open.iter().map(|id| (*id, &state.tasks[*id])).filter(|(_, task)| task.kind == TaskKind::Agent)
    {
        task.agent.iter().for_each(|agent| {
            turns.entry(agent).or_default().push(Card { agent, task: Some(id), rank: rank(state, id) })
        });
    }
    let idle = |agent| {
        let mut earlier =
            std::iter::successors(state.agents.get(agent).and_then(|record| record.latest_task), |turn| {
                state.tasks[*turn].previous_turn
            });
        vec![Card { agent, task: earlier.find(|turn| !state.tasks[*turn].is_withdrawn()), rank: 3 }]
    };
    turns.into_iter().flat_map(|(agent, open)| if open.is_empty() { idle(agent) } else { open }).collect()
}

/// The end of a text as rows, at a cost that does not depend on its length.
fn tail(text: &str, form: Form, width: usize, height: usize, scene: &Scene) -> Vec<Row> {
    let reach = width * height * 3;
    // Cutting at fixed places keeps the wrapping from shifting with every delta.
    let start = text.ceil_char_boundary(text.len().saturating_sub(reach) / reach.max(1) * reach);
    let start = if start == 0 {
        0
    } else {
        text[start..text.floor_char_boundary(start + reach / 2).max(start)]
            .find('\n')
            .map_or(start, |end| start + end + 1)
    };
    let mut rows = render(&text[start..], form, false, width, scene.theme);
    rows.retain(|row| row.width() > 0 || height > 8);
    rows
}

fn fields(value: &crate::swarm::Value, width: usize, scene: &Scene) -> Option<Vec<Row>> {
    let keys = value.try_iter().ok().filter(|_| value.kind() == minijinja::value::ValueKind::Map)?;
    let field = |key: crate::swarm::Value| {
        let said = value::preview(&value.get_item(&key).unwrap_or_default(), width * 3);
        paint::wrap(&[span(format!("{key}  "), scene.theme.code), plain(said)], width, &plain("  "))
    };
    Some(keys.take(40).flat_map(field).collect())
}

/// What a turn is doing, newest last.
pub(super) fn body(scene: &Scene, id: TaskId, width: usize, height: usize) -> Vec<Row> {
    let (state, theme, task) = (scene.state, scene.theme, &scene.state.tasks[id]);
    if let Some(rows) = task.value.as_ref().and_then(|value| fields(value, width, scene)) {
        return rows;
    }
    let styled = |rows: Vec<Row>, style: Style| rows.into_iter().map(move |row| row.patch_style(style));
    let mut rows = Vec::new();
    for call in state.calls_from(task.last_call).take(height) {
        let mut part: Vec<Row> = call.1.read(|text, thinking| match text.is_empty() {
            true => styled(tail(thinking, Form::Plain, width, height, scene), theme.thinking).collect(),
            false => tail(text, Form::Markdown, width, height, scene),
        });
        part.extend(styled(
            Block::Calling(call.0).read(state, |text| tail(text, Form::Plain, width, 2, scene)),
            theme.tool,
        ));
        for (index, answer) in call.1.answers.iter().enumerate().skip(call.1.answers.len().saturating_sub(height)) {
            let asked = call.1.tools().get(index);
            let first = &asked.map(|asked| asked.input.first_text()).unwrap_or_default();
            let (took, name) = (paint::took(state, *answer), asked.map_or("", |asked| &asked.name));
            let said = fit(&format!("{name} {}", paint::head(first, width, 1)), width.saturating_sub(took.len() + 3));
            part.push(
                vec![
                    glyph(state, *answer, theme),
                    plain(" "),
                    span(said, theme.tool),
                    span(format!(" {took}"), theme.muted),
                ]
                .into(),
            );
        }
        part.extend(
            call.1
                .fault
                .as_ref()
                .filter(|fault| fault.kind != crate::run::FaultKind::Cut)
                .map(|fault| span(fit(&format!("✗ {}", fault.message), width), theme.bad).into()),
        );
        rows.splice(0..0, part);
        if rows.len() >= height {
            break;
        }
    }
    match (task.wait(), scene.preview.filter(|_| scene.held == Some(id))) {
        (Some(Wait::Paused), Some(Ok(preview))) if rows.is_empty() => {
            return wrap_text(paint::head(&preview.last_message, width, height), width, theme.muted);
        }
        (None | Some(Wait::Model(_)), _) => {}
        _ => rows.extend(wrap_text(
            &text::clip(&format!("waits for {}", insight::waiting_for(state, id)), width * 2),
            width,
            glyph(state, id, theme).style,
        )),
    }
    // A finished reply is read from its start, if that is all here.
    let from_the_start = task.ended.is_some()
        && state
            .last_call(id)
            .is_some_and(|call| call.previous.is_none() && call.read(|text, _| text.len() <= width * height * 3));
    rows.split_off(if from_the_start { 0 } else { rows.len().saturating_sub(height) })
}

fn card(buffer: &mut Buffer, area: Rect, scene: &Scene, card: Card, is_selected: bool) {
    let (state, theme, colour) = (scene.state, scene.theme, scene.theme.agent(scene.state, card.agent));
    let (top, width) = (paint::row_at(area, 0), usize::from(area.width));
    let mark = card.task.map_or(span("·", theme.muted), |task| glyph(state, task, theme));
    let path =
        card.task.map(|task| state.path(task)).filter(|path| path != state.label(card.agent)).unwrap_or_default();
    let left = vec![
        span(if is_selected { "▸" } else { " " }, theme.key),
        mark,
        plain(" "),
        span(fit(state.label(card.agent), width), colour.patch(theme.title)),
        span(format!(" {}", fit(&path, width)), theme.muted),
    ];
    let called = card.task.and_then(|task| state.last_call(task)).map(|call| &call.model);
    let model = called
        .or_else(|| state.spec().agents.get(card.agent)?.model.as_ref())
        .and_then(|model| model.rsplit('/').next())
        .unwrap_or_default();
    let (model, took) = (
        model.trim_start_matches("claude-"),
        card.task.filter(|task| state.tasks[*task].begun).map(|task| paint::took(state, task)).unwrap_or_default(),
    );
    let room = width.saturating_sub(Row::from(left.clone()).width() + 2);
    let right = [format!("{model}  {took}"), took].into_iter().find(|said| said.len() <= room).unwrap_or_default();
    buffer.set_style(top, if is_selected { theme.selected } else { theme.bar });
    paint::ends(buffer, top, left.into(), span(format!("{} ", fit(&right, room)), theme.muted).into());
    let below = Rect {
        x: area.x + 1,
        y: area.y + 1,
        width: area.width.saturating_sub(1),
        height: area.height.saturating_sub(1),
    };
    let rows = match card.task {
        Some(task) => body(scene, task, below.width.into(), below.height.into()),
        None => {
            let agent = state.spec().agents.get(card.agent);
            let about = agent.and_then(|agent| {
                Some(&agent.description)
                    .filter(|about| !about.is_empty())
                    .or(agent.system.as_ref().map(|system| &system.source))
            });
            wrap_text(&text::clip(about.map_or("", String::as_str), width * 2), below.width.into(), theme.muted)
        }
    };
    paint::rows(buffer, below, rows);
}

impl Agents {
    /// How many cards a move passes.
    pub fn take_over(&mut self, by: isize, by_rows: bool) -> isize {
        self.is_steered = true;
        if by_rows && by.unsigned_abs() > 1 { by.saturating_mul(self.columns) } else { by }
    }

    pub(super) fn draw(&mut self, buffer: &mut Buffer, area: Rect, scene: &Scene, pane: Pane) -> Option<Subject> {
        let (state, mut cards) = (scene.state, cards(scene.state));
        let tally = |cards: &[Card]| {
            let count = |(rank, word): (u8, &str)| {
                Some(cards.iter().filter(|card| card.rank == rank).count())
                    .filter(|count| *count > 0)
                    .map(|count| format!("{count} {word}"))
            };
            (0..).zip(["held", "working", "queued", "idle"]).filter_map(count).collect::<Vec<_>>().join(" · ")
        };
        let inside = pane.frame(buffer, area, scene, "Agents", &tally(&cards));
        if cards.is_empty() || inside.is_empty() {
            nothing_yet(
                buffer,
                inside,
                scene,
                match (state.is_tapped(), state.is_finished() || state.stopped) {
                    (true, false) => "Waiting for the program's first model call.",
                    (true, true) => "The program made no model call through the tap.",
                    (false, _) => "This swarm has no agents.",
                },
            );
            return None;
        }
        let (most_columns, most_rows) =
            (usize::from((inside.width + 1) / (SMALLEST.0 + 1)).max(1), usize::from(inside.height / SMALLEST.1).max(1));
        let fits = cards.len() <= most_columns * most_rows;
        let roomy = usize::from(inside.width / COMFORTABLE_WIDTH).clamp(1, (cards.len() as f64).sqrt().ceil() as usize);
        let columns = if fits {
            roomy.max(cards.len().div_ceil(most_rows))
        } else {
            usize::from(inside.width / 34).clamp(2.min(most_columns), most_columns)
        };
        let [grid, summary] = Layout::vertical([Constraint::Fill(1), Constraint::Length((!fits).into())]).areas(inside);
        let rows = if fits {
            cards.len().div_ceil(columns)
        } else {
            usize::from(grid.height / (SMALLEST.1 + u16::from(grid.height > 20))).max(1)
        };
        if !fits {
            cards.sort_by_key(|card| card.rank);
        }
        pane.place.window(cards.len(), 1);
        if !self.is_steered {
            let is_guided = |card: &Card| coach::is_demo(state) && &**card.agent == "writer";
            let busiest = cards.iter().enumerate().min_by_key(|(_, card)| {
                (
                    !is_guided(card),
                    card.task != scene.held || card.task.is_none(),
                    card.rank,
                    if card.rank == 3 { u32::MAX - card.task.map_or(0, |task| task.number()) } else { 0 },
                )
            });
            pane.place.go(busiest.map_or(0, |(index, _)| index));
        }
        self.columns = columns as isize;
        let first = pane.place.index / (rows * columns) * (rows * columns);
        let lines = Layout::vertical(vec![Constraint::Fill(1); rows])
            .spacing(u16::from(usize::from(grid.height) / rows > 5))
            .split(grid);
        let cells = lines
            .iter()
            .flat_map(|line| Layout::horizontal(vec![Constraint::Fill(1); columns]).spacing(1).split(*line).to_vec());
        for (cell, index) in cells.zip(first..cards.len()) {
            card(buffer, cell, scene, cards[index], pane.focused && index == pane.place.index);
            scene.target(cell, Target::Row(View::Overview, Some(index)));
        }
        let rest = [&cards[..first], &cards[cards.len().min(first + rows * columns)..]].concat();
        paint::rows(
            buffer,
            summary,
            [span(format!("and {} more: {}", rest.len(), tally(&rest)), scene.theme.muted).into()],
        );
        let selected = cards[pane.place.index];
        Some(selected.task.map_or(Subject::Agent(selected.agent.clone()), Subject::Task))
    }
}
