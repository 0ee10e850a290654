//! The bus: every message with its state, filtered as the person likes.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use unicode_width::UnicodeWidthStr;

use super::{Pane, Scene, Subject, glimpse, nothing_yet};
use crate::run::{Delivery, MessageId, Priority, State};
use crate::swarm::value;
use crate::text::{self, Name};
use crate::tui::overlays::{Choice, Item, Picker, Purpose};
use crate::tui::paint::{self, Cached, Row, fit, pad, plain, span};

#[derive(Clone, Debug, PartialEq)]
pub enum BusFilter {
    Agent(Name),
    Kind(&'static str),
    State(&'static str),
}

impl BusFilter {
    fn word(&self) -> &str {
        match self {
            Self::Agent(agent) => agent,
            Self::Kind(word) | Self::State(word) => word,
        }
    }

    fn passes(&self, state: &State, id: MessageId) -> bool {
        let message = &state.messages[id];
        match self {
            Self::Agent(agent) => message.from == *agent || message.to == *agent,
            Self::Kind(kind) => message.kind.word() == *kind,
            Self::State(word) => state.delivery(id).word() == *word,
        }
    }
}

pub fn filters(state: &State) -> Picker {
    let kinds = ["handoff", "delegate", "result", "send", "human"].map(|kind| ("kind", BusFilter::Kind(kind)));
    let states = ["waiting", "delivered", "undelivered", "dropped"].map(|word| ("state", BusFilter::State(word)));
    let agents = state.agent_names().into_iter().map(|agent| ("agent", BusFilter::Agent(agent.clone())));
    let items = agents
        .chain(kinds)
        .chain(states)
        .map(|(what, filter)| Item::new(filter.word(), what, Choice::Filter(Some(filter.clone()))));
    Picker::new("Show only", Purpose::Filter)
        .items([Item::new("everything", "clear the filters", Choice::Filter(None))].into_iter().chain(items))
}

#[derive(Default)]
pub struct Bus {
    /// At most one of each kind.
    filters: Vec<BusFilter>,
    passing: Cached<Vec<MessageId>>,
}

fn row(scene: &Scene, id: MessageId, name_width: usize, width: usize, is_whole: bool) -> Row {
    let (state, theme, message) = (scene.state, scene.theme, &scene.state.messages[id]);
    let delivery = state.delivery(id);
    let (mark, style) = match delivery {
        Delivery::Waiting => ("◌", theme.warn),
        Delivery::Delivered => ("✓", theme.good),
        Delivery::Undelivered => ("✗", theme.bad),
        Delivery::Dropped => ("⊘", theme.muted),
    };
    let party = |name: &Name| span(pad(state.label(name), name_width), theme.agent(state, name));
    let kind = if message.inferred { "inferred" } else { message.kind.word() };
    let mut row = Row::from(vec![
        span(if is_whole { format!("{:>4} ", id.number() + 1) } else { String::new() }, theme.muted),
        span(if width > 56 { format!("{} ", text::clock(message.at.ms)) } else { String::new() }, theme.muted),
        span(
            if is_whole && width > 100 { format!("{mark} {:<12}", delivery.word()) } else { format!("{mark} ") },
            style,
        ),
        party(&message.from),
        span(" → ", theme.muted),
        party(&message.to),
        span(if width > 56 { format!(" {kind:<9}") } else { " ".to_owned() }, theme.muted),
        span(if message.priority == Priority::High { "! " } else { "" }, theme.bad),
    ]);
    let room = width.saturating_sub(row.width());
    row.push_span(plain(fit(&value::preview(&message.text, room + 1), room)));
    row
}

impl Bus {
    pub fn toggle(&mut self, filter: Option<BusFilter>) {
        self.filters.retain(|known| {
            filter.as_ref().is_some_and(|filter| std::mem::discriminant(known) != std::mem::discriminant(filter))
        });
        self.filters.extend(filter);
        self.passing = Cached::default();
    }

    pub(super) fn draw(&mut self, buffer: &mut Buffer, area: Rect, scene: &Scene, mut pane: Pane) -> Option<Subject> {
        let (state, filters) = (scene.state, &self.filters);
        let all = || (0..state.messages.len()).map(MessageId::from);
        let passing = (!filters.is_empty()).then(|| {
            self.passing.get(scene.key, scene.stale, || {
                all().filter(|id| filters.iter().all(|filter| filter.passes(state, *id))).collect()
            })
        });
        let (length, at) = (passing.map_or(state.messages.len(), Vec::len), |index: usize| {
            passing.map_or(index.into(), |passing| passing[index])
        });
        let [list, below] = ratatui::layout::Layout::vertical(
            [if pane.is_whole { 60 } else { 100 }, if pane.is_whole { 40 } else { 0 }]
                .map(ratatui::layout::Constraint::Percentage),
        )
        .areas(area);
        let only = if filters.is_empty() {
            String::new()
        } else {
            format!("only {} · ", text::listing(filters.iter().map(BusFilter::word)))
        };
        let inside = pane.frame(buffer, list, scene, "Bus", &format!("{only}{}", text::counted(length, "message")));
        let width = usize::from(inside.width);
        let name_width = state
            .agent_names()
            .iter()
            .take(200)
            .map(|agent| state.label(agent).width())
            .max()
            .unwrap_or(0)
            .clamp(3, (width / 5).max(3));
        if length == 0 {
            nothing_yet(
                buffer,
                inside,
                scene,
                if filters.is_empty() {
                    "Nothing has passed between agents yet."
                } else {
                    "No message passes the filter; F changes it."
                },
            );
        }
        let is_whole = pane.is_whole;
        let selected = pane
            .list(buffer, inside, scene, length, |index| row(scene, at(index), name_width, width, is_whole))
            .map(at);
        if is_whole {
            let title = selected.map_or("Message".to_owned(), |id| {
                format!("Message {} · {}", id.number() + 1, state.delivery(id).word())
            });
            let inside =
                paint::frame(buffer, below, scene.theme, &title, "o reads all · enter goes to its moment", false);
            paint::rows(
                buffer,
                inside,
                selected.into_iter().flat_map(|id| glimpse(&state.messages[id].text, inside, scene)),
            );
        }
        selected.map(Subject::Message)
    }
}
