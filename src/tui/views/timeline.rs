//! The timeline: a lane for each task, with model, tool and waiting time told apart.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};

use super::{Pane, Scene, Subject, tasks};
use crate::insight::lanes::{self, Activity, Lane};
use crate::text;
use crate::tui::actions::Action;
use crate::tui::paint::{self, Row, plain, span};

/// Cells between the marks of the axis.
const MARK_EVERY: usize = 14;

#[derive(Default)]
pub struct Timeline {
    /// Each step halves the time that shows. Zoomed in, it stays around the selected lane.
    zoom: u32,
    /// In quarters of what shows.
    pan: i64,
    panned_from: usize,
}

impl Timeline {
    pub fn adjust(&mut self, action: Action) {
        match action {
            Action::More => (self.zoom, self.pan) = ((self.zoom + 1).min(24), self.pan * 2),
            Action::Less => (self.zoom, self.pan) = (self.zoom.saturating_sub(1), self.pan / 2),
            _ => {
                self.pan =
                    (self.pan + if action == Action::Left { -1 } else { 1 }).clamp(-4 << self.zoom, 4 << self.zoom)
            }
        }
    }

    pub(super) fn draw(
        &mut self,
        buffer: &mut Buffer,
        area: Rect,
        scene: &Scene,
        mut pane: Pane,
        lanes: &[Lane],
    ) -> Option<Subject> {
        let (state, theme) = (scene.state, scene.theme);
        let inside =
            pane.frame(buffer, area, scene, "Timeline", &format!("zoom {}× · + - zoom · h l pan", 1_u32 << self.zoom));
        let [axis, list, legend] =
            Layout::vertical([Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1)]).areas(inside);
        let label_width = (usize::from(inside.width) / 4).min(32);
        let cells = usize::from(inside.width).saturating_sub(label_width + 11).max(1);
        pane.place.window(lanes.len(), list.height.into());
        if std::mem::replace(&mut self.panned_from, pane.place.index) != pane.place.index {
            self.pan = 0;
        }
        let whole = state.now.ms.max(1) as f64;
        let shown = (whole / f64::from(1_u32 << self.zoom)).max(1.0);
        let anchor = lanes.get(pane.place.index).map_or(0, |lane| state.tasks[lane.task].started.ms) as f64;
        let from = (anchor + shown * (self.pan - 1) as f64 / 4.0).clamp(0.0, whole - shown);
        let cell_of = |ms: u64| (ms as f64 - from) / shown * cells as f64;
        let look = |activity| match activity {
            Activity::Model => ("▆", theme.busy),
            Activity::Tool => ("▒", theme.tool),
            Activity::Inside => ("━", theme.muted),
            Activity::Waiting => ("·", theme.warn),
        };
        let row = |index: usize| {
            let mut lane = vec![None; cells];
            for (start, end, activity) in lanes::stretches(state, lanes[index].task)
                .into_iter()
                .filter(|(start, end, _)| cell_of(*end) >= 0.0 && cell_of(*start) <= cells as f64)
            {
                let first = (cell_of(start).max(0.0) as usize).min(cells - 1);
                lane[first..(cell_of(end).ceil() as usize).clamp(first + 1, cells)].fill(Some(activity));
            }
            let runs = lane.chunk_by(|a, b| a == b).map(|run| {
                run[0]
                    .map(look)
                    .map_or(plain(" ".repeat(run.len())), |(mark, style)| span(mark.repeat(run.len()), style))
            });
            let figures = [
                span(format!("{:>7} ", paint::took(state, lanes[index].task)), theme.muted),
                span(if lanes[index].critical { "◆  " } else { "   " }, theme.warn),
            ];
            Row::from_iter(tasks::label(scene, lanes[index], label_width).into_iter().chain(figures).chain(runs))
        };
        let selected = pane.list(buffer, list, scene, lanes.len(), row);
        let time_at = |cell: usize| match from + shown * cell as f64 / cells as f64 {
            ms if shown < 2000.0 && from > 0.0 => format!("{:.3}s", ms / 1000.0),
            ms => text::span(ms as u64),
        };
        let marks: String = (0..cells.saturating_sub(7))
            .step_by(MARK_EVERY)
            .map(|cell| format!("{:<MARK_EVERY$}", format!("▏{}", time_at(cell))))
            .collect();
        paint::rows(buffer, axis, [span(format!("{}{marks}", " ".repeat(label_width + 11)), theme.muted).into()]);
        let keys = [
            (Activity::Model, "model"),
            (Activity::Tool, "tool"),
            (Activity::Waiting, "waiting"),
            (Activity::Inside, "tasks inside"),
        ];
        let keys = keys
            .into_iter()
            .map(|(activity, word)| (look(activity), word))
            .chain([(("◆", theme.warn), "critical path")]);
        paint::rows(
            buffer,
            legend,
            [Row::from_iter(
                keys.flat_map(|((mark, style), word)| [span(mark, style), span(format!(" {word}   "), theme.muted)]),
            )],
        );
        selected.map(|index| Subject::Task(lanes[index].task))
    }
}
