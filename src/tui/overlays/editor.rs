//! The editor for a prompt, a system prompt or a blackboard value.

use crossterm::event::KeyEvent;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Position, Rect};
use ratatui_textarea::{CursorMove, TextArea, WrapMode};

use super::{Choice, Reaction, text_area};
use crate::engine::Setup;
use crate::run::{Command, Field, ROOT, State, TaskId, Verb, Who, field_in_file};
use crate::swarm::{Template, Value, value};
use crate::text::Name;
use crate::tui::chrome::{self, Hints};
use crate::tui::views::Subject;
use crate::tui::{Theme, paint};

#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    Template,
    Plain,
    /// Plain here, and a JSON string in its command.
    Text,
    Json,
}

/// One text, with the command that applies it.
struct Page {
    title: String,
    verb: Verb,
    who: String,
    syntax: Syntax,
    original: String,
    area: TextArea<'static>,
}

impl Page {
    fn new(title: String, verb: Verb, who: String, syntax: Syntax, text: &str) -> Self {
        let mut area = TextArea::new(text.strip_suffix('\n').unwrap_or(text).split('\n').map(String::from).collect());
        area.set_wrap_mode(WrapMode::WordOrGlyph);
        area.set_max_histories(10_000);
        area.move_cursor(CursorMove::Bottom);
        area.move_cursor(CursorMove::End);
        Self { title, verb, who, syntax, original: text.to_owned(), area }
    }

    fn text(&self) -> String {
        self.area.lines().join("\n") + if self.original.ends_with('\n') { "\n" } else { "" }
    }

    fn command(&self) -> Result<Command, String> {
        let text = self.text();
        let rest = match self.syntax {
            Syntax::Template => Template::text(&text).map(|_| text)?,
            Syntax::Plain => text,
            Syntax::Text => serde_json::Value::from(text).to_string(),
            Syntax::Json => serde_json::from_str::<Value>(&text)
                .map(|_| text)
                .map_err(|error| format!("this is not JSON: {error}"))?,
        };
        Ok(Command::new(self.verb, Some(&self.who), &rest))
    }
}

pub struct Editor {
    pages: Vec<Page>,
    current: usize,
    refusal: Option<String>,
}

fn in_force(state: &State, who: &Who, field: Field) -> String {
    let edited = state.edit(who.clone(), field).map(|edit| &*edit.source);
    edited.or_else(|| field_in_file(state.spec(), who, field)).unwrap_or_default().to_owned()
}

/// The prompt of a step or a task, and then the system prompt of its agent.
fn prompts(state: &State, step: Option<&Name>, task: Option<TaskId>, agent: Option<&Name>) -> Vec<Page> {
    let page = |who: Who, field: Field| {
        // An edit of this one task hides any other, so that is the one to change.
        let who = task
            .filter(|task| state.open.contains(task))
            .map(Who::Task)
            .filter(|own| state.edit(own.clone(), field).is_some())
            .unwrap_or(who);
        let (title, verb) =
            if field == Field::Prompt { ("Prompt", Verb::Prompt) } else { ("System prompt", Verb::System) };
        Page::new(
            format!("{title} of {}", state.name_of(&who)),
            verb,
            state.name_of(&who),
            Syntax::Template,
            &in_force(state, &who, field),
        )
    };
    let step = step.filter(|step| state.spec().steps.get(*step).is_some_and(|step| step.prompt().is_some()));
    let prompt = step.map(|step| page(Who::Step(step.clone()), Field::Prompt));
    prompt.into_iter().chain(agent.map(|agent| page(Who::Agent(agent.clone()), Field::System))).collect()
}

/// The last message of a tapped program's held request, and its agent's system prompt.
fn tapped(state: &State, task: TaskId, setup: &Setup) -> Option<Vec<Page>> {
    let row = &state.tasks[task];
    let held = row.work.as_ref().and_then(|work| work.intercepted.as_ref()).filter(|_| row.last_call.is_none());
    let body = match held {
        Some(_) => setup.preview(state, task).ok()?.body,
        None => state.texts.get(state.last_call(task)?.body),
    };
    let protocols = [crate::config::Protocol::Chat, crate::config::Protocol::Responses];
    let (system, last) = protocols.into_iter().find_map(|protocol| crate::tap::editable(protocol, &body))?;
    let (agent, path) = (state.label(row.agent.as_ref()?).to_owned(), state.exact_path(task));
    let message = held.map(|_| Page::new(format!("Last message of {path}"), Verb::Prompt, path, Syntax::Plain, &last));
    Some(
        message
            .into_iter()
            .chain([Page::new(format!("System prompt of {agent}"), Verb::System, agent, Syntax::Plain, &system)])
            .collect(),
    )
}

impl Editor {
    pub fn of(state: &State, subject: &Subject, setup: &Setup) -> Result<Self, String> {
        let spec = state.spec();
        let pages = match subject {
            _ if state.is_tapped() => {
                subject.task(state).and_then(|task| tapped(state, task, setup)).unwrap_or_default()
            }
            Subject::Version(version) => {
                let version = &state.versions[*version];
                let key = if version.scope == ROOT {
                    version.key.to_string()
                } else {
                    format!("{}/{}", state.path(version.scope), version.key)
                };
                let syntax = if version.value.as_str().is_some() { Syntax::Text } else { Syntax::Json };
                vec![Page::new(format!("Value of {key}"), Verb::Set, key, syntax, &value::pretty(&version.value))]
            }
            Subject::Step(step) => {
                prompts(state, Some(step), None, spec.steps.get(step).and_then(|step| spec.agent_of(step)))
            }
            Subject::Agent(agent) => {
                let first_use =
                    spec.steps.values().find(|step| spec.agent_of(step) == Some(agent)).map(|step| &step.key);
                prompts(
                    state,
                    subject.task(state).and_then(|task| state.tasks[task].step.as_ref()).or(first_use),
                    None,
                    Some(agent),
                )
            }
            Subject::Task(task) => {
                let row = &state.tasks[*task];
                prompts(
                    state,
                    row.step.as_ref(),
                    Some(*task),
                    row.agent.as_ref().or_else(|| spec.agent_of(state.step_of(*task)?)),
                )
            }
            Subject::Message(_) | Subject::Moment(_) => Vec::new(),
        };
        if pages.is_empty() {
            Err("this has no prompt or value to edit".to_owned())
        } else {
            Ok(Self { pages, current: 0, refusal: None })
        }
    }

    pub fn refused(self, why: String) -> Self {
        Self { refusal: Some(why), ..self }
    }

    /// Takes the text that an outside editor left.
    pub fn take(&mut self, edited: Result<String, String>) {
        let page = &mut self.pages[self.current];
        match edited {
            Ok(text) => {
                page.area.select_all();
                page.area.cut();
                page.area
                    .insert_str(text.strip_suffix('\n').filter(|_| page.original.ends_with('\n')).unwrap_or(&text));
            }
            Err(why) => self.refusal = Some(why),
        }
    }

    pub fn paste(&mut self, text: &str) {
        self.pages[self.current].area.insert_str(text);
    }

    fn apply(&mut self) -> Reaction {
        let changed = self.pages.iter().enumerate().filter(|(_, page)| page.text() != page.original);
        match changed.map(|(index, page)| page.command().map_err(|why| (index, why))).collect::<Result<Vec<_>, _>>() {
            Ok(commands) if commands.is_empty() => Reaction::Close,
            Ok(commands) => Reaction::Choose(Choice::Steer { commands, goes_on: false }),
            Err((index, why)) => {
                (self.current, self.refusal) = (index, Some(why));
                Reaction::Stay
            }
        }
    }

    pub fn key(&mut self, key: KeyEvent, name: &str) -> Reaction {
        let (count, area) = (self.pages.len(), &mut self.pages[self.current].area);
        match name {
            "esc" => return Reaction::Close,
            "ctrl-s" => return self.apply(),
            "ctrl-o" => return Reaction::EditOutside(self.pages[self.current].text()),
            "tab" | "shift-tab" if count > 1 => self.current = (self.current + 1) % count,
            "ctrl-z" => _ = area.undo(),
            "ctrl-y" => _ = area.redo(),
            "ctrl-u" => _ = area.delete_line_by_head(),
            // An unbracketed paste sends line ends as this key, which the widget would take as "delete the line".
            "ctrl-j" => area.insert_newline(),
            _ => _ = area.input(key),
        }
        Reaction::Stay
    }

    pub fn hints(&self) -> Hints {
        const ALL: Hints = &[
            ("ctrl-s", "apply"),
            ("esc", "discard"),
            ("ctrl-z", "undo"),
            ("ctrl-o", "$EDITOR"),
            ("tab", "prompt/system"),
        ];
        &ALL[..if self.pages.len() > 1 { 5 } else { 4 }]
    }

    pub fn draw(&mut self, buffer: &mut Buffer, room: Rect, theme: &Theme) -> Option<Position> {
        let area = room.inner(Margin::new((room.width.saturating_sub(110) / 2).max(2), room.height / 8));
        chrome::wipe(buffer, area, theme.base);
        let other = self
            .pages
            .get((self.current + 1) % self.pages.len())
            .filter(|_| self.pages.len() > 1)
            .map(|other| format!("tab: {}", other.title));
        let page = &mut self.pages[self.current];
        let inside = paint::frame(buffer, area, theme, &page.title, &other.unwrap_or_default(), true);
        let refusal = self
            .refusal
            .as_ref()
            .map(|why| paint::wrap_text(&format!("! {why}"), inside.width.into(), theme.bad))
            .unwrap_or_default();
        let [text, below] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(refusal.len().min(3) as u16)]).areas(inside);
        paint::rows(buffer, below, refusal);
        text_area(buffer, text, &mut page.area, theme)
    }
}
