//! The blackboard: the main flow's keys and, as a whole view, every scope with the selected key's history.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use unicode_width::UnicodeWidthStr;

use super::{Pane, Scene, Subject, glimpse, nothing_yet};
use crate::insight::{self, lanes::Lane};
use crate::run::{ROOT, State, TaskId, TaskKind, Trigger, VersionId, Writer};
use crate::swarm::value;
use crate::tui::overlays::{Form, render};
use crate::tui::paint::{self, Cached, Row, fit, pad, plain, span};

/// A key written this recently is marked.
const FRESH_MS: u64 = 3000;
/// How many unfinished scopes the small pane lists.
const MOST_OPEN_SCOPES: usize = 6;

#[derive(Clone, Copy)]
enum Entry {
    Scope(TaskId, u16),
    /// A scope and the place of a key in it, so that the entry stays right as the key is written again.
    Key(TaskId, u32, u16),
}

#[derive(Default)]
pub struct Board {
    entries: Cached<Vec<Entry>>,
    history: Cached<String>,
}

/// The main flow's keys, then those of each scope, which comes with how many it has and its depth.
fn entries(state: &State, scopes: impl Iterator<Item = ((TaskId, u32), u16)>) -> Vec<Entry> {
    let mut entries = Vec::new();
    entries.extend((0..state.tasks[ROOT].keys().len() as u32).map(|index| Entry::Key(ROOT, index, 0)));
    for ((scope, keys), depth) in scopes.filter(|((_, keys), _)| *keys > 0) {
        entries.push(Entry::Scope(scope, depth));
        entries.extend((0..keys).map(|index| Entry::Key(scope, index, depth + 1)));
    }
    entries
}

fn key_row(scene: &Scene, id: VersionId, depth: u16, key_width: usize, width: usize) -> Row {
    let (state, theme, version) = (scene.state, scene.theme, &scene.state.versions[id]);
    let is_fresh = version.writer != Writer::Given
        && (id.number() as usize + 1 == state.versions.len()
            || (state.is_active() && state.now.ms - version.at.ms < FRESH_MS));
    let is_watched = scene.run.breakpoints().iter().any(|watch| watch.on == Trigger::Key(version.key.clone()));
    let (mark, style) = if is_watched { ("◆", theme.bad) } else { (if is_fresh { "●" } else { " " }, theme.warn) };
    let indent = "  ".repeat(usize::from(depth).min(6));
    let number = if version.writer == Writer::Given { "in".to_owned() } else { format!("v{}", version.number) };
    let room = width.saturating_sub(key_width + indent.len() + number.len().max(3) + 3);
    let name = span(
        pad(&version.key, key_width),
        version.authors.first().map_or(theme.code, |author| theme.agent(state, author)),
    );
    vec![
        plain(indent),
        name,
        plain(" "),
        span(mark, style),
        span(format!("{number:<3} "), theme.muted),
        plain(fit(&value::preview(&version.value, room + 1), room)),
    ]
    .into()
}

impl Board {
    pub(super) fn draw(
        &mut self,
        buffer: &mut Buffer,
        area: Rect,
        scene: &Scene,
        mut pane: Pane,
        lanes: &[Lane],
    ) -> Option<Subject> {
        let (state, theme) = (scene.state, scene.theme);
        let (list, side) = pane.split(area, 50);
        let inside = pane.frame(
            buffer,
            list,
            scene,
            "Blackboard",
            if pane.is_whole { "e edits · b watches · enter goes to the write" } else { "" },
        );
        let few;
        let entries = if pane.is_whole {
            self.entries
                .get(scene.key, scene.stale, || entries(state, lanes.iter().map(|lane| (lane.keys, lane.depth))))
        } else {
            let flows = state.open.iter().skip(1).take(200).filter(|task| state.tasks[**task].kind == TaskKind::Flow);
            let held = scene
                .held
                .into_iter()
                .flat_map(|task| state.scopes(task))
                .map(|(task, _)| task)
                .filter(|task| *task != ROOT);
            let scopes: indexmap::IndexSet<TaskId> = held.chain(flows.take(MOST_OPEN_SCOPES).copied()).collect();
            few = entries(state, scopes.into_iter().map(|task| ((task, state.tasks[task].keys().len() as u32), 0)));
            &few
        };
        let width = usize::from(inside.width);
        let key_width =
            state.tasks[ROOT].keys().iter().map(|(key, _)| key.width()).max().unwrap_or(0).max(5).min(width / 3);
        let row = |index: usize| match entries[index] {
            Entry::Scope(task, depth) => vec![
                plain("  ".repeat(usize::from(depth).min(6))),
                paint::glyph(state, task, theme),
                span(format!(" {}", fit(&state.path(task), width)), theme.title),
            ]
            .into(),
            Entry::Key(scope, index, depth) => {
                key_row(scene, state.tasks[scope].keys()[index as usize].1, depth, key_width, width)
            }
        };
        if entries.is_empty() {
            nothing_yet(
                buffer,
                inside,
                scene,
                if state.is_tapped() { "A tapped program has none." } else { "Nothing is written yet." },
            );
        }
        let selected = pane.list(buffer, inside, scene, entries.len(), row).map(|index| match entries[index] {
            Entry::Scope(task, _) => Subject::Task(task),
            Entry::Key(scope, index, _) => Subject::Version(state.tasks[scope].keys()[index as usize].1),
        });
        // Room that the small pane has to spare shows the selected value, or the latest, in full.
        let listed = entries.iter().take(inside.height.into()).filter_map(|entry| match *entry {
            Entry::Key(scope, index, _) => Some(state.tasks[scope].keys()[index as usize].1),
            Entry::Scope(..) => None,
        });
        let newest = listed.max();
        let shown = if let (Some(Subject::Version(version)), true) = (&selected, pane.focused) {
            Some(*version)
        } else {
            newest
        };
        if let Some(version) = shown.filter(|_| side.is_none() && usize::from(inside.height) > entries.len() + 3) {
            let (version, used) = (&state.versions[version], entries.len() as u16 + 1);
            let below = Rect { y: inside.y + used, height: inside.height - used, ..inside };
            let title = Row::from(span(fit(&format!("── {} v{}", version.key, version.number), width), theme.muted));
            paint::rows(buffer, below, [title].into_iter().chain(glimpse(&version.value, below, scene)));
        }
        if let Some(side) = side {
            let inside = paint::frame(buffer, side, theme, "Versions", "newest first · o reads all", false);
            if let Some(Subject::Version(version)) = selected {
                let history = self.history.get(
                    (scene.key.0 << 32 | u64::from(version.number()), scene.key.1),
                    scene.stale,
                    || insight::history(state, version, Some(6)),
                );
                let (width, height) = (usize::from(inside.width), usize::from(inside.height));
                paint::rows(
                    buffer,
                    inside,
                    render(paint::head(history, width, height), Form::Report, false, width, theme),
                );
            }
        }
        selected
    }
}
