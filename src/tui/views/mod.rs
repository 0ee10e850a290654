//! The views of a run, and what is selected in each.

mod agents;
mod board;
mod bus;
mod graph;
mod log;
mod spend;
mod tasks;
mod timeline;

use std::cell::{Cell, RefCell};

pub use bus::{BusFilter, filters as bus_filters};
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::widgets::Widget;

use super::Theme;
use super::actions::Action;
use super::overlays::{Form, render};
use super::paint::{self, Cached, Place, Row};
use super::watched::Watched;
use crate::engine::Preview;
use crate::insight::lanes::{self, Lane};
use crate::run::{MessageId, Moment, State, TaskId, VersionId};
use crate::swarm::{Value, value};
use crate::text::Name;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum View {
    #[default]
    Overview,
    Tasks,
    Graph,
    Timeline,
    Board,
    Bus,
    Spend,
    Log,
}

impl View {
    pub const ALL: [Self; 8] =
        [Self::Overview, Self::Tasks, Self::Graph, Self::Timeline, Self::Board, Self::Bus, Self::Spend, Self::Log];
    /// The panes of the overview, each named by the view that enlarges it.
    const PANES: [Self; 4] = [Self::Overview, Self::Board, Self::Bus, Self::Spend];

    pub fn name(self, state: &State) -> &'static str {
        [
            "overview",
            "tasks",
            "graph",
            "timeline",
            "board",
            "bus",
            "spend",
            if state.is_tapped() { "output" } else { "log" },
        ][self as usize]
    }
}

/// What a key such as `e`, `b` or `y` acts on.
#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    Task(TaskId),
    Agent(Name),
    Step(Name),
    Version(VersionId),
    Message(MessageId),
    Moment(Moment),
}

impl Subject {
    /// It may have been selected at a later moment than the one on the screen.
    pub fn exists_in(&self, state: &State) -> bool {
        match self {
            Self::Task(task) => state.tasks.get(*task).is_some(),
            Self::Version(version) => state.versions.get(*version).is_some(),
            Self::Message(message) => state.messages.get(*message).is_some(),
            Self::Agent(_) | Self::Step(_) | Self::Moment(_) => true,
        }
    }

    /// Its task, or its latest.
    pub fn task(&self, state: &State) -> Option<TaskId> {
        match self {
            Self::Task(task) => Some(*task),
            Self::Agent(agent) => state.agents.get(agent)?.latest_task,
            Self::Step(step) => state.steps.get(step)?.latest_task,
            _ => None,
        }
    }
}

/// What a click lands on.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// A view's list, or one row of it.
    Row(View, Option<usize>),
    Action(Action),
    TimeBar,
}

/// All that a frame is drawn from.
pub struct Scene<'a> {
    pub state: &'a State,
    pub run: &'a Watched,
    pub theme: &'a Theme,
    /// The first task that needs a person, and the request that it would send.
    pub held: Option<TaskId>,
    pub preview: Option<&'a Result<Preview, String>>,
    /// For what is cached.
    pub key: (u64, u64),
    pub stale: &'a Cell<bool>,
    pub targets: &'a RefCell<Vec<(Rect, Target)>>,
}

impl Scene<'_> {
    pub fn target(&self, area: Rect, target: Target) {
        self.targets.borrow_mut().push((area, target));
    }
}

/// One list on the screen.
struct Pane<'a> {
    view: View,
    place: &'a mut Place,
    focused: bool,
    /// It has the screen to itself.
    is_whole: bool,
}

impl Pane<'_> {
    fn frame(&self, buffer: &mut Buffer, area: Rect, scene: &Scene, title: &str, note: &str) -> Rect {
        scene.target(area, Target::Row(self.view, None));
        paint::frame(buffer, area, scene.theme, title, note, self.focused)
    }

    /// Draws the rows that show, and gives the selected one's index.
    fn list(
        &mut self,
        buffer: &mut Buffer,
        area: Rect,
        scene: &Scene,
        length: usize,
        row: impl Fn(usize) -> Row,
    ) -> Option<usize> {
        for (line, index) in self.place.window(length, area.height.into()).enumerate() {
            let place = paint::row_at(area, line);
            row(index).render(place, buffer);
            scene.target(place, Target::Row(self.view, Some(index)));
            if self.focused && index == self.place.index {
                buffer.set_style(place, scene.theme.selected);
                paint::span("▸", scene.theme.key).render(Rect { x: place.x - 1, width: 1, ..place }, buffer);
            }
        }
        (length > 0).then_some(self.place.index)
    }

    /// Room for the list, and for the details of its selection where it is a whole view.
    fn split(&self, area: Rect, list_share: u16) -> (Rect, Option<Rect>) {
        let parts = [Constraint::Percentage(list_share), Constraint::Fill(1)];
        let [list, details] =
            if area.width >= 110 { Layout::horizontal(parts).areas(area) } else { Layout::vertical(parts).areas(area) };
        if self.is_whole { (list, Some(details)) } else { (area, None) }
    }
}

/// As much of the start of a value as could fill an area.
fn glimpse(held: &Value, area: Rect, scene: &Scene) -> Vec<Row> {
    let (width, height) = (usize::from(area.width), usize::from(area.height));
    let start = value::preview(held, width * height);
    match held.as_str() {
        Some(text) => render(paint::head(text, width, height), Form::Markdown, false, width, scene.theme),
        None if start.ends_with('…') => render(&start, Form::Code, false, width, scene.theme),
        None => render(&value::pretty(held), Form::Code, false, width, scene.theme),
    }
}

fn nothing_yet(buffer: &mut Buffer, area: Rect, scene: &Scene, said: &str) {
    paint::rows(buffer, area, paint::wrap_text(said, area.width.into(), scene.theme.muted));
}

pub struct Views {
    pub view: View,
    /// The pane of the overview that has the focus.
    focus: usize,
    places: [Place; 8],
    subject: Option<Subject>,
    agents: agents::Agents,
    board: board::Board,
    bus: bus::Bus,
    graph: Cached<crate::insight::graph::Graph>,
    timeline: timeline::Timeline,
    lanes: Cached<Vec<Lane>>,
}

impl Default for Views {
    fn default() -> Self {
        Self::showing(View::Overview)
    }
}

impl Views {
    pub fn showing(view: View) -> Self {
        let follows = |view| matches!(view, View::Tasks | View::Timeline | View::Bus | View::Log);
        let places = View::ALL.map(|view| if follows(view) { Place::following() } else { Place::default() });
        let (agents, board, bus, graph, timeline, lanes) = Default::default();
        Self { view, focus: 0, places, subject: None, agents, board, bus, graph, timeline, lanes }
    }

    /// The list that the keys move in.
    fn active(&self) -> View {
        if self.view == View::Overview { View::PANES[self.focus] } else { self.view }
    }

    pub fn subject(&self) -> Option<Subject> {
        self.subject.clone()
    }

    pub fn step(&mut self, rows: isize) {
        let rows = if self.active() == View::Overview { self.agents.take_over(rows, true) } else { rows };
        self.places[self.active() as usize].step(rows);
    }

    /// Takes a key that means something of its own in this view. False if it does not.
    pub fn adjust(&mut self, action: Action) -> bool {
        match (self.active(), action) {
            (View::Timeline, _) => self.timeline.adjust(action),
            (View::Overview, Action::Left | Action::Right) => {
                self.places[0].step(self.agents.take_over(if action == Action::Left { -1 } else { 1 }, false))
            }
            _ => return false,
        }
        true
    }

    pub fn cycle(&mut self, forward: bool) {
        let turn = |index: usize, count: usize| (index + if forward { 1 } else { count - 1 }) % count;
        match self.view {
            View::Overview => self.focus = turn(self.focus, View::PANES.len()),
            view => self.view = View::ALL[turn(view as usize, View::ALL.len())],
        }
    }

    /// A click on a row, or the wheel over a list.
    pub fn point(&mut self, view: View, row: Option<usize>, wheel: isize) {
        self.focus = View::PANES.iter().position(|pane| *pane == view).unwrap_or(self.focus);
        self.step(wheel.signum() * if view == View::Overview { 1 } else { wheel.abs() });
        row.filter(|_| wheel == 0).inspect(|row| self.places[view as usize].go(*row));
    }

    pub fn filter_bus(&mut self, filter: Option<BusFilter>) {
        self.bus.toggle(filter);
        self.view = View::Bus;
    }

    pub fn draw(&mut self, buffer: &mut Buffer, area: Rect, scene: &Scene) {
        let mut panes = vec![(self.view, area)];
        if self.view == View::Overview {
            let [left, right] =
                Layout::horizontal([Constraint::Fill(1), Constraint::Length((area.width * 3 / 8).min(64))]).areas(area);
            let [agents, below] =
                Layout::vertical([Constraint::Fill(1), Constraint::Length((area.height / 4).clamp(3, 14))]).areas(left);
            let [board, spend] =
                Layout::vertical([Constraint::Fill(1), Constraint::Percentage(if area.height > 30 { 42 } else { 50 })])
                    .areas(right);
            panes = vec![(View::Overview, agents), (View::Board, board), (View::Bus, below), (View::Spend, spend)];
            if scene.state.is_tapped() && below.width > 70 {
                let [bus, output] = Layout::horizontal([Constraint::Fill(1); 2]).areas(below);
                panes.splice(2..3, [(View::Bus, bus), (View::Log, output)]);
            } else if scene.state.is_tapped() {
                let [board, output] = Layout::vertical([Constraint::Length(2), Constraint::Fill(1)]).areas(board);
                panes.splice(1..2, [(View::Board, board), (View::Log, output)]);
            }
        }
        for (view, area) in panes {
            let (focused, is_whole) = (view == self.active(), self.view != View::Overview);
            let pane = Pane { view, place: &mut self.places[view as usize], focused, is_whole };
            let needs_lanes = is_whole && matches!(view, View::Tasks | View::Timeline | View::Board);
            let lanes: &[Lane] =
                if needs_lanes { self.lanes.get(scene.key, scene.stale, || lanes::lanes(scene.state)) } else { &[] };
            let subject = match view {
                View::Overview => self.agents.draw(buffer, area, scene, pane),
                View::Tasks => tasks::draw(buffer, area, scene, pane, lanes),
                View::Graph => graph::draw(
                    buffer,
                    area,
                    scene,
                    pane,
                    self.graph.get(scene.key, scene.stale, || crate::insight::graph::Graph::of(scene.state)),
                ),
                View::Timeline => self.timeline.draw(buffer, area, scene, pane, lanes),
                View::Board => self.board.draw(buffer, area, scene, pane, lanes),
                View::Bus => self.bus.draw(buffer, area, scene, pane),
                View::Spend => spend::draw(buffer, area, scene, pane),
                View::Log => log::draw(buffer, area, scene, pane),
            };
            self.subject = if focused { subject } else { self.subject.take() };
        }
    }
}
