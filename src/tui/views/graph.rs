//! The graph: steps from top to bottom, with each loop and jump as an arc in the margin.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;

use super::{Pane, Scene, Subject};
use crate::insight::graph::{self, Graph, Node};
use crate::insight::transcript;
use crate::run::{Field, TaskId, Who, field_in_file};
use crate::text::{self, Name};
use crate::tui::paint::{self, Row, fit, glyph, plain, span, wrap_text};

const LANE: usize = 3;
const INDENT: usize = 4;
const MOST_LANES: usize = 10;

/// The margin of one row: the arcs that pass it, leave it or arrive at it.
fn margin(scene: &Scene, graph: &Graph, index: usize, lanes: usize) -> Vec<Span<'static>> {
    const UP: usize = 1;
    const DOWN: usize = 2;
    const LEFT: usize = 4;
    const RIGHT: usize = 8;
    const BOXES: [&str; 16] = [" ", "│", "│", "│", "─", "╯", "╮", "┤", "─", "╰", "╭", "├", "─", "┴", "┬", "┼"];
    let width = lanes * LANE + 1 + graph.rows[index].depth * INDENT;
    let (mut cells, mut arrives) = (vec![(0, false); width], None);
    for jump in graph.jumps.iter().filter(|jump| (jump.from.min(jump.to)..=jump.from.max(jump.to)).contains(&index)) {
        let (x, is_taken) = ((lanes - 1 - jump.lane.min(lanes - 1)) * LANE, jump.taken > 0);
        let mut draw = |x: usize, ways: usize| cells[x] = (cells[x].0 | ways, cells[x].1 || is_taken);
        draw(
            x,
            if index > jump.from.min(jump.to) { UP } else { 0 } | if index < jump.from.max(jump.to) { DOWN } else { 0 },
        );
        if index == jump.from || index == jump.to {
            draw(x, RIGHT);
            (x + 1..width).for_each(|x| draw(x, LEFT | RIGHT));
            arrives = arrives.max((index == jump.to).then_some(is_taken));
        }
    }
    let style = |is_taken: bool| if is_taken { scene.theme.focus } else { scene.theme.border };
    let mut spans: Vec<Span> = cells.iter().map(|(ways, is_taken)| span(BOXES[*ways], style(*is_taken))).collect();
    let leaves = cells.last().filter(|(ways, _)| ways & RIGHT != 0).map(|(_, is_taken)| span("─", style(*is_taken)));
    spans.push(arrives.map(|is_taken| span("▸", style(is_taken))).or(leaves).unwrap_or(plain(" ")));
    spans
}

fn times(count: u32, style: Style) -> Span<'static> {
    span(if count > 0 { format!("  ×{count}") } else { String::new() }, style)
}

fn node(scene: &Scene, node: &Node, width: usize) -> Vec<Span<'static>> {
    let (state, theme) = (scene.state, scene.theme);
    let mark = |task: Option<TaskId>| {
        task.filter(|task| !state.tasks[*task].is_withdrawn())
            .map_or(span("○", theme.muted), |task| glyph(state, task, theme))
    };
    let here = |task: Option<TaskId>| {
        span(if task.is_some_and(|task| state.open.contains(&task)) { "  ◂ now" } else { "" }, theme.warn)
    };
    let stop = span(
        graph::breakpoint_on(scene.run.breakpoints(), node)
            .map(|number| format!("  ● breakpoint {number}"))
            .unwrap_or_default(),
        theme.bad,
    );
    match node {
        Node::Step(key) => {
            let (step, record) = (&state.spec().steps[key], state.steps.get(key));
            let (task, starts) =
                (record.and_then(|record| record.latest_task), record.map_or(0, |record| record.starts));
            let colour = state.spec().agent_of(step).map_or(Style::new(), |agent| theme.agent(state, agent));
            let parts = task
                .and_then(|task| state.tasks[task].progress())
                .map(|(ended, all)| format!("  {ended}/{all}"))
                .unwrap_or_default();
            let about = span(format!("  {}", fit(&graph::describe(state, step), width)), theme.muted);
            let name = span(format!(" {} ", step.id), theme.bar.patch(colour).patch(theme.title));
            vec![mark(task), plain(" "), name, times(starts, theme.busy), plain(parts), stop, here(task), about]
        }
        Node::Agent(agent) => {
            let record = state.agents.get(agent);
            let (task, calls) = (
                record.and_then(|record| record.latest_task),
                record.map_or(0, |record| record.spend.calls + record.spend.reused_calls),
            );
            // A turn that is a step of its own has its own row.
            let task = task
                .filter(|task| state.tasks[*task].is_delegate() || state.tasks[*task].role == crate::run::Role::Member);
            let name =
                span(format!(" {}", fit(state.label(agent), width)), theme.agent(state, agent).patch(theme.title));
            vec![
                mark(task),
                name,
                span(format!("  {}", text::counted(calls as usize, "call")), theme.muted),
                stop,
                here(task),
            ]
        }
        Node::Route { label, taken } => {
            let (line, words) = if *taken > 0 { (theme.focus, Style::new()) } else { (theme.border, theme.muted) };
            vec![span("┤ ", line), span(fit(label, width.saturating_sub(8)), words), times(*taken, theme.busy)]
        }
        Node::Below { taken } => vec![span("│", if *taken > 0 { theme.focus } else { theme.border })],
        Node::End(owner) => vec![
            if owner.is_none() && state.is_finished() { span("✓", theme.good) } else { span("○", theme.muted) },
            span(" end", theme.muted),
        ],
    }
}

fn details(scene: &Scene, subject: &Subject, width: usize) -> Vec<Row> {
    let state = scene.state;
    let in_force = |who: Who, field| {
        state
            .edit(who.clone(), field)
            .map(|edit| &*edit.source)
            .or_else(|| field_in_file(state.spec(), &who, field))
            .map(|text| paint::head(text, width, 40).to_owned())
    };
    let of_agent = |agent: &Name| in_force(Who::Agent(agent.clone()), Field::System);
    let (spend, prompt, system) = match subject {
        Subject::Step(step) => {
            let system = state.spec().agent_of(&state.spec().steps[step]).and_then(of_agent);
            (
                state.steps.get(step).map(|record| &record.spend),
                in_force(Who::Step(step.clone()), Field::Prompt),
                system,
            )
        }
        Subject::Agent(agent) => (state.agents.get(agent).map(|record| &record.spend), None, of_agent(agent)),
        _ => (None, None, None),
    };
    let spend = spend.filter(|spend| spend.calls > 0).map(|spend| {
        format!(
            "{}, {} tokens, {}",
            text::counted(spend.calls as usize, "call"),
            text::quantity(spend.usage.total()),
            spend.cost_text()
        )
    });
    let mut visits = std::iter::successors(subject.task(state), |task| state.tasks[*task].previous_sibling).take(100);
    let route = visits.find(|task| {
        Some(Subject::Step(state.tasks[*task].step.clone().unwrap_or_default())).as_ref() == Some(subject)
            && state.tasks[*task].route().is_some()
    });
    let sections = [
        ("Last route", route.and_then(|task| transcript::route(state, task))),
        ("Spend", spend),
        ("Prompt", prompt),
        ("System prompt", system),
    ];
    let section = |(title, text): (&str, Option<String>)| {
        Some(
            [span(title, scene.theme.heading).into()]
                .into_iter()
                .chain(wrap_text(&text?, width, Style::new()))
                .chain([Row::default()])
                .collect::<Vec<Row>>(),
        )
    };
    sections.into_iter().filter_map(section).flatten().collect()
}

pub(super) fn draw(buffer: &mut Buffer, area: Rect, scene: &Scene, mut pane: Pane, graph: &Graph) -> Option<Subject> {
    pane.is_whole = area.width >= 110;
    let (list, side) = pane.split(area, 60);
    let inside = pane.frame(
        buffer,
        list,
        scene,
        "Graph",
        if scene.state.is_tapped() { "inferred from the requests" } else { "r reroutes here · b breaks here" },
    );
    let lanes = graph.jumps.iter().map(|jump| jump.lane + 1).max().unwrap_or(0).min(MOST_LANES);
    let row = |index: usize| {
        let margin = margin(scene, graph, index, lanes);
        let room = usize::from(inside.width).saturating_sub(margin.len());
        Row::from_iter(margin.into_iter().chain(node(scene, &graph.rows[index].node, room)))
    };
    let selected = pane.list(buffer, inside, scene, graph.rows.len(), row)?;
    // A route or a line belongs to the step above it.
    let depth = graph.rows[selected].depth;
    let (name, subject) =
        graph.rows[..=selected].iter().rev().filter(|row| row.depth <= depth).find_map(|row| match &row.node {
            Node::Step(step) => Some((step.to_string(), Subject::Step(step.clone()))),
            Node::Agent(agent) => Some((scene.state.label(agent).to_owned(), Subject::Agent(agent.clone()))),
            _ => None,
        })?;
    if let Some(side) = side {
        let inside = paint::frame(buffer, side, scene.theme, &name, "", false);
        paint::rows(buffer, inside, details(scene, &subject, inside.width.into()));
    }
    Some(subject)
}
