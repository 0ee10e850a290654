//! A tapped program's output or, for a swarm, the commands and notices of its run.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::{Pane, Scene, Subject, nothing_yet};
use crate::run::NoteKind;
use crate::text;
use crate::tui::paint::{self, Row, fit, plain, span};

pub(super) fn draw(buffer: &mut Buffer, area: Rect, scene: &Scene, mut pane: Pane) -> Option<Subject> {
    let (state, theme) = (scene.state, scene.theme);
    let inside = pane.frame(buffer, area, scene, if state.is_tapped() { "Output" } else { "Log" }, "");
    let width = usize::from(inside.width);
    if state.is_tapped() {
        let line =
            |index: usize| plain(text::inert(paint::head(&state.output[index], width, 1)).replace('\t', "    ")).into();
        pane.list(buffer, inside, scene, state.output.len(), line);
        return None;
    }
    let row = |index: usize| {
        let note = &state.notes[index];
        let (word, style) = match note.kind {
            NoteKind::Command => ("you", theme.warn),
            NoteKind::Breakpoint => ("stop", theme.bad),
            NoteKind::Warning => ("warning", theme.bad),
            NoteKind::Process => ("process", theme.muted),
        };
        Row::from(vec![
            span(format!("{} {:>7}  ", text::clock(note.at.ms), note.at.event), theme.muted),
            span(format!("{word:<9}"), style),
            plain(fit(&note.text, width)),
        ])
    };
    if state.notes.is_empty() {
        nothing_yet(buffer, inside, scene, "Commands, breakpoints and warnings are listed here. There have been none.");
    }
    pane.list(buffer, inside, scene, state.notes.len(), row).map(|index| Subject::Moment(state.notes[index].at))
}
