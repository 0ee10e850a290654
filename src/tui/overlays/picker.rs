//! The one dialog: some text, a line to type in and a list to choose from, each where it is wanted.

use crossterm::event::KeyEvent;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Position, Rect};
use ratatui::widgets::Widget;
use ratatui_textarea::TextArea;
use unicode_width::UnicodeWidthStr;

use super::{Choice, Form, Reaction, render, text_area};
use crate::run::{COMMANDS, Command, Verb};
use crate::tui::Theme;
use crate::tui::chrome::{self, Hints};
use crate::tui::launcher::Launch;
use crate::tui::paint::{self, Place, Row, fit, pad, plain, span};

/// Stands for a pasted line end in the one line that is typed.
const LINE_END: &str = "⏎";

pub struct Item {
    pub label: String,
    detail: String,
    choice: Choice,
}

impl Item {
    pub fn new(label: &str, detail: &str, choice: Choice) -> Self {
        Self { label: label.to_owned(), detail: detail.to_owned(), choice }
    }
}

pub enum Purpose {
    /// Nothing is typed, and a digit chooses.
    Menu,
    /// A menu that also takes `y` and `n`.
    Confirm,
    Filter,
    Palette,
    Search,
    /// For the question of the task at this path.
    Answer(String),
    /// For this input of a swarm that is being started.
    Input(Launch, String),
}

pub struct Picker {
    title: String,
    purpose: Purpose,
    about: String,
    about_scroll: usize,
    line: TextArea<'static>,
    items: Vec<Item>,
    /// The items that match, best first.
    shown: Vec<usize>,
    place: Place,
    has_moved: bool,
    suggested_for: Option<String>,
}

impl Picker {
    pub fn new(title: &str, purpose: Purpose) -> Self {
        let (title, line, place) = (title.to_owned(), TextArea::default(), Place::default());
        Self {
            title,
            purpose,
            about: String::new(),
            about_scroll: 0,
            line,
            items: Vec::new(),
            shown: Vec::new(),
            place,
            has_moved: false,
            suggested_for: None,
        }
    }

    pub fn confirm(title: &str, about: &str, yes: &str, choice: Choice) -> Self {
        Self::new(title, Purpose::Confirm)
            .about(about)
            .items([Item::new(yes, "y", choice), Item::new("Cancel", "n", Choice::Nothing)])
    }

    pub fn about(self, about: &str) -> Self {
        Self { about: about.trim_end().to_owned(), ..self }
    }

    pub fn items(mut self, items: impl IntoIterator<Item = Item>) -> Self {
        self.items = items.into_iter().collect();
        self.filter("");
        self
    }

    pub fn select(mut self, index: usize) -> Self {
        self.place.go(index);
        self
    }

    pub fn typed(mut self, start: &str) -> Self {
        self.line.insert_str(start);
        self
    }

    fn text(&self) -> String {
        self.line.lines().concat().replace(LINE_END, "\n")
    }

    fn filter(&mut self, needle: &str) {
        let fuzzy = |texts: Vec<&str>| {
            frizbee::Matcher::new(needle, &frizbee::Config::default())
                .match_list(&texts)
                .into_iter()
                .map(|found| found.index as usize)
                .collect::<Vec<_>>()
        };
        let (lower, all) = (needle.to_lowercase(), 0..self.items.len());
        let mut shown: indexmap::IndexSet<usize> =
            all.clone().filter(|index| self.items[*index].label.trim_start_matches(':').starts_with(needle)).collect();
        if !needle.is_empty() && needle.len() < 64 {
            shown.extend(fuzzy(self.items.iter().map(|item| &*item.label).collect()));
            shown.extend(all.filter(|index| self.items[*index].detail.to_lowercase().contains(&lower)));
        }
        (self.shown, self.place, self.has_moved) = (shown.into_iter().collect(), Place::default(), false);
        self.place.window(self.shown.len(), 1);
    }

    /// What has been typed in a palette, if its suggestions are for something else.
    pub fn palette_change(&mut self) -> Option<String> {
        let typed = Some(self.text())
            .filter(|typed| matches!(self.purpose, Purpose::Palette) && self.suggested_for.as_ref() != Some(typed))?;
        self.suggested_for = Some(typed.clone());
        Some(typed.trim_start().to_owned())
    }

    pub fn suggest(&mut self, items: Vec<Item>, needle: &str, about: &str) {
        (self.items, self.about) = (items, about.to_owned());
        self.filter(needle);
    }

    fn is_menu(&self) -> bool {
        matches!(self.purpose, Purpose::Menu | Purpose::Confirm)
    }

    fn choice_at(&self, place: usize) -> Option<Choice> {
        self.shown.get(place).map(|index| self.items[*index].choice.clone())
    }

    fn enter(&self) -> Reaction {
        let (typed, selected) = (self.text(), self.choice_at(self.place.index));
        let is_a_command = typed.trim().contains(' ') || COMMANDS.iter().any(|(verb, ..)| verb.word() == typed.trim());
        match &self.purpose {
            Purpose::Menu | Purpose::Confirm => selected.map_or(Reaction::Close, Reaction::Choose),
            Purpose::Filter => selected.map_or(Reaction::Stay, Reaction::Choose),
            Purpose::Palette if self.has_moved => selected.map_or(Reaction::Stay, Reaction::Choose),
            Purpose::Palette | Purpose::Search if typed.trim().is_empty() => Reaction::Close,
            Purpose::Palette => {
                Reaction::Choose(selected.filter(|_| !is_a_command).unwrap_or(Choice::Line(typed.trim().to_owned())))
            }
            Purpose::Search => Reaction::Choose(Choice::Search(typed)),
            _ if typed.trim().is_empty() => Reaction::Stay,
            Purpose::Answer(path) => Reaction::Choose(Choice::Steer {
                commands: vec![Command::new(Verb::Reply, Some(path), typed.trim())],
                goes_on: true,
            }),
            Purpose::Input(launch, name) => Reaction::Choose(Choice::Launch(launch.with(name, &typed))),
        }
    }

    pub fn key(&mut self, key: KeyEvent, name: &str) -> Reaction {
        let (is_menu, is_confirm) = (self.is_menu(), matches!(self.purpose, Purpose::Confirm));
        let quits = matches!(self.choice_at(0), Some(Choice::Quit));
        match name {
            "y" | "q" | "ctrl-c" if is_confirm && (name == "y" || quits) => {
                return self.choice_at(0).map_or(Reaction::Close, Reaction::Choose);
            }
            "esc" | "ctrl-c" => return Reaction::Close,
            "n" | "q" | "w" if is_menu => return Reaction::Close,
            "ctrl-z" | ":" if is_menu || name == "ctrl-z" => return Reaction::Pass,
            "enter" => return self.enter(),
            "↑" | "ctrl-p" | "k" if is_menu || name != "k" => self.scroll(-1),
            "↓" | "ctrl-n" | "j" if is_menu || name != "j" => self.scroll(1),
            "pgup" if is_menu => self.about_scroll = self.about_scroll.saturating_sub(8),
            "pgdn" if is_menu => self.about_scroll += 8,
            "pgup" => self.scroll(-10),
            "pgdn" => self.scroll(10),
            "tab" => {
                if let (Purpose::Palette, Some(Choice::Fill(whole) | Choice::Line(whole))) =
                    (&self.purpose, self.choice_at(self.place.index))
                {
                    self.line = TextArea::default();
                    self.paste(&whole);
                }
            }
            _ if is_menu => {
                return name
                    .parse::<usize>()
                    .ok()
                    .and_then(|number| self.choice_at(number.checked_sub(1)?))
                    .map_or(Reaction::Stay, Reaction::Choose);
            }
            "ctrl-u" => self.edit(|line| line.delete_line_by_head()),
            "ctrl-m" | "ctrl-j" => {}
            _ => self.edit(|line| line.input(key)),
        }
        Reaction::Stay
    }

    fn edit(&mut self, change: impl FnOnce(&mut TextArea<'static>) -> bool) {
        if change(&mut self.line) && matches!(self.purpose, Purpose::Filter) {
            self.filter(&self.text());
        }
    }

    pub fn paste(&mut self, text: &str) {
        if !self.is_menu() {
            self.edit(|line| line.insert_str(text.trim_end_matches('\n').replace('\n', LINE_END)));
        }
    }

    pub fn scroll(&mut self, rows: isize) {
        if self.shown.is_empty() {
            self.about_scroll = self.about_scroll.saturating_add_signed(rows);
        }
        // In the palette the first press picks the first suggestion, which is the last command.
        let only_picks =
            matches!(self.purpose, Purpose::Palette) && !self.has_moved && (rows < 0 || self.text().is_empty());
        self.place.step(if only_picks { 0 } else { rows });
        self.has_moved = true;
    }

    pub fn hints(&self) -> Hints {
        match self.purpose {
            Purpose::Confirm => &[("y", "yes"), ("n", "no"), ("pgdn", "read on")],
            Purpose::Menu => {
                &[("enter", "choose"), ("1-9", "choose"), ("↑↓", "move"), ("pgdn", "read on"), ("esc", "close")]
            }
            Purpose::Filter => &[("enter", "choose"), ("↑↓", "move"), ("type", "to filter"), ("esc", "close")],
            Purpose::Palette => &[("enter", "run"), ("tab", "complete"), ("↑↓", "choose"), ("esc", "close")],
            _ => &[("enter", "done"), ("esc", "cancel")],
        }
    }

    pub fn draw(&mut self, buffer: &mut Buffer, room: Rect, theme: &Theme) -> Option<Position> {
        let width = room.width.saturating_sub(4).min(104);
        let form = if matches!(self.purpose, Purpose::Confirm) { Form::Report } else { Form::Plain };
        let about = render(&self.about, form, false, usize::from(width) - 4, theme);
        let (typing, most) = (u16::from(!self.is_menu()), room.height - 2);
        let gap = u16::from(!about.is_empty() && self.is_menu() && !self.items.is_empty());
        let listed = (if self.is_menu() { self.items.len() } else { self.shown.len() }).min(if about.len() > 1 {
            usize::from(most) / 2
        } else {
            24
        }) as u16;
        let told = (about.len().min(1000) as u16).min(most.saturating_sub(typing + gap + listed).max(1));
        let height = (told + gap + typing + listed + 2).min(room.height);
        let area = Rect {
            x: room.x + (room.width - width) / 2,
            y: room.y + ((room.height - height) / 2).min(if self.is_menu() { 6 } else { 2 }),
            width,
            height,
        };
        chrome::wipe(buffer, area, theme.base);
        self.about_scroll = self.about_scroll.min(about.len().saturating_sub(told.into()));
        let unseen = about.len().saturating_sub(self.about_scroll + usize::from(told));
        let note = if unseen > 0 { format!("{unseen} more lines: pgdn") } else { String::new() };
        let inside = paint::frame(buffer, area, theme, &self.title, &note, true);
        let [text, _, line, list] = Layout::vertical([
            Constraint::Length(told),
            Constraint::Length(gap),
            Constraint::Length(typing),
            Constraint::Fill(1),
        ])
        .areas(inside);
        let style = if matches!(self.purpose, Purpose::Palette) { theme.muted } else { Default::default() };
        paint::rows(buffer, text, about.into_iter().skip(self.about_scroll).map(|row| row.patch_style(style)));
        self.draw_list(buffer, list, theme);
        span(if matches!(self.purpose, Purpose::Palette) { ":" } else { "▸" }, theme.key).render(line, buffer);
        text_area(buffer, Rect { x: line.x + 2, width: line.width.saturating_sub(2), ..line }, &mut self.line, theme)
    }

    fn draw_list(&mut self, buffer: &mut Buffer, area: Rect, theme: &Theme) {
        let window = self.place.window(self.shown.len(), area.height.into());
        let items = || self.shown.iter().map(|index| &self.items[*index]);
        let most_detail =
            items().map(|item| item.detail.width()).max().unwrap_or(0).min(usize::from(area.width) * 2 / 3);
        let label_width = items()
            .map(|item| item.label.width())
            .max()
            .unwrap_or(0)
            .min(usize::from(area.width).saturating_sub(most_detail + 7));
        for (line, place) in window.enumerate() {
            let (item, row_area, is_selected) =
                (&self.items[self.shown[place]], paint::row_at(area, line), place == self.place.index);
            let number = if matches!(self.purpose, Purpose::Menu) && place < 9 {
                format!("{} ", place + 1)
            } else {
                String::new()
            };
            let label = if item.detail.is_empty() {
                fit(&item.label, usize::from(area.width).saturating_sub(4))
            } else {
                pad(&item.label, label_width)
            };
            let mark = span(if is_selected { "▸ " } else { "  " }, theme.key);
            Row::from(vec![
                mark,
                span(number, theme.key),
                plain(label),
                plain("  "),
                span(fit(&item.detail, most_detail), theme.muted),
            ])
            .render(row_area, buffer);
            if is_selected {
                buffer.set_style(row_area, theme.selected);
            }
        }
    }
}
