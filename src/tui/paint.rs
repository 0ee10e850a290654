//! Drawing that every view shares: text that fits its cells, frames, lists, bars, and the last pass over a frame.

use std::time::{Duration, Instant};

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Widget};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::Theme;
use crate::run::{End, Standing, State, TaskId};
use crate::text;

pub type Row = Line<'static>;

pub fn span(text: impl Into<String>, style: Style) -> Span<'static> {
    Span::styled(text.into(), style)
}

pub fn plain(text: impl Into<String>) -> Span<'static> {
    Span::raw(text.into())
}

/// The start of `text` on one line of at most `width` cells.
pub fn fit(text: &str, width: usize) -> String {
    let line = text::inert(&text::clip(text, width * 2 + 2)).into_owned();
    if line.width() <= width {
        return line;
    }
    let mut used = 1;
    let kept = line.graphemes(true).take_while(|grapheme| {
        used += grapheme.width();
        used <= width
    });
    kept.chain((width > 0).then_some("…")).collect()
}

/// `text` in exactly `width` cells.
pub fn pad(text: &str, width: usize) -> String {
    let fitted = fit(text, width);
    let gap = width.saturating_sub(fitted.width());
    fitted + &" ".repeat(gap)
}

/// Breaks styled text into rows, at spaces where it can and anywhere in Chinese. Later rows start with `hang`.
pub fn wrap(spans: &[Span], width: usize, hang: &Span<'static>) -> Vec<Row> {
    let width = width.max(hang.width() + 4);
    let (mut rows, mut row, mut used) = (Vec::new(), Row::default(), 0);
    let mut put = |piece: &str, cells: usize, style: Style| {
        if used + cells > width {
            rows.push(std::mem::replace(&mut row, hang.clone().into()));
            used = hang.width();
            if piece == " " {
                return;
            }
        }
        match row.spans.last_mut().filter(|last| last.style == style) {
            Some(last) => last.content.to_mut().push_str(piece),
            None => row.spans.push(span(piece, style)),
        }
        used += cells;
    };
    for styled in spans {
        let clean = text::inert(&styled.content).replace('\t', "    ");
        let mut rest = clean.as_str();
        while let Some(first) = rest.graphemes(true).next() {
            // A word is a run of narrow characters. Closing punctuation stays with the wide character before it.
            let is_narrow = |c: char| c != ' ' && c < '\u{2e80}';
            let tail = &rest[first.len()..];
            let joins = |c: char| {
                if first.starts_with(is_narrow) {
                    is_narrow(c)
                } else {
                    first != " " && "，。、；：！？）》」』".contains(c)
                }
            };
            let (word, after) = rest.split_at(first.len() + tail.find(|c| !joins(c)).unwrap_or(tail.len()));
            match word.width() {
                cells if cells + hang.width() <= width => put(word, cells, styled.style),
                _ => word.graphemes(true).for_each(|grapheme| put(grapheme, grapheme.width(), styled.style)),
            }
            rest = after;
        }
    }
    rows.push(row);
    rows
}

/// Text of any number of lines, wrapped in one style.
pub fn wrap_text(text: &str, width: usize, style: Style) -> Vec<Row> {
    let indent = |line: &str| plain(" ".repeat((line.len() - line.trim_start_matches(' ').len()).min(width / 3)));
    text.lines().flat_map(|line| wrap(&[Span::styled(line, style)], width, &indent(line))).collect()
}

/// No more of the start of `text` than could fill `rows` rows.
pub fn head(text: &str, width: usize, rows: usize) -> &str {
    &text[..text.floor_char_boundary(width * rows * 4)]
}

pub fn row_at(area: Rect, index: usize) -> Rect {
    Rect { y: area.y.saturating_add(index as u16), height: 1, ..area }.intersection(area)
}

pub fn rows(buffer: &mut Buffer, area: Rect, rows: impl IntoIterator<Item = Row>) {
    rows.into_iter()
        .take(area.height.into())
        .enumerate()
        .for_each(|(index, row)| row.render(row_at(area, index), buffer));
}

/// One row with a part at each end. The left gives way.
pub fn ends(buffer: &mut Buffer, area: Rect, left: Row, right: Row) {
    let room = area.width.saturating_sub(right.width() as u16 + u16::from(right.width() > 0));
    left.render(Rect { width: room, ..area }, buffer);
    right.right_aligned().render(area, buffer);
}

/// Draws a titled border and gives the room inside it. `note` stands at the right of the top edge.
pub fn frame(buffer: &mut Buffer, area: Rect, theme: &Theme, title: &str, note: &str, focused: bool) -> Rect {
    let title = fit(title, usize::from(area.width).saturating_sub(6));
    let note = fit(note, usize::from(area.width).saturating_sub(title.width() + 9));
    let block = Block::bordered().border_type(BorderType::Rounded).border_style(if focused {
        theme.focus
    } else {
        theme.border
    });
    let style =
        if focused { theme.focus.patch(theme.title) } else { Style::reset().patch(theme.base).patch(theme.title) };
    let block = block
        .title(Line::from(vec![plain("─"), span(format!("{}{title} ", if focused { " ▸ " } else { " " }), style)]));
    let block = if note.width() < 2 {
        block
    } else {
        block.title(Line::from(vec![span(format!(" {note} "), theme.muted), plain("─")]).right_aligned())
    };
    let inside = block.inner(area);
    block.render(area, buffer);
    inside.inner(ratatui::layout::Margin::new(1, 0))
}

/// A bar of `width` cells, `share` of it filled. It is short of a cell's height, so that bars in a column stay apart.
pub fn bar(share: f64, width: usize) -> String {
    format!("{:<width$}", "▆".repeat((share.clamp(0.0, 1.0) * width as f64).ceil() as usize))
}

/// A mark for a task's state, so that colour never tells it alone.
pub fn glyph(state: &State, task: TaskId, theme: &Theme) -> Span<'static> {
    let row = &state.tasks[task];
    let (mark, style) = match (row.end(), row.wait()) {
        (Some(End::Done), _) => ("✓", theme.good),
        (Some(End::Failed), _) => ("✗", theme.bad),
        (Some(_), _) => ("⊘", theme.muted),
        (None, Some(crate::run::Wait::Retry { .. })) => ("↻", theme.warn),
        (None, wait) => match wait.map(crate::run::Wait::standing) {
            Some(Standing::Busy) => (["◐", "◓", "◑", "◒"][(state.now.ms / 250 % 4) as usize], theme.busy),
            Some(Standing::Paused) => ("‖", theme.warn),
            Some(Standing::Held) => ("?", theme.warn.patch(theme.title)),
            Some(Standing::Failed) => ("!", theme.bad.patch(theme.title)),
            Some(Standing::Queued | Standing::Behind) => ("◌", theme.muted),
            None => ("▸", theme.busy),
        },
    };
    span(mark, style)
}

/// How long a task has taken, or took.
pub fn took(state: &State, task: TaskId) -> String {
    let row = &state.tasks[task];
    text::span(row.ended.map_or(state.now.ms, |at| at.ms).saturating_sub(row.started.ms))
}

/// The selected row of a list, and the first that shows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place {
    pub index: usize,
    first: usize,
    /// It stays on the last row as the list grows.
    pub follows: bool,
    length: usize,
}

impl Place {
    pub fn following() -> Self {
        Self { follows: true, ..Self::default() }
    }

    pub fn step(&mut self, by: isize) {
        self.go(self.index.saturating_add_signed(by));
    }

    pub fn go(&mut self, index: usize) {
        self.follows = index >= self.length;
        self.index = index.min(self.length.saturating_sub(1));
    }

    /// The rows that show, of `length` in a room of `height`.
    pub fn window(&mut self, length: usize, height: usize) -> std::ops::Range<usize> {
        self.length = length;
        self.index = if self.follows { usize::MAX } else { self.index }.min(length.saturating_sub(1));
        self.first =
            self.first.min(self.index).max((self.index + 1).saturating_sub(height)).min(length.saturating_sub(height));
        self.first..length.min(self.first + height)
    }
}

/// What is slow to work out, and is worked out again only so often that it takes a small share of the time.
pub struct Cached<T> {
    value: T,
    key: Option<(u64, u64)>,
    fresh_until: Instant,
}

impl<T: Default> Default for Cached<T> {
    fn default() -> Self {
        Self { value: T::default(), key: None, fresh_until: Instant::now() }
    }
}

impl<T> Cached<T> {
    /// A change of `era` always makes it anew, and a change of `version` when there is time. Otherwise `stale` is set.
    pub fn get(&mut self, (era, version): (u64, u64), stale: &std::cell::Cell<bool>, make: impl FnOnce() -> T) -> &T {
        let began = Instant::now();
        if self.key.is_none_or(|key| key.0 != era || (key.1 != version && began >= self.fresh_until)) {
            (self.value, self.key) = (make(), Some((era, version)));
            let cost = began.elapsed();
            self.fresh_until = if cost < Duration::from_millis(2) { began } else { began + cost * 50 };
        }
        stale.set(stale.get() || self.key != Some((era, version)));
        &self.value
    }
}

const GLYPHS: &str = "─━│┃╭╮╰╯├┤┬┴┼▸◂◆●○◌◐◓◑◒✓✗⊘↻‖·…→←↑↓×█▏▁▂▃▄▅▆▇░▒•␛⚑⏎";
const ASCII: &str = "-=||+++++++++><**o.****vx-@=..><^vx#|__--==#.:*?F~";

/// The last pass: nothing that a terminal would obey, and no symbol whose width terminals disagree on.
pub fn finish(buffer: &mut Buffer, theme: &Theme) {
    for cell in buffer.content.iter_mut().filter(|cell| !matches!(cell.symbol().as_bytes(), [b' '..=b'~'])) {
        let Some(first) = cell.symbol().chars().next() else { continue };
        let is_joined = cell
            .symbol()
            .chars()
            .skip(1)
            .any(|c| matches!(c, '\u{200d}' | '\u{fe0f}' | '\u{20e3}' | '\u{1f1e6}'..='\u{1f3ff}'));
        if let Some((_, ascii)) =
            theme.looks.ascii.then(|| GLYPHS.chars().zip(ASCII.chars()).find(|(glyph, _)| *glyph == first)).flatten()
        {
            cell.set_char(ascii);
        } else if ('\u{1f1e6}'..='\u{1f1ff}').contains(&first) {
            cell.set_char('⚑');
        } else if text::inert(cell.symbol()) != cell.symbol() || first.is_control() {
            cell.set_char('?');
        } else if is_joined {
            cell.set_char(first);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_glyph_has_an_ascii_form() {
        assert_eq!(GLYPHS.chars().count(), ASCII.len());
    }

    #[test]
    fn wrapping_loses_nothing_and_never_overflows() {
        let text = "plain words 和中文混在一起，还有标点。 a-very-long-unbroken-word 👩‍👩‍👧 end";
        for width in 4..40 {
            let rows = wrap_text(text, width, Style::new());
            assert!(rows.iter().all(|row| row.width() <= width), "{width}: {rows:?}");
            assert_eq!(
                rows.iter().map(ToString::to_string).collect::<String>().replace(' ', ""),
                text.replace(' ', "")
            );
        }
    }
}
