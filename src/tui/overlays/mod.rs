//! What opens over a view, as one stack. The top one takes a key, or passes it on.

mod editor;
mod markdown;
mod pager;
mod picker;

use crossterm::event::KeyEvent;
pub use editor::Editor;
pub use markdown::{Form, render};
pub use pager::Pager;
pub use picker::{Item, Picker, Purpose};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::Theme;
use super::actions::Action;
use super::chrome::Hints;
use super::launcher::Launch;
use super::views::BusFilter;
use crate::run::{Command, State};
use crate::runtime::Fork;

/// What a dialog ends in.
#[derive(Clone, Debug)]
pub enum Choice {
    Nothing,
    /// A command as it was typed.
    Line(String),
    /// `goes_on` says that a fork or a resume made for these commands does not start paused.
    Steer {
        commands: Vec<Command>,
        goes_on: bool,
    },
    /// Commands that were given in the past, for the present.
    Now(Vec<Command>),
    /// The start of a command, for the palette.
    Fill(String),
    Action(Action),
    Theme(String),
    Search(String),
    Filter(Option<BusFilter>),
    Fork {
        fork: Fork,
        commands: Vec<Command>,
        goes_on: bool,
    },
    Resume {
        commands: Vec<Command>,
        goes_on: bool,
    },
    Launch(Launch),
    Quit,
}

pub enum Reaction {
    Stay,
    Close,
    Choose(Choice),
    EditOutside(String),
    /// The key is for the screen beneath.
    Pass,
}

pub enum Overlay {
    Pager(Box<Pager>),
    Editor(Box<Editor>),
    Picker(Box<Picker>),
}

impl Overlay {
    /// `name` is the key as the table of actions writes it.
    pub fn key(&mut self, key: KeyEvent, name: &str) -> Reaction {
        match self {
            Self::Pager(pager) => pager.key(name),
            Self::Editor(editor) => editor.key(key, name),
            Self::Picker(picker) => picker.key(key, name),
        }
    }

    pub fn paste(&mut self, text: &str) {
        match self {
            Self::Pager(_) => {}
            Self::Editor(editor) => editor.paste(text),
            Self::Picker(picker) => picker.paste(text),
        }
    }

    pub fn scroll(&mut self, rows: isize) {
        match self {
            Self::Pager(pager) => pager.scroll(rows),
            Self::Editor(_) => {}
            Self::Picker(picker) => picker.scroll(rows),
        }
    }

    /// The text that `y` copies, where that is not a task's.
    pub fn text(&self) -> Option<String> {
        if let Self::Pager(pager) = self { pager.text() } else { None }
    }

    pub fn hints(&self) -> Option<Hints> {
        match self {
            Self::Pager(pager) => pager.hints(),
            Self::Editor(editor) => Some(editor.hints()),
            Self::Picker(picker) => Some(picker.hints()),
        }
    }

    /// Gives the place of the text cursor, which is where an input method shows its candidates.
    pub fn draw(
        &mut self,
        buffer: &mut Buffer,
        area: Rect,
        theme: &Theme,
        state: Option<&State>,
        found: Option<&regex::Regex>,
    ) -> Option<Position> {
        match self {
            Self::Pager(pager) => pager.draw(buffer, area, theme, state, found),
            Self::Editor(editor) => return editor.draw(buffer, area, theme),
            Self::Picker(picker) => return picker.draw(buffer, area, theme),
        }
        None
    }
}

/// Draws a text area, and gives the place of its cursor, where the terminal's own then stands.
fn text_area(
    buffer: &mut Buffer,
    area: Rect,
    text: &mut ratatui_textarea::TextArea,
    theme: &Theme,
) -> Option<Position> {
    use ratatui::style::{Modifier, Style};
    // The widget does not say where it put its cursor, so that is marked with a modifier that nothing else uses.
    text.set_cursor_style(Style::new().add_modifier(Modifier::RAPID_BLINK));
    text.set_cursor_line_style(Style::new());
    text.set_selection_style(theme.found);
    ratatui::widgets::Widget::render(&*text, area, buffer);
    let cursor = area.positions().find(|at| buffer[*at].modifier.contains(Modifier::RAPID_BLINK));
    area.positions().for_each(|at| buffer[at].modifier.remove(Modifier::RAPID_BLINK));
    cursor
}
