//! Reads a transcript or any long text. It is cut into segments, and only those on the screen are ever laid out.

use std::collections::HashMap;
use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use regex::Regex;
use unicode_width::UnicodeWidthStr;

use super::{Form, Reaction, render};
use crate::insight::transcript::{self, Block, Hit};
use crate::run::{State, TaskId};
use crate::text::{self, Name};
use crate::tui::Theme;
use crate::tui::actions::{Action, action_of};
use crate::tui::chrome::{self, Hints};
use crate::tui::paint::{self, Row, span};
use crate::tui::views::Subject;

const SEGMENT: usize = 2048;
const MOST_TURNS: usize = 200;

enum Source {
    Task(TaskId),
    Agent(Name),
    /// A title, the text, its form, and what is copied if not that text.
    Text(String, Arc<str>, Form, Option<Arc<str>>),
}

/// Where a text's segments start, each with whether that is inside a block of code.
#[derive(Default)]
struct Cuts {
    /// Kept for a block whose text is worked out.
    text: Option<Arc<str>>,
    starts: Vec<(usize, bool)>,
    length: usize,
}

impl Cuts {
    /// Cuts what the text has gained, at a blank line if one is near, and else at a line end.
    fn extend(&mut self, text: &str) {
        if text.len() < self.length || self.starts.is_empty() {
            self.starts = vec![(0, false)];
        }
        self.length = text.len();
        while let Some(&(start, in_fence)) = self.starts.last().filter(|(start, _)| text.len() - start > SEGMENT * 2) {
            let reach = &text.as_bytes()[start + SEGMENT..start + SEGMENT * 2];
            let near = memchr::memmem::find(reach, b"\n\n")
                .map(|at| at + 2)
                .or_else(|| memchr::memchr(b'\n', reach).or(memchr::memchr(b' ', reach)).map(|at| at + 1));
            let end = text.floor_char_boundary(start + SEGMENT + near.unwrap_or(SEGMENT));
            let fences = memchr::memmem::find_iter(&text.as_bytes()[start..end], b"```").count();
            self.starts.push((end, in_fence ^ (fences % 2 == 1)));
        }
    }
}

/// A block, a segment of it, and a row of that.
type Spot = (usize, usize, usize);

pub struct Pager {
    source: Source,
    /// `None` stands for the text of a pager that shows no transcript.
    blocks: Vec<Option<Block>>,
    built_at: Option<u32>,
    cuts: HashMap<Option<Block>, Cuts>,
    /// The first row that shows, or `None` to follow the tail.
    top: Option<Spot>,
    pending_scroll: isize,
    sought: Option<Hit>,
    shows_thinking: bool,
    height: usize,
}

/// What laying out needs.
struct Look<'a> {
    state: Option<&'a State>,
    theme: &'a Theme,
    width: usize,
}

impl Pager {
    fn new(source: Source, top: Option<Spot>) -> Self {
        Self {
            source,
            blocks: vec![None],
            built_at: None,
            cuts: HashMap::new(),
            top,
            pending_scroll: 0,
            sought: None,
            shows_thinking: false,
            height: 20,
        }
    }

    pub fn of_task(task: TaskId) -> Self {
        Self::new(Source::Task(task), None)
    }

    pub fn of_agent(agent: Name) -> Self {
        Self::new(Source::Agent(agent), None)
    }

    pub fn of_text(title: &str, text: &str) -> Self {
        Self::new(Source::Text(title.to_owned(), text.into(), Form::Report, None), Some((0, 0, 0)))
    }

    pub fn of_markdown(title: &str, text: &str) -> Self {
        Self::new(Source::Text(title.to_owned(), text.into(), Form::Markdown, None), Some((0, 0, 0)))
    }

    /// Shows a body laid out for reading, and copies it as it is.
    pub fn of_request(title: &str, body: &Arc<str>) -> Self {
        Self::new(
            Source::Text(title.to_owned(), text::outline(body).into(), Form::Plain, Some(body.clone())),
            Some((0, 0, 0)),
        )
    }

    pub fn at(self, hit: Hit) -> Self {
        Self { sought: Some(hit), shows_thinking: matches!(hit.block, Block::Thinking(_)), ..self }
    }

    pub fn text(&self) -> Option<String> {
        if let Source::Text(_, shown, _, exact) = &self.source {
            Some(exact.as_ref().unwrap_or(shown).to_string())
        } else {
            None
        }
    }

    /// The task that is being read: for an agent, the turn at the top, or its latest while following.
    pub fn subject(&self, state: &State) -> Option<Subject> {
        let above = self.top.and_then(|(block, ..)| self.blocks.get(..=block)).into_iter().flatten().rev();
        let turn =
            above.filter_map(|block| if let Some(Block::Title(task)) = block { Some(*task) } else { None }).next();
        match &self.source {
            Source::Task(task) => Some(Subject::Task(*task)),
            Source::Agent(agent) => Some(
                turn.filter(|task| state.tasks.get(*task).is_some())
                    .map_or(Subject::Agent(agent.clone()), Subject::Task),
            ),
            Source::Text(..) => None,
        }
    }

    pub fn hints(&self) -> Option<Hints> {
        matches!(self.source, Source::Text(..)).then_some(&[
            ("esc", "back"),
            ("↑↓", "scroll"),
            ("g G", "top, bottom"),
            ("y", "copy"),
            (":", "command"),
        ])
    }

    pub fn scroll(&mut self, rows: isize) {
        self.pending_scroll += rows;
    }

    pub fn key(&mut self, name: &str) -> Reaction {
        let page = self.height.saturating_sub(2).max(1) as isize;
        match action_of(name) {
            Some(Action::Back) => return Reaction::Close,
            Some(Action::Up) => self.scroll(-1),
            Some(Action::Down) => self.scroll(1),
            Some(Action::PageUp) => self.scroll(-page),
            Some(Action::PageDown) => self.scroll(page),
            Some(Action::Top | Action::Beginning) => (self.top, self.pending_scroll) = (Some((0, 0, 0)), 0),
            Some(Action::Bottom) => (self.top, self.pending_scroll) = (None, 0),
            Some(Action::Thinking) => self.shows_thinking = !self.shows_thinking,
            _ => return Reaction::Pass,
        }
        Reaction::Stay
    }

    fn rebuild(&mut self, state: &State) {
        let turns: Vec<TaskId> = match &self.source {
            _ if self.built_at == Some(state.now.event) => return,
            Source::Text(..) => return,
            Source::Task(task) => state.tasks.get(*task).map(|_| *task).into_iter().collect(),
            Source::Agent(agent) => {
                let latest = state.agents.get(agent).and_then(|record| record.latest_task);
                std::iter::successors(latest, |turn| state.tasks[*turn].previous_turn)
                    .filter(|turn| !state.tasks[*turn].is_withdrawn())
                    .take(MOST_TURNS)
                    .collect()
            }
        };
        let blocks = turns.into_iter().rev().flat_map(|turn| transcript::blocks(state, turn));
        self.blocks = blocks.filter(|block| !matches!(block, Block::Request(_))).map(Some).collect();
        self.built_at = Some(state.now.event);
    }

    /// Calls `reader` with a block's text and its cuts.
    fn with_text<T>(&mut self, index: usize, look: &Look, reader: impl FnOnce(&str, &[(usize, bool)]) -> T) -> T {
        let block = self.blocks.get(index).copied().flatten();
        let cuts = self.cuts.entry(block).or_default();
        let mut kept = cuts.text.clone();
        match (block.zip(look.state), &self.source) {
            (Some((block, state)), _) if block.streams() => {
                return block.read(state, |text| {
                    cuts.extend(text);
                    reader(text, &cuts.starts)
                });
            }
            (Some((block, state)), _) if block.ticks() || kept.is_none() => {
                (kept, cuts.length) = (Some(block.text(state)), usize::MAX)
            }
            (None, Source::Text(_, text, ..)) => kept = Some(text.clone()),
            _ => {}
        }
        let text = kept.unwrap_or_default();
        cuts.extend(&text);
        cuts.text = Some(text.clone());
        reader(&text, &cuts.starts)
    }

    fn is_folded(&self, index: usize) -> bool {
        !self.shows_thinking && matches!(self.blocks.get(index), Some(Some(Block::Thinking(_))))
    }

    fn segments(&mut self, index: usize, look: &Look) -> usize {
        if self.is_folded(index) { 1 } else { self.with_text(index, look, |_, starts| starts.len()) }
    }

    fn rows(&mut self, index: usize, segment: usize, look: &Look) -> Vec<Row> {
        let (theme, block, is_folded) = (look.theme, self.blocks.get(index).copied().flatten(), self.is_folded(index));
        let has_failed = block.zip(look.state).is_some_and(|(block, state)| block.label(state) == "error");
        let none = Style::new();
        let (mark, mark_style, form, style) = match block {
            None => ("", none, if let Source::Text(_, _, form, _) = self.source { form } else { Form::Plain }, none),
            Some(_) if has_failed => ("✗ ", theme.bad, Form::Plain, theme.bad),
            Some(Block::Title(_)) => ("━━ ", theme.focus, Form::Plain, theme.title),
            Some(Block::Prompt(_) | Block::Input(_) | Block::Given(_)) => {
                ("┃ ", theme.border, Form::Plain, theme.muted)
            }
            Some(Block::Attempt(_)) => ("● ", theme.busy, Form::Plain, theme.muted),
            Some(Block::Thinking(_)) => ("  ", none, Form::Plain, theme.thinking),
            Some(Block::Text(_)) => ("  ", none, Form::Markdown, none),
            Some(Block::Calling(_) | Block::ToolCall(..)) => ("▸ ", theme.tool, Form::Code, theme.tool),
            Some(Block::FileEdit(_)) => ("  ", none, Form::Report, none),
            Some(Block::Value(_) | Block::Request(_)) => ("◂ ", theme.tool, Form::Code, none),
            Some(Block::Route(_)) => ("→ ", theme.heading, Form::Plain, none),
            Some(Block::Wait(_) | Block::Fault(_)) => ("‖ ", theme.warn, Form::Plain, theme.warn),
        };
        let width = look.width.saturating_sub(mark.width());
        let mut rows = self.with_text(index, look, |text, starts| {
            let (start, in_fence) = starts.get(segment).copied().unwrap_or((text.len(), false));
            let piece = &text[start..starts.get(segment + 1).map_or(text.len(), |(end, _)| *end)];
            if is_folded {
                return vec![
                    paint::fit(&format!("thinking (t unfolds): {}", paint::head(text, width, 1)), width).into(),
                ];
            }
            let form = if form == Form::Code && matches!(block, Some(Block::Value(_))) && !text.starts_with(['{', '['])
            {
                Form::Plain
            } else {
                form
            };
            render(piece, form, in_fence, width, theme)
        });
        for (number, row) in rows.iter_mut().enumerate() {
            row.spans.iter_mut().for_each(|piece| piece.style = style.patch(piece.style));
            let is_marked = mark.starts_with('┃') || (number == 0 && segment == 0);
            row.spans.insert(0, span(if is_marked { mark.to_owned() } else { " ".repeat(mark.width()) }, mark_style));
        }
        if rows.is_empty()
            || (segment == 0
                && index > 0
                && matches!(block, Some(Block::Title(_) | Block::Attempt(_) | Block::Prompt(_))))
        {
            rows.insert(0, Row::default());
        }
        rows
    }

    /// The spot `count` rows above another, or the very first.
    fn above(&mut self, (mut block, mut segment, mut row): Spot, mut count: usize, look: &Look) -> Spot {
        while count > row && (block, segment) != (0, 0) {
            count -= row;
            (block, segment) =
                if segment > 0 { (block, segment - 1) } else { (block - 1, self.segments(block - 1, look) - 1) };
            row = self.rows(block, segment, look).len();
        }
        (block, segment, row.saturating_sub(count))
    }

    /// Up to `count` rows from a spot on, each with its own spot.
    fn from(&mut self, (mut block, mut segment, mut skip): Spot, count: usize, look: &Look) -> Vec<(Spot, Row)> {
        let mut found = Vec::new();
        while found.len() < count && block < self.blocks.len() {
            let rows = self.rows(block, segment, look).into_iter().enumerate().skip(std::mem::take(&mut skip));
            found.extend(rows.map(|(row, line)| ((block, segment, row), line)));
            (block, segment) =
                if segment + 1 < self.segments(block, look) { (block, segment + 1) } else { (block + 1, 0) };
        }
        found.truncate(count);
        found
    }

    fn seek(&mut self, hit: Hit, pattern: &Regex, look: &Look) -> Option<Spot> {
        let block = self.blocks.iter().position(|block| *block == Some(hit.block))?;
        let (segment, earlier) = self.with_text(block, look, |text, starts| {
            let segment = starts.partition_point(|(start, _)| *start <= hit.offset).saturating_sub(1);
            (segment, text.get(starts[segment].0..hit.offset).map_or(0, |before| pattern.find_iter(before).count()))
        });
        let rows = self.rows(block, segment, look);
        let mut with_matches = rows
            .iter()
            .enumerate()
            .flat_map(|(row, line)| std::iter::repeat_n(row, pattern.find_iter(&line.to_string()).count()));
        // A match that wrapping has split is placed by its share of the way through the segment.
        let by_share = || {
            self.with_text(block, look, |text, starts| {
                (hit.offset - starts[segment].0) * rows.len()
                    / (starts.get(segment + 1).map_or(text.len(), |next| next.0) - starts[segment].0).max(1)
            })
        };
        let row = with_matches.nth(earlier).unwrap_or_else(by_share);
        Some(self.above((block, segment, row), self.height / 3, look))
    }

    pub fn draw(
        &mut self,
        buffer: &mut Buffer,
        area: Rect,
        theme: &Theme,
        state: Option<&State>,
        found: Option<&Regex>,
    ) {
        state.inspect(|state| self.rebuild(state));
        let look = Look { state, theme, width: usize::from(area.width).saturating_sub(4) };
        self.height = usize::from(area.height).saturating_sub(2);
        if let Some((hit, pattern)) = self.sought.take().zip(found) {
            self.top = self.seek(hit, pattern, &look);
        }
        let tail = |pager: &mut Self| pager.above((pager.blocks.len(), 0, 0), pager.height, &look);
        self.top = self.top.filter(|(block, ..)| *block < self.blocks.len());
        self.top = match (std::mem::take(&mut self.pending_scroll), self.top) {
            (up @ ..=-1, top) => {
                let start = top.unwrap_or_else(|| tail(self));
                Some(self.above(start, up.unsigned_abs(), &look))
            }
            (down @ 1.., Some(top)) => self
                .from(top, down as usize + self.height + 1, &look)
                .get(down as usize..)
                .filter(|rest| rest.len() > self.height)
                .map(|rest| rest[0].0),
            (_, top) => top,
        };
        let mut rows = self.top.map(|top| self.from(top, self.height, &look)).unwrap_or_default();
        if rows.len() < self.height {
            let start = tail(self);
            rows = self.from(start, self.height, &look);
        }
        let title = match (&self.source, state) {
            (Source::Text(title, ..), _) => title.clone(),
            (Source::Agent(agent), Some(state)) => state.label(agent).to_owned(),
            (Source::Task(task), Some(state)) if state.tasks.get(*task).is_some() => state.path(*task),
            _ => "It has not started yet".to_owned(),
        };
        let note = if matches!(self.source, Source::Text(..)) {
            ""
        } else if self.top.is_none() {
            "following"
        } else {
            "G follows"
        };
        chrome::wipe(buffer, area, theme.base);
        let inside = paint::frame(buffer, area, theme, &title, note, true);
        let texts: Vec<String> = rows.iter().filter(|_| found.is_some()).map(|(_, row)| row.to_string()).collect();
        paint::rows(buffer, inside, rows.into_iter().map(|(_, row)| row));
        for (line, text) in texts.iter().enumerate() {
            for hit in found.into_iter().flat_map(|pattern| pattern.find_iter(text)) {
                let place = Rect {
                    x: inside.x + text[..hit.start()].width() as u16,
                    width: hit.as_str().width() as u16,
                    ..paint::row_at(inside, line)
                };
                buffer.set_style(place.intersection(inside), theme.found);
            }
        }
    }
}
